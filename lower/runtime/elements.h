// How cores read and write elements of any type. Floats are computed in f64, and integers in i64.
#pragma once

#include "lower/runtime/cores.h"

typedef union {
  double real;
  i64 integer;
} number;

INLINE int is_real(i64 type) { return type <= CORE_F64; }

INLINE number get(const char *p, i64 type, i64 at) {
  switch (type) {
    case CORE_F32: return (number){((const float *)p)[at]};
    case CORE_F64: return (number){((const double *)p)[at]};
    case CORE_I32: return (number){.integer = ((const i32 *)p)[at]};
    case CORE_I64: return (number){.integer = ((const i64 *)p)[at]};
    case CORE_TWO_BYTES: return (number){.integer = ((const unsigned short *)p)[at]};
    default: return (number){.integer = ((const unsigned char *)p)[at]};
  }
}

INLINE void set(char *p, i64 type, i64 at, number x) {
  switch (type) {
    case CORE_F32: ((float *)p)[at] = (float)x.real; break;
    case CORE_F64: ((double *)p)[at] = x.real; break;
    case CORE_I32: ((i32 *)p)[at] = (i32)x.integer; break;
    case CORE_I64: ((i64 *)p)[at] = x.integer; break;
    case CORE_TWO_BYTES: ((unsigned short *)p)[at] = (unsigned short)x.integer; break;
    default: ((unsigned char *)p)[at] = (unsigned char)x.integer;
  }
}

INLINE number plus(i64 type, number x, number y) {
  return is_real(type) ? (number){x.real + y.real}
                       : (number){.integer = (i64)((u64)x.integer + (u64)y.integer)};
}

INLINE number times(i64 type, number x, number y) {
  return is_real(type) ? (number){x.real * y.real}
                       : (number){.integer = (i64)((u64)x.integer * (u64)y.integer)};
}

// NaN is the largest, and the two zeros are equal.
INLINE int is_larger(i64 type, number x, number than) {
  return is_real(type) ? !(x.real <= than.real) && !__builtin_isnan(than.real)
                       : x.integer > than.integer;
}

// Calls an inline function so that, for floats, it is compiled with its type as a constant.
#define FOR_TYPE(type, function, ...)                     \
  ((type) == CORE_F32   ? function(CORE_F32, __VA_ARGS__) \
   : (type) == CORE_F64 ? function(CORE_F64, __VA_ARGS__) \
                        : function(type, __VA_ARGS__))

// Elements at, at + stride, and so on, of the memory at p.
typedef struct {
  char *p;
  i64 at, stride;
} series;

INLINE number item(i64 type, series x, i64 i) { return get(x.p, type, x.at + i * x.stride); }
INLINE void set_item(i64 type, series x, i64 i, number to) {
  set(x.p, type, x.at + i * x.stride, to);
}

typedef float four_floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef double four_doubles __attribute__((vector_size(32), aligned(8), may_alias));

// How many of the first `count` elements can be taken four at a time.
INLINE i64 in_fours(i64 type, series x, i64 count) {
  return type == CORE_F32 && x.stride == 1 ? count / 4 * 4 : 0;
}
INLINE four_floats *four_at(series x, i64 i) { return (four_floats *)((float *)x.p + x.at + i); }

INLINE void clear_series(i64 type, series x, i64 count) {
  i64 i = 0;
  for (; i < in_fours(type, x, count); i += 4) *four_at(x, i) = (four_floats){0};
  for (; i < count; i++) set_item(type, x, i, (number){0});
}

INLINE void add_series(i64 type, series to, series from, i64 count) {
  i64 i = 0;
  for (; i < in_fours(type, to, in_fours(type, from, count)); i += 4)
    *four_at(to, i) += *four_at(from, i);
  for (; i < count; i++) set_item(type, to, i, plus(type, item(type, to, i), item(type, from, i)));
}

INLINE void add_to_sums(i64 type, number *sums, series x, i64 count) {
  i64 i = 0;
  for (; i < in_fours(type, x, count); i += 4)
    *(four_doubles *)(sums + i) += __builtin_convertvector(*four_at(x, i), four_doubles);
  for (; i < count; i++) sums[i] = plus(type, sums[i], item(type, x, i));
}

INLINE void store_sums(i64 type, series to, const number *sums, i64 count) {
  i64 i = 0;
  for (; i < in_fours(type, to, count); i += 4)
    *four_at(to, i) = __builtin_convertvector(*(const four_doubles *)(sums + i), four_floats);
  for (; i < count; i++) set_item(type, to, i, sums[i]);
}
