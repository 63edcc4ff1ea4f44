/* Puts the channels that a convolution has computed back among its constant ones.
 *
 * Inputs: the data, a whole int8 output pixel with the constants in place, and for each input channel the
 * index of its output channel. */
#include "td_layer.h"

typedef struct {
    uint32_t pixels, in_channels, out_channels;
} spread_params;

static bool verify(const td_call *call)
{
    const spread_params *p = call->params;
    if (!td_has(call, 3, 1, sizeof *p) || !td_is_constant(&call->inputs[2]) ||
        !td_holds(&call->inputs[0], td_times(p->pixels, p->in_channels), 1) ||
        !td_holds(&call->outputs[0], td_times(p->pixels, p->out_channels), 1) ||
        !td_holds(&call->inputs[1], p->out_channels, 1) || !td_holds(&call->inputs[2], p->in_channels, 4)) {
        return false;
    }
    const uint32_t *places = td_in(call, 2);
    for (uint32_t i = 0; i < p->in_channels; i++) {
        if (places[i] >= p->out_channels) return false;
    }
    return true;
}

static td_status run(const td_call *call)
{
    const spread_params p = *(const spread_params *)call->params;
    const int8_t *in = td_in(call, 0), *constants = td_in(call, 1);
    const uint32_t *places = td_in(call, 2);
    int8_t *out = td_out(call, 0);
    for (uint32_t left = p.pixels; left; left--, out += p.out_channels) {
        td_copy_bytes(out, constants, p.out_channels);
        for (uint32_t i = 0; i < p.in_channels; i++) out[places[i]] = *in++;
        if (!td_spend(call, p.out_channels)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_fused_spread = {verify, run};
