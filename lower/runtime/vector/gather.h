// Loads at positions that come from data. A kernel may run before its indices are checked, so a
// position outside its axis reads nothing and gives 0.
#pragma once

#include "lower/runtime/vector/narrow.h"
#include "lower/runtime/vector/wide_memory.h"

// The axis that the positions run along.
typedef struct {
  i64 size, stride;
} gathered_axis;

INLINE i64 wrapped(i64 position, i64 size) { return position < 0 ? position + size : position; }

// ---- A set of lanes, as the target's instructions take it

#ifdef HAS_AVX512
typedef unsigned short lane_set;
INLINE lane_set lanes_up_to(i64 n) { return first_bits(n); }
INLINE int is_empty(lane_set lanes) { return !lanes; }
INLINE lane_set lanes_below(lane_set among, vi32 x, i32 limit) {
  return __builtin_ia32_ucmpd512_mask(x, splat_i32(limit), 1, among);
}
INLINE vi32 only_lanes(lane_set lanes, vi32 x) { return x & __builtin_ia32_cvtmask2d512(lanes); }
#else
typedef vi32 lane_set;
INLINE lane_set lanes_up_to(i64 n) { return first_lanes(n); }
INLINE int is_empty(lane_set lanes) { return !lane_bits(lanes); }
INLINE lane_set lanes_below(lane_set among, vi32 x, i32 limit) {
  return among & ((vu32)x < (u32)limit);
}
INLINE vi32 only_lanes(lane_set lanes, vi32 x) { return x & lanes; }
#endif

// ---- Places, in 32 bits

typedef struct {
  vi32 offsets;
  lane_set reads;
} lane_places;

INLINE int is_too_far(i64 stride, gathered_axis axis) {
  i64 reach = axis.size * greatest(axis.stride, -axis.stride) + LANES * greatest(stride, -stride);
  return (reach | axis.size) > __INT32_MAX__;
}

// A position that does not fit is out of range, and the set keeps its low half in range too.
INLINE lane_places locate(i64 stride, i64 n, gathered_axis axis, vi64 positions) {
  vi32 position = to_i32_i64(positions);
  position = add_i32(position, splat_i32((i32)axis.size) & position >> 31);
  return (lane_places){
      add_i32(mul_i32(position, splat_i32((i32)axis.stride)), lane_numbers() * (i32)stride),
      lanes_below(lanes_up_to(n), position, (i32)axis.size)};
}

// AVX2's own gather is slower than single loads on many CPUs. Lanes outside the set read p[0],
// which must exist unless the set is empty.
#define LANE_GATHERED(i) p[offsets[i]]
#define LANE_GATHERED_HIGH(i) p[offsets[(i) + LANES / 2]]
#define READ_BY_LANES(name, element, vector)                                   \
  INLINE vi32 name(const element *p, lane_places places) {                     \
    if (!LIKELY(!is_empty(places.reads))) return (vi32){0};                    \
    const vi32 offsets = only_lanes(places.reads, places.offsets);             \
    return only_lanes(places.reads, (vi32)(vector){EACH_LANE(LANE_GATHERED)}); \
  }

READ_BY_LANES(read_bytes, unsigned char, vi32)
READ_BY_LANES(read_shorts, unsigned short, vi32)

#ifdef HAS_AVX512
INLINE vi32 read_words(const word *p, lane_places places) {
  return (vi32)gather_lanes(p, places.offsets, places.reads);
}

INLINE vi64 read_wide(const wide_f64 *p, lane_places places) {
  const union {
    vi32 whole;
    half_i32 halves[2];
  } offsets = {places.offsets};
  const half_f64 zero = {0};
  return (vi64){
      (half_i64)__builtin_ia32_gathersiv8df(zero, p, offsets.halves[0], (char)places.reads, 8),
      (half_i64)__builtin_ia32_gathersiv8df(zero, p, offsets.halves[1], (char)(places.reads >> 8),
                                            8)};
}
#else
READ_BY_LANES(read_words, word, vf32)

INLINE vi64 read_wide(const wide_f64 *p, lane_places places) {
  if (!LIKELY(!is_empty(places.reads))) return splat_i64(0);
  const vi32 offsets = only_lanes(places.reads, places.offsets);
  const vf64 x = {{EACH_HALF_LANE(LANE_GATHERED)}, {EACH_HALF_LANE(LANE_GATHERED_HIGH)}};
  return where_i64(places.reads, as_i64_f64(x), splat_i64(0));
}
#endif

// ---- Positions that ascend slowly along a row, as in a resize, lie within two vectors

#if defined(HAS_AVX512) || defined(HAS_AVX2)
INLINE vi32 permute_lanes(vf32 low, vf32 high, vi32 from, lane_set lanes) {
#ifdef HAS_AVX512
  __asm__("vpermt2ps %2, %1, %0%{%3%}%{z%}" : "+v"(low) : "v"(from), "v"(high), "Yk"(lanes));
  return (vi32)low;
#else
  return lanes & (vi32)where_f32(from < LANES, __builtin_ia32_permvarsf256(low, from),
                                 __builtin_ia32_permvarsf256(high, from));
#endif
}

