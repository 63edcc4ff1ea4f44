/* An int8 depthwise convolution with no multiplier, with its rescale and clamp, for cores with no SIMD.
 *
 * Inputs: the data, int16 weights [channel][tap], and the channels' records, whose biases already account for
 * the input's zero point. Scratch holds a pixel of padding. */
#include "td_scalar.h"

#define SCALAR_MOST_TAPS 49

static uint32_t scalar_taps(const td_window *window)
{
    return td_times(window->rows.kernel, window->columns.kernel);
}

static bool verify_scalar_depthwise(const td_call *call)
{
    if (!td_scalar_fits(call)) return false;
    const td_layer *layer = call->params;
    uint32_t taps = scalar_taps(&layer->window), channels = layer->window.channels;
    return layer->out_channels == channels && taps <= SCALAR_MOST_TAPS && channels <= td_scratch_size(call) &&
           td_holds(&call->inputs[1], td_times(taps, channels), 2);
}

#define SCALAR_THREE_TAPS(sum, pixels, channel, w)                                                           \
    do {                                                                                                     \
        TD_ACCUMULATE(sum, (pixels)[0][channel] * (w)[0]);                                                   \
        TD_ACCUMULATE(sum, (pixels)[1][channel] * (w)[1]);                                                   \
        TD_ACCUMULATE(sum, (pixels)[2][channel] * (w)[2]);                                                   \
    } while (0)

/* The sums of the channels from `channel` to `end`. A loop over the taps would be slower. */
static TD_APART void scalar_sum_nine(const int8_t *const *restrict pixels, uint32_t channel, uint32_t end,
                                     const int16_t *w, uint32_t *restrict sums)
{
    do {
        int32_t sum = 0;
        SCALAR_THREE_TAPS(sum, pixels, channel, w);
        SCALAR_THREE_TAPS(sum, pixels + 3, channel, w + 3);
        SCALAR_THREE_TAPS(sum, pixels + 6, channel, w + 6);
        *sums++ = (uint32_t)sum, w += 9;
    } while (++channel != end);
}

static TD_APART void scalar_sum_taps(const int8_t *const *pixels, uint32_t taps, uint32_t channel,
                                     uint32_t end, const int16_t *w, uint32_t *sums)
{
    const int8_t *const *last = pixels + taps, *const *rest = pixels + taps - taps % 3;
    do {
        int32_t sum = 0;
        const int8_t *const *next = pixels;
        for (; next != rest; next += 3, w += 3) SCALAR_THREE_TAPS(sum, next, channel, w);
        for (; next != last; next++, w++) sum += (*next)[channel] * *w;
        *sums++ = (uint32_t)sum;
    } while (++channel != end);
}

static void scalar_find_taps(const td_window *window, const td_cursor *cursor, const int8_t *padding,
                             const int8_t **pixels)
{
    const td_axis rows = window->rows, columns = window->columns;
    uint32_t y = (uint32_t)cursor->y;
    for (uint32_t row = rows.kernel; row; row--, y += rows.dilation) {
        uint32_t width = y < rows.size ? columns.size : 0, x = (uint32_t)cursor->x;
        for (uint32_t column = columns.kernel; column; column--, x += columns.dilation) {
            *pixels++ = x < width ? cursor->image + (y * width + x) * window->channels : padding;
        }
    }
}

static td_status run_scalar_depthwise(const td_call *call)
{
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    uint32_t channels = window->channels, taps = scalar_taps(window), sums[TD_SCALAR_BLOCK];
    const int8_t *pixels[SCALAR_MOST_TAPS];
    int8_t *out = td_out(call, 0), *padding = td_out(call, 1);
    td_fill_bytes(padding, layer->input_zero_point, channels);
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (uint32_t left = td_out_pixels(window); left; left--, out += channels) {
        scalar_find_taps(window, &cursor, padding, pixels);
        for (uint32_t first = 0; first < channels; first += TD_SCALAR_BLOCK) {
            uint32_t end = td_smaller(first + TD_SCALAR_BLOCK, channels);
            const int16_t *w = (const int16_t *)td_in(call, 1) + first * taps;
            if (taps == 9) scalar_sum_nine(pixels, first, end, w, sums);
            else scalar_sum_taps(pixels, taps, first, end, w, sums);
            td_scalar_finish(call, first, end - first, sums, 0, out);
        }
        td_advance(&cursor, window, 1);
        if (!td_spend(call, taps * channels)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_scalar_depthwise = {verify_scalar_depthwise, run_scalar_depthwise};
