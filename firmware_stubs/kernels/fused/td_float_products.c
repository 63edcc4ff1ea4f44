#include "td_float_products.h"

/* Four quads of sums are of four pixels, or of four groups of channels. Otherwise there is one. */
static TD_INLINE void sum_float_products(const td_float_walk *walk, const int8_t *weights, float *sums,
                                         uint32_t pixels, uint32_t groups, uint32_t width,
                                         uint32_t weight_width)
{
    td_quad a = td_quad_of(0), b = a, c = a, d = a;
    const uint32_t pixel = walk->x_pixel, step = walk->w_step, length = walk->length;
    uint32_t x_at = 0, w_at = 0, rows = walk->rows;
    do {
        uint32_t runs = walk->runs;
        do {
            const int8_t *x = walk->x + x_at;
            uint32_t left = length;
            do {
                const int8_t *w = weights + w_at;
                const td_quad first = td_quad_load(w, weight_width);
                const float value = td_load_real(x, width);
                a = td_quad_add_multiple(a, first, value);
                if (pixels == 4) {
                    b = td_quad_add_multiple(b, first, td_load_real(x + pixel, width));
                    c = td_quad_add_multiple(c, first, td_load_real(x + 2 * pixel, width));
                    d = td_quad_add_multiple(d, first, td_load_real(x + 3 * pixel, width));
                } else if (groups == 4) {
                    b = td_quad_add_multiple(b, td_quad_load(w + 4 * weight_width, weight_width), value);
                    c = td_quad_add_multiple(c, td_quad_load(w + 8 * weight_width, weight_width), value);
                    d = td_quad_add_multiple(d, td_quad_load(w + 12 * weight_width, weight_width), value);
                }
                x += width, w_at += step;
            } while (--left);
            x_at += length * width + walk->x_run_gap;
        } while (--runs);
        x_at += walk->x_row_gap, w_at += walk->w_row_gap;
    } while (--rows);
    const uint32_t apart = pixels == 4 ? TD_FLOAT_BLOCK : 4;
    td_quad_store(sums, 4, a);
    if (pixels * groups == 1) return;
    td_quad_store(sums + apart, 4, b), td_quad_store(sums + 2 * apart, 4, c),
        td_quad_store(sums + 3 * apart, 4, d);
}

#define FLOAT_SUMS(name, pixels, groups, width, weight_width)                                                \
    static void name(const td_float_walk *walk, const int8_t *w, float *sums)                                \
    {                                                                                                        \
        sum_float_products(walk, w, sums, pixels, groups, width, weight_width);                              \
    }

FLOAT_SUMS(fp32_one_by_four, 1, 1, 4, 4)
FLOAT_SUMS(fp16_one_by_four, 1, 1, 2, 2)
FLOAT_SUMS(fp16_one_by_sixteen, 1, 4, 2, 2)
FLOAT_SUMS(fp16_four_by_four, 4, 1, 2, 2)

const td_float_products td_fp16_products = {fp16_four_by_four, fp16_one_by_sixteen, fp16_one_by_four, 2, 2};

#if TD_FPU && !TD_FLOAT_VECTORS
const td_float_products td_fp32_products = {td_fpu_four_by_four, td_fpu_one_by_sixteen, fp32_one_by_four, 4,
                                            4};
const td_float_products td_hybrid_products = {td_fpu_hybrid_four_by_four, td_fpu_hybrid_one_by_sixteen,
                                              td_fpu_hybrid_one_by_four, 4, 1};
#else
FLOAT_SUMS(fp32_one_by_sixteen, 1, 4, 4, 4)
FLOAT_SUMS(fp32_four_by_four, 4, 1, 4, 4)
FLOAT_SUMS(hybrid_one_by_four, 1, 1, 4, 1)
FLOAT_SUMS(hybrid_one_by_sixteen, 1, 4, 4, 1)
FLOAT_SUMS(hybrid_four_by_four, 4, 1, 4, 1)

const td_float_products td_fp32_products = {fp32_four_by_four, fp32_one_by_sixteen, fp32_one_by_four, 4, 4};
const td_float_products td_hybrid_products = {hybrid_four_by_four, hybrid_one_by_sixteen, hybrid_one_by_four,
                                              4, 1};
#endif

void td_float_multiply(const td_float_products *products, const td_float_walk *walk, const int8_t *w,
                       const td_float_ending *ending, uint32_t first, uint32_t count, uint32_t pixels,
                       int8_t *out, uint32_t pitch)
{
    float sums[4 * TD_FLOAT_BLOCK];
    if (!walk->rows) {
        td_memset(sums, 0, sizeof sums);
    } else if (pixels == 1 && count > 12) {
        products->one_by_sixteen(walk, w, sums);
    } else {
        td_float_sums *sum = pixels == 1 ? products->one_by_four : products->four_by_four;
        for (uint32_t done = 0; done < count; done += 4) {
            sum(walk, w + done * products->weight_width, sums + done);
        }
    }
    if (pixels == 4) td_float_finish_tile(ending, sums, first, count, out, pitch);
    else td_float_finish(ending, sums, first, count, out);
}
