/* Depthwise convolution with a kernel of up to 4 x 4, as td_mve_tiles.h describes.
 *
 * A plane holds, for each column and then each channel, a word of four input rows. A patch is four columns.
 * A kernel of up to three rows leaves the fourth for the tile's second output row. */
#include "td_mve_tiles.h"

#define SIDE 4
#define COLUMN_WORDS 4

/* The four input rows. One outside the tensor points to padding, and does not move. */
typedef struct {
    const int8_t *start[SIDE];
    uint32_t step[SIDE]; /* bytes from a column to the next */
    uint32_t mask[SIDE]; /* all ones inside the tensor */
    int8_t padding[TD_MVE_BLOCK];
} strip;

typedef void transposer(const td_mve_tile *tile, const strip *rows, uint32_t channel);

static uint32_t plane_words(const td_mve_depthwise *p)
{
    return COLUMN_WORDS * ((p->columns - 1) * p->window.x.stride + SIDE);
}

static void find_strip(const td_mve_tile *tile, strip *rows)
{
    const td_mve_window *w = &tile->p->window;
    uint32_t y = (uint32_t)td_mve_origin(&w->y, tile->y);
    vstrbq_s16(rows->padding, vdupq_n_s16((int16_t)w->pad_value));
    for (int row = 0; row < SIDE; row++, y += w->y.dilation) {
        const bool inside = y < w->y.size;
        rows->start[row] =
            inside ? tile->image + (y * w->x.size + tile->inside.first) * w->in_channels : rows->padding;
        rows->step[row] = inside ? w->x.dilation * w->in_channels : 0;
        rows->mask[row] = inside ? UINT32_MAX : 0;
    }
}

static TD_INLINE void transpose(const td_mve_tile *tile, const strip *rows, uint32_t channel,
                                td_mve_source_kind kind, uint32_t height)
{
    const td_mve_source source = td_mve_find_source(&tile->p->window, channel, kind);
    const int8_t *a = rows->start[0] + (source.channel & rows->mask[0]);
    const int8_t *b = rows->start[1] + (source.channel & rows->mask[1]);
    const int8_t *c = rows->start[2] + (source.channel & rows->mask[2]);
    const int8_t *d = rows->start[3] + (source.channel & rows->mask[3]);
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
    static TD_APART void name(const td_mve_tile *tile, const strip *rows, uint32_t channel)                  \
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

static void compute(td_mve_tile *tile, int8_t *out)
{
    const td_mve_window *w = &tile->p->window;
    const uint32_t channels = w->out_channels, step = w->x.stride * COLUMN_WORDS * sizeof(uint32_t);
    const int32_t *block = tile->weights;
    const td_mve_scales *scales = tile->scales;
    transposer *whole = w->y.kernel + tile->rows > SIDE ? transpose_four : transpose_three,
               *last = transpose_some;
    if (channels != w->in_channels) whole = last = transpose_repeated;
    strip rows;
    find_strip(tile, &rows);
    /* Every block has its padding in the same columns, so it is written once. */
    td_mve_pad_planes(tile, 0, COLUMN_WORDS * tile->inside.skip);
    td_mve_pad_planes(tile, COLUMN_WORDS * (tile->inside.skip + tile->inside.count),
                      COLUMN_WORDS * tile->reach);
    for (uint32_t channel = 0; channel < channels; channel += TD_MVE_BLOCK) {
        (channels - channel < TD_MVE_BLOCK ? last : whole)(tile, &rows, channel);
        sum_half(tile, block, 0, step);
        sum_half(tile, block, 1, step);
        td_mve_write_tile(tile, scales, out, channel);
        block += TD_MVE_BLOCK + 2 * TD_MVE_PATCH_WORDS;
        scales += tile->column.rescale.per_channel;
    }
}

static td_status run(const td_call *call)
{
    return td_mve_each_tile(call, plane_words(call->params), compute);
}

static bool verify(const td_call *call)
{
    const td_mve_depthwise *p = call->params;
    return td_mve_depthwise_fits(call) && p->window.x.kernel <= SIDE &&
           td_mve_patches_fit(call, 1, plane_words(p));
}

const td_kernel td_kernel_helium_depthwise_small = {verify, run};
