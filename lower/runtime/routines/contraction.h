// Runs a contraction, a block at a time.
#pragma once

#include "lower/runtime/routines/boxes.h"
#include "lower/runtime/routines/pair_tile.h"
#include "lower/runtime/routines/whole_b.h"

// Offsets for positions `first` to `first + count`, which the next block may well need again.
typedef struct {
  i64 first, count;
  i64 offsets[MOST_COLUMNS];
} offset_table;

typedef struct {
  offset_table a_rows, c_rows, a_depth, b_depth, b_columns;
  i64 copy_rows[BAND_ROWS + TILE_ROWS], copy_depth[MOST_DEPTH], block_rows[BLOCK_ROWS];
  _Alignas(64) char b_block[2 * B_BLOCK_BYTES + MOST_COLUMNS * 8];
  _Alignas(
      64) char a_copy[(BAND_ROWS / TILE_ROWS + BAND_ROWS / LEAST_COPIED_RUN + 1) * STRIP_BYTES];
  _Alignas(64) char swapped_sums[EPILOGUE_COLUMNS * SWAPPED_ROWS * 4];
  _Alignas(64) char c_block[BLOCK_ROWS * EPILOGUE_STRIDE * 4];
} contraction_scratch;

_Static_assert(sizeof(contraction_scratch) <= CONTRACTION_SCRATCH, "the planner reserves this");

typedef struct {
  i64 first, count;
} interval;

// One worker's state, at one matrix of the batch.
typedef struct {
  const contraction *job;
  contraction_scratch *scratch;
  open_kernel *epilogue;
  i64 rows_before;  // Of the epilogue, that earlier steps of a cascade did.
  i64 matrix;
  char *pointers[3];
} multiplier;

INLINE const i64 *offsets_for(offset_table *table, const flat_axes *axes, int x, interval range) {
  if (table->first != range.first || table->count != range.count)
    list_offsets(axes, x, range.first, range.count, table->offsets);
  table->first = range.first;
  table->count = range.count;
  return table->offsets;
}

// Of operand x, as a tile's A. The depth is cut only at multiples of DENSE_TERMS.
INLINE int layout_of(const flat_axes *depth, int x) {
  const int has_whole_runs = depth->rank == 1 || last_extent(depth) % DENSE_TERMS == 0;
  return last_stride(depth, x) == 4 && has_whole_runs ? A_IN_ROWS : A_SCATTERED;
}

static void pack_b(const multiplier *m, tile *t, interval columns, interval depth) {
  const contraction *job = m->job;
  sp_scattered_block block = {
      .at = m->pointers[OF_B],
      .depth_offsets = offsets_for(&m->scratch->b_depth, &job->depth, OF_B, depth),
      .column_offsets = offsets_for(&m->scratch->b_columns, &job->columns, OF_B, columns),
      .depth = depth.count,
      .columns = columns.count,
      .element_bytes = job->bytes};
  pack_panels(m->scratch->b_block, panel_stride(depth.count), &block);
  t->b = m->scratch->b_block;
  t->b_step = PANEL_BYTES;
  t->b_panel = panel_stride(depth.count);
}

static void widen_b(const multiplier *m, tile *t, interval columns, interval depth) {
  const sp_narrow_format *format = &m->job->record->narrow;
  const i64 stride = narrow_panel_bytes(format, m->job->depth.count);
  widen_panels(format, m->scratch->b_block,
               m->pointers[OF_B] + columns.first / PANEL_WORDS * stride, stride,
               divide_up(columns.count, PANEL_WORDS), depth.first, depth.count);
  t->b = m->scratch->b_block;
  t->b_step = PANEL_BYTES;
  t->b_panel = panel_stride(depth.count);
}

// A tile reads whole vectors, so columns that do not fill a panel are never read in place.
static void find_b(const multiplier *m, tile *t, interval columns, interval depth) {
  const contraction *job = m->job;
  if (job->source == B_STAYS_NARROW) {
    t->b_panel = narrow_panel_bytes(&job->record->narrow, job->depth.count);
  } else if (job->source == B_IS_PACKED) {
    t->b_step = PANEL_BYTES;
    t->b_panel = panel_stride(job->packed_depth);
  } else if (job->source == B_IN_PLACE && columns.count * job->bytes % PANEL_BYTES == 0) {
    t->b_step = last_stride(&job->depth, OF_B);
    t->b_panel = PANEL_BYTES;
  } else {
    if (USES_NARROW_WEIGHTS && job->source == B_NEEDS_WIDENING) widen_b(m, t, columns, depth);
    if (job->source != B_NEEDS_WIDENING) pack_b(m, t, columns, depth);
    return;
  }
  t->b = moved(m->pointers[OF_B],
               columns.first * job->bytes / PANEL_BYTES * t->b_panel + depth.first * t->b_step);
}

