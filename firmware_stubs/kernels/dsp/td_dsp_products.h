/* The inner loops of convolutions and matrix products.
 *
 * Weights come in pairs of output channels. Each word holds two depths, a halfword each, in the order in
 * which the input is widened. A halfword is either
 *   plain:  the even channel's weight in the low byte and the odd channel's in the high one, or
 *   packed: 256 * odd + even.
 * Multiplying packed halfwords as they are gives 256 * (odd sum) + (even sum), which saves widening the odd
 * weights. The odd sum can be recovered if it is below 2^23.
 *
 * A tile is four pixels, widened to int16: for each two depths, one word for each pixel. */
#ifndef TD_DSP_PRODUCTS_H
#define TD_DSP_PRODUCTS_H

#include "td_dsp.h"

/* Widens `quads` words from each source into a tile, adding the halfwords of `offset`. */
void td_widen_tile(const int8_t *const sources[TD_LANES], uint32_t quads, uint32_t *tile, uint32_t offset);

/* The assembly reads this by offset. */
typedef struct {
    const uint32_t *tile;
    const uint32_t *tile_end;
    const uint32_t *filters; /* for each pair: its weights, then both records */
    int8_t *out;
    uint32_t out_pitch;
    int32_t offset; /* 2 * zero_point + 1 */
    int8_t *out_end; /* of the first pixel's pairs */
} td_tile_job;

/* Makes the int8 outputs of a tile from packed weights. None is for TD_GENERAL. */
typedef void td_tile_convolver(const td_tile_job *job);
extern td_tile_convolver *const td_tile_convolvers[TD_ROUNDINGS];

/* The sums of a tile with one pair: the odd channel's four, as the weights give them, then the even one's. */
typedef void td_tile_summer(const uint32_t *tile, const uint32_t *weights, uint32_t quads, int32_t sums[8]);
td_tile_summer td_sum_tile_packed, td_sum_tile_plain;

/* The sums of one pixel, not widened, with two pairs: odd, even, odd, even. */
typedef void td_pixel_summer(const void *pixel, const uint32_t *weights, const uint32_t *more_weights,
                             uint32_t quads, int32_t sums[4]);
td_pixel_summer td_sum_pixel_packed, td_sum_pixel_plain, td_sum_pixel_int16;

#endif
