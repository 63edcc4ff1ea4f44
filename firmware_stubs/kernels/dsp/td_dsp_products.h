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

/* Widens `quads` words from each source into a tile, adding the halfwords of `offset`. Moves the sources on,
 * and returns where the tile goes on. */
static inline uint32_t *td_widen_quads(const int8_t *sources[TD_LANES], uint32_t quads, uint32_t *tile,
                                       uint32_t offset)
{
    uint32_t x, y, odd_x, odd_y;
#define TD_WIDEN(left, right, advance)                                                                       \
    "ldr     %[x], [" left "], #4\n"                                                                         \
    "ldr     %[y], [" right "], #4\n"                                                                        \
    "sxtab16 %[odd_x], %[offset], %[x], ror #8\n"                                                            \
    "sxtab16 %[x], %[offset], %[x]\n"                                                                        \
    "sxtab16 %[odd_y], %[offset], %[y], ror #8\n"                                                            \
    "sxtab16 %[y], %[offset], %[y]\n"                                                                        \
    "strd    %[odd_x], %[odd_y], [%[tile], #16]\n"                                                           \
    "strd    %[x], %[y], [%[tile]], #" advance "\n"
    __asm__ volatile("1:\n" TD_WIDEN("%[a]", "%[b]", "8") TD_WIDEN("%[c]", "%[d]", "24")
                     "subs    %[quads], #1\n"
                     "bne     1b\n"
                     : [a] "+&r"(sources[0]), [b] "+&r"(sources[1]), [c] "+&r"(sources[2]),
                       [d] "+&r"(sources[3]), [tile] "+&r"(tile), [quads] "+&r"(quads), [x] "=&r"(x),
                       [y] "=&r"(y), [odd_x] "=&r"(odd_x), [odd_y] "=&r"(odd_y)
                     : [offset] "r"(offset)
                     : "cc", "memory");
    return tile;
}

/* The assembly reads this by offset. */
typedef struct {
    const uint32_t *tile;
    const uint32_t *tile_end;
    const uint32_t *filters; /* for each pair: its weights, then both records */
    int8_t *out;
    uint32_t out_pitch; /* in bytes */
    int32_t offset;     /* td_short_offset */
    int8_t *out_end;    /* of the first pixel's pairs */
} td_tile_job;

/* Makes the int8 outputs of a tile from packed weights. None is for TD_GENERAL. */
typedef void td_tile_convolver(const td_tile_job *job);
extern td_tile_convolver *const td_tile_convolvers[TD_ROUNDINGS];

/* The same for int16 data and plain weights, if the sums fit 32 bits and no shift is below 32. */
td_tile_convolver td_convolve_tile_int16;

/* The sums of a tile with one pair: the odd channel's four, as the weights give them, then the even one's. */
typedef void td_tile_summer(const uint32_t *tile, const uint32_t *weights, uint32_t quads, int32_t sums[8]);
td_tile_summer td_sum_tile_packed, td_sum_tile_plain;

/* The assembly reads this by offset. */
typedef struct {
    const int8_t *pixel;
    uint32_t pair_bytes; /* of the filters */
    uint32_t quads;
    const uint32_t *filters;
    const uint32_t *filters_end; /* after an even number of pairs */
    int32_t offset;              /* td_short_offset */
    const td_factor *factor;     /* NULL if each record has its own */
} td_pixel_job;

/* Makes the int8 outputs of one pixel, not widened, from packed weights. None is for TD_GENERAL. */
typedef void td_pixel_convolver(const td_pixel_job *job, int8_t *out);
extern td_pixel_convolver *const td_pixel_convolvers[TD_ROUNDINGS];

/* The sums of one pixel, not widened, with two pairs: odd, even, odd, even. */
typedef void td_pixel_summer(const void *pixel, const uint32_t *weights, const uint32_t *more_weights,
                             uint32_t quads, int32_t sums[4]);
td_pixel_summer td_sum_pixel_packed, td_sum_pixel_plain, td_sum_pixel_int16;

#endif
