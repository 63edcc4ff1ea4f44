/* The element-wise kernels: fused/td_binary.h's operators, four lanes at a time, and int8 TABLE. */
#include "td_mve_lanes.h"

#define COPIES 128 /* bytes */

/* ---- Short rows, joined into longer ones, since each row takes a while to start ---- */

#define JOINED 512 /* bytes */

/* Lays `rows` rows of one input end to end. */
static void join_rows(const td_binary *p, uint32_t side, const int8_t *from, int8_t *to, uint32_t rows)
{
    const uint32_t width = p->width, bytes = p->axes[0].extent * width,
                   step = p->axes[1].strides[side] * width;
    for (uint32_t done = 0; done < bytes; done += 16) {
        const mve_pred16_t lanes = vctp8q(bytes - done);
        const int8_t *in = from;
        int8_t *out = to + done;
        uint32_t left = rows;
        if (p->axes[0].strides[side]) {
            for (; left; left--, in += step, out += bytes)
                vstrbq_p_s8(out, vldrbq_z_s8(in + done, lanes), lanes);
        } else if (width == 1) {
            for (; left; left--, in += step, out += bytes) vstrbq_p_s8(out, vdupq_n_s8(*in), lanes);
        } else {
            for (; left; left--, in += step, out += bytes) {
                vstrbq_p_s8(out, vreinterpretq_s8_s16(vdupq_n_s16((int16_t)td_read_element(in, 2))), lanes);
            }
        }
    }
}

static TD_INLINE bool has_short_rows(const td_binary *p)
{
    return p->axes[1].extent >= 4 && p->axes[0].extent * p->width <= JOINED / 2;
}

/* As td_binary_run, but `row` gets no broadcast input. */
static TD_APART td_status run_joined(const td_call *call, td_binary_row *row)
{
    const td_binary *p = call->params;
    const td_binary_axis *axes = p->axes;
    const uint32_t length = axes[0].extent, most = JOINED / (length * p->width);
    int16_t joined[2][JOINED / 2];
    int8_t *out = td_out(call, 0);
    for (uint32_t plane = 0; plane < axes[3].extent * axes[2].extent; plane++) {
        const uint32_t i = plane / axes[2].extent, j = plane % axes[2].extent;
        for (uint32_t k = 0, rows; k < axes[1].extent; k += rows, out += rows * length * p->width) {
            const int8_t *from[2];
            rows = td_smaller(axes[1].extent - k, most);
            for (uint32_t side = 0; side < 2; side++) {
                const uint32_t step = axes[1].strides[side];
                const uint32_t at = i * axes[3].strides[side] + j * axes[2].strides[side] + k * step;
                from[side] = (const int8_t *)td_in(call, side) + at * p->width;
                if (step == length && axes[0].strides[side]) continue;
                if (step || k == 0) join_rows(p, side, from[side], (int8_t *)joined[side], rows);
                from[side] = (const int8_t *)joined[side];
            }
            row(p, from[0], from[1], out, rows * length);
            if (!td_spend(call, rows * length)) return TD_STOPPED;
        }
    }
    return TD_OK;
}

/* ---- The operators ---- */

static TD_INLINE void repeat(int16_t copies[COPIES / 2], const int8_t *element, uint32_t width)
{
    const int32_t value = td_read_element(element, width);
    const int16x8_t vector = vdupq_n_s16((int16_t)(width == 1 ? (value & 0xff) * 0x101 : value));
    for (int i = 0; i < COPIES / 2; i += 8) vstrhq_s16(copies + i, vector);
}

/* Runs `row`, which takes no broadcast input, on copies of any that is. */
static TD_INLINE void unbroadcast(const td_binary *p, const int8_t *a, const int8_t *b, int8_t *out,
                                  uint32_t count, td_binary_row *row)
{
    const uint32_t *strides = p->axes[0].strides;
    if (strides[0] && strides[1]) {
        row(p, a, b, out, count);
        return;
    }
    int16_t copies[2][COPIES / 2];
    if (!strides[0]) repeat(copies[0], a, p->width);
    if (!strides[1]) repeat(copies[1], b, p->width);
    for (uint32_t done = 0, bytes = count * p->width; done < bytes; done += COPIES) {
        row(p, strides[0] ? a + done : (void *)copies[0], strides[1] ? b + done : (void *)copies[1],
            out + done, td_smaller(bytes - done, COPIES) / p->width);
    }
}

static TD_INLINE int32x4_t combine(uint32_t operation, int32x4_t a, int32x4_t b)
{
    if (operation == TD_BINARY_ADD) return vaddq_s32(a, b);
    if (operation == TD_BINARY_MUL) return vmulq_s32(a, b);
    if (operation == TD_BINARY_SUB) return vsubq_s32(a, b);
    if (operation == TD_BINARY_SQUARED_DIFFERENCE) return vmulq_s32(vsubq_s32(a, b), vsubq_s32(a, b));
    return operation == TD_BINARY_MAXIMUM ? vmaxq_s32(a, b) : vminq_s32(a, b);
}

/* What a loop knows when it is compiled. */
typedef struct {
    uint32_t width;
    bool doubles;
    bool scales_inputs;
    uint32_t operation;
} variant;

