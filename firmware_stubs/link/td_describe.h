/* The device's description. Not part of the public API. */
#ifndef TD_DESCRIBE_H
#define TD_DESCRIBE_H

#include "td_link.h"

/* Copies part of the description, and returns the size of all of it. */
uint32_t td_read_description(uint8_t *destination, uint32_t offset, uint32_t size);
/* Adds to the description, for a line that is made in pieces. */
void td_describe_text(const char *text);

#endif
