/* AVG_POOL2D and MAX_POOL2D of int8 or int16, with a clamp. */
#include "td_mve_rescale.h"

/* The sum of this many int8 values fits 16 bits. */
#define NARROW_TAPS 256

typedef struct {
    td_mve_window window;   /* pad_value is the input's zero point */
    td_mve_rescale rescale; /* its width is the input's too; its rounding is worked out for each window */
} parameters;

/* The specification's reciprocal_scale, for every lane. Most windows need only two short divisions. */
static TD_INLINE void find_reciprocal(td_mve_scales *scales, uint32_t count)
{
    const uint32_t bits = count > 1 ? 32 - (uint32_t)__builtin_clz(count - 1) : 0;
    const uint32_t one = (1u << 30) + 1;
    const uint32_t multiplier = count <= UINT16_MAX ? (one / count << bits) + (one % count << bits) / count
                                                    : td_long_division(one, bits, count);
    vstrwq_s32(scales->multiplier, vdupq_n_s32((int32_t)multiplier));
    vstrwq_s32(scales->multiplier + 4, vdupq_n_s32((int32_t)multiplier));
    vstrbq_s16(scales->exponent, vdupq_n_s16((int16_t)(1 - (int32_t)bits)));
}

static TD_INLINE void sum_block(const td_mve_view *view, const int8_t *row, mve_pred16_t lanes, int32_t start,
                                int32_t *sums, uint32_t width, bool narrow)
{
    int32x4_t even = vdupq_n_s32(start), odd = even;
    int16x8_t both = vdupq_n_s16(0);
    uint32_t y = view->rows.count;
    do {
        const int8_t *in = row;
        uint32_t x = view->columns.count;
        do {
            const int16x8_t values = td_mve_load(in, lanes, width);
            if (narrow) {
                both = vaddq_s16(both, values);
            } else {
                even = vaddq_s32(even, vmovlbq_s16(values));
                odd = vaddq_s32(odd, vmovltq_s16(values));
            }
            in += view->column_step;
        } while (--x);
        row += view->row_step;
    } while (--y);
    vstrwq_s32(sums, narrow ? vaddq_s32(even, vmovlbq_s16(both)) : even);
    vstrwq_s32(sums + 4, narrow ? vaddq_s32(odd, vmovltq_s16(both)) : odd);
}

static TD_INLINE void average(const td_call *call, td_mve_view view, int8_t *out, uint32_t width, bool narrow)
{
    const parameters *p = call->params;
    const uint32_t channels = p->window.out_channels, taps = view.rows.count * view.columns.count;
    const int32_t start = (int32_t)(0u - taps * (uint32_t)p->window.pad_value);
    td_mve_rescale rescale = p->rescale;
    td_mve_scales scales;
    int32_t sums[TD_MVE_CHANNELS];
    if (taps == 0) return; /* no legal graph has a window of nothing but padding */
    rescale.rounding = taps > 2 ? TD_MVE_SINGLE : TD_MVE_ANY_SINGLE;
    find_reciprocal(&scales, taps);
    for (; view.pixels; view.pixels--, view.first += view.pixel_step) {
        for (uint32_t first = 0, count; first < channels; first += count, out += count * width) {
            count = td_smaller(channels - first, TD_MVE_CHANNELS);
            for (uint32_t done = 0; done < count; done += TD_MVE_BLOCK) {
                const int8_t *in = view.first + (first + done) * width;
                sum_block(&view, in, vctp16q(count - done), start, sums + done, width, narrow);
            }
            td_mve_write_row(&rescale, &scales, sums, out, count);
        }
    }
}

static void average_int8(const td_call *call, const td_mve_view *view, int8_t *out)
{
    if (view->rows.count * view->columns.count <= NARROW_TAPS) average(call, *view, out, 1, true);
    else average(call, *view, out, 1, false);
}

static void average_int16(const td_call *call, const td_mve_view *view, int8_t *out)
{
    average(call, *view, out, 2, false);
}

static TD_INLINE int8x16_t larger(int8x16_t a, int8x16_t b, uint32_t width)
{
    return width == 1 ? vmaxq_s8(a, b)
                      : vreinterpretq_s8_s16(vmaxq_s16(vreinterpretq_s16_s8(a), vreinterpretq_s16_s8(b)));
}

static TD_INLINE int8x16_t smaller(int8x16_t a, int8x16_t b, uint32_t width)
{
    return width == 1 ? vminq_s8(a, b)
                      : vreinterpretq_s8_s16(vminq_s16(vreinterpretq_s16_s8(a), vreinterpretq_s16_s8(b)));
}

static TD_INLINE int8x16_t splat(int32_t value, uint32_t width)
{
    return width == 1 ? vdupq_n_s8((int8_t)value) : vreinterpretq_s8_s16(vdupq_n_s16((int16_t)value));
}

static TD_INLINE int8x16_t window_maximum(const td_mve_view *view, const int8_t *row, mve_pred16_t lanes,
                                          int8x16_t best, uint32_t width)
{
    uint32_t y = view->rows.count;
    do {
        const int8_t *in = row;
        uint32_t x = view->columns.count;
        do {
            best = larger(best, vldrbq_z_s8(in, lanes), width);
            in += view->column_step;
        } while (--x);
        row += view->row_step;
    } while (--y);
    return best;
}

static TD_INLINE void maximum(const td_call *call, td_mve_view view, int8_t *out, uint32_t width)
{
    const parameters *p = call->params;
    const int8x16_t min = splat(p->rescale.min, width), max = splat(p->rescale.max, width);
    const uint32_t bytes = p->window.out_channels * width;
    if (view.rows.count == 0 || view.columns.count == 0) return;
    for (; view.pixels; view.pixels--, view.first += view.pixel_step, out += bytes) {
        uint32_t done = 0;
        do {
            const mve_pred16_t lanes = vctp8q(bytes - done);
            const int8x16_t best = window_maximum(&view, view.first + done, lanes, min, width);
            vstrbq_p_s8(out + done, smaller(best, max, width), lanes);
        } while ((done += 16) < bytes);
    }
}

static void maximum_int8(const td_call *call, const td_mve_view *view, int8_t *out)
{
    maximum(call, *view, out, 1);
}

static void maximum_int16(const td_call *call, const td_mve_view *view, int8_t *out)
{
    maximum(call, *view, out, 2);
}

static td_status run_average(const td_call *call)
{
    const parameters *p = call->params;
    return td_mve_each_view(call, &p->window, p->rescale.width,
                            p->rescale.width == 1 ? average_int8 : average_int16);
}

static td_status run_maximum(const td_call *call)
{
    const parameters *p = call->params;
    return td_mve_each_view(call, &p->window, p->rescale.width,
                            p->rescale.width == 1 ? maximum_int8 : maximum_int16);
}

static bool verify(const td_call *call)
{
    const parameters *p = call->params;
    return td_has(call, 1, 1, sizeof *p) && (p->rescale.width == 1 || p->rescale.width == 2) &&
           p->rescale.per_channel == 0 && td_mve_window_fits(call, &p->window, p->rescale.width) &&
           p->window.in_channels == p->window.out_channels;
}

const td_kernel td_kernel_helium_average_pool = {verify, run_average};
const td_kernel td_kernel_helium_max_pool = {verify, run_maximum};
