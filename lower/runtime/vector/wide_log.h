// Logarithms on vectors of f64, in the manner of log.h.
#pragma once

#include "lower/runtime/vector/wide_polynomial.h"

#ifdef HAS_AVX512
INLINE half_f64 wide_split(half_f64 x, half_f64 *e) {
  half_f64 m, of_x, of_m;
  __asm__("vgetmantpd $15, %1, %0" : "=v"(m) : "v"(x), "0"(x));
  __asm__("vgetexppd %1, %0" : "=v"(of_x) : "v"(x));
  __asm__("vgetexppd %1, %0" : "=v"(of_m) : "v"(m));
  *e = of_x - of_m;
  return m;
}
#else
INLINE half_f64 wide_split(half_f64 x, half_f64 *e) {
  half_i64 is_usual = (x >= 0x1p-1022) & (x < __builtin_inf());
  half_f64 start = {0};
  if (!every_lane((vi32)is_usual)) {
    start =
        where_half(x > 0, where_half(x < 1, splat_half(-54), x),
                   where_half(x == 0, splat_half(-__builtin_inf()), splat_half(__builtin_nan(""))));
    start = where_half(is_usual, (half_f64){0}, start);
    x = where_half(is_usual, x, x * 0x1p54);
  }
  half_u64 above = (half_u64)x - (half_u64)splat_half(0.75) + (half_u64)splat_half(1);
  *e = start + (small_to_half((half_i64)(above >> 52)) - 1023);
  return (half_f64)((above << 12 >> 12) + (half_u64)splat_half(0.75));
}
#endif

// atanh(s) = s + s^3 p(s^2)
static const double log_f64_fit[] = {0.333333333333333,   0.20000000000028195, 0.14285714277965897,
                                     0.1111111214126348,  0.09090833397495553, 0.07695540047816703,
                                     0.06587078093266435, 0.0691958243373909};

// log(1 + f) = 2 atanh(s), where s = f / (2 + f), and so 2 s = f - s f.
INLINE half_f64 wide_reduced_log(half_f64 e, half_f64 f) {
  half_f64 s = f / (2 + f), t = s * s, rest = FMA_F64(t + t, WIDE_POLYNOMIAL(t, log_f64_fit), -f);
  return wide_fma_by(e, WIDE_LN2_HIGH, FMA_F64(s, rest, e * WIDE_LN2_LOW) + f);
}

OUTLINE half_f64 log_half(half_f64 x) {
  half_f64 e, m = wide_split(x, &e);
  return wide_reduced_log(e, m - 1);
}

OUTLINE half_f64 log1p_half(half_f64 x) {
  half_f64 u = 1 + x, e, m = wide_split(u, &e);
  half_f64 inverse = (half_f64)((half_u64)m - (half_u64)u + (half_u64)splat_half(1));
  half_f64 f = where_half(abs_half(e) < 60, FMA_F64(x - (u - 1), inverse, m - 1), m - 1);
  return wide_with_sign_of(x, wide_reduced_log(e, f));
}

BY_HALVES(log)
BY_HALVES(log1p)
