/* RESCALE and TABLE. */
#include "td_elements.h"

static uint32_t run_end(uint32_t start, uint32_t count)
{
    return count - start < TD_RUN ? count : start + TD_RUN;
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

/* What the loops need of the operands. */
typedef struct {
    const void *input, *multipliers;
    const uint8_t *shifts;
    void *output;
    uint32_t multiplier_type;
    int32_t nudge;
    uint32_t input_mask, input_zero, output_zero;
    int32_t low, high;
} rescaling;

/* A product, with its nudge, rounded and shifted by 2 to 62. Only shifts of 32 bits are quick on every
 * core. */
static TD_INLINE uint32_t round_product(uint64_t product, uint32_t shift)
{
    if (shift > 32) {
        int32_t halves = (int32_t)(product >> 32) >> (shift - 33);
        return (uint32_t)(halves >> 1) + (halves & 1);
    }
    product += UINT32_C(1) << (shift - 1);
    return (uint32_t)product >> 1 >> (shift - 1) | (uint32_t)(product >> 32) << (32 - shift);
}

/* What a loop knows when it is compiled. A usual one has signed values, and a 32-bit multiplier or int48
 * input. */
typedef struct {
    uint32_t input_type, output_type;
    bool per_channel, is_usual;
} rescale_form;

/* Elements from `i` to `end`, whose first has that channel. False if a shift is out of range. */
static TD_INLINE bool rescale_run(const rescaling *shared, uint32_t i, uint32_t end, uint32_t channel,
                                  rescale_form form)
{
    rescaling r = *shared;
    if (form.is_usual) {
        r.multiplier_type = form.input_type == TD_INT48 ? TD_INT16 : TD_INT32, r.input_mask = UINT32_MAX;
        r.high = td_int_max(form.output_type), r.low = -r.high - 1;
        if (form.input_type != TD_INT8) r.input_zero = 0;
        if (form.output_type != TD_INT8) r.output_zero = 0;
    }
    while (i < end) {
        const int32_t multiplier = td_int_at(r.multipliers, channel, r.multiplier_type);
        const uint32_t shift = r.shifts[channel++];
        if (shift < 2 || shift > 62) return false;
        const int32_t nudge = shift > 31 ? r.nudge : 0;
        do {
            uint64_t product;
            if (form.input_type == TD_INT48) {
                product =
                    (uint64_t)((const td_aliased_int64 *)r.input)[i] * (uint64_t)multiplier + (uint32_t)nudge;
            } else {
                uint32_t stored = (uint32_t)td_int_at(r.input, i, form.input_type) & r.input_mask;
                int32_t value = (int32_t)(stored - r.input_zero), sign = value >> 31;
                product = (uint64_t)((int64_t)value * multiplier + ((nudge ^ sign) - sign));
            }
            int32_t result = (int32_t)(round_product(product, shift) + r.output_zero);
            td_int_set(r.output, i, form.output_type, td_clamp(result, r.low, r.high));
        } while (++i < end && !form.per_channel);
    }
    return true;
}

#define USUAL_RESCALES(X)                                                                                    \
    X(INT32, INT8, 0) X(INT32, INT16, 0) X(INT32, INT16, 1) X(INT48, INT16, 0)                               \
    X(INT16, INT8, 0) X(INT16, INT32, 0) X(INT8, INT16, 0) X(INT8, INT32, 0)

#define DEFINE_RESCALE(from, to, each)                                                                       \
    static TD_APART bool rescale_##from##_##to##_##each(const rescaling *r, uint32_t i, uint32_t end,        \
                                                        uint32_t channel)                                    \
    {                                                                                                        \
        const rescale_form form = {TD_##from, TD_##to, each, true};                                          \
        return rescale_run(r, i, end, channel, form);                                                        \
    }
USUAL_RESCALES(DEFINE_RESCALE)

static bool rescale_types(const rescaling *r, const rescale_params *p, uint32_t i, uint32_t end,
                          uint32_t channel)
{
    const rescale_form form = {p->input_type, p->output_type, p->channels > 1, false};
    if (!p->input_unsigned && !p->output_unsigned &&
        p->multiplier_type == (p->input_type == TD_INT48 ? TD_INT16 : TD_INT32) &&
        (p->input_type == TD_INT8 || !r->input_zero) && (p->output_type == TD_INT8 || !r->output_zero)) {
#define TRY_RESCALE(from, to, each)                                                                          \
    if (form.input_type == TD_##from && form.output_type == TD_##to && form.per_channel == each)             \
        return rescale_##from##_##to##_##each(r, i, end, channel);
        USUAL_RESCALES(TRY_RESCALE)
    }
    return rescale_run(r, i, end, channel, form);
}

static td_status run_rescale(const td_call *call)
{
    const rescale_params *p = call->params;
    uint32_t output_mask = value_mask(p->output_type, p->output_unsigned);
    rescaling r;
    r.input = td_in(call, 0), r.multipliers = td_in(call, 1), r.shifts = td_in(call, 2),
    r.output = td_out(call, 0);
    r.multiplier_type = p->multiplier_type, r.nudge = p->double_round ? INT32_C(1) << 30 : 0;
    r.input_mask = value_mask(p->input_type, p->input_unsigned);
    r.input_zero = (uint32_t)td_wide_at(td_in(call, 3), 0, p->input_type) & r.input_mask;
    r.output_zero = (uint32_t)td_int_at(td_in(call, 4), 0, p->output_type) & output_mask;
    r.high = p->output_unsigned ? (int32_t)(output_mask & INT32_MAX) : td_int_max(p->output_type);
    r.low = p->output_unsigned ? 0 : -r.high - 1;
    for (uint32_t i = 0, end; i < p->count; i = end) {
        uint32_t channel = i % p->channels;
        end = run_end(i, p->count);
        if (p->channels > 1 && end - i > p->channels - channel) end = i + p->channels - channel;
        if (!td_spend(call, end - i)) return TD_STOPPED;
        if (!rescale_types(&r, p, i, end, channel)) return TD_SHIFT_OUT_OF_RANGE;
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
        for (; end - i >= 4; i += 4) { /* loads that follow each other overlap */
            const int32_t a = input[i], b = input[i + 1], c = input[i + 2], d = input[i + 3];
            const int8_t w = middle[a], x = middle[b], y = middle[c], z = middle[d];
            output[i] = w, output[i + 1] = x, output[i + 2] = y, output[i + 3] = z;
        }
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
