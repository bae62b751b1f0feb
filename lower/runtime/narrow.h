// Types of one and two bytes, which are widened to 32 bits as they are loaded.
#pragma once

#include "lower/runtime/vector.h"

#define NARROW_MEMORY(name, type)                                                \
  typedef type loose_##name                                                      \
      __attribute__((vector_size(LANES * sizeof(type)), aligned(1), may_alias)); \
  OUTLINE vi32 load_some_##name(const type *p, i64 stride, i64 n) {              \
    vi32 x = {0};                                                                \
    for (int i = 0; i < n; i++) x[i] = p[i * stride];                            \
    return x;                                                                    \
  }                                                                              \
  OUTLINE void store_some_##name(type *p, i64 stride, vi32 x, i64 n) {           \
    for (int i = 0; i < n; i++) p[i * stride] = (type)x[i];                      \
  }                                                                              \
  INLINE vi32 load_##name(const void *p, i64 stride, i64 n) {                    \
    if (IS_KNOWN(stride, 0)) return splat_i32(*(const type *)p);                 \
    if (IS_KNOWN(n, LANES) && stride == 1)                                       \
      return __builtin_convertvector(*(const loose_##name *)p, vi32);            \
    return load_some_##name(p, stride, n);                                       \
  }                                                                              \
  INLINE void store_##name(void *p, i64 stride, vi32 x, i64 n) {                 \
    if (IS_KNOWN(n, LANES) && stride == 1) {                                     \
      *(loose_##name *)p = __builtin_convertvector(x, loose_##name);             \
    } else {                                                                     \
      store_some_##name(p, stride, x, n);                                        \
    }                                                                            \
  }

NARROW_MEMORY(i8, signed char)
NARROW_MEMORY(u8, unsigned char)
NARROW_MEMORY(u16, unsigned short)

INLINE vi32 load_bool(const void *p, i64 stride, i64 n) { return load_u8(p, stride, n) != 0; }
INLINE void store_bool(void *p, i64 stride, vi32 x, i64 n) { store_u8(p, stride, x & 1, n); }

INLINE vi32 narrow_i8_i32(vi32 x) { return (vi32)((vu32)x << 24) >> 24; }
INLINE vi32 narrow_u8_i32(vi32 x) { return x & 0xff; }

// Drops the low `dropped` bits, rounding to even.
INLINE vu32 round_bits(vu32 bits, int dropped) {
  return (bits + ((1U << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped << dropped;
}

INLINE vf32 narrow_bf16_f32(vf32 x) {
  return where_f32(equal_f32(x, x), (vf32)round_bits((vu32)x, 16), splat_f32(__builtin_nanf("")));
}

INLINE vf32 load_bf16(const void *p, i64 stride, i64 n) {
  return (vf32)((vu32)load_u16(p, stride, n) << 16);
}
INLINE void store_bf16(void *p, i64 stride, vf32 x, i64 n) {
  store_u16(p, stride, (vi32)((vu32)x >> 16), n);
}

#if defined(__F16C__) && (defined(HAS_AVX2) || defined(HAS_AVX512))
INLINE vf32 from_f16(loose_u16 bits) {
  vf32 x;
  __asm__("vcvtph2ps %1, %0" : "=x"(x) : "x"(bits));
  return x;
}

INLINE loose_u16 to_f16(vf32 x) {
  loose_u16 bits;
  __asm__("vcvtps2ph $0, %1, %0" : "=x"(bits) : "x"(x));
  return bits;
}

INLINE vf32 narrow_f16_f32(vf32 x) { return from_f16(to_f16(x)); }

INLINE vf32 load_f16(const void *p, i64 stride, i64 n) {
  if (IS_KNOWN(n, LANES) && stride == 1) return from_f16(*(const loose_u16 *)p);
  return from_f16(__builtin_convertvector(load_u16(p, stride, n), loose_u16));
}

INLINE void store_f16(void *p, i64 stride, vf32 x, i64 n) {
  if (IS_KNOWN(n, LANES) && stride == 1) {
    *(loose_u16 *)p = to_f16(x);
  } else {
    store_u16(p, stride, __builtin_convertvector(to_f16(x), vi32), n);
  }
}
#else
// Below 2^-14 an f16 is a multiple of 2^-24, which is the spacing of floats just above 0.5.
INLINE vf32 narrow_f16_f32(vf32 x) {
  vf32 size = abs_f32(x);
  vf32 rounded = where_f32(size < 0x1p-14f, (size + 0.5f) - 0.5f, (vf32)round_bits((vu32)size, 13));
  rounded = where_f32(size >= 65520.0f, splat_f32(__builtin_inff()), rounded);
  return where_f32(equal_f32(x, x), with_sign_of(x, rounded), splat_f32(__builtin_nanf("")));
}

// The biases of the two exponents differ by 112.
INLINE vf32 load_f16(const void *p, i64 stride, i64 n) {
  vi32 bits = load_u16(p, stride, n), size = bits & 0x7fff;
  vf32 normal =
      (vf32)((size << 13) + where_i32(size >= 0x7c00, splat_i32(224 << 23), splat_i32(112 << 23)));
  return with_sign_of((vf32)((vu32)bits << 16),
                      where_f32(size < 0x400, to_f32_i32(size) * 0x1p-24f, normal));
}

INLINE void store_f16(void *p, i64 stride, vf32 x, i64 n) {
  vf32 size = abs_f32(x);
  vi32 bits =
      where_i32(size < 0x1p-14f, (vi32)(size + 0.5f) & 0x3ff, ((vi32)size >> 13) - (112 << 10));
  bits = where_i32(size < 65536.0f, bits, 0x7c00 | (~equal_f32(x, x) & 0x200));
  store_u16(p, stride, bits | (vi32)((vu32)x >> 16 & 0x8000), n);
}
#endif
