// exp, log, tanh and erf on vectors of f32. The coefficients are minimax fits of relative error;
// docs/primitives.md gives the errors that the tests hold them to.
#pragma once

#include "lower/runtime/vector/arithmetic.h"

INLINE vf32 fma_by(vf32 x, float times, vf32 plus) { return FMA_F32(x, splat_f32(times), plus); }
INLINE vf32 horner(vf32 sum, vf32 x, float next) { return FMA_F32(sum, x, splat_f32(next)); }
INLINE vf32 first_terms(float top, vf32 x, float next) { return horner(splat_f32(top), x, next); }
INLINE vf32 clamp(vf32 x, float low, float high) {
  return smaller_f32(splat_f32(high), larger_f32(splat_f32(low), x));
}
INLINE vf32 power_of_two(vi32 n) { return (vf32)(((vu32)n + 127) << 23); }

// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 0x1.7f7d1cp-20f

// x = n * ln 2 + r. Returns e^r - 1.
INLINE vf32 reduced_expm1(vf32 x, vi32 *n) {
  vf32 shift = splat_f32(0x1.8p23f), shifted = fma_by(x, 0x1.715476p0f, shift),
       whole = shifted - shift;
  *n = sub_i32((vi32)shifted, (vi32)shift);
  vf32 r = fma_by(whole, -LN2_LOW, fma_by(whole, -LN2_HIGH, x));
  vf32 p = horner(first_terms(0.00138146023f, r, 0.00836871564f), r, 0.041668389f);
  p = horner(horner(p, r, 0.166665211f), r, 0.49999994f);
  return FMA_F32(p, r * r, r);
}

// 2^n comes in two factors, so that results underflow gradually and overflow where they should.
INLINE vf32 exp_f32(vf32 x) {
  vi32 n;
  vf32 y = reduced_expm1(clamp(x, -104.0f, 89.0f), &n), half = power_of_two(n >> 1);
  return FMA_F32(y, half, half) * power_of_two(sub_i32(n, n >> 1));
}

// e^x - 1 = 2^n * (y + (1 - 2^-n))
INLINE vf32 expm1_f32(vf32 x) {
  vi32 n;
  vf32 y = reduced_expm1(clamp(x, -20.0f, 89.0f), &n);
  y += 1 - power_of_two(sub_i32((vi32){0}, minimum_i32(n, splat_i32(100))));
  return with_sign_of(x, y * power_of_two(n >> 1) * power_of_two(sub_i32(n, n >> 1)));
}

// x = 2^e * (1 + f), with 1 + f from sqrt(1/2) to sqrt(2).
INLINE vf32 log_f32(vf32 x) {
  vi32 is_tiny = x < 0x1p-126f, bits = (vi32)where_f32(is_tiny, x * 0x1p24f, x);
  vi32 above = sub_i32(bits, splat_i32(0x3f3504f3));
  vf32 e = to_f32_i32((above >> 23) - (is_tiny & 24)),
       f = (vf32)((above & 0x7fffff) + 0x3f3504f3) - 1;
  vf32 p = horner(horner(first_terms(-0.0763449296f, f, 0.12761575f), f, -0.131601825f), f,
                  0.142017588f);
  p = horner(horner(horner(horner(p, f, -0.166233569f), f, 0.200012267f), f, -0.250008196f), f,
             0.333333313f);
  vf32 y = fma_by(e, LN2_HIGH, FMA_F32(horner(p, f, -0.5f), f * f, e * LN2_LOW) + f);
  vf32 special = where_f32(x == 0, splat_f32(-__builtin_inff()), (vf32)((vi32)x | (x < 0)));
  return where_f32((x > 0) & (x < __builtin_inff()), y, special);
}

// What rounding took from 1 + x is given back to first order.
INLINE vf32 log1p_f32(vf32 x) {
  vf32 u = 1 + x, lost = where_f32((u > 0) & (u < 0x1p24f), (x - (u - 1)) / u, (vf32){0});
  return with_sign_of(x, log_f32(u) + lost);
}

// From `end` on, the true value rounds to 1. Before it, rounding must not carry the fit past 1.
INLINE vf32 saturated(vf32 x, float end, vf32 fit) {
  return with_sign_of(x,
                      smaller_f32(splat_f32(1), where_f32(abs_f32(x) >= end, splat_f32(1), fit)));
}

INLINE vf32 tanh_f32(vf32 x) {
  vf32 t = x * x;
  vf32 p =
      horner(horner(horner(first_terms(1.33842946e-08f, t, 2.06358254e-05f), t, 0.00349745783f), t,
                    0.133826882f),
             t, 1);
  vf32 q = horner(horner(horner(first_terms(7.79025072e-07f, t, 0.000328851776f), t, 0.0258843619f),
                         t, 0.467160076f),
                  t, 1);
  return saturated(x, 9.02f, abs_f32(x) * p / q);
}

INLINE vf32 erf_f32(vf32 x) {
  vf32 t = x * x;
  vf32 p = horner(horner(first_terms(2.05388415e-06f, t, 0.000284339389f), t, 0.00374284619f), t,
                  0.0526793338f);
  vf32 q = horner(horner(first_terms(3.81022874e-05f, t, 0.00115693349f), t, 0.0149240205f), t,
                  0.113891453f);
  p = horner(horner(p, t, 0.189879686f), t, 1.12837923f);
  q = horner(horner(q, t, 0.501609445f), t, 1);
  return saturated(x, 3.92f, abs_f32(x) * p / q);
}
