// Loads and stores of 4-byte elements. Each takes the first `n` lanes, from element `at` on and
// `stride` elements apart, and touches no other memory.
#pragma once

#include "lower/runtime/vector/arithmetic.h"

typedef float word __attribute__((may_alias));  // A float or an integer.
typedef float loose_f32 __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define IS_KNOWN(x, value) (__builtin_constant_p(x) && (x) == (value))
#define LIKELY(condition) __builtin_expect(condition, 1)

INLINE vf32 load_whole(const word *p) { return *(const loose_f32 *)p; }

// For kernels: most of their compile time would go to inlining the general forms.
#define WHOLE_F32(base, at) (*(loose_f32 *)((word *)(base) + (at)))

OUTLINE vf32 load_lane_by_lane(const word *p, i64 stride, i64 n) {
  vf32 x = {0};
  for (int i = 0; i < n; i++) x[i] = p[i * stride];
  return x;
}

OUTLINE void store_lane_by_lane(word *p, i64 stride, vf32 x, i64 n) {
  for (int i = 0; i < n; i++) p[i * stride] = x[i];
}

#define LANE_STRIDED(i) p[(i)*stride]

#ifdef HAS_AVX512
INLINE unsigned short first_bits(i64 n) { return (unsigned short)((1U << n) - 1); }
INLINE vf32 load_first(const word *p, i64 n) {
  return __builtin_ia32_loadups512_mask(p, (vf32){0}, first_bits(n));
}
INLINE void store_first(word *p, vf32 x, i64 n) {
  __builtin_ia32_storeups512_mask(p, x, first_bits(n));
}
INLINE void store_even_lanes(word *p, vf32 x) { __builtin_ia32_storeups512_mask(p, x, 0x5555); }
INLINE vf32 gather_lanes(const word *p, vi32 offsets, unsigned short bits) {
  return __builtin_ia32_gathersiv16sf((vf32){0}, p, offsets, bits, 4);
}
#elif defined(HAS_AVX2)
INLINE vf32 load_first(const word *p, i64 n) {
  return __builtin_ia32_maskloadps256((const vf32 *)p, first_lanes(n));
}
// AVX2's masked store takes AMD's CPUs 18 cycles.
INLINE void store_first(word *p, vf32 x, i64 n) {
  typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
  typedef float two __attribute__((vector_size(8), aligned(4), may_alias));
  four rest = __builtin_ia32_vextractf128_ps256(x, 0);
  if (n & 4) {
    *(four *)p = rest;
    rest = __builtin_ia32_vextractf128_ps256(x, 1);
  }
  if (n & 2) *(two *)(p + (n & 4)) = (two){rest[0], rest[1]};
  if (n & 1) p[n - 1] = n & 2 ? rest[2] : rest[0];
}
#else
INLINE vf32 load_first(const word *p, i64 n) { return load_lane_by_lane(p, 1, n); }
INLINE void store_first(word *p, vf32 x, i64 n) { store_lane_by_lane(p, 1, x, n); }
#endif

#define LANE_REVERSED(i) (LANES - 1 - (i))
#define LANE_EVERY_OTHER(i) (2 * (i) + (2 * (i) >= LANES))
#define LANE_SPREAD_LOW(i) ((i) / 2)
#define LANE_SPREAD_HIGH(i) ((i) / 2 + LANES / 2)

INLINE vf32 reversed(vf32 x) { return SHUFFLE(vi32, x, x, EACH_LANE(LANE_REVERSED)); }

// The second load starts one early, so that it ends on the last element wanted.
INLINE vf32 load_every_other(const word *p, i64 n) {
  vf32 low = n == LANES ? load_whole(p) : load_first(p, least(2 * n - 1, LANES));
  vf32 high = n == LANES ? load_whole(p + LANES - 1)
                         : load_first(p + LANES - 1, greatest(2 * n - LANES, 0));
  return SHUFFLE(vi32, low, high, EACH_LANE(LANE_EVERY_OTHER));
}

INLINE vf32 load_strided(const word *p, i64 stride, i64 n) {
#ifdef HAS_AVX512
  if (LIKELY(((u64)stride + (1 << 26)) >> 27 == 0))  // Every lane's offset fits in 32 bits.
    return gather_lanes(p, lane_numbers() * (i32)stride, first_bits(n));
#else
  if (LIKELY(n == LANES)) return (vf32){EACH_LANE(LANE_STRIDED)};
#endif
  return load_lane_by_lane(p, stride, n);
}

