/* The fused kernels on one tensor that have Helium forms too, which take the same parameters. */
#ifndef TD_UNARY_H
#define TD_UNARY_H

#include "td_binary.h"

typedef struct {
    uint32_t width; /* bytes of an output element */
    float scale;
    uint32_t zero_point;
    int32_t minimum, maximum;
} quantize_params;

typedef struct {
    uint32_t width; /* bytes of an output element */
    float scale;
    int32_t zero_point;
    uint32_t to_even; /* or else halves round away from zero */
} exact_quantize_params;

typedef struct {
    uint32_t width; /* bytes of an input element */
    float scale, zero_point;
} dequantize_params;

typedef struct {
    uint32_t multiplier, shift; /* from an input to a position */
    uint32_t reach;             /* the furthest position */
    uint32_t logistic;          /* 1 for the logistic, whose positions have one more bit than the table's */
} sigmoid_params;

typedef struct {
    uint32_t outer, count, inner;
    uint32_t width; /* bytes of an input or output element */
    td_widening input;
    td_narrowing output;
} sum_params;

/* For a call that has a sum_params, with a width that its kernel takes. */
static inline bool td_sum_fits(const td_call *call)
{
    const sum_params *p = call->params;
    return td_scale_fits(&p->input.scale) && td_narrowing_fits(&p->output) &&
           td_holds(&call->inputs[0], td_times4(p->outer, p->count, p->inner, 1), p->width) &&
           td_holds(&call->outputs[0], p->outer * p->inner, p->width);
}

extern const td_kernel td_kernel_fused_quantize;
extern const td_kernel td_kernel_fused_exact_quantize;
extern const td_kernel td_kernel_fused_dequantize;
extern const td_kernel td_kernel_fused_sigmoid;

#endif
