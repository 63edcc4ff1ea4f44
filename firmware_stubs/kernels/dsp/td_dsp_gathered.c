/* int8 convolution whose tiles are gathered by a list of offsets. It suits a first layer, whose pixels are
 * too narrow for each row of a window to be padded to whole quads.
 *
 * Inputs: the data; packed weights and records (td_dsp_products.h); and the offset from a window's corner of
 * each quad, then of each single value, then one that is not used. `option` is a td_rounding.
 * Scratch is a panel, then a stage for `staged_rows` rows of the input with their padding. With none, the
 * input is read in place. The outputs of a last, partial tile go through the stage too. */
#include "td_dsp_tile.h"

typedef struct {
    td_layer layer;
    uint32_t quads, singles; /* an even number of singles */
    uint32_t tiles;          /* in the panel */
    uint32_t staged_rows;
} gathered_params;

#define MAX_GATHERED 1024 /* quads or singles */

/* The assembly reads this by offset. */
typedef struct {
    const uint32_t *offsets, *quads_end, *singles_end;
} offset_list;

#define GATHER_SINGLE(half)                                                                                  \
    "ldrsb  r4, [r8, r12]\n ldrsb r5, [r9, r12]\n ldrsb r6, [r10, r12]\n ldrsb r7, [r11, r12]\n"             \
    "ldr    r12, [r2, #4]!\n"                                                                                \
    "strh   r4, [r3, #" half "]\n strh r5, [r3, #4 + " half "]\n"                                            \
    "strh   r6, [r3, #8 + " half "]\n strh r7, [r3, #12 + " half "]\n"

/* r1: where this kind of offset ends; r2: the offset that r12 holds; r8-r11: the corners. */
static TD_ASSEMBLY void gather_tiles(TD_IN_REGISTER const int8_t *const *corners,
                                     TD_IN_REGISTER const int8_t *const *corners_end,
                                     TD_IN_REGISTER const offset_list *list, TD_IN_REGISTER uint32_t *panel)
{
    __asm__(TD_LANDING "push   {r1, r4-r11, lr}\n"
            "ldm    r2, {r4-r6}\n"
            "push   {r4-r6}\n"
            "1: ldm r0!, {r8-r11}\n"
            "ldr    r2, [sp]\n"
            "ldr    r1, [sp, #4]\n"
            "ldr    r12, [r2]\n"
            "cmp    r2, r1\n"
            "beq    3f\n"
            ".balign 4\n"
            "2: ldr r4, [r8, r12]\n ldr r5, [r9, r12]\n ldr r6, [r10, r12]\n ldr r7, [r11, r12]\n"
            "ldr    r12, [r2, #4]!\n" TD_WIDEN_QUAD("lr")
            "cmp    r2, r1\n"
            "bne    2b\n"
            "3: ldr r1, [sp, #8]\n"
            "ldr    lr, [sp, #12]\n"
            "cmp    r2, r1\n"
            "beq    5f\n"
            ".balign 4\n"
            "4:\n" GATHER_SINGLE("0") GATHER_SINGLE("2")
            "adds   r3, #16\n"
            "cmp    r2, r1\n"
            "bne    4b\n"
            "5: cmp r0, lr\n"
            "bne    1b\n"
            "add    sp, #16\n"
            "pop    {r4-r11, pc}\n");
}

static uint32_t gathered_steps(const gathered_params *p)
{
    return 2 * p->quads + p->singles / 2;
}

/* From the first position that any window reads to the last, padding included. */
static uint32_t reach_of(const td_axis *axis)
{
    return (axis->out - 1) * axis->stride + (uint32_t)td_span(axis);
}

/* The bytes between two rows, where windows are read from. UINT32_MAX if that overflows. */
static uint32_t gathered_pitch(const gathered_params *p)
{
    const td_window *window = &p->layer.window;
    if (!p->staged_rows) return window->columns.size * window->channels;
    uint32_t bytes = td_times(reach_of(&window->columns), window->channels);
    return bytes > INT32_MAX ? UINT32_MAX : (bytes + 3) & ~3u;
}

static bool windows_can_be_read(const gathered_params *p)
{
    const td_axis *rows = &p->layer.window.rows, *columns = &p->layer.window.columns;
    if (!p->staged_rows)
        return !rows->pad && !columns->pad && reach_of(rows) <= rows->size &&
               reach_of(columns) <= columns->size;
    uint32_t crossed = columns->out % TD_LANES ? (columns->out + TD_LANES - 2) / columns->out : 0;
    return p->staged_rows >= td_smaller(crossed, rows->out - 1) * rows->stride + (uint32_t)td_span(rows);
}

