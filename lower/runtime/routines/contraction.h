// Cuts a contraction into blocks that stay in the caches, and those into register tiles. Where the
// depth is cut depends on the sizes alone, so the count of workers changes no bit.
#pragma once

#include "lower/runtime/routines/axes.h"
#include "lower/runtime/routines/band.h"
#include "lower/runtime/routines/boxes.h"
#include "lower/runtime/routines/narrow_tile.h"
#include "lower/runtime/routines/packing.h"

enum {
  COLUMN_UNIT = 64,  // Whole tiles, of any target.
  BAND_ROWS = 48,    // Rows that sweep one tile's width of B while that is in the nearest cache.
  BLOCK_ROWS = 384,  // Rows whose sums wait in scratch for an epilogue.
  MOST_DEPTH = 1024,
  MOST_COLUMNS = 2048,
  B_BLOCK_BYTES = 256 << 10,
  FEW_TILE_ROWS = 2 * TILE_ROWS,  // With no more rows, packing B costs as much as using it.
  SWAPPED_ROWS = 48,  // With no more rows, transposing A and C costs less than transposing B.
  TINY_SIDE = 8,
  ALIASING_BYTES = 2048,
  THIN_DEPTH = 32,  // Rows of B that are then read side by side.
};

typedef enum {
  B_IS_PACKED,
  B_IN_PLACE,
  B_NEEDS_PACKING,
  B_NEEDS_WIDENING,
  B_STAYS_NARROW,
  B_SWAPS_WITH_A,
  B_IS_TINY,
} b_source;

typedef struct {
  const sp_contraction_launch *record;
  flat_axes batch, rows, columns, depth;
  char *pointers[3];
  i64 bytes;  // Of an element.
  b_source source;
  int copies_a, adds;
  i64 block_rows, block_columns, block_depth;
  int row_parts, column_parts;    // Of one matrix, when the batch is too small to share.
  int row_pieces, column_pieces;  // Of a part.
} contraction;

// Offsets for positions `first` to `first + count`, which the next block may well need again.
typedef struct {
  i64 first, count;
  i64 offsets[MOST_COLUMNS];
} offset_table;

