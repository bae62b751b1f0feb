// What the functions on f64 are built from, in the manner of polynomial.h. They work on one
// register, which is half of a kernel's vector.
#pragma once

#include "lower/runtime/vector/polynomial.h"
#include "lower/runtime/vector/wide.h"

INLINE half_f64 wide_fma_by(half_f64 x, double times, half_f64 plus) {
  return FMA_F64(x, splat_half(times), plus);
}
INLINE half_f64 wide_horner(half_f64 sum, half_f64 x, double next) {
  return FMA_F64(sum, x, splat_half(next));
}

// Every `step`th term, from the first.
INLINE half_f64 wide_terms(half_f64 x, const double *terms, int count, int step) {
  const int last = (count - 1) / step;
  half_f64 sum = splat_half(terms[(i64)last * step]);
  UNROLLED_FOR (i64 i = last - 1; i >= 0; i--) sum = wide_horner(sum, x, terms[i * step]);
  return sum;
}

// The odd and the even terms are summed apart, which halves the wait for a long polynomial. The
// first comes last, so that it is rounded only once.
#define WIDE_POLYNOMIAL(x, table) wide_polynomial(x, WITH_COUNT(table))
INLINE half_f64 wide_polynomial(half_f64 x, const double *terms, int count) {
  half_f64 odd = wide_terms(x * x, terms + 1, count - 1, 2);
  half_f64 even = wide_terms(x * x, terms + 2, count - 2, 2);
  return wide_horner(FMA_F64(even, x, odd), x, terms[0]);
}

INLINE half_f64 wide_at_least(half_f64 x, double low) { return larger_half(splat_half(low), x); }
INLINE half_f64 wide_at_most(half_f64 x, double high) { return smaller_half(splat_half(high), x); }

// ln 2 in two parts. The first has few bits, so its product with an exponent is exact. Both are
// positive, so their products with an infinity add up.
#define WIDE_LN2_HIGH 0x1.62e42fefa2p-1
#define WIDE_LN2_LOW 0x1.9ef35793c7673p-41
