/* Finds the parts of a program, and trusts none of them until all are verified. */
#include "td_program.h"

#define IDENTIFIER 0x47504454u /* "TDPG"; a big-endian core reads something else, and refuses */

enum { VERSION, KERNEL_ABI, CORE, ARENA_BYTES, INPUTS, OUTPUTS, VARIABLES, CALLS, OPERANDS, DATA, FIELDS };

typedef struct {
    const uint8_t *bytes;
    uint32_t size;
    uint32_t fields[FIELDS]; /* the offset of each field of the root table, or 0 */
} flatbuffer;

static bool has_word(const flatbuffer *file, uint32_t offset)
{
    return offset % 4 == 0 && offset <= file->size - 4;
}

static uint32_t word(const flatbuffer *file, uint32_t offset)
{
    return *(const uint32_t *)(const void *)(file->bytes + offset);
}

static uint32_t half(const flatbuffer *file, uint32_t offset)
{
    return file->bytes[offset] | (uint32_t)file->bytes[offset + 1] << 8;
}

static bool find_fields(flatbuffer *file)
{
    uint32_t table = word(file, 0);
    if (word(file, 4) != IDENTIFIER || !has_word(file, table)) return false;
    uint32_t vtable = table - word(file, table);
    if (vtable > file->size - 2 || half(file, vtable) > file->size - vtable) return false;
    for (uint32_t i = 0; i < FIELDS; i++) {
        uint32_t slot = 4 + 2 * i;
        uint32_t offset = slot + 2 <= half(file, vtable) ? half(file, vtable + slot) : 0;
        file->fields[i] = offset ? table + offset : 0;
        if (!has_word(file, file->fields[i])) return false;
    }
    return true;
}

static uint32_t scalar(const flatbuffer *file, int field)
{
    return file->fields[field] ? word(file, file->fields[field]) : 0;
}

static bool find_vector(const flatbuffer *file, int field, uint32_t item_size, td_vector *vector)
{
    uint32_t start = file->fields[field] + scalar(file, field);
    if (start <= file->fields[field] || !has_word(file, start)) return false;
    vector->count = word(file, start);
    vector->items = file->bytes + start + 4;
    return vector->count <= (file->size - start - 4) / item_size;
}

static bool find_vectors(const flatbuffer *file, td_runtime *runtime)
{
    return find_vector(file, INPUTS, sizeof(td_operand), &runtime->inputs) &&
           find_vector(file, OUTPUTS, sizeof(td_operand), &runtime->outputs) &&
           find_vector(file, VARIABLES, sizeof(td_variable_entry), &runtime->variables) &&
           find_vector(file, CALLS, sizeof(td_call_entry), &runtime->calls) &&
           find_vector(file, OPERANDS, sizeof(td_operand), &runtime->operands) &&
           find_vector(file, DATA, 1, &runtime->data) && (uintptr_t)runtime->data.items % TD_ALIGNMENT == 0;
}

static bool within(uint32_t offset, uint32_t size, uint32_t limit)
{
    return offset % 4 == 0 && offset <= limit && size <= limit - offset;
}

static bool in_data(const td_runtime *runtime, const td_operand *operand)
{
    return within(operand->place - 1, operand->size, runtime->data.count);
}

static bool in_arena(const td_runtime *runtime, const td_operand *operands, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (!within(operands[i].place, operands[i].size, runtime->arena_bytes)) return false;
    }
    return true;
}

static bool verify_variables(const td_runtime *runtime)
{
    const td_variable_entry *variable = runtime->variables.items;
    for (uint32_t i = 0; i < runtime->variables.count; i++, variable++) {
        if (!in_arena(runtime, &variable->storage, 1)) return false;
        if (variable->initial.size) {
            if (!in_data(runtime, &variable->initial)) return false;
            if (variable->storage.size % variable->initial.size) return false;
        } else if (!in_arena(runtime, &variable->written, 1) || variable->written.size != 1) {
            return false;
        }
    }
    return true;
}

