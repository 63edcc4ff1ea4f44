/* The product of two int8 tensors. The right one is rearranged into plain weights (td_dsp_products.h), and
 * the left one's rows are tiles. Scratch holds a tile, a copy of its rows, and the weights. */
#include "fused/td_fused_matmul.h"
#include "td_dsp_products.h"

static uint32_t quads_of(const td_matmul *p)
{
    return (p->depth + TD_LANES - 1) / TD_LANES;
}

static bool verify(const td_call *call)
{
    if (!td_verify_matmul(call)) return false;
    const td_matmul *p = call->params;
    uint32_t words_per_quad = 3 * TD_LANES + p->columns + p->columns % 2;
    return td_times(quads_of(p), words_per_quad) <= td_scratch_size(call) / 4;
}

static void arrange_weights(const td_matmul *p, const int8_t *right, uint32_t *weights)
{
    uint32_t quads = quads_of(p), columns = p->columns;
    for (uint32_t k = 0; k < TD_LANES * quads; k++) {
        /* Depths 1 and 2 of each quad change places, as they do when a tile is widened. */
        uint8_t *to = (uint8_t *)weights + 2 * ((k & ~3u) | (k & 1) << 1 | (k & 2) >> 1);
        for (uint32_t column = 0; column < columns; column += 2, to += 8 * quads) {
            uint16_t pair = 0;
            if (k < p->depth && column + 1 < columns) td_memcpy(&pair, right + k * columns + column, 2);
            else if (k < p->depth) pair = (uint8_t)right[k * columns + column];
            td_memcpy(to, &pair, 2);
        }
    }
}

/* Widens `count` rows, less their zero point, and gives what the right one's zero point adds to each. */
static void fill_tile(const td_matmul *p, const int8_t *left, uint32_t count, uint32_t *tile,
                      uint32_t shares[TD_LANES])
{
    uint32_t quads = quads_of(p);
    const int8_t *sources[TD_LANES];
    for (uint32_t i = 0; i < TD_LANES; i++) {
        const int8_t *row = left + td_smaller(i, count - 1) * p->depth;
        uint32_t total = 0 - p->depth * (uint32_t)p->left_zero_point;
        for (uint32_t k = 0; p->right_zero_point && k < p->depth; k++) total += (uint32_t)row[k];
        shares[i] = total * (uint32_t)p->right_zero_point;
        sources[i] = p->depth % TD_LANES ? td_memmove(tile + (8 + i) * quads, row, p->depth) : row;
    }
    uint32_t offset = td_word_of(true, -p->left_zero_point);
    for (uint32_t i = 0; i < TD_LANES; i++) {
        for (uint32_t quad = 0, *to = tile + i; quad < quads; quad++, to += 2 * TD_LANES) {
            uint32_t word = td_load_word(sources[i] + TD_LANES * quad);
            to[0] = td_add_even_bytes(offset, word), to[TD_LANES] = td_add_odd_bytes(offset, word);
        }
    }
}

static void multiply_tile(const td_call *call, const int8_t *left, uint32_t count, int8_t *out)
{
    const td_matmul *p = call->params;
    const td_requantizer requantizer = p->requantizer;
    uint32_t quads = quads_of(p), columns = p->columns, *tile = td_out(call, 1), shares[TD_LANES];
    int32_t sums[2 * TD_LANES];
    fill_tile(p, left, count, tile, shares);
    for (uint32_t column = 0; column < columns; column++) {
        if (column % 2 == 0) {
            td_clear_sums(sums);
            td_sum_tile_plain(tile, tile + (3 * TD_LANES + column) * quads, quads, sums);
        }
        const int32_t *sum = column % 2 ? sums : sums + TD_LANES;
        const td_factor factor = *td_column_factor(call, column);
        for (uint32_t i = 0; i < count; i++) {
            int32_t total = (int32_t)((uint32_t)sum[i] - shares[i]);
            out[i * columns + column] = (int8_t)td_requantize(&requantizer, &factor, total);
        }
    }
}

static td_status run(const td_call *call)
{
    const td_matmul *p = call->params;
    const int8_t *left = td_in(call, 0), *right = td_in(call, 1);
    int8_t *out = td_out(call, 0);
    for (uint32_t n = 0; n < p->batch; n++, right += p->depth * p->columns) {
        arrange_weights(p, right, (uint32_t *)td_out(call, 1) + 3 * TD_LANES * quads_of(p));
        for (uint32_t row = 0; row < p->rows; row += TD_LANES) {
            uint32_t count = td_smaller(TD_LANES, p->rows - row);
            multiply_tile(call, left, count, out);
            left += count * p->depth, out += count * p->columns;
            if (!td_spend(call, count * p->depth * p->columns)) return TD_STOPPED;
        }
    }
    return TD_OK;
}

const td_kernel td_kernel_dsp_matmul = {verify, run};
