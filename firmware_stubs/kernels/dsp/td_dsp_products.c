/* The loops of td_dsp_products.h; the kernel dsp_products is in td_dsp_sums.c.
 * Each loop is unrolled, and entered part of the way through for the steps that remain. */
#include "td_dsp_loops.h"
#include "td_dsp_products.h"

#define TILE_PACKED_BYTES "50" /* in a step that has no test */
#define TILE_PLAIN_BYTES "54"

/* It runs until r1 reaches the address at [sp]. */
#define TILE_LOOP(widen_weights)                                                                             \
    ".balign 4\n"                                                                                            \
    "3: .rept 7\n" TD_TILE_STEP("16", TD_TILE_WEIGHTS, widen_weights, TD_TILE_ADD) ".endr\n"                 \
    TD_TILE_STEP("16", TD_TILE_LAST_WEIGHTS, widen_weights, TD_TILE_ADD)                                     \
    "bne    3b\n"

/* Turns minus the number of steps in r3 into the address at which to enter the loop. */
#define TILE_ENTRY(step_bytes)                                                                               \
    "and    r3, #7\n"                                                                                        \
    "adr.w  r12, 3f\n"                                                                                       \
    "mov    lr, #" step_bytes "\n"                                                                           \
    "mla    r3, r3, lr, r12\n"                                                                               \
    "orr    r3, #1\n"

#define DEFINE_TILE_SUMMER(name, widen_weights, step_bytes)                                                  \
    TD_ASSEMBLY void name(TD_IN_REGISTER const uint32_t *tile, TD_IN_REGISTER const uint32_t *weights,       \
                          TD_IN_REGISTER uint32_t quads, TD_IN_REGISTER int32_t sums[8])                     \
    {                                                                                                        \
        __asm__(TD_LANDING "push   {r2-r11, lr}\n"                                                           \
                "ldm    r3, {r4-r11}\n"                                                                      \
                "sub    r3, r2, r2, lsl #1\n"                                                                \
                "add    r2, r1, r2, lsl #3\n"                                                                \
                "str    r2, [sp]\n"                                                                          \
                "lsls   r3, #1\n" TILE_ENTRY(step_bytes)                                                     \
                "mov    pc, r3\n" TILE_LOOP(widen_weights)                                                   \
                "ldr    r0, [sp, #4]\n"                                                                      \
                "stm    r0, {r4-r11}\n"                                                                      \
                "pop    {r2-r11, pc}\n");                                                                    \
    }

DEFINE_TILE_SUMMER(td_sum_tile_packed, TD_TILE_PACKED, TILE_PACKED_BYTES)
DEFINE_TILE_SUMMER(td_sum_tile_plain, TD_TILE_PLAIN, TILE_PLAIN_BYTES)

/* Takes a pair of channels through all the tiles, so that its weights come from flash's cache, then the next.
 * `finish` turns the sums into outputs. The stack holds:
 *    0 the end of the pair's weights   4 the loop's entry   8 this tile's outputs   12 the first tile's
 *   16 out_pitch    20 offset    24 panel_end    28 the pair's weights    32 panel    36 filters_end
 *   40 the bytes in a pair's weights */
#define CONVOLVE_PANEL(widen_weights, step_bytes, finish, store, width, record_bytes)                        \
    "push   {r4-r11, lr}\n"                                                                                  \
    "ldm    r0, {r4-r11}\n"                                                                                  \
    "rsb    r3, r11, #1\n" TILE_ENTRY(step_bytes)                                                            \
    "lsl    r11, #2\n"                                                                                       \
    "push   {r4-r11}\n"                                                                                      \
    "add    r2, r8, r11\n"                                                                                   \
    "mov    r0, r9\n"                                                                                        \
    "mov    r1, r8\n"                                                                                        \
    "push   {r2-r4}\n"                                                                                       \
    ".balign 4\n"                                                                                            \
    "2:\n" TD_TILE_STEP("16", TD_TILE_WEIGHTS, widen_weights, TD_TILE_START) TD_JUMP("[sp, #4]", "r2")       \
    TILE_LOOP(widen_weights) finish                                                                          \
    "ldr    r2, [sp, #8]\n"                                                                                  \
    "ldr    r3, [sp, #16]\n"                                                                                 \
    "ldr    lr, [sp, #24]\n"                                                                                 \
    "ldr    r1, [sp, #28]\n"                                                                                 \
    "add    r12, r2, r3\n"                                                                                   \
    "cmp    r0, lr\n"                                                                                        \
    store " r8, [r2]\n" store " r4, [r2, #" width "]\n"                                                      \
    "add    r2, r12, r3\n"                                                                                   \
    store " r9, [r12]\n" store " r5, [r12, #" width "]\n"                                                    \
    "add    r12, r2, r3\n"                                                                                   \
    store " r10, [r2]\n" store " r6, [r2, #" width "]\n"                                                     \
    "add    r2, r12, r3\n"                                                                                   \
    store " r11, [r12]\n" store " r7, [r12, #" width "]\n"                                                   \
    "str    r2, [sp, #8]\n"                                                                                  \
    "bne    2b\n"                                                                                            \
    "ldr    r1, [sp]\n"                                                                                      \
    "ldr    r2, [sp, #12]\n"                                                                                 \
    "ldr    r0, [sp, #32]\n"                                                                                 \
    "ldr    r3, [sp, #36]\n"                                                                                 \
    "ldr    r4, [sp, #40]\n"                                                                                 \
    "adds   r1, #" record_bytes "\n"                                                                         \
    "adds   r2, #2 * " width "\n"                                                                            \
    "add    r4, r1\n"                                                                                        \
    "cmp    r1, r3\n"                                                                                        \
    "str    r4, [sp]\n"                                                                                      \
    "str    r2, [sp, #8]\n"                                                                                  \
    "str    r2, [sp, #12]\n"                                                                                 \
    "str    r1, [sp, #28]\n"                                                                                 \
    "bne    2b\n"                                                                                            \
    "add    sp, #44\n"                                                                                       \
    "pop    {r4-r11, pc}\n"

