/* The element-wise kernels: fused/td_binary.h's operators, four lanes at a time, and int8 TABLE. */
#include <arm_mve.h>

#include "fused/td_binary.h"
#include "td_mve_window.h"

#define COPIES 128 /* bytes */

static TD_INLINE int32x4_t load(const int8_t *from, mve_pred16_t lanes, uint32_t width)
{
    return width == 1 ? vldrbq_z_s32(from, lanes) : vldrhq_z_s32((const int16_t *)(const void *)from, lanes);
}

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

/* As td_mve_scale. A scale that rounds once must have a `right` of 0 with `doubles`, and more without. */
static TD_INLINE int32x4_t scale(int32x4_t value, const td_scale *by, bool doubles)
{
    int32x4_t high = doubles
                         ? vqdmlahq_n_s32(vqrdmulhq_n_s32(value, by->multiplier), value, (int32_t)by->doubled)
                         : vqdmulhq_n_s32(value, by->multiplier);
    return vrshlq_n_s32(high, -(int32_t)by->right);
}

static TD_INLINE int32x4_t widen(int32x4_t x, const td_widening *by, bool scaled, bool doubles)
{
    int32x4_t value = vmlasq_n_s32(vdupq_n_s32((int32_t)by->factor), x, (int32_t)by->offset);
    return scaled ? scale(value, &by->scale, doubles) : value;
}

static TD_INLINE int32x4_t combine(uint32_t operation, int32x4_t a, int32x4_t b)
{
    if (operation == TD_BINARY_ADD) return vaddq_s32(a, b);
    if (operation == TD_BINARY_MUL) return vmulq_s32(a, b);
    if (operation == TD_BINARY_SUB) return vsubq_s32(a, b);
    if (operation == TD_BINARY_SQUARED_DIFFERENCE) return vmulq_s32(vsubq_s32(a, b), vsubq_s32(a, b));
    return operation == TD_BINARY_MAXIMUM ? vmaxq_s32(a, b) : vminq_s32(a, b);
}

static TD_INLINE int32x4_t clamp(int32x4_t value, const td_narrowing *by)
{
    return vminq_s32(vmaxq_s32(value, vdupq_n_s32(by->minimum)), vdupq_n_s32(by->maximum));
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
        int32x4_t value =
            combine(v.operation, widen(load(a, lanes, v.width), &first, v.scales_inputs, v.doubles),
                    widen(load(b, lanes, v.width), &second, v.scales_inputs, v.doubles));
        value = scale(vshlq_r_s32(value, (int32_t)last.left), &last.scale, v.doubles);
        value = clamp(vaddq_n_s32(value, last.zero_point), &last);
        if (v.width == 1) vstrbq_p_s32(out, value, lanes);
        else vstrhq_p_s32((int16_t *)(void *)out, value, lanes);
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

static void binary_row(const td_binary *p, const void *a, const void *b, void *out, uint32_t count)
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
    unbroadcast(p, a, b, out, count, rows[p->width - 1][doubles][kind]);
}

static td_status run_binary(const td_call *call)
{
    return td_binary_run(call, binary_row);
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
        int32x4_t sum = vmlasq_n_s32(a_factor, load(a, lanes, 1), offset);
        if (!is_broadcast) sum = vmlaq_n_s32(sum, load(b, lanes, 1), (int32_t)b_factor);
        vstrbq_p_s32(out, clamp(vshlq_r_s32(sum, -(int32_t)last.scale.right), &last), lanes);
    }
}

static void linear_row(const td_binary *p, const void *a, const void *b, void *out, uint32_t count)
{
    if (p->axes[0].strides[1]) linear_loop(p, a, b, out, count, false);
    else linear_loop(p, a, b, out, count, true);
}

static td_status run_linear(const td_call *call)
{
    return td_binary_run(call, linear_row);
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
