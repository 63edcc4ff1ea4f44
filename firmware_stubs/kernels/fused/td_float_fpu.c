/* The products of td_float_products.h for a scalar FPU, with sixteen sums in s0 to s15.
 *
 * On a Cortex-M4 a fused multiply-add takes three cycles. A multiply and an add take one each, provided that
 * neither directly follows what it needs, and loads are cheapest in groups. Compilers ignore all this. */
#include "td_float_products.h"

#if TD_FPU && !TD_FLOAT_VECTORS

#include "td_assembly.h"

#define FPU_CLEAR(low, high) "vmov s" #low ", s" #high ", lr, lr\n"

/* r0 is the walk, r1 the weights and r3 the data. `many` takes 2^`bits` values of a run, and `one` takes one.
 * `move` adds lr to each pointer to the data. A wide instruction is fetched sooner if it starts on a word. */
#define FPU_FUNCTION(name, start, bits, many, one, move, store)                                              \
    TD_ASSEMBLY void name(TD_IN_REGISTER const td_float_walk *walk, TD_IN_REGISTER const int8_t *w,          \
                          TD_IN_REGISTER float *sums)                                                        \
    {                                                                                                        \
        __asm__(TD_LANDING "push {r2, r4-r8, r10, lr}\n"                                                     \
                "vpush {s16-s31}\n"                                                                          \
                "ldm r0, {r3, r4, r7, r8}\n"                                                                 \
                "mov lr, #0\n" FPU_CLEAR(0, 1) FPU_CLEAR(2, 3) FPU_CLEAR(4, 5) FPU_CLEAR(6, 7)               \
                FPU_CLEAR(8, 9) FPU_CLEAR(10, 11) FPU_CLEAR(12, 13) FPU_CLEAR(14, 15) start                  \
                "1: ldr r10, [r0, #16]\n"                                                                    \
                "2: ldr r12, [r0, #20]\n"                                                                    \
                "subs r12, r12, #(1 << " #bits ")\n"                                                         \
                "bcc 4f\n"                                                                                   \
                ".p2align 2\n 3:\n" many                                                                     \
                "subs r12, r12, #(1 << " #bits ")\n"                                                         \
                "bcs 3b\n"                                                                                   \
                "4: adds r12, r12, #(1 << " #bits ")\n"                                                      \
                "beq 6f\n"                                                                                   \
                "5:\n" one                                                                                   \
                "subs r12, r12, #1\n"                                                                        \
                "bne 5b\n"                                                                                   \
                "6: ldr lr, [r0, #24]\n" move                                                                \
                "subs r10, r10, #1\n"                                                                        \
                "bne 2b\n"                                                                                   \
                "ldrd lr, r2, [r0, #28]\n" move                                                              \
                "add r1, r1, r2\n"                                                                           \
                "subs r8, r8, #1\n"                                                                          \
                "bne 1b\n"                                                                                   \
                "vpop {s16-s31}\n"                                                                           \
                "pop {r2}\n" store                                                                           \
                "pop {r4-r8, r10, pc}\n");                                                                   \
    }

/* Two int8 weights, as integers in two float registers. */
#define FPU_BYTES(at, low, high)                                                                             \
    "ldrsb r2, [r1, #" #at "]\n ldrsb lr, [r1, #" #at " + 1]\n vmov s" #low ", s" #high ", r2, lr\n"
#define FPU_CONVERT(list) ".irp each, " list "\n vcvt.f32.s32 s\\each, s\\each\n .endr\n"

/* ---- Four pixels, at r3 to r6, by four channels, whose weights go to s24 to s27 ---- */

#define FPU_FOUR_FLOATS "vldm r1, {s24-s27}\n add.w r1, r1, r7\n"
#define FPU_FOUR_BYTES                                                                                       \
    FPU_BYTES(0, 24, 25) FPU_BYTES(2, 26, 27) FPU_CONVERT("24, 25, 26, 27") "add.w r1, r1, r7\n"

#define FPU_PIXEL(x, a, b, c, d)                                                                             \
    "vmul.f32 s28, s24, s" #x "\n vmul.f32 s29, s25, s" #x "\n"                                              \
    "vmul.f32 s30, s26, s" #x "\n vmul.f32 s31, s27, s" #x "\n"                                              \
    "vadd.f32 s" #a ", s" #a ", s28\n vadd.f32 s" #b ", s" #b ", s29\n"                                      \
    "vadd.f32 s" #c ", s" #c ", s30\n vadd.f32 s" #d ", s" #d ", s31\n"
#define FPU_PIXELS(p, q, r, s)                                                                               \
    FPU_PIXEL(p, 0, 1, 2, 3) FPU_PIXEL(q, 4, 5, 6, 7) FPU_PIXEL(r, 8, 9, 10, 11) FPU_PIXEL(s, 12, 13, 14, 15)

