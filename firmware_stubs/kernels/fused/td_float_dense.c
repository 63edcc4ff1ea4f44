/* A fully connected layer of fp32 data and weights, with its clamp, for too few rows to make a tile of.
 *
 * Its inputs are the data, the weights and the biases. The channels go in groups: of eight while they last,
 * then of four, then of one. The weights are [group][depth][channel], so they are read straight through. */
#include "td_quad.h"

#define DENSE_CHUNK 64 /* channels between reports of the work */

typedef struct {
    uint32_t rows, depth, channels;
    td_bounds bounds;
} float_dense_params;

static bool verify_fp32_dense(const td_call *call)
{
    const float_dense_params *p = call->params;
    return td_has(call, 3, 1, sizeof *p) && td_holds(&call->inputs[0], td_times(p->rows, p->depth), 4) &&
           td_holds(&call->inputs[1], td_times(p->depth, p->channels), 4) &&
           td_holds(&call->inputs[2], p->channels, 4) &&
           td_holds(&call->outputs[0], td_times(p->rows, p->channels), 4);
}

/* Some channels of one row. The assembly knows this order. */
typedef struct {
    const float *x, *w, *biases;
    float *out;
    uint32_t depth, channels;
} dense_chunk;

#if TD_FPU && !TD_FLOAT_VECTORS

#include "td_assembly.h"

/* The sums are from s0 on, the data from s8, and the weights from s16. td_float_fpu.c says why each multiply
 * and add stand apart. */
#define DENSE_SCALE(x, weights) ".irp each, " weights "\n vmul.f32 s\\each, s\\each, s" #x "\n .endr\n"
#define DENSE_ADD(sum, term) "vadd.f32 s" #sum ", s" #sum ", s" #term "\n"
#define DENSE_ADD_LOW(a, b, c, d) DENSE_ADD(0, a) DENSE_ADD(1, b) DENSE_ADD(2, c) DENSE_ADD(3, d)
#define DENSE_ADD_HIGH(a, b, c, d) DENSE_ADD(4, a) DENSE_ADD(5, b) DENSE_ADD(6, c) DENSE_ADD(7, d)
#define DENSE_ADD_EIGHT DENSE_ADD_LOW(16, 17, 18, 19) DENSE_ADD_HIGH(20, 21, 22, 23)

#define DENSE_FOUR(x, a, b, c, d) DENSE_SCALE(x, #a "," #b "," #c "," #d) DENSE_ADD_LOW(a, b, c, d)
#define DENSE_EIGHT(x) DENSE_SCALE(x, "16, 17, 18, 19, 20, 21, 22, 23") DENSE_ADD_EIGHT
#define DENSE_TWO_EIGHTS(x, y)                                                                               \
    "vldm r1!, {s16-s31}\n" DENSE_EIGHT(x) DENSE_SCALE(y, "24, 25, 26, 27, 28, 29, 30, 31")                  \
    DENSE_ADD_LOW(24, 25, 26, 27) DENSE_ADD_HIGH(28, 29, 30, 31)
#define DENSE_NEXT(x, weight, last) DENSE_SCALE(x, #weight) DENSE_ADD(0, last)

/* Groups of `size` channels, while r5 counts that many. `many` takes `values` values, and `one` takes one. */
#define DENSE_GROUPS(size, sums, weights, clear, values, many, one, add_biases)                              \
    "subs r5, r5, #" #size "\n bcc 6f\n"                                                                     \
    "1: mov r6, r0\n" clear                                                                                  \
    "subs r7, r4, #" #values "\n bcc 3f\n"                                                                   \
    ".p2align 2\n 2:\n" many "subs r7, r7, #" #values "\n bcs 2b\n"                                          \
    "3: adds r7, r7, #" #values "\n beq 5f\n"                                                                \
    "4: vldm r6!, {s8}\n vldm r1!, {" weights "}\n" one "subs r7, r7, #1\n bne 4b\n"                         \
    "5: vldm r2!, {" weights "}\n" add_biases                                                                \
    "subs r5, r5, #" #size "\n vstm r3!, {" sums "}\n bcs 1b\n"                                              \
    "6: adds r5, r5, #" #size "\n beq 7f\n"
#define DENSE_CLEAR(sums) ".irp each, " sums "\n vmov s\\each, lr\n .endr\n"

