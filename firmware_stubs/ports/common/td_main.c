/* The firmware that serves the link. A standalone image has its own `main` instead. */
#include "td_board.h"

__attribute__((weak)) void td_configure(td_port *port)
{
    (void)port;
}

int main(void)
{
    td_apply_build_options(&td_board);
    td_configure(&td_board);
    if (!td_link_init(&td_board)) return 1;
    td_board_fault_handler = td_link_fault;
    for (;;) {
        td_link_poll();
        td_board_wait();
    }
}
