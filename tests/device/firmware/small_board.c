/* Makes `host` a small board: 16 KiB of RAM, short frames, a UART that overruns, and a flash that has uneven
 * sectors and crashes the firmware if a unit is written without an erase. */
#include <stdlib.h>
#include <string.h>

#include "td_board.h"

#define UNIT 32
#define FLASH_BYTES (512 * 1024)
#define FIFO_BYTES 16

static uint8_t flash[FLASH_BYTES] __attribute__((aligned(TD_ALIGNMENT)));
static bool erased[FLASH_BYTES / UNIT];

static uint32_t erase(uint32_t offset)
{
    uint32_t size = offset < 65536 ? 16384 : 65536;
    if (offset % size) abort();
    memset(flash + offset, 0xFF, size);
    memset(erased + offset / UNIT, true, size / UNIT);
    return size;
}

static bool program(uint32_t offset, const uint8_t *data, uint32_t size)
{
    if (offset % UNIT || size % UNIT) abort();
    for (uint32_t unit = offset / UNIT; unit < (offset + size) / UNIT; unit++) {
        if (!erased[unit]) abort();
        erased[unit] = false;
    }
    memcpy(flash + offset, data, size);
    return true;
}

static td_port plain;
static uint8_t fifo[FIFO_BYTES];
static size_t fifo_size;

static size_t read_fifo(uint8_t *data, size_t capacity)
{
    size_t size = fifo_size;
    if (!size) return plain.read(data, capacity < FIFO_BYTES ? capacity : FIFO_BYTES);
    memcpy(data, fifo, size);
    fifo_size = 0;
    return size;
}

/* What arrives while the firmware is sending, and does not fit in the FIFO, is lost. */
static void write_and_overrun(const uint8_t *data, size_t size)
{
    uint8_t lost[64];
    fifo_size += plain.read(fifo + fifo_size, FIFO_BYTES - fifo_size);
    while (fifo_size == FIFO_BYTES && plain.read(lost, sizeof lost)) continue;
    plain.write(data, size);
}

void td_configure(td_port *port)
{
    plain = *port;
    port->read = read_fifo;
    port->write = write_and_overrun;
    port->receive_buffer_bytes = FIFO_BYTES;
    port->frame_bytes = 300;
    port->ram_bytes = 16384;
    port->level = "8k";
    port->flash = (td_flash){flash, FLASH_BYTES, UNIT, erase, program};
}
