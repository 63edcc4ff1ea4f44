/* Makes a convolution's outputs one pixel at a time, from the weights of td_dsp_products.h. */
#ifndef TD_DSP_PIXEL_H
#define TD_DSP_PIXEL_H

#include "td_dsp_products.h"

/* Quads whose products cannot overflow: packed odd sums have 24 bits, and int16 inputs soon fill 32. */
#define TD_SAFE_QUADS 124

/* A layer's `option` is a td_rounding and these flags. */
enum { TD_ROUNDING_BITS = 3, TD_PACKED = 4, TD_TILED = 8 };

typedef struct {
    const td_layer *layer;
    const uint32_t *words; /* for each pair of channels: its weights, then both records */
    uint32_t quads, pair_words;
    /* If this is not 0, it has been taken from every weight. One more pair then follows, whose even weights
     * are all 1, to sum the window. */
    int32_t weight_offset;
} td_filters;

static inline td_filters td_filters_of(const td_call *call, uint32_t quads)
{
    const td_layer *layer = call->params;
    td_filters filters = {layer, td_in(call, 1), quads, 2 * (quads + td_record_words(layer)), 0};
    return filters;
}

/* The sums of one pixel with two pairs, as the weights give them: odd, even, odd, even. */
typedef void td_pixel_summer(const void *pixel, const uint32_t *weights, const uint32_t *more_weights,
                             uint32_t quads, int32_t sums[4]);
td_pixel_summer td_sum_pixel_packed, td_sum_pixel_plain, td_sum_pixel_int16;

/* `pixel` is a window's values in one run. */
void td_convolve_pixel(const td_filters *filters, const int8_t *pixel, int8_t *out);

/* Windows are gathered in `patch`, with their rows `row_bytes` apart, or else read in place. */
bool td_convolve_pixels(const td_call *call, const td_filters *filters, td_cursor *cursor, uint32_t pixels,
                        int8_t *patch, uint32_t row_bytes, int8_t *out);

#endif
