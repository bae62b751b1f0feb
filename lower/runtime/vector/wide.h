// The 64-bit vectors of kernels. They have as many lanes as the others, in two registers.
#pragma once

#include "lower/runtime/vector/arithmetic.h"

typedef i64 half_i64 __attribute__((vector_size(4 * LANES)));
typedef u64 half_u64 __attribute__((vector_size(4 * LANES)));

typedef struct {
  half_f64 low, high;
} vf64;

typedef struct {
  half_i64 low, high;
} vi64;

#define LANE(x, i) ((i) < LANES / 2 ? (x).low[(i) % (LANES / 2)] : (x).high[(i) % (LANES / 2)])
#define SET_LANE(x, i, value) \
  (((i) < LANES / 2 ? &(x).low : &(x).high)[0][(i) % (LANES / 2)] = (value))
#define LANE_EVEN(i) 2 * (i)
#define LANE_LOW_PAIR(i) (i) / 2 + (i) % 2 * LANES
#define LANE_HIGH_PAIR(i) (i) / 2 + (i) % 2 * LANES + LANES / 2

INLINE vi32 to_i32_i64(vi64 x) {
  return SHUFFLE(vi32, (vi32)x.low, (vi32)x.high, EACH_LANE(LANE_EVEN));
}

INLINE vi64 to_i64_i32(vi32 x) {
  return (vi64){(half_i64)SHUFFLE(vi32, x, x >> 31, EACH_LANE(LANE_LOW_PAIR)),
                (half_i64)SHUFFLE(vi32, x, x >> 31, EACH_LANE(LANE_HIGH_PAIR))};
}

#define BOTH_HALVES(name, type, as, op)                        \
  INLINE v##type name##_##type(v##type x, v##type y) {         \
    return (v##type){(half_##type)((as)x.low op(as) y.low),    \
                     (half_##type)((as)x.high op(as) y.high)}; \
  }

#define WIDE_TYPE(type, scalar)                                                                  \
  INLINE v##type splat_##type(scalar x) {                                                        \
    return (v##type){x - (half_##type){0}, x - (half_##type){0}};                                \
  }                                                                                              \
  INLINE vi32 equal_##type(v##type x, v##type y) {                                               \
    return to_i32_i64((vi64){(half_i64)(x.low == y.low), (half_i64)(x.high == y.high)});         \
  }                                                                                              \
  INLINE vi32 less_##type(v##type x, v##type y) {                                                \
    return to_i32_i64((vi64){(half_i64)(x.low < y.low), (half_i64)(x.high < y.high)});           \
  }                                                                                              \
  INLINE v##type where_##type(vi32 c, v##type x, v##type y) {                                    \
    vi64 m = to_i64_i32(c);                                                                      \
    return (v##type){(half_##type)((m.low & (half_i64)x.low) | (~m.low & (half_i64)y.low)),      \
                     (half_##type)((m.high & (half_i64)x.high) | (~m.high & (half_i64)y.high))}; \
  }                                                                                              \
  INLINE v##type maximum_##type(v##type x, v##type y) {                                          \
    return where_##type(less_##type(y, x) | ~equal_##type(x, x), x, y);                          \
  }                                                                                              \
  INLINE v##type minimum_##type(v##type x, v##type y) {                                          \
    return where_##type(less_##type(x, y) | ~equal_##type(x, x), x, y);                          \
  }                                                                                              \
  INLINE v##type to_##type##_##type(v##type x) { return x; }

WIDE_TYPE(f64, double)
WIDE_TYPE(i64, i64)
BOTH_HALVES(add, f64, half_f64, +)
BOTH_HALVES(sub, f64, half_f64, -)
BOTH_HALVES(mul, f64, half_f64, *)
BOTH_HALVES(div, f64, half_f64, /)
BOTH_HALVES(add, i64, half_u64, +)
BOTH_HALVES(sub, i64, half_u64, -)
BOTH_HALVES(mul, i64, half_u64, *)
BOTH_HALVES(bitwise_and, i64, half_u64, &)
BOTH_HALVES(bitwise_or, i64, half_u64, |)
BOTH_HALVES(bitwise_xor, i64, half_u64, ^)

INLINE vf64 fma_f64(vf64 x, vf64 y, vf64 z) {
  return (vf64){FMA_F64(x.low, y.low, z.low), FMA_F64(x.high, y.high, z.high)};
}

INLINE vi64 shift_right_i64(vi64 x, vi64 y) {
  return (vi64){x.low >> y.low[0], x.high >> y.low[0]};
}
INLINE vi64 abs_i64(vi64 x) {
  return where_i64(less_i64(x, splat_i64(0)), sub_i64(splat_i64(0), x), x);
}

INLINE vf64 abs_f64(vf64 x) {
  return (vf64){(half_f64)((half_i64)x.low & __INT64_MAX__),
                (half_f64)((half_i64)x.high & __INT64_MAX__)};
}

// first, first + step, and so on.
INLINE vi64 ramp(i64 first, i64 step) {
  return add_i64(splat_i64(first), mul_i64(splat_i64(step), to_i64_i32(lane_numbers())));
}

#define LANE_TO_F32(i) (float)LANE(x, i)

INLINE vf32 to_f32_i64(vi64 x) { return (vf32){EACH_LANE(LANE_TO_F32)}; }
INLINE vf64 to_f64_i64(vi64 x) {
  return (vf64){__builtin_convertvector(x.low, half_f64),
                __builtin_convertvector(x.high, half_f64)};
}
INLINE vf64 to_f64_i32(vi32 x) { return to_f64_i64(to_i64_i32(x)); }

typedef float half_f32 __attribute__((vector_size(2 * LANES)));

INLINE vf32 to_f32_f64(vf64 x) {
#ifdef HAS_SHUFFLEVECTOR
  return __builtin_shufflevector(__builtin_convertvector(x.low, half_f32),
                                 __builtin_convertvector(x.high, half_f32), EACH_LANE(LANE_NUMBER));
#else
  return (vf32){EACH_LANE(LANE_TO_F32)};
#endif
}

INLINE vf64 to_f64_f32(vf32 x) {
  const union {
    vf32 whole;
    half_f32 halves[2];
  } parts = {x};
  return (vf64){__builtin_convertvector(parts.halves[0], half_f64),
                __builtin_convertvector(parts.halves[1], half_f64)};
}

OUTLINE vi64 to_i64_f64(vf64 x) {
  vi64 y = splat_i64(0);
  for (int i = 0; i < LANES; i++) {
    double real = LANE(x, i);
    SET_LANE(y, i,
             real >= 0x1p63          ? __INT64_MAX__
             : real <= -0x1p63       ? -__INT64_MAX__ - 1
             : __builtin_isnan(real) ? 0
                                     : (i64)real);
  }
  return y;
}

INLINE vi64 to_i64_f32(vf32 x) { return to_i64_f64(to_f64_f32(x)); }

INLINE vi32 to_i32_f64(vf64 x) {
  return to_i32_i64(minimum_i64(maximum_i64(to_i64_f64(x), splat_i64(-__INT32_MAX__ - 1)),
                                splat_i64(__INT32_MAX__)));
}
