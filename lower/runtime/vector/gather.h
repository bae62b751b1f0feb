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

// take_TYPE has one position for all lanes, and gather_TYPE has one for each.
#define TAKE(name, type)                                                                      \
  INLINE v##type take_##name(const void *base, i64 at, i64 stride, i64 n, gathered_axis axis, \
                             vi64 positions) {                                                \
    i64 position = wrapped(positions.low[0], axis.size);                                      \
    if ((u64)position >= (u64)axis.size) return splat_##type(0);                              \
    return load_##name(base, at + position * axis.stride, stride, n);                         \
  }

#define GATHER_BY_LANES(function, name, type, element, read)                                \
  OUTLINE v##type function(const void *base, i64 at, i64 stride, i64 n, gathered_axis axis, \
                           vi64 positions) {                                                \
    i64 listed[LANES];                                                                      \
    element found[LANES] = {0};                                                             \
    store_i64(listed, 0, 1, LANES, positions);                                              \
    for (int i = 0; i < n; i++) {                                                           \
      i64 position = wrapped(listed[i], axis.size);                                         \
      if ((u64)position >= (u64)axis.size) continue;                                        \
      i64 from = at + i * stride + position * axis.stride;                                  \
      found[i] = read;                                                                      \
    }                                                                                       \
    return load_##name(found, 0, 1, LANES);                                                 \
  }

#define GATHERS(name, type, element) \
  TAKE(name, type)                   \
  GATHER_BY_LANES(gather_##name, name, type, element, ((const element *)base)[from])

// Where `bool` is a macro, GATHERS would expand it.
TAKE(bool, i32)
GATHER_BY_LANES(gather_bool, bool, i32, unsigned char, ((const unsigned char *)base)[from])
GATHERS(i8, i32, signed char)
GATHERS(u8, i32, unsigned char)
GATHERS(i16, i32, short)
GATHERS(u16, i32, unsigned short)
GATHERS(f16, f32, short)
GATHERS(bf16, f32, short)
GATHERS(u32, i64, u32)
GATHERS(i64, i64, i64)
GATHERS(u64, i64, i64)
GATHERS(f64, f64, double)
TAKE(f32, f32)
TAKE(i32, i32)
TAKE(u4, i32)
TAKE(i4, i32)
GATHER_BY_LANES(gather_u4, i32, i32, i32, load_u4(base, from, 0, 1)[0])
GATHER_BY_LANES(gather_i4, i32, i32, i32, load_i4(base, from, 0, 1)[0])
GATHER_BY_LANES(gather_far_words, f32, f32, float, ((const word *)base)[from])

// Offsets are worked out in 32 bits where they fit. A position that does not fit is out of range,
// and the mask keeps its low half in range too.
INLINE vf32 gather_f32(const void *base, i64 at, i64 stride, i64 n, gathered_axis axis,
                       vi64 positions) {
  i64 reach = axis.size * greatest(axis.stride, -axis.stride) + LANES * greatest(stride, -stride);
  if ((reach | axis.size) > __INT32_MAX__)
    return gather_far_words(base, at, stride, n, axis, positions);
  vi32 size = splat_i32((i32)axis.size), position = to_i32_i64(positions);
  position = add_i32(position, size & position >> 31);
  vi32 offsets = mul_i32(position, splat_i32((i32)axis.stride));
  return gather_lanes((const word *)base + at, add_i32(offsets, lane_numbers() * (i32)stride),
                      first_lanes(n) & ((vu32)position < (vu32)size));
}

INLINE vi32 gather_i32(const void *base, i64 at, i64 stride, i64 n, gathered_axis axis,
                       vi64 positions) {
  return (vi32)gather_f32(base, at, stride, n, axis, positions);
}
