/* Convolution or fully connected layer, with its rescale and clamp.
 *
 * Inputs: the data, and td_filters' words. `option` is as td_dsp_pixel.h says. If TD_TILED, scratch is a
 * panel of as many tiles as fit, then the tiler's copies. Pixels that fill no tile are made one by one, and
 * gathered in scratch unless their window is one run of the input. The buffered kernel gathers those too, so
 * that its output may replace them. */
#include "td_dsp_pixel.h"
#include "td_dsp_tile.h"

static bool window_is_one_run(const td_tiler *tiler)
{
    return tiler->is_direct && tiler->rows == 1;
}

static bool verify_dsp_convolution(const td_call *call)
{
    if (!td_layer_fits(call, 2)) return false;
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    if (!td_can_tile(window)) return false;
    td_tiler tiler;
    td_plan_tiles(&tiler, layer, window->rows.kernel);
    bool is_tiled = layer->option & TD_TILED;
    bool has_short_records = is_tiled ? layer->requantizer.per_channel : window->width == 1;
    uint32_t scratch = window_is_one_run(&tiler) ? 0 : tiler.rows * tiler.row_bytes;
    if (is_tiled) scratch = td_tile_bytes(&tiler) + td_copies_bytes(&tiler);
    uint32_t words = td_times(td_filters_of(call, tiler.quads).pair_words, (layer->out_channels + 1) / 2);
    return (has_short_records || (layer->option & TD_ROUNDING_BITS) == TD_GENERAL) &&
           td_holds(&call->inputs[1], words, 4) && scratch <= td_scratch_size(call);
}

/* ---- In general: for any shift, any depth and int16 data ---- */

/* Stores one channel of a tile. The copies let the compiler keep what they hold in registers. */
static TD_APART void finish_any_tile(const td_filters *f, uint32_t channel, const int64_t *sums, void *out)
{
    const td_requantizer requantizer = f->layer->requantizer;
    const uint32_t *records = f->words + channel / 2 * f->pair_words + 2 * f->quads;
    const int32_t *restrict record = (const int32_t *)records + channel % 2 * td_record_words(f->layer);
    uint32_t pitch = f->layer->out_channels;
    if (f->layer->window.width == 2) {
        int16_t *restrict to = (int16_t *)out + channel;
        for (uint32_t i = 0; i < TD_LANES; i++) to[i * pitch] = td_finish16(&requantizer, record, sums[i]);
    } else {
        int8_t *restrict to = (int8_t *)out + channel;
        for (uint32_t i = 0; i < TD_LANES; i++) {
            to[i * pitch] = td_finish8(&requantizer, record, (uint32_t)sums[i]);
        }
    }
}

static TD_APART void convolve_any_tile(const td_filters *f, const uint32_t *tile, int8_t *out)
{
    bool is_packed = f->layer->option & TD_PACKED;
    td_tile_summer *sum = is_packed ? td_sum_tile_packed : td_sum_tile_plain;
    for (uint32_t channel = 0; channel < f->layer->out_channels; channel += 2) {
        const uint32_t *weights = f->words + channel / 2 * f->pair_words;
        int64_t even[TD_LANES], odd[TD_LANES];
        int32_t sums[2 * TD_LANES];
        td_clear_sums(sums);
        sum(tile, weights, td_smaller(TD_SAFE_QUADS, f->quads), sums);
        for (uint32_t i = 0; i < TD_LANES; i++) {
            even[i] = sums[TD_LANES + i], odd[i] = td_odd_sum(is_packed, sums[i], sums[TD_LANES + i]);
        }
        for (uint32_t start = TD_SAFE_QUADS; start < f->quads; start += TD_SAFE_QUADS) {
            td_clear_sums(sums);
            sum(tile + 8 * start, weights + 2 * start, td_smaller(TD_SAFE_QUADS, f->quads - start), sums);
            for (uint32_t i = 0; i < TD_LANES; i++) {
                even[i] += sums[TD_LANES + i], odd[i] += td_odd_sum(is_packed, sums[i], sums[TD_LANES + i]);
            }
        }
        finish_any_tile(f, channel, even, out);
        if (channel + 1 < f->layer->out_channels) finish_any_tile(f, channel + 1, odd, out);
    }
}

