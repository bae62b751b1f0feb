// Loads and stores of what a kernel holds in 64 bits, in the manner of memory.h.
#pragma once

#include "lower/runtime/vector/memory.h"
#include "lower/runtime/vector/wide.h"

#if LANES == 16
#define EACH_HALF_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#elif LANES == 8
#define EACH_HALF_LANE(f) f(0), f(1), f(2), f(3)
#else
#define EACH_HALF_LANE(f) f(0), f(1)
#endif
#define LANE_STRIDED_HIGH(i) LANE_STRIDED((i) + LANES / 2)

#define LANE_PAIRS_REVERSED(i) ((LANES - 1 - (i)) ^ 1)

// Half a vector of elements, from the one at p down.
INLINE vf32 load_backward(const void *p) {
  const vf32 x = load_whole((const word *)p + 2 - LANES);
  return SHUFFLE(vi32, x, x, EACH_LANE(LANE_PAIRS_REVERSED));
}

#define WIDE_MEMORY(type, scalar)                                                                 \
  typedef scalar wide_##type __attribute__((may_alias));                                          \
  OUTLINE v##type load_lanes_##type(const wide_##type *p, i64 stride, i64 n) {                    \
    union {                                                                                       \
      v##type vector;                                                                             \
      scalar lanes[LANES];                                                                        \
    } x = {splat_##type(0)};                                                                      \
    for (int i = 0; i < n; i++) x.lanes[i] = p[i * stride];                                       \
    return x.vector;                                                                              \
  }                                                                                               \
  OUTLINE void store_lanes_##type(wide_##type *p, i64 stride, i64 n, v##type x) {                 \
    const union {                                                                                 \
      v##type vector;                                                                             \
      scalar lanes[LANES];                                                                        \
    } from = {x};                                                                                 \
    for (int i = 0; i < n; i++) p[i * stride] = from.lanes[i];                                    \
  }                                                                                               \
  INLINE v##type load_##type(const void *base, i64 at, i64 stride, i64 n) {                       \
    const wide_##type *p = (const wide_##type *)base + at;                                        \
    if (stride == 0) return splat_##type(*p);                                                     \
    if (IS_KNOWN(stride, 2) && n == LANES)                                                        \
      return (v##type){{EACH_HALF_LANE(LANE_STRIDED)}, {EACH_HALF_LANE(LANE_STRIDED_HIGH)}};      \
    if (IS_KNOWN(stride, -1) && n == LANES)                                                       \
      return (v##type){(half_##type)load_backward(p), (half_##type)load_backward(p - LANES / 2)}; \
    if (stride != 1) return load_lanes_##type(p, stride, n);                                      \
    return (v##type){(half_##type)load_f32(p, 0, 1, least(2 * n, LANES)),                         \
                     (half_##type)load_f32(p, LANES, 1, greatest(2 * n - LANES, 0))};             \
  }                                                                                               \
  INLINE void store_##type(void *base, i64 at, i64 stride, i64 n, v##type x) {                    \
    wide_##type *p = (wide_##type *)base + at;                                                    \
    if (IS_KNOWN(n, 1)) {                                                                         \
      *p = x.low[0];                                                                              \
    } else if (stride == 1) {                                                                     \
      store_f32(p, 0, 1, least(2 * n, LANES), (vf32)x.low);                                       \
      store_f32(p, LANES, 1, greatest(2 * n - LANES, 0), (vf32)x.high);                           \
    } else {                                                                                      \
      store_lanes_##type(p, stride, n, x);                                                        \
    }                                                                                             \
  }

WIDE_MEMORY(f64, double)
WIDE_MEMORY(i64, i64)

INLINE vi64 load_u64(const void *base, i64 at, i64 stride, i64 n) {
  return load_i64(base, at, stride, n);
}
INLINE void store_u64(void *base, i64 at, i64 stride, i64 n, vi64 x) {
  store_i64(base, at, stride, n, x);
}
INLINE vi64 load_u32(const void *base, i64 at, i64 stride, i64 n) {
  return bitwise_and_i64(to_i64_i32(load_i32(base, at, stride, n)), splat_i64(0xffffffff));
}
INLINE void store_u32(void *base, i64 at, i64 stride, i64 n, vi64 x) {
  store_i32(base, at, stride, n, to_i32_i64(x));
}
