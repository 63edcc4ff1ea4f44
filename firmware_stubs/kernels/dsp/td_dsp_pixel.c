/* r0: pixel; r1, r2: the weights of two pairs; r3: where r1 ends, or spare; r4-r7: sums, odd before even;
 * r8, r9: four depths of the pixel. The loop is entered part of the way through, as those for tiles are. */
#include "td_dsp_pixel.h"

#define PIXEL_ADD(sum, a, b) "smlad " sum ", " a ", " b ", " sum "\n"

#define PIXEL_WEIGHTS                                                                                        \
    "ldr.w  r11, [r1, #4]\n"                                                                                 \
    "ldr    r10, [r1], #8\n"                                                                                 \
    "ldr.w  lr, [r2, #4]\n"                                                                                  \
    "ldr    r12, [r2], #8\n"
#define PIXEL_INT8 "ldr r8, [r0], #4\n" PIXEL_WEIGHTS "sxtb16 r9, r8, ror #8\n sxtb16 r8, r8\n"
#define PIXEL_INT16 "ldr.w r9, [r0, #4]\n ldr r8, [r0], #8\n" PIXEL_WEIGHTS

#define PIXEL_PACKED(first, second, odd, even)                                                               \
    PIXEL_ADD(odd, first, "r8") PIXEL_ADD(odd, second, "r9")                                                 \
    "sxtb16 " first ", " first "\n"                                                                          \
    "sxtb16 " second ", " second "\n" PIXEL_ADD(even, first, "r8") PIXEL_ADD(even, second, "r9")
#define PIXEL_ALL_PACKED PIXEL_PACKED("r10", "r11", "r4", "r5") PIXEL_PACKED("r12", "lr", "r6", "r7")

#define PIXEL_PLAIN_WORD(weights, values, odd, even)                                                         \
    "sxtb16 r3, " weights ", ror #8\n" PIXEL_ADD(odd, "r3", values)                                          \
    "sxtb16 r3, " weights "\n" PIXEL_ADD(even, "r3", values)
#define PIXEL_ALL_PLAIN                                                                                      \
    PIXEL_PLAIN_WORD("r10", "r8", "r4", "r5") PIXEL_PLAIN_WORD("r11", "r9", "r4", "r5")                      \
    PIXEL_PLAIN_WORD("r12", "r8", "r6", "r7") PIXEL_PLAIN_WORD("lr", "r9", "r6", "r7")

/* From the number of quads in r3, puts the loop's entry in r8. */
#define PIXEL_ENTRY(unrolled, step_bytes)                                                                    \
    "rsb    r8, r3, #0\n"                                                                                    \
    "and    r8, #" unrolled " - 1\n"                                                                         \
    "adr.w  r9, 3f\n"                                                                                        \
    "mov    r10, #" step_bytes "\n"                                                                          \
    "mla    r8, r8, r10, r9\n"

#define PIXEL_LOOP(unrolled, step, test)                                                                     \
    "movs   r4, #0\n movs r5, #0\n movs r6, #0\n movs r7, #0\n"                                              \
    "mov    pc, r8\n"                                                                                        \
    ".balign 4\n"                                                                                            \
    "3: .rept " unrolled "\n" step ".endr\n" test "bne 3b\n"

#define DEFINE_PIXEL_SUMMER(name, unrolled, step, step_bytes)                                                \
    TD_ASSEMBLY void name(TD_IN_REGISTER const void *pixel, TD_IN_REGISTER const uint32_t *weights,          \
                                 TD_IN_REGISTER const uint32_t *more_weights, TD_IN_REGISTER uint32_t quads, \
                                 TD_IN_REGISTER int32_t sums[4])                                             \
    {                                                                                                        \
        __asm__(TD_LANDING "add    r12, r1, r3, lsl #3\n"                                                    \
                "push   {r4-r12, lr}\n" PIXEL_ENTRY(unrolled, step_bytes)                                    \
                PIXEL_LOOP(unrolled, step, "ldr r3, [sp, #32]\n cmp r1, r3\n")                               \
                "ldr    r0, [sp, #40]\n"                                                                     \
                "stm    r0!, {r4-r7}\n"                                                                      \
                "pop    {r4-r12, pc}\n");                                                                    \
    }

DEFINE_PIXEL_SUMMER(td_sum_pixel_packed, "4", PIXEL_INT8 PIXEL_ALL_PACKED, "76")
DEFINE_PIXEL_SUMMER(td_sum_pixel_plain, "2", PIXEL_INT8 PIXEL_ALL_PLAIN, "92")
DEFINE_PIXEL_SUMMER(td_sum_pixel_int16, "4", PIXEL_INT16 PIXEL_ALL_PLAIN, "88")

