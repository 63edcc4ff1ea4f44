/* Element-wise float operators. Narrower types are computed in fp32, which has over twice their
 * precision, so that a sum, product or quotient is still correctly rounded. */
#include "td_map.h"
#include "td_math.h"

static void load(td_lane *lanes, const void *data, uint32_t count, uint32_t type)
{
    if (!td_is_float(type)) td_int_lanes.load(lanes, data, count, type);
    else for (uint32_t i = 0; i < count; i++) lanes[i].f = td_narrow_float_at(data, i, type);
}

static void store(void *data, const td_lane *lanes, uint32_t count, uint32_t type)
{
    if (!td_is_float(type)) td_int_lanes.store(data, lanes, count, type);
    else for (uint32_t i = 0; i < count; i++) td_narrow_float_set(data, i, type, lanes[i].f);
}

static const td_lane_types any_lanes = {load, store};

#define KERNEL(NAME, INPUTS, STATEMENT) TD_MAP_KERNEL(NAME, INPUTS, any_lanes, STATEMENT)

static int32_t to_int(float value, uint32_t type)
{
    if (type == TD_BOOL) return value != 0;
    if (td_abs(value) < 0x1p22f) { /* the sum has no fraction bits, so it does the rounding */
        return td_saturate((int32_t)(td_bits(value + 0x1.8p23f) - td_bits(0x1.8p23f)), type);
    }
    if (td_is_nan(value)) return 0;
    if (td_abs(value) >= 0x1p31f) return td_saturate(value < 0 ? INT32_MIN : INT32_MAX, type);
    return td_saturate((int32_t)td_round(value), type);
}

static float from_int(int32_t value, uint32_t type)
{
    /* A narrower type is rounded again. Folding the low byte into one sticky bit keeps this step exact. */
    bool wide = value >= 1 << 24 || value <= -(1 << 24);
    if (type != TD_FP32 && wide && (value & 0xff)) value = (value & ~0xff) | 0x100;
    return (float)value;
}

KERNEL(add_float, 2, result.f = a.f + b.f);
KERNEL(sub_float, 2, result.f = a.f - b.f);
KERNEL(mul_float, 2, result.f = a.f * b.f);
KERNEL(pow, 2, result.f = td_pow(a.f, b.f));
KERNEL(maximum_float, 2, result.f = td_maximum(a.f, b.f, params->option));
KERNEL(minimum_float, 2, result.f = td_minimum(a.f, b.f, params->option));
KERNEL(clamp_float, 3, result.f = td_minimum(td_maximum(a.f, b.f, params->option), c.f, params->option));

KERNEL(abs_float, 1, result.f = td_abs(a.f));
KERNEL(negate_float, 1, result.f = -a.f);
KERNEL(ceil, 1, result.f = -td_floor(-a.f));
KERNEL(floor, 1, result.f = td_floor(a.f));
KERNEL(reciprocal, 1, result.f = 1 / a.f);
KERNEL(rsqrt, 1, result.f = td_rsqrt(a.f));
KERNEL(exp, 1, result.f = td_exp(a.f));
KERNEL(log, 1, result.f = td_log(a.f));
KERNEL(sin, 1, result.f = td_sin(a.f));
KERNEL(cos, 1, result.f = td_cos(a.f));
KERNEL(erf, 1, result.f = td_erf(a.f));

static td_status apply_sigmoid(const td_row *row)
{
    td_sigmoids(row->inputs[0], row->params->steps[0], row->output, row->count);
    return TD_OK;
}

static td_status run_sigmoid(const td_call *call)
{
    return td_map(call, &any_lanes, apply_sigmoid);
}

const td_kernel td_kernel_sigmoid = {td_map_verify_1, run_sigmoid};

static td_status apply_tanh(const td_row *row)
{
    td_tanhs(row->inputs[0], row->params->steps[0], row->output, row->count);
    return TD_OK;
}

static td_status run_tanh(const td_call *call)
{
    return td_map(call, &any_lanes, apply_tanh);
}

const td_kernel td_kernel_tanh = {td_map_verify_1, run_tanh};

KERNEL(equal_float, 2, result.u = a.f == b.f);
KERNEL(greater_float, 2, result.u = a.f > b.f);
KERNEL(greater_equal_float, 2, result.u = a.f >= b.f);

KERNEL(cast_float, 1, result = a);
KERNEL(cast_to_int, 1, result.i = to_int(a.f, params->output_type));
KERNEL(cast_to_float, 1, result.f = from_int(a.i, params->output_type));
