// floor_div and mod on vectors of floats.
#pragma once

#include "lower/runtime/vector/lanewise.h"
#include "lower/runtime/vector/wide.h"

INLINE double real_mod(double x, double y) {
  double rest = __builtin_fmod(x, y);
  if (rest == 0) return __builtin_copysign(0, y);
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

INLINE double real_floor_div(double x, double y) {
  double rest = __builtin_fmod(x, y),
         whole = __builtin_rint((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0));
  return y == 0 ? x / y : whole == 0 ? __builtin_copysign(0, x / y) : whole;
}

#ifdef HAS_FMA
#define ROUNDS_PRODUCTS 0
#else
#define ROUNDS_PRODUCTS (-1)
#endif

// While the quotient is under `limit`, its floor is right unless it was rounded up to an integer.
// The remainder, which FMA rounds only once, then has the wrong sign.
#define REAL_DIVISION(name, vector, mask, scalar, limit, fma, where, flipped, any)  \
  LANEWISE(libm_mod_##name, vector, mask, (scalar)real_mod(x[i], y[i]))             \
  LANEWISE(libm_floor_div_##name, vector, mask, (scalar)real_floor_div(x[i], y[i])) \
  INLINE vector divide_##name(vector x, vector y, int gives_rest) {                 \
    vector whole = floor_##name(x / y), rest = fma(-whole, y, x);                   \
    mask is_over = flipped(y, rest) < 0;                                            \
    mask is_rare = ((abs_##name(whole) >= (limit)) & (y != 0)) |                    \
                   (abs_##name(y) == __builtin_inff()) | ROUNDS_PRODUCTS;           \
    whole = where(is_over, whole - 1, whole);                                       \
    rest = flipped(y, abs_##name(where(is_over, rest + y, rest)));                  \
    if (!any(is_rare)) return gives_rest ? rest : whole;                            \
    return gives_rest ? libm_mod_##name(is_rare, rest, x, y)                        \
                      : libm_floor_div_##name(is_rare, whole, x, y);                \
  }

REAL_DIVISION(f32, vf32, vi32, float, 0x1p23f, FMA_F32, where_f32, flipped_by, any_lane)
REAL_DIVISION(half, half_f64, half_i64, double, 0x1p50, FMA_F64, where_half, wide_flipped_by,
              any_half_lane)

INLINE vf32 floor_div_f32(vf32 x, vf32 y) { return divide_f32(x, y, 0); }
INLINE vf32 mod_f32(vf32 x, vf32 y) { return divide_f32(x, y, 1); }

INLINE vf64 floor_div_f64(vf64 x, vf64 y) {
  return (vf64){divide_half(x.low, y.low, 0), divide_half(x.high, y.high, 0)};
}
INLINE vf64 mod_f64(vf64 x, vf64 y) {
  return (vf64){divide_half(x.low, y.low, 1), divide_half(x.high, y.high, 1)};
}
