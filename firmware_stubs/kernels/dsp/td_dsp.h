/* What the kernels for Arm's DSP extension (Cortex-M4, M7, M33) share. They rely on unaligned loads of
 * words, which these cores allow unless CCR.UNALIGN_TRP is set. */
#ifndef TD_DSP_H
#define TD_DSP_H

#include "fused/td_layer.h"

#define TD_LANES 4 /* pixels in a tile, and int8 values in a word */

/* The inner loops need all 14 registers, so they are whole functions in assembly. */
#define TD_ASSEMBLY __attribute__((naked, noinline))
#define TD_IN_REGISTER __attribute__((unused))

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

/* Defines, for one assembly function, the macro `requantize sum, multiplier, offset, shift, spare`. It turns
 * twice a sum into an int8 value. The function ends with TD_FORGET_REQUANTIZE. */
#define TD_DEFINE_REQUANTIZE(high_word)                                                                    \
    ".macro requantize sum, multiplier, offset, shift, spare\n" high_word                                  \
    "    asr    \\sum, \\spare, \\shift\n"                                                                 \
    "    ssat   \\sum, #8, \\sum, asr #1\n"                                                                \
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

/* In each of the four signed bytes. */
static inline uint32_t td_larger_bytes(uint32_t a, uint32_t b)
{
    uint32_t result;
    __asm__("ssub8 %0, %1, %2\n\tsel %0, %1, %2" : "=&r"(result) : "r"(a), "r"(b) : "cc");
    return result;
}

static inline uint32_t td_smaller_bytes(uint32_t a, uint32_t b)
{
    uint32_t result;
    __asm__("ssub8 %0, %1, %2\n\tsel %0, %2, %1" : "=&r"(result) : "r"(a), "r"(b) : "cc");
    return result;
}

static inline uint32_t td_four_of(int32_t value)
{
    return (uint8_t)value * UINT32_C(0x01010101);
}

/* The short forms of requantization only saturate, so a narrower clamp is a pass of its own. */
static inline bool td_is_clamped(const td_requantizer *requantizer)
{
    return requantizer->minimum != INT8_MIN || requantizer->maximum != INT8_MAX;
}

/* `count` is at least four. */
static inline void td_clamp_bytes(const td_requantizer *requantizer, int8_t *values, uint32_t count)
{
    uint32_t low = td_four_of(requantizer->minimum), high = td_four_of(requantizer->maximum);
    int8_t *last = values + count - TD_LANES;
    for (; values < last; values += TD_LANES) {
        td_store_word(values, td_smaller_bytes(td_larger_bytes(td_load_word(values), low), high));
    }
    td_store_word(last, td_smaller_bytes(td_larger_bytes(td_load_word(last), low), high));
}

#endif
