/* Inputs: the data; each channel's weights, of the data's type; and an int32 bias for each channel. */
#include "td_fused_products.h"

bool td_products_fit(const td_call *call, uint32_t inputs)
{
    const td_products *p = call->params;
    return td_has(call, inputs, 1, sizeof *p) && (p->width == 1 || p->width == 2) && p->own_inputs <= 1 &&
           td_holds(&call->inputs[0], td_times4(p->rows, p->own_inputs ? p->channels : 1, p->depth, 1),
                    p->width) &&
           td_holds(&call->outputs[0], td_times(p->rows, p->channels), 4);
}

static bool verify_products(const td_call *call)
{
    const td_products *p = call->params;
    return td_products_fit(call, 3) &&
           td_holds(&call->inputs[1], td_times(p->channels, p->depth), p->width) &&
           td_holds(&call->inputs[2], p->channels, 4);
}

static TD_INLINE uint32_t product_at(const int8_t *values, const int8_t *weights, uint32_t index,
                                     uint32_t width)
{
    if (width == 1) return (uint32_t)(values[index] * weights[index]);
    return (uint32_t)(((const td_aliased_int16 *)(const void *)values)[index] *
                      ((const td_aliased_int16 *)(const void *)weights)[index]);
}

static TD_INLINE void sum_row_products(const td_call *call, const int8_t *row, uint32_t *out, uint32_t width)
{
    const td_products p = *(const td_products *)call->params;
    const int8_t *weights = td_in(call, 1);
    const uint32_t *biases = td_in(call, 2);
    for (const uint32_t *end = out + p.channels; out != end; row += p.own_inputs * p.depth * width) {
        const int8_t *values = row;
        uint32_t sum = *biases++;
        for (uint32_t blocks = p.depth / TD_BLOCK; blocks;
             blocks--, values += TD_BLOCK * width, weights += TD_BLOCK * width) {
            TD_UNROLLED
            for (uint32_t i = 0; i < TD_BLOCK; i++) sum += product_at(values, weights, i, width);
        }
        for (uint32_t left = p.depth % TD_BLOCK; left; left--, values += width, weights += width) {
            sum += product_at(values, weights, 0, width);
        }
        *out++ = sum;
    }
}

static td_status run_products(const td_call *call)
{
    const td_products *p = call->params;
    const int8_t *row = td_in(call, 0);
    uint32_t *out = td_out(call, 0), row_bytes = (p->own_inputs ? p->channels : 1) * p->depth * p->width;
    for (uint32_t left = p->rows; left; left--, row += row_bytes, out += p->channels) {
        if (p->width == 1) sum_row_products(call, row, out, 1);
        else sum_row_products(call, row, out, 2);
        if (!td_spend(call, p->channels * p->depth)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_fused_products = {verify_products, run_products};
