// Arithmetic on 32-bit vectors. Each function is named OP_TYPE, after its op in the loop IR. A bool
// is a mask of i32, and narrower integers are i32 too.
#pragma once

#include "lower/runtime/vector/target.h"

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

INLINE vf32 splat_f32(float x) { return (vf32){EACH_LANE(LANE_X)}; }
INLINE vi32 splat_i32(i32 x) { return (vi32){EACH_LANE(LANE_X)}; }
INLINE vi32 lane_numbers(void) { return (vi32){EACH_LANE(LANE_NUMBER)}; }
INLINE vi32 first_lanes(i64 n) { return lane_numbers() < splat_i32((i32)n); }

INLINE vi32 where_i32(vi32 c, vi32 x, vi32 y) { return (c & x) | (~c & y); }
INLINE vf32 where_f32(vi32 c, vf32 x, vf32 y) { return (vf32)where_i32(c, (vi32)x, (vi32)y); }

INLINE vf32 add_f32(vf32 x, vf32 y) { return x + y; }
INLINE vf32 sub_f32(vf32 x, vf32 y) { return x - y; }
INLINE vf32 mul_f32(vf32 x, vf32 y) { return x * y; }
INLINE vf32 div_f32(vf32 x, vf32 y) { return x / y; }
INLINE vf32 fma_f32(vf32 x, vf32 y, vf32 z) { return FMA_F32(x, y, z); }
INLINE vi32 equal_f32(vf32 x, vf32 y) { return x == y; }
INLINE vi32 less_f32(vf32 x, vf32 y) { return x < y; }
INLINE vf32 abs_f32(vf32 x) { return (vf32)((vu32)x & 0x7fffffff); }
INLINE vf32 with_sign_of(vf32 sign, vf32 x) { return (vf32)((vu32)x | ((vu32)sign & 0x80000000)); }
INLINE vf32 flipped_by(vf32 sign, vf32 x) { return (vf32)((vu32)x ^ ((vu32)sign & 0x80000000)); }

// These two give y if either is NaN.
#ifdef HAS_AVX2
#define larger_f32 __builtin_ia32_maxps256
#define smaller_f32 __builtin_ia32_minps256
#elif defined(HAS_AVX512)
INLINE vf32 larger_f32(vf32 x, vf32 y) {
  __asm__("vmaxps %2, %1, %0" : "=v"(x) : "v"(x), "v"(y));
  return x;
}
INLINE vf32 smaller_f32(vf32 x, vf32 y) {
  __asm__("vminps %2, %1, %0" : "=v"(x) : "v"(x), "v"(y));
  return x;
}
#else
INLINE vf32 larger_f32(vf32 x, vf32 y) { return where_f32(x > y, x, y); }
INLINE vf32 smaller_f32(vf32 x, vf32 y) { return where_f32(x < y, x, y); }
#endif

#ifdef HAS_AVX512
// Lanes in which x is NaN are masked off, and so keep it.
#define UNLESS_NAN(instruction, x, y)                                           \
  unsigned short is_number;                                                     \
  __asm__("vcmpordps %1, %1, %0" : "=Yk"(is_number) : "v"(x));                  \
  __asm__(instruction " %1, %0, %0%{%2%}" : "+v"(x) : "v"(y), "Yk"(is_number)); \
  return x
INLINE vf32 maximum_f32(vf32 x, vf32 y) { UNLESS_NAN("vmaxps", x, y); }
INLINE vf32 minimum_f32(vf32 x, vf32 y) { UNLESS_NAN("vminps", x, y); }
#else
// A mask of all ones is itself a NaN.
INLINE vi32 unequal_f32(vf32 x, vf32 y) { return x != y; }
INLINE vf32 keep_nan(vf32 of, vf32 x) { return (vf32)((vi32)x | unequal_f32(of, of)); }
INLINE vf32 maximum_f32(vf32 x, vf32 y) { return keep_nan(x, larger_f32(x, y)); }
INLINE vf32 minimum_f32(vf32 x, vf32 y) { return keep_nan(x, smaller_f32(x, y)); }
#endif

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

#if defined(HAS_AVX512) || defined(HAS_AVX2)
#ifdef HAS_AVX512
#define ROUNDING "vrndscale"
#else
#define ROUNDING "vround"
#endif
#define ROUND_TO_EVEN "$8, %1, %0"
#define ROUND_DOWN "$9, %1, %0"
INLINE vf32 round_f32(vf32 x) {
  __asm__(ROUNDING "ps " ROUND_TO_EVEN : "=v"(x) : "v"(x));
  return x;
}
INLINE vf32 floor_f32(vf32 x) {
  __asm__(ROUNDING "ps " ROUND_DOWN : "=v"(x) : "v"(x));
  return x;
}
#else
// Adding 2^23 leaves no bits for a fraction.
INLINE vf32 round_f32(vf32 x) {
  return where_f32(abs_f32(x) < 0x1p23f, with_sign_of(x, (abs_f32(x) + 0x1p23f) - 0x1p23f), x);
}

INLINE vf32 floor_f32(vf32 x) {
  return where_f32(round_f32(x) > x, round_f32(x) - 1, round_f32(x));
}
#endif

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

INLINE vf32 to_f32_f32(vf32 x) { return x; }
INLINE vi32 to_i32_i32(vi32 x) { return x; }
INLINE vi32 as_i32_f32(vf32 x) { return (vi32)x; }
INLINE vf32 as_f32_i32(vi32 x) { return (vf32)x; }
INLINE vf32 to_f32_i32(vi32 x) { return __builtin_convertvector(x, vf32); }

INLINE vi32 to_i32_f32(vf32 x) {
  vi32 fits = abs_f32(x) < 0x1p31f, end = equal_f32(x, x) & (0x7fffffff ^ (x < 0));
  return where_i32(fits, __builtin_convertvector(where_f32(fits, x, (vf32){0}), vi32), end);
}

// Leaves `op` of all lanes in every lane of x.
#define LANE_ACROSS_8(i) (((i) ^ 8) % LANES)
#define LANE_ACROSS_4(i) (((i) ^ 4) % LANES)
#define LANE_ACROSS_2(i) ((i) ^ 2)
#define LANE_ACROSS_1(i) ((i) ^ 1)
#define ACROSS(op, x)                                                        \
  if (LANES > 8) (x) = op(x, SHUFFLE(vi32, x, x, EACH_LANE(LANE_ACROSS_8))); \
  if (LANES > 4) (x) = op(x, SHUFFLE(vi32, x, x, EACH_LANE(LANE_ACROSS_4))); \
  (x) = op(x, SHUFFLE(vi32, x, x, EACH_LANE(LANE_ACROSS_2)));                \
  (x) = op(x, SHUFFLE(vi32, x, x, EACH_LANE(LANE_ACROSS_1)))

// Bit i is set if lane i of the mask is.
INLINE u32 lane_bits(vi32 mask) {
#ifdef HAS_AVX512
  return __builtin_ia32_cvtd2mask512(mask);
#elif defined(HAS_AVX2)
  return (u32)__builtin_ia32_movmskps256((vf32)mask);
#elif LANES == 4 && defined(__SSE__)
  return (u32)__builtin_ia32_movmskps((vf32)mask);
#else
  mask &= 1 << lane_numbers();
  ACROSS(bitwise_or_i32, mask);
  return (u32)mask[0];
#endif
}

// For tests that seldom hold, and that seldom fail.
#define any_lane(mask) __builtin_expect(lane_bits(mask) != 0, 0)
#define every_lane(mask) __builtin_expect(lane_bits(mask) == (1U << LANES) - 1, 1)
