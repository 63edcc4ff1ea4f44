/* A fully connected layer of fp32 data and int8 weights, multiplied as integers.
 *
 * Turning each weight into a float would cost more than its product. Instead each chunk of the data becomes
 * 30-bit fixed point, scaled for its largest value. Values that would lose their precision beside that one
 * wait for another round, or are multiplied as floats if they are few. The inputs are those of a convolution,
 * but the depth is filled up to a multiple of 8, and the weights are
 * [quad of channels][pair of values][pair of channels][value][channel]. */
#include "td_float.h"

#define HYBRID_CHUNK 128
#define HYBRID_LEAST_EXPONENT 32 /* below this, the scale could not be a float */
#define HYBRID_OCTAVES 8         /* below the largest value, in which one keeps at least 22 bits */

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

typedef struct {
    const float *x;
    const int8_t *w; /* for the first quad */
    const float *scales;
    float *out;
    uint32_t count, channels, pitch; /* from a quad's weights to the next one's */
    uint32_t waiting;                /* values that are not 0, and that `out` has yet to get */
    uint8_t places[HYBRID_CHUNK];    /* theirs */
} hybrid_chunk;

static TD_INLINE uint32_t exponent_of(float value)
{
    return td_bits(value) << 1 >> 24;
}

/* Takes the largest of the waiting values. Gives the value of the last place, or 0 if it can take none. */
static float to_fixed_point(hybrid_chunk *chunk, hybrid_pair *pairs)
{
    const float *x = chunk->x;
    const uint8_t *end = chunk->places + chunk->waiting;
    uint32_t exponent = 0, waiting = 0;
    for (const uint8_t *place = chunk->places; place != end; place++) {
        if (exponent_of(x[*place]) > exponent) exponent = exponent_of(x[*place]);
    }
    if (exponent == 0xFF || exponent < HYBRID_LEAST_EXPONENT) return 0;
    const float scale = td_from_bits((283 - exponent) << 23);
    td_fill_bytes((int8_t *)pairs, 0, hybrid_depth(chunk->count) / 2 * sizeof *pairs);
    for (const uint8_t *place = chunk->places; place != end; place++) {
        const uint32_t i = *place;
        if (exponent_of(x[i]) < exponent - HYBRID_OCTAVES) {
            chunk->places[waiting++] = (uint8_t)i;
            continue;
        }
        const int32_t fixed = (int32_t)(x[i] * scale);
        pairs[i / 2].halves.high[i % 2] = (int16_t)(fixed >> 15);
        pairs[i / 2].halves.low[i % 2] = (int16_t)(fixed & 0x7FFF);
    }
    chunk->waiting = waiting;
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

static void add_fixed_point(const hybrid_chunk *chunk, const hybrid_pair *pairs, float unit)
{
    const hybrid_pair *end = pairs + hybrid_depth(chunk->count) / 2;
    const float *scales = chunk->scales;
    const int8_t *w = chunk->w;
    float *out = chunk->out;
    for (uint32_t left = chunk->channels, lanes; left; left -= lanes, w += chunk->pitch) {
        int32_t sums[8];
        sum_fixed_point(pairs, w, end, sums);
        lanes = td_smaller(4, left);
        for (const int32_t *sum = sums; sum != sums + 2 * lanes; sum += 2) {
            *out++ += ((float)sum[0] * 0x1p15f + (float)sum[1]) * *scales++ * unit;
        }
    }
}

static void add_as_floats(const hybrid_chunk *chunk)
{
    const uint8_t *end = chunk->places + chunk->waiting;
    const float *x = chunk->x, *scales = chunk->scales;
    const int8_t *weights = chunk->w;
    float *out = chunk->out;
    for (uint32_t left = chunk->channels; left; left -= td_smaller(4, left), weights += chunk->pitch) {
        float a = 0, b = 0, c = 0, d = 0;
        for (const uint8_t *place = chunk->places; place != end; place++) {
            const int8_t *w = weights + *place / 2 * 8 + *place % 2 * 2;
            const float value = x[*place];
            a += value * w[0], b += value * w[1], c += value * w[4], d += value * w[5];
        }
        *out++ += a * *scales++;
        if (left > 1) *out++ += b * *scales++;
        if (left > 2) *out++ += c * *scales++;
        if (left > 3) *out++ += d * *scales++;
    }
}

static void add_hybrid_chunk(hybrid_chunk *chunk)
{
    hybrid_pair pairs[HYBRID_CHUNK / 2];
    uint8_t *place = chunk->places;
    for (uint32_t i = 0, count = chunk->count; i < count; i++) {
        if (td_bits(chunk->x[i]) << 1) *place++ = (uint8_t)i;
    }
    chunk->waiting = (uint32_t)(place - chunk->places);
    for (float unit; 3 * chunk->waiting >= chunk->count && (unit = to_fixed_point(chunk, pairs)) != 0;) {
        add_fixed_point(chunk, pairs, unit);
    }
    if (chunk->waiting) add_as_floats(chunk);
}

static td_status run_hybrid_dense(const td_call *call)
{
    const td_float_layer *layer = call->params;
    const uint32_t depth = layer->window.channels, channels = layer->out_channels, whole = channels & ~3u;
    td_float_ending ending = td_float_layer_ending(call, 1);
    const float *x = td_in(call, 0);
    const int8_t *w = td_in(call, 1);
    float *out = td_out(call, 0), rest[4] = {0};
    hybrid_chunk chunk;
    chunk.scales = ending.scales, chunk.channels = channels, chunk.pitch = 4 * hybrid_depth(depth);
    ending.scales = NULL;
    for (uint32_t left = td_out_pixels(&layer->window); left; left--, x += depth, out += channels) {
        for (uint32_t i = 0; i < channels; i++) out[i] = 0;
        for (uint32_t start = 0; start < depth; start += HYBRID_CHUNK) {
            chunk.x = x + start, chunk.w = w + 4 * start, chunk.out = out;
            chunk.count = td_smaller(HYBRID_CHUNK, depth - start);
            add_hybrid_chunk(&chunk);
            if (!td_spend(call, chunk.count * channels)) return TD_STOPPED;
        }
        for (uint32_t i = whole; i < channels; i++) rest[i - whole] = out[i];
        td_float_finish(&ending, out, 0, whole, (int8_t *)out);
        td_float_finish(&ending, rest, whole, channels - whole, (int8_t *)out);
    }
    return TD_OK;
}

const td_kernel td_kernel_hybrid_dense = {verify_hybrid_dense, run_hybrid_dense};
