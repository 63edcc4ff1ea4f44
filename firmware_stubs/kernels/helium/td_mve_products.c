/* A fully connected layer from int8 to its int32 sums, for when no rescale to int8 follows.
 *
 * Inputs: the rows, and weights in td_mve_dot.h's layout, but with a block's channels in their own order.
 * The biases hold the input's zero point. */
#include "td_mve_dot.h"

typedef struct {
    uint32_t rows, depth, channels;
} products_params;

static td_status run_products(const td_call *call)
{
    const products_params *p = call->params;
    const uint32_t blocks = p->channels / TD_MVE_BLOCK, rest = p->channels % TD_MVE_BLOCK;
    const int8_t *in = td_in(call, 0), *weights = td_in(call, 1);
    int32_t *out = td_out(call, 0);
    td_mve_dot dot;
    td_mve_open_dot(&dot, p->depth, 1);
    for (uint32_t row = 0; row < p->rows; row++, in += p->depth, out += p->channels) {
        dot.count = blocks;
        if (blocks) dot.blocks(in, weights, out, &dot);
        if (rest) {
            int32_t sums[TD_MVE_BLOCK];
            dot.count = 1;
            dot.blocks(in, weights + blocks * 2 * dot.group_bytes, sums, &dot);
            for (uint32_t i = 0; i < rest; i++) out[blocks * TD_MVE_BLOCK + i] = sums[i];
        }
        if (!td_spend(call, p->depth * p->channels)) return TD_STOPPED;
    }
    return TD_OK;
}

static bool verify_products(const td_call *call)
{
    const products_params *p = call->params;
    if (!td_has(call, 2, 1, sizeof *p)) return false;
    const uint32_t groups = 2 * td_mve_divide_up(p->channels, TD_MVE_BLOCK);
    return td_holds(&call->inputs[0], td_times(p->rows, p->depth), 1) &&
           td_holds(&call->inputs[1], td_times(groups, td_mve_group_bytes(p->depth, 1)), 1) &&
           td_holds(&call->outputs[0], td_times(p->rows, p->channels), 4);
}

const td_kernel td_kernel_helium_products = {verify_products, run_products};
