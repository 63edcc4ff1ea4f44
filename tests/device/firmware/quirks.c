/* Makes `host` a board with no receive buffer, mishaps.c's kernels, and the quirk that $QUIRK names. */
#define _DEFAULT_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define td_configure add_mishaps
#include "mishaps.c"
#undef td_configure

#define PAGE 4096
#define PAGES 64

/* ---- An LPC55's flash: reading a page that is erased is a fault ---- */

static uint8_t *flash;
static bool programmed[PAGES];

static uint32_t erase(uint32_t offset)
{
    programmed[offset / PAGE] = false;
    return mprotect(flash + offset, PAGE, PROT_NONE) ? 0 : PAGE;
}

static bool program(uint32_t offset, const uint8_t *data, uint32_t size)
{
    for (uint32_t at = offset; at < offset + size; at += PAGE) {
        if (programmed[at / PAGE]) abort();
        programmed[at / PAGE] = true;
    }
    return !mprotect(flash + offset, size, PROT_READ | PROT_WRITE) && memcpy(flash + offset, data, size);
}

static bool is_programmed(uint32_t offset, uint32_t size)
{
    for (uint32_t page = offset / PAGE; page <= (offset + size - 1) / PAGE; page++)
        if (!programmed[page]) return false;
    return true;
}

/* ---- An RTOS, which looks at the low end of a task's stack whenever the task yields ---- */

static td_port plain;
static uint8_t canary[20];

static size_t read_and_check(uint8_t *data, size_t capacity)
{
    if (memcmp(plain.stack, canary, sizeof canary)) abort();
    return plain.read(data, capacity);
}

static uint32_t stopped(void)
{
    return 0;
}

void td_configure(td_port *port)
{
    const char *quirk = getenv("QUIRK");
    add_mishaps(port);
    plain = *port;
    port->receive_buffer_bytes = 0;
    if (!strcmp(quirk, "stopped counter")) {
        port->ticks = stopped;
        port->tick_unit = TD_TICKS_CYCLES;
    } else if (!strcmp(quirk, "lpc55")) {
        flash = mmap(NULL, PAGES * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        port->flash = (td_flash){flash, PAGES * PAGE, PAGE, erase, program};
        port->flash_is_programmed = is_programmed;
        port->frame_bytes = PAGE + 32;
        port->ram_bytes = 16384;
    } else if (!strcmp(quirk, "freertos") || !strcmp(quirk, "zephyr")) {
        memset(canary, *quirk == 'f' ? 0xA5 : 0xF0, sizeof canary);
        memcpy(port->stack, canary, sizeof canary);
        port->read = read_and_check;
    }
}
