/* TFLite's int16 logistic and tanh: straight lines through a table of the curve's upper half.
 *
 * Inputs: the tensor, and the table. The compiler's patterns/sigmoid.py holds the pattern. */
#include "td_unary.h"

#define SIGMOID_KNOTS 513

/* TABLE, at a position from 0 to 65535. */
static inline int32_t sigmoid_height(const int16_t *knots, uint32_t position)
{
    const int16_t *pair = knots + (position >> 7);
    return pair[0] * 128 + (pair[1] - pair[0]) * (int32_t)(position & 127);
}

static TD_INLINE void sigmoid_row(sigmoid_params p, const int16_t *knots, const int16_t *in, int16_t *out,
                                  uint32_t count, bool logistic)
{
    for (const int16_t *end = in + count; in != end;) {
        int32_t wide = *in++ * (int32_t)p.multiplier;
        if (p.shift) wide = ((wide >> (p.shift - 1)) + 1) >> 1;
        const uint32_t at = td_smaller((uint32_t)(wide < 0 ? -wide : wide), p.reach);
        const int32_t size =
            logistic ? (sigmoid_height(knots, at >> 1) + sigmoid_height(knots, (at + 1) >> 1) + (1 << 23) +
                        512) >> 10
                     : (sigmoid_height(knots, at) + (1 << 22) + 128) >> 8;
        *out++ = (int16_t)((wide < 0 ? -size : size) + (logistic ? 1 << 14 : 0));
    }
}

static td_status run_fused_sigmoid(const td_call *call)
{
    const sigmoid_params *p = call->params;
    const int16_t *in = td_in(call, 0);
    int16_t *out = td_out(call, 0);
    for (uint32_t left = call->inputs[0].size / sizeof *in, count; left; left -= count) {
        count = td_smaller(left, TD_RUN);
        if (p->logistic) sigmoid_row(*p, td_in(call, 1), in, out, count, true);
        else sigmoid_row(*p, td_in(call, 1), in, out, count, false);
        in += count, out += count;
        if (!td_spend(call, count)) return TD_STOPPED;
    }
    return TD_OK;
}

static bool verify_fused_sigmoid(const td_call *call)
{
    const sigmoid_params *p = call->params;
    if (!td_has(call, 2, 1, sizeof *p)) return false;
    const uint32_t count = call->inputs[0].size / sizeof(int16_t);
    return p->multiplier <= UINT16_MAX && p->shift < 32 && p->logistic <= 1 &&
           p->reach <= (uint32_t)UINT16_MAX << p->logistic && td_holds(&call->inputs[0], count, 2) &&
           td_holds(&call->inputs[1], SIGMOID_KNOTS, 2) && td_holds(&call->outputs[0], count, 2);
}

const td_kernel td_kernel_fused_sigmoid = {verify_fused_sigmoid, run_fused_sigmoid};
