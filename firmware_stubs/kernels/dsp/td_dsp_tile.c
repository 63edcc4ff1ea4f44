#include "td_dsp_tile.h"

static int32_t last_window_start(const td_axis *axis)
{
    return (int32_t)((axis->out - 1) * axis->stride - axis->pad);
}

void td_plan_tiles(td_tiler *tiler, const td_layer *layer, uint32_t tile_rows)
{
    const td_window *window = &layer->window;
    const td_axis *rows = &window->rows, *columns = &window->columns;
    uint32_t pixel = td_pixel_bytes(window);
    tiler->layer = layer;
    tiler->rows = tile_rows;
    tiler->row_quads = (columns->kernel * window->channels + TD_LANES - 1) / TD_LANES;
    tiler->quads = tiler->row_quads * tile_rows;
    tiler->row_bytes = tiler->row_quads * TD_LANES * window->width;
    tiler->step = columns->stride * pixel;
    tiler->row_step = rows->dilation * columns->size * pixel;
    tiler->last_y = (int32_t)(rows->size - 1 - (tile_rows - 1) * rows->dilation);
    uint32_t pixels_read = (tiler->row_bytes + pixel - 1) / pixel;
    tiler->last_x = columns->dilation == 1 ? (int32_t)(columns->size - pixels_read) : -1;
    tiler->is_direct = !rows->pad && last_window_start(rows) <= (int32_t)rows->size - td_span(rows) &&
                       !columns->pad && last_window_start(columns) <= tiler->last_x;
}

static int8_t *padding_row(const td_tiler *tiler)
{
    return tiler->copies + TD_LANES * tiler->row_bytes;
}

void td_start_tiles(td_tiler *tiler, void *copies)
{
    tiler->copies = copies;
    if (!tiler->is_direct)
        td_fill_bytes(padding_row(tiler), tiler->layer->input_zero_point, tiler->row_bytes);
}

/* ---- Runs of bytes, one for each lane, into tiles ---- */

/* The assembly reads this by offset. */
typedef struct {
    uint32_t gaps[TD_LANES - 1]; /* from the first lane's run to the others' */
    uint32_t bytes;              /* in a run */
    uint32_t row_skip;           /* from the end of a run to the start of the next */
    uint32_t rows;               /* runs in a tile */
    uint32_t tile_skip;          /* from where a tile's next run would start, to the next tile's first */
} lane_runs;

/* Returns where the tiles go on. */
typedef uint32_t *run_copier(uintptr_t first, const lane_runs *runs, uint32_t tiles, uint32_t *to);

/* r8-r10: the gaps; r11: the end of the run; lr: the rows left. */
#define DEFINE_RUN_COPIER(name, store)                                                                       \
    static TD_ASSEMBLY uint32_t *name(TD_IN_REGISTER uintptr_t first, TD_IN_REGISTER const lane_runs *runs,  \
                                      TD_IN_REGISTER uint32_t tiles, TD_IN_REGISTER uint32_t *to)            \
    {                                                                                                        \
        __asm__(TD_LANDING "push   {r4-r11, lr}\n"                                                           \
                "ldm    r1, {r8-r10}\n"                                                                      \
                "1: ldr lr, [r1, #20]\n"                                                                     \
                "2: ldr r11, [r1, #12]\n"                                                                    \
                "add    r11, r0\n"                                                                           \
                ".balign 4\n"                                                                                \
                "3: ldr r5, [r0, r8]\n"                                                                      \
                "ldr    r6, [r0, r9]\n"                                                                      \
                "ldr    r7, [r0, r10]\n"                                                                     \
                "ldr    r4, [r0], #4\n" store                                                                \
                "cmp    r0, r11\n"                                                                           \
                "bne    3b\n"                                                                                \
                "ldr    r4, [r1, #16]\n"                                                                     \
                "add    r0, r4\n"                                                                            \
                "subs   lr, #1\n"                                                                            \
                "bne    2b\n"                                                                                \
                "ldr    r4, [r1, #24]\n"                                                                     \
                "add    r0, r4\n"                                                                            \
                "subs   r2, #1\n"                                                                            \
                "bne    1b\n"                                                                                \
                "mov    r0, r3\n"                                                                            \
                "pop    {r4-r11, pc}\n");                                                                    \
    }

