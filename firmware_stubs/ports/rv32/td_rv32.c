/* QEMU's RISC-V `virt` machine, run with -icount shift=0 so that minstret is exact. */
#include "td_bare_metal.h"

#define UART(offset) (*(volatile uint8_t *)(0x10000000 + (offset)))
#define UART_DATA UART(0)
#define UART_IER UART(1)
#define UART_LSR UART(5)
#define UART_INTERRUPT 10
#define PLIC_PRIORITY TD_REGISTER(0x0C000000 + 4 * UART_INTERRUPT)
#define PLIC_ENABLE TD_REGISTER(0x0C002000)
#define PLIC_CLAIM TD_REGISTER(0x0C200004)
#define TEST_FINISHER TD_REGISTER(0x00100000)

enum { IER_RECEIVED = 1, LSR_DATA_READY = 1, LSR_TX_EMPTY = 0x20 };
enum { MIE_EXTERNAL = 1 << 11, FINISHER_RESET = 0x7777 };

/* The assembler wants Zicsr named, but with it in -march gcc finds no libgcc. */
#define CSR(instructions) ".option push\n .option arch, +zicsr\n" instructions "\n .option pop\n"

__asm__(".pushsection .boot, \"ax\"\n"
        ".global td_reset\n"
        "td_reset:\n"
        "la sp, td_stack_end\n"
        "la t0, trap\n" CSR("csrw mtvec, t0") "j td_boot\n"
        ".balign 4\n"
        "trap:\n"
        "la sp, td_stack_end\n" CSR("csrr a0, mepc\n csrr a1, mcause") "j td_board_fault\n"
        ".popsection");

static size_t uart_read(uint8_t *data, size_t capacity)
{
    size_t size = 0;
    while (size < capacity && UART_LSR & LSR_DATA_READY) data[size++] = UART_DATA;
    return size;
}

static void uart_write(const uint8_t *data, size_t size)
{
    while (size--) {
        while (!(UART_LSR & LSR_TX_EMPTY)) continue;
        UART_DATA = *data++;
    }
}

static uint32_t instructions(void)
{
    uint32_t count;
    __asm__ volatile(CSR("csrr %0, minstret") : "=r"(count));
    return count;
}

static void reset(void)
{
    TEST_FINISHER = FINISHER_RESET;
}

td_port td_board = {
    .read = uart_read,
    .write = uart_write,
    .ticks = instructions,
    .ticks_per_second = TD_EMULATED_TICKS_PER_SECOND,
    .tick_unit = TD_TICKS_INSTRUCTIONS,
    .board = "virt",
    .core = "rv32imac",
    .receive_buffer_bytes = 16384, /* QEMU holds bytes back until the UART has room */
    .reset = reset,
};

/* Interrupts stay off in mstatus: they only end a sleep. */
void td_board_init(void)
{
    UART_IER = IER_RECEIVED;
    PLIC_PRIORITY = 1;
    PLIC_ENABLE = 1 << UART_INTERRUPT;
    __asm__ volatile(CSR("csrs mie, %0") : : "r"(MIE_EXTERNAL));
}

void td_board_wait(void)
{
    uint32_t claimed = PLIC_CLAIM;
    if (claimed) PLIC_CLAIM = claimed;
    if (!(UART_LSR & LSR_DATA_READY)) __asm__ volatile("wfi");
}