/* The assembly reads this by offset. */
typedef struct {
    const int8_t *pixel;
    uint32_t pair_bytes; /* of the filters */
    uint32_t quads;
    const uint32_t *filters;
    const uint32_t *filters_end; /* after an even number of pairs */
    int32_t offset;              /* td_short_offset */
    const td_factor *factor;     /* for PIXEL_UNIFORM */
} pixel_job;

enum { PIXEL_UNIFORM = 1, PIXEL_SINGLE = 2 };

/* r8, r9: the factor; r10: the job's offset; r11: that offset, shifted; lr: out. */
#define PIXEL_OUTPUT(sum, bias, unpack)                                                                      \
    "add    " sum ", " bias ", " sum unpack "\n"                                                             \
    "lsls   " sum ", #1\n"                                                                                   \
    "requantize " sum ", r8, r11, r9, " bias "\n"                                                            \
    "strb   " sum ", [lr], #1\n"

#define PIXEL_UNIFORM_PAIR(odd, even, records)                                                               \
    "ldr    r12, [" records ", #4]\n"                                                                        \
    "ldr    r0, [" records "], #8\n"                                                                         \
    "lsl    r11, r10, r9\n" PIXEL_OUTPUT(even, "r0", "") PIXEL_OUTPUT(odd, "r12", ", asr #8")
#define PIXEL_UNIFORM_GROUP                                                                                  \
    "ldr r8, [r0]\n ldr r9, [r0, #4]\n"                                                                      \
    PIXEL_UNIFORM_PAIR("r4", "r5", "r1") PIXEL_UNIFORM_PAIR("r6", "r7", "r2")

#define PIXEL_CHANNEL(sum, records, unpack)                                                                  \
    "ldr    r8, [" records ", #4]\n"                                                                         \
    "ldr    r9, [" records ", #8]\n"                                                                         \
    "ldr    r0, [" records "], #12\n"                                                                        \
    "lsl    r11, r10, r9\n" PIXEL_OUTPUT(sum, "r0", unpack)
#define PIXEL_CHANNEL_GROUP                                                                                  \
    PIXEL_CHANNEL("r5", "r1", "") PIXEL_CHANNEL("r4", "r1", ", asr #8")                                      \
    PIXEL_CHANNEL("r7", "r2", "") PIXEL_CHANNEL("r6", "r2", ", asr #8")

#define PIXEL_FINISH(label, high_word, group)                                                                \
    label ":\n" TD_DEFINE_REQUANTIZE(high_word) group TD_FORGET_REQUANTIZE                                   \
    "str    lr, [sp]\n"                                                                                      \
    "mov    r1, r2\n"                                                                                        \
    "cmp    r1, r3\n"                                                                                        \
    "bne    2b\n"                                                                                            \
    "add    sp, #40\n"                                                                                       \
    "pop    {r4-r11, pc}\n"

/* Makes int8 outputs from packed weights, four at a time. The stack holds:
 *    0 out    4 the finish for `form`    8 the loop's entry   12 pixel   16 pair_bytes
 *   20 the bytes in a pair's weights    24 filters    28 filters_end    32 offset    36 factor */
static TD_ASSEMBLY void convolve_groups(TD_IN_REGISTER const pixel_job *job, TD_IN_REGISTER int8_t *out,
                                        TD_IN_REGISTER uint32_t form)
{
    __asm__(TD_LANDING "push   {r4-r11, lr}\n"
            "ldm    r0, {r0, r4-r9}\n"
            "mov    r3, r5\n"
            "lsls   r5, #3\n"
            "push   {r0, r4-r9}\n" PIXEL_ENTRY("8", "76")
            "adr.w  r0, 5f\n"
            "cbz    r2, 1f\n"
            "adr.w  r0, 6f\n"
            "cmp    r2, #2\n"
            "blo    1f\n"
            "adr.w  r0, 7f\n"
            "beq    1f\n"
            "adr.w  r0, 8f\n"
            "1: mov r2, r0\n"
            "push   {r1, r2, r8}\n"
            "mov    r1, r6\n"
            "2: ldr r0, [sp, #12]\n"
            "ldr    r2, [sp, #16]\n"
            "ldr    r3, [sp, #20]\n"
            "ldr    r8, [sp, #8]\n"
            "add    r2, r1\n"
            "add    r3, r1\n" PIXEL_LOOP("8", PIXEL_INT8 PIXEL_ALL_PACKED, "cmp r1, r3\n")
            "ldr    r12, [sp, #4]\n"
            "ldr    r0, [sp, #36]\n"
            "ldr    r3, [sp, #28]\n"
            "ldr    r10, [sp, #32]\n"
            "ldr    lr, [sp]\n"
            "subs   r4, r5\n"
            "subs   r6, r7\n"
            "mov    pc, r12\n"
            PIXEL_FINISH("5", TD_HIGH_WORD_DOUBLE, PIXEL_CHANNEL_GROUP)
            PIXEL_FINISH("6", TD_HIGH_WORD_DOUBLE, PIXEL_UNIFORM_GROUP)
            PIXEL_FINISH("7", TD_HIGH_WORD_SINGLE, PIXEL_CHANNEL_GROUP)
            PIXEL_FINISH("8", TD_HIGH_WORD_SINGLE, PIXEL_UNIFORM_GROUP));
}

