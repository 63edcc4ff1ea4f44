/* int8 depthwise convolution with a window of at most 3 x 3 or 1 x 9, and a channel's weights in registers.
 *
 * For each four channels, a band of lines is copied to scratch memory with its padding, a word to a pixel.
 * Each channel's outputs replace its inputs there, and are copied out. Lines are rows, or columns if
 * PLANAR_UPRIGHT. The band is as many lines as scratch holds.
 *
 * Inputs: the data, and a planar_record for each channel.
 *
 * The output may start anywhere up to the input's start, if it is no larger along either axis, and upright
 * lines are all one band. The input is then lost. */
#include "td_dsp.h"

enum { PLANAR_DOUBLE = 1, PLANAR_UPRIGHT = 2 }; /* in `option`. Without the first, rounding is TD_SINGLE. */

/* A window of one line is folded into three, of three taps each. The weights and the bias are scaled so that
 * the sum is what the macro `requantize` takes. */
typedef struct {
    int16_t upper[3][2]; /* for each place along a line: the first line's weight, and the second's */
    int16_t lower[2];    /* the third line's first two */
    int16_t shift, last_weight;
    int32_t multiplier, offset, bias;
} planar_record;

#define PLANAR_LEAD 2 /* words before the band, where a pass may start to make its length a multiple of 3 */

/* The assembly reads this by offset. */
typedef struct {
    const planar_record *records, *records_end;
    int8_t *start;       /* of the first record's channel */
    uint32_t bytes;      /* from there to where a run's last output goes */
    uint32_t line_bytes; /* between the lines of a window */
    uint32_t runs, run_skip;
} planar_job;

/* Each pixel is loaded once, and added to all the windows that hold it. An output replaces the last pixel of
 * its window's first line.
 *
 * r0: the pixel; r1: line_bytes; r2: the first two lines' values; r3: the third's; r7-r11: weights and shift;
 * r12: multiplier; lr: offset. The stack holds the bias, the end of the run, the runs left, then the job. */
#define DEFINE_PLANAR_FILTER(name, high_word, filter_channel)                                                \
    static TD_ASSEMBLY void name(TD_IN_REGISTER const planar_job *job)                                       \
    {                                                                                                        \
        __asm__(TD_LANDING TD_DEFINE_REQUANTIZE(high_word)                                                   \
                "push   {r4-r11, lr}\n"                                                                      \
                "ldm    r0, {r2-r8}\n"                                                                       \
                "push   {r2-r8}\n"                                                                           \
                "sub    sp, #12\n"                                                                           \
                "mov    r0, r4\n"                                                                            \
                "mov    r1, r6\n"                                                                            \
                "1: ldm r2!, {r7-r12, lr}\n"                                                                 \
                "ldr    r6, [r2], #4\n"                                                                      \
                "ldr    r3, [sp, #24]\n"                                                                     \
                "str    r2, [sp, #12]\n" filter_channel                                                      \
                "ldr    r2, [sp, #12]\n"                                                                     \
                "ldr    r3, [sp, #16]\n"                                                                     \
                "ldr    r0, [sp, #20]\n"                                                                     \
                "adds   r0, #1\n"                                                                            \
                "str    r0, [sp, #20]\n"                                                                     \
                "cmp    r2, r3\n"                                                                            \
                "bne    1b\n"                                                                                \
                "add    sp, #40\n"                                                                           \
                "pop    {r4-r11, pc}\n" TD_FORGET_REQUANTIZE);                                               \
    }

#define PLANAR_PIXEL(done, half_done, begun, test)                                                           \
    "ldrsb  r2, [r0]\n"                                                                                      \
    "ldrsb  r3, [r0, r1]\n" test                                                                             \
    "pkhbt  r2, r2, r3, lsl #16\n"                                                                           \
    "ldrsb  r3, [r0, r1, lsl #1]\n"                                                                          \
    "ldr    " begun ", [sp]\n"                                                                               \
    "smlad  " done ", r2, r9, " done "\n smlabt " done ", r3, r11, " done "\n"                               \
    "smlad  " half_done ", r2, r8, " half_done "\n smlabt " half_done ", r3, r10, " half_done "\n"           \
    "smlad  " begun ", r2, r7, " begun "\n smlabb " begun ", r3, r10, " begun "\n"                           \
    "requantize " done ", r12, lr, r11, r2\n"                                                                \
    "strb   " done ", [r0], #4\n"

