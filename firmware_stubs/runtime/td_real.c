/* Real values to stored ones and back, exactly as `--quantize` and `--dequantize` compute them. */
#include "td_kernel.h"

int32_t td_quantize(float real, float scale, int32_t zero_point, int32_t least, int32_t most)
{
    float scaled = real / scale;
    int64_t steps = 0;
    if (scaled >= 0x1p33f) return most;
    if (scaled <= -0x1p33f) return least;
    if (scaled > -0x1p31f && scaled < 0x1p31f) {
        /* Adding a half first would round 0.49999997 up. */
        int32_t whole = (int32_t)scaled;
        float rest = scaled - (float)whole;
        steps = whole + (rest >= 0.5f) - (rest <= -0.5f);
    } else if (scaled == scaled) {
        steps = 8 * (int64_t)(int32_t)(scaled / 8);
    }
    steps += zero_point;
    return steps < least ? least : steps > most ? most : (int32_t)steps;
}

float td_dequantize(int32_t stored, float scale, int32_t zero_point)
{
    uint32_t distance = stored < zero_point ? (uint32_t)zero_point - (uint32_t)stored
                                            : (uint32_t)stored - (uint32_t)zero_point;
    float magnitude = (float)distance * scale;
    return stored < zero_point ? -magnitude : magnitude;
}
