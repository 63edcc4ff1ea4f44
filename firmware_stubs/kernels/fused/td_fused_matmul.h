/* The product of two int8 tensors, with its rescale and clamp. Inputs: both, and a td_factor for each
 * column if `per_channel`. */
#ifndef TD_FUSED_MATMUL_H
#define TD_FUSED_MATMUL_H

#include "td_layer.h"

typedef struct {
    td_requantizer requantizer;
    uint32_t batch, rows, depth, columns;
    int16_t left_zero_point, right_zero_point;
} td_matmul;

/* Scratch memory is optional, and its size is the caller's to check. */
bool td_verify_matmul(const td_call *call);

static inline const td_factor *td_column_factor(const td_call *call, uint32_t column)
{
    const td_requantizer *requantizer = &((const td_matmul *)call->params)->requantizer;
    return requantizer->per_channel ? (const td_factor *)td_in(call, 2) + column : &requantizer->factor;
}

#endif
