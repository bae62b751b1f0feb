// pow on vectors of f64. exp magnifies the error of y * log(x) up to 700 times, so that product is
// held as the sum of two numbers.
#pragma once

#include "lower/runtime/vector/lanewise.h"
#include "lower/runtime/vector/power.h"
#include "lower/runtime/vector/wide_exp.h"

#ifdef HAS_FMA
typedef struct {
  half_f64 high, low;
} long_f64;

// Exact, unless y is the larger and x is not 0.
INLINE long_f64 long_sum(half_f64 x, half_f64 y) { return (long_f64){x + y, (x - (x + y)) + y}; }

INLINE long_f64 long_product(long_f64 x, half_f64 y) {
  return (long_f64){x.high * y, FMA_F64(x.low, y, FMA_F64(x.high, y, -(x.high * y)))};
}

// atanh(s) = s + s^3 / 3 + s^5 p(s^2)
static const double fine_log_f64_fit[] = {
    0.19999999999999862, 0.1428571428578864,  0.11111111095629825, 0.09090910762357973,
    0.07692203360397352, 0.06670571232621363, 0.05796193658410987, 0.062856325121377};

// log(2^e * m) = e * ln 2 + 2 atanh(s), where s = (m - 1) / (m + 1). What rounding took from s is
// given back by the slope of atanh.
INLINE long_f64 long_log(half_f64 e, half_f64 m) {
  long_f64 divisor = long_sum(splat_half(1), m);
  half_f64 inverse = 1 / divisor.high, s = (m - 1) * inverse, t = s * s;
  half_f64 lost = FMA_F64(-s, divisor.low, FMA_F64(-s, divisor.high, m - 1)) * inverse;
  long_f64 cube = long_product((long_f64){t, FMA_F64(s, s, -t)}, s);
  long_f64 third = long_product(cube, splat_half(1 / 3.0)), first = long_sum(s, third.high);
  half_f64 rest = wide_horner(WIDE_POLYNOMIAL(t, fine_log_f64_fit), t, 0x1.5555555555555p-56);
  half_f64 small = FMA_F64(lost, wide_horner(t + 1, t, 1), first.low + third.low);
  long_f64 sum = long_sum(e * WIDE_LN2_HIGH, 2 * first.high);
  half_f64 low =
      wide_fma_by(FMA_F64(cube.high, rest, small), 2, wide_fma_by(e, WIDE_LN2_LOW, sum.low));
  return long_sum(sum.high, low);
}

// It is rounded once, so a power that an f64 can hold is exact.
INLINE half_f64 long_exp(long_f64 z) {
  half_f64 x = wide_at_most(wide_at_least(z.high, -746), 710), biased = biased_log2(x);
  half_f64 n = biased - WIDE_BIASED, low = where_half(x == z.high, z.low, (half_f64){0});
  long_f64 r = long_sum(wide_fma_by(n, -WIDE_LN2_HIGH, x), wide_fma_by(n, -WIDE_LN2_LOW, low));
  long_f64 first = long_sum(splat_half(1), r.high);
  half_f64 rest = FMA_F64(WIDE_POLYNOMIAL(r.high, exp_f64_fit), r.high * r.high,
                          FMA_F64(r.low, first.high, first.low));
  return wide_scaled(first.high + rest, biased);
}

SIGNED_POWER(wide_signed_power, half_f64, half_i64, where_half, floor_half, wide_flipped_by)

OUTLINE half_f64 pow_half(half_f64 x, half_f64 y) {
  half_f64 e, m = wide_split(abs_half(x), &e);
  long_f64 log = long_log(e, m);
  log.high = where_half(abs_half(e) == __builtin_inf(), e, log.high);
  half_f64 power = long_exp(long_product(log, y));
  return any_half_lane(((half_i64)x < 0) | is_nan_half(power)) ? wide_signed_power(power, x, y)
                                                               : power;
}
#else
// Without FMA an exact product takes so many steps that libm is faster.
LANEWISE(libm_pow, half_f64, half_i64, __builtin_pow(x[i], y[i]))

INLINE half_f64 pow_half(half_f64 x, half_f64 y) { return libm_pow(~(half_i64){0}, x, x, y); }
#endif

INLINE vf64 pow_f64(vf64 x, vf64 y) {
  return (vf64){pow_half(x.low, y.low), pow_half(x.high, y.high)};
}
