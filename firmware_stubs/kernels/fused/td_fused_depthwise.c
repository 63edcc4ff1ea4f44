/* Depthwise convolution with its rescale and clamp, for any core.
 *
 * Inputs: the data, int16 weights [row][column][output channel], and the channels' records. The compiler
 * has proved that the sum of a window's products fits an int32. */
#include "td_layer.h"

#define BLOCK 16 /* output channels at a time: compilers vectorize a loop of known length */

static uint32_t weight_count(const td_layer *layer)
{
    return td_times4(layer->window.rows.kernel, layer->window.columns.kernel, layer->out_channels, 1);
}

static bool verify(const td_call *call)
{
    const td_layer *layer = call->params;
    return td_layer_fits(call, 3) && layer->out_channels % layer->window.channels == 0 &&
           td_holds(&call->inputs[1], weight_count(layer), 2) &&
           td_holds(&call->inputs[2], td_times(td_record_words(layer), layer->out_channels), 4);
}

/* Adds one tap's products to `count` channels, from output channel `first`. */
static inline void add_tap(const td_layer *layer, const int8_t *pixel, const int16_t *weights, uint32_t first,
                           uint32_t count, uint32_t *restrict sums)
{
    int32_t zero_point = (int8_t)layer->input_zero_point;
    uint32_t multiplier = layer->out_channels / layer->window.channels;
    bool is_wide = layer->window.width == 2;
    if (multiplier == 1 && count == BLOCK && is_wide) {
        const int16_t *x = (const int16_t *)(const void *)pixel + first;
        for (int i = 0; i < BLOCK; i++) sums[i] += (uint32_t)(x[i] * weights[i]);
    } else if (multiplier == 1 && count == BLOCK) {
        const int8_t *x = pixel + first;
        for (int i = 0; i < BLOCK; i++) sums[i] += (uint32_t)((int16_t)(x[i] - zero_point) * weights[i]);
    } else {
        uint32_t channel = first / multiplier, repeat = first % multiplier;
        for (uint32_t i = 0; i < count; i++) {
            int32_t x = is_wide ? ((const int16_t *)(const void *)pixel)[channel] : pixel[channel] - zero_point;
            sums[i] += (uint32_t)(x * weights[i]);
            if (++repeat == multiplier) repeat = 0, channel++;
        }
    }
}

static void sum_window(const td_call *call, const td_cursor *cursor, uint32_t first, uint32_t count,
                       uint32_t *restrict sums)
{
    const td_layer *layer = call->params;
    const td_axis *rows = &layer->window.rows, *columns = &layer->window.columns;
    const int16_t *weights = td_in(call, 1);
    for (uint32_t ky = 0; ky < rows->kernel; ky++) {
        int32_t y = cursor->y + (int32_t)(ky * rows->dilation);
        for (uint32_t kx = 0; kx < columns->kernel; kx++, weights += layer->out_channels) {
            int32_t x = cursor->x + (int32_t)(kx * columns->dilation);
            if ((uint32_t)y >= rows->size || (uint32_t)x >= columns->size) continue;
            add_tap(layer, td_pixel_at(&layer->window, cursor->image, y, x), weights + first, first, count, sums);
        }
    }
}

static void convolve_pixel(const td_call *call, const td_cursor *cursor, void *out)
{
    const td_layer *layer = call->params;
    const td_requantizer requantizer = layer->requantizer;
    const int32_t *record = td_in(call, 2);
    uint32_t record_words = td_record_words(layer);
    bool is_wide = layer->window.width == 2;
    for (uint32_t first = 0; first < layer->out_channels; first += BLOCK) {
        uint32_t count = td_smaller(BLOCK, layer->out_channels - first), sums[BLOCK] = {0};
        sum_window(call, cursor, first, count, sums);
        for (uint32_t i = 0; i < count; i++, record += record_words) {
            if (is_wide) ((int16_t *)out)[first + i] = td_finish16(&requantizer, record, (int32_t)sums[i]);
            else ((int8_t *)out)[first + i] = td_finish8(&requantizer, record, sums[i]);
        }
    }
}

static td_status run(const td_call *call)
{
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    uint32_t work = weight_count(layer);
    int8_t *out = td_out(call, 0);
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (uint32_t left = td_out_pixels(window); left; left--) {
        convolve_pixel(call, &cursor, out);
        out += layer->out_channels * window->width;
        td_advance(&cursor, window, 1);
        if (!td_spend(call, work)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_fused_depthwise = {verify, run};
