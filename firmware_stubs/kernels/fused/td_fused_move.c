/* Moves a tensor to a place that may overlap it in any way. compiler/relocation.py says why. */
#include "td_kernel.h"

/* Embedded memmoves often go byte by byte. */
#if defined(__GNUC__)
typedef uint32_t piece __attribute__((vector_size(16), aligned(4)));
#else
typedef uint32_t piece;
#endif

static td_status run(const td_call *call)
{
    const piece *from = td_in(call, 0);
    piece *to = td_out(call, 0);
    const uint32_t size = call->inputs[0].size, pieces = size / sizeof(piece);
    if (to < from) {
        for (uint32_t i = 0; i < pieces; i++) *to++ = *from++;
        td_memmove(to, from, size % sizeof(piece));
    } else if (to > from) {
        to += pieces;
        from += pieces;
        td_memmove(to, from, size % sizeof(piece));
        for (uint32_t i = 0; i < pieces; i++) *--to = *--from;
    }
    return td_spend(call, size) ? TD_OK : TD_STOPPED;
}

static bool verify(const td_call *call)
{
    return td_has(call, 1, 1, 0) && td_holds(&call->outputs[0], call->inputs[0].size, 1);
}

const td_kernel td_kernel_fused_move = {verify, run};
