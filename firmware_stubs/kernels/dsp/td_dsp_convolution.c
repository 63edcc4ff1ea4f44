/* Convolution or fully connected layer, with its rescale and clamp.
 *
 * Inputs: the data, and for each pair of output channels its weights (td_dsp_products.h) and two records.
 * Each row of a window is padded to whole quads, with zero weights. `option` is a td_rounding and the flags
 * below. If TILED, scratch holds a tile and then, unless the layer is direct, one row of a window for each
 * lane. Pixels that fill no tile are gathered there one by one. */
#include "td_dsp_products.h"

enum { ROUNDING = 3, PACKED = 4, TILED = 8 };

/* Quads whose products cannot overflow: packed odd sums have 24 bits, and int16 inputs soon fill 32. */
#define CHUNK 124

typedef struct {
    const td_layer *layer;
    const uint32_t *filters;
    const int8_t *input_end;
    uint32_t *scratch;
    uint32_t row_quads, quads;         /* in one row of a window, and in all of it */
    uint32_t record_words, pair_words; /* of the filters */
    uint32_t row_bytes;                /* of one row of a window, padded */
    bool is_direct;                    /* every row of every window can be read where it is */
} convolution;

static bool is_padded(const td_axis *axis)
{
    return axis->pad || (axis->out - 1) * axis->stride + (uint32_t)td_span(axis) > axis->size;
}

static convolution describe(const td_call *call)
{
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    uint32_t run = window->columns.kernel * window->channels;
    convolution c;
    c.layer = layer;
    c.filters = td_in(call, 1);
    c.input_end = (const int8_t *)td_in(call, 0) + call->inputs[0].size;
    c.scratch = call->output_count > 1 ? td_out(call, 1) : NULL;
    c.row_quads = (run + TD_LANES - 1) / TD_LANES;
    c.quads = c.row_quads * window->rows.kernel;
    c.record_words = td_record_words(layer);
    c.pair_words = 2 * (c.quads + c.record_words);
    c.row_bytes = c.row_quads * TD_LANES * window->width;
    c.is_direct = run % TD_LANES == 0 && window->columns.dilation == 1 && !is_padded(&window->rows) &&
                  !is_padded(&window->columns);
    return c;
}

static uint32_t scratch_bytes(const convolution *c)
{
    uint32_t rows = c->layer->window.rows.kernel;
    if (c->layer->option & TILED) return c->quads * 32 + (c->is_direct ? 0 : TD_LANES * c->row_bytes);
    return c->is_direct && rows == 1 ? 0 : rows * c->row_bytes;
}

static bool verify(const td_call *call)
{
    if (!td_layer_fits(call, 2)) return false;
    const td_layer *layer = call->params;
    const td_window *window = &layer->window;
    if (td_times4(window->rows.kernel, window->columns.kernel, window->channels, 1) > 1u << 25) return false;
    convolution c = describe(call);
    bool has_short_records = window->width == 1 && layer->requantizer.per_channel;
    return (has_short_records || (layer->option & ROUNDING) == TD_GENERAL) &&
           td_holds(&call->inputs[1], td_times(c.pair_words, (layer->out_channels + 1) / 2), 4) &&
           scratch_bytes(&c) <= td_scratch_size(call);
}

/* ---- Tiles ---- */

static void copy_tile(const int8_t *const sources[TD_LANES], uint32_t quads, uint32_t *tile)
{
    const int8_t *a = sources[0], *b = sources[1], *c = sources[2], *d = sources[3];
    for (uint32_t i = 0; i < 8 * quads; i += 4, tile += TD_LANES) {
        tile[0] = td_load_word(a + i), tile[1] = td_load_word(b + i);
        tile[2] = td_load_word(c + i), tile[3] = td_load_word(d + i);
    }
}

static inline void fill_row(const convolution *c, const int8_t *const sources[TD_LANES], uint32_t *tile)
{
    if (c->layer->window.width == 1) td_widen_tile(sources, c->row_quads, tile, 0);
    else copy_tile(sources, c->row_quads, tile);
}

