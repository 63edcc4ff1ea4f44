/* int8 depthwise convolution with its rescale and clamp, by dot products.
 *
 * Helium has no multiply-accumulate from lane to lane, but it has one across a vector. So a strip of up to
 * four input rows is first transposed into words that each hold one column of one channel. VLD4 then gives
 * four channels a vector each, a patch of 4 x 4 taps, and one VMLADAVA does all 16. A larger kernel is cut
 * into patches. One that is cut into strips of three rows may use the fourth for the next output row too.
 *
 * Inputs: the tensor, weights, scales. A block's weights are its eight biases, then, for each strip, the even
 * channels' patches from left to right, then the odd channels'. Scratch holds a tile's transposed columns. */
#include "td_mve_rescale.h"

#define PATCH 4
#define COLUMN_WORDS 4 /* of the even or the odd channels */
#define PATCH_BYTES (PATCH * PATCH * COLUMN_WORDS)

typedef struct {
    td_mve_window window;
    td_mve_rescale rescale;
    uint32_t strip_rows; /* 3 or 4 */
    uint32_t tile;       /* output pixels of a row that are computed together */
} parameters;

/* The rows of a strip. One outside the tensor points to padding, and does not move. */
typedef struct {
    const int8_t *start[PATCH];
    uint32_t step[PATCH]; /* bytes from a column to the next */
    uint32_t mask[PATCH]; /* all ones inside the tensor */
} strip;

typedef enum { LOAD_WHOLE, LOAD_SOME, LOAD_REPEATED } load_kind;

typedef struct {
    const parameters *p;
    const int8_t *image;
    uint32_t strips;
    uint32_t patches; /* of a strip */
    uint32_t rows;    /* of the output, 1 or 2 */
    uint32_t y;
    td_mve_span columns;
    int32_t *planes[2]; /* the even and the odd channels' transposed columns */
    td_mve_column column;
    td_mve_column_writers writers;
    strip strip;
    int8_t padding[TD_MVE_BLOCK];
    int32_t sums[TD_MVE_CHANNELS];
} tile;

static bool pairs_rows(const parameters *p)
{
    return p->strip_rows < PATCH && p->window.y.stride == p->window.y.dilation;
}

/* The columns that a tile's patches span. */
static uint32_t plane_columns(const parameters *p)
{
    return (p->tile - 1) * p->window.x.stride + PATCH * td_mve_divide_up(p->window.x.kernel, PATCH);
}

static uint32_t block_bytes(const parameters *p)
{
    uint32_t strips = td_mve_divide_up(p->window.y.kernel, p->strip_rows);
    uint32_t patches = td_mve_divide_up(p->window.x.kernel, PATCH);
    return td_times(td_times4(strips, patches, 2, PATCH_BYTES) / 32 + 1, 32);
}

static void find_strip(tile *t, uint32_t index)
{
    const td_mve_window *w = &t->p->window;
    uint32_t y = (uint32_t)td_mve_origin(&w->y, t->y) + index * t->p->strip_rows * w->y.dilation;
    for (int row = 0; row < PATCH; row++, y += w->y.dilation) {
        uint32_t mask = y < w->y.size ? UINT32_MAX : 0;
        t->strip.start[row] =
            mask ? t->image + (y * w->x.size + t->columns.first) * w->in_channels : t->padding;
        t->strip.step[row] = mask & (w->x.dilation * w->in_channels);
        t->strip.mask[row] = mask;
    }
}

static TD_INLINE uint16x8_t load(const int8_t *from, mve_pred16_t lanes, uint16x8_t offsets, load_kind kind)
{
    const uint8_t *bytes = (const uint8_t *)from;
    if (kind == LOAD_REPEATED) return vldrbq_gather_offset_z_u16(bytes, offsets, lanes);
    return kind == LOAD_SOME ? vldrbq_z_u16(bytes, lanes) : vldrbq_u16(bytes);
}

