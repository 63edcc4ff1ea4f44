/* Depthwise convolution of int8 data with at least four channels, with its rescale and clamp.
 *
 * It works on groups of four input channels, once for each multiplier; the last group steps back to end with
 * the channels. Inputs: the data, and for each multiplier and group
 *   4 biases, and the int16 weights of the first tap (channels 0, 2, 1, 3),
 *   for each further two taps, a word of their int16 weights for each channel,
 *   4 td_factors.
 * Weights and biases are doubled, and a tap of zero weights makes their number odd. `option` is a td_rounding.
 * Scratch holds each tap's offset from the window's corner, then a pixel of padding. */
#include "td_dsp.h"

/* The assembly reads this by offset. */
typedef struct {
    const uint32_t *offsets;
    const uint32_t *offsets_end;
    int32_t offset; /* 2 * zero_point + 1 */
    uint32_t multiplier;
    const uint8_t *filters;
    const uint8_t *filters_end;
    uint32_t in_skip, out_skip; /* from the end of a pixel's groups to the start of the next one's */
} job;

typedef void convolver(uintptr_t corner, const job *work, uint32_t pixels, int8_t *out);

/* r0: the corner, at this group; r1: filters; r2: offsets; r3: out; r4-r7: sums; lr: the end of the offsets.
 * The stack holds: the loop's entry, the pixels left, then the job. */
#define DEFINE_CONVOLVER(name, high_word)                                                                  \
    static TD_ASSEMBLY void name(TD_IN_REGISTER uintptr_t corner, TD_IN_REGISTER const job *work,          \
                                 TD_IN_REGISTER uint32_t pixels, TD_IN_REGISTER int8_t *out)               \
    {                                                                                                      \
        __asm__(TD_DEFINE_REQUANTIZE(high_word)                                                            \
                ".macro multiply taps, even, odd\n"                                                        \
                "    ldrd   r8, r9, [r1], #8\n"                                                            \
                "    sxtb16 r12, \\taps\n"                                                                 \
                "    smlad  \\even, r12, r8, \\even\n"                                                     \
                "    sxtb16 r12, \\taps, ror #8\n"                                                         \
                "    smlad  \\odd, r12, r9, \\odd\n"                                                       \
                ".endm\n"                                                                                  \
                ".macro finish sum\n"                                                                      \
                "    ldrd   r8, r9, [r1], #8\n"                                                            \
                "    lsl    r2, r10, r9\n"                                                                 \
                "    requantize \\sum, r8, r2, r9, r12\n"                                                  \
                ".endm\n"                                                                                  \
                "push   {r4-r11, lr}\n"                                                                    \
                "ldm    r1, {r4-r11}\n"                                                                    \
                "mov    lr, r5\n"                                                                          \
                "sub    r1, r5, r4\n"                                                                      \
                "ubfx   r1, r1, #3, #2\n"                                                                  \
                "push   {r1, r2, r4-r11}\n"                                                                \
                "adr.w  r4, 4f\n"                                                                          \
                "movs   r5, #60\n" /* the bytes in a step of the loop */                                                              \
                "mls    r1, r1, r5, r4\n"                                                                  \
                "orr    r1, #1\n"                                                                          \
                "str    r1, [sp]\n"                                                                        \
                "1: ldr r1, [sp, #24]\n"                                                                   \
                "2: ldr r2, [sp, #8]\n"                                                                    \
                "ldr    r10, [r2], #4\n"                                                                   \
                "ldrd   r4, r5, [r1], #8\n"                                                                \
                "ldrd   r6, r7, [r1], #8\n"                                                                \
                "ldrd   r8, r9, [r1], #8\n"                                                                \
                "ldr    r10, [r0, r10]\n"                                                                  \
                "sxtb16 r11, r10\n"                                                                        \
                "sxtb16 r10, r10, ror #8\n"                                                                \
                "smlabb r4, r11, r8, r4\n smlabb r5, r10, r9, r5\n"                                        \
                "smlatt r6, r11, r8, r6\n smlatt r7, r10, r9, r7\n"                                        \
                "ldr    pc, [sp]\n"                                                                        \
                "3: .rept 4\n"                                                                             \
                "    ldrd   r8, r9, [r2], #8\n"                                                            \
                "    ldr    r8, [r0, r8]\n"                                                                \
                "    ldr    r9, [r0, r9]\n"                                                                \
                "    pkhbt  r10, r8, r9, lsl #16\n"                                                        \
                "    pkhtb  r11, r9, r8, asr #16\n"                                                        \
                "    multiply r10, r4, r5\n"                                                               \
                "    multiply r11, r6, r7\n"                                                               \
                ".endr\n"                                                                                  \
                "4: cmp r2, lr\n"                                                                          \
                "bne    3b\n"                                                                              \
                "ldrd   r10, r11, [sp, #16]\n"                                                             \
                "finish r4\n finish r5\n finish r6\n finish r7\n"                                          \
                "strb   r4, [r3]\n strb r5, [r3, r11]\n add r3, r3, r11, lsl #1\n"                         \
                "strb   r6, [r3]\n strb r7, [r3, r11]\n add r3, r3, r11, lsl #1\n"                         \
                "ldr    r2, [sp, #28]\n"                                                                   \
                "adds   r0, #4\n"                                                                          \
                "cmp    r1, r2\n"                                                                          \
                "bne    2b\n"                                                                              \
                "ldrd   r4, r5, [sp, #32]\n"                                                               \
                "ldr    r2, [sp, #4]\n"                                                                    \
                "add    r0, r4\n"                                                                          \
                "add    r3, r5\n"                                                                          \
                "subs   r2, #1\n"                                                                          \
                "str    r2, [sp, #4]\n"                                                                    \
                "bne    1b\n"                                                                              \
                "add    sp, #40\n"                                                                         \
                "pop    {r4-r11, pc}\n"                                                                    \
                ".purgem multiply\n .purgem finish\n" TD_FORGET_REQUANTIZE);                               \
    }

