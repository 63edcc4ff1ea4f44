/* Joins the sessions to the commands. */
#include "td_commands.h"
#include "td_core_setup.h"
#include "td_session.h"

static bool fits_frame(uint32_t flash_unit, uint32_t frame_bytes)
{
    uint32_t room = frame_bytes - TD_REQUEST_HEADER - TD_ADDRESS_BYTES - TD_CRC_BYTES;
    return flash_unit && !(flash_unit & (flash_unit - 1)) && flash_unit <= room;
}

bool td_link_init(const td_port *port)
{
    uint32_t frame_bytes = port->frame_bytes ? port->frame_bytes : TD_DEFAULT_FRAME_BYTES;
    uint32_t padding = (uint32_t)(-(uintptr_t)port->ram % TD_ALIGNMENT);
    if (frame_bytes < TD_MIN_FRAME_BYTES || port->ram_bytes < padding + frame_bytes) return false;
    if (port->flash.bytes && !fits_frame(port->flash.write_bytes, frame_bytes)) return false;
    td_allow_unaligned_access(port);
    td_device.port = port;
    td_device.context = NULL;
    td_device.default_backend = &td_program_backend;
    td_device.ram = (uint8_t *)port->ram + padding;
    td_device.ram_bytes = (port->ram_bytes - padding - frame_bytes) / TD_ALIGNMENT * TD_ALIGNMENT;
    td_open_sessions(td_device.ram + td_device.ram_bytes, frame_bytes);
    td_forget_model();
    return true;
}

void td_link_poll(void)
{
    td_serve_sessions(td_run_command, td_forget_model);
}
