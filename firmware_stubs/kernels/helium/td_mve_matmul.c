/* int8 MATMUL of two computed tensors, with its rescale and clamp.
 *
 * Inputs: A, B, scales. Eight columns of B at a time are copied to scratch as a block of weights. With zero
 * points, sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b - zb) - zb * sum(a): the second term is the
 * block's biases, and the third is kept in scratch for each row. */
#include "td_mve_dot.h"

/* The offsets of eight rows of B fit 16 bits. */
#define MAX_COLUMNS (UINT16_MAX / 7)

typedef struct {
    td_mve_rescale rescale;
    uint32_t batch;
    uint32_t rows;
    uint32_t depth;
    uint32_t columns;
    int32_t a_zero_point;
    int32_t b_zero_point;
} parameters;

/* Each element is gathered once, and then serves every row of A. */
static void copy_column(const parameters *p, const int8_t *b, int8_t *group, uint32_t lane)
{
    const uint16x8_t offsets = vmulq_n_u16(vidupq_n_u16(0, 1), (uint16_t)p->columns);
    int8_t *to = group + 4 * sizeof(int32_t) + 16 * lane;
    int32_t sum = 0;
    for (uint32_t done = 0; done < p->depth; done += 8, b += 8 * p->columns) {
        int16x8_t values = vldrbq_gather_offset_z_s16(b, offsets, vctp16q(p->depth - done));
        sum = vaddvaq_s16(sum, values);
        vstrbq_s16(to + done / 16 * 64 + done % 16, values);
    }
    ((uint32_t *)(void *)group)[lane] =
        (p->depth * (uint32_t)p->b_zero_point - (uint32_t)sum) * (uint32_t)p->a_zero_point;
}

static void find_row_terms(const parameters *p, const int8_t *a, int32_t *terms)
{
    for (uint32_t row = 0; row < p->rows; row++, a += p->depth) {
        int32_t sum = 0;
        for (int32_t left = (int32_t)p->depth, done = 0; left > 0; left -= 16, done += 16) {
            mve_pred16_t lanes = vctp8q((uint32_t)left);
            sum = vaddvaq_p_s8(sum, vldrbq_z_s8(a + done, lanes), lanes);
        }
        terms[row] = (int32_t)(0u - (uint32_t)sum * (uint32_t)p->b_zero_point);
    }
}

static void add_row_terms(int32_t *even, const int32_t *terms, uint32_t rows)
{
    for (int32_t *odd = even + 4 * rows; rows; rows--, even += 4, odd += 4) {
        const int32_t term = *terms++;
        vstrwq_s32(even, vaddq_n_s32(vldrwq_s32(even), term));
        vstrwq_s32(odd, vaddq_n_s32(vldrwq_s32(odd), term));
    }
}

static td_status run(const td_call *call)
{
    const parameters *p = call->params;
    const int8_t *a = td_in(call, 0), *b = td_in(call, 1);
    int8_t *out = td_out(call, 0);
    int32_t *terms = td_out(call, 1);
    int8_t *weights = (int8_t *)(terms + p->rows);
    int32_t sums[TD_MVE_CHANNELS];
    td_mve_dot dot;
    td_mve_column column;
    const td_mve_column_writers writers = td_mve_open_column(&column, &p->rescale, p->columns);
    td_mve_open_dot(&dot, p->depth, 1);
    dot.stride = p->depth;
    column.stride = p->columns;
    for (uint32_t batch = 0; batch < p->batch; batch++) {
        const td_mve_scales *scales = td_in(call, 2);
        if (p->b_zero_point) find_row_terms(p, a, terms);
        for (uint32_t first = 0; first < p->columns;
             first += TD_MVE_BLOCK, scales += p->rescale.per_channel) {
            const uint32_t count = td_smaller(p->columns - first, TD_MVE_BLOCK);
            for (uint32_t i = 0; i < count; i++) {
                copy_column(p, b + first + i, weights + i % 2 * dot.group_bytes, i / 2);
            }
            for (uint32_t row = 0; row < p->rows; row += column.pixels) {
                const uint32_t paired = td_smaller(p->rows - row, TD_MVE_SUMS) & ~1u;
                column.pixels = paired ? paired : 1;
                dot.count = paired ? paired / 2 : 1;
                if (paired) {
                    dot.pairs(a + row * p->depth, weights, sums, &dot);
                } else {
                    dot.blocks(a + row * p->depth, weights, sums, &dot);
                }
                if (p->b_zero_point) add_row_terms(sums, terms + row, column.pixels);
                (count == TD_MVE_BLOCK ? writers.full : writers.last)(&column, scales, sums,
                                                                      out + row * p->columns + first);
            }
            if (!td_spend(call, p->rows * p->depth * count)) return TD_STOPPED;
        }
        a += p->rows * p->depth;
        b += p->depth * p->columns;
        out += p->rows * p->columns;
    }
    return TD_OK;
}

static bool verify(const td_call *call)
{
    const parameters *p = call->params;
    return td_has(call, 3, 2, sizeof *p) && p->rescale.width == 1 && p->columns <= MAX_COLUMNS &&
           td_mve_rescale_fits(&p->rescale, &call->inputs[2], p->columns) &&
           td_holds(&call->inputs[0], td_times4(p->batch, p->rows, p->depth, 1), 1) &&
           td_holds(&call->inputs[1], td_times4(p->batch, p->depth, p->columns, 1), 1) &&
           td_holds(&call->outputs[0], td_times4(p->batch, p->rows, p->columns, 1), 1) &&
           4 * (uint64_t)p->rows + 2 * (uint64_t)td_mve_group_bytes(p->depth, 1) <= call->outputs[1].size;
}

const td_kernel td_kernel_helium_matmul = {verify, run};
