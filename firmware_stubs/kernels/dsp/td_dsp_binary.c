/* ADD, MUL or MAXIMUM with the rescales around it, in the short forms of td_dsp.h.
 *
 * The parameters are a td_binary whose first input has a stride of 1. A scale takes twice its value, adds
 * `rounding[0]` to the high word of the product, and shifts that by `right`; the output's holds its zero
 * point. A sum or a maximum scales the first input alone, and shifts its result by `left`. A product scales
 * neither. */
#include "fused/td_binary.h"
#include "td_dsp.h"

/* What a loop knows when it is compiled. */
typedef struct {
    uint32_t width, operation;
    bool input_doubled, output_doubled;
} binary_form;

typedef struct {
    int32_t multiplier, offset;
    uint32_t right;
} short_scale;

static TD_INLINE int32_t apply_short_scale(short_scale scale, bool is_doubled, uint32_t twice)
{
    int32_t high;
    if (is_doubled) {
        __asm__("smmlar %0, %1, %2, %3\n add %0, %0, %1, asr #31\n asr %0, %4"
                : "=&r"(high)
                : "r"(twice), "r"(scale.multiplier), "r"(scale.offset), "r"(scale.right));
    } else {
        __asm__("smmla %0, %1, %2, %3\n asr %0, %4"
                : "=&r"(high)
                : "r"(twice), "r"(scale.multiplier), "r"(scale.offset), "r"(scale.right));
    }
    return high;
}

static inline short_scale short_scale_of(const td_scale *scale)
{
    short_scale result = {scale->multiplier, (int32_t)scale->rounding[0], scale->right};
    return result;
}

static TD_INLINE void combine_rows(const td_binary *p, const int8_t *a, const int8_t *b, int8_t *out,
                                   uint32_t rows, binary_form form)
{
    const short_scale first = short_scale_of(&p->inputs[0].scale), last = short_scale_of(&p->output.scale);
    const uint32_t a_factor = p->inputs[0].factor, a_offset = p->inputs[0].offset, left = p->output.left;
    const uint32_t b_factor = p->inputs[1].factor, b_offset = p->inputs[1].offset;
    const uint32_t bytes = p->axes[0].extent * form.width, b_step = p->axes[0].strides[1] * form.width;
    const uint32_t a_skip = p->axes[1].strides[0] * form.width - bytes;
    const uint32_t b_skip = p->axes[1].strides[1] * form.width - p->axes[0].extent * b_step;
    for (uintptr_t at_a = (uintptr_t)a, at_b = (uintptr_t)b; rows; rows--, at_a += a_skip, at_b += b_skip) {
        const int8_t *end = out + bytes;
        do {
            uint32_t x = (uint32_t)td_read_element((const void *)at_a, form.width);
            uint32_t y = (uint32_t)td_read_element((const void *)at_b, form.width), value;
            __asm__("" : "+r"(x), "+r"(y)); /* so that the loads follow each other */
            if (form.operation == TD_BINARY_MUL) {
                __asm__("qadd %0, %1, %1" : "=r"(value) : "r"((x + a_offset) * (y + b_offset)));
            } else {
                int32_t scaled = apply_short_scale(first, form.input_doubled, x * a_factor + a_offset);
                int32_t other = (int32_t)(y * b_factor + b_offset);
                if (form.operation == TD_BINARY_ADD) value = ((uint32_t)scaled + (uint32_t)other) << left;
                else value = (uint32_t)(scaled > other ? scaled : other) << left;
            }
            int32_t result = apply_short_scale(last, form.output_doubled, value);
            if (form.width == 1) __asm__("ssat %0, #8, %0" : "+r"(result));
            else __asm__("ssat %0, #16, %0" : "+r"(result));
            td_write_element(out, form.width, result);
            at_a += form.width, at_b += b_step;
        } while ((out += form.width) != end);
    }
}

typedef void row_combiner(const td_binary *p, const int8_t *a, const int8_t *b, int8_t *out, uint32_t rows);

