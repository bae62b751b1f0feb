// The register tile of a contraction: up to TILE_ROWS by TILE_VECTORS sums stay in registers while
// they run down the depth. A is read where it lies, through tables of offsets, so the windows of a
// convolution are never copied. B is read in whole vectors.
#pragma once

#include "lower/runtime/launches.h"
#include "lower/runtime/vector/wide_memory.h"

enum { TILE_ROWS = 6, VECTOR_BYTES = 4 * LANES };

#if defined(HAS_AVX512) || defined(HAS_NEON)  // These have 32 registers.
#define TILE_VECTORS 4
#else
#define TILE_VECTORS 2
#endif

enum {
  TILE_BYTES = TILE_VECTORS * VECTOR_BYTES,
  TILE_PANELS = (TILE_BYTES + PANEL_BYTES - 1) / PANEL_BYTES,
};

// With up to FLAT_ROWS rows, two vectors would be too few sums to hide the FMA's latency.
enum { FLAT_ROWS = 3, MOST_VECTORS = 8 };
#define FLAT_VECTORS(rows) ((rows) == 1 && TILE_VECTORS == 2 ? MOST_VECTORS : 4)

// How each aligned eight terms of a row of A lie: anyhow, side by side, or a tile's rows apart.
enum { A_SCATTERED, A_IN_ROWS, A_IN_STRIPS, A_LAYOUTS };

// All offsets and strides are in bytes.
typedef struct {
  const char *a;
  const i64 *a_rows, *a_depth;
  i64 depth;
  const char *b;
  i64 b_step, b_panel;  // To the next term, and to the next panel of columns.
  i64 b_next;           // To the panels that follow the last ones, if they do not lie next to them.
  i64 a_ahead, b_ahead;  // To what is fetched meanwhile, or 0.
  char *c;
  const i64 *c_rows;
  i64 last_words;  // How much of the last vector is stored.
  i64 more_bytes;  // Of the further tiles to its right that the same call does.
  int adds, a_layout;
} tile;

typedef void tile_function(const tile *t);

enum { TILE_PAIRS = TILE_KINDS };  // A kind that no plan names. See pair_tile.h.

typedef float loose_word __attribute__((aligned(1), may_alias));
typedef i64 loose_pair __attribute__((aligned(1), may_alias));

INLINE vf32 splat_from(i32 kind, const char *p) {
  if (kind == TILE_PAIRS) return (vf32)splat_i64(*(const loose_pair *)p).low;
  if (kind != TILE_F64) return splat_f32(*(const loose_word *)p);
  return (vf32)splat_f64(*(const double *)p).low;
}

// Adds the dot product of each lane's quads. Unless it uses VNNI, no pair of products may overflow
// 16 bits.
INLINE vi32 add_dots(int uses_vnni, vi32 a, vi32 b, vi32 sum) {
#if defined(__AVX512VNNI__) && defined(HAS_AVX512) || defined(__AVXVNNI__) && defined(HAS_AVX2)
  uses_vnni = 1;
#endif
#ifdef HAS_AVX512
  if (uses_vnni) __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(HAS_AVX2) && defined(ASSEMBLES_AVX_VNNI)
  if (uses_vnni) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
  uses_vnni = 0;
#endif
  if (uses_vnni) return sum;
#if defined(HAS_AVX512) || defined(HAS_AVX2)
  vi32 pairs;
  __asm__("vpmaddubsw %3, %2, %1\nvpmaddwd %4, %1, %1\nvpaddd %1, %0, %0"
          : "+v"(sum), "=&v"(pairs)
          : "v"(a), "v"(b), "vm"(splat_i32(0x10001)));
#else
  for (int shift = 0; shift < 32; shift += 8)
    sum = add_i32(sum, (a >> shift & 255) * ((vi32)((vu32)b << (24 - shift)) >> 24));
#endif
  return sum;
}

// Left to choose the form of each FMA, GCC moves the sums around, and spills some.
INLINE vf32 multiply_add(i32 kind, vf32 a, vf32 b, vf32 sum) {
  if (kind == TILE_PAIRS) kind = TILE_F32;
#if defined(HAS_AVX512) || defined(HAS_AVX2)
  if (kind == TILE_F32) __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  if (kind == TILE_F64) __asm__ volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  if (kind == TILE_F32 || kind == TILE_F64) return sum;
#endif
  if (kind == TILE_F32) return FMA_F32(a, b, sum);
  if (kind == TILE_F64) return (vf32)FMA_F64((half_f64)a, (half_f64)b, (half_f64)sum);
  if (kind == TILE_I32) return (vf32)add_i32((vi32)sum, mul_i32((vi32)a, (vi32)b));
  return (vf32)add_dots(kind == TILE_VNNI, (vi32)a, (vi32)b, (vi32)sum);
}

