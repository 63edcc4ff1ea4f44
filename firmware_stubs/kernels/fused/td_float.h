/* What the fused float layers share. compiler/abi.py declares the structures. */
#ifndef TD_FLOAT_H
#define TD_FLOAT_H

#include "td_quad.h"

#define TD_FLOAT_BLOCK 16 /* channels whose sums are finished together */

typedef struct {
    td_window window; /* its width is 4 or 2 */
    uint32_t out_channels;
    td_bounds bounds;
    uint32_t option; /* each kernel says what this is */
} td_float_layer;

/* True if the call has that many inputs, and its parameters are a td_float_layer that fits them. */
bool td_float_layer_fits(const td_call *call, uint32_t inputs);

/* Of a window's taps along an axis, `count` lie inside the input, after `skip` that do not. */
typedef struct {
    uint32_t skip, count;
    uint32_t first; /* the position of the first that does */
} td_taps;

static TD_INLINE td_taps td_taps_inside(const td_axis *axis, int32_t start)
{
    td_taps taps = {0, axis->kernel, (uint32_t)start};
    if (start < 0) {
        taps.skip = td_smaller((axis->dilation - 1 - (uint32_t)start) / axis->dilation, axis->kernel);
        taps.count -= taps.skip, taps.first += taps.skip * axis->dilation;
    }
    if (start + td_span(axis) > (int32_t)axis->size) {
        uint32_t room = taps.first < axis->size ? axis->size - taps.first : 0;
        taps.count = td_smaller(taps.count, (room + axis->dilation - 1) / axis->dilation);
    }
    if (!taps.count) taps.skip = taps.first = 0;
    return taps;
}

static inline uint32_t td_whole_quads(uint32_t count)
{
    return (count + 3) & ~3u;
}

/* What turns sums into outputs: clamp(sum * scale + bias). */
typedef struct {
    const float *scales, *biases; /* for whole quads of channels; either may be NULL */
    td_bounds bounds;
    uint32_t width;
} td_float_ending;

/* Writes a pixel's `count` channels from `first` on. `sums` holds whole quads. */
void td_float_finish(const td_float_ending *ending, const float *sums, uint32_t first, uint32_t count,
                     int8_t *pixel);

/* The same for four pixels, whose sums lie TD_FLOAT_BLOCK apart and whose outputs `pitch` bytes apart. */
void td_float_finish_tile(const td_float_ending *ending, const float *sums, uint32_t first, uint32_t count,
                          int8_t *out, uint32_t pitch);

/* The ending of a layer whose third input has the biases, and then for int8 weights the scales. */
static inline td_float_ending td_float_layer_ending(const td_call *call, uint32_t weight_width)
{
    const td_float_layer *layer = call->params;
    const float *biases = td_in(call, 2), *scales = biases + td_whole_quads(layer->out_channels);
    td_float_ending ending = {weight_width == 1 ? scales : NULL, biases, layer->bounds, layer->window.width};
    return ending;
}

/* True if that layer's data has `width`, and its second input holds `taps` weights for each channel. */
bool td_float_weights_fit(const td_call *call, uint32_t width, uint32_t weight_width, uint32_t taps);

#endif
