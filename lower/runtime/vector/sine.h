// sin and cos on vectors of f32.
#pragma once

#include "lower/runtime/vector/lanewise.h"
#include "lower/runtime/vector/polynomial.h"

// a - n * pi / 2, with enough digits of pi for a result near 0.
INLINE vf32 less_quarter_turns(vf32 a, vf32 n) {
#ifdef HAS_FMA
  return fma_by(n, 0x1.ee59dap-50f, fma_by(n, 0x1.777a5cp-25f, fma_by(n, -0x1.921fb6p0f, a)));
#else
  for (int i = 0; i < LANES; i++)
    a[i] = (float)(a[i] - n[i] * 0x1.921fb544p0 - n[i] * 0x1.0b4611a626331p-34);
  return a;
#endif
}

// sin(r) = r + r^3 p(r^2), and cos(r) = 1 + r^2 p(r^2).
static const float sin_f32_fit[] = {-0.166666478f, 0.00833174493f, -0.000194615088f};
static const float cos_f32_fit[] = {-0.500000000f, 0.0416666307f, -0.00138866529f, 2.43636496e-05f};

// sin(a + quarters * pi / 2), for a from 0 to 2^20.
INLINE vf32 turned_sine(vf32 a, u32 quarters) {
  vf32 rounded = horner(a, splat_f32(0x1.45f306p-1f), ROUNDER);
  vf32 r = less_quarter_turns(a, rounded - ROUNDER), t = r * r;
  vu32 quadrant = (vu32)rounded + quarters;
  vf32 y = where_f32((quadrant & 1) == 0, FMA_F32(POLYNOMIAL(t, sin_f32_fit), t * r, r),
                     horner(POLYNOMIAL(t, cos_f32_fit), t, 1));
  return flipped_by((vf32)(quadrant << 30), y);
}

LANEWISE(libm_sin, vf32, vi32, __builtin_sinf(x[i]))
LANEWISE(libm_cos, vf32, vi32, __builtin_cosf(x[i]))

INLINE vf32 sin_f32(vf32 x) {
  vf32 y = flipped_by(x, turned_sine(abs_f32(x), 0));
  vi32 is_large = abs_f32(x) > 0x1p20f;
  return any_lane(is_large) ? libm_sin(is_large, y, x, x) : y;
}

INLINE vf32 cos_f32(vf32 x) {
  vf32 y = turned_sine(abs_f32(x), 1);
  vi32 is_large = abs_f32(x) > 0x1p20f;
  return any_lane(is_large) ? libm_cos(is_large, y, x, x) : y;
}
