/* The link on any Arduino Stream. examples/Agent is a whole sketch. */
#ifndef TOSA_DEPLOY_AGENT_H
#define TOSA_DEPLOY_AGENT_H

#include <Arduino.h>

#include "tosa_deploy.h"

class TosaDeployAgent {
public:
    /* Set any optional field before `begin`. */
    td_port port = {};

    /* `ram` holds the program and the arena. Returns false if it is too small for one frame. */
    bool begin(Stream &line, void *ram, size_t ram_bytes)
    {
        stream = &line;
        port.ram = ram;
        port.ram_bytes = ram_bytes;
        port.ticks_per_second = 1000000000;
        port.tick_unit = TD_TICKS_NANOSECONDS;
        if (!port.board) port.board = "arduino";
        td_callbacks callbacks = {};
        callbacks.context = this;
        callbacks.read = receive;
        callbacks.write = send;
        callbacks.ticks = nanoseconds;
        is_ready = td_link_init_with(&port, &callbacks);
        return is_ready;
    }

    /* Call this from `loop`, with no delay. It returns when the input runs dry. */
    void poll()
    {
        if (is_ready) td_link_poll();
    }

private:
    Stream *stream = nullptr;
    bool is_ready = false, has_sent = false;

    static size_t receive(void *context, uint8_t *data, size_t capacity)
    {
        TosaDeployAgent &agent = *static_cast<TosaDeployAgent *>(context);
        if (agent.has_sent) agent.stream->flush(); /* USB holds a short packet back until then */
        agent.has_sent = false;
        size_t size = 0;
        for (int value; size < capacity && (value = agent.stream->read()) >= 0;)
            data[size++] = (uint8_t)value;
        if (!size) yield(); /* where some cores serve USB */
        return size;
    }

    /* A USB port takes nothing once the host has closed it, so what is left after a second is dropped. */
    static void send(void *context, const uint8_t *data, size_t size)
    {
        TosaDeployAgent &agent = *static_cast<TosaDeployAgent *>(context);
        agent.has_sent = true;
        for (uint32_t since = millis(); size && (uint32_t)millis() - since < 1000;) {
            size_t sent = agent.stream->write(data, size);
            if (sent == 0 || sent > size) { /* more than was given is an error code */
                yield();
                continue;
            }
            data += sent;
            size -= sent;
            since = millis();
        }
    }

    /* The product wraps at 32 bits, as the link expects. */
    static uint32_t nanoseconds(void *)
    {
        return (uint32_t)micros() * 1000u;
    }
};

#endif
