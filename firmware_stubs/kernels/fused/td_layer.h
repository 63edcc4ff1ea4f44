/* What the fused layers share: windows and requantization. compiler/abi.py declares the structures. */
#ifndef TD_LAYER_H
#define TD_LAYER_H

#include "td_kernel.h"

/* Portable inner loops go in blocks of a known length. With vector registers, compilers vectorize those
 * even at -O2. Without, they are best unrolled, and short enough to fit the registers. */
#if defined(__SSE2__) || defined(__ARM_NEON) || !defined(__GNUC__) || (__GNUC__ < 8 && !defined(__clang__))
#define TD_BLOCK 16
#define TD_UNROLLED
#else
#define TD_BLOCK 4
#define TD_UNROLLED _Pragma("GCC unroll 4")
#endif

/* Output position o reads the input at o * stride - pad + k * dilation, for each k below `kernel`. */
typedef struct {
    uint32_t size, out, kernel, stride, dilation, pad;
} td_axis;

typedef struct {
    td_axis rows, columns;
    uint32_t batch, channels;
    uint32_t width; /* bytes in an input or output element */
} td_window;

/* The shift is stored less 32: it is then what the high word of the product is shifted by. */
typedef struct {
    int32_t multiplier, shift;
} td_factor;

typedef struct {
    td_factor factor; /* unless each channel has its own */
    int32_t nudge;    /* what DOUBLE_ROUND adds to a product that is not negative: 2^30, or else 0 */
    int16_t zero_point, minimum, maximum, per_channel;
} td_requantizer;

/* A convolution of either kind. Each output channel has a record: a bias, then a td_factor if `per_channel`.
 * For int8 data the bias is an int32. For int16 data it is two words, low first: the bias times the
 * multiplier, plus the rounding constant. */
typedef struct {
    td_window window;
    td_requantizer requantizer;
    uint32_t out_channels;
    int16_t input_zero_point;
    int16_t option; /* each kernel says what this is */
} td_layer;

/* The top left corner of one output pixel's window. */
typedef struct {
    const int8_t *image;
    int32_t y, x;
    uint32_t row, column;
} td_cursor;

/* ---- For `verify` ---- */

/* True if the window's positions cannot overflow, and the first input and output hold what it covers. */
bool td_window_fits(const td_call *call, const td_window *window, uint32_t out_channels);

/* td_has, then td_window_fits, for a td_layer of int8 or int16 data. Scratch memory is optional. */
bool td_layer_fits(const td_call *call, uint32_t inputs);

static inline uint32_t td_scratch_size(const td_call *call)
{
    return call->output_count > 1 ? call->outputs[1].size : 0;
}

/* ---- Windows ---- */

static inline int32_t td_span(const td_axis *axis)
{
    return (int32_t)((axis->kernel - 1) * axis->dilation + 1);
}

static inline uint32_t td_pixel_bytes(const td_window *window)
{
    return window->channels * window->width;
}

/* The values in one window, or UINT32_MAX. */
static inline uint32_t td_depth(const td_window *window)
{
    return td_times4(window->rows.kernel, window->columns.kernel, window->channels, 1);
}

static inline uint32_t td_out_pixels(const td_window *window)
{
    return window->batch * window->rows.out * window->columns.out;
}

/* True if each window is one pixel of the input, never padding. */
bool td_reads_single_pixels(const td_window *window);

static inline td_cursor td_first_pixel(const td_window *window, const void *input)
{
    td_cursor cursor = {input, -(int32_t)window->rows.pad, -(int32_t)window->columns.pad, 0, 0};
    return cursor;
}

/* Moves on by `count` pixels, no further than the start of the next row. */
static inline void td_advance(td_cursor *cursor, const td_window *window, uint32_t count)
{
    cursor->x += (int32_t)(count * window->columns.stride);
    if ((cursor->column += count) < window->columns.out) return;
    cursor->column = 0;
    cursor->x = -(int32_t)window->columns.pad;
    cursor->y += (int32_t)window->rows.stride;
    if (++cursor->row < window->rows.out) return;
    cursor->row = 0;
    cursor->y = -(int32_t)window->rows.pad;
    cursor->image += window->rows.size * window->columns.size * td_pixel_bytes(window);
}

static inline const int8_t *td_pixel_at(const td_window *window, const int8_t *image, int32_t y, int32_t x)
{
    return image + ((uint32_t)y * window->columns.size + (uint32_t)x) * td_pixel_bytes(window);
}

/* How many windows, from this one on in its row, have no padding. */
uint32_t td_count_inside(const td_window *window, const td_cursor *cursor);

/* Copies the row of a window that starts at (y, x), with the input's zero point for padding. */
void td_gather_row(const td_layer *layer, const int8_t *image, int32_t y, int32_t x, int8_t *row);

/* A whole window, copied to `patch` with its rows `pitch` bytes apart. With no patch, it is read in place. */
const int8_t *td_window_bytes(const td_layer *layer, const td_cursor *cursor, int8_t *patch, uint32_t pitch);

