#ifndef TD_MOVE_H
#define TD_MOVE_H

#include <stdint.h>

/* Our own memmove, since embedded ones often go byte by byte. */
void td_move(uint8_t *output, const uint8_t *input, uint32_t size);

#endif
