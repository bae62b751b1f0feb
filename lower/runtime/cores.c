// The cores that do not work on lines.
#include "lower/runtime/elements.h"

CORE(sp_core_integer_matmul) {
  const i64 *strides = s + MATMUL_STRIDES, type = s[MATMUL_TYPE],
            rows = s[MATMUL_BATCH] * s[MATMUL_ROWS];
  for (i64 row = rows * begin / s[MATMUL_TASKS]; row < rows * end / s[MATMUL_TASKS]; row++) {
    i64 at[3], i = row % s[MATMUL_ROWS];
    for (int x = 0; x < 3; x++) at[x] = offset_of(s + MATMUL_BATCH_SHAPE, x, row / s[MATMUL_ROWS]);
    for (i64 j = 0; j < s[MATMUL_COLUMNS]; j++) {
      number sum = {0};
      for (i64 k = 0; k < s[MATMUL_DEPTH]; k++) {
        sum = plus(CORE_I64, sum,
                   times(CORE_I64, get(p[0], type, at[0] + i * strides[0] + k * strides[1]),
                         get(p[1], type, at[1] + k * strides[2] + j * strides[3])));
      }
      set(p[2], type, at[2] + i * strides[4] + j * strides[5], sum);
    }
  }
}

INLINE void combine_columns(i64 type, const i64 *s, series from, series to, i64 count) {
  const i64 is_maximum = s[1], blocks = s[2], width = s[3];
  number totals[COLUMNS_PER_TASK];
  for (i64 i = 0; i < count; i++) totals[i] = is_maximum ? item(type, from, i) : (number){0};
  for (i64 block = 0; block < blocks; block++, from.at += width) {
    if (!is_maximum) add_to_sums(type, totals, from, count);
    for (i64 i = 0; is_maximum && i < count; i++) {
      if (is_larger(type, item(type, from, i), totals[i])) totals[i] = item(type, from, i);
    }
  }
  store_sums(type, to, totals, count);
}

// Combines a kernel's partial results, [groups, blocks, width], in order and in f64.
// Sizes: the type, whether it is a maximum, blocks, and width.
CORE(sp_core_combine_blocks) {
  const i64 blocks = s[2], width = s[3], pieces = (width + COLUMNS_PER_TASK - 1) / COLUMNS_PER_TASK;
  for (i64 task = begin; task < end; task++) {
    i64 group = task / pieces, first = task % pieces * COLUMNS_PER_TASK;
    series from = {p[0], group * blocks * width + first, 1}, to = {p[1], group * width + first, 1};
    FOR_TYPE(s[0], combine_columns, s, from, to, least(COLUMNS_PER_TASK, width - first));
  }
}

// Sizes: the type, the count of elements, the range's start and end, and the shape.
// Gives whether all are in range, and the first that is not.
CORE(sp_core_check_range) {
  const i64 type = s[0], count = s[1], low = s[2], high = s[3], *shape = s + 4;
  s[0] = 1;
  for (i64 first = 0; first < count; first += last_dim(shape)) {
    series row = {p[0], offset_of(shape, 0, first), last_stride(shape, 0)};
    for (i64 i = 0; i < last_dim(shape); i++) {
      i64 index = item(type, row, i).integer;
      if (index >= low && index < high) continue;
      s[0] = 0;
      s[1] = index;
      return;
    }
  }
}

// Sizes: the type. The least integer means "no value" to a plan, so it becomes the next one up.
CORE(sp_core_read_size) {
  i64 size = get(p[0], s[0], 0).integer;
  s[0] = size + (size < -__INT64_MAX__);
}

// These two take contiguous bools. Sizes: the count of elements, the rank, and the dims.
CORE(sp_core_count_nonzero) {
  i64 count = 0;
  for (i64 i = 0; i < s[0]; i++) count += p[0][i] != 0;
  s[0] = count;
}

// Every position is written, and only a true one is kept, since a branch would often guess wrong.
CORE(sp_core_nonzero) {
  const i64 rank = s[1];
  i64 *const rows = (i64 *)p[1], stop = rank ? s[0] : 0, count = 0;
  while (stop && !p[0][stop - 1]) stop--;
  for (i64 i = 0; i < stop; count += p[0][i++] != 0) rows[count * rank] = i;
  for (i64 at = 0; at < count * rank; at += rank) {
    for (i64 axis = rank - 1; axis > 0; rows[at] /= s[2 + axis--])
      rows[at + axis] = rows[at] % s[2 + axis];
  }
}
