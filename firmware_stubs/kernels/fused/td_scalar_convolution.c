/* An int8 convolution or fully connected layer, with its rescale and clamp, for cores with no SIMD.
 *
 * Inputs: the data, the weights as [group of four output channels][depth][4], and the channels' records.
 * Weights are unsigned, because Thumb-1 loads only those in one instruction; the low byte of `option` is what
 * was added to each. The biases already account for the input's zero point.
 *
 * With TD_SCALAR_TILED in `option`, scratch holds four windows as [depth][4]. Otherwise it holds one window,
 * unless windows are single pixels. */
#include "td_scalar.h"

/* Whether sixteen sums fit the registers. */
#if defined(__riscv) ? !defined(__riscv_32e) : defined(__aarch64__)
#define SCALAR_MANY_REGISTERS 1
#else
#define SCALAR_MANY_REGISTERS 0
#endif

static bool verify_scalar_convolution(const td_call *call)
{
    if (!td_scalar_fits(call)) return false;
    const td_layer *layer = call->params;
    uint32_t depth = td_depth(&layer->window), groups = (layer->out_channels + 3) / 4;
    uint32_t scratch = td_reads_single_pixels(&layer->window) ? 0 : depth;
    if (layer->option & TD_SCALAR_TILED) scratch = td_times(depth, 4);
    return scratch <= td_scratch_size(call) && td_holds(&call->inputs[1], td_times(depth, groups), 4);
}

/* ---- Products. Each sum is of one pixel and one output channel. ---- */

