#include "td_layer.h"

#define MAX_REACH (UINT32_C(1) << 28) /* a few of these add up without overflow */

static bool axis_is_sound(const td_axis *axis)
{
    return td_times(axis->out, axis->stride) <= MAX_REACH && axis->pad <= MAX_REACH &&
           td_times(axis->kernel, axis->dilation) <= MAX_REACH && axis->size <= MAX_REACH;
}

bool td_window_fits(const td_call *call, const td_window *window, uint32_t out_channels)
{
    const td_axis *rows = &window->rows, *columns = &window->columns;
    uint32_t inputs = td_times4(window->batch, rows->size, columns->size, window->channels);
    uint32_t outputs = td_times4(window->batch, rows->out, columns->out, out_channels);
    return (window->width == 1 || window->width == 2) && axis_is_sound(rows) && axis_is_sound(columns) &&
           td_holds(&call->inputs[0], inputs, window->width) &&
           td_holds(&call->outputs[0], outputs, window->width);
}

bool td_layer_fits(const td_call *call, uint32_t inputs)
{
    const td_layer *layer = call->params;
    return td_has(call, inputs, call->output_count == 2 ? 2 : 1, sizeof *layer) &&
           td_window_fits(call, &layer->window, layer->out_channels);
}

static bool reads_single_positions(const td_axis *axis)
{
    return axis->kernel == 1 && axis->pad == 0 && (axis->out - 1) * axis->stride < axis->size;
}

bool td_reads_single_pixels(const td_window *window)
{
    return reads_single_positions(&window->rows) && reads_single_positions(&window->columns);
}

void td_fill_bytes(int8_t *to, int32_t value, uint32_t count)
{
    uint32_t word = (uint8_t)value * UINT32_C(0x01010101);
    for (; count >= 4; count -= 4, to += 4) td_store_word(to, word);
    if (count & 1) to[count - 1] = (int8_t)value;
    if (count & 2) to[0] = to[1] = (int8_t)value;
}

void td_gather_row(const td_layer *layer, const int8_t *image, int32_t y, int32_t x, int8_t *row)
{
    const td_window *window = &layer->window;
    const td_axis *columns = &window->columns;
    uint32_t pixel = td_pixel_bytes(window);
    bool is_row_inside = (uint32_t)y < window->rows.size;
    for (uint32_t left = columns->kernel; left;) {
        uint32_t taps = 1;
        if (is_row_inside && (uint32_t)x < columns->size) {
            if (columns->dilation == 1) taps = td_smaller(left, columns->size - (uint32_t)x);
            td_copy_bytes(row, td_pixel_at(window, image, y, x), taps * pixel);
        } else {
            if (!is_row_inside || x >= 0) taps = left;
            td_fill_bytes(row, layer->input_zero_point, taps * pixel);
        }
        row += taps * pixel;
        x += (int32_t)(taps * columns->dilation);
        left -= taps;
    }
}

void td_gather(const td_layer *layer, const td_cursor *cursor, int8_t *patch, uint32_t pitch)
{
    const td_axis *rows = &layer->window.rows;
    for (uint32_t k = 0; k < rows->kernel; k++, patch += pitch) {
        td_gather_row(layer, cursor->image, cursor->y + (int32_t)(k * rows->dilation), cursor->x, patch);
    }
}

int32_t td_scale_wide(int64_t sum, const td_factor *factor, int32_t nudge)
{
    uint32_t shift = ((uint32_t)factor->shift + 32) & 63;
    uint64_t product = (uint64_t)sum * (uint64_t)factor->multiplier + (UINT64_C(1) << shift >> 1);
    if (shift > 31) product += (uint64_t)(sum < 0 ? -(int64_t)nudge : nudge);
    return (int32_t)((int64_t)product >> shift);
}

int16_t td_finish16(const td_requantizer *requantizer, const int32_t *record, int64_t sum)
{
    const td_factor *factor = requantizer->per_channel ? (const td_factor *)(record + 2) : &requantizer->factor;
    uint64_t bias = (uint64_t)(uint32_t)record[1] << 32 | (uint32_t)record[0];
    int32_t scaled = td_scale_wide((int64_t)((uint64_t)sum + bias), factor, 0);
    return (int16_t)td_offset_and_clamp(requantizer, scaled);
}
