// The floating-point matrix product, as a template: the includer defines ELEMENT, VECTOR, FMA and
// NAMED(name). It has no guard, since standalone C holds it once for each type.
//
// A tile of ROWS x WIDTH results stays in registers while it runs down DEPTH terms. Its rows of A
// come from L1, and its panel of B from a block that is packed to stay in L2.
#include "lower/runtime/cores.h"

#define PER_VECTOR ((i64)(sizeof(VECTOR) / sizeof(ELEMENT)))
#define ROWS 6
#define WIDTH (2 * PER_VECTOR)
#define DEPTH 256
#define BLOCK_COLUMNS ((i64)(1024 / sizeof(ELEMENT)))
#define BLOCK_ROWS 48

typedef ELEMENT NAMED(loose)
    __attribute__((vector_size(sizeof(VECTOR)), aligned(sizeof(ELEMENT)), may_alias));
typedef ELEMENT NAMED(quad)
    __attribute__((vector_size(4 * sizeof(ELEMENT)), aligned(sizeof(ELEMENT)), may_alias));
typedef __typeof__((NAMED(quad)){0} < 0) NAMED(quad_indices);

typedef struct {
  ELEMENT *at;
  i64 row, column;  // Strides.
} NAMED(matrix);
#define MATRIX NAMED(matrix)

INLINE MATRIX NAMED(from)(MATRIX x, i64 row, i64 column) {
  return (MATRIX){x.at + row * x.row + column * x.column, x.row, x.column};
}
INLINE MATRIX NAMED(transposed)(MATRIX x) { return (MATRIX){x.at, x.column, x.row}; }

// c = a * b, or c += a * b. The rows of b and c are contiguous. Where b is read in place, it
// comes from far away, so its next slab is fetched meanwhile.
INLINE void NAMED(tile)(const int rows, const int vectors, i64 depth, MATRIX a, MATRIX b, MATRIX c,
                        int adds) {
  VECTOR sums[ROWS][2] = {{{0}}};
  const ELEMENT *upper = a.at, *lower = rows > 3 ? a.at + 3 * a.row : a.at, *panel = b.at;
  const i64 ahead = b.row == WIDTH ? 0 : depth * b.row;
#pragma GCC unroll 4
  for (i64 k = 0; k < depth; k++, upper += a.column, lower += a.column, panel += b.row) {
    __builtin_prefetch(panel + ahead, 0, 2);
    VECTOR left = *(const NAMED(loose) *)panel,
           right = *(const NAMED(loose) *)(panel + (vectors - 1) * PER_VECTOR);
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
      VECTOR x = (i < 3 ? upper : lower)[i % 3 * a.row] - (VECTOR){0};
      sums[i][0] = FMA(x, left, sums[i][0]);
      if (vectors > 1) sums[i][1] = FMA(x, right, sums[i][1]);
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < rows; i++) {
    NAMED(loose) *out = (NAMED(loose) *)(c.at + i * c.row);
    if (adds) sums[i][0] += out[0];
    if (adds && vectors > 1) sums[i][1] += out[1];
    out[0] = sums[i][0];
    if (vectors > 1) out[1] = sums[i][1];
  }
}

// Whole panels of b, `step` apart, against one strip of a.
#define STRIP(rows, vectors)                                                                     \
  OUTLINE void NAMED(strip_##rows##_##vectors)(i64 panels, i64 step, i64 depth, const MATRIX *a, \
                                               const MATRIX *b, const MATRIX *c, int adds) {     \
    for (i64 j = 0; j < panels; j++) {                                                           \
      NAMED(tile)                                                                                \
      (rows, vectors, depth, *a, (MATRIX){b->at + j * step, b->row, 1},                          \
       (MATRIX){c->at + j * WIDTH, c->row, 1}, adds);                                            \
    }                                                                                            \
  }
#define STRIPS(vectors) \
  STRIP(1, vectors)     \
  STRIP(2, vectors) STRIP(3, vectors) STRIP(4, vectors) STRIP(5, vectors) STRIP(6, vectors)
