#include "td_mve_band.h"

/* The part of a band that lies inside the tensor. Neither count is 0, and steps are in bytes. */
typedef struct {
    uint32_t rows, columns;
    uint32_t tap; /* the bytes of a pixel */
    uint32_t row_step, column_step;
} band_shape;

typedef void band_copier(int8_t *to, const int8_t *from, const band_shape *shape);

static TD_INLINE void copy_across(int8_t *to, const int8_t *from, band_shape shape, uint32_t bytes)
{
    const mve_pred16_t lanes = vctp8q(bytes);
    do {
        if (bytes == 16) vstrbq_s8(to, vldrbq_s8(from));
        else vstrbq_p_s8(to, vldrbq_z_s8(from, lanes), lanes);
        to += shape.column_step, from += shape.tap;
    } while (--shape.columns);
}

static void copy_narrow_pixels(int8_t *to, const int8_t *from, const band_shape *shared)
{
    const band_shape shape = *shared;
    for (uint32_t row = shape.rows; row; row--, to += shape.tap, from += shape.row_step) {
        copy_across(to, from, shape, shape.tap & 15);
    }
}

/* The last vector of a pixel may overlap the one before it. */
static void copy_wide_pixels(int8_t *to, const int8_t *from, const band_shape *shared)
{
    const band_shape shape = *shared;
    for (uint32_t done = 0; done < shape.tap; done += 16) {
        const uint32_t at = td_smaller(done, shape.tap - 16);
        int8_t *target = to + at;
        const int8_t *source = from + at;
        uint32_t row = shape.rows;
        for (; row >= 3; row -= 3, target += 3 * shape.tap, source += 3 * shape.row_step) {
            int8_t *a = target;
            const int8_t *b = source;
            uint32_t left = shape.columns;
            do {
                vstrbq_s8(a, vldrbq_s8(b));
                vstrbq_s8(a + shape.tap, vldrbq_s8(b + shape.row_step));
                vstrbq_s8(a + 2 * shape.tap, vldrbq_s8(b + 2 * shape.row_step));
                a += shape.column_step, b += shape.tap;
            } while (--left);
        }
        for (; row; row--, target += shape.tap, source += shape.row_step)
            copy_across(target, source, shape, 16);
    }
}

/* With one byte to a pixel, a column's bytes are never adjacent, so a gather costs no extra loads. */
static void copy_single_bytes(int8_t *to, const int8_t *from, const band_shape *shared)
{
    const band_shape shape = *shared;
    const uint16x8_t offsets = vmulq_n_u16(vidupq_n_u16(0, 1), (uint16_t)shape.row_step);
    for (uint32_t row = 0; row < shape.rows; row += 8) {
        const mve_pred16_t lanes = vctp16q(shape.rows - row);
        int8_t *target = to + row;
        const int8_t *source = from + row * shape.row_step;
        uint32_t left = shape.columns;
        do {
            vstrbq_p_s16(target, vldrbq_gather_offset_z_s16(source, offsets, lanes), lanes);
            target += shape.column_step, source++;
        } while (--left);
    }
}

static band_copier *choose_copier(const band_shape *shape)
{
    if (shape->tap == 1 && shape->row_step <= UINT16_MAX / 7) return copy_single_bytes;
    return shape->tap < 16 ? copy_narrow_pixels : copy_wide_pixels;
}

/* The input columns under `pixels` outputs. */
static TD_INLINE uint32_t band_reach(const td_mve_axis *axis, uint32_t pixels)
{
    return (pixels - 1) * axis->stride + axis->kernel;
}

static TD_INLINE void fill_band(const td_mve_window *w, int8_t *band, const int8_t *image, td_mve_span rows,
                                int32_t start, uint32_t reach, band_shape *shape, band_copier *copy)
{
    const int32_t first = start < 0 ? 0 : start;
    const int32_t end = start + (int32_t)reach, size = (int32_t)w->x.size, last = end < size ? end : size;
    const bool is_empty = last <= first || rows.count == 0;
    if (is_empty || rows.count < w->y.kernel) td_mve_fill(band, w->pad_value, reach * shape->column_step);
    if (is_empty) return;
    int8_t *inside = band + (uint32_t)(first - start) * shape->column_step;
    shape->rows = rows.count;
    shape->columns = (uint32_t)(last - first);
    td_mve_fill(band, w->pad_value, (uint32_t)(inside - band));
    td_mve_fill(inside + shape->columns * shape->column_step, w->pad_value,
                (uint32_t)(end - last) * shape->column_step);
    copy(inside + rows.skip * shape->tap, image + (rows.first * w->x.size + (uint32_t)first) * shape->tap,
         shape);
}

td_status td_mve_each_band(const td_call *call, td_mve_chunk_function *compute, void *context)
{
    const td_mve_convolution *p = call->params;
    const td_mve_window *w = &p->window;
    const int8_t *image = td_in(call, 0);
    int8_t *out = td_out(call, 0), *band = td_out(call, 1);
    const uint32_t tap = w->in_channels * p->rescale.width, out_bytes = w->out_channels * p->rescale.width;
    const uint32_t work = td_mve_depth(w) * w->out_channels;
    band_shape shape = {0, 0, tap, w->y.dilation * w->x.size * tap, td_mve_band_column(p)};
    band_copier *const copy = choose_copier(&shape);
    for (uint32_t batch = w->batch; batch; batch--, image += w->y.size * w->x.size * tap) {
        for (uint32_t y = 0; y < w->y.outputs; y++) {
            const td_mve_span rows = td_mve_taps(&w->y, y);
            for (uint32_t x = 0, count; x < w->x.outputs; x += count, out += count * out_bytes) {
                count = td_smaller(p->chunk, w->x.outputs - x);
                fill_band(w, band, image, rows, td_mve_origin(&w->x, x), band_reach(&w->x, count), &shape,
                          copy);
                compute(context, band, count, out);
                if (!td_spend(call, count * work)) return TD_STOPPED;
            }
        }
    }
    return TD_OK;
}

bool td_mve_band_fits(const td_call *call)
{
    const td_mve_convolution *p = call->params;
    if (!td_has(call, 3, 2, sizeof *p) || !td_mve_chunks_fit(call)) return false;
    const td_mve_axis *x = &p->window.x;
    const uint32_t bytes = td_times(band_reach(x, p->chunk), td_mve_band_column(p));
    return x->dilation == 1 && p->chunk <= x->outputs && bytes <= INT32_MAX &&
           td_holds(&call->outputs[1], bytes, 1);
}
