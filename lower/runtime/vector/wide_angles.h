// sin, cos and atan2 on vectors of f64, in the manner of sine.h and arctangent.h.
#pragma once

#include "lower/runtime/vector/lanewise.h"
#include "lower/runtime/vector/wide_polynomial.h"

// sin(r) = r + r^3 p(r^2), and cos(r) = 1 + r^2 p(r^2).
static const double sin_f64_fit[] = {-0.1666666666666663,     0.008333333333321896,
                                     -0.00019841269829429887, 2.7557313569813745e-06,
                                     -2.505074007249884e-08,  1.5895799373483286e-10};
static const double cos_f64_fit[] = {-0.5,
                                     0.04166666666666658,
                                     -0.0013888888888871317,
                                     2.4801587287897724e-05,
                                     -2.755731393162819e-07,
                                     2.087567007325306e-09,
                                     -1.1357061783256614e-11};

// For a up to 2^26. The first three parts of pi / 2 have 26 bits, so their products are exact.
INLINE half_f64 wide_turned_sine(half_f64 a, u64 quarters) {
  half_f64 rounded = wide_horner(a, splat_half(0x1.45f306dc9c883p-1), WIDE_ROUNDER);
  half_f64 n = rounded - WIDE_ROUNDER;
  half_f64 r = wide_fma_by(n, 0x1.dde974p-27, wide_fma_by(n, -0x1.921fb58p0, a));
  r = wide_fma_by(n, -0x1.8a2e03707344ap-81, wide_fma_by(n, -0x1.1a6263p-54, r));
  half_f64 t = r * r, sine = FMA_F64(wide_terms(t, WITH_COUNT(sin_f64_fit), 1), t * r, r);
  half_f64 cosine = wide_horner(wide_terms(t, WITH_COUNT(cos_f64_fit), 1), t, 1);
  half_u64 quadrant = (half_u64)rounded + quarters;
  return wide_flipped_by((half_f64)(quadrant << 62), where_half((quadrant & 1) == 0, sine, cosine));
}

LANEWISE(wide_libm_sin, half_f64, half_i64, __builtin_sin(x[i]))
LANEWISE(wide_libm_cos, half_f64, half_i64, __builtin_cos(x[i]))
LANEWISE(wide_libm_atan2, half_f64, half_i64, __builtin_atan2(x[i], y[i]))

OUTLINE half_f64 sin_half(half_f64 x) {
  half_f64 y = wide_flipped_by(x, wide_turned_sine(abs_half(x), 0));
  half_i64 is_large = abs_half(x) > 0x1p26;
  return any_half_lane(is_large) ? wide_libm_sin(is_large, y, x, x) : y;
}

OUTLINE half_f64 cos_half(half_f64 x) {
  half_f64 y = wide_turned_sine(abs_half(x), 1);
  half_i64 is_large = abs_half(x) > 0x1p26;
  return any_half_lane(is_large) ? wide_libm_cos(is_large, y, x, x) : y;
}

BY_HALVES(sin)
BY_HALVES(cos)

// atan(t) = t + t^3 p(t^2), for t up to tan(pi / 8).
static const double atan_f64_fit[] = {
    -0.333333333333332,   0.19999999999953652, -0.14285714280195838, 0.11111110783238955,
    -0.0909089774851974,  0.07692060023374209, -0.06663101698331407, 0.05847871509888581,
    -0.05039222987487675, 0.03806247192650215, -0.017904927434231162};

// Past that, atan(t) = pi / 4 + atan((t - 1) / (t + 1)).
OUTLINE half_f64 atan2_half(half_f64 rise, half_f64 run) {
  const double eighth_turn = 0x1.921fb54442d18p-1;
  half_f64 up = abs_half(rise), along = abs_half(run), sum = up + along;
  half_f64 shorter = smaller_half(up, along), longer = larger_half(up, along);
  half_i64 is_far = shorter * 2.414213562373095 > longer;
  half_f64 t = where_half(is_far, shorter - longer, shorter) / where_half(is_far, sum, longer);
  t = where_half(sum == 0, sum, t);
  half_f64 angle = FMA_F64(WIDE_POLYNOMIAL(t * t, atan_f64_fit), t * t * t, t);
  angle = where_half(is_far, eighth_turn + angle, angle);
  angle = where_half(up > along, 2 * eighth_turn - angle, angle);
  angle = wide_with_sign_of(rise, where_half((half_i64)run < 0, 4 * eighth_turn - angle, angle));
  half_i64 is_rare = ~(sum < __builtin_inf()) | ((sum < 0x1p-1000) & (sum > 0));
  return any_half_lane(is_rare) ? wide_libm_atan2(is_rare, angle, rise, run) : angle;
}

INLINE vf64 atan2_f64(vf64 rise, vf64 run) {
  return (vf64){atan2_half(rise.low, run.low), atan2_half(rise.high, run.high)};
}
