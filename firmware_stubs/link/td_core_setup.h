/* What a Cortex-M needs that its reset does not give. Not part of the public API. */
#ifndef TD_CORE_SETUP_H
#define TD_CORE_SETUP_H

#include "td_link.h"

/* If the MPU is off and the port's RAM lies in a device region, maps that RAM as normal memory. */
void td_allow_unaligned_access(const td_port *port);

#endif