/* ---- The whole layer ---- */

static TD_APART bool make_tiles(const td_call *call, const td_filters *f, td_tiler *tiler, td_cursor *cursor,
                                uint32_t tiles)
{
    const td_layer *layer = f->layer;
    td_panel_convolver *convolve = td_panel_convolvers[layer->option & TD_ROUNDING_BITS];
    uint32_t width = layer->window.width, pitch = layer->out_channels * width, *panel = td_out(call, 1);
    uint32_t room = (td_scratch_size(call) - td_copies_bytes(tiler)) / td_tile_bytes(tiler);
    room = td_smaller(room, convolve ? TD_MAX_TILES : 1);
    if (convolve && width == 2) convolve = td_convolve_panel_int16;
    td_start_tiles(tiler, (int8_t *)panel + room * td_tile_bytes(tiler));
    td_panel_job job = {td_out(call, 0), pitch, td_short_offset(layer), NULL, f->words, panel, NULL,
                        2 * f->quads};
    for (uint32_t count; tiles; tiles -= count, job.out += count * TD_LANES * pitch) {
        count = td_smaller(room, tiles);
        td_fill_tiles(tiler, cursor, panel, count);
        if (convolve) td_convolve_panel(layer, convolve, &job, count);
        else convolve_any_tile(f, panel, job.out);
        if (!td_spend(call, count * TD_LANES * TD_LANES * f->quads * layer->out_channels)) return false;
    }
    return true;
}

static TD_APART td_status convolve_windows(const td_call *call, bool is_buffered)
{
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    int8_t *out = td_out(call, 0);
    td_tiler tiler;
    td_plan_tiles(&tiler, layer, window->rows.kernel);
    const td_filters filters = td_filters_of(call, tiler.quads);
    uint32_t pixels = td_out_pixels(window),
             tiled = layer->option & TD_TILED ? pixels - pixels % TD_LANES : 0;
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    if (tiled && !make_tiles(call, &filters, &tiler, &cursor, tiled / TD_LANES)) return TD_STOPPED;
    int8_t *patch = window_is_one_run(&tiler) && !is_buffered ? NULL : td_out(call, 1);
    out += tiled * layer->out_channels * window->width;
    return td_convolve_pixels(call, &filters, &cursor, pixels - tiled, patch, tiler.row_bytes, out)
               ? TD_OK
               : TD_STOPPED;
}

/* A layer on one vector is often so small that planning tiles would be much of its cost. */
static bool is_one_vector(const td_window *window)
{
    const td_axis *rows = &window->rows, *columns = &window->columns;
    return (window->batch | rows->out | columns->out | rows->kernel | columns->kernel) == 1 &&
           !(rows->pad | columns->pad | window->channels % TD_LANES);
}

static td_status run_dsp_convolution(const td_call *call)
{
    const td_layer *layer = call->params;
    if (!is_one_vector(&layer->window)) return convolve_windows(call, false);
    const td_filters filters = td_filters_of(call, layer->window.channels / TD_LANES);
    td_convolve_pixel(&filters, td_in(call, 0), td_out(call, 0));
    return td_spend(call, layer->window.channels * layer->out_channels) ? TD_OK : TD_STOPPED;
}

const td_kernel td_kernel_dsp_convolution = {verify_dsp_convolution, run_dsp_convolution};

static bool verify_buffered_convolution(const td_call *call)
{
    return verify_dsp_convolution(call) && ((const td_layer *)call->params)->option & TD_TILED;
}

static td_status run_buffered_convolution(const td_call *call)
{
    return convolve_windows(call, true);
}

const td_kernel td_kernel_dsp_buffered_convolution = {verify_buffered_convolution, run_buffered_convolution};