DEFINE_CONVOLVER(convolve_single, TD_HIGH_WORD_SINGLE)
DEFINE_CONVOLVER(convolve_double, TD_HIGH_WORD_DOUBLE)
DEFINE_CONVOLVER(convolve_rectified, TD_HIGH_WORD_RECTIFIED)

static convolver *const convolvers[TD_ROUNDINGS] = {
    [TD_SINGLE] = convolve_single,
    [TD_DOUBLE] = convolve_double,
    [TD_RECTIFIED] = convolve_rectified,
};

static uint32_t odd_taps(const td_window *window)
{
    return td_times(window->rows.kernel, window->columns.kernel) | 1;
}

static uint32_t group_bytes(uint32_t taps)
{
    return TD_LANES * (4 + 2 * taps + sizeof(td_factor));
}

static bool are_apart(const td_operand *a, const td_operand *b)
{
    return a->place + a->size <= b->place || b->place + b->size <= a->place;
}

static bool verify(const td_call *call)
{
    if (!td_layer_fits(call, 2)) return false;
    const td_layer *layer = call->params;
    uint32_t channels = layer->window.channels, taps = odd_taps(&layer->window);
    uint32_t groups = td_times((channels + TD_LANES - 1) / TD_LANES, layer->out_channels / channels);
    return layer->window.width == 1 && channels >= TD_LANES && layer->out_channels % channels == 0 &&
           layer->option > TD_GENERAL && layer->option < TD_ROUNDINGS && taps < 1u << 26 &&
           td_holds(&call->inputs[1], td_times(groups, group_bytes(taps)), 1) &&
           4 * taps + channels <= td_scratch_size(call) &&
           are_apart(&call->outputs[0], &call->outputs[1]); /* or an output could become an offset */
}

/* Points each tap of the window at its pixel, or at `padding`, which is an offset from the corner too. */
static void find_taps(const td_window *window, const td_cursor *cursor, uint32_t padding, uint32_t *offsets)
{
    const td_axis rows = window->rows, columns = window->columns;
    uint32_t step = columns.dilation * window->channels, y = (uint32_t)cursor->y;
    for (uint32_t ky = 0; ky < rows.kernel; ky++, y += rows.dilation) {
        uint32_t width = y < rows.size ? columns.size : 0, x = (uint32_t)cursor->x;
        uint32_t offset = ky * rows.dilation * columns.size * window->channels;
        for (uint32_t *end = offsets + columns.kernel; offsets < end; x += columns.dilation, offset += step) {
            *offsets++ = x < width ? offset : padding;
        }
    }
    if (rows.kernel * columns.kernel % 2 == 0) *offsets = offsets[-1];
}

/* How many windows, from this one on in its row, have no padding. */
static uint32_t count_inside(const td_window *window, const td_cursor *cursor)
{
    const td_axis *columns = &window->columns;
    int32_t below = (int32_t)window->rows.size - td_span(&window->rows) - cursor->y;
    int32_t beside = (int32_t)columns->size - td_span(columns) - cursor->x;
    if ((cursor->y | cursor->x | below | beside) < 0) return 0;
    return td_smaller((uint32_t)beside / columns->stride + 1, columns->out - cursor->column);
}

/* Makes `pixels` pixels whose taps have the same offsets. */
static void convolve(const td_call *call, job *work, uintptr_t corner, uint32_t pixels, int8_t *out)
{
    const td_layer *layer = call->params;
    uint32_t channels = layer->window.channels, bytes = group_bytes((uint32_t)(work->offsets_end - work->offsets));
    work->filters_end = td_in(call, 1);
    for (uint32_t m = 0; m < work->multiplier; m++) {
        for (uint32_t first = 0, count = channels - channels % TD_LANES;; count = TD_LANES) {
            work->filters = work->filters_end;
            work->filters_end += count / TD_LANES * bytes;
            work->in_skip = layer->window.columns.stride * channels - count;
            work->out_skip = (channels - count) * work->multiplier;
            convolvers[layer->option](corner + first, work, pixels, out + first * work->multiplier + m);
            if (first + count == channels) break;
            first = channels - TD_LANES;
        }
    }
    if (td_is_clamped(&layer->requantizer)) td_clamp_bytes(&layer->requantizer, out, pixels * layer->out_channels);
}

static td_status run(const td_call *call)
{
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    uint32_t taps = odd_taps(window), *offsets = td_out(call, 1);
    int8_t *padding = (int8_t *)(offsets + taps), *out = td_out(call, 0);
    job work = {offsets, offsets + taps, 2 * layer->requantizer.zero_point + 1, 0, NULL, NULL, 0, 0};
    work.multiplier = layer->out_channels / window->channels;
    td_fill_bytes(padding, layer->input_zero_point, window->channels);
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (uint32_t left = td_out_pixels(window); left;) {
        /* Not a pointer, since padding puts it outside the input. */
        uint32_t index = (uint32_t)cursor.y * window->columns.size + (uint32_t)cursor.x;
        uintptr_t corner = (uintptr_t)cursor.image + index * window->channels;
        uint32_t pixels = count_inside(window, &cursor);
        pixels += pixels == 0;
        find_taps(window, &cursor, (uintptr_t)padding - corner, offsets);
        convolve(call, &work, corner, pixels, out);
        out += pixels * layer->out_channels;
        left -= pixels;
        td_advance(&cursor, window, pixels);
        if (!td_spend(call, pixels * taps * layer->out_channels)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_dsp_depthwise = {verify, run};
