// sin and cos on vectors of f32. They compute in f64, which keeps the digits of results near 0.
#pragma once

#include "lower/runtime/vector/lanewise.h"

// pi in two parts. The first has 31 bits, so its product with a count of half turns is exact.
#define PI_HIGH 0x1.921fb544p+1
#define PI_LOW 0x1.0b4611a626331p-33

INLINE half_f64 splat_half(double x) { return splat_f64(x).low; }
INLINE half_f64 wide_horner(half_f64 sum, half_f64 x, double next) {
  return FMA_F64(sum, x, splat_half(next));
}

// x + phase * pi = n * pi + r. Returns (-1)^n * sin(r), by its Taylor series.
INLINE half_f64 shifted_sine(half_f64 x, double phase) {
  half_f64 shifted = wide_horner(x, splat_half(1 / PI_HIGH), phase) + 0x1.8p52;
  half_f64 turns = shifted - 0x1.8p52 - phase;
  half_f64 r = FMA_F64(turns, splat_half(-PI_LOW), FMA_F64(turns, splat_half(-PI_HIGH), x));
  half_f64 t = r * r, p = wide_horner(splat_half(1 / 6227020800.0), t, -1 / 39916800.0);
  p = wide_horner(wide_horner(p, t, 1 / 362880.0), t, -1 / 5040.0);
  p = wide_horner(wide_horner(wide_horner(p, t, 1 / 120.0), t, -1 / 6.0), t, 1);
  return (half_f64)((half_u64)(r * p) ^ (half_u64)shifted << 63);
}

// Lanes that are too large for that go to libm.
#define SINE(name, phase)                                                                       \
  OUTLINE vf32 name##_f32(vf32 x) {                                                             \
    vf64 wide = to_f64_f32(x);                                                                  \
    vf32 y = to_f32_f64((vf64){shifted_sine(wide.low, phase), shifted_sine(wide.high, phase)}); \
    vi32 is_large = abs_f32(x) > 0x1p20f;                                                       \
    return lane_bits(is_large) ? where_f32(is_large, libm_##name##_f32(x), y) : y;              \
  }

SINE(sin, 0.0)
SINE(cos, 0.5)
