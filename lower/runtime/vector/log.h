// Logarithms on vectors of f32.
#pragma once

#include "lower/runtime/vector/polynomial.h"

// x = 2^e * m, with m from 3/4 to 3/2. Returns m. Where log(x) is not finite, e or m carries that.
#ifdef HAS_AVX512
INLINE vf32 split(vf32 x, vf32 *e) {
  vf32 m, of_x, of_m;
  __asm__("vgetmantps $15, %1, %0" : "=v"(m) : "v"(x), "0"(x));
  __asm__("vgetexpps %1, %0" : "=v"(of_x) : "v"(x));
  __asm__("vgetexpps %1, %0" : "=v"(of_m) : "v"(m));
  *e = of_x - of_m;
  return m;
}
#else
INLINE vf32 split(vf32 x, vf32 *e) {
  vi32 is_usual = (x >= 0x1p-126f) & (x < __builtin_inff());
  vf32 start = {0};
  if (!every_lane(is_usual)) {
    start =
        where_f32(x > 0, where_f32(x < 1, splat_f32(-24), x),
                  where_f32(x == 0, splat_f32(-__builtin_inff()), splat_f32(__builtin_nanf(""))));
    start = where_f32(is_usual, (vf32){0}, start);
    x = where_f32(is_usual, x, x * 0x1p24f);
  }
  vi32 above = sub_i32((vi32)x, (vi32)splat_f32(0.75f));
  *e = start + to_f32_i32(above >> 23);
  return (vf32)((above & 0x7fffff) + (vi32)splat_f32(0.75f));
}
#endif

// log(1 + f) = f + f^2 p(f)
static const float log_f32_fit[] = {-0.500000000f, 0.333334535f,  -0.250001162f,
                                    0.199907184f,  -0.166464463f, 0.144785225f,
                                    -0.131694078f, 0.104799725f,  -0.0451808721f};

INLINE vf32 reduced_log(vf32 e, vf32 f) {
  vf32 y = FMA_F32(POLYNOMIAL(f, log_f32_fit), f * f, f);
#ifdef HAS_FMA
  return fma_by(e, 0x1.62e43p-1f, y);
#else
  return e * 0x1.62e4p-1f + (e * 0x1.7f7d1cp-20f + y);
#endif
}

INLINE vf32 log_f32(vf32 x) {
  vf32 e, m = split(x, &e);
  return reduced_log(e, m - 1);
}

// What rounding took from 1 + x is given back to f. The bits of m and 1 + x differ by e.
INLINE vf32 log1p_f32(vf32 x) {
  vf32 u = 1 + x, e, m = split(u, &e);
  vf32 inverse = (vf32)((vu32)m - (vu32)u + (vu32)splat_f32(1));
  vf32 f = where_f32(abs_f32(e) < 30, FMA_F32(x - (u - 1), inverse, m - 1), m - 1);
  return with_sign_of(x, reduced_log(e, f));
}
