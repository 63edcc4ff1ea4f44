/* fp32 functions, within 3 ULP. Being our own, they need no libm and agree on every board. */
#ifndef TD_MATH_H
#define TD_MATH_H

#include "td_elements.h"

float td_round(float x); /* to the nearest integer, ties to even */
float td_floor(float x);
float td_rsqrt(float x);
float td_exp(float x);
float td_log(float x);
float td_pow(float x, float y);
float td_sin(float x);
float td_cos(float x);
float td_erf(float x);

/* Of `count` values that lie `step` apart. In a loop of their own, the constants stay in registers. */
void td_sigmoids(const td_lane *x, uint32_t step, td_lane *out, uint32_t count);
void td_tanhs(const td_lane *x, uint32_t step, td_lane *out, uint32_t count);

#endif
