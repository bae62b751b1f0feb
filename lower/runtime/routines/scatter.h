// Puts values at indices along each line of a target that already holds its old elements. It may
// run before the indices are checked, so one that is out of range is passed over.
#pragma once

#include "lower/runtime/routines/lines.h"
#include "lower/runtime/vector/wide_memory.h"

enum { MOST_SCATTERED = 4096 };

// Of equal values the later stays, and a NaN beats any number.
INLINE int replaces(i32 type, i32 mode, sp_total x, sp_total old) {
  if (!is_real(type))
    return mode == KEEPS_LARGEST ? x.integer >= old.integer : x.integer <= old.integer;
  return (mode == KEEPS_LARGEST ? x.real >= old.real : x.real <= old.real) |
         __builtin_isnan(x.real);
}

INLINE void put_value(i32 type, i32 mode, char *target, i64 at, sp_total x) {
  if (mode == KEEPS_LAST) {
    put(type, target, at, x);
  } else if (mode != KEEPS_SUM) {
    const sp_total old = get(type, target, at);
    const i64 mask = -(i64)replaces(type, mode, x, old);  // A branch would often be mispredicted.
    put(type, target, at, (sp_total){.integer = (x.integer & mask) | (old.integer & ~mask)});
  } else if (type == TYPE_F32) {
    ((float *)target)[at] += (float)x.real;
  } else {
    put(type, target, at, combine(COMBINE_ADD, type, get(type, target, at), x));
  }
}

// Copies need only an element's size, and as integers they keep every bit of a NaN.
INLINE i32 type_to_move(i32 type, i32 mode) {
  if (mode != KEEPS_LAST || !is_real(type)) return type;
  return type == TYPE_F32 ? TYPE_I32 : TYPE_I64;
}

// One run of elements, each with an index of its own: a line, or one place of many lines.
typedef struct {
  const char *indices, *values;
  char *target;
  i64 count, index_step, value_step, target_step;
  i64 size, stride;  // Of the target's line.
  i64 low, high;     // The part of it that this share puts slices in.
} scatter_run;

// Runs that lie evenly, with the bytes from each to the next.
typedef struct {
  i64 count, bytes[3];
} scatter_runs;

INLINE void put_at_index(i32 type, i32 index_type, i32 mode, const scatter_run *r, i64 i) {
  i64 index = get(index_type, r->indices, i * r->index_step).integer;
  if (!LIKELY((u64)index < (u64)r->size) && (u64)(index += index < 0 ? r->size : 0) >= (u64)r->size)
    return;
  put_value(type, mode, r->target, i * r->target_step + index * r->stride,
            get(type, r->values, i * r->value_step));
}

// A line's elements are met in no order, so the next line is fetched at the pace that covers it.
INLINE void scatter_line(i32 type, i32 index_type, i32 mode, scatter_run r, i64 ahead, i64 pace) {
  enum { AT_ONCE = 4 };
  r.index_step = r.value_step = r.stride = 1;
  r.target_step = 0;
  i64 i = 0;
  for (; i + AT_ONCE <= r.count; i += AT_ONCE, ahead += AT_ONCE * pace) {
    prefetch(r.target, ahead);
    UNROLLED_FOR (int j = 0; j < AT_ONCE; j++) put_at_index(type, index_type, mode, &r, i + j);
  }
  for (; i < r.count; i++) put_at_index(type, index_type, mode, &r, i);
}

INLINE void scatter_each(i32 type, i32 index_type, i32 mode, scatter_run r, scatter_runs runs) {
  const int is_line = r.index_step == 1 && r.value_step == 1 && r.stride == 1 && !r.target_step;
  const i64 pace = r.size * type_bytes(type) / greatest(r.count, 1);
  for (i64 run = 0; run < runs.count; run++) {
    if (is_line) scatter_line(type, index_type, mode, r, runs.bytes[OF_TARGET], pace);
    for (i64 i = 0; !is_line && i < r.count; i++) put_at_index(type, index_type, mode, &r, i);
    r.indices = moved(r.indices, runs.bytes[OF_INDICES]);
    r.values = moved(r.values, runs.bytes[OF_VALUES]);
    r.target = moved(r.target, runs.bytes[OF_TARGET]);
  }
}

// The next slice is fetched meanwhile.
INLINE void scatter_slice(i32 type, i32 mode, scatter_run r, i64 index, i64 next_index) {
  i64 i = 0;
  char *target = r.target + index * r.stride * type_bytes(type);
  if (mode == KEEPS_LAST && r.value_step == 1 && r.target_step == 1) {
    __builtin_memcpy(target, r.values, (u64)(r.count * type_bytes(type)));
    return;
  }
  const char *const next = moved(r.target, next_index * r.stride * type_bytes(type));
  const int adds = type == TYPE_F32 && mode == KEEPS_SUM;
  if ((adds || (type == TYPE_I32 && mode == KEEPS_LAST)) && r.target_step == 1) {
    for (; i < r.count; i += LANES) {
      const i64 n = least(LANES, r.count - i);
      const vf32 x = load_f32(r.values, i * r.value_step, r.value_step, n);
      prefetch(next, 4 * i);
      store_f32(target, i, 1, n, adds ? load_f32(target, i, 1, n) + x : x);
    }
  }
  for (; type == TYPE_F64 && mode == KEEPS_SUM && r.target_step == 1 && i + LANES <= r.count;
       i += LANES) {
    const vf64 x = load_f64(r.values, i * r.value_step, r.value_step, LANES);
    prefetch_lines(next, 8 * i, 8);
    store_f64(target, i, 1, LANES, add_f64(load_f64(target, i, 1, LANES), x));
  }
  for (; i < r.count; i++)
    put_value(type, mode, target, i * r.target_step, get(type, r.values, i * r.value_step));
}

