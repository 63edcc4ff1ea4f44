/* Each loop is unrolled, and entered part of the way through for the steps that remain. All of a step's
 * instructions are 32 bits wide, so its size in bytes is four times their number. */
#include "td_dsp_products.h"

/* ---- Tiles. r0: tile; r1: weights; r4-r7: the odd channel's sums; r8-r11: the even one's. ---- */

#define PACKED "sxtb16 r3, r2\n"
#define PLAIN PACKED "sxtb16 r2, r2, ror #8\n"

/* Two depths of four pixels and two channels. The first step starts the sums, and the others add to them. */
#define TILE_STEP(widen_weights, multiply)                                                                   \
    "ldrd   r12, lr, [r0], #8\n"                                                                             \
    "ldr    r2, [r1], #4\n" widen_weights                                                                    \
    multiply("r4", "r2", "r12") multiply("r5", "r2", "lr")                                                   \
    multiply("r8", "r3", "r12") multiply("r9", "r3", "lr")                                                   \
    "ldrd   r12, lr, [r0], #8\n"                                                                             \
    multiply("r6", "r2", "r12") multiply("r7", "r2", "lr")                                                   \
    multiply("r10", "r3", "r12") multiply("r11", "r3", "lr")
#define START(sum, a, b) "smuad " sum ", " a ", " b "\n"
#define ADD(sum, a, b) "smlad " sum ", " a ", " b ", " sum "\n"

/* From the tile in r0 and its end in r2, stores that end at [sp] and where to enter the loop at [sp, #4]. */
#define TILE_ENTRY(step_bytes)                                                                               \
    "sub    r3, r2, r0\n"                                                                                    \
    "sub    r3, #16\n"                                                                                       \
    "ubfx   r3, r3, #4, #3\n"                                                                                \
    "adr.w  r4, 4f\n"                                                                                        \
    "movs   r5, #" step_bytes "\n"                                                                           \
    "mls    r3, r3, r5, r4\n"                                                                                \
    "orr    r3, #1\n"                                                                                        \
    "strd   r2, r3, [sp]\n"

#define TILE_LOOP(widen_weights)                                                                             \
    TILE_STEP(widen_weights, START)                                                                          \
    TD_JUMP("[sp, #4]", "r2")                                                                                \
    "3: .rept 8\n" TILE_STEP(widen_weights, ADD) ".endr\n"                                                   \
    "4: ldr r2, [sp]\n"                                                                                      \
    "cmp    r0, r2\n"                                                                                        \
    "bne    3b\n"

#define DEFINE_TILE_SUMMER(name, widen_weights, step_bytes)                                                  \
    TD_ASSEMBLY void name(TD_IN_REGISTER const uint32_t *tile, TD_IN_REGISTER const uint32_t *weights,       \
                          TD_IN_REGISTER uint32_t quads, TD_IN_REGISTER int32_t sums[8])                     \
    {                                                                                                        \
        __asm__(TD_LANDING "push   {r3-r11, lr}\n"                                                           \
                "sub    sp, #8\n"                                                                            \
                "add    r2, r0, r2, lsl #5\n" TILE_ENTRY(step_bytes) TILE_LOOP(widen_weights)                \
                "ldr    r0, [sp, #8]\n"                                                                      \
                "stm    r0, {r4-r11}\n"                                                                      \
                "add    sp, #12\n"                                                                           \
                "pop    {r4-r11, pc}\n");                                                                    \
    }

DEFINE_TILE_SUMMER(td_sum_tile_packed, PACKED, "48")
DEFINE_TILE_SUMMER(td_sum_tile_plain, PLAIN, "52")

/* Makes a tile's outputs pair by pair. `finish` stores one pair's, and leaves the next one's place in r0.
 * The stack holds: the tile's end, the loop's entry, out, out_pitch, offset, out_end, the tile. */
