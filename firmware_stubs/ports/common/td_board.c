#include "td_board.h"

int main(void);

void (*td_board_fault_handler)(uintptr_t pc, uint32_t cause);

void td_board_print(const char *text)
{
    for (; *text; text++) td_board.write((const uint8_t *)text, 1);
}

void td_board_print_hex(uint32_t value)
{
    for (int shift = 28; shift >= 0; shift -= 4)
        td_board.write((const uint8_t *)&"0123456789abcdef"[value >> shift & 15], 1);
}

void td_board_reserve_arena(uint32_t bytes)
{
    uint32_t frame_bytes = td_board.frame_bytes ? td_board.frame_bytes : TD_DEFAULT_FRAME_BYTES;
    uint32_t spare = td_board.ram_bytes - frame_bytes - 2 * TD_ALIGNMENT;
    td_board.arena_bytes = bytes < spare ? bytes : spare;
    td_board.ram_bytes -= td_board.arena_bytes;
    td_board.ram_bytes -= ((uintptr_t)td_board.ram + td_board.ram_bytes) % TD_ALIGNMENT;
    td_board.arena = (uint8_t *)td_board.ram + td_board.ram_bytes;
}

static void halt(const char *reason, uint32_t value)
{
    td_board_print(reason);
    td_board_print_hex(value);
    td_board_print("\n");
    for (uint8_t ignored;;)
        if (!td_board.read(&ignored, 1)) td_board_wait();
}

void td_board_start(void)
{
    td_board_init();
    halt("\ntosa-deploy: main returned 0x", (uint32_t)main());
}

/* Only assembly calls it, which link-time optimization does not see. */
__attribute__((used)) void td_board_fault(uintptr_t pc, uint32_t cause)
{
    if (td_board_fault_handler) td_board_fault_handler(pc, cause);
    halt("\ntosa-deploy: fault at PC 0x", (uint32_t)pc);
}
