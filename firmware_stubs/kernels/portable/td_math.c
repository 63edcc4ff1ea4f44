#include "td_math.h"

#define INFINITE td_from_bits(TD_INFINITY_BITS)
#define NOT_A_NUMBER td_from_bits(TD_NAN_BITS)

/* ln 2 in two parts, the first so short that its small multiples are exact. */
#define LN2_HIGH 0.693359375f
#define LN2_LOW -2.12194440e-4f

/* Spelled as long doubles, which -fsingle-precision-constant leaves alone. */
#define LN2 ((double)0x1.62e42fefa39efp-1L)
#define HALF_PI ((double)0x1.921fb54442d18p0L)

/* Coefficients run from the highest power down. */
#define POLYNOMIAL(X, COEFFICIENTS) polynomial(X, COEFFICIENTS, sizeof COEFFICIENTS / sizeof(float))

#if defined(__clang__) || __GNUC__ >= 8
#define TD_UNROLL_TERMS _Pragma("GCC unroll 9")
#else
#define TD_UNROLL_TERMS
#endif

static inline float polynomial(float x, const float *coefficients, size_t count)
{
    float sum = coefficients[0];
    TD_UNROLL_TERMS for (size_t i = 1; i < count; i++) sum = sum * x + coefficients[i];
    return sum;
}

static float with_sign_of(float x, float magnitude)
{
    return td_from_bits(td_bits(magnitude) | (td_bits(x) & TD_SIGN_BIT));
}

static float power_of_two(int32_t exponent)
{
    return td_from_bits((uint32_t)(exponent + 127) << 23);
}

float td_round(float x)
{
    float magnitude = td_abs(x);
    if (!(magnitude < 0x1p23f)) return x;
    float shifted = magnitude + 0x1p23f; /* has no fraction bits, so the sum does the rounding */
    return with_sign_of(x, shifted - 0x1p23f);
}

float td_floor(float x)
{
    float nearest = td_round(x);
    return nearest > x ? nearest - 1 : nearest;
}

float td_rsqrt(float x)
{
    if (x == 0) return with_sign_of(x, INFINITE);
    if (!(x > 0)) return NOT_A_NUMBER;
    if (x == INFINITE) return 0;
    float scale = 1;
    if (x < 0x1p-126f) x *= 0x1p24f, scale = 0x1p12f;
    /* Halving the bits halves the logarithm, to within 4%. Each Newton step squares the error. */
    float y = td_from_bits(0x5f375a86u - (td_bits(x) >> 1));
    for (int i = 0; i < 3; i++) y += y * (0.5f - 0.5f * (x * y * y));
    return y * scale;
}

/* Whether |x| is below the limit. Comparing the bits is quicker than comparing floats. */
static TD_INLINE bool is_within(float x, float limit)
{
    return td_bits(x) << 1 < td_bits(limit) << 1;
}

#define MODERATE 80.f   /* within this, e^x and its power of two are normal numbers */
#define WHOLE 0x1.8p23f /* a sum with this has no fraction bits, so it is rounded to an integer */

/* e^x is this times 2^k. `shifted` gets k + WHOLE. */
static TD_INLINE float exp_near_one(float x, float *shifted)
{
    static const float series[] = {1.f / 5040, 1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2};
    *shifted = x * (float)(1 / LN2) + WHOLE;
    float k = *shifted - WHOLE;
    float r = x - k * LN2_HIGH - k * LN2_LOW;
    return 1 + (r + r * r * POLYNOMIAL(r, series));
}

static TD_INLINE float moderate_exp(float x)
{
    float shifted, near_one = exp_near_one(x, &shifted);
    return td_from_bits(td_bits(near_one) + (td_bits(shifted) << 23));
}

float td_exp(float x)
{
    if (is_within(x, MODERATE)) return moderate_exp(x);
    if (!(x < 89)) return x * INFINITE;
    if (x < -104) return 0;
    float shifted, near_one = exp_near_one(x, &shifted);
    int32_t k = (int32_t)(shifted - WHOLE), half = k / 2; /* 2^k itself may be out of range */
    return near_one * power_of_two(half) * power_of_two(k - half);
}

