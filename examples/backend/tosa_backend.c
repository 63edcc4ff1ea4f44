/* A back end that takes the plain .tosa file, as a vendor's runtime or NPU driver would.
 * It adds and subtracts int32 tensors of equal size, one operator in each step. */
#include "td_link.h"

#define MOST_TENSORS 32

/* From schema/tosa.fbs: enum values, and the positions of fields in their tables. */
enum { OP_ADD = 15, OP_SUB = 30, OP_CONST = 67, TYPE_INT32 = 5 };
enum { GRAPH_REGIONS = 1, REGION_BLOCKS = 1 };
enum { BLOCK_OPERATORS = 1, BLOCK_TENSORS = 2, BLOCK_INPUTS = 3, BLOCK_OUTPUTS = 4 };
enum { TENSOR_NAME = 0, TENSOR_SHAPE = 1, TENSOR_TYPE = 2, TENSOR_DATA = 3 };
enum { OPERATOR_OP = 0, OPERATOR_INPUTS = 3, OPERATOR_OUTPUTS = 4 };

static const uint8_t *file;
static uint32_t file_bytes, block, tensor_count;
static td_tensor tensors[MOST_TENSORS];

/* ---- The flatbuffer. Places are offsets in the file; what is absent or out of range reads as 0. ---- */

static uint32_t number(uint32_t place, uint32_t bytes)
{
    uint32_t value = 0;
    if (place == 0 || place >= file_bytes || bytes > file_bytes - place) return 0;
    while (bytes--) value = value << 8 | file[place + bytes];
    return value;
}

static uint32_t field(uint32_t table, uint32_t index)
{
    uint32_t vtable = table - number(table, 4), entry = 4 + 2 * index;
    uint32_t offset = entry < number(vtable, 2) ? number(vtable + entry, 2) : 0;
    return offset ? table + offset : 0;
}

static uint32_t follow(uint32_t place)
{
    return place + number(place, 4);
}

static uint32_t vector(uint32_t table, uint32_t index)
{
    return follow(field(table, index));
}

static uint32_t length(uint32_t items)
{
    uint32_t count = number(items, 4);
    return count <= file_bytes ? count : 0;
}

static uint32_t item(uint32_t items, uint32_t index)
{
    return index < length(items) ? follow(items + 4 + 4 * index) : 0;
}

/* ---- The graph ---- */

static td_tensor named(uint32_t name)
{
    for (uint32_t i = 0; name && i < tensor_count; i++) {
        uint32_t other = vector(item(vector(block, BLOCK_TENSORS), i), TENSOR_NAME), same = 0;
        while (same < 4 + length(name) && number(name + same, 1) == number(other + same, 1)) same++;
        if (same == 4 + length(name)) return tensors[i];
    }
    return (td_tensor){NULL, 0};
}

static td_status place_tensor(uint32_t table, td_tensor *tensor, td_load_request *request)
{
    uint32_t shape = vector(table, TENSOR_SHAPE), data = vector(table, TENSOR_DATA);
    uint64_t size = sizeof(int32_t);
    if (number(field(table, TENSOR_TYPE), 4) != TYPE_INT32) return TD_NO_KERNEL;
    for (uint32_t axis = 0; axis < length(shape); axis++) {
        size *= number(shape + 4 + 4 * axis, 4);
        if (size > UINT32_MAX - request->arena_needed) return TD_BAD_PROGRAM;
    }
    uint32_t offset = request->arena_needed;
    request->arena_needed += (uint32_t)size;
    if (request->arena_needed > request->arena_bytes) return TD_OK; /* go on, to learn the whole need */
    *tensor = (td_tensor){(uint8_t *)request->arena + offset, (uint32_t)size};
    for (uint32_t i = 0; i < length(data) && i < size; i++)
        ((uint8_t *)tensor->data)[i] = (uint8_t)number(data + 4 + i, 1);
    return TD_OK;
}

/* Checks an operator, and runs it if asked to. */
static td_status visit(uint32_t index, bool run)
{
    uint32_t table = item(vector(block, BLOCK_OPERATORS), index), op = number(field(table, OPERATOR_OP), 4);
    if (op == OP_CONST) return TD_OK;
    td_tensor a = named(item(vector(table, OPERATOR_INPUTS), 0));
    td_tensor b = named(item(vector(table, OPERATOR_INPUTS), 1));
    td_tensor result = named(item(vector(table, OPERATOR_OUTPUTS), 0));
    if ((op != OP_ADD && op != OP_SUB) || a.size != result.size || b.size != result.size) return TD_NO_KERNEL;
    for (uint32_t i = 0; run && i < result.size / sizeof(int32_t); i++) {
        uint32_t left = ((uint32_t *)a.data)[i], right = ((uint32_t *)b.data)[i];
        ((uint32_t *)result.data)[i] = op == OP_ADD ? left + right : left - right;
        if (i % 65536 == 65535 && !td_link_keep_alive()) return TD_STOPPED;
    }
    return TD_OK;
}

/* ---- The back end ---- */

static td_status load(td_load_request *request)
{
    td_status status = TD_OK;
    file = request->payload;
    file_bytes = request->payload_bytes;
    if (number(4, 4) != ('T' | 'O' << 8 | 'S' << 16 | 'A' << 24)) return TD_BAD_PROGRAM;
    uint32_t graph = file[0] | number(1, 3) << 8;
    block = item(vector(item(vector(graph, GRAPH_REGIONS), 0), REGION_BLOCKS), 0);
    tensor_count = length(vector(block, BLOCK_TENSORS));
    if (tensor_count > MOST_TENSORS) return TD_BAD_PROGRAM;
    for (uint32_t i = 0; status == TD_OK && i < tensor_count; i++)
        status = place_tensor(item(vector(block, BLOCK_TENSORS), i), &tensors[i], request);
    if (status != TD_OK) return status;
    if (request->arena_needed > request->arena_bytes) return TD_ARENA_TOO_SMALL;
    for (request->steps = 0; request->steps < length(vector(block, BLOCK_OPERATORS)); request->steps++)
        if ((status = visit(request->steps, false)) != TD_OK) break;
    return status;
}

static td_tensor tensor(td_role role, uint32_t index)
{
    if (role == TD_ROLE_VARIABLE) return (td_tensor){NULL, 0};
    return named(item(vector(block, role == TD_ROLE_INPUT ? BLOCK_INPUTS : BLOCK_OUTPUTS), index));
}

static td_status step(uint32_t index)
{
    return visit(index, true);
}

static void describe(void)
{
    td_describe("profiles", "pro-int");
    td_describe("extensions", "");
    td_describe("operators", "ADD SUB");
}

const td_backend example_backend = {
    .name = "example", .payload = "tosa", .load = load, .tensor = tensor, .step = step, .describe = describe};

/* The built-in boards call this before td_link_init. In a port of your own, set the fields there. */
void td_configure(td_port *port)
{
    static const td_backend *const backends[] = {&example_backend, &td_program_backend};
    port->backends = backends;
    port->backend_count = 2;
}
