/* Hands a convolution's windows to its kernel as patches that overlap, so that inputs are copied less often.
 *
 * The band of input rows under some output pixels is copied to scratch column by column. A window is then one
 * run of it, in the order column, row, channel, which the weights must have too. */
#ifndef TD_MVE_BAND_H
#define TD_MVE_BAND_H

#include "td_mve_patches.h"

/* The bytes of one column of the band. */
static TD_INLINE uint32_t td_mve_band_column(const td_mve_convolution *p)
{
    return p->window.y.kernel * p->window.in_channels * p->rescale.width;
}

/* True if the call has three inputs and a td_mve_convolution, which suits its tensors and scratch memory. */
bool td_mve_band_fits(const td_call *call);

td_status td_mve_each_band(const td_call *call, td_mve_chunk_function *compute, void *context);

#endif
