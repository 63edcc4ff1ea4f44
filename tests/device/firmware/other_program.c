/* What a board was doing before a debugger came: it leaves on everything that could trip an agent up.
 * It prints "up" at each boot, then sleeps between SysTick interrupts, unprivileged and on the process stack. */
#include "td_cortex_m.h"

static void on_systick(void)
{
}

static void (*const vectors[16])(void) __attribute__((aligned(1024))) = {[15] = on_systick};

int main(void)
{
    static uint64_t process_stack[64];
    td_board_print("up\n");
    TD_REGISTER(0xE000ED08) = (uintptr_t)vectors;
    TD_REGISTER(0xE000E180) = TD_REGISTER(0xE000E184) = ~0u; /* the UART's interrupt has no vector */
    TD_REGISTER(0xE000E014) = 100000;
    TD_REGISTER(0xE000E010) = 7;
    TD_REGISTER(0xE000ED14) |= 3 << 3; /* trap unaligned accesses and division by zero */
#if defined(__ARM_FP)
    TD_REGISTER(0xE000EF3C) = 1 << 24 | 3 << 22; /* flush to zero, and round towards zero */
#endif
#if __ARM_ARCH >= 8
    __asm__ volatile("msr msplim, %0" : : "r"(td_stack_start));
#endif
    __asm__ volatile("msr psp, %0\n cpsie i" : : "r"(process_stack + 64));
#if defined(STAYS_AWAKE_AND_PRIVILEGED)
    __asm__ volatile("msr control, %0\n isb\n 1: b 1b" : : "r"(2));
#else
    __asm__ volatile("msr control, %0\n isb\n 1: wfi\n b 1b" : : "r"(3));
#endif
    return 0;
}
