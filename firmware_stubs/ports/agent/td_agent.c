/* A port for any Cortex-M, which a debugger loads into RAM. It uses nothing but the core.
 * Its line is two buffers, and it halts whenever the host must fill or empty one. See docs/protocol.md. */
#include "td_cortex_m.h"

#define SYST_CSR TD_REGISTER(0xE000E010)
#define SYST_RVR TD_REGISTER(0xE000E014)
#define SYST_CVR TD_REGISTER(0xE000E018)
#define NVIC_ICER(word) TD_REGISTER(0xE000E180 + 4 * (word))
#define ICSR TD_REGISTER(0xE000ED04)
#define VTOR TD_REGISTER(0xE000ED08)
#define AIRCR TD_REGISTER(0xE000ED0C)
#define SCR TD_REGISTER(0xE000ED10)
#define CCR TD_REGISTER(0xE000ED14)
#define CFSR TD_REGISTER(0xE000ED28)
#define CLIDR TD_REGISTER(0xE000ED78)
#define CPACR TD_REGISTER(0xE000ED88)
#define MPU_CTRL TD_REGISTER(0xE000ED94)
#define FPCCR TD_REGISTER(0xE000EF34)
#define FPDSCR TD_REGISTER(0xE000EF3C)
#define ICIALLU TD_REGISTER(0xE000EF50)
#define DWT_CYCCNT TD_REGISTER(0xE0001004)

#define SYSTICK_PERIOD (1u << 24)
#define MAINLINE (__ARM_ARCH_ISA_THUMB >= 2)

enum { SYST_ENABLE = 1, SYST_INTERRUPT = 2, SYST_CORE_CLOCK = 4, SYST_WRAPPED = 1 << 16 };
enum { ICSR_CLEAR_SYSTICK = 1 << 25, ICSR_CLEAR_PENDSV = 1 << 27 };
enum { CCR_TRAPS = 3 << 3, CCR_INSTRUCTION_CACHE = 1 << 17, CCR_LOW_OVERHEAD_BRANCHES = 1 << 19 };

/* The clock is unknown. At this guess, keep-alives come every two seconds at 1 MHz. */
#define GUESSED_TICKS_PER_SECOND 8000000

extern const struct {
    void *ram;
    uint32_t ram_bytes;
    void *arena;
    uint32_t arena_bytes, frame_bytes;
    char core[28];
} td_settings;

extern volatile struct {
    uint32_t size, used;
    uint8_t data[];
} td_inbox;

extern volatile struct {
    uint32_t size, wants_input;
    uint8_t data[];
} td_outbox;

extern const uint8_t td_buffer_bytes[], td_origin[];

void td_reset(void), td_agent_halt(void), td_agent_fault(void);

/* The host moves the PC past the first BKPT itself. The second is where it finds a fault's frame. */
__asm__(".pushsection .boot.code, \"ax\", %progbits\n"
        ".syntax unified\n"
        ".thumb\n"
        ".balign 4\n"
        ".global td_reset, td_agent_halt, td_agent_fault\n"
        ".thumb_func\n"
        "td_agent_halt: bkpt 0\n"
        "bx lr\n"
        ".thumb_func\n"
        "td_agent_fault: bkpt 1\n"
        "b td_agent_fault\n"
        ".thumb_func\n"
        "td_reset: cpsid i\n"
        "movs r0, #0\n"
#if MAINLINE
        "msr basepri, r0\n"
        "cpsie f\n"
#endif
#if MAINLINE && __ARM_ARCH >= 8
        "msr msplim, r0\n"
#endif
        "msr control, r0\n"
        "isb\n"
        "ldr r0, =td_stack_end\n"
        "mov sp, r0\n"
        "bl td_agent_take_over\n"
        ".ltorg\n"
        ".popsection");

static void hand_to_host(bool wants_input)
{
    td_outbox.wants_input = wants_input;
    __asm__ volatile("dsb" ::: "memory");
    td_agent_halt();
}

static size_t inbox_read(uint8_t *data, size_t capacity)
{
    size_t size = 0;
    while (size < capacity && td_inbox.used < td_inbox.size) data[size++] = td_inbox.data[td_inbox.used++];
    return size;
}

