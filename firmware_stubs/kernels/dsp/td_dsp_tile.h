/* Gathers the windows of output pixels into tiles (td_dsp_products.h). */
#ifndef TD_DSP_TILE_H
#define TD_DSP_TILE_H

#include "td_dsp_products.h"

/* Each row of a window is padded to whole quads, whose extra values meet zero weights. */
typedef struct {
    const td_layer *layer;
    int8_t *copies;            /* one row for each lane, then one of padding */
    uint32_t rows;             /* of a window that a tile holds */
    uint32_t row_quads, quads; /* in one row of a window, and in a tile */
    uint32_t row_bytes;
    uint32_t step, row_step;   /* input bytes between two windows, and between two rows of one */
    int32_t last_y, last_x;    /* of the corners whose windows can be read where they are */
    bool is_direct;            /* all of them can, so there are no copies */
} td_tiler;

/* For `verify`: whether a window has few enough values to be planned. */
static inline bool td_can_tile(const td_window *window)
{
    return td_depth(window) < 1u << 25;
}

void td_plan_tiles(td_tiler *tiler, const td_layer *layer, uint32_t rows);

static inline uint32_t td_tile_bytes(const td_tiler *tiler)
{
    return 8 * TD_LANES * tiler->quads;
}

static inline uint32_t td_copies_bytes(const td_tiler *tiler)
{
    return tiler->is_direct ? 0 : (TD_LANES + 1) * tiler->row_bytes;
}

/* `copies` has td_copies_bytes. */
void td_start_tiles(td_tiler *tiler, void *copies);

/* Fills tiles with the pixels from the cursor on, and moves past them. */
void td_fill_tiles(const td_tiler *tiler, td_cursor *cursor, uint32_t *panel, uint32_t tiles);

/* Widens the words in r4-r7, one of each lane, into two steps of the tile at r3, and moves r3 past them. */
#define TD_WIDEN_QUAD(spare)                                                                                 \
    "sxtb16 " spare ", r4, ror #8\n str " spare ", [r3, #16]\n"                                              \
    "sxtb16 " spare ", r5, ror #8\n str " spare ", [r3, #20]\n"                                              \
    "sxtb16 " spare ", r6, ror #8\n str " spare ", [r3, #24]\n"                                              \
    "sxtb16 " spare ", r7, ror #8\n str " spare ", [r3, #28]\n"                                              \
    "sxtb16 r4, r4\n sxtb16 r5, r5\n sxtb16 r6, r6\n sxtb16 r7, r7\n"                                        \
    "str    r5, [r3, #4]\n str r6, [r3, #8]\n str r7, [r3, #12]\n"                                           \
    "str    r4, [r3], #32\n"

#endif
