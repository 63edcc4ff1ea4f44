/* For boards with no operating system and no C library. */
#ifndef TD_BARE_METAL_H
#define TD_BARE_METAL_H

#include "td_board.h"

/* From sections.ld. */
extern uint8_t td_stack_start[], td_stack_end[];

/* The reset handler calls this as soon as there is a stack. Never returns. */
void td_boot(void);

#endif
