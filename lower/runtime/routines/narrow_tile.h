// A tile for a few rows against narrow weights, which it widens in registers. Each block's sum is
// scaled once, and not each of its weights.
#pragma once

#include "lower/runtime/routines/tile.h"
#include "lower/runtime/routines/widening.h"

enum { NARROW_SUMS = 4, PANEL_VECTORS = PANEL_WORDS / LANES };

INLINE int suits_a_narrow_tile(const sp_narrow_format *format) {
  return format->rounding == NOT_PRESENT && format->block % 8 == 0 &&
         (!format->has_zero || format->type >= NARROW_I8);
}

// Some rows by one panel.
typedef struct {
  const sp_narrow_format *format;
  const char *a[NARROW_SUMS], *block;
  const i64 *a_depth;
  i64 first, depth;  // `first` counts from the start of `block`.
  vf32 totals[NARROW_SUMS][PANEL_VECTORS];
} narrow_tile;

#define EACH_PART UNROLLED_FOR (i64 j = 0; j < PANEL_VECTORS; j++)

// With fewer rows, each has several sums that take the terms in turn, which hides the FMA's
// latency.
INLINE void add_narrow_block(i32 type, int has_zero, int rows, narrow_tile *t, const char *block,
                             const i64 *offsets, i64 first, i64 end) {
  enum { FETCH_AHEAD = 1536 };
  const char *const terms = block + narrow_header_bytes(t->format);
  const int ways = NARROW_SUMS / rows;
  vf32 sums[NARROW_SUMS][PANEL_VECTORS] = {{{0}}};
  prefetch(block, FETCH_AHEAD);
  for (i64 k = first; k < end; k += 8, offsets += 8) {
    for (i64 line = 0; line < narrow_term_bytes(type) / 8; line++)
      prefetch(terms, FETCH_AHEAD + k * narrow_term_bytes(type) + line * PANEL_BYTES);
    UNROLLED_FOR (int term = 0; term < 8; term++) {
      EACH_PART {
        vf32 x = narrow_terms(type, terms, k + term, term, j * LANES);
        if (has_zero) x -= load_f32(terms - PANEL_BYTES, j * LANES, 1, LANES);
        EACH_ROW {
          vf32 *sum = &sums[i * ways + term % ways][j];
          *sum = FMA_F32(splat_from(TILE_F32, t->a[i] + offsets[term]), x, *sum);
        }
      }
    }
  }
  EACH_PART EACH_ROW {
    vf32 sum = sums[i * ways][j];
    if (ways > 1) sum += sums[i * ways + 1][j];
    if (ways > 2) sum += sums[2][j] + sums[3][j];
    const vf32 scale = t->format->has_scale ? load_f32(block, j * LANES, 1, LANES) : splat_f32(1);
    t->totals[i][j] = FMA_F32(sum, scale, t->totals[i][j]);
  }
}

INLINE void add_narrow_blocks(i32 type, int has_zero, int rows, narrow_tile *t) {
  const i64 block_bytes = narrow_block_bytes(t->format), block = t->format->block;
  const char *at = t->block;
  for (i64 done = 0, k = t->first; done < t->depth; done += block - k, k = 0, at += block_bytes) {
    add_narrow_block(type, has_zero, rows, t, at, t->a_depth + done, k,
                     least(block, k + t->depth - done));
  }
}

INLINE void add_narrow_rows(int rows, narrow_tile *t) {
  const i32 type = t->format->type, has_zero = t->format->has_zero;
  if (type == NARROW_F16) add_narrow_blocks(NARROW_F16, 0, rows, t);
  if (type == NARROW_BF16) add_narrow_blocks(NARROW_BF16, 0, rows, t);
  if (type == NARROW_I8 && !has_zero) add_narrow_blocks(NARROW_I8, 0, rows, t);
  if (type == NARROW_I8 && has_zero) add_narrow_blocks(NARROW_I8, 1, rows, t);
  if (type == NARROW_I4 && !has_zero) add_narrow_blocks(NARROW_I4, 0, rows, t);
  if (type == NARROW_I4 && has_zero) add_narrow_blocks(NARROW_I4, 1, rows, t);
}

OUTLINE void add_one_narrow_row(narrow_tile *t) { add_narrow_rows(1, t); }
OUTLINE void add_two_narrow_rows(narrow_tile *t) { add_narrow_rows(2, t); }
OUTLINE void add_four_narrow_rows(narrow_tile *t) { add_narrow_rows(4, t); }

static void store_narrow_row(const tile *t, i64 row, i64 left, i64 end, const vf32 *totals) {
  char *const c = t->c + t->c_rows[row];
  for (i64 j = left; j < least(left + PANEL_WORDS, end); j += LANES, totals++) {
    const i64 n = least(LANES, end - j);
    store_f32(c, j, 1, n, t->adds ? *totals + load_f32(c, j, 1, n) : *totals);
  }
}

// `t->b` is the start of the first panel, and `first` the first term. The order of a sum depends
// on `all_rows`, the count in the whole matrix, and so not on how threads share them.
static void multiply_narrow_band(const sp_narrow_format *format, const tile *t, i64 first,
                                 i64 all_rows, i64 rows, i64 columns) {
  const i64 skipped = (i32)first / format->block;
  narrow_tile n = {.format = format,
                   .block = t->b + skipped * narrow_block_bytes(format),
                   .a_depth = t->a_depth,
                   .first = first - skipped * format->block,
                   .depth = t->depth};
  for (i64 left = 0; left < columns; left += PANEL_WORDS, n.block += t->b_panel) {
    for (i64 top = 0; top < rows; top += NARROW_SUMS) {
      for (i64 i = 0; i < NARROW_SUMS; i++) {
        n.a[i] = t->a + t->a_rows[least(top + i, rows - 1)];
        EACH_PART n.totals[i][j] = (vf32){0};
      }
      if (all_rows == 1) add_one_narrow_row(&n);
      if (all_rows == 2) add_two_narrow_rows(&n);
      if (all_rows > 2) add_four_narrow_rows(&n);
      for (i64 i = top; i < least(top + NARROW_SUMS, rows); i++)
        store_narrow_row(t, i, left, columns, n.totals[i - top]);
    }
  }
}