typedef struct {
  offset_table a_rows, c_rows, a_depth, b_depth, b_columns;
  i64 copy_rows[BAND_ROWS], copy_depth[MOST_DEPTH], block_rows[BLOCK_ROWS];
  _Alignas(64) char b_block[2 * B_BLOCK_BYTES];
  _Alignas(64) char a_copy[MOST_DEPTH * BAND_ROWS * 4];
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

static void pack_b(const multiplier *m, tile *t, interval columns, interval depth) {
  const contraction *job = m->job;
  sp_scattered_block block = {
      .at = m->pointers[OF_B],
      .depth_offsets = offsets_for(&m->scratch->b_depth, &job->depth, OF_B, depth),
      .column_offsets = offsets_for(&m->scratch->b_columns, &job->columns, OF_B, columns),
      .depth = depth.count,
      .columns = columns.count,
      .element_bytes = job->bytes};
  pack_panels(m->scratch->b_block, &block);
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
    t->b_panel = panel_stride(job->depth.count);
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

// Terms of A that lie far apart would each cost a cache line and a page, for every tile. The next
// band is fetched meanwhile.
static void copy_a(const multiplier *m, tile *t, i64 rows) {
  contraction_scratch *s = m->scratch;
  const i64 words = rows * m->job->bytes / 4, stride = BAND_ROWS * m->job->bytes;
  const char *from = t->a + t->a_rows[0];
  for (i64 k = 0; k < t->depth; k++) {
    for (i64 at = 0; at < stride; at += PANEL_BYTES)
      __builtin_prefetch(moved(from, t->a_depth[k] + words * 4 + at + PANEL_BYTES - 1), 0, 2);
    for (i64 i = 0; i < words; i += LANES) {
      store_f32(s->a_copy + k * stride, i, 1, LANES,
                load_f32(from + t->a_depth[k], i, 1, least(LANES, words - i)));
    }
  }
  t->a = s->a_copy;
  t->a_rows = s->copy_rows;
  t->a_depth = s->copy_depth;
}

static void run_epilogue(const multiplier *m, const char *block, interval rows, interval columns) {
  open_kernel *k = m->epilogue;
  const i64 top = m->matrix * m->job->rows.count + rows.first;
  const int outer = k->record->outer_loops;
  k->pointers[m->job->record->block_pointer] =
      moved(block, -(top * EPILOGUE_STRIDE + columns.first) * m->job->bytes);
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
  t.adds = job->adds || depth.first > 0;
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
      multiply_narrow_band(&job->record->narrow, &t, depth.first, job->rows.count, count,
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

// The transposed product, for few rows: A is packed in place of the far larger B, and the sums are
// transposed back.
static void multiply_swapped(const multiplier *m, interval rows, interval columns) {
  const contraction *job = m->job;
  contraction_scratch *s = m->scratch;
  const i64 *b_columns = offsets_for(&s->b_columns, &job->columns, OF_B, columns);
  for (i64 k = 0; k < job->depth.count; k += job->block_depth) {
    const interval depth = next_block((interval){0, job->depth.count}, k, job->block_depth);
    pack_panels(s->b_block, &(sp_scattered_block){
                                .at = m->pointers[OF_A],
                                .depth_offsets = offsets_for(&s->a_depth, &job->depth, OF_A, depth),
                                .column_offsets = offsets_for(&s->a_rows, &job->rows, OF_A, rows),
                                .depth = depth.count,
                                .columns = rows.count,
                                .element_bytes = 4});
    tile t = {.a = m->pointers[OF_B],
              .a_depth = offsets_for(&s->b_depth, &job->depth, OF_B, depth),
              .depth = depth.count,
              .b = s->b_block,
              .b_step = PANEL_BYTES,
              .b_panel = panel_stride(depth.count),
              .c_rows = s->copy_rows,
              .adds = k > 0};
    for (i64 top = 0; top < columns.count; top += BAND_ROWS) {
      t.a_rows = b_columns + top;
      t.c = s->a_copy + top * SWAPPED_ROWS * 4;
      multiply_band(TILE_F32, t, least(BAND_ROWS, columns.count - top), 4 * rows.count);
    }
  }
  transpose_words((word *)s->c_block, EPILOGUE_STRIDE, (word *)s->a_copy, SWAPPED_ROWS,
                  columns.count, rows.count);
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
  for (i64 i = 0; has_epilogue && i < least(job->rows.count, BLOCK_ROWS); i++)
    s->block_rows[i] = i * EPILOGUE_STRIDE * job->bytes;
  for (i64 i = 0; job->copies_a && i < BAND_ROWS; i++) s->copy_rows[i] = i * job->bytes;
  for (i64 i = 0; job->source == B_SWAPS_WITH_A && i < BAND_ROWS; i++)
    s->copy_rows[i] = i * SWAPPED_ROWS * 4;
  for (i64 k = 0; job->copies_a && k < job->block_depth; k++)
    s->copy_depth[k] = k * BAND_ROWS * job->bytes;
}

static open_kernel *open_epilogue(open_kernel *k, const sp_worker *w,
                                  const sp_contraction_launch *record) {
  if (record->epilogue == NOT_PRESENT) return 0;
  open_loops(k, w, (const sp_kernel_launch *)(w->words + record->epilogue));
  open_arguments(k);
  return k;
}

static void multiply_share(const sp_worker *w, const void *data, int share, int shares) {
  const contraction *job = data;
  const int pieces = job->row_pieces * job->column_pieces;
  const int parts = job->row_parts * job->column_parts * pieces;
  open_kernel epilogue;
  multiplier m = {.job = job,
                  .scratch = (contraction_scratch *)pointer_at(w, job->record->scratch)};
  m.epilogue = open_epilogue(&epilogue, w, job->record);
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
      rows = piece_of(rows, TILE_ROWS, piece / job->column_pieces, job->row_pieces);
      columns = piece_of(columns, MOST_LANES, part % job->column_parts, job->column_parts);
      columns = piece_of(columns, COLUMN_UNIT, piece % job->column_pieces, job->column_pieces);
    }
    multiply_matrix(&m, rows, columns);
  }
}

static int is_tiny(const contraction *job) {
  return job->record->kind == TILE_F32 && !job->adds && job->columns.rank == 1 &&
         job->columns.count <= LANES && job->rows.count <= TINY_SIDE &&
         job->depth.count <= TINY_SIDE;
}

// The order of B's terms in memory would make its packing a transposition.
static int swapping_pays(const contraction *job) {
  const i64 rows = job->rows.count;
  return job->record->kind == TILE_F32 && !job->adds && rows > FLAT_ROWS && rows <= SWAPPED_ROWS &&
         2 * rows <= least(job->depth.count, job->columns.count) &&
         last_stride(&job->depth, OF_B) == job->bytes &&
         last_stride(&job->columns, OF_B) != job->bytes;
}

static b_source choose_source(const contraction *job) {
  if (job->record->form == B_NARROW) {
    const int has_few_rows = job->rows.count <= FEW_TILE_ROWS;
    return has_few_rows && suits_a_narrow_tile(&job->record->narrow) ? B_STAYS_NARROW
                                                                     : B_NEEDS_WIDENING;
  }
  if (job->record->form != B_AS_IT_LIES) return B_IS_PACKED;
  if (is_tiny(job)) return B_IS_TINY;
  if (swapping_pays(job)) return B_SWAPS_WITH_A;
  if (job->columns.rank > 1 || job->depth.rank > 1 ||
      last_stride(&job->columns, OF_B) != job->bytes)
    return B_NEEDS_PACKING;
  i64 step = last_stride(&job->depth, OF_B);
  int is_near = greatest(step, -step) <= NEAR_BYTES;
  // Rows that all fall in a few sets of the cache are lost before the next strip reads them.
  const i64 few = step % ALIASING_BYTES ? 2 * FEW_TILE_ROWS : FEW_TILE_ROWS;
  return is_near || job->rows.count <= few ? B_IN_PLACE : B_NEEDS_PACKING;
}

static void choose_blocks(contraction *job) {
  const int has_epilogue = job->record->epilogue != NOT_PRESENT;
  const i64 depth = job->depth.count, words = job->bytes / 4;
  job->source = choose_source(job);
  job->copies_a = job->record->kind < TILE_QUADS && job->source != B_STAYS_NARROW &&
                  job->source != B_SWAPS_WITH_A && job->rows.rank == 1 &&
                  last_stride(&job->rows, OF_A) == job->bytes &&
                  last_stride(&job->depth, OF_A) > NEAR_BYTES && job->rows.count > TILE_ROWS &&
                  job->columns.count * job->bytes > 2L * TILE_BYTES;
  const int b_streams =
      job->source == B_IS_PACKED || job->source == B_STAYS_NARROW || job->source == B_SWAPS_WITH_A;
  i64 most = MOST_DEPTH / (b_streams ? 1 : job->copies_a ? 4 : 2) / words;
  if (job->source == B_IN_PLACE && last_stride(&job->depth, OF_B) > NEAR_BYTES) most = THIN_DEPTH;
  job->block_depth =
      depth <= most ? greatest(depth, 1) : round_up(divide_up(depth, divide_up(depth, most)), 16);
  i64 columns =
      (job->copies_a ? 3 * B_BLOCK_BYTES / 2 : B_BLOCK_BYTES) / (job->block_depth * job->bytes);
  job->block_columns = least(greatest(columns & -COLUMN_UNIT, COLUMN_UNIT),
                             has_epilogue ? EPILOGUE_COLUMNS : MOST_COLUMNS);
  job->block_rows = has_epilogue ? BLOCK_ROWS / words : MOST_COLUMNS - MOST_COLUMNS % TILE_ROWS;
  if (job->source == B_IS_PACKED) job->block_rows = BLOCK_ROWS / 2;
}

// Of the grids of `shares` parts, takes the one whose parts read least.
static void choose_parts(contraction *job, int shares) {
  job->row_parts = job->column_parts = 1;
  if (job->batch.count >= 4 * (i64)shares || job->batch.count % shares == 0) return;
  i64 least_read = __INT64_MAX__;
  for (int across = 1; across <= shares; across++) {
    if (shares % across) continue;
    i64 rows = round_up(divide_up(job->rows.count, shares / across), TILE_ROWS);
    i64 columns = round_up(divide_up(job->columns.count, across), MOST_LANES);
    // Narrow tiles are slow, and so is a part with no work.
    i64 read = rows + (across > 1 ? greatest(columns, TILE_BYTES / job->bytes) : columns);
    if (read >= least_read) continue;
    least_read = read;
    job->row_parts = shares / across;
    job->column_parts = across;
  }
}

// A part is cut only where that copies no operand more often than its blocks do.
static void choose_pieces(contraction *job, i64 wanted) {
  const int copies_b = job->source == B_NEEDS_PACKING || job->source == B_NEEDS_WIDENING;
  const i64 rows = job->rows.count / job->row_parts,
            columns = job->columns.count / job->column_parts;
  const i64 most_down = copies_b ? divide_up(rows, job->block_rows) : rows / (2L * BAND_ROWS);
  const i64 most_across =
      job->copies_a ? divide_up(columns, job->block_columns) : columns / COLUMN_UNIT;
  job->row_pieces = (int)greatest(least(wanted, most_down), 1);
  job->column_pieces = (int)greatest(least(wanted / job->row_pieces, most_across), 1);
}

static void multiply(const sp_worker *w, const sp_contraction_launch *record, int adds,
                     int only_clears) {
  contraction job;
  job.record = record;
  job.bytes = record->kind == TILE_F64 ? 8 : 4;
  job.adds = adds;
  const i64 bytes[] = {record->kind >= TILE_QUADS ? 1 : job.bytes, job.bytes, job.bytes};
  for (int x = 0; x < 3; x++) job.pointers[x] = pointer_at(w, record->pointers[x]);
  read_axes(w, record->batch, bytes, &job.batch, job.pointers);
  read_axes(w, record->rows, bytes, &job.rows, job.pointers);
  read_axes(w, record->columns, bytes, &job.columns, job.pointers);
  read_axes(w, record->depth, bytes, &job.depth, job.pointers);
  if (only_clears) job.depth.count = 0;
  if (!job.batch.count || !job.rows.count || !job.columns.count) return;
  // Reading B costs about as much as a few rows do.
  double operations = (double)job.batch.count * (double)(job.rows.count + 4) *
                      (double)divide_up(job.columns.count * job.bytes, VECTOR_BYTES) *
                      (double)(job.depth.count + 8) / 2;
  const int parts =
      count_parts(w, operations, job.batch.count * job.rows.count * job.columns.count);
  const i64 wanted = (i64)parts * count_pieces(operations, parts);
  choose_blocks(&job);
  choose_parts(&job, parts);
  i64 tasks = job.batch.count * job.row_parts * job.column_parts;
  job.row_pieces = job.column_pieces = 1;
  if (wanted > tasks) choose_pieces(&job, wanted / tasks);
  tasks *= (i64)job.row_pieces * job.column_pieces;
  share_out(w, (int)least(wanted, tasks), multiply_share, &job);
}

INLINE int runs_along(const sp_worker *w, sp_span span, int chain_axis) {
  for (int i = 0; i < span.count; i++) {
    if (RECORDS(w, sp_plan_axis, span)[i].loop.chain_axis == chain_axis) return 1;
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
    for (int axis = 0; axis < keys; axis++)
      first[axis] = w->tile_first[axis], last[axis] = w->tile_last[axis];
    first[keys] = 0;
    last[keys] = w->slots[w->chain->keys];
    sp_worker all_keys = *w;
    all_keys.tile_first = first;
    all_keys.tile_last = last;
    multiply(&all_keys, record, 0, 1);
    adds = 1;
  }
  multiply(w, record, adds, 0);
}
