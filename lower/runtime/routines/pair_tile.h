// A register tile for at most one vector of columns. Each column has two lanes, for the even terms
// and the odd ones, so one load of A serves two terms and twice as many sums are under way.
#pragma once

#include "lower/runtime/routines/tile.h"

#define EACH_PAIR_TILE(f) EACH_HEIGHT(f, TILE_PAIRS, 1) EACH_HEIGHT(f, TILE_PAIRS, 2)
#define NAME_PAIR_TILE(kind, rows, vectors) \
  (USED_TILE_KINDS & 1 << TILE_F32 ? tile_##kind##_##rows##_##vectors : 0),

EACH_PAIR_TILE(DEFINE_TILE)
static tile_function *const pair_tiles[2 * TILE_ROWS] = {EACH_PAIR_TILE(NAME_PAIR_TILE)};

// The depth of `t` counts pairs, and so do the elements of its B and C.
static void multiply_pairs(tile t, i64 rows, i64 columns) {
  const i64 vectors = divide_up(2 * columns, LANES);
  t.last_words = 2 * columns - (vectors - 1) * LANES;
  for (; rows > 0; rows -= TILE_ROWS, t.a_rows += TILE_ROWS, t.c_rows += TILE_ROWS)
    pair_tiles[(vectors - 1) * TILE_ROWS + least(rows, TILE_ROWS) - 1](&t);
}

// Row i becomes the sum of rows 2 i and 2 i + 1.
static void add_row_pairs(char *block, i64 stride, i64 rows, i64 columns) {
  for (i64 i = 0; i < rows; i++) {
    for (i64 j = 0; j < columns; j += LANES) {
      const i64 n = least(LANES, columns - j), at = 2 * i * stride + j;
      store_f32(block, i * stride + j, 1, n,
                load_f32(block, at, 1, n) + load_f32(block, at + stride, 1, n));
    }
  }
}
