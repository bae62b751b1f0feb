// pow on vectors of f32, by way of f64.
#pragma once

#include "lower/runtime/vector/wide_log.h"

// Makes pow(x, y) of |x|^y = exp(y * log|x|), which is NaN where that product is 0 * inf.
#define SIGNED_POWER(name, vector, mask, where, floor, flipped)                       \
  OUTLINE vector name(vector power, vector x, vector y) {                             \
    const vector one = 1 - (vector){0};                                               \
    const mask is_whole = floor(y) == y, is_odd = is_whole & (floor(y / 2) * 2 != y); \
    power = where((y == 0) | (x == 1) | ((x == -1) & is_whole), one, power);          \
    power = where(is_odd, flipped(x, power), power);                                  \
    return (vector)((mask)power | (~is_whole & (x < 0) & (x > -__builtin_inff())));   \
  }

SIGNED_POWER(signed_power, vf32, vi32, where_f32, floor_f32, flipped_by)

// log2(m) = s p(s^2), where s = (m - 1) / (m + 1); and 2^r = 1 + r p(r). Both to about 34 bits.
static const double rough_log2_f64_fit[] = {2.885390081835694, 0.9617966220355151,
                                            0.577092307357468, 0.4112078586853858,
                                            0.34837319563504915};
static const double rough_exp2_f64_fit[] = {
    0.6931471807045426,    0.24022651066574335,   0.055504103659665856,  0.009618038130634185,
    0.0013333935068684463, 0.0001546675667298328, 1.5196155031393786e-05};

INLINE half_f64 rough_power(half_f64 x, half_f64 y) {
  half_f64 e, m = wide_split(x, &e), s = (m - 1) / (m + 1);
  half_f64 z = y * FMA_F64(s, wide_terms(s * s, WITH_COUNT(rough_log2_f64_fit), 1), e);
  z = wide_at_most(wide_at_least(z, -160), 160);
  half_f64 biased = z + (WIDE_ROUNDER + 1023), r = z - (biased - (WIDE_ROUNDER + 1023));
  return wide_horner(WIDE_POLYNOMIAL(r, rough_exp2_f64_fit), r, 1) *
         (half_f64)((half_u64)biased << 52);
}

OUTLINE vf32 pow_f32(vf32 x, vf32 y) {
  const vf64 base = to_f64_f32(abs_f32(x)), exponent = to_f64_f32(y);
  vf32 power = to_f32_f64(
      (vf64){rough_power(base.low, exponent.low), rough_power(base.high, exponent.high)});
  return any_lane(((vi32)x < 0) | ~equal_f32(power, power)) ? signed_power(power, x, y) : power;
}
