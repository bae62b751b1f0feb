// Ops with no vector form here, done a lane at a time, mostly by libm.
#pragma once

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

INLINE i64 integer_mod(i64 x, i64 y) {
  i64 rest = y == 0 || y == -1 ? 0 : x % y;
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

INLINE i64 integer_floor_div(i64 x, i64 y) {
  return y == 0 ? 0 : y == -1 ? (i64)(0 - (u64)x) : x / y - (x % y != 0 && (x < 0) != (y < 0));
}

INLINE i64 integer_pow(i64 x, i64 y) {
  u64 result = y >= 0 || x == 1 || x == -1, base = (u64)x;
  for (u64 bits = y < 0 ? (u64)y & 1 : (u64)y; bits; bits >>= 1, base *= base)
    result *= bits & 1 ? base : 1;
  return (i64)result;
}

// These take and give the bits of a u64.
INLINE i64 unsigned_div(i64 x, i64 y) { return y ? (i64)((u64)x / (u64)y) : 0; }
INLINE i64 unsigned_mod(i64 x, i64 y) { return y ? (i64)((u64)x % (u64)y) : 0; }
// Powers of an odd number repeat after 2^62, and those of an even one are 0 from 64 on.
INLINE i64 unsigned_pow(i64 x, i64 y) {
  return integer_pow(x, y < 0 ? (y & __INT64_MAX__) | (i64)1 << 62 : y);
}

OUTLINE vi64 to_unsigned_f64(vf64 x) {
  vi64 y = splat_i64(0);
  for (int i = 0; i < LANES; i++) {
    double real = LANE(x, i);
    SET_LANE(y, i, real >= 0x1p64 ? -1 : real > 0 ? (i64)(u64)real : 0);
  }
  return y;
}

OUTLINE vf64 unsigned_to_f64_i64(vi64 x) {
  vf64 y = splat_f64(0);
  for (int i = 0; i < LANES; i++) SET_LANE(y, i, (double)(u64)LANE(x, i));
  return y;
}

#define LANE_UNSIGNED_TO_F32(i) (float)(u64)LANE(x, i)
OUTLINE vf32 unsigned_to_f32_i64(vi64 x) { return (vf32){EACH_LANE(LANE_UNSIGNED_TO_F32)}; }

#define WIDE_UNARY(name, function)                                        \
  OUTLINE vf64 name##_f64(vf64 x) {                                       \
    for (int i = 0; i < LANES; i++) SET_LANE(x, i, function(LANE(x, i))); \
    return x;                                                             \
  }

#define WIDE_BINARY(name, type, function)                                             \
  OUTLINE v##type name##_##type(v##type x, v##type y) {                               \
    for (int i = 0; i < LANES; i++) SET_LANE(x, i, function(LANE(x, i), LANE(y, i))); \
    return x;                                                                         \
  }

#define NARROW(name, type, scalar, parameters, formula)     \
  OUTLINE v##type name##_##type parameters {                \
    for (int i = 0; i < LANES; i++) x[i] = (scalar)formula; \
    return x;                                               \
  }

// clang-format off
WIDE_UNARY(floor, __builtin_floor)
WIDE_UNARY(round, __builtin_rint)
WIDE_UNARY(sqrt, __builtin_sqrt)
WIDE_UNARY(exp, __builtin_exp)
WIDE_UNARY(expm1, __builtin_expm1)
WIDE_UNARY(log, __builtin_log)
WIDE_UNARY(log1p, __builtin_log1p)
WIDE_UNARY(sin, __builtin_sin)
WIDE_UNARY(cos, __builtin_cos)
WIDE_UNARY(tanh, __builtin_tanh)
WIDE_UNARY(erf, __builtin_erf)
WIDE_BINARY(pow, f64, __builtin_pow)
WIDE_BINARY(atan2, f64, __builtin_atan2)
WIDE_BINARY(mod, f64, real_mod)
WIDE_BINARY(floor_div, f64, real_floor_div)
WIDE_BINARY(pow, i64, integer_pow)
WIDE_BINARY(mod, i64, integer_mod)
WIDE_BINARY(floor_div, i64, integer_floor_div)
WIDE_BINARY(unsigned_div, i64, unsigned_div)
WIDE_BINARY(unsigned_mod, i64, unsigned_mod)
WIDE_BINARY(unsigned_pow, i64, unsigned_pow)
NARROW(libm_sin, f32, float, (vf32 x), __builtin_sinf(x[i]))
NARROW(libm_cos, f32, float, (vf32 x), __builtin_cosf(x[i]))
NARROW(pow, f32, float, (vf32 x, vf32 y), __builtin_powf(x[i], y[i]))
NARROW(atan2, f32, float, (vf32 x, vf32 y), __builtin_atan2f(x[i], y[i]))
NARROW(mod, f32, float, (vf32 x, vf32 y), real_mod(x[i], y[i]))
NARROW(floor_div, f32, float, (vf32 x, vf32 y), real_floor_div(x[i], y[i]))
NARROW(pow, i32, i32, (vi32 x, vi32 y), integer_pow(x[i], y[i]))
NARROW(mod, i32, i32, (vi32 x, vi32 y), integer_mod(x[i], y[i]))
NARROW(floor_div, i32, i32, (vi32 x, vi32 y), integer_floor_div(x[i], y[i]))
// clang-format on
