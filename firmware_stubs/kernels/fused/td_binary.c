/* The walk over a broadcast pair of tensors, and the portable kernels on it. */
#include "td_binary.h"

bool td_binary_walk_fits(const td_call *call)
{
    const td_binary *p = call->params;
    uint32_t count = 1;
    for (int axis = 0; axis < TD_BINARY_RANK; axis++) count = td_times(count, p->axes[axis].extent);
    if (!td_holds(&call->outputs[0], count, p->width)) return false;
    for (int side = 0; side < 2; side++) {
        uint64_t last = 0;
        for (int axis = 0; axis < TD_BINARY_RANK; axis++) {
            last += (uint64_t)(p->axes[axis].extent - 1) * p->axes[axis].strides[side];
        }
        if (last >= INT32_MAX || !td_holds(&call->inputs[side], (uint32_t)last + 1, p->width)) return false;
        if (p->axes[0].strides[side] > 1) return false;
    }
    return true;
}

bool td_binary_verify(const td_call *call)
{
    const td_binary *p = call->params;
    return td_has(call, 2, 1, sizeof *p) && (p->width == 1 || p->width == 2) && td_binary_walk_fits(call) &&
           td_scale_fits(&p->inputs[0].scale) && td_scale_fits(&p->inputs[1].scale) &&
           td_narrowing_fits(&p->output);
}

td_status td_binary_run(const td_call *call, td_binary_row *row)
{
    const td_binary *p = call->params;
    const int8_t *a = td_in(call, 0), *b = td_in(call, 1);
    int8_t *out = td_out(call, 0);
    const td_binary_axis *inner = &p->axes[0];
    uint32_t index[TD_BINARY_RANK] = {0}, from[2] = {0, 0};
    for (;;) {
        for (uint32_t done = 0, count; done < inner->extent; done += count, out += count * p->width) {
            count = td_smaller(inner->extent - done, TD_RUN);
            row(p, a + (from[0] + done * inner->strides[0]) * p->width,
                b + (from[1] + done * inner->strides[1]) * p->width, out, count);
            if (!td_spend(call, count)) return TD_STOPPED;
        }
        int axis = 1;
        for (; ++index[axis] == p->axes[axis].extent; axis++) {
            if (axis == TD_BINARY_RANK - 1) return TD_OK;
            index[axis] = 0;
            from[0] -= (p->axes[axis].extent - 1) * p->axes[axis].strides[0];
            from[1] -= (p->axes[axis].extent - 1) * p->axes[axis].strides[1];
        }
        from[0] += p->axes[axis].strides[0];
        from[1] += p->axes[axis].strides[1];
    }
}

static inline uint32_t combine(uint32_t operation, int32_t a, int32_t b)
{
    if (operation == TD_BINARY_ADD) return (uint32_t)a + (uint32_t)b;
    if (operation == TD_BINARY_MUL) return (uint32_t)a * (uint32_t)b;
    const uint32_t difference = (uint32_t)a - (uint32_t)b;
    if (operation == TD_BINARY_SUB) return difference;
    if (operation == TD_BINARY_SQUARED_DIFFERENCE) return difference * difference;
    return (uint32_t)((a > b) == (operation == TD_BINARY_MAXIMUM) ? a : b);
}

/* What a loop knows when it is compiled. */
typedef struct {
    uint32_t width, operation;
    bool scales_first, scales_second, saturates;
} variant;

static TD_INLINE void binary_loop(const td_binary *p, const int8_t *a, const int8_t *b, int8_t *out,
                                  uint32_t count, variant v)
{
    const uint32_t a_step = p->axes[0].strides[0] * v.width, b_step = p->axes[0].strides[1] * v.width;
    td_widening first = p->inputs[0], second = p->inputs[1];
    td_narrowing last = p->output;
    first.scaled = v.scales_first;
    second.scaled = v.scales_second;
    if (v.saturates) {
        last.minimum = v.width == 1 ? INT8_MIN : INT16_MIN;
        last.maximum = v.width == 1 ? INT8_MAX : INT16_MAX;
    }
    for (const int8_t *end = out + count * v.width; out != end; a += a_step, b += b_step, out += v.width) {
        int32_t left = td_widen(&first, td_read_element(a, v.width));
        int32_t right = td_widen(&second, td_read_element(b, v.width));
        td_write_element(out, v.width, td_narrow(&last, combine(v.operation, left, right)));
    }
}

