#include "lower/runtime/cores.h"

typedef union {
  double real;
  i64 integer;
} number;

INLINE int is_real(i64 type) { return type <= CORE_F64; }

INLINE number get(const char *p, i64 type, i64 at) {
  switch (type) {
    case CORE_F32: return (number){((const float *)p)[at]};
    case CORE_F64: return (number){((const double *)p)[at]};
    case CORE_I32: return (number){.integer = ((const i32 *)p)[at]};
    case CORE_I64: return (number){.integer = ((const i64 *)p)[at]};
    case CORE_TWO_BYTES: return (number){.integer = ((const unsigned short *)p)[at]};
    default: return (number){.integer = ((const unsigned char *)p)[at]};
  }
}

INLINE void set(char *p, i64 type, i64 at, number x) {
  switch (type) {
    case CORE_F32: ((float *)p)[at] = (float)x.real; break;
    case CORE_F64: ((double *)p)[at] = x.real; break;
    case CORE_I32: ((i32 *)p)[at] = (i32)x.integer; break;
    case CORE_I64: ((i64 *)p)[at] = x.integer; break;
    case CORE_TWO_BYTES: ((unsigned short *)p)[at] = (unsigned short)x.integer; break;
    default: ((unsigned char *)p)[at] = (unsigned char)x.integer;
  }
}

INLINE number plus(i64 type, number x, number y) {
  return is_real(type) ? (number){x.real + y.real}
                       : (number){.integer = (i64)((u64)x.integer + (u64)y.integer)};
}

INLINE number times(i64 type, number x, number y) {
  return is_real(type) ? (number){x.real * y.real}
                       : (number){.integer = (i64)((u64)x.integer * (u64)y.integer)};
}

// An unsigned key in sorting order: NaN is the largest, and the two zeros are equal.
INLINE u64 sort_key(i64 type, number x) {
  const u64 sign = (u64)1 << 63;
  if (!is_real(type)) return (u64)x.integer ^ sign;
  if (__builtin_isnan(x.real)) return ~(u64)0;
  return x.real == 0 ? sign : x.real < 0 ? ~(u64)x.integer : (u64)x.integer | sign;
}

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

// The lines of one task. They advance together, so that an outer axis is read a cache line at a
// time.
typedef struct {
  i64 count, length, type;
  i64 starts[3][LINES_PER_TASK];
  const i64 *strides;
} lines;

static void find_lines(lines *l, const i64 *s, i64 task, int pointers) {
  l->count = least(LINES_PER_TASK, s[LINE_COUNT] - task * LINES_PER_TASK);
  l->length = s[LINE_LENGTH];
  l->type = s[LINE_TYPE];
  l->strides = s + LINE_STRIDES;
  for (int x = 0; x < pointers; x++) {
    for (i64 line = 0; line < l->count; line++)
      l->starts[x][line] = offset_of(s + LINE_SHAPE, x, task * LINES_PER_TASK + line);
  }
}

INLINE i64 place(const lines *l, int pointer, i64 line, i64 i) {
  return l->starts[pointer][line] + i * l->strides[pointer];
}

// The flag reverses it.
CORE(sp_core_linear_scan) {
  lines l;
  number y[LINES_PER_TASK];
  for (i64 task = begin; task < end; task++) {
    find_lines(&l, s, task, 3);
    for (i64 step = 0; step < l.length; step++) {
      for (i64 line = 0, i = s[LINE_FLAG] ? l.length - 1 - step : step; line < l.count; line++) {
        number b = get(p[1], l.type, place(&l, 1, line, i));
        y[line] =
            step ? plus(l.type, times(l.type, get(p[0], l.type, place(&l, 0, line, i)), y[line]), b)
                 : b;
        set(p[2], l.type, place(&l, 2, line, i), y[line]);
      }
    }
  }
}

