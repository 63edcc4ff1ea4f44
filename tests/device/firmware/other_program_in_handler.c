/* A board that is in an interrupt handler when the debugger comes. It leaves once the word at RELEASE is set. */
#include "td_cortex_m.h"

#define RELEASE TD_REGISTER(0x20100000)

static void on_pendsv(void)
{
    td_board_print("up\n");
    while (!RELEASE) continue;
}

static void (*const vectors[16])(void) __attribute__((aligned(1024))) = {[14] = on_pendsv};

int main(void)
{
    TD_REGISTER(0xE000ED08) = (uintptr_t)vectors;
    TD_REGISTER(0xE000ED04) = 1 << 28;
    for (;;) __asm__ volatile("cpsie i");
}
