// What a routine works with: the plan's tables, its scratch, and the other workers.
#pragma once

#include "lower/runtime/launches.h"

struct sp_worker {
  sp_plan_run *run;
  i64 *slots;
  const i32 *words;
  char *scratch;
  i64 scratch_bytes;
  int number;     // 0 on the thread that started the run.
  int available;  // Workers to share work among; 0 for one that is itself doing a share.
  const i64 *tile_first, *tile_last;  // In a chain or a cascade: the range of each axis.
  const sp_chain_launch *chain;
  char *tile_memory;
  char *windows[MOST_WINDOWS];  // Where each would start if it were whole.
};

#define RECORDS(worker, type, span) ((const type *)((worker)->words + (span).first))

// For fewer vector operations than this, handing a share to another thread costs more than it
// saves. More than that are cut up further, so that a run can be cancelled between shares.
enum { LEAST_SHARE = 5000, MOST_SHARE = 1 << 26 };

// One share for each worker that is worth its start.
INLINE int count_parts(const sp_worker *w, double operations, i64 most) {
  if (operations < 2 * LEAST_SHARE || !w->available) return 1;
  double worthwhile = operations * (1.0 / LEAST_SHARE),
         rounds = operations / MOST_SHARE / w->available;
  i64 shares = worthwhile < w->available ? (i64)worthwhile : w->available;
  return (int)greatest(least(most, shares * (rounds < 4096 ? 1 + (i64)rounds : 4096)), 1);
}

// Cores run at unequal speeds, so a long part is cut into pieces, which another worker can take
// over.
enum { LEAST_PIECE_OF_WORK = 8 * LEAST_SHARE, MOST_PIECES_OF_WORK = 8 };

INLINE int count_pieces(double operations, int parts) {
  const double worthwhile = parts > 1 ? operations / parts / LEAST_PIECE_OF_WORK : 1;
  return worthwhile < MOST_PIECES_OF_WORK ? (int)greatest((i64)worthwhile, 1) : MOST_PIECES_OF_WORK;
}

INLINE int count_shares(const sp_worker *w, double operations, i64 most) {
  const int parts = count_parts(w, operations, most), pieces = count_pieces(operations, parts);
  return pieces > 1 ? parts * (int)least(pieces, greatest(most / parts, 1)) : parts;
}

// Where a share of `total` starts.
INLINE i64 share_start(i64 total, int share, int shares) {
  if (share == 0 || share == shares) return share ? total : 0;
  return total / shares * share + least(share, total % shares);
}

typedef void sp_share_function(const sp_worker *w, const void *job, int share, int shares);

typedef struct {
  const sp_worker *leader;
  sp_share_function *function;
  const void *job;
  int shares;
} shared_job;

OUTLINE void run_one_share(void *data, i64 share, int worker) {
  const shared_job *shared = data;
  sp_worker w = *shared->leader;
  w.scratch += worker * w.scratch_bytes;
  w.available = 0;
  w.number = worker;
  shared->function(&w, shared->job, (int)share, shared->shares);
}

INLINE void share_out(const sp_worker *w, int shares, sp_share_function *function,
                      const void *job) {
  if (shares == 1 || !w->available) {
    for (int share = 0; share < shares; share++) function(w, job, share, shares);
  } else {
    w->run->run_shares(w->run, shares, run_one_share, &(shared_job){w, function, job, shares});
  }
}

// An empty view may have no memory or start anywhere, so addresses are worked out as integers.
INLINE char *moved(const void *pointer, i64 bytes) {
  return (char *)((u64)pointer + (u64)bytes);  // NOLINT(performance-no-int-to-ptr)
}

INLINE char *pointer_at(const sp_worker *w, i32 index) {
  const sp_plan_pointer *pointer = &w->run->plan->pointers[index];
  i64 offset = w->slots[pointer->offset];
  if (pointer->base >= 0) return moved(0, w->slots[pointer->base] + offset);
  if (pointer->base == BASE_SCRATCH) return w->scratch + offset;
  if (pointer->base <= BASE_WINDOWS) return moved(w->windows[BASE_WINDOWS - pointer->base], offset);
  for (int axis = 0; axis < pointer->tile_strides.count; axis++)
    offset -= w->tile_first[axis] * w->slots[w->words[pointer->tile_strides.first + axis]];
  return moved(w->tile_memory, offset);
}

INLINE i64 loop_first(const sp_worker *w, sp_plan_loop loop) {
  return loop.cut_axis == NOT_PRESENT ? 0 : w->tile_first[loop.cut_axis];
}

INLINE i64 loop_last(const sp_worker *w, sp_plan_loop loop) {
  return loop.cut_axis == NOT_PRESENT ? w->slots[loop.extent] : w->tile_last[loop.cut_axis];
}

INLINE void launch(const sp_worker *w, int index) {
  sp_plan_run *run = w->run;
  const sp_launch *entry = &run->plan->launches[index];
  if (run->poll && w->available) run->poll(run);
  if (run->observe && w->number == 0) run->observe(run, index, 0);
  run->plan->routines[entry->routine](w, w->words + entry->record);
  if (run->observe && w->number == 0) run->observe(run, index, 1);
}
