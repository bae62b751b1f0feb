// Runs a chain's members one tile of rows at a time, so that what passes between them stays in the
// cache and its memory does not grow with the count of rows.
#pragma once

#include "lower/runtime/worker.h"

typedef struct {
  const sp_chain_launch *record;
  i64 tiles[MOST_LOOPS];
  i64 tasks, turns;  // Tiles of the axes that are not summed over, and of those that are.
} chain_job;

// Widens [*from, *to) to every key that a row of the tile can see.
static void find_visible(const sp_worker *w, int axis, i64 at, i64 *from, i64 *to) {
  const sp_chain_launch *record = w->chain;
  if (axis == record->axes.count) {
    i64 after = ((const i64 *)pointer_at(w, record->visible_from))[at];
    *from = least(*from, w->slots[record->keys] - after);
    *to = greatest(*to, ((const i64 *)pointer_at(w, record->visible_to))[at]);
    return;
  }
  i64 stride = w->slots[RECORDS(w, sp_chain_axis, record->axes)[axis].visible_stride];
  i64 last = stride ? w->tile_last[axis] : w->tile_first[axis] + 1;
  for (i64 i = w->tile_first[axis]; i < last; i++)
    find_visible(w, axis + 1, at + i * stride, from, to);
}

// At least one key always stays, so that a row that sees none comes out as it would with all.
static void choose_keys(const sp_worker *w, i64 *first, i64 *last) {
  const i64 keys = w->slots[w->chain->keys];
  i64 from = keys, to = 0;
  *first = 0;
  *last = keys;
  if (w->chain->visible_from == NOT_PRESENT || !keys) return;
  find_visible(w, 0, 0, &from, &to);
  if (from < to) *first = from & -MOST_LANES;
  *last = least(round_up(greatest(to, 1), MOST_LANES), keys);
}

static void run_tile(const sp_worker *leader, const chain_job *job, i64 task, i64 turn) {
  const sp_chain_launch *record = job->record;
  const sp_chain_axis *axes = RECORDS(leader, sp_chain_axis, record->axes);
  const int count = record->axes.count;
  i64 first[MOST_LOOPS], last[MOST_LOOPS];
  for (int axis = count - 1; axis >= 0; axis--) {
    i64 *number = axes[axis].is_summed ? &turn : &task, size = leader->slots[axes[axis].tile];
    first[axis] = *number % job->tiles[axis] * size;
    last[axis] = least(first[axis] + size, leader->slots[axes[axis].extent]);
    *number /= job->tiles[axis];
  }
  sp_worker w = *leader;
  w.chain = record;
  w.tile_first = first;
  w.tile_last = last;
  w.tile_memory = pointer_at(leader, record->tile_memory);
  choose_keys(&w, &first[count], &last[count]);
  for (int i = 0; i < record->members.count; i++) launch(&w, w.words[record->members.first + i]);
}

static void run_chain_share(const sp_worker *w, const void *data, int share, int shares) {
  const chain_job *job = data;
  const i64 end = share_start(job->tasks, share + 1, shares);
  for (i64 task = share_start(job->tasks, share, shares); task < end; task++) {
    for (i64 turn = 0; turn < job->turns; turn++) run_tile(w, job, task, turn);
  }
}

// Tasks differ in cost where keys are hidden, so there are many shares. With too few tasks to go
// round, the workers share each member instead.
static void run_chain(const sp_worker *w, const void *data) {
  const sp_chain_launch *record = data;
  const sp_chain_axis *axes = RECORDS(w, sp_chain_axis, record->axes);
  chain_job job = {.record = record, .tasks = 1, .turns = 1};
  double operations =
      (double)w->slots[record->cost] * (double)divide_up(w->slots[record->keys], 16);
  for (int axis = 0; axis < record->axes.count; axis++) {
    i64 extent = w->slots[axes[axis].extent];
    // A sum over no rows still has its zeros to write.
    job.tiles[axis] = greatest(divide_up(extent, w->slots[axes[axis].tile]), axes[axis].is_summed);
    *(axes[axis].is_summed ? &job.turns : &job.tasks) *= job.tiles[axis];
    operations *= (double)(extent + (axis + 1 == record->axes.count ? 4 : 0));
  }
  for (int worker = 0; worker < greatest(w->available, 1); worker++)
    __builtin_memset(pointer_at(w, record->tile_memory) + worker * w->scratch_bytes, 0,
                     (u64)record->members.count * sizeof(char *));
  const i64 workers = count_parts(w, operations, w->available);
  const int goes_round = job.tasks >= 4 * workers || job.tasks % workers == 0;
  const i64 shares = operations > (double)workers * 64 * LEAST_SHARE
                         ? 16 * workers
                         : workers * count_pieces(operations, (int)workers);
  share_out(w, workers > 1 && goes_round ? (int)least(shares, job.tasks) : 1, run_chain_share,
            &job);
}
