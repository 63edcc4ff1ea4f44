/* Depthwise convolution with a kernel of any size, as td_mve_tiles.h describes.
 *
 * A plane holds, for each column and then each input row of the tile, a word of four channels. A window is
 * then one run of words, and a patch is 16 of them. With two output rows, the weights skip one word a column.
 */
#include "td_mve_tiles.h"

static uint32_t column_words(const td_mve_depthwise *p)
{
    return p->window.y.kernel + p->rows - 1;
}

static uint32_t patch_count(const td_mve_depthwise *p)
{
    return td_mve_divide_up(p->window.x.kernel * column_words(p) - (p->rows - 1), TD_MVE_PATCH_WORDS);
}

static uint32_t plane_words(const td_mve_depthwise *p)
{
    return (p->columns - 1) * p->window.x.stride * column_words(p) + p->rows - 1 +
           patch_count(p) * TD_MVE_PATCH_WORDS;
}

/* The part of a tile's input that is not padding. Steps are in bytes. */
typedef struct {
    const int8_t *from;
    int8_t *even, *odd;
    uint32_t rows, columns;
    uint32_t row_step, column_step, plane_step;
} rectangle;

typedef void copier(const td_mve_window *window, const rectangle *inside, uint32_t channel);

static TD_INLINE void copy(const td_mve_window *window, rectangle inside, uint32_t channel,
                           td_mve_source_kind kind)
{
    const td_mve_source source = td_mve_find_source(window, channel, kind);
    if (inside.columns == 0) return;
    for (uint32_t row = 0; row < inside.rows; row++) {
        const int8_t *from = inside.from + source.channel + row * inside.row_step;
        int8_t *even = inside.even + 4 * row, *odd = inside.odd + 4 * row;
        uint32_t left = inside.columns;
        do {
            const int32x4_t pairs = vreinterpretq_s32_u16(td_mve_read(&source, from, kind));
            vstrbq_s32(even, pairs);
            vstrbq_s32(odd, vshrq_n_s32(pairs, 16));
            from += inside.column_step, even += inside.plane_step, odd += inside.plane_step;
        } while (--left);
    }
}

#define COPIER(name, kind)                                                                                   \
    static TD_APART void name(const td_mve_window *window, const rectangle *inside, uint32_t channel)        \
    {                                                                                                        \
        copy(window, *inside, channel, kind);                                                                \
    }

COPIER(copy_whole, TD_MVE_WHOLE)
COPIER(copy_some, TD_MVE_SOME)
COPIER(copy_repeated, TD_MVE_REPEATED)

/* Every block has its padding in the same places, so it is written here, once. */
static rectangle pad_around(const td_mve_tile *tile)
{
    const td_mve_window *w = &tile->p->window;
    const uint32_t words = column_words(tile->p);
    const td_mve_span rows = td_mve_clip(&w->y, td_mve_origin(&w->y, tile->y), words);
    const uint32_t first = tile->inside.skip * words + rows.skip;
    if (rows.count < words) {
        td_mve_pad_planes(tile, 0, tile->reach * words);
    } else {
        td_mve_pad_planes(tile, 0, first);
        td_mve_pad_planes(tile, first + tile->inside.count * words, tile->reach * words);
    }
    return (rectangle){.from = tile->image + (rows.first * w->x.size + tile->inside.first) * w->in_channels,
                       .even = (int8_t *)(tile->planes[0] + first),
                       .odd = (int8_t *)(tile->planes[1] + first),
                       .rows = rows.count,
                       .columns = tile->inside.count,
                       .row_step = w->y.dilation * w->x.size * w->in_channels,
                       .column_step = w->x.dilation * w->in_channels,
                       .plane_step = 4 * words};
}

/* Starts from the biases if there are any, else from the sums so far. */
static TD_INLINE void sum_row(int32_t *sums, const uint32_t *patch, uint32_t step, uint32_t pixels,
                              int32x4x4_t taps, const int32_t *biases)
{
    if (biases) TD_MVE_ACCUMULATE(8, biases, , [biases] "r"(biases));
    else TD_MVE_ACCUMULATE(8, sums, );
}

static TD_INLINE void sum_half(td_mve_tile *tile, const int32_t *block, uint32_t half, uint32_t step,
                               uint32_t patches)
{
    const uint32_t pixels = tile->column.pixels;
    const int32_t *biases = block + 4 * half,
                  *weights = block + TD_MVE_BLOCK + half * patches * TD_MVE_PATCH_WORDS;
    const uint32_t *patch = tile->planes[half];
    int32_t *sums = tile->sums + 4 * half * pixels;
    do {
        const int32x4x4_t taps = td_mve_load_patch(weights);
        sum_row(sums, patch, step, pixels, taps, biases);
        if (tile->rows == 2) sum_row(sums + TD_MVE_BLOCK * pixels, patch + 1, step, pixels, taps, biases);
        biases = NULL;
        weights += TD_MVE_PATCH_WORDS;
        patch += TD_MVE_PATCH_WORDS;
    } while (--patches);
}

static void compute(td_mve_tile *tile, int8_t *out)
{
    const td_mve_window *w = &tile->p->window;
    const rectangle inside = pad_around(tile);
    const uint32_t channels = w->out_channels, patches = patch_count(tile->p),
                   step = w->x.stride * inside.plane_step;
    const int32_t *block = tile->weights;
    const td_mve_scales *scales = tile->scales;
    copier *whole = copy_whole, *last = copy_some;
    if (channels != w->in_channels) whole = last = copy_repeated;
    for (uint32_t channel = 0; channel < channels; channel += TD_MVE_BLOCK) {
        (channels - channel < TD_MVE_BLOCK ? last : whole)(w, &inside, channel);
        sum_half(tile, block, 0, step, patches);
        sum_half(tile, block, 1, step, patches);
        td_mve_write_tile(tile, scales, out, channel);
        block += TD_MVE_BLOCK + 2 * patches * TD_MVE_PATCH_WORDS;
        scales += tile->column.rescale.per_channel;
    }
}

static td_status run(const td_call *call)
{
    return td_mve_each_tile(call, plane_words(call->params), compute, NULL);
}

static bool verify(const td_call *call)
{
    const td_mve_depthwise *p = call->params;
    if (!td_mve_depthwise_fits(call)) return false;
    const uint32_t reach = (p->columns - 1) * p->window.x.stride + p->window.x.kernel;
    return td_times(reach, column_words(p)) <= INT32_MAX &&
           td_mve_patches_fit(call, patch_count(p), plane_words(p));
}

const td_kernel td_kernel_helium_depthwise = {verify, run};
