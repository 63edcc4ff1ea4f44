/* Four floats at a time: a Helium vector where there is one, and otherwise four registers.
 *
 * Data is fp32 or fp16, by its `width` in bytes. Arithmetic is always in fp32. */
#ifndef TD_QUAD_H
#define TD_QUAD_H

#include "portable/td_elements.h"
#include "td_layer.h"

#if defined(__GNUC__) && defined(__ARM_FP) && (__ARM_FP & 4) && __ARM_ARCH_PROFILE == 'M'
#define TD_FPU 1
#else
#define TD_FPU 0
#endif
#if TD_FPU && defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)
#define TD_FLOAT_VECTORS 1
#else
#define TD_FLOAT_VECTORS 0
#endif

typedef float TD_MAY_ALIAS td_aliased_float;

/* CLAMP. */
typedef struct {
    float minimum, maximum;
    uint32_t mode;
} td_bounds;

/* TD_RELU keeps NaN too. Its minimum is 0, and its maximum at least 2^126. */
enum { TD_UNBOUNDED, TD_KEEP_NAN, TD_NAN_TO_MINIMUM, TD_RELU };

static TD_INLINE float td_load_real(const void *from, uint32_t width)
{
    if (width == 4) return *(const td_aliased_float *)from;
#if TD_FPU
    float value = td_from_bits((uint16_t) * (const td_aliased_int16 *)from);
    __asm__("vcvtb.f32.f16 %0, %0" : "+t"(value));
    return value;
#else
    return td_narrow_float_at(from, 0, TD_FP16);
#endif
}

static TD_INLINE void td_store_real(void *to, uint32_t width, float value)
{
    if (width == 4) {
        *(td_aliased_float *)to = value;
        return;
    }
#if TD_FPU
    __asm__("vcvtb.f16.f32 %0, %0" : "+t"(value));
    *(td_aliased_int16 *)to = (int16_t)td_bits(value);
#else
    td_narrow_float_set(to, 0, TD_FP16, value);
#endif
}

#if TD_FLOAT_VECTORS

#include <arm_mve.h>

typedef float32x4_t td_quad;

#define td_quad_of vdupq_n_f32
#define td_quad_add vaddq_f32
#define td_quad_subtract vsubq_f32
#define td_quad_multiply vmulq_f32
#define td_quad_add_product vfmaq_f32
#define td_quad_add_multiple vfmaq_n_f32

static TD_INLINE float td_quad_first(td_quad quad)
{
    return vgetq_lane_f32(quad, 0);
}

/* Between fp32 and the fp16 in the low half of each lane. The GNU assembler, in 2.40, encodes these
 * instructions right only for q0. */
static TD_INLINE td_quad td_quad_from_halves(uint32x4_t halves)
{
#if defined(__clang__)
    return vcvtbq_f32_f16(vreinterpretq_f16_u32(halves));
#else
    register td_quad quad __asm__("q0") = (td_quad)halves;
    __asm__("vcvtb.f32.f16 q0, q0" : "+w"(quad));
    return quad;
#endif
}

static TD_INLINE uint32x4_t td_quad_to_halves(td_quad quad)
{
#if defined(__clang__)
    return vreinterpretq_u32_f16(vcvtbq_f16_f32(vreinterpretq_f16_f32(quad), quad));
#else
    register uint32x4_t halves __asm__("q0") = (uint32x4_t)quad;
    __asm__("vcvtb.f16.f32 q0, q0" : "+w"(halves));
    return halves;
#endif
}

/* A width of 1 is for int8 weights. */
static TD_INLINE td_quad td_quad_load(const void *from, uint32_t width)
{
    if (width == 4) return vldrwq_f32(from);
    if (width == 1) return vcvtq_f32_s32(vldrbq_s32(from));
    return td_quad_from_halves(vldrhq_u32(from));
}

static TD_INLINE void td_quad_store(void *to, uint32_t width, td_quad quad)
{
    if (width == 4) vstrwq_f32(to, quad);
    else vstrhq_u32(to, td_quad_to_halves(quad));
}

/* The first `count` lanes, from 1 to 3. */
static TD_INLINE void td_quad_store_some(void *to, uint32_t width, td_quad quad, uint32_t count)
{
    if (width == 4) vstrwq_p_f32(to, quad, vctp32q(count));
    else vstrhq_p_u32(to, td_quad_to_halves(quad), vctp32q(count));
}

/* Where it sees that a vector repeats one number, clang 19 may swap a comparison's operands, and with them
 * its answer for NaN. */
#define TD_HIDE_LANES(a, b)                                                                                  \
    do {                                                                                                     \
        __asm__("" : "+w"(a));                                                                               \
        __asm__("" : "+w"(b));                                                                               \
    } while (0)

/* `a`, unless `b` is greater. A comparison with NaN is false. */
static TD_INLINE td_quad td_quad_raise(td_quad a, td_quad b)
{
    TD_HIDE_LANES(a, b);
    return vpselq_f32(b, a, vcmpgtq_f32(b, a));
}

static TD_INLINE td_quad td_quad_lower(td_quad a, td_quad b)
{
    TD_HIDE_LANES(a, b);
    return vpselq_f32(b, a, vcmpgtq_f32(a, b));
}