static bool verify_gathered(const td_call *call)
{
    const gathered_params *p = call->params;
    if (!td_has(call, 3, 2, sizeof *p) || !td_layer_fits(call, 3)) return false;
    const td_layer *layer = &p->layer;
    const td_window *window = &layer->window;
    uint32_t steps = gathered_steps(p), pitch = gathered_pitch(p), count = p->quads + p->singles;
    if (window->width != 1 || window->batch != 1 || !layer->requantizer.per_channel ||
        p->quads > MAX_GATHERED || p->singles > MAX_GATHERED || p->singles % 2 || steps < 2 ||
        p->tiles - 1 >= TD_MAX_TILES || layer->option <= TD_GENERAL || layer->option >= TD_ROUNDINGS ||
        !windows_can_be_read(p) ||
        !td_holds(&call->inputs[1], td_times(steps + 6, (layer->out_channels + 1) / 2), 4) ||
        !td_is_constant(&call->inputs[2]) || !td_holds(&call->inputs[2], count + 1, 4)) {
        return false;
    }
    uint64_t panel = 4 * TD_LANES * steps * p->tiles,
             stage = (uint64_t)p->staged_rows * pitch + 3 * !!p->staged_rows;
    uint64_t partial = td_out_pixels(window) % TD_LANES ? (uint64_t)TD_LANES * layer->out_channels : 0;
    if (panel + (stage > partial ? stage : partial) > td_scratch_size(call)) return false;
    uint32_t end = (uint32_t)(td_span(&window->rows) - 1) * pitch +
                   (uint32_t)td_span(&window->columns) * window->channels;
    const uint32_t *offsets = td_in(call, 2);
    for (uint32_t i = 0; i < count; i++) {
        if (offsets[i] >= end || (i < p->quads && end - offsets[i] < TD_LANES)) return false;
    }
    return true;
}

/* Stages the rows that `count` rows of the output need, from `row` on. The padding beside them is there. */
static TD_APART void stage_rows(const gathered_params *p, const int8_t *input, uint32_t row, uint32_t count,
                                int8_t *stage)
{
    const td_window *window = &p->layer.window;
    const td_axis *rows = &window->rows, *columns = &window->columns;
    uint32_t pitch = gathered_pitch(p), left = td_smaller(columns->pad, reach_of(columns));
    uint32_t bytes = td_smaller(columns->size, reach_of(columns) - left) * window->channels;
    uint32_t y = row * rows->stride - rows->pad,
             end = y + (count - 1) * rows->stride + (uint32_t)td_span(rows);
    for (int8_t *to = stage + left * window->channels; y != end; y++, to += pitch) {
        if (y < rows->size) td_copy_long_run(to, input + y * columns->size * window->channels, bytes);
        else td_fill_bytes(to, p->layer.input_zero_point, bytes);
    }
}

typedef struct {
    uintptr_t corner;
    uint32_t columns_left; /* in its row, with itself */
    uint32_t columns, step, row_skip;
} corner_walk;

/* Lanes beyond `count` repeat the last corner. Returns where the tiles' corners end. */
static TD_APART const int8_t **list_corners(corner_walk *walk, uint32_t count, const int8_t **corners)
{
    uintptr_t corner = walk->corner;
    uint32_t left = walk->columns_left, step = walk->step;
    const int8_t **to = corners, **end = corners + count;
    while (to != end) {
        uint32_t run = td_smaller(left, (uint32_t)(end - to));
        for (const int8_t **last = to + run; to != last; corner += step) *to++ = (const int8_t *)corner;
        if (!(left -= run)) left = walk->columns, corner += walk->row_skip;
    }
    walk->corner = corner, walk->columns_left = left;
    for (; count % TD_LANES; count++, to++) *to = to[-1];
    return to;
}

static td_status run_gathered(const td_call *call)
{
    const gathered_params *p = call->params;
    const td_layer *layer = &p->layer;
    const td_window *window = &layer->window;
    const td_axis *rows = &window->rows, *columns = &window->columns;
    const uint32_t *offsets = td_in(call, 2);
    const offset_list list = {offsets, offsets + p->quads, offsets + p->quads + p->singles};
    uint32_t steps = gathered_steps(p), pitch = gathered_pitch(p), channels = layer->out_channels,
             *panel = td_out(call, 1);
    int8_t *out = td_out(call, 0), *spare = (int8_t *)(panel + TD_LANES * steps * p->tiles);
    int8_t *stage =
        p->staged_rows ? spare + (0 - columns->pad * window->channels) % 4 : NULL; /* to copy whole words */
    if (stage) td_fill_bytes(stage, layer->input_zero_point, p->staged_rows * pitch);
    uint32_t band = stage ? (p->staged_rows - (uint32_t)td_span(rows)) / rows->stride + 1 : rows->out;
    uint32_t step = columns->stride * window->channels, pixels = td_out_pixels(window);
    corner_walk walk = {0, 0, columns->out, step, rows->stride * pitch - columns->out * step};
    td_panel_job job = {NULL, channels, td_short_offset(layer), NULL, td_in(call, 1), panel, NULL, steps};
    const int8_t *corners[TD_MAX_TILES * TD_LANES];
    for (uint32_t done = 0; done < pixels;) {
        uint32_t row = done / columns->out, column = done % columns->out,
                 held = td_smaller(band, rows->out - row);
        uint32_t end = (row + held) * columns->out;
        if (end < pixels) end -= end % TD_LANES;
        if (stage) stage_rows(p, td_in(call, 0), row, held, stage);
        walk.corner = (uintptr_t)(stage ? stage : td_in(call, 0)) + column * step;
        walk.columns_left = columns->out - column;
        for (uint32_t count; done < end; done += count) {
            count = td_smaller(end - done, TD_LANES * p->tiles);
            if (count > TD_LANES) count -= count % TD_LANES;
            gather_tiles(corners, list_corners(&walk, count, corners), &list, panel);
            job.out = count < TD_LANES ? spare : out + done * channels;
            td_convolve_panel(layer, td_panel_convolvers[layer->option], &job,
                              (count + TD_LANES - 1) / TD_LANES);
            if (count < TD_LANES) td_copy_bytes(out + done * channels, spare, count * channels);
            if (!td_spend(call, count * 2 * steps * channels)) return TD_STOPPED;
        }
    }
    return TD_OK;
}

const td_kernel td_kernel_dsp_gathered_convolution = {verify_gathered, run_gathered};
