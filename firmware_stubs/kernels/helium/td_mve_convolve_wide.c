/* int16 convolution in 64-bit sums, for layers that td_mve_convolve.c cannot be proved exact for.
 *
 * Inputs: the tensor, weights, and an `ending` for each channel. Weights come in groups of four channels: for
 * each vector of the patch, the four channels' weights. The last vector and the last group are padded. */
#include "td_mve_patches.h"

#define GROUP 4
#define LANES 8

typedef struct {
    uint32_t offset[2]; /* bias * multiplier + rounding, low word first */
    uint32_t multiplier;
    uint32_t shift;
} ending;

typedef struct {
    const td_mve_convolution *p;
    const int8_t *weights;
    const ending *endings;
    uint32_t depth;
    uint32_t stride;
} multiplier;

static TD_INLINE void add_products(int64_t sums[GROUP], int16x8_t values, const int8_t *weights)
{
    sums[0] = vmlaldavaq_s16(sums[0], values, vldrbq_s16(weights));
    sums[1] = vmlaldavaq_s16(sums[1], values, vldrbq_s16(weights + LANES));
    sums[2] = vmlaldavaq_s16(sums[2], values, vldrbq_s16(weights + 2 * LANES));
    sums[3] = vmlaldavaq_s16(sums[3], values, vldrbq_s16(weights + 3 * LANES));
}

/* Gives the next group's weights. */
static TD_APART const int8_t *sum_group(const int16_t *patch, const int8_t *weights, uint32_t depth,
                                        int64_t *results)
{
    int64_t sums[GROUP] = {0, 0, 0, 0};
    for (uint32_t full = (depth - 1) / LANES; full; full--, patch += LANES, weights += GROUP * LANES) {
        add_products(sums, vldrhq_s16(patch), weights);
    }
    add_products(sums, vldrhq_z_s16(patch, vctp16q((depth - 1) % LANES + 1)), weights);
    for (int i = 0; i < GROUP; i++) results[i] = sums[i];
    return weights + GROUP * LANES;
}

static int16_t finish(const td_mve_rescale *rescale, const ending *by, int64_t sum)
{
    const uint64_t offset = (uint64_t)by->offset[1] << 32 | by->offset[0];
    const int64_t scaled = (int64_t)((uint64_t)sum * by->multiplier + offset) >> (by->shift & 63);
    return (int16_t)(scaled < rescale->min ? rescale->min : scaled > rescale->max ? rescale->max : scaled);
}

static void multiply(void *context, const int8_t *patches, uint32_t count, int8_t *bytes)
{
    const multiplier *m = context;
    int16_t *out = (int16_t *)(void *)bytes;
    for (; count; count--, patches += m->stride) {
        const int8_t *weights = m->weights;
        int64_t sums[GROUP];
        for (uint32_t channel = 0; channel < m->p->window.out_channels; channel++) {
            if (channel % GROUP == 0) weights = sum_group((const void *)patches, weights, m->depth, sums);
            *out++ = finish(&m->p->rescale, &m->endings[channel], sums[channel % GROUP]);
        }
    }
}

static td_status run(const td_call *call)
{
    const td_mve_convolution *p = call->params;
    multiplier m = {p, td_in(call, 1), td_in(call, 2), td_mve_depth(&p->window), td_mve_patch_stride(p)};
    return td_mve_each_chunk(call, multiply, &m);
}

static bool verify(const td_call *call)
{
    const td_mve_convolution *p = call->params;
    if (!td_mve_convolution_fits(call) || p->rescale.width != 2) return false;
    const uint32_t groups = td_mve_divide_up(p->window.out_channels, GROUP);
    const uint32_t vectors = td_mve_divide_up(td_mve_depth(&p->window), LANES);
    return td_holds(&call->inputs[1], td_times4(groups, vectors, GROUP, LANES), 1) &&
           td_holds(&call->inputs[2], td_times(p->window.out_channels, sizeof(ending)), 1);
}

const td_kernel td_kernel_helium_convolve_wide = {verify, run};
