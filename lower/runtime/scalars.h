// What every file of the runtime starts from. None of them includes a system header, since parsing
// one costs more than compiling a small kernel does.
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

#if __GNUC__ >= 11 || __clang_major__ >= 12
#define ASSEMBLES_AVX_VNNI
#endif

typedef __INT64_TYPE__ i64;
typedef __UINT64_TYPE__ u64;
typedef __INT32_TYPE__ i32;
typedef __UINT32_TYPE__ u32;

// SMALL_CODE keeps calls and loops. With a sanitizer's checks in every inlined and unrolled copy,
// the runtime would take many minutes to compile.
#ifdef SMALL_CODE
#define INLINE static __attribute__((unused))
#else
#define INLINE static inline __attribute__((always_inline, unused))
#endif
#define OUTLINE static __attribute__((noinline, unused))

// For a loop whose count is known once it is inlined.
#if defined(SMALL_CODE)
#define UNROLLED_FOR for
#elif defined(__clang__)
#define UNROLLED_FOR _Pragma("unroll") for
#else
#define UNROLLED_FOR _Pragma("GCC unroll 16") for
#endif

INLINE i64 least(i64 a, i64 b) { return a < b ? a : b; }
INLINE i64 greatest(i64 a, i64 b) { return a > b ? a : b; }
INLINE i64 divide_up(i64 a, i64 b) { return (a + b - 1) / b; }
INLINE i64 round_up(i64 a, i64 unit) { return divide_up(a, unit) * unit; }
