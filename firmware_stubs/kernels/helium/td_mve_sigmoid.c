/* fused/td_fused_sigmoid.c, four lanes at a time. */
#include "td_mve_lanes.h"

/* The logistic averages two neighbouring heights, which is one look-up with an extra bit of fraction. */
static TD_INLINE void sigmoid_lanes(sigmoid_params p, const int16_t *knots, const int16_t *in, int16_t *out,
                                    int32_t count, bool logistic)
{
    const int32_t bits = logistic ? 8 : 7, start = logistic ? (1 << 23) + 512 : (1 << 22) + 128;
    for (; count > 0; count -= 4, in += 4, out += 4) {
        const mve_pred16_t lanes = vctp32q((uint32_t)count);
        const int32x4_t wide =
            vrshlq_n_s32(vmulq_n_s32(vldrhq_z_s32(in, lanes), (int32_t)p.multiplier), -(int32_t)p.shift);
        const uint32x4_t at = vminq_u32(vreinterpretq_u32_s32(vabsq_s32(wide)), vdupq_n_u32(p.reach));
        const uint32x4_t line = vshlq_r_u32(at, -bits);
        const int32x4_t low = vldrhq_gather_shifted_offset_s32(knots, line);
        const int32x4_t along = vreinterpretq_s32_u32(vandq_u32(at, vdupq_n_u32((1u << bits) - 1)));
        const int32x4_t slope = vsubq_s32(vldrhq_gather_shifted_offset_s32(knots + 1, line), low);
        const int32x4_t height = vmlaq_n_s32(vmlasq_n_s32(slope, along, start), low, 1 << bits);
        const int32x4_t size = vshlq_r_s32(height, logistic ? -10 : -8);
        const int32x4_t result = vnegq_m_s32(size, size, vcmpltq_n_s32(wide, 0));
        vstrhq_p_s32(out, logistic ? vaddq_n_s32(result, 1 << 14) : result, lanes);
    }
}

static void sigmoid_run(const td_call *call, const void *in, void *out, int32_t count)
{
    const sigmoid_params *p = call->params;
    if (p->logistic) sigmoid_lanes(*p, td_in(call, 1), in, out, count, true);
    else sigmoid_lanes(*p, td_in(call, 1), in, out, count, false);
}

static td_status run_mve_sigmoid(const td_call *call)
{
    return td_mve_each_run(call, call->inputs[0].size / 2, 2, 2, sigmoid_run);
}

static bool verify_mve_sigmoid(const td_call *call)
{
    return td_kernel_fused_sigmoid.verify(call);
}

const td_kernel td_kernel_helium_sigmoid = {verify_mve_sigmoid, run_mve_sigmoid};
