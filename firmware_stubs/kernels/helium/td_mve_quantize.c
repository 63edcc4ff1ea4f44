/* The kernels of fused/td_fused_quantize.c, four lanes at a time, where Helium has floats.
 *
 * Helium treats subnormal numbers as 0, so the compiler uses these only where that changes no result. */
#include "td_mve_lanes.h"

#if __ARM_FEATURE_MVE & 2

static TD_INLINE void quantize_lanes(quantize_params p, const float *in, int8_t *out, int32_t count,
                                     uint32_t width)
{
    for (; count > 0; count -= 4, in += 4, out += 4 * width) {
        const mve_pred16_t lanes = vctp32q((uint32_t)count);
        const int32x4_t rounded = vcvtnq_s32_f32(vmulq_n_f32(vldrwq_z_f32(in, lanes), p.scale));
        const int32x4_t limited = td_mve_clamp(rounded, p.minimum, p.maximum);
        td_mve_store_lanes(out, vaddq_n_s32(limited, (int32_t)p.zero_point), lanes, width);
    }
}

static void quantize_run(const td_call *call, const void *in, void *out, int32_t count)
{
    const quantize_params *p = call->params;
    if (p->width == 1) quantize_lanes(*p, in, out, count, 1);
    else quantize_lanes(*p, in, out, count, 2);
}

static td_status run_mve_quantize(const td_call *call)
{
    const quantize_params *p = call->params;
    return td_mve_each_run(call, call->inputs[0].size / 4, 4, p->width, quantize_run);
}

/* NaN and anything lower become a number that saturates. */
static TD_INLINE float32x4_t without_nan(float32x4_t values)
{
    return vmaxnmq_f32(values, vdupq_n_f32(-0x1p30f));
}

static TD_APART int32x4_t divide_lanes(const exact_quantize_params *p, float32x4_t values)
{
    float each[4];
    vstrwq_f32(each, values);
    for (int lane = 0; lane < 4; lane++) each[lane] /= p->scale;
    const float32x4_t quotients = without_nan(vldrwq_f32(each));
    return p->to_even ? vcvtnq_s32_f32(quotients) : vcvtaq_s32_f32(quotients);
}

/* Multiplies by the reciprocal and keeps some bits of fraction. Short of saturation that is off by less than
 * half of the last of them, so only a result of exactly one half needs the division. */
static TD_INLINE void quantize_lanes_exactly(const exact_quantize_params *p, const float *in, int8_t *out,
                                             int32_t count, uint32_t width)
{
    const int32_t bits = width == 1 ? 13 : 5, greatest = td_mve_greatest(width), zero_point = p->zero_point;
    const float inverse = (float)(1 << bits) / p->scale;
    for (; count > 0; count -= 4, in += 4, out += 4 * width) {
        const mve_pred16_t lanes = vctp32q((uint32_t)count);
        const float32x4_t values = vldrwq_z_f32(in, lanes);
        const int32x4_t fine = vcvtnq_s32_f32(without_nan(vmulq_n_f32(values, inverse)));
        const bool is_tied = vminvq_s32(0, vshlq_r_s32(fine, 32 - bits)) == INT32_MIN;
        const int32x4_t steps = is_tied ? divide_lanes(p, values) : vrshlq_n_s32(fine, -bits);
        td_mve_store_lanes(out, td_mve_clamp(vqaddq_n_s32(steps, zero_point), ~greatest, greatest), lanes,
                           width);
    }
}

static void exact_run(const td_call *call, const void *in, void *out, int32_t count)
{
    const exact_quantize_params *p = call->params;
    if (p->width == 1) quantize_lanes_exactly(p, in, out, count, 1);
    else quantize_lanes_exactly(p, in, out, count, 2);
}

static td_status run_mve_exact_quantize(const td_call *call)
{
    const exact_quantize_params *p = call->params;
    return td_mve_each_run(call, call->inputs[0].size / 4, 4, p->width, exact_run);
}

static TD_INLINE void dequantize_lanes(dequantize_params p, const int8_t *in, float *out, int32_t count,
                                       uint32_t width)
{
    for (; count > 0; count -= 4, in += 4 * width, out += 4) {
        const mve_pred16_t lanes = vctp32q((uint32_t)count);
        const float32x4_t values = vcvtq_f32_s32(td_mve_load_lanes(in, lanes, width));
        vstrwq_p_f32(out, vmulq_n_f32(vsubq_n_f32(values, p.zero_point), p.scale), lanes);
    }
}

static void dequantize_run(const td_call *call, const void *in, void *out, int32_t count)
{
    const dequantize_params *p = call->params;
    if (p->width == 1) dequantize_lanes(*p, in, out, count, 1);
    else dequantize_lanes(*p, in, out, count, 2);
}

static td_status run_mve_dequantize(const td_call *call)
{
    const dequantize_params *p = call->params;
    return td_mve_each_run(call, call->outputs[0].size / 4, p->width, 4, dequantize_run);
}

#define MVE_FLOAT_RUN(name, fused)
#else
#define MVE_FLOAT_RUN(name, fused)                                                                           \
    static td_status run_mve_##name(const td_call *call)                                                     \
    {                                                                                                        \
        return fused.run(call);                                                                              \
    }
#endif

#define MVE_FLOAT_CALLS(name, fused)                                                                         \
    MVE_FLOAT_RUN(name, fused)                                                                               \
    static bool verify_mve_##name(const td_call *call)                                                       \
    {                                                                                                        \
        return fused.verify(call);                                                                           \
    }

MVE_FLOAT_CALLS(quantize, td_kernel_fused_quantize)
MVE_FLOAT_CALLS(exact_quantize, td_kernel_fused_exact_quantize)
MVE_FLOAT_CALLS(dequantize, td_kernel_fused_dequantize)

const td_kernel td_kernel_helium_quantize = {verify_mve_quantize, run_mve_quantize};
const td_kernel td_kernel_helium_exact_quantize = {verify_mve_exact_quantize, run_mve_exact_quantize};
const td_kernel td_kernel_helium_dequantize = {verify_mve_dequantize, run_mve_dequantize};
