/* Convolution or fully connected layer, with its rescale and clamp, for any core.
 *
 * Inputs: the data, int8 weights [output channel][depth], and the channels' records, whose biases already
 * account for the input's zero point. `option` is added to every weight. Scratch holds one window, unless
 * windows are single pixels. */
#include "td_layer.h"

#define GROUP 4   /* output channels that share each load of the input */
#define BLOCK 16  /* compilers vectorize a loop of known length at any level of optimization */
#define CHUNK 256 /* this many products of int16 and int8 cannot overflow an int32 */

static uint32_t depth_of(const td_window *window)
{
    return td_times4(window->rows.kernel, window->columns.kernel, window->channels, 1);
}

static bool verify(const td_call *call)
{
    if (!td_layer_fits(call, 3)) return false;
    const td_layer *layer = call->params;
    uint32_t depth = depth_of(&layer->window);
    return td_holds(&call->inputs[1], td_times(depth, layer->out_channels), 1) &&
           td_holds(&call->inputs[2], td_times(td_record_words(layer), layer->out_channels), 4) &&
           (td_reads_single_pixels(&layer->window) || depth <= td_scratch_size(call) / layer->window.width);
}

/* Adds, for each of four filters, the products of elements `start` to `end`. */
#define DEFINE_DOT(name, type)                                                                             \
    static TD_APART void name(const type *x, const int8_t *const filters[GROUP], uint32_t start,           \
                              uint32_t end, int64_t sums[GROUP])                                           \
    {                                                                                                      \
        const int8_t *a = filters[0] + start, *b = filters[1] + start;                                     \
        const int8_t *c = filters[2] + start, *d = filters[3] + start;                                     \
        int32_t sum_a = 0, sum_b = 0, sum_c = 0, sum_d = 0;                                                \
        uint32_t left = end - start;                                                                       \
        for (x += start; left >= BLOCK; left -= BLOCK, x += BLOCK) {                                       \
            for (int i = 0; i < BLOCK; i++) {                                                              \
                sum_a += x[i] * a[i], sum_b += x[i] * b[i], sum_c += x[i] * c[i], sum_d += x[i] * d[i];    \
            }                                                                                              \
            a += BLOCK, b += BLOCK, c += BLOCK, d += BLOCK;                                                \
        }                                                                                                  \
        for (; left; left--, x++) {                                                                        \
            sum_a += *x * *a++, sum_b += *x * *b++, sum_c += *x * *c++, sum_d += *x * *d++;                \
        }                                                                                                  \
        sums[0] += sum_a, sums[1] += sum_b, sums[2] += sum_c, sums[3] += sum_d;                            \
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

static void convolve_pixel(const td_call *call, const void *patch, uint32_t depth, void *out)
{
    const td_layer *layer = call->params;
    const td_requantizer requantizer = layer->requantizer;
    const int8_t *weights = td_in(call, 1);
    const int32_t *record = td_in(call, 2);
    uint32_t channels = layer->out_channels, record_words = td_record_words(layer);
    bool is_wide = layer->window.width == 2;
    int64_t share = offset_share(layer, patch, depth);
    for (uint32_t first = 0; first < channels; first += GROUP) {
        const int8_t *filters[GROUP];
        int64_t sums[GROUP] = {share, share, share, share};
        for (uint32_t i = 0; i < GROUP; i++) filters[i] = weights + td_smaller(first + i, channels - 1) * depth;
        for (uint32_t start = 0; start < depth; start += CHUNK) {
            uint32_t end = td_smaller(start + CHUNK, depth);
            if (is_wide) dot16(patch, filters, start, end, sums);
            else dot8(patch, filters, start, end, sums);
        }
        for (uint32_t i = 0; i < GROUP && first + i < channels; i++, record += record_words) {
            if (is_wide) ((int16_t *)out)[first + i] = td_finish16(&requantizer, record, sums[i]);
            else ((int8_t *)out)[first + i] = td_finish8(&requantizer, record, (uint32_t)sums[i]);
        }
    }
}

static td_status run(const td_call *call)
{
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    uint32_t depth = depth_of(window);
    int8_t *patch = td_reads_single_pixels(window) ? NULL : td_out(call, 1);
    int8_t *out = td_out(call, 0);
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (uint32_t left = td_out_pixels(window); left; left--) {
        if (patch) td_gather(layer, &cursor, patch, window->columns.kernel * td_pixel_bytes(window));
        convolve_pixel(call, patch ? patch : td_pixel_at(window, cursor.image, cursor.y, cursor.x), depth, out);
        out += layer->out_channels * window->width;
        td_advance(&cursor, window, 1);
        if (!td_spend(call, depth * layer->out_channels)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_fused_convolution = {verify, run};
