/* int8 softmax along the last axis, exactly as TFLite computes it and importers spell it in int32 operators.
 *
 * Inputs: the tensor, and the exponential of each distance below a row's maximum. The compiler's
 * patterns/softmax.py holds the pattern, with the same constants. */
#include "td_layer.h"

#define SUM_SHIFT 12 /* leaves room for the sum of the exponentials */
#define OUTPUT_SHIFT 35
#define NEWTON_STEPS 3

typedef struct {
    uint32_t rows, length;
    int32_t zero_point;
} softmax_params;

/* MUL with a shift. */
static inline uint32_t multiply(uint32_t a, uint32_t b, uint32_t shift)
{
    return (uint32_t)(((int64_t)(int32_t)a * (int32_t)b + (INT64_C(1) << (shift - 1))) >> shift);
}

/* ARITHMETIC_RIGHT_SHIFT with rounding, by 1 to 32 bits. */
static inline uint32_t shift_right(uint32_t value, uint32_t shift)
{
    int32_t doubled = (int32_t)value >> ((shift - 1) & 31);
    return (uint32_t)((doubled >> 1) + (doubled & 1));
}

/* 1 / x with 29 bits of fraction, for x from 0.5 to 1 with 31, by Newton's method from 48/17 - 32/17 x. */
static uint32_t reciprocal(uint32_t x)
{
    uint32_t estimate = multiply(x, (uint32_t)-1010580540, 31) + 1515870810;
    for (int step = 0; step < NEWTON_STEPS; step++) {
        estimate += 4 * multiply(estimate, (UINT32_C(1) << 29) - multiply(estimate, x, 31), 31);
    }
    return estimate;
}

static void softmax_row(const int8_t *in, int8_t *out, uint32_t length, const uint32_t *exponentials,
                        int32_t zero_point)
{
    int32_t maximum = INT8_MIN;
    for (uint32_t i = 0; i < length; i++) maximum = in[i] > maximum ? in[i] : maximum;
    uint32_t sum = 0;
    for (uint32_t i = 0; i < length; i++) sum += shift_right(exponentials[maximum - in[i]], SUM_SHIFT);
    uint32_t zeros = 0;
    for (; zeros < 32 && !(sum << zeros >> 31); zeros++) {
    }
    /* A sum so large that the shift would exceed 32 bits leaves no share above 0. */
    const uint32_t scale = OUTPUT_SHIFT - zeros > 32 ? 0 : reciprocal(sum << ((zeros - 1) & 31));
    for (uint32_t i = 0; i < length; i++) {
        uint32_t share =
            shift_right(multiply(exponentials[(uint8_t)(maximum - in[i])], scale, 30), OUTPUT_SHIFT - zeros);
        out[i] = (int8_t)td_clamp((int32_t)(share + (uint32_t)zero_point), INT8_MIN, INT8_MAX);
    }
}

static td_status run(const td_call *call)
{
    const softmax_params *p = call->params;
    const int8_t *in = td_in(call, 0);
    int8_t *out = td_out(call, 0);
    for (uint32_t row = 0; row < p->rows; row++, in += p->length, out += p->length) {
        softmax_row(in, out, p->length, td_in(call, 1), p->zero_point);
        if (!td_spend(call, p->length)) return TD_STOPPED;
    }
    return TD_OK;
}

static bool verify(const td_call *call)
{
    const softmax_params *p = call->params;
    return td_has(call, 2, 1, sizeof *p) && td_holds(&call->inputs[0], td_times(p->rows, p->length), 1) &&
           td_holds(&call->inputs[1], 256, 4) && td_holds(&call->outputs[0], p->rows * p->length, 1);
}

const td_kernel td_kernel_fused_softmax = {verify, run};

/* The firmware of 0.1.0 has the kernel above, but gets the largest sums wrong. Rows that can reach them ask
 * for it by another id, so that such a board runs their operators instead. */
const td_kernel td_kernel_fused_long_softmax = {verify, run};
