/* What the int8 depthwise kernels that work by dot products share.
 *
 * Helium has no multiply-accumulate from lane to lane, but it has one across a vector. So for each block of
 * channels, a tile's inputs are copied to two planes in scratch, of the even and the odd channels, in an
 * order from which VLD4 gives four channels a vector each: a patch of 16 taps, which one VMLADAVA does.
 *
 * Inputs: the tensor, weights, scales. A block's weights are its eight biases, then each patch of the even
 * channels, then of the odd ones. The biases hold the input's zero point. */
#ifndef TD_MVE_TILES_H
#define TD_MVE_TILES_H

#include "td_mve_rescale.h"

#define TD_MVE_PATCH_WORDS 16 /* of four channels' inputs or weights */

typedef struct {
    td_mve_window window;
    td_mve_rescale rescale;
    uint32_t rows; /* of output pixels in a tile: 1 or 2 */
    uint32_t columns;
} td_mve_depthwise;

typedef struct {
    const td_mve_depthwise *p;
    void *context; /* the kernel's own */
    const int32_t *weights;
    const td_mve_scales *scales;
    uint32_t *planes[2];
    const int8_t *image;
    uint32_t y;         /* of the first output row */
    uint32_t rows;      /* the tile's, which has `column.pixels` in each */
    uint32_t reach;     /* the input columns that it spans */
    td_mve_span inside; /* of those */
    td_mve_column column;
    td_mve_column_writers writers;
    int32_t sums[TD_MVE_CHANNELS]; /* a row's, as a writer takes them, then the next row's */
} td_mve_tile;

typedef void td_mve_tile_function(td_mve_tile *tile, int8_t *out);

/* True if the call has a td_mve_depthwise that suits its tensors and scales. */
bool td_mve_depthwise_fits(const td_call *call);

/* True if the weights and the scratch memory are large enough. */
bool td_mve_patches_fit(const td_call *call, uint32_t patches, uint32_t plane_words);

td_status td_mve_each_tile(const td_call *call, uint32_t plane_words, td_mve_tile_function *compute,
                           void *context);

/* Fills some words of both planes with padding. */
static TD_INLINE void td_mve_pad_planes(const td_mve_tile *tile, uint32_t from, uint32_t to)
{
    const uint32x4_t padding = vreinterpretq_u32_s8(vdupq_n_s8((int8_t)tile->p->window.pad_value));
    uint32_t *even = tile->planes[0] + from, *odd = tile->planes[1] + from;
    for (int32_t left = (int32_t)(to - from); left > 0; left -= 4, even += 4, odd += 4) {
        vstrwq_p_u32(even, padding, vctp32q((uint32_t)left));
        vstrwq_p_u32(odd, padding, vctp32q((uint32_t)left));
    }
}

/* ---- A block's inputs at one pixel ---- */

typedef enum {
    TD_MVE_WHOLE,   /* eight channels */
    TD_MVE_SOME,    /* the last few */
    TD_MVE_REPEATED /* with a depth multiplier, which gives several lanes the same input */
} td_mve_source_kind;

typedef struct {
    uint16x8_t offsets;
    uint32_t channel; /* of the input, for the first lane */
    mve_pred16_t lanes;
} td_mve_source;

static TD_INLINE td_mve_source td_mve_find_source(const td_mve_window *window, uint32_t channel,
                                                  td_mve_source_kind kind)
{
    td_mve_source source = {vdupq_n_u16(0), channel, vctp16q(window->out_channels - channel)};
    if (kind == TD_MVE_REPEATED) {
        const uint32_t multiplier = window->out_channels / window->in_channels;
        uint16_t offsets[TD_MVE_BLOCK];
        for (uint32_t lane = 0; lane < TD_MVE_BLOCK; lane++)
            offsets[lane] = (uint16_t)((channel % multiplier + lane) / multiplier);
        source.offsets = vldrhq_u16(offsets);
        source.channel = channel / multiplier;
    }
    return source;
}

static TD_INLINE uint16x8_t td_mve_read(const td_mve_source *source, const int8_t *from,
                                        td_mve_source_kind kind)
{
    const uint8_t *bytes = (const uint8_t *)from;
    if (kind == TD_MVE_REPEATED) return vldrbq_gather_offset_z_u16(bytes, source->offsets, source->lanes);
    return kind == TD_MVE_SOME ? vldrbq_z_u16(bytes, source->lanes) : vldrbq_u16(bytes);
}

/* ---- Sums ---- */

static TD_INLINE int32x4x4_t td_mve_load_patch(const int32_t *weights)
{
    const int32x4x4_t taps = {
        {vldrwq_s32(weights), vldrwq_s32(weights + 4), vldrwq_s32(weights + 8), vldrwq_s32(weights + 12)}};
    return taps;
}

/* For each of `pixels`, adds a patch to four sums, which start at the operand named `start`. Patches are
 * `step` bytes apart, and interleave elements of `bits`. In assembly, since compilers move sums one by one.
 * Two of the sums are in high registers, or gcc -O0 would run out of low ones.
 * None is r7, r9 or r10, which flags can reserve. */
#define TD_MVE_ACCUMULATE(bits, start, ...)                                                                  \
    __asm__ volatile("dls lr, %[pixels]\n"                                                                   \
                     "1: vld40." #bits " {q0, q1, q2, q3}, [%[patch]]\n"                                     \
                     "vld41." #bits " {q0, q1, q2, q3}, [%[patch]]\n"                                        \
                     "vld42." #bits " {q0, q1, q2, q3}, [%[patch]]\n"                                        \
                     "vld43." #bits " {q0, q1, q2, q3}, [%[patch]]\n"                                        \
                     "ldm %[" #start "], {r0, r2, r8, r12}\n"                                                \
                     "vmladava.s8 r0, q0, %q[a]\n"                                                           \
                     "vmladava.s8 r2, q1, %q[b]\n"                                                           \
                     "add %[patch], %[step]\n"                                                               \
                     "vmladava.s8 r8, q2, %q[c]\n"                                                           \
                     "vmladava.s8 r12, q3, %q[d]\n"                                                          \
                     "stm %[sums]!, {r0, r2, r8, r12}\n"                                                     \
                     "le lr, 1b\n"                                                                           \
                     : [patch] "+&r"(patch), [sums] "+&r"(sums)                                              \
                     : [pixels] "r"(pixels), [step] "r"(step), [a] "w"(taps.val[0]), [b] "w"(taps.val[1]),   \
                       [c] "w"(taps.val[2]), [d] "w"(taps.val[3])__VA_ARGS__                                 \
                     : "r0", "r2", "r8", "r12", "lr", "q0", "q1", "q2", "q3", "memory")

/* Rescales the sums of the block that starts at `channel`. */
static TD_INLINE void td_mve_write_tile(td_mve_tile *tile, const td_mve_scales *scales, int8_t *out,
                                        uint32_t channel)
{
    const td_mve_window *window = &tile->p->window;
    td_mve_column_writer *writer =
        window->out_channels - channel < TD_MVE_BLOCK ? tile->writers.last : tile->writers.full;
    writer(&tile->column, scales, tile->sums, out + channel);
    if (tile->rows == 2) {
        writer(&tile->column, scales, tile->sums + TD_MVE_BLOCK * tile->column.pixels,
               out + channel + window->x.outputs * window->out_channels);
    }
}

#endif
