/* FFT2D and RFFT2D, by radix-2 butterflies along the rows and then the columns.
 *
 * Inputs: the cosines of `period` equal steps round the circle, the real parts, and for FFT2D the imaginary
 * parts. Outputs: real and imaginary parts, and for RFFT2D scratch for one whole complex plane. */
#include "td_elements.h"

typedef struct {
    uint32_t batches, height, width;
    uint32_t period; /* at least 4, the height and the width */
    uint32_t inverse;
} fft_params;

typedef struct {
    float *real, *imag;
} plane;

typedef struct {
    float real, imag;
} complex_float;

static bool is_real(const td_call *call)
{
    return call->input_count == 2;
}

static uint32_t output_width(const td_call *call)
{
    const fft_params *p = call->params;
    return is_real(call) ? p->width / 2 + 1 : p->width;
}

static bool is_power_of_two(uint32_t value)
{
    return value && !(value & (value - 1));
}

static bool verify(const td_call *call)
{
    const fft_params *p = call->params;
    if (!td_has(call, 3, 2, sizeof *p) && !td_has(call, 2, 3, sizeof *p)) return false;
    if (!is_power_of_two(p->height) || !is_power_of_two(p->width)) return false;
    if (!is_power_of_two(p->period) || p->period < 4) return false;
    if (p->period < p->height || p->period < p->width) return false;
    uint32_t inputs = td_times4(p->batches, p->height, p->width, 1);
    uint32_t outputs = td_times4(p->batches, p->height, output_width(call), 1);
    return td_holds(&call->inputs[0], p->period, 4) && td_holds(&call->inputs[1], inputs, 4) &&
           td_holds(&call->outputs[0], outputs, 4) && td_holds(&call->outputs[1], outputs, 4) &&
           (is_real(call) ? td_holds(&call->outputs[2], td_times4(2, p->height, p->width, 1), 4)
                          : td_holds(&call->inputs[2], inputs, 4));
}

/* exp(-2 pi i turn / period), or its conjugate for the inverse. */
static complex_float twiddle(const td_call *call, uint32_t turn)
{
    const fft_params *p = call->params;
    const float *cosines = td_in(call, 0);
    float minus_sine = cosines[(turn + p->period / 4) & (p->period - 1)];
    complex_float factor = {cosines[turn & (p->period - 1)], p->inverse ? -minus_sine : minus_sine};
    return factor;
}

static void swap(float *values, uint32_t i, uint32_t j)
{
    float kept = values[i];
    values[i] = values[j];
    values[j] = kept;
}

static bool transform_line(const td_call *call, float *real, float *imag, uint32_t count, uint32_t stride)
{
    uint32_t period = ((const fft_params *)call->params)->period;
    for (uint32_t i = 1, reversed = 0; i < count; i++) {
        uint32_t bit = count / 2;
        for (; reversed & bit; bit /= 2) reversed ^= bit;
        reversed |= bit;
        if (i >= reversed) continue;
        swap(real, i * stride, reversed * stride);
        swap(imag, i * stride, reversed * stride);
    }
    for (uint32_t half = 1; half < count; half *= 2) {
        for (uint32_t k = 0; k < half; k++) {
            complex_float w = twiddle(call, k * (period / (2 * half)));
            for (uint32_t i = k; i < count; i += 2 * half) {
                uint32_t a = i * stride, b = (i + half) * stride;
                float turned_real = real[b] * w.real - imag[b] * w.imag;
                float turned_imag = real[b] * w.imag + imag[b] * w.real;
                real[b] = real[a] - turned_real, imag[b] = imag[a] - turned_imag;
                real[a] += turned_real, imag[a] += turned_imag;
            }
        }
        if (!td_spend(call, 2 * count)) return false;
    }
    return true;
}

static bool transform(const td_call *call, const float *real, const float *imag, plane output)
{
    const fft_params *p = call->params;
    uint32_t size = p->height * p->width, columns = output_width(call);
    plane work = output;
    if (!imag) work.real = td_out(call, 2), work.imag = work.real + size;
    for (uint32_t i = 0; i < size; i++) work.real[i] = real[i], work.imag[i] = imag ? imag[i] : 0;
    for (uint32_t row = 0; row < size; row += p->width) {
        if (!transform_line(call, work.real + row, work.imag + row, p->width, 1)) return false;
    }
    for (uint32_t x = 0; x < columns; x++) {
        if (!transform_line(call, work.real + x, work.imag + x, p->height, p->width)) return false;
        for (uint32_t y = 0; !imag && y < p->height; y++) {
            output.real[y * columns + x] = work.real[y * p->width + x];
            output.imag[y * columns + x] = work.imag[y * p->width + x];
        }
    }
    return true;
}

/* The specification's own sum. Butterflies would put infinities and NaNs in other places than it does. */
static bool sum_directly(const td_call *call, const float *real, const float *imag, plane output)
{
    const fft_params *p = call->params;
    uint32_t size = p->height * p->width, columns = output_width(call), half = p->period / 2;
    for (uint32_t o = 0; o < p->height * columns; o++) {
        complex_float sum = {0, 0};
        for (uint32_t i = 0; i < size; i++) {
            uint32_t turn_y = i / p->width * (o / columns) * (p->period / p->height);
            uint32_t turn_x = i % p->width * (o % columns) * (p->period / p->width);
            complex_float w = twiddle(call, turn_y + turn_x);
            sum.real += real[i] * w.real;
            if (imag || turn_y % half || turn_x % half) sum.imag += real[i] * w.imag;
            if (imag) sum.real -= imag[i] * w.imag, sum.imag += imag[i] * w.real;
        }
        output.real[o] = sum.real, output.imag[o] = sum.imag;
        if (!td_spend(call, size)) return false;
    }
    return true;
}

static bool all_finite(const float *values, uint32_t count)
{
    for (uint32_t i = 0; values && i < count; i++) {
        if ((td_bits(values[i]) & TD_INFINITY_BITS) == TD_INFINITY_BITS) return false;
    }
    return true;
}

static td_status run(const td_call *call, bool by_butterflies)
{
    const fft_params *p = call->params;
    uint32_t size = p->height * p->width, output_size = p->height * output_width(call);
    for (uint32_t n = 0; n < p->batches; n++) {
        const float *real = (const float *)td_in(call, 1) + n * size;
        const float *imag = is_real(call) ? NULL : (const float *)td_in(call, 2) + n * size;
        plane output = {(float *)td_out(call, 0) + n * output_size,
                        (float *)td_out(call, 1) + n * output_size};
        bool is_fast = by_butterflies && all_finite(real, size) && all_finite(imag, size);
        if (!(is_fast ? transform : sum_directly)(call, real, imag, output)) return TD_STOPPED;
    }
    return TD_OK;
}

static td_status run_fft(const td_call *call)
{
    return run(call, true);
}

/* For `local_bound`, which allows a result almost no error where its own terms are small. */
static td_status run_dft(const td_call *call)
{
    return run(call, false);
}

const td_kernel td_kernel_fft = {verify, run_fft};
const td_kernel td_kernel_dft = {verify, run_dft};
