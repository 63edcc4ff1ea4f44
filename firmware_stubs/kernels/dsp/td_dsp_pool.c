/* Pooling, a word of channels at a time. The last word steps back to end with the pixel. */
#include "fused/td_fused_pool.h"
#include "td_dsp.h"

#define WORD 4
#define MAX_ADDENDS 256 /* int8 values whose sum fits a halfword */

/* Two words at once share the cost of the loops. */
static TD_INLINE void find_maxima(const td_pool_run *run, int8_t *out, bool is_wide)
{
    const td_requantizer *requantizer = &run->layer->requantizer;
    uint32_t low = td_word_of(is_wide, requantizer->minimum);
    uint32_t high = td_word_of(is_wide, requantizer->maximum);
    uint32_t pixel_bytes = run->pixel_bytes, length = run->columns * pixel_bytes;
    for (uint32_t pixel = 0; pixel < run->pixels; pixel++, out += pixel_bytes) {
        for (uint32_t done = 0; done < pixel_bytes; done += 2 * WORD) {
            uint32_t first = td_smaller(done, pixel_bytes - WORD);
            uint32_t gap = td_smaller(WORD, pixel_bytes - WORD - first), a = low, b = low;
            uintptr_t at = (uintptr_t)run->first + pixel * run->step + first;
            uint32_t rows = run->rows;
            do {
                uintptr_t end = at + length;
                do {
                    a = td_maxima(is_wide, a, td_load_word((const void *)at));
                    b = td_maxima(is_wide, b, td_load_word((const void *)(at + gap)));
                } while ((at += pixel_bytes) != end);
                at += run->row_bytes - length;
            } while (--rows);
            td_store_word(out + first, td_minima(is_wide, a, high));
            td_store_word(out + first + gap, td_minima(is_wide, b, high));
        }
    }
}

/* Most pools have windows of 2 x 2, which need no inner loops. */
static bool is_two_by_two(const td_pool_run *run)
{
    return run->rows <= 2 && run->columns <= 2 && run->pixel_bytes % WORD == 0;
}

static TD_APART void find_small_maxima8(const td_pool_run *run, int8_t *out)
{
    uint32_t low = td_word_of(false, run->layer->requantizer.minimum);
    uint32_t high = td_word_of(false, run->layer->requantizer.maximum), bytes = run->pixel_bytes;
    uint32_t beside = (run->columns - 1) * bytes, below = (run->rows - 1) * run->row_bytes,
             skip = run->step - bytes;
    uintptr_t at = (uintptr_t)run->first;
    for (const int8_t *last = out + run->pixels * bytes; out != last; at += skip) {
        const int8_t *end = out + bytes;
        do {
            uint32_t a = td_word_at(at), b = td_word_at(at + beside), c = td_word_at(at + below);
            a = td_maxima(false, td_maxima(false, td_maxima(false, a, b), c),
                          td_word_at(at + below + beside));
            td_store_word(out, td_minima(false, td_maxima(false, a, low), high));
            at += WORD;
        } while ((out += WORD) != end);
    }
}

static void find_maxima8(const td_pool_run *run, int8_t *out)
{
    if (is_two_by_two(run)) find_small_maxima8(run, out);
    else find_maxima(run, out, false);
}

static void find_maxima16(const td_pool_run *run, int8_t *out)
{
    find_maxima(run, out, true);
}

/* Adds up one word of each pixel in `length` bytes, by halfwords. Returns where they end. */
static TD_INLINE uintptr_t add_pixels(uintptr_t at, uint32_t length, uint32_t pixel_bytes, uint32_t *even,
                                      uint32_t *odd)
{
    uintptr_t end = at + length;
    do {
        uint32_t word = td_load_word((const void *)at);
        *even = td_add_even_bytes(*even, word), *odd = td_add_odd_bytes(*odd, word);
    } while ((at += pixel_bytes) != end);
    return end;
}

/* With a shift of 30 + k: the high word of (8 * sum * multiplier), plus `offset`, shifted by k + 1. */
static inline int8_t average(int32_t sum, int32_t bias, int32_t multiplier, int32_t offset, int32_t k)
{
    __asm__("smmla %0, %0, %1, %2\n asr %0, %3\n ssat %0, #8, %0, asr #1"
            : "=&r"(sum)
            : "r"(multiplier), "r"(offset), "r"(k), "0"(8 * sum + bias)
            : "cc");
    return (int8_t)sum;
}

static void find_small_averages8(const td_pool_run *shared, int8_t *start)
{
    td_pool_run run = *shared;
    const td_requantizer *requantizer = &run.layer->requantizer;
    int32_t k = run.reciprocal.shift + 2, multiplier = run.reciprocal.multiplier;
    int32_t bias = -8 * (int32_t)(run.rows * run.columns) * run.layer->input_zero_point;
    int32_t offset = (2 * requantizer->zero_point + 1) * (1 << k);
    uint32_t length = run.columns * run.pixel_bytes;
    if (length == run.row_bytes) length *= run.rows, run.rows = 1; /* the rows follow each other */
    int8_t *out = start;
    for (uint32_t pixel = 0; pixel < run.pixels; pixel++, out += run.pixel_bytes) {
        for (uint32_t done = 0; done < run.pixel_bytes; done += WORD) {
            uint32_t first = td_smaller(done, run.pixel_bytes - WORD), even = 0, odd = 0, rows = run.rows;
            uintptr_t at = (uintptr_t)run.first + pixel * run.step + first;
            do at = add_pixels(at, length, run.pixel_bytes, &even, &odd) + run.row_bytes - length;
            while (--rows);
            out[first] = average((int16_t)even, bias, multiplier, offset, k);
            out[first + 1] = average((int16_t)odd, bias, multiplier, offset, k);
            out[first + 2] = average((int32_t)even >> 16, bias, multiplier, offset, k);
            out[first + 3] = average((int32_t)odd >> 16, bias, multiplier, offset, k);
        }
    }
    if (td_is_clamped(requantizer, 1)) td_clamp_values(false, requantizer, start, (uint32_t)(out - start));
}

