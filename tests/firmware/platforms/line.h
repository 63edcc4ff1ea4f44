/* What the stand-ins for the platforms share: standard input, a terminal, is the serial line. */
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Waits for ever if `milliseconds` is -1. */
static inline int line_read(void *data, size_t capacity, int milliseconds)
{
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    ssize_t size = poll(&input, 1, milliseconds) > 0 ? read(STDIN_FILENO, data, capacity) : 0;
    if (size < 0) exit(0);
    return (int)size;
}

static inline int line_write(const void *data, size_t size)
{
    if (write(STDIN_FILENO, data, size) < 0) exit(0);
    return (int)size;
}

static inline uint64_t line_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}