#define STRIP_NAMES(v)                                                              \
  {                                                                                 \
    NAMED(strip_1_##v), NAMED(strip_2_##v), NAMED(strip_3_##v), NAMED(strip_4_##v), \
        NAMED(strip_5_##v), NAMED(strip_6_##v)                                      \
  }

STRIPS(1)
STRIPS(2)
static __typeof__(NAMED(strip_1_1)) *const NAMED(strips)[2][ROWS] = {STRIP_NAMES(1),
                                                                     STRIP_NAMES(2)};

// Tiles that are narrow, or whose rows in c are not contiguous, go by way of a copy.
static void NAMED(strip)(i64 rows, i64 columns, i64 depth, MATRIX a, MATRIX b, i64 step, MATRIX c,
                         int adds) {
  i64 whole = c.column == 1 ? columns / WIDTH : 0;
  if (whole) NAMED(strips)[1][rows - 1](whole, step, depth, &a, &b, &c, adds);
  for (i64 j = whole * WIDTH; j < columns; j += WIDTH) {
    ELEMENT tile[ROWS * WIDTH];
    i64 width = least(WIDTH, columns - j);
    NAMED(strips)
    [width > PER_VECTOR][rows - 1](1, 0, depth, &a, &(MATRIX){b.at + j / WIDTH * step, b.row, 1},
                                   &(MATRIX){tile, WIDTH, 1}, 0);
    for (i64 x = 0; x < width; x++) {
      ELEMENT *out = NAMED(from)(c, 0, j + x).at;
      for (i64 i = 0; i < rows; i++)
        out[i * c.row] = adds ? out[i * c.row] + tile[i * WIDTH + x] : tile[i * WIDTH + x];
    }
  }
}

INLINE void NAMED(transpose_quads)(ELEMENT *to, const ELEMENT *from, i64 stride) {
  NAMED(quad) x[4], y[4];
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) x[i] = *(const NAMED(quad) *)(from + i * stride);
#pragma GCC unroll 2
  for (int i = 0; i < 4; i += 2) {
    y[i] = SHUFFLE(NAMED(quad_indices), x[i], x[i + 1], 0, 4, 1, 5);
    y[i + 1] = SHUFFLE(NAMED(quad_indices), x[i], x[i + 1], 2, 6, 3, 7);
  }
#pragma GCC unroll 2
  for (i64 i = 0; i < 2; i++) {
    *(NAMED(quad) *)(to + 2 * i * WIDTH) = SHUFFLE(NAMED(quad_indices), y[i], y[i + 2], 0, 1, 4, 5);
    *(NAMED(quad) *)(to + (2 * i + 1) * WIDTH) =
        SHUFFLE(NAMED(quad_indices), y[i], y[i + 2], 2, 3, 6, 7);
  }
}

// One panel of any strides, with zeros after its last column.
static void NAMED(pack_panel)(ELEMENT *to, MATRIX b, i64 depth, i64 width) {
  i64 fast_depth = b.row == 1 ? depth / 4 * 4 : 0, fast_width = width / 4 * 4;
  for (i64 k = 0; k < depth && width < WIDTH; k++) {
    ((NAMED(loose) *)(to + k * WIDTH))[0] = ((NAMED(loose) *)(to + k * WIDTH))[1] = (VECTOR){0};
  }
  for (i64 j = 0; j < fast_width; j += 4) {
    for (i64 k = 0; k < fast_depth; k += 4)
      NAMED(transpose_quads)(to + k * WIDTH + j, b.at + j * b.column + k, b.column);
  }
  for (i64 k = width == fast_width ? fast_depth : 0; k < depth; k++) {
    for (i64 j = k < fast_depth ? fast_width : 0; j < width; j++)
      to[k * WIDTH + j] = b.at[k * b.row + j * b.column];
  }
}

static void NAMED(pack_b)(ELEMENT *to, MATRIX b, i64 depth, i64 columns) {
  i64 whole = b.column == 1 ? columns / WIDTH * WIDTH : 0;
  for (i64 first = 0; first < depth && whole; first += 8) {
    for (i64 j = 0; j < whole; j += WIDTH) {
      for (i64 k = first; k < least(first + 8, depth); k++)
        __builtin_memcpy(to + j * depth + k * WIDTH, b.at + k * b.row + j, WIDTH * sizeof(ELEMENT));
    }
  }
  for (i64 j = whole; j < columns; j += WIDTH)
    NAMED(pack_panel)(to + j * depth, NAMED(from)(b, 0, j), depth, least(WIDTH, columns - j));
}

// Strips of ROWS rows, each with its columns one after another.
static void NAMED(pack_a)(ELEMENT *to, MATRIX a, i64 rows, i64 depth) {
  i64 whole = a.row == 1 ? rows / ROWS * ROWS : 0;
  for (i64 k = 0; k < depth; k++) {
    const ELEMENT *column = a.at + k * a.column;
    for (i64 i = 0; i < whole; i += ROWS)
      __builtin_memcpy(to + i * depth + k * ROWS, column + i, ROWS * sizeof(ELEMENT));
    for (i64 i = whole; i < rows; i++)
      to[i / ROWS * ROWS * depth + k * ROWS + i % ROWS] = column[i * a.row];
  }
}

// Up to BLOCK_ROWS rows. The last two strips share their rows evenly, since a low one is slow.
static void NAMED(block)(i64 rows, i64 columns, i64 depth, MATRIX a, MATRIX b, i64 step, MATRIX c,
                         int adds, ELEMENT *spare) {
  int packs = a.column != 1 && depth > 32;
  if (packs) NAMED(pack_a)(spare, a, rows, depth);
  for (i64 i = 0, height; i < rows; i += height) {
    height = !packs && rows - i > ROWS && rows - i < 2 * (i64)ROWS ? (rows - i + 1) / 2
                                                                   : least(ROWS, rows - i);
    NAMED(strip)
    (height, columns, depth, packs ? (MATRIX){spare + i * depth, 1, ROWS} : NAMED(from)(a, i, 0), b,
     step, NAMED(from)(c, i, 0), adds);
  }
}

// With few rows, packing b would cost as much as using it, so it is read in place a few rows at a
// time.
static void NAMED(product)(i64 rows, i64 columns, i64 depth, MATRIX a, MATRIX b, MATRIX c,
                           int is_thin, ELEMENT *scratch) {
  i64 slab = is_thin ? 32 : DEPTH, in_place = is_thin ? columns / WIDTH * WIDTH : 0;
  ELEMENT *spare = scratch + DEPTH * BLOCK_COLUMNS;
  for (i64 k = 0; k == 0 || k < depth; k += slab) {
    if (in_place) NAMED(block)
    (rows, in_place, least(slab, depth - k), NAMED(from)(a, 0, k), NAMED(from)(b, k, 0), WIDTH, c,
     k > 0, spare);
  }
  for (i64 j = in_place; j < columns; j += BLOCK_COLUMNS) {
    for (i64 k = 0; k == 0 || k < depth; k += slab) {
      i64 width = least(BLOCK_COLUMNS, columns - j), terms = least(slab, depth - k);
      NAMED(pack_b)(scratch, NAMED(from)(b, k, j), terms, width);
      for (i64 i = 0; i < rows; i += BLOCK_ROWS) {
        NAMED(block)
        (least(BLOCK_ROWS, rows - i), width, terms, NAMED(from)(a, i, k),
         (MATRIX){scratch, WIDTH, 1}, terms * WIDTH, NAMED(from)(c, i, j), k > 0, spare);
      }
    }
  }
}

// How the work is cut changes no sum's order, so results do not depend on the count of tasks.
CORE(NAMED(sp_core_matmul)) {
  MATRIX x[3];
  for (int i = 0; i < 3; i++)
    x[i] = (MATRIX){(ELEMENT *)p[i], s[MATMUL_STRIDES + 2 * i], s[MATMUL_STRIDES + 2 * i + 1]};
  i64 m = s[MATMUL_ROWS], n = s[MATMUL_COLUMNS], depth = s[MATMUL_DEPTH], batch = s[MATMUL_BATCH];
  // The transposed product is the better one if it packs less, or writes whole rows.
  int swaps = x[1].column != 1 && m <= WIDTH ? n > m
              : n == 1                       ? m > 1 && x[0].row == 1
                                             : x[2].column != 1 && x[2].row == 1 && m > 1;
  i64 rows = swaps ? n : m, columns = swaps ? m : n, panels = (columns + WIDTH - 1) / WIDTH;
  if (!batch || !rows || !columns) return;
  i64 parts = batch >= 4 * s[MATMUL_TASKS] || batch % s[MATMUL_TASKS] == 0 ? 1 : s[MATMUL_TASKS];
  int cuts_rows = rows > 2 * columns || panels < parts;
  for (i64 task = batch * parts * begin / s[MATMUL_TASKS];
       task < batch * parts * end / s[MATMUL_TASKS]; task++) {
    MATRIX y[3];
    for (int i = 0; i < 3; i++) {
      y[i] = x[i];
      y[i].at += offset_of(s + MATMUL_BATCH_SHAPE, i, task / parts);
    }
    MATRIX a = swaps ? NAMED(transposed)(y[1]) : y[0], b = swaps ? NAMED(transposed)(y[0]) : y[1],
           c = swaps ? NAMED(transposed)(y[2]) : y[2];
    i64 unit = cuts_rows ? ROWS : WIDTH, length = cuts_rows ? rows : columns,
        units = (length + unit - 1) / unit;
    i64 first = units * (task % parts) / parts * unit,
        count = least(units * (task % parts + 1) / parts * unit, length) - first;
    i64 i = cuts_rows ? first : 0, j = cuts_rows ? 0 : first;
    if (count <= 0) continue;
    NAMED(product)
    (cuts_rows ? count : rows, cuts_rows ? columns : count, depth, NAMED(from)(a, i, 0),
     NAMED(from)(b, 0, j), NAMED(from)(c, i, j),
     rows <= 4 * (i64)ROWS && b.column == 1 && c.column == 1, (ELEMENT *)scratch);
  }
}

#undef ELEMENT
#undef VECTOR
#undef FMA
#undef NAMED