INLINE vf32 add_as(i32 kind, vf32 a, vf32 b) {
  if (kind == TILE_F64) return (vf32)((half_f64)a + (half_f64)b);
  return kind == TILE_F32 || kind == TILE_PAIRS ? a + b : (vf32)add_i32((vi32)a, (vi32)b);
}

#define EACH_ROW UNROLLED_FOR (i64 i = 0; i < rows; i++)
#define EACH_VECTOR UNROLLED_FOR (i64 j = 0; j < vectors; j++)

INLINE void find_rows(int rows, const tile *t, const char **a) {
  EACH_ROW {
    a[i] = t->a + t->a_rows[i];
    __asm__("" : "+r"(a[i]));  // Or GCC adds t->a to each term's offset.
  }
}

INLINE const char *columns_of_b(const tile *t, u64 bytes) {
  return t->b + (i64)(bytes / PANEL_BYTES) * t->b_panel + bytes % PANEL_BYTES;
}

INLINE void clear_sums(int rows, int vectors, const tile *t, const char *c,
                       vf32 sums[TILE_ROWS][MOST_VECTORS]) {
  EACH_ROW {
    if (!t->more_bytes) prefetch(c, t->c_rows[i]);
    EACH_VECTOR sums[i][j] = (vf32){0};
  }
}

INLINE void store_sums(i32 kind, int rows, int vectors, const tile *t, char *c, i64 last,
                       vf32 sums[TILE_ROWS][MOST_VECTORS]) {
  const i64 *const offsets = t->c_rows;
  if (t->adds) {
    EACH_ROW EACH_VECTOR {
      vf32 old = load_f32(c + offsets[i], j * LANES, 1, j + 1 < vectors ? LANES : last);
      sums[i][j] = add_as(kind, sums[i][j], old);
    }
  }
  EACH_ROW {
    char *const row = c + offsets[i];
    EACH_VECTOR store_f32(row, j * LANES, 1, j + 1 < vectors ? LANES : last, sums[i][j]);
  }
}

INLINE vf32 vector_of_b(const char *b, i64 panel, i64 j) {
  return *(const loose_f32 *)(b + j * VECTOR_BYTES / PANEL_BYTES * panel +
                              j * VECTOR_BYTES % PANEL_BYTES);
}

INLINE void add_term(i32 kind, int rows, int vectors, const char *const *a, i64 offset,
                     const char *b, i64 panel, vf32 sums[TILE_ROWS][MOST_VECTORS]) {
  vf32 terms[MOST_VECTORS];
  if (rows < vectors && vectors > TILE_VECTORS) {  // The fewer are kept in registers.
    EACH_ROW terms[i] = splat_from(kind, a[i] + offset);
    EACH_VECTOR {
      const vf32 term = vector_of_b(b, panel, j);
      EACH_ROW sums[i][j] = multiply_add(kind, terms[i], term, sums[i][j]);
    }
    return;
  }
  EACH_VECTOR terms[j] = vector_of_b(b, panel, j);
#if defined(HAS_AVX2) && !defined(HAS_AVX512)
  if (kind == TILE_F32 && vectors == 2) {  // Given a register for the factor, GCC moves no sum.
    EACH_ROW __asm__ volatile(
        "vbroadcastss %4, %%ymm15\nvfmadd231ps %2, %%ymm15, %0\nvfmadd231ps %3, %%ymm15, %1"
        : "+v"(sums[i][0]), "+v"(sums[i][1])
        : "v"(terms[0]), "v"(terms[1]), "m"(*(const loose_word *)(a[i] + offset))
        : "xmm15");
    return;
  }
#endif
  EACH_ROW {
    const vf32 factor = splat_from(kind, a[i] + offset);
    EACH_VECTOR sums[i][j] = multiply_add(kind, factor, terms[j], sums[i][j]);
  }
}

