#include "td_scalar.h"

bool td_scalar_fits(const td_call *call)
{
    const td_layer *layer = call->params;
    return td_layer_fits(call, 3) && layer->window.width == 1 &&
           td_holds(&call->inputs[2], td_times(td_record_words(layer), layer->out_channels), 4);
}

static TD_APART void scalar_finish_any(const td_layer *layer, const int32_t *record, const uint32_t *sums,
                                       uint32_t share, int8_t *out, const int8_t *end)
{
    for (; out != end; record += td_record_words(layer)) {
        *out++ = td_finish8(&layer->requantizer, record, *sums++ + share);
    }
}

static TD_INLINE void scalar_finish_long(bool per_channel, const td_requantizer *requantizer,
                                         const int32_t *record, const uint32_t *sums, uint32_t share,
                                         int8_t *out, const int8_t *end)
{
    const int32_t zero_point = requantizer->zero_point, minimum = requantizer->minimum;
    const int32_t maximum = requantizer->maximum, nudge = requantizer->nudge & (INT32_C(1) << 30);
    do {
        const td_factor *factor = per_channel ? (const td_factor *)(record + 1) : &requantizer->factor;
        int32_t sum = (int32_t)(*sums++ + share + (uint32_t)*record), value = minimum;
        /* After a ReLU about half the sums are negative, and those need no scaling. */
        if (sum >= 0 || minimum < zero_point) {
            int32_t high = sum >= 0 ? td_high_word(sum, factor->multiplier, nudge)
                                    : td_high_word(sum, factor->multiplier, -nudge);
            high >>= ((uint32_t)factor->shift - 1) & 31;
            value = td_clamp(((high + 1) >> 1) + zero_point, minimum, maximum);
        }
        *out = (int8_t)value;
        record += per_channel ? 3 : 1;
    } while (++out != end);
}

void td_scalar_finish(const td_call *call, uint32_t first, uint32_t count, const uint32_t *sums,
                      uint32_t share, int8_t *pixel)
{
    const td_layer *layer = call->params;
    const td_requantizer *requantizer = &layer->requantizer;
    const int32_t *record = (const int32_t *)td_in(call, 2) + first * (requantizer->per_channel ? 3 : 1);
    int8_t *out = pixel + first, *end = out + count;
    if (!(layer->option & TD_SCALAR_LONG_SHIFTS)) scalar_finish_any(layer, record, sums, share, out, end);
    else if (requantizer->per_channel) scalar_finish_long(true, requantizer, record, sums, share, out, end);
    else scalar_finish_long(false, requantizer, record, sums, share, out, end);
}