static TD_INLINE void transpose(const tile *t, uint32_t channel, mve_pred16_t lanes, uint16x8_t offsets,
                                load_kind kind, uint32_t rows)
{
    const strip *s = &t->strip;
    const int8_t *a = s->start[0] + (channel & s->mask[0]), *b = s->start[1] + (channel & s->mask[1]);
    const int8_t *c = s->start[2] + (channel & s->mask[2]), *d = s->start[3] + (channel & s->mask[3]);
    const uint32_t a_step = s->step[0], b_step = s->step[1], c_step = s->step[2], d_step = s->step[3];
    uint32_t *even = (uint32_t *)t->planes[0] + COLUMN_WORDS * t->columns.skip;
    uint32_t *odd = (uint32_t *)t->planes[1] + COLUMN_WORDS * t->columns.skip;
    for (uint32_t left = t->columns.count; left; left--) {
        uint16x8_t upper = vsliq_n_u16(load(a, lanes, offsets, kind), load(b, lanes, offsets, kind), 8);
        uint16x8_t lower = load(c, lanes, offsets, kind);
        if (rows == PATCH) lower = vsliq_n_u16(lower, load(d, lanes, offsets, kind), 8);
        vstrwq_u32(even, vsliq_n_u32(vreinterpretq_u32_u16(upper), vreinterpretq_u32_u16(lower), 16));
        vstrwq_u32(odd, vsriq_n_u32(vreinterpretq_u32_u16(lower), vreinterpretq_u32_u16(upper), 16));
        a += a_step, b += b_step, c += c_step, d += d_step;
        even += COLUMN_WORDS, odd += COLUMN_WORDS;
    }
}

static TD_APART void transpose_three(const tile *t, uint32_t channel)
{
    transpose(t, channel, 0, vdupq_n_u16(0), LOAD_WHOLE, PATCH - 1);
}

static TD_APART void transpose_four(const tile *t, uint32_t channel)
{
    transpose(t, channel, 0, vdupq_n_u16(0), LOAD_WHOLE, PATCH);
}

/* For the last few channels, and for a depth multiplier, which gives several of them the same input. */
static TD_APART void transpose_any(const tile *t, uint32_t channel)
{
    const td_mve_window *w = &t->p->window;
    const mve_pred16_t lanes = vctp16q(w->out_channels - channel);
    const uint32_t multiplier = w->out_channels / w->in_channels;
    if (multiplier == 1) {
        transpose(t, channel, lanes, vdupq_n_u16(0), LOAD_SOME, PATCH);
        return;
    }
    uint16_t offsets[TD_MVE_BLOCK];
    for (uint32_t lane = 0; lane < TD_MVE_BLOCK; lane++) {
        offsets[lane] = (uint16_t)((channel % multiplier + lane) / multiplier);
    }
    transpose(t, channel / multiplier, lanes, vldrhq_u16(offsets), LOAD_REPEATED, PATCH);
}

/* Adds one patch of four channels to `start`, for each pixel. In assembly, because compilers move the
 * four sums one by one. */
#define ACCUMULATE(start, ...)                                                                               \
    __asm__ volatile("dls lr, %[pixels]\n"                                                                   \
                     "1: vld40.32 {q0, q1, q2, q3}, [%[columns]]\n"                                          \
                     "vld41.32 {q0, q1, q2, q3}, [%[columns]]\n"                                             \
                     "vld42.32 {q0, q1, q2, q3}, [%[columns]]\n"                                             \
                     "vld43.32 {q0, q1, q2, q3}, [%[columns]]\n"                                             \
                     "ldm %[" start "], {r0, r2, r4, r8}\n"                                                  \
                     "vmladava.s8 r0, q0, %q[a]\n"                                                           \
                     "vmladava.s8 r2, q1, %q[b]\n"                                                           \
                     "add %[columns], %[step]\n"                                                             \
                     "vmladava.s8 r4, q2, %q[c]\n"                                                           \
                     "vmladava.s8 r8, q3, %q[d]\n"                                                           \
                     "stm %[sums]!, {r0, r2, r4, r8}\n"                                                      \
                     "le lr, 1b\n"                                                                           \
                     : [columns] "+&r"(columns), [sums] "+&r"(sums)                                          \
                     : [pixels] "r"(pixels), [step] "r"(step), [a] "w"(taps.val[0]), [b] "w"(taps.val[1]),   \
                       [c] "w"(taps.val[2]), [d] "w"(taps.val[3])__VA_ARGS__                                 \
                     : "r0", "r2", "r4", "r8", "lr", "q0", "q1", "q2", "q3", "memory")

