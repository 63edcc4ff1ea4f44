/* The commonest of portable/td_map_int.c's operators, four lanes at a time: with one input a CAST between
 * signed integers, and with two the operation on int32 that `option` names. Only the second input broadcasts
 * along a row. */
#include "td_mve_lanes.h"

#include "portable/td_map.h"

typedef void lane_row(const int32_t *a, const int32_t *b, int32_t *out, int32_t count, uint32_t b_step);

#define LANE_LOOP(expression, second)                                                                        \
    for (; count > 0; count -= 4, a += 4, b += 4, out += 4) {                                                \
        const mve_pred16_t lanes = vctp32q((uint32_t)count);                                                 \
        const int32x4_t x = vldrwq_z_s32(a, lanes), y = second;                                              \
        vstrwq_p_s32(out, expression, lanes);                                                                \
    }

#define LANE_ROW(name, expression)                                                                           \
    static void lanes_##name(const int32_t *a, const int32_t *b, int32_t *out, int32_t count,                \
                             uint32_t b_step)                                                                \
    {                                                                                                        \
        const int32_t only = *b;                                                                             \
        if (b_step) LANE_LOOP(expression, vldrwq_z_s32(b, lanes))                                            \
        else LANE_LOOP(expression, vdupq_n_s32(only))                                                        \
    }

LANE_ROW(add, vaddq_s32(x, y))
LANE_ROW(subtract, vsubq_s32(x, y))
LANE_ROW(multiply, vmulq_s32(x, y))
LANE_ROW(maximum, vmaxq_s32(x, y))
LANE_ROW(minimum, vminq_s32(x, y))
LANE_ROW(and, vandq_s32(x, y))
LANE_ROW(or, vorrq_s32(x, y))
LANE_ROW(shift_left, vshlq_s32(x, y))
LANE_ROW(shift_right, vshlq_s32(x, vnegq_s32(y)))
LANE_ROW(round_right, vrshlq_s32(x, vnegq_s32(y)))

static lane_row *const lane_rows[] = {lanes_add,         lanes_subtract,   lanes_multiply, lanes_maximum,
                                      lanes_minimum,     lanes_and,        lanes_or,       lanes_shift_left,
                                      lanes_shift_right, lanes_round_right};

static TD_INLINE void cast_lanes(const int8_t *in, int8_t *out, int32_t count, uint32_t from, uint32_t to)
{
    for (; count > 0; count -= 4, in += 4 * from, out += 4 * to) {
        const mve_pred16_t lanes = vctp32q((uint32_t)count);
        td_mve_store_lanes(out, td_mve_load_lanes(in, lanes, from), lanes, to);
    }
}

static void cast_run(const td_call *call, const void *in, void *out, int32_t count)
{
    const td_map_params *p = call->params;
    const uint32_t from = td_width(p->input_types[0]), to = td_width(p->output_type);
    if (from == 1 && to == 4) cast_lanes(in, out, count, 1, 4);
    else if (from == 2 && to == 4) cast_lanes(in, out, count, 2, 4);
    else cast_lanes(in, out, count, from, to);
}

static td_status run_mve_map(const td_call *call)
{
    const td_map_params *p = call->params;
    if (call->input_count == 1) {
        return td_mve_each_run(call, p->row_length, td_width(p->input_types[0]), td_width(p->output_type),
                               cast_run);
    }
    int32_t *out = td_out(call, 0);
    for (uint32_t row = 0; row < p->rows; row++) {
        const int32_t *a = td_in(call, 0), *b = td_in(call, 1);
        for (uint32_t axis = 0, rest = row; axis < p->rank; rest /= p->axes[axis++].extent) {
            a += rest % p->axes[axis].extent * p->axes[axis].strides[0];
            b += rest % p->axes[axis].extent * p->axes[axis].strides[1];
        }
        for (uint32_t done = 0, count; done < p->row_length; done += count, out += count) {
            count = td_smaller(p->row_length - done, TD_RUN);
            lane_rows[p->option](a + done, b + done * p->steps[1], out, (int32_t)count, p->steps[1]);
            if (!td_spend(call, count)) return TD_STOPPED;
        }
    }
    return TD_OK;
}

static bool verify_mve_map(const td_call *call)
{
    const td_map_params *p = call->params;
    if (td_map_verify_1(call)) return p->steps[0] == 1 && p->rows == 1;
    return td_map_verify_2(call) && p->steps[0] == 1 && p->option < sizeof lane_rows / sizeof *lane_rows &&
           p->input_types[0] == TD_INT32 && p->input_types[1] == TD_INT32 && p->output_type == TD_INT32;
}

const td_kernel td_kernel_helium_map = {verify_mve_map, run_mve_map};
