/* Depthwise convolution with at least four channels, with its rescale and clamp.
 *
 * It works on groups of four input channels, once for each multiplier; the last group steps back to end with
 * the channels. `option` is a td_rounding. Inputs: the data, and for each multiplier and group
 *   for a short form, 4 biases and the int16 weights of the first tap (channels 0, 2, 1, 3),
 *   for each two further taps, a word of their int16 weights for each channel,
 *   for a short form 4 td_factors, and otherwise 4 records.
 * A short form's weights and biases are doubled. A tap of zero weights completes the last two. Scratch holds
 * each tap's offset from the window's corner, then a pixel of padding. */
#include "td_dsp.h"

#define MAX_TAPS (UINT32_C(1) << 26)

/* The assembly reads this by offset. */
typedef struct {
    const uint32_t *offsets;
    const uint32_t *offsets_end;
    int32_t offset; /* td_short_offset */
    uint32_t multiplier;
    const uint8_t *filters;
    const uint8_t *filters_end;
    uint32_t in_skip, out_skip; /* from the end of a pixel's groups to the start of the next one's */
} job;

typedef void convolver(uintptr_t corner, const job *work, uint32_t pixels, int8_t *out);

/* r0: the corner, at this group; r1: filters; r2: offsets; r3: out; r4-r7: sums; lr: the end of the offsets.
 * The stack holds: the loop's entry, the pixels left, then the job. */
#define DEFINE_CONVOLVER(name, high_word)                                                                    \
    static TD_ASSEMBLY void name(TD_IN_REGISTER uintptr_t corner, TD_IN_REGISTER const job *work,            \
                                 TD_IN_REGISTER uint32_t pixels, TD_IN_REGISTER int8_t *out)                 \
    {                                                                                                        \
        __asm__(TD_LANDING TD_DEFINE_REQUANTIZE(high_word)                                                   \
                ".macro weights\n ldr.w r11, [r1, #4]\n ldr r10, [r1], #8\n .endm\n"                         \
                ".macro multiply taps, even, odd\n"                                                          \
                "    sxtb16 r8, \\taps\n"                                                                    \
                "    smlad  \\even, r8, r10, \\even\n"                                                       \
                "    sxtb16 r8, \\taps, ror #8\n"                                                            \
                "    smlad  \\odd, r8, r11, \\odd\n"                                                         \
                ".endm\n"                                                                                    \
                ".macro finish sum\n"                                                                        \
                "    ldrd   r8, r9, [r1], #8\n"                                                              \
                "    lsl    r2, r10, r9\n"                                                                   \
                "    requantize \\sum, r8, r2, r9, r12\n"                                                    \
                ".endm\n"                                                                                    \
                "push   {r4-r11, lr}\n"                                                                      \
                "ldm    r1, {r4-r11}\n"                                                                      \
                "mov    lr, r5\n"                                                                            \
                "sub    r1, r5, r4\n"                                                                        \
                "ubfx   r1, r1, #3, #2\n"                                                                    \
                "push   {r1, r2, r4-r11}\n"                                                                  \
                "adr.w  r4, 4f\n"                                                                            \
                "movs   r5, #72\n" /* the bytes in a step of the loop */                                     \
                "mls    r1, r1, r5, r4\n"                                                                    \
                "orr    r1, #1\n"                                                                            \
                "str    r1, [sp]\n"                                                                          \
                "1: ldr r1, [sp, #24]\n"                                                                     \
                "2: ldr r2, [sp, #8]\n"                                                                      \
                "ldr    r10, [r2], #4\n"                                                                     \
                "ldr    r5, [r1, #4]\n ldr r6, [r1, #8]\n ldr r7, [r1, #12]\n"                               \
                "ldr    r8, [r1, #16]\n ldr r9, [r1, #20]\n ldr r4, [r1], #24\n"                             \
                "ldr    r10, [r0, r10]\n"                                                                    \
                "sxtb16 r11, r10\n"                                                                          \
                "sxtb16 r10, r10, ror #8\n"                                                                  \
                "smlabb r4, r11, r8, r4\n smlabb r5, r10, r9, r5\n"                                          \
                "smlatt r6, r11, r8, r6\n smlatt r7, r10, r9, r7\n"                                          \
                TD_JUMP("[sp]", "r8")                                                                        \
                "3: .rept 4\n"                                                                               \
                "    ldr.w  r9, [r2, #4]\n"                                                                  \
                "    ldr    r8, [r2], #8\n"                                                                  \
                "    ldr.w  r9, [r0, r9]\n"                                                                  \
                "    ldr.w  r8, [r0, r8]\n"                                                                  \
                "    weights\n"                                                                              \
                "    pkhbt  r12, r8, r9, lsl #16\n"                                                          \
                "    pkhtb  r9, r9, r8, asr #16\n"                                                           \
                "    multiply r12, r4, r5\n"                                                                 \
                "    weights\n"                                                                              \
                "    multiply r9, r6, r7\n"                                                                  \
                ".endr\n"                                                                                    \
                "4: cmp r2, lr\n"                                                                            \
                "bne    3b\n"                                                                                \
                "ldrd   r10, r11, [sp, #16]\n"                                                               \
                "finish r4\n finish r5\n finish r6\n finish r7\n"                                            \
                "strb   r4, [r3]\n strb r5, [r3, r11]\n add r3, r3, r11, lsl #1\n"                           \
                "strb   r6, [r3]\n strb r7, [r3, r11]\n add r3, r3, r11, lsl #1\n"                           \
                "ldr    r2, [sp, #28]\n"                                                                     \
                "adds   r0, #4\n"                                                                            \
                "cmp    r1, r2\n"                                                                            \
                "bne    2b\n"                                                                                \
                "ldrd   r4, r5, [sp, #32]\n"                                                                 \
                "ldr    r2, [sp, #4]\n"                                                                      \
                "add    r0, r4\n"                                                                            \
                "add    r3, r5\n"                                                                            \
                "subs   r2, #1\n"                                                                            \
                "str    r2, [sp, #4]\n"                                                                      \
                "bne    1b\n"                                                                                \
                "add    sp, #40\n"                                                                           \
                "pop    {r4-r11, pc}\n"                                                                      \
                ".purgem weights\n .purgem multiply\n .purgem finish\n" TD_FORGET_REQUANTIZE);               \
    }