#define DEFINE_COMBINER(name, width, operation, input_doubled, output_doubled)                               \
    static void name(const td_binary *p, const int8_t *a, const int8_t *b, int8_t *out, uint32_t rows)       \
    {                                                                                                        \
        const binary_form form = {width, operation, input_doubled, output_doubled};                          \
        combine_rows(p, a, b, out, rows, form);                                                              \
    }

/* Their names end with the input's and the output's `doubled`. Only a product rounds twice after once. */
#define DEFINE_COMBINERS(name, width)                                                                        \
    DEFINE_COMBINER(name##_add00, width, TD_BINARY_ADD, false, false)                                        \
    DEFINE_COMBINER(name##_add10, width, TD_BINARY_ADD, true, false)                                         \
    DEFINE_COMBINER(name##_add11, width, TD_BINARY_ADD, true, true)                                          \
    DEFINE_COMBINER(name##_maximum00, width, TD_BINARY_MAXIMUM, false, false)                                \
    DEFINE_COMBINER(name##_maximum10, width, TD_BINARY_MAXIMUM, true, false)                                 \
    DEFINE_COMBINER(name##_multiply00, width, TD_BINARY_MUL, false, false)                                   \
    DEFINE_COMBINER(name##_multiply01, width, TD_BINARY_MUL, false, true)                                    \
    static row_combiner *const name##_combiners[TD_BINARY_MAXIMUM + 1][2][2] = {                             \
        [TD_BINARY_ADD] = {{name##_add00, NULL}, {name##_add10, name##_add11}},                              \
        [TD_BINARY_MUL] = {{name##_multiply00, name##_multiply01}, {NULL, NULL}},                            \
        [TD_BINARY_MAXIMUM] = {{name##_maximum00, NULL}, {name##_maximum10, NULL}},                          \
    };

DEFINE_COMBINERS(bytes, 1)
DEFINE_COMBINERS(halfwords, 2)

static row_combiner *combiner_for(const td_binary *p)
{
    return (p->width == 1
                ? bytes_combiners
                : halfwords_combiners)[p->operation][p->inputs[0].scale.doubled][p->output.scale.doubled];
}

static bool verify_dsp_binary(const td_call *call)
{
    const td_binary *p = call->params;
    return td_binary_verify(call) && p->operation <= TD_BINARY_MAXIMUM && combiner_for(p) &&
           p->axes[0].strides[0] == 1 && p->axes[0].extent * p->width >= TD_LANES;
}

static td_status run_dsp_binary(const td_call *call)
{
    const td_binary *p = call->params;
    const td_binary_axis *axes = p->axes;
    const td_requantizer limits = {{0, 0}, 0, 0, (int16_t)p->output.minimum, (int16_t)p->output.maximum, 0};
    row_combiner *combine = combiner_for(p);
    uint32_t most = TD_RUN / axes[0].extent + 1;
    int8_t *out = td_out(call, 0);
    for (uint32_t plane = 0; plane < axes[2].extent * axes[3].extent; plane++) {
        uint32_t inner = plane % axes[2].extent, outer = plane / axes[2].extent;
        for (uint32_t row = 0, rows; row < axes[1].extent; row += rows) {
            uint32_t a = row * axes[1].strides[0] + inner * axes[2].strides[0] + outer * axes[3].strides[0];
            uint32_t b = row * axes[1].strides[1] + inner * axes[2].strides[1] + outer * axes[3].strides[1];
            rows = td_smaller(most, axes[1].extent - row);
            uint32_t bytes = rows * axes[0].extent * p->width;
            combine(p, (const int8_t *)td_in(call, 0) + a * p->width,
                    (const int8_t *)td_in(call, 1) + b * p->width, out, rows);
            if (td_is_clamped(&limits, p->width)) {
                if (p->width == 1) td_clamp_values(false, &limits, out, bytes);
                else td_clamp_values(true, &limits, out, bytes);
            }
            out += bytes;
            if (!td_spend(call, bytes)) return TD_STOPPED;
        }
    }
    return TD_OK;
}

const td_kernel td_kernel_dsp_binary = {verify_dsp_binary, run_dsp_binary};
