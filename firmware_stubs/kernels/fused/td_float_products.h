/* The inner loops of float convolutions and matrix products. */
#ifndef TD_FLOAT_PRODUCTS_H
#define TD_FLOAT_PRODUCTS_H

#include "td_float.h"

/* The values that one output pixel sums: `rows` of `runs` of `length` adjacent ones. None of these is 0.
 * The rest are in bytes, and a gap may wrap around. The assembly knows this order. */
typedef struct {
    const int8_t *x;
    uint32_t x_pixel; /* from one pixel of a tile to the next */
    uint32_t w_step;  /* from one value's weights to the next's */
    uint32_t rows, runs, length;
    uint32_t x_run_gap, x_row_gap, w_row_gap; /* added after each run, and after each row */
} td_float_walk;

/* `w` has the weights of adjacent channels. Each pixel's sums start TD_FLOAT_BLOCK after the last one's. */
typedef void td_float_sums(const td_float_walk *walk, const int8_t *w, float *sums);

typedef struct {
    td_float_sums *four_by_four, *one_by_sixteen, *one_by_four; /* pixels by channels */
    uint32_t width, weight_width;
} td_float_products;

extern const td_float_products td_fp32_products;
extern const td_float_products td_hybrid_products;
extern const td_float_products td_fp16_products;

/* The outputs of 1 or 4 pixels, which lie `pitch` bytes apart, in at most a block of channels from `first`
 * on. */
void td_float_multiply(const td_float_products *products, const td_float_walk *walk, const int8_t *w,
                       const td_float_ending *ending, uint32_t first, uint32_t count, uint32_t pixels,
                       int8_t *out, uint32_t pitch);

#if TD_FPU && !TD_FLOAT_VECTORS
td_float_sums td_fpu_four_by_four, td_fpu_one_by_sixteen;
td_float_sums td_fpu_hybrid_four_by_four, td_fpu_hybrid_one_by_sixteen, td_fpu_hybrid_one_by_four;
#endif

#endif
