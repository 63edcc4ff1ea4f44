/* Pooling, reductions and ARGMAX: each output folds a window of an NHWC input. A reduction is a window
 * of one row. */
#include "td_elements.h"

typedef struct {
    uint32_t input, output, kernel, stride, pad;
} fold_axis;

typedef struct {
    uint8_t input_type, output_type, ignore_nan, unused;
    uint32_t batches, channels;
    fold_axis y, x;
} fold_params;

/* The part of a window that is inside the input. It is never empty. */
typedef struct {
    const td_call *call;
    const void *data;
    uint32_t type;
    bool ignore_nan;
    uint32_t first, rows, row_stride, columns, column_stride;
} window;

typedef void (*folder)(const window *w, void *output, uint32_t index);

#define FOR_EACH(W, INDEX)                                                                          \
    for (uint32_t row_ = 0; row_ < (W)->rows; row_++)                                               \
        for (uint32_t left_ = (W)->columns, INDEX = (W)->first + row_ * (W)->row_stride; left_ > 0; \
             left_--, INDEX += (W)->column_stride)

static bool verify_axis(const fold_axis *axis)
{
    uint64_t last_start = (uint64_t)(axis->output - 1) * axis->stride;
    return axis->pad < axis->kernel && axis->kernel <= INT32_MAX &&
           last_start < (uint64_t)axis->input + axis->pad;
}

static bool verify(const td_call *call, uint32_t inputs, td_holder input_holds, td_holder output_holds)
{
    const fold_params *p = call->params;
    if (!td_has(call, inputs, 1, sizeof *p) || !verify_axis(&p->y) || !verify_axis(&p->x)) return false;
    uint32_t input_count = td_times4(p->batches, p->y.input, p->x.input, p->channels);
    uint32_t output_count = td_times4(p->batches, p->y.output, p->x.output, p->channels);
    return input_holds(call->inputs, input_count, p->input_type) &&
           output_holds(call->outputs, output_count, p->output_type);
}

/* Gives the first input position under an output's window, and how many there are. */
static uint32_t clip(const fold_axis *axis, uint32_t output, uint32_t *count)
{
    uint32_t padded = output * axis->stride;
    uint32_t start = padded > axis->pad ? padded - axis->pad : 0;
    uint32_t end = padded + axis->kernel - axis->pad;
    *count = (end < axis->input ? end : axis->input) - start;
    return start;
}

static td_status walk(const td_call *call, folder fold)
{
    const fold_params *p = call->params;
    window w = {.call = call,
                .data = td_in(call, 0),
                .type = p->input_type,
                .ignore_nan = p->ignore_nan,
                .row_stride = p->x.input * p->channels,
                .column_stride = p->channels};
    void *output = td_out(call, 0);
    uint32_t index = 0;
    for (uint32_t n = 0; n < p->batches; n++) {
        for (uint32_t oy = 0; oy < p->y.output; oy++) {
            uint32_t y = n * p->y.input + clip(&p->y, oy, &w.rows);
            for (uint32_t ox = 0; ox < p->x.output; ox++) {
                w.first = (y * p->x.input + clip(&p->x, ox, &w.columns)) * p->channels;
                for (uint32_t c = 0; c < p->channels; c++, w.first++) {
                    fold(&w, output, index++);
                    if (!td_spend(call, w.rows * w.columns)) return TD_STOPPED;
                }
            }
        }
    }
    return TD_OK;
}

#define KERNEL(NAME, VERIFY)                         \
    static td_status run_##NAME(const td_call *call) \
    {                                                \
        return walk(call, NAME);                     \
    }                                                \
    const td_kernel td_kernel_##NAME = {VERIFY, run_##NAME}

static uint32_t output_type(const window *w)
{
    return ((const fold_params *)w->call->params)->output_type;
}

/* ---- Integers ---- */

static bool verify_ints(const td_call *call)
{
    return verify(call, 1, td_holds_ints, td_holds_ints);
}

/* Inputs 1 and 2 are the input's and the output's zero points. */
static bool verify_average_int(const td_call *call)
{
    const fold_params *p = call->params;
    return verify(call, 3, td_holds_ints, td_holds_ints) &&
           td_holds_ints(&call->inputs[1], 1, p->input_type) &&
           td_holds_ints(&call->inputs[2], 1, p->output_type);
}

static void fold_max_int(const window *w, void *output, uint32_t index)
{
    int32_t best = INT32_MIN;
    FOR_EACH(w, i) {
        int32_t value = td_int_at(w->data, i, w->type);
        if (value > best) best = value;
    }
    td_int_set(output, index, output_type(w), best);
}

