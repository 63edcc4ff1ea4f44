/* The float layers that take each channel by itself, with their clamp: depthwise convolutions and pools.
 *
 * A depthwise layer has no multiplier and at least four channels. Its inputs are the data, the weights as
 * [tap][channel] with whole quads of channels, and the ending's constants. A pool's `option` is its kind. */
#include "td_float.h"

enum { FLOAT_AVERAGE, FLOAT_MAXIMUM, FLOAT_SUM, FLOAT_MAXIMUM_OF_NUMBERS, FLOAT_PRODUCTS };

/* The part of a window that lies inside the input. Strides are in bytes. */
typedef struct {
    const int8_t *x, *w;
    uint32_t rows, columns;
    uint32_t x_row, x_column, w_row, w_column;
    uint32_t kind, width;
    bool is_narrow; /* there are fewer than four channels, so each takes a quad of its own */
} float_patch;

/* Reduces `count` channels from `first` on. */
typedef void float_reducer(const float_patch *patch, uint32_t first, uint32_t count, float *results);

/* What a loop knows when it is compiled. */
typedef struct {
    uint32_t kind, width, weight_width;
    bool is_narrow;
} float_variant;

static TD_INLINE td_quad add_float_tap(td_quad result, const int8_t *x, const int8_t *w, uint32_t at,
                                       float_variant v)
{
    const td_quad values =
        v.is_narrow ? td_quad_of(td_load_real(x, v.width)) : td_quad_load(x + at * v.width, v.width);
    if (v.kind == FLOAT_MAXIMUM) return td_quad_largest(result, values);
    if (v.kind == FLOAT_MAXIMUM_OF_NUMBERS) return td_quad_largest_number(result, values);
    if (v.kind != FLOAT_PRODUCTS) return td_quad_add(result, values);
    return td_quad_add_product(result, values, td_quad_load(w + at * v.weight_width, v.weight_width));
}

/* One quad of channels, or a whole block, which goes through the taps only once. */
static TD_INLINE void reduce_float_quads(const float_patch *patch, uint32_t first, float *results,
                                         bool is_block, float_variant v)
{
    const uint32_t start = v.kind == FLOAT_MAXIMUM_OF_NUMBERS ? TD_NAN_BITS
                           : v.kind == FLOAT_MAXIMUM          ? TD_INFINITY_BITS | TD_SIGN_BIT
                                                              : 0;
    td_quad a = td_quad_of(td_from_bits(start)), b = a, c = a, d = a;
    for (uint32_t row = 0; row < patch->rows; row++) {
        uint32_t x_at = first * v.width + row * patch->x_row,
                 w_at = first * v.weight_width + row * patch->w_row;
        uint32_t left = patch->columns;
        do {
            const int8_t *x = patch->x + x_at, *w = patch->w + w_at;
            a = add_float_tap(a, x, w, 0, v);
            if (is_block) b = add_float_tap(b, x, w, 4, v), c = add_float_tap(c, x, w, 8, v);
            if (is_block) d = add_float_tap(d, x, w, 12, v);
            x_at += patch->x_column, w_at += patch->w_column;
        } while (--left);
    }
    if (v.kind <= FLOAT_SUM && v.kind != FLOAT_MAXIMUM && patch->kind == FLOAT_AVERAGE) {
        const td_quad share = td_quad_of(1 / (float)(patch->rows * patch->columns));
        a = td_quad_multiply(a, share), b = td_quad_multiply(b, share);
        c = td_quad_multiply(c, share), d = td_quad_multiply(d, share);
    }
    td_quad_store(results, 4, a);
    if (!is_block) return;
    td_quad_store(results + 4, 4, b), td_quad_store(results + 8, 4, c), td_quad_store(results + 12, 4, d);
}

#define FLOAT_REDUCER(name, has_blocks, kind, width, weight_width, is_narrow)                                \
    static void name(const float_patch *shared, uint32_t first, uint32_t count, float *results)              \
    {                                                                                                        \
        const float_patch patch = *shared;                                                                   \
        const float_variant v = {kind, width, weight_width, is_narrow};                                      \
        if (has_blocks && count == TD_FLOAT_BLOCK) {                                                         \
            reduce_float_quads(&patch, first, results, true, v);                                             \
            return;                                                                                          \
        }                                                                                                    \
        for (uint32_t done = 0; done < count; done += is_narrow ? 1 : 4) {                                   \
            reduce_float_quads(&patch, first + done, results + done, false, v);                              \
        }                                                                                                    \
    }

