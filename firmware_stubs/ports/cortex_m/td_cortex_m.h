/* What every Cortex-M board does alike. Interrupts stay masked: they only end a sleep. */
#ifndef TD_CORTEX_M_H
#define TD_CORTEX_M_H

#include "td_bare_metal.h"

void td_cortex_m_reset(void);

static inline uint32_t td_cortex_m_part_number(void)
{
    return TD_REGISTER(0xE000ED00) >> 4 & 0xFFF; /* CPUID */
}

static inline void td_enable_interrupt(uint32_t number)
{
    TD_REGISTER(0xE000E100 + number / 32 * 4) = 1u << number % 32; /* NVIC_ISER */
}

static inline void td_clear_interrupt(uint32_t number)
{
    TD_REGISTER(0xE000E280 + number / 32 * 4) = 1u << number % 32; /* NVIC_ICPR */
}

static inline void td_sleep(void)
{
    __asm__ volatile("dsb\n wfi");
}

#endif
