// How a contraction is cut up: into parts for the workers, and those into blocks that stay in the
// caches. Where the depth is cut depends on the sizes alone, so the count of workers changes no
// bit.
#pragma once

#include "lower/runtime/routines/axes.h"
#include "lower/runtime/routines/band.h"
#include "lower/runtime/routines/narrow_tile.h"
#include "lower/runtime/routines/packing.h"

enum {
  COLUMN_UNIT = 64,  // Whole tiles, of any target.
  BLOCK_ROWS = 384,  // Rows whose sums wait in scratch for an epilogue.
  MOST_DEPTH = 1024,
  MOST_COLUMNS = 2048,
  B_BLOCK_BYTES = 256 << 10,
  FEW_TILE_ROWS = 2 * TILE_ROWS,  // With no more rows, packing B costs as much as using it.
  SWAPPED_ROWS = 48,      // With no more rows, transposing A and C costs less than transposing B.
  COPY_COST = 3,          // Of an element, where reading it in place costs 1.
  LEAST_COPIED_RUN = 24,  // Of A's rows, if they are not all contiguous.
  LONG_PART = 2500000,  // Of vector operations. It gets finer pieces, so that no worker waits long.
  CACHED_B_BYTES = 5 << 20,
  STREAMED_ROWS = 1024,  // With so many and a small B, it is A that a product waits for.
  ROWS_AHEAD = 32,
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
  i64 bytes;     // Of an element.
  i64 all_rows;  // Even those that other steps of a cascade do. The method follows from these.
  b_source source;
  i64 packed_depth;  // Of the panels, if B is packed.
  int copies_a, streams_a, adds;
  i64 block_rows, block_columns, block_depth;
  int row_parts, column_parts;    // Of one matrix, when the batch is too small to share.
  int row_pieces, column_pieces;  // Of a part.
} contraction;

static void read_contraction(const sp_worker *w, const sp_contraction_launch *record,
                             contraction *job) {
  job->record = record;
  job->bytes = record->kind == TILE_F64 ? 8 : 4;
  const i64 bytes[] = {record->kind >= TILE_QUADS ? 1 : job->bytes, job->bytes, job->bytes};
  for (int x = 0; x < 3; x++) job->pointers[x] = pointer_at(w, record->pointers[x]);
  read_axes(w, record->batch, bytes, &job->batch, job->pointers);
  read_axes(w, record->rows, bytes, &job->rows, job->pointers);
  read_axes(w, record->columns, bytes, &job->columns, job->pointers);
  read_axes(w, record->depth, bytes, &job->depth, job->pointers);
  job->packed_depth = job->depth.count;
  job->all_rows = w->chain ? job->rows.count : 1;
  for (int axis = 0; !w->chain && axis < record->rows.count; axis++)
    job->all_rows *= w->slots[RECORDS(w, sp_plan_axis, record->rows)[axis].loop.extent];
}

static int is_tiny(const contraction *job) {
  return job->record->kind == TILE_F32 && !job->adds && job->columns.rank == 1 &&
         job->columns.count <= LANES && job->all_rows <= TINY_SIDE && job->depth.count <= TINY_SIDE;
}

// The order of B's terms in memory would make its packing a transposition.
static int swapping_pays(const contraction *job) {
  const i64 rows = job->all_rows;
  return job->record->kind == TILE_F32 && !job->adds && rows > FLAT_ROWS && rows <= SWAPPED_ROWS &&
         2 * rows <= least(job->depth.count, job->columns.count) &&
         last_stride(&job->depth, OF_B) == job->bytes &&
         last_stride(&job->columns, OF_B) != job->bytes;
}

