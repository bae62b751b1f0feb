// Copies a block of a contraction's operand, of any layout, into the layout that a tile reads best.
#pragma once

#include "lower/runtime/routines/tile.h"
#include "lower/runtime/vector/transpose.h"
#include "lower/runtime/worker.h"

enum {
  BAND_ROWS = 48,  // Rows that sweep one tile's width of B while that is in the nearest cache.
  ROWS_AT_ONCE = 8,
};

// ---- A, in strips: the rows of one tile, term after term

// A strip has room for a vector to be stored at its last term.
enum { STRIP_WORDS_DEEP = 256, STRIP_BYTES = STRIP_WORDS_DEEP * TILE_ROWS * 4 + PANEL_BYTES };

typedef float eight_words __attribute__((vector_size(32), aligned(1), may_alias));

// A term is copied in whole vectors, and the next one overwrites the excess. The last strip must
// not read past the rows.
INLINE void pack_term(char *to, const char *from, i64 strips, i64 term_bytes) {
  UNROLLED_FOR (i64 strip = 0; strip < BAND_ROWS / TILE_ROWS; strip++) {
    if (strip + 1 < strips && term_bytes < 32) {
      *(eight_words *)(to + strip * STRIP_BYTES) =
          *(const eight_words *)(from + strip * term_bytes);
    } else if (strip < strips) {
      __builtin_memcpy(to + strip * STRIP_BYTES, from + strip * term_bytes, (u64)term_bytes);
    }
  }
}

// The rows are contiguous. Those that follow them are fetched meanwhile.
INLINE void pack_strips(char *to, const tile *t, i64 rows, i64 element_bytes) {
  const i64 term_bytes = TILE_ROWS * element_bytes, strips = rows / TILE_ROWS;
  const i64 depth = t->depth, *const offsets = t->a_depth;
  const char *const first = t->a + t->a_rows[0];
  for (i64 k = 0; strips && k < depth; k++) {
    UNROLLED_FOR (i64 line = 1; line <= BAND_ROWS * element_bytes / PANEL_BYTES; line++)
      __builtin_prefetch(moved(first, offsets[k] + rows * element_bytes + line * PANEL_BYTES - 1),
                         0, 2);
    if (rows == BAND_ROWS) {
      pack_term(to + k * term_bytes, first + offsets[k], BAND_ROWS / TILE_ROWS, term_bytes);
    } else {
      pack_term(to + k * term_bytes, first + offsets[k], strips, term_bytes);
    }
  }
  for (i64 k = 0, words = rows % TILE_ROWS * element_bytes / 4; words && k < depth; k++) {
    for (i64 i = 0; i < words; i += LANES)
      store_f32(to + strips * STRIP_BYTES + k * term_bytes, i, 1, LANES,
                load_f32(first + offsets[k] + strips * term_bytes, i, 1, least(LANES, words - i)));
  }
}

// ---- B, in panels

INLINE i64 contiguous_run(const i64 *offsets, i64 most, i64 element_bytes) {
  i64 run = 1;
  while (run < most && offsets[run] == offsets[0] + run * element_bytes) run++;
  return run;
}

INLINE void copy_line(char *to, const char *from) {
  UNROLLED_FOR (i64 j = 0; j < PANEL_WORDS; j += LANES)
    store_f32(to, j, 1, LANES, load_f32(from, j, 1, LANES));
}

// Whole panels whose columns are contiguous. A few rows at a time keeps both sides in order.
static void pack_rows(char *to, i64 stride, const sp_scattered_block *b, i64 column, i64 panels) {
  const char *const from = b->at + b->column_offsets[column];
  const i64 *const offsets = b->depth_offsets, depth = b->depth;
  for (i64 top = 0; top < (depth & -ROWS_AT_ONCE); top += ROWS_AT_ONCE) {
    const char *rows[ROWS_AT_ONCE];
    UNROLLED_FOR (i64 k = 0; k < ROWS_AT_ONCE; k++) rows[k] = from + offsets[top + k];
    for (i64 panel = 0; panel < panels; panel++) {
      UNROLLED_FOR (i64 k = 0; k < ROWS_AT_ONCE; k++)
        copy_line(to + panel * stride + (top + k) * PANEL_BYTES, rows[k] + panel * PANEL_BYTES);
    }
  }
  for (i64 k = depth & -ROWS_AT_ONCE; k < depth; k++) {
    for (i64 panel = 0; panel < panels; panel++)
      copy_line(to + panel * stride + k * PANEL_BYTES, from + offsets[k] + panel * PANEL_BYTES);
  }
}