#define SCALAR_ROW(sum, value, w)                                                                            \
    do {                                                                                                     \
        uint32_t factor = (uint32_t)(value);                                                                 \
        TD_ACCUMULATE(sum##0, factor * (w)[0]);                                                              \
        TD_ACCUMULATE(sum##1, factor * (w)[1]);                                                              \
        TD_ACCUMULATE(sum##2, factor * (w)[2]);                                                              \
        TD_ACCUMULATE(sum##3, factor * (w)[3]);                                                              \
    } while (0)
#define SCALAR_SUMS(sum) uint32_t sum##0 = 0, sum##1 = 0, sum##2 = 0, sum##3 = 0
#define SCALAR_STORE(to, sum) (to)[0] = sum##0, (to)[1] = sum##1, (to)[2] = sum##2, (to)[3] = sum##3

/* One pixel, whose values are `step` apart, with one group. */
static TD_INLINE void scalar_dot(const int8_t *x, uint32_t step, const uint8_t *w, uint32_t depth,
                                 uint32_t *sums)
{
    SCALAR_SUMS(a);
    for (const uint8_t *end = w + 4 * (depth & 7); w != end; w += 4, x += step) SCALAR_ROW(a, *x, w);
    for (const uint8_t *end = w + 4 * (depth & ~7u); w != end; w += 32, x += 8 * step) {
        SCALAR_ROW(a, x[0], w);
        SCALAR_ROW(a, x[step], w + 4);
        SCALAR_ROW(a, x[2 * step], w + 8);
        SCALAR_ROW(a, x[3 * step], w + 12);
        SCALAR_ROW(a, x[4 * step], w + 16);
        SCALAR_ROW(a, x[5 * step], w + 20);
        SCALAR_ROW(a, x[6 * step], w + 24);
        SCALAR_ROW(a, x[7 * step], w + 28);
    }
    SCALAR_STORE(sums, a);
}

static TD_APART void scalar_one_by_four(const int8_t *x, const uint8_t *w, uint32_t depth, uint32_t *sums)
{
    scalar_dot(x, 1, w, depth, sums);
}

#if SCALAR_MANY_REGISTERS

#define SCALAR_TILE_STEP(x, w)                                                                               \
    do {                                                                                                     \
        const uint32_t weights[4] = {(w)[0], (w)[1], (w)[2], (w)[3]};                                        \
        SCALAR_ROW(a, (x)[0], weights);                                                                      \
        SCALAR_ROW(b, (x)[1], weights);                                                                      \
        SCALAR_ROW(c, (x)[2], weights);                                                                      \
        SCALAR_ROW(d, (x)[3], weights);                                                                      \
    } while (0)

static TD_APART void scalar_four_by_four(const int8_t *x, const uint8_t *w, uint32_t depth, uint32_t *sums)
{
    SCALAR_SUMS(a);
    SCALAR_SUMS(b);
    SCALAR_SUMS(c);
    SCALAR_SUMS(d);
    for (const uint8_t *end = w + 4 * (depth & 3); w != end; w += 4, x += 4) SCALAR_TILE_STEP(x, w);
    for (const uint8_t *end = w + 4 * (depth & ~3u); w != end; w += 16, x += 16) {
        SCALAR_TILE_STEP(x, w);
        SCALAR_TILE_STEP(x + 4, w + 4);
        SCALAR_TILE_STEP(x + 8, w + 8);
        SCALAR_TILE_STEP(x + 12, w + 12);
    }
    SCALAR_STORE(sums, a), SCALAR_STORE(sums + TD_SCALAR_BLOCK, b);
    SCALAR_STORE(sums + 2 * TD_SCALAR_BLOCK, c), SCALAR_STORE(sums + 3 * TD_SCALAR_BLOCK, d);
}

#define SCALAR_WIDE_STEP(index)                                                                              \
    do {                                                                                                     \
        int32_t value = x[index];                                                                            \
        SCALAR_ROW(a, value, w + 4 * (index));                                                               \
        SCALAR_ROW(b, value, second + 4 * (index));                                                          \
        SCALAR_ROW(c, value, third + 4 * (index));                                                           \
        SCALAR_ROW(d, value, fourth + 4 * (index));                                                          \
    } while (0)

/* One pixel with four groups. The depth is a multiple of four. */
static TD_APART void scalar_one_by_sixteen(const int8_t *x, const uint8_t *w, uint32_t depth, uint32_t *sums)
{
    const uint8_t *second = w + 4 * depth, *third = second + 4 * depth, *fourth = third + 4 * depth;
    SCALAR_SUMS(a);
    SCALAR_SUMS(b);
    SCALAR_SUMS(c);
    SCALAR_SUMS(d);
    for (const int8_t *end = x + depth; x != end; x += 4, w += 16, second += 16, third += 16, fourth += 16) {
        SCALAR_WIDE_STEP(0);
        SCALAR_WIDE_STEP(1);
        SCALAR_WIDE_STEP(2);
        SCALAR_WIDE_STEP(3);
    }
    SCALAR_STORE(sums, a), SCALAR_STORE(sums + 4, b), SCALAR_STORE(sums + 8, c), SCALAR_STORE(sums + 12, d);
}

#else

static TD_APART void scalar_lane(const int8_t *x, const uint8_t *w, uint32_t depth, uint32_t *sums)
{
    scalar_dot(x, 4, w, depth, sums);
}

static void scalar_four_by_four(const int8_t *x, const uint8_t *w, uint32_t depth, uint32_t *sums)
{
    for (uint32_t lane = 0; lane < 4; lane++) scalar_lane(x + lane, w, depth, sums + lane * TD_SCALAR_BLOCK);
}

#endif

/* ---- Pixels ---- */

/* Copies a window to every fourth byte, and gives the sum of its values. */
static TD_APART uint32_t scalar_gather(const td_layer *layer, const td_cursor *cursor, int8_t *to)
{
    const td_axis *rows = &layer->window.rows, *columns = &layer->window.columns;
    uint32_t sum = 0;
    int32_t y = cursor->y;
    for (uint32_t row = rows->kernel; row; row--, y += (int32_t)rows->dilation) {
        int32_t x = cursor->x;
        for (uint32_t left = columns->kernel, taps; left; left -= taps) {
            bool is_inside = (uint32_t)y < rows->size && (uint32_t)x < columns->size;
            taps = is_inside && columns->dilation == 1 ? td_smaller(left, columns->size - (uint32_t)x) : 1;
            uint32_t count = taps * layer->window.channels;
            if (is_inside) {
                const int8_t *from = td_pixel_at(&layer->window, cursor->image, y, x);
                for (const int8_t *end = from + (count & ~3u); from != end; from += 4, to += 16) {
                    TD_UNROLLED for (int i = 0; i < 4; i++) sum += (uint32_t)(to[4 * i] = from[i]);
                }
                for (count &= 3; count; count--, to += 4) sum += (uint32_t)(*to = *from++);
            } else {
                int8_t padding = (int8_t)layer->input_zero_point;
                sum += count * (uint32_t)padding;
                for (; count; count--, to += 4) *to = padding;
            }
            x += (int32_t)(taps * columns->dilation);
        }
    }
    return sum;
}

static void scalar_tile(const td_call *call, uint32_t depth, const uint32_t *shares, uint32_t pixels,
                        int8_t *out)
{
    const uint8_t *w = td_in(call, 1);
    const int8_t *tile = td_out(call, 1);
    uint32_t channels = ((const td_layer *)call->params)->out_channels, sums[4 * TD_SCALAR_BLOCK];
    for (uint32_t first = 0; first < channels; first += TD_SCALAR_BLOCK) {
        uint32_t count = td_smaller(TD_SCALAR_BLOCK, channels - first);
        for (uint32_t done = 0; done < count; done += 4, w += 4 * depth) {
            scalar_four_by_four(tile, w, depth, sums + done);
        }
        for (uint32_t lane = 0; lane < pixels; lane++) {
            const uint32_t *own = sums + lane * TD_SCALAR_BLOCK;
            td_scalar_finish(call, first, count, own, shares[lane], out + lane * channels);
        }
    }
}

static void scalar_pixel(const td_call *call, uint32_t depth, const int8_t *x, int8_t *out)
{
    const td_layer *layer = call->params;
    const uint8_t *w = td_in(call, 1);
    uint32_t share = 0, sums[TD_SCALAR_BLOCK];
    for (const int8_t *each = x; each != x + depth; each++) share -= (uint32_t)*each;
    share *= (uint8_t)layer->option;
    for (uint32_t first = 0; first < layer->out_channels; first += TD_SCALAR_BLOCK) {
        uint32_t count = td_smaller(TD_SCALAR_BLOCK, layer->out_channels - first), done = 0;
#if SCALAR_MANY_REGISTERS
        if (count > 12 && depth % 4 == 0) {
            scalar_one_by_sixteen(x, w, depth, sums);
            done = 16, w += 16 * depth;
        }
#endif
        for (; done < count; done += 4, w += 4 * depth) scalar_one_by_four(x, w, depth, sums + done);
        td_scalar_finish(call, first, count, sums, share, out);
    }
}

static td_status run_scalar_convolution(const td_call *call)
{
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    uint32_t depth = td_depth(window), offset = (uint8_t)layer->option;
    bool is_tiled = layer->option & TD_SCALAR_TILED;
    int8_t *scratch = is_tiled || !td_reads_single_pixels(window) ? td_out(call, 1) : NULL;
    int8_t *out = td_out(call, 0);
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (uint32_t left = td_out_pixels(window), pixels = 1; left; left -= pixels) {
        if (is_tiled) {
            uint32_t shares[4];
            pixels = td_smaller(4, left);
            for (uint32_t lane = 0; lane < pixels; lane++) {
                shares[lane] = 0 - offset * scalar_gather(layer, &cursor, scratch + lane);
                td_advance(&cursor, window, 1);
            }
            scalar_tile(call, depth, shares, pixels, out);
        } else {
            uint32_t row_bytes = window->columns.kernel * window->channels;
            scalar_pixel(call, depth, td_window_bytes(layer, &cursor, scratch, row_bytes), out);
            td_advance(&cursor, window, 1);
        }
        out += pixels * layer->out_channels;
        if (!td_spend(call, pixels * depth * layer->out_channels)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_scalar_convolution = {verify_scalar_convolution, run_scalar_convolution};
