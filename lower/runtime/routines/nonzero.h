// Counts the true elements of contiguous bools, or lists their indices.
#pragma once

#include "lower/runtime/vector/narrow.h"
#include "lower/runtime/worker.h"

INLINE u32 true_bits(const char *bools, i64 at, i64 end) {
  return lane_bits(load_bool(bools, at, 1, least(LANES, end - at)));
}

static i64 count_true(const char *bools, i64 from, i64 to) {
  i64 count = 0;
  for (i64 at = from; at < to; at += LANES) count += __builtin_popcount(true_bits(bools, at, to));
  return count;
}

typedef struct {
  const char *bools;
  i64 *indices;
  i64 count, rank, dims[MOST_LOOPS];
} nonzero_job;

// Each share counts what comes before it, which costs far less than listing does.
static void list_share(const sp_worker *w, const void *data, int share, int shares) {
  const nonzero_job *job = data;
  const i64 rank = job->rank, length = job->dims[rank - 1];
  const i64 end = share_start(job->count, share + 1, shares);
  i64 at = share_start(job->count, share, shares), outer[MOST_LOOPS];
  i64 *next = job->indices + rank * count_true(job->bools, 0, at);
  (void)w;
  while (at < end) {
    const i64 row_start = at - at % length, row_end = least(row_start + length, end);
    for (i64 axis = rank - 2, rest = at / length; axis >= 0; rest /= job->dims[axis--])
      outer[axis] = rest % job->dims[axis];
    for (; at < row_end; at = least(at + LANES, row_end)) {
      for (u32 bits = true_bits(job->bools, at, row_end); bits; bits &= bits - 1) {
        for (i64 axis = 0; axis < rank - 1; axis++) *next++ = outer[axis];
        *next++ = at - row_start + __builtin_ctz(bits);
      }
    }
  }
}

static void run_nonzero(const sp_worker *w, const void *data) {
  const sp_nonzero_launch *record = data;
  nonzero_job job = {.bools = pointer_at(w, record->bools), .count = 1, .rank = record->dims.count};
  for (int axis = 0; axis < job.rank; axis++)
    job.count *= job.dims[axis] = w->slots[w->words[record->dims.first + axis]];
  if (record->result == NOT_PRESENT) {
    w->slots[record->count] = count_true(job.bools, 0, job.count);
  } else if (job.rank && job.count) {
    job.indices = (i64 *)pointer_at(w, record->result);
    share_out(w, count_shares(w, (double)job.count, job.count), list_share, &job);
  }
}