#define CONVOLVE_TILE(widen_weights, step_bytes, finish)                                                     \
    "push   {r4-r11, lr}\n"                                                                                  \
    "ldrd   r4, r5, [r0, #12]\n"                                                                             \
    "ldrd   r6, r7, [r0, #20]\n"                                                                             \
    "ldrd   r2, r1, [r0, #4]\n"                                                                              \
    "ldr    r8, [r0]\n"                                                                                      \
    "push   {r4-r8}\n"                                                                                       \
    "sub    sp, #8\n"                                                                                        \
    "mov    r0, r8\n" TILE_ENTRY(step_bytes)                                                                 \
    "2: ldr r0, [sp, #24]\n" TILE_LOOP(widen_weights) finish                                                 \
    "str    r0, [sp, #8]\n"                                                                                  \
    "ldr    r2, [sp, #20]\n"                                                                                 \
    "cmp    r0, r2\n"                                                                                        \
    "bne    2b\n"                                                                                            \
    "add    sp, #28\n"                                                                                       \
    "pop    {r4-r11, pc}\n"

#define FINISH_INT8                                                                                          \
    /* Unpack the odd sums, add the biases, and double. */                                                   \
    "ldrd   r0, r2, [r1], #8\n"                                                                              \
    "ldrd   r3, r12, [r1], #8\n"                                                                             \
    "lsl    r0, #1\n"                                                                                        \
    "lsl    r12, #1\n"                                                                                       \
    "sub    r4, r8\n sub r5, r9\n sub r6, r10\n sub r7, r11\n"                                               \
    ".irp sum, r4, r5, r6, r7\n add \\sum, r12, \\sum, asr #7\n .endr\n"                                     \
    ".irp sum, r8, r9, r10, r11\n add \\sum, r0, \\sum, lsl #1\n .endr\n"                                    \
    "ldr    lr, [sp, #16]\n"                                                                                 \
    "lsl    r0, lr, r3\n"                                                                                    \
    ".irp sum, r8, r9, r10, r11\n requantize \\sum, r2, r0, r3, r12\n .endr\n"                               \
    "ldrd   r2, r3, [r1], #8\n"                                                                              \
    "lsl    r0, lr, r3\n"                                                                                    \
    ".irp sum, r4, r5, r6, r7\n requantize \\sum, r2, r0, r3, r12\n .endr\n"                                 \
    "ldrd   r0, r2, [sp, #8]\n"                                                                              \
    "add    r3, r0, r2, lsl #1\n"                                                                            \
    "strb   r9, [r0, r2]\n strb r8, [r0], #1\n strb r5, [r0, r2]\n strb r4, [r0], #1\n"                      \
    "strb   r11, [r3, r2]\n strb r10, [r3], #1\n strb r7, [r3, r2]\n strb r6, [r3]\n"

#define DEFINE_TILE_CONVOLVER(name, high_word)                                                               \
    static TD_ASSEMBLY void name(TD_IN_REGISTER const td_tile_job *job)                                      \
    {                                                                                                        \
        __asm__(TD_LANDING TD_DEFINE_REQUANTIZE(high_word) CONVOLVE_TILE(PACKED, "48", FINISH_INT8)          \
                TD_FORGET_REQUANTIZE);                                                                       \
    }

DEFINE_TILE_CONVOLVER(convolve_tile_single, TD_HIGH_WORD_SINGLE)
DEFINE_TILE_CONVOLVER(convolve_tile_double, TD_HIGH_WORD_DOUBLE)
DEFINE_TILE_CONVOLVER(convolve_tile_rectified, TD_HIGH_WORD_RECTIFIED)

td_tile_convolver *const td_tile_convolvers[TD_ROUNDINGS] = {
    [TD_SINGLE] = convolve_tile_single,
    [TD_DOUBLE] = convolve_tile_double,
    [TD_RECTIFIED] = convolve_tile_rectified,
};

#define FINISH_CHANNEL_INT16(sums)                                                                           \
    "ldrd   r2, r3, [r1, #8]\n"                                                                              \
    ".irp sum, " sums "\n"                                                                                   \
    "    ldrd   r0, r12, [r1]\n"                                                                             \
    "    smlal  r0, r12, \\sum, r2\n"                                                                        \
    "    asr    r12, r3\n"                                                                                   \
    "    ssat   \\sum, #16, r12\n"                                                                           \
    ".endr\n"                                                                                                \
    "adds   r1, #16\n"