/* True if `count` windows from the cursor on have no padding, and their last quads end within the input. */
static inline bool is_inside(const convolution *c, const td_cursor *at, uint32_t count)
{
    if (c->is_direct) return true;
    const td_window *window = &c->layer->window;
    int32_t last_y = at->y + td_span(&window->rows) - 1;
    int32_t last_x = at->x + (int32_t)((count - 1) * window->columns.stride);
    return (at->y | at->x) >= 0 && (uint32_t)last_y < window->rows.size && window->columns.dilation == 1 &&
           (uint32_t)last_x + window->columns.kernel <= window->columns.size &&
           (uint32_t)(c->input_end - td_pixel_at(window, at->image, last_y, last_x)) >= c->row_bytes;
}

/* For a tile at an edge, or across the end of a row. */
static TD_APART void fill_tile_by_lane(const convolution *c, td_cursor *cursor)
{
    const td_window *window = &c->layer->window;
    uint32_t row_pitch = window->rows.dilation * window->columns.size * td_pixel_bytes(window);
    int8_t *rows = (int8_t *)(c->scratch + 8 * c->quads);
    td_cursor cursors[TD_LANES];
    const int8_t *corners[TD_LANES], *sources[TD_LANES];
    for (uint32_t i = 0; i < TD_LANES; i++, td_advance(cursor, window, 1)) {
        cursors[i] = *cursor;
        corners[i] = is_inside(c, cursor, 1) ? td_pixel_at(window, cursor->image, cursor->y, cursor->x) : NULL;
    }
    for (uint32_t k = 0; k < window->rows.kernel; k++) {
        for (uint32_t i = 0; i < TD_LANES; i++) {
            if (corners[i]) {
                sources[i] = corners[i] + k * row_pitch;
            } else {
                int32_t y = cursors[i].y + (int32_t)(k * window->rows.dilation);
                td_gather_row(c->layer, cursors[i].image, y, cursors[i].x, rows + i * c->row_bytes);
                sources[i] = rows + i * c->row_bytes;
            }
        }
        fill_row(c, sources, c->scratch + 8 * k * c->row_quads);
    }
}

static inline void fill_tile(const convolution *c, td_cursor *cursor)
{
    const td_window *window = &c->layer->window;
    if (cursor->column + TD_LANES > window->columns.out || !is_inside(c, cursor, TD_LANES)) {
        fill_tile_by_lane(c, cursor);
        return;
    }
    uint32_t step = window->columns.stride * td_pixel_bytes(window);
    uint32_t row_pitch = window->rows.dilation * window->columns.size * td_pixel_bytes(window);
    const int8_t *row = td_pixel_at(window, cursor->image, cursor->y, cursor->x);
    for (uint32_t *tile = c->scratch, *end = tile + 8 * c->quads;; row += row_pitch) {
        const int8_t *sources[TD_LANES] = {row, row + step, row + 2 * step, row + 3 * step};
        fill_row(c, sources, tile);
        if ((tile += 8 * c->row_quads) == end) break;
    }
    td_advance(cursor, window, TD_LANES);
}

static inline int32_t odd_sum(const convolution *c, int32_t given, int32_t even)
{
    return c->layer->option & PACKED ? (int32_t)((uint32_t)given - (uint32_t)even) >> 8 : given;
}

/* Stores `count` values of one channel, in consecutive pixels. */
static inline void finish(const convolution *c, uint32_t channel, const int64_t *sums, uint32_t count, void *out)
{
    const td_layer *layer = c->layer;
    const uint32_t *pair = c->filters + channel / 2 * c->pair_words;
    const int32_t *record = (const int32_t *)pair + 2 * c->quads + channel % 2 * c->record_words;
    for (uint32_t i = 0; i < count; i++, channel += layer->out_channels) {
        if (layer->window.width == 2) ((int16_t *)out)[channel] = td_finish16(&layer->requantizer, record, sums[i]);
        else ((int8_t *)out)[channel] = td_finish8(&layer->requantizer, record, (uint32_t)sums[i]);
    }
}

