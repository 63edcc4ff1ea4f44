/* A fully connected layer on int8 data whose sums stay int32, as those of a recurrent cell do.
 *
 * Inputs: the data, and for each pair of channels its weights (td_dsp_products.h) and both biases. Values
 * that fill no quad are copied to one. */
#include "fused/td_fused_products.h"
#include "td_dsp_pixel.h"

static uint32_t sums_pair_words(const td_products *p)
{
    return 2 * ((p->depth + TD_LANES - 1) / TD_LANES + 1);
}

static bool verify_dsp_sums(const td_call *call)
{
    const td_products *p = call->params;
    return td_products_fit(call, 2) && p->width == 1 && !p->own_inputs && p->depth >= TD_LANES &&
           p->depth < 1u << 30 &&
           td_holds(&call->inputs[1], td_times(sums_pair_words(p), (p->channels + 1) / 2), 4);
}

/* `end` is after the pair's whole quads. */
static TD_INLINE void store_pair_sums(const uint32_t *end, bool is_packed, bool has_rest, uint32_t rest,
                                      const int32_t sums[2], uint32_t *out, uint32_t count)
{
    uint32_t given = (uint32_t)sums[0], even = (uint32_t)sums[1];
    if (has_rest) {
        given = td_add_products(given, td_even_bytes(rest), is_packed ? end[0] : td_odd_bytes(end[0]));
        given = td_add_products(given, td_odd_bytes(rest), is_packed ? end[1] : td_odd_bytes(end[1]));
        even = td_add_products(even, td_even_bytes(rest), td_even_bytes(end[0]));
        even = td_add_products(even, td_odd_bytes(rest), td_even_bytes(end[1]));
        end += 2;
    }
    out[0] = even + end[0];
    if (count > 1) out[1] = (uint32_t)td_odd_sum(is_packed, (int32_t)given, (int32_t)even) + end[1];
}

static td_status run_dsp_sums(const td_call *call)
{
    const td_products *p = call->params;
    const uint32_t quads = p->depth / TD_LANES, pair_words = sums_pair_words(p), extra = p->depth % TD_LANES;
    const bool is_packed = p->packed;
    td_pixel_summer *sum = is_packed ? td_sum_pixel_packed : td_sum_pixel_plain;
    const int8_t *row = td_in(call, 0);
    for (uint32_t index = 0; index < p->rows; index++, row += p->depth) {
        const uint32_t *weights = td_in(call, 1);
        uint32_t *out = (uint32_t *)td_out(call, 0) + index * p->channels, rest = 0;
        td_copy_bytes((int8_t *)&rest, row + TD_LANES * quads, extra);
        for (uint32_t left = p->channels, count; left;
             left -= count, out += count, weights += 2 * pair_words) {
            const uint32_t *more = left > 2 ? weights + pair_words : weights;
            int32_t sums[4];
            count = td_smaller(left, 4);
            sum(row, weights, more, quads, sums);
            store_pair_sums(weights + 2 * quads, is_packed, extra, rest, sums, out, left);
            if (left > 2)
                store_pair_sums(more + 2 * quads, is_packed, extra, rest, sums + 2, out + 2, left - 2);
        }
        if (!td_spend(call, p->channels * p->depth)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_dsp_products = {verify_dsp_sums, run_dsp_sums};
