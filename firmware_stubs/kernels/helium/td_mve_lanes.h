/* Four integers of any width at a time, as 32-bit lanes. */
#ifndef TD_MVE_LANES_H
#define TD_MVE_LANES_H

#include <arm_mve.h>

#include "fused/td_unary.h"

/* The lanes that are left out are 0. */
static TD_INLINE int32x4_t td_mve_load_lanes(const void *from, mve_pred16_t lanes, uint32_t width)
{
    if (width == 4) return vldrwq_z_s32((const int32_t *)from, lanes);
    return width == 1 ? vldrbq_z_s32((const int8_t *)from, lanes)
                      : vldrhq_z_s32((const int16_t *)from, lanes);
}

/* Keeps the low bits. */
static TD_INLINE void td_mve_store_lanes(void *to, int32x4_t values, mve_pred16_t lanes, uint32_t width)
{
    if (width == 4) vstrwq_p_s32((int32_t *)to, values, lanes);
    else if (width == 1) vstrbq_p_s32((int8_t *)to, values, lanes);
    else vstrhq_p_s32((int16_t *)to, values, lanes);
}

static TD_INLINE int32x4_t td_mve_clamp(int32x4_t values, int32_t minimum, int32_t maximum)
{
    return vminq_s32(vmaxq_s32(values, vdupq_n_s32(minimum)), vdupq_n_s32(maximum));
}

static TD_INLINE int32_t td_mve_greatest(uint32_t width)
{
    return width == 1 ? INT8_MAX : width == 2 ? INT16_MAX : INT32_MAX;
}

static TD_INLINE bool td_mve_is_width(uint32_t width)
{
    return width == 1 || width == 2 || width == 4;
}

/* As td_mve_scale. A scale that rounds once must have a `right` of 0 with `doubles`, and more without. */
static TD_INLINE int32x4_t td_mve_apply_scale(int32x4_t value, const td_scale *by, bool doubles)
{
    int32x4_t high = doubles
                         ? vqdmlahq_n_s32(vqrdmulhq_n_s32(value, by->multiplier), value, (int32_t)by->doubled)
                         : vqdmulhq_n_s32(value, by->multiplier);
    return vrshlq_n_s32(high, -(int32_t)by->right);
}

static TD_INLINE int32x4_t td_mve_widen(int32x4_t x, const td_widening *by, bool scaled, bool doubles)
{
    int32x4_t value = vmlasq_n_s32(vdupq_n_s32((int32_t)by->factor), x, (int32_t)by->offset);
    return scaled ? td_mve_apply_scale(value, &by->scale, doubles) : value;
}

typedef void td_mve_run_function(const td_call *call, const void *in, void *out, int32_t count);

/* Has `compute` turn `count` elements of input 0 into as many of output 0, and polls as it goes. */
static TD_INLINE td_status td_mve_each_run(const td_call *call, uint32_t count, uint32_t input_width,
                                           uint32_t output_width, td_mve_run_function *compute)
{
    const int8_t *in = td_in(call, 0);
    int8_t *out = td_out(call, 0);
    for (uint32_t run; count; count -= run, in += run * input_width, out += run * output_width) {
        run = td_smaller(count, TD_RUN);
        compute(call, in, out, (int32_t)run);
        if (!td_spend(call, run)) return TD_STOPPED;
    }
    return TD_OK;
}

#endif