INLINE vi32 read_maybe_near(int is_row, const word *row, i64 size, lane_places places) {
  if (!is_row) return read_words(row, places);
  const vi32 from = sub_i32(places.offsets, splat_i32(places.offsets[0]));
  const i64 first = (u32)places.offsets[0], count = size - first;
  if (!is_empty(places.reads ^ lanes_below(places.reads, from, 2 * LANES)) || count <= 0)
    return read_words(row, places);
  const word *const p = row + first;
  if (count >= 2L * LANES)
    return permute_lanes(load_whole(p), load_whole(p + LANES), from, places.reads);
  const vf32 low = load_first(p, least(count, LANES));
  return permute_lanes(low, count > LANES ? load_first(p + LANES, count - LANES) : low, from,
                       places.reads);
}
#else
#define read_maybe_near(is_row, row, size, places) read_words(row, places)
#endif

// ---- A vector's worth of elements, straight to memory. Single loads and stores are as fast as a
// gather instruction, and faster on AMD's CPUs.

// Does nothing, and returns 0, if a position is negative or out of range.
INLINE int copy_gathered(char *to, const char *from, i64 stride, gathered_axis axis,
                         const char *positions, i64 bytes) {
  const vi64 x = load_i64(positions, 0, 1, LANES);
  const vi64 signs = bitwise_or_i64(x, sub_i64(splat_i64(axis.size - 1), x));
  if (any_half_lane((signs.low | signs.high) < 0)) return 0;
  UNROLLED_FOR (i64 i = 0; i < LANES; i++) {
    const i64 at = i * stride + ((const wide_i64 *)positions)[i] * axis.stride;
    __builtin_memcpy(to + i * bytes, from + at * bytes, (u64)bytes);
  }
  return 1;
}

// ---- take_TYPE has one position for all lanes, and gather_TYPE has one for each

#define GATHER_PARAMETERS \
  const void *base, i64 at, i64 stride, i64 n, gathered_axis axis, vi64 positions

#define TAKE(name, type)                                              \
  INLINE v##type take_##name(GATHER_PARAMETERS) {                     \
    i64 position = wrapped(positions.low[0], axis.size);              \
    if ((u64)position >= (u64)axis.size) return splat_##type(0);      \
    return load_##name(base, at + position * axis.stride, stride, n); \
  }

#define GATHER_BY_LANES(function, name, type, element, read) \
  OUTLINE v##type function(GATHER_PARAMETERS) {              \
    i64 listed[LANES];                                       \
    element found[LANES] = {0};                              \
    store_i64(listed, 0, 1, LANES, positions);               \
    for (int i = 0; i < n; i++) {                            \
      i64 position = wrapped(listed[i], axis.size);          \
      if ((u64)position >= (u64)axis.size) continue;         \
      i64 from = at + i * stride + position * axis.stride;   \
      found[i] = read;                                       \
    }                                                        \
    return load_##name(found, 0, 1, LANES);                  \
  }

// These give the elements' bits.
#define GATHER_BITS(name, type, element, read)                                                    \
  GATHER_BY_LANES(gather_far_##name, name, type, element, ((const element *)base)[from])          \
  INLINE v##type gather_##name(GATHER_PARAMETERS) {                                               \
    if (is_too_far(stride, axis)) return gather_far_##name(base, at, stride, n, axis, positions); \
    const lane_places places = locate(stride, n, axis, positions);                                \
    return read;                                                                                  \
  }

GATHER_BITS(u8, i32, unsigned char, read_bytes((const unsigned char *)base + at, places))
GATHER_BITS(u16, i32, unsigned short, read_shorts((const unsigned short *)base + at, places))
GATHER_BITS(i64, i64, wide_i64, read_wide((const wide_f64 *)base + at, places))
GATHER_BITS(f32, f32, word,
            (vf32)read_maybe_near(IS_KNOWN(stride, 0) && IS_KNOWN(axis.stride, 1),
                                  (const word *)base + at, axis.size, places))

// Any other type is loaded from the bits of one of its size.
#define GATHER_AS(name, type, bits, element)                                               \
  INLINE v##type gather_##name(GATHER_PARAMETERS) {                                        \
    element found[LANES] = {0};                                                            \
    store_##bits(found, 0, 1, LANES, gather_##bits(base, at, stride, n, axis, positions)); \
    return load_##name(found, 0, 1, LANES);                                                \
  }

GATHER_AS(bool, i32, u8, unsigned char)
GATHER_AS(i8, i32, u8, unsigned char)
GATHER_AS(i16, i32, u16, unsigned short)
GATHER_AS(f16, f32, u16, unsigned short)
GATHER_AS(bf16, f32, u16, unsigned short)
GATHER_AS(u32, i64, f32, word)
#define gather_i32(...) ((vi32)gather_f32(__VA_ARGS__))
#define gather_f64(...) as_f64_i64(gather_i64(__VA_ARGS__))
#define gather_u64 gather_i64
GATHER_BY_LANES(gather_u4, i32, i32, i32, load_u4(base, from, 0, 1)[0])
GATHER_BY_LANES(gather_i4, i32, i32, i32, load_i4(base, from, 0, 1)[0])

TAKE(bool, i32)
TAKE(i4, i32)
TAKE(u4, i32)
TAKE(i8, i32)
TAKE(u8, i32)
TAKE(i16, i32)
TAKE(u16, i32)
TAKE(i32, i32)
TAKE(u32, i64)
TAKE(i64, i64)
TAKE(u64, i64)
TAKE(f16, f32)
TAKE(bf16, f32)
TAKE(f32, f32)
TAKE(f64, f64)
