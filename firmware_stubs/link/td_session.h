/* The port, and the session with a host. Not part of the public API. */
#ifndef TD_SESSION_H
#define TD_SESSION_H

#include "td_protocol.h"

typedef struct {
    const td_port *port;
    const td_backend *default_backend; /* for a port that lists none */
    uint8_t *ram;                      /* aligned, and without the frame buffer */
    uint32_t ram_bytes;
    void *context;
} td_link_device;

extern td_link_device td_device;

/* NULL past the last one. */
const td_backend *td_link_backend(uint32_t index);

/* Forgets any host, and takes frames into this buffer from now on. */
void td_open_sessions(uint8_t *frame, uint32_t frame_bytes);

/* Returns the status. */
typedef uint8_t td_command_runner(uint8_t command, td_exchange *exchange);

/* Answers requests until the input runs dry. Calls `forget` when a new host connects. */
void td_serve_sessions(td_command_runner *run, void (*forget)(void));

/* Sends BUSY if it is time to. False once a new host has connected. */
bool td_link_report_busy(void);

#endif
