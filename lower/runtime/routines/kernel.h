// Shares a generated kernel among the workers. Sums are cut up by sizes alone and combined in
// order, so the count of workers changes no bit.
#pragma once

#include "lower/runtime/routines/boxes.h"
#include "lower/runtime/vector/wide_memory.h"

// ---- Kernels whose rows or elements are independent

static void run_independent_share(const sp_worker *w, const void *job, int share, int shares) {
  const sp_kernel_launch *record = job;
  open_kernel k;
  open_loops(&k, w, record);
  open_arguments(&k);
  int loops = record->passes ? record->outer_loops : k.rank;
  i64 count = count_positions(&k, 0, loops), unit = record->passes ? 1 : 4L * MOST_LANES;
  if (shares == 1) {
    run_ranges(&k, 0, 0);
    return;
  }
  if (record->staged.count && count_positions(&k, 0, loops - 1) >= (i64)shares * MOST_LANES)
    unit = MOST_LANES * count_positions(&k, loops - 1, loops);
  i64 units = divide_up(count, unit), end = share_start(units, share + 1, shares) * unit;
  flat_range range = {0, loops, share_start(units, share, shares) * unit, least(end, count)};
  run_ranges(&k, &range, 1);
}

// A few long rows that interleave in memory advance together.
enum { FEW_INTERLEAVED = 16, INTERLEAVED_COLUMNS = 256 };

static void run_interleaved_share(const sp_worker *w, const void *job, int share, int shares) {
  open_kernel k;
  open_loops(&k, w, job);
  open_arguments(&k);
  const int last = k.rank - 1;
  const i64 length = k.end[last] - k.start[last], pieces = divide_up(length, INTERLEAVED_COLUMNS);
  for (i64 i = share_start(pieces, share, shares); i < share_start(pieces, share + 1, shares);
       i++) {
    k.first[last] = k.start[last] + i * INTERLEAVED_COLUMNS;
    k.last[last] = least(k.first[last] + INTERLEAVED_COLUMNS, k.end[last]);
    run_ranges(&k, 0, 0);
  }
}

// ---- Long rows: each pass is cut into pieces, whose totals are combined before the next

enum { LONG_ROW = 1 << 15, FEW_ROWS = 8, LEAST_PIECE = 1 << 13, MOST_PIECES = 32 };

typedef struct {
  const open_kernel *leader;
  int pass, pieces;
  i64 piece;
  sp_total (*found)[MOST_TOTALS];
} split_pass;

static void copy_kernel(open_kernel *to, const sp_worker *w, const open_kernel *from) {
  open_loops(to, w, from->record);
  open_arguments(to);
  __builtin_memcpy(to->first, from->first, sizeof to->first);
  __builtin_memcpy(to->last, from->last, sizeof to->last);
  __builtin_memcpy(to->pointers, from->pointers, (u64)to->record->pointers.count * sizeof(char *));
  __builtin_memcpy(to->identities, from->identities, sizeof to->identities);
}

// The row's buffers are the leader's, so that a later pass finds what any worker kept.
static void run_pieces(const sp_worker *w, const void *job, int share, int shares) {
  const split_pass *split = job;
  open_kernel k;
  copy_kernel(&k, w, split->leader);
  const i64 start = k.start[k.record->outer_loops], end = k.end[k.record->outer_loops];
  for (i64 i = share_start(split->pieces, share, shares);
       i < share_start(split->pieces, share + 1, shares); i++) {
    bound_pass(&k, split->pass, start + i * split->piece,
               least(start + (i + 1) * split->piece, end));
    k.call.totals_out = split->found[i];
    k.function(&k.call);
  }
}

