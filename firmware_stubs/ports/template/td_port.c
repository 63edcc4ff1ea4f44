/* A port for a new board. Write the three board_ functions, and set the two sizes. */
#include "td_link.h"

#define CORE_CLOCK_HZ 64000000
#define RAM_BYTES (64 * 1024) /* all that the board can spare: it holds the program and the arena */

/* On an STM32 whose USART has an ICR, such as an L4, G4 or H7, define its address.
 * This file then provides board_read and board_write. */
/* #define STM32_USART 0x40004400 */

/* Takes up to `capacity` bytes that have already arrived, and returns how many. Must not wait.
 * It must also clear an overrun: some UARTs receive nothing more until then. */
size_t board_read(uint8_t *data, size_t capacity);

/* Sends every byte. May wait. */
void board_write(const uint8_t *data, size_t size);

/* A counter that wraps at 32 bits, such as mcycle, or DWT->CYCCNT, which td_serve starts. */
uint32_t board_ticks(void);

#if defined(STM32_USART)
#define USART_REGISTER(offset) (*(volatile uint32_t *)(STM32_USART + (offset)))

enum { USART_AT_ISR = 0x1C, USART_AT_ICR = 0x20, USART_AT_RDR = 0x24, USART_AT_TDR = 0x28 };
enum { USART_ERRORS = 0xF }; /* parity, framing, noise, overrun */
enum { USART_RECEIVED = 1 << 5, USART_EMPTY = 1 << 7 };

size_t board_read(uint8_t *data, size_t capacity)
{
    size_t size = 0;
    while (size < capacity) {
        uint32_t status = USART_REGISTER(USART_AT_ISR);
        if (status & USART_ERRORS) USART_REGISTER(USART_AT_ICR) = USART_ERRORS;
        if (!(status & USART_RECEIVED)) break;
        data[size++] = (uint8_t)USART_REGISTER(USART_AT_RDR);
    }
    return size;
}

void board_write(const uint8_t *data, size_t size)
{
    while (size--) {
        while (!(USART_REGISTER(USART_AT_ISR) & USART_EMPTY)) continue;
        USART_REGISTER(USART_AT_TDR) = *data++;
    }
}
#endif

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
    td_start_cycle_counter();
    if (td_link_init(&port))
        for (;;) td_link_poll();
}
