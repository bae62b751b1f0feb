// Reductions along a row, of 32-bit types. Terms go into up to four vectors in turn, so that no
// addition waits for the one before it, and from there into a scalar total.
#pragma once

#include "lower/runtime/kernel.h"
#include "lower/runtime/vector/arithmetic.h"

#define ACCUMULATOR(type) \
  typedef struct {        \
    v##type a, b, c, d;   \
  } accumulator_##type;

// `ways` is how many of the vectors are in use: 1, 2 or 4. fold_OP_TYPE must be defined first.
#define REDUCTION(op, type, identity)                                                       \
  INLINE void clear_##op##_##type(accumulator_##type *s) {                                  \
    s->a = s->b = s->c = s->d = splat_##type(identity);                                     \
  }                                                                                         \
  INLINE void accumulate_##op##_##type(accumulator_##type *s, int ways, i64 n, v##type x) { \
    if (n < LANES) x = where_##type(first_lanes(n), x, splat_##type(identity));             \
    v##type next = op##_##type(x, s->a);                                                    \
    s->a = ways == 1 ? next : s->b;                                                         \
    if (ways > 1) s->b = ways == 2 ? next : s->c;                                           \
    if (ways > 2) s->c = s->d, s->d = next;                                                 \
  }                                                                                         \
  INLINE void flush_##op##_##type(accumulator_##type *s, int ways, sp_total *total) {       \
    if (ways > 2) s->a = op##_##type(s->a, s->c), s->b = op##_##type(s->b, s->d);           \
    fold_##op##_##type(total, ways > 1 ? op##_##type(s->a, s->b) : s->a);                   \
    clear_##op##_##type(s);                                                                 \
  }

INLINE vf32 total_f32(sp_total total) { return splat_f32((float)total.real); }
INLINE vi32 total_i32(sp_total total) { return splat_i32((i32)total.integer); }

INLINE void fold_add_f32(sp_total *total, vf32 x) {
  ACROSS(add_f32, x);
  total->real += x[0];
}

#define FOLD(op, type, field)                                  \
  INLINE void fold_##op##_##type(sp_total *total, v##type x) { \
    ACROSS(op##_##type, x);                                    \
    total->field = op##_##type(total_##type(*total), x)[0];    \
  }

FOLD(maximum, f32, real)
FOLD(add, i32, integer)
FOLD(maximum, i32, integer)
ACCUMULATOR(f32)
ACCUMULATOR(i32)
REDUCTION(add, f32, 0)
REDUCTION(maximum, f32, -__builtin_inff())
REDUCTION(add, i32, 0)
REDUCTION(maximum, i32, -__INT32_MAX__ - 1)
