/* Convolution or fully connected layer, with its rescale and clamp.
 *
 * Inputs: the data, and for each pair of output channels its weights (td_dsp_products.h) and two records.
 * `option` is a td_rounding and the flags below. If TILED, scratch is the tiler's. Pixels that fill no tile
 * are made one by one, and gathered in scratch unless their window is one run of the input. */
#include "td_dsp_tile.h"

enum { ROUNDING = 3, PACKED = 4, TILED = 8 };

/* Quads whose products cannot overflow: packed odd sums have 24 bits, and int16 inputs soon fill 32. */
#define CHUNK 124

typedef struct {
    td_tiler tiler;
    const td_layer *layer;
    const uint32_t *filters;
    uint32_t record_words, pair_words;
} convolution;

static void describe(const td_call *call, convolution *c)
{
    c->layer = call->params;
    td_plan_tiles(&c->tiler, c->layer);
    c->filters = td_in(call, 1);
    c->record_words = td_record_words(c->layer);
    c->pair_words = 2 * (c->tiler.quads + c->record_words);
}

static bool is_one_run(const convolution *c)
{
    return c->tiler.is_direct && c->layer->window.rows.kernel == 1;
}

static uint32_t scratch_bytes(const convolution *c)
{
    if (c->layer->option & TILED) return td_tiler_bytes(&c->tiler);
    return is_one_run(c) ? 0 : c->layer->window.rows.kernel * c->tiler.row_bytes;
}

static bool verify(const td_call *call)
{
    if (!td_layer_fits(call, 2)) return false;
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    if (td_times4(window->rows.kernel, window->columns.kernel, window->channels, 1) >= 1u << 25) return false;
    convolution c;
    describe(call, &c);
    bool has_short_records = window->width == 1 && (layer->requantizer.per_channel || !(layer->option & TILED));
    return (has_short_records || (layer->option & ROUNDING) == TD_GENERAL) &&
           td_holds(&call->inputs[1], td_times(c.pair_words, (layer->out_channels + 1) / 2), 4) &&
           scratch_bytes(&c) <= td_scratch_size(call);
}

/* ---- In general: for any shift, any depth and int16 data, and for channels that are left over ---- */

static inline int32_t odd_sum(bool is_packed, int32_t given, int32_t even)
{
    return is_packed ? (int32_t)((uint32_t)given - (uint32_t)even) >> 8 : given;
}

/* Stores one channel of `count` consecutive pixels. */
static TD_APART void finish(const convolution *c, uint32_t channel, const int64_t *sums, uint32_t count, void *out)
{
    const td_layer *layer = c->layer;
    const uint32_t *pair = c->filters + channel / 2 * c->pair_words;
    const int32_t *record = (const int32_t *)pair + 2 * c->tiler.quads + channel % 2 * c->record_words;
    for (const int64_t *end = sums + count; sums < end; sums++, channel += layer->out_channels) {
        if (layer->window.width == 2) ((int16_t *)out)[channel] = td_finish16(&layer->requantizer, record, *sums);
        else ((int8_t *)out)[channel] = td_finish8(&layer->requantizer, record, (uint32_t)*sums);
    }
}

static TD_APART void convolve_tile_from(const convolution *c, uint32_t first, int8_t *out)
{
    bool is_packed = c->layer->option & PACKED;
    td_tile_summer *sum = is_packed ? td_sum_tile_packed : td_sum_tile_plain;
    uint32_t quads = c->tiler.quads;
    for (uint32_t channel = first; channel < c->layer->out_channels; channel += 2) {
        const uint32_t *weights = c->filters + channel / 2 * c->pair_words;
        int64_t even[TD_LANES], odd[TD_LANES];
        for (uint32_t start = 0; start < quads; start += CHUNK) {
            int32_t sums[2 * TD_LANES];
            sum(c->tiler.tile + 8 * start, weights + 2 * start, td_smaller(CHUNK, quads - start), sums);
            for (uint32_t i = 0; i < TD_LANES; i++) {
                even[i] = (start ? even[i] : 0) + sums[TD_LANES + i];
                odd[i] = (start ? odd[i] : 0) + odd_sum(is_packed, sums[i], sums[TD_LANES + i]);
            }
        }
        finish(c, channel, even, TD_LANES, out);
        if (channel + 1 < c->layer->out_channels) finish(c, channel + 1, odd, TD_LANES, out);
    }
}

