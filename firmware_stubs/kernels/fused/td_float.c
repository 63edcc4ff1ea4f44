#include "td_float.h"

bool td_float_layer_fits(const td_call *call, uint32_t inputs)
{
    const td_float_layer *layer = call->params;
    return td_has(call, inputs, 1, sizeof *layer) && (layer->window.width == 4 || layer->window.width == 2) &&
           td_window_fits(call, &layer->window, layer->out_channels);
}

bool td_float_weights_fit(const td_call *call, uint32_t width, uint32_t weight_width, uint32_t taps)
{
    const td_float_layer *layer = call->params;
    uint32_t channels = td_whole_quads(layer->out_channels);
    return layer->window.width == width &&
           td_holds(&call->inputs[1], td_times(taps, channels), weight_width) &&
           td_holds(&call->inputs[2], td_times(channels, weight_width == 1 ? 2 : 1), 4);
}

static TD_INLINE void finish_floats(const td_float_ending *ending, const float *sums, uint32_t first,
                                    uint32_t count, int8_t *out, uint32_t width, bool is_usual, uint32_t mode)
{
    const td_quad minimum = td_quad_of(ending->bounds.minimum), maximum = td_quad_of(ending->bounds.maximum);
    const float *scales = ending->scales, *biases = ending->biases;
    for (; count; count -= 4, sums += 4, first += 4, out += 4 * width) {
        td_quad quad = td_quad_load(sums, 4);
        if (!is_usual && scales) quad = td_quad_multiply(quad, td_quad_load(scales + first, 4));
        if (is_usual || biases) quad = td_quad_add(quad, td_quad_load(biases + first, 4));
        quad = td_quad_clamp(quad, minimum, maximum, mode);
        if (count < 4) {
            td_quad_store_some(out, width, quad, count);
            return;
        }
        td_quad_store(out, width, quad);
    }
}

void td_float_finish(const td_float_ending *ending, const float *sums, uint32_t first, uint32_t count,
                     int8_t *pixel)
{
    const uint32_t mode = ending->bounds.mode;
    if (ending->width != 4) {
        finish_floats(ending, sums, first, count, pixel + 2 * first, 2, false, mode);
    } else if (mode == TD_RELU && ending->biases && !ending->scales) {
        finish_floats(ending, sums, first, count, pixel + 4 * first, 4, true, TD_RELU);
    } else {
        finish_floats(ending, sums, first, count, pixel + 4 * first, 4, false, mode);
    }
}

/* Whole quads of fp32 channels. Each quad's constants are loaded once for the four pixels. */
static TD_INLINE void finish_tile_quads(const td_float_ending *ending, const float *sums, uint32_t first,
                                        uint32_t count, int8_t *out, uint32_t pitch, bool is_scaled,
                                        uint32_t mode)
{
    const td_quad minimum = td_quad_of(ending->bounds.minimum), maximum = td_quad_of(ending->bounds.maximum);
    for (const uint32_t end = first + count; first != end; first += 4, sums += 4) {
        const td_quad biases = td_quad_load(ending->biases + first, 4);
        const td_quad scales = is_scaled ? td_quad_load(ending->scales + first, 4) : biases;
        int8_t *to = out + 4 * first;
        for (uint32_t at = 0; at != 4 * TD_FLOAT_BLOCK; at += TD_FLOAT_BLOCK, to += pitch) {
            td_quad quad = td_quad_load(sums + at, 4);
            if (is_scaled) quad = td_quad_multiply(quad, scales);
            td_quad_store(to, 4, td_quad_clamp(td_quad_add(quad, biases), minimum, maximum, mode));
        }
    }
}

void td_float_finish_tile(const td_float_ending *ending, const float *sums, uint32_t first, uint32_t count,
                          int8_t *out, uint32_t pitch)
{
    const uint32_t mode = ending->bounds.mode, whole = ending->width == 4 && ending->biases ? count & ~3u : 0;
    if (ending->scales) finish_tile_quads(ending, sums, first, whole, out, pitch, true, mode);
    else if (mode == TD_RELU) finish_tile_quads(ending, sums, first, whole, out, pitch, false, TD_RELU);
    else finish_tile_quads(ending, sums, first, whole, out, pitch, false, mode);
    for (uint32_t pixel = 0; whole != count && pixel < 4; pixel++, sums += TD_FLOAT_BLOCK, out += pitch) {
        td_float_finish(ending, sums + whole, first + whole, count - whole, out);
    }
}
