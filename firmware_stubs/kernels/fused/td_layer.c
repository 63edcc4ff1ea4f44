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
    return axis_is_sound(rows) && axis_is_sound(columns) &&
           td_holds(&call->inputs[0], inputs, window->width) &&
           td_holds(&call->outputs[0], outputs, window->width);
}

bool td_layer_fits(const td_call *call, uint32_t inputs)
{
    const td_layer *layer = call->params;
    return td_has(call, inputs, call->output_count == 2 ? 2 : 1, sizeof *layer) &&
           (layer->window.width == 1 || layer->window.width == 2) &&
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

uint32_t td_count_inside(const td_window *window, const td_cursor *cursor)
{
    const td_axis *columns = &window->columns;
    int32_t below = (int32_t)window->rows.size - td_span(&window->rows) - cursor->y;
    int32_t beside = (int32_t)columns->size - td_span(columns) - cursor->x;
    if ((cursor->y | cursor->x | below | beside) < 0) return 0;
    return td_smaller((uint32_t)beside / columns->stride + 1, columns->out - cursor->column);
}

void td_fill_bytes(int8_t *to, int32_t value, uint32_t count)
{
    uint32_t word = (uint8_t)value * UINT32_C(0x01010101);
    for (; count >= 4; count -= 4, to += 4) {
        if (TD_UNALIGNED_WORDS) td_store_word(to, word);
        else to[0] = to[1] = to[2] = to[3] = (int8_t)value;
    }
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

const int8_t *td_window_bytes(const td_layer *layer, const td_cursor *cursor, int8_t *patch, uint32_t pitch)
{
    if (!patch) return td_pixel_at(&layer->window, cursor->image, cursor->y, cursor->x);
    const td_axis *rows = &layer->window.rows;
    for (uint32_t k = 0; k < rows->kernel; k++) {
        int32_t y = cursor->y + (int32_t)(k * rows->dilation);
        td_gather_row(layer, cursor->image, y, cursor->x, patch + k * pitch);
    }
    return patch;
}

int32_t td_scale_any(int32_t sum, const td_factor *factor, int32_t nudge)
{
    uint32_t shift = ((uint32_t)factor->shift + 32) & 63;
    int64_t product = (int64_t)sum * factor->multiplier;
    if (shift > 31) product += sum < 0 ? -(int64_t)nudge : nudge;
    return (int32_t)((int64_t)((uint64_t)product + (UINT64_C(1) << shift >> 1)) >> shift);
}
