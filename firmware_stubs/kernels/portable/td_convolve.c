/* The four convolutions and MATMUL, as one sum over three spatial axes. They differ only in how an output
 * position maps to input positions, and in the strides of their weights.
 *
 * Inputs: data, weights, bias, and for integers the zero points of the data and of the weights. */
#include "td_elements.h"

#define BLOCK 16 /* output channels summed together, to share the cost of finding each tap */

/* Tap k of output o reads input (o * stride + k * dilation - pad) / spread, where that divides.
 * A transposed convolution has its stride as `spread`, and a dilation of -1. */
typedef struct {
    uint32_t input, output, kernel, stride, dilation, pad, spread;
} convolve_axis;

typedef struct {
    uint8_t input_type, weight_type, output_type;
    uint8_t bias_step; /* 0 if one bias serves every channel */
    uint32_t batches, input_channels, output_channels;
    uint32_t depth;      /* input channels under each output channel */
    uint32_t group_size; /* output channels that read the same `depth` input channels */
    uint32_t batch_stride, channel_stride, tap_stride, depth_stride; /* of the weights, in elements */
    convolve_axis axes[3];
} convolve_params;

typedef union {
    uint64_t wide; /* unsigned, so that an overflow wraps */
    float real;
} accumulator;

typedef struct {
    const td_call *call;
    const convolve_params *params;
    int32_t input_zero, weight_zero;
    uint32_t first_channel, channels;
    bool joins_taps; /* adjacent taps on the last axis make one longer run of inputs and of weights */
    accumulator sums[BLOCK];
} block;

typedef struct {
    /* Adds `depth` products to each sum. `pixel` and `weight` are indices of elements. */
    void (*add_tap)(block *b, uint32_t pixel, uint32_t weight, uint32_t depth);
    void (*finish)(const block *b, uint32_t output);
} arithmetic;

static uint32_t pixels(const convolve_params *p, bool output)
{
    const convolve_axis *a = p->axes;
    return output ? td_times4(p->batches, a[0].output, a[1].output, a[2].output)
                  : td_times4(p->batches, a[0].input, a[1].input, a[2].input);
}

static uint32_t weight_reach(const convolve_params *p)
{
    uint32_t taps = td_times4(p->axes[0].kernel, p->axes[1].kernel, p->axes[2].kernel, 1);
    const uint32_t counts[] = {p->batches, p->output_channels, taps, p->depth};
    const uint32_t strides[] = {p->batch_stride, p->channel_stride, p->tap_stride, p->depth_stride};
    uint64_t reach = 1;
    for (int i = 0; i < 4; i++) {
        reach += (uint64_t)(counts[i] - 1) * strides[i];
        if (reach > UINT32_MAX) return UINT32_MAX;
    }
    return reach < taps ? UINT32_MAX : (uint32_t)reach;
}

static bool verify(const td_call *call, uint32_t inputs, td_holder holds)
{
    const convolve_params *p = call->params;
    if (!td_has(call, inputs, 1, sizeof *p) || !p->group_size || p->bias_step > 1) return false;
    if (!p->axes[0].spread || !p->axes[1].spread || !p->axes[2].spread) return false;
    return td_times((p->output_channels - 1) / p->group_size + 1, p->depth) == p->input_channels &&
           holds(&call->inputs[0], td_times(pixels(p, false), p->input_channels), p->input_type) &&
           holds(&call->inputs[1], weight_reach(p), p->weight_type) &&
           holds(&call->inputs[2], p->bias_step ? p->output_channels : 1, p->output_type) &&
           holds(&call->outputs[0], td_times(pixels(p, true), p->output_channels), p->output_type);
}

/* False where the tap falls on padding. */
static bool locate(const convolve_axis *axis, uint32_t output, uint32_t tap, uint32_t *input)
{
    uint32_t position = output * axis->stride + tap * axis->dilation - axis->pad;
    *input = position / axis->spread;
    return position <= INT32_MAX && *input * axis->spread == position && *input < axis->input;
}

