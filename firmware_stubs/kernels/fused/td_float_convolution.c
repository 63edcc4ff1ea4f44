/* Float convolutions and fully connected layers, with their clamp, and products of two computed matrices.
 *
 * A layer's inputs: the data, the weights as [block of channels][depth][channel], and the ending's constants.
 * The last block has only as many whole quads as it needs. Padding is skipped, so no scratch is needed.
 * A tile is four pixels of a row, or, where `option` is set and they fit, of a column. */
#include "td_float_products.h"

static bool verify_float_convolution(const td_call *call, const td_float_products *products)
{
    const td_float_layer *layer = call->params;
    return td_float_layer_fits(call, 3) &&
           td_float_weights_fit(call, products->width, products->weight_width, td_depth(&layer->window));
}

/* Whether four windows, from the one at `start` and `index` on, have all their taps along an axis. */
static TD_INLINE bool four_fit(const td_axis *axis, int32_t start, uint32_t index)
{
    return start >= 0 && axis->out - index >= 4 &&
           start + (int32_t)(3 * axis->stride) + td_span(axis) <= (int32_t)axis->size;
}

/* Every channel of 1 or 4 pixels, whose windows are `x_pixel` and whose outputs `pitch` bytes apart. */
static bool convolve_floats(const td_call *call, const td_float_products *products, const td_cursor *cursor,
                            uint32_t pixels, uint32_t x_pixel, int8_t *out, uint32_t pitch)
{
    const td_float_layer *layer = call->params;
    const td_window *window = &layer->window;
    const td_float_ending ending = td_float_layer_ending(call, products->weight_width);
    const td_taps rows = td_taps_inside(&window->rows, cursor->y);
    const td_taps columns = td_taps_inside(&window->columns, cursor->x);
    const uint32_t pixel = td_pixel_bytes(window), dilation = window->columns.dilation;
    const uint32_t kernel_row = window->columns.kernel * window->channels,
                   depth = window->rows.kernel * kernel_row;
    const uint32_t row_values = columns.count * window->channels;
    const uint32_t skipped = rows.skip * kernel_row + columns.skip * window->channels;
    td_float_walk walk;
    walk.x = td_pixel_at(window, cursor->image, (int32_t)rows.first, (int32_t)columns.first);
    walk.x_pixel = x_pixel;
    walk.rows = columns.count ? rows.count : 0;
    walk.runs = dilation == 1 ? 1 : columns.count;
    walk.length = dilation == 1 ? row_values : window->channels;
    walk.x_run_gap = (dilation - 1) * pixel;
    walk.x_row_gap = (window->rows.dilation * window->columns.size - columns.count * dilation) * pixel;
    const int8_t *block = td_in(call, 1);
    for (uint32_t first = 0; first < layer->out_channels;
         first += TD_FLOAT_BLOCK, block += depth * walk.w_step) {
        const uint32_t count = td_smaller(TD_FLOAT_BLOCK, layer->out_channels - first);
        walk.w_step = td_whole_quads(count) * products->weight_width;
        walk.w_row_gap = (kernel_row - row_values) * walk.w_step;
        td_float_multiply(products, &walk, block + skipped * walk.w_step, &ending, first, count, pixels, out,
                          pitch);
        if (!td_spend(call, pixels * depth * count)) return false;
    }
    return true;
}

static td_status run_float_convolution(const td_call *call, const td_float_products *products)
{
    const td_float_layer *layer = call->params;
    const td_window *window = &layer->window;
    const uint32_t width = window->columns.out, pitch = layer->out_channels * window->width;
    int8_t *out = td_out(call, 0);
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (uint32_t left = td_out_pixels(window), pixels; left; left -= pixels) {
        if (layer->option && !cursor.column && four_fit(&window->rows, cursor.y, cursor.row)) {
            const uint32_t x_row = window->rows.stride * window->columns.size * td_pixel_bytes(window);
            for (uint32_t column = 0; column < width; column++) {
                if (!convolve_floats(call, products, &cursor, 4, x_row, out + column * pitch,
                                     width * pitch)) {
                    return TD_STOPPED;
                }
                td_advance(&cursor, window, 1);
            }
            for (int row = 1; row < 4; row++) td_advance(&cursor, window, width);
            pixels = 4 * width;
        } else {
            const uint32_t x_pixel = window->columns.stride * td_pixel_bytes(window);
            pixels = four_fit(&window->columns, cursor.x, cursor.column) ? 4 : 1;
            if (!convolve_floats(call, products, &cursor, pixels, x_pixel, out, pitch)) return TD_STOPPED;
            td_advance(&cursor, window, pixels);
        }
        out += pixels * pitch;
    }
    return TD_OK;
}

