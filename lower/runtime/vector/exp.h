// Exponentials on vectors of f32.
#pragma once

#include "lower/runtime/vector/polynomial.h"

// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 0x1.7f7d1cp-20f

// An exponent n is held as n + BIASED, whose low bits are n plus twice the format's bias.
#define BIASED (ROUNDER + 254)

// x * 2^n, for x under 2. It underflows gradually, and overflows where it should. Many CPUs take
// 200 cycles over an underflow, so one that would give 0, as for a masked score, is never computed.
INLINE vf32 scaled(vf32 x, vf32 biased) {
#ifdef HAS_AVX512
  const unsigned short is_kept =
      __builtin_ia32_cmpps512_mask(biased, splat_f32(BIASED - 150), NOT_LESS, -1, 4);
  __asm__("vscalefps %2, %1, %0%{%3%}%{z%}"
          : "=v"(x)
          : "v"(x), "v"(biased - BIASED), "Yk"(is_kept));
  return x;
#else
  vu32 root = (vu32)biased >> 1 << 23;
  return x * (vf32)(root & (vu32)(biased >= BIASED - 150)) * (vf32)(((vu32)biased << 23) - root);
#endif
}

// x = n * ln 2 + r. Returns r.
INLINE vf32 reduced_by_ln2(vf32 x, vf32 *biased) {
  *biased = horner(x, splat_f32(0x1.715476p0f), BIASED);
  vf32 n = *biased - BIASED;
  return fma_by(n, -LN2_LOW, fma_by(n, -LN2_HIGH, x));
}

// e^r = 1 + r + r^2 p(r)
static const float exp_f32_fit[] = {0.499999940f, 0.166665211f, 0.0416682586f, 0.00836867467f,
                                    0.00138213951f};

INLINE vf32 reduced_exp(vf32 r) { return horner(horner(POLYNOMIAL(r, exp_f32_fit), r, 1), r, 1); }

INLINE vf32 exp_f32(vf32 x) {
#ifndef HAS_AVX512  // vscalefps takes any exponent, and the polynomial is positive everywhere.
  x = at_most(at_least(x, -105), 89);
#endif
  vf32 biased, r = reduced_by_ln2(x, &biased);
  return scaled(reduced_exp(r), biased);
}

INLINE vf32 exp2_f32(vf32 x) {
  x = at_most(at_least(x, -151), 128);
  vf32 biased = x + BIASED, fraction = x - (biased - BIASED);
  if (!lane_bits(fraction != 0)) return scaled(splat_f32(1), biased);
  return scaled(reduced_exp(fraction * 0x1.62e43p-1f), biased);
}

// e^x - 1 = 2^n * (e^r - 1 + (1 - 2^-n)). The bits of 2^-128 come out as -inf, and 0 serves.
INLINE vf32 expm1_f32(vf32 x) {
  vf32 biased, r = reduced_by_ln2(at_most(at_least(x, -20), 89), &biased);
  vf32 inverse = at_least((vf32)((381 - (vu32)biased) << 23), 0);
  vf32 y = FMA_F32(POLYNOMIAL(r, exp_f32_fit), r * r, r);
  return with_sign_of(x, scaled(y + (1 - inverse), biased));
}