/* Moves the halfword sums to whole words before they can overflow. */
static void find_large_averages8(const td_pool_run *run, int8_t *out)
{
    const td_requantizer *requantizer = &run->layer->requantizer;
    uint32_t pixel_bytes = run->pixel_bytes;
    uint32_t bias = 0 - run->rows * run->columns * (uint32_t)run->layer->input_zero_point;
    for (uint32_t pixel = 0; pixel < run->pixels; pixel++, out += pixel_bytes) {
        for (uint32_t done = 0; done < pixel_bytes; done += WORD) {
            uint32_t first = td_smaller(done, pixel_bytes - WORD), sums[WORD] = {bias, bias, bias, bias};
            for (uint32_t y = 0; y < run->rows; y++) {
                uintptr_t at = (uintptr_t)run->first + pixel * run->step + y * run->row_bytes + first;
                for (uint32_t x = 0; x < run->columns; x += MAX_ADDENDS) {
                    uint32_t even = 0, odd = 0, count = td_smaller(MAX_ADDENDS, run->columns - x);
                    at = add_pixels(at, count * pixel_bytes, pixel_bytes, &even, &odd);
                    sums[0] += (uint32_t)(int16_t)even, sums[2] += (uint32_t)((int32_t)even >> 16);
                    sums[1] += (uint32_t)(int16_t)odd, sums[3] += (uint32_t)((int32_t)odd >> 16);
                }
            }
            for (uint32_t i = 0; i < WORD; i++) {
                out[first + i] = (int8_t)td_requantize(requantizer, &run->reciprocal, (int32_t)sums[i]);
            }
        }
    }
}

/* From two sums of four, two averages in the low bytes of halfwords. Halves round away from zero. `offset` is
 * 2 + 4 * (the zero point) in each halfword. */
static inline uint32_t quarters_of(uint32_t sums, uint32_t offset)
{
    __asm__("ssub16 %0, %0, %1\n sadd16 %0, %0, %2\n ssat16 %0, #10, %0"
            : "+&r"(sums)
            : "r"(sums >> 15 & UINT32_C(0x00010001)), "r"(offset)
            : "cc");
    return sums >> 2 & UINT32_C(0x00ff00ff);
}

/* A window of one or two values counts each of them more than once. */
static TD_APART void find_averages_of_four(const td_pool_run *run, int8_t *start)
{
    const td_requantizer *requantizer = &run->layer->requantizer;
    uint32_t bias = td_word_of(true, -4 * run->layer->input_zero_point), bytes = run->pixel_bytes;
    uint32_t offset = td_word_of(true, 2 + 4 * requantizer->zero_point), skip = run->step - bytes;
    uint32_t beside = (run->columns - 1) * bytes, below = (run->rows - 1) * run->row_bytes;
    uintptr_t at = (uintptr_t)run->first;
    int8_t *out = start;
    for (const int8_t *last = out + run->pixels * bytes; out != last; at += skip) {
        const int8_t *end = out + bytes;
        do {
            uint32_t a = td_word_at(at), b = td_word_at(at + beside);
            uint32_t even = td_add_even_bytes(td_add_even_bytes(bias, a), b);
            uint32_t odd = td_add_odd_bytes(td_add_odd_bytes(bias, a), b);
            a = td_word_at(at + below), b = td_word_at(at + below + beside);
            even = td_add_even_bytes(td_add_even_bytes(even, a), b),
            odd = td_add_odd_bytes(td_add_odd_bytes(odd, a), b);
            td_store_word(out, quarters_of(even, offset) | quarters_of(odd, offset) << 8);
            at += WORD;
        } while ((out += WORD) != end);
    }
    if (td_is_clamped(requantizer, 1)) td_clamp_values(false, requantizer, start, (uint32_t)(out - start));
}

static void find_averages8(const td_pool_run *run, int8_t *out)
{
    if (is_two_by_two(run)) find_averages_of_four(run, out);
    else if (run->rows * run->columns <= MAX_ADDENDS) find_small_averages8(run, out);
    else find_large_averages8(run, out);
}

static td_status run(const td_call *call)
{
    const td_layer *layer = call->params;
    bool is_wide = layer->window.width == 2;
    td_pool_reducer *reducer = td_reduce_windows;
    if (td_pixel_bytes(&layer->window) >= WORD) {
        if (layer->option == TD_POOL_MAXIMUM) reducer = is_wide ? find_maxima16 : find_maxima8;
        else if (!is_wide) reducer = find_averages8;
    }
    return td_run_pool(call, reducer);
}

const td_kernel td_kernel_dsp_pool = {td_verify_pool, run};
