#include "td_fused_pool.h"

/* True if the first and the last window, and so all of them, hold part of the input. */
static bool touches_input(const td_axis *axis)
{
    return axis->pad < axis->kernel && (axis->out - 1) * axis->stride < axis->size + axis->pad;
}

bool td_verify_pool(const td_call *call)
{
    const td_layer *layer = call->params;
    return td_layer_fits(call, 1) && layer->out_channels == layer->window.channels &&
           touches_input(&layer->window.rows) && touches_input(&layer->window.columns);
}

/* The specification's reciprocal_scale. */
static td_factor reciprocal_of(uint32_t count)
{
    uint32_t bits = 0;
    while (UINT32_C(1) << bits < count) bits++;
    td_factor factor = {(int32_t)td_long_division((UINT32_C(1) << 30) + 1, bits, count), (int32_t)bits - 2};
    return factor;
}

static TD_INLINE void reduce(const td_pool_run *shared, void *out, bool is_wide, bool is_maximum)
{
    const td_pool_run run = *shared;
    const td_requantizer requantizer = run.layer->requantizer;
    uint32_t channels = run.layer->out_channels, length = run.columns * channels;
    uint32_t bias = 0 - run.rows * run.columns * (uint32_t)run.layer->input_zero_point;
    for (uint32_t pixel = 0, index = 0; pixel < run.pixels; pixel++) {
        for (uint32_t channel = 0; channel < channels; channel++, index++) {
            uint32_t sum = bias;
            int32_t largest = INT16_MIN;
            for (uint32_t y = 0; y < run.rows; y++) {
                const void *row = run.first + pixel * run.step + y * run.row_bytes;
                for (uint32_t i = channel; i < length; i += channels) {
                    int32_t value = is_wide ? ((const int16_t *)row)[i] : ((const int8_t *)row)[i];
                    sum += (uint32_t)value;
                    if (value > largest) largest = value;
                }
            }
            int32_t result = is_maximum ? td_offset_and_clamp(&requantizer, largest)
                                        : td_requantize(&requantizer, &shared->reciprocal, (int32_t)sum);
            if (is_wide) ((int16_t *)out)[index] = (int16_t)result;
            else ((int8_t *)out)[index] = (int8_t)result;
        }
    }
}

void td_reduce_windows(const td_pool_run *run, int8_t *out)
{
    bool is_maximum = run->layer->option == TD_POOL_MAXIMUM;
    if (run->layer->window.width == 2) reduce(run, out, true, is_maximum);
    else if (is_maximum) reduce(run, out, false, true);
    else reduce(run, out, false, false);
}

/* Moves `start` past the padding, and returns how much of the window is inside the input. */
static uint32_t clip(const td_axis *axis, int32_t *start)
{
    uint32_t end = td_smaller((uint32_t)(*start + (int32_t)axis->kernel), axis->size);
    if (*start < 0) *start = 0;
    return end - (uint32_t)*start;
}

td_status td_run_pool(const td_call *call, td_pool_reducer *reducer)
{
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    uint32_t pixel_bytes = td_pixel_bytes(window), count = 0;
    td_pool_run run = {layer, NULL, 0, 0, 0, 0, window->columns.size * pixel_bytes, pixel_bytes, {0, 0}};
    run.step = window->columns.stride * pixel_bytes;
    int8_t *out = td_out(call, 0);
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (uint32_t left = td_out_pixels(window); left; left -= run.pixels, out += run.pixels * pixel_bytes) {
        int32_t y = cursor.y, x = cursor.x;
        run.pixels = td_count_inside(window, &cursor);
        run.pixels += run.pixels == 0;
        run.rows = clip(&window->rows, &y);
        run.columns = clip(&window->columns, &x);
        run.first = td_pixel_at(window, cursor.image, y, x);
        if (count != run.rows * run.columns) {
            count = run.rows * run.columns;
            if (layer->option != TD_POOL_MAXIMUM) run.reciprocal = reciprocal_of(count);
        }
        reducer(&run, out);
        td_advance(&cursor, window, run.pixels);
        if (!td_spend(call, run.pixels * count * pixel_bytes)) return TD_STOPPED;
    }
    return TD_OK;
}

static td_status run(const td_call *call)
{
    return td_run_pool(call, td_reduce_windows);
}

const td_kernel td_kernel_fused_pool = {td_verify_pool, run};
