/* A fully connected layer of fp32 data and int8 weights, multiplied as integers.
 *
 * Turning each weight into a float would cost more than its product. Instead each chunk of the data becomes
 * 30-bit fixed point, scaled for its largest value, which errs by less than TOSA allows a dot product without
 * `local_bound`. The inputs are those of a convolution, but the depth is filled up to a multiple of 8, and
 * the weights are [quad of channels][pair of values][pair of channels][value][channel]. */
#include "td_float.h"

#define HYBRID_CHUNK 128
#define HYBRID_LEAST_EXPONENT 32 /* below this, the scale could not be a float */

/* Two values, each as high * 2^15 + low. */
typedef union {
    struct {
        int16_t high[2], low[2];
    } halves;
    uint32_t aligned;
} hybrid_pair;

static uint32_t hybrid_depth(uint32_t count)
{
    return (count + 7) & ~7u;
}

static bool verify_hybrid_dense(const td_call *call)
{
    if (!td_float_layer_fits(call, 3)) return false;
    const td_window *window = &((const td_float_layer *)call->params)->window;
    return td_out_pixels(window) <= window->batch * window->rows.size * window->columns.size &&
           td_float_weights_fit(call, 4, 1, hybrid_depth(window->channels));
}

/* Gives the value of the last place, or 0 if the chunk cannot be held in fixed point. */
static float to_fixed_point(const float *x, uint32_t count, hybrid_pair *pairs)
{
    uint32_t exponent = 0;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t own = td_bits(x[i]) << 1 >> 24;
        if (own > exponent) exponent = own;
    }
    if (exponent == 0xFF || (exponent && exponent < HYBRID_LEAST_EXPONENT)) return 0;
    if (!exponent) exponent = HYBRID_LEAST_EXPONENT;
    const float scale = td_from_bits((283 - exponent) << 23);
    for (uint32_t i = 0; i < hybrid_depth(count); i++) {
        const int32_t fixed = i < count ? (int32_t)(x[i] * scale) : 0;
        pairs[i / 2].halves.high[i % 2] = (int16_t)(fixed >> 15);
        pairs[i / 2].halves.low[i % 2] = (int16_t)(fixed & 0x7FFF);
    }
    return td_from_bits((exponent - 29) << 23);
}

/* The sums of the high and of the low halves, for each of four channels. The pairs are a multiple of four. */
#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_DSP)

#include "td_assembly.h"

#define HYBRID_CHANNELS(a_high, a_low, b_high, b_low)                                                        \
    "ldr r12, [r1], #4\n sxtb16 lr, r12\n sxtb16 r12, r12, ror #8\n"                                         \
    "smlad " a_high ", r2, lr, " a_high "\n smlad " a_low ", r3, lr, " a_low "\n"                            \
    "smlad " b_high ", r2, r12, " b_high "\n smlad " b_low ", r3, r12, " b_low "\n"

static TD_ASSEMBLY void sum_fixed_point(TD_IN_REGISTER const hybrid_pair *x, TD_IN_REGISTER const int8_t *w,
                                        TD_IN_REGISTER const hybrid_pair *end, TD_IN_REGISTER int32_t *sums)
{
    __asm__(TD_LANDING "push {r2-r11, lr}\n"
            ".irp each, r4, r5, r6, r7, r8, r9, r10, r11\n mov \\each, #0\n .endr\n"
            "1: .rept 4\n"
            "ldr r3, [r0, #4]\n ldr r2, [r0], #8\n"
            HYBRID_CHANNELS("r4", "r5", "r6", "r7") HYBRID_CHANNELS("r8", "r9", "r10", "r11")
            ".endr\n"
            "ldr r2, [sp]\n cmp r0, r2\n bne 1b\n"
            "pop {r2, r3}\n stm r3, {r4-r11}\n pop {r4-r11, pc}\n");
}

#else

static void sum_fixed_point(const hybrid_pair *first, const int8_t *weights, const hybrid_pair *end,
                            int32_t *sums)
{
    for (uint32_t channel = 0; channel < 4; channel++) {
        const int8_t *w = weights + channel / 2 * 4 + channel % 2;
        int32_t high = 0, low = 0;
        for (const hybrid_pair *x = first; x != end; x++) {
            const int32_t a = w[8 * (x - first)], b = w[8 * (x - first) + 2];
            high += x->halves.high[0] * a + x->halves.high[1] * b;
            low += x->halves.low[0] * a + x->halves.low[1] * b;
        }
        *sums++ = high, *sums++ = low;
    }
}

#endif

/* Adds a chunk's share to every output. `w` is its weights for the first quad, and `pitch` leads to the next.
 */
static void add_hybrid_chunk(const float *x, uint32_t count, const int8_t *w, uint32_t pitch,
                             const float *scales, uint32_t channels, float *out)
{
    hybrid_pair pairs[HYBRID_CHUNK / 2];
    const float unit = to_fixed_point(x, count, pairs);
    for (uint32_t first = 0; first < channels; first += 4) {
        const int8_t *own = w + first / 4 * pitch;
        const uint32_t lanes = td_smaller(4, channels - first);
        if (unit != 0) {
            int32_t sums[8];
            sum_fixed_point(pairs, own, pairs + hybrid_depth(count) / 2, sums);
            for (uint32_t i = 0; i < lanes; i++) {
                out[first + i] +=
                    ((float)sums[2 * i] * 0x1p15f + (float)sums[2 * i + 1]) * scales[first + i] * unit;
            }
            continue;
        }
        for (uint32_t i = 0; i < lanes; i++) {
            for (uint32_t k = 0; k < count; k++) {
                out[first + i] += x[k] * (own[k / 2 * 8 + i / 2 * 4 + k % 2 * 2 + i % 2] * scales[first + i]);
            }
        }
    }
}

static td_status run_hybrid_dense(const td_call *call)
{
    const td_float_layer *layer = call->params;
    const uint32_t depth = layer->window.channels, channels = layer->out_channels, whole = channels & ~3u;
    td_float_ending ending = td_float_layer_ending(call, 1);
    const float *x = td_in(call, 0), *scales = ending.scales;
    const int8_t *w = td_in(call, 1);
    float *out = td_out(call, 0), rest[4] = {0};
    ending.scales = NULL;
    for (uint32_t left = td_out_pixels(&layer->window); left; left--, x += depth, out += channels) {
        for (uint32_t i = 0; i < channels; i++) out[i] = 0;
        for (uint32_t start = 0; start < depth; start += HYBRID_CHUNK) {
            const uint32_t count = td_smaller(HYBRID_CHUNK, depth - start);
            add_hybrid_chunk(x + start, count, w + 4 * start, 4 * hybrid_depth(depth), scales, channels, out);
            if (!td_spend(call, count * channels)) return TD_STOPPED;
        }
        for (uint32_t i = whole; i < channels; i++) rest[i - whole] = out[i];
        td_float_finish(&ending, out, 0, whole, (int8_t *)out);
        td_float_finish(&ending, rest, whole, channels - whole, (int8_t *)out);
    }
    return TD_OK;
}

const td_kernel td_kernel_hybrid_dense = {verify_hybrid_dense, run_hybrid_dense};
