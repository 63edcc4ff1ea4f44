/* Callbacks that take a context, as a port whose functions pass it on. */
#include "td_session.h"

static td_port adapted_port;
static td_callbacks user;

static size_t pass_read(uint8_t *data, size_t capacity)
{
    return user.read(user.context, data, capacity);
}

static void pass_write(const uint8_t *data, size_t size)
{
    user.write(user.context, data, size);
}

static uint32_t pass_ticks(void)
{
    return user.ticks(user.context);
}

static void pass_reset(void)
{
    user.reset(user.context);
}

static uint32_t pass_flash_erase(uint32_t offset)
{
    return user.flash_erase(user.context, offset);
}

static bool pass_flash_write(uint32_t offset, const uint8_t *data, uint32_t size)
{
    return user.flash_write(user.context, offset, data, size);
}

static bool pass_flash_is_programmed(uint32_t offset, uint32_t size)
{
    return user.flash_is_programmed(user.context, offset, size);
}

bool td_link_init_with(const td_port *port, const td_callbacks *callbacks)
{
    adapted_port = *port;
    user = *callbacks;
    if (user.read) adapted_port.read = pass_read;
    if (user.write) adapted_port.write = pass_write;
    if (user.ticks) adapted_port.ticks = pass_ticks;
    if (user.reset) adapted_port.reset = pass_reset;
    if (user.flash_erase) adapted_port.flash.erase = pass_flash_erase;
    if (user.flash_write) adapted_port.flash.write = pass_flash_write;
    if (user.flash_is_programmed) adapted_port.flash_is_programmed = pass_flash_is_programmed;
    if (!td_link_init(&adapted_port)) return false;
    td_device.context = user.context;
    return true;
}

void *td_link_context(void)
{
    return td_device.context;
}
