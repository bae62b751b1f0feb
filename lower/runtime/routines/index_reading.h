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

// An index is inside if neither x - start nor end - 1 - x is negative, even where those wrap.
INLINE int has_outside(i32 type, const range_job *job, const char *line, i64 from, i64 to) {
  const i64 stride = job->set.along[0];
  if (job->end <= job->start) return from < to;
  const vi64 first = splat_i64(job->start), last = sub_i64(splat_i64(job->end), splat_i64(1));
  vi64 signs = splat_i64(0);
  for (; from + LANES <= to; from += LANES) {
    const vi64 x = type == TYPE_I64 ? load_i64(line, from * stride, stride, LANES)
                                    : to_i64_i32(load_i32(line, from * stride, stride, LANES));
    signs = bitwise_or_i64(signs, bitwise_or_i64(sub_i64(x, first), sub_i64(last, x)));
  }
  int found = lane_bits(less_i64(signs, splat_i64(0))) != 0;
  for (; from < to; from++) {
    const i64 index = get(type, line, from * stride).integer;
    found |= index < job->start || index >= job->end;
  }
  return found;
}

// Of a few lines, each share takes a part of every one.
static void check_share(const sp_worker *w, const void *data, int share, int shares) {
  const range_job *job = data;
  const sp_index_reading_launch *record = job->set.record;
  const int cuts_lines = job->set.across.count < 4 * (i64)shares;
  const i64 from = cuts_lines ? share_start(job->set.length, share, shares) : 0;
  const i64 to = cuts_lines ? share_start(job->set.length, share + 1, shares) : job->set.length;
  line_group g =
      cuts_lines ? share_of_lines(&job->set, 0, 1) : share_of_lines(&job->set, share, shares);
  (void)w;
  while (take_lines(&job->set, 1, &g)) {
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
  share_out(w, count_shares(w, operations, job.set.across.count * job.set.length), check_share,
            &job);
  w->slots[record->is_inside] = !is_outside;
  if (is_outside) w->slots[record->found] = as_slot(first_outside(&job, type));
}
