/* The common case of td_mve_depthwise_small.c, in one pass of assembly over a tile's whole blocks: a kernel
 * of up to three rows, no depth multiplier, shifts above 31, and no clamp but the type's. */
#ifndef TD_MVE_SWEEP_H
#define TD_MVE_SWEEP_H

#include "td_mve_tiles.h"

/* The assembly knows these offsets, and changes `start`, `scales`, `out` and `blocks`. */
typedef struct {
    uint32_t start[4];      /* 0: the address of each input row's first pixel inside the tensor */
    uint32_t step[4];       /* bytes from a column to the next */
    uint32_t *inside[2];    /* where those pixels go, in each plane */
    uint32_t columns;       /* that are inside the tensor */
    uint32_t advance[4];    /* 44: bytes from a block to the next */
    const uint32_t *even;   /* 60 */
    uint32_t pixels;
    const uint32_t *odd;
    uint32_t patch_step;         /* 72 */
    int32_t *sums;               /* 76 */
    const td_mve_scales *scales; /* 80 */
    int8_t *out;
    uint32_t blocks;
    uint32_t scales_step; /* these three are in bytes */
    uint32_t pixel_step;
    uint32_t row_step;
    int32_t zero_point;
} td_mve_sweep;

typedef void td_mve_sweep_function(td_mve_sweep *sweep, const int32_t *weights);

/* By the tile's rows less one. */
typedef td_mve_sweep_function *td_mve_sweep_pair[2];

/* By the rounding, up to TD_MVE_SINGLE. */
extern const td_mve_sweep_pair td_mve_sweeps[TD_MVE_ANY_DOUBLE];

#endif