// The first of the indices from `*i` on that lands in the share's part, or else -1.
INLINE i64 next_own_index(const line_set *set, const scatter_run *r, i64 *i) {
  const i32 type = ((const sp_scatter_launch *)set->record)->index_type;
  for (; *i < set->length; ++*i) {
    i64 index = get(type, r->indices, *i * set->along[OF_INDICES]).integer;
    index += index < 0 ? r->size : 0;
    if (index >= r->low && index < r->high) return index;
  }
  return -1;
}

// Each index moves a slice of lines that lie side by side.
INLINE void scatter_slices(i32 type, i32 mode, const line_set *set, scatter_run r) {
  const char *const values = r.values;
  for (i64 i = 0, index = next_own_index(set, &r, &i), next; index >= 0; index = next) {
    r.values = moved(values, i++ * set->along[OF_VALUES] * set->bytes[OF_VALUES]);
    next = next_own_index(set, &r, &i);
    scatter_slice(type, mode, r, index, next);
  }
}

INLINE void scatter(i32 type, i32 mode, i32 index_type, scatter_run r, scatter_runs runs) {
  if (index_type == TYPE_I64 && mode == KEEPS_SUM) {
    scatter_each(type, TYPE_I64, KEEPS_SUM, r, runs);
  } else if (index_type == TYPE_I64 && mode == KEEPS_LAST) {
    scatter_each(type, TYPE_I64, KEEPS_LAST, r, runs);
  } else if (index_type == TYPE_I64 && type == TYPE_F32 && mode == KEEPS_LARGEST) {
    scatter_each(TYPE_F32, TYPE_I64, KEEPS_LARGEST, r, runs);
  } else if (index_type == TYPE_I64 && type == TYPE_F32) {
    scatter_each(TYPE_F32, TYPE_I64, KEEPS_SMALLEST, r, runs);
  } else {
    scatter_each(type, index_type, mode, r, runs);
  }
}

INLINE int moves_slices(const line_set *set) {
  return lie_side_by_side(set, OF_TARGET) && set->apart[OF_INDICES] == 0;
}

static void scatter_lines(const sp_worker *w, const line_set *set, i32 mode, const line_group *g,
                          int part, int parts) {
  const sp_scatter_launch *record = set->record;
  const i32 type = type_to_move(record->lines.type, mode);
  const int together = lie_side_by_side(set, OF_TARGET);
  const i64 *inner = together ? set->apart : set->along,
            *outer = together ? set->along : set->apart;
  scatter_run r = {.indices = g->at[OF_INDICES],
                   .values = g->at[OF_VALUES],
                   .target = g->at[OF_TARGET],
                   .count = together ? g->count : set->length,
                   .index_step = inner[OF_INDICES],
                   .value_step = inner[OF_VALUES],
                   .target_step = together ? set->apart[OF_TARGET] : 0,
                   .size = w->slots[record->target_length],
                   .stride = set->along[OF_TARGET]};
  if (moves_slices(set)) {
    r.low = share_start(r.size, part, parts);
    r.high = share_start(r.size, part + 1, parts);
    FOR_TYPE(type, scatter_slices, mode, set, r);
    return;
  }
  scatter_runs runs = {.count = together ? set->length : g->count};
  for (int x = 0; x < 3; x++) runs.bytes[x] = outer[x] * set->bytes[x];
  if (together) runs.bytes[OF_TARGET] = 0;
  FOR_TYPE(type, scatter, mode, record->index_type, r, runs);
}

// An extreme starts from any of its values, so that the old element takes no part. Lines that lie
// apart are taken so few at a time that the second pass finds them in the cache.
static void scatter_part(const sp_worker *w, const line_set *set, line_group lines, int part,
                         int parts) {
  const i32 mode = ((const sp_scatter_launch *)set->record)->mode;
  const i64 most = MOST_SCATTERED / (lie_side_by_side(set, OF_TARGET) ? 1 : set->length);
  while (take_lines(set, greatest(most, 1), &lines)) {
    if (mode == KEEPS_LARGEST || mode == KEEPS_SMALLEST)
      scatter_lines(w, set, KEEPS_LAST, &lines, part, parts);
    scatter_lines(w, set, mode, &lines, part, parts);
  }
}

static void scatter_some_lines(const sp_worker *w, const void *job, int share, int shares) {
  scatter_part(w, job, share_of_lines(job, share, shares), 0, 1);
}

static void scatter_to_some_places(const sp_worker *w, const void *job, int share, int shares) {
  scatter_part(w, job, share_of_lines(job, 0, 1), share, shares);
}

// Whole slices are shared out by where they land. Each worker then has the rows that it just filled
// with the old elements, at the price of looking at every index.
static void run_scatter(const sp_worker *w, const void *data) {
  enum { ELEMENTS_PER_INDEX = 16 };  // That repay a share for looking at one.
  const sp_scatter_launch *record = data;
  line_set set;
  read_lines(w, &record->lines, type_bytes(record->index_type), type_bytes(record->lines.type),
             &set);
  const i64 most = least(w->slots[record->target_length], set.across.count / ELEMENTS_PER_INDEX);
  if (moves_slices(&set) && set.across.rank == 1 && most >= w->available) {
    const double operations = 0.2 * (double)set.across.count * (double)set.length;
    share_out(w, count_shares(w, operations, most), scatter_to_some_places, &set);
  } else {
    share_lines(w, &set, moves_slices(&set) ? 0.2 : 2, scatter_some_lines);
  }
}
