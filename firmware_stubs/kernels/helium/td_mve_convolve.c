/* Convolution in 32-bit sums, with its rescale and clamp.
 *
 * Inputs: the tensor, weights in td_mve_dot.h's layout, scales. The biases hold the input's zero point. */
#include "td_mve_band.h"
#include "td_mve_dot.h"

typedef struct {
    td_mve_dot dot;
    td_mve_column column;
    td_mve_column_writers writers;
    const int8_t *weights;
    const td_mve_scales *scales;
    uint32_t channels;
    int32_t sums[TD_MVE_CHANNELS];
} multiplier;

static void multiply(void *context, const int8_t *patches, uint32_t count, int8_t *out)
{
    multiplier *m = context;
    const uint32_t paired = count & ~1u;
    if (paired) {
        const int8_t *weights = m->weights;
        const td_mve_scales *scales = m->scales;
        int8_t *block = out;
        m->dot.count = paired / 2;
        m->column.pixels = paired;
        for (uint32_t more = (m->channels - 1) / TD_MVE_BLOCK; more; more--) {
            m->dot.pairs(patches, weights, m->sums, &m->dot);
            m->writers.full(&m->column, scales, m->sums, block);
            weights += 2 * m->dot.group_bytes;
            scales += m->column.rescale.per_channel;
            block += TD_MVE_BLOCK * m->column.rescale.width;
        }
        m->dot.pairs(patches, weights, m->sums, &m->dot);
        m->writers.last(&m->column, scales, m->sums, block);
    }
    if (count & 1) {
        td_mve_dot_row(&m->dot, patches + paired * m->dot.stride, m->weights, &m->column.rescale, m->scales,
                       m->sums, out + paired * m->column.stride, m->channels);
    }
}

static TD_INLINE void open_multiplier(multiplier *m, const td_call *call, uint32_t stride)
{
    const td_mve_convolution *p = call->params;
    m->weights = td_in(call, 1);
    m->scales = td_in(call, 2);
    m->channels = p->window.out_channels;
    td_mve_open_dot(&m->dot, td_mve_depth(&p->window), p->rescale.width);
    td_mve_space_patches(&m->dot, stride, p->rescale.width);
    m->writers = td_mve_open_column(&m->column, &p->rescale, m->channels);
    m->column.stride = m->channels * p->rescale.width;
}

static bool constants_fit(const td_call *call)
{
    const td_mve_convolution *p = call->params;
    const uint32_t groups = 2 * td_mve_divide_up(p->window.out_channels, TD_MVE_BLOCK);
    const uint32_t group_bytes = td_mve_group_bytes(td_mve_depth(&p->window), p->rescale.width);
    return td_mve_rescale_fits(&p->rescale, &call->inputs[2], p->window.out_channels) &&
           td_holds(&call->inputs[1], td_times(groups, group_bytes), 1);
}

static td_status run(const td_call *call)
{
    multiplier m;
    open_multiplier(&m, call, td_mve_patch_stride(call->params));
    return td_mve_each_chunk(call, multiply, &m);
}

static bool verify(const td_call *call)
{
    return td_mve_convolution_fits(call) && constants_fit(call);
}

static td_status run_band(const td_call *call)
{
    const td_mve_convolution *p = call->params;
    multiplier m;
    open_multiplier(&m, call, p->window.x.stride * td_mve_band_column(p));
    return td_mve_each_band(call, multiply, &m);
}

static bool verify_band(const td_call *call)
{
    return td_mve_band_fits(call) && constants_fit(call);
}

const td_kernel td_kernel_helium_convolve = {verify, run};
const td_kernel td_kernel_helium_convolve_band = {verify_band, run_band};