#define FINISH_INT16                                                                                         \
    FINISH_CHANNEL_INT16("r8, r9, r10, r11") FINISH_CHANNEL_INT16("r4, r5, r6, r7")                          \
    "ldrd   r0, r2, [sp, #8]\n"                                                                              \
    "add    r3, r0, r2, lsl #1\n"                                                                            \
    "strh   r9, [r0, r2]\n strh r8, [r0], #2\n strh r5, [r0, r2]\n strh r4, [r0], #2\n"                      \
    "strh   r11, [r3, r2]\n strh r10, [r3], #2\n strh r7, [r3, r2]\n strh r6, [r3]\n"

TD_ASSEMBLY void td_convolve_tile_int16(TD_IN_REGISTER const td_tile_job *job)
{
    __asm__(TD_LANDING CONVOLVE_TILE(PLAIN, "52", FINISH_INT16));
}

/* ---- Single pixels. r0: pixel; r1, r2: weights; r4-r7: sums; r8, r9: four depths of the pixel. ---- */

#define LOAD_INT8 "ldr r8, [r0], #4\n sxtb16 r9, r8, ror #8\n sxtb16 r8, r8\n"
#define LOAD_INT16 "ldr r8, [r0], #4\n ldr r9, [r0], #4\n"

#define PAIR_PACKED(weights, odd, even)                                                                      \
    "ldrd   r10, r11, [" weights "], #8\n" ADD(odd, "r10", "r8") ADD(odd, "r11", "r9")                       \
    "sxtb16 r10, r10\n"                                                                                      \
    "sxtb16 r11, r11\n" ADD(even, "r10", "r8") ADD(even, "r11", "r9")

#define PAIR_PLAIN(weights, odd, even)                                                                       \
    "ldrd   r10, r11, [" weights "], #8\n"                                                                   \
    "sxtb16 r12, r10, ror #8\n" ADD(odd, "r12", "r8")                                                        \
    "sxtb16 r12, r11, ror #8\n" ADD(odd, "r12", "r9")                                                        \
    "sxtb16 r10, r10\n"                                                                                      \
    "sxtb16 r11, r11\n" ADD(even, "r10", "r8") ADD(even, "r11", "r9")

/* From the number of quads in r3, puts the loop's entry in r8 and its whole turns in r3. */
#define PIXEL_ENTRY(step_bytes)                                                                              \
    "and    r8, r3, #3\n"                                                                                    \
    "adr.w  r9, 4f\n"                                                                                        \
    "mov    r10, #" step_bytes "\n"                                                                          \
    "mls    r8, r8, r10, r9\n"                                                                               \
    "lsr    r3, #2\n"

#define PIXEL_LOOP(load, pair)                                                                               \
    "movs   r4, #0\n movs r5, #0\n movs r6, #0\n movs r7, #0\n"                                              \
    "mov    pc, r8\n"                                                                                        \
    "3: .rept 4\n" load pair("r1", "r4", "r5") pair("r2", "r6", "r7") ".endr\n"                              \
    "4: subs r3, #1\n"                                                                                       \
    "bpl    3b\n"

#define DEFINE_PIXEL_SUMMER(name, load, pair, step_bytes)                                                    \
    TD_ASSEMBLY void name(TD_IN_REGISTER const void *pixel, TD_IN_REGISTER const uint32_t *weights,          \
                          TD_IN_REGISTER const uint32_t *more_weights, TD_IN_REGISTER uint32_t quads,        \
                          TD_IN_REGISTER int32_t sums[4])                                                    \
    {                                                                                                        \
        __asm__(TD_LANDING "push   {r4-r11, lr}\n" PIXEL_ENTRY(step_bytes) PIXEL_LOOP(load, pair)            \
                "ldr    r0, [sp, #36]\n"                                                                     \
                "stm    r0!, {r4-r7}\n"                                                                      \
                "pop    {r4-r11, pc}\n");                                                                    \
    }

