/* int8 convolution with windows three pixels wide and a stride of 1 along rows, by Winograd's F(2, 3): four
 * products in place of six make two neighbouring outputs, exactly. For pixels a, b, c, d and weights f, g, h,
 *   P = (c - b)(f - g + h)    S = ((b + c)(f + g + h) + P) / 2
 *   left = S + (a - c) f      right = S - P + (d - b) h
 *
 * A lane is such a couple of outputs. For each step of two depths, a tile has four words of c - b, then of
 * b + c, d - b and a - c. Inputs: the data, and for each pair of output channels
 *   for each step a word of the odd channel's int16 f - g + h, and one of the even one's;
 *   the same of f + g + h;
 *   h and then f as packed weights (td_dsp_products.h); and two records.
 * `option` is a td_rounding. Scratch is a tile, a pixel of padding, and a pixel for outputs beyond a row's
 * end. */
#include "td_dsp_loops.h"

#define MAX_WINOGRAD_ROWS 3

/* One row of a lane's pixels. The assembly reads this by offset. */
typedef struct {
    uint32_t *to;
    const int8_t *pixels[4];
} winograd_row;

#define WINOGRAD_TERMS(rotation, step)                                                                       \
    "sxtb16 r12, r5" rotation "\n"                                                                           \
    "sxtb16 lr, r6" rotation "\n"                                                                            \
    "ssub16 r1, lr, r12\n str r1, [r3, #" step "]\n"                                                         \
    "sadd16 r1, lr, r12\n str r1, [r3, #" step " + 16]\n"                                                    \
    "sxtb16 r1, r7" rotation "\n ssub16 r1, r1, r12\n str r1, [r3, #" step " + 32]\n"                        \
    "sxtb16 r1, r4" rotation "\n ssub16 r1, r1, lr\n str r1, [r3, #" step " + 48]\n"

/* r2: the end of the first pixel; r3: the tile; r8-r11: the pixels. */
static TD_ASSEMBLY void transform_rows(TD_IN_REGISTER const winograd_row *rows,
                                       TD_IN_REGISTER const winograd_row *end,
                                       TD_IN_REGISTER uint32_t channels)
{
    __asm__(TD_LANDING "push   {r1, r2, r4-r11, lr}\n"
            "1: ldm r0!, {r3, r8-r11}\n"
            "add    r2, r8\n"
            ".balign 4\n"
            "2: ldr r4, [r8], #4\n ldr r5, [r9], #4\n ldr r6, [r10], #4\n ldr r7, [r11], #4\n"
            WINOGRAD_TERMS("", "0") WINOGRAD_TERMS(", ror #8", "64")
            "adds   r3, #128\n"
            "cmp    r8, r2\n"
            "bne    2b\n"
            "ldrd   r1, r2, [sp]\n"
            "cmp    r0, r1\n"
            "bne    1b\n"
            "pop    {r1, r2, r4-r11, pc}\n");
}

/* The assembly reads this by offset. */
typedef struct {
    const uint32_t *tile;
    int32_t offset; /* td_short_offset */
    const uint32_t *filters_end;
    uint32_t step_bytes;         /* four for each step */
    int8_t *outputs[2][TD_LANES]; /* right, then left. They are moved on. */
} winograd_job;

#define WINOGRAD_STEP(load_weights, widen_weights)                                                           \
    TD_TILE_STEP("64", load_weights, widen_weights, TD_TILE_ADD)
#define WINOGRAD_WIDE_WEIGHTS "ldr lr, [r1, #4]\n ldr r12, [r1], #8\n"

#define WINOGRAD_FINISH(high_word) TD_DEFINE_REQUANTIZE(high_word) TD_FINISH_INT8 TD_FORGET_REQUANTIZE

/* Stores a pair of channels of the four outputs that are next. */
#define WINOGRAD_STORE                                                                                       \
    "ldr    r0, [sp, #4]\n"                                                                                  \
    "ldm    r0, {r2, r3, r12, lr}\n"                                                                         \
    "strb   r4, [r2, #1]\n strb r8, [r2], #2\n strb r5, [r3, #1]\n strb r9, [r3], #2\n"                      \
    "strb   r6, [r12, #1]\n strb r10, [r12], #2\n strb r7, [lr, #1]\n strb r11, [lr], #2\n"                  \
    "stm    r0!, {r2, r3, r12, lr}\n"

