/* Element types, and reading and writing them. Kernels work on int32 and float, whatever is stored. */
#ifndef TD_ELEMENTS_H
#define TD_ELEMENTS_H

#include "td_kernel.h"

typedef union TD_MAY_ALIAS {
    int32_t i;
    uint32_t u;
    float f;
} td_lane;

static inline bool td_is_float(uint32_t type)
{
    return type >= TD_FP32;
}

/* Like td_holds, and true only for the types that the matching `_at` and `_set` functions take. */
typedef bool (*td_holder)(const td_operand *operand, uint32_t count, uint32_t type);
bool td_holds_ints(const td_operand *operand, uint32_t count, uint32_t type);
bool td_holds_wide(const td_operand *operand, uint32_t count, uint32_t type);
bool td_holds_floats(const td_operand *operand, uint32_t count, uint32_t type);

static inline int32_t td_int_at(const void *data, uint32_t index, uint32_t type)
{
    if (type == TD_INT8) return ((const int8_t *)data)[index];
    if (type == TD_INT32) return ((const int32_t *)data)[index];
    if (type == TD_INT16) return ((const td_aliased_int16 *)data)[index];
    return ((const uint8_t *)data)[index] != 0;
}

/* Keeps the low bits. */
static inline void td_int_set(void *data, uint32_t index, uint32_t type, int32_t value)
{
    if (type == TD_INT8) ((int8_t *)data)[index] = (int8_t)value;
    else if (type == TD_INT32) ((int32_t *)data)[index] = value;
    else if (type == TD_INT16) ((td_aliased_int16 *)data)[index] = (int16_t)value;
    else ((uint8_t *)data)[index] = value != 0;
}

/* Integers, int48 included. */
int64_t td_wide_at(const void *data, uint32_t index, uint32_t type);
void td_wide_set(void *data, uint32_t index, uint32_t type, int64_t value);

/* The greatest value of an integer type of at most 32 bits. */
static inline int32_t td_int_max(uint32_t type)
{
    return type == TD_INT32 ? INT32_MAX : type == TD_INT16 ? INT16_MAX : INT8_MAX;
}

static inline int32_t td_saturate(int32_t value, uint32_t type)
{
    return td_clamp(value, -td_int_max(type) - 1, td_int_max(type));
}

uint32_t td_leading_zeros(uint32_t value);

/* fp16, bf16 and fp8. Writing rounds to nearest even, and does not saturate. */
float td_narrow_float_at(const void *data, uint32_t index, uint32_t type);
void td_narrow_float_set(void *data, uint32_t index, uint32_t type, float value);

static inline float td_float_at(const void *data, uint32_t index, uint32_t type)
{
    return type == TD_FP32 ? ((const float *)data)[index] : td_narrow_float_at(data, index, type);
}

static inline void td_float_set(void *data, uint32_t index, uint32_t type, float value)
{
    if (type == TD_FP32) ((float *)data)[index] = value;
    else td_narrow_float_set(data, index, type, value);
}

#define TD_SIGN_BIT 0x80000000u
#define TD_INFINITY_BITS 0x7f800000u
#define TD_NAN_BITS 0x7fc00000u

static inline uint32_t td_bits(float value)
{
    td_lane lane;
    lane.f = value;
    return lane.u;
}

static inline float td_from_bits(uint32_t bits)
{
    td_lane lane;
    lane.u = bits;
    return lane.f;
}

static inline bool td_is_nan(float value)
{
    return (td_bits(value) & ~TD_SIGN_BIT) > TD_INFINITY_BITS;
}

static inline float td_abs(float value)
{
    return td_from_bits(td_bits(value) & ~TD_SIGN_BIT);
}

static inline float td_maximum(float a, float b, bool ignore_nan)
{
    if (a >= b) return a;
    if (a < b) return b;
    return td_is_nan(a) == ignore_nan ? b : a;
}

static inline float td_minimum(float a, float b, bool ignore_nan)
{
    if (a < b) return a;
    if (a >= b) return b;
    return td_is_nan(a) == ignore_nan ? b : a;
}

#endif
