// Integer arithmetic that rounds down, and that reports overflow.
#pragma once

#include "base/context.h"

static inline int64_t sp_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t sp_greatest(int64_t a, int64_t b) { return a > b ? a : b; }

// `b` is not 0, and the quotient fits.
static inline int64_t sp_floor_quotient(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t sp_floor_remainder(int64_t a, int64_t b) {
  int64_t remainder = b == -1 ? 0 : a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// Neither is INT64_MIN.
static inline int64_t sp_gcd(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a < 0 ? -a : a;
}

// INT64_MIN counts as overflow, so that every number in a dim can be negated.
static inline bool sp_try_add(int64_t a, int64_t b, int64_t *sum) {
  return !__builtin_add_overflow(a, b, sum) && *sum != INT64_MIN;
}

static inline bool sp_try_multiply(int64_t a, int64_t b, int64_t *product) {
  return !__builtin_mul_overflow(a, b, product) && *product != INT64_MIN;
}

static inline _Noreturn void sp_fail_overflow(sp_context *context) {
  sp_fail(context, SP_ERROR_LIMIT, "a size overflows 64 bits");
}

static inline int64_t sp_checked_add(sp_context *context, int64_t a, int64_t b) {
  int64_t sum;
  if (!sp_try_add(a, b, &sum)) sp_fail_overflow(context);
  return sum;
}

static inline int64_t sp_checked_multiply(sp_context *context, int64_t a, int64_t b) {
  int64_t product;
  if (!sp_try_multiply(a, b, &product)) sp_fail_overflow(context);
  return product;
}