// Each run of contiguous rows starts a strip of its own.
static void copy_a(const multiplier *m, tile *t, i64 rows) {
  contraction_scratch *s = m->scratch;
  const i64 bytes = m->job->bytes;
  for (i64 done = 0, at = 0, run; done < rows; done += run, t->a_rows += run) {
    run = m->job->rows.rank == 1 ? rows : contiguous_run(t->a_rows, rows - done, bytes);
    if (bytes == 4) pack_strips(s->a_copy + at, t, run, 4);
    if (bytes == 8) pack_strips(s->a_copy + at, t, run, 8);
    for (i64 top = 0; top < run; top += TILE_ROWS, at += STRIP_BYTES)
      list_evenly(s->copy_rows + done + top, at, bytes, TILE_ROWS);
  }
  t->a = s->a_copy;
  t->a_rows = s->copy_rows;
  t->a_depth = s->copy_depth;
  t->a_layout = A_IN_STRIPS;
}

static void run_epilogue(const multiplier *m, const char *block, interval rows, interval columns) {
  open_kernel *k = m->epilogue;
  const i64 top = m->matrix * m->job->rows.count + rows.first;
  const int outer = k->record->outer_loops;
  k->pointers[m->job->record->block_pointer] =
      moved(block, -((m->rows_before + top) * EPILOGUE_STRIDE + columns.first) * m->job->bytes);
  flat_range ranges[] = {{0, outer, top, top + rows.count},
                         {outer, k->rank, columns.first, columns.first + columns.count}};
  run_ranges(k, ranges, 2);
}

// The weights that were split off so that no pair of products overflows.
static void add_residuals(const multiplier *m, const tile *t, i64 rows, interval columns,
                          interval depth) {
  const char *const b = m->pointers[OF_B];
  const i64 *starts =
      (const i64 *)(b + divide_up(m->job->columns.count, PANEL_WORDS) * t->b_panel) +
      columns.first / PANEL_WORDS;
  for (i64 j = 0; j < columns.count; j += LANES) {
    const sp_residual *first = (const sp_residual *)(b + starts[j / PANEL_WORDS]),
                      *end = (const sp_residual *)(b + starts[j / PANEL_WORDS + 1]);
    while (first < end && first->quad < depth.first) first++;
    while (first < end && end[-1].quad >= depth.first + depth.count) end--;
    for (i64 i = 0, n = least(LANES, columns.count - j); first < end && i < rows; i++) {
      const char *const row = t->a + t->a_rows[i];
      vi32 sum = load_i32(t->c + t->c_rows[i], j, 1, n);
      for (const sp_residual *r = first; r < end; r++)
        sum = add_dots(0, (vi32)splat_from(TILE_QUADS, row + t->a_depth[r->quad - depth.first]),
                       load_i32(r->weights, j % PANEL_WORDS, 1, LANES), sum);
      store_i32(t->c + t->c_rows[i], j, 1, n, sum);
    }
  }
}

// Adds some terms of the depth to a block of C. `t` says where B is.
static void multiply_block(const multiplier *m, tile t, interval rows, interval columns,
                           interval depth) {
  const contraction *job = m->job;
  contraction_scratch *s = m->scratch;
  const int is_last = depth.first + depth.count == job->depth.count;
  const i64 *a_rows = offsets_for(&s->a_rows, &job->rows, OF_A, rows);
  const i64 *c_rows = m->epilogue ? s->block_rows : offsets_for(&s->c_rows, &job->rows, OF_C, rows);
  const i64 *a_depth = offsets_for(&s->a_depth, &job->depth, OF_A, depth);
  t.c = m->epilogue ? s->c_block : m->pointers[OF_C] + columns.first * job->bytes;
  t.depth = depth.count;
  t.a_layout = layout_of(&job->depth, OF_A);
  t.adds = job->adds || depth.first > 0;
  if (job->streams_a && rows.count > 1 && t.a_layout == A_IN_ROWS)
    t.a_ahead = (a_rows[1] - a_rows[0]) * ROWS_AHEAD;
  for (i64 top = 0, count; top < rows.count; top += count) {
    count = rows.count - top;
    if (count > BAND_ROWS) count = count < BAND_ROWS + FEW_TILE_ROWS ? BAND_ROWS / 2 : BAND_ROWS;
    t.a = m->pointers[OF_A];
    t.a_rows = a_rows + top;
    t.a_depth = a_depth;
    // Sums that are finished at once all use the same, warm, rows of the block.
    t.c_rows = c_rows + (m->epilogue && is_last && !depth.first ? 0 : top);
    if (job->copies_a) copy_a(m, &t, count);
    if (USES_NARROW_WEIGHTS && job->source == B_STAYS_NARROW) {
      multiply_narrow_band(&job->record->narrow, &t, depth.first, job->all_rows, count,
                           columns.count);
    } else {
      multiply_band(job->record->kind, t, count, columns.count * job->bytes);
    }
    if (job->record->kind == TILE_QUADS) add_residuals(m, &t, count, columns, depth);
    if (m->epilogue && is_last)
      run_epilogue(m, t.c + t.c_rows[0], (interval){rows.first + top, count}, columns);
  }
}