static TD_ASSEMBLY void sum_dense_chunk(TD_IN_REGISTER const dense_chunk *chunk)
{
    __asm__(TD_LANDING "push {r4-r7, lr}\n vpush {s16-s31}\n ldm r0, {r0-r5}\n mov lr, #0\n"
            DENSE_GROUPS(8, "s0-s7", "s16-s23", DENSE_CLEAR("0, 1, 2, 3, 4, 5, 6, 7"), 8,
                         "vldm r6!, {s8-s15}\n" DENSE_TWO_EIGHTS(8, 9) DENSE_TWO_EIGHTS(10, 11)
                         DENSE_TWO_EIGHTS(12, 13) DENSE_TWO_EIGHTS(14, 15),
                         DENSE_EIGHT(8), DENSE_ADD_EIGHT)
            DENSE_GROUPS(4, "s0-s3", "s16-s19", DENSE_CLEAR("0, 1, 2, 3"), 4,
                         "vldm r6!, {s8-s11}\n vldm r1!, {s16-s31}\n"
                         DENSE_FOUR(8, 16, 17, 18, 19) DENSE_FOUR(9, 20, 21, 22, 23)
                         DENSE_FOUR(10, 24, 25, 26, 27) DENSE_FOUR(11, 28, 29, 30, 31),
                         DENSE_FOUR(8, 16, 17, 18, 19), DENSE_ADD_LOW(16, 17, 18, 19))
            DENSE_GROUPS(1, "s0", "s16", DENSE_CLEAR("0"), 4,
                         "vldm r6!, {s8-s11}\n vldm r1!, {s16-s19}\n" DENSE_SCALE(8, "16")
                         DENSE_NEXT(9, 17, 16) DENSE_NEXT(10, 18, 17) DENSE_NEXT(11, 19, 18) DENSE_ADD(0, 19),
                         DENSE_NEXT(8, 16, 16), DENSE_ADD(0, 16))
            "7: vpop {s16-s31}\n pop {r4-r7, pc}\n");
}

#else

static TD_INLINE void sum_dense_group(const dense_chunk *chunk, uint32_t first, uint32_t size)
{
    const float *x = chunk->x, *end = x + chunk->depth, *w = chunk->w + first * chunk->depth;
    const float *biases = chunk->biases + first;
    float *out = chunk->out + first, single = 0;
    td_quad low = td_quad_of(0), high = low;
    for (; x != end; x++, w += size) {
        if (size == 1) single += *w * *x;
        if (size >= 4) low = td_quad_add_multiple(low, td_quad_load(w, 4), *x);
        if (size == 8) high = td_quad_add_multiple(high, td_quad_load(w + 4, 4), *x);
    }
    if (size == 1) *out = single + *biases;
    if (size >= 4) td_quad_store(out, 4, td_quad_add(low, td_quad_load(biases, 4)));
    if (size == 8) td_quad_store(out + 4, 4, td_quad_add(high, td_quad_load(biases + 4, 4)));
}

static void sum_dense_chunk(const dense_chunk *chunk)
{
    uint32_t first = 0;
    for (; chunk->channels - first >= 8; first += 8) sum_dense_group(chunk, first, 8);
    for (; chunk->channels - first >= 4; first += 4) sum_dense_group(chunk, first, 4);
    for (; first < chunk->channels; first++) sum_dense_group(chunk, first, 1);
}

#endif

static TD_INLINE void clamp_dense_row(const td_bounds *bounds, float *out, uint32_t count, uint32_t mode)
{
    const td_quad minimum = td_quad_of(bounds->minimum), maximum = td_quad_of(bounds->maximum);
    for (; count >= 4; count -= 4, out += 4) {
        td_quad_store(out, 4, td_quad_clamp(td_quad_load(out, 4), minimum, maximum, mode));
    }
    for (; count; count--, out++) {
        *out = td_quad_first(td_quad_clamp(td_quad_of(*out), minimum, maximum, mode));
    }
}

static td_status run_fp32_dense(const td_call *call)
{
    const float_dense_params *p = call->params;
    dense_chunk chunk = {td_in(call, 0), NULL, NULL, td_out(call, 0), p->depth, 0};
    for (uint32_t rows = p->rows; rows; rows--, chunk.x += chunk.depth) {
        chunk.w = td_in(call, 1), chunk.biases = td_in(call, 2);
        for (uint32_t left = p->channels, count; left; left -= count) {
            chunk.channels = count = td_smaller(DENSE_CHUNK, left);
            sum_dense_chunk(&chunk);
            if (p->bounds.mode == TD_RELU) clamp_dense_row(&p->bounds, chunk.out, count, TD_RELU);
            else if (p->bounds.mode) clamp_dense_row(&p->bounds, chunk.out, count, p->bounds.mode);
            if (!td_spend(call, count * chunk.depth)) return TD_STOPPED;
            chunk.w += count * chunk.depth, chunk.biases += count, chunk.out += count;
        }
    }
    return TD_OK;
}

const td_kernel td_kernel_fp32_dense = {verify_fp32_dense, run_fp32_dense};
