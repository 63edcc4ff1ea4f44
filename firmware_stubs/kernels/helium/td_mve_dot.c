/* VMLADAVA accumulates in even registers only, and these loops use all eight of them, which compilers do
 * not manage. Loads and multiplies alternate, so that the core's two beats overlap them. */
#include "td_mve_dot.h"

#include "td_assembly.h"

#define DEFINE_DOT(name, body)                                                                               \
    static TD_ASSEMBLY void name(TD_IN_REGISTER const void *patches, TD_IN_REGISTER const int8_t *weights,   \
                                 TD_IN_REGISTER int32_t *sums, TD_IN_REGISTER const td_mve_dot *dot)         \
    {                                                                                                        \
        __asm__(TD_LANDING "push {r4-r11, lr}\n"                                                             \
                "mov r9, r2\n"                                                                               \
                "ldm r3, {r4, r5, r6, r7, r8}\n"                                                             \
                "vctp.8 r6\n" body "pop {r4-r11, pc}\n");                                                    \
    }

/* Stores eight sums, and goes back to the label 1 for the next eight until r11 runs out. */
#define NEXT_SUMS                                                                                            \
    "stm r9!, {r0, r2, r4, r6, r8, r10, r12, lr}\n"                                                          \
    "subs r11, r11, #1\n"                                                                                    \
    "bne 1b\n"

#define WEIGHTS(bits, vector, pointer) "vldrb.s" #bits " " vector ", [" pointer "], #(128 / " #bits ")\n"
#define ADD(bits, sum, values, weights) "vmladava.s" #bits " " sum ", " values ", " weights "\n"

/* ---- Pairs of patches ---- */

/* One vector of two patches, which `first` and `second` load, by the four channels at r1. */
#define PAIR_STEP(bits, first, second)                                                                       \
    WEIGHTS(bits, "q2", "r1") first ADD(bits, "r0", "q0", "q2") second ADD(bits, "r8", "q1", "q2")           \
    WEIGHTS(bits, "q3", "r1") ADD(bits, "r2", "q0", "q3")                                                    \
    WEIGHTS(bits, "q2", "r1") ADD(bits, "r10", "q1", "q3") ADD(bits, "r4", "q0", "q2")                       \
    WEIGHTS(bits, "q3", "r1") ADD(bits, "r12", "q1", "q2") ADD(bits, "r6", "q0", "q3")                       \
    ADD(bits, "lr", "q1", "q3")

#define PAIR_STEPS(bits, count, second)                                                                      \
    ".rept " #count "\n" PAIR_STEP(bits, "vldrb.u8 q0, [r3], #16\n", "vldrb.u8 q1, " second "\n") ".endr\n"

/* The last vector's weights stay in q4 to q7. This is all of its step but the first product. */
#define LAST_PRODUCTS(bits)                                                                                  \
    ADD(bits, "r2", "q0", "q5") ADD(bits, "r4", "q0", "q6") ADD(bits, "r6", "q0", "q7")                      \
    ADD(bits, "r8", "q1", "q4") ADD(bits, "r10", "q1", "q5") ADD(bits, "r12", "q1", "q6")                    \
    ADD(bits, "lr", "q1", "q7")

/* What one load from the stack gives each pair: the biases twice, the weights in r1, and r7. */
#define PAIR_START "{r0, r1, r2, r4, r6, r7, r8, r10, r12, lr}\n"

/* Runs `steps` on each pair, for the even channels and then the odd ones. `prepare` sets r7. */
#define EACH_PAIR(bits, prepare, steps)                                                                      \
    "vpush {d8-d15}\n"                                                                                       \
    "adds r2, r0, r4\n"                                                                                      \
    "lsl r6, r7, #(7 - " #bits " / 8)\n" /* the bytes of weights before the last vector's */                 \
    "sub r8, r4, r7, lsl #3\n"                                                                               \
    "add r8, r8\n" /* from a patch's last vector to the next pair's patch */                                 \
    "add r10, r9, r5, lsl #6\n" /* the end of the sums */                                                    \
    "push {r0, r2, r5, r6, r8, r10, r11}\n" /* from sp + 40; the last is for the next group's address */     \
    "sub sp, #40\n" prepare                                                                                  \
    "3: ldm r1, {r8, r10, r12, lr}\n"                                                                        \
    "ldm r1!, {r0, r2, r4, r6}\n"                                                                            \
    "stm sp, " PAIR_START                                                                                    \
    "ldrd r11, r3, [sp, #48]\n"                                                                              \
    "add r1, r3\n"                                                                                           \
    WEIGHTS(bits, "q4", "r1") WEIGHTS(bits, "q5", "r1") WEIGHTS(bits, "q6", "r1") WEIGHTS(bits, "q7", "r1")  \
    "str r1, [sp, #64]\n"                                                                                    \
    "ldrd r3, r5, [sp, #40]\n"                                                                               \
    "1: ldm sp, " PAIR_START steps NEXT_SUMS                                                                 \
    "ldr r7, [sp, #20]\n"                                                                                    \
    "ldrd r0, r1, [sp, #60]\n"                                                                               \
    "cmp r9, r0\n"                                                                                           \
    "bne 3b\n"                                                                                               \
    "add sp, #68\n"                                                                                          \
    "vpop {d8-d15}\n"