static void fold_min_int(const window *w, void *output, uint32_t index)
{
    int32_t best = INT32_MAX;
    FOR_EACH(w, i) {
        int32_t value = td_int_at(w->data, i, w->type);
        if (value < best) best = value;
    }
    td_int_set(output, index, output_type(w), best);
}

static uint32_t sum_of_ints(const window *w)
{
    uint32_t sum = 0;
    FOR_EACH(w, i) sum += (uint32_t)td_int_at(w->data, i, w->type);
    return sum;
}

static void fold_sum_int(const window *w, void *output, uint32_t index)
{
    td_int_set(output, index, output_type(w), (int32_t)sum_of_ints(w));
}

static void average_int(const window *w, void *output, uint32_t index)
{
    uint32_t count = w->rows * w->columns;
    uint32_t input_zero = (uint32_t)td_int_at(td_in(w->call, 1), 0, w->type);
    int32_t sum = (int32_t)(sum_of_ints(w) - count * input_zero);
    /* The specification's reciprocal_scale. */
    uint32_t k = 32 - td_leading_zeros(count - 1);
    int64_t multiplier = (int64_t)((((UINT64_C(1) << 30) + 1) << k) / count);
    uint32_t mean = (uint32_t)((sum * multiplier + (INT64_C(1) << (29 + k))) >> (30 + k));
    mean += (uint32_t)td_int_at(td_in(w->call, 2), 0, output_type(w));
    td_int_set(output, index, output_type(w), td_saturate((int32_t)mean, output_type(w)));
}

static void argmax_int(const window *w, void *output, uint32_t index)
{
    int32_t best = INT32_MIN, best_position = 0, position = 0;
    FOR_EACH(w, i) {
        int32_t value = td_int_at(w->data, i, w->type);
        if (value > best) best = value, best_position = position;
        position++;
    }
    td_int_set(output, index, output_type(w), best_position);
}

KERNEL(fold_max_int, verify_ints);
KERNEL(fold_min_int, verify_ints);
KERNEL(fold_sum_int, verify_ints);
KERNEL(average_int, verify_average_int);
KERNEL(argmax_int, verify_ints);

/* ---- Floats ---- */

static bool verify_floats(const td_call *call)
{
    return verify(call, 1, td_holds_floats, td_holds_floats);
}

static bool verify_argmax_float(const td_call *call)
{
    return verify(call, 1, td_holds_floats, td_holds_ints);
}

static void fold_max_float(const window *w, void *output, uint32_t index)
{
    float best = td_float_at(w->data, w->first, w->type);
    FOR_EACH(w, i) best = td_maximum(best, td_float_at(w->data, i, w->type), w->ignore_nan);
    td_float_set(output, index, output_type(w), best);
}

static void fold_min_float(const window *w, void *output, uint32_t index)
{
    float best = td_float_at(w->data, w->first, w->type);
    FOR_EACH(w, i) best = td_minimum(best, td_float_at(w->data, i, w->type), w->ignore_nan);
    td_float_set(output, index, output_type(w), best);
}

static float sum_of_floats(const window *w)
{
    float sum = 0;
    FOR_EACH(w, i) sum += td_float_at(w->data, i, w->type);
    return sum;
}

static void fold_sum_float(const window *w, void *output, uint32_t index)
{
    td_float_set(output, index, output_type(w), sum_of_floats(w));
}

static void average_float(const window *w, void *output, uint32_t index)
{
    td_float_set(output, index, output_type(w), sum_of_floats(w) / (float)(w->rows * w->columns));
}

static void fold_product(const window *w, void *output, uint32_t index)
{
    float product = 1;
    FOR_EACH(w, i) product *= td_float_at(w->data, i, w->type);
    td_float_set(output, index, output_type(w), product);
}

static void argmax_float(const window *w, void *output, uint32_t index)
{
    float best = td_float_at(w->data, w->first, w->type);
    int32_t best_position = 0, position = 0;
    FOR_EACH(w, i) {
        float value = td_maximum(best, td_float_at(w->data, i, w->type), w->ignore_nan);
        if (value != best && !(td_is_nan(value) && td_is_nan(best))) best = value, best_position = position;
        position++;
    }
    td_int_set(output, index, output_type(w), best_position);
}

KERNEL(fold_max_float, verify_floats);
KERNEL(fold_min_float, verify_floats);
KERNEL(fold_sum_float, verify_floats);
KERNEL(average_float, verify_floats);
KERNEL(fold_product, verify_floats);
KERNEL(argmax_float, verify_argmax_float);
