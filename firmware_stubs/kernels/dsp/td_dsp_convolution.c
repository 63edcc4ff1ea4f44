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
    bool has_short_records = layer->option & TILED ? layer->requantizer.per_channel : window->width == 1;
    return (has_short_records || (layer->option & ROUNDING) == TD_GENERAL) &&
           td_holds(&call->inputs[1], td_times(c.pair_words, (layer->out_channels + 1) / 2), 4) &&
           scratch_bytes(&c) <= td_scratch_size(call);
}

/* ---- In general: for any shift, any depth and int16 data ---- */

static inline int32_t odd_sum(bool is_packed, int32_t given, int32_t even)
{
    return is_packed ? (int32_t)((uint32_t)given - (uint32_t)even) >> 8 : given;
}

static inline const int32_t *record_of(const convolution *c, uint32_t channel)
{
    const uint32_t *pair = c->filters + channel / 2 * c->pair_words;
    return (const int32_t *)pair + 2 * c->tiler.quads + channel % 2 * c->record_words;
}

/* Stores one channel of a tile. The copies let the compiler keep what they hold in registers. */
static TD_APART void finish_tile(const convolution *c, uint32_t channel, const int64_t *sums, void *out)
{
    const td_requantizer requantizer = c->layer->requantizer;
    const int32_t *restrict record = record_of(c, channel);
    uint32_t pitch = c->layer->out_channels;
    if (c->layer->window.width == 2) {
        int16_t *restrict to = (int16_t *)out + channel;
        for (uint32_t i = 0; i < TD_LANES; i++) to[i * pitch] = td_finish16(&requantizer, record, sums[i]);
    } else {
        int8_t *restrict to = (int8_t *)out + channel;
        for (uint32_t i = 0; i < TD_LANES; i++) {
            to[i * pitch] = td_finish8(&requantizer, record, (uint32_t)sums[i]);
        }
    }
}

static TD_APART void convolve_any_tile(const convolution *c, int8_t *out)
{
    bool is_packed = c->layer->option & PACKED;
    td_tile_summer *sum = is_packed ? td_sum_tile_packed : td_sum_tile_plain;
    uint32_t quads = c->tiler.quads;
    for (uint32_t channel = 0; channel < c->layer->out_channels; channel += 2) {
        const uint32_t *weights = c->filters + channel / 2 * c->pair_words;
        int64_t even[TD_LANES], odd[TD_LANES];
        int32_t sums[2 * TD_LANES];
        sum(c->tiler.tile, weights, td_smaller(CHUNK, quads), sums);
        for (uint32_t i = 0; i < TD_LANES; i++) {
            even[i] = sums[TD_LANES + i], odd[i] = odd_sum(is_packed, sums[i], sums[TD_LANES + i]);
        }
        for (uint32_t start = CHUNK; start < quads; start += CHUNK) {
            sum(c->tiler.tile + 8 * start, weights + 2 * start, td_smaller(CHUNK, quads - start), sums);
            for (uint32_t i = 0; i < TD_LANES; i++) {
                even[i] += sums[TD_LANES + i], odd[i] += odd_sum(is_packed, sums[i], sums[TD_LANES + i]);
            }
        }
        finish_tile(c, channel, even, out);
        if (channel + 1 < c->layer->out_channels) finish_tile(c, channel + 1, odd, out);
    }
}

static TD_APART void convolve_any_pixel(const convolution *c, const int8_t *pixel, void *out)
{
    uint32_t width = c->layer->window.width, channels = c->layer->out_channels, quads = c->tiler.quads;
    bool is_packed = c->layer->option & PACKED;
    td_pixel_summer *sum = is_packed ? td_sum_pixel_packed : td_sum_pixel_plain;
    if (width == 2) sum = td_sum_pixel_int16;
    for (uint32_t first = 0; first < channels; first += 4) {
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
        for (uint32_t i = first; i < td_smaller(first + 4, channels); i++) {
            const td_requantizer *requantizer = &c->layer->requantizer;
            if (width == 2) ((int16_t *)out)[i] = td_finish16(requantizer, record_of(c, i), totals[i % 4]);
            else ((int8_t *)out)[i] = td_finish8(requantizer, record_of(c, i), (uint32_t)totals[i % 4]);
        }
    }
}

/* ---- With a short form of requantization. Channels that fill no group go through a buffer. ---- */