static TD_INLINE void binary_loop(const td_binary *p, const int8_t *a, const int8_t *b, int8_t *out,
                                  uint32_t count, variant v)
{
    const td_widening first = p->inputs[0], second = p->inputs[1];
    const td_narrowing last = p->output;
    for (int32_t remaining = (int32_t)count; remaining > 0; remaining -= 4) {
        const mve_pred16_t lanes = vctp32q((uint32_t)remaining);
        const int32x4_t x = td_mve_load_lanes(a, lanes, v.width), y = td_mve_load_lanes(b, lanes, v.width);
        int32x4_t value = combine(v.operation, td_mve_widen(x, &first, v.scales_inputs, v.doubles),
                                  td_mve_widen(y, &second, v.scales_inputs, v.doubles));
        value = td_mve_apply_scale(vshlq_r_s32(value, (int32_t)last.left), &last.scale, v.doubles);
        value = td_mve_clamp(vaddq_n_s32(value, last.zero_point), last.minimum, last.maximum);
        td_mve_store_lanes(out, value, lanes, v.width);
        a += 4 * v.width;
        b += 4 * v.width;
        out += 4 * v.width;
    }
}

/* The compiler gives both inputs a scale, or neither. */
#define ROW(name, width, doubles, scales_inputs, operation)                                                  \
    static void name(const td_binary *p, const void *a, const void *b, void *out, uint32_t count)            \
    {                                                                                                        \
        binary_loop(p, a, b, out, count, (variant){width, doubles, scales_inputs, operation});               \
    }

#define ROWS(name, width, doubles)                                                                           \
    ROW(name##_product, width, doubles, false, TD_BINARY_MUL)                                                \
    ROW(name##_sum, width, doubles, true, TD_BINARY_ADD)                                                     \
    ROW(name##_any, width, doubles, true, p->operation)

ROWS(int8_once, 1, false)
ROWS(int8_twice, 1, true)
ROWS(int16_once, 2, false)
ROWS(int16_twice, 2, true)

static TD_INLINE td_binary_row *choose_row(const td_binary *p)
{
    static td_binary_row *const rows[2][2][3] = {
        {{int8_once_product, int8_once_sum, int8_once_any},
         {int8_twice_product, int8_twice_sum, int8_twice_any}},
        {{int16_once_product, int16_once_sum, int16_once_any},
         {int16_twice_product, int16_twice_sum, int16_twice_any}},
    };
    const uint32_t doubles =
        p->inputs[0].scale.doubled | p->inputs[1].scale.doubled | p->output.scale.doubled;
    const uint32_t kind = !p->inputs[0].scaled ? 0 : p->operation == TD_BINARY_ADD ? 1 : 2;
    return rows[p->width - 1][doubles][kind];
}

static void binary_row(const td_binary *p, const void *a, const void *b, void *out, uint32_t count)
{
    unbroadcast(p, a, b, out, count, choose_row(p));
}

static td_status run_binary(const td_call *call)
{
    const td_binary *p = call->params;
    return has_short_rows(p) ? run_joined(call, choose_row(p)) : td_binary_run(call, binary_row);
}

const td_kernel td_kernel_helium_binary = {td_binary_verify, run_binary};

static TD_INLINE void linear_loop(const td_binary *p, const int8_t *a, const int8_t *b, int8_t *out,
                                  uint32_t count, bool is_broadcast)
{
    const int32x4_t a_factor = vdupq_n_s32((int32_t)p->inputs[0].factor);
    const uint32_t b_factor = p->inputs[1].factor;
    const int32_t offset = (int32_t)(p->inputs[0].offset + (is_broadcast ? (uint32_t)*b * b_factor : 0));
    const td_narrowing last = p->output;
    for (int32_t remaining = (int32_t)count; remaining > 0; remaining -= 4, a += 4, b += 4, out += 4) {
        const mve_pred16_t lanes = vctp32q((uint32_t)remaining);
        int32x4_t sum = vmlasq_n_s32(a_factor, vldrbq_z_s32(a, lanes), offset);
        if (!is_broadcast) sum = vmlaq_n_s32(sum, vldrbq_z_s32(b, lanes), (int32_t)b_factor);
        sum = vshlq_r_s32(sum, -(int32_t)last.scale.right);
        vstrbq_p_s32(out, td_mve_clamp(sum, last.minimum, last.maximum), lanes);
    }
}

static void linear_pairs(const td_binary *p, const void *a, const void *b, void *out, uint32_t count)
{
    linear_loop(p, a, b, out, count, false);
}

static void linear_broadcast(const td_binary *p, const void *a, const void *b, void *out, uint32_t count)
{
    linear_loop(p, a, b, out, count, true);
}

static td_status run_linear(const td_call *call)
{
    const td_binary *p = call->params;
    if (p->axes[0].strides[1]) return (has_short_rows(p) ? run_joined : td_binary_run)(call, linear_pairs);
    return td_binary_run(call, linear_broadcast);
}

const td_kernel td_kernel_helium_linear_add = {td_linear_verify, run_linear};

/* The table is indexed by the input's unsigned bits. The gather makes the same 16 loads as scalar code,
 * which would also load and store each element by itself. */
static td_status run_table(const td_call *call)
{
    const uint8_t *in = td_in(call, 0), *table = td_in(call, 1);
    uint8_t *out = td_out(call, 0);
    for (int32_t remaining = (int32_t)call->inputs[0].size; remaining > 0;
         remaining -= 16, in += 16, out += 16) {
        const mve_pred16_t lanes = vctp8q((uint32_t)remaining);
        vstrbq_p_u8(out, vldrbq_gather_offset_z_u8(table, vldrbq_z_u8(in, lanes), lanes), lanes);
    }
    return td_spend(call, call->inputs[0].size) ? TD_OK : TD_STOPPED;
}

static bool verify_table(const td_call *call)
{
    return td_has(call, 2, 1, 0) && td_holds(&call->inputs[1], 256, 1) &&
           td_holds(&call->outputs[0], call->inputs[0].size, 1);
}

const td_kernel td_kernel_helium_table = {verify_table, run_table};
