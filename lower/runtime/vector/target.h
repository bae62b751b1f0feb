// The width of a vector, and which instructions the target has.
#pragma once

#include "lower/runtime/scalars.h"

#if defined(__AVX512F__) && defined(__AVX512DQ__) && defined(__AVX512BW__) && defined(__AVX512VL__)
#define TARGET_HAS_AVX512
#endif

#if !defined(LANES) && defined(TARGET_HAS_AVX512)
#define LANES 16
#elif !defined(LANES) && defined(__AVX2__)
#define LANES 8
#elif !defined(LANES)
#define LANES 4
#endif

// One register each.
typedef float vf32 __attribute__((vector_size(4 * LANES)));
typedef i32 vi32 __attribute__((vector_size(4 * LANES)));
typedef u32 vu32 __attribute__((vector_size(4 * LANES)));
typedef double half_f64 __attribute__((vector_size(4 * LANES)));

#if LANES == 16 && defined(TARGET_HAS_AVX512)
#define HAS_AVX512
#define FMA_F32(a, b, c) __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4)
#define FMA_F64(a, b, c) __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4)
#elif LANES == 8 && defined(__AVX2__) && defined(__FMA__)
#define HAS_AVX2
#define FMA_F32 __builtin_ia32_vfmaddps256
#define FMA_F64 __builtin_ia32_vfmaddpd256
#elif LANES == 4 && defined(__aarch64__)
#define HAS_NEON
INLINE vf32 FMA_F32(vf32 a, vf32 b, vf32 c) {
  __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
  return c;
}
INLINE half_f64 FMA_F64(half_f64 a, half_f64 b, half_f64 c) {
  __asm__("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
  return c;
}
#else
#define FMA_F32(a, b, c) ((a) * (b) + (c))
#define FMA_F64(a, b, c) ((a) * (b) + (c))
#endif

#if defined(HAS_AVX512) || defined(HAS_AVX2) || defined(HAS_NEON)
#define HAS_FMA
#endif

#if defined(__clang__) || __GNUC__ >= 12
#define HAS_SHUFFLEVECTOR
#define SHUFFLE(indices, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(indices, a, b, ...) __builtin_shuffle(a, b, (indices){__VA_ARGS__})
#endif
