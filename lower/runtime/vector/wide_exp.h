// Exponentials and tanh on vectors of f64, in the manner of exp.h.
#pragma once

#include "lower/runtime/vector/wide_polynomial.h"

#define WIDE_BIASED (WIDE_ROUNDER + 2046)

INLINE half_f64 wide_scaled(half_f64 x, half_f64 biased) {
#ifdef HAS_AVX512
  const unsigned char is_kept =
      __builtin_ia32_cmppd512_mask(biased, splat_half(WIDE_BIASED - 1075), NOT_LESS, -1, 4);
  __asm__("vscalefpd %2, %1, %0%{%3%}%{z%}"
          : "=v"(x)
          : "v"(x), "v"(biased - WIDE_BIASED), "Yk"(is_kept));
  return x;
#else
  half_u64 root = (half_u64)biased >> 1 << 52, is_kept = (half_u64)(biased >= WIDE_BIASED - 1075);
  return x * (half_f64)(root & is_kept) * (half_f64)(((half_u64)biased << 52) - root);
#endif
}

INLINE half_f64 biased_log2(half_f64 x) {
  return wide_horner(x, splat_half(0x1.71547652b82fep0), WIDE_BIASED);
}

INLINE half_f64 wide_reduced_by_ln2(half_f64 x, half_f64 biased) {
  half_f64 n = biased - WIDE_BIASED;
  return wide_fma_by(n, -WIDE_LN2_LOW, wide_fma_by(n, -WIDE_LN2_HIGH, x));
}

// e^r = 1 + r + r^2 p(r)
static const double exp_f64_fit[] = {0.5,
                                     0.16666666666666677,
                                     0.04166666666666663,
                                     0.008333333333321466,
                                     0.0013888888888911413,
                                     0.00019841269886473512,
                                     2.480158726284983e-05,
                                     2.7557243905316867e-06,
                                     2.7557331350006673e-07,
                                     2.5109131902700557e-08,
                                     2.0896038773537266e-09};

INLINE half_f64 reduced_expm1(half_f64 r) {
  return FMA_F64(WIDE_POLYNOMIAL(r, exp_f64_fit), r * r, r);
}

INLINE half_f64 exp_half(half_f64 x) {
#ifndef HAS_AVX512
  x = wide_at_least(x, -746);
#endif
  x = wide_at_most(x, 710);
  half_f64 biased = biased_log2(x);
  return wide_scaled(1 + reduced_expm1(wide_reduced_by_ln2(x, biased)), biased);
}

INLINE half_f64 exp2_half(half_f64 x) {
  x = wide_at_most(wide_at_least(x, -1076), 1024);
  half_f64 biased = x + WIDE_BIASED, r = (x - (biased - WIDE_BIASED)) * 0x1.62e42fefa39efp-1;
  return wide_scaled(1 + reduced_expm1(r), biased);
}

OUTLINE half_f64 expm1_half(half_f64 x) {
  half_f64 bounded = wide_at_most(wide_at_least(x, -40), 710), biased = biased_log2(bounded);
  half_f64 inverse = wide_at_least((half_f64)((3069 - (half_u64)biased) << 52), 0);
  half_f64 y = reduced_expm1(wide_reduced_by_ln2(bounded, biased));
  return wide_with_sign_of(x, wide_scaled(y + (1 - inverse), biased));
}

INLINE half_f64 tanh_half(half_f64 x) {
  half_f64 e = expm1_half(2 * wide_at_most(abs_half(x), 20));
  return wide_with_sign_of(x, e / (e + 2));
}

BY_HALVES(exp)
BY_HALVES(exp2)
BY_HALVES(expm1)
BY_HALVES(tanh)