/* From 2 S in a lane's sums and P on the stack, leaves S on the stack and S - P in the sums, the odd ones
 * packed. */
#define WINOGRAD_SPLIT(odd, even, place)                                                                     \
    "ldr    r2, [sp, #" place "]\n"                                                                          \
    "ldr    r3, [sp, #" place " + 16]\n"                                                                     \
    "asr    " even ", " even ", #1\n"                                                                        \
    "add    " odd ", " even ", " odd ", lsl #7\n"                                                            \
    "str    " odd ", [sp, #" place "]\n"                                                                     \
    "str    " even ", [sp, #" place " + 16]\n"                                                               \
    "sub    " even ", r3\n"                                                                                  \
    "sub    " odd ", r3\n"                                                                                   \
    "sub    " odd ", " odd ", r2, lsl #8\n"

/* Each loop runs twice for a pair. The registers are those of td_dsp_loops.h. The stack holds:
 *    0 where r1 ends    4 the outputs that are next    8 the records   12 where r1 ends after P
 *   16 tile   20 offset   24 filters_end   28 step_bytes   32 the outputs' addresses   64 eight sums
 *   96 is_single */
static TD_ASSEMBLY void convolve_couples(TD_IN_REGISTER const winograd_job *job,
                                         TD_IN_REGISTER const uint32_t *filters,
                                         TD_IN_REGISTER bool is_single)
{
    __asm__(TD_LANDING
            "push   {r4-r11, lr}\n"
            "sub    sp, #36\n"
            "mov    lr, r2\n"
            "ldm    r0, {r0, r2-r12}\n"
            "push   {r0, r2-r12}\n"
            "sub    sp, #16\n"
            "str    lr, [sp, #96]\n"
            /* P */
            "1: add r2, r1, r4, lsl #1\n"
            "str    r2, [sp]\n"
            "str    r2, [sp, #12]\n"
            "movs   r4, #0\n movs r5, #0\n movs r6, #0\n movs r7, #0\n"
            "mov    r8, r4\n mov r9, r4\n mov r10, r4\n mov r11, r4\n"
            ".balign 4\n"
            "2: .rept 4\n" WINOGRAD_STEP(WINOGRAD_WIDE_WEIGHTS, "") ".endr\n"
            "ldr    r2, [sp]\n"
            "cmp    r1, r2\n"
            "bne    2b\n"
            "ldr    r2, [sp, #12]\n"
            "ldr    r3, [sp, #28]\n"
            "ldr    r0, [sp, #16]\n"
            "add    lr, sp, #64\n"
            "cmp    r1, r2\n"
            "bne    3f\n"
            /* 2 S */
            "stm    lr, {r4-r11}\n"
            "add    r2, r1, r3, lsl #1\n"
            "str    r2, [sp]\n"
            "adds   r0, #16\n"
            "b      2b\n"
            /* The right outputs */
            "3: add r2, r1, r3\n"
            "add    r3, r2\n"
            "str    r2, [sp]\n"
            "str    r3, [sp, #8]\n"
            "add    r2, sp, #32\n"
            "str    r2, [sp, #4]\n"
            "adds   r0, #32\n"
            WINOGRAD_SPLIT("r4", "r8", "64") WINOGRAD_SPLIT("r5", "r9", "68")
            WINOGRAD_SPLIT("r6", "r10", "72") WINOGRAD_SPLIT("r7", "r11", "76")
            ".balign 4\n"
            "4: .rept 3\n" WINOGRAD_STEP(TD_TILE_WEIGHTS, TD_TILE_PACKED) ".endr\n"
            WINOGRAD_STEP(TD_TILE_LAST_WEIGHTS, TD_TILE_PACKED)
            "bne    4b\n"
            "ldr    r2, [sp, #96]\n"
            "ldr    r1, [sp, #8]\n"
            "cmp    r2, #0\n"
            "bne    7f\n" WINOGRAD_FINISH(TD_HIGH_WORD_DOUBLE)
            "6:\n" WINOGRAD_STORE
            "str    r0, [sp, #4]\n"
            "ldr    r2, [sp]\n"
            "ldr    r0, [sp, #16]\n"
            "cmp    r1, r2\n"
            "beq    5f\n"
            /* The left outputs */
            "add    lr, sp, #64\n"
            "str    r1, [sp]\n"
            "mov    r1, r2\n"
            "adds   r0, #48\n"
            "ldm    lr, {r4-r11}\n"
            "b      4b\n"
            "5: ldr r2, [sp, #24]\n"
            "ldr    r4, [sp, #28]\n"
            "adds   r1, #24\n"
            "cmp    r1, r2\n"
            "bne    1b\n"
            "add    sp, #100\n"
            "pop    {r4-r11, pc}\n"
            "7:\n" WINOGRAD_FINISH(TD_HIGH_WORD_SINGLE)
            "b      6b\n");
}