INLINE void pack_square(word *to, const char *from, const i64 *offsets, i64 columns, i64 run) {
  vf32 x[LANES];
  UNROLLED_FOR (int j = 0; j < LANES; j++)
    x[j] = j < columns ? load_f32(from + offsets[j], 0, 1, run) : (vf32){0};
  transpose_vectors(x);
  UNROLLED_FOR (i64 k = 0; k < LANES; k++) {
    if (k < run) store_f32(to, k * PANEL_WORDS, 1, LANES, x[k]);
  }
}

OUTLINE void pack_ragged_square(word *to, const char *from, const i64 *offsets, i64 columns,
                                i64 run) {
  pack_square(to, from, offsets, columns, run);
}

// One panel of f32 whose depth has contiguous runs. The first is known to have `first_run` terms.
static void pack_by_transposing(word *to, const sp_scattered_block *b, i64 column, i64 width,
                                i64 first_run) {
  for (i64 k = 0, run; k < b->depth; k += run) {
    run = k + LANES <= first_run
              ? LANES
              : contiguous_run(b->depth_offsets + k, least(LANES, b->depth - k), 4);
    const char *from = b->at + b->depth_offsets[k];
    UNROLLED_FOR (i64 j = 0; j < PANEL_WORDS; j += LANES) {
      const i64 *offsets = b->column_offsets + column + j;
      if (run == LANES && j + LANES <= width) {
        pack_square(to + k * PANEL_WORDS + j, from, offsets, LANES, LANES);
      } else {
        pack_ragged_square(to + k * PANEL_WORDS + j, from, offsets, width - j, run);
      }
    }
  }
}

// One panel of 8-byte elements, an element at a time.
static void pack_wide_elements(char *to, const sp_scattered_block *b, i64 column, i64 width) {
  const i64 *const offsets = b->depth_offsets, depth = b->depth;
  if (8 * width < PANEL_BYTES) __builtin_memset(to, 0, (u64)depth * PANEL_BYTES);
  for (i64 j = 0; j < width; j++) {
    const char *const from = b->at + b->column_offsets[column + j];
    for (i64 k = 0; k < depth; k++)
      __builtin_memcpy(to + k * PANEL_BYTES + 8 * j, from + offsets[k], 8);
  }
}

// One panel of 4-byte elements, a run of evenly spaced columns at a time.
static void pack_by_runs(char *to, const sp_scattered_block *b, i64 column, i64 width) {
  const i64 *const offsets = b->column_offsets + column;
  if (width < PANEL_WORDS) __builtin_memset(to, 0, (u64)b->depth * PANEL_BYTES);
  for (i64 j = 0, run; j < width; j += run) {
    const i64 step = j + 1 < width ? offsets[j + 1] - offsets[j] : 4;
    run = contiguous_run(offsets + j, least(LANES, width - j), step);
    for (i64 k = 0; k < b->depth; k++) {
      store_f32(to, k * PANEL_WORDS + j, 1, run,
                load_f32(b->at + b->depth_offsets[k] + offsets[j], 0, step / 4, run));
    }
  }
}

// The panels are `stride` bytes apart. Zeros follow the last column.
static void pack_panels(char *to, i64 stride, const sp_scattered_block *b) {
  const i64 bytes = b->element_bytes, width = PANEL_BYTES / bytes;
  const i64 depth_run = bytes == 4 ? contiguous_run(b->depth_offsets, b->depth, 4) : 0;
  for (i64 j = 0, panels; b->depth && j < b->columns; j += panels * width) {
    i64 run = contiguous_run(b->column_offsets + j, b->columns - j, bytes);
    panels = greatest(run / width, 1);
    if (run >= width) {
      pack_rows(to, stride, b, j, panels);
    } else if (bytes == 8) {
      pack_wide_elements(to, b, j, least(width, b->columns - j));
    } else if (depth_run >= 3 && run < 4) {
      pack_by_transposing((word *)to, b, j, least(width, b->columns - j), depth_run);
    } else {
      pack_by_runs(to, b, j, least(width, b->columns - j));
    }
    to += panels * stride;
  }
}