static TD_APART void convolve_pixel_from(const convolution *c, uint32_t first, const int8_t *pixel, int8_t *out)
{
    uint32_t width = c->layer->window.width, channels = c->layer->out_channels, quads = c->tiler.quads;
    bool is_packed = c->layer->option & PACKED;
    td_pixel_summer *sum = width == 2 ? td_sum_pixel_int16 : is_packed ? td_sum_pixel_packed : td_sum_pixel_plain;
    for (; first < channels; first += 4) {
        const uint32_t *weights = c->filters + first / 2 * c->pair_words;
        const uint32_t *more = first + 2 < channels ? weights + c->pair_words : weights;
        int64_t totals[4];
        totals[0] = totals[1] = totals[2] = totals[3] = 0;
        for (uint32_t start = 0; start < quads; start += CHUNK) {
            int32_t sums[4];
            uint32_t count = td_smaller(CHUNK, quads - start);
            sum(pixel + TD_LANES * width * start, weights + 2 * start, more + 2 * start, count, sums);
            totals[0] += sums[1], totals[1] += odd_sum(is_packed, sums[0], sums[1]);
            totals[2] += sums[3], totals[3] += odd_sum(is_packed, sums[2], sums[3]);
        }
        for (uint32_t i = 0; i < 4 && first + i < channels; i++) finish(c, first + i, &totals[i], 1, out);
    }
}

/* ---- With the short forms of requantization, where the layer has one ---- */

static bool make_tiles(const td_call *call, const convolution *c, td_cursor *cursor, uint32_t tiles, int8_t *out)
{
    const td_layer *layer = c->layer;
    td_tile_convolver *convolve = td_tile_convolvers[layer->option & ROUNDING];
    uint32_t channels = layer->out_channels, paired = convolve ? channels & ~1u : 0;
    uint32_t work = TD_LANES * TD_LANES * c->tiler.quads * channels;
    bool is_clamped = td_is_clamped(&layer->requantizer);
    td_tile_job job = {c->tiler.tile, (const uint32_t *)(const void *)c->tiler.copies, c->filters, out, channels,
                       2 * layer->requantizer.zero_point + 1, NULL};
    for (; tiles; tiles--, job.out += TD_LANES * channels * layer->window.width) {
        td_fill_tile(&c->tiler, cursor);
        if (paired) {
            job.out_end = job.out + paired;
            convolve(&job);
            if (is_clamped) td_clamp_bytes(&layer->requantizer, job.out, TD_LANES * channels);
        }
        if (paired < channels) convolve_tile_from(c, paired, job.out);
        if (!td_spend(call, work)) return false;
    }
    return true;
}

static bool make_pixels(const td_call *call, const convolution *c, td_cursor *cursor, uint32_t pixels, int8_t *out)
{
    const td_layer *layer = c->layer;
    const td_requantizer *requantizer = &layer->requantizer;
    td_pixel_convolver *convolve = td_pixel_convolvers[layer->option & ROUNDING];
    uint32_t channels = layer->out_channels, grouped = convolve ? channels & ~3u : 0;
    int8_t *patch = is_one_run(c) ? NULL : td_out(call, 1);
    td_pixel_job job = {patch, 4 * c->pair_words, c->tiler.quads, c->filters,
                        c->filters + grouped / 2 * c->pair_words, 2 * requantizer->zero_point + 1,
                        requantizer->per_channel ? NULL : &requantizer->factor};
    for (; pixels; pixels--, out += channels * layer->window.width, td_advance(cursor, &layer->window, 1)) {
        if (patch) td_gather(layer, cursor, patch, c->tiler.row_bytes);
        else job.pixel = td_pixel_at(&layer->window, cursor->image, cursor->y, cursor->x);
        if (grouped) {
            convolve(&job, out);
            if (td_is_clamped(requantizer)) td_clamp_bytes(requantizer, out, grouped);
        }
        if (grouped < channels) convolve_pixel_from(c, grouped, job.pixel, out);
        if (!td_spend(call, TD_LANES * c->tiler.quads * channels)) return false;
    }
    return true;
}

static td_status run(const td_call *call)
{
    convolution c;
    describe(call, &c);
    const td_window *window = &c.layer->window;
    uint32_t pixels = td_out_pixels(window), tiled = c.layer->option & TILED ? pixels - pixels % TD_LANES : 0;
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    int8_t *out = td_out(call, 0), *rest = out + tiled * c.layer->out_channels * window->width;
    if (tiled) {
        td_start_tiles(&c.tiler, td_out(call, 1));
        if (!make_tiles(call, &c, &cursor, tiled / TD_LANES, out)) return TD_STOPPED;
    }
    return make_pixels(call, &c, &cursor, pixels - tiled, rest) ? TD_OK : TD_STOPPED;
}

const td_kernel td_kernel_dsp_convolution = {verify, run};
