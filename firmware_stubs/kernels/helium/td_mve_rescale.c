#include "td_mve_rescale.h"

typedef enum {
    STORE_SATURATED, /* a whole block of int8, clamped only by its type */
    STORE_INT8,
    STORE_INT16,
    STORES
} store_kind;

typedef struct {
    int32x4_t even_multiplier;
    int32x4_t odd_multiplier;
    int32x4_t even_exponent;
    int32x4_t odd_exponent;
} block_scales;

static TD_INLINE block_scales load_scales(const td_mve_scales *scales)
{
    block_scales loaded = {vldrwq_s32(scales->multiplier), vldrwq_s32(scales->multiplier + 4),
                           vldrbq_s32(scales->exponent), vldrbq_s32(scales->exponent + 4)};
    return loaded;
}

static TD_INLINE void write_block(const td_mve_rescale *rescale, const block_scales *scales,
                                  const int32_t *even, const int32_t *odd, int8_t *out, mve_pred16_t lanes,
                                  td_mve_rounding rounding, store_kind store)
{
    int32x4_t low = td_mve_scale(vldrwq_s32(even), scales->even_multiplier, scales->even_exponent, rounding);
    int32x4_t high = td_mve_scale(vldrwq_s32(odd), scales->odd_multiplier, scales->odd_exponent, rounding);
    int16x8_t block = vqmovntq_s32(vqmovnbq_s32(vreinterpretq_s16_s32(low), low), high);
    if (store != STORE_INT16) {
        block = vqaddq_n_s16(block, (int16_t)rescale->zero_point);
    }
    if (store == STORE_SATURATED) {
        vstrbq_s16(out, vreinterpretq_s16_s8(vqmovnbq_s16(vreinterpretq_s8_s16(block), block)));
        return;
    }
    block =
        vminq_s16(vmaxq_s16(block, vdupq_n_s16((int16_t)rescale->min)), vdupq_n_s16((int16_t)rescale->max));
    if (store == STORE_INT8) {
        vstrbq_p_s16(out, block, lanes);
    } else {
        vstrhq_p_s16((int16_t *)(void *)out, block, lanes);
    }
}

static TD_INLINE void write_column(const td_mve_column *shared, const td_mve_scales *scales,
                                   const int32_t *even, int8_t *out, uint32_t channels,
                                   td_mve_rounding rounding, store_kind store)
{
    const td_mve_column column = *shared; /* a copy, which the stores cannot change */
    const block_scales loaded = load_scales(scales);
    const int32_t *odd = even + 4 * column.pixels;
    uint32_t pixels = column.pixels;
    do {
        write_block(&column.rescale, &loaded, even, odd, out, vctp16q(channels), rounding, store);
        even += 4;
        odd += 4;
        out += column.stride;
    } while (--pixels);
}

static TD_INLINE void write_row(const td_mve_rescale *shared, const td_mve_scales *scales,
                                const int32_t *sums, int8_t *out, uint32_t channels, td_mve_rounding rounding,
                                store_kind store)
{
    const td_mve_rescale rescale = *shared;
    for (int32_t left = (int32_t)channels; left > 0; left -= TD_MVE_BLOCK) {
        const block_scales loaded = load_scales(scales);
        write_block(&rescale, &loaded, sums, sums + 4, out, vctp16q((uint32_t)left), rounding, store);
        scales += rescale.per_channel;
        sums += TD_MVE_BLOCK;
        out += store == STORE_INT16 ? 2 * TD_MVE_BLOCK : TD_MVE_BLOCK;
    }
}

#define COLUMN_WRITER(name, channels, rounding, store)                                                       \
    static void name(const td_mve_column *column, const td_mve_scales *scales, const int32_t *sums,          \
                     int8_t *out)                                                                            \
    {                                                                                                        \
        write_column(column, scales, sums, out, channels, rounding, store);                                  \
    }

