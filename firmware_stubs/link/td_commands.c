/* What each request does. All but INVOKE can safely be done twice. */
#include "td_commands.h"

#include "td_describe.h"
#include "td_measure.h"
#include "td_session.h"

#define HASH_BATCH 16384u

static struct {
    const td_backend *backend; /* NULL while nothing is loaded */
    td_tensor arena;
    uint32_t steps, next_step;
} model;

/* Kept so that a repeated INVOKE gets the same answer, and runs nothing. */
static struct {
    uint32_t id, step;
    uint64_t ticks;
    uint8_t status;
} invocation;

void td_forget_model(void)
{
    model.backend = NULL;
    invocation.id = 0;
}

static void copy(uint8_t *destination, const uint8_t *source, uint32_t size)
{
    while (size--) *destination++ = *source++;
}

static bool same(const uint8_t *a, const uint8_t *b, uint32_t size)
{
    while (size--)
        if (*a++ != *b++) return false;
    return true;
}

static bool within(uint32_t offset, uint32_t size, uint32_t limit)
{
    return offset <= limit && size <= limit - offset;
}

static uint8_t hello(td_exchange *exchange)
{
    exchange->reply[exchange->reply_bytes++] = TD_PROTOCOL_VERSION;
    td_reply32(exchange, exchange->reply_capacity + TD_REPLY_HEADER + TD_CRC_BYTES);
    td_reply32(exchange, td_device.port->receive_buffer_bytes);
    td_reply32(exchange, td_read_description(NULL, 0, 0));
    return TD_OK;
}

static uint8_t ping(td_exchange *exchange)
{
    (void)exchange;
    return TD_OK;
}

/* ---- Memory ---- */

/* Finds `size` bytes of the model at the request's address. */
static uint8_t locate(const uint8_t *address, uint32_t size, uint8_t **found)
{
    uint8_t region = address[0];
    uint32_t key = td_get32(address + 1), offset = td_get32(address + 5);
    if (region < TD_REGION_ARENA || region > TD_ROLE_VARIABLE) return TD_BAD_REQUEST;
    if (!model.backend) return TD_NOT_LOADED;
    td_tensor tensor = region == TD_REGION_ARENA ? model.arena : model.backend->tensor((td_role)region, key);
    if (!tensor.data || !within(offset, size, tensor.size)) return TD_BAD_REQUEST;
    *found = (uint8_t *)tensor.data + offset;
    return TD_OK;
}

static uint8_t read_memory(td_exchange *exchange)
{
    const uint8_t *address = exchange->request;
    uint32_t offset = td_get32(address + 5), size = td_get32(address + TD_ADDRESS_BYTES);
    if (size > exchange->reply_capacity) return TD_BAD_REQUEST;
    if (address[0] == TD_REGION_DESCRIPTION) {
        if (!within(offset, size, td_read_description(exchange->reply, offset, size))) return TD_BAD_REQUEST;
    } else {
        uint8_t *source;
        uint8_t status = locate(address, size, &source);
        if (status != TD_OK) return status;
        copy(exchange->reply, source, size);
    }
    exchange->reply_bytes = size;
    return TD_OK;
}

static bool flash_is_readable(uint32_t offset, uint32_t size)
{
    const td_port *port = td_device.port;
    if (!size || !within(offset, size, port->flash.bytes)) return false;
    return !port->flash_is_programmed || port->flash_is_programmed(offset, size);
}

static uint8_t write_flash(uint32_t offset, const uint8_t *data, uint32_t size)
{
    const td_flash *flash = &td_device.port->flash;
    if (!size || !within(offset, size, flash->bytes) || (offset | size) & (flash->write_bytes - 1))
        return TD_BAD_REQUEST;
    const uint8_t *stored = (const uint8_t *)flash->start + offset;
    /* The host sends data again when our reply is lost, and flash must not be programmed twice. */
    if (flash_is_readable(offset, size) && same(stored, data, size)) return TD_OK;
    return flash->write(offset, data, size) && same(stored, data, size) ? TD_OK : TD_FLASH_FAILED;
}

static uint8_t write_memory(td_exchange *exchange)
{
    const uint8_t *address = exchange->request, *data = address + TD_ADDRESS_BYTES;
    uint32_t offset = td_get32(address + 5), size = exchange->request_bytes - TD_ADDRESS_BYTES;
    uint8_t region = address[0], *destination;
    if (region == TD_REGION_RAM || region == TD_REGION_FLASH) {
        model.backend = NULL; /* what has been verified must not change */
        if (region == TD_REGION_FLASH) return write_flash(offset, data, size);
        if (!within(offset, size, td_device.ram_bytes)) return TD_BAD_REQUEST;
        destination = td_device.ram + offset;
    } else {
        if (region != TD_ROLE_INPUT && region != TD_ROLE_VARIABLE) return TD_BAD_REQUEST;
        uint8_t status = locate(address, size, &destination);
        if (status != TD_OK) return status;
    }
    copy(destination, data, size);
    return TD_OK;
}

static uint8_t erase(td_exchange *exchange)
{
    const td_flash *flash = &td_device.port->flash;
    uint32_t size = td_get32(exchange->request), sector;
    if (size > flash->bytes) return TD_BAD_REQUEST;
    model.backend = NULL;
    for (uint32_t offset = 0; offset < size; offset += sector) {
        if (!td_link_report_busy()) return TD_STOPPED;
        sector = flash->erase(offset);
        if (!sector) return TD_FLASH_FAILED;
    }
    return TD_OK;
}