static bool add_taps(block *b, const arithmetic *kind, uint32_t batch, const uint32_t position[3])
{
    const convolve_params *p = b->params;
    const convolve_axis *axes = p->axes;
    uint32_t z, y, x;
    for (uint32_t kz = 0; kz < axes[0].kernel; kz++) {
        if (!locate(&axes[0], position[0], kz, &z)) continue;
        for (uint32_t ky = 0; ky < axes[1].kernel; ky++) {
            if (!locate(&axes[1], position[1], ky, &y)) continue;
            for (uint32_t kx = 0, taps = 1; kx < axes[2].kernel; kx += taps) {
                if (!locate(&axes[2], position[2], kx, &x)) continue;
                if (b->joins_taps) taps = axes[2].kernel - kx;
                if (taps > axes[2].input - x) taps = axes[2].input - x;
                uint32_t pixel = ((batch * axes[0].input + z) * axes[1].input + y) * axes[2].input + x;
                uint32_t tap = (kz * axes[1].kernel + ky) * axes[2].kernel + kx;
                uint32_t weight = batch * p->batch_stride + tap * p->tap_stride;
                kind->add_tap(b, pixel * p->input_channels, weight, taps * p->depth);
                if (!td_spend(b->call, b->channels * taps * p->depth)) return false;
            }
        }
    }
    return td_spend(b->call, axes[0].kernel * axes[1].kernel * axes[2].kernel);
}

static td_status convolve(block *b, const arithmetic *kind)
{
    const convolve_params *p = b->params;
    uint32_t count = pixels(p, true);
    b->joins_taps = p->axes[2].dilation == 1 && p->axes[2].spread == 1 && p->depth == p->input_channels &&
                    p->tap_stride == (uint64_t)p->depth * p->depth_stride;
    for (uint32_t pixel = 0; pixel < count; pixel++) {
        uint32_t position[3], batch = pixel;
        for (int axis = 2; axis >= 0; axis--) {
            position[axis] = batch % p->axes[axis].output;
            batch /= p->axes[axis].output;
        }
        for (b->first_channel = 0; b->first_channel < p->output_channels; b->first_channel += BLOCK) {
            uint32_t left = p->output_channels - b->first_channel;
            b->channels = left < BLOCK ? left : BLOCK;
            for (uint32_t i = 0; i < b->channels; i++) b->sums[i].wide = 0;
            if (!add_taps(b, kind, batch, position)) return TD_STOPPED;
            kind->finish(b, pixel * p->output_channels + b->first_channel);
        }
    }
    return TD_OK;
}

/* ---- Integers ---- */

#define DOT(SUM_TYPE, INPUT_TYPE, WEIGHT_TYPE)                                                       \
    do {                                                                                             \
        const INPUT_TYPE *x = (const INPUT_TYPE *)input + first_input;                               \
        const WEIGHT_TYPE *w = (const WEIGHT_TYPE *)weights + first_weight;                          \
        SUM_TYPE sum = 0;                                                                            \
        for (uint32_t d = 0, k = 0; d < depth; d++, k += stride) {                                   \
            sum += (SUM_TYPE)(x[d] - input_zero) * (SUM_TYPE)(w[k] - weight_zero);                   \
        }                                                                                            \
        b->sums[i].wide += sum;                                                                      \
    } while (0)

static void add_int_tap(block *b, uint32_t pixel, uint32_t weight, uint32_t depth)
{
    const convolve_params *p = b->params;
    const void *input = td_in(b->call, 0), *weights = td_in(b->call, 1);
    const int32_t input_zero = b->input_zero, weight_zero = b->weight_zero;
    const uint32_t stride = p->depth_stride;
    for (uint32_t i = 0, channel = b->first_channel; i < b->channels; i++, channel++) {
        uint32_t first_input = pixel + channel / p->group_size * p->depth;
        uint32_t first_weight = weight + channel * p->channel_stride;
        if (p->input_type == TD_INT8) DOT(uint32_t, int8_t, int8_t);
        else if (p->weight_type == TD_INT8) DOT(uint64_t, int16_t, int8_t);
        else DOT(uint64_t, int16_t, int16_t);
    }
}

static void finish_ints(const block *b, uint32_t output)
{
    const convolve_params *p = b->params;
    for (uint32_t i = 0; i < b->channels; i++) {
        int64_t bias = td_wide_at(td_in(b->call, 2), (b->first_channel + i) * p->bias_step, p->output_type);
        uint64_t sum = b->sums[i].wide + (uint64_t)bias;
        td_wide_set(td_out(b->call, 0), output + i, p->output_type, (int64_t)sum);
    }
}

static bool verify_int(const td_call *call)
{
    const convolve_params *p = call->params;
    if (!verify(call, 5, td_holds_wide)) return false;
    bool narrow = p->input_type == TD_INT8 && p->weight_type == TD_INT8;
    bool wide = p->input_type == TD_INT16 && (p->weight_type == TD_INT8 || p->weight_type == TD_INT16);
    return (narrow || wide) && td_holds_ints(&call->inputs[3], 1, p->input_type) &&
           td_holds_ints(&call->inputs[4], 1, p->weight_type);
}