/* Starts from the biases if there are any, else from the sums so far. */
static TD_INLINE void accumulate(int32_t *sums, const int32_t *columns, uint32_t step, uint32_t pixels,
                                 int32x4x4_t taps, const int32_t *biases, bool first)
{
    if (first) {
        ACCUMULATE("biases", , [biases] "r"(biases));
    } else {
        ACCUMULATE("sums", );
    }
}

static TD_INLINE void apply_patch(tile *t, int32_t *sums, const int32_t *columns, const int32_t *weights,
                                  const int32_t *biases, bool first)
{
    const uint32_t pixels = t->column.pixels;
    const uint32_t step = t->p->window.x.stride * COLUMN_WORDS * sizeof *columns;
    int32x4x4_t taps = {
        {vldrwq_s32(weights), vldrwq_s32(weights + 4), vldrwq_s32(weights + 8), vldrwq_s32(weights + 12)}};
    accumulate(sums, columns, step, pixels, taps, biases, first);
    if (t->rows == 2) {
        /* The next output row has the same taps one row lower. */
        const int32x4x4_t lower = {{vshlq_n_s32(taps.val[0], 8), vshlq_n_s32(taps.val[1], 8),
                                    vshlq_n_s32(taps.val[2], 8), vshlq_n_s32(taps.val[3], 8)}};
        accumulate(sums + TD_MVE_BLOCK * pixels, columns, step, pixels, lower, biases, first);
    }
}

/* Gives the weights that follow the strip's. `biases` is null after the first strip. */
static TD_INLINE const int32_t *apply_strip(tile *t, const int32_t *weights, const int32_t *biases,
                                            uint32_t patches)
{
    for (uint32_t half = 0; half < 2; half++) {
        int32_t *sums = t->sums + half * COLUMN_WORDS * t->column.pixels;
        const int32_t *columns = t->planes[half];
        uint32_t patch = 0;
        if (biases) {
            apply_patch(t, sums, columns, weights, biases + half * COLUMN_WORDS, true);
            patch++;
        }
        for (; patch < patches; patch++) {
            apply_patch(t, sums, columns + patch * PATCH * COLUMN_WORDS, weights + patch * PATCH_BYTES / 4, 0,
                        false);
        }
        weights += patches * PATCH_BYTES / 4;
    }
    return weights;
}

static TD_APART const int32_t *apply_any_kernel(tile *t, const int32_t *biases, uint32_t channel,
                                                void (*transposer)(const tile *, uint32_t))
{
    const int32_t *weights = biases + TD_MVE_BLOCK;
    for (uint32_t index = 0; index < t->strips; index++, biases = 0) {
        if (t->strips > 1) find_strip(t, index);
        transposer(t, channel);
        weights = apply_strip(t, weights, biases, t->patches);
    }
    return weights;
}

static TD_APART void compute_tile(tile *t, const int32_t *weights, const td_mve_scales *scales, int8_t *out)
{
    const td_mve_window *w = &t->p->window;
    const uint32_t channels = w->out_channels;
    const bool one_patch = t->strips == 1 && t->patches == 1;
    void (*transposer)(const tile *, uint32_t) = transpose_any;
    td_mve_column_writer *writer = t->writers.full;
    if (channels == w->in_channels) {
        transposer = t->p->strip_rows + t->rows > PATCH ? transpose_four : transpose_three;
    }
    find_strip(t, 0);
    for (uint32_t channel = 0; channel < channels; channel += TD_MVE_BLOCK) {
        if (channels - channel < TD_MVE_BLOCK) {
            transposer = transpose_any;
            writer = t->writers.last;
        }
        if (one_patch) {
            transposer(t, channel);
            apply_patch(t, t->sums, t->planes[0], weights + TD_MVE_BLOCK, weights, true);
            apply_patch(t, t->sums + COLUMN_WORDS * t->column.pixels, t->planes[1],
                        weights + TD_MVE_BLOCK + PATCH_BYTES / 4, weights + COLUMN_WORDS, true);
            weights += TD_MVE_BLOCK + 2 * PATCH_BYTES / 4;
        } else {
            weights = apply_any_kernel(t, weights, channel, transposer);
        }
        writer(&t->column, scales, t->sums, out + channel);
        if (t->rows == 2) {
            writer(&t->column, scales, t->sums + TD_MVE_BLOCK * t->column.pixels,
                   out + channel + w->x.outputs * channels);
        }
        scales += t->column.rescale.per_channel;
    }
}

