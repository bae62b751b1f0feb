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

// ---- One register

#define SIGN_BIT ((u64)1 << 63)
// Adding this to an f64 under 2^51 rounds it to an integer, which is then in the sum's low bits.
#define WIDE_ROUNDER 0x1.8p52
#define any_half_lane(mask) any_lane((vi32)(mask))

INLINE half_f64 splat_half(double x) { return x - (half_f64){0}; }
INLINE half_f64 where_half(half_i64 c, half_f64 x, half_f64 y) {
  return (half_f64)((c & (half_i64)x) | (~c & (half_i64)y));
}
INLINE half_i64 equal_half(half_f64 x, half_f64 y) { return x == y; }
INLINE half_i64 is_nan_half(half_f64 x) { return ~equal_half(x, x); }
INLINE half_f64 abs_half(half_f64 x) { return (half_f64)((half_u64)x & ~SIGN_BIT); }
INLINE half_f64 wide_with_sign_of(half_f64 sign, half_f64 x) {
  return (half_f64)((half_u64)x | ((half_u64)sign & SIGN_BIT));
}
INLINE half_f64 wide_flipped_by(half_f64 sign, half_f64 x) {
  return (half_f64)((half_u64)x ^ ((half_u64)sign & SIGN_BIT));
}

// For integers under 2^51.
INLINE half_f64 small_to_half(half_i64 x) {
  return (half_f64)((half_u64)x + (half_u64)splat_half(WIDE_ROUNDER)) - WIDE_ROUNDER;
}
INLINE half_i64 half_to_small(half_f64 x) {
  return (half_i64)((half_u64)(x + WIDE_ROUNDER) - (half_u64)splat_half(WIDE_ROUNDER));
}

#define INSTRUCTION(name, text)                       \
  INLINE half_f64 name##_half(half_f64 x) {           \
    __asm__("" text : "=" REGISTER(x) : REGISTER(x)); \
    return x;                                         \
  }

#if defined(HAS_AVX512) || defined(HAS_AVX2)
#define REGISTER "v"
INSTRUCTION(sqrt, "vsqrtpd %1, %0")
INSTRUCTION(round, ROUNDING "pd " ROUND_TO_EVEN)
INSTRUCTION(floor, ROUNDING "pd " ROUND_DOWN)
#elif defined(HAS_NEON)
#define REGISTER "w"
INSTRUCTION(sqrt, "fsqrt %0.2d, %1.2d")
INSTRUCTION(round, "frintn %0.2d, %1.2d")
INSTRUCTION(floor, "frintm %0.2d, %1.2d")
#else
INLINE half_f64 sqrt_half(half_f64 x) {
  for (int i = 0; i < LANES / 2; i++) x[i] = __builtin_sqrt(x[i]);
  return x;
}
INLINE half_f64 round_half(half_f64 x) {
  return where_half(abs_half(x) < 0x1p52, wide_with_sign_of(x, (abs_half(x) + 0x1p52) - 0x1p52), x);
}
INLINE half_f64 floor_half(half_f64 x) {
  return where_half(round_half(x) > x, round_half(x) - 1, round_half(x));
}
#endif

// These two give y if either is NaN.
#if defined(HAS_AVX512) || defined(HAS_AVX2)
INLINE half_f64 larger_half(half_f64 x, half_f64 y) {
  __asm__("vmaxpd %2, %1, %0" : "=v"(x) : "v"(x), "v"(y));
  return x;
}
INLINE half_f64 smaller_half(half_f64 x, half_f64 y) {
  __asm__("vminpd %2, %1, %0" : "=v"(x) : "v"(x), "v"(y));
  return x;
}
#else
INLINE half_f64 larger_half(half_f64 x, half_f64 y) { return where_half(x > y, x, y); }
INLINE half_f64 smaller_half(half_f64 x, half_f64 y) { return where_half(x < y, x, y); }
#endif

// ---- Between one register and two

typedef float half_f32 __attribute__((vector_size(2 * LANES)));
typedef i32 half_i32 __attribute__((vector_size(2 * LANES)));

#define LANE_EVEN(i) (2 * (i))
#define LANE_JOINED(i) ((i) < LANES / 2 ? low : high)[(i) % (LANES / 2)]

INLINE vf32 joined(half_f32 low, half_f32 high) {
#ifdef HAS_SHUFFLEVECTOR
  return __builtin_shufflevector(low, high, EACH_LANE(LANE_NUMBER));
#else
  return (vf32){EACH_LANE(LANE_JOINED)};
#endif
}

INLINE vi32 to_i32_i64(vi64 x) {
#ifdef HAS_AVX2
  half_f64 mixed = (half_f64)__builtin_ia32_shufps256((vf32)x.low, (vf32)x.high, 0x88);
  return (vi32)__builtin_ia32_permdf256(mixed, 0xd8);
#else
  return SHUFFLE(vi32, (vi32)x.low, (vi32)x.high, EACH_LANE(LANE_EVEN));
#endif
}

