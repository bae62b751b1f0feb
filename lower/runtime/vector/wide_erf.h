// erf and erfc on vectors of f64.
#pragma once

#include "lower/runtime/vector/wide_exp.h"

// erfc(a) = exp(-a^2) p(a) / q(a), for a >= 0.
static const double erfc_f64_fit[] = {1.0,
                                      2.3414327552454566,
                                      2.7177862471253778,
                                      2.020733631040824,
                                      1.0558703638165754,
                                      0.4032929301942327,
                                      0.11388158711966029,
                                      0.023504912755816967,
                                      0.0034066328722854593,
                                      0.0003152854432580808,
                                      1.4325142052649272e-05};
static const double erfc_f64_fit_divisor[] = {1.0,
                                              3.4698119223409694,
                                              5.633049734034547,
                                              5.659390453861328,
                                              3.918934574314483,
                                              1.9694190686756023,
                                              0.7353693816328638,
                                              0.20485621198460227,
                                              0.041940787581556144,
                                              0.006050794879629473,
                                              0.0005588288980382017,
                                              2.5390653195980878e-05};

// a^2 less its rounded value. The square of the high half of a's digits is exact.
INLINE half_f64 lost_from_square(half_f64 a) {
#ifdef HAS_FMA
  return FMA_F64(a, a, -(a * a));
#else
  half_f64 high = (half_f64)((half_u64)a >> 27 << 27);
  return (high * high - a * a) + (a - high) * (a + high);
#endif
}

// `bell` is exp(-x * x), with the square rounded.
OUTLINE half_f64 erfc_half(half_f64 x, half_f64 bell) {
  half_f64 a = wide_at_most(abs_half(x), 27.5);
  half_f64 ratio = wide_terms(a, WITH_COUNT(erfc_f64_fit), 1) /
                   wide_terms(a, WITH_COUNT(erfc_f64_fit_divisor), 1);
  half_f64 tail = bell * FMA_F64(-ratio, lost_from_square(a), ratio);
  return where_half(x < 0, 2 - tail, tail);
}

INLINE vf64 erfc_f64(vf64 x, vf64 bell) {
  return (vf64){erfc_half(x.low, bell.low), erfc_half(x.high, bell.high)};
}

// erf(x) = x p(x^2), for x up to 1.
static const double erf_f64_fit[] = {
    1.1283791670955126,      -0.3761263890318346,     0.11283791670942668,
    -0.026866170642933333,   0.005223977604952113,    -0.0008548325882547635,
    0.00012055292370535745,  -1.4924691875779323e-05, 1.6446905821211222e-06,
    -1.6204745656417528e-07, 1.370476656867686e-08,   -7.76875499723559e-10};

OUTLINE half_f64 erf_half(half_f64 x) {
  half_f64 a = wide_at_most(abs_half(x), 6), y = a * WIDE_POLYNOMIAL(a * a, erf_f64_fit);
  if (any_half_lane(a > 1)) y = where_half(a > 1, 1 - erfc_half(a, exp_half(-(a * a))), y);
  return wide_with_sign_of(x, y);
}

BY_HALVES(erf)