/* Writes a finite, positive x as m * 2^exponent, with m between sqrt(1/2) and sqrt(2). */
static float split(float x, int32_t *exponent)
{
    const uint32_t root_half = 0x3f3504f3;
    *exponent = 0;
    if (x < 0x1p-126f) x *= 0x1p24f, *exponent = -24;
    int32_t above = (int32_t)td_bits(x) - (int32_t)root_half;
    *exponent += above >> 23;
    return td_from_bits(((uint32_t)above & 0x7fffff) + root_half);
}

float td_log(float x)
{
    static const float series[] = {2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3, 0};
    if (x == 0) return -INFINITE;
    if (!(x > 0)) return NOT_A_NUMBER;
    if (x == INFINITE) return x;
    int32_t exponent;
    float f = split(x, &exponent) - 1;
    /* log(1 + f) = 2 atanh(s). Its first term, 2s, is f - s f, which keeps the exact f apart. */
    float s = f / (2 + f);
    float log_m = f - s * (f - POLYNOMIAL(s * s, series));
    return (float)exponent * LN2_HIGH + ((float)exponent * LN2_LOW + log_m);
}

/* In double, since the logarithm's error is multiplied by y. */
static float positive_power(float x, float y)
{
    int32_t exponent;
    double m = split(x, &exponent), s = (m - 1) / (m + 1), series = 0;
    for (int n = 15; n > 0; n -= 2) series = series * s * s + 2 / (double)n;
    double log2_result = (double)y * (exponent + s * series / LN2);
    if (log2_result > 130) return INFINITE;
    if (log2_result < -152) return 0;
    int32_t k = (int32_t)log2_result;
    double r = (log2_result - k) * LN2, result = 1;
    for (int n = 13; n > 0; n--) result = 1 + result * r / n;
    return (float)(result * (double)power_of_two(k / 2) * (double)power_of_two(k - k / 2));
}

/* TOSA leaves a negative base and special values unpredictable. Models do square negative numbers,
 * so these follow C. */
float td_pow(float x, float y)
{
    if (y == 0 || x == 1) return 1;
    if (td_is_nan(x) || td_is_nan(y)) return NOT_A_NUMBER;
    bool whole = td_round(y) == y, odd = whole && td_round(y / 2) != y / 2;
    float base = td_abs(x), magnitude;
    if (base == 0 || base == INFINITE) magnitude = (base == 0) == (y < 0) ? INFINITE : 0;
    else if (x < 0 && !whole) return NOT_A_NUMBER;
    else magnitude = base == 1 ? 1 : positive_power(base, y);
    return odd ? with_sign_of(x, magnitude) : magnitude;
}

/* Gives r within pi/4 of zero such that x = r + quadrant * pi/2, for any finite x above 1/2.
 * Of the product of x and 2/pi, only the last two whole bits and the fraction matter, and 96 bits
 * of 2/pi, chosen by x's exponent, decide those. */