/* The host may look at any moment, so each byte is there before it is counted. */
static void outbox_write(const uint8_t *data, size_t size)
{
    while (size--) {
        if (td_outbox.size == (uintptr_t)td_buffer_bytes) hand_to_host(false);
        td_outbox.data[td_outbox.size] = *data++;
        td_outbox.size++;
    }
}

void td_board_wait(void)
{
    hand_to_host(true);
}

static uint32_t dwt_cycles(void)
{
    return DWT_CYCCNT;
}

/* SysTick has 24 bits. Its interrupt also calls this, so that no wrap is missed in a long step. */
static uint32_t systick_cycles(void)
{
    static uint32_t wrapped;
    uint32_t mask;
    __asm__ volatile("mrs %0, primask\n cpsid i" : "=r"(mask) : : "memory");
    uint32_t left = SYST_CVR;
    if (SYST_CSR & SYST_WRAPPED) {
        wrapped += SYSTICK_PERIOD;
        left = SYST_CVR;
    }
    uint32_t cycles = wrapped + -left % SYSTICK_PERIOD;
    __asm__ volatile("msr primask, %0" : : "r"(mask) : "memory");
    return cycles;
}

static void on_systick(void)
{
    (void)systick_cycles();
}

/* For a server that has no command to reset the board. */
__attribute__((used, section(".boot.code"))) void td_agent_reset_board(void)
{
    AIRCR = 0x05FA0004;
    for (;;) __asm__ volatile("dsb");
}

td_port td_board = {
    .read = inbox_read,
    .write = outbox_write,
    .ticks = dwt_cycles,
    .ticks_per_second = GUESSED_TICKS_PER_SECOND,
    .board = "agent",
    .core = td_settings.core,
};

void td_board_init(void)
{
    td_inbox.size = td_inbox.used = td_outbox.size = 0;
    td_board.ram = td_settings.ram;
    td_board.ram_bytes = td_settings.ram_bytes;
    td_board.arena = td_settings.arena;
    td_board.arena_bytes = td_settings.arena_bytes;
    td_board.frame_bytes = td_settings.frame_bytes;
    if (td_start_cycle_counter()) return;
    td_board.ticks = systick_cycles;
    SYST_RVR = SYSTICK_PERIOD - 1;
    SYST_CVR = 0;
    SYST_CSR = SYST_ENABLE | SYST_INTERRUPT | SYST_CORE_CLOCK;
    /* A Cortex-M0 cannot move its vectors. */
    if (VTOR == (uintptr_t)td_origin) __asm__ volatile("cpsie i");
}

/* Undoes whatever the last program left on, since not every server can reset the board. */
__attribute__((used, section(".boot.code"))) void td_agent_take_over(void)
{
    MPU_CTRL = 0;
    SYST_CSR = 0;
    for (uint32_t word = 0; word < (MAINLINE ? 16 : 1); word++) NVIC_ICER(word) = ~0u;
    ICSR = ICSR_CLEAR_SYSTICK | ICSR_CLEAR_PENDSV;
    SCR = 0;
    VTOR = (uintptr_t)td_origin;
#if MAINLINE
    CCR &= ~(uint32_t)CCR_TRAPS;
    CFSR = ~0u;
    /* The data cache stays off: a debugger may not see through it. */
    if (CLIDR & 1) {
        ICIALLU = 0;
        __asm__ volatile("dsb\n isb" ::: "memory");
        CCR |= CCR_INSTRUCTION_CACHE;
    }
#endif
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
    CPACR |= 0xFu << 20;
    /* Cancels the last program's lazy save. A new context rounds to nearest, and keeps subnormals. */
    FPCCR = (FPCCR & ~1u) | 3u << 30;
    FPDSCR = 0;
#endif
#if defined(__ARM_FEATURE_MVE)
    CCR |= CCR_LOW_OVERHEAD_BRANCHES;
#endif
    __asm__ volatile("dsb\n isb" ::: "memory");
    td_boot();
}

__attribute__((section(".boot"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*faults[5])(void), (*unused[8])(void), (*systick)(void);
} vectors = {
    .stack = td_stack_end,
    .reset = td_reset,
    .faults = {td_agent_fault, td_agent_fault, td_agent_fault, td_agent_fault, td_agent_fault},
    .systick = on_systick,
};