static td_status run_int(const td_call *call)
{
    static const arithmetic ints = {add_int_tap, finish_ints};
    block b;
    b.call = call;
    b.params = call->params;
    b.input_zero = td_int_at(td_in(call, 3), 0, b.params->input_type);
    b.weight_zero = td_int_at(td_in(call, 4), 0, b.params->weight_type);
    return convolve(&b, &ints);
}

const td_kernel td_kernel_convolve_int = {verify_int, run_int};

/* ---- Floats, summed in fp32 whatever the accumulator type asks for ---- */

/* Four fp32 channels that read the same inputs, each input loaded once. */
static void add_four(accumulator *sums, const float *x, uint32_t depth, const float *w,
                     const convolve_params *p)
{
    const float *end = x + depth;
    const uint32_t apart = p->channel_stride, step = p->depth_stride;
    float s0 = sums[0].real, s1 = sums[1].real, s2 = sums[2].real, s3 = sums[3].real;
    for (uint32_t k = 0; x != end; x++, k += step) {
        s0 += *x * w[k], s1 += *x * w[k + apart], s2 += *x * w[k + 2 * apart], s3 += *x * w[k + 3 * apart];
    }
    sums[0].real = s0, sums[1].real = s1, sums[2].real = s2, sums[3].real = s3;
}

/* fp32 channels that each read one input of their own, as in a depthwise convolution. */
static void add_each(accumulator *sums, const float *x, uint32_t count, const float *w)
{
    for (const float *end = x + count; x != end; sums++) sums->real += *x++ * *w++;
}

static void add_float_tap(block *b, uint32_t pixel, uint32_t weight, uint32_t depth)
{
    const convolve_params *p = b->params;
    const void *input = td_in(b->call, 0), *weights = td_in(b->call, 1);
    const bool fp32 = p->input_type == TD_FP32 && p->weight_type == TD_FP32;
    uint32_t i = 0, channel = b->first_channel;
    if (fp32 && depth == 1 && p->group_size == 1 && p->channel_stride == 1) {
        const float *w = (const float *)weights + weight + channel;
        add_each(b->sums, (const float *)input + pixel + channel, b->channels, w);
        return;
    }
    for (; fp32 && p->group_size >= p->output_channels && i + 4 <= b->channels; i += 4, channel += 4) {
        const float *w = (const float *)weights + weight + channel * p->channel_stride;
        add_four(&b->sums[i], (const float *)input + pixel, depth, w, p);
    }
    for (; i < b->channels; i++, channel++) {
        uint32_t x = pixel + channel / p->group_size * p->depth, end = x + depth;
        uint32_t w = weight + channel * p->channel_stride;
        float sum = b->sums[i].real;
        if (fp32) {
            for (; x < end; x++, w += p->depth_stride) {
                sum += ((const float *)input)[x] * ((const float *)weights)[w];
            }
        } else {
            for (; x < end; x++, w += p->depth_stride) {
                sum += td_float_at(input, x, p->input_type) * td_float_at(weights, w, p->weight_type);
            }
        }
        b->sums[i].real = sum;
    }
}

static void finish_floats(const block *b, uint32_t output)
{
    const convolve_params *p = b->params;
    if (p->output_type == TD_FP32) {
        const float *bias = (const float *)td_in(b->call, 2) + b->first_channel * p->bias_step;
        float *to = (float *)td_out(b->call, 0) + output;
        for (uint32_t i = 0; i < b->channels; i++) to[i] = b->sums[i].real + bias[i * p->bias_step];
        return;
    }
    for (uint32_t i = 0; i < b->channels; i++) {
        float bias = td_float_at(td_in(b->call, 2), (b->first_channel + i) * p->bias_step, p->output_type);
        td_float_set(td_out(b->call, 0), output + i, p->output_type, b->sums[i].real + bias);
    }
}

static bool verify_float(const td_call *call)
{
    return verify(call, 3, td_holds_floats);
}

static td_status run_float(const td_call *call)
{
    static const arithmetic floats = {add_float_tap, finish_floats};
    block b;
    b.call = call;
    b.params = call->params;
    return convolve(&b, &floats);
}

const td_kernel td_kernel_convolve_float = {verify_float, run_float};
