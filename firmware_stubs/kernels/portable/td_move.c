/* Kernels that move bytes without looking at them. */
#if defined(__ARM_FEATURE_MVE)
#include <arm_mve.h>
#endif

#include "td_move.h"

#include "td_kernel.h"

/* ---- A strided copy: RESHAPE, SLICE, TRANSPOSE, TILE, REVERSE, and the parts of CONCAT and PAD ---- */

typedef struct {
    uint32_t extent;
    int32_t strides[2]; /* of the input and the output, in bytes */
} copy_axis;

typedef struct {
    uint32_t starts[2];
    uint32_t run;  /* bytes that are contiguous on both sides */
    uint32_t rank;
    copy_axis axes[]; /* innermost first */
} copy_params;

static bool stays_inside(const copy_params *p, int side, uint32_t size)
{
    int64_t low = p->starts[side], high = low + p->run;
    for (uint32_t i = 0; i < p->rank && low >= 0 && high <= size; i++) {
        int64_t span = (int64_t)(p->axes[i].extent - 1) * p->axes[i].strides[side];
        if (span < 0) low += span;
        else high += span;
    }
    return low >= 0 && high <= size;
}

static bool verify_copy(const td_call *call)
{
    const copy_params *p = call->params;
    if (!td_has(call, 1, 1, sizeof *p)) return false;
    if (p->rank > (call->params_size - sizeof *p) / sizeof(copy_axis)) return false;
    uint32_t bytes = p->run;
    for (uint32_t i = 0; i < p->rank; i++) bytes = td_times(bytes, p->axes[i].extent);
    return bytes <= call->outputs[0].size && stays_inside(p, 0, call->inputs[0].size) &&
           stays_inside(p, 1, call->outputs[0].size);
}

/* Where words must be aligned, these are used only for those that are. */
#if TD_UNALIGNED_WORDS || !defined(__GNUC__)
#define MOVED_WORD(bytes) (bytes)
#else
#define MOVED_WORD(bytes) __builtin_assume_aligned(bytes, 4)
#endif

static uint32_t load_word(const uint8_t *bytes)
{
    uint32_t word;
    td_memcpy(&word, MOVED_WORD(bytes), 4);
    return word;
}

static void store_word(uint8_t *bytes, uint32_t word)
{
    td_memcpy(MOVED_WORD(bytes), &word, 4);
}

#if defined(__ARM_FEATURE_MVE)
static inline void copy_block(uint8_t *output, const uint8_t *input)
{
    vstrbq_u8(output, vldrbq_u8(input));
}
#else
/* All four loads come first, so that a compiler may make them one. */
static inline void copy_block(uint8_t *output, const uint8_t *input)
{
    uint32_t a = load_word(input), b = load_word(input + 4);
    uint32_t c = load_word(input + 8), d = load_word(input + 12);
    store_word(output, a), store_word(output + 4, b), store_word(output + 8, c), store_word(output + 12, d);
}
#endif

static void copy_forward(uint8_t *output, const uint8_t *input, uint32_t size)
{
    for (const uint8_t *end = input + (size & ~63u); input != end; input += 64, output += 64) {
        copy_block(output, input), copy_block(output + 16, input + 16);
        copy_block(output + 32, input + 32), copy_block(output + 48, input + 48);
    }
    for (size &= 63; size >= 16; size -= 16, input += 16, output += 16) copy_block(output, input);
    for (; size >= 4; size -= 4, input += 4, output += 4) store_word(output, load_word(input));
    while (size--) *output++ = *input++;
}

static void copy_backward(uint8_t *output, const uint8_t *input, uint32_t size)
{
    const uint8_t *end = input + (size & 15);
    for (input += size, output += size; input != end; input -= 16, output -= 16) {
        copy_block(output - 16, input - 16);
    }
    for (size &= 15; size; size--) *--output = *--input;
}

void td_move(uint8_t *output, const uint8_t *input, uint32_t size)
{
    bool is_backward = (uintptr_t)output - (uintptr_t)input < size;
    if (TD_UNALIGNED_WORDS || !(((uintptr_t)output | (uintptr_t)input | (is_backward ? size : 0)) & 3)) {
        if (is_backward) copy_backward(output, input, size);
        else copy_forward(output, input, size);
    } else if (is_backward) {
        while (size--) output[size] = input[size];
    } else {
        for (uint32_t i = 0; i < size; i++) output[i] = input[i];
    }
}

#if defined(__ARM_FEATURE_MVE)
/* False if vectors do not suit the row. A gather makes as many loads as scalar code, but fewer stores. */
static bool copy_row_in_vectors(const copy_params *p, uint8_t *output, const uint8_t *input)
{
    const int32_t from_step = p->axes[0].strides[0], to_step = p->axes[0].strides[1];
    int32_t left = (int32_t)p->axes[0].extent;
    if (p->run > 4 && p->run <= 16) {
        for (const mve_pred16_t lanes = vctp8q(p->run); left; left--, input += from_step, output += to_step) {
            vstrbq_p_u8(output, vldrbq_z_u8(input, lanes), lanes);
        }
    } else if (p->run != 1 || to_step != 1 || left < 4 || (uint32_t)from_step > UINT16_MAX / 7) {
        return false;
    } else if (from_step == 0) {
        for (const uint8x16_t value = vdupq_n_u8(*input); left > 0; left -= 16, output += 16) {
            vstrbq_p_u8(output, value, vctp8q((uint32_t)left));
        }
    } else {
        const uint16x8_t offsets = vmulq_n_u16(vidupq_n_u16(0, 1), (uint16_t)from_step);
        for (; left > 0; left -= 8, input += 8 * from_step, output += 8) {
            const mve_pred16_t lanes = vctp16q((uint32_t)left);
            vstrbq_p_u16(output, vldrbq_gather_offset_z_u16(input, offsets, lanes), lanes);
        }
    }
    return true;
}
#endif

