// Several axes of a prebuilt routine, taken as one in row-major order.
#pragma once

#include "lower/runtime/worker.h"

typedef struct {
  int rank;  // At least 1.
  i64 count;
  i64 extents[MOST_LOOPS], strides[3][MOST_LOOPS];  // The strides are in bytes.
} flat_axes;

// Moves each of the pointers to the first index of the axes. `bytes` is of their elements.
static void read_axes(const sp_worker *w, sp_span span, const i64 bytes[3], flat_axes *axes,
                      char *pointers[3]) {
  const sp_plan_axis *records = RECORDS(w, sp_plan_axis, span);
  axes->rank = (int)greatest(span.count, 1);
  axes->count = axes->extents[0] = 1;
  for (int x = 0; x < 3; x++) axes->strides[x][0] = 0;
  for (int axis = 0; axis < span.count; axis++) {
    i64 first = loop_first(w, records[axis].loop);
    axes->count *= axes->extents[axis] = loop_last(w, records[axis].loop) - first;
    for (int x = 0; x < 3; x++) {
      axes->strides[x][axis] = w->slots[records[axis].strides[x]] * bytes[x];
      pointers[x] = moved(pointers[x], first * axes->strides[x][axis]);
    }
  }
}

INLINE i64 last_extent(const flat_axes *axes) { return axes->extents[axes->rank - 1]; }
INLINE i64 last_stride(const flat_axes *axes, int x) { return axes->strides[x][axes->rank - 1]; }

INLINE i64 offset_of(const flat_axes *axes, int x, i64 position) {
  i64 offset = 0;
  for (int axis = axes->rank - 1; axis > 0 && position; position /= axes->extents[axis--])
    offset += position % axes->extents[axis] * axes->strides[x][axis];
  return offset + position * axes->strides[x][0];
}

INLINE void list_evenly(i64 *offsets, i64 first, i64 stride, i64 count) {
  typedef u64 four_offsets __attribute__((vector_size(32), aligned(8), may_alias));
  const u64 step = (u64)stride;
  four_offsets next = (four_offsets){0, step, 2 * step, 3 * step} + (u64)first;
  for (i64 i = 0; i < (count & -4); i += 4, next += 4 * step) *(four_offsets *)(offsets + i) = next;
  for (i64 i = count & -4; i < count; i++) offsets[i] = first + i * stride;
}

// The offsets of `count` positions from `position` on, for pointer x.
OUTLINE void list_offsets(const flat_axes *axes, int x, i64 position, i64 count, i64 *offsets) {
  const int last = axes->rank - 1;
  const i64 *strides = axes->strides[x], *extents = axes->extents, stride = strides[last];
  i64 at[MOST_LOOPS], offset = 0;
  if (!count) return;
  for (int axis = last; axis >= 0; axis--) {
    at[axis] = axis && position ? position % extents[axis] : position;
    position = axis && position ? position / extents[axis] : 0;
    offset += at[axis] * strides[axis];
  }
  while (count) {
    i64 run = least(count, extents[last] - at[last]);
    list_evenly(offsets, offset, stride, run);
    offsets += run, count -= run;
    offset -= at[last] * stride;
    at[last] = 0;
    for (int axis = last - 1; axis >= 0; at[axis--] = 0) {
      offset += strides[axis];
      if (++at[axis] < extents[axis]) break;
      offset -= at[axis] * strides[axis];
    }
  }
}