INLINE interval next_block(interval all, i64 done, i64 most) {
  return (interval){all.first + done, least(most, all.count - done)};
}

INLINE int takes_pairs(const contraction *job) {
  return job->all_rows <= LANES && job->depth.rank == 1 && job->depth.count % 2 == 0 &&
         last_stride(&job->depth, OF_A) == 4;
}

static void add_swapped_terms(const multiplier *m, interval rows, interval columns,
                              interval depth) {
  const contraction *job = m->job;
  contraction_scratch *s = m->scratch;
  const int in_pairs = takes_pairs(job);
  const i64 terms = in_pairs ? depth.count / 2 : depth.count;
  const i64 *b_columns = offsets_for(&s->b_columns, &job->columns, OF_B, columns);
  if (in_pairs) list_evenly(s->copy_depth, 4 * depth.first, 8, terms);
  const sp_scattered_block a = {
      .at = m->pointers[OF_A],
      .depth_offsets =
          in_pairs ? s->copy_depth : offsets_for(&s->a_depth, &job->depth, OF_A, depth),
      .column_offsets = offsets_for(&s->a_rows, &job->rows, OF_A, rows),
      .depth = terms,
      .columns = rows.count,
      .element_bytes = in_pairs ? 8 : 4};
  pack_panels(s->b_block, panel_stride(terms), &a);
  tile t = {
      .a = m->pointers[OF_B],
      .a_depth = in_pairs ? s->copy_depth : offsets_for(&s->b_depth, &job->depth, OF_B, depth),
      .depth = terms,
      .b = s->b_block,
      .b_step = PANEL_BYTES,
      .b_panel = panel_stride(terms),
      .c_rows = s->copy_rows,
      .adds = depth.first > 0,
      .a_layout = layout_of(&job->depth, OF_B)};
  for (i64 top = 0; top < columns.count; top += BAND_ROWS) {
    t.a_rows = b_columns + top;
    t.c = s->swapped_sums + top * SWAPPED_ROWS * 4;
    if (in_pairs) {
      multiply_pairs(t, least(BAND_ROWS, columns.count - top), rows.count);
    } else {
      multiply_band(TILE_F32, t, least(BAND_ROWS, columns.count - top), 4 * rows.count);
    }
  }
}

// The transposed product, for few rows: A is packed in place of the far larger B, and the sums are
// transposed back.
static void multiply_swapped(const multiplier *m, interval rows, interval columns) {
  const contraction *job = m->job;
  contraction_scratch *s = m->scratch;
  const interval depth = {0, job->depth.count};
  for (i64 k = 0; k < depth.count; k += job->block_depth)
    add_swapped_terms(m, rows, columns, next_block(depth, k, job->block_depth));
  transpose_words((word *)s->c_block, EPILOGUE_STRIDE, (word *)s->swapped_sums, SWAPPED_ROWS,
                  columns.count, takes_pairs(job) ? 2 * rows.count : rows.count, BOTH_ARE_NEAR);
  if (takes_pairs(job)) add_row_pairs(s->c_block, EPILOGUE_STRIDE, rows.count, columns.count);
  if (m->epilogue) {
    run_epilogue(m, s->c_block, rows, columns);
    return;
  }
  const i64 *c_rows = offsets_for(&s->c_rows, &job->rows, OF_C, rows);
  for (i64 i = 0; i < rows.count; i++)
    __builtin_memcpy(m->pointers[OF_C] + c_rows[i] + 4 * columns.first,
                     s->c_block + i * EPILOGUE_STRIDE * 4, 4 * (u64)columns.count);
}

