#define uart_irq_callback_user_data_set(device, callback, user_data) (console.interrupt = (callback), 0)
#define uart_irq_rx_enable(device) (console.is_enabled = 1)
#define uart_irq_update(device) (void)(device)
#define uart_irq_rx_ready(device) 1
#define uart_fifo_read(device, data, size) line_read(data, size, 0)
#define uart_poll_out(device, byte) line_write(&(byte), 1)
