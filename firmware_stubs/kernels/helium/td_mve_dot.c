/* VMLADAVA accumulates in even registers only, and these loops use all eight of them, which compilers do
 * not manage. Loads and multiplies alternate, so that the core's two beats overlap them. */
#include "td_mve_dot.h"

__asm__(".syntax unified\n"

        ".macro td_begin name\n"
        "    .pushsection .text.\\name, \"ax\", %progbits\n"
        "    .balign 4\n"
        "    .global \\name\n"
        "    .type \\name, %function\n"
        "    .thumb_func\n"
        "\\name:\n"
        "    push {r4-r11, lr}\n"
        "    mov r9, r2\n"
        "    ldm r3, {r4, r5, r6, r7, r8}\n"
        "    mov r11, r5\n"
        "    vctp.8 r6\n"
        ".endm\n"

        /* Stores the eight sums, and goes round again. */
        ".macro td_end name\n"
        "    stm r9!, {r0, r2, r4, r6, r8, r10, r12, lr}\n"
        "    subs r11, r11, #1\n"
        "    bne 1b\n"
        "    add sp, #16\n"
        "    pop {r4-r11, pc}\n"
        "    .size \\name, . - \\name\n"
        "    .popsection\n"
        ".endm\n"

        ".macro td_weights bits, vector, pointer\n"
        "    vldrb.s\\bits \\vector, [\\pointer], #(128 / \\bits)\n"
        ".endm\n"

        /* One vector of the patches at r3 and r5, by the four channels at r1. */
        ".macro td_pair_step bits, last\n"
        "    td_weights \\bits, q2, r1\n"
        "    .if \\last\n"
        "    vpstt\n"
        "    vldrbt.u8 q0, [r3], #16\n"
        "    vldrbt.u8 q1, [r5], #16\n"
        "    vmladava.s\\bits r0, q0, q2\n"
        "    .else\n"
        "    vldrb.u8 q0, [r3], #16\n"
        "    vmladava.s\\bits r0, q0, q2\n"
        "    vldrb.u8 q1, [r5], #16\n"
        "    .endif\n"
        "    vmladava.s\\bits r8, q1, q2\n"
        "    td_weights \\bits, q3, r1\n"
        "    vmladava.s\\bits r2, q0, q3\n"
        "    td_weights \\bits, q2, r1\n"
        "    vmladava.s\\bits r10, q1, q3\n"
        "    vmladava.s\\bits r4, q0, q2\n"
        "    td_weights \\bits, q3, r1\n"
        "    vmladava.s\\bits r12, q1, q2\n"
        "    vmladava.s\\bits r6, q0, q3\n"
        "    vmladava.s\\bits lr, q1, q3\n"
        ".endm\n"

        /* Four vectors at a time if `looped`, then `rest` full ones, then the last. */
        ".macro td_pairs name, bits, looped, rest\n"
        "    td_begin \\name\n"
        "    sub r2, r4, r7, lsl #4\n"
        "    subs r2, #16\n" /* from the end of a patch's vectors to the next patch */
        "    subs r5, r0, r2\n"
        "    lsrs r7, r7, #2\n"
        "    push {r1, r2, r4, r7}\n"
        "1:  ldm sp, {r1, r2, r4, r7}\n"
        "    adds r3, r5, r2\n"
        "    adds r5, r3, r4\n"
        "    ldm r1, {r8, r10, r12, lr}\n"
        "    ldm r1!, {r0, r2, r4, r6}\n"
        "    .if \\looped\n"
        "2:  .rept 4\n"
        "    td_pair_step \\bits, 0\n"
        "    .endr\n"
        "    subs r7, #1\n"
        "    bne 2b\n"
        "    .endif\n"
        "    .rept \\rest\n"
        "    td_pair_step \\bits, 0\n"
        "    .endr\n"
        "    td_pair_step \\bits, 1\n"
        "    td_end \\name\n"
        ".endm\n"

        ".macro td_group_step bits, pointer, sums:vararg\n"
        "    .irp sum, \\sums\n"
        "    td_weights \\bits, q1, \\pointer\n"
        "    vmladava.s\\bits \\sum, q0, q1\n"
        "    .endr\n"
        ".endm\n"

        /* The vector in q0, by the even channels at r1 and the odd ones at r5. */
        ".macro td_block_step bits\n"
        "    td_group_step \\bits, r1, r0, r2, r4, r6\n"
        "    td_group_step \\bits, r5, r8, r10, r12, lr\n"
        ".endm\n"

        ".macro td_full_block_step bits\n"
        "    vldrb.u8 q0, [r3], #16\n"
        "    td_block_step \\bits\n"
        ".endm\n"

        ".macro td_blocks name, bits\n"
        "    td_begin \\name\n"
        "    mov r5, r1\n"
        "    mov r3, r0\n"
        "    push {r3, r7, r8, r9}\n"
        "1:  ldm sp, {r3, r7, r8}\n"
        "    mov r1, r5\n"
        "    add r5, r8\n"
        "    ldm r1!, {r0, r2, r4, r6}\n"
        "    ldm r5!, {r8, r10, r12, lr}\n"
        "    lsrs r7, r7, #1\n"
        "    bcc 2f\n"
        "    td_full_block_step \\bits\n"
        "2:  beq 3f\n"
        "4:  td_full_block_step \\bits\n"
        "    td_full_block_step \\bits\n"
        "    subs r7, #1\n"
        "    bne 4b\n"
        "3:  vpst\n"
        "    vldrbt.u8 q0, [r3]\n"
        "    td_block_step \\bits\n"
        "    td_end \\name\n"
        ".endm\n"

        ".irp bits, 8, 16\n"
        "    td_blocks td_mve_blocks\\bits, \\bits\n"
        "    .irp rest, 0, 1, 2, 3\n"
        "    td_pairs td_mve_pairs\\bits\\()_short\\rest, \\bits, 0, \\rest\n"
        "    td_pairs td_mve_pairs\\bits\\()_long\\rest, \\bits, 1, \\rest\n"
        "    .endr\n"
        ".endr\n");

#define VARIANTS(bits)                                                                                       \
    td_mve_pairs##bits##_short0, td_mve_pairs##bits##_short1, td_mve_pairs##bits##_short2,                   \
        td_mve_pairs##bits##_short3, td_mve_pairs##bits##_long0, td_mve_pairs##bits##_long1,                 \
        td_mve_pairs##bits##_long2, td_mve_pairs##bits##_long3

td_mve_dot_function VARIANTS(8), VARIANTS(16), td_mve_blocks8, td_mve_blocks16;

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
    dot->blocks = width == 1 ? td_mve_blocks8 : td_mve_blocks16;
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
