/* What the runtime gives to kernels. */
#include "td_kernel.h"

static const td_npu *attached_npu;

void td_attach_npu(const td_npu *npu)
{
    attached_npu = npu;
}

const td_npu *td_attached_npu(void)
{
    return attached_npu;
}

uint32_t td_width(uint32_t type)
{
    static const uint8_t widths[] = {
        [TD_BOOL] = 1, [TD_INT4] = 1, [TD_INT8] = 1, [TD_INT16] = 2,   [TD_INT32] = 4,   [TD_INT48] = 8,
        [TD_FP32] = 4, [TD_FP16] = 2, [TD_BF16] = 2, [TD_FP8E4M3] = 1, [TD_FP8E5M2] = 1,
    };
    return type < sizeof widths ? widths[type] : 0;
}

bool td_poll(td_runtime *runtime)
{
    runtime->poll_credit = TD_POLL_INTERVAL;
    return !runtime->options.poll || runtime->options.poll(runtime->options.poll_context);
}

uint32_t td_times(uint32_t a, uint32_t b)
{
    uint64_t product = (uint64_t)a * b;
    return product == 0 || product > UINT32_MAX ? UINT32_MAX : (uint32_t)product;
}

uint32_t td_times4(uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
    return td_times(td_times(a, b), td_times(c, d));
}

bool td_has(const td_call *call, uint32_t inputs, uint32_t outputs, uint32_t params_size)
{
    return call->input_count == inputs && call->output_count == outputs && call->params_size >= params_size;
}

bool td_holds(const td_operand *operand, uint32_t count, uint32_t width)
{
    return width && (operand->place & ~1u) % width == 0 && count <= operand->size / width;
}