// A pass that does not run leaves its totals as they came in, which is how later passes get them.
static void run_long_row(open_kernel *k) {
  const sp_kernel_launch *record = k->record;
  const sp_row_total *totals = RECORDS(k->worker, sp_row_total, record->totals);
  const int outer = record->outer_loops;
  i64 extent = k->end[outer] - k->start[outer], length = count_positions(k, outer, k->rank);
  sp_total found[MOST_PIECES][MOST_TOTALS];
  split_pass split = {.leader = k, .found = found};
  split.piece = divide_up(extent, least(MOST_PIECES, length / LEAST_PIECE));
  if (outer == k->rank - 1) split.piece = round_up(split.piece, MOST_LANES);
  split.pieces = (int)divide_up(extent, split.piece);
  for (int pass = 0; pass <= record->passes; pass++) bound_pass(k, pass, 0, 0);
  for (int t = 0; t < record->totals.count; t++)
    k->identities[t] = identity_of(totals[t].reduction);
  for (; split.pass < record->passes; split.pass++) {
    share_out(k->worker, (int)least(greatest(k->worker->available, 1), split.pieces), run_pieces,
              &split);
    for (int t = 0; t < record->totals.count; t++) {
      sp_reduction r = totals[t].reduction;
      for (int i = 0; totals[t].pass == split.pass && i < split.pieces; i++)
        k->identities[t] = combine(r.combiner, r.type, k->identities[t], found[i][t]);
    }
  }
  bound_pass(k, record->passes, 0, 1);
  k->function(&k->call);
}

static void run_long_rows(open_kernel *k, i64 rows) {
  open_arguments(k);
  for (i64 row = 0; row < rows; row++) {
    take_box(k, (flat_range){0, k->record->outer_loops, row, row + 1});
    run_long_row(k);
  }
}

// ---- Reductions down columns

enum { TASK_ELEMENTS = 4096, COLUMN_TILE = 2048 };

typedef struct {
  const sp_kernel_launch *record;
  i64 groups, rows, width;
  i64 blocks, block_rows, tiles, tile, group_step;  // A task takes one of each.
  i64 tasks;
} column_job;

static void fill_identity(sp_reduction r, char *p, i64 from, i64 to) {
  if (r.combiner == COMBINE_ADD) {
    __builtin_memset(p + from * type_bytes(r.type), 0, (u64)((to - from) * type_bytes(r.type)));
    return;
  }
  sp_total identity = identity_of(r);
  for (; r.type == TYPE_F32 && from + LANES <= to; from += LANES)
    store_f32(p, from, 1, LANES, splat_f32((float)identity.real));
  for (; from < to; from++) put(r.type, p, from, identity);
}

// With one block, its partial results are the result itself.
static void run_column_share(const sp_worker *w, const void *data, int share, int shares) {
  const column_job *job = data;
  const sp_kernel_launch *record = job->record;
  const sp_column_reduction *columns = RECORDS(w, sp_column_reduction, record->columns);
  open_kernel k;
  open_loops(&k, w, record);
  open_arguments(&k);
  const i64 end = share_start(job->tasks, share + 1, shares);
  for (i64 task = share_start(job->tasks, share, shares); task < end; task++) {
    i64 left = task % job->tiles * job->tile, block = task / job->tiles % job->blocks;
    i64 group = task / job->tiles / job->blocks * job->group_step, top = block * job->block_rows;
    flat_range ranges[] = {
        {0, record->group_loops, group, least(group + job->group_step, job->groups)},
        {record->group_loops, record->outer_loops, top, least(top + job->block_rows, job->rows)},
        {record->outer_loops, k.rank, left, least(left + job->tile, job->width)}};
    for (int i = 0; i < record->columns.count; i++) {
      i64 bytes = block * job->groups * job->width * type_bytes(columns[i].reduction.type);
      char *p = pointer_at(w, job->blocks > 1 ? columns[i].partials : columns[i].result) + bytes;
      k.pointers[columns[i].kernel_pointer] = p;
      fill_identity(columns[i].reduction, p, group * job->width + left,
                    (ranges[0].end - 1) * job->width + ranges[2].end);
    }
    run_ranges(&k, ranges, record->passes ? 2 : 3);
  }
}

