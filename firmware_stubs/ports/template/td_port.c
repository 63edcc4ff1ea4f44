/* A port for a new board. Write the three board_ functions, and set the two sizes. */
#include "td_link.h"

#define CORE_CLOCK_HZ 64000000
#define RAM_BYTES (64 * 1024) /* all that the board can spare: it holds the program and the arena */

/* Takes up to `capacity` bytes that have already arrived, and returns how many. Must not wait. */
size_t board_read(uint8_t *data, size_t capacity);

/* Sends every byte. May wait. */
void board_write(const uint8_t *data, size_t size);

/* A counter that wraps at 32 bits, such as DWT->CYCCNT or mcycle. */
uint32_t board_ticks(void);

static uint8_t ram[RAM_BYTES];

/* td_link.h has the optional fields: flash, a receive buffer, the stack, CUSTOM kernels, back ends. */
static const td_port port = {
    .read = board_read,
    .write = board_write,
    .ticks = board_ticks,
    .ticks_per_second = CORE_CLOCK_HZ,
    .ram = ram,
    .ram_bytes = sizeof ram,
    .board = "my-board",
};

/* Call this once the clocks and the UART are set up. It returns only if `ram` is too small. */
void td_serve(void)
{
    if (td_link_init(&port))
        for (;;) td_link_poll();
}