// All of B fits a few vectors, so packing it and calling a tile would cost more than the product.
static void multiply_tiny(const multiplier *m, interval rows, interval columns) {
  const contraction *job = m->job;
  contraction_scratch *s = m->scratch;
  const interval depth = {0, job->depth.count};
  const i64 *a_rows = offsets_for(&s->a_rows, &job->rows, OF_A, rows);
  const i64 *c_rows = m->epilogue ? s->block_rows : offsets_for(&s->c_rows, &job->rows, OF_C, rows);
  const i64 *a_depth = offsets_for(&s->a_depth, &job->depth, OF_A, depth);
  const i64 *b_depth = offsets_for(&s->b_depth, &job->depth, OF_B, depth);
  const i64 stride = last_stride(&job->columns, OF_B) / 4, n = columns.count;
  char *const c = m->epilogue ? s->c_block : m->pointers[OF_C];
  vf32 terms[TINY_SIDE];
  for (i64 k = 0; k < depth.count; k++)
    terms[k] = load_f32(m->pointers[OF_B] + b_depth[k], 0, stride, n);
  for (i64 i = 0; i < rows.count; i++) {
    const char *const a = m->pointers[OF_A] + a_rows[i];
    vf32 sum = {0};
    for (i64 k = 0; k < depth.count; k++)
      sum = FMA_F32(splat_from(TILE_F32, a + a_depth[k]), terms[k], sum);
    store_f32(c + c_rows[i], 0, 1, n, sum);
  }
  if (m->epilogue) run_epilogue(m, c, rows, columns);
}

static void multiply_matrix(const multiplier *m, interval all_rows, interval all_columns) {
  const contraction *job = m->job;
  if (job->source == B_IS_TINY) {
    if (all_columns.count) multiply_tiny(m, all_rows, all_columns);
    return;
  }
  if (job->source == B_SWAPS_WITH_A) {
    for (i64 j = 0; all_rows.count && j < all_columns.count; j += EPILOGUE_COLUMNS)
      multiply_swapped(m, all_rows, next_block(all_columns, j, EPILOGUE_COLUMNS));
    return;
  }
  const interval all_depth = {0, job->depth.count};
  const i64 panel = PANEL_BYTES / job->bytes;
  const i64 block_rows =
      all_rows.count <= job->block_rows
          ? job->block_rows
          : round_up(divide_up(all_rows.count, divide_up(all_rows.count, job->block_rows)),
                     TILE_ROWS);
  for (i64 i = 0; i < all_rows.count; i += block_rows) {
    for (i64 j = 0; j < all_columns.count;) {
      interval columns = next_block(all_columns, j, job->block_columns);
      if (job->source == B_IN_PLACE && columns.count > panel) columns.count &= -panel;
      for (i64 k = 0; k == 0 || k < all_depth.count; k += job->block_depth) {
        interval depth = next_block(all_depth, k, job->block_depth);
        tile t = {0};
        find_b(m, &t, columns, depth);
        multiply_block(m, t, next_block(all_rows, i, block_rows), columns, depth);
      }
      j += columns.count;
    }
  }
}

INLINE interval piece_of(interval all, i64 unit, int piece, int pieces) {
  if (pieces == 1) return all;
  i64 units = divide_up(all.count, unit), done = share_start(units, piece, pieces) * unit;
  return next_block(all, done, share_start(units, piece + 1, pieces) * unit - done);
}

INLINE interval part_of(i64 count, i64 unit, int part, int parts) {
  return piece_of((interval){0, count}, unit, part, parts);
}

static void prepare_scratch(const contraction *job, contraction_scratch *s, int has_epilogue) {
  s->a_rows.count = s->c_rows.count = s->a_depth.count = s->b_depth.count = s->b_columns.count = -1;
  s->a_rows.first = s->c_rows.first = s->a_depth.first = s->b_depth.first = s->b_columns.first = -1;
  if (has_epilogue)
    list_evenly(s->block_rows, 0, EPILOGUE_STRIDE * job->bytes, least(job->rows.count, BLOCK_ROWS));
  if (job->source == B_SWAPS_WITH_A) list_evenly(s->copy_rows, 0, SWAPPED_ROWS * 4L, BAND_ROWS);
  if (job->copies_a) list_evenly(s->copy_depth, 0, TILE_ROWS * job->bytes, job->block_depth);
}

static open_kernel *open_epilogue(open_kernel *k, const sp_worker *w,
                                  const sp_contraction_launch *record) {
  if (record->epilogue == NOT_PRESENT) return 0;
  open_loops(k, w, (const sp_kernel_launch *)(w->words + record->epilogue));
  open_arguments(k);
  return k;
}

