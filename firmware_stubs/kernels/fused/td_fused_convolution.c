/* Convolution or fully connected layer, with its rescale and clamp, for any core.
 *
 * Inputs: the data, int8 weights [output channel][depth], and the channels' records, whose biases already
 * account for the input's zero point. `option` is added to every weight. Scratch holds one window, unless
 * windows are single pixels. */
#include "td_layer.h"

#define GROUP 4   /* output channels that share each load of the input */
#define CHUNK 256 /* this many products of int16 and int8 cannot overflow an int32 */

static bool verify(const td_call *call)
{
    if (!td_layer_fits(call, 3)) return false;
    const td_layer *layer = call->params;
    uint32_t depth = td_depth(&layer->window);
    return td_holds(&call->inputs[1], td_times(depth, layer->out_channels), 1) &&
           td_holds(&call->inputs[2], td_times(td_record_words(layer), layer->out_channels), 4) &&
           (td_reads_single_pixels(&layer->window) || depth <= td_scratch_size(call) / layer->window.width);
}

/* The sums of `count` products with each of four filters, which start `pitch` apart. */
#define DEFINE_DOT(name, type)                                                                               \
    static TD_INLINE void name(const type *x, const int8_t *a, uint32_t pitch, uint32_t count,               \
                               int32_t sums[GROUP])                                                          \
    {                                                                                                        \
        const int8_t *b = a + pitch, *c = b + pitch, *d = c + pitch;                                         \
        int32_t sum_a = 0, sum_b = 0, sum_c = 0, sum_d = 0;                                                  \
        for (const type *end = x + count - count % TD_BLOCK; x != end; x += TD_BLOCK) {                      \
            TD_UNROLLED for (int i = 0; i < TD_BLOCK; i++) {                                                 \
                sum_a += x[i] * a[i], sum_b += x[i] * b[i], sum_c += x[i] * c[i], sum_d += x[i] * d[i];      \
            }                                                                                                \
            a += TD_BLOCK, b += TD_BLOCK, c += TD_BLOCK, d += TD_BLOCK;                                      \
        }                                                                                                    \
        for (uint32_t i = 0; i < count % TD_BLOCK; i++) {                                                    \
            sum_a += x[i] * a[i], sum_b += x[i] * b[i], sum_c += x[i] * c[i], sum_d += x[i] * d[i];          \
        }                                                                                                    \
        sums[0] = sum_a, sums[1] = sum_b, sums[2] = sum_c, sums[3] = sum_d;                                  \
    }

DEFINE_DOT(dot8, int8_t)
DEFINE_DOT(dot16, int16_t)

/* What the weights' common offset adds to every channel. */
static int64_t offset_share(const td_layer *layer, const void *patch, uint32_t depth)
{
    int64_t total = 0;
    for (uint32_t i = 0; layer->option && i < depth; i++) {
        total += layer->window.width == 1 ? ((const int8_t *)patch)[i] : ((const int16_t *)patch)[i];
    }
    return total * layer->option;
}

static TD_INLINE void convolve(bool is_wide, const td_call *call, const void *patch, uint32_t depth,
                               void *out)
{
    const td_layer *layer = call->params;
    const td_requantizer requantizer = layer->requantizer;
    const int8_t *weights = td_in(call, 1);
    const int32_t *record = td_in(call, 2);
    uint32_t channels = layer->out_channels, record_words = td_record_words(layer);
    int64_t share = offset_share(layer, patch, depth);
    for (uint32_t channel = 0; channel < channels;) {
        /* A channel that is left over makes a group of four alike. */
        uint32_t count = channels - channel >= GROUP ? GROUP : 1, pitch = count == GROUP ? depth : 0;
        int64_t totals[GROUP] = {share, share, share, share};
        for (uint32_t start = 0; start < depth; start += CHUNK) {
            const int8_t *filter = weights + channel * depth + start;
            uint32_t length = td_smaller(CHUNK, depth - start);
            int32_t sums[GROUP];
            if (is_wide) dot16((const int16_t *)patch + start, filter, pitch, length, sums);
            else dot8((const int8_t *)patch + start, filter, pitch, length, sums);
            totals[0] += sums[0], totals[1] += sums[1], totals[2] += sums[2], totals[3] += sums[3];
        }
        TD_UNROLLED for (uint32_t i = 0; i < GROUP; i++) {
            if (i == count) break;
            if (is_wide) ((int16_t *)out)[channel++] = td_finish16(&requantizer, record, totals[i]);
            else ((int8_t *)out)[channel++] = td_finish8(&requantizer, record, (uint32_t)totals[i]);
            record += record_words;
        }
    }
}

static TD_APART void convolve_pixel(const td_call *call, const void *patch, uint32_t depth, void *out)
{
    if (((const td_layer *)call->params)->window.width == 2) convolve(true, call, patch, depth, out);
    else convolve(false, call, patch, depth, out);
}

static td_status run(const td_call *call)
{
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    uint32_t depth = td_depth(window), pitch = window->columns.kernel * td_pixel_bytes(window);
    int8_t *patch = td_reads_single_pixels(window) ? NULL : td_out(call, 1);
    int8_t *out = td_out(call, 0);
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (uint32_t left = td_out_pixels(window); left; left--) {
        convolve_pixel(call, td_window_bytes(layer, &cursor, patch, pitch), depth, out);
        out += layer->out_channels * window->width;
        td_advance(&cursor, window, 1);
        if (!td_spend(call, depth * layer->out_channels)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_fused_convolution = {verify, run};
