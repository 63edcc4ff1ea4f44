/* The geometry of a sliding window over an NHWC tensor. */
#ifndef TD_MVE_WINDOW_H
#define TD_MVE_WINDOW_H

#include "fused/td_layer.h"

typedef struct {
    uint32_t size;
    uint32_t outputs;
    uint32_t kernel;
    uint32_t stride;
    uint32_t dilation;
    int32_t pad; /* before the first element, or negative; whatever lies past the last is padding too */
} td_mve_axis;

typedef struct {
    uint32_t batch;
    td_mve_axis y;
    td_mve_axis x;
    uint32_t in_channels;
    uint32_t out_channels;
    int32_t pad_value;
} td_mve_window;

/* Of some evenly spaced positions, `count` lie inside the tensor, after `skip` that do not. */
typedef struct {
    uint32_t skip;
    uint32_t count;
    uint32_t first; /* the position of the first that does */
} td_mve_span;

/* True if input 0 and output 0 hold the window's elements of `width` bytes, and every position fits an
 * int32_t. */
bool td_mve_window_fits(const td_call *call, const td_mve_window *window, uint32_t width);

/* `a` is not 0. */
static TD_INLINE uint32_t td_mve_divide_up(uint32_t a, uint32_t b)
{
    return (a - 1) / b + 1;
}

/* Where the window of an output starts. */
static TD_INLINE int32_t td_mve_origin(const td_mve_axis *axis, uint32_t output)
{
    return (int32_t)(output * axis->stride) - axis->pad;
}

/* Clips `count` positions, from `start` and a dilation apart, to the tensor. */
static TD_INLINE td_mve_span td_mve_clip(const td_mve_axis *axis, int32_t start, uint32_t count)
{
    td_mve_span span = {0, 0, (uint32_t)start};
    if (start < 0) {
        span.skip = td_smaller(td_mve_divide_up(0u - span.first, axis->dilation), count);
        span.first += span.skip * axis->dilation;
    }
    if (span.first < axis->size) {
        span.count = td_smaller(td_mve_divide_up(axis->size - span.first, axis->dilation), count - span.skip);
    }
    return span;
}

/* The taps of an output's window that lie inside the tensor. */
static TD_INLINE td_mve_span td_mve_taps(const td_mve_axis *axis, uint32_t output)
{
    return td_mve_clip(axis, td_mve_origin(axis, output), axis->kernel);
}

/* How many outputs in a row, of `wanted`, have the same taps inside the tensor as the one that has `taps`. */
static TD_INLINE uint32_t td_mve_alike(const td_mve_axis *axis, td_mve_span taps, uint32_t wanted)
{
    if (taps.count != axis->kernel) return 1;
    uint32_t room = axis->size - 1 - taps.first - (axis->kernel - 1) * axis->dilation;
    return td_smaller(wanted, room / axis->stride + 1);
}

/* What some output pixels in a row see of the input. Steps are in bytes. */
typedef struct {
    const int8_t *first; /* channel 0 of the first pixel's first tap inside the tensor */
    uint32_t pixels;
    td_mve_span rows;
    td_mve_span columns;
    uint32_t pixel_step;
    uint32_t row_step;
    uint32_t column_step;
} td_mve_view;

typedef void td_mve_view_function(const td_call *call, const td_mve_view *view, int8_t *out);

/* Has `compute` work out every output pixel, in order. Input and output elements have `width` bytes. */
td_status td_mve_each_view(const td_call *call, const td_mve_window *window, uint32_t width,
                           td_mve_view_function *compute);

#endif
