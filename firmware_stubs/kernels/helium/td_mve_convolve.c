/* Convolution with its rescale and clamp, a chunk of output pixels at a time.
 *
 * Inputs: the tensor, weights in td_mve_dot.h's layout, scales. The input's zero point is folded into the biases.
 * Windows that lie whole and in one piece in the input are read there; others are gathered in scratch. */
#include "td_mve_dot.h"

typedef struct {
    td_mve_window window;
    td_mve_rescale rescale;
    uint32_t width; /* bytes of an input element */
    uint32_t chunk;
} parameters;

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

static uint32_t depth_of(const td_mve_window *window)
{
    return td_times(td_times(window->y.kernel, window->x.kernel), window->in_channels);
}

static uint32_t patch_bytes(const parameters *p)
{
    return (depth_of(&p->window) * p->width + 3) & ~3u;
}

static bool stays_inside(const td_mve_axis *axis)
{
    return axis->pad <= 0 && (uint32_t)td_mve_origin(axis, axis->outputs - 1) + axis->kernel <= axis->size;
}

static bool reads_in_place(const td_mve_window *window)
{
    return window->y.kernel == 1 && window->x.dilation == 1 && stays_inside(&window->y) && stays_inside(&window->x);
}

TD_MVE_INLINE void copy_short(int8_t *to, const int8_t *from, level inner, mve_pred16_t lanes)
{
    do {
        vstrbq_p_s8(to, vldrbq_z_s8(from, lanes), lanes);
        to += inner.to_stride;
        from += inner.from_stride;
    } while (--inner.count);
}

TD_MVE_INLINE void copy_long(int8_t *to, const int8_t *from, level inner, uint32_t bytes)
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
__attribute__((noinline)) static void copy_runs(int8_t *to, const int8_t *from, uint32_t bytes, const level levels[2])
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

static void fill(int8_t *to, int32_t value, uint32_t bytes)
{
    for (int32_t left = (int32_t)bytes; left > 0; left -= 16, to += 16) {
        vstrbq_p_s8(to, vdupq_n_s8((int8_t)value), vctp8q((uint32_t)left));
    }
}

/* Gathers the patches of up to `wanted` pixels of a row that are all clipped alike. Gives their number. */
TD_MVE_INLINE uint32_t gather_run(const parameters *p, const int8_t *in, pixel at, uint32_t wanted, int8_t *patches,
                                  uint32_t stride)
{
    const td_mve_window *w = &p->window;
    const td_mve_span rows = td_mve_taps(&w->y, at.y);
    const td_mve_span columns = td_mve_taps(&w->x, at.x);
    const uint32_t tap = w->in_channels * p->width;
    const uint32_t count = td_mve_alike(&w->x, columns, wanted);
    if (columns.count != w->x.kernel || rows.count != w->y.kernel) {
        fill(patches, w->pad_value, count * stride);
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
TD_MVE_INLINE void advance(const td_mve_window *window, pixel *at, uint32_t count)
{
    at->x += count;
    if (at->x < window->x.outputs) return;
    at->x = 0;
    if (++at->y < window->y.outputs) return;
    at->y = 0;
    at->batch++;
}

static void gather(const parameters *p, const int8_t *in, pixel *at, uint32_t count, int8_t *patches, uint32_t stride)
{
    while (count) {
        uint32_t done = gather_run(p, in, *at, td_mve_min(count, p->window.x.outputs - at->x), patches, stride);
        advance(&p->window, at, done);
        patches += done * stride;
        count -= done;
    }
}

typedef struct {
    td_mve_dot dot;
    td_mve_column column;
    td_mve_column_writers writers;
    const int8_t *weights;
    const td_mve_scales *scales;
    uint32_t channels;
    int32_t sums[TD_MVE_CHANNELS];
} multiplier;

__attribute__((noinline)) static void multiply(multiplier *m, const int8_t *patches, uint32_t count, int8_t *out)
{
    const uint32_t paired = count & ~1u;
    if (paired) {
        const int8_t *weights = m->weights;
        const td_mve_scales *scales = m->scales;
        int8_t *block = out;
        m->dot.count = paired / 2;
        m->column.pixels = paired;
        for (uint32_t more = (m->channels - 1) / TD_MVE_BLOCK; more; more--) {
            td_mve_dot_column(&m->dot, patches, weights, m->sums);
            m->writers.full(&m->column, scales, m->sums, block);
            weights += 2 * m->dot.group_bytes;
            scales += m->column.rescale.per_channel;
            block += TD_MVE_BLOCK * m->column.rescale.width;
        }
        td_mve_dot_column(&m->dot, patches, weights, m->sums);
        m->writers.last(&m->column, scales, m->sums, block);
    }
    if (count & 1) {
        td_mve_dot_row(&m->dot, patches + paired * m->dot.stride, m->weights, &m->column.rescale, m->scales, m->sums,
                       out + paired * m->column.stride, m->channels);
    }
}

static td_status run(const td_call *call)
{
    const parameters *p = call->params;
    const td_mve_window *w = &p->window;
    const int8_t *in = td_in(call, 0);
    int8_t *out = td_out(call, 0);
    const bool in_place = reads_in_place(w);
    int8_t *scratch = in_place ? 0 : td_out(call, 1);
    const uint32_t depth = depth_of(w);
    const uint32_t in_pixel = w->in_channels * p->width;
    multiplier m;
    td_mve_open_dot(&m.dot, depth, p->width);
    m.dot.stride = in_place ? w->x.stride * in_pixel : patch_bytes(p);
    m.writers = td_mve_open_column(&m.column, &p->rescale, w->out_channels);
    m.column.stride = w->out_channels * p->rescale.width;
    m.weights = td_in(call, 1);
    m.scales = td_in(call, 2);
    m.channels = w->out_channels;

    pixel at = {0, 0, 0};
    for (uint32_t left = w->batch * w->y.outputs * w->x.outputs; left;) {
        uint32_t count = td_mve_min(p->chunk, in_place ? w->x.outputs - at.x : left);
        const int8_t *patches = scratch;
        if (in_place) {
            uint32_t row = at.batch * w->y.size + (uint32_t)td_mve_origin(&w->y, at.y);
            patches = in + (row * w->x.size + (uint32_t)td_mve_origin(&w->x, at.x)) * in_pixel;
            advance(w, &at, count);
        } else {
            gather(p, in, &at, count, scratch, m.dot.stride);
        }
        multiply(&m, patches, count, out);
        out += count * m.column.stride;
        left -= count;
        if (!td_spend(call, count * depth * w->out_channels)) return TD_STOPPED;
    }
    return TD_OK;
}

static bool verify(const td_call *call)
{
    const parameters *p = call->params;
    if (!td_has(call, 3, 1, sizeof *p) && !td_has(call, 3, 2, sizeof *p)) return false;
    const td_mve_window *w = &p->window;
    return (p->width == 1 || p->width == 2) && p->chunk >= 1 && p->chunk <= TD_MVE_SUMS &&
           td_mve_rescale_fits(&p->rescale, &call->inputs[2], w->out_channels) &&
           td_mve_window_fits(call, w, p->width, p->rescale.width) &&
           td_holds(&call->inputs[1],
                    td_times(2 * td_mve_divide_up(w->out_channels, TD_MVE_BLOCK), td_mve_group_bytes(depth_of(w), p->width)), 1) &&
           (reads_in_place(w) ||
            (call->output_count == 2 && td_holds(&call->outputs[1], td_times(p->chunk, patch_bytes(p)), 1)));
}

const td_kernel td_kernel_helium_convolve = {verify, run};
