/* Throughout, r11 points to the td_mve_sweep and r9 to the block's weights. */
#include "td_mve_sweep.h"

#include "td_assembly.h"

/* Copies a block's inputs to the planes. `fourth` adds the fourth row to the third, in q2. */
#define SWEEP_COPY(fourth)                                                                                   \
    "ldm r11, {r0-r8, r10, lr}\n"                                                                            \
    "vldrw.u32 q0, [r11]\n"                                                                                  \
    "vldrw.u32 q1, [r11, #44]\n"                                                                             \
    "vadd.i32 q0, q0, q1\n"                                                                                  \
    "vstrw.32 q0, [r11]\n"                                                                                   \
    "wls lr, lr, 3f\n"                                                                                       \
    "2: vldrb.u16 q0, [r0]\n"                                                                                \
    "add r0, r4\n"                                                                                           \
    "vldrb.u16 q1, [r1]\n"                                                                                   \
    "vsli.16 q0, q1, #8\n"                                                                                   \
    "add r1, r5\n"                                                                                           \
    "vldrb.u16 q2, [r2]\n"                                                                                   \
    "vmov q1, q0\n"                                                                                          \
    "add r2, r6\n" fourth                                                                                    \
    "vsli.32 q0, q2, #16\n"                                                                                  \
    "vstrw.32 q0, [r8], #16\n"                                                                               \
    "vsri.32 q2, q1, #16\n"                                                                                  \
    "vstrw.32 q2, [r10], #16\n"                                                                              \
    "le lr, 2b\n"                                                                                            \
    "3:\n"

#define SWEEP_FOURTH_ROW "vldrb.u16 q3, [r3]\n vsli.16 q2, q3, #8\n add r3, r7\n"

#define SWEEP_TAPS(half)                                                                                     \
    ".irp n, 4, 5, 6, 7\n"                                                                                   \
    "vldrw.u32 q\\n, [r9, #(64 * " #half " + 16 * \\n - 32)]\n"                                              \
    ".endr\n"

#define SWEEP_PATCH                                                                                          \
    ".irp part, 0, 1, 2, 3\n"                                                                                \
    "vld4\\part\\().32 {q0, q1, q2, q3}, [r1]\n"                                                             \
    ".endr\n"                                                                                                \
    "add r1, r7\n"

/* The sums of four channels go to r3, for r5 patches that start at r1 and are r7 apart. */
#define SWEEP_ONE_ROW(half)                                                                                  \
    SWEEP_TAPS(half)                                                                                         \
    "add r4, r9, #(16 * " #half ")\n"                                                                        \
    "dls lr, r5\n"                                                                                           \
    "2:\n" SWEEP_PATCH                                                                                       \
    "ldm r4, {r0, r2, r6, r8}\n"                                                                             \
    "vmladava.s8 r0, q0, q4\n"                                                                               \
    "vmladava.s8 r2, q1, q5\n"                                                                               \
    "vmladava.s8 r6, q2, q6\n"                                                                               \
    "vmladava.s8 r8, q3, q7\n"                                                                               \
    "stm r3!, {r0, r2, r6, r8}\n"                                                                            \
    "le lr, 2b\n"

/* The lower output row finds its inputs one byte up in each word. */
#define SWEEP_BOTH(upper, lower, patch, taps)                                                                \
    "vmladava.s8 " upper ", " patch ", " taps "\n"                                                           \
    "vshr.u32 " patch ", " patch ", #8\n"                                                                    \
    "vmladava.s8 " lower ", " patch ", " taps "\n"

#define SWEEP_TWO_ROWS(half)                                                                                 \
    "vldrw.u32 q0, [r9, #(16 * " #half ")]\n"                                                                \
    "vstrw.32 q0, [sp]\n"                                                                                    \
    "vstrw.32 q0, [sp, #16]\n" SWEEP_TAPS(half)                                                              \
    "2:\n" SWEEP_PATCH                                                                                       \
    "ldm sp, {r0, r2, r4, r6, r8, r10, r12, lr}\n"                                                           \
    SWEEP_BOTH("r0", "r8", "q0", "q4") SWEEP_BOTH("r2", "r10", "q1", "q5")                                   \
    SWEEP_BOTH("r4", "r12", "q2", "q6") SWEEP_BOTH("r6", "lr", "q3", "q7")                                   \
    "stm r3!, {r0, r2, r4, r6, r8, r10, r12, lr}\n"                                                          \
    "subs r5, #1\n"                                                                                          \
    "bne 2b\n"

