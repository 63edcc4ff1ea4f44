/* RESCALE by itself, between signed integers of up to 32 bits, with 32-bit multipliers.
 *
 * Inputs: the tensor, and a `lane_scales` for each four channels of a row, or one for all. */
#include "td_mve_lanes.h"

typedef struct {
    uint32_t rows, length, per_channel, double_round;
    uint32_t input_width, output_width;
    int32_t input_zero_point, output_zero_point;
} lone_rescale_params;

/* As in td_mve_scale, which works both shifts out from an exponent. */
typedef struct {
    int32_t multiplier[4];
    int8_t left[4];
    int8_t right[4]; /* negated */
} lane_scales;

static TD_INLINE void rescale_lanes(lone_rescale_params p, const lane_scales *scales, const int8_t *in,
                                    int8_t *out, int32_t count, uint32_t input_width)
{
    const int32_t greatest = td_mve_greatest(p.output_width);
    for (; count > 0; count -= 4, in += 4 * input_width, out += 4 * p.output_width, scales += p.per_channel) {
        const mve_pred16_t lanes = vctp32q((uint32_t)count);
        int32x4_t value = vsubq_n_s32(td_mve_load_lanes(in, lanes, input_width), p.input_zero_point);
        value = vqshlq_s32(value, vldrbq_s32(scales->left));
        const int32x4_t multiplier = vldrwq_s32(scales->multiplier), right = vldrbq_s32(scales->right);
        value = p.double_round ? vqdmlahq_n_s32(vqrdmulhq_s32(value, multiplier), vandq_s32(value, right), 1)
                               : vqdmulhq_s32(value, multiplier);
        value = vqaddq_n_s32(vrshlq_s32(value, right), p.output_zero_point);
        td_mve_store_lanes(out, td_mve_clamp(value, ~greatest, greatest), lanes, p.output_width);
    }
}

static void rescale_run(const lone_rescale_params *p, const lane_scales *scales, const int8_t *in,
                        int8_t *out, int32_t count)
{
    if (p->input_width == 1) rescale_lanes(*p, scales, in, out, count, 1);
    else if (p->input_width == 2) rescale_lanes(*p, scales, in, out, count, 2);
    else rescale_lanes(*p, scales, in, out, count, 4);
}

static td_status run_lone_rescale(const td_call *call)
{
    const lone_rescale_params *p = call->params;
    const lane_scales *scales = td_in(call, 1);
    const int8_t *in = td_in(call, 0);
    int8_t *out = td_out(call, 0);
    for (uint32_t row = 0; row < p->rows; row++) {
        for (uint32_t done = 0, count; done < p->length; done += count) {
            count = td_smaller(p->length - done, TD_RUN);
            rescale_run(p, scales + done / 4 * p->per_channel, in, out, (int32_t)count);
            in += count * p->input_width, out += count * p->output_width;
            if (!td_spend(call, count)) return TD_STOPPED;
        }
    }
    return TD_OK;
}

static bool verify_lone_rescale(const td_call *call)
{
    const lone_rescale_params *p = call->params;
    if (!td_has(call, 2, 1, sizeof *p) || p->per_channel > 1) return false;
    const uint32_t count = td_times(p->rows, p->length),
                   groups = p->per_channel ? (p->length - 1) / 4 + 1 : 1;
    return td_mve_is_width(p->input_width) && td_mve_is_width(p->output_width) &&
           td_holds(&call->inputs[0], count, p->input_width) &&
           td_holds(&call->inputs[1], td_times(groups, sizeof(lane_scales)), 1) &&
           td_holds(&call->outputs[0], count, p->output_width);
}

const td_kernel td_kernel_helium_rescale = {verify_lone_rescale, run_lone_rescale};