static void copy_row(const copy_params *p, uint8_t *output, uint32_t to, const uint8_t *input, uint32_t from)
{
    const uint32_t run = p->run, from_step = (uint32_t)p->axes[0].strides[0];
    const uint32_t to_step = (uint32_t)p->axes[0].strides[1];
    uint32_t left = p->axes[0].extent;
#if defined(__ARM_FEATURE_MVE)
    if (copy_row_in_vectors(p, output + to, input + from)) return;
#endif
    if (run == 1) {
        for (; TD_UNALIGNED_WORDS && !from_step && to_step == 1 && left >= 4; left -= 4, to += 4) {
            store_word(output + to, input[from] * UINT32_C(0x01010101)); /* PAD's margins */
        }
        /* Adjacent loads are quicker. Loading ahead is safe, since a copy in place only moves bytes down. */
        for (; left >= 4; left -= 4, from += 4 * from_step, to += 4 * to_step) {
            uint8_t a = input[from], b = input[from + from_step], c = input[from + 2 * from_step];
            uint8_t d = input[from + 3 * from_step];
            output[to] = a, output[to + to_step] = b, output[to + 2 * to_step] = c,
            output[to + 3 * to_step] = d;
        }
        for (; left; left--, from += from_step, to += to_step) output[to] = input[from];
    } else if (run == 2 && TD_UNALIGNED_WORDS) {
        for (; left; left--, from += from_step, to += to_step) {
            uint16_t half;
            td_memcpy(&half, input + from, 2);
            td_memcpy(output + to, &half, 2);
        }
    } else if (run == 4 && TD_UNALIGNED_WORDS) {
        for (; left; left--, from += from_step, to += to_step) {
            store_word(output + to, load_word(input + from));
        }
    } else if (run == 8 && TD_UNALIGNED_WORDS) {
        for (; left; left--, from += from_step, to += to_step) {
            uint32_t a = load_word(input + from), b = load_word(input + from + 4);
            store_word(output + to, a), store_word(output + to + 4, b);
        }
    } else {
        for (; left; left--, from += from_step, to += to_step) td_move(output + to, input + from, run);
    }
}

static td_status run_copy(const td_call *call)
{
    const copy_params *p = call->params;
    const uint8_t *input = td_in(call, 0);
    uint8_t *output = td_out(call, 0);
    if (!p->rank) {
        td_move(output + p->starts[1], input + p->starts[0], p->run);
        return td_spend(call, p->run) ? TD_OK : TD_STOPPED;
    }
    const copy_axis one = {1, {0, 0}}, *rows = p->rank > 1 ? &p->axes[1] : &one;
    for (uint32_t plane = 0;; plane++) {
        uint32_t from = p->starts[0], to = p->starts[1], rest = plane;
        for (uint32_t i = 2; i < p->rank; i++) {
            uint32_t index = rest % p->axes[i].extent;
            from += index * (uint32_t)p->axes[i].strides[0];
            to += index * (uint32_t)p->axes[i].strides[1];
            rest /= p->axes[i].extent;
        }
        if (rest) return TD_OK;
        for (uint32_t left = rows->extent; left; left--) {
            copy_row(p, output, to, input, from);
            if (!td_spend(call, p->axes[0].extent * p->run)) return TD_STOPPED;
            from += (uint32_t)rows->strides[0], to += (uint32_t)rows->strides[1];
        }
    }
}

const td_kernel td_kernel_copy = {verify_copy, run_copy};

/* ---- GATHER (values, indices) and SCATTER (updates, indices), whose output holds the values already ---- */

typedef struct {
    uint32_t batches, rows, indices, row_bytes;
} index_params;

static bool verify_indexed(const td_call *call, const td_operand *indexed, const td_operand *listed)
{
    const index_params *p = call->params;
    return td_has(call, 2, 1, sizeof *p) && td_holds(&call->inputs[1], td_times(p->batches, p->indices), 4) &&
           td_holds(indexed, td_times4(p->batches, p->rows, p->row_bytes, 1), 1) &&
           td_holds(listed, td_times4(p->batches, p->indices, p->row_bytes, 1), 1);
}

static TD_INLINE td_status move_rows(const td_call *call, bool gather)
{
    const index_params p = *(const index_params *)call->params;
    const uint8_t *input = td_in(call, 0);
    const uint32_t *indices = td_in(call, 1);
    uint8_t *output = td_out(call, 0);
    for (uint32_t batch = 0; batch < p.batches; batch++) {
        for (const uint32_t *end = indices + p.indices; indices != end; indices++) {
            const uint32_t index = *indices;
            if (index >= p.rows) return TD_INDEX_OUT_OF_RANGE;
            if (gather) td_move(output, input + index * p.row_bytes, p.row_bytes), output += p.row_bytes;
            else td_move(output + index * p.row_bytes, input, p.row_bytes), input += p.row_bytes;
            if (!td_spend(call, p.row_bytes)) return TD_STOPPED;
        }
        if (gather) input += p.rows * p.row_bytes;
        else output += p.rows * p.row_bytes;
    }
    return TD_OK;
}

static bool verify_gather(const td_call *call)
{
    return verify_indexed(call, call->inputs, call->outputs);
}

static td_status run_gather(const td_call *call)
{
    return move_rows(call, true);
}

static bool verify_scatter(const td_call *call)
{
    return verify_indexed(call, call->outputs, call->inputs);
}

static td_status run_scatter(const td_call *call)
{
    return move_rows(call, false);
}

const td_kernel td_kernel_gather = {verify_gather, run_gather};
const td_kernel td_kernel_scatter = {verify_scatter, run_scatter};
