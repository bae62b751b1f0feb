// Types of under four bytes, which are widened to 32 bits as they are loaded.
#pragma once

#include "lower/runtime/vector/memory.h"

// Compilers widen and narrow vectors half by half, where x86 has one instruction for it.
#ifdef HAS_AVX512
#define WIDEN(how, x, p, n) \
  __asm__("vpmov" how "d %1, %0%{%2%}%{z%}" : "=v"(x) : "m"(*(p)), "Yk"(first_bits(n)))
#define NARROW_TO(letter, p, x, n) \
  __asm__("vpmovd" letter " %1, %0%{%2%}" : "+m"(*(p)) : "v"(x), "Yk"(first_bits(n)))
#define IS_ONE_MOVE(stride, n) ((stride) == 1)
#else
#ifdef HAS_AVX2
#define WIDEN(how, x, p, n) __asm__("vpmov" how "d %1, %0" : "=x"(x) : "m"(*(p)))
// Gathers the low bytes within each half, and then the two halves.
INLINE void narrow_to(void *p, u64 bytes, vi32 x) {
  typedef char every_byte __attribute__((vector_size(32)));
  const i32 first = bytes == LANES ? 0x0c080400 : 0x05040100, second = 0x0d0c0908;
  x = (vi32)__builtin_ia32_pshufb256((every_byte)x,
                                     (every_byte)(vi32){first, second, 0, 0, first, second});
  x = __builtin_ia32_permvarsi256(x, bytes == LANES ? (vi32){0, 4} : (vi32){0, 1, 4, 5});
  if (bytes == LANES) __asm__("vmovq %x1, %0" : "=m"(*(char(*)[8])p) : "x"(x));
  if (bytes != LANES) __asm__("vmovdqu %x1, %0" : "=m"(*(char(*)[16])p) : "x"(x));
}
#define NARROW_TO(letter, p, x, n) narrow_to(p, sizeof *(p), x)
#else
#define WIDEN(how, x, p, n) x = __builtin_convertvector(*(p), vi32)
#define NARROW_TO(letter, p, x, n) *(p) = __builtin_convertvector(x, __typeof__(*(p)))
#endif
#define IS_ONE_MOVE(stride, n) ((stride) == 1 && (n) == LANES)
#endif

