// How a kernel is called, whether it is compiled C or the interpreter.
#pragma once

#include "lower/runtime/scalars.h"

// The running result of a reduction along a row. Floats are held in f64, and integers in i64.
typedef union {
  double real;
  i64 integer;
} sp_total;

typedef struct {
  const void *code;  // For the interpreter.
  char *const *pointers;
  const i64 *sizes;
  const i64 *first, *last;  // The range of each loop, by its bound's number.
  const sp_total *totals_in;
  sp_total *totals_out;
  char *scratch;
} sp_kernel_call;

typedef void sp_kernel_function(const sp_kernel_call *call);

// A sum of f32 moves from its vectors to its f64 total once it has this many terms.
enum { TERMS_PER_FLUSH = 4096 };
// The widest vector of any target. Loops are cut at multiples of it.
enum { MOST_LANES = 16 };
