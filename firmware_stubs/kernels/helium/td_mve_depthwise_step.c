/* int8 depthwise convolution with a single output pixel and no padding, as in a step of a streaming model.
 *
 * Inputs: the tensor, weights, scales. Channels go 16 at a time, as a block of the even ones and one of the
 * odd. Their weights are the two blocks' biases, which hold the input's zero point, then 16 bytes for each
 * tap. No weight is -128, so two products fit 16 bits. */
#include "td_mve_rescale.h"

#define STEP_LANES 16

/* Keeps later loads from being hoisted, which would take more than the eight registers. */
#define STEP_FENCE(a, b) __asm__ volatile("" : "+w"(a), "+w"(b) : : "memory")

typedef struct {
    td_mve_rescale rescale;
    uint32_t taps;
    uint32_t tap_step; /* bytes from a tap's inputs to the next tap's */
    uint32_t channels;
} step_params;

static TD_INLINE int32x4x4_t add_step_products(int32x4x4_t sums, int16x8_t even, int16x8_t odd)
{
    sums.val[0] = vaddq_s32(sums.val[0], vmovlbq_s16(even));
    sums.val[1] = vaddq_s32(sums.val[1], vmovltq_s16(even));
    sums.val[2] = vaddq_s32(sums.val[2], vmovlbq_s16(odd));
    sums.val[3] = vaddq_s32(sums.val[3], vmovltq_s16(odd));
    return sums;
}

static TD_INLINE int32x4x4_t sum_step(const step_params *p, const int8_t *in, const int8_t *weights,
                                      mve_pred16_t lanes)
{
    const int32_t *biases = (const void *)weights;
    const uint32_t step = p->tap_step;
    int32x4x4_t sums = {
        {vldrwq_s32(biases), vldrwq_s32(biases + 4), vldrwq_s32(biases + 8), vldrwq_s32(biases + 12)}};
    weights += STEP_LANES * sizeof *biases;
    for (uint32_t pairs = p->taps / 2; pairs; pairs--, in += 2 * step, weights += 2 * STEP_LANES) {
        int8x16_t values = vldrbq_z_s8(in, lanes);
        const int8x16_t factors = vldrbq_s8(weights);
        int16x8_t even = vmullbq_int_s8(values, factors), odd = vmulltq_int_s8(values, factors);
        STEP_FENCE(even, odd);
        values = vldrbq_z_s8(in + step, lanes);
        even = vaddq_s16(even, vmullbq_int_s8(values, vldrbq_s8(weights + STEP_LANES)));
        STEP_FENCE(even, odd);
        odd = vaddq_s16(odd, vmulltq_int_s8(values, vldrbq_s8(weights + STEP_LANES)));
        sums = add_step_products(sums, even, odd);
    }
    if (p->taps % 2 == 0) return sums;
    const int8x16_t values = vldrbq_z_s8(in, lanes), factors = vldrbq_s8(weights);
    return add_step_products(sums, vmullbq_int_s8(values, factors), vmulltq_int_s8(values, factors));
}

static TD_INLINE int16x8_t scale_step_block(int32x4_t even, int32x4_t odd, const td_mve_scales *scales,
                                            int32_t zero_point, td_mve_rounding rounding)
{
    even = td_mve_scale(even, vldrwq_s32(scales->multiplier), vldrbq_s32(scales->exponent), rounding);
    odd = td_mve_scale(odd, vldrwq_s32(scales->multiplier + 4), vldrbq_s32(scales->exponent + 4), rounding);
    return vqaddq_n_s16(vqmovntq_s32(vqmovnbq_s32(vreinterpretq_s16_s32(even), even), odd),
                        (int16_t)zero_point);
}

static TD_INLINE int8x16_t scale_step(const td_mve_rescale *rescale, const td_mve_scales *scales,
                                      int32x4x4_t sums, td_mve_rounding rounding)
{
    const int16x8_t even = scale_step_block(sums.val[0], sums.val[1], scales, rescale->zero_point, rounding);
    const int16x8_t odd = scale_step_block(sums.val[2], sums.val[3], scales + rescale->per_channel,
                                           rescale->zero_point, rounding);
    return vqmovntq_s16(vqmovnbq_s16(vreinterpretq_s8_s16(even), even), odd);
}

static td_status run_step(const td_call *call)
{
    const step_params *p = call->params;
    const td_mve_rescale *rescale = &p->rescale;
    const bool rounds_once = rescale->rounding == TD_MVE_SINGLE || rescale->rounding == TD_MVE_ANY_SINGLE;
    const int8_t *in = td_in(call, 0), *weights = td_in(call, 1);
    const td_mve_scales *scales = td_in(call, 2);
    int8_t *out = td_out(call, 0);
    for (uint32_t done = 0; done < p->channels; done += STEP_LANES, scales += 2 * rescale->per_channel) {
        const mve_pred16_t lanes = vctp8q(p->channels - done);
        const int32x4x4_t sums = sum_step(p, in + done, weights, lanes);
        int8x16_t results;
        if (rescale->rounding == TD_MVE_RELU) results = scale_step(rescale, scales, sums, TD_MVE_RELU);
        else if (rounds_once) results = scale_step(rescale, scales, sums, TD_MVE_ANY_SINGLE);
        else results = scale_step(rescale, scales, sums, TD_MVE_ANY_DOUBLE);
        results =
            vminq_s8(vmaxq_s8(results, vdupq_n_s8((int8_t)rescale->min)), vdupq_n_s8((int8_t)rescale->max));
        vstrbq_p_s8(out + done, results, lanes);
        weights += STEP_LANES * (sizeof(int32_t) + p->taps);
    }
    return td_spend(call, p->taps * p->channels) ? TD_OK : TD_STOPPED;
}

static bool verify_step(const td_call *call)
{
    const step_params *p = call->params;
    if (!td_has(call, 3, 1, sizeof *p) || p->taps - 1 > INT32_MAX || p->channels - 1 > INT32_MAX)
        return false;
    const uint32_t padded = td_mve_divide_up(p->channels, STEP_LANES) * STEP_LANES;
    const uint64_t reach = (uint64_t)(p->taps - 1) * p->tap_step + p->channels;
    return reach <= call->inputs[0].size && td_holds(&call->outputs[0], p->channels, 1) &&
           td_holds(&call->inputs[1], td_times(padded, sizeof(int32_t) + p->taps), 1) &&
           td_mve_rescale_fits(&p->rescale, &call->inputs[2], padded);
}

const td_kernel td_kernel_helium_depthwise_step = {verify_step, run_step};
