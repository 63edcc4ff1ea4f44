/* Arm's MPS2 and MPS3 boards, as QEMU runs them with -icount shift=7. */
#include "td_cortex_m.h"

/* Each FPGA image has a different core, whose part number says which image this is. */
static const struct fpga_image {
    uint16_t part_number, uart_rx_interrupt;
    uint32_t uart, fpgaio;
    const char *board, *core;
} fpga_images[] = {
    /* QEMU's one Armv6-M board has 16 KiB of RAM, so a Cortex-M3 stands in, trapping unaligned accesses. */
    {0xC23, 0, 0x40004000, 0x40028000, "mps2-an385", __ARM_ARCH == 6 ? "cortex-m0plus" : "cortex-m3"},
    {0xC24, 0, 0x40004000, 0x40028000, "mps2-an386", "cortex-m4"},
    {0xC27, 0, 0x40004000, 0x40028000, "mps2-an500", "cortex-m7"},
    {0xD21, 32, 0x50200000, 0x50302000, "mps2-an505", "cortex-m33"},
    {0xD22, 33, 0x49303000, 0x49302000, "mps3-an547", "cortex-m55"},
};

static const struct fpga_image *fpga;

#define UART_DATA TD_REGISTER(fpga->uart + 0x00)
#define UART_STATE TD_REGISTER(fpga->uart + 0x04)
#define UART_CTRL TD_REGISTER(fpga->uart + 0x08)
#define UART_INTCLEAR TD_REGISTER(fpga->uart + 0x0C)
#define UART_BAUDDIV TD_REGISTER(fpga->uart + 0x10)
#define FPGAIO_COUNTER TD_REGISTER(fpga->fpgaio + 0x18)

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
    __asm__ volatile(".syntax unified\n 1: subs %0, #1\n bne 1b" : "+l"(turns) : : "cc");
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
    .receive_buffer_bytes = 16384, /* QEMU holds bytes back until the UART has room */
    .reset = td_cortex_m_reset,
};

void td_board_init(void)
{
    for (fpga = fpga_images; fpga->part_number != td_cortex_m_part_number(); fpga++) continue;
    td_board.board = fpga->board;
    td_board.core = fpga->core;
    calibrate_counter();
    UART_BAUDDIV = 217;
    UART_CTRL = TX | RX | RX_INTERRUPT_ENABLE;
    (void)UART_DATA; /* or QEMU never delivers a byte that came before the receiver was on */
    td_enable_interrupt(fpga->uart_rx_interrupt);
}

void td_board_wait(void)
{
    UART_INTCLEAR = RX;
    td_clear_interrupt(fpga->uart_rx_interrupt);
    if (!(UART_STATE & RX)) td_sleep();
}
