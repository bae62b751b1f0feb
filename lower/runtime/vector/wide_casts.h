// Casts between floats and 64-bit integers. Before AVX-512, x86 has no instructions for them, so an
// integer goes in two parts of 32 bits.
#pragma once

#include "lower/runtime/vector/wide.h"

#if defined(HAS_AVX512) || defined(HAS_NEON)
INLINE half_f64 signed_to_half(half_i64 x) { return __builtin_convertvector(x, half_f64); }
INLINE half_f64 unsigned_to_half(half_i64 x) {
  return __builtin_convertvector((half_u64)x, half_f64);
}

// For x of a size under 2^63, and from 0 to under 2^64.
INLINE half_i64 truncated(half_f64 x) { return __builtin_convertvector(x, half_i64); }
INLINE half_i64 unsigned_truncated(half_f64 x) {
  return (half_i64) __builtin_convertvector(x, half_u64);
}
#else
// Each part becomes the low digits of a larger number. Only the last addition rounds.
INLINE half_f64 less_offset(half_u64 x, double offset) {
  half_f64 high = (half_f64)(x >> 32 | (half_u64)splat_half(0x1p84)) - (0x1p84 + 0x1p52 + offset);
  return high + (half_f64)((x & 0xffffffff) | (half_u64)splat_half(0x1p52));
}
INLINE half_f64 signed_to_half(half_i64 x) { return less_offset((half_u64)x ^ SIGN_BIT, 0x1p63); }
INLINE half_f64 unsigned_to_half(half_i64 x) { return less_offset((half_u64)x, 0); }

INLINE half_i64 unsigned_truncated(half_f64 whole) {
  whole = wide_with_sign_of(whole, floor_half(abs_half(whole)));
  if (every_lane((vi32)(abs_half(whole) < 0x1p51))) return half_to_small(whole);
  half_f64 high = whole * 0x1p-32 + WIDE_ROUNDER, low = whole - (high - WIDE_ROUNDER) * 0x1p32;
  return (half_i64)(((half_u64)high << 32) + (half_u64)half_to_small(low));
}
#define truncated unsigned_truncated
#endif

// These truncate and saturate, and NaN gives 0.
INLINE half_i64 half_to_signed(half_f64 x) {
  half_i64 fits = abs_half(x) < 0x1p63, end = ~is_nan_half(x) & (__INT64_MAX__ ^ (x < 0));
  return (fits & truncated(where_half(fits, x, (half_f64){0}))) | (~fits & end);
}

INLINE half_i64 half_to_unsigned(half_f64 x) {
  return unsigned_truncated(where_half((x > 0) & (x < 0x1p64), x, (half_f64){0})) | (x >= 0x1p64);
}

INLINE vi64 to_i64_f64(vf64 x) { return (vi64){half_to_signed(x.low), half_to_signed(x.high)}; }
INLINE vi64 to_i64_f32(vf32 x) { return to_i64_f64(to_f64_f32(x)); }
INLINE vi64 to_unsigned_f64(vf64 x) {
  return (vi64){half_to_unsigned(x.low), half_to_unsigned(x.high)};
}
INLINE vf64 to_f64_i64(vi64 x) { return (vf64){signed_to_half(x.low), signed_to_half(x.high)}; }
INLINE vf64 unsigned_to_f64_i64(vi64 x) {
  return (vf64){unsigned_to_half(x.low), unsigned_to_half(x.high)};
}

#ifdef HAS_AVX512
INLINE vf32 to_f32_i64(vi64 x) {
  return joined(__builtin_convertvector(x.low, half_f32),
                __builtin_convertvector(x.high, half_f32));
}
INLINE vf32 unsigned_to_f32_i64(vi64 x) {
  return joined(__builtin_convertvector((half_u64)x.low, half_f32),
                __builtin_convertvector((half_u64)x.high, half_f32));
}
#else
// Rounding to f64 and then to f32 could make a tie that is none. So the low 11 bits of a long
// number, which an f64 may not hold, only set the next bit.
INLINE half_i64 shortened(half_i64 x, u64 offset) {
  half_i64 low = x & 0x7ff & (((half_u64)x + offset) >> 53 != 0);
  return (x ^ low) | ((low + 0x7ff) & 0x800);
}
INLINE vf32 to_f32_i64(vi64 x) {
  return to_f32_f64(
      to_f64_i64((vi64){shortened(x.low, (u64)1 << 52), shortened(x.high, (u64)1 << 52)}));
}
INLINE vf32 unsigned_to_f32_i64(vi64 x) {
  return to_f32_f64(unsigned_to_f64_i64((vi64){shortened(x.low, 0), shortened(x.high, 0)}));
}
#endif
