/* What the boards that come with tosa-deploy share. A port of your own needs none of this. */
#ifndef TD_BOARD_H
#define TD_BOARD_H

#include "td_link.h"

#define TD_REGISTER(address) (*(volatile uint32_t *)(address))

/* An emulator has no true rate. This one is low enough for keep-alives to be on time on a busy host. */
#define TD_EMULATED_TICKS_PER_SECOND 4000000

/* ---- Each board gives these. It is ready before `main` is called. ---- */

extern td_port td_board;

void td_board_init(void);
/* Sleeps until a byte may have arrived. */
void td_board_wait(void);

/* ---- td_board.c ---- */

/* Text for the device log, or a standalone image's output. */
void td_board_print(const char *text);
void td_board_print_hex(uint32_t value);

/* Takes an arena of exactly this size from the end of the link's RAM, or as much as can be spared. */
void td_board_reserve_arena(uint32_t bytes);

/* Runs `main`, then prints its result. Never returns. */
void td_board_start(void);
/* Prints a fault, and hands it to the link if there is one. Never returns. */
void td_board_fault(uintptr_t pc, uint32_t cause);
extern void (*td_board_fault_handler)(uintptr_t pc, uint32_t cause);

/* ---- For the build ---- */

/* Written by `firmware build`: sets the arena and the linked-in program. */
void td_apply_build_options(td_port *port);
/* An extra source may define this, to add CUSTOM kernels, back ends or anything else to the port. */
void td_configure(td_port *port);

#endif
