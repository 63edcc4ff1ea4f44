/* Every ESP-IDF header that the agent includes. */
#pragma once
#include "line.h"

#define CONFIG_IDF_TARGET "esp-idf"
#define CONFIG_ESP_DEFAULT_CPU_FREQ_MHZ 160
#define ESP_OK 0
#define ESP_ERR_NO_MEM 0x101
#define ESP_ERROR_CHECK(status) ((status) ? abort() : (void)0)
#define esp_cpu_get_cycle_count() (line_microseconds() * 160)
#define heap_caps_get_largest_free_block(capabilities) 110000
#define heap_caps_malloc(size, capabilities) malloc(size)

typedef int TickType_t;
#define portMAX_DELAY (-1)
#define pdMS_TO_TICKS(milliseconds) (milliseconds)

#define uart_driver_install(...) ESP_OK
#define uart_read_bytes(uart, data, size, wait) line_read(data, size, wait)
#define uart_write_bytes(uart, data, size) line_write(data, size)

typedef struct {
    uint32_t tx_buffer_size, rx_buffer_size;
} usb_serial_jtag_driver_config_t;
__attribute__((unused)) static uint32_t usb_room;
#define usb_serial_jtag_driver_install(config) (usb_room = (config)->tx_buffer_size, ESP_OK)
#define usb_serial_jtag_read_bytes line_read
#define usb_serial_jtag_write_bytes(data, size, wait) ((size) <= usb_room ? line_write(data, size) : 0)

void app_main(void);

int main(void)
{
    app_main();
}