static void find_maxima(char *const *p, const i64 *s, i64 task, int gives_positions) {
  lines l;
  number best[LINES_PER_TASK];
  find_lines(&l, s, task, 2);
  for (i64 line = 0; line < l.count && gives_positions; line++)
    ((i64 *)p[1])[l.starts[1][line]] = 0;
  for (i64 i = 0; i < l.length; i++) {
    for (i64 line = 0; line < l.count; line++) {
      number x = get(p[0], l.type, place(&l, 0, line, i));
      int wins = i == 0 || sort_key(l.type, x) > sort_key(l.type, best[line]);
      if (wins) best[line] = x;
      if (wins && gives_positions) ((i64 *)p[1])[l.starts[1][line]] = i;
      if (!gives_positions) set(p[1], l.type, place(&l, 1, line, i), best[line]);
    }
  }
}

CORE(sp_core_cummax) {
  for (i64 task = begin; task < end; task++) find_maxima(p, s, task, 0);
}

CORE(sp_core_reduce_argmax) {
  for (i64 task = begin; task < end; task++) find_maxima(p, s, task, 1);
}

typedef struct {
  u64 key;
  i64 position;
} sort_item;

static sort_item *merge_sort(sort_item *from, sort_item *to, i64 length) {
  for (i64 run = 1; run < length; run *= 2) {
    for (i64 first = 0; first < length; first += 2 * run) {
      i64 middle = least(first + run, length), last = least(middle + run, length);
      for (i64 i = first, left = first, right = middle; i < last; i++) {
        to[i] =
            from[right == last || (left < middle && from[left].key <= from[right].key) ? left++
                                                                                       : right++];
      }
    }
    sort_item *merged = to;
    to = from;
    from = merged;
  }
  return from;
}

// The flag makes it descend. It needs 32 bytes of scratch for each element of a line.
CORE(sp_core_argsort) {
  lines l;
  sort_item *items = (sort_item *)scratch;
  for (i64 task = begin; task < end; task++) {
    find_lines(&l, s, task, 2);
    for (i64 line = 0; line < l.count; line++) {
      for (i64 i = 0; i < l.length; i++)
        items[i] = (sort_item){
            sort_key(l.type, get(p[0], l.type, place(&l, 0, line, i))) ^ -(u64)s[LINE_FLAG], i};
      const sort_item *sorted = merge_sort(items, items + l.length, l.length);
      for (i64 i = 0; i < l.length; i++) ((i64 *)p[1])[place(&l, 1, line, i)] = sorted[i].position;
    }
  }
}

// Pointers: indices, values, and the result, which already holds x. The flag adds. Extras: the type
// of the indices, and the size of the axis. Lines never meet, so no two tasks write one element.
CORE(sp_core_put_along_axis) {
  lines l;
  const i64 index_type = s[LINE_EXTRAS], size = s[LINE_EXTRAS + 1], adds = s[LINE_FLAG];
  for (i64 task = begin; task < end; task++) {
    find_lines(&l, s, task, 3);
    for (i64 i = 0; i < l.length; i++) {
      for (i64 line = 0; line < l.count; line++) {
        i64 index = get(p[0], index_type, place(&l, 0, line, i)).integer,
            at = place(&l, 2, line, index < 0 ? index + size : index);
        number x = get(p[1], l.type, place(&l, 1, line, i));
        set(p[2], l.type, at, adds ? plus(l.type, get(p[2], l.type, at), x) : x);
      }
    }
  }
}

// A line holds windows. Extras: a window's size and stride, the step, the dilation, and the
// result's length.
CORE(sp_core_fold) {
  lines l;
  const i64 *extras = s + LINE_EXTRAS;
  for (i64 task = begin; task < end; task++) {
    find_lines(&l, s, task, 2);
    for (i64 i = 0; i < extras[4]; i++) {
      for (i64 line = 0; line < l.count; line++)
        set(p[1], l.type, place(&l, 1, line, i), (number){0});
    }
    for (i64 i = 0; i < l.length; i++) {
      for (i64 j = 0; j < extras[0]; j++) {
        for (i64 line = 0; line < l.count; line++) {
          i64 at = place(&l, 1, line, i * extras[2] + j * extras[3]);
          set(p[1], l.type, at,
              plus(l.type, get(p[1], l.type, at),
                   get(p[0], l.type, place(&l, 0, line, i) + j * extras[1])));
        }
      }
    }
  }
}

