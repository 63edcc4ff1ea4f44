/* VMLADAVA accumulates in even registers only, and these loops use all eight of them, which compilers do
 * not manage. Loads and multiplies alternate, so that the core's two beats overlap them. */
#include "td_mve_dot.h"

#include "td_assembly.h"

/* The body has the label 1, where it starts on each eight sums. It pushes four words before that. */
#define DEFINE_DOT(name, body)                                                                               \
    static TD_ASSEMBLY void name(TD_IN_REGISTER const void *patches, TD_IN_REGISTER const int8_t *weights,   \
                                 TD_IN_REGISTER int32_t *sums, TD_IN_REGISTER const td_mve_dot *dot)         \
    {                                                                                                        \
        __asm__(TD_LANDING "push {r4-r11, lr}\n"                                                             \
                "mov r9, r2\n"                                                                               \
                "ldm r3, {r4, r5, r6, r7, r8}\n"                                                             \
                "mov r11, r5\n"                                                                              \
                "vctp.8 r6\n" body                                                                           \
                "stm r9!, {r0, r2, r4, r6, r8, r10, r12, lr}\n"                                              \
                "subs r11, r11, #1\n"                                                                        \
                "bne 1b\n"                                                                                   \
                "add sp, #16\n"                                                                              \
                "pop {r4-r11, pc}\n");                                                                       \
    }

#define WEIGHTS(bits, vector, pointer) "vldrb.s" #bits " " vector ", [" pointer "], #(128 / " #bits ")\n"
#define ADD(bits, sum, values, weights) "vmladava.s" #bits " " sum ", " values ", " weights "\n"

/* ---- Pairs of patches ---- */

#define LOAD_FULL(first_product) "vldrb.u8 q0, [r3], #16\n" first_product "vldrb.u8 q1, [r5], #16\n"
#define LOAD_LAST(first_product) "vpstt\n vldrbt.u8 q0, [r3], #16\n vldrbt.u8 q1, [r5], #16\n" first_product

/* One vector of the patches at r3 and r5, by the four channels at r1. */
#define PAIR_STEP(bits, load)                                                                                \
    WEIGHTS(bits, "q2", "r1") load(ADD(bits, "r0", "q0", "q2")) ADD(bits, "r8", "q1", "q2")                  \
    WEIGHTS(bits, "q3", "r1") ADD(bits, "r2", "q0", "q3")                                                    \
    WEIGHTS(bits, "q2", "r1") ADD(bits, "r10", "q1", "q3") ADD(bits, "r4", "q0", "q2")                       \
    WEIGHTS(bits, "q3", "r1") ADD(bits, "r12", "q1", "q2") ADD(bits, "r6", "q0", "q3")                       \
    ADD(bits, "lr", "q1", "q3")

#define FULL_PAIR_STEPS(bits, count) ".rept " #count "\n" PAIR_STEP(bits, LOAD_FULL) ".endr\n"

/* Four vectors at a time if `looped`, then `rest` full ones, then the last. */
#define PAIRS(bits, looped, rest)                                                                            \
    "sub r2, r4, r7, lsl #4\n"                                                                               \
    "subs r2, #16\n" /* from the end of a patch's vectors to the next patch */                               \
    "subs r5, r0, r2\n"                                                                                      \
    "lsrs r7, r7, #2\n"                                                                                      \
    "push {r1, r2, r4, r7}\n"                                                                                \
    "1: ldm sp, {r1, r2, r4, r7}\n"                                                                          \
    "adds r3, r5, r2\n"                                                                                      \
    "adds r5, r3, r4\n"                                                                                      \
    "ldm r1, {r8, r10, r12, lr}\n"                                                                           \
    "ldm r1!, {r0, r2, r4, r6}\n"                                                                            \
    ".if " #looped "\n"                                                                                      \
    "2:\n" FULL_PAIR_STEPS(bits, 4)                                                                          \
    "subs r7, #1\n"                                                                                          \
    "bne 2b\n"                                                                                               \
    ".endif\n" FULL_PAIR_STEPS(bits, rest) PAIR_STEP(bits, LOAD_LAST)

/* ---- Blocks of channels ---- */

#define GROUP_STEP(bits, pointer, sums)                                                                      \
    ".irp sum, " sums "\n" WEIGHTS(bits, "q1", pointer) ADD(bits, "\\sum", "q0", "q1") ".endr\n"