#define COLUMN_WRITERS(name, rounding)                                                                       \
    COLUMN_WRITER(name##_saturated, TD_MVE_BLOCK, rounding, STORE_SATURATED)                                 \
    COLUMN_WRITER(name##_int8, TD_MVE_BLOCK, rounding, STORE_INT8)                                           \
    COLUMN_WRITER(name##_int8_last, column->last_channels, rounding, STORE_INT8)

COLUMN_WRITERS(relu, TD_MVE_RELU)
COLUMN_WRITERS(twice, TD_MVE_DOUBLE)
COLUMN_WRITERS(once, TD_MVE_SINGLE)
COLUMN_WRITERS(any_twice, TD_MVE_ANY_DOUBLE)
COLUMN_WRITERS(any_once, TD_MVE_ANY_SINGLE)
COLUMN_WRITER(once_int16, TD_MVE_BLOCK, TD_MVE_SINGLE, STORE_INT16)
COLUMN_WRITER(once_int16_last, column->last_channels, TD_MVE_SINGLE, STORE_INT16)

static const struct {
    td_mve_column_writer *saturated;
    td_mve_column_writers clamped;
} int8_writers[TD_MVE_ROUNDINGS] = {
    {relu_saturated, {relu_int8, relu_int8_last}},
    {twice_saturated, {twice_int8, twice_int8_last}},
    {once_saturated, {once_int8, once_int8_last}},
    {any_twice_saturated, {any_twice_int8, any_twice_int8_last}},
    {any_once_saturated, {any_once_int8, any_once_int8_last}},
};

bool td_mve_rescale_fits(const td_mve_rescale *rescale, const td_operand *scales, uint32_t channels)
{
    uint32_t blocks = rescale->per_channel ? td_mve_divide_up(channels, TD_MVE_BLOCK) : 1;
    bool known = rescale->width == 1 ? rescale->rounding < TD_MVE_ROUNDINGS
                                     : rescale->width == 2 && rescale->rounding == TD_MVE_SINGLE;
    return known && rescale->per_channel <= 1 && td_holds(scales, td_times(blocks, sizeof(td_mve_scales)), 1);
}

td_mve_column_writers td_mve_open_column(td_mve_column *column, const td_mve_rescale *rescale,
                                         uint32_t channels)
{
    td_mve_column_writers writers = {once_int16, once_int16_last};
    column->rescale = *rescale;
    column->last_channels = (channels - 1) % TD_MVE_BLOCK + 1;
    if (rescale->width == 1) {
        writers = int8_writers[rescale->rounding].clamped;
        if (td_mve_is_saturation(rescale)) {
            writers.full = int8_writers[rescale->rounding].saturated;
        }
    }
    if (column->last_channels == TD_MVE_BLOCK) {
        writers.last = writers.full;
    }
    return writers;
}

static TD_INLINE void write_int8_row(const td_mve_rescale *rescale, const td_mve_scales *scales,
                                     const int32_t *sums, int8_t *out, uint32_t channels,
                                     td_mve_rounding rounding)
{
    if (channels % TD_MVE_BLOCK == 0 && td_mve_is_saturation(rescale)) {
        write_row(rescale, scales, sums, out, channels, rounding, STORE_SATURATED);
    } else {
        write_row(rescale, scales, sums, out, channels, rounding, STORE_INT8);
    }
}

void td_mve_write_row(const td_mve_rescale *rescale, const td_mve_scales *scales, const int32_t *sums,
                      int8_t *out, uint32_t channels)
{
    if (rescale->width == 2) {
        write_row(rescale, scales, sums, out, channels, TD_MVE_ANY_SINGLE, STORE_INT16);
    } else if (rescale->rounding == TD_MVE_RELU) {
        write_int8_row(rescale, scales, sums, out, channels, TD_MVE_RELU);
    } else if (rescale->rounding == TD_MVE_DOUBLE) {
        write_int8_row(rescale, scales, sums, out, channels, TD_MVE_DOUBLE);
    } else if (rescale->rounding == TD_MVE_SINGLE) {
        write_int8_row(rescale, scales, sums, out, channels, TD_MVE_SINGLE);
    } else if (rescale->rounding == TD_MVE_ANY_DOUBLE) {
        write_row(rescale, scales, sums, out, channels, TD_MVE_ANY_DOUBLE, STORE_INT8);
    } else {
        write_row(rescale, scales, sums, out, channels, TD_MVE_ANY_SINGLE, STORE_INT8);
    }
}
