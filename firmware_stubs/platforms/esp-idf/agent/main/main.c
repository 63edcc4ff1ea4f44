/* The link on ESP-IDF's console port. Flash it once, and then try any model on the board:
 *
 *     tosa-deploy compare kws.tflite --device /dev/ttyUSB0
 */
#include "esp_cpu.h"
#include "esp_err.h"
#include "esp_heap_caps.h"
#include "freertos/FreeRTOS.h"
#include "sdkconfig.h"
#include "tosa_deploy.h"

#define RECEIVE_BYTES 4352      /* two frames, so that the host keeps the line full */
#define SPARE_HEAP (16 * 1024) /* the rest of the largest free block holds the program and the arena */

#if defined(CONFIG_ESP_CONSOLE_USB_SERIAL_JTAG)
#include "driver/usb_serial_jtag.h"

#define SEND_BYTES 512

static void open_line(void)
{
    usb_serial_jtag_driver_config_t config = {.tx_buffer_size = 2 * SEND_BYTES,
                                              .rx_buffer_size = RECEIVE_BYTES};
    ESP_ERROR_CHECK(usb_serial_jtag_driver_install(&config));
}

static int read_line(uint8_t *data, size_t capacity, TickType_t wait)
{
    return usb_serial_jtag_read_bytes(data, capacity, wait);
}

/* The driver takes a piece whole or not at all, and none while no host is reading. */
static void transmit(const uint8_t *data, size_t size)
{
    for (size_t done = 0; done < size; done += SEND_BYTES) {
        size_t piece = size - done < SEND_BYTES ? size - done : SEND_BYTES;
        if (usb_serial_jtag_write_bytes(data + done, piece, pdMS_TO_TICKS(1000)) <= 0) return;
    }
}

#elif defined(CONFIG_ESP_CONSOLE_UART)
#include "driver/uart.h"

/* The console has set the pins and the baud rate. */
static void open_line(void)
{
    ESP_ERROR_CHECK(uart_driver_install(CONFIG_ESP_CONSOLE_UART_NUM, RECEIVE_BYTES, 0, 0, NULL, 0));
}

static int read_line(uint8_t *data, size_t capacity, TickType_t wait)
{
    return uart_read_bytes(CONFIG_ESP_CONSOLE_UART_NUM, data, capacity, wait);
}

static void transmit(const uint8_t *data, size_t size)
{
    uart_write_bytes(CONFIG_ESP_CONSOLE_UART_NUM, data, size);
}

#else
#error "the agent needs the console on a UART or on USB Serial/JTAG: choose one in idf.py menuconfig"
#endif

/* The byte that ended a wait. */
static uint8_t first_byte;
static bool has_first_byte;

static size_t receive(uint8_t *data, size_t capacity)
{
    if (has_first_byte && capacity) {
        has_first_byte = false;
        *data = first_byte;
        return 1;
    }
    int size = read_line(data, capacity, 0);
    return size > 0 ? (size_t)size : 0;
}

/* Each core has its own counter, and the main task stays on one. */
static uint32_t cycles(void)
{
    return (uint32_t)esp_cpu_get_cycle_count();
}

static td_port port = {
    .read = receive,
    .write = transmit,
    .ticks = cycles,
    .ticks_per_second = CONFIG_ESP_DEFAULT_CPU_FREQ_MHZ * 1000000u,
    .board = CONFIG_IDF_TARGET,
    .receive_buffer_bytes = RECEIVE_BYTES,
};

void app_main(void)
{
    open_line();
    size_t largest = heap_caps_get_largest_free_block(MALLOC_CAP_DEFAULT);
    port.ram_bytes = largest > SPARE_HEAP ? largest - SPARE_HEAP : 0;
    port.ram = heap_caps_malloc(port.ram_bytes, MALLOC_CAP_DEFAULT);
    ESP_ERROR_CHECK(port.ram && td_link_init(&port) ? ESP_OK : ESP_ERR_NO_MEM);
    for (;;) {
        td_link_poll();
        has_first_byte = read_line(&first_byte, 1, portMAX_DELAY) == 1;
    }
}