DEFINE_PIXEL_SUMMER(td_sum_pixel_packed, LOAD_INT8, PAIR_PACKED, "68")
DEFINE_PIXEL_SUMMER(td_sum_pixel_plain, LOAD_INT8, PAIR_PLAIN, "84")
DEFINE_PIXEL_SUMMER(td_sum_pixel_int16, LOAD_INT16, PAIR_PLAIN, "80")

/* lr: out; r12: the job. The stack holds the loop's turns and its entry. */
#define DEFINE_PIXEL_CONVOLVER(name, high_word)                                                              \
    static TD_ASSEMBLY void name(TD_IN_REGISTER const td_pixel_job *job, TD_IN_REGISTER int8_t *out)         \
    {                                                                                                        \
        __asm__(TD_LANDING TD_DEFINE_REQUANTIZE(high_word)                                                   \
                /* r8, r9: the factor; r10: the job's offset; r11: that offset, shifted. */                  \
                ".macro finish sum, records, per_channel, unpack\n"                                          \
                "    ldr    r0, [\\records], #4\n"                                                           \
                "    .if \\per_channel\n"                                                                    \
                "    ldrd   r8, r9, [\\records], #8\n"                                                       \
                "    lsl    r11, r10, r9\n"                                                                  \
                "    .endif\n"                                                                               \
                "    add    \\sum, r0, \\sum, \\unpack\n"                                                    \
                "    lsls   \\sum, #1\n"                                                                     \
                "    requantize \\sum, r8, r11, r9, r0\n"                                                    \
                "    strb   \\sum, [lr], #1\n"                                                               \
                ".endm\n"                                                                                    \
                ".macro finish_all per_channel\n"                                                            \
                "    finish r5, r1, \\per_channel, \"lsl #0\"\n"                                             \
                "    finish r4, r1, \\per_channel, \"asr #8\"\n"                                             \
                "    finish r7, r2, \\per_channel, \"lsl #0\"\n"                                             \
                "    finish r6, r2, \\per_channel, \"asr #8\"\n"                                             \
                "    mov    r1, r2\n"                                                                        \
                "    cmp    r1, r3\n"                                                                        \
                "    bne    2b\n"                                                                            \
                "    pop    {r0, r1, r4-r11, pc}\n"                                                          \
                ".endm\n"                                                                                    \
                "push   {r4-r11, lr}\n"                                                                      \
                "mov    r12, r0\n"                                                                           \
                "mov    lr, r1\n"                                                                            \
                "ldrd   r3, r1, [r0, #8]\n" PIXEL_ENTRY("68")                                                \
                "push   {r3, r8}\n"                                                                          \
                "2: ldrd r0, r2, [r12]\n"                                                                    \
                "ldrd   r3, r8, [sp]\n"                                                                      \
                "add    r2, r1\n" PIXEL_LOOP(LOAD_INT8, PAIR_PACKED)                                         \
                "subs   r4, r5\n"                                                                            \
                "subs   r6, r7\n"                                                                            \
                "ldrd   r3, r10, [r12, #16]\n"                                                               \
                "ldr    r0, [r12, #24]\n"                                                                    \
                "cmp    r0, #0\n"                                                                            \
                "beq    5f\n"                                                                                \
                "ldrd   r8, r9, [r0]\n"                                                                      \
                "lsl    r11, r10, r9\n"                                                                      \
                "finish_all 0\n"                                                                             \
                "5: finish_all 1\n"                                                                          \
                ".purgem finish\n .purgem finish_all\n" TD_FORGET_REQUANTIZE);                               \
    }

DEFINE_PIXEL_CONVOLVER(convolve_pixel_single, TD_HIGH_WORD_SINGLE)
DEFINE_PIXEL_CONVOLVER(convolve_pixel_double, TD_HIGH_WORD_DOUBLE)

td_pixel_convolver *const td_pixel_convolvers[TD_ROUNDINGS] = {
    [TD_SINGLE] = convolve_pixel_single,
    [TD_DOUBLE] = convolve_pixel_double,
    [TD_RECTIFIED] = convolve_pixel_double,
};
