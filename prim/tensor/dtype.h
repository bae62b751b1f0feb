// Element types, as a table of traits. The order of sp_dtype means nothing.
#pragma once

#include "symprim/prim.h"

enum { SP_DTYPE_COUNT = SP_U4 + 1 };
#define SP_DTYPE_NAMES "f16, bf16, f32, f64, i4, u4, i8, u8, i16, u16, i32, u32, i64, u64 or bool"

// Where only numbers give a call its type, the later class wins.
typedef enum { SP_CLASS_BOOL, SP_CLASS_SIGNED, SP_CLASS_UNSIGNED, SP_CLASS_FLOAT } sp_dtype_class;

typedef struct {
  const char *name, *npy;  // NumPy has no code for some.
  sp_dtype_class category;
  int bits;
  size_t size;       // Rounded up to whole bytes. Data is aligned to it.
  sp_dtype compute;  // The type that arithmetic on it is done in.
  // Of an integer type: the range of its values that an int64_t can hold, which for u64 is half.
  int64_t least, greatest;
} sp_dtype_info;

extern const sp_dtype_info sp_dtypes[SP_DTYPE_COUNT];

static inline bool sp_is_dtype(sp_dtype dtype) { return (unsigned)dtype < SP_DTYPE_COUNT; }
static inline bool sp_is_float(sp_dtype dtype) {
  return sp_dtypes[dtype].category == SP_CLASS_FLOAT;
}
static inline bool sp_is_signed(sp_dtype dtype) {
  return sp_dtypes[dtype].category == SP_CLASS_SIGNED;
}
static inline bool sp_is_unsigned(sp_dtype dtype) {
  return sp_dtypes[dtype].category == SP_CLASS_UNSIGNED;
}
static inline bool sp_is_integer(sp_dtype dtype) {
  return sp_is_signed(dtype) || sp_is_unsigned(dtype);
}
// Several elements share a byte. Such a type is for storage; see prim/graph/packed.c.
static inline bool sp_is_packed(sp_dtype dtype) { return sp_dtypes[dtype].bits < 8; }
// f32 or f64.
static inline bool sp_is_wide_float(sp_dtype dtype) {
  return sp_is_float(dtype) && sp_dtypes[dtype].compute == dtype;
}

static inline size_t sp_bytes_of(sp_dtype dtype, int64_t count) {
  return ((size_t)count * (size_t)sp_dtypes[dtype].bits + 7) / 8;
}
