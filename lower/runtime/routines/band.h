// Covers a band of a contraction's rows with register tiles.
#pragma once

#include "lower/runtime/routines/dense_tile.h"

enum {
  NEAR_BYTES = 512,  // Rows of B this close are nearly as good as packed.
  SHALLOW_DEPTH = 64,
};

// Returns how many bytes of the columns it did, and moves `t` past them.
INLINE i64 multiply_flat(i32 kind, tile *t, i64 rows, i64 bytes) {
  enum { FETCH_AHEAD = 256 };  // Until a vector is a whole line, the CPU keeps up with a panel.
  const i64 width = (i64)FLAT_VECTORS(rows) * VECTOR_BYTES, whole = bytes & -width;
  t->last_words = LANES;
  t->b_ahead = t->b_step == PANEL_BYTES && LANES < PANEL_WORDS ? 0 : FETCH_AHEAD;
  for (i64 at = 0; at < whole; at += width, t->c += width, t->b += width / PANEL_BYTES * t->b_panel)
    flat_tiles[kind][rows - 1](t);
  return whole;
}

// With few terms, a call for each tile would cost as much as its sums. Each strip of rows then
// sweeps the columns in one call, which also writes C in order. Returns as multiply_flat does.
INLINE i64 multiply_shallow(i32 kind, tile *t, i64 rows, i64 bytes) {
  const i64 whole = bytes & -(i64)greatest(TILE_BYTES, PANEL_BYTES),
            strips = divide_up(rows, TILE_ROWS);
  if (t->depth > SHALLOW_DEPTH || !whole || greatest(t->b_step, -t->b_step) > NEAR_BYTES) return 0;
  tile strip = *t;
  strip.last_words = LANES;
  strip.more_bytes = whole - TILE_BYTES;
  strip.b_ahead = 0;
  for (i64 left = strips; left > 0; left--) {
    const i64 height = (i32)(rows + left - 1) / (i32)left;
    tile_for(kind, &strip, height, TILE_VECTORS)(&strip);
    strip.a_rows += height;
    strip.c_rows += height;
    rows -= height;
  }
  t->c += whole;
  return whole;
}

// A band's rows are shared evenly among the fewest tiles, since a low tile is slow.
typedef struct {
  i64 count, low, tall;  // The first `tall` have one row more than `low`.
} strip_heights;

// Does one tile's width, and fetches the panels that are `following` bytes on. Enough tiles each
// fetch a part of those, which disturbs their own loads least. Of a few, the first fetch one each.
INLINE void multiply_strips(i32 kind, tile *t, strip_heights strips, i64 vectors, i64 following) {
  enum { ENOUGH_TO_SPREAD = 6 };
  const int spreads = following && strips.count >= ENOUGH_TO_SPREAD &&
                      dense_tile_for(kind, t, FETCH_PART, strips.low, vectors);
  for (i64 strip = 0; strip < strips.count; strip++) {
    const i64 height = strips.low + (strip < strips.tall);
    if (spreads) {
      t->b_ahead = following + strip * (t->depth / DENSE_TERMS) * PANEL_BYTES;
      dense_tile_for(kind, t, FETCH_PART, height, vectors)(t);
    } else {
      t->b_ahead = following && strip < TILE_PANELS ? following + strip * t->b_panel : 0;
      tile_for(kind, t, height, vectors)(t);
    }
    t->a_rows += height;
    t->c_rows += height;
  }
}

// If `t.a_ahead` is set, the first tiles fetch A, and B is taken to be in the cache.
static void multiply_band(i32 kind, tile t, i64 rows, i64 bytes) {
  const int fetches_b = !t.a_ahead;
  const i64 *const a_rows = t.a_rows, *const c_rows = t.c_rows;
  const char *const b = t.b;
  const i64 count = divide_up(rows, TILE_ROWS), low = (i32)rows / (i32)count;
  const strip_heights strips = {count, low, rows - low * count};
  i64 at = rows <= FLAT_ROWS ? multiply_flat(kind, &t, rows, bytes)
                             : multiply_shallow(kind, &t, rows, bytes);
  for (; at < bytes; at += TILE_BYTES, t.c += TILE_BYTES) {
    const i64 width = least(TILE_BYTES, bytes - at), vectors = divide_up(width, VECTOR_BYTES);
    t.b = b + at / PANEL_BYTES * t.b_panel + at % PANEL_BYTES;
    t.last_words = (width - (vectors - 1) * VECTOR_BYTES) / 4;
    t.a_rows = a_rows;
    t.c_rows = c_rows;
    const int jumps = t.b_next && at + TILE_BYTES >= bytes;
    const i64 following = jumps ? t.b_next - (t.b - b) : TILE_PANELS * t.b_panel;
    if (at) t.a_ahead = 0;
    multiply_strips(kind, &t, strips, vectors, fetches_b ? following : 0);
  }
}
