#include "td_mve_tiles.h"

bool td_mve_depthwise_fits(const td_call *call)
{
    const td_mve_depthwise *p = call->params;
    if (!td_has(call, 3, 2, sizeof *p)) return false;
    const td_mve_window *w = &p->window;
    return p->rescale.width == 1 && td_mve_window_fits(call, w, 1) && w->out_channels % w->in_channels == 0 &&
           td_mve_rescale_fits(&p->rescale, &call->inputs[2], w->out_channels) &&
           (p->rows == 1 || (p->rows == 2 && w->y.stride == w->y.dilation)) && p->columns >= 1 &&
           p->columns <= td_smaller(w->x.outputs, TD_MVE_SUMS / p->rows);
}

bool td_mve_patches_fit(const td_call *call, uint32_t patches, uint32_t plane_words)
{
    const td_mve_depthwise *p = call->params;
    const uint32_t blocks = td_mve_divide_up(p->window.out_channels, TD_MVE_BLOCK);
    const uint64_t block_words = TD_MVE_BLOCK + 2 * TD_MVE_PATCH_WORDS * (uint64_t)patches;
    return block_words <= INT32_MAX &&
           td_holds(&call->inputs[1], td_times(blocks, (uint32_t)block_words), 4) &&
           td_holds(&call->outputs[1], td_times(2, plane_words), 4);
}

/* Outputs that are a dilation apart share their columns, so each such phase is an undilated convolution. */
static void compute_rows(td_mve_tile *tile, int8_t *out, td_mve_tile_function *compute)
{
    const td_mve_axis *axis = &tile->p->window.x;
    for (uint32_t phase = 0; phase < td_smaller(axis->dilation, axis->outputs); phase++) {
        uint32_t left = td_mve_divide_up(axis->outputs - phase, axis->dilation);
        for (uint32_t x = phase; left;
             x += tile->column.pixels * axis->dilation, left -= tile->column.pixels) {
            tile->column.pixels = td_smaller(left, tile->p->columns);
            tile->reach = (tile->column.pixels - 1) * axis->stride + axis->kernel;
            tile->inside = td_mve_clip(axis, td_mve_origin(axis, x), tile->reach);
            compute(tile, out + x * tile->p->window.out_channels);
        }
    }
}

td_status td_mve_each_tile(const td_call *call, uint32_t plane_words, td_mve_tile_function *compute,
                           void *context)
{
    const td_mve_depthwise *p = call->params;
    const td_mve_window *w = &p->window;
    const uint32_t row_bytes = w->x.outputs * w->out_channels;
    int8_t *out = td_out(call, 0);
    td_mve_tile tile;
    tile.p = p;
    tile.context = context;
    tile.image = td_in(call, 0);
    tile.weights = td_in(call, 1);
    tile.scales = td_in(call, 2);
    tile.planes[0] = td_out(call, 1);
    tile.planes[1] = tile.planes[0] + plane_words;
    tile.writers = td_mve_open_column(&tile.column, &p->rescale, w->out_channels);
    tile.column.stride = w->x.dilation * w->out_channels;
    for (uint32_t image = 0; image < w->batch;
         image++, tile.image += w->y.size * w->x.size * w->in_channels) {
        for (tile.y = 0; tile.y < w->y.outputs; tile.y += tile.rows, out += tile.rows * row_bytes) {
            tile.rows = td_smaller(p->rows, w->y.outputs - tile.y);
            compute_rows(&tile, out, compute);
            if (!td_spend(call, tile.rows * row_bytes * w->y.kernel * w->x.kernel)) return TD_STOPPED;
        }
    }
    return TD_OK;
}
