// Brings integers from a tensor into the plan: a size, or the first index that is out of range.
#pragma once

#include "lower/runtime/routines/lines.h"
#include "lower/runtime/vector/wide_memory.h"

// The least integer means "no value" to a plan, so it becomes the next one up.
INLINE i64 as_slot(i64 integer) { return integer + (integer == PLAN_NO_VALUE); }

typedef struct {
  line_set set;
  i64 start, end;
  int *is_outside;
} range_job;

INLINE int has_outside(i32 type, const range_job *job, const char *line, i64 from, i64 to) {
  const i64 stride = job->set.along[0];
  const vi64 start = splat_i64(job->start), end = splat_i64(job->end);
  vi32 is_outside = {0};
  for (i64 i = from; i < to; i += LANES) {
    const i64 n = least(LANES, to - i);
    vi64 x = type == TYPE_I64 ? load_i64(line, i * stride, stride, n)
                              : to_i64_i32(load_i32(line, i * stride, stride, n));
    is_outside |= first_lanes(n) & (less_i64(x, start) | ~less_i64(x, end));
  }
  return lane_bits(is_outside) != 0;
}

// Each share takes a part of every line, since there is often only one.
static void check_share(const sp_worker *w, const void *data, int share, int shares) {
  const range_job *job = data;
  const sp_index_reading_launch *record = job->set.record;
  const i64 from = share_start(job->set.length, share, shares);
  const i64 to = share_start(job->set.length, share + 1, shares);
  (void)w;
  for (line_group g = share_of_lines(&job->set, 0, 1); take_lines(&job->set, 1, &g);) {
    if (record->lines.type == TYPE_I64 ? has_outside(TYPE_I64, job, g.at[0], from, to)
                                       : has_outside(TYPE_I32, job, g.at[0], from, to))
      __atomic_store_n(job->is_outside, 1, __ATOMIC_RELAXED);
  }
}

static i64 first_outside(const range_job *job, i32 type) {
  for (line_group g = share_of_lines(&job->set, 0, 1); take_lines(&job->set, 1, &g);) {
    for (i64 i = 0; i < job->set.length; i++) {
      i64 index = get(type, g.at[0], i * job->set.along[0]).integer;
      if (index < job->start || index >= job->end) return index;
    }
  }
  return 0;
}

static void run_index_reading(const sp_worker *w, const void *data) {
  const sp_index_reading_launch *record = data;
  const i32 type = record->lines.type;
  int is_outside = 0;
  range_job job;
  read_lines(w, &record->lines, type_bytes(type), 0, &job.set);
  if (record->is_inside == NOT_PRESENT) {
    w->slots[record->found] = as_slot(get(type, job.set.pointers[0], 0).integer);
    return;
  }
  job.start = w->slots[record->start];
  job.end = w->slots[record->end];
  job.is_outside = &is_outside;
  double operations = (double)job.set.across.count * (double)job.set.length / 2;
  share_out(w, count_shares(w, operations, job.set.length / 256), check_share, &job);
  w->slots[record->is_inside] = !is_outside;
  if (is_outside) w->slots[record->found] = as_slot(first_outside(&job, type));
}
