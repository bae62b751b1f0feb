// tanh, erf and erfc on vectors of f32.
#pragma once

#include "lower/runtime/vector/polynomial.h"

#define QUOTIENT(top, x, table) ((top)*POLYNOMIAL(x, table) / POLYNOMIAL(x, table##_divisor))

// f(x) = x p(x^2) / q(x^2), until it rounds to 1. From there on p / q stays as it is, so the
// product passes 1 and is cut off.
static const float tanh_f32_fit[] = {1.00000000f, 0.133840486f, 0.00349909160f, 2.06633922e-05f,
                                     1.34237812e-08f};
static const float tanh_f32_fit_divisor[] = {1.00000000f, 0.467173696f, 0.0258905329f,
                                             0.000329121889f, 7.80613902e-07f};
static const float erf_f32_fit[] = {1.12837923f,    0.157278240f,    0.0491787568f,
                                    0.00254429551f, 0.000293847668f, 2.81073198e-06f};
static const float erf_f32_fit_divisor[] = {1.00000000f,   0.472719043f,    0.101149462f,
                                            0.0125221396f, 0.000932048948f, 4.63595279e-05f};

INLINE vf32 tanh_f32(vf32 x) {
  vf32 t = at_most(x * x, 81);
  return at_most(at_least(QUOTIENT(x, t, tanh_f32_fit), -1), 1);
}

INLINE vf32 erf_f32(vf32 x) {
  vf32 t = at_most(x * x, 13.69f);
  return at_most(at_least(QUOTIENT(x, t, erf_f32_fit), -1), 1);
}

// erfc(a) = exp(-a^2) p(a) / q(a), for a >= 0.
static const float erfc_f32_fit[] = {1.00000000f, 0.967060745f, 0.432360440f, 0.0812498108f};
static const float erfc_f32_fit_divisor[] = {1.00000000f, 2.09543633f, 1.79686975f, 0.765241861f,
                                             0.144057706f};

// `bell` is exp(-x * x). It is an operand so that the gradient, which is a multiple of it, can
// share it.
INLINE vf32 erfc_f32(vf32 x, vf32 bell) {
#ifdef HAS_AVX512
  vf32 a;  // The smaller magnitude.
  __asm__("vrangeps $10, %2, %1, %0" : "=v"(a) : "v"(x), "v"(splat_f32(10.25f)));
#else
  vf32 a = at_most(abs_f32(x), 10.25f);
#endif
  return reflected_if_less(x, (vf32){0}, 2, bell * QUOTIENT(1, a, erfc_f32_fit));
}
