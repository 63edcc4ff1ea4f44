/* Hands a command stream to the NPU that the application has attached.
 *
 * Inputs: the driver's payload, the weights, then tensors. Outputs: tensors, then the workspace.
 * The stream finds each tensor at a fixed offset in the workspace, so that is where they lie. */
#include "td_kernel.h"

typedef struct {
    uint32_t fast_bytes;
    uint32_t tensor_offsets[]; /* of the inputs, then of the outputs */
} npu_params;

enum { NPU_PAYLOAD, NPU_WEIGHTS, NPU_CONSTANTS };
enum { NPU_ACTION_CONFIG = 1, NPU_ACTION_STREAM = 2, NPU_ACTION_PAD = 5 };

#define NPU_PAYLOAD_MARK 0x31504F43u /* "COP1" */

/* The mark, the configuration, padding, and one aligned stream that ends within the payload. */
static bool npu_payload_is_sound(const uint32_t *words, uint32_t count)
{
    if (count < 5 || words[0] != NPU_PAYLOAD_MARK || (words[1] & 0xFF) != NPU_ACTION_CONFIG) return false;
    uint32_t at = 4;
    while (at < count - 1 && (words[at] & 0xFF) == NPU_ACTION_PAD) at++;
    uint32_t length = words[at] >> 16 | (words[at] & 0xFF00) << 8;
    return (words[at] & 0xFF) == NPU_ACTION_STREAM && (at + 1) % 4 == 0 && length == count - at - 1;
}

static bool npu_operands_are_sound(const td_call *call)
{
    if (call->input_count < NPU_CONSTANTS || !call->output_count) return false;
    const npu_params *params = call->params;
    const td_operand *workspace = &call->outputs[call->output_count - 1];
    const td_operand *tensor = &call->inputs[NPU_CONSTANTS]; /* the outputs follow the inputs */
    uint32_t tensors = (uint32_t)(workspace - tensor);
    if (call->params_size < sizeof *params + 4 * tensors) return false;
    for (uint32_t i = 0; i < NPU_CONSTANTS; i++) {
        if (call->inputs[i].place % TD_ALIGNMENT != 1) return false;
    }
    for (uint32_t i = 0; i < tensors; i++, tensor++) {
        uint32_t offset = params->tensor_offsets[i];
        if (offset > workspace->size || tensor->size > workspace->size - offset) return false;
        if (tensor->place != workspace->place + offset) return false;
    }
    uint32_t payload_bytes = call->inputs[NPU_PAYLOAD].size;
    return (workspace->place | workspace->size) % TD_NPU_ALIGNMENT == 0 && payload_bytes % 4 == 0 &&
           npu_payload_is_sound(td_in(call, NPU_PAYLOAD), payload_bytes / 4);
}

static td_status npu_refusal(const td_call *call)
{
    const td_npu *npu = td_attached_npu();
    const npu_params *params = call->params;
    if (!npu_operands_are_sound(call)) return TD_BAD_PROGRAM;
    uint32_t config = ((const uint32_t *)td_in(call, NPU_PAYLOAD))[2];
    if (!npu || npu->product != config >> 28 || npu->macs != 1u << (config & 15)) return TD_WRONG_NPU;
    if (npu->fast_bytes < params->fast_bytes) return TD_WRONG_NPU;
    return (uintptr_t)td_out(call, call->output_count - 1) % TD_NPU_ALIGNMENT ? TD_MISALIGNED : TD_OK;
}

/* What a stream does within the NPU's reach cannot be verified: trust it as you would trust code. */
static bool npu_verify(const td_call *call)
{
    call->runtime->refusal = npu_refusal(call);
    if (call->runtime->refusal != TD_OK) return false;
    for (uint32_t i = 0; i < NPU_CONSTANTS; i++) {
        td_attached_npu()->publish(td_in(call, i), call->inputs[i].size);
    }
    return true;
}

static td_status npu_run(const td_call *call)
{
    const npu_params *params = call->params;
    const td_npu *npu = td_attached_npu();
    td_npu_job job;
    job.payload = td_in(call, NPU_PAYLOAD);
    job.payload_bytes = call->inputs[NPU_PAYLOAD].size;
    job.weights = td_in(call, NPU_WEIGHTS);
    job.weights_bytes = call->inputs[NPU_WEIGHTS].size;
    job.workspace = td_out(call, call->output_count - 1);
    job.workspace_bytes = call->outputs[call->output_count - 1].size;
    job.fast_bytes = params->fast_bytes;
    if (!npu || !npu->run(&job)) return TD_NPU_FAILED;
    return td_poll(call->runtime) ? TD_OK : TD_STOPPED;
}

const td_kernel td_kernel_npu = {npu_verify, npu_run};
