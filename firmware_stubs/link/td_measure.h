/* Ticks and stack depth. Not part of the public API. */
#ifndef TD_MEASURE_H
#define TD_MEASURE_H

#include "td_link.h"

/* Runs a step and adds its ticks, less those of the link itself, to `total`. */
td_status td_measure_step(td_status (*step)(uint32_t index), uint32_t index, uint64_t *total);
void td_calibrate(void);
void td_paint_stack(void);
/* The most stack in use since it was painted. 0 if the port gives no stack. */
uint32_t td_stack_used(void);

#endif
