/* Gathers the windows of four output pixels into a tile (td_dsp_products.h). */
#ifndef TD_DSP_TILE_H
#define TD_DSP_TILE_H

#include "td_dsp_products.h"

/* Each row of a window is padded to whole quads, whose extra values meet zero weights. */
typedef struct {
    const td_layer *layer;
    uint32_t *tile;
    int8_t *copies;            /* follow the tile: one row for each lane, then one of padding */
    uint32_t row_quads, quads; /* in one row of a window, and in all of it */
    uint32_t row_bytes;
    uint32_t step, row_step;   /* input bytes between two windows, and between two rows of one */
    int32_t last_y, last_x;    /* of the corners whose windows can be read where they are */
    bool is_direct;            /* all of them can, so there are no copies */
} td_tiler;

/* The window must have fewer than 2^25 values. */
void td_plan_tiles(td_tiler *tiler, const td_layer *layer);

static inline uint32_t td_tiler_bytes(const td_tiler *tiler)
{
    return 8 * TD_LANES * tiler->quads + (tiler->is_direct ? 0 : (TD_LANES + 1) * tiler->row_bytes);
}

/* `scratch` has td_tiler_bytes. */
void td_start_tiles(td_tiler *tiler, void *scratch);

/* Fills the tile with the four pixels from the cursor on, and moves past them. */
void td_fill_tile(const td_tiler *tiler, td_cursor *cursor);

#endif
