/* RESCALE and CLAMP of int32 sums, in blocks of eight channels.
 *
 * Everywhere in these kernels a block is held as its four even channels, then its four odd ones, because
 * that is what the narrowing instructions interleave. */
#ifndef TD_MVE_RESCALE_H
#define TD_MVE_RESCALE_H

#if !defined(__ARM_FEATURE_MVE)
#error "the helium kernels need a core that has Helium, and -mfloat-abi=hard or softfp; or use the dsp ones"
#endif

#include <arm_mve.h>

#include "td_mve_window.h"

#define TD_MVE_BLOCK 8

/* The most blocks of sums that a kernel keeps on the stack. */
#define TD_MVE_SUMS 32
#define TD_MVE_CHANNELS (TD_MVE_SUMS * TD_MVE_BLOCK)

/* The compiler picks the first that is exact for every channel. */
typedef enum {
    TD_MVE_RELU,       /* double rounding, shifts above 31, and the clamp hides every negative value */
    TD_MVE_DOUBLE,     /* shifts above 31 */
    TD_MVE_SINGLE,     /* shifts above 31 */
    TD_MVE_ANY_DOUBLE, /* any shift */
    TD_MVE_ANY_SINGLE, /* any shift */
    TD_MVE_ROUNDINGS
} td_mve_rounding;

typedef struct {
    int32_t multiplier[TD_MVE_BLOCK];
    int8_t exponent[TD_MVE_BLOCK]; /* 31 - shift */
} td_mve_scales;

typedef struct {
    uint32_t rounding;
    uint32_t per_channel; /* 1: scales for each block; 0: one for all */
    uint32_t width;       /* bytes of an output */
    int32_t zero_point;
    int32_t min;
    int32_t max;
} td_mve_rescale;

/* Where one block of channels goes, for several pixels. */
typedef struct {
    td_mve_rescale rescale;
    uint32_t pixels;
    uint32_t stride; /* bytes from a pixel's outputs to the next pixel's */
    uint32_t last_channels;
} td_mve_column;

/* `sums` holds the even channels of every pixel, then the odd ones. */
typedef void td_mve_column_writer(const td_mve_column *column, const td_mve_scales *scales,
                                  const int32_t *sums, int8_t *out);

typedef struct {
    td_mve_column_writer *full; /* for every block but the last */
    td_mve_column_writer *last;
} td_mve_column_writers;

static TD_INLINE bool td_mve_is_saturation(const td_mve_rescale *rescale)
{
    return rescale->min == INT8_MIN && rescale->max == INT8_MAX;
}

/* True if the operand holds the scales of this many channels. */
bool td_mve_rescale_fits(const td_mve_rescale *rescale, const td_operand *scales, uint32_t channels);

/* Sets `column` up, but for its pixels and stride, and gives the quickest code that suits it. */
td_mve_column_writers td_mve_open_column(td_mve_column *column, const td_mve_rescale *rescale,
                                         uint32_t channels);

/* Consecutive channels of one pixel, from consecutive blocks of sums. */
void td_mve_write_row(const td_mve_rescale *rescale, const td_mve_scales *scales, const int32_t *sums,
                      int8_t *out, uint32_t channels);

/* Up to eight int8 or int16 elements, and zeros in the other lanes. */
static TD_INLINE int16x8_t td_mve_load(const int8_t *from, mve_pred16_t lanes, uint32_t width)
{
    return width == 1 ? vldrbq_z_s16(from, lanes) : vldrhq_z_s16((const int16_t *)(const void *)from, lanes);
}

/* The specification's apply_scale_32.
 *
 * Above a shift of 31 its second rounding is VRSHL's. Its first adds 2^30 to a positive product, as VQRDMULH
 * does, but takes 2^30 from a negative one, which leaves the high half less by one: VQDMLAH by 1 adds
 * that. Up to 31, the value fits in `shift` bits, so it can be shifted left first. */
static TD_INLINE int32x4_t td_mve_scale(int32x4_t value, int32x4_t multiplier, int32x4_t exponent,
                                        td_mve_rounding rounding)
{
    switch (rounding) {
    case TD_MVE_RELU:
        return vrshlq_s32(vqrdmulhq_s32(value, multiplier), exponent);
    case TD_MVE_DOUBLE:
        return vrshlq_s32(vqdmlahq_n_s32(vqrdmulhq_s32(value, multiplier), value, 1), exponent);
    case TD_MVE_SINGLE:
        return vrshlq_s32(vqdmulhq_s32(value, multiplier), exponent);
    case TD_MVE_ANY_DOUBLE: {
        int32x4_t right = vminq_s32(exponent, vdupq_n_s32(0));
        int32x4_t high = vqrdmulhq_s32(vshlq_s32(value, vsubq_s32(exponent, right)), multiplier);
        return vrshlq_s32(vqdmlahq_n_s32(high, vandq_s32(value, right), 1), right);
    }
    default: {
        int32x4_t right = vminq_s32(exponent, vdupq_n_s32(-1));
        return vrshlq_s32(vqdmulhq_s32(vshlq_s32(value, vsubq_s32(exponent, right)), multiplier), right);
    }
    }
}

#endif
