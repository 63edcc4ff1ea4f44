/* The link on Zephyr's console UART. Flash it once, and then try any model on the board:
 *
 *     tosa-deploy compare kws.tflite --device /dev/ttyACM0
 */
#include <zephyr/device.h>
#include <zephyr/drivers/uart.h>
#include <zephyr/kernel.h>

#include "tosa_deploy.h"

#define RAM_BYTES (64 * 1024) /* for the program and the arena: give it all that the board can spare */
#define RECEIVE_BYTES 4352    /* two frames, so that the host keeps the line full */

static const struct device *const uart = DEVICE_DT_GET(DT_CHOSEN(zephyr_console));
static uint8_t ram[RAM_BYTES];

K_MSGQ_DEFINE(received, 1, RECEIVE_BYTES, 1);
K_SEM_DEFINE(arrival, 0, 1);

static void on_interrupt(const struct device *device, void *user_data)
{
    ARG_UNUSED(user_data);
    uart_irq_update(device);
    if (uart_irq_rx_ready(device) <= 0) return;
    for (uint8_t byte; uart_fifo_read(device, &byte, 1) == 1;) (void)k_msgq_put(&received, &byte, K_NO_WAIT);
    k_sem_give(&arrival);
}

static size_t receive(uint8_t *data, size_t capacity)
{
    size_t size = 0;
    while (size < capacity && k_msgq_get(&received, &data[size], K_NO_WAIT) == 0) size++;
    return size;
}

static void transmit(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++) uart_poll_out(uart, data[i]);
}

/* Zephyr's cycles are its timer's, which need not be the core's: an nRF52 has 32,768 in a second. */
static uint32_t nanoseconds(void)
{
    static uint64_t cycles;
    cycles += (uint32_t)(k_cycle_get_32() - (uint32_t)cycles);
    return (uint32_t)k_cyc_to_ns_floor64(cycles);
}

static const td_port port = {
    .read = receive,
    .write = transmit,
    .ticks = nanoseconds,
    .ticks_per_second = 1000000000,
    .ram = ram,
    .ram_bytes = sizeof ram,
    .board = CONFIG_BOARD,
    .tick_unit = TD_TICKS_NANOSECONDS,
    .receive_buffer_bytes = RECEIVE_BYTES,
};

int main(void)
{
    if (!device_is_ready(uart) || uart_irq_callback_user_data_set(uart, on_interrupt, NULL) < 0) {
        printk("tosa-deploy needs a console UART that has interrupts\n");
        return 0;
    }
    if (!td_link_init(&port)) {
        printk("tosa-deploy needs a larger RAM_BYTES\n");
        return 0;
    }
    uart_irq_rx_enable(uart);
    for (;;) {
        td_link_poll();
        (void)k_sem_take(&arrival, K_FOREVER);
    }
}
