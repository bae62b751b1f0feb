// The 32-bit vectors of kernels. Each op is named OP_TYPE, after its primitive. A bool is a mask of
// i32, and i8 and u8 are i32 too. `n` counts the lanes in use.
#pragma once

#include "lower/runtime/target.h"

// clang-format off
#if LANES == 16
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#elif LANES == 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#else
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#endif
// clang-format on
#define LANE_NUMBER(i) i
#define LANE_X(i) x
#define LANE_STRIDED(i) p[(i)*stride]

typedef float loose_f32 __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef i32 loose_i32 __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE vf32 splat_f32(float x) { return (vf32){EACH_LANE(LANE_X)}; }
INLINE vi32 splat_i32(i32 x) { return (vi32){EACH_LANE(LANE_X)}; }
INLINE vi32 first_lanes(i64 n) { return (vi32){EACH_LANE(LANE_NUMBER)} < splat_i32((i32)n); }

#ifdef HAS_AVX2
#define LOAD_PART(p, n) __builtin_ia32_maskloadps256((const vf32 *)(p), first_lanes(n))
#define STORE_PART(p, x, n) __builtin_ia32_maskstoreps256((vf32 *)(p), first_lanes(n), x)
#elif defined(HAS_AVX512)
#define LOAD_PART(p, n) \
  __builtin_ia32_loadups512_mask(p, (vf32){0}, (unsigned short)((1 << (n)) - 1))
#define STORE_PART(p, x, n) __builtin_ia32_storeups512_mask(p, x, (unsigned short)((1 << (n)) - 1))
#endif

// Memory of 4-byte elements, whether they are floats or integers.
typedef float word __attribute__((may_alias));

OUTLINE vf32 load_words(const word *p, i64 stride, i64 n) {
  vf32 x = {0};
  for (int i = 0; i < n; i++) x[i] = p[i * stride];
  return x;
}

OUTLINE void store_words(word *p, i64 stride, vf32 x, i64 n) {
  for (int i = 0; i < n; i++) p[i * stride] = x[i];
}

#define IS_KNOWN(x, value) (__builtin_constant_p(x) && (x) == (value))

INLINE vf32 load_f32(const void *memory, i64 stride, i64 n) {
  const word *p = memory;
  if (IS_KNOWN(stride, 0)) return splat_f32(*p);
  if (IS_KNOWN(n, LANES) && stride == 1) return *(const loose_f32 *)p;
  if (IS_KNOWN(n, LANES)) return (vf32){EACH_LANE(LANE_STRIDED)};
#ifdef LOAD_PART
  if (IS_KNOWN(stride, 1)) return LOAD_PART(p, n);
#endif
  return load_words(p, stride, n);
}

INLINE void store_f32(void *memory, i64 stride, vf32 x, i64 n) {
  word *p = memory;
  if (IS_KNOWN(n, 1)) {
    *p = x[0];
  } else if (IS_KNOWN(n, LANES) && stride == 1) {
    *(loose_f32 *)p = x;
#ifdef STORE_PART
  } else if (IS_KNOWN(stride, 1)) {
    STORE_PART(p, x, n);
#endif
  } else {
    store_words(p, stride, x, n);
  }
}

INLINE vi32 load_i32(const void *p, i64 stride, i64 n) { return (vi32)load_f32(p, stride, n); }
INLINE void store_i32(void *p, i64 stride, vi32 x, i64 n) { store_f32(p, stride, (vf32)x, n); }

// A streaming store skips the cache, and so the read of the line that it overwrites.
#if defined(__x86_64__) && (LANES == 4 || defined(HAS_AVX2) || defined(HAS_AVX512))
INLINE int can_stream(const void *p) { return (u64)p % sizeof(vf32) == 0; }
INLINE void finish_streams(void) { __builtin_ia32_sfence(); }
#if LANES == 4
#define STREAM "movntps %1, %0"
#else
#define STREAM "vmovntps %1, %0"
#endif
INLINE void stream_f32(float *p, int streams, vf32 x) {
  if (streams) {
    __asm__(STREAM : "=m"(*(loose_f32 *)p) : "v"(x));
  } else {
    *(loose_f32 *)p = x;
  }
}
#else
INLINE int can_stream(const void *p) { return !p; }
INLINE void finish_streams(void) {}
INLINE void stream_f32(float *p, int streams, vf32 x) { (void)streams, *(loose_f32 *)p = x; }
#endif

INLINE vi32 where_i32(vi32 c, vi32 x, vi32 y) { return (c & x) | (~c & y); }
INLINE vf32 where_f32(vi32 c, vf32 x, vf32 y) { return (vf32)where_i32(c, (vi32)x, (vi32)y); }

INLINE vf32 add_f32(vf32 x, vf32 y) { return x + y; }
INLINE vf32 sub_f32(vf32 x, vf32 y) { return x - y; }
INLINE vf32 mul_f32(vf32 x, vf32 y) { return x * y; }
INLINE vf32 div_f32(vf32 x, vf32 y) { return x / y; }
INLINE vi32 equal_f32(vf32 x, vf32 y) { return x == y; }
INLINE vi32 less_f32(vf32 x, vf32 y) { return x < y; }
INLINE vf32 abs_f32(vf32 x) { return (vf32)((vu32)x & 0x7fffffff); }
INLINE vf32 with_sign_of(vf32 sign, vf32 x) { return (vf32)((vu32)x | ((vu32)sign & 0x80000000)); }