#define LAST_STEP(bits, onward)                                                                              \
    "vpsttt\n"                                                                                               \
    "vldrbt.u8 q0, [r3]\n"                                                                                   \
    "vmladavat.s" #bits " r0, q0, q4\n"                                                                      \
    "vldrbt.u8 q1, [r5]\n"                                                                                   \
    "add r3, " onward "\n"                                                                                   \
    "add r5, " onward "\n" LAST_PRODUCTS(bits)

#define SHORT_PAIRS(bits, full)                                                                              \
    EACH_PAIR(bits, "mov r7, r8\n", PAIR_STEPS(bits, full, "[r5], #16") LAST_STEP(bits, "r7"))

/* Four vectors at a time, then `rest` full ones, then the last. */
#define LONG_PAIRS(bits, rest)                                                                               \
    EACH_PAIR(bits, "lsrs r7, r7, #2\n",                                                                     \
              "2:\n" PAIR_STEPS(bits, 4, "[r5], #16")                                                        \
              "subs r7, #1\n"                                                                                \
              "bne 2b\n" PAIR_STEPS(bits, rest, "[r5], #16")                                                 \
              "ldr r1, [sp, #56]\n" LAST_STEP(bits, "r1"))

/* Patches of whole vectors, end to end, need one pointer and no predicate. */
#define PACKED_PAIRS(full)                                                                                   \
    EACH_PAIR(8, "",                                                                                         \
              PAIR_STEPS(8, full, "[r3, #(16 * " #full ")]")                                                 \
              "vldrb.u8 q0, [r3], #(32 + 16 * " #full ")\n" ADD(8, "r0", "q0", "q4")                         \
              "vldrb.u8 q1, [r3, #-16]\n" LAST_PRODUCTS(8))

/* ---- Blocks of channels ---- */

#define GROUP_STEP(bits, pointer, sums)                                                                      \
    ".irp sum, " sums "\n" WEIGHTS(bits, "q1", pointer) ADD(bits, "\\sum", "q0", "q1") ".endr\n"

/* The vector in q0, by the even channels at r1 and the odd ones at r5. */
#define BLOCK_STEP(bits) GROUP_STEP(bits, "r1", "r0, r2, r4, r6") GROUP_STEP(bits, "r5", "r8, r10, r12, lr")
#define FULL_BLOCK_STEP(bits) "vldrb.u8 q0, [r3], #16\n" BLOCK_STEP(bits)

#define BLOCKS(bits)                                                                                         \
    "mov r11, r5\n"                                                                                          \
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
    "vldrbt.u8 q0, [r3]\n" BLOCK_STEP(bits) NEXT_SUMS "add sp, #16\n"

/* ---- The functions ---- */

#define DEFINE_PAIRS(bits, rest)                                                                             \
    DEFINE_DOT(pairs##bits##_short##rest, SHORT_PAIRS(bits, rest))                                           \
    DEFINE_DOT(pairs##bits##_long##rest, LONG_PAIRS(bits, rest))

#define DEFINE_ALL(bits)                                                                                     \
    DEFINE_DOT(blocks##bits, BLOCKS(bits))                                                                   \
    DEFINE_PAIRS(bits, 0) DEFINE_PAIRS(bits, 1) DEFINE_PAIRS(bits, 2) DEFINE_PAIRS(bits, 3)

DEFINE_ALL(8)
DEFINE_ALL(16)
DEFINE_DOT(packed_pairs0, PACKED_PAIRS(0))
DEFINE_DOT(packed_pairs1, PACKED_PAIRS(1))
DEFINE_DOT(packed_pairs2, PACKED_PAIRS(2))
DEFINE_DOT(packed_pairs3, PACKED_PAIRS(3))

#define VARIANTS(bits)                                                                                       \
    pairs##bits##_short0, pairs##bits##_short1, pairs##bits##_short2, pairs##bits##_short3,                  \
        pairs##bits##_long0, pairs##bits##_long1, pairs##bits##_long2, pairs##bits##_long3

static td_mve_dot_function *const pair_functions[2][8] = {{VARIANTS(8)}, {VARIANTS(16)}};
static td_mve_dot_function *const packed_functions[4] = {packed_pairs0, packed_pairs1, packed_pairs2,
                                                         packed_pairs3};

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

void td_mve_space_patches(td_mve_dot *dot, uint32_t stride, uint32_t width)
{
    const uint32_t full = dot->full_vectors;
    dot->stride = stride;
    if (width == 1 && full < 4 && dot->last_bytes == 16 && stride == 16 * (full + 1)) {
        dot->pairs = packed_functions[full];
    }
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
