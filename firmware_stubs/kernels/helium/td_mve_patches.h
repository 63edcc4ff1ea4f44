/* Hands a convolution's windows to its kernel as patches, a chunk of output pixels at a time.
 *
 * Windows that lie whole and in one piece in the input are read there. Others are gathered in scratch. */
#ifndef TD_MVE_PATCHES_H
#define TD_MVE_PATCHES_H

#include "td_mve_rescale.h"

typedef struct {
    td_mve_window window;
    td_mve_rescale rescale; /* its width is the input's too */
    uint32_t chunk;         /* at most TD_MVE_SUMS */
} td_mve_convolution;

/* Computes the output pixels of `count` patches. */
typedef void td_mve_chunk_function(void *context, const int8_t *patches, uint32_t count, int8_t *out);

/* The elements of a patch, or UINT32_MAX. */
uint32_t td_mve_depth(const td_mve_window *window);

/* The bytes from a patch to the next. */
uint32_t td_mve_patch_stride(const td_mve_convolution *convolution);

static TD_INLINE void td_mve_fill(int8_t *to, int32_t value, uint32_t bytes)
{
    for (int32_t left = (int32_t)bytes; left > 0; left -= 16, to += 16) {
        vstrbq_p_s8(to, vdupq_n_s8((int8_t)value), vctp8q((uint32_t)left));
    }
}

/* True if the call's td_mve_convolution suits its tensors. */
bool td_mve_chunks_fit(const td_call *call);

/* True if the call has three inputs and a td_mve_convolution, which suits its tensors and scratch memory. */
bool td_mve_convolution_fits(const td_call *call);

td_status td_mve_each_chunk(const td_call *call, td_mve_chunk_function *compute, void *context);

#endif