DEFINE_CONVOLVER(convolve_single, TD_HIGH_WORD_SINGLE)
DEFINE_CONVOLVER(convolve_double, TD_HIGH_WORD_DOUBLE)

static convolver *const convolvers[TD_ROUNDINGS] = {
    [TD_SINGLE] = convolve_single,
    [TD_DOUBLE] = convolve_double,
    [TD_RECTIFIED] = convolve_double,
};

static uint32_t padded_taps(const td_layer *layer)
{
    uint32_t taps = td_smaller(td_times(layer->window.rows.kernel, layer->window.columns.kernel), MAX_TAPS);
    return layer->option == TD_GENERAL ? taps + taps % 2 : taps | 1;
}

static uint32_t group_bytes(const td_layer *layer, uint32_t taps)
{
    return TD_LANES * (2 * taps + 4 * td_record_words(layer));
}

static bool are_apart(const td_operand *a, const td_operand *b)
{
    return a->place + a->size <= b->place || b->place + b->size <= a->place;
}

static bool verify(const td_call *call)
{
    if (!td_layer_fits(call, 2)) return false;
    const td_layer *layer = call->params;
    uint32_t channels = layer->window.channels, taps = padded_taps(layer);
    uint32_t groups = td_times((channels + TD_LANES - 1) / TD_LANES, layer->out_channels / channels);
    return channels >= TD_LANES && layer->out_channels % channels == 0 && taps < MAX_TAPS &&
           (uint16_t)layer->option < (layer->window.width == 1 ? TD_ROUNDINGS : TD_GENERAL + 1) &&
           layer->requantizer.per_channel &&
           td_holds(&call->inputs[1], td_times(groups, group_bytes(layer, taps)), 1) &&
           4 * taps + td_pixel_bytes(&layer->window) <= td_scratch_size(call) &&
           are_apart(&call->outputs[0], &call->outputs[1]); /* or an output could become an offset */
}

