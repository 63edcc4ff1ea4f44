/* What each request does. Not part of the public API. */
#ifndef TD_COMMANDS_H
#define TD_COMMANDS_H

#include "td_protocol.h"

/* Returns the status. */
uint8_t td_run_command(uint8_t command, td_exchange *exchange);
void td_forget_model(void);

#endif
