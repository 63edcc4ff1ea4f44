/* RESIZE. */
#include "td_elements.h"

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

/* `corners` are the indices of the elements above left, above right, below left and below right. */
typedef void (*sampler)(const td_call *call, const uint32_t corners[4], const span *y, const span *x,
                        uint32_t output);

static bool verify_axis(const resize_axis *axis)
{
    return axis->numerator > 0 && axis->denominator > 0;
}

static bool verify(const td_call *call, bool (*holds)(const td_operand *, uint32_t, uint32_t))
{
    const resize_params *p = call->params;
    return td_has(call, 1, 1, sizeof *p) && verify_axis(&p->y) && verify_axis(&p->x) &&
           holds(call->inputs, td_times4(p->batches, p->y.input, p->x.input, p->channels), p->input_type) &&
           holds(call->outputs, td_times4(p->batches, p->y.output, p->x.output, p->channels), p->output_type);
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
            for (uint32_t c = 0; c < p->channels; c++) {
                const uint32_t corners[] = {
                    (above + x.before) * p->channels + c, (above + x.after) * p->channels + c,
                    (below + x.before) * p->channels + c, (below + x.after) * p->channels + c};
                sample(call, corners, &y, &x, output++);
            }
            if (!td_spend(call, p->channels)) return TD_STOPPED;
        }
    }
    return TD_OK;
}

#define KERNEL(NAME, HOLDS)                          \
    static bool verify_##NAME(const td_call *call)   \
    {                                                \
        return verify(call, HOLDS);                  \
    }                                                \
    static td_status run_##NAME(const td_call *call) \
    {                                                \
        return resize(call, NAME);                   \
    }                                                \
    const td_kernel td_kernel_resize_##NAME = {verify_##NAME, run_##NAME}

/* Floats are copied as integers of their width. */
static void nearest(const td_call *call, const uint32_t corners[4], const span *y, const span *x,
                    uint32_t output)
{
    const resize_params *p = call->params;
    uint32_t corner = 2u * (y->fraction >= y->unit - y->fraction) + (x->fraction >= x->unit - x->fraction);
    td_int_set(td_out(call, 0), output, p->output_type, td_int_at(td_in(call, 0), corners[corner], p->input_type));
}

static int32_t weight(const span *s, int after)
{
    return after ? s->fraction : s->unit - s->fraction;
}

static void bilinear_int(const td_call *call, const uint32_t corners[4], const span *y, const span *x,
                         uint32_t output)
{
    const resize_params *p = call->params;
    uint64_t sum = 0;
    for (int i = 0; i < 4; i++) {
        uint64_t value = (uint64_t)td_wide_at(td_in(call, 0), corners[i], p->input_type);
        sum += value * (uint64_t)((int64_t)weight(y, i / 2) * weight(x, i % 2));
    }
    td_wide_set(td_out(call, 0), output, p->output_type, (int64_t)sum);
}

static void bilinear_float(const td_call *call, const uint32_t corners[4], const span *y, const span *x,
                           uint32_t output)
{
    const resize_params *p = call->params;
    float sum = 0;
    for (int i = 0; i < 4; i++) {
        float value = td_float_at(td_in(call, 0), corners[i], p->input_type);
        sum += value * ((float)weight(y, i / 2) / (float)y->unit) * ((float)weight(x, i % 2) / (float)x->unit);
    }
    td_float_set(td_out(call, 0), output, p->output_type, sum);
}

KERNEL(nearest, td_holds_ints);
KERNEL(bilinear_int, td_holds_wide);
KERNEL(bilinear_float, td_holds_floats);