/* Products, and sums with one scale, are how converters spell MUL and ADD. They get loops of their own. */
static TD_INLINE void choose_loop(const td_binary *p, const int8_t *a, const int8_t *b, int8_t *out,
                                  uint32_t count, uint32_t width)
{
    const bool first = p->inputs[0].scaled, second = p->inputs[1].scaled;
    const int32_t most = width == 1 ? INT8_MAX : INT16_MAX;
    const bool is_usual = !second && p->output.minimum == -most - 1 && p->output.maximum == most;
    if (is_usual && !first && p->operation == TD_BINARY_MUL) {
        binary_loop(p, a, b, out, count, (variant){width, TD_BINARY_MUL, false, false, true});
    } else if (is_usual && first && p->operation == TD_BINARY_ADD) {
        binary_loop(p, a, b, out, count, (variant){width, TD_BINARY_ADD, true, false, true});
    } else {
        binary_loop(p, a, b, out, count, (variant){width, p->operation, first, second, false});
    }
}

static void general_row(const td_binary *p, const void *a, const void *b, void *out, uint32_t count)
{
    if (p->width == 1) choose_loop(p, a, b, out, count, 1);
    else choose_loop(p, a, b, out, count, 2);
}

static td_status run_binary(const td_call *call)
{
    return td_binary_run(call, general_row);
}

const td_kernel td_kernel_fused_binary = {td_binary_verify, run_binary};

/* ---- int8 addition, where the compiler has found that (a * factor + b * factor + offset) >> right, clamped,
 * equals the three rescales for every pair of inputs ---- */

static inline void clamped_line(const td_binary *p, const int8_t *a, const int8_t *b, int8_t *out,
                                uint32_t count, uint32_t b_step, int32_t minimum, int32_t maximum)
{
    const uint32_t a_factor = p->inputs[0].factor, b_factor = p->inputs[1].factor,
                   offset = p->inputs[0].offset;
    const uint32_t right = p->output.scale.right;
    for (const int8_t *end = out + count; out != end; b += b_step) {
        int32_t sum = (int32_t)((uint32_t)*a++ * a_factor + ((uint32_t)*b * b_factor + offset));
        *out++ = (int8_t)td_clamp(sum >> right, minimum, maximum);
    }
}

/* Goes in fours, whose loads follow each other, and returns how many it has made. */
static TD_APART uint32_t saturated_fours(const td_binary *p, const int8_t *a, const int8_t *b, int8_t *out,
                                         uint32_t count)
{
    const uint32_t a_factor = p->inputs[0].factor, b_factor = p->inputs[1].factor;
    const uint32_t offset = p->inputs[0].offset, right = p->output.scale.right;
    for (const int8_t *end = out + (count & ~3u); out != end; a += 4, b += 4, out += 4) {
        TD_UNROLLED
        for (int i = 0; i < 4; i += 2) {
            int32_t first = (int32_t)((uint32_t)a[i] * a_factor + ((uint32_t)b[i] * b_factor + offset));
            int32_t second =
                (int32_t)((uint32_t)a[i + 1] * a_factor + ((uint32_t)b[i + 1] * b_factor + offset));
            out[i] = td_saturate8(first >> right), out[i + 1] = td_saturate8(second >> right);
        }
    }
    return count & ~3u;
}

static void linear_row(const td_binary *p, const void *a, const void *b, void *out, uint32_t count)
{
    uint32_t done = 0;
    if (p->axes[0].strides[1] && p->output.minimum == INT8_MIN && p->output.maximum == INT8_MAX) {
        done = saturated_fours(p, a, b, out, count);
    }
    clamped_line(p, (const int8_t *)a + done, (const int8_t *)b + done, (int8_t *)out + done, count - done,
                 p->axes[0].strides[1], p->output.minimum, p->output.maximum);
}

bool td_linear_verify(const td_call *call)
{
    const td_binary *p = call->params;
    return td_binary_verify(call) && p->width == 1 && p->axes[0].strides[0] == 1;
}

static td_status run_linear(const td_call *call)
{
    return td_binary_run(call, linear_row);
}

const td_kernel td_kernel_fused_linear_add = {td_linear_verify, run_linear};
