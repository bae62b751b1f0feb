// What kernels and matmul need to know about the CPU that they are compiled for. Files in this
// folder include no system header here, since parsing one costs more than a small kernel does.
#pragma once

// Kernels rest on IEEE arithmetic: exp rounds by adding a large number and taking it away again.
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || \
    defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error "fast math gives wrong results here: add -fno-fast-math after the other flags for this file"
#endif
#if __FLT_EVAL_METHOD__ == 1 || __FLT_EVAL_METHOD__ == 2
#error "excess precision gives wrong results here: build this file without -mfpmath=387"
#endif
// Clang defines no macro for the other parts of fast math, but can turn them off.
#if defined(__clang__) && (defined(__x86_64__) || __clang_major__ >= 16)
#pragma float_control(precise, on)
#elif defined(__clang__)
#pragma clang fp reassociate(off)
#endif

// A value must have the same bits wherever it is computed, so nothing fuses unless it says so.
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif !defined(CONTRACTION_IS_OFF)
#pragma GCC optimize("fp-contract=off")
#endif

typedef __INT64_TYPE__ i64;
typedef __UINT64_TYPE__ u64;
typedef __INT32_TYPE__ i32;
typedef __UINT32_TYPE__ u32;

#define INLINE static inline __attribute__((always_inline, unused))
#define OUTLINE static __attribute__((noinline, unused))

#if !defined(LANES) && defined(__AVX512F__)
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

#if LANES == 16 && defined(__AVX512F__)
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

#if defined(__clang__) || __GNUC__ >= 12
#define HAS_SHUFFLEVECTOR
#define SHUFFLE(indices, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(indices, a, b, ...) __builtin_shuffle(a, b, (indices){__VA_ARGS__})
#endif

INLINE i64 least(i64 a, i64 b) { return a < b ? a : b; }