/* The vector in q0, by the even channels at r1 and the odd ones at r5. */
#define BLOCK_STEP(bits) GROUP_STEP(bits, "r1", "r0, r2, r4, r6") GROUP_STEP(bits, "r5", "r8, r10, r12, lr")
#define FULL_BLOCK_STEP(bits) "vldrb.u8 q0, [r3], #16\n" BLOCK_STEP(bits)

#define BLOCKS(bits)                                                                                         \
    "mov r5, r1\n"                                                                                           \
    "mov r3, r0\n"                                                                                           \
    "push {r3, r7, r8, r9}\n"                                                                                \
    "1: ldm sp, {r3, r7, r8}\n"                                                                              \
    "mov r1, r5\n"                                                                                           \
    "add r5, r8\n"                                                                                           \
    "ldm r1!, {r0, r2, r4, r6}\n"                                                                            \
    "ldm r5!, {r8, r10, r12, lr}\n"                                                                          \
    "lsrs r7, r7, #1\n"                                                                                      \
    "bcc 2f\n" FULL_BLOCK_STEP(bits)                                                                         \
    "2: beq 3f\n"                                                                                            \
    "4:\n" FULL_BLOCK_STEP(bits) FULL_BLOCK_STEP(bits)                                                       \
    "subs r7, #1\n"                                                                                          \
    "bne 4b\n"                                                                                               \
    "3: vpst\n"                                                                                              \
    "vldrbt.u8 q0, [r3]\n" BLOCK_STEP(bits)

/* ---- The functions ---- */

#define DEFINE_PAIRS(bits, rest)                                                                             \
    DEFINE_DOT(pairs##bits##_short##rest, PAIRS(bits, 0, rest))                                              \
    DEFINE_DOT(pairs##bits##_long##rest, PAIRS(bits, 1, rest))

#define DEFINE_ALL(bits)                                                                                     \
    DEFINE_DOT(blocks##bits, BLOCKS(bits))                                                                   \
    DEFINE_PAIRS(bits, 0) DEFINE_PAIRS(bits, 1) DEFINE_PAIRS(bits, 2) DEFINE_PAIRS(bits, 3)

DEFINE_ALL(8)
DEFINE_ALL(16)

#define VARIANTS(bits)                                                                                       \
    pairs##bits##_short0, pairs##bits##_short1, pairs##bits##_short2, pairs##bits##_short3,                  \
        pairs##bits##_long0, pairs##bits##_long1, pairs##bits##_long2, pairs##bits##_long3

static td_mve_dot_function *const pair_functions[2][8] = {{VARIANTS(8)}, {VARIANTS(16)}};

uint32_t td_mve_group_bytes(uint32_t depth, uint32_t width)
{
    uint32_t lanes = 16 / width;
    return depth - 1 < (1u << 28) ? 4 * (sizeof(int32_t) + td_mve_divide_up(depth, lanes) * lanes)
                                  : UINT32_MAX;
}

void td_mve_open_dot(td_mve_dot *dot, uint32_t depth, uint32_t width)
{
    uint32_t full = (depth * width - 1) / 16;
    dot->last_bytes = depth * width - 16 * full;
    dot->full_vectors = full;
    dot->group_bytes = td_mve_group_bytes(depth, width);
    dot->pairs = pair_functions[width - 1][full < 4 ? full : 4 + full % 4];
    dot->blocks = width == 1 ? blocks8 : blocks16;
}

void td_mve_dot_row(td_mve_dot *dot, const void *patch, const int8_t *weights, const td_mve_rescale *rescale,
                    const td_mve_scales *scales, int32_t *sums, int8_t *out, uint32_t channels)
{
    for (;;) {
        uint32_t count = td_smaller(channels, TD_MVE_CHANNELS);
        dot->count = td_mve_divide_up(count, TD_MVE_BLOCK);
        dot->blocks(patch, weights, sums, dot);
        td_mve_write_row(rescale, scales, sums, out, count);
        channels -= count;
        if (channels == 0) return;
        weights += TD_MVE_SUMS * 2 * dot->group_bytes;
        scales += TD_MVE_SUMS * rescale->per_channel;
        out += count * rescale->width;
    }
}