/* All the lines are one run. What it makes of the windows between them is not copied out. */
#define PLANAR_STRIDE_1                                                                                      \
    "add    r3, r0\n"                                                                                        \
    "str    r6, [sp]\n"                                                                                      \
    "str    r3, [sp, #4]\n"                                                                                  \
    ".balign 4\n"                                                                                            \
    "2:\n" PLANAR_PIXEL("r4", "r5", "r6", "") PLANAR_PIXEL("r5", "r6", "r4", "")                             \
    PLANAR_PIXEL("r6", "r4", "r5", "ldr r5, [sp, #4]\n cmp r0, r5\n")                                        \
    "bne    2b\n"

#define PLANAR_LOAD(advance)                                                                                 \
    "ldrsb  r5, [r0, r1]\n"                                                                                  \
    "ldrsb  r3, [r0, r1, lsl #1]\n"                                                                          \
    "ldrsb  r2, [r0]" advance "\n"                                                                           \
    "pkhbt  r2, r2, r5, lsl #16\n"

/* r4: the sum; r6: the bias. */
#define PLANAR_STRIDE_2                                                                                      \
    "ldr    r2, [sp, #32]\n"                                                                                 \
    "2: str r2, [sp, #8]\n"                                                                                  \
    "add    r3, r0\n"                                                                                        \
    "adds   r3, #4\n"                                                                                        \
    "str    r3, [sp, #4]\n" PLANAR_LOAD(", #4")                                                              \
    ".balign 4\n"                                                                                            \
    "3: smlad r4, r2, r7, r6\n smlabb r4, r3, r10, r4\n" PLANAR_LOAD(", #4")                                 \
    "smlad  r4, r2, r8, r4\n smlabt r4, r3, r10, r4\n" PLANAR_LOAD("")                                       \
    "smlad  r4, r2, r9, r4\n smlabt r4, r3, r11, r4\n"                                                       \
    "requantize r4, r12, lr, r11, r5\n"                                                                      \
    "strb   r4, [r0], #4\n"                                                                                  \
    "ldr    r5, [sp, #4]\n"                                                                                  \
    "cmp    r0, r5\n"                                                                                        \
    "bne    3b\n"                                                                                            \
    "ldr    r2, [sp, #8]\n"                                                                                  \
    "ldr    r3, [sp, #24]\n"                                                                                 \
    "ldr    r5, [sp, #36]\n"                                                                                 \
    "add    r0, r5\n"                                                                                        \
    "subs   r2, #1\n"                                                                                        \
    "bne    2b\n"

DEFINE_PLANAR_FILTER(filter_planes_single, TD_HIGH_WORD_SINGLE, PLANAR_STRIDE_1)
DEFINE_PLANAR_FILTER(filter_planes_double, TD_HIGH_WORD_DOUBLE, PLANAR_STRIDE_1)
DEFINE_PLANAR_FILTER(filter_strided_planes_single, TD_HIGH_WORD_SINGLE, PLANAR_STRIDE_2)
DEFINE_PLANAR_FILTER(filter_strided_planes_double, TD_HIGH_WORD_DOUBLE, PLANAR_STRIDE_2)

typedef struct {
    const td_axis *along, *across;
    uint32_t in_step, in_line, out_step, out_line; /* bytes between pixels of a line, and between lines */
    uint32_t height;                               /* of a window, in lines */
    uint32_t pitch, left, inside; /* words in a line of the band: all, of padding, of input */
    uint32_t padding;                              /* the word */
} planar_plan;