#define DEFINE_PANEL_CONVOLVER(name, high_word)                                                              \
    static TD_ASSEMBLY void name(TD_IN_REGISTER const td_panel_job *job)                                     \
    {                                                                                                        \
        __asm__(TD_LANDING TD_DEFINE_REQUANTIZE(high_word)                                                   \
                CONVOLVE_PANEL(TD_TILE_PACKED, TILE_PACKED_BYTES, TD_FINISH_INT8, "strb", "1", "24")         \
                TD_FORGET_REQUANTIZE);                                                                       \
    }

DEFINE_PANEL_CONVOLVER(convolve_panel_single, TD_HIGH_WORD_SINGLE)
DEFINE_PANEL_CONVOLVER(convolve_panel_double, TD_HIGH_WORD_DOUBLE)
DEFINE_PANEL_CONVOLVER(convolve_panel_rectified, TD_HIGH_WORD_RECTIFIED)

td_panel_convolver *const td_panel_convolvers[TD_ROUNDINGS] = {
    [TD_SINGLE] = convolve_panel_single,
    [TD_DOUBLE] = convolve_panel_double,
    [TD_RECTIFIED] = convolve_panel_rectified,
};

#define FINISH_CHANNEL_INT16(record, sums)                                                                   \
    "ldr    r2, [r1, #" record " + 8]\n"                                                                     \
    "ldr    r3, [r1, #" record " + 12]\n"                                                                    \
    ".irp sum, " sums "\n"                                                                                   \
    "    ldr    r12, [r1, #" record "]\n"                                                                    \
    "    ldr    lr, [r1, #" record " + 4]\n"                                                                 \
    "    smlal  r12, lr, \\sum, r2\n"                                                                        \
    "    asr    lr, r3\n"                                                                                    \
    "    ssat   \\sum, #16, lr\n"                                                                            \
    ".endr\n"

#define FINISH_INT16                                                                                         \
    FINISH_CHANNEL_INT16("0", "r8, r9, r10, r11") FINISH_CHANNEL_INT16("16", "r4, r5, r6, r7")

TD_ASSEMBLY void td_convolve_panel_int16(TD_IN_REGISTER const td_panel_job *job)
{
    __asm__(TD_LANDING CONVOLVE_PANEL(TD_TILE_PLAIN, TILE_PLAIN_BYTES, FINISH_INT16, "strh", "2", "32"));
}

/* A last channel with no partner goes through a buffer. */
static TD_APART void convolve_odd_channel(td_panel_convolver *convolve, td_panel_job job, uint32_t pair_words,
                                          uint32_t pixels, uint32_t width)
{
    int16_t pairs[TD_MAX_TILES * TD_LANES][2];
    uint32_t pitch = job.out_pitch;
    int8_t *out = job.out + pitch - width;
    job.filters = job.filters_end, job.filters_end += pair_words;
    job.out = (int8_t *)pairs, job.out_pitch = sizeof *pairs;
    convolve(&job);
    for (uint32_t i = 0; i < pixels; i++, out += pitch) {
        if (width == 2) td_memcpy(out, pairs[i], 2);
        else td_memcpy(out, pairs[i], 1);
    }
}

void td_convolve_panel(const td_layer *layer, td_panel_convolver *convolve, td_panel_job *job, uint32_t tiles)
{
    uint32_t width = layer->window.width, pixels = TD_LANES * tiles,
             pair_words = job->steps + 2 * (width + 2);
    job->panel_end = job->panel + pixels * job->steps;
    job->filters_end = job->filters + layer->out_channels / 2 * pair_words;
    if (layer->out_channels > 1) convolve(job);
    if (layer->out_channels % 2) convolve_odd_channel(convolve, *job, pair_words, pixels, width);
    if (!td_is_clamped(&layer->requantizer, width)) return;
    if (width == 2) td_clamp_values(true, &layer->requantizer, job->out, pixels * job->out_pitch);
    else td_clamp_values(false, &layer->requantizer, job->out, pixels * job->out_pitch);
}
