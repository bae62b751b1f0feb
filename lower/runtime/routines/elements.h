// How routines read and write single elements of any type.
#pragma once

#include "lower/runtime/launches.h"

INLINE int is_real(i32 type) { return type <= TYPE_F64; }

INLINE sp_total get(i32 type, const char *p, i64 at) {
  switch (type) {
    case TYPE_F32: return (sp_total){((const float *)p)[at]};
    case TYPE_F64: return (sp_total){((const double *)p)[at]};
    case TYPE_I32: return (sp_total){.integer = ((const i32 *)p)[at]};
    case TYPE_I64: return (sp_total){.integer = ((const i64 *)p)[at]};
    case TYPE_TWO_BYTES: return (sp_total){.integer = ((const unsigned short *)p)[at]};
    default: return (sp_total){.integer = ((const unsigned char *)p)[at]};
  }
}

INLINE void put(i32 type, char *p, i64 at, sp_total x) {
  switch (type) {
    case TYPE_F32: ((float *)p)[at] = (float)x.real; break;
    case TYPE_F64: ((double *)p)[at] = x.real; break;
    case TYPE_I32: ((i32 *)p)[at] = (i32)x.integer; break;
    case TYPE_I64: ((i64 *)p)[at] = x.integer; break;
    case TYPE_TWO_BYTES: ((unsigned short *)p)[at] = (unsigned short)x.integer; break;
    default: ((unsigned char *)p)[at] = (unsigned char)x.integer;
  }
}

// A maximum is NaN if either is.
INLINE sp_total combine(i32 combiner, i32 type, sp_total x, sp_total y) {
  if (combiner == COMBINE_MAX && !is_real(type)) return x.integer > y.integer ? x : y;
  if (combiner == COMBINE_MAX) return x.real >= y.real || __builtin_isnan(x.real) ? x : y;
  if (is_real(type)) return (sp_total){combiner == COMBINE_ADD ? x.real + y.real : x.real * y.real};
  u64 a = (u64)x.integer, b = (u64)y.integer;
  return (sp_total){.integer = (i64)(combiner == COMBINE_ADD ? a + b : a * b)};
}

// Calls an inline function so that it is compiled with its type as a constant.
#define FOR_TYPE(type, function, ...)                     \
  ((type) == TYPE_F32   ? function(TYPE_F32, __VA_ARGS__) \
   : (type) == TYPE_F64 ? function(TYPE_F64, __VA_ARGS__) \
   : (type) == TYPE_I32 ? function(TYPE_I32, __VA_ARGS__) \
   : (type) == TYPE_I64 ? function(TYPE_I64, __VA_ARGS__) \
                        : function(type, __VA_ARGS__))
