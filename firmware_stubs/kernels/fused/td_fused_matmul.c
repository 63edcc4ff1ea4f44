#include "td_fused_matmul.h"

#define GROUP 4 /* columns that share each load of the left operand */

bool td_verify_matmul(const td_call *call)
{
    const td_matmul *p = call->params;
    if (call->params_size < sizeof *p) return false;
    bool per_channel = p->requantizer.per_channel;
    return td_has(call, per_channel ? 3 : 2, call->output_count == 2 ? 2 : 1, sizeof *p) &&
           td_holds(&call->inputs[0], td_times4(p->batch, p->rows, p->depth, 1), 1) &&
           td_holds(&call->inputs[1], td_times4(p->batch, p->depth, p->columns, 1), 1) &&
           td_holds(&call->outputs[0], td_times4(p->batch, p->rows, p->columns, 1), 1) &&
           (!per_channel || td_holds(&call->inputs[2], td_times(p->columns, 2), 4));
}

/* Sums the products of one row with `count` columns, which is 1 or GROUP. */
static inline void dot(const td_matmul *p, const int8_t *left, const int8_t *right, uint32_t count,
                       uint32_t sums[GROUP])
{
    int32_t left_zero_point = (int8_t)p->left_zero_point;
    uint32_t a = 0, b = 0, c = 0, d = 0, total = 0;
    for (uint32_t k = 0; k < p->depth; k++) {
        const int8_t *row = right + k * p->columns;
        int32_t x = left[k] - left_zero_point;
        total += (uint32_t)x;
        a += (uint32_t)(x * row[0]);
        if (count < GROUP) continue;
        b += (uint32_t)(x * row[1]), c += (uint32_t)(x * row[2]), d += (uint32_t)(x * row[3]);
    }
    total *= (uint32_t)p->right_zero_point;
    sums[0] = a - total, sums[1] = b - total, sums[2] = c - total, sums[3] = d - total;
}

static void multiply_row(const td_call *call, const int8_t *left, const int8_t *right, int8_t *out)
{
    const td_matmul *p = call->params;
    for (uint32_t column = 0; column < p->columns;) {
        uint32_t sums[GROUP], count = p->columns - column >= GROUP ? GROUP : 1;
        if (count == GROUP) dot(p, left, right + column, GROUP, sums);
        else dot(p, left, right + column, 1, sums);
        for (uint32_t i = 0; i < count; i++, column++) {
            const td_factor *factor = td_column_factor(call, column);
            out[column] = (int8_t)td_requantize(&p->requantizer, factor, (int32_t)sums[i]);
        }
    }
}

static td_status run(const td_call *call)
{
    const td_matmul *p = call->params;
    const int8_t *left = td_in(call, 0), *right = td_in(call, 1);
    int8_t *out = td_out(call, 0);
    for (uint32_t n = 0; n < p->batch; n++, right += p->depth * p->columns) {
        for (uint32_t row = 0; row < p->rows; row++, left += p->depth, out += p->columns) {
            multiply_row(call, left, right, out);
            if (!td_spend(call, p->depth * p->columns)) return TD_STOPPED;
        }
    }
    return TD_OK;
}

const td_kernel td_kernel_fused_matmul = {td_verify_matmul, run};