static b_source choose_source(const contraction *job) {
  if (job->record->form == B_NARROW) {
    const int has_few_rows = job->all_rows <= FEW_TILE_ROWS;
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
  if (greatest(step, -step) <= NEAR_BYTES)
    return job->all_rows <= BAND_ROWS ? B_IN_PLACE : B_NEEDS_PACKING;
  // Rows that all fall in a few sets of the cache are lost before the next strip reads them.
  const i64 few = step % ALIASING_BYTES ? 2 * FEW_TILE_ROWS : FEW_TILE_ROWS;
  return job->all_rows <= few ? B_IN_PLACE : B_NEEDS_PACKING;
}

// Terms of A that lie far apart would each cost a cache line and a page, for every tile.
static int copying_a_pays(const contraction *job) {
  if (job->record->kind >= TILE_QUADS || job->source == B_STAYS_NARROW ||
      job->source == B_SWAPS_WITH_A ||
      (job->rows.rank > 1 && last_extent(&job->rows) < LEAST_COPIED_RUN) ||
      last_stride(&job->rows, OF_A) != job->bytes || job->all_rows <= TILE_ROWS)
    return 0;
  const i64 step = last_stride(&job->depth, OF_A),
            width = divide_up(job->columns.count * job->bytes, TILE_BYTES);
  return width > (step > 2L * NEAR_BYTES ? 2 : step > NEAR_BYTES ? 4 : 8);
}

static void choose_blocks(contraction *job) {
  const int has_epilogue = job->record->epilogue != NOT_PRESENT;
  const i64 depth = job->depth.count, words = job->bytes / 4;
  job->copies_a = copying_a_pays(job);
  job->streams_a = !job->copies_a && job->source == B_IS_PACKED && job->all_rows >= STREAMED_ROWS &&
                   depth * job->columns.count * job->bytes <= B_BLOCK_BYTES;
  const int b_streams =
      job->source == B_IS_PACKED || job->source == B_STAYS_NARROW || job->source == B_SWAPS_WITH_A;
  i64 most = (job->copies_a ? STRIP_WORDS_DEEP : b_streams ? MOST_DEPTH : MOST_DEPTH / 2) / words;
  if (job->source == B_IN_PLACE && last_stride(&job->depth, OF_B) > NEAR_BYTES) most = THIN_DEPTH;
  job->block_depth =
      depth <= most ? greatest(depth, 1) : round_up(divide_up(depth, divide_up(depth, most)), 16);
  // A wider block reads or copies A less often, which is worth a B that leaves the second cache.
  const int is_wide = job->copies_a || (!b_streams && job->rows.count > BLOCK_ROWS);
  const i64 columns = (is_wide ? 2 : 1) * (i64)B_BLOCK_BYTES / (job->block_depth * job->bytes);
  job->block_columns = least(greatest(columns & -COLUMN_UNIT, COLUMN_UNIT),
                             has_epilogue ? EPILOGUE_COLUMNS : MOST_COLUMNS);
  job->block_rows = has_epilogue ? BLOCK_ROWS / words : MOST_COLUMNS - MOST_COLUMNS % TILE_ROWS;
  if (job->source == B_IS_PACKED) job->block_rows = BLOCK_ROWS / 2;
}

INLINE int copies_b(const contraction *job) {
  return job->source == B_NEEDS_PACKING || job->source == B_NEEDS_WIDENING;
}

// Of the grids of `shares` parts, takes the one whose parts read least.
static void choose_parts(contraction *job, int shares) {
  job->row_parts = job->column_parts = 1;
  if (job->batch.count >= 4 * (i64)shares || job->batch.count % shares == 0) return;
  i64 least_read = __INT64_MAX__;
  // With few terms, writing C is most of the work, and whole rows are written fastest.
  const int keeps_rows =
      job->depth.count <= THIN_DEPTH && job->rows.count >= (i64)BAND_ROWS * shares;
  for (int across = 1; across <= (keeps_rows ? 1 : shares); across++) {
    if (shares % across) continue;
    i64 rows = round_up(divide_up(job->rows.count, shares / across), TILE_ROWS);
    i64 columns = round_up(divide_up(job->columns.count, across), MOST_LANES);
    // Narrow tiles are slow, and so is a part with no work.
    if (across > 1) columns = greatest(columns, TILE_BYTES / job->bytes);
    const i64 read =
        rows * (job->copies_a ? COPY_COST : 1) + columns * (copies_b(job) ? COPY_COST : 1);
    if (read >= least_read) continue;
    least_read = read;
    job->row_parts = shares / across;
    job->column_parts = across;
  }
}

// A part is cut only where that copies no operand, and reads no large B, more often than its blocks
// do.
static void choose_pieces(contraction *job, i64 wanted) {
  const i64 rows = job->rows.count / job->row_parts,
            columns = job->columns.count / job->column_parts;
  const int is_large =
      (double)job->columns.count * (double)job->depth.count * (double)job->bytes > CACHED_B_BYTES;
  const i64 most_down =
      copies_b(job) || is_large ? divide_up(rows, job->block_rows) : rows / BAND_ROWS;
  const i64 most_across =
      job->copies_a ? divide_up(columns, job->block_columns) : columns / COLUMN_UNIT;
  job->row_pieces = (int)greatest(least(wanted, most_down), 1);
  job->column_pieces = (int)greatest(least(wanted / job->row_pieces, most_across), 1);
}
