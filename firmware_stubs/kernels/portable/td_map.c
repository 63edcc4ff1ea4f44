#include "td_map.h"

#define CHUNK 16 /* lanes converted at a time */

static bool holds_lanes(const td_operand *operand, uint32_t count, uint32_t type)
{
    return type != TD_INT48 && td_holds(operand, count, td_width(type));
}

static bool verify(const td_call *call, uint32_t input_count)
{
    const td_map_params *params = call->params;
    if (!td_has(call, input_count, 1, sizeof *params)) return false;
    if (params->rank > (call->params_size - sizeof *params) / sizeof(td_map_axis)) return false;
    if (!holds_lanes(&call->outputs[0], td_times(params->rows, params->row_length), params->output_type)) {
        return false;
    }
    for (uint32_t i = 0; i < input_count; i++) {
        uint64_t reach = params->steps[i] ? params->row_length : 1;
        for (uint32_t axis = 0; axis < params->rank; axis++) {
            if (!params->axes[axis].extent) return false;
            reach += (uint64_t)(params->axes[axis].extent - 1) * params->axes[axis].strides[i];
            if (reach > UINT32_MAX) return false;
        }
        if (params->steps[i] > 1 || !holds_lanes(&call->inputs[i], (uint32_t)reach, params->input_types[i])) {
            return false;
        }
    }
    return true;
}

bool td_map_verify_1(const td_call *call)
{
    return verify(call, 1);
}

bool td_map_verify_2(const td_call *call)
{
    return verify(call, 2);
}

bool td_map_verify_3(const td_call *call)
{
    return verify(call, 3);
}

static void load_ints(td_lane *lanes, const void *data, uint32_t count, uint32_t type)
{
    if (type == TD_INT16) {
        for (uint32_t i = 0; i < count; i++) lanes[i].i = ((const int16_t *)data)[i];
    } else if (type == TD_INT8) {
        for (uint32_t i = 0; i < count; i++) lanes[i].i = ((const int8_t *)data)[i];
    } else {
        for (uint32_t i = 0; i < count; i++) lanes[i].i = ((const uint8_t *)data)[i] != 0;
    }
}

static void store_ints(void *data, const td_lane *lanes, uint32_t count, uint32_t type)
{
    if (type == TD_INT16) {
        for (uint32_t i = 0; i < count; i++) ((int16_t *)data)[i] = (int16_t)lanes[i].i;
    } else if (type == TD_INT8) {
        for (uint32_t i = 0; i < count; i++) ((int8_t *)data)[i] = (int8_t)lanes[i].i;
    } else {
        for (uint32_t i = 0; i < count; i++) ((uint8_t *)data)[i] = lanes[i].i != 0;
    }
}

const td_lane_types td_int_lanes = {load_ints, store_ints};

static bool is_lane(uint32_t type)
{
    return type == TD_INT32 || type == TD_FP32;
}

/* Where an input's part of a row starts, in elements. */
static uint32_t row_start(const td_map_params *params, uint32_t input, uint32_t row)
{
    uint32_t start = 0;
    for (uint32_t axis = 0; axis < params->rank; axis++) {
        start += row % params->axes[axis].extent * params->axes[axis].strides[input];
        row /= params->axes[axis].extent;
    }
    return start;
}

td_status td_map(const td_call *call, const td_lane_types *types, td_status (*apply)(const td_row *row))
{
    const td_map_params *params = call->params;
    td_lane converted[TD_MAP_INPUTS + 1][CHUNK];
    td_row row;
    row.params = params;
    uint32_t written = 0;
    for (uint32_t r = 0; r < params->rows; r++) {
        for (uint32_t column = 0; column < params->row_length; column += row.count, written += row.count) {
            uint32_t left = params->row_length - column;
            uint32_t most = is_lane(params->output_type) ? TD_RUN : CHUNK;
            for (uint32_t i = 0; i < call->input_count; i++) {
                uint32_t type = params->input_types[i], step = params->steps[i];
                uint32_t start = row_start(params, i, r) + column * step;
                if (is_lane(type)) {
                    row.inputs[i] = (const td_lane *)td_in(call, i) + start;
                    continue;
                }
                if (step) most = CHUNK;
                const uint8_t *data = (const uint8_t *)td_in(call, i) + start * td_width(type);
                types->load(converted[i], data, !step ? 1 : left < CHUNK ? left : CHUNK, type);
                row.inputs[i] = converted[i];
            }
            row.count = left < most ? left : most;
            bool direct = is_lane(params->output_type);
            row.output = direct ? (td_lane *)td_out(call, 0) + written : converted[TD_MAP_INPUTS];
            td_status status = apply(&row);
            if (status != TD_OK) return status;
            if (!direct) {
                uint8_t *data = (uint8_t *)td_out(call, 0) + written * td_width(params->output_type);
                types->store(data, row.output, row.count, params->output_type);
            }
            if (!td_spend(call, row.count)) return TD_STOPPED;
        }
    }
    return TD_OK;
}