#define FPU_TILE(name, weights)                                                                              \
    FPU_FUNCTION(name, "add r5, r3, r4, lsl #1\n add r6, r5, r4\n add r4, r3, r4\n", 1,                      \
                 "vldm r3!, {s16, s17}\n vldm r4!, {s18, s19}\n"                                             \
                 "vldm r5!, {s20, s21}\n vldm r6!, {s22, s23}\n"                                             \
                 weights FPU_PIXELS(16, 18, 20, 22) weights FPU_PIXELS(17, 19, 21, 23),                      \
                 "vldm r3!, {s16}\n vldm r4!, {s18}\n vldm r5!, {s20}\n vldm r6!, {s22}\n"                   \
                 weights FPU_PIXELS(16, 18, 20, 22),                                                         \
                 "add r3, r3, lr\n add r4, r4, lr\n add r5, r5, lr\n add r6, r6, lr\n",                      \
                 "add r3, r2, #64\n add r4, r2, #128\n add r5, r2, #192\n"                                   \
                 "vstm r2, {s0-s3}\n vstm r3, {s4-s7}\n vstm r4, {s8-s11}\n vstm r5, {s12-s15}\n")

FPU_TILE(td_fpu_four_by_four, FPU_FOUR_FLOATS)
FPU_TILE(td_fpu_hybrid_four_by_four, FPU_FOUR_BYTES)

/* One pixel alone. For fp32 weights the compilers' own loop is quick enough. */
FPU_FUNCTION(td_fpu_hybrid_one_by_four, "", 1,
             "vldm r3!, {s16, s17}\n"
             FPU_FOUR_BYTES FPU_PIXEL(16, 0, 1, 2, 3) FPU_FOUR_BYTES FPU_PIXEL(17, 0, 1, 2, 3),
             "vldm r3!, {s16}\n" FPU_FOUR_BYTES FPU_PIXEL(16, 0, 1, 2, 3), "add r3, r3, lr\n",
             "vstm r2, {s0-s3}\n")

/* ---- One pixel by sixteen channels, whose weights go to s24 to s31 in two halves ---- */

#define FPU_LOW_FLOATS "vldm r1!, {s24-s31}\n"
#define FPU_HIGH_FLOATS "vldm r1, {s24-s31}\n"
#define FPU_MORE_BYTES(at, a, b, c, d)                                                                       \
    "ldrsb r4, [r1, #" #at "]\n ldrsb r5, [r1, #" #at " + 1]\n"                                              \
    "ldrsb r2, [r1, #" #at " + 2]\n ldrsb lr, [r1, #" #at " + 3]\n"                                          \
    "vmov s" #a ", s" #b ", r4, r5\n vmov s" #c ", s" #d ", r2, lr\n"
#define FPU_EIGHT_BYTES(low, high)                                                                           \
    FPU_MORE_BYTES(low, 24, 25, 26, 27) FPU_MORE_BYTES(high, 28, 29, 30, 31)                                 \
    FPU_CONVERT("24, 25, 26, 27, 28, 29, 30, 31")

#define FPU_SCALE(x)                                                                                         \
    ".irp each, 24, 25, 26, 27, 28, 29, 30, 31\n vmul.f32 s\\each, s\\each, s" #x "\n .endr\n"
#define FPU_ADD(sum, product) "vadd.f32 s" #sum ", s" #sum ", s" #product "\n"
#define FPU_ADD_EIGHT(a, b, c, d, e, f, g, h)                                                                \
    FPU_ADD(a, 24) FPU_ADD(b, 25) FPU_ADD(c, 26) FPU_ADD(d, 27)                                              \
    FPU_ADD(e, 28) FPU_ADD(f, 29) FPU_ADD(g, 30) FPU_ADD(h, 31)
#define FPU_VALUE(x, low, high)                                                                              \
    low FPU_SCALE(x) FPU_ADD_EIGHT(0, 1, 2, 3, 4, 5, 6, 7)                                                   \
    high "add.w r1, r1, r7\n" FPU_SCALE(x) FPU_ADD_EIGHT(8, 9, 10, 11, 12, 13, 14, 15)
#define FPU_FLOAT_VALUE(x) FPU_VALUE(x, FPU_LOW_FLOATS, FPU_HIGH_FLOATS)
#define FPU_BYTE_VALUE(x) FPU_VALUE(x, FPU_EIGHT_BYTES(0, 4), FPU_EIGHT_BYTES(8, 12))

FPU_FUNCTION(td_fpu_one_by_sixteen, "sub r7, r7, #32\n", 2,
             "vldm r3!, {s16-s19}\n"
             FPU_FLOAT_VALUE(16) FPU_FLOAT_VALUE(17) FPU_FLOAT_VALUE(18) FPU_FLOAT_VALUE(19),
             "vldm r3!, {s16}\n" FPU_FLOAT_VALUE(16), "add r3, r3, lr\n", "vstm r2, {s0-s15}\n")
FPU_FUNCTION(td_fpu_hybrid_one_by_sixteen, "", 0, "vldm r3!, {s16}\n" FPU_BYTE_VALUE(16), "",
             "add r3, r3, lr\n", "vstm r2, {s0-s15}\n")

#endif
