/* Assembly for the loops on tiles. A run of N loads takes N + 1 cycles, and an LDRD takes 3 wherever it
 * stands, so they load single words, in as few runs as their registers allow.
 *
 * r0: tile; r1: weights; r4-r7: the odd channel's sums; r8-r11: the even one's; r12, lr: their weights.
 * The address at which r1 ends is at [sp], and td_short_offset at [sp, #20]. */
#ifndef TD_DSP_LOOPS_H
#define TD_DSP_LOOPS_H

#include "td_dsp.h"

#define TD_TILE_PACKED "sxtb16 lr, r12\n"
#define TD_TILE_PLAIN TD_TILE_PACKED "sxtb16 r12, r12, ror #8\n"

#define TD_TILE_START(sum, a, b) "smuad " sum ", " a ", " b "\n"
#define TD_TILE_ADD(sum, a, b) "smlad " sum ", " a ", " b ", " sum "\n"

#define TD_TILE_STEP(advance, load_weights, widen_weights, multiply)                                         \
    "ldr.n  r2, [r0, #4]\n"                                                                                  \
    "ldr.n  r3, [r0, #8]\n" load_weights widen_weights                                                       \
    multiply("r5", "r12", "r2") multiply("r6", "r12", "r3")                                                  \
    multiply("r9", "lr", "r2") multiply("r10", "lr", "r3")                                                   \
    "ldr.n  r3, [r0, #12]\n"                                                                                 \
    "ldr    r2, [r0], #" advance "\n"                                                                        \
    multiply("r7", "r12", "r3") multiply("r4", "r12", "r2")                                                  \
    multiply("r11", "lr", "r3") multiply("r8", "lr", "r2")
#define TD_TILE_WEIGHTS "ldr r12, [r1], #4\n"
#define TD_TILE_LAST_WEIGHTS "ldr lr, [sp]\n" TD_TILE_WEIGHTS "cmp r1, lr\n"

/* r1 is at the records. `doubling` is the shift that turns what the loop left into twice the sum. */
#define TD_FINISH_CHANNEL_INT8(record, sums, doubling)                                                       \
    "ldr    r2, [r1, #" record "]\n"                                                                         \
    "ldr    r3, [r1, #" record " + 4]\n"                                                                     \
    "ldr    r12, [r1, #" record " + 8]\n"                                                                    \
    "ldr    lr, [sp, #20]\n"                                                                                 \
    "lsls   r2, #1\n"                                                                                        \
    "lsl    lr, lr, r12\n"                                                                                   \
    ".irp sum, " sums "\n add \\sum, r2, \\sum, " doubling "\n .endr\n"                                      \
    ".irp sum, " sums "\n requantize \\sum, r3, lr, r12, r2\n .endr\n"

#define TD_FINISH_INT8                                                                                       \
    "sub    r4, r8\n sub r5, r9\n sub r6, r10\n sub r7, r11\n"                                               \
    TD_FINISH_CHANNEL_INT8("0", "r8, r9, r10, r11", "lsl #1")                                                \
    TD_FINISH_CHANNEL_INT8("12", "r4, r5, r6, r7", "asr #7")

#endif
