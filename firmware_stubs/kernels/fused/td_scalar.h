/* What the int8 kernels for cores with no SIMD share. */
#ifndef TD_SCALAR_H
#define TD_SCALAR_H

#include "td_layer.h"

#define TD_SCALAR_BLOCK 16 /* channels whose sums are finished together */

/* Bits of a layer's `option`. */
#define TD_SCALAR_TILED 0x100
#define TD_SCALAR_LONG_SHIFTS 0x200 /* every shift is above 32, so only a product's high word counts */

/* sum += product, here and in the same register. Left to themselves, compilers start on every product at once
 * and move sums about, and then run out of registers. */
#if defined(__GNUC__) && defined(__OPTIMIZE__) && defined(__thumb__) && !defined(__thumb2__)
#define TD_ACCUMULATE(sum, product) __asm__ __volatile__("add %0, %1" : "+l"(sum) : "l"(product) : "cc")
#elif defined(__GNUC__) && defined(__OPTIMIZE__) && defined(__riscv) && __riscv_xlen == 32
#define TD_ACCUMULATE(sum, product) __asm__ __volatile__("add %0, %0, %1" : "+r"(sum) : "r"(product))
#else
#define TD_ACCUMULATE(sum, product) ((sum) += (product))
#endif

/* The outputs of `count` channels from `first` on, each with `share` added to its sum. */
void td_scalar_finish(const td_call *call, uint32_t first, uint32_t count, const uint32_t *sums,
                      uint32_t share, int8_t *pixel);

/* True if the data is int8, and the third input has a record for each channel. */
bool td_scalar_fits(const td_call *call);

#endif
