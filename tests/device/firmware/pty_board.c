/* What a user writes for the template port: here the UART is standard input, a terminal. */
#define _POSIX_C_SOURCE 200809L

#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void td_serve(void);

size_t board_read(uint8_t *data, size_t capacity)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    ssize_t size = poll(&input, 1, 1) > 0 ? read(STDIN_FILENO, data, capacity) : 0;
    if (size < 0) exit(0);
    return (size_t)size;
}

void board_write(const uint8_t *data, size_t size)
{
    if (write(STDIN_FILENO, data, size) < 0) exit(0);
}

uint32_t board_ticks(void)
{
    return (uint32_t)clock();
}

int main(void)
{
    td_serve();
    return 1;
}
