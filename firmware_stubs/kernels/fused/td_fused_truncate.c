/* From fp32 to int32 as C converts, towards zero. Large values saturate. */
#include "portable/td_elements.h"

static td_status run_fused_truncate(const td_call *call)
{
    const float *in = td_in(call, 0);
    int32_t *out = td_out(call, 0);
    for (uint32_t left = call->inputs[0].size / sizeof *in, count; left; left -= count) {
        count = td_smaller(left, TD_RUN);
        for (const float *end = in + count; in != end; in++) {
            *out++ = td_abs(*in) < 0x1p31f ? (int32_t)*in : *in < 0 ? INT32_MIN : INT32_MAX;
        }
        if (!td_spend(call, count)) return TD_STOPPED;
    }
    return TD_OK;
}

static bool verify_fused_truncate(const td_call *call)
{
    if (!td_has(call, 1, 1, 0)) return false;
    const uint32_t count = call->inputs[0].size / sizeof(float);
    return td_holds(&call->inputs[0], count, 4) && td_holds(&call->outputs[0], count, 4);
}

const td_kernel td_kernel_fused_truncate = {verify_fused_truncate, run_fused_truncate};
