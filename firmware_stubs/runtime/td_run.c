/* Runs a verified program. Loops and branches are jumps, so nesting costs no stack. */
#include "td_program.h"

static td_tensor tensor_at(const td_runtime *runtime, const td_vector *operands, uint32_t index)
{
    td_tensor tensor = {NULL, 0};
    if (runtime->loaded && index < operands->count) {
        const td_operand *operand = (const td_operand *)operands->items + index;
        tensor.data = td_address(runtime, operand->place);
        tensor.size = operand->size;
    }
    return tensor;
}

td_tensor td_input(const td_runtime *runtime, uint32_t index)
{
    return tensor_at(runtime, &runtime->inputs, index);
}

td_tensor td_output(const td_runtime *runtime, uint32_t index)
{
    return tensor_at(runtime, &runtime->outputs, index);
}

void td_begin(td_runtime *runtime)
{
    runtime->step = 0;
    runtime->next_call = 0;
    runtime->loops_left = runtime->options.loop_limit;
    runtime->poll_credit = TD_POLL_INTERVAL;
}

static td_status run_until(td_runtime *runtime, uint32_t end_step)
{
    if (!runtime->loaded) return TD_NOT_LOADED;
    const td_call_entry *entries = runtime->calls.items;
    const td_kernel_set *set = runtime->kernels;
    td_call call;
    td_open_calls(&call, runtime);
    while (runtime->step < end_step) {
        while (runtime->next_call < runtime->calls.count) {
            const td_call_entry *entry = &entries[runtime->next_call++];
            td_select_call(&call, entry);
            td_status (*run)(const td_call *) = set->kernels[set->slots[entry->kernel]]->run;
            td_status status = runtime->run_apart ? runtime->run_apart(run, &call) : run(&call);
            if (status != TD_OK) return status;
            if (runtime->next_call < runtime->calls.count && entries[runtime->next_call].starts_step) break;
        }
        runtime->step++;
    }
    return TD_OK;
}

td_status td_step(td_runtime *runtime)
{
    return run_until(runtime, runtime->step + (runtime->step < runtime->step_count));
}

td_status td_invoke(td_runtime *runtime)
{
    td_begin(runtime);
    return run_until(runtime, runtime->step_count);
}
