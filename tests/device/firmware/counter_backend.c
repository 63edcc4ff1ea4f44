/* The device of docs/protocol.md's example. Its payload is one int32, the initial value of variable 7.
 * Each invocation adds input 0 to that variable, which is also output 0. */
#include "td_link.h"

static const int32_t *initial;
static uint32_t *input, *total;

static td_status load(td_load_request *request)
{
    if (request->payload_bytes != sizeof *initial) return TD_BAD_PROGRAM;
    request->arena_needed = 2 * sizeof *total;
    if (request->arena_needed > request->arena_bytes) return TD_ARENA_TOO_SMALL;
    initial = request->payload;
    input = request->arena;
    total = input + 1;
    *total = (uint32_t)*initial;
    return TD_OK;
}

static td_tensor tensor(td_role role, uint32_t key)
{
    if (key != (role == TD_ROLE_VARIABLE ? 7 : 0)) return (td_tensor){NULL, 0};
    return (td_tensor){role == TD_ROLE_INPUT ? input : total, sizeof *total};
}

static td_status step(uint32_t index)
{
    (void)index;
    *total += *input;
    return td_link_keep_alive() ? TD_OK : TD_STOPPED;
}

static td_status variable(td_variable_action action, uint32_t uid)
{
    (void)uid;
    if (action == TD_VARIABLE_RESET) *total = (uint32_t)*initial;
    return TD_OK;
}

const td_backend counter_backend = {
    .name = "counter", .payload = "int32", .load = load, .tensor = tensor, .step = step,
    .variable = variable};

static uint32_t stopped_clock(void)
{
    return 0;
}

void td_configure(td_port *port)
{
    static const td_backend *const backends[] = {&counter_backend};
    port->backends = backends;
    port->backend_count = 1;
    port->ticks = stopped_clock;
    port->frame_bytes = 256;
    port->receive_buffer_bytes = 0;
    port->ram_bytes = 1024 + 256;
    port->stack_bytes = 0;
}