/* Points each tap of the window at its pixel, or at `padding`, which is an offset from the corner too. */
static void find_taps(const td_window *window, const td_cursor *cursor, uint32_t padding, uint32_t *offsets)
{
    const td_axis rows = window->rows, columns = window->columns;
    uint32_t pixel = td_pixel_bytes(window), step = columns.dilation * pixel, y = (uint32_t)cursor->y;
    for (uint32_t ky = 0; ky < rows.kernel; ky++, y += rows.dilation) {
        uint32_t width = y < rows.size ? columns.size : 0, x = (uint32_t)cursor->x;
        uint32_t offset = ky * rows.dilation * columns.size * pixel;
        for (uint32_t *end = offsets + columns.kernel; offsets < end; x += columns.dilation, offset += step) {
            *offsets++ = x < width ? offset : padding;
        }
    }
}

/* ---- In general: int8 data with any shift, and int16 data with 32-bit sums and no shift below 32 ---- */

static inline uint32_t low_halves(uint32_t a, uint32_t b)
{
    __asm__("pkhbt %0, %0, %1, lsl #16" : "+r"(a) : "r"(b));
    return a;
}

static inline uint32_t high_halves(uint32_t a, uint32_t b)
{
    __asm__("pkhtb %0, %0, %1, asr #16" : "+r"(b) : "r"(a));
    return b;
}

static inline int32_t scale_int16(uint32_t sum, const int32_t *record)
{
    int32_t low = record[0], high = record[1];
    __asm__("smlal %0, %1, %2, %3\n asr %1, %4"
            : "+&r"(low), "+&r"(high)
            : "r"(sum), "r"(record[2]), "r"(record[3]));
    return high;
}

/* Makes one group of one pixel. */
static TD_INLINE void convolve_group(const td_layer *layer, const job *work, uintptr_t corner,
                                     const uint32_t *weights, void *out, bool is_wide)
{
    uint32_t s0 = 0, s1 = 0, s2 = 0, s3 = 0;
    for (const uint32_t *tap = work->offsets, *end = work->offsets_end; tap < end; tap += 2, weights += 4) {
        const int8_t *first = (const int8_t *)(corner + tap[0]), *second = (const int8_t *)(corner + tap[1]);
        uint32_t a = td_load_word(first), b = td_load_word(second);
        if (is_wide) {
            s0 = td_add_products(s0, low_halves(a, b), weights[0]);
            s1 = td_add_products(s1, high_halves(a, b), weights[1]);
            a = td_load_word(first + 4), b = td_load_word(second + 4);
            s2 = td_add_products(s2, low_halves(a, b), weights[2]);
            s3 = td_add_products(s3, high_halves(a, b), weights[3]);
        } else {
            s0 = td_add_products(s0, td_add_even_bytes(0, low_halves(a, b)), weights[0]);
            s1 = td_add_products(s1, td_add_odd_bytes(0, low_halves(a, b)), weights[1]);
            s2 = td_add_products(s2, td_add_even_bytes(0, high_halves(a, b)), weights[2]);
            s3 = td_add_products(s3, td_add_odd_bytes(0, high_halves(a, b)), weights[3]);
        }
    }
    const td_requantizer *requantizer = &layer->requantizer;
    const int32_t *records = (const int32_t *)weights;
    uint32_t pitch = work->multiplier;
    if (is_wide) {
        int32_t low = requantizer->minimum, high = requantizer->maximum;
        int16_t *to = out;
        to[0] = (int16_t)td_clamp(scale_int16(s0, records), low, high);
        to[pitch] = (int16_t)td_clamp(scale_int16(s1, records + 4), low, high);
        to[2 * pitch] = (int16_t)td_clamp(scale_int16(s2, records + 8), low, high);
        to[3 * pitch] = (int16_t)td_clamp(scale_int16(s3, records + 12), low, high);
    } else {
        const uint32_t sums[TD_LANES] = {s0, s1, s2, s3};
        for (uint32_t i = 0; i < TD_LANES; i++) {
            ((int8_t *)out)[i * pitch] = td_finish8(requantizer, records + 3 * i, sums[i]);
        }
    }
}

