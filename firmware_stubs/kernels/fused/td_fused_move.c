/* Moves a tensor to a place that may overlap it in any way. compiler/relocation.py says why. */
#include "td_kernel.h"

typedef struct {
    uint32_t words[8];
} piece;

static td_status run(const td_call *call)
{
    const uint8_t *from = td_in(call, 0);
    uint8_t *to = td_out(call, 0);
    uint32_t size = call->inputs[0].size;
    if (to == from) return TD_OK;
    if (to > from) {
        /* Embedded memmoves often go byte by byte in this direction. */
        for (; size % sizeof(piece); size--) to[size - 1] = from[size - 1];
        piece *target = (piece *)(void *)(to + size);
        for (const piece *source = (const void *)(from + size); source != (const void *)from;) {
            const piece held = *--source;
            *--target = held;
        }
    } else {
        td_memmove(to, from, size);
    }
    return td_spend(call, size) ? TD_OK : TD_STOPPED;
}

static bool verify(const td_call *call)
{
    return td_has(call, 1, 1, 0) && !td_is_constant(&call->inputs[0]) && td_holds(&call->outputs[0], call->inputs[0].size, 1);
}

const td_kernel td_kernel_fused_move = {verify, run};
