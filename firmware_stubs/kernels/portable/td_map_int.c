/* Element-wise integer and boolean operators. Where TOSA leaves an overflow unpredictable, they wrap. */
#include "td_map.h"

#define KERNEL(NAME, INPUTS, STATEMENT) TD_MAP_KERNEL(NAME, INPUTS, td_int_lanes, STATEMENT)

static uint32_t bits_of(const td_map_params *params)
{
    return params->output_type == TD_INT32 ? 32 : params->output_type == TD_INT16 ? 16 : 8;
}

static int32_t multiply(int32_t a, int32_t b, uint32_t shift)
{
    int64_t product = (int64_t)a * b;
    return (int32_t)(shift ? ((product >> (shift - 1)) + 1) >> 1 : product);
}

static int32_t shift_right(int32_t value, uint32_t shift, bool round)
{
    return (value >> shift) + (round && shift ? value >> (shift - 1) & 1 : 0);
}

#define REQUIRE_SHIFT(SHIFT, LIMIT) \
    if ((SHIFT) >= (LIMIT)) return TD_SHIFT_OUT_OF_RANGE

KERNEL(add_int, 2, result.u = a.u + b.u);
KERNEL(sub_int, 2, result.u = a.u - b.u);
KERNEL(mul_int, 3, REQUIRE_SHIFT(c.u, 64); result.i = multiply(a.i, b.i, c.u));
KERNEL(intdiv, 2, if (!b.i) return TD_DIVISION_BY_ZERO;
       result.u = b.i == -1 ? 0 - a.u : (uint32_t)(a.i / b.i));
KERNEL(maximum_int, 2, result.i = a.i > b.i ? a.i : b.i);
KERNEL(minimum_int, 2, result.i = a.i < b.i ? a.i : b.i);
KERNEL(clamp_int, 3, result.i = td_clamp(a.i, b.i, c.i));
KERNEL(abs_int, 1, result.u = a.i < 0 ? 0 - a.u : a.u);
KERNEL(negate_int, 3, result.i = td_saturate((int32_t)(b.u - a.u + c.u), params->output_type));

KERNEL(and, 2, result.u = a.u & b.u);
KERNEL(or, 2, result.u = a.u | b.u);
KERNEL(xor, 2, result.u = a.u ^ b.u);
KERNEL(bitwise_not, 1, result.u = ~a.u);
KERNEL(logical_not, 1, result.u = !a.u);
KERNEL(clz, 1, result.u = td_leading_zeros(a.u));
KERNEL(left_shift, 2, REQUIRE_SHIFT(b.u, bits_of(params)); result.u = a.u << b.u);
KERNEL(logical_right_shift, 2, REQUIRE_SHIFT(b.u, bits_of(params));
       result.u = (a.u & UINT32_MAX >> (32 - bits_of(params))) >> b.u);
KERNEL(arithmetic_right_shift, 2, REQUIRE_SHIFT(b.u, bits_of(params));
       result.i = shift_right(a.i, b.u, params->option));

KERNEL(equal_int, 2, result.u = a.i == b.i);
KERNEL(greater_int, 2, result.u = a.i > b.i);
KERNEL(greater_equal_int, 2, result.u = a.i >= b.i);

/* Floats are selected as integers of their width. */
KERNEL(select, 3, result = a.u ? b : c);
KERNEL(cast_int, 1, result = a);