/* td_mve_scale's products, of the sums in q2. r12 holds 1. */
#define SWEEP_RELU(result, multiplier) "vqrdmulh.s32 " result ", q2, " multiplier "\n"
#define SWEEP_DOUBLE(result, multiplier) SWEEP_RELU(result, multiplier) "vqdmlah.s32 " result ", q2, r12\n"
#define SWEEP_SINGLE(result, multiplier) "vqdmulh.s32 " result ", q2, " multiplier "\n"

/* One pixel, from the even sums at r1 and the odd ones at r3. */
#define SWEEP_WRITE(product, out)                                                                            \
    "vldrw.u32 q2, [r1], #16\n" product("q0", "q4")                                                          \
    "vldrw.u32 q2, [r3], #16\n"                                                                              \
    "vrshl.s32 q0, q0, q6\n" product("q1", "q5")                                                             \
    "vqmovnb.s32 q0, q0\n"                                                                                   \
    "vrshl.s32 q1, q1, q7\n"                                                                                 \
    "vqmovnt.s32 q0, q1\n"                                                                                   \
    "vqadd.s16 q0, q0, r10\n"                                                                                \
    "vqmovnb.s16 q0, q0\n"                                                                                   \
    "vstrb.16 q0, [" out "]\n"                                                                               \
    "add " out ", r7\n"

#define DEFINE_SWEEP(name, rows, fourth, sum, writes)                                                        \
    static TD_ASSEMBLY void name(TD_IN_REGISTER td_mve_sweep *sweep, TD_IN_REGISTER const int32_t *weights)  \
    {                                                                                                        \
        __asm__(TD_LANDING "push {r4-r11, lr}\n"                                                             \
                "vpush {d8-d15}\n"                                                                           \
                "sub sp, #36\n"                                                                              \
                "mov r11, r0\n"                                                                              \
                "mov r9, r1\n"                                                                               \
                "1:\n" SWEEP_COPY(fourth)                                                                    \
                "ldrd r7, r3, [r11, #72]\n"                                                                  \
                "ldrd r1, r5, [r11, #60]\n" sum(0)                                                           \
                "ldrd r5, r1, [r11, #64]\n" sum(1)                                                           \
                "add r9, #160\n"                                                                             \
                "add r0, r11, #76\n"                                                                         \
                "ldm r0, {r1, r2, r4, r5, r6, r7, r8, r10}\n"                                                \
                "ldr r12, [r11, #64]\n"                                                                      \
                "vldrw.u32 q4, [r2]\n"                                                                       \
                "add r3, r1, r12, lsl #(3 + " #rows ")\n"                                                    \
                "vldrw.u32 q5, [r2, #16]\n"                                                                  \
                "add r0, r4, r8\n"                                                                           \
                "vldrb.s32 q6, [r2, #32]\n"                                                                  \
                "subs r5, #1\n" /* nothing below changes the flags */                                        \
                "vldrb.s32 q7, [r2, #36]\n"                                                                  \
                "add r2, r6\n"                                                                               \
                "add r6, r4, #8\n"                                                                           \
                "strd r2, r6, [r11, #80]\n"                                                                  \
                "str r5, [r11, #88]\n"                                                                       \
                "dls lr, r12\n"                                                                              \
                "mov r12, #1\n"                                                                              \
                "2:\n" writes                                                                                \
                "le lr, 2b\n"                                                                                \
                "bne 1b\n"                                                                                   \
                "add sp, #36\n"                                                                              \
                "vpop {d8-d15}\n"                                                                            \
                "pop {r4-r11, pc}\n");                                                                       \
    }

#define DEFINE_SWEEPS(name, product)                                                                         \
    DEFINE_SWEEP(name##_one_row, 1, "", SWEEP_ONE_ROW, SWEEP_WRITE(product, "r4"))                           \
    DEFINE_SWEEP(name##_two_rows, 2, SWEEP_FOURTH_ROW, SWEEP_TWO_ROWS,                                       \
                 SWEEP_WRITE(product, "r4") SWEEP_WRITE(product, "r0"))

DEFINE_SWEEPS(sweep_relu, SWEEP_RELU)
DEFINE_SWEEPS(sweep_double, SWEEP_DOUBLE)
DEFINE_SWEEPS(sweep_single, SWEEP_SINGLE)

const td_mve_sweep_pair td_mve_sweeps[TD_MVE_ANY_DOUBLE] = {
    {sweep_relu_one_row, sweep_relu_two_rows},
    {sweep_double_one_row, sweep_double_two_rows},
    {sweep_single_one_row, sweep_single_two_rows},
};
