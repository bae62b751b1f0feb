// The register tile for the commonest case: f32, a packed B, and terms of A that lie evenly. Nearly
// all of its instructions are the loads and FMAs themselves, which is what counts where another
// thread shares the core. It gives the same bits as the general tile.
#pragma once

#include "lower/runtime/routines/tile.h"

enum { DENSE_TERMS = 8, LEAST_DENSE_ROWS = TILE_ROWS - 1 };

// What it fetches. From `b_ahead` on: a line of one panel for each term, or a line of each of the
// tile's panels for every DENSE_TERMS terms. Or else the terms of the rows that are `a_ahead` on.
enum { NO_FETCH, FETCH_PANEL, FETCH_PART, FETCH_ROWS, FETCHES };

INLINE void add_dense_terms(int rows, int vectors, i64 a_step, int fetches, const tile *t,
                            const char *const *a, const char *b,
                            vf32 sums[TILE_ROWS][MOST_VECTORS]) {
  const i64 ahead = fetches == FETCH_ROWS ? t->a_ahead : t->b_ahead, panel = t->b_panel;
  const char *part = b + ahead;
  const i64 *k = t->a_depth, *const end = k + t->depth;
  for (const i64 *const stop = k + (t->depth & -DENSE_TERMS); k < stop; k += DENSE_TERMS) {
    UNROLLED_FOR (i64 i = 0; i < TILE_PANELS; i++) {
      if (fetches == FETCH_PART) __builtin_prefetch(part + i * panel, 0, 2);
    }
    part += PANEL_BYTES;
    UNROLLED_FOR (int turn = 0; turn < DENSE_TERMS; turn++, b += PANEL_BYTES) {
      if (fetches == FETCH_PANEL) __builtin_prefetch(b + ahead, 0, 2);
      if (fetches == FETCH_ROWS && turn < rows) prefetch(a[turn], *k + ahead);
      add_term(TILE_F32, rows, vectors, a, *k + turn * a_step, b, panel, sums);
    }
  }
  for (; k < end; k++, b += PANEL_BYTES) add_term(TILE_F32, rows, vectors, a, *k, b, panel, sums);
}

INLINE void multiply_dense_tiles(int rows, int vectors, i64 a_step, int fetches, const tile *t) {
  const char *a[TILE_ROWS];
  find_rows(rows, t, a);
  for (u64 at = 0; at <= (u64)t->more_bytes; at += (u64)vectors * VECTOR_BYTES) {
    vf32 sums[TILE_ROWS][MOST_VECTORS];
    clear_sums(rows, vectors, t, t->c + at, sums);
    add_dense_terms(rows, vectors, a_step, fetches, t, a, columns_of_b(t, at), sums);
    store_sums(TILE_F32, rows, vectors, t, t->c + at,
               vectors == TILE_VECTORS ? LANES : t->last_words, sums);
  }
}

// f(a_layout, fetches, rows, vectors). Narrower tiles gain only by fetching rows.
#define EACH_DENSE_HEIGHT(f, a_layout, fetches) \
  f(a_layout, fetches, 5, TILE_VECTORS) f(a_layout, fetches, 6, TILE_VECTORS)
#define EACH_DENSE_FETCH(f, a_layout)      \
  EACH_DENSE_HEIGHT(f, a_layout, NO_FETCH) \
  EACH_DENSE_HEIGHT(f, a_layout, FETCH_PANEL) EACH_DENSE_HEIGHT(f, a_layout, FETCH_PART)
#define FETCHING_ROWS(f, vectors) f(A_IN_ROWS, FETCH_ROWS, 6, vectors)
#if TILE_VECTORS == 4
#define EACH_DENSE_WIDTH(f) \
  FETCHING_ROWS(f, 1) FETCHING_ROWS(f, 2) FETCHING_ROWS(f, 3) FETCHING_ROWS(f, 4)
#else
#define EACH_DENSE_WIDTH(f) FETCHING_ROWS(f, 1) FETCHING_ROWS(f, 2)
#endif
#define EACH_DENSE_TILE(f) \
  EACH_DENSE_FETCH(f, A_IN_ROWS) EACH_DENSE_FETCH(f, A_IN_STRIPS) EACH_DENSE_WIDTH(f)
#define DEFINE_DENSE_TILE(a_layout, fetches, rows, vectors)                                       \
  OUTLINE void tile_##a_layout##_##fetches##_##rows##_##vectors(const tile *t) {                  \
    multiply_dense_tiles(rows, vectors, (a_layout) == A_IN_ROWS ? 4 : 4 * TILE_ROWS, fetches, t); \
  }
#define NAME_DENSE_TILE(a_layout, fetches, rows, vectors)     \
  [a_layout][fetches][(vectors)-1][(rows)-LEAST_DENSE_ROWS] = \
      USED_TILE_KINDS & 1 << TILE_F32 ? tile_##a_layout##_##fetches##_##rows##_##vectors : 0,

EACH_DENSE_TILE(DEFINE_DENSE_TILE)
static tile_function *const dense_tiles[A_LAYOUTS][FETCHES][TILE_VECTORS][2] = {
    EACH_DENSE_TILE(NAME_DENSE_TILE)};

// NULL if none fits.
INLINE tile_function *dense_tile_for(i32 kind, const tile *t, int fetches, i64 rows, i64 vectors) {
  const int fits = kind == TILE_F32 && t->b_step == PANEL_BYTES && rows >= LEAST_DENSE_ROWS &&
                   (vectors < TILE_VECTORS || t->last_words == LANES);
  return fits ? dense_tiles[t->a_layout][fetches][vectors - 1][rows - LEAST_DENSE_ROWS] : 0;
}

INLINE tile_function *tile_for(i32 kind, const tile *t, i64 rows, i64 vectors) {
  const int fetches = t->a_ahead ? FETCH_ROWS : t->b_ahead ? FETCH_PANEL : NO_FETCH;
  tile_function *const dense = dense_tile_for(kind, t, fetches, rows, vectors);
  return dense ? dense : tiles[((i64)kind * TILE_VECTORS + vectors - 1) * TILE_ROWS + rows - 1];
}
