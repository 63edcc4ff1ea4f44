/* The device's description is text that is never stored: each read makes it anew and keeps one part. */
#include "td_describe.h"

#include "td_session.h"

#define TEXT(x) #x
#define VERSION_TEXT(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

#if defined(__clang__)
#define COMPILER "clang " VERSION_TEXT(__clang_major__, __clang_minor__, __clang_patchlevel__)
#elif defined(__GNUC__)
#define COMPILER "gcc " VERSION_TEXT(__GNUC__, __GNUC_MINOR__, __GNUC_PATCHLEVEL__)
#else
#define COMPILER "unknown"
#endif

static struct {
    uint8_t *destination;
    uint32_t offset, size, position;
} part;

void td_describe_text(const char *text)
{
    for (; *text; text++, part.position++)
        if (part.position - part.offset < part.size)
            part.destination[part.position - part.offset] = (uint8_t)*text;
}

void td_describe(const char *key, const char *value)
{
    if (!value) return;
    td_describe_text(key);
    td_describe_text("=");
    td_describe_text(value);
    td_describe_text("\n");
}

void td_describe_number(const char *key, uint32_t value)
{
    char digits[11];
    char *first = digits + 10;
    *first = '\0';
    do *--first = (char)('0' + value % 10);
    while (value /= 10);
    td_describe(key, first);
}

uint32_t td_read_description(uint8_t *destination, uint32_t offset, uint32_t size)
{
    static const char *const units[] = {"cycles", "instructions", "nanoseconds"};
    const td_port *port = td_device.port;
    const td_backend *backend;
    part.destination = destination;
    part.offset = offset;
    part.size = size;
    part.position = 0;

    td_describe("board", port->board);
    td_describe("core", port->core);
    td_describe("compiler", COMPILER);
    td_describe("ticks", units[port->tick_unit]);
    td_describe_number("ram", td_device.ram_bytes);
    if (port->arena) td_describe_number("arena", port->arena_bytes);
    if (port->flash.bytes) {
        td_describe_number("flash", port->flash.bytes);
        td_describe_number("flash_write", port->flash.write_bytes);
    }
    if (port->linked_program) td_describe_number("linked", port->linked_program_bytes);
    for (uint32_t index = 0; (backend = td_link_backend(index)) != NULL; index++) {
        td_describe("backend", backend->name);
        td_describe("payload", backend->payload);
        td_describe("level", port->level);
        if (backend->describe) backend->describe();
    }
    return part.position;
}
