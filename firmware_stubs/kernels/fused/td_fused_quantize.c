/* Between fp32 and int8 or int16, with each step rounded as its own operator would round it.
 * The float tensor's size gives the count. */
#include "portable/td_elements.h"
#include "portable/td_math.h"
#include "td_unary.h"

/* ---- Multiplies, rounds to an integer within the limits, adds the zero point, keeps the low bits ---- */

#define ROUNDER 0x1.8p23f /* adding this leaves a small number, rounded, in the low bits */
#define ROUNDER_BITS UINT32_C(0x4b400000)
#define SMALL (UINT32_C(1) << 21)

static int32_t round_large(float value)
{
    if (td_is_nan(value)) return 0;
    if (td_abs(value) >= 0x1p31f) return value < 0 ? INT32_MIN : INT32_MAX;
    return (int32_t)td_round(value);
}

static TD_INLINE void quantize(quantize_params p, const float *in, int8_t *out, uint32_t count,
                               uint32_t width)
{
    for (const float *end = in + count; in != end; in++, out += width) {
        const float value = *in * p.scale, shifted = value + ROUNDER;
        const uint32_t small = td_load_word(&shifted) - ROUNDER_BITS;
        const int32_t rounded = small + SMALL < 2 * SMALL ? (int32_t)small : round_large(value);
        const uint32_t limited = (uint32_t)td_clamp(rounded, p.minimum, p.maximum);
        td_write_element(out, width, (int32_t)(limited + p.zero_point));
    }
}

static td_status run_quantize(const td_call *call)
{
    const quantize_params *p = call->params;
    const float *in = td_in(call, 0);
    int8_t *out = td_out(call, 0);
    for (uint32_t left = call->inputs[0].size / sizeof *in, count; left; left -= count) {
        count = td_smaller(left, TD_RUN);
        if (p->width == 1) quantize(*p, in, out, count, 1);
        else quantize(*p, in, out, count, 2);
        in += count, out += count * p->width;
        if (!td_spend(call, count)) return TD_STOPPED;
    }
    return TD_OK;
}

static bool holds_as_many(const td_operand *integers, uint32_t width, const td_operand *floats)
{
    const uint32_t count = floats->size / sizeof(float);
    return (width == 1 || width == 2) && td_holds(floats, count, 4) && td_holds(integers, count, width);
}

static bool verify_quantize(const td_call *call)
{
    const quantize_params *p = call->params;
    return td_has(call, 1, 1, sizeof *p) && holds_as_many(call->outputs, p->width, call->inputs);
}

const td_kernel td_kernel_fused_quantize = {verify_quantize, run_quantize};

/* ---- Divides, rounds, adds the zero point and saturates ---- */

#define BEYOND_INT16 0x1p17f

static int32_t round_quotient(const exact_quantize_params *p, float value)
{
    const float quotient = value / p->scale;
    if (!(td_abs(quotient) < BEYOND_INT16)) return 0; /* only a corrupt scale gives this */
    if (p->to_even) return (int32_t)td_round(quotient);
    const int32_t halves = (int32_t)(quotient * 2);
    return (halves + (halves >= 0)) >> 1;
}

/* Dividing is slow, so it multiplies by the reciprocal and keeps some bits of fraction. Below SMALL, that is
 * off by less than half of the last of them, so only a result of exactly one half needs the division. */
static TD_INLINE void quantize_exactly(const exact_quantize_params *p, const float *in, int8_t *out,
                                       uint32_t count, uint32_t width)
{
    const uint32_t bits = width == 1 ? 13 : 5;
    const int32_t least = width == 1 ? INT8_MIN : INT16_MIN;
    const uint32_t start = ((uint32_t)(p->zero_point - least) << bits) + (1u << (bits - 1)) - ROUNDER_BITS;
    const float inverse = (float)(1 << bits) / p->scale;
    for (const float *end = in + count; in != end; in++, out += width) {
        const float shifted = *in * inverse + ROUNDER;
        const uint32_t above_least = td_load_word(&shifted) + start;
        int32_t result;
        if (above_least >= SMALL) result = shifted > ROUNDER ? ~least : least;
        else if (above_least << (32 - bits)) result = (int32_t)(above_least >> bits) + least;
        else result = td_clamp(round_quotient(p, *in) + p->zero_point, least, ~least);
        td_write_element(out, width, result);
    }
}

static td_status run_exact_quantize(const td_call *call)
{
    const exact_quantize_params *p = call->params;
    const float *in = td_in(call, 0);
    int8_t *out = td_out(call, 0);
    for (uint32_t left = call->inputs[0].size / sizeof *in, count; left; left -= count) {
        count = td_smaller(left, TD_RUN);
        if (p->width == 1) quantize_exactly(p, in, out, count, 1);
        else quantize_exactly(p, in, out, count, 2);
        in += count, out += count * p->width;
        if (!td_spend(call, count)) return TD_STOPPED;
    }
    return TD_OK;
}

static bool verify_exact_quantize(const td_call *call)
{
    const exact_quantize_params *p = call->params;
    return td_has(call, 1, 1, sizeof *p) && p->zero_point >= INT16_MIN && p->zero_point <= INT16_MAX &&
           holds_as_many(call->outputs, p->width, call->inputs);
}

const td_kernel td_kernel_fused_exact_quantize = {verify_exact_quantize, run_exact_quantize};

/* ---- Subtracts the zero point, then multiplies ---- */

static td_status run_dequantize(const td_call *call)
{
    const dequantize_params p = *(const dequantize_params *)call->params;
    const int8_t *in = td_in(call, 0);
    float *out = td_out(call, 0);
    for (uint32_t left = call->outputs[0].size / sizeof *out, count; left; left -= count) {
        count = td_smaller(left, TD_RUN);
        for (const float *end = out + count; out != end; in += p.width) {
            *out++ = ((float)td_read_element(in, p.width) - p.zero_point) * p.scale;
        }
        if (!td_spend(call, count)) return TD_STOPPED;
    }
    return TD_OK;
}

static bool verify_dequantize(const td_call *call)
{
    const dequantize_params *p = call->params;
    return td_has(call, 1, 1, sizeof *p) && holds_as_many(call->inputs, p->width, call->outputs);
}

const td_kernel td_kernel_fused_dequantize = {verify_dequantize, run_dequantize};
