/* One thread, whose interrupt comes while it waits. The timer is an nRF52's. */
#include <stdio.h>

#include "../line.h"

#define ARG_UNUSED(name) (void)(name)
#define CONFIG_BOARD "zephyr"
#define K_NO_WAIT 0
#define K_FOREVER (-1)
#define printk printf
#define k_cycle_get_32() ((uint32_t)(line_microseconds() * 32768 / 1000000))
#define k_cyc_to_ns_floor64(cycles) ((cycles) * 1000000000 / 32768)

struct k_msgq {
    uint8_t *bytes;
    size_t capacity, first, count;
};
#define K_MSGQ_DEFINE(name, size, capacity, alignment) struct k_msgq name = {(uint8_t[capacity]){0}, capacity, 0, 0}

static inline int k_msgq_put(struct k_msgq *queue, const void *byte, int timeout)
{
    if (queue->count == queue->capacity || timeout) abort();
    queue->bytes[(queue->first + queue->count++) % queue->capacity] = *(const uint8_t *)byte;
    return 0;
}

static inline int k_msgq_get(struct k_msgq *queue, void *byte, int timeout)
{
    if (timeout) abort();
    if (!queue->count) return -1;
    *(uint8_t *)byte = queue->bytes[queue->first++ % queue->capacity];
    queue->count--;
    return 0;
}

#define K_SEM_DEFINE(name, initial, limit) int name = initial
#define k_sem_give(semaphore) (*(semaphore) = 1)

static inline int k_sem_take(int *semaphore, int timeout)
{
    for (struct pollfd input = {STDIN_FILENO, POLLIN, 0}; !*semaphore && poll(&input, 1, timeout) > 0;) {
        if (console.is_enabled) console.interrupt(&console, NULL);
    }
    return *semaphore = 0;
}
