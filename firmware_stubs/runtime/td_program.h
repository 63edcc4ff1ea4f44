/* The structs of schema/program.fbs, read in place. */
#ifndef TD_PROGRAM_H
#define TD_PROGRAM_H

#include "td_kernel.h"

#define TD_CUSTOM_KERNEL_ID 1

typedef struct {
    uint32_t uid;
    td_operand storage, initial, written;
} td_variable_entry;

typedef struct {
    uint8_t kernel, starts_step, input_count, output_count;
    uint32_t first_operand;
    td_operand params;
} td_call_entry;

typedef struct {
    uint32_t target; /* the index of a call */
} jump_params;

/* The address of a place in the arena. */
static inline uint8_t *td_address(const td_runtime *runtime, uint32_t place)
{
    return (place < runtime->state_bytes ? runtime->state : runtime->arena) + place;
}

/* NULL if the set lacks it. */
static inline const td_kernel *td_find_kernel(const td_kernel_set *set, uint32_t id)
{
    return id < set->id_count ? set->kernels[set->slots[id]] : NULL;
}

/* td_load's two halves: before it has the memory, and after. */
td_status td_open_program(td_runtime *runtime, const td_kernel_set *kernels, const void *program,
                          size_t program_size, const td_options *options);
td_status td_start_program(td_runtime *runtime);

/* td_load_apart, with a model's own set of kernels. */
td_status td_load_with_kernels(td_runtime *runtime, const td_kernel_set *kernels, const void *program,
                               size_t program_size, const td_memory *memory, const td_options *options);

/* Sets what all of a program's calls share. */
static inline void td_open_calls(td_call *call, td_runtime *runtime)
{
    call->runtime = runtime;
    call->bases[0] = runtime->arena;
    call->bases[1] = (uint8_t *)runtime->data.items - 1; /* takes the 1 off a constant's place */
}

static inline void td_select_call(td_call *call, const td_call_entry *entry)
{
    call->params = call->bases[1] + entry->params.place;
    call->params_size = entry->params.size;
    call->inputs = (const td_operand *)call->runtime->operands.items + entry->first_operand;
    call->outputs = call->inputs + entry->input_count;
    call->input_count = entry->input_count;
    call->output_count = entry->output_count;
}

#endif
