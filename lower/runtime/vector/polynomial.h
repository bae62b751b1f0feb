// What the functions on f32 are built from. Their tables of coefficients, lowest first, come from
// tests/scripts/fit_functions.py, and docs/reference/primitives.md gives their errors.
#pragma once

#include "lower/runtime/vector/arithmetic.h"

#define WITH_COUNT(table) table, (int)(sizeof(table) / sizeof *(table))

INLINE vf32 fma_by(vf32 x, float times, vf32 plus) { return FMA_F32(x, splat_f32(times), plus); }
INLINE vf32 horner(vf32 sum, vf32 x, float next) { return FMA_F32(sum, x, splat_f32(next)); }

#define POLYNOMIAL(x, table) polynomial(x, WITH_COUNT(table))
INLINE vf32 polynomial(vf32 x, const float *terms, int count) {
  vf32 sum = splat_f32(terms[count - 1]);
  UNROLLED_FOR (int i = count - 2; i >= 0; i--) sum = horner(sum, x, terms[i]);
  return sum;
}

// These keep a NaN.
INLINE vf32 at_least(vf32 x, float low) { return larger_f32(splat_f32(low), x); }
INLINE vf32 at_most(vf32 x, float high) { return smaller_f32(splat_f32(high), x); }

// Adding this to a small float rounds it to an integer, which is then in the sum's low bits.
#define ROUNDER 0x1.8p23f

#ifdef HAS_AVX512
enum { LESS = 1, NOT_LESS = 5 };  // Predicates of vcmpps. The second holds for NaN.
#endif

// `from` - x where a < b, and x elsewhere.
INLINE vf32 reflected_if_less(vf32 a, vf32 b, float from, vf32 x) {
#ifdef HAS_AVX512
  const unsigned short is_less = __builtin_ia32_cmpps512_mask(a, b, LESS, -1, 4);
  __asm__("vsubps %0, %1, %0%{%2%}" : "+v"(x) : "v"(splat_f32(from)), "Yk"(is_less));
  return x;
#else
  return where_f32(a < b, from - x, x);
#endif
}
