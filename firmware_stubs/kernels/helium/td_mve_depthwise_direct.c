/* Depthwise convolution lane by lane, with its rescale and clamp: for int16, and for rows too short to repay
 * td_mve_tiles.h's copies.
 *
 * Inputs: the tensor, weights, scales. A block's weights are its eight biases, then eight bytes for each tap.
 * The zero point is taken from each input here, so padding can be left out. */
#include "td_mve_rescale.h"

typedef struct {
    td_mve_window window;
    td_mve_rescale rescale; /* its width is the input's too */
} parameters;

static TD_INLINE void sum_block(const parameters *p, const td_mve_view *view, const int8_t *row,
                                const int8_t *weights, mve_pred16_t lanes, int32_t *sums, uint32_t width)
{
    const int16_t zero_point = (int16_t)p->window.pad_value;
    int32x4_t even = vldrwq_s32((const int32_t *)(const void *)weights);
    int32x4_t odd = vldrwq_s32((const int32_t *)(const void *)weights + 4);
    weights += TD_MVE_BLOCK * (sizeof(int32_t) + view->rows.skip * p->window.x.kernel + view->columns.skip);
    for (uint32_t y = view->rows.count; y;
         y--, row += view->row_step, weights += TD_MVE_BLOCK * p->window.x.kernel) {
        const int8_t *in = row, *taps = weights;
        for (uint32_t x = view->columns.count; x; x--, in += view->column_step, taps += TD_MVE_BLOCK) {
            int16x8_t values = td_mve_load(in, lanes, width);
            int16x8_t factors = vldrbq_s16(taps);
            if (width == 1) values = vsubq_n_s16(values, zero_point);
            even = vaddq_s32(even, vmullbq_int_s16(values, factors));
            odd = vaddq_s32(odd, vmulltq_int_s16(values, factors));
        }
    }
    vstrwq_s32(sums, even);
    vstrwq_s32(sums + 4, odd);
}

static TD_INLINE void compute(const td_call *call, const td_mve_view *shared, int8_t *out, uint32_t width)
{
    const parameters *p = call->params;
    const uint32_t channels = p->window.out_channels;
    const uint32_t stride = TD_MVE_BLOCK * (sizeof(int32_t) + p->window.y.kernel * p->window.x.kernel);
    int32_t sums[TD_MVE_CHANNELS];
    for (td_mve_view view = *shared; view.pixels; view.pixels--, view.first += view.pixel_step) {
        const int8_t *weights = td_in(call, 1);
        const td_mve_scales *scales = td_in(call, 2);
        for (uint32_t first = 0, count; first < channels; first += count, out += count * width) {
            count = td_smaller(channels - first, TD_MVE_CHANNELS);
            for (uint32_t done = 0; done < count; done += TD_MVE_BLOCK, weights += stride) {
                const int8_t *in = view.first + (first + done) * width;
                sum_block(p, &view, in, weights, vctp16q(count - done), sums + done, width);
            }
            td_mve_write_row(&p->rescale, scales, sums, out, count);
            scales += TD_MVE_SUMS * p->rescale.per_channel;
        }
    }
}

static void compute_int8(const td_call *call, const td_mve_view *view, int8_t *out)
{
    compute(call, view, out, 1);
}

static void compute_int16(const td_call *call, const td_mve_view *view, int8_t *out)
{
    compute(call, view, out, 2);
}

static td_status run(const td_call *call)
{
    const parameters *p = call->params;
    return td_mve_each_view(call, &p->window, p->rescale.width,
                            p->rescale.width == 1 ? compute_int8 : compute_int16);
}

static bool verify(const td_call *call)
{
    const parameters *p = call->params;
    if (!td_has(call, 3, 1, sizeof *p)) return false;
    const td_mve_window *w = &p->window;
    const uint32_t taps = td_times(w->y.kernel, w->x.kernel);
    return td_mve_rescale_fits(&p->rescale, &call->inputs[2], w->out_channels) &&
           td_mve_window_fits(call, w, p->rescale.width) && w->in_channels == w->out_channels &&
           taps <= INT32_MAX &&
           td_holds(&call->inputs[1],
                    td_times4(td_mve_divide_up(w->out_channels, TD_MVE_BLOCK), TD_MVE_BLOCK,
                              sizeof(int32_t) + taps, 1),
                    1);
}

const td_kernel td_kernel_helium_depthwise_direct = {verify, run};
