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
    int32_t bits = 0;
    while (UINT32_C(1) << bits < count) bits++;
    td_factor factor = {(int32_t)((((UINT64_C(1) << 30) + 1) << bits) / count), bits - 2};
    return factor;
}

static inline int32_t reduce_channel(const td_pool_region *region, uint32_t channel, bool is_wide)
{
    const td_requantizer *requantizer = &region->layer->requantizer;
    bool is_maximum = region->layer->option == TD_POOL_MAXIMUM;
    uint32_t channels = region->layer->out_channels, sum = 0;
    int32_t largest = requantizer->minimum;
    for (uint32_t y = 0; y < region->rows; y++) {
        const void *row = region->first + y * region->row_bytes;
        for (uint32_t i = channel; i < region->columns * channels; i += channels) {
            int32_t value = is_wide ? ((const int16_t *)row)[i] : ((const int8_t *)row)[i];
            sum += (uint32_t)value;
            if (value > largest) largest = value;
        }
    }
    return is_maximum ? td_limit(largest, largest, requantizer->maximum) : td_pool_average(region, sum);
}

static TD_APART void reduce_rest(const td_pool_region *region, uint32_t channel, void *out)
{
    for (; channel < region->layer->out_channels; channel++) {
        if (region->layer->window.width == 2) {
            ((int16_t *)out)[channel] = (int16_t)reduce_channel(region, channel, true);
        } else {
            ((int8_t *)out)[channel] = (int8_t)reduce_channel(region, channel, false);
        }
    }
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
    td_pool_region region = {layer, NULL, 0, 0, window->columns.size * pixel_bytes, pixel_bytes, {0, 0}};
    int8_t *out = td_out(call, 0);
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    for (uint32_t left = td_out_pixels(window); left; left--, out += pixel_bytes) {
        int32_t y = cursor.y, x = cursor.x;
        region.rows = clip(&window->rows, &y);
        region.columns = clip(&window->columns, &x);
        region.first = td_pixel_at(window, cursor.image, y, x);
        if (count != region.rows * region.columns) {
            count = region.rows * region.columns;
            if (layer->option != TD_POOL_MAXIMUM) region.reciprocal = reciprocal_of(count);
        }
        uint32_t done = reducer ? reducer(&region, out) : 0;
        if (done < window->channels) reduce_rest(&region, done, out);
        td_advance(&cursor, window, 1);
        if (!td_spend(call, count * pixel_bytes)) return TD_STOPPED;
    }
    return TD_OK;
}

static td_status run(const td_call *call)
{
    return td_run_pool(call, NULL);
}

const td_kernel td_kernel_fused_pool = {td_verify_pool, run};