/* By their bits, since clang 19 miscompiles a comparison of a vector with itself. */
static TD_INLINE mve_pred16_t td_quad_nans(td_quad quad)
{
    return vcmphiq_n_u32(vshlq_n_u32(vreinterpretq_u32_f32(quad), 1), TD_INFINITY_BITS << 1);
}

/* `a`, unless `b` is greater or NaN. */
static TD_INLINE td_quad td_quad_largest(td_quad a, td_quad b)
{
    return vpselq_f32(b, td_quad_raise(a, b), td_quad_nans(b));
}

/* `a`, unless it is NaN or `b` is greater. */
static TD_INLINE td_quad td_quad_largest_number(td_quad a, td_quad b)
{
    return vpselq_f32(b, td_quad_raise(a, b), td_quad_nans(a));
}

#else

typedef struct {
    float a, b, c, d;
} td_quad;

static TD_INLINE td_quad td_quad_of(float value)
{
    td_quad quad = {value, value, value, value};
    return quad;
}

static TD_INLINE float td_quad_first(td_quad quad)
{
    return quad.a;
}

#define TD_LANEWISE(name, EXPRESSION)                                                                        \
    static TD_INLINE td_quad td_quad_##name(td_quad x, td_quad y)                                            \
    {                                                                                                        \
        td_quad quad = {EXPRESSION(x.a, y.a), EXPRESSION(x.b, y.b), EXPRESSION(x.c, y.c),                    \
                        EXPRESSION(x.d, y.d)};                                                               \
        return quad;                                                                                         \
    }
#define TD_LANE_SUM(x, y) (x + y)
#define TD_LANE_DIFFERENCE(x, y) (x - y)
#define TD_LANE_PRODUCT(x, y) (x * y)
#define TD_LANE_RAISED(x, y) (y > x ? y : x)
#define TD_LANE_LOWERED(x, y) (y < x ? y : x)
#define TD_LANE_LARGEST(x, y) (y > x || y != y ? y : x)
#define TD_LANE_LARGEST_NUMBER(x, y) (y > x || x != x ? y : x)

TD_LANEWISE(add, TD_LANE_SUM)
TD_LANEWISE(subtract, TD_LANE_DIFFERENCE)
TD_LANEWISE(multiply, TD_LANE_PRODUCT)
TD_LANEWISE(raise, TD_LANE_RAISED)
TD_LANEWISE(lower, TD_LANE_LOWERED)
TD_LANEWISE(largest, TD_LANE_LARGEST)
TD_LANEWISE(largest_number, TD_LANE_LARGEST_NUMBER)

static TD_INLINE td_quad td_quad_add_product(td_quad sum, td_quad x, td_quad y)
{
    return td_quad_add(sum, td_quad_multiply(x, y));
}

static TD_INLINE td_quad td_quad_add_multiple(td_quad sum, td_quad x, float factor)
{
    return td_quad_add_product(sum, x, td_quad_of(factor));
}

static TD_INLINE float td_quad_lane(const void *from, uint32_t lane, uint32_t width)
{
    const int8_t *at = (const int8_t *)from + lane * width;
    return width == 1 ? (float)*at : td_load_real(at, width);
}

static TD_INLINE td_quad td_quad_load(const void *from, uint32_t width)
{
    td_quad quad = {td_quad_lane(from, 0, width), td_quad_lane(from, 1, width), td_quad_lane(from, 2, width),
                    td_quad_lane(from, 3, width)};
    return quad;
}

static TD_INLINE void td_quad_store(void *to, uint32_t width, td_quad quad)
{
    int8_t *at = to;
    td_store_real(at, width, quad.a), td_store_real(at + width, width, quad.b);
    td_store_real(at + 2 * width, width, quad.c), td_store_real(at + 3 * width, width, quad.d);
}

static TD_INLINE void td_quad_store_some(void *to, uint32_t width, td_quad quad, uint32_t count)
{
    td_store_real(to, width, quad.a);
    if (count > 1) td_store_real((int8_t *)to + width, width, quad.b);
    if (count > 2) td_store_real((int8_t *)to + 2 * width, width, quad.c);
}

#endif

static TD_INLINE td_quad td_quad_clamp(td_quad quad, td_quad minimum, td_quad maximum, uint32_t mode)
{
    if (mode == TD_UNBOUNDED) return quad;
#if TD_FPU && !TD_FLOAT_VECTORS
    if (mode == TD_RELU) { /* a comparison takes four cycles, so one stands for all eight */
        const td_quad sizes = {__builtin_fabsf(quad.a), __builtin_fabsf(quad.b), __builtin_fabsf(quad.c),
                               __builtin_fabsf(quad.d)};
        if (__builtin_expect((sizes.a + sizes.b) + (sizes.c + sizes.d) < 0x1p126f, 1)) {
            return td_quad_multiply(td_quad_add(quad, sizes), td_quad_of(0.5f));
        }
    }
#endif
    quad = mode == TD_NAN_TO_MINIMUM ? td_quad_raise(minimum, quad) : td_quad_raise(quad, minimum);
    return td_quad_lower(quad, maximum);
}

#endif