/* ---- In general: for any shift, any depth and int16 data ---- */

static TD_APART void sum_deep_pixel(const td_filters *f, td_pixel_summer *sum, const int8_t *pixel,
                                    const uint32_t *weights, const uint32_t *more, int64_t totals[4])
{
    bool is_packed = f->layer->option & TD_PACKED;
    totals[0] = totals[1] = totals[2] = totals[3] = 0;
    for (uint32_t start = 0; start < f->quads; start += TD_SAFE_QUADS) {
        int32_t sums[4];
        uint32_t count = td_smaller(TD_SAFE_QUADS, f->quads - start);
        sum(pixel + TD_LANES * f->layer->window.width * start, weights + 2 * start, more + 2 * start, count,
            sums);
        totals[0] += sums[1], totals[1] += td_odd_sum(is_packed, sums[0], sums[1]);
        totals[2] += sums[3], totals[3] += td_odd_sum(is_packed, sums[2], sums[3]);
    }
}

static TD_APART void convolve_any_pixel(const td_filters *f, const int8_t *pixel, void *out)
{
    const td_layer *layer = f->layer;
    const td_requantizer *requantizer = &layer->requantizer;
    uint32_t channels = layer->out_channels, record_words = td_record_words(layer), share = 0;
    td_pixel_summer *sum = layer->option & TD_PACKED ? td_sum_pixel_packed : td_sum_pixel_plain;
    if (layer->window.width == 2) sum = td_sum_pixel_int16;
    int64_t totals[4];
    if (f->weight_offset) {
        const uint32_t *ones = f->words + (channels + 1) / 2 * f->pair_words;
        sum_deep_pixel(f, sum, pixel, ones, ones, totals);
        share = (uint32_t)totals[0] * (uint32_t)f->weight_offset;
    }
    for (uint32_t first = 0; first < channels; first += 4) {
        const uint32_t *weights = f->words + first / 2 * f->pair_words;
        sum_deep_pixel(f, sum, pixel, weights, first + 2 < channels ? weights + f->pair_words : weights,
                       totals);
        for (uint32_t i = 0; i < td_smaller(4, channels - first); i++) {
            const uint32_t *records = weights + i / 2 * f->pair_words + 2 * f->quads;
            const int32_t *record = (const int32_t *)records + i % 2 * record_words;
            if (sum == td_sum_pixel_int16)
                ((int16_t *)out)[first + i] = td_finish16(requantizer, record, totals[i]);
            else ((int8_t *)out)[first + i] = td_finish8(requantizer, record, (uint32_t)totals[i] + share);
        }
    }
}

/* ---- int16 data whose sums fit 32 bits ---- */

static TD_INLINE int16_t finish_shallow(const td_requantizer *requantizer, const uint32_t *record,
                                        int32_t sum)
{
    const td_factor *factor = td_factor_at(requantizer, (const int32_t *)record + 2);
    uint32_t low = record[0], high = record[1], shift = (uint32_t)factor->shift;
    __asm__("smlal %0, %1, %2, %3" : "+r"(low), "+r"(high) : "r"(sum), "r"(factor->multiplier));
    int32_t scaled =
        shift < 32 ? (int32_t)high >> shift : (int32_t)(low >> (shift & 31) | high << (-shift & 31));
    return (int16_t)td_clamp(scaled, requantizer->minimum, requantizer->maximum);
}