/* Every block and strip has its padding in the same columns, so it is written once. */
static void pad_columns(const tile *t, uint32_t from, uint32_t to)
{
    const int32x4_t padding = vreinterpretq_s32_s8(vdupq_n_s8(t->padding[0]));
    for (; from < to; from++) {
        vstrwq_s32(t->planes[0] + COLUMN_WORDS * from, padding);
        vstrwq_s32(t->planes[1] + COLUMN_WORDS * from, padding);
    }
}

/* Outputs that are a dilation apart share their columns, so each such phase is an undilated convolution. */
static void compute_rows(const td_call *call, tile *t, int8_t *out)
{
    const td_mve_axis *axis = &t->p->window.x;
    for (uint32_t phase = 0; phase < td_smaller(axis->dilation, axis->outputs); phase++) {
        uint32_t x = phase;
        for (uint32_t left = td_mve_divide_up(axis->outputs - phase, axis->dilation); left;
             left -= t->column.pixels) {
            t->column.pixels = td_smaller(left, t->p->tile);
            const uint32_t columns = (t->column.pixels - 1) * axis->stride + axis->kernel;
            t->columns = td_mve_clip(axis, td_mve_origin(axis, x), columns);
            pad_columns(t, 0, t->columns.skip);
            pad_columns(t, t->columns.skip + t->columns.count, columns);
            compute_tile(t, td_in(call, 1), td_in(call, 2), out + x * t->p->window.out_channels);
            x += t->column.pixels * axis->dilation;
        }
    }
}

static td_status run(const td_call *call)
{
    const parameters *p = call->params;
    const td_mve_window *w = &p->window;
    const uint32_t row_bytes = w->x.outputs * w->out_channels;
    int8_t *out = td_out(call, 0);
    tile t;
    t.p = p;
    t.image = td_in(call, 0);
    t.strips = td_mve_divide_up(w->y.kernel, p->strip_rows);
    t.patches = td_mve_divide_up(w->x.kernel, PATCH);
    t.planes[0] = td_out(call, 1);
    t.planes[1] = t.planes[0] + COLUMN_WORDS * plane_columns(p);
    t.writers = td_mve_open_column(&t.column, &p->rescale, w->out_channels);
    t.column.stride = w->x.dilation * w->out_channels;
    vstrbq_s16(t.padding, vdupq_n_s16((int16_t)w->pad_value));
    for (uint32_t image = 0; image < w->batch; image++, t.image += w->y.size * w->x.size * w->in_channels) {
        for (t.y = 0; t.y < w->y.outputs; t.y += t.rows, out += t.rows * row_bytes) {
            t.rows = pairs_rows(p) ? td_smaller(2, w->y.outputs - t.y) : 1;
            compute_rows(call, &t, out);
            if (!td_spend(call, t.rows * row_bytes * w->y.kernel * w->x.kernel)) return TD_STOPPED;
        }
    }
    return TD_OK;
}

static bool verify(const td_call *call)
{
    const parameters *p = call->params;
    if (!td_has(call, 3, 2, sizeof *p)) return false;
    const td_mve_window *w = &p->window;
    return p->rescale.width == 1 && td_mve_window_fits(call, w, 1) && w->out_channels % w->in_channels == 0 &&
           td_mve_rescale_fits(&p->rescale, &call->inputs[2], w->out_channels) &&
           (p->strip_rows == PATCH - 1 || p->strip_rows == PATCH) && p->tile >= 1 &&
           p->tile <= w->x.outputs && p->tile <= TD_MVE_SUMS / (pairs_rows(p) ? 2 : 1) &&
           td_holds(&call->inputs[1],
                    td_times(td_mve_divide_up(w->out_channels, TD_MVE_BLOCK), block_bytes(p)), 1) &&
           td_holds(&call->outputs[1], td_times(plane_columns(p), 2 * COLUMN_WORDS), 4);
}

const td_kernel td_kernel_helium_depthwise = {verify, run};