/* [batch, rows, depth] times [batch, depth, columns]. */
typedef struct {
    uint32_t batch, rows, depth, columns;
    td_bounds bounds;
} float_matmul_params;

static bool verify_float_matmul(const td_call *call, const td_float_products *products)
{
    const float_matmul_params *p = call->params;
    return td_has(call, 2, 1, sizeof *p) && p->columns >= 4 &&
           td_holds(&call->inputs[0], td_times4(p->batch, p->rows, p->depth, 1), products->width) &&
           td_holds(&call->inputs[1], td_times4(p->batch, p->depth, p->columns, 1), products->width) &&
           td_holds(&call->outputs[0], td_times4(p->batch, p->rows, p->columns, 1), products->width);
}

static td_status run_float_matmul(const td_call *call, const td_float_products *products)
{
    const float_matmul_params *p = call->params;
    const uint32_t width = products->width, pitch = p->columns * width;
    const td_float_ending ending = {NULL, NULL, p->bounds, width};
    td_float_walk walk = {td_in(call, 0), p->depth * width, pitch, 1, 1, p->depth, 0, 0, 0};
    const int8_t *right = td_in(call, 1);
    int8_t *out = td_out(call, 0);
    for (uint32_t batch = 0; batch < p->batch; batch++, right += p->depth * pitch) {
        for (uint32_t left = p->rows, rows; left;
             left -= rows, walk.x += rows * walk.x_pixel, out += rows * pitch) {
            rows = left < 4 ? 1 : 4;
            for (uint32_t next = 0, count; next < p->columns; next += count) {
                const uint32_t first = td_smaller(next, p->columns - 4); /* the last quad steps back */
                count = td_smaller(TD_FLOAT_BLOCK, (p->columns - first) & ~3u);
                td_float_multiply(products, &walk, right + first * width, &ending, first, count, rows, out,
                                  pitch);
                if (!td_spend(call, rows * p->depth * count)) return TD_STOPPED;
            }
        }
    }
    return TD_OK;
}

#define FLOAT_PRODUCT_CALLS(type, kind, products)                                                            \
    static bool verify_##type##_##kind(const td_call *call)                                                  \
    {                                                                                                        \
        return verify_float_##kind(call, &products);                                                         \
    }                                                                                                        \
    static td_status run_##type##_##kind(const td_call *call)                                                \
    {                                                                                                        \
        return run_float_##kind(call, &products);                                                            \
    }

FLOAT_PRODUCT_CALLS(fp32, convolution, td_fp32_products)
const td_kernel td_kernel_fp32_convolution = {verify_fp32_convolution, run_fp32_convolution};
FLOAT_PRODUCT_CALLS(hybrid, convolution, td_hybrid_products)
const td_kernel td_kernel_hybrid_convolution = {verify_hybrid_convolution, run_hybrid_convolution};
FLOAT_PRODUCT_CALLS(fp16, convolution, td_fp16_products)
const td_kernel td_kernel_fp16_convolution = {verify_fp16_convolution, run_fp16_convolution};
FLOAT_PRODUCT_CALLS(fp32, matmul, td_fp32_products)
const td_kernel td_kernel_fp32_matmul = {verify_fp32_matmul, run_fp32_matmul};
FLOAT_PRODUCT_CALLS(fp16, matmul, td_fp16_products)
const td_kernel td_kernel_fp16_matmul = {verify_fp16_matmul, run_fp16_matmul};
