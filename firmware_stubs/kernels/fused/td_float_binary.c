/* ADD, SUB or MUL of two float tensors that may broadcast, with a clamp. */
#include "td_binary.h"
#include "td_quad.h"

/* For a lone row up to this long, setting up the walk would take much of the time. */
#define FLOAT_SHORT_ROW 1024

typedef struct {
    td_binary_axis axes[TD_BINARY_RANK]; /* innermost first, where a stride is 0 or 1 */
    uint32_t width, operation;
    td_bounds bounds;
} float_binary_params;

static bool verify_float_binary(const td_call *call)
{
    const float_binary_params *p = call->params;
    return td_has(call, 2, 1, sizeof *p) && (p->width == 4 || p->width == 2) && td_binary_walk_fits(call);
}

static TD_INLINE td_quad combine_quads(td_quad x, td_quad y, uint32_t operation)
{
    return operation == TD_BINARY_ADD   ? td_quad_add(x, y)
           : operation == TD_BINARY_MUL ? td_quad_multiply(x, y)
                                        : td_quad_subtract(x, y);
}

static TD_INLINE void combine_floats(const float_binary_params *p, const int8_t *a, const int8_t *b,
                                     int8_t *out, uint32_t count, uint32_t lanes, uint32_t operation,
                                     uint32_t width)
{
    const td_quad minimum = td_quad_of(p->bounds.minimum), maximum = td_quad_of(p->bounds.maximum);
    const uint32_t a_step = p->axes[0].strides[0] * lanes * width,
                   b_step = p->axes[0].strides[1] * lanes * width;
    const uint32_t mode = p->bounds.mode;
    for (; count; count -= lanes, a += a_step, b += b_step, out += lanes * width) {
        const td_quad x = lanes == 4 && a_step ? td_quad_load(a, width) : td_quad_of(td_load_real(a, width));
        const td_quad y = lanes == 4 && b_step ? td_quad_load(b, width) : td_quad_of(td_load_real(b, width));
        const td_quad result = td_quad_clamp(combine_quads(x, y, operation), minimum, maximum, mode);
        if (lanes == 4) td_quad_store(out, width, result);
        else td_store_real(out, width, td_quad_first(result));
    }
}

static TD_APART void combine_halves(const float_binary_params *p, const int8_t *a, const int8_t *b,
                                    int8_t *out, uint32_t count, uint32_t lanes)
{
    if (lanes == 4) combine_floats(p, a, b, out, count, 4, p->operation, 2);
    else combine_floats(p, a, b, out, count, 1, p->operation, 2);
}

static void combine_float_row(const td_binary *params, const void *first, const void *second, void *result,
                              uint32_t count)
{
    const float_binary_params *p = (const void *)params;
    const int8_t *a = first, *b = second;
    int8_t *out = result;
    const uint32_t whole = count & ~3u, bytes = whole * p->width;
    if (p->width != 4) combine_halves(p, a, b, out, whole, 4);
    else if (p->operation == TD_BINARY_ADD) combine_floats(p, a, b, out, whole, 4, TD_BINARY_ADD, 4);
    else combine_floats(p, a, b, out, whole, 4, p->operation, 4);
    if (count == whole) return;
    a += bytes * p->axes[0].strides[0], b += bytes * p->axes[0].strides[1];
    if (p->width != 4) combine_halves(p, a, b, out + bytes, count - whole, 1);
    else combine_floats(p, a, b, out + bytes, count - whole, 1, p->operation, 4);
}

static TD_INLINE void combine_unbounded(const float *a, uint32_t a_step, const float *b, uint32_t b_step,
                                        float *out, uint32_t count, uint32_t operation)
{
    for (const float *end = out + (count & ~3u); out != end; a += a_step, b += b_step, out += 4) {
        td_quad_store(out, 4, combine_quads(td_quad_load(a, 4), td_quad_load(b, 4), operation));
    }
    for (count &= 3; count; count--) {
        *out++ = td_quad_first(combine_quads(td_quad_of(*a++), td_quad_of(*b++), operation));
    }
}

/* The usual row, of fp32 with no clamp. A number that is broadcast becomes a quad, which is read again. */
static void combine_plain_row(const td_binary *params, const void *first, const void *second, void *result,
                              uint32_t count)
{
    const float_binary_params *p = (const void *)params;
    const uint32_t a_step = 4 * p->axes[0].strides[0], b_step = 4 * p->axes[0].strides[1];
    const float *a = first, *b = second;
    float a_quad[4], b_quad[4];
    if (!a_step) td_quad_store(a_quad, 4, td_quad_of(*a)), a = a_quad;
    if (!b_step) td_quad_store(b_quad, 4, td_quad_of(*b)), b = b_quad;
    switch (p->operation) {
    case TD_BINARY_ADD: combine_unbounded(a, a_step, b, b_step, result, count, TD_BINARY_ADD); break;
    case TD_BINARY_MUL: combine_unbounded(a, a_step, b, b_step, result, count, TD_BINARY_MUL); break;
    default: combine_unbounded(a, a_step, b, b_step, result, count, TD_BINARY_SUB);
    }
}

static td_status run_float_binary(const td_call *call)
{
    const float_binary_params *p = call->params;
    const uint32_t count = p->axes[0].extent;
    td_binary_row *combine = p->width == 4 && !p->bounds.mode ? combine_plain_row : combine_float_row;
    if (count > FLOAT_SHORT_ROW || call->outputs[0].size != count * p->width) {
        return td_binary_run(call, combine);
    }
    combine(call->params, td_in(call, 0), td_in(call, 1), td_out(call, 0), count);
    return td_spend(call, count) ? TD_OK : TD_STOPPED;
}

const td_kernel td_kernel_float_binary = {verify_float_binary, run_float_binary};
