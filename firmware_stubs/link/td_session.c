/* Sessions: which frames are served, and what is said while the device is busy or after it has crashed. */
#include "td_session.h"

#define INPUT_BYTES 64
#define BUSY_REPORTS_PER_SECOND 4
#define CALLS_PER_REPORT_WITHOUT_CLOCK 32 /* about a million multiplies */

td_link_device td_device;

static struct {
    td_decoder decoder;
    uint8_t input[INPUT_BYTES];
    uint32_t input_size, input_used;
    uint8_t header[TD_REQUEST_HEADER]; /* of the request being served */
    uint32_t session;                  /* 0 until a host says hello */
    uint16_t sequence;
    uint32_t last_report;
    uint32_t calls_without_tick; /* since then */
} link;

void td_open_sessions(uint8_t *frame, uint32_t frame_bytes)
{
    link.decoder = (td_decoder){.body = frame, .capacity = frame_bytes};
    link.input_size = link.input_used = link.session = 0;
}

const td_backend *td_link_backend(uint32_t index)
{
    const td_port *port = td_device.port;
    if (!port->backends) return index == 0 ? td_device.default_backend : NULL;
    return index < port->backend_count ? port->backends[index] : NULL;
}

/* The size of the next request, now in the decoder's buffer, or 0 when the input runs dry. */
static uint32_t receive(void)
{
    for (;;) {
        while (link.input_used < link.input_size) {
            uint32_t size = td_frame_decode(&link.decoder, link.input[link.input_used++]);
            /* A line that echoes gives our own replies back. */
            if (size >= TD_REQUEST_HEADER && !(link.decoder.body[0] & TD_REPLY_FLAG)) return size;
        }
        link.input_used = 0;
        link.input_size = (uint32_t)td_device.port->read(link.input, INPUT_BYTES);
        if (!link.input_size) return 0;
    }
}

static void keep_header(void)
{
    for (int i = 0; i < TD_REQUEST_HEADER; i++) link.header[i] = link.decoder.body[i];
}

static bool is_new_host(const uint8_t *header)
{
    return header[0] == TD_HELLO && td_get32(header + 1) != link.session;
}

static void reply(uint8_t *body, uint8_t status, uint32_t payload_bytes)
{
    for (int i = 0; i < TD_REQUEST_HEADER; i++) body[i] = link.header[i];
    body[0] |= TD_REPLY_FLAG;
    body[TD_REQUEST_HEADER] = status;
    td_frame_send(td_device.port->write, body, TD_REPLY_HEADER + payload_bytes);
}

static void serve(uint32_t size, td_command_runner *run, void (*forget)(void))
{
    uint8_t *body = link.decoder.body;
    uint32_t session = td_get32(body + 1);
    uint16_t sequence = (uint16_t)(body[5] | body[6] << 8);
    keep_header();
    if (is_new_host(body)) {
        link.session = session;
        link.sequence = (uint16_t)(sequence - 1);
        forget();
    }
    if (session == 0 || session != link.session) {
        reply(body, TD_NO_SESSION, 0);
        return;
    }
    /* The host never reuses a number, so one that is not ahead is a copy made by the line. */
    if ((uint16_t)(link.sequence - sequence) < 0x8000) return;
    link.sequence = sequence;
    link.last_report = td_device.port->ticks();
    link.calls_without_tick = 0;

    td_exchange exchange = {body + TD_REQUEST_HEADER, size - TD_REQUEST_HEADER, body + TD_REPLY_HEADER,
                            link.decoder.capacity - TD_REPLY_HEADER - TD_CRC_BYTES, 0};
    uint8_t status = run(body[0], &exchange);
    td_frame_abandon(&link.decoder);
    reply(body, status, exchange.reply_bytes);
}

void td_serve_sessions(td_command_runner *run, void (*forget)(void))
{
    for (uint32_t size; (size = receive()) != 0;) serve(size, run, forget);
}

bool td_link_report_busy(void)
{
    const td_port *port = td_device.port;
    uint32_t elapsed = port->ticks() - link.last_report;
    /* A counter that was never started must not silence the device. */
    if (!elapsed) link.calls_without_tick++;
    if (elapsed >= port->ticks_per_second / BUSY_REPORTS_PER_SECOND ||
        link.calls_without_tick >= CALLS_PER_REPORT_WITHOUT_CLOCK) {
        link.calls_without_tick = 0;
        uint8_t body[TD_REPLY_HEADER + TD_CRC_BYTES];
        reply(body, TD_BUSY, 0);
        /* The host only pings meanwhile. A new one repeats its hello until it is answered. */
        while (receive())
            if (is_new_host(link.decoder.body)) link.session = 0;
        link.last_report = port->ticks();
    }
    return link.session != 0;
}

void td_link_fault(uintptr_t pc, uint32_t cause)
{
    for (;;) {
        uint8_t body[TD_REPLY_HEADER + 12 + TD_CRC_BYTES];
        td_put32(body + TD_REPLY_HEADER, (uint32_t)pc);
        td_put32(body + TD_REPLY_HEADER + 4, (uint32_t)((uint64_t)pc >> 32));
        td_put32(body + TD_REPLY_HEADER + 8, cause);
        reply(body, TD_FAULT, 12);
        while (!receive()) continue;
        keep_header();
        /* A fault that came before any session would only come again after a reset. */
        if (link.session && is_new_host(link.header) && td_device.port->reset) td_device.port->reset();
    }
}
