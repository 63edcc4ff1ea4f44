#include "td_elements.h"

bool td_holds_ints(const td_operand *operand, uint32_t count, uint32_t type)
{
    return type != TD_INT48 && td_holds_wide(operand, count, type);
}

bool td_holds_wide(const td_operand *operand, uint32_t count, uint32_t type)
{
    return !td_is_float(type) && td_holds(operand, count, td_width(type));
}

bool td_holds_floats(const td_operand *operand, uint32_t count, uint32_t type)
{
    return td_is_float(type) && td_holds(operand, count, td_width(type));
}

int64_t td_wide_at(const void *data, uint32_t index, uint32_t type)
{
    return type == TD_INT48 ? ((const td_aliased_int64 *)data)[index] : td_int_at(data, index, type);
}

void td_wide_set(void *data, uint32_t index, uint32_t type, int64_t value)
{
    if (type == TD_INT48) ((td_aliased_int64 *)data)[index] = value;
    else td_int_set(data, index, type, (int32_t)value);
}

uint32_t td_leading_zeros(uint32_t value)
{
#if defined(__GNUC__) && __SIZEOF_INT__ == 4
    return value ? (uint32_t)__builtin_clz(value) : 32;
#else
    uint32_t zeros = 32;
    for (; value; value >>= 1) zeros--;
    return zeros;
#endif
}

typedef struct {
    uint8_t bits, fraction_bits, bias;
    uint16_t overflow; /* the first code past the finite ones: infinity, or fp8e4m3's NaN */
    uint16_t nan;
} float_format;

static const float_format *format_of(uint32_t type)
{
    static const float_format formats[] = {
        [TD_FP16 - TD_FP16] = {16, 10, 15, 0x7c00, 0x7e00},
        [TD_BF16 - TD_FP16] = {16, 7, 127, 0x7f80, 0x7fc0},
        [TD_FP8E4M3 - TD_FP16] = {8, 3, 7, 0x7f, 0x7f},
        [TD_FP8E5M2 - TD_FP16] = {8, 2, 15, 0x7c, 0x7e},
    };
    return &formats[type - TD_FP16];
}

float td_narrow_float_at(const void *data, uint32_t index, uint32_t type)
{
    const float_format *format = format_of(type);
    uint32_t code = format->bits == 8 ? ((const uint8_t *)data)[index] : ((const uint16_t *)data)[index];
    uint32_t sign = code << (32 - format->bits) & TD_SIGN_BIT;
    uint32_t magnitude = code & ((1u << (format->bits - 1)) - 1);
    if (magnitude >= format->overflow) {
        bool infinite = magnitude == format->overflow && magnitude != format->nan;
        return td_from_bits(sign | (infinite ? TD_INFINITY_BITS : TD_NAN_BITS));
    }
    /* Multiplying by 2^(127 - bias) moves the exponent, and normalises a subnormal on the way. */
    float unscaled = td_from_bits(sign | magnitude << (23 - format->fraction_bits));
    return unscaled * td_from_bits((254u - format->bias) << 23);
}

static uint32_t round_magnitude(const float_format *format, uint32_t magnitude)
{
    if (magnitude > TD_INFINITY_BITS) return format->nan;
    uint32_t lowest_normal = 128u - format->bias; /* as fp32's exponent field */
    uint32_t exponent = magnitude >> 23;
    uint32_t dropped = 23u - format->fraction_bits;
    if (exponent >= lowest_normal) {
        magnitude -= (lowest_normal - 1) << 23;
    } else if (exponent) {
        magnitude = (magnitude & 0x7fffff) | 0x800000;
        dropped += lowest_normal - exponent;
    } else {
        dropped += lowest_normal - 1;
    }
    if (dropped > 24) return 0;
    uint32_t code = (magnitude + (1u << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
    return code < format->overflow ? code : format->overflow;
}

void td_narrow_float_set(void *data, uint32_t index, uint32_t type, float value)
{
    const float_format *format = format_of(type);
    uint32_t sign = (td_bits(value) & TD_SIGN_BIT) >> (32 - format->bits);
    uint32_t code = sign | round_magnitude(format, td_bits(value) & ~TD_SIGN_BIT);
    if (format->bits == 8) ((uint8_t *)data)[index] = (uint8_t)code;
    else ((uint16_t *)data)[index] = (uint16_t)code;
}
