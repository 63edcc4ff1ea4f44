#include "td_core_setup.h"

#if defined(__GNUC__) && defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M' && __ARM_ARCH_ISA_THUMB >= 2

#define TD_SYSTEM(address) (*(volatile uint32_t *)(address))
#define TD_DWT_CTRL TD_SYSTEM(0xE0001000)
#define TD_DWT_CYCCNT TD_SYSTEM(0xE0001004)
#define TD_DWT_LAR TD_SYSTEM(0xE0001FB0)
#define TD_DEMCR TD_SYSTEM(0xE000EDFC)
#define TD_MPU_TYPE TD_SYSTEM(0xE000ED90)
#define TD_MPU_CTRL TD_SYSTEM(0xE000ED94)
#define TD_MPU_RNR TD_SYSTEM(0xE000ED98)
#define TD_MPU_RBAR TD_SYSTEM(0xE000ED9C)
#define TD_MPU_RASR_OR_RLAR TD_SYSTEM(0xE000EDA0)
#define TD_MPU_MAIR0 TD_SYSTEM(0xE000EDC0)

static bool core_is_privileged(void)
{
    uint32_t control, exception;
    __asm__ volatile("mrs %0, control\n mrs %1, ipsr" : "=r"(control), "=r"(exception));
    return exception || !(control & 1);
}

bool td_start_cycle_counter(void)
{
    if (!core_is_privileged()) return false;
    TD_DEMCR |= 1u << 24;    /* TRCENA */
    TD_DWT_LAR = 0xC5ACCE55; /* a Cortex-M7 ignores writes until it has this key */
    TD_DWT_CTRL |= 1;        /* CYCCNTENA */
    uint32_t before = TD_DWT_CYCCNT;
    __asm__ volatile("dsb\n isb" ::: "memory");
    return TD_DWT_CYCCNT != before;
}

/* By the default memory map. An STM32's SDRAM, at 0xC0000000, is the usual case. */
static bool is_device_memory(uintptr_t address)
{
    return address - 0x40000000 < 0x20000000 || address - 0xA0000000 < 0x40000000;
}

/* Read and written by all, never executed, write-back and not shared. */
static void map_normal_memory(uint32_t region, uintptr_t first, uintptr_t last)
{
    TD_MPU_RNR = region;
#if __ARM_ARCH >= 8
    TD_MPU_MAIR0 = 0xFF;
    TD_MPU_RBAR = (first & ~31u) | 3;
    TD_MPU_RASR_OR_RLAR = (last & ~31u) | 1;
#else
    uint32_t bits = 5; /* a region is a power of two in size, and aligned to that */
    while (first >> bits != last >> bits) bits++;
    TD_MPU_RBAR = first >> bits << bits;
    TD_MPU_RASR_OR_RLAR = 1u << 28 | 3u << 24 | 1u << 19 | 3u << 16 | (bits - 1) << 1 | 1;
#endif
}

void td_allow_unaligned_access(const td_port *port)
{
    uintptr_t ram = (uintptr_t)port->ram, ram_last = ram + port->ram_bytes - 1;
    uintptr_t arena = (uintptr_t)port->arena, arena_last = arena + port->arena_bytes - 1;
    bool map_ram = is_device_memory(ram), map_arena = port->arena_bytes && is_device_memory(arena);
    if (!(map_ram || map_arena) || !core_is_privileged()) return;
    uint32_t regions = TD_MPU_TYPE >> 8 & 0xFF;
    if (regions < 2 || TD_MPU_CTRL & 1) return;
    while (regions--) {
        TD_MPU_RNR = regions;
        TD_MPU_RASR_OR_RLAR = 0;
    }
    /* On Armv8-M two regions must not share a block of 32 bytes. */
    if (map_ram && map_arena && ram / 32 <= arena_last / 32 && arena / 32 <= ram_last / 32) {
        map_normal_memory(0, ram < arena ? ram : arena, ram_last > arena_last ? ram_last : arena_last);
    } else {
        if (map_ram) map_normal_memory(0, ram, ram_last);
        if (map_arena) map_normal_memory(1, arena, arena_last);
    }
    __asm__ volatile("dsb" ::: "memory");
    TD_MPU_CTRL = 7; /* on, in fault handlers too, with the default map for all other addresses */
    __asm__ volatile("dsb\n isb" ::: "memory");
}

#else

bool td_start_cycle_counter(void)
{
    return false;
}

void td_allow_unaligned_access(const td_port *port)
{
    (void)port;
}

#endif
