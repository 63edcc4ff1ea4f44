/* Depthwise convolution with a kernel of up to 4 x 4, as td_mve_tiles.h describes.
 *
 * A plane holds, for each column and then each channel, a word of four input rows. A patch is four columns.
 * A kernel of up to three rows leaves the fourth for the tile's second output row. */
#include "td_mve_sweep.h"

#define SIDE 4
#define COLUMN_WORDS 4
#define BLOCK_WORDS (TD_MVE_BLOCK + 2 * TD_MVE_PATCH_WORDS)

typedef void transposer(const td_mve_tile *tile, const td_mve_sweep *rows, uint32_t channel);

static uint32_t plane_words(const td_mve_depthwise *p)
{
    return COLUMN_WORDS * ((p->columns - 1) * p->window.x.stride + SIDE);
}

/* The four input rows. One outside the tensor points to `padding`, and does not move. */
static TD_INLINE void find_rows(const td_mve_tile *tile, td_mve_sweep *rows, const int8_t *padding)
{
    const td_mve_window *w = &tile->p->window;
    const uint32x4_t y =
        vaddq_n_u32(vmulq_n_u32(vidupq_n_u32(0, 1), w->y.dilation), (uint32_t)td_mve_origin(&w->y, tile->y));
    const mve_pred16_t inside = vcmphiq_u32(vdupq_n_u32(w->y.size), y);
    const uint32_t first = (uint32_t)(uintptr_t)tile->image + tile->inside.first * w->in_channels;
    const uint32x4_t starts = vaddq_n_u32(vmulq_n_u32(y, w->x.size * w->in_channels), first);
    const uint32x4_t none = vdupq_n_u32(0);
    vstrwq_u32(rows->start, vpselq_u32(starts, vdupq_n_u32((uint32_t)(uintptr_t)padding), inside));
    vstrwq_u32(rows->step, vpselq_u32(vdupq_n_u32(w->x.dilation * w->in_channels), none, inside));
    vstrwq_u32(rows->advance, vpselq_u32(vdupq_n_u32(TD_MVE_BLOCK), none, inside));
}

static TD_INLINE const int8_t *row_start(const td_mve_sweep *rows, uint32_t row, uint32_t channel)
{
    return (const int8_t *)(uintptr_t)(rows->start[row] + rows->advance[row] / TD_MVE_BLOCK * channel);
}

static TD_INLINE void transpose(const td_mve_tile *tile, const td_mve_sweep *rows, uint32_t channel,
                                td_mve_source_kind kind, uint32_t height)
{
    const td_mve_source source = td_mve_find_source(&tile->p->window, channel, kind);
    const int8_t *a = row_start(rows, 0, source.channel);
    const int8_t *b = row_start(rows, 1, source.channel);
    const int8_t *c = row_start(rows, 2, source.channel);
    const int8_t *d = row_start(rows, 3, source.channel);
    const uint32_t a_step = rows->step[0], b_step = rows->step[1], c_step = rows->step[2],
                   d_step = rows->step[3];
    uint32_t *even = tile->planes[0] + COLUMN_WORDS * tile->inside.skip;
    uint32_t *odd = tile->planes[1] + COLUMN_WORDS * tile->inside.skip;
    for (uint32_t left = tile->inside.count; left; left--, even += COLUMN_WORDS, odd += COLUMN_WORDS) {
        uint16x8_t upper = vsliq_n_u16(td_mve_read(&source, a, kind), td_mve_read(&source, b, kind), 8);
        uint16x8_t lower = td_mve_read(&source, c, kind);
        if (height == SIDE) lower = vsliq_n_u16(lower, td_mve_read(&source, d, kind), 8);
        vstrwq_u32(even, vsliq_n_u32(vreinterpretq_u32_u16(upper), vreinterpretq_u32_u16(lower), 16));
        vstrwq_u32(odd, vsriq_n_u32(vreinterpretq_u32_u16(lower), vreinterpretq_u32_u16(upper), 16));
        a += a_step, b += b_step, c += c_step, d += d_step;
    }
}

#define TRANSPOSER(name, kind, height)                                                                       \
    static TD_APART void name(const td_mve_tile *tile, const td_mve_sweep *rows, uint32_t channel)           \
    {                                                                                                        \
        transpose(tile, rows, channel, kind, height);                                                        \
    }

TRANSPOSER(transpose_three, TD_MVE_WHOLE, SIDE - 1)
TRANSPOSER(transpose_four, TD_MVE_WHOLE, SIDE)
TRANSPOSER(transpose_some, TD_MVE_SOME, SIDE)
TRANSPOSER(transpose_repeated, TD_MVE_REPEATED, SIDE)

static TD_INLINE void sum_row(int32_t *sums, const uint32_t *patch, uint32_t step, uint32_t pixels,
                              int32x4x4_t taps, const int32_t *biases)
{
    TD_MVE_ACCUMULATE(32, biases, , [biases] "r"(biases));
}

