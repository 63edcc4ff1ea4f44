/* A fully connected layer on one vector, with its rescale and clamp.
 *
 * Inputs: the vector, weights, scales. Whole blocks of channels are in td_mve_dot.h's layout. The channels
 * left over follow one by one, each a bias and its padded weights, since a block's padding could double a
 * narrow layer. */
#include "td_mve_dot.h"

typedef struct {
    td_mve_rescale rescale;
    uint32_t depth;
    uint32_t channels;
    uint32_t width; /* bytes of an input element */
} parameters;

static int32_t dot_int8(const int8_t *in, const int8_t *weights, int32_t depth, int32_t sum)
{
    for (; depth > 0; depth -= 16, in += 16, weights += 16) {
        mve_pred16_t lanes = vctp8q((uint32_t)depth);
        sum = vmladavaq_p_s8(sum, vldrbq_z_s8(in, lanes), vldrbq_z_s8(weights, lanes), lanes);
    }
    return sum;
}

static int32_t dot_int16(const int16_t *in, const int8_t *weights, int32_t depth, int32_t sum)
{
    for (; depth > 0; depth -= 8, in += 8, weights += 8) {
        mve_pred16_t lanes = vctp16q((uint32_t)depth);
        sum = vmladavaq_p_s16(sum, vldrhq_z_s16(in, lanes), vldrbq_z_s16(weights, lanes), lanes);
    }
    return sum;
}

static td_status run(const td_call *call)
{
    const parameters *p = call->params;
    const void *in = td_in(call, 0);
    const int8_t *weights = td_in(call, 1);
    const td_mve_scales *scales = td_in(call, 2);
    int8_t *out = td_out(call, 0);
    const uint32_t blocks = p->channels / TD_MVE_BLOCK;
    const uint32_t rest = p->channels % TD_MVE_BLOCK;
    int32_t sums[TD_MVE_CHANNELS];
    td_mve_dot dot;
    td_mve_open_dot(&dot, p->depth, p->width);
    if (blocks) {
        td_mve_dot_row(&dot, in, weights, &p->rescale, scales, sums, out, blocks * TD_MVE_BLOCK);
    }
    if (rest) {
        weights += blocks * 2 * dot.group_bytes;
        for (uint32_t channel = 0; channel < rest; channel++, weights += dot.group_bytes / 4) {
            const int32_t *bias = (const void *)weights;
            const int8_t *row = weights + sizeof *bias;
            sums[channel % 2 * 4 + channel / 2] = p->width == 1
                                                      ? dot_int8(in, row, (int32_t)p->depth, *bias)
                                                      : dot_int16(in, row, (int32_t)p->depth, *bias);
        }
        td_mve_write_row(&p->rescale, scales + blocks * p->rescale.per_channel, sums,
                         out + blocks * TD_MVE_BLOCK * p->rescale.width, rest);
    }
    return td_spend(call, p->depth * p->channels) ? TD_OK : TD_STOPPED;
}

static bool verify(const td_call *call)
{
    const parameters *p = call->params;
    if (!td_has(call, 3, 1, sizeof *p) || (p->width != 1 && p->width != 2)) return false;
    uint32_t group_bytes = td_mve_group_bytes(p->depth, p->width);
    return group_bytes != UINT32_MAX && td_mve_rescale_fits(&p->rescale, &call->inputs[2], p->channels) &&
           td_holds(&call->inputs[0], p->depth, p->width) &&
           td_holds(&call->inputs[1], td_times(p->channels, group_bytes / 4), 1) &&
           td_holds(&call->outputs[0], p->channels, p->rescale.width);
}

const td_kernel td_kernel_helium_dense = {verify, run};
