/* Dot products of int8 or int16 patches with int8 weights, in 32 bits.
 *
 * Weights come in groups of four channels: four int32 biases, then, for each vector of the patch, the four
 * channels' weights. The last vector is padded. A block is a group of even channels, then one of odd ones. */
#ifndef TD_MVE_DOT_H
#define TD_MVE_DOT_H

#include "td_mve_rescale.h"

typedef struct td_mve_dot td_mve_dot;

typedef void td_mve_dot_function(const void *patches, const int8_t *weights, int32_t *sums,
                                 const td_mve_dot *dot);

/* The assembly reads the first five fields, in this order. */
struct td_mve_dot {
    uint32_t stride;     /* bytes from a patch to the next */
    uint32_t count;      /* at least 1: pairs of patches for `pairs`, blocks for `blocks` */
    uint32_t last_bytes; /* of a patch's last vector; nothing past them is read */
    uint32_t full_vectors;
    uint32_t group_bytes;
    td_mve_dot_function *pairs;  /* one block, for pairs of patches, as a column writer takes it */
    td_mve_dot_function *blocks; /* several blocks, for one patch: eight sums for each */
};

/* The bytes of one group's biases and weights, or UINT32_MAX. */
uint32_t td_mve_group_bytes(uint32_t depth, uint32_t width);

/* Sets `dot` up, but for its stride and count, for patches of `depth` elements. */
void td_mve_open_dot(td_mve_dot *dot, uint32_t depth, uint32_t width);

/* Sets the stride, once, and takes quicker code for `pairs` where that allows it. */
void td_mve_space_patches(td_mve_dot *dot, uint32_t stride, uint32_t width);

/* `channels` outputs of one patch. `sums` has room for TD_MVE_SUMS blocks. */
void td_mve_dot_row(td_mve_dot *dot, const void *patch, const int8_t *weights, const td_mve_rescale *rescale,
                    const td_mve_scales *scales, int32_t *sums, int8_t *out, uint32_t channels);

#endif