static TD_APART void convolve_shallow_pixel(const td_filters *f, const int8_t *pixel, int16_t *out)
{
    const td_requantizer requantizer = f->layer->requantizer;
    uint32_t quads = f->quads, pair_words = f->pair_words, record_words = td_record_words(f->layer);
    const uint32_t *weights = f->words;
    for (int32_t left = (int32_t)f->layer->out_channels; left > 0;
         left -= 4, out += 4, weights += 2 * pair_words) {
        const uint32_t *more = left > 2 ? weights + pair_words : weights;
        int32_t sums[4];
        td_sum_pixel_int16(pixel, weights, more, quads, sums);
        for (int32_t i = 0; i < 4 && i < left; i += 2) {
            const uint32_t *records = (i ? more : weights) + 2 * quads;
            out[i] = finish_shallow(&requantizer, records, sums[i + 1]);
            if (i + 1 < left) out[i + 1] = finish_shallow(&requantizer, records + record_words, sums[i]);
        }
    }
}

/* ---- With a short form of requantization. Channels that fill no group go through a buffer. ---- */

static TD_INLINE uint32_t add_lone_quad(uint32_t sum, uint32_t values, uint32_t even, uint32_t odd)
{
    return td_add_products(td_add_products(sum, td_even_bytes(values), even), td_odd_bytes(values), odd);
}

/* Such as a detector's only output. Its partner's weights are zero, so a packed halfword is its own. */
static TD_APART int8_t convolve_lone_channel(const td_filters *f, const int8_t *pixel,
                                             const uint32_t *weights)
{
    const uint32_t *record = weights + 2 * f->quads;
    uint32_t sum = 0;
    for (const uint32_t *end = record - 2 * (f->quads % 4); weights != end;
         weights += 8, pixel += 4 * TD_LANES) {
        sum = add_lone_quad(sum, td_load_word(pixel), weights[0], weights[1]);
        sum = add_lone_quad(sum, td_load_word(pixel + 4), weights[2], weights[3]);
        sum = add_lone_quad(sum, td_load_word(pixel + 8), weights[4], weights[5]);
        sum = add_lone_quad(sum, td_load_word(pixel + 12), weights[6], weights[7]);
    }
    for (; weights != record; weights += 2, pixel += TD_LANES) {
        sum = add_lone_quad(sum, td_load_word(pixel), weights[0], weights[1]);
    }
    return td_finish8(&f->layer->requantizer, (const int32_t *)record, sum);
}

void td_convolve_pixel(const td_filters *f, const int8_t *pixel, int8_t *out)
{
    const td_layer *layer = f->layer;
    const td_requantizer *requantizer = &layer->requantizer;
    uint32_t rounding = layer->option & TD_ROUNDING_BITS;
    if (layer->window.width == 2 && f->quads <= TD_SAFE_QUADS) {
        convolve_shallow_pixel(f, pixel, (int16_t *)(void *)out);
        return;
    }
    if (layer->window.width == 2 || rounding == TD_GENERAL || f->weight_offset) {
        convolve_any_pixel(f, pixel, out);
        return;
    }
    uint32_t form =
        (rounding == TD_SINGLE ? PIXEL_SINGLE : 0) + (requantizer->per_channel ? 0 : PIXEL_UNIFORM);
    uint32_t channels = layer->out_channels, rest = channels % 4, grouped = channels - rest;
    pixel_job job = {pixel, 4 * f->pair_words, f->quads, f->words, f->words + grouped / 2 * f->pair_words,
                     td_short_offset(layer), &requantizer->factor};
    if (grouped) convolve_groups(&job, out, form);
    if (grouped && td_is_clamped(requantizer, 1)) td_clamp_values(false, requantizer, out, grouped);
    if (rest == 1) out[grouped] = convolve_lone_channel(f, pixel, job.filters_end);
    if (rest <= 1) return;
    int8_t group[4];
    job.filters = job.filters_end;
    job.filters_end += (rest + 1) / 2 * f->pair_words;
    if (rest == 2) job.pair_bytes = 0; /* the one pair twice */
    convolve_groups(&job, group, form);
    td_clamp_values(false, requantizer, group, 4);
    td_copy_bytes(out + grouped, group, rest);
}

bool td_convolve_pixels(const td_call *call, const td_filters *f, td_cursor *cursor, uint32_t pixels,
                        int8_t *patch, uint32_t row_bytes, int8_t *out)
{
    const td_layer *layer = f->layer;
    for (; pixels; pixels--, out += layer->out_channels * layer->window.width) {
        td_convolve_pixel(f, td_window_bytes(layer, cursor, patch, row_bytes), out);
        td_advance(cursor, &layer->window, 1);
        if (!td_spend(call, TD_LANES * f->quads * layer->out_channels)) return false;
    }
    return true;
}
