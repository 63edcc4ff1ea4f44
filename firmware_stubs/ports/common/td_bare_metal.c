/* Start-up, and the four functions that a C compiler expects even with no C library.
 * Built with -fno-builtin, or their loops would become calls to themselves. */
#include "td_bare_metal.h"

extern uint8_t td_data_image[], td_data_start[], td_data_end[], td_bss_start[], td_bss_end[];
extern uint8_t td_ram_start[], td_ram_end[];

#if defined(__ARM_FEATURE_UNALIGNED)
#define ALIGNMENT 1
#else
#define ALIGNMENT 4
#endif

typedef uint32_t __attribute__((may_alias, aligned(ALIGNMENT))) word;

/* Goes upwards, which memmove relies on. */
void *memcpy(void *destination, const void *source, size_t size)
{
    uint8_t *to = destination;
    const uint8_t *from = source;
    if (((uintptr_t)to | (uintptr_t)from) % ALIGNMENT == 0) {
        for (; size >= 16; size -= 16, to += 16, from += 16) {
            ((word *)to)[0] = ((const word *)from)[0];
            ((word *)to)[1] = ((const word *)from)[1];
            ((word *)to)[2] = ((const word *)from)[2];
            ((word *)to)[3] = ((const word *)from)[3];
        }
        for (; size >= 4; size -= 4, to += 4, from += 4) *(word *)to = *(const word *)from;
    }
    while (size--) *to++ = *from++;
    return destination;
}

void *memmove(void *destination, const void *source, size_t size)
{
    uint8_t *to = destination;
    const uint8_t *from = source;
    if ((uintptr_t)to - (uintptr_t)from >= size) return memcpy(to, from, size);
    if (to != from)
        while (size--) to[size] = from[size];
    return destination;
}

void *memset(void *destination, int value, size_t size)
{
    uint8_t *to = destination;
    if ((uintptr_t)to % ALIGNMENT == 0) {
        uint32_t pattern = (uint8_t)value * 0x01010101u;
        for (; size >= 16; size -= 16, to += 16)
            ((word *)to)[0] = ((word *)to)[1] = ((word *)to)[2] = ((word *)to)[3] = pattern;
        for (; size >= 4; size -= 4, to += 4) *(word *)to = pattern;
    }
    while (size--) *to++ = (uint8_t)value;
    return destination;
}

int memcmp(const void *left, const void *right, size_t size)
{
    for (const uint8_t *a = left, *b = right; size--; a++, b++)
        if (*a != *b) return *a - *b;
    return 0;
}

static uint32_t span(const uint8_t *start, const uint8_t *end)
{
    return (uint32_t)((uintptr_t)end - (uintptr_t)start);
}

void td_boot(void)
{
    memcpy(td_data_start, td_data_image, span(td_data_start, td_data_end));
    memset(td_bss_start, 0, span(td_bss_start, td_bss_end));
    td_board.ram = td_ram_start;
    td_board.ram_bytes = span(td_ram_start, td_ram_end);
    td_board.stack = td_stack_start;
    td_board.stack_bytes = span(td_stack_start, td_stack_end);
    td_board_start();
}
