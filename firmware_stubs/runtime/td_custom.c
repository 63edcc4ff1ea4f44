/* Hands a CUSTOM operator to the function that the application registered under its names. */
#include "td_kernel.h"

/* Then, for each input and output: element, rank and shape. Then the names and the attributes. */
typedef struct {
    uint32_t type_words, domain_size, operator_size, attributes_size;
    uint32_t types[];
} custom_params;

static const uint8_t *domain_name(const custom_params *params)
{
    return (const uint8_t *)(params->types + params->type_words);
}

static bool same_name(const char *name, const uint8_t *bytes, uint32_t size)
{
    for (uint32_t i = 0; i < size; i++) {
        if (!name[i] || (uint8_t)name[i] != bytes[i]) return false;
    }
    return !name[size];
}

static const td_custom_kernel *find(const td_call *call)
{
    const custom_params *params = call->params;
    const td_options *options = &call->runtime->options;
    for (uint32_t i = 0; i < options->custom_kernel_count; i++) {
        const td_custom_kernel *kernel = &options->custom_kernels[i];
        if (same_name(kernel->domain_name, domain_name(params), params->domain_size) &&
            same_name(kernel->operator_name, domain_name(params) + params->domain_size,
                      params->operator_size)) {
            return kernel;
        }
    }
    return NULL;
}

/* The application's kernel may rely on a tensor's shape fitting its bytes. */
static bool verify_types(const td_call *call)
{
    const custom_params *params = call->params;
    const uint32_t *type = params->types;
    uint32_t left = params->type_words;
    for (uint32_t i = 0; i < call->input_count + call->output_count; i++) {
        if (left < 2 || type[1] > left - 2) return false;
        uint32_t count = 1;
        for (uint32_t axis = 0; axis < type[1]; axis++) count = td_times(count, type[2 + axis]);
        if (!td_holds(&call->inputs[i], count, td_width(type[0]))) return false;
        left -= 2 + type[1];
        type += 2 + type[1];
    }
    return true;
}

static bool verify(const td_call *call)
{
    const custom_params *params = call->params;
    if (call->params_size < sizeof *params) return false;
    uint64_t size = sizeof *params + 4 * (uint64_t)params->type_words + params->domain_size +
                    params->operator_size + params->attributes_size;
    return size <= call->params_size && verify_types(call) && find(call);
}

static td_status run(const td_call *call)
{
    return find(call)->run(call) ? TD_OK : TD_CUSTOM_FAILED;
}

const td_kernel td_kernel_custom = {verify, run};

static td_custom_tensor operand_at(const td_call *call, uint32_t first, uint32_t count, uint32_t index)
{
    td_custom_tensor tensor = {NULL, 0, 0, 0, NULL};
    if (index >= count) return tensor;
    const uint32_t *type = ((const custom_params *)call->params)->types;
    for (uint32_t i = 0; i < first + index; i++) type += 2 + type[1];
    tensor.data = (void *)td_in(call, first + index); /* the outputs follow the inputs */
    tensor.size = call->inputs[first + index].size;
    tensor.element = type[0];
    tensor.rank = type[1];
    tensor.shape = type + 2;
    return tensor;
}

td_custom_tensor td_custom_input(const td_call *call, uint32_t index)
{
    return operand_at(call, 0, call->input_count, index);
}

td_custom_tensor td_custom_output(const td_call *call, uint32_t index)
{
    return operand_at(call, call->input_count, call->output_count, index);
}

void *td_custom_context(const td_call *call)
{
    return call->runtime->options.poll_context;
}

const uint8_t *td_custom_attributes(const td_call *call, uint32_t *size)
{
    const custom_params *params = call->params;
    *size = params->attributes_size;
    return domain_name(params) + params->domain_size + params->operator_size;
}
