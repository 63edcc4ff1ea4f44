#include "td_mve_patches.h"

#define MAX_DEPTH (1u << 28)

typedef struct {
    uint32_t batch;
    uint32_t y;
    uint32_t x;
} pixel;

/* One level of a copy's loops. */
typedef struct {
    uint32_t count;
    uint32_t to_stride;
    uint32_t from_stride;
} level;

uint32_t td_mve_depth(const td_mve_window *window)
{
    return td_times(td_times(window->y.kernel, window->x.kernel), window->in_channels);
}

static uint32_t patch_bytes(const td_mve_convolution *p)
{
    return (td_mve_depth(&p->window) * p->rescale.width + 3) & ~3u;
}

static bool stays_inside(const td_mve_axis *axis)
{
    return axis->pad <= 0 && (uint32_t)td_mve_origin(axis, axis->outputs - 1) + axis->kernel <= axis->size;
}

static bool reads_in_place(const td_mve_window *window)
{
    return window->y.kernel == 1 && window->x.dilation == 1 && stays_inside(&window->y) &&
           stays_inside(&window->x);
}

static TD_INLINE void copy_short(int8_t *to, const int8_t *from, level inner, mve_pred16_t lanes)
{
    do {
        vstrbq_p_s8(to, vldrbq_z_s8(from, lanes), lanes);
        to += inner.to_stride;
        from += inner.from_stride;
    } while (--inner.count);
}

static TD_INLINE void copy_long(int8_t *to, const int8_t *from, level inner, uint32_t bytes)
{
    do {
        for (int32_t left = (int32_t)bytes, done = 0; left > 0; left -= 16, done += 16) {
            mve_pred16_t lanes = vctp8q((uint32_t)left);
            vstrbq_p_s8(to + done, vldrbq_z_s8(from + done, lanes), lanes);
        }
        to += inner.to_stride;
        from += inner.from_stride;
    } while (--inner.count);
}

/* Copies outer.count x inner.count runs of bytes. */
static TD_APART void copy_runs(int8_t *to, const int8_t *from, uint32_t bytes, const level levels[2])
{
    bool swap = levels[0].count > levels[1].count;
    level outer = levels[swap];
    const level inner = levels[!swap];
    do {
        if (bytes <= 16) {
            copy_short(to, from, inner, vctp8q(bytes));
        } else {
            copy_long(to, from, inner, bytes);
        }
        to += outer.to_stride;
        from += outer.from_stride;
    } while (--outer.count);
}

/* Gathers the patches of up to `wanted` pixels of a row that are all clipped alike. Gives their number. */
static TD_INLINE uint32_t gather_run(const td_mve_convolution *p, const int8_t *in, pixel at, uint32_t wanted,
                                     int8_t *patches, uint32_t stride)
{
    const td_mve_window *w = &p->window;
    const td_mve_span rows = td_mve_taps(&w->y, at.y);
    const td_mve_span columns = td_mve_taps(&w->x, at.x);
    const uint32_t tap = w->in_channels * p->rescale.width;
    const uint32_t count = td_mve_alike(&w->x, columns, wanted);
    if (columns.count != w->x.kernel || rows.count != w->y.kernel) {
        td_mve_fill(patches, w->pad_value, count * stride);
        if (columns.count == 0 || rows.count == 0) return count;
    }
    const level levels[2] = {{rows.count, w->x.kernel * tap, w->y.dilation * w->x.size * tap},
                             {count, stride, w->x.stride * tap}};
    const int8_t *from = in + ((at.batch * w->y.size + rows.first) * w->x.size + columns.first) * tap;
    int8_t *to = patches + (rows.skip * w->x.kernel + columns.skip) * tap;
    if (w->x.dilation == 1) {
        copy_runs(to, from, columns.count * tap, levels);
    } else {
        for (uint32_t i = 0; i < columns.count; i++) {
            copy_runs(to + i * tap, from + i * w->x.dilation * tap, tap, levels);
        }
    }
    return count;
}

/* Moves on by `count` pixels, but not past the start of the next row. */
static TD_INLINE void advance(const td_mve_window *window, pixel *at, uint32_t count)
{
    at->x += count;
    if (at->x < window->x.outputs) return;
    at->x = 0;
    if (++at->y < window->y.outputs) return;
    at->y = 0;
    at->batch++;
}

static void gather(const td_mve_convolution *p, const int8_t *in, pixel *at, uint32_t count, int8_t *patches,
                   uint32_t stride)
{
    while (count) {
        uint32_t done =
            gather_run(p, in, *at, td_smaller(count, p->window.x.outputs - at->x), patches, stride);
        advance(&p->window, at, done);
        patches += done * stride;
        count -= done;
    }
}

uint32_t td_mve_patch_stride(const td_mve_convolution *p)
{
    const td_mve_window *w = &p->window;
    return reads_in_place(w) ? w->x.stride * w->in_channels * p->rescale.width : patch_bytes(p);
}

td_status td_mve_each_chunk(const td_call *call, td_mve_chunk_function *compute, void *context)
{
    const td_mve_convolution *p = call->params;
    const td_mve_window *w = &p->window;
    const int8_t *in = td_in(call, 0);
    int8_t *out = td_out(call, 0);
    const bool in_place = reads_in_place(w);
    int8_t *scratch = in_place ? NULL : td_out(call, 1);
    const uint32_t stride = patch_bytes(p), work = td_mve_depth(w) * w->out_channels;
    pixel at = {0, 0, 0};
    for (uint32_t left = w->batch * w->y.outputs * w->x.outputs, count; left; left -= count) {
        const int8_t *patches = scratch;
        count = td_smaller(p->chunk, in_place ? w->x.outputs - at.x : left);
        if (in_place) {
            const uint32_t row = at.batch * w->y.size + (uint32_t)td_mve_origin(&w->y, at.y);
            const uint32_t first = row * w->x.size + (uint32_t)td_mve_origin(&w->x, at.x);
            patches = in + first * w->in_channels * p->rescale.width;
            advance(w, &at, count);
        } else {
            gather(p, in, &at, count, scratch, stride);
        }
        compute(context, patches, count, out);
        out += count * w->out_channels * p->rescale.width;
        if (!td_spend(call, count * work)) return TD_STOPPED;
    }
    return TD_OK;
}

bool td_mve_chunks_fit(const td_call *call)
{
    const td_mve_convolution *p = call->params;
    const uint32_t width = p->rescale.width;
    return (width == 1 || width == 2) && p->chunk >= 1 && p->chunk <= TD_MVE_SUMS &&
           td_mve_window_fits(call, &p->window, width) && td_mve_depth(&p->window) <= MAX_DEPTH;
}

bool td_mve_convolution_fits(const td_call *call)
{
    const td_mve_convolution *p = call->params;
    if (!td_has(call, 3, call->output_count == 2 ? 2 : 1, sizeof *p) || !td_mve_chunks_fit(call))
        return false;
    return reads_in_place(&p->window) ||
           (call->output_count == 2 && td_holds(&call->outputs[1], td_times(p->chunk, patch_bytes(p)), 1));
}
