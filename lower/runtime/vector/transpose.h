// Transposes of 4-byte elements, a square of LANES by LANES at a time.
#pragma once

#include "lower/runtime/vector/memory.h"

// The first two rounds stay inside groups of four lanes, where shuffles are cheapest.
#define LANE_ZIP(i, half) ((i) / 4 * 4 + (i) % 4 / 2 + (half) + (i) % 2 * LANES)
#define LANE_ZIP_LOW(i) LANE_ZIP(i, 0)
#define LANE_ZIP_HIGH(i) LANE_ZIP(i, 2)
#define LANE_LOW(i, run) (((i) & (run) ? (i) - (run) + LANES : (i)) % (2 * LANES))
#define LANE_HIGH(i, run) (((i) & (run) ? (i) + LANES : (i) + (run)) % (2 * LANES))
#define LANE_LOW_2(i) LANE_LOW(i, 2)
#define LANE_HIGH_2(i) LANE_HIGH(i, 2)
#define LANE_LOW_4(i) LANE_LOW(i, 4)
#define LANE_HIGH_4(i) LANE_HIGH(i, 4)
#define LANE_LOW_8(i) LANE_LOW(i, 8)
#define LANE_HIGH_8(i) LANE_HIGH(i, 8)

#define EXCHANGE(to_low, to_high, a, b, low, high)             \
  do {                                                         \
    vf32 first = (a), second = (b);                            \
    (to_low) = SHUFFLE(vi32, first, second, EACH_LANE(low));   \
    (to_high) = SHUFFLE(vi32, first, second, EACH_LANE(high)); \
  } while (0)

INLINE void transpose_vectors(vf32 x[LANES]) {
  UNROLLED_FOR (int i = 0; i < LANES; i += 4) {
    vf32 y[4];
    EXCHANGE(y[0], y[1], x[i], x[i + 1], LANE_ZIP_LOW, LANE_ZIP_HIGH);
    EXCHANGE(y[2], y[3], x[i + 2], x[i + 3], LANE_ZIP_LOW, LANE_ZIP_HIGH);
    EXCHANGE(x[i], x[i + 1], y[0], y[2], LANE_LOW_2, LANE_HIGH_2);
    EXCHANGE(x[i + 2], x[i + 3], y[1], y[3], LANE_LOW_2, LANE_HIGH_2);
  }
#if LANES > 4
  UNROLLED_FOR (int i = 0; i < LANES; i++) {
    if (!(i & 4)) EXCHANGE(x[i], x[i | 4], x[i], x[i | 4], LANE_LOW_4, LANE_HIGH_4);
  }
#endif
#if LANES > 8
  UNROLLED_FOR (int i = 0; i < 8; i++)
    EXCHANGE(x[i], x[i + 8], x[i], x[i + 8], LANE_LOW_8, LANE_HIGH_8);
#endif
}

// A matrix of words. The strides are in elements.
typedef struct {
  word *at;
  i64 row, column;
} word_matrix;

// Reads `height` contiguous runs of `width`, and writes `width` runs of `height`.
INLINE void transpose_square(word *to, i64 to_stride, const word *from, i64 from_stride, i64 height,
                             i64 width) {
  vf32 x[LANES];
  UNROLLED_FOR (int i = 0; i < LANES; i++)
    x[i] = i < height ? load_f32(from, i * from_stride, 1, width) : (vf32){0};
  transpose_vectors(x);
  UNROLLED_FOR (int i = 0; i < LANES; i++) {
    if (i < width) store_f32(to, i * to_stride, 1, height, x[i]);
  }
}

// Which side of a copy is in memory. The other is scratch, and so in the cache.
typedef enum { SOURCE_IS_FAR, TARGET_IS_FAR, BOTH_ARE_NEAR } far_side;

INLINE void fetch_runs(const word *at, i64 stride, i64 ahead) {
  UNROLLED_FOR (i64 run = 0; run < LANES; run++) prefetch(at, 4 * (run * stride + ahead));
}

// There are too many runs for the CPU to follow, so what comes next in each is fetched, once a
// line.
OUTLINE void transpose_words(word *to, i64 to_stride, const word *from, i64 from_stride, i64 height,
                             i64 width, far_side far) {
  enum { LINE_WORDS = 16 };
  for (i64 i = 0; i < height; i += LANES) {
    for (i64 j = 0; j < width; j += LANES) {
      word *target = to + j * to_stride + i;
      const word *source = from + i * from_stride + j;
      if (i + LANES <= height && j + LANES <= width) {
        if (far == SOURCE_IS_FAR && j % LINE_WORDS == 0) fetch_runs(source, from_stride, width);
        if (far == TARGET_IS_FAR && i % LINE_WORDS == 0) fetch_runs(target, to_stride, height);
        transpose_square(target, to_stride, source, from_stride, LANES, LANES);
      } else {
        transpose_square(target, to_stride, source, from_stride, least(LANES, height - i),
                         least(LANES, width - j));
      }
    }
  }
}

// A row at a time, whatever the strides.
OUTLINE void copy_by_rows(word_matrix to, word_matrix from, i64 rows, i64 columns) {
  for (i64 i = 0; i < rows; i++) {
    i64 j = 0;
    for (; to.column == 1 && j + LANES <= columns; j += LANES)
      store_f32(to.at, i * to.row + j, 1, LANES,
                load_f32(from.at, i * from.row + j * from.column, from.column, LANES));
    for (; j < columns; j++)
      __builtin_memcpy(to.at + i * to.row + j * to.column, from.at + i * from.row + j * from.column,
                       4);
  }
}

INLINE word_matrix transposed(word_matrix x) { return (word_matrix){x.at, x.column, x.row}; }

// Squares would be mostly empty for a matrix as thin as an image's colours.
OUTLINE void copy_words(word_matrix to, word_matrix from, i64 rows, i64 columns, far_side far) {
  enum { THIN = 4 };
  const int fills_squares = least(rows, columns) > THIN;
  if (fills_squares && to.column == 1 && from.row == 1) {
    transpose_words(to.at, to.row, from.at, from.column, columns, rows, far);
  } else if (fills_squares && to.row == 1 && from.column == 1) {
    transpose_words(to.at, to.column, from.at, from.row, rows, columns, far);
  } else if (!fills_squares && columns < rows) {
    copy_by_rows(transposed(to), transposed(from), columns, rows);
  } else {
    copy_by_rows(to, from, rows, columns);
  }
}
