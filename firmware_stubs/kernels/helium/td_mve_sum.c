/* fused/td_fused_sum.c, four lanes at a time. A width of 4 is a REDUCE_SUM of int32, with no rescales. */
#include "td_mve_lanes.h"

/* What a loop knows when it is compiled. */
typedef struct {
    uint32_t width;
    bool scaled, doubles;
} sum_variant;

static TD_INLINE int32x4_t load_terms(const td_widening *input, const int8_t *in, mve_pred16_t lanes,
                                      sum_variant v)
{
    const int32x4_t values = td_mve_load_lanes(in, lanes, v.width);
    return v.scaled ? td_mve_widen(values, input, true, v.doubles) : values;
}

static TD_INLINE void write_sum(const sum_params *p, int8_t *out, int32_t terms, sum_variant v)
{
    uint32_t sum = (uint32_t)terms;
    if (v.width == 4) {
        td_store_word(out, sum);
        return;
    }
    if (!v.scaled) sum = sum * p->input.factor + p->count * p->input.offset;
    td_write_element(out, v.width, td_narrow(&p->output, sum));
}

/* `rows` sums, each of adjacent elements. */
static TD_INLINE void sum_along(const sum_params *p, const int8_t *in, int8_t *out, uint32_t rows,
                                sum_variant v)
{
    const td_widening input = p->input;
    for (const uint32_t count = p->count; rows; rows--, in += count * v.width, out += v.width) {
        const int8_t *from = in;
        int32_t sum = 0;
        for (int32_t left = (int32_t)count; left > 0; left -= 4, from += 4 * v.width) {
            const mve_pred16_t lanes = vctp32q((uint32_t)left);
            sum = vaddvaq_p_s32(sum, load_terms(&input, from, lanes, v), lanes);
        }
        write_sum(p, out, sum, v);
    }
}

/* Up to four adjacent sums. */
static TD_INLINE void sum_across(const sum_params *p, const int8_t *in, int8_t *out, uint32_t sums,
                                 sum_variant v)
{
    const td_widening input = p->input;
    const mve_pred16_t lanes = vctp32q(sums);
    const uint32_t step = p->inner * v.width;
    int32x4_t totals = vdupq_n_s32(0);
    int32_t each[4];
    uint32_t left = p->count;
    do {
        totals = vaddq_s32(totals, load_terms(&input, in, lanes, v));
        in += step;
    } while (--left);
    vstrwq_s32(each, totals);
    for (uint32_t lane = 0; lane < sums; lane++) write_sum(p, out + lane * v.width, each[lane], v);
}

typedef void sum_function(const sum_params *p, const int8_t *in, int8_t *out, uint32_t sums);

#define SUM_FUNCTION(name, width, scaled, doubles)                                                           \
    static void name(const sum_params *p, const int8_t *in, int8_t *out, uint32_t sums)                      \
    {                                                                                                        \
        if (p->inner == 1) sum_along(p, in, out, sums, (sum_variant){width, scaled, doubles});               \
        else sum_across(p, in, out, sums, (sum_variant){width, scaled, doubles});                            \
    }

SUM_FUNCTION(sum_int8, 1, false, false)
SUM_FUNCTION(sum_int16, 2, false, false)
SUM_FUNCTION(sum_int32, 4, false, false)
SUM_FUNCTION(sum_scaled_once, p->width == 1 ? 1 : 2, true, false)
SUM_FUNCTION(sum_scaled_twice, p->width == 1 ? 1 : 2, true, true)

static sum_function *choose_sum(const sum_params *p)
{
    if (p->width == 4) return sum_int32;
    if (p->input.scaled) return p->input.scale.doubled ? sum_scaled_twice : sum_scaled_once;
    return p->width == 1 ? sum_int8 : sum_int16;
}

static td_status run_mve_sum(const td_call *call)
{
    const sum_params *p = call->params;
    sum_function *const sum = choose_sum(p);
    const bool is_along = p->inner == 1;
    const uint32_t most = is_along ? TD_RUN / p->count + 1 : 4;
    int8_t *out = td_out(call, 0);
    for (uint32_t done = 0, total = p->outer * p->inner, sums; done < total; done += sums) {
        const uint32_t outer = done / p->inner, inner = done % p->inner;
        const int8_t *in = (const int8_t *)td_in(call, 0) + (outer * p->count * p->inner + inner) * p->width;
        sums = td_smaller(most, is_along ? total - done : p->inner - inner);
        sum(p, in, out + done * p->width, sums);
        if (!td_spend(call, sums * p->count)) return TD_STOPPED;
    }
    return TD_OK;
}

static bool verify_mve_sum(const td_call *call)
{
    const sum_params *p = call->params;
    return td_has(call, 1, 1, sizeof *p) && td_mve_is_width(p->width) && p->count <= INT32_MAX &&
           td_sum_fits(call);
}

const td_kernel td_kernel_helium_sum = {verify_mve_sum, run_mve_sum};