/* ---- Models ---- */

typedef struct {
    uint32_t size, crc, adler;
} fingerprint;

static bool holds(const uint8_t *store, uint32_t capacity, const fingerprint *wanted)
{
    uint32_t crc = 0, adler = 1, batch;
    if (!store || wanted->size > capacity) return false;
    for (uint32_t left = wanted->size; left; left -= batch, store += batch) {
        if (!td_link_report_busy()) return false;
        batch = left < HASH_BATCH ? left : HASH_BATCH;
        crc = td_crc32(crc, store, batch);
        adler = td_adler32(adler, store, batch);
    }
    return crc == wanted->crc && adler == wanted->adler;
}

/* Hashing the stores themselves needs no record of what they hold, and notices any damage to them. */
static bool find_payload(const fingerprint *wanted, td_load_request *request)
{
    const td_port *port = td_device.port;
    uint32_t ram_used = 0;
    if (holds(port->linked_program, port->linked_program_bytes, wanted)) {
        request->payload = port->linked_program;
    } else if (flash_is_readable(0, wanted->size) && holds(port->flash.start, port->flash.bytes, wanted)) {
        request->payload = port->flash.start;
    } else if (holds(td_device.ram, td_device.ram_bytes, wanted)) {
        request->payload = td_device.ram;
        ram_used = (wanted->size + TD_ALIGNMENT - 1) / TD_ALIGNMENT * TD_ALIGNMENT;
    } else {
        return false;
    }
    request->payload_bytes = wanted->size;
    request->arena = port->arena ? port->arena : td_device.ram + ram_used;
    request->arena_bytes = port->arena ? port->arena_bytes : td_device.ram_bytes - ram_used;
    return true;
}

static uint8_t load(td_exchange *exchange)
{
    const uint8_t *arguments = exchange->request;
    const td_backend *backend = td_link_backend(arguments[0]);
    fingerprint wanted = {td_get32(arguments + 1), td_get32(arguments + 5), td_get32(arguments + 9)};
    td_load_request request = {.steps = 1};
    if (!backend) return TD_BAD_REQUEST;
    model.backend = NULL;
    td_paint_stack();
    if (!find_payload(&wanted, &request)) return TD_NOT_HELD;
    td_status status = backend->load(&request);
    if (status == TD_OK) {
        model.backend = backend;
        model.arena = (td_tensor){request.arena, request.arena_bytes};
        model.steps = request.steps;
        model.next_step = 0;
        td_calibrate();
    }
    td_reply32(exchange, request.steps);
    td_reply32(exchange, request.arena_needed);
    td_reply32(exchange, request.arena_bytes);
    return (uint8_t)status;
}

static uint8_t run_steps(uint32_t first, uint32_t count)
{
    model.next_step = 0;
    if (first == 0 && model.backend->begin) model.backend->begin();
    for (invocation.step = first; invocation.step < first + count; invocation.step++) {
        td_status status = td_measure_step(model.backend->step, invocation.step, &invocation.ticks);
        if (status != TD_OK) return (uint8_t)status;
        if (!td_link_report_busy()) return TD_STOPPED;
    }
    model.next_step = invocation.step;
    return TD_OK;
}

static uint8_t invoke(td_exchange *exchange)
{
    const uint8_t *arguments = exchange->request;
    uint32_t id = td_get32(arguments), first = td_get32(arguments + 4), count = td_get32(arguments + 8);
    if (!model.backend) return TD_NOT_LOADED;
    if (id == 0) return TD_BAD_REQUEST;
    if (id != invocation.id) {
        bool in_order = first == 0 || first == model.next_step;
        if (!in_order || !within(first, count, model.steps)) return TD_BAD_REQUEST;
        invocation.id = id;
        invocation.ticks = 0;
        invocation.status = run_steps(first, count);
    }
    td_reply32(exchange, invocation.step);
    td_reply32(exchange, (uint32_t)invocation.ticks);
    td_reply32(exchange, (uint32_t)(invocation.ticks >> 32));
    td_reply32(exchange, td_stack_used());
    return invocation.status;
}

static uint8_t variable(td_exchange *exchange)
{
    uint8_t action = exchange->request[0];
    uint32_t uid = td_get32(exchange->request + 1);
    if (action > TD_VARIABLE_RESET) return TD_BAD_REQUEST;
    if (!model.backend) return TD_NOT_LOADED;
    if (!model.backend->variable || !model.backend->tensor(TD_ROLE_VARIABLE, uid).data) return TD_NO_VARIABLE;
    return (uint8_t)model.backend->variable((td_variable_action)action, uid);
}

uint8_t td_run_command(uint8_t command, td_exchange *exchange)
{
    static const struct {
        uint8_t (*run)(td_exchange *exchange);
        uint8_t argument_bytes;
    } commands[] = {
        [TD_HELLO] = {hello, 1},
        [TD_PING] = {ping, 0},
        [TD_READ] = {read_memory, TD_ADDRESS_BYTES + 4},
        [TD_WRITE] = {write_memory, TD_ADDRESS_BYTES},
        [TD_ERASE] = {erase, 4},
        [TD_LOAD] = {load, 13},
        [TD_INVOKE] = {invoke, 12},
        [TD_VARIABLE] = {variable, 5},
    };
    if (command < TD_HELLO || command > TD_VARIABLE) return TD_UNKNOWN_COMMAND;
    if (exchange->request_bytes < commands[command].argument_bytes) return TD_BAD_REQUEST;
    return commands[command].run(exchange);
}