DEFINE_RUN_COPIER(widen_runs, TD_WIDEN_QUAD("r12"))
DEFINE_RUN_COPIER(interleave_runs, "stm r3!, {r4-r7}\n") /* int16 values need no widening */

/* For each run, the assembly is given the four lanes' addresses. */
typedef const int8_t *lane_sources[TD_LANES];
typedef uint32_t *list_copier(lane_sources *list, uint32_t count, uint32_t bytes, uint32_t *to);

#define DEFINE_LIST_COPIER(name, store)                                                                      \
    static TD_ASSEMBLY uint32_t *name(TD_IN_REGISTER lane_sources *list, TD_IN_REGISTER uint32_t count,      \
                                      TD_IN_REGISTER uint32_t bytes, TD_IN_REGISTER uint32_t *to)            \
    {                                                                                                        \
        __asm__(TD_LANDING "push   {r4-r11, lr}\n"                                                           \
                "1: ldm r0!, {r8-r11}\n"                                                                     \
                "add    lr, r8, r2\n"                                                                        \
                ".balign 4\n"                                                                                \
                "2: ldr r4, [r8], #4\n"                                                                      \
                "ldr    r5, [r9], #4\n"                                                                      \
                "ldr    r6, [r10], #4\n"                                                                     \
                "ldr    r7, [r11], #4\n" store                                                               \
                "cmp    r8, lr\n"                                                                            \
                "bne    2b\n"                                                                                \
                "subs   r1, #1\n"                                                                            \
                "bne    1b\n"                                                                                \
                "mov    r0, r3\n"                                                                            \
                "pop    {r4-r11, pc}\n");                                                                    \
    }

DEFINE_LIST_COPIER(widen_list, TD_WIDEN_QUAD("r12"))
DEFINE_LIST_COPIER(interleave_list, "stm r3!, {r4-r7}\n")

/* ---- Tiles at an edge ---- */

typedef struct {
    uintptr_t corner; /* not a pointer, since padding puts it outside the input */
    int32_t y, x;
} lane;

#define MAX_LISTED 9 /* taps */

/* Where a pixel is whole quads, each tap is read in place or from the padding. */
static TD_APART void fill_by_tap(const td_tiler *tiler, const lane lanes[TD_LANES], uint32_t *tile)
{
    const td_window *window = &tiler->layer->window;
    const td_axis *columns = &window->columns;
    list_copier *copy = window->width == 1 ? widen_list : interleave_list;
    uint32_t pixel = td_pixel_bytes(window), batch = MAX_LISTED / columns->kernel;
    lane_sources list[MAX_LISTED];
    for (uint32_t done = 0; done < tiler->rows; done += batch) {
        uint32_t rows = td_smaller(batch, tiler->rows - done), taps = columns->kernel;
        const int8_t *padding = padding_row(tiler);
        for (uint32_t i = 0; i < TD_LANES; i++) {
            uint32_t y = (uint32_t)lanes[i].y + done * window->rows.dilation;
            uintptr_t start = lanes[i].corner + done * tiler->row_step;
            lane_sources *to = list;
            for (uint32_t left = rows; left; left--, y += window->rows.dilation, start += tiler->row_step) {
                uint32_t x = (uint32_t)lanes[i].x, size = y < window->rows.size ? columns->size : 0;
                uintptr_t at = start;
                lane_sources *end = to + taps;
                do (*to)[i] = x++ < size ? (const int8_t *)at : padding, at += pixel;
                while (++to != end);
            }
        }
        tile = copy(list, rows * taps, pixel, tile);
    }
}

