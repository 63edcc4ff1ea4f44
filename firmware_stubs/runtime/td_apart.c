/* State apart from scratch. A program counts both from the start of one arena, with the state first. */
#include "td_program.h"

#define MOST_OPERANDS (2 * UINT8_MAX)
#define SCRATCH_UNIT 32 /* the most that any operand is aligned to */

static bool is_state(const td_runtime *runtime, const td_operand *operand)
{
    return operand->place < runtime->state_bytes && !td_is_constant(operand);
}

/* Runs a kernel on a copy of its operands, in which those in the state are marked. */
static td_status run_apart(td_status (*run)(const td_call *call), td_call *call)
{
    const td_runtime *runtime = call->runtime;
    uint32_t count = call->input_count + call->output_count, first = 0;
    const td_operand *operands = call->inputs; /* the outputs follow them */
    while (first < count && !is_state(runtime, &operands[first])) first++;
    if (first == count) return run(call);

#if defined(__GNUC__)
    td_operand *marked = __builtin_alloca(count * sizeof *marked);
#else
    td_operand marked[MOST_OPERANDS];
#endif
    for (uint32_t i = 0; i < count; i++) {
        marked[i].place = operands[i].place + (is_state(runtime, &operands[i]) ? TD_IN_STATE : 0);
        marked[i].size = operands[i].size;
    }
    call->inputs = marked;
    call->outputs = marked + call->input_count;
    call->bases[TD_IN_STATE] = (uint8_t *)((uintptr_t)runtime->state - TD_IN_STATE);
    td_status status = run(call);
    call->inputs = call->outputs = NULL;
    return status;
}

/* Moves `end` past each operand in the arena that starts before it. */
static uint32_t pass_over(const td_runtime *runtime, const td_vector *operands, uint32_t end)
{
    const td_operand *operand = operands->items;
    for (uint32_t i = 0; i < operands->count; i++, operand++) {
        if (td_is_constant(operand) || operand->place >= end) continue;
        /* One that leaves the arena is refused later, if a call has it. */
        if (operand->size > runtime->arena_bytes - operand->place) continue;
        if (operand->place + operand->size > end) end = operand->place + operand->size;
    }
    return end;
}

/* The state ends at the first place after the variables that no operand lies across. */
static uint32_t find_state_bytes(const td_runtime *runtime)
{
    const td_variable_entry *variable = runtime->variables.items;
    uint32_t end = 0, before;
    for (uint32_t i = 0; i < runtime->variables.count; i++, variable++) {
        uint32_t stored = variable->storage.place + variable->storage.size;
        if (stored > end) end = stored;
        if (!variable->initial.size && variable->written.place >= end) end = variable->written.place + 1;
    }
    do {
        before = end;
        end = pass_over(runtime, &runtime->operands, end);
        end = pass_over(runtime, &runtime->inputs, end);
        end = pass_over(runtime, &runtime->outputs, end);
    } while (end != before);
    return end;
}

td_status td_load_with_kernels(td_runtime *runtime, const td_kernel_set *kernels, const void *program,
                               size_t program_size, const td_memory *memory, const td_options *options)
{
    td_status status = td_open_program(runtime, kernels, program, program_size, options);
    if (status != TD_OK) return status;
    runtime->state_bytes = find_state_bytes(runtime);
    /* Whole units only, so that every tensor keeps its alignment. */
    uint32_t skipped = runtime->state_bytes / SCRATCH_UNIT * SCRATCH_UNIT;
    runtime->scratch_bytes = runtime->arena_bytes - skipped;

    if (!memory) return TD_ARENA_TOO_SMALL;
    if (((uintptr_t)memory->scratch | (uintptr_t)memory->state) % TD_ALIGNMENT) return TD_MISALIGNED;
    if (!memory->scratch || memory->scratch_bytes < runtime->scratch_bytes) return TD_ARENA_TOO_SMALL;
    if ((memory->state ? memory->state_bytes : 0) < runtime->state_bytes) return TD_ARENA_TOO_SMALL;
    runtime->arena = (uint8_t *)((uintptr_t)memory->scratch - skipped);
    runtime->state = memory->state;
    if (runtime->state_bytes && runtime->state != runtime->arena) runtime->run_apart = run_apart;
    return td_start_program(runtime);
}

td_status td_load_apart(td_runtime *runtime, const void *program, size_t program_size,
                        const td_memory *memory, const td_options *options)
{
    return td_load_with_kernels(runtime, &td_build_kernels, program, program_size, memory, options);
}