static void combine_blocks(sp_reduction r, char *result, const char *partials, i64 blocks,
                           i64 count, i64 from, i64 to) {
  for (; r.type == TYPE_F32 && r.combiner != COMBINE_MUL && from < to; from += LANES) {
    i64 n = least(LANES, to - from);
    vf32 peak = load_f32(partials, from, 1, n);
    vf64 sum = to_f64_f32(peak);
    for (i64 block = 1; block < blocks; block++) {
      vf32 x = load_f32(partials, block * count + from, 1, n);
      peak = maximum_f32(x, peak);
      sum = add_f64(sum, to_f64_f32(x));
    }
    store_f32(result, from, 1, n, r.combiner == COMBINE_ADD ? to_f32_f64(sum) : peak);
  }
  for (; from < to; from++) {
    sp_total total = get(r.type, partials, from);
    for (i64 block = 1; block < blocks; block++)
      total = combine(r.combiner, r.type, total, get(r.type, partials, block * count + from));
    put(r.type, result, from, total);
  }
}

static void combine_share(const sp_worker *w, const void *data, int share, int shares) {
  const column_job *job = data;
  const sp_column_reduction *columns = RECORDS(w, sp_column_reduction, job->record->columns);
  const i64 count = job->groups * job->width;
  for (int i = 0; i < job->record->columns.count; i++) {
    combine_blocks(columns[i].reduction, pointer_at(w, columns[i].result),
                   pointer_at(w, columns[i].partials), job->blocks, count,
                   share_start(count, share, shares), share_start(count, share + 1, shares));
  }
}

static void run_columns(const open_kernel *k, double operations) {
  const sp_worker *w = k->worker;
  const sp_kernel_launch *record = k->record;
  column_job job = {.record = record,
                    .groups = count_positions(k, 0, record->group_loops),
                    .rows = count_positions(k, record->group_loops, record->outer_loops),
                    .width = count_positions(k, record->outer_loops, k->rank),
                    .blocks = w->slots[record->blocks],
                    .block_rows = w->slots[record->block_rows],
                    .group_step = 1};
  job.tile = record->passes ? greatest(job.width, 1) : COLUMN_TILE;
  job.tiles = greatest(divide_up(job.width, job.tile), 1);
  if (job.blocks == 1 && job.tiles == 1)
    job.group_step = greatest(TASK_ELEMENTS / greatest(job.rows * job.width, 1), 1);
  job.tasks = divide_up(job.groups, job.group_step) * job.blocks * job.tiles;
  share_out(w, count_shares(w, operations, job.tasks), run_column_share, &job);
  if (job.blocks == 1) return;
  double partials = (double)(job.blocks * job.groups * job.width * record->columns.count);
  share_out(w, count_shares(w, partials / 4, job.width), combine_share, &job);
}

static void run_kernel(const sp_worker *w, const void *data) {
  const sp_kernel_launch *record = data;
  open_kernel k;
  open_loops(&k, w, record);
  const i64 rows = count_positions(&k, 0, record->outer_loops);
  const i64 length = count_positions(&k, record->outer_loops, k.rank);
  const double operations = (double)rows * (double)divide_up(length, LANES) * record->cost;
  if (record->columns.count) {
    run_columns(&k, operations);
  } else if (record->passes && length >= LONG_ROW && rows < FEW_ROWS) {
    run_long_rows(&k, rows);
  } else if (record->is_interleaved && rows < FEW_INTERLEAVED && length > INTERLEAVED_COLUMNS) {
    share_out(w, count_shares(w, operations, length / INTERLEAVED_COLUMNS), run_interleaved_share,
              record);
  } else if (rows && (length || record->passes)) {
    i64 most = record->passes ? rows : rows * length;
    share_out(w, count_shares(w, operations, most), run_independent_share, record);
  }
}
