// floor_div, mod and pow on vectors of integers.
#pragma once

#include "lower/runtime/vector/lanewise.h"
#include "lower/runtime/vector/wide_casts.h"

// ---- Division, by way of f64. A divisor of 0 gives 0. The compiler takes the reciprocal of a
// constant divisor out of the loop, which leaves a multiplication.

// For x and y under 2^49. Half a step up, x / y is further from every integer than its error.
INLINE half_i64 small_quotient(half_f64 x, half_f64 y) {
  half_f64 inverse = 1 / y;
  return half_to_small(floor_half(FMA_F64(x, inverse, abs_half(inverse) * 0.5)));
}

// A shift of a narrow type comes here as a division by powers of two.
INLINE vi32 signed_div_i32(vi32 x, vi32 y) {
  if (!lane_bits((y <= 0) | ((y & sub_i32(y, splat_i32(1))) != 0)))
    return x >> (((vi32)to_f32_i32(y) >> 23) - 127);
  const vf64 a = to_f64_i32(x), b = to_f64_i32(y);
  return to_i32_i64((vi64){small_quotient(a.low, b.low), small_quotient(a.high, b.high)}) &
         (y != 0);
}

INLINE vi32 signed_mod_i32(vi32 x, vi32 y) {
  return sub_i32(x, mul_i32(signed_div_i32(x, y), y)) & (y != 0);
}

INLINE half_i64 is_large(half_i64 x) { return ((half_u64)x + ((u64)1 << 48)) >> 49 != 0; }

INLINE half_i64 left_over(half_i64 x, half_i64 y, half_i64 quotient) {
  return (half_i64)((half_u64)x - (half_u64)quotient * (half_u64)y);
}

LANEWISE(by_large_divisor, half_i64, half_i64,
         x[i] / y[i] - (x[i] % y[i] && (x[i] < 0) != (y[i] < 0)))

// A first guess is off by under 2^14 / y + 1, so what it leaves over is small.
OUTLINE half_i64 large_quotient(half_i64 x, half_i64 y) {
  half_f64 divisor = signed_to_half(y);
  half_i64 guess = half_to_signed(signed_to_half(x) / divisor);
  half_i64 more = small_quotient(small_to_half(left_over(x, y, guess)), divisor);
  half_i64 quotient = (half_i64)((half_u64)guess + (half_u64)more);
  return any_half_lane(is_large(y)) ? by_large_divisor(is_large(y), quotient, x, y) : quotient;
}

INLINE half_i64 quotient_half(half_i64 x, half_i64 y) {
  half_i64 quotient = small_quotient(small_to_half(x), small_to_half(y));
  if (any_half_lane(is_large(x) | is_large(y))) quotient = large_quotient(x, y);
  return quotient & (y != 0);
}

// Half of x is not negative, and twice its quotient is at most 1 too small. Under a divisor from
// 2^63 on, so is 0.
OUTLINE half_i64 unsigned_quotient_half(half_i64 x, half_i64 y) {
  half_u64 quotient = (half_u64)(quotient_half((half_i64)((half_u64)x >> 1), y) & (y > 0)) << 1;
  half_i64 is_short = (half_u64)left_over(x, y, (half_i64)quotient) >= (half_u64)y;
  return (half_i64)(quotient - (half_u64)(is_short & (y != 0)));
}

#define WIDE_DIVISION(div, mod, quotient)                             \
  INLINE vi64 div##_i64(vi64 x, vi64 y) {                             \
    return (vi64){quotient(x.low, y.low), quotient(x.high, y.high)};  \
  }                                                                   \
  INLINE vi64 mod##_i64(vi64 x, vi64 y) {                             \
    const vi64 q = div##_i64(x, y);                                   \
    return (vi64){left_over(x.low, y.low, q.low) & (y.low != 0),      \
                  left_over(x.high, y.high, q.high) & (y.high != 0)}; \
  }

WIDE_DIVISION(signed_div, signed_mod, quotient_half)
WIDE_DIVISION(unsigned_div, unsigned_mod, unsigned_quotient_half)

// ---- Powers, by squaring. A negative power is 0, unless the base is 1 or -1.

#define INTEGER_POWER(name, vector, any)                                    \
  OUTLINE vector name(vector x, vector y) {                                 \
    vector power = 1 - (vector){0};                                         \
    for (; any(y != 0); y >>= 1, x *= x) power *= ((x - 1) & -(y & 1)) + 1; \
    return power;                                                           \
  }

INTEGER_POWER(unsigned_power, vu32, any_lane)
INTEGER_POWER(wide_unsigned_power, half_u64, any_half_lane)

INLINE vi32 signed_pow_i32(vi32 x, vi32 y) {
  vi32 power = (vi32)unsigned_power((vu32)x, (vu32)where_i32(y < 0, y & 1, y));
  return power & ((y >= 0) | (x == 1) | (x == -1));
}

INLINE half_i64 integer_pow_half(half_i64 x, half_i64 y) {
  half_i64 power = (half_i64)wide_unsigned_power((half_u64)x, (half_u64)(y & ((y >= 0) | 1)));
  return power & ((y >= 0) | (x == 1) | (x == -1));
}

INLINE vi64 signed_pow_i64(vi64 x, vi64 y) {
  return (vi64){integer_pow_half(x.low, y.low), integer_pow_half(x.high, y.high)};
}

INLINE vi64 unsigned_pow_i64(vi64 x, vi64 y) {
  return (vi64){(half_i64)wide_unsigned_power((half_u64)x.low, (half_u64)y.low),
                (half_i64)wide_unsigned_power((half_u64)x.high, (half_u64)y.high)};
}

// ---- Shifts, which the primitives write as products and quotients with a power of two

INLINE vi32 power_of_two_i32(vi32 y) {
  return (vi32)((vu32)splat_i32(1) << (vu32)(y & 31)) & ((vu32)y < 32);
}

INLINE half_i64 power_of_two_half(half_i64 y) {
  return (half_i64)((1 - (half_u64){0}) << (half_u64)(y & 63)) & ((y & ~63) == 0);
}

INLINE vi64 power_of_two_i64(vi64 y) {
  return (vi64){power_of_two_half(y.low), power_of_two_half(y.high)};
}

// The last power wraps to the least integer, and those past it are 0.
OUTLINE vi32 by_any_power(vi32 x, vi32 y) { return signed_div_i32(x, power_of_two_i32(y)); }
OUTLINE half_i64 by_any_wide_power(half_i64 x, half_i64 y) {
  return quotient_half(x, power_of_two_half(y));
}

INLINE vi32 div_by_power_i32(vi32 x, vi32 y) {
  return any_lane((vu32)y > 30) ? by_any_power(x, y) : x >> y;
}

INLINE half_i64 div_by_power_half(half_i64 x, half_i64 y) {
  return any_half_lane((half_u64)y > 62) ? by_any_wide_power(x, y) : x >> y;
}

INLINE vi64 div_by_power_i64(vi64 x, vi64 y) {
  return (vi64){div_by_power_half(x.low, y.low), div_by_power_half(x.high, y.high)};
}
