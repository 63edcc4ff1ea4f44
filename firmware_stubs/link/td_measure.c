/* Counts a step's ticks, without the link's own, and finds how deep the stack has been. */
#include "td_measure.h"

#include "td_session.h"

/* FreeRTOS's own fill, so that its high-water mark stays right. */
#define STACK_PAINT 0xA5A5A5A5u
#define STACK_GUARD 64 /* at the low end, where an RTOS keeps a canary, a watchpoint or a guard region */
#define STACK_MARGIN 192 /* below a local variable: the rest of its frame, and x86-64's red zone */

static struct {
    uint64_t ticks;
    uint32_t resumed;
    uint32_t keep_alives;
    uint64_t step_overhead, keep_alive_overhead;
} meter;

bool td_link_keep_alive(void)
{
    meter.ticks += (uint32_t)(td_device.port->ticks() - meter.resumed);
    meter.keep_alives++;
    bool wanted = td_link_report_busy();
    meter.resumed = td_device.port->ticks();
    return wanted;
}

static uint64_t less(uint64_t ticks, uint64_t overhead)
{
    return ticks > overhead ? ticks - overhead : 0;
}

td_status td_measure_step(td_status (*step)(uint32_t index), uint32_t index, uint64_t *total)
{
    meter.ticks = 0;
    meter.keep_alives = 0;
    meter.resumed = td_device.port->ticks();
    td_status status = step(index);
    meter.ticks += (uint32_t)(td_device.port->ticks() - meter.resumed);
    *total += less(meter.ticks, meter.step_overhead + meter.keep_alives * meter.keep_alive_overhead);
    return status;
}

static td_status empty_step(uint32_t index)
{
    (void)index;
    return TD_OK;
}

/* A bare jump, so that nothing but the keep-alive is taken off. Nobody reads the result. */
static td_status keep_alive_step(uint32_t index)
{
    (void)index;
    return (td_status)td_link_keep_alive();
}

/* The least of a few tries, since caches and interrupts only ever add. */
static uint64_t least_ticks(td_status (*step)(uint32_t index))
{
    /* Inlined here, the measurement would cost less than it does around a real step. */
    td_status (*volatile measure)(td_status (*)(uint32_t), uint32_t, uint64_t *) = td_measure_step;
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t ticks = 0;
        measure(step, 0, &ticks);
        if (ticks < least) least = ticks;
    }
    return least;
}

void td_calibrate(void)
{
    meter.step_overhead = meter.keep_alive_overhead = 0;
    meter.step_overhead = least_ticks(empty_step);
    meter.keep_alive_overhead = least_ticks(keep_alive_step);
}

void td_paint_stack(void)
{
    volatile uint32_t *volatile word = td_device.port->stack;
    uintptr_t here = (uintptr_t)&word;
    if (here - (uintptr_t)word >= td_device.port->stack_bytes) return;
    word += STACK_GUARD / sizeof *word;
    while ((uintptr_t)word + STACK_MARGIN < here) *word++ = STACK_PAINT;
}

uint32_t td_stack_used(void)
{
    const volatile uint32_t *word = td_device.port->stack;
    uint32_t used = td_device.port->stack_bytes;
    if (used < STACK_GUARD + sizeof *word || *(word += STACK_GUARD / sizeof *word) != STACK_PAINT)
        return used;
    for (used -= STACK_GUARD; used >= sizeof *word && *word++ == STACK_PAINT;) used -= sizeof *word;
    return used;
}
