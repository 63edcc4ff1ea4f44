/* Average and maximum pooling with a clamp. A core may bring its own way to reduce a window. */
#ifndef TD_FUSED_POOL_H
#define TD_FUSED_POOL_H

#include "td_layer.h"

/* The parameters are a td_layer, whose `option` is one of these. Windows are not dilated. */
enum { TD_POOL_AVERAGE, TD_POOL_MAXIMUM };

/* Windows that follow each other in a row, and have the same part inside the input. */
typedef struct {
    const td_layer *layer;
    const int8_t *first;
    uint32_t pixels, step;           /* how many windows, and the bytes between them */
    uint32_t rows, columns;          /* of each, without padding */
    uint32_t row_bytes, pixel_bytes; /* of the input */
    td_factor reciprocal;            /* of rows * columns, for an average */
} td_pool_run;

typedef void td_pool_reducer(const td_pool_run *run, int8_t *out);

td_pool_reducer td_reduce_windows;
bool td_verify_pool(const td_call *call);
td_status td_run_pool(const td_call *call, td_pool_reducer *reducer);

#endif