// Compilers widen a quarter at a time, where x86 has one instruction for a half. Given the halves
// apart, they let it read a loaded one straight from memory.
#if defined(HAS_AVX512) || defined(HAS_AVX2)
#define WIDEN_HALF(instruction, y, x) __asm__(instruction " %1, %0" : "=v"(y) : "vm"(x))
#else
#define WIDEN_HALF(instruction, y, x) y = __builtin_convertvector(x, __typeof__(y))
#endif

#define WIDENING(to, from, instruction, half)         \
  INLINE v##to to_##to##_##from(v##from x) {          \
    const union {                                     \
      v##from whole;                                  \
      half halves[2];                                 \
    } parts = {x};                                    \
    v##to y;                                          \
    WIDEN_HALF(instruction, y.low, parts.halves[0]);  \
    WIDEN_HALF(instruction, y.high, parts.halves[1]); \
    return y;                                         \
  }

WIDENING(i64, i32, "vpmovsxdq", half_i32)
WIDENING(f64, i32, "vcvtdq2pd", half_i32)
WIDENING(f64, f32, "vcvtps2pd", half_f32)

INLINE vf32 to_f32_f64(vf64 x) {
  return joined(__builtin_convertvector(x.low, half_f32),
                __builtin_convertvector(x.high, half_f32));
}

INLINE half_f32 saturated_i32(half_f64 x) {
  x = (half_f64)((half_i64)x & ~is_nan_half(x));
  x = smaller_half(larger_half(x, splat_half(-0x1p31)), splat_half(0x1p31 - 1));
  return (half_f32) __builtin_convertvector(x, half_i32);
}
INLINE vi32 to_i32_f64(vf64 x) { return (vi32)joined(saturated_i32(x.low), saturated_i32(x.high)); }

// ---- Two registers

#define LANE_LOW_TWICE(i) ((i) / 2)
#define LANE_HIGH_TWICE(i) ((i) / 2 + LANES / 2)
#define BLEND(type, c, x, y) (half_##type) where_half((half_i64)(c), (half_f64)(x), (half_f64)(y))

#define BOTH_HALVES(name, type, as, op)                        \
  INLINE v##type name##_##type(v##type x, v##type y) {         \
    return (v##type){(half_##type)((as)x.low op(as) y.low),    \
                     (half_##type)((as)x.high op(as) y.high)}; \
  }

#define WIDE_TYPE(type, scalar)                                                          \
  INLINE v##type splat_##type(scalar x) {                                                \
    return (v##type){x - (half_##type){0}, x - (half_##type){0}};                        \
  }                                                                                      \
  INLINE vi32 equal_##type(v##type x, v##type y) {                                       \
    return to_i32_i64((vi64){(half_i64)(x.low == y.low), (half_i64)(x.high == y.high)}); \
  }                                                                                      \
  INLINE vi32 less_##type(v##type x, v##type y) {                                        \
    return to_i32_i64((vi64){(half_i64)(x.low < y.low), (half_i64)(x.high < y.high)});   \
  }                                                                                      \
  INLINE v##type where_##type(vi32 c, v##type x, v##type y) {                            \
    return (v##type){                                                                    \
        BLEND(type, SHUFFLE(vi32, c, c, EACH_LANE(LANE_LOW_TWICE)), x.low, y.low),       \
        BLEND(type, SHUFFLE(vi32, c, c, EACH_LANE(LANE_HIGH_TWICE)), x.high, y.high)};   \
  }                                                                                      \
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

#define BY_HALVES(name) \
  INLINE vf64 name##_f64(vf64 x) { return (vf64){name##_half(x.low), name##_half(x.high)}; }

BY_HALVES(abs)
BY_HALVES(sqrt)
BY_HALVES(round)
BY_HALVES(floor)

#define EXTREME(name, op, pick)                                                   \
  INLINE vf64 name##_f64(vf64 x, vf64 y) {                                        \
    return (vf64){where_half(is_nan_half(x.low), x.low, pick(x.low, y.low)),      \
                  where_half(is_nan_half(x.high), x.high, pick(x.high, y.high))}; \
  }                                                                               \
  INLINE vi64 name##_i64(vi64 x, vi64 y) {                                        \
    return (vi64){BLEND(i64, x.low op y.low, x.low, y.low),                       \
                  BLEND(i64, x.high op y.high, x.high, y.high)};                  \
  }

EXTREME(maximum, >, larger_half)
EXTREME(minimum, <, smaller_half)

INLINE vi64 abs_i64(vi64 x) { return maximum_i64(x, sub_i64(splat_i64(0), x)); }
INLINE vi64 as_i64_f64(vf64 x) { return (vi64){(half_i64)x.low, (half_i64)x.high}; }
INLINE vf64 as_f64_i64(vi64 x) { return (vf64){(half_f64)x.low, (half_f64)x.high}; }

#define LANE_PAIR_NUMBER(i) ((i) % 2 ? 0 : (i) / 2)

// first, first + step, and so on.
INLINE vi64 ramp(i64 first, i64 step) {
  const half_i64 low = (half_i64)(vi32){EACH_LANE(LANE_PAIR_NUMBER)};
  return add_i64(splat_i64(first), mul_i64(splat_i64(step), (vi64){low, low + LANES / 2}));
}