// These two give y if either is NaN.
#ifdef HAS_AVX2
#define larger_f32 __builtin_ia32_maxps256
#define smaller_f32 __builtin_ia32_minps256
#else
INLINE vf32 larger_f32(vf32 x, vf32 y) { return where_f32(x > y, x, y); }
INLINE vf32 smaller_f32(vf32 x, vf32 y) { return where_f32(x < y, x, y); }
#endif

// A mask of all ones is itself a NaN.
INLINE vf32 keep_nan(vf32 of, vf32 x) { return (vf32)((vi32)x | ~equal_f32(of, of)); }
INLINE vf32 maximum_f32(vf32 x, vf32 y) { return keep_nan(x, larger_f32(x, y)); }
INLINE vf32 minimum_f32(vf32 x, vf32 y) { return keep_nan(x, smaller_f32(x, y)); }

INLINE vf32 sqrt_f32(vf32 x) {
#ifdef HAS_AVX2
  return __builtin_ia32_sqrtps256(x);
#elif defined(HAS_AVX512)
  __asm__("vsqrtps %0, %0" : "+v"(x));
#elif defined(HAS_NEON)
  __asm__("fsqrt %0.4s, %0.4s" : "+w"(x));
#else
  for (int i = 0; i < LANES; i++) x[i] = __builtin_sqrtf(x[i]);
#endif
  return x;
}

// Adding 2^23 leaves no bits for a fraction.
INLINE vf32 round_f32(vf32 x) {
  return where_f32(abs_f32(x) < 0x1p23f, with_sign_of(x, (abs_f32(x) + 0x1p23f) - 0x1p23f), x);
}

INLINE vf32 floor_f32(vf32 x) {
  return where_f32(round_f32(x) > x, round_f32(x) - 1, round_f32(x));
}

INLINE vi32 add_i32(vi32 x, vi32 y) { return (vi32)((vu32)x + (vu32)y); }
INLINE vi32 sub_i32(vi32 x, vi32 y) { return (vi32)((vu32)x - (vu32)y); }
INLINE vi32 mul_i32(vi32 x, vi32 y) { return (vi32)((vu32)x * (vu32)y); }
INLINE vi32 equal_i32(vi32 x, vi32 y) { return x == y; }
INLINE vi32 less_i32(vi32 x, vi32 y) { return x < y; }
INLINE vi32 abs_i32(vi32 x) { return sub_i32(x ^ (x >> 31), x >> 31); }
INLINE vi32 maximum_i32(vi32 x, vi32 y) { return where_i32(x > y, x, y); }
INLINE vi32 minimum_i32(vi32 x, vi32 y) { return where_i32(x < y, x, y); }
INLINE vi32 bitwise_and_i32(vi32 x, vi32 y) { return x & y; }
INLINE vi32 bitwise_or_i32(vi32 x, vi32 y) { return x | y; }
INLINE vi32 bitwise_xor_i32(vi32 x, vi32 y) { return x ^ y; }
INLINE vi32 shift_right_i32(vi32 x, vi32 y) { return x >> y[0]; }

INLINE vf32 to_f32_i32(vi32 x) { return __builtin_convertvector(x, vf32); }

INLINE vi32 to_i32_f32(vf32 x) {
  vi32 fits = abs_f32(x) < 0x1p31f, end = equal_f32(x, x) & (0x7fffffff ^ (x < 0));
  return where_i32(fits, __builtin_convertvector(where_f32(fits, x, (vf32){0}), vi32), end);
}

// The total of a reduction is a scalar, and a sum of floats is kept in f64.
#define LANE_ACROSS_8(i) ((i) ^ 8) % LANES
#define LANE_ACROSS_4(i) ((i) ^ 4) % LANES
#define LANE_ACROSS_2(i) (i) ^ 2
#define LANE_ACROSS_1(i) (i) ^ 1
#define ACROSS(op, x)                                                      \
  if (LANES > 8) x = op(x, SHUFFLE(vi32, x, x, EACH_LANE(LANE_ACROSS_8))); \
  if (LANES > 4) x = op(x, SHUFFLE(vi32, x, x, EACH_LANE(LANE_ACROSS_4))); \
  x = op(x, SHUFFLE(vi32, x, x, EACH_LANE(LANE_ACROSS_2)));                \
  x = op(x, SHUFFLE(vi32, x, x, EACH_LANE(LANE_ACROSS_1)))

INLINE double total_add_f32(double total, vf32 x) {
  ACROSS(add_f32, x);
  return total + x[0];
}

INLINE double total_maximum_f32(double total, vf32 x) {
  ACROSS(maximum_f32, x);
  return maximum_f32(splat_f32((float)total), x)[0];
}

INLINE i64 total_add_i32(i64 total, vi32 x) {
  ACROSS(add_i32, x);
  return (i32)((u32)total + (u32)x[0]);
}

INLINE i64 total_maximum_i32(i64 total, vi32 x) {
  ACROSS(maximum_i32, x);
  return total > x[0] ? total : x[0];
}
