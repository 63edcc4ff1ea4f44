/* int8 convolution that keeps a tile's sums in scratch memory. A tile then need hold only some rows of a
 * window, and the weights may have a zero point that int8 cannot take up, as those of uint8 models do.
 *
 * Inputs: the data, and td_filters' words. `option` is as td_dsp_pixel.h says, where packed weights mean that
 * no odd sum reaches 2^23. If TD_TILED, scratch holds the sums, a tile and the tiler's copies. Pixels that
 * fill no tile are gathered in scratch, and made one by one. */
#include "td_dsp_pixel.h"
#include "td_dsp_tile.h"

typedef struct {
    td_layer layer;
    uint32_t tile_rows; /* divides the window's rows */
    int32_t weight_offset;
} stepwise_params;

typedef int32_t pair_sums[2 * TD_LANES];

static uint32_t stepwise_pairs(const stepwise_params *p)
{
    return (p->layer.out_channels + 1) / 2 + (p->weight_offset != 0);
}

static td_filters plan_steps(const td_call *call, td_tiler *tiler)
{
    const stepwise_params *p = call->params;
    td_plan_tiles(tiler, &p->layer, p->tile_rows);
    td_filters filters = td_filters_of(call, tiler->row_quads * p->layer.window.rows.kernel);
    filters.weight_offset = p->weight_offset;
    return filters;
}

static bool verify_stepwise(const td_call *call)
{
    const stepwise_params *p = call->params;
    if (!td_has(call, 2, 2, sizeof *p) || !td_layer_fits(call, 2)) return false;
    const td_window *window = &p->layer.window;
    if (window->width != 1 || !td_can_tile(window) || !p->tile_rows || window->rows.kernel % p->tile_rows)
        return false;
    td_tiler tiler;
    td_filters filters = plan_steps(call, &tiler);
    uint64_t tiled =
        (uint64_t)stepwise_pairs(p) * sizeof(pair_sums) + td_tile_bytes(&tiler) + td_copies_bytes(&tiler);
    return (window->batch == 1 || p->tile_rows == window->rows.kernel) &&
           td_holds(&call->inputs[1], td_times(filters.pair_words, stepwise_pairs(p)), 4) &&
           TD_LANES * filters.quads <= td_scratch_size(call) &&
           (!(p->layer.option & TD_TILED) || tiled <= td_scratch_size(call));
}

static TD_APART void finish_sums(const td_filters *f, pair_sums *sums, int8_t *out)
{
    const td_requantizer requantizer = f->layer->requantizer;
    uint32_t channels = f->layer->out_channels, record_words = td_record_words(f->layer), shares[TD_LANES];
    bool is_packed = f->layer->option & TD_PACKED;
    for (uint32_t i = 0; i < TD_LANES; i++) {
        shares[i] = f->weight_offset
                        ? (uint32_t)sums[(channels + 1) / 2][TD_LANES + i] * (uint32_t)f->weight_offset
                        : 0;
    }
    for (uint32_t channel = 0; channel < channels; channel++) {
        const uint32_t *records = f->words + channel / 2 * f->pair_words + 2 * f->quads;
        const int32_t *record = (const int32_t *)records + channel % 2 * record_words,
                      *odd = sums[channel / 2];
        const td_factor factor = *td_factor_at(&requantizer, record + 1);
        for (uint32_t i = 0; i < TD_LANES; i++) {
            int32_t sum = channel % 2 ? td_odd_sum(is_packed, odd[i], odd[TD_LANES + i]) : odd[TD_LANES + i];
            uint32_t total = (uint32_t)sum + shares[i] + (uint32_t)record[0];
            out[i * channels + channel] = (int8_t)td_requantize(&requantizer, &factor, (int32_t)total);
        }
    }
}

static void sum_in_steps(const td_call *call, const td_filters *f, const td_tiler *tiler, td_cursor *cursor)
{
    const td_axis *rows = &f->layer->window.rows;
    td_tile_summer *sum = f->layer->option & TD_PACKED ? td_sum_tile_packed : td_sum_tile_plain;
    uint32_t pairs = stepwise_pairs(call->params);
    pair_sums *sums = td_out(call, 1);
    uint32_t *tile = (uint32_t *)(sums + pairs);
    const td_cursor first = *cursor;
    for (uint32_t pair = 0; pair < pairs; pair++) td_clear_sums(sums[pair]);
    /* From the bottom up, so that the cursor ends where the next tile starts. */
    for (uint32_t row = rows->kernel; row;) {
        row -= tiler->rows;
        *cursor = first;
        cursor->y += (int32_t)(row * rows->dilation);
        td_fill_tiles(tiler, cursor, tile, 1);
        const uint32_t *weights = f->words + 2 * row * tiler->row_quads;
        for (uint32_t pair = 0; pair < pairs; pair++)
            sum(tile, weights + pair * f->pair_words, tiler->quads, sums[pair]);
    }
}

static td_status run_stepwise(const td_call *call)
{
    const stepwise_params *p = call->params;
    const td_layer *layer = &p->layer;
    td_tiler tiler;
    const td_filters filters = plan_steps(call, &tiler);
    td_cursor cursor = td_first_pixel(&layer->window, td_in(call, 0));
    uint32_t pixels = td_out_pixels(&layer->window);
    int8_t *out = td_out(call, 0), *scratch = td_out(call, 1);
    if (layer->option & TD_TILED) {
        td_start_tiles(&tiler, scratch + stepwise_pairs(p) * sizeof(pair_sums) + td_tile_bytes(&tiler));
        for (; pixels >= TD_LANES; pixels -= TD_LANES, out += TD_LANES * layer->out_channels) {
            sum_in_steps(call, &filters, &tiler, &cursor);
            finish_sums(&filters, td_out(call, 1), out);
            if (!td_spend(call, TD_LANES * TD_LANES * filters.quads * layer->out_channels)) return TD_STOPPED;
        }
    }
    return td_convolve_pixels(call, &filters, &cursor, pixels, scratch, tiler.row_bytes, out) ? TD_OK
                                                                                              : TD_STOPPED;
}

const td_kernel td_kernel_dsp_stepwise_convolution = {verify_stepwise, run_stepwise};