static void plan_planes(const td_layer *layer, planar_plan *p)
{
    const td_window *window = &layer->window;
    bool is_upright = layer->option & PLANAR_UPRIGHT;
    uint32_t pixel = window->channels, in_row = pixel * window->columns.size,
             out_row = pixel * window->columns.out;
    p->along = is_upright ? &window->rows : &window->columns;
    p->across = is_upright ? &window->columns : &window->rows;
    p->in_step = is_upright ? in_row : pixel, p->in_line = is_upright ? pixel : in_row;
    p->out_step = is_upright ? out_row : pixel, p->out_line = is_upright ? pixel : out_row;
    p->height = p->across->kernel > 1 ? 3 : 1;
    p->pitch = (p->along->out - 1) * p->along->stride + 9 / p->height;
    p->left = td_smaller(p->along->pad, p->pitch);
    p->inside = td_smaller(p->along->size, p->pitch - p->left);
    /* The padding after one line serves as that before the next. */
    if (p->along->stride == 1 && p->height > 1)
        p->pitch -= td_smaller(p->left, p->pitch - p->left - p->inside);
    p->padding = td_word_of(false, layer->input_zero_point);
}

/* Of the input, that scratch holds. */
static uint32_t band_lines(const td_call *call, const planar_plan *p)
{
    uint32_t words = td_scratch_size(call) / 4, spare = PLANAR_LEAD + p->left;
    return words > spare ? (words - spare) / p->pitch : 0;
}

static bool verify_planar(const td_call *call)
{
    if (!td_layer_fits(call, 2)) return false;
    const td_layer *layer = call->params;
    planar_plan p;
    plan_planes(layer, &p);
    return layer->window.width == 1 && layer->window.batch == 1 && layer->window.channels >= TD_LANES &&
           layer->out_channels == layer->window.channels && p.along->pad < 9 / p.height &&
           p.across->stride <= 2 &&
           (p.along->stride == 2 || (p.along->stride == 1 && p.across->stride == 1)) &&
           band_lines(call, &p) >= p.height &&
           td_holds(&call->inputs[1], td_times(layer->out_channels, sizeof(planar_record) / 4), 4);
}

static TD_INLINE uint32_t *pad_words(uint32_t *to, uint32_t word, uint32_t count)
{
    for (uint32_t *end = to + count; to != end; to++) __asm__ volatile("str %1, %0" : "=m"(*to) : "r"(word));
    return to;
}

/* Copies `count` lines from `line` on. Each is followed by its own padding and that before the next. */
static TD_APART void gather_lines(const planar_plan *p, const int8_t *input, uint32_t line, uint32_t count,
                                  uint32_t *to)
{
    const uint32_t step = p->in_step;
    for (const uint32_t end = line + count; line != end; line++) {
        uint32_t inside = line < p->across->size ? p->inside : 0;
        uintptr_t from = (uintptr_t)input + line * p->in_line;
        for (uint32_t *last = to + (inside & ~3u); to != last; to += 4, from += 4 * step) {
            uint32_t a = td_word_at(from), b = td_word_at(from + step), c = td_word_at(from + 2 * step);
            uint32_t d = td_word_at(from + 3 * step);
            td_store_four_words(to, a, b, c, d);
        }
        if (inside & 2) *to++ = td_word_at(from), *to++ = td_word_at(from + step), from += 2 * step;
        if (inside & 1) *to++ = td_word_at(from);
        to = pad_words(to, p->padding, p->pitch - inside);
    }
}

static TD_INLINE void scatter_lines(const planar_plan *p, const uint32_t *line, uint32_t count, int8_t *out,
                                    uint32_t stride)
{
    const uint32_t step = p->out_step, pixels = p->along->out;
    for (; count; count--, line += p->across->stride * p->pitch, out += p->out_line) {
        const uint32_t *from = line;
        uintptr_t to = (uintptr_t)out;
        for (const uint32_t *last = from + stride * (pixels & ~3u); from != last;
             from += 4 * stride, to += 4 * step) {
            uint32_t a = from[0], b = from[stride], c = from[2 * stride], d = from[3 * stride];
            td_store_word((void *)to, a), td_store_word((void *)(to + step), b);
            td_store_word((void *)(to + 2 * step), c), td_store_word((void *)(to + 3 * step), d);
        }
        if (pixels & 2) {
            uint32_t a = from[0], b = from[stride];
            td_store_word((void *)to, a), td_store_word((void *)(to + step), b);
            from += 2 * stride, to += 2 * step;
        }
        if (pixels & 1) td_store_word((void *)to, *from);
    }
}

static TD_APART void scatter_words(const planar_plan *p, const uint32_t *line, uint32_t count, int8_t *out)
{
    if (p->along->stride == 1) scatter_lines(p, line, count, out, 1);
    else scatter_lines(p, line, count, out, 2);
}