static uint32_t winograd_steps(const td_window *window)
{
    return window->rows.kernel * window->channels / 2;
}

static bool verify_winograd(const td_call *call)
{
    if (!td_layer_fits(call, 2)) return false;
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    uint32_t steps = winograd_steps(window);
    return window->width == 1 && window->rows.kernel <= MAX_WINOGRAD_ROWS && window->channels < 1u << 20 &&
           window->channels % TD_LANES == 0 && steps % 4 == 0 && layer->out_channels % 2 == 0 &&
           layer->out_channels >= TD_LANES && window->columns.stride == 1 &&
           td_holds(&call->inputs[1], td_times(6 * steps + 6, layer->out_channels / 2), 4) &&
           (uint64_t)64 * steps + window->channels + layer->out_channels <= td_scratch_size(call);
}

/* Lists a lane's rows, and returns where they end. */
static inline winograd_row *list_rows(const td_window *window, const td_cursor *cursor, const int8_t *padding,
                                      uint32_t *to, winograd_row *row)
{
    uint32_t channels = window->channels, x = (uint32_t)cursor->x, y = (uint32_t)cursor->y;
    for (uint32_t left = window->rows.kernel; left;
         left--, y += window->rows.dilation, to += 8 * channels, row++) {
        uint32_t size = y < window->rows.size ? window->columns.size : 0;
        uintptr_t at = (uintptr_t)cursor->image + (y * size + x) * channels;
        row->to = to;
        row->pixels[0] = x < size ? (const int8_t *)at : padding;
        row->pixels[1] = x + 1 < size ? (const int8_t *)(at + channels) : padding;
        row->pixels[2] = x + 2 < size ? (const int8_t *)(at + 2 * channels) : padding;
        row->pixels[3] = x + 3 < size ? (const int8_t *)(at + 3 * channels) : padding;
    }
    return row;
}

static td_status run_winograd(const td_call *call)
{
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    const uint32_t *filters = td_in(call, 1), steps = winograd_steps(window), channels = layer->out_channels;
    uint32_t *tile = td_out(call, 1);
    int8_t *padding = (int8_t *)(tile + 16 * steps), *unwanted = padding + window->channels,
           *out = td_out(call, 0);
    td_fill_bytes(padding, layer->input_zero_point, window->channels);
    winograd_job job = {
        tile, td_short_offset(layer), filters + channels / 2 * (6 * steps + 6), 4 * steps, {{NULL}}};
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (int8_t *end = out + td_out_pixels(window) * channels; out != end;) {
        winograd_row rows[TD_LANES * MAX_WINOGRAD_ROWS], *row = rows;
        int8_t *first = out;
        for (uint32_t i = 0; i < TD_LANES; i++) {
            uint32_t pixels = out == end ? 0 : td_smaller(2, window->columns.out - cursor.column);
            job.outputs[0][i] = pixels > 1 ? out + channels : unwanted;
            job.outputs[1][i] = pixels ? out : unwanted;
            if (!pixels) continue;
            row = list_rows(window, &cursor, padding, tile + i, row);
            td_advance(&cursor, window, pixels);
            out += pixels * channels;
        }
        transform_rows(rows, row, window->channels);
        convolve_couples(&job, filters, layer->option == TD_SINGLE);
        if (td_is_clamped(&layer->requantizer, 1))
            td_clamp_values(false, &layer->requantizer, first, (uint32_t)(out - first));
        if (!td_spend(call, 8 * 6 * steps * channels)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_dsp_winograd = {verify_winograd, run_winograd};