/* A window's row is read in place, from the padding, or through the lane's copy. */
static TD_APART void fill_by_row(const td_tiler *tiler, const lane lanes[TD_LANES], uint32_t *tile)
{
    const td_layer *layer = tiler->layer;
    const td_window *window = &layer->window;
    list_copier *copy = window->width == 1 ? widen_list : interleave_list;
    uint32_t pixel = td_pixel_bytes(window);
    for (uint32_t k = 0; k < tiler->rows; k++) {
        lane_sources sources;
        for (uint32_t i = 0; i < TD_LANES; i++) {
            int32_t y = lanes[i].y + (int32_t)(k * window->rows.dilation), x = lanes[i].x;
            uintptr_t start = lanes[i].corner + k * tiler->row_step;
            if ((uint32_t)y >= window->rows.size) {
                sources[i] = padding_row(tiler);
            } else if (x >= 0 && x <= tiler->last_x) {
                sources[i] = (const int8_t *)start;
            } else {
                int8_t *row = tiler->copies + i * tiler->row_bytes;
                td_gather_row(layer, (const int8_t *)(start - (uint32_t)x * pixel), 0, x, row);
                sources[i] = row;
            }
        }
        tile = copy(&sources, 1, tiler->row_bytes, tile);
    }
}

static inline uintptr_t corner_at(const td_window *window, const td_cursor *cursor)
{
    uint32_t index = (uint32_t)cursor->y * window->columns.size + (uint32_t)cursor->x;
    return (uintptr_t)cursor->image + index * td_pixel_bytes(window);
}

/* For a tile at an edge, or across the end of a row. */
static TD_APART void fill_by_lane(const td_tiler *tiler, td_cursor *shared, uint32_t *tile)
{
    const td_window *window = &tiler->layer->window;
    const td_axis *columns = &window->columns;
    td_cursor cursor = *shared;
    lane lanes[TD_LANES];
    int32_t margins = 0;
    for (uint32_t i = 0; i < TD_LANES; i++, td_advance(&cursor, window, 1)) {
        lanes[i].corner = corner_at(window, &cursor), lanes[i].y = cursor.y, lanes[i].x = cursor.x;
        margins |= cursor.x | (tiler->last_x - cursor.x);
    }
    *shared = cursor;
    bool has_whole_quads = window->channels % TD_LANES == 0 && columns->dilation == 1;
    if (margins < 0 && has_whole_quads && columns->kernel <= MAX_LISTED) fill_by_tap(tiler, lanes, tile);
    else fill_by_row(tiler, lanes, tile);
}

void td_fill_tiles(const td_tiler *tiler, td_cursor *cursor, uint32_t *panel, uint32_t tiles)
{
    const td_window *window = &tiler->layer->window;
    const td_axis *columns = &window->columns;
    run_copier *copy = window->width == 1 ? widen_runs : interleave_runs;
    uint32_t step = tiler->step;
    while (tiles) {
        int32_t y = cursor->y, x = cursor->x, beside = tiler->last_x - x;
        uint32_t inside = 0;
        if ((y | x | beside | (tiler->last_y - y)) >= 0) {
            inside = td_smaller((uint32_t)beside / columns->stride + 1, columns->out - cursor->column);
            inside = td_smaller(inside / TD_LANES, tiles);
        }
        if (!inside) {
            fill_by_lane(tiler, cursor, panel);
            panel += 2 * TD_LANES * tiler->quads, tiles--;
            continue;
        }
        lane_runs runs = {{step, 2 * step, 3 * step}, tiler->row_bytes, tiler->row_step - tiler->row_bytes,
                          tiler->rows, TD_LANES * step - tiler->rows * tiler->row_step};
        panel = copy(corner_at(window, cursor), &runs, inside, panel);
        td_advance(cursor, window, TD_LANES * inside);
        tiles -= inside;
    }
}