// Where another thread shares the core, every instruction counts. So the tiles that do most of the
// work take several terms a turn, unless they have something to fetch.
INLINE void multiply_tile(i32 kind, int rows, int vectors, const tile *t, const char *const *a,
                          const char *b, char *c) {
  enum { TERMS_A_TURN = 4 };
  vf32 sums[TILE_ROWS][MOST_VECTORS];
  const i64 step = t->b_step, ahead = t->b_ahead, panel = t->b_panel;
  const i64 fetched = rows <= FLAT_ROWS ? divide_up((i64)vectors * VECTOR_BYTES, PANEL_BYTES) : 1;
  const i64 *k = t->a_depth, *const end = k + t->depth;
  clear_sums(rows, vectors, t, c, sums);
  if (kind != TILE_I32 && (vectors > 1 || rows == TILE_ROWS) && rows > FLAT_ROWS && !ahead) {
    for (const i64 *const stop = end - (t->depth & (TERMS_A_TURN - 1)); k < stop;
         k += TERMS_A_TURN) {
      UNROLLED_FOR (int turn = 0; turn < TERMS_A_TURN; turn++, b += step)
        add_term(kind, rows, vectors, a, k[turn], b, panel, sums);
    }
  }
  for (; k < end; k++, b += step) {
    UNROLLED_FOR (i64 line = 0; line < fetched; line++)
      __builtin_prefetch(b + ahead + line * panel, 0, 2);
    add_term(kind, rows, vectors, a, *k, b, panel, sums);
  }
  store_sums(kind, rows, vectors, t, c, t->last_words, sums);
}

INLINE void multiply_tiles(i32 kind, int rows, int vectors, const tile *t) {
  const char *a[TILE_ROWS];
  find_rows(rows, t, a);
  for (u64 at = 0; at <= (u64)t->more_bytes; at += (u64)vectors * VECTOR_BYTES)
    multiply_tile(kind, rows, vectors, t, a, columns_of_b(t, at), t->c + at);
}

// f(name, rows, vectors) for each shape of tile, in the order of a table [vectors][rows].
#define EACH_HEIGHT(f, name, v) \
  f(name, 1, v) f(name, 2, v) f(name, 3, v) f(name, 4, v) f(name, 5, v) f(name, 6, v)
#if TILE_VECTORS == 4
#define EACH_TILE(f, name) \
  EACH_HEIGHT(f, name, 1) EACH_HEIGHT(f, name, 2) EACH_HEIGHT(f, name, 3) EACH_HEIGHT(f, name, 4)
#else
#define EACH_TILE(f, name) EACH_HEIGHT(f, name, 1) EACH_HEIGHT(f, name, 2)
#endif

// Standalone C builds only the kinds that it uses.
#ifndef USED_TILE_KINDS
#define USED_TILE_KINDS (~0)
#endif
#define USES_NARROW_WEIGHTS (USED_TILE_KINDS & 1 << TILE_KINDS)
#define DEFINE_TILE(kind, rows, vectors)                         \
  OUTLINE void tile_##kind##_##rows##_##vectors(const tile *t) { \
    multiply_tiles(kind, rows, vectors, t);                      \
  }
#define NAME_TILE(kind, rows, vectors) \
  (USED_TILE_KINDS & 1 << (kind) ? tile_##kind##_##rows##_##vectors : 0),
#define EACH_KIND(f) f(TILE_F32) f(TILE_F64) f(TILE_I32) f(TILE_QUADS) f(TILE_VNNI)
#define DEFINE_TILES(kind) EACH_TILE(DEFINE_TILE, kind)
#define NAME_TILES(kind) EACH_TILE(NAME_TILE, kind)

EACH_KIND(DEFINE_TILES)

// By kind, then vectors, then rows.
static tile_function *const tiles[TILE_KINDS * TILE_VECTORS * TILE_ROWS] = {EACH_KIND(NAME_TILES)};

#define EACH_FLAT_TILE(f, kind) f(kind, 1, 8) f(kind, 2, 4) f(kind, 3, 4)
#if TILE_VECTORS == 2
#define DEFINE_FLAT_TILES(kind) EACH_FLAT_TILE(DEFINE_TILE, kind)
#define NAME_FLAT_TILES(kind) {EACH_FLAT_TILE(NAME_TILE, kind)},
#else
#define DEFINE_FLAT_TILES(kind)
#define NAME_FLAT_TILES(kind) {NAME_TILE(kind, 1, 4) NAME_TILE(kind, 2, 4) NAME_TILE(kind, 3, 4)},
#endif

EACH_KIND(DEFINE_FLAT_TILES)
static tile_function *const flat_tiles[TILE_KINDS][FLAT_ROWS] = {EACH_KIND(NAME_FLAT_TILES)};