static float reduce_angle(float x, uint32_t *quadrant)
{
    static const uint32_t two_over_pi[] = {0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                           0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
    uint64_t mantissa = (td_bits(x) & 0x7fffff) | 0x800000;
    uint32_t first_bit = (td_bits(x) >> 23) - 120;
    uint64_t parts[3];
    for (uint32_t i = 0; i < 3; i++) {
        const uint32_t *words = &two_over_pi[first_bit / 32 + i];
        parts[i] = mantissa * (((uint64_t)words[0] << 32 | words[1]) << first_bit % 32 >> 32);
    }
    uint64_t turns = (parts[0] << 32) + parts[1] + (parts[2] >> 32); /* in units of 2^-62 quadrants */
    *quadrant = (uint32_t)((turns + (UINT64_C(1) << 61)) >> 62);
    return (float)((double)(int64_t)(turns << 2) * (HALF_PI * 0x1p-64));
}

/* sin(x + quarter_turns * pi/2), for an x that is not negative. */
static float shifted_sine(float x, uint32_t quarter_turns)
{
    static const float sine[] = {1.f / 362880, -1.f / 5040, 1.f / 120, -1.f / 6};
    static const float cosine[] = {-1.f / 3628800, 1.f / 40320, -1.f / 720, 1.f / 24, -1.f / 2, 1};
    if (!(x < INFINITE)) return NOT_A_NUMBER;
    uint32_t quadrant = 0;
    if (x > 0.785f) x = reduce_angle(x, &quadrant);
    quadrant += quarter_turns;
    float y = quadrant & 1 ? POLYNOMIAL(x * x, cosine) : x + x * (x * x * POLYNOMIAL(x * x, sine));
    return quadrant & 2 ? -y : y;
}

float td_sin(float x)
{
    return shifted_sine(td_abs(x), td_bits(x) & TD_SIGN_BIT ? 2 : 0);
}

float td_cos(float x)
{
    return shifted_sine(td_abs(x), 1);
}

float td_erf(float x)
{
    /* Chebyshev interpolants: of erf(x) / x - 1 in x^2 up to 1, and of log erfc(1 + t) in t up to 3. */
    static const float inner[] = {7.87587504e-05f, -0.000801686428f, 0.00518908742f, -0.026854212f,
                                  0.112835947f,    -0.376126267f,    0.128379166f};
    static const float outer[] = {-7.58268783e-08f, 2.63924396e-06f, -3.8454646e-05f, 0.000336385937f,
                                  -0.0020817321f,   0.0101048603f,   -0.0415904572f,  -0.843100849f,
                                  -2.63896807f,     -1.8496055f};
    float magnitude = td_abs(x);
    if (!(magnitude >= 1)) return x + x * POLYNOMIAL(x * x, inner);
    return with_sign_of(x, magnitude >= 4 ? 1 : 1 - td_exp(POLYNOMIAL(magnitude - 1, outer)));
}

/* `small` is e^-|x|. */
static TD_INLINE float sigmoid_from(bool is_negative, float small)
{
    return (is_negative ? small : 1) / (1 + small);
}

/* Two at a time where it can, so that one's arithmetic fills the other's waits. */
void td_sigmoids(const td_lane *x, uint32_t step, td_lane *out, uint32_t count)
{
    while (count) {
        for (; count >= 2; count -= 2, x += 2 * step, out += 2) {
            const float a = x[0].f, b = x[step].f;
            if (!is_within(a, MODERATE) || !is_within(b, MODERATE)) break;
            const float small_a = moderate_exp(-td_abs(a)), small_b = moderate_exp(-td_abs(b));
            out[0].f = sigmoid_from(td_bits(a) & TD_SIGN_BIT, small_a);
            out[1].f = sigmoid_from(td_bits(b) & TD_SIGN_BIT, small_b);
        }
        if (!count) return;
        out->f = sigmoid_from(x->f < 0, td_exp(-td_abs(x->f)));
        count--, x += step, out++;
    }
}

static TD_INLINE float hyperbolic_tangent(float x)
{
    /* The Chebyshev interpolant of (tanh(x) / x - 1) / x^2 in x^2, where the formula below would cancel. */
    static const float inner[] = {0.00229274493f, -0.00834394565f, 0.0217689187f,
                                  -0.0539592596f, 0.133333036f,    -0.333333332f};
    float a = td_abs(x);
    if (is_within(x, 0.625f)) return with_sign_of(x, a + a * (a * a * POLYNOMIAL(a * a, inner)));
    float large = is_within(x, MODERATE / 2) ? moderate_exp(2 * a) : td_exp(2 * a);
    return with_sign_of(x, 1 - 2 / (large + 1));
}

void td_tanhs(const td_lane *x, uint32_t step, td_lane *out, uint32_t count)
{
    for (; count; count--, x += step, out++) out->f = hyperbolic_tangent(x->f);
}
