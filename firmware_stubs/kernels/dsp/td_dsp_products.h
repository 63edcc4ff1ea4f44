/* The inner loops of convolutions and matrix products, on tiles.
 *
 * Weights come in pairs of output channels. Each word holds two depths, a halfword each, in the order in
 * which the input is widened. A halfword is either
 *   plain:  the even channel's weight in the low byte and the odd channel's in the high one, or
 *   packed: 256 * odd + even.
 * Multiplying packed halfwords as they are gives 256 * (odd sum) + (even sum), which saves widening the odd
 * weights. The odd sum can be recovered if it is below 2^23.
 *
 * A tile is four pixels, widened to int16: for each step of two depths, one word for each pixel. A panel is
 * some tiles, one after the other. */
#ifndef TD_DSP_PRODUCTS_H
#define TD_DSP_PRODUCTS_H

#include "td_dsp.h"

#define TD_MAX_TILES 16 /* in a panel */

/* The assembly reads this by offset. */
typedef struct {
    int8_t *out;
    uint32_t out_pitch; /* in bytes */
    int32_t offset;     /* td_short_offset */
    const uint32_t *panel_end;
    const uint32_t *filters; /* for each pair: its weights, then both records */
    const uint32_t *panel;
    const uint32_t *filters_end;
    uint32_t steps; /* at least 2 */
} td_panel_job;

/* Makes the int8 outputs of a panel from packed weights. None is for TD_GENERAL. */
typedef void td_panel_convolver(const td_panel_job *job);
extern td_panel_convolver *const td_panel_convolvers[TD_ROUNDINGS];

/* The same for int16 data and plain weights, if the sums fit 32 bits and no shift is below 32. */
td_panel_convolver td_convolve_panel_int16;

/* Runs a convolver on all of a layer's channels, and clamps. It sets the job's `filters_end`. */
void td_convolve_panel(const td_layer *layer, td_panel_convolver *convolve, td_panel_job *job,
                       uint32_t tiles);

/* Adds to the sums of a tile with one pair: the odd channel's four, as the weights give them, then the even
 * one's. */
typedef void td_tile_summer(const uint32_t *tile, const uint32_t *weights, uint32_t quads, int32_t sums[8]);
td_tile_summer td_sum_tile_packed, td_sum_tile_plain;

static inline void td_clear_sums(int32_t sums[2 * TD_LANES])
{
    sums[0] = sums[1] = sums[2] = sums[3] = sums[4] = sums[5] = sums[6] = sums[7] = 0;
}

static inline int32_t td_odd_sum(bool is_packed, int32_t given, int32_t even)
{
    return is_packed ? (int32_t)((uint32_t)given - (uint32_t)even) >> 8 : given;
}

#endif
