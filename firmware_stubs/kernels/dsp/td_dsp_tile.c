#include "td_dsp_tile.h"

static int32_t last_start(const td_axis *axis)
{
    return (int32_t)((axis->out - 1) * axis->stride - axis->pad);
}

void td_plan_tiles(td_tiler *tiler, const td_layer *layer)
{
    const td_window *window = &layer->window;
    const td_axis *rows = &window->rows, *columns = &window->columns;
    uint32_t pixel = td_pixel_bytes(window);
    tiler->layer = layer;
    tiler->row_quads = (columns->kernel * window->channels + TD_LANES - 1) / TD_LANES;
    tiler->quads = tiler->row_quads * rows->kernel;
    tiler->row_bytes = tiler->row_quads * TD_LANES * window->width;
    tiler->step = columns->stride * pixel;
    tiler->row_step = rows->dilation * columns->size * pixel;
    tiler->last_y = (int32_t)rows->size - td_span(rows);
    uint32_t pixels_read = (tiler->row_bytes + pixel - 1) / pixel;
    tiler->last_x = columns->dilation == 1 ? (int32_t)(columns->size - pixels_read) : -1;
    tiler->is_direct = !rows->pad && last_start(rows) <= tiler->last_y && !columns->pad &&
                       last_start(columns) <= tiler->last_x;
}

static int8_t *padding_row(const td_tiler *tiler)
{
    return tiler->copies + TD_LANES * tiler->row_bytes;
}

void td_start_tiles(td_tiler *tiler, void *scratch)
{
    tiler->tile = scratch;
    tiler->copies = (int8_t *)(tiler->tile + 2 * TD_LANES * tiler->quads);
    if (tiler->is_direct) return;
    td_fill_bytes(padding_row(tiler), tiler->layer->input_zero_point, tiler->row_bytes);
}

/* int16 values need no widening. */
static TD_APART uint32_t *interleave(const int8_t *a, const int8_t *b, const int8_t *c, const int8_t *d,
                                     uint32_t bytes, uint32_t *tile)
{
    for (uint32_t i = 0; i < bytes; i += 4, tile += TD_LANES) {
        tile[0] = td_load_word(a + i), tile[1] = td_load_word(b + i);
        tile[2] = td_load_word(c + i), tile[3] = td_load_word(d + i);
    }
    return tile;
}

/* One window at an edge. Its rows inside the input are read in place, or else through its copy. */
typedef struct {
    const int8_t *image;
    int32_t y, x;
    uint32_t offset; /* in the image, of its first column inside the input, on the row that is next */
    uint32_t left, count; /* the bytes of padding before that column, and the bytes inside */
    bool is_copied;
} lane;

static void start_lane(const td_tiler *tiler, const td_cursor *cursor, int8_t *copy, lane *out)
{
    const td_window *window = &tiler->layer->window;
    int32_t x = cursor->x, size = (int32_t)window->columns.size;
    int32_t first = td_limit(x, 0, size), end = td_limit(x + (int32_t)window->columns.kernel, 0, size);
    uint32_t pixel = td_pixel_bytes(window);
    out->image = cursor->image, out->y = cursor->y, out->x = x;
    out->offset = ((uint32_t)cursor->y * (uint32_t)size + (uint32_t)first) * pixel;
    out->is_copied = x < 0 || x > tiler->last_x;
    out->count = (uint32_t)(end - first) * pixel;
    out->left = out->count ? (uint32_t)(first - x) * pixel : 0;
    if (out->is_copied) td_fill_bytes(copy, tiler->layer->input_zero_point, tiler->row_bytes);
}

static inline const int8_t *next_row(const td_tiler *tiler, lane *at, int8_t *copy)
{
    const td_window *window = &tiler->layer->window;
    int32_t y = at->y;
    uint32_t offset = at->offset;
    at->y += (int32_t)window->rows.dilation;
    at->offset += tiler->row_step;
    if ((uint32_t)y >= window->rows.size) return padding_row(tiler);
    if (!at->is_copied) return at->image + offset;
    if (window->columns.dilation == 1) td_copy_bytes(copy + at->left, at->image + offset, at->count);
    else td_gather_row(tiler->layer, at->image, y, at->x, copy);
    return copy;
}

/* For a tile at an edge, or across the end of a row. */
static TD_APART void fill_by_lane(const td_tiler *shared, td_cursor *cursor)
{
    const td_tiler tiler = *shared;
    const td_window *window = &tiler.layer->window;
    uint32_t *tile = tiler.tile, bytes = tiler.row_bytes;
    lane lanes[TD_LANES];
    for (uint32_t i = 0; i < TD_LANES; i++, td_advance(cursor, window, 1)) {
        start_lane(&tiler, cursor, tiler.is_direct ? NULL : tiler.copies + i * bytes, &lanes[i]);
    }
    for (uint32_t k = window->rows.kernel; k; k--) {
        const int8_t *rows[TD_LANES];
        rows[0] = next_row(&tiler, &lanes[0], tiler.copies);
        rows[1] = next_row(&tiler, &lanes[1], tiler.copies + bytes);
        rows[2] = next_row(&tiler, &lanes[2], tiler.copies + 2 * bytes);
        rows[3] = next_row(&tiler, &lanes[3], tiler.copies + 3 * bytes);
        tile = window->width == 1 ? td_widen_quads(rows, tiler.row_quads, tile, 0)
                                  : interleave(rows[0], rows[1], rows[2], rows[3], bytes, tile);
    }
}

void td_fill_tile(const td_tiler *tiler, td_cursor *cursor)
{
    const td_window *window = &tiler->layer->window;
    int32_t y = cursor->y, x = cursor->x;
    if (cursor->column + TD_LANES > window->columns.out || (y | x) < 0 || y > tiler->last_y ||
        x + (int32_t)((TD_LANES - 1) * window->columns.stride) > tiler->last_x) {
        fill_by_lane(tiler, cursor);
        return;
    }
    const int8_t *corner = td_pixel_at(window, cursor->image, y, x);
    td_advance(cursor, window, TD_LANES);
    for (uint32_t *tile = tiler->tile;; corner += tiler->row_step) {
        uint32_t step = tiler->step;
        const int8_t *rows[TD_LANES] = {corner, corner + step, corner + 2 * step, corner + 3 * step};
        tile = window->width == 1 ? td_widen_quads(rows, tiler->row_quads, tile, 0)
                                  : interleave(rows[0], rows[1], rows[2], rows[3], tiler->row_bytes, tile);
        if ((int8_t *)tile == tiler->copies) return;
    }
}
