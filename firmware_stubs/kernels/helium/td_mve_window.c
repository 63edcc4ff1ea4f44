#include "td_mve_window.h"

/* Sizes and positions stay below this, so sums of a few of them fit an int32_t. */
#define LIMIT (1 << 29)

static bool axis_fits(const td_mve_axis *axis)
{
    return td_times(axis->outputs, axis->stride) < LIMIT && td_times(axis->kernel, axis->dilation) < LIMIT &&
           axis->size < LIMIT && axis->pad > -LIMIT && axis->pad < LIMIT;
}

bool td_mve_window_fits(const td_call *call, const td_mve_window *window, uint32_t width)
{
    uint32_t inputs = td_times4(window->batch, window->y.size, window->x.size, window->in_channels);
    uint32_t outputs = td_times4(window->batch, window->y.outputs, window->x.outputs, window->out_channels);
    return axis_fits(&window->y) && axis_fits(&window->x) && td_holds(&call->inputs[0], inputs, width) &&
           td_holds(&call->outputs[0], outputs, width);
}

td_status td_mve_each_view(const td_call *call, const td_mve_window *window, uint32_t width,
                           td_mve_view_function *compute)
{
    const uint32_t pixel_bytes = window->in_channels * width;
    const uint32_t row_bytes = window->x.size * pixel_bytes;
    const int8_t *image = td_in(call, 0);
    int8_t *out = td_out(call, 0);
    td_mve_view view;
    view.pixel_step = window->x.stride * pixel_bytes;
    view.row_step = window->y.dilation * row_bytes;
    view.column_step = window->x.dilation * pixel_bytes;
    for (uint32_t batch = 0; batch < window->batch; batch++, image += window->y.size * row_bytes) {
        for (uint32_t y = 0; y < window->y.outputs; y++) {
            view.rows = td_mve_taps(&window->y, y);
            const uint32_t work = window->out_channels * (view.rows.count + 1) * window->x.kernel;
            const uint32_t between_polls = TD_POLL_INTERVAL / (work | 1) + 1;
            for (uint32_t x = 0; x < window->x.outputs; x += view.pixels, out += view.pixels * pixel_bytes) {
                view.columns = td_mve_taps(&window->x, x);
                view.pixels =
                    td_mve_alike(&window->x, view.columns, td_smaller(window->x.outputs - x, between_polls));
                view.first = image + view.rows.first * row_bytes + view.columns.first * pixel_bytes;
                compute(call, &view, out);
                if (!td_spend(call, view.pixels * work)) return TD_STOPPED;
            }
        }
    }
    return TD_OK;
}