/* Does what a convolver does. */
static TD_APART void convolve_any(const td_layer *layer, uintptr_t corner, const job *work, uint32_t pixels,
                                  int8_t *out)
{
    uint32_t bytes = group_bytes(layer, (uint32_t)(work->offsets_end - work->offsets));
    uint32_t step = TD_LANES * layer->window.width;
    for (uintptr_t to = (uintptr_t)out; pixels; pixels--, corner += work->in_skip, to += work->out_skip) {
        for (const uint8_t *group = work->filters; group < work->filters_end; group += bytes) {
            const uint32_t *weights = (const uint32_t *)(const void *)group;
            if (step == TD_LANES) convolve_group(layer, work, corner, weights, (void *)to, false);
            else convolve_group(layer, work, corner, weights, (void *)to, true);
            corner += step, to += step * work->multiplier;
        }
    }
}

/* ---- The whole layer ---- */

/* Makes `pixels` pixels whose taps have the same offsets. */
static void convolve(const td_call *call, job *work, uintptr_t corner, uint32_t pixels, int8_t *out)
{
    const td_layer *layer = call->params;
    convolver *short_form = convolvers[layer->option];
    uint32_t channels = layer->window.channels, width = layer->window.width;
    uint32_t bytes = group_bytes(layer, (uint32_t)(work->offsets_end - work->offsets));
    work->filters_end = td_in(call, 1);
    for (uint32_t m = 0; m < work->multiplier; m++) {
        for (uint32_t first = 0, count = channels - channels % TD_LANES;; count = TD_LANES) {
            int8_t *to = out + (first * work->multiplier + m) * width;
            work->filters = work->filters_end;
            work->filters_end += count / TD_LANES * bytes;
            work->in_skip = (layer->window.columns.stride * channels - count) * width;
            work->out_skip = (channels - count) * work->multiplier * width;
            if (short_form) short_form(corner + first, work, pixels, to);
            else convolve_any(layer, corner + first * width, work, pixels, to);
            if (first + count == channels) break;
            first = channels - TD_LANES;
        }
    }
    if (short_form && td_is_clamped(&layer->requantizer, 1)) {
        td_clamp_values(false, &layer->requantizer, out, pixels * layer->out_channels);
    }
}

static td_status run(const td_call *call)
{
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    uint32_t taps = padded_taps(layer), *offsets = td_out(call, 1);
    int8_t *padding = (int8_t *)(offsets + taps), *out = td_out(call, 0);
    job work = {offsets, offsets + taps, td_short_offset(layer), 0, NULL, NULL, 0, 0};
    work.multiplier = layer->out_channels / window->channels;
    td_fill_bytes(padding, layer->input_zero_point, td_pixel_bytes(window));
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (uint32_t left = td_out_pixels(window); left;) {
        /* Not a pointer, since padding puts it outside the input. */
        uint32_t index = (uint32_t)cursor.y * window->columns.size + (uint32_t)cursor.x;
        uintptr_t corner = (uintptr_t)cursor.image + index * td_pixel_bytes(window);
        uint32_t pixels = td_count_inside(window, &cursor);
        pixels += pixels == 0;
        find_taps(window, &cursor, (uintptr_t)padding - corner, offsets);
        if (taps > window->rows.kernel * window->columns.kernel) offsets[taps - 1] = offsets[0];
        convolve(call, &work, corner, pixels, out);
        out += pixels * layer->out_channels * window->width;
        left -= pixels;
        td_advance(&cursor, window, pixels);
        if (!td_spend(call, pixels * taps * layer->out_channels)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_dsp_depthwise = {verify, run};