/* Words at any address. */
static inline uint32_t td_load_word(const void *from)
{
    uint32_t word;
    td_memcpy(&word, from, sizeof word);
    return word;
}

static inline void td_store_word(void *to, uint32_t word)
{
    td_memcpy(to, &word, sizeof word);
}

/* For short runs, where the C library's functions are slow to start or move single bytes. */
void td_fill_bytes(int8_t *to, int32_t value, uint32_t count);

static inline void td_copy_bytes(int8_t *to, const int8_t *from, uint32_t count)
{
    for (; count >= 4; count -= 4, to += 4, from += 4) {
        if (TD_UNALIGNED_WORDS) td_store_word(to, td_load_word(from));
        else to[0] = from[0], to[1] = from[1], to[2] = from[2], to[3] = from[3];
    }
    if (count & 1) to[count - 1] = from[count - 1];
    if (count & 2) to[0] = from[0], to[1] = from[1];
}

/* (value << bits) / divisor, without the large routine that a division of 64 bits would link. */
static inline uint32_t td_long_division(uint32_t value, uint32_t bits, uint32_t divisor)
{
    uint32_t quotient = value / divisor, rest = value % divisor;
    while (bits--) {
        bool carries = rest >= divisor - rest;
        quotient = 2 * quotient + carries, rest = 2 * rest - (carries ? divisor : 0);
    }
    return quotient;
}

/* ---- Requantization. Sums wrap: the specification leaves an overflow unpredictable. ---- */

static inline uint32_t td_record_words(const td_layer *layer)
{
    return layer->window.width + (layer->requantizer.per_channel ? 2 : 0);
}

/* Compilers find the instruction for one of these in a loop, but not for several. */
static inline int8_t td_saturate8(int32_t value)
{
#if defined(__ARM_FEATURE_SAT) && defined(__GNUC__)
    __asm__("ssat %0, #8, %0" : "+r"(value));
    return (int8_t)value;
#else
    return (int8_t)td_clamp(value, INT8_MIN, INT8_MAX);
#endif
}

/* The specification's apply_scale_32, for any shift. */
int32_t td_scale_any(int32_t sum, const td_factor *factor, int32_t nudge);

static inline int32_t td_offset_and_clamp(const td_requantizer *requantizer, int32_t scaled)
{
    int32_t value = (int32_t)((uint32_t)scaled + (uint32_t)requantizer->zero_point);
    return td_clamp(value, requantizer->minimum, requantizer->maximum);
}

/* The high word of a * b + addend, where the addend is a multiple of 2^16 and at most 2^30 in magnitude. */
static TD_INLINE int32_t td_high_word(int32_t a, int32_t b, int32_t addend)
{
#if defined(__thumb__) && !defined(__thumb2__) /* which has no long multiplication */
    uint32_t a_low = (uint16_t)a, a_high = (uint32_t)(a >> 16);
    uint32_t b_low = (uint16_t)b, b_high = (uint32_t)(b >> 16);
    int32_t first = (int32_t)(a_high * b_low + (a_low * b_low >> 16) + (uint32_t)(addend >> 16));
    int32_t second = (int32_t)(a_low * b_high + (uint16_t)first);
    return (int32_t)(a_high * b_high) + (first >> 16) + (second >> 16);
#else
    return (int32_t)(((int64_t)a * b + addend) >> 32);
#endif
}

static inline int32_t td_requantize(const td_requantizer *requantizer, const td_factor *factor, int32_t sum)
{
    uint32_t shift = (uint32_t)factor->shift - 1;
    if (shift > 30) return td_offset_and_clamp(requantizer, td_scale_any(sum, factor, requantizer->nudge));
    uint32_t nudge = (uint32_t)requantizer->nudge;
    int32_t high = td_high_word(sum, factor->multiplier, (int32_t)(sum < 0 ? 0 - nudge : nudge));
    return td_offset_and_clamp(requantizer, ((high >> shift) + 1) >> 1);
}

static inline const td_factor *td_factor_at(const td_requantizer *requantizer, const int32_t *after_bias)
{
    return requantizer->per_channel ? (const td_factor *)after_bias : &requantizer->factor;
}

/* The int8 output of the channel that has this record. */
static inline int8_t td_finish8(const td_requantizer *requantizer, const int32_t *record, uint32_t sum)
{
    const td_factor *factor = td_factor_at(requantizer, record + 1);
    return (int8_t)td_requantize(requantizer, factor, (int32_t)(sum + (uint32_t)record[0]));
}

static inline int16_t td_finish16(const td_requantizer *requantizer, const int32_t *record, int64_t sum)
{
    const td_factor *factor = td_factor_at(requantizer, record + 2);
    uint64_t bias = (uint64_t)(uint32_t)record[1] << 32 | (uint32_t)record[0];
    int64_t product = (int64_t)((uint64_t)sum * (uint32_t)factor->multiplier + bias);
    uint32_t shift = (uint32_t)factor->shift;
    int32_t scaled = shift < 32 ? (int32_t)(product >> 32) >> shift : (int32_t)(product >> (shift & 31));
    return (int16_t)td_clamp(scaled, requantizer->minimum, requantizer->maximum);
}

#endif
