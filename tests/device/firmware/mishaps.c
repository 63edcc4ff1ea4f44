/* CUSTOM kernels of the domain "test" that do what goes wrong on real boards. Each copies its int32 input,
 * and misbehaves only if that is not 0. */
#include "td_board.h"

static uint32_t pass_on(const td_call *call)
{
    return *(uint32_t *)td_custom_output(call, 0).data = *(const uint32_t *)td_custom_input(call, 0).data;
}

__attribute__((noinline)) static bool crash(const td_call *call)
{
    if (pass_on(call)) __builtin_trap();
    return true;
}

/* Loads a word from that many bytes past an aligned address. */
static bool misalign(const td_call *call)
{
    static uint32_t words[2];
    (void)*(volatile uint32_t *)((uintptr_t)words + pass_on(call) % 4);
    return true;
}

static bool reset(const td_call *call)
{
    if (!pass_on(call)) return true;
    if (td_board.reset) td_board.reset();
    for (;;) TD_REGISTER(0xE000ED0C) = 0x05FA0004; /* as a watchdog would, behind the agent's back */
}

static bool print(const td_call *call)
{
    if (pass_on(call)) td_board_print("temperature: 21 \xC2\xB0" "C\r\n");
    return true;
}

static bool fail(const td_call *call)
{
    return !pass_on(call);
}

static bool spin(uint32_t milliseconds, bool keep_alive)
{
    for (; milliseconds; milliseconds--) {
        uint32_t start = td_board.ticks();
        while (td_board.ticks() - start < td_board.ticks_per_second / 1000) continue;
        if (keep_alive && !td_link_keep_alive()) return false;
    }
    return true;
}

static bool work(const td_call *call)
{
    return spin(pass_on(call), true);
}

static bool hang(const td_call *call)
{
    return spin(pass_on(call), false);
}

/* Two instructions for each turn. */
static inline void loop(uint32_t turns)
{
#if defined(__arm__)
    __asm__ volatile(".syntax unified\n 1: subs %0, #1\n bne 1b" : "+l"(turns) : : "cc");
#elif defined(__riscv)
    __asm__ volatile("1: addi %0, %0, -1\n bnez %0, 1b" : "+r"(turns));
#endif
    (void)turns;
}

static bool burn(const td_call *call)
{
    if (pass_on(call)) loop(pass_on(call));
    return true;
}

/* A turn for each unit of its input, with a keep-alive after every thousand. */
static bool count(const td_call *call)
{
    for (uint32_t left = pass_on(call); left >= 1000; left -= 1000) {
        loop(1000);
        if (!td_link_keep_alive()) return false;
    }
    return true;
}

void td_configure(td_port *port)
{
    static const td_custom_kernel kernels[] = {
        {"test", "crash", crash}, {"test", "reset", reset}, {"test", "print", print},
        {"test", "fail", fail},   {"test", "work", work},   {"test", "hang", hang},
        {"test", "count", count}, {"test", "burn", burn},   {"test", "misalign", misalign},
    };
    port->custom_kernels = kernels;
    port->custom_kernel_count = sizeof kernels / sizeof *kernels;
    td_board_print("\x01\xFF" "bootloader 1.2 starting\r\n");
}
