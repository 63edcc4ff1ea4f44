/* An arena at 0xC0000000, as in an STM32's SDRAM. QEMU allows unaligned accesses to any memory, so this works
 * out the arena's type by the architecture's rules, says it, and turns on the trap if it is a device's. */
#include "td_board.h"

#define ARENA 0xC0000040u
#define ARENA_BYTES (3u << 20)

static bool is_normal(uint32_t address)
{
    bool normal = false;
    for (uint32_t region = 0; TD_REGISTER(0xE000ED94) & 1 && region < (TD_REGISTER(0xE000ED90) >> 8 & 255); region++) {
        TD_REGISTER(0xE000ED98) = region;
        uint32_t base = TD_REGISTER(0xE000ED9C) & ~31u, rest = TD_REGISTER(0xE000EDA0);
#if __ARM_ARCH >= 8
        uint32_t index = rest >> 1 & 7, attribute = TD_REGISTER(0xE000EDC0 + index / 4 * 4) >> index % 4 * 8;
        if (rest & 1 && base <= address && address <= (rest | 31)) normal = attribute & 0xF0;
#else
        uint32_t size = 2u << (rest >> 1 & 31), tex = rest >> 19 & 7, cacheable = rest >> 17 & 1;
        if (rest & 1 && base % size == 0 && address - base < size) normal = tex >= 4 || tex == 1 || (!tex && cacheable);
#endif
    }
    return normal;
}

static size_t (*plain_read)(uint8_t *data, size_t capacity);

static size_t first_read(uint8_t *data, size_t capacity)
{
    bool normal = is_normal(ARENA) && is_normal(ARENA + ARENA_BYTES - 1);
    td_board_print(normal ? "normal memory\n" : "device memory\n");
    if (!normal) TD_REGISTER(0xE000ED14) |= 1 << 3;
    td_board.read = plain_read;
    return plain_read(data, capacity);
}

void td_configure(td_port *port)
{
    plain_read = port->read;
    port->read = first_read;
    port->arena = (void *)ARENA;
    port->arena_bytes = ARENA_BYTES;
}