#define NARROW_MEMORY(name, type, extension, letter)                                        \
  typedef type loose_##name                                                                 \
      __attribute__((vector_size(LANES * sizeof(type)), aligned(1), may_alias));            \
  OUTLINE vi32 load_lanes_##name(const type *p, i64 stride, i64 n) {                        \
    vi32 x = {0};                                                                           \
    for (int i = 0; i < n; i++) x[i] = (i32)p[i * stride];                                  \
    return x;                                                                               \
  }                                                                                         \
  OUTLINE void store_lanes_##name(void *p, i64 stride, i64 n, vi32 x) {                     \
    for (int i = 0; i < n; i++) ((type *)p)[i * stride] = (type)x[i];                       \
  }                                                                                         \
  INLINE vi32 load_##name(const void *base, i64 at, i64 stride, i64 n) {                    \
    const type *p = (const type *)base + at;                                                \
    if (stride == 0) return splat_i32((i32)*p);                                             \
    const int is_backward = IS_KNOWN(stride, -1) && n == LANES;                             \
    if (!IS_ONE_MOVE(stride, n) && !is_backward) return load_lanes_##name(p, stride, n);    \
    vi32 x;                                                                                 \
    WIDEN(extension letter, x, (const loose_##name *)(is_backward ? p + 1 - LANES : p), n); \
    return is_backward ? (vi32)reversed((vf32)x) : x;                                       \
  }                                                                                         \
  INLINE void store_##name(void *base, i64 at, i64 stride, i64 n, vi32 x) {                 \
    if (IS_ONE_MOVE(stride, n)) {                                                           \
      NARROW_TO(letter, (loose_##name *)((type *)base + at), x, n);                         \
    } else {                                                                                \
      store_lanes_##name((type *)base + at, stride, n, x);                                  \
    }                                                                                       \
  }

NARROW_MEMORY(i8, signed char, "sx", "b")
NARROW_MEMORY(u8, unsigned char, "zx", "b")
NARROW_MEMORY(i16, short, "sx", "w")
NARROW_MEMORY(u16, unsigned short, "zx", "w")

INLINE vi32 load_bool(const void *base, i64 at, i64 stride, i64 n) {
  return load_u8(base, at, stride, n) != 0;
}
INLINE void store_bool(void *base, i64 at, i64 stride, i64 n, vi32 x) {
  store_u8(base, at, stride, n, x & 1);
}

// Two to a byte, the low half first. Kernels never store these: they pack bytes themselves.
OUTLINE vi32 load_u4(const void *base, i64 at, i64 stride, i64 n) {
  const unsigned char *bytes = base;
  vi32 x = {0};
  if (stride == 1 && at % 2 == 0) {
    x = load_u8(bytes, at / 2, 1, (n + 1) / 2);
    return SHUFFLE(vi32, x, x, EACH_LANE(LANE_SPREAD_LOW)) >> (lane_numbers() & 1) * 4 & 15;
  }
  for (int i = 0; i < n; i++, at += stride) x[i] = bytes[at / 2] >> at % 2 * 4 & 15;
  return x;
}
INLINE vi32 load_i4(const void *base, i64 at, i64 stride, i64 n) {
  return (load_u4(base, at, stride, n) ^ 8) - 8;
}

// Drops the low `dropped` bits, rounding to even.
INLINE vu32 round_bits(vu32 bits, int dropped) {
  return (bits + ((1U << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped << dropped;
}

INLINE vf32 round_bf16_f32(vf32 x) {
  return where_f32(equal_f32(x, x), (vf32)round_bits((vu32)x, 16), splat_f32(__builtin_nanf("")));
}

INLINE vf32 load_bf16(const void *base, i64 at, i64 stride, i64 n) {
  return (vf32)((vu32)load_u16(base, at, stride, n) << 16);
}
INLINE void store_bf16(void *base, i64 at, i64 stride, i64 n, vf32 x) {
  store_u16(base, at, stride, n, (vi32)((vu32)x >> 16));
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

INLINE vf32 round_f16_f32(vf32 x) { return from_f16(to_f16(x)); }

INLINE vf32 load_f16(const void *base, i64 at, i64 stride, i64 n) {
  if (stride == 1 && n == LANES) return from_f16(*(const loose_u16 *)((const short *)base + at));
  return from_f16(__builtin_convertvector(load_u16(base, at, stride, n), loose_u16));
}

INLINE void store_f16(void *base, i64 at, i64 stride, i64 n, vf32 x) {
  if (stride == 1 && n == LANES) {
    *(loose_u16 *)((short *)base + at) = to_f16(x);
  } else {
    store_u16(base, at, stride, n, __builtin_convertvector(to_f16(x), vi32));
  }
}
#else
// Below 2^-14 an f16 is a multiple of 2^-24, which is the spacing of floats just above 0.5.
INLINE vf32 round_f16_f32(vf32 x) {
  vf32 size = abs_f32(x);
  vf32 rounded = where_f32(size < 0x1p-14f, (size + 0.5f) - 0.5f, (vf32)round_bits((vu32)size, 13));
  rounded = where_f32(size >= 65520.0f, splat_f32(__builtin_inff()), rounded);
  return where_f32(equal_f32(x, x), with_sign_of(x, rounded), splat_f32(__builtin_nanf("")));
}

// The biases of the two exponents differ by 112.
INLINE vf32 load_f16(const void *base, i64 at, i64 stride, i64 n) {
  vi32 bits = load_u16(base, at, stride, n), size = bits & 0x7fff;
  vf32 normal =
      (vf32)((size << 13) + where_i32(size >= 0x7c00, splat_i32(224 << 23), splat_i32(112 << 23)));
  return with_sign_of((vf32)((vu32)bits << 16),
                      where_f32(size < 0x400, to_f32_i32(size) * 0x1p-24f, normal));
}

INLINE void store_f16(void *base, i64 at, i64 stride, i64 n, vf32 x) {
  x = round_f16_f32(x);
  vf32 size = abs_f32(x);
  vi32 bits =
      where_i32(size < 0x1p-14f, (vi32)(size + 0.5f) & 0x3ff, ((vi32)size >> 13) - (112 << 10));
  bits = where_i32(size < 65536.0f, bits, 0x7c00 | (~equal_f32(x, x) & 0x200));
  store_u16(base, at, stride, n, bits | (vi32)((vu32)x >> 16 & 0x8000));
}
#endif
