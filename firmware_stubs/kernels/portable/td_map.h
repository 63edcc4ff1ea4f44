/* The walk that every element-wise kernel shares: broadcasting, and conversion to and from 32-bit lanes. */
#ifndef TD_MAP_H
#define TD_MAP_H

#include "td_elements.h"

#define TD_MAP_INPUTS 3

typedef struct {
    uint32_t extent;
    uint32_t strides[TD_MAP_INPUTS]; /* in elements; 0 broadcasts */
} td_map_axis;

typedef struct {
    uint8_t input_types[TD_MAP_INPUTS];
    uint8_t output_type;
    uint8_t steps[TD_MAP_INPUTS]; /* along a row: 1, or 0 to broadcast */
    uint8_t option;               /* the operator's own: `round`, or that NaN is ignored */
    uint32_t rows, row_length;
    uint32_t rank;
    td_map_axis axes[]; /* those outside a row, innermost first */
} td_map_params;

typedef struct {
    const td_lane *inputs[TD_MAP_INPUTS];
    td_lane *output;
    uint32_t count; /* at least 1 */
    const td_map_params *params;
} td_row;

/* Conversions come in two sets, so that an integer model links no float code. */
typedef struct {
    void (*load)(td_lane *lanes, const void *data, uint32_t count, uint32_t type);
    void (*store)(void *data, const td_lane *lanes, uint32_t count, uint32_t type);
} td_lane_types;

extern const td_lane_types td_int_lanes;

td_status td_map(const td_call *call, const td_lane_types *types, td_status (*apply)(const td_row *row));

bool td_map_verify_1(const td_call *call);
bool td_map_verify_2(const td_call *call);
bool td_map_verify_3(const td_call *call);

/* Defines td_kernel_NAME. STATEMENT sets `result` from the lanes `a`, `b` and `c`, may look at `params`,
 * and may return an error. */
#define TD_MAP_KERNEL(NAME, INPUTS, TYPES, STATEMENT)                                    \
    static td_status apply_##NAME(const td_row *row)                                     \
    {                                                                                    \
        const td_map_params *params = row->params;                                       \
        const td_lane *as = row->inputs[0];                                              \
        const td_lane *bs = row->inputs[INPUTS > 1], *cs = row->inputs[INPUTS - 1];      \
        uint32_t a_step = params->steps[0];                                              \
        uint32_t b_step = params->steps[INPUTS > 1], c_step = params->steps[INPUTS - 1]; \
        td_lane *output = row->output, *end = output + row->count;                       \
        do {                                                                             \
            td_lane a = *as, b = *bs, c = *cs, result;                                   \
            (void)b, (void)c;                                                            \
            STATEMENT;                                                                   \
            *output++ = result;                                                          \
            as += a_step, bs += b_step, cs += c_step;                                    \
        } while (output != end);                                                         \
        return TD_OK;                                                                    \
    }                                                                                    \
    static td_status run_##NAME(const td_call *call)                                     \
    {                                                                                    \
        return td_map(call, &TYPES, apply_##NAME);                                       \
    }                                                                                    \
    const td_kernel td_kernel_##NAME = {td_map_verify_##INPUTS, run_##NAME}

#endif