/* The channels from `first` on, which the short forms of requantization did not make. */
static TD_APART void convolve_tile_in_general(const convolution *c, uint32_t first, int8_t *out)
{
    td_tile_summer *sum = c->layer->option & PACKED ? td_sum_tile_packed : td_sum_tile_plain;
    for (uint32_t channel = first; channel < c->layer->out_channels; channel += 2) {
        const uint32_t *weights = c->filters + channel / 2 * c->pair_words;
        int64_t even[TD_LANES] = {0}, odd[TD_LANES] = {0};
        for (uint32_t start = 0; start < c->quads; start += CHUNK) {
            int32_t sums[2 * TD_LANES];
            sum(c->scratch + 8 * start, weights + 2 * start, td_smaller(CHUNK, c->quads - start), sums);
            for (uint32_t i = 0; i < TD_LANES; i++) {
                even[i] += sums[TD_LANES + i];
                odd[i] += odd_sum(c, sums[i], sums[TD_LANES + i]);
            }
        }
        finish(c, channel, even, TD_LANES, out);
        if (channel + 1 < c->layer->out_channels) finish(c, channel + 1, odd, TD_LANES, out);
    }
}

/* ---- Single pixels ---- */

static TD_APART void convolve_pixel(const convolution *c, const int8_t *patch, int8_t *out)
{
    const td_layer *layer = c->layer;
    uint32_t width = layer->window.width, channels = layer->out_channels;
    td_pixel_summer *sum = width == 2               ? td_sum_pixel_int16
                           : layer->option & PACKED ? td_sum_pixel_packed
                                                    : td_sum_pixel_plain;
    for (uint32_t first = 0; first < channels; first += 4) {
        const uint32_t *weights = c->filters + first / 2 * c->pair_words;
        const uint32_t *more = first + 2 < channels ? weights + c->pair_words : weights;
        int64_t totals[4] = {0};
        for (uint32_t start = 0; start < c->quads; start += CHUNK) {
            int32_t sums[4];
            uint32_t quads = td_smaller(CHUNK, c->quads - start);
            sum(patch + TD_LANES * width * start, weights + 2 * start, more + 2 * start, quads, sums);
            totals[0] += sums[1], totals[1] += odd_sum(c, sums[0], sums[1]);
            totals[2] += sums[3], totals[3] += odd_sum(c, sums[2], sums[3]);
        }
        for (uint32_t i = 0; i < 4 && first + i < channels; i++) finish(c, first + i, &totals[i], 1, out);
    }
}

static td_status run(const td_call *call)
{
    const convolution c = describe(call);
    const td_layer *layer = c.layer;
    const td_window *window = &layer->window;
    uint32_t channels = layer->out_channels, out_bytes = channels * window->width;
    uint32_t work = c.quads * TD_LANES * channels, left = td_out_pixels(window);
    td_tile_convolver *convolve_tile = td_tile_convolvers[layer->option & ROUNDING];
    uint32_t quick_channels = convolve_tile ? channels & ~1u : 0;
    td_cursor cursor = td_first_pixel(window, td_in(call, 0));
    td_tile_job job = {c.scratch, NULL, c.filters, td_out(call, 0), channels, 0, NULL};
    job.offset = 2 * layer->requantizer.zero_point + 1;

    for (; layer->option & TILED && left >= TD_LANES; left -= TD_LANES, job.out += TD_LANES * out_bytes) {
        fill_tile(&c, &cursor);
        if (quick_channels) {
            job.tile_end = c.scratch + 8 * c.quads;
            job.out_end = job.out + quick_channels;
            convolve_tile(&job);
            td_clamp_bytes(&layer->requantizer, job.out, TD_LANES * channels);
        }
        if (quick_channels < channels) convolve_tile_in_general(&c, quick_channels, job.out);
        if (!td_spend(call, TD_LANES * work)) return TD_STOPPED;
    }
    for (; left; left--, job.out += out_bytes, td_advance(&cursor, window, 1)) {
        if (c.is_direct && window->rows.kernel == 1) {
            convolve_pixel(&c, td_pixel_at(window, cursor.image, cursor.y, cursor.x), job.out);
        } else {
            td_gather(layer, &cursor, (int8_t *)c.scratch, c.row_bytes);
            convolve_pixel(&c, (const int8_t *)c.scratch, job.out);
        }
        if (!td_spend(call, work)) return TD_STOPPED;
    }
    return TD_OK;
}

const td_kernel td_kernel_dsp_convolution = {verify, run};
