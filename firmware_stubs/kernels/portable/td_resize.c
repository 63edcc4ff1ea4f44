/* RESIZE. */
#include "td_elements.h"
#include "td_move.h"

typedef struct {
    uint32_t input, output;
    int32_t numerator, denominator, offset;
} resize_axis;

typedef struct {
    uint8_t input_type, output_type, unused[2];
    uint32_t batches, channels;
    resize_axis y, x;
} resize_params;

/* An output position lies `fraction / unit` of the way from input `before` to input `after`. */
typedef struct {
    uint32_t before, after;
    int32_t fraction, unit;
} span;

/* Writes one pixel. `corners` are the first elements of the pixels above left, above right, below left and
 * below right of it. */
typedef void (*sampler)(const td_call *call, const uint32_t corners[4], const span *y, const span *x,
                        uint32_t output);

static bool verify_axis(const resize_axis *axis)
{
    return axis->numerator > 0 && axis->denominator > 0;
}

static bool verify(const td_call *call, td_holder input_holds, td_holder output_holds)
{
    const resize_params *p = call->params;
    if (!td_has(call, 1, 1, sizeof *p) || !verify_axis(&p->y) || !verify_axis(&p->x)) return false;
    uint32_t inputs = td_times4(p->batches, p->y.input, p->x.input, p->channels);
    uint32_t outputs = td_times4(p->batches, p->y.output, p->x.output, p->channels);
    return input_holds(call->inputs, inputs, p->input_type) &&
           output_holds(call->outputs, outputs, p->output_type);
}

static span locate(const resize_axis *axis, uint32_t output)
{
    int32_t position = (int32_t)(output * (uint32_t)axis->denominator + (uint32_t)axis->offset);
    int32_t index = position / axis->numerator, fraction = position % axis->numerator;
    if (fraction < 0) index--, fraction += axis->numerator;
    int32_t last = (int32_t)axis->input - 1;
    span s = {(uint32_t)td_clamp(index, 0, last), (uint32_t)(td_clamp(index, -1, last - 1) + 1), fraction,
              axis->numerator};
    return s;
}

static td_status resize(const td_call *call, sampler sample)
{
    const resize_params *p = call->params;
    uint32_t output = 0;
    for (uint32_t row = 0; row < p->batches * p->y.output; row++) {
        span y = locate(&p->y, row % p->y.output);
        uint32_t top = row / p->y.output * p->y.input;
        uint32_t above = (top + y.before) * p->x.input, below = (top + y.after) * p->x.input;
        for (uint32_t ox = 0; ox < p->x.output; ox++) {
            span x = locate(&p->x, ox);
            const uint32_t corners[] = {(above + x.before) * p->channels, (above + x.after) * p->channels,
                                        (below + x.before) * p->channels, (below + x.after) * p->channels};
            sample(call, corners, &y, &x, output);
            output += p->channels;
            if (!td_spend(call, p->channels)) return TD_STOPPED;
        }
    }
    return TD_OK;
}

#define KERNEL(NAME, INPUT, OUTPUT)                  \
    static bool verify_##NAME(const td_call *call)   \
    {                                                \
        return verify(call, INPUT, OUTPUT);          \
    }                                                \
    static td_status run_##NAME(const td_call *call) \
    {                                                \
        return resize(call, NAME);                   \
    }                                                \
    const td_kernel td_kernel_resize_##NAME = {verify_##NAME, run_##NAME}

/* A channel is one byte here, whatever the element type. */
static bool holds_bytes(const td_operand *operand, uint32_t count, uint32_t type)
{
    (void)type;
    return td_holds(operand, count, 1);
}

static uint32_t nearest_to(const resize_axis *axis, uint32_t output)
{
    span s = locate(axis, output);
    return s.fraction >= s.unit - s.fraction ? s.after : s.before;
}

static bool verify_nearest(const td_call *call)
{
    return verify(call, holds_bytes, holds_bytes);
}

/* A row that repeats the one above it is copied whole. */
static td_status run_nearest(const td_call *call)
{
    const resize_params *p = call->params;
    const uint32_t pixel = p->channels, row_bytes = p->x.output * pixel;
    uint8_t *output = td_out(call, 0);
    for (uint32_t row = 0, above = UINT32_MAX; row < p->batches * p->y.output; row++, output += row_bytes) {
        uint32_t source = row / p->y.output * p->y.input + nearest_to(&p->y, row % p->y.output);
        const uint8_t *input = (const uint8_t *)td_in(call, 0) + source * p->x.input * pixel;
        if (source == above) td_move(output, output - row_bytes, row_bytes);
        for (uint32_t x = 0; source != above && x < p->x.output; x++) {
            td_move(output + x * pixel, input + nearest_to(&p->x, x) * pixel, pixel);
        }
        above = source;
        if (!td_spend(call, row_bytes)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_resize_nearest = {verify_nearest, run_nearest};

static int32_t weight(const span *s, int after)
{
    return after ? s->fraction : s->unit - s->fraction;
}

static void bilinear_int(const td_call *call, const uint32_t corners[4], const span *y, const span *x,
                         uint32_t output)
{
    const resize_params p = *(const resize_params *)call->params;
    const void *input = td_in(call, 0);
    int32_t weights[4];
    for (int i = 0; i < 4; i++) weights[i] = (int32_t)((int64_t)weight(y, i / 2) * weight(x, i % 2));
    if (p.input_type == TD_INT8 && p.output_type == TD_INT32) {
        const int8_t *bytes = input, *a = bytes + corners[0], *b = bytes + corners[1];
        const int8_t *c = bytes + corners[2], *d = bytes + corners[3];
        uint32_t *to = (uint32_t *)td_out(call, 0) + output;
        for (const uint32_t *end = to + p.channels; to != end;) {
            *to++ = (uint32_t)*a++ * (uint32_t)weights[0] + (uint32_t)*b++ * (uint32_t)weights[1] +
                    (uint32_t)*c++ * (uint32_t)weights[2] + (uint32_t)*d++ * (uint32_t)weights[3];
        }
        return;
    }
    for (uint32_t c = 0; c < p.channels; c++) {
        uint64_t sum = 0;
        for (int i = 0; i < 4; i++) {
            sum += (uint64_t)((int64_t)td_int_at(input, corners[i] + c, p.input_type) * weights[i]);
        }
        td_wide_set(td_out(call, 0), output + c, p.output_type, (int64_t)sum);
    }
}

static void bilinear_float(const td_call *call, const uint32_t corners[4], const span *y, const span *x,
                           uint32_t output)
{
    const resize_params p = *(const resize_params *)call->params;
    const void *input = td_in(call, 0);
    const float dy = (float)y->fraction / (float)y->unit, dx = (float)x->fraction / (float)x->unit;
    const float rows[] = {1 - dy, dy}, columns[] = {1 - dx, dx};
    for (uint32_t c = 0; c < p.channels; c++) {
        float sum = 0;
        for (int i = 0; i < 4; i++) {
            sum += td_float_at(input, corners[i] + c, p.input_type) * rows[i / 2] * columns[i % 2];
        }
        td_float_set(td_out(call, 0), output + c, p.output_type, sum);
    }
}

KERNEL(bilinear_int, td_holds_ints, td_holds_wide);
KERNEL(bilinear_float, td_holds_floats, td_holds_floats);