static td_status run_float_channels(const td_call *call, float_reducer *reduce, const td_float_ending *ending,
                                    const int8_t *weights, uint32_t weight_width)
{
    const td_float_layer *layer = call->params;
    const td_window *window = &layer->window;
    const uint32_t channels = window->channels, pixel = td_pixel_bytes(window);
    float results[TD_FLOAT_BLOCK];
    float_patch patch;
    patch.x_row = window->rows.dilation * window->columns.size * pixel;
    patch.x_column = window->columns.dilation * pixel;
    patch.w_column = td_whole_quads(channels) * weight_width;
    patch.w_row = window->columns.kernel * patch.w_column;
    patch.kind = layer->option % FLOAT_PRODUCTS, patch.width = window->width, patch.is_narrow = channels < 4;
    const bool is_final = !ending->biases && !ending->bounds.mode && window->width == 4 && !patch.is_narrow;
    int8_t *out = td_out(call, 0);
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (uint32_t left = td_out_pixels(window); left; left--, out += pixel) {
        const td_taps rows = td_taps_inside(&window->rows, cursor.y);
        const td_taps columns = td_taps_inside(&window->columns, cursor.x);
        patch.x = td_pixel_at(window, cursor.image, (int32_t)rows.first, (int32_t)columns.first);
        patch.w = weights + rows.skip * patch.w_row + columns.skip * patch.w_column;
        patch.rows = columns.count ? rows.count : 0, patch.columns = columns.count;
        /* The last quad steps back to end with the channels. */
        for (uint32_t next = 0, count; next < channels; next += count) {
            const uint32_t first = patch.is_narrow ? 0 : td_smaller(next, channels - 4);
            count = patch.is_narrow ? channels : td_smaller(TD_FLOAT_BLOCK, (channels - first) & ~3u);
            reduce(&patch, first, count, is_final ? (float *)(void *)out + first : results);
            if (!is_final) td_float_finish(ending, results, first, count, out);
        }
        td_advance(&cursor, window, 1);
        if (!td_spend(call, (patch.rows * patch.columns + 1) * channels)) return TD_STOPPED;
    }
    return TD_OK;
}

static bool verify_float_depthwise(const td_call *call, uint32_t width, uint32_t weight_width)
{
    if (!td_float_layer_fits(call, 3)) return false;
    const td_float_layer *layer = call->params;
    const td_window *window = &layer->window;
    return layer->out_channels == window->channels && window->channels >= 4 &&
           td_float_weights_fit(call, width, weight_width,
                                td_times(window->rows.kernel, window->columns.kernel));
}

#define FLOAT_DEPTHWISE_CALLS(type, width, weight_width)                                                     \
    FLOAT_REDUCER(type##_products_by_channel, true, FLOAT_PRODUCTS, width, weight_width, false)              \
    static bool verify_##type##_depthwise(const td_call *call)                                               \
    {                                                                                                        \
        return verify_float_depthwise(call, width, weight_width);                                            \
    }                                                                                                        \
    static td_status run_##type##_depthwise(const td_call *call)                                             \
    {                                                                                                        \
        const td_float_ending ending = td_float_layer_ending(call, weight_width);                            \
        return run_float_channels(call, type##_products_by_channel, &ending, td_in(call, 1), weight_width);  \
    }

FLOAT_DEPTHWISE_CALLS(fp32, 4, 4)
const td_kernel td_kernel_fp32_depthwise = {verify_fp32_depthwise, run_fp32_depthwise};
FLOAT_DEPTHWISE_CALLS(hybrid, 4, 1)
const td_kernel td_kernel_hybrid_depthwise = {verify_hybrid_depthwise, run_hybrid_depthwise};
FLOAT_DEPTHWISE_CALLS(fp16, 2, 2)
const td_kernel td_kernel_fp16_depthwise = {verify_fp16_depthwise, run_fp16_depthwise};

FLOAT_REDUCER(fp32_sums, true, FLOAT_SUM, 4, 0, false)
FLOAT_REDUCER(fp32_maxima, false, FLOAT_MAXIMUM, 4, 0, false)
FLOAT_REDUCER(fp32_narrow_maxima, false, FLOAT_MAXIMUM, 4, 0, true)
FLOAT_REDUCER(any_float_pool, false, patch.kind % FLOAT_PRODUCTS, patch.width == 4 ? 4 : 2, 0,
              patch.is_narrow)

static bool verify_float_pool(const td_call *call)
{
    const td_float_layer *layer = call->params;
    return td_float_layer_fits(call, 1) && layer->out_channels == layer->window.channels;
}

static td_status run_float_pool(const td_call *call)
{
    const td_float_layer *layer = call->params;
    const td_float_ending ending = {NULL, NULL, layer->bounds, layer->window.width};
    float_reducer *reduce = any_float_pool;
    if (layer->window.width == 4 && layer->option == FLOAT_MAXIMUM) {
        reduce = layer->out_channels >= 4 ? fp32_maxima : fp32_narrow_maxima;
    } else if (layer->window.width == 4 && layer->out_channels >= 4 && layer->option <= FLOAT_SUM) {
        reduce = fp32_sums;
    }
    return run_float_channels(call, reduce, &ending, td_in(call, 0), 0);
}

const td_kernel td_kernel_float_pool = {verify_float_pool, run_float_pool};
