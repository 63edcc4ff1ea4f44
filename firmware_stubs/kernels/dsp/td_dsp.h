/* What the kernels for Arm's DSP extension (Cortex-M4, M7, M33) share. They rely on unaligned loads of
 * words, which these cores allow unless CCR.UNALIGN_TRP is set. */
#ifndef TD_DSP_H
#define TD_DSP_H

#if !defined(__ARM_FEATURE_DSP) || !defined(__thumb2__)
#error "the dsp kernels need Thumb-2 and the DSP extension, as with -mcpu=cortex-m4; or use the portable ones"
#endif

#include "fused/td_layer.h"
#include "td_assembly.h"

#define TD_LANES 4 /* pixels in a tile, and int8 values in a word */

/* How an inner loop requantizes. The compiler picks a short form where every shift is from 32 to 54 and
 * twice the sum fits an int32. Each takes the high word of (2 * sum * multiplier), adds
 * (2 * zero_point + 1) << (shift - 32), and shifts right by (shift - 31). */
typedef enum {
    TD_GENERAL,   /* none of them: td_requantize does it */
    TD_SINGLE,    /* the high word as it is */
    TD_DOUBLE,    /* rounded, less one for a negative sum */
    TD_RECTIFIED, /* rounded: DOUBLE_ROUND where negative sums are all clamped anyway */
    TD_ROUNDINGS
} td_rounding;

static inline int32_t td_short_offset(const td_layer *layer)
{
    return 2 * layer->requantizer.zero_point + 1;
}

/* Defines, for one assembly function, the macro `requantize sum, multiplier, offset, shift, spare`. It turns
 * twice a sum into an int8 value. The function ends with TD_FORGET_REQUANTIZE. */
#define TD_DEFINE_REQUANTIZE(high_word)                                                                      \
    ".macro requantize sum, multiplier, offset, shift, spare\n" high_word                                    \
    "    asr    \\sum, \\spare, \\shift\n"                                                                   \
    "    ssat   \\sum, #8, \\sum, asr #1\n"                                                                  \
    ".endm\n"
#define TD_FORGET_REQUANTIZE ".purgem requantize\n"
#define TD_HIGH_WORD_SINGLE "smmla \\spare, \\sum, \\multiplier, \\offset\n"
#define TD_HIGH_WORD_RECTIFIED "smmlar \\spare, \\sum, \\multiplier, \\offset\n"
#define TD_HIGH_WORD_DOUBLE TD_HIGH_WORD_RECTIFIED "add \\spare, \\spare, \\sum, asr #31\n"

/* Bytes 0 and 2, or 1 and 3, of `bytes` widened to halfwords, plus the halfwords of `to`. */
static inline uint32_t td_add_even_bytes(uint32_t to, uint32_t bytes)
{
    uint32_t result;
    __asm__("sxtab16 %0, %1, %2" : "=r"(result) : "r"(to), "r"(bytes));
    return result;
}

static inline uint32_t td_add_odd_bytes(uint32_t to, uint32_t bytes)
{
    uint32_t result;
    __asm__("sxtab16 %0, %1, %2, ror #8" : "=r"(result) : "r"(to), "r"(bytes));
    return result;
}

static inline uint32_t td_even_bytes(uint32_t bytes)
{
    __asm__("sxtb16 %0, %0" : "+r"(bytes));
    return bytes;
}

static inline uint32_t td_odd_bytes(uint32_t bytes)
{
    uint32_t result;
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(result) : "r"(bytes));
    return result;
}

/* At any address, which may have been reached through positions outside its operand. */
static inline uint32_t td_word_at(uintptr_t address)
{
    return td_load_word((const void *)address);
}

/* As four STRs: compilers would use STRD, which takes a cycle more than two of them. */
static inline void td_store_four_words(uint32_t *to, uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
    __asm__("str %2, [%1]\n str %3, [%1, #4]\n str %4, [%1, #8]\n str %5, [%1, #12]"
            : "=m"(*(uint32_t(*)[4])to)
            : "r"(to), "r"(a), "r"(b), "r"(c), "r"(d));
}

/* Goes upwards, so `to` may be before `from` in the same bytes. */
static inline void td_copy_long_run(int8_t *to, const int8_t *from, uint32_t count)
{
    for (const int8_t *end = from + (count & ~15u); from != end; from += 16, to += 16) {
        uint32_t a = td_load_word(from), b = td_load_word(from + 4), c = td_load_word(from + 8);
        uint32_t d = td_load_word(from + 12);
        td_store_word(to, a), td_store_word(to + 4, b), td_store_word(to + 8, c), td_store_word(to + 12, d);
    }
    for (const int8_t *end = from + (count & 12); from != end; from += 4, to += 4)
        td_store_word(to, td_load_word(from));
    for (const int8_t *end = from + (count & 3); from != end;) *to++ = *from++;
}

/* Adds the products of the low halfwords and of the high ones. */
static inline uint32_t td_add_products(uint32_t sum, uint32_t values, uint32_t weights)
{
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(values), "r"(weights));
    return sum;
}

/* In each of the four signed bytes or, if `is_wide`, the two halfwords. `order` picks the result. */
#define TD_DEFINE_CHOICE(name, order)                                                                        \
    static TD_INLINE uint32_t name(bool is_wide, uint32_t a, uint32_t b)                                     \
    {                                                                                                        \
        uint32_t gap;                                                                                        \
        if (is_wide) __asm__("ssub16 %1, %0, %2\n sel %0, " order : "+&r"(a), "=&r"(gap) : "r"(b) : "cc");   \
        else __asm__("ssub8 %1, %0, %2\n sel %0, " order : "+&r"(a), "=&r"(gap) : "r"(b) : "cc");            \
        return a;                                                                                            \
    }

TD_DEFINE_CHOICE(td_maxima, "%0, %2")
TD_DEFINE_CHOICE(td_minima, "%2, %0")

static inline uint32_t td_word_of(bool is_wide, int32_t value)
{
    return is_wide ? (uint16_t)value * UINT32_C(0x00010001) : (uint8_t)value * UINT32_C(0x01010101);
}

/* The short forms of requantization only saturate, so a narrower clamp is a pass of its own. */
static inline bool td_is_clamped(const td_requantizer *requantizer, uint32_t width)
{
    return requantizer->maximum - requantizer->minimum < (1 << 8 * width) - 1;
}

/* `bytes` is at least four. */
static TD_INLINE void td_clamp_values(bool is_wide, const td_requantizer *requantizer, int8_t *values,
                                      uint32_t bytes)
{
    uint32_t low = td_word_of(is_wide, requantizer->minimum);
    uint32_t high = td_word_of(is_wide, requantizer->maximum);
    int8_t *last = values + bytes - 4;
    for (; values < last; values += 4) {
        td_store_word(values, td_minima(is_wide, td_maxima(is_wide, td_load_word(values), low), high));
    }
    td_store_word(last, td_minima(is_wide, td_maxima(is_wide, td_load_word(last), low), high));
}

#endif
