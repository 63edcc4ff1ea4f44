/* Average and maximum pooling with a clamp. A core may bring its own way to reduce a window. */
#ifndef TD_FUSED_POOL_H
#define TD_FUSED_POOL_H

#include "td_layer.h"

/* The parameters are a td_layer, whose `option` is one of these. Windows are not dilated. */
enum { TD_POOL_AVERAGE, TD_POOL_MAXIMUM };

/* The part of one window that is inside the input. */
typedef struct {
    const td_layer *layer;
    const int8_t *first;
    uint32_t rows, columns;
    uint32_t row_bytes, pixel_bytes; /* of the input */
    td_factor reciprocal;            /* of rows * columns */
} td_pool_region;

/* Writes the output pixel's channels from the first on, and returns how many it has written. */
typedef uint32_t td_pool_reducer(const td_pool_region *region, int8_t *out);

bool td_verify_pool(const td_call *call);

/* Portable code reduces the channels that `reducer`, which may be NULL, leaves. */
td_status td_run_pool(const td_call *call, td_pool_reducer *reducer);

/* The average of one channel's values, which add up to `sum`. */
static inline int32_t td_pool_average(const td_pool_region *region, uint32_t sum)
{
    sum -= region->rows * region->columns * (uint32_t)region->layer->input_zero_point;
    return td_requantize(&region->layer->requantizer, &region->reciprocal, (int32_t)sum);
}

#endif
