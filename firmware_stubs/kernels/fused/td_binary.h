/* A binary operator on two int8 or int16 tensors, with the rescales around it, so that no int32 tensor is
 * stored. Sums and products wrap: the specification leaves that open. */
#ifndef TD_BINARY_H
#define TD_BINARY_H

#include "td_layer.h"

/* apply_scale_32 with a shift of 31 + `right`. A smaller shift is made up for by a larger value. */
typedef struct {
    int32_t multiplier;
    uint32_t right;
    uint32_t doubled;     /* 1 for DOUBLE_ROUND */
    uint32_t rounding[2]; /* what is added to a product that is not negative, low word first */
} td_scale;

/* Takes x to scale(x * factor + offset), or, where `scaled` is 0, to just x * factor + offset. */
typedef struct {
    uint32_t factor, offset, scaled;
    td_scale scale;
} td_widening;

typedef struct {
    uint32_t left; /* shifts the value before the scale */
    td_scale scale;
    int32_t zero_point, minimum, maximum;
} td_narrowing;

typedef enum {
    TD_BINARY_ADD,
    TD_BINARY_SUB,
    TD_BINARY_MUL,
    TD_BINARY_MAXIMUM,
    TD_BINARY_MINIMUM,
    TD_BINARY_SQUARED_DIFFERENCE
} td_binary_operation;

typedef struct {
    uint32_t extent;
    uint32_t strides[2]; /* of the inputs, in elements */
} td_binary_axis;

#define TD_BINARY_RANK 4

typedef struct {
    td_binary_axis axes[TD_BINARY_RANK]; /* innermost first, where a stride is 0 or 1 */
    uint32_t width;                      /* bytes of an input or output element */
    uint32_t operation;
    td_widening inputs[2];
    td_narrowing output;
} td_binary;

/* Computes `count` outputs along the innermost axis. */
typedef void td_binary_row(const td_binary *binary, const void *a, const void *b, void *out, uint32_t count);

bool td_binary_verify(const td_call *call);
bool td_linear_verify(const td_call *call);

/* These two need only `axes` and `width`, so they serve any parameters that start with those. */
bool td_binary_walk_fits(const td_call *call);
td_status td_binary_run(const td_call *call, td_binary_row *row);

static inline bool td_scale_fits(const td_scale *scale)
{
    return scale->right <= 31 && scale->doubled <= 1;
}

static inline bool td_narrowing_fits(const td_narrowing *narrowing)
{
    return narrowing->left <= 31 && td_scale_fits(&narrowing->scale);
}

/* Exact for a `right` of at least 1. Double rounding adds 2^31 less to a negative product. */
static inline int32_t td_apply_scale(const td_scale *scale, int32_t value)
{
    uint64_t sum = (uint64_t)scale->rounding[1] << 32 | scale->rounding[0];
    sum += (uint64_t)(int32_t)((uint32_t)value & scale->doubled << 31);
    sum += (uint64_t)((int64_t)value * scale->multiplier);
    return (int32_t)(sum >> 32) >> ((scale->right - 1) & 31);
}

static inline int32_t td_widen(const td_widening *widening, int32_t x)
{
    int32_t value = (int32_t)((uint32_t)x * widening->factor + widening->offset);
    return widening->scaled ? td_apply_scale(&widening->scale, value) : value;
}

static inline int32_t td_narrow(const td_narrowing *narrowing, uint32_t value)
{
    uint32_t scaled = (uint32_t)td_apply_scale(&narrowing->scale, (int32_t)(value << narrowing->left));
    return td_clamp((int32_t)(scaled + (uint32_t)narrowing->zero_point), narrowing->minimum,
                    narrowing->maximum);
}

static inline int32_t td_read_element(const void *from, uint32_t width)
{
    return width == 1 ? *(const int8_t *)from : *(const td_aliased_int16 *)from;
}

static inline void td_write_element(void *to, uint32_t width, int32_t value)
{
    if (width == 1) *(int8_t *)to = (int8_t)value;
    else *(td_aliased_int16 *)to = (int16_t)value;
}

#endif
