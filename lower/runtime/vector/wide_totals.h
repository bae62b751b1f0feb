// Reductions along a row, of 64-bit types. Products are only ever taken in these.
#pragma once

#include "lower/runtime/vector/totals.h"
#include "lower/runtime/vector/wide.h"

INLINE vf64 total_f64(sp_total total) { return splat_f64(total.real); }
INLINE vi64 total_i64(sp_total total) { return splat_i64(total.integer); }

// Moves each pair of 32-bit lanes of x, which is one 64-bit lane, as `lanes` says.
#define PAIRS(type, x, lanes) (half_##type) SHUFFLE(vi32, (vi32)(x), (vi32)(x), EACH_LANE(lanes))
#define WITH_PAIRS(op, type, x, lanes) \
  op##_##type(x, (v##type){PAIRS(type, (x).low, lanes), (x).low})

#define WIDE_FOLD(op, type, field)                              \
  INLINE void fold_##op##_##type(sp_total *total, v##type x) {  \
    x = op##_##type(x, (v##type){x.high, x.low});               \
    if (LANES > 8) x = WITH_PAIRS(op, type, x, LANE_ACROSS_8);  \
    if (LANES > 4) x = WITH_PAIRS(op, type, x, LANE_ACROSS_4);  \
    x = WITH_PAIRS(op, type, x, LANE_ACROSS_2);                 \
    total->field = op##_##type(total_##type(*total), x).low[0]; \
  }

WIDE_FOLD(add, f64, real)
WIDE_FOLD(mul, f64, real)
WIDE_FOLD(maximum, f64, real)
WIDE_FOLD(add, i64, integer)
WIDE_FOLD(mul, i64, integer)
WIDE_FOLD(maximum, i64, integer)
ACCUMULATOR(f64)
ACCUMULATOR(i64)
REDUCTION(add, f64, 0)
REDUCTION(mul, f64, 1)
REDUCTION(maximum, f64, -__builtin_inf())
REDUCTION(add, i64, 0)
REDUCTION(mul, i64, 1)
REDUCTION(maximum, i64, -__INT64_MAX__ - 1)
