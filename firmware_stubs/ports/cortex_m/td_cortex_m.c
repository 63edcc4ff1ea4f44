#include "td_cortex_m.h"

#define AIRCR TD_REGISTER(0xE000ED0C)
#define CCR TD_REGISTER(0xE000ED14)
#define CPACR TD_REGISTER(0xE000ED88)

#define AIRCR_RESET_REQUEST 0x05FA0004
#define CCR_TRAP_UNALIGNED (1u << 3)
#define CCR_LOW_OVERHEAD_BRANCHES (1u << 19)
#define CPACR_FPU_AND_HELIUM (0xFu << 20)

void td_reset(void)
{
    __asm__ volatile("cpsid i");
#if __ARM_ARCH == 6
    CCR |= CCR_TRAP_UNALIGNED; /* as Armv6-M always does, should a later core run this code */
#else
    CPACR |= CPACR_FPU_AND_HELIUM;
#endif
#if defined(__ARM_FEATURE_MVE) || defined(__ARM_ARCH_8_1M_MAIN__)
    CCR |= CCR_LOW_OVERHEAD_BRANCHES;
#endif
    __asm__ volatile("dsb\n isb" ::: "memory");
    td_boot();
}

void td_cortex_m_reset(void)
{
    AIRCR = AIRCR_RESET_REQUEST;
    for (;;) td_sleep();
}

/* Takes the PC from the exception frame, unless the stack has overflowed, then starts a fresh stack.
 * It is file-scope assembly, so that no flag can put code in front of it. */
void td_hard_fault(void);
__asm__(".pushsection .text.td_hard_fault, \"ax\", %progbits\n"
        ".syntax unified\n"
        ".thumb\n"
        ".balign 4\n"
        ".global td_hard_fault\n"
        ".thumb_func\n"
        "td_hard_fault:\n"
        "mov r2, sp\n"
        "ldr r1, =td_stack_start\n"
        "movs r0, #0\n"
        "cmp r2, r1\n"
        "blo 1f\n"
        "ldr r0, [r2, #24]\n"
        "1: ldr r1, =td_stack_end\n"
        "mov sp, r1\n"
        "ldr r1, =0xE000ED28\n" /* CFSR */
        "ldr r1, [r1]\n"
        "bl td_board_fault\n"
        ".ltorg\n"
        ".popsection");

/* With interrupts masked, every fault becomes a hard fault. */
__attribute__((section(".boot"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {td_stack_end, td_reset, td_hard_fault, td_hard_fault};
