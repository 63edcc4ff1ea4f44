/* RESCALE and TABLE. */
#include "td_elements.h"

#define RUN 4096 /* elements between polls */

static uint32_t run_end(uint32_t start, uint32_t count)
{
    return count - start < RUN ? count : start + RUN;
}

/* ---- RESCALE. Inputs: data, multipliers, shifts, and the zero points of the input and the output ---- */

typedef struct {
    uint8_t input_type, output_type, multiplier_type, double_round;
    uint8_t input_unsigned, output_unsigned, unused[2];
    uint32_t count, channels;
} rescale_params;

static bool verify_rescale(const td_call *call)
{
    const rescale_params *p = call->params;
    return td_has(call, 5, 1, sizeof *p) && p->channels &&
           td_holds_wide(&call->inputs[0], p->count, p->input_type) &&
           td_holds_ints(&call->inputs[1], p->channels, p->multiplier_type) &&
           td_holds(&call->inputs[2], p->channels, 1) && td_holds_wide(&call->inputs[3], 1, p->input_type) &&
           td_holds_ints(&call->inputs[4], 1, p->output_type) &&
           td_holds_ints(&call->outputs[0], p->count, p->output_type);
}

/* The bits to keep of a sign-extended value, to read it as the operator asks. */
static uint32_t value_mask(uint32_t type, bool is_unsigned)
{
    return is_unsigned ? 2 * (uint32_t)td_int_max(type) + 1 : UINT32_MAX;
}

typedef struct {
    int32_t multiplier;
    uint32_t shift;
    uint64_t rounding[2]; /* for values that are not, and that are, negative */
} scale;

static bool read_scale(const td_call *call, uint32_t channel, scale *s)
{
    const rescale_params *p = call->params;
    s->multiplier = td_int_at(td_in(call, 1), channel, p->multiplier_type);
    s->shift = ((const uint8_t *)td_in(call, 2))[channel];
    if (s->shift < 2 || s->shift > 62) return false;
    uint64_t half = UINT64_C(1) << (s->shift - 1);
    uint32_t nudge = p->double_round && s->shift > 31 ? UINT32_C(1) << 30 : 0;
    s->rounding[0] = half + nudge;
    s->rounding[1] = half - nudge;
    return true;
}

static td_status run_rescale(const td_call *call)
{
    const rescale_params p = *(const rescale_params *)call->params;
    const void *input = td_in(call, 0);
    void *output = td_out(call, 0);
    uint32_t input_mask = value_mask(p.input_type, p.input_unsigned);
    uint32_t output_mask = value_mask(p.output_type, p.output_unsigned);
    uint32_t input_zero = (uint32_t)td_wide_at(td_in(call, 3), 0, p.input_type) & input_mask;
    uint32_t output_zero = (uint32_t)td_int_at(td_in(call, 4), 0, p.output_type) & output_mask;
    int32_t high = p.output_unsigned ? (int32_t)(output_mask & INT32_MAX) : td_int_max(p.output_type);
    int32_t low = p.output_unsigned ? 0 : -high - 1;
    scale s;
    if (!read_scale(call, 0, &s)) return TD_SHIFT_OUT_OF_RANGE;
    for (uint32_t i = 0; i < p.count;) {
        uint32_t end = run_end(i, p.count);
        if (!td_spend(call, end - i)) return TD_STOPPED;
        for (; i < end; i++) {
            if (p.channels > 1 && !read_scale(call, i % p.channels, &s)) return TD_SHIFT_OUT_OF_RANGE;
            uint64_t sum;
            if (p.input_type == TD_INT48) {
                sum = (uint64_t)((const td_aliased_int64 *)input)[i] * (uint64_t)s.multiplier + s.rounding[0];
            } else {
                uint32_t stored = (uint32_t)td_int_at(input, i, p.input_type) & input_mask;
                int32_t value = (int32_t)(stored - input_zero);
                sum = (uint64_t)((int64_t)value * s.multiplier) + s.rounding[value < 0];
            }
            uint32_t result = (uint32_t)((int64_t)sum >> s.shift) + output_zero;
            td_int_set(output, i, p.output_type, td_clamp((int32_t)result, low, high));
        }
    }
    return TD_OK;
}

const td_kernel td_kernel_rescale = {verify_rescale, run_rescale};

/* ---- TABLE. Inputs: data and table. The data's size gives the count ---- */

static bool verify_table_int8(const td_call *call)
{
    return td_has(call, 2, 1, 0) && td_holds(&call->inputs[1], 256, 1) &&
           td_holds(&call->outputs[0], call->inputs[0].size, 1);
}

static td_status run_table_int8(const td_call *call)
{
    const int8_t *input = td_in(call, 0), *middle = (const int8_t *)td_in(call, 1) + 128;
    int8_t *output = td_out(call, 0);
    for (uint32_t i = 0, count = call->inputs[0].size; i < count;) {
        uint32_t end = run_end(i, count);
        if (!td_spend(call, end - i)) return TD_STOPPED;
        for (; i < end; i++) output[i] = middle[input[i]];
    }
    return TD_OK;
}

const td_kernel td_kernel_table_int8 = {verify_table_int8, run_table_int8};

static bool verify_table_int16(const td_call *call)
{
    return td_has(call, 2, 1, 0) && td_holds(&call->inputs[1], 513, 2) &&
           td_holds(&call->outputs[0], call->inputs[0].size / 2, 4);
}

static td_status run_table_int16(const td_call *call)
{
    const td_aliased_int16 *input = td_in(call, 0);
    const int16_t *middle = (const int16_t *)td_in(call, 1) + 256;
    int32_t *output = td_out(call, 0);
    for (uint32_t i = 0, count = call->inputs[0].size / 2; i < count;) {
        uint32_t end = run_end(i, count);
        if (!td_spend(call, end - i)) return TD_STOPPED;
        for (; i < end; i++) {
            const int32_t value = input[i];
            const int16_t *entry = middle + (value >> 7);
            output[i] = entry[0] * 128 + (entry[1] - entry[0]) * (value & 127);
        }
    }
    return TD_OK;
}

const td_kernel td_kernel_table_int16 = {verify_table_int16, run_table_int16};
