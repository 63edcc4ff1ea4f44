/* A CUSTOM kernel whose loop has a 32-bit instruction across the end of one of QEMU's pages. */
#include "td_board.h"

static bool crossing(const td_call *call)
{
    uint32_t turns = 1000;
    (void)call;
    __asm__ volatile("b 1f\n .balign 1024\n .space 1020\n"
                     "1: nop.n\n subs.w %0, %0, #1\n bne 1b"
                     : "+l"(turns)
                     :
                     : "cc");
    return true;
}

void td_configure(td_port *port)
{
    static const td_custom_kernel kernels[] = {{"test", "crossing", crossing}};
    port->custom_kernels = kernels;
    port->custom_kernel_count = 1;
}
