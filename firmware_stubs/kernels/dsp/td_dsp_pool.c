/* Pooling of int8 data, four channels to a word. */
#include "fused/td_fused_pool.h"
#include "td_dsp.h"

#define MAX_ADDENDS 256 /* int8 values whose sum fits a halfword */

static uint32_t reduce_maximum(const td_pool_region *shared, int8_t *out)
{
    const td_pool_region region = *shared;
    uint32_t low = td_four_of(region.layer->requantizer.minimum);
    uint32_t high = td_four_of(region.layer->requantizer.maximum);
    uint32_t run = region.columns * region.pixel_bytes, channel = 0;
    for (; channel + TD_LANES <= region.pixel_bytes; channel += TD_LANES) {
        uint32_t largest = low, rows = region.rows;
        const int8_t *row = region.first + channel;
        do {
            uint32_t i = 0;
            do largest = td_larger_bytes(largest, td_load_word(row + i));
            while ((i += region.pixel_bytes) != run);
            row += region.row_bytes;
        } while (--rows);
        td_store_word(out + channel, td_smaller_bytes(largest, high));
    }
    return channel;
}

static uint32_t reduce_average(const td_pool_region *region, int8_t *out)
{
    uint32_t pixel_bytes = region->pixel_bytes, channel = 0;
    /* Rows that follow each other in memory are one long row. */
    bool is_one_row = region->columns * pixel_bytes == region->row_bytes;
    uint32_t rows = is_one_row ? 1 : region->rows;
    uint32_t columns = is_one_row ? region->rows * region->columns : region->columns;
    for (; channel + TD_LANES <= pixel_bytes; channel += TD_LANES) {
        uint32_t sums[TD_LANES] = {0};
        for (uint32_t y = 0; y < rows; y++) {
            const int8_t *pixel = region->first + y * region->row_bytes + channel;
            for (uint32_t done = 0; done < columns; done += MAX_ADDENDS) {
                uint32_t even = 0, odd = 0, left = td_smaller(MAX_ADDENDS, columns - done);
                do {
                    uint32_t word = td_load_word(pixel);
                    even = td_add_even_bytes(even, word), odd = td_add_odd_bytes(odd, word);
                    pixel += pixel_bytes;
                } while (--left);
                sums[0] += (uint32_t)(int16_t)even, sums[2] += (uint32_t)((int32_t)even >> 16);
                sums[1] += (uint32_t)(int16_t)odd, sums[3] += (uint32_t)((int32_t)odd >> 16);
            }
        }
        for (uint32_t i = 0; i < TD_LANES; i++) out[channel + i] = (int8_t)td_pool_average(region, sums[i]);
    }
    return channel;
}

static bool verify(const td_call *call)
{
    return td_verify_pool(call) && ((const td_layer *)call->params)->window.width == 1;
}

static td_status run(const td_call *call)
{
    const td_layer *layer = call->params;
    return td_run_pool(call, layer->option == TD_POOL_MAXIMUM ? reduce_maximum : reduce_average);
}

const td_kernel td_kernel_dsp_pool = {verify, run};