static i64 count_rows_before(const open_kernel *k) {
  const sp_plan_loop *loops = RECORDS(k->worker, sp_plan_loop, k->record->loops);
  i64 rows = 0;
  for (int loop = 0; loop < k->record->outer_loops; loop++)
    rows = rows * k->worker->slots[loops[loop].extent] + k->start[loop];
  return rows;
}

static void multiply_share(const sp_worker *w, const void *data, int share, int shares) {
  const contraction *job = data;
  const int pieces = job->row_pieces * job->column_pieces;
  const int parts = job->row_parts * job->column_parts * pieces;
  open_kernel epilogue;
  multiplier m = {.job = job,
                  .scratch = (contraction_scratch *)pointer_at(w, job->record->scratch)};
  m.epilogue = open_epilogue(&epilogue, w, job->record);
  if (m.epilogue) m.rows_before = count_rows_before(m.epilogue);
  prepare_scratch(job, m.scratch, m.epilogue != 0);
  const i64 tasks = job->batch.count * parts, end = share_start(tasks, share + 1, shares);
  for (i64 task = share_start(tasks, share, shares); task < end; task++) {
    m.matrix = parts > 1 ? task / parts : task;
    for (int x = 0; x < 3; x++)
      m.pointers[x] = moved(job->pointers[x], offset_of(&job->batch, x, m.matrix));
    interval rows = {0, job->rows.count}, columns = {0, job->columns.count};
    if (parts > 1) {
      const int part = (int)(task % parts) / pieces, piece = (int)(task % parts) % pieces;
      rows = piece_of(rows, TILE_ROWS, part / job->column_parts, job->row_parts);
      rows = piece_of(rows, BAND_ROWS, piece / job->column_pieces, job->row_pieces);
      columns = piece_of(columns, MOST_LANES, part % job->column_parts, job->column_parts);
      columns = piece_of(columns, COLUMN_UNIT, piece % job->column_pieces, job->column_pieces);
    }
    multiply_matrix(&m, rows, columns);
  }
}

static void multiply(const sp_worker *w, const sp_contraction_launch *record, int adds,
                     int only_clears) {
  contraction job;
  read_contraction(w, record, &job);
  job.adds = adds;
  if (only_clears) job.depth.count = 0;
  if (!job.batch.count || !job.rows.count || !job.columns.count) return;
  // Reading B costs about as much as a few rows do.
  double operations = (double)job.batch.count * (double)(job.rows.count + 4) *
                      (double)divide_up(job.columns.count * job.bytes, VECTOR_BYTES) *
                      (double)(job.depth.count + 8) / 2;
  const int parts =
      count_parts(w, operations, job.batch.count * job.rows.count * job.columns.count);
  const i64 wanted = (i64)parts * count_pieces(operations, parts) *
                     (parts > 1 && operations / parts > LONG_PART ? 4 : 1);
  job.source = choose_source(&job);
  use_whole_b_if_planned(w, &job);
  choose_blocks(&job);
  choose_parts(&job, parts);
  i64 tasks = job.batch.count * job.row_parts * job.column_parts;
  job.row_pieces = job.column_pieces = 1;
  if (wanted > tasks) choose_pieces(&job, wanted / tasks);
  tasks *= (i64)job.row_pieces * job.column_pieces;
  share_out(w, (int)least(wanted, tasks), multiply_share, &job);
}

INLINE int runs_along(const sp_worker *w, sp_span span, int axis) {
  for (int i = 0; i < span.count; i++) {
    if (RECORDS(w, sp_plan_axis, span)[i].loop.cut_axis == axis) return 1;
  }
  return 0;
}

// Inside a chain, a depth that runs over the chain's rows is summed tile after tile. The first tile
// sets the result, or clears it if it reaches only the keys that it can see.
static void run_contraction(const sp_worker *w, const void *data) {
  const sp_contraction_launch *record = data;
  const int keys = w->chain ? w->chain->axes.count : 0;
  int is_summed = 0, adds = 0;
  for (int axis = 0; axis < keys; axis++) {
    if (!runs_along(w, record->depth, axis)) continue;
    is_summed = 1;
    adds |= w->tile_first[axis] > 0;
  }
  if (is_summed && !adds && w->tile_last[keys] - w->tile_first[keys] < w->slots[w->chain->keys]) {
    i64 first[MOST_LOOPS], last[MOST_LOOPS];
    const sp_worker all_keys = with_all_keys(w, first, last);
    multiply(&all_keys, record, 0, 1);
    adds = 1;
  }
  multiply(w, record, adds, 0);
}
