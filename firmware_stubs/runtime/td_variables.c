/* State that outlasts an invocation, by uid. */
#include "td_program.h"

static const td_variable_entry *find(const td_runtime *runtime, uint32_t uid)
{
    const td_variable_entry *variables = runtime->variables.items;
    for (uint32_t i = 0; runtime->loaded && i < runtime->variables.count; i++) {
        if (variables[i].uid == uid) return &variables[i];
    }
    return NULL;
}

static void reset(td_runtime *runtime, const td_variable_entry *variable)
{
    if (!variable->initial.size) {
        *td_address(runtime, variable->written.place) = 0;
        return;
    }
    const uint8_t *initial = (const uint8_t *)runtime->data.items + (variable->initial.place - 1);
    for (uint32_t done = 0; done < variable->storage.size; done += variable->initial.size) {
        td_memcpy(td_address(runtime, variable->storage.place) + done, initial, variable->initial.size);
    }
}

td_tensor td_variable(const td_runtime *runtime, uint32_t uid)
{
    const td_variable_entry *variable = find(runtime, uid);
    td_tensor tensor = {NULL, 0};
    if (variable) {
        tensor.data = td_address(runtime, variable->storage.place);
        tensor.size = variable->storage.size;
    }
    return tensor;
}

bool td_variable_is_initialised(const td_runtime *runtime, uint32_t uid)
{
    const td_variable_entry *variable = find(runtime, uid);
    return variable && (variable->initial.size || *td_address(runtime, variable->written.place));
}

td_status td_mark_variable_initialised(td_runtime *runtime, uint32_t uid)
{
    const td_variable_entry *variable = find(runtime, uid);
    if (!variable) return TD_NO_VARIABLE;
    if (!variable->initial.size) *td_address(runtime, variable->written.place) = 1;
    return TD_OK;
}

td_status td_reset_variable(td_runtime *runtime, uint32_t uid)
{
    const td_variable_entry *variable = find(runtime, uid);
    if (!variable) return TD_NO_VARIABLE;
    reset(runtime, variable);
    return TD_OK;
}

void td_reset_variables(td_runtime *runtime)
{
    const td_variable_entry *variables = runtime->variables.items;
    for (uint32_t i = 0; runtime->loaded && i < runtime->variables.count; i++) reset(runtime, &variables[i]);
}