// A "line" is all that is summed into one element; its shape, for pointer 0, follows the usual one.
CORE(sp_core_reduce_as) {
  lines l;
  const i64 *summed = s + LINE_SHAPE + 1 + 3 * s[LINE_SHAPE];
  for (i64 task = begin; task < end; task++) {
    number sums[LINES_PER_TASK] = {{0}};
    find_lines(&l, s, task, 2);
    for (i64 i = 0; i < l.length; i++) {
      for (i64 line = 0, offset = offset_of(summed, 0, i); line < l.count; line++) {
        sums[line] = plus(l.type, sums[line], get(p[0], l.type, l.starts[0][line] + offset));
      }
    }
    for (i64 line = 0; line < l.count; line++) set(p[1], l.type, l.starts[1][line], sums[line]);
  }
}

static void add_float_blocks(const float *from, float *to, i64 blocks, i64 stride, i64 count) {
  typedef float floats __attribute__((vector_size(16), aligned(4), may_alias));
  typedef double doubles __attribute__((vector_size(32)));
  doubles sums[LINES_PER_TASK / 4] = {{0}};
  for (i64 block = 0; block < blocks; block++, from += stride) {
    for (i64 i = 0; i < count / 4; i++)
      sums[i] += __builtin_convertvector(((const floats *)from)[i], doubles);
  }
  for (i64 i = 0; i < count / 4; i++) ((floats *)to)[i] = __builtin_convertvector(sums[i], floats);
}

// Combines a kernel's partial results, [groups, blocks, width], in order and in f64.
// Sizes: the type, whether it is a maximum, blocks, and width.
CORE(sp_core_combine_blocks) {
  const i64 type = s[0], is_maximum = s[1], blocks = s[2], width = s[3],
            pieces = (width + LINES_PER_TASK - 1) / LINES_PER_TASK;
  for (i64 task = begin; task < end; task++) {
    i64 first = task % pieces * LINES_PER_TASK, count = least(LINES_PER_TASK, width - first);
    i64 from = task / pieces * blocks * width + first, to = task / pieces * width + first;
    i64 done = type == CORE_F32 && !is_maximum ? count / 4 * 4 : 0;
    if (done) add_float_blocks((const float *)p[0] + from, (float *)p[1] + to, blocks, width, done);
    for (i64 i = done; i < count; i++) {
      number total = get(p[0], type, from + i);
      for (i64 block = 1; block < blocks; block++) {
        number x = get(p[0], type, from + block * width + i);
        total = !is_maximum                                 ? plus(type, total, x)
                : sort_key(type, x) > sort_key(type, total) ? x
                                                            : total;
      }
      set(p[1], type, to + i, total);
    }
  }
}

// Sizes: the type, the count of elements, the range's start and end, and the shape.
// Gives whether all are in range, and the first that is not.
CORE(sp_core_check_range) {
  i64 index = 0, i = 0;
  for (; i < s[1]; i++) {
    index = get(p[0], s[0], offset_of(s + 4, 0, i)).integer;
    if (index < s[2] || index >= s[3]) break;
  }
  s[0] = i == s[1];
  s[1] = index;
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

CORE(sp_core_nonzero) {
  i64 *row = (i64 *)p[1];
  for (i64 i = 0; i < s[0] && s[1]; i++) {
    if (!p[0][i]) continue;
    for (i64 axis = s[1] - 1, rest = i; axis >= 0; rest /= s[2 + axis--])
      row[axis] = rest % s[2 + axis];
    row += s[1];
  }
}
