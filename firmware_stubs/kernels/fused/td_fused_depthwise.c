/* Depthwise convolution with its rescale and clamp, for any core.
 *
 * Inputs: the data, int16 weights [row][column][output channel], and the channels' records. The compiler
 * has proved that the sum of a window's products fits an int32. */
#include "td_layer.h"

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

typedef enum { WHOLE_BLOCK_INT8, WHOLE_BLOCK_INT16, ANY_BLOCK } block_kind;

/* Adds one tap's products to `count` channels, from output channel `first`. */
static TD_INLINE void add_tap(block_kind kind, const td_layer *layer, const int8_t *pixel,
                              const int16_t *weights, uint32_t first, uint32_t count, uint32_t *sums)
{
    int32_t zero_point = (int8_t)layer->input_zero_point;
    const int16_t *wide = (const void *)pixel;
    if (kind == WHOLE_BLOCK_INT16) {
        const int16_t *x = wide + first;
        for (int i = 0; i < TD_BLOCK; i++) sums[i] += (uint32_t)(x[i] * weights[i]);
    } else if (kind == WHOLE_BLOCK_INT8) {
        const int8_t *x = pixel + first;
        TD_UNROLLED for (int i = 0; i < TD_BLOCK; i++) {
            sums[i] += (uint32_t)((int16_t)(x[i] - zero_point) * weights[i]);
        }
    } else {
        uint32_t multiplier = layer->out_channels / layer->window.channels;
        uint32_t channel = first / multiplier, repeat = first % multiplier;
        for (uint32_t i = 0; i < count; i++) {
            int32_t x = layer->window.width == 2 ? wide[channel] : pixel[channel] - zero_point;
            sums[i] += (uint32_t)(x * weights[i]);
            if (++repeat == multiplier) repeat = 0, channel++;
        }
    }
}

static TD_INLINE void sum_window(block_kind kind, const td_call *call, const td_cursor *cursor,
                                 uint32_t first, uint32_t count, uint32_t *out)
{
    const td_layer *layer = call->params;
    const td_axis *rows = &layer->window.rows, *columns = &layer->window.columns;
    const int16_t *weights = (const int16_t *)td_in(call, 1) + first;
    uint32_t sums[TD_BLOCK], pixel = td_pixel_bytes(&layer->window), y = (uint32_t)cursor->y, tap = 0;
    TD_UNROLLED for (int i = 0; i < TD_BLOCK; i++) sums[i] = 0;
    for (uint32_t ky = rows->kernel; ky; ky--, y += rows->dilation) {
        uint32_t width = y < rows->size ? columns->size : 0, x = (uint32_t)cursor->x;
        for (uint32_t kx = columns->kernel; kx; kx--, x += columns->dilation, tap += layer->out_channels) {
            if (x >= width) continue;
            add_tap(kind, layer, cursor->image + (y * width + x) * pixel, weights + tap, first, count, sums);
        }
    }
    TD_UNROLLED for (int i = 0; i < TD_BLOCK; i++) out[i] = sums[i];
}

static TD_APART void sum_block(const td_call *call, const td_cursor *cursor, uint32_t first, uint32_t count,
                               uint32_t *sums)
{
    const td_layer *layer = call->params;
    bool is_whole = count == TD_BLOCK && layer->out_channels == layer->window.channels;
    if (!is_whole) sum_window(ANY_BLOCK, call, cursor, first, count, sums);
    else if (layer->window.width == 2) sum_window(WHOLE_BLOCK_INT16, call, cursor, first, count, sums);
    else sum_window(WHOLE_BLOCK_INT8, call, cursor, first, count, sums);
}

static void convolve_pixel(const td_call *call, const td_cursor *cursor, void *out)
{
    const td_layer *layer = call->params;
    const td_requantizer requantizer = layer->requantizer;
    const int32_t *record = td_in(call, 2);
    uint32_t record_words = td_record_words(layer);
    bool is_wide = layer->window.width == 2;
    for (uint32_t first = 0; first < layer->out_channels; first += TD_BLOCK) {
        uint32_t count = td_smaller(TD_BLOCK, layer->out_channels - first), sums[TD_BLOCK];
        sum_block(call, cursor, first, count, sums);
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