/* For a last group, which steps back over `done` channels. */
static TD_APART void scatter_bytes(const planar_plan *p, const uint32_t *line, uint32_t count, int8_t *out,
                                   uint32_t done)
{
    for (; count; count--, line += p->across->stride * p->pitch, out += p->out_line) {
        for (uint32_t x = 0; x < p->along->out; x++) {
            const int8_t *from = (const int8_t *)(line + x * p->along->stride);
            td_copy_bytes(out + x * p->out_step + done, from + done, TD_LANES - done);
        }
    }
}

static void filter_band(const td_layer *layer, const planar_plan *p, planar_job *job, int8_t *band,
                        uint32_t lines)
{
    bool is_double = layer->option & PLANAR_DOUBLE;
    if (p->along->stride == 1) {
        uint32_t pixels = (lines - 1) * p->pitch + p->along->out + 2, early = (3 - pixels % 3) % 3;
        job->start = band - 4 * early, job->bytes = 4 * (pixels + early - 1);
        (is_double ? filter_planes_double : filter_planes_single)(job);
    } else {
        job->start = band, job->bytes = 8 * p->along->out;
        job->runs = lines, job->run_skip = 4 * p->across->stride * p->pitch - job->bytes - 4;
        (is_double ? filter_strided_planes_double : filter_strided_planes_single)(job);
    }
}

/* A group's outputs may replace only its own inputs, so an input that they overlap must be in step with
 * them. */
static const int8_t *input_in_step(const td_call *call, const td_window *window, int8_t *out)
{
    const int8_t *input = td_in(call, 0);
    uint32_t lead = (uint32_t)((uintptr_t)input - (uintptr_t)out), excess = lead % window->channels;
    if (td_is_constant(&call->inputs[0]) || lead >= call->outputs[0].size || !excess) return input;
    td_copy_long_run(out + lead - excess, input, window->rows.size * window->columns.size * window->channels);
    return input - excess;
}

static td_status run_planar(const td_call *call)
{
    const td_layer *layer = call->params;
    planar_plan p;
    plan_planes(layer, &p);
    uint32_t channels = layer->out_channels, stride = p.across->stride,
             *band = (uint32_t *)td_out(call, 1) + PLANAR_LEAD;
    uint32_t most = (band_lines(call, &p) - p.height) / stride + 1,
             overlap = p.height > stride ? p.height - stride : 0;
    int8_t *out = td_out(call, 0);
    const int8_t *input = input_in_step(call, &layer->window, out);
    const planar_record *records = td_in(call, 1);
    planar_job job = {NULL, NULL, NULL, 0, p.height > 1 ? 4 * p.pitch : 4 * 3, 0, 0};
    for (uint32_t channel = 0; channel < channels; channel += TD_LANES) {
        uint32_t first = td_smaller(channel, channels - TD_LANES), done = channel - first;
        job.records = records + channel, job.records_end = records + first + TD_LANES;
        for (uint32_t line = 0, kept = 0, count; line < p.across->out; line += count, kept = overlap) {
            count = td_smaller(most, p.across->out - line);
            /* The output may have replaced the lines that two bands share, so they are moved up. */
            if (kept)
                td_copy_long_run((int8_t *)band, (int8_t *)(band + most * stride * p.pitch),
                                 4 * (kept * p.pitch + p.left));
            pad_words(band, p.padding, p.left);
            gather_lines(&p, input + first, line * stride + kept - p.across->pad,
                         (count - 1) * stride + p.height - kept, band + kept * p.pitch + p.left);
            filter_band(layer, &p, &job, (int8_t *)band + done, count);
            if (done) scatter_bytes(&p, band + 2, count, out + first + line * p.out_line, done);
            else scatter_words(&p, band + 2, count, out + first + line * p.out_line);
            if (!td_spend(call, count * p.along->out * 9 * TD_LANES)) return TD_STOPPED;
        }
    }
    if (td_is_clamped(&layer->requantizer, 1)) {
        td_clamp_values(false, &layer->requantizer, out, td_out_pixels(&layer->window) * channels);
    }
    return TD_OK;
}

const td_kernel td_kernel_dsp_planar_depthwise = {verify_planar, run_planar};