static td_status verify_call(td_call *call, const td_call_entry *entry)
{
    const td_runtime *runtime = call->runtime;
    uint32_t operands = runtime->operands.count;
    if (entry->first_operand > operands || !in_data(runtime, &entry->params)) return TD_BAD_PROGRAM;
    if ((uint32_t)entry->input_count + entry->output_count > operands - entry->first_operand) {
        return TD_BAD_PROGRAM;
    }
    td_select_call(call, entry);
    for (uint32_t i = 0; i < call->input_count; i++) {
        if (!in_data(runtime, &call->inputs[i]) && !in_arena(runtime, &call->inputs[i], 1)) {
            return TD_BAD_PROGRAM;
        }
    }
    if (!in_arena(runtime, call->outputs, call->output_count)) return TD_BAD_PROGRAM;
    const td_kernel *kernel = td_find_kernel(runtime->kernels, entry->kernel);
    if (!kernel) return TD_NO_KERNEL;
    if (kernel->verify(call)) return TD_OK;
    if (runtime->refusal != TD_OK) return runtime->refusal;
    return entry->kernel == TD_CUSTOM_KERNEL_ID ? TD_NO_CUSTOM_KERNEL : TD_BAD_PROGRAM;
}

static td_status verify_calls(td_runtime *runtime)
{
    const td_call_entry *entries = runtime->calls.items;
    td_call call;
    td_open_calls(&call, runtime);
    if (runtime->calls.count && !entries[0].starts_step) return TD_BAD_PROGRAM;
    for (uint32_t i = 0; i < runtime->calls.count; i++) {
        if (entries[i].starts_step) runtime->step = runtime->step_count++;
        td_status status = verify_call(&call, &entries[i]);
        if (status != TD_OK) return status;
    }
    return TD_OK;
}

static td_status read_header(flatbuffer *file, td_runtime *runtime)
{
    if (!find_fields(file)) return TD_BAD_PROGRAM;
    if (scalar(file, VERSION) != TD_PROGRAM_VERSION || scalar(file, KERNEL_ABI) != TD_KERNEL_ABI) {
        return TD_WRONG_VERSION;
    }
    uint32_t core = scalar(file, CORE);
    if (core != TD_CORE_PORTABLE && core != runtime->kernels->core) return TD_WRONG_CORE;
    runtime->arena_bytes = scalar(file, ARENA_BYTES);
    bool sound = runtime->arena_bytes <= INT32_MAX && find_vectors(file, runtime) &&
                 in_arena(runtime, runtime->inputs.items, runtime->inputs.count) &&
                 in_arena(runtime, runtime->outputs.items, runtime->outputs.count) &&
                 verify_variables(runtime);
    return sound ? TD_OK : TD_BAD_PROGRAM;
}

td_status td_open_program(td_runtime *runtime, const td_kernel_set *kernels, const void *program,
                          size_t program_size, const td_options *options)
{
    td_options chosen = {NULL, NULL, 0, NULL, 0};
    if (options) chosen = *options;
    if (!chosen.loop_limit) chosen.loop_limit = TD_DEFAULT_LOOP_LIMIT;
    td_memset(runtime, 0, sizeof *runtime);
    runtime->options = chosen;
    runtime->kernels = kernels;

    if (!program || program_size < 8 || program_size > INT32_MAX) return TD_BAD_PROGRAM;
    if ((uintptr_t)program % TD_ALIGNMENT) return TD_MISALIGNED;
    flatbuffer file;
    file.bytes = program;
    file.size = (uint32_t)program_size;
    return read_header(&file, runtime);
}

td_status td_start_program(td_runtime *runtime)
{
    td_status status = verify_calls(runtime);
    if (status != TD_OK) return status;
    runtime->loaded = true;
    td_reset_variables(runtime);
    td_begin(runtime);
    return TD_OK;
}

td_status td_load(td_runtime *runtime, const void *program, size_t program_size, void *arena,
                  size_t arena_size, const td_options *options)
{
    td_status status = td_open_program(runtime, &td_build_kernels, program, program_size, options);
    if (status != TD_OK) return status;
    if ((uintptr_t)arena % TD_ALIGNMENT) return TD_MISALIGNED;
    if (!arena || arena_size < runtime->arena_bytes) return TD_ARENA_TOO_SMALL;
    runtime->arena = arena;
    return td_start_program(runtime);
}

td_core td_build_core(void)
{
    return (td_core)td_build_kernels.core;
}

bool td_has_kernel(uint32_t id)
{
    return td_find_kernel(&td_build_kernels, id);
}
