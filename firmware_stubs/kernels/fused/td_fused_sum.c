/* REDUCE_SUM of an int8 or int16 tensor over adjacent axes, with the rescales around it: a mean. */
#include "td_unary.h"

static inline uint32_t plain_sum(const int8_t *in, uint32_t count, uint32_t step, uint32_t width)
{
    uint32_t sum = 0, at = 0;
    for (uint32_t end = (count & ~3u) * step; at != end; at += 4 * step) {
        const int8_t *first = in + at;
        sum +=
            (uint32_t)(td_read_element(first, width) + td_read_element(first + step, width) +
                       td_read_element(first + 2 * step, width) + td_read_element(first + 3 * step, width));
    }
    for (uint32_t end = count * step; at != end; at += step)
        sum += (uint32_t)td_read_element(in + at, width);
    return sum;
}

static uint32_t widened_sum(const sum_params *p, const int8_t *in)
{
    const uint32_t step = p->inner * p->width;
    if (!p->input.scaled) {
        uint32_t sum = p->width == 1 ? plain_sum(in, p->count, step, 1) : plain_sum(in, p->count, step, 2);
        return sum * p->input.factor + p->count * p->input.offset;
    }
    uint32_t sum = 0;
    for (uint32_t i = 0; i < p->count; i++)
        sum += (uint32_t)td_widen(&p->input, td_read_element(in + i * step, p->width));
    return sum;
}

static td_status run(const td_call *call)
{
    const sum_params *p = call->params;
    const int8_t *in = td_in(call, 0);
    int8_t *out = td_out(call, 0);
    for (uint32_t outer = 0; outer < p->outer; outer++, in += p->count * p->inner * p->width) {
        for (uint32_t inner = 0; inner < p->inner; inner++, out += p->width) {
            td_write_element(out, p->width, td_narrow(&p->output, widened_sum(p, in + inner * p->width)));
            if (!td_spend(call, p->count)) return TD_STOPPED;
        }
    }
    return TD_OK;
}

static bool verify(const td_call *call)
{
    const sum_params *p = call->params;
    return td_has(call, 1, 1, sizeof *p) && (p->width == 1 || p->width == 2) && td_sum_fits(call);
}

const td_kernel td_kernel_fused_sum = {verify, run};