static TD_INLINE void sum_half(td_mve_tile *tile, const int32_t *block, uint32_t half, uint32_t step)
{
    const uint32_t pixels = tile->column.pixels;
    const int32_t *biases = block + 4 * half;
    int32_t *sums = tile->sums + 4 * half * pixels;
    const int32x4x4_t taps = td_mve_load_patch(block + TD_MVE_BLOCK + half * TD_MVE_PATCH_WORDS);
    sum_row(sums, tile->planes[half], step, pixels, taps, biases);
    if (tile->rows == 2) {
        /* The next output row has the same taps one row lower. */
        const int32x4x4_t lower = {{vshlq_n_s32(taps.val[0], 8), vshlq_n_s32(taps.val[1], 8),
                                    vshlq_n_s32(taps.val[2], 8), vshlq_n_s32(taps.val[3], 8)}};
        sum_row(sums + TD_MVE_BLOCK * pixels, tile->planes[half], step, pixels, lower, biases);
    }
}

/* Any blocks, from the one that starts at channel `first`. */
static TD_APART void compute_blocks(td_mve_tile *tile, const td_mve_sweep *rows, int8_t *out, uint32_t first)
{
    const td_mve_window *w = &tile->p->window;
    const uint32_t channels = w->out_channels, step = w->x.stride * COLUMN_WORDS * sizeof(uint32_t);
    const int32_t *block = tile->weights + first / TD_MVE_BLOCK * BLOCK_WORDS;
    const td_mve_scales *scales = tile->scales + first / TD_MVE_BLOCK * tile->column.rescale.per_channel;
    transposer *whole = w->y.kernel + tile->rows > SIDE ? transpose_four : transpose_three,
               *last = transpose_some;
    if (channels != w->in_channels) whole = last = transpose_repeated;
    for (uint32_t channel = first; channel < channels; channel += TD_MVE_BLOCK) {
        (channels - channel < TD_MVE_BLOCK ? last : whole)(tile, rows, channel);
        sum_half(tile, block, 0, step);
        sum_half(tile, block, 1, step);
        td_mve_write_tile(tile, scales, out, channel);
        block += BLOCK_WORDS;
        scales += tile->column.rescale.per_channel;
    }
}

/* What stays the same from tile to tile. */
typedef struct {
    td_mve_sweep sweep;
    uint32_t swept; /* the channels that td_mve_sweep.h takes */
    int8_t padding[TD_MVE_BLOCK];
} sweeper;

static TD_INLINE void pad_columns(const td_mve_tile *tile, uint32_t from, uint32_t to)
{
    const uint32x4_t padding = vreinterpretq_u32_s8(vdupq_n_s8((int8_t)tile->p->window.pad_value));
    for (; from < to; from++) {
        vstrwq_u32(tile->planes[0] + COLUMN_WORDS * from, padding);
        vstrwq_u32(tile->planes[1] + COLUMN_WORDS * from, padding);
    }
}

static void compute(td_mve_tile *tile, int8_t *out)
{
    sweeper *s = tile->context;
    td_mve_sweep *sweep = &s->sweep;
    const td_mve_span inside = tile->inside;
    /* Every block has its padding in the same columns, so it is written once. */
    pad_columns(tile, 0, inside.skip);
    pad_columns(tile, inside.skip + inside.count, tile->reach);
    if (s->swept) {
        find_rows(tile, sweep, s->padding);
        sweep->even = tile->planes[0];
        sweep->odd = tile->planes[1];
        sweep->inside[0] = tile->planes[0] + COLUMN_WORDS * inside.skip;
        sweep->inside[1] = tile->planes[1] + COLUMN_WORDS * inside.skip;
        sweep->columns = inside.count;
        sweep->pixels = tile->column.pixels;
        sweep->sums = tile->sums;
        sweep->scales = tile->scales;
        sweep->out = out;
        sweep->blocks = s->swept / TD_MVE_BLOCK;
        td_mve_sweeps[tile->column.rescale.rounding][tile->rows - 1](sweep, tile->weights);
    }
    if (s->swept < tile->p->window.out_channels) {
        find_rows(tile, sweep, s->padding);
        compute_blocks(tile, sweep, out, s->swept);
    }
}

static td_status run(const td_call *call)
{
    const td_mve_depthwise *p = call->params;
    const td_mve_window *w = &p->window;
    const bool can_sweep = w->y.kernel < SIDE && w->in_channels == w->out_channels &&
                           p->rescale.rounding <= TD_MVE_SINGLE && td_mve_is_saturation(&p->rescale);
    sweeper s;
    s.swept = can_sweep ? w->out_channels / TD_MVE_BLOCK * TD_MVE_BLOCK : 0;
    s.sweep.patch_step = w->x.stride * COLUMN_WORDS * sizeof(uint32_t);
    s.sweep.scales_step = p->rescale.per_channel * sizeof(td_mve_scales);
    s.sweep.pixel_step = w->x.dilation * w->out_channels;
    s.sweep.row_step = w->x.outputs * w->out_channels;
    s.sweep.zero_point = p->rescale.zero_point;
    vstrbq_s16(s.padding, vdupq_n_s16((int16_t)w->pad_value));
    return td_mve_each_tile(call, plane_words(p), compute, &s);
}

static bool verify(const td_call *call)
{
    const td_mve_depthwise *p = call->params;
    return td_mve_depthwise_fits(call) && p->window.x.kernel <= SIDE &&
           td_mve_patches_fit(call, 1, plane_words(p));
}

const td_kernel td_kernel_helium_depthwise_small = {verify, run};