INLINE vf32 load_f32(const void *base, i64 at, i64 stride, i64 n) {
  const word *p = (const word *)base + at;
  if (LIKELY(stride == 1)) return LIKELY(n == LANES) ? load_whole(p) : load_first(p, n);
  if (stride == 0) return splat_f32(*p);
  if (IS_KNOWN(stride, 2)) return load_every_other(p, n);
  if (IS_KNOWN(stride, -1) && n == LANES) return reversed(load_whole(p - (LANES - 1)));
  return load_strided(p, stride, n);
}

// For a stride that is 0 or 1. A masked load makes the choice without a branch.
INLINE vf32 load_or_splat_f32(const void *base, i64 at, i64 stride, i64 n) {
  const word *p = (const word *)base + at;
#ifdef HAS_AVX512
  return __builtin_ia32_loadups512_mask(p, splat_f32(*p), first_bits(n) & -(i32)stride);
#elif defined(HAS_AVX2)
  const vi32 loads = first_lanes(n) & splat_i32(-(i32)stride);
  return __builtin_ia32_blendvps256(
      splat_f32(*p), __builtin_ia32_maskloadps256((const vf32 *)p, loads), (vf32)loads);
#else
  return stride ? load_f32(p, 0, 1, n) : splat_f32(*p);
#endif
}

INLINE void store_f32(void *base, i64 at, i64 stride, i64 n, vf32 x) {
  word *p = (word *)base + at;
  if (IS_KNOWN(n, 1)) {
    *p = x[0];
  } else if (LIKELY(stride == 1 && n == LANES)) {
    *(loose_f32 *)p = x;
  } else if (stride == 1) {
    store_first(p, x, n);
#ifdef HAS_AVX512
  } else if (IS_KNOWN(stride, 2) && n == LANES) {
    store_even_lanes(p, SHUFFLE(vi32, x, x, EACH_LANE(LANE_SPREAD_LOW)));
    store_even_lanes(p + LANES, SHUFFLE(vi32, x, x, EACH_LANE(LANE_SPREAD_HIGH)));
#endif
  } else if (IS_KNOWN(stride, -1) && n == LANES) {
    *(loose_f32 *)(p - (LANES - 1)) = reversed(x);
  } else if (__builtin_constant_p(stride) && n == LANES) {
    UNROLLED_FOR (int i = 0; i < LANES; i++) p[i * stride] = x[i];
  } else {
    store_lane_by_lane(p, stride, x, n);
  }
}

INLINE vi32 load_i32(const void *base, i64 at, i64 stride, i64 n) {
  return (vi32)load_f32(base, at, stride, n);
}
INLINE vi32 load_or_splat_i32(const void *base, i64 at, i64 stride, i64 n) {
  return (vi32)load_or_splat_f32(base, at, stride, n);
}
INLINE void store_i32(void *base, i64 at, i64 stride, i64 n, vi32 x) {
  store_f32(base, at, stride, n, (vf32)x);
}

INLINE void prefetch(const void *base, i64 bytes) {
  __builtin_prefetch((const void *)((u64)base + (u64)bytes));  // NOLINT(performance-no-int-to-ptr)
}

// For a vector whose lanes are `step` bytes apart, up to four lines.
INLINE void prefetch_lines(const void *base, i64 bytes, i64 step) {
  prefetch(base, bytes);
  if (step * LANES > 64) prefetch(base, bytes + 64);
  if (step * LANES > 128) prefetch(base, bytes + 128), prefetch(base, bytes + 192);
}

// A non-temporal store skips the cache, and so the read of the line that it overwrites.
#if defined(__x86_64__) && (LANES == 4 || defined(HAS_AVX2) || defined(HAS_AVX512))
INLINE void finish_streams(void) { __builtin_ia32_sfence(); }
#if LANES == 4
#define STREAM "movntps %1, %0"
#else
#define STREAM "vmovntps %1, %0"
#endif
INLINE void stream_f32(void *base, i64 at, i64 streams, i64 n, vf32 x) {
  word *p = (word *)base + at;
  if (streams && n == LANES && (u64)p % sizeof x == 0) {
    __asm__(STREAM : "=m"(*(loose_f32 *)p) : "v"(x));
  } else {
    store_f32(p, 0, 1, n, x);
  }
}
#else
INLINE void finish_streams(void) {}
INLINE void stream_f32(void *base, i64 at, i64 streams, i64 n, vf32 x) {
  (void)streams;
  store_f32(base, at, 1, n, x);
}
#endif
