/* Arm's MPS2 AN386 (Cortex-M4) and MPS3 AN547 (Cortex-M55), as QEMU runs them with -icount shift=7. */
#include "td_cortex_m.h"

#if __ARM_ARCH >= 8
#define BOARD "mps3-an547"
#define CORE "cortex-m55"
#define UART 0x49303000
#define UART_RX_INTERRUPT 33
#define FPGAIO 0x49302000
#else
#define BOARD "mps2-an386"
#define CORE "cortex-m4"
#define UART 0x40004000
#define UART_RX_INTERRUPT 0
#define FPGAIO 0x40028000
#endif

#define UART_DATA TD_REGISTER(UART + 0x00)
#define UART_STATE TD_REGISTER(UART + 0x04)
#define UART_CTRL TD_REGISTER(UART + 0x08)
#define UART_INTCLEAR TD_REGISTER(UART + 0x0C)
#define UART_BAUDDIV TD_REGISTER(UART + 0x10)
#define FPGAIO_COUNTER TD_REGISTER(FPGAIO + 0x18)

enum { TX = 1, RX = 2, RX_INTERRUPT_ENABLE = 8 };

static size_t uart_read(uint8_t *data, size_t capacity)
{
    size_t size = 0;
    while (size < capacity && UART_STATE & RX) data[size++] = (uint8_t)UART_DATA;
    return size;
}

static void uart_write(const uint8_t *data, size_t size)
{
    while (size--) {
        while (UART_STATE & TX) continue;
        UART_DATA = *data++;
    }
}

/* An instruction takes 128 ns of virtual time, so at any of these boards' clocks this is a whole number. */
static uint32_t instructions_per_512_counts;

/* QEMU does not always give the counter the board's clock, so a loop of known length is timed. */
static void calibrate_counter(void)
{
    const uint32_t length = 100000;
    uint32_t turns = length / 2, start = FPGAIO_COUNTER;
    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(turns) : : "cc");
    uint32_t counts = FPGAIO_COUNTER - start;
    instructions_per_512_counts = (512 * length + counts / 2) / counts;
}

/* Each interval is off by less than one count, so rounding it gives the exact number of instructions. */
static uint32_t instructions(void)
{
    static uint32_t last_count, total;
    uint32_t count = FPGAIO_COUNTER;
    total += (uint32_t)(((uint64_t)(count - last_count) * instructions_per_512_counts + 256) >> 9);
    last_count = count;
    return total;
}

td_port td_board = {
    .read = uart_read,
    .write = uart_write,
    .ticks = instructions,
    .ticks_per_second = TD_EMULATED_TICKS_PER_SECOND,
    .tick_unit = TD_TICKS_INSTRUCTIONS,
    .board = BOARD,
    .core = CORE,
    .receive_buffer_bytes = 16384, /* QEMU holds bytes back until the UART has room */
    .reset = td_cortex_m_reset,
};

void td_board_init(void)
{
    calibrate_counter();
    UART_BAUDDIV = 217;
    UART_CTRL = TX | RX | RX_INTERRUPT_ENABLE;
    (void)UART_DATA; /* or QEMU never delivers a byte that came before the receiver was on */
    td_enable_interrupt(UART_RX_INTERRUPT);
}

void td_board_wait(void)
{
    UART_INTCLEAR = RX;
    td_clear_interrupt(UART_RX_INTERRUPT);
    if (!(UART_STATE & RX)) td_sleep();
}