static inline void convolve_tile(const convolution *c, td_tile_convolver *convolve, td_tile_job *job)
{
    uint32_t width = c->layer->window.width, pitch = job->out_pitch, paired = pitch & ~(2 * width - 1);
    job->out_end = job->out + paired;
    if (paired) convolve(job);
    if (paired == pitch) return;
    int16_t pairs[TD_LANES][2];
    td_tile_job last = *job;
    last.filters += c->layer->out_channels / 2 * c->pair_words;
    last.out = (int8_t *)pairs, last.out_end = last.out + 2 * width, last.out_pitch = sizeof *pairs;
    convolve(&last);
    for (uint32_t i = 0; i < TD_LANES; i++) {
        if (width == 2) td_memcpy(job->out_end + i * pitch, pairs[i], 2);
        else td_memcpy(job->out_end + i * pitch, pairs[i], 1);
    }
}

/* Such as a detector's only output. Its partner's weights are zero, so a packed halfword is its own. */
static TD_APART int8_t convolve_lone_channel(const convolution *c, const int8_t *pixel,
                                             const uint32_t *weights)
{
    const uint32_t *record = weights + 2 * c->tiler.quads;
    uint32_t sum = 0;
    for (; weights != record; weights += 2, pixel += TD_LANES) {
        sum = td_add_products(sum, td_add_even_bytes(0, td_load_word(pixel)), weights[0]);
        sum = td_add_products(sum, td_add_odd_bytes(0, td_load_word(pixel)), weights[1]);
    }
    return td_finish8(&c->layer->requantizer, (const int32_t *)record, sum);
}

static inline void convolve_pixel(const convolution *c, const int8_t *pixel, int8_t *out)
{
    const td_requantizer *requantizer = &c->layer->requantizer;
    td_pixel_convolver *convolve = td_pixel_convolvers[c->layer->option & ROUNDING];
    uint32_t channels = c->layer->out_channels, rest = channels % 4, grouped = channels - rest;
    td_pixel_job job = {pixel, 4 * c->pair_words, c->tiler.quads, c->filters,
                        c->filters + grouped / 2 * c->pair_words, td_short_offset(c->layer),
                        requantizer->per_channel ? NULL : &requantizer->factor};
    if (grouped) convolve(&job, out);
    if (grouped && td_is_clamped(requantizer, 1)) td_clamp_values(false, requantizer, out, grouped);
    if (rest == 1) out[grouped] = convolve_lone_channel(c, pixel, job.filters_end);
    if (rest <= 1) return;
    int8_t group[4];
    job.filters = job.filters_end;
    job.filters_end += (rest + 1) / 2 * c->pair_words;
    if (rest == 2) job.pair_bytes = 0; /* the one pair twice */
    convolve(&job, group);
    td_clamp_values(false, requantizer, group, 4);
    td_copy_bytes(out + grouped, group, rest);
}

/* ---- The whole layer ---- */

static bool make_tiles(const td_call *call, const convolution *c, td_cursor *cursor, uint32_t tiles,
                       int8_t *out)
{
    const td_layer *layer = c->layer;
    td_tile_convolver *convolve = td_tile_convolvers[layer->option & ROUNDING];
    uint32_t width = layer->window.width, pitch = layer->out_channels * width;
    uint32_t work = TD_LANES * TD_LANES * c->tiler.quads * layer->out_channels;
    bool needs_clamp = convolve && td_is_clamped(&layer->requantizer, width);
    if (convolve && width == 2) convolve = td_convolve_tile_int16;
    const uint32_t *tile = c->tiler.tile;
    td_tile_job job = {tile, tile + 8 * c->tiler.quads, c->filters, out, pitch, td_short_offset(layer), NULL};
    for (; tiles; tiles--, job.out += TD_LANES * pitch) {
        td_fill_tile(&c->tiler, cursor);
        if (convolve) convolve_tile(c, convolve, &job);
        else convolve_any_tile(c, job.out);
        if (needs_clamp) {
            if (width == 2) td_clamp_values(true, &layer->requantizer, job.out, TD_LANES * pitch);
            else td_clamp_values(false, &layer->requantizer, job.out, TD_LANES * pitch);
        }
        if (!td_spend(call, work)) return false;
    }
    return true;
}

static bool make_pixels(const td_call *call, const convolution *c, td_cursor *cursor, uint32_t pixels,
                        int8_t *out)
{
    const td_layer *layer = c->layer;
    int8_t *patch = is_one_run(c) ? NULL : td_out(call, 1);
    for (; pixels; pixels--, out += layer->out_channels * layer->window.width) {
        const int8_t *pixel = td_window_bytes(layer, cursor, patch, c->tiler.row_bytes);
        if (layer->option & ROUNDING && layer->window.width == 1) convolve_pixel(c, pixel, out);
        else convolve_any_pixel(c, pixel, out);
        td_advance(cursor, &layer->window, 1);
        if (!td_spend(call, TD_LANES * c->tiler.quads * layer->out_channels)) return false;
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
