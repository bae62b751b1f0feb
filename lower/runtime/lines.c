// The cores that work on lines along an axis. Lines never meet, so no result depends on which of
// them are taken together.
#include "lower/runtime/elements.h"

// Lines that lie side by side advance together, so that memory is read in order. Of others a few
// do, so that no step waits for the one before it.
enum { MOST_LINES = 512, FEW_LINES = 4 };

// A worker's share of the lines, from which `count` evenly spaced ones are taken at a time.
typedef struct {
  const i64 *shape;
  i64 next, end, in_row, count, length;
  int pointers, is_side_by_side;
  char *p[3];
  i64 starts[3], across[3], along[3];
} lines;

INLINE i64 magnitude(i64 x) { return x < 0 ? -x : x; }

// The order of the loops suits the pointer `leading`.
static lines share_of_lines(char *const *p, const i64 *s, i64 begin, i64 end, int pointers,
                            int leading) {
  lines l = {.shape = s + LINE_SHAPE,
             .next = begin * LINES_PER_TASK,
             .end = least(end * LINES_PER_TASK, s[LINE_COUNT]),
             .length = s[LINE_LENGTH],
             .pointers = pointers};
  for (int x = 0; x < pointers; x++) {
    l.p[x] = p[x];
    l.across[x] = last_stride(l.shape, x);
    l.along[x] = s[LINE_STRIDES + x];
  }
  l.in_row = last_dim(l.shape);
  l.is_side_by_side = l.in_row > 1 && (!l.along[leading] ||
                                       magnitude(l.across[leading]) < magnitude(l.along[leading]));
  return l;
}

static int take_lines(lines *l) {
  if (l->next >= l->end) return 0;
  l->count = least(least(l->end - l->next, l->in_row - l->next % l->in_row),
                   l->is_side_by_side ? MOST_LINES : FEW_LINES);
  for (int x = 0; x < l->pointers; x++) l->starts[x] = offset_of(l->shape, x, l->next);
  l->next += l->count;
  return 1;
}

// In a core: runs the statement after it, with `l` as each group of lines in turn.
#define FOR_LINES(pointers, leading) \
  for (lines l = share_of_lines(p, s, begin, end, pointers, leading); take_lines(&l);)

// Element i of each line, and each element of one line.
INLINE series across(const lines *l, int x, i64 i) {
  return (series){l->p[x], l->starts[x] + i * l->along[x], l->across[x]};
}
INLINE series along(const lines *l, int x, i64 line) {
  return (series){l->p[x], l->starts[x] + line * l->across[x], l->along[x]};
}

// ---- Scans

INLINE void scan_lines(i64 type, const lines *l, i64 reverses) {
  number y[MOST_LINES];
  for (i64 step = 0; step < l->length; step++) {
    i64 i = reverses ? l->length - 1 - step : step;
    series a = across(l, 0, i), b = across(l, 1, i), out = across(l, 2, i);
    for (i64 line = 0; line < l->count; line++) {
      number term = item(type, b, line);
      y[line] = step ? plus(type, times(type, item(type, a, line), y[line]), term) : term;
      set_item(type, out, line, y[line]);
    }
  }
}

// The flag reverses it.
CORE(sp_core_linear_scan) { FOR_LINES(3, 2) FOR_TYPE(s[LINE_TYPE], scan_lines, &l, s[LINE_FLAG]); }

INLINE void find_maxima(i64 type, const lines *l, int gives_positions) {
  number best[MOST_LINES];
  if (gives_positions) clear_series(CORE_I64, across(l, 1, 0), l->count);
  for (i64 i = 0; i < l->length; i++) {
    series x = across(l, 0, i), out = across(l, 1, gives_positions ? 0 : i);
    for (i64 line = 0; line < l->count; line++) {
      if (i == 0 || is_larger(type, item(type, x, line), best[line])) {
        best[line] = item(type, x, line);
        if (gives_positions) set_item(CORE_I64, out, line, (number){.integer = i});
      }
      if (!gives_positions) set_item(type, out, line, best[line]);
    }
  }
}

CORE(sp_core_cummax) { FOR_LINES(2, 0) FOR_TYPE(s[LINE_TYPE], find_maxima, &l, 0); }
CORE(sp_core_reduce_argmax) { FOR_LINES(2, 0) FOR_TYPE(s[LINE_TYPE], find_maxima, &l, 1); }

// ---- Sorting

enum { MOST_BY_INSERTION = 32 };

typedef struct {
  u64 key;
  i64 position;
} sort_item;

// An unsigned key in the order of is_larger. That of an f32 has 32 bits, for fewer passes.
INLINE u64 sort_key(i64 type, number x) {
  if (!is_real(type)) return (u64)x.integer ^ (u64)1 << 63;
  const union {
    float real;
    u32 bits;
  } single = {(float)x.real};
  const u64 sign = (u64)1 << (type == CORE_F32 ? 31 : 63), ones = sign | (sign - 1);
  const u64 bits = x.real == 0 ? 0 : type == CORE_F32 ? single.bits : (u64)x.integer;
  return __builtin_isnan(x.real) ? ones : bits ^ (sign | (ones & -(u64)(bits >= sign)));
}

// Only the first `wanted` items come out right.
static const sort_item *insertion_sort(sort_item *items, i64 length, i64 wanted) {
  for (i64 i = 1; i < length; i++) {
    sort_item moving = items[i];
    i64 at = least(i, wanted);
    for (; at > 0 && items[at - 1].key > moving.key; at--) items[at] = items[at - 1];
    items[at] = moving;
  }
  return items;
}

// By bytes from the lowest up, leaving out those that all keys share.
static const sort_item *radix_sort(sort_item *from, sort_item *to, i64 length) {
  u64 varying = 0;
  for (i64 i = 1; i < length; i++) varying |= from[i].key ^ from[0].key;
  for (int shift = 0; shift < 64; shift += 8) {
    if (!(varying >> shift & 255)) continue;
    i64 places[257] = {0};
    for (i64 i = 0; i < length; i++) places[(from[i].key >> shift & 255) + 1]++;
    for (int byte = 1; byte < 256; byte++) places[byte] += places[byte - 1];
    for (i64 i = 0; i < length; i++) to[places[from[i].key >> shift & 255]++] = from[i];
    sort_item *sorted = to;
    to = from;
    from = sorted;
  }
  return from;
}

INLINE void sort_lines(i64 type, const lines *l, i64 descends, i64 wanted, sort_item *items) {
  for (i64 line = 0, length = l->length; line < l->count; line++) {
    series x = along(l, 0, line), out = along(l, 1, line);
    for (i64 i = 0; i < length; i++)
      items[i] = (sort_item){sort_key(type, item(type, x, i)) ^ -(u64)descends, i};
    const sort_item *sorted = wanted <= MOST_BY_INSERTION
                                  ? insertion_sort(items, length, wanted)
                                  : radix_sort(items, items + length, length);
    for (i64 i = 0; i < wanted; i++)
      set_item(CORE_I64, out, i, (number){.integer = sorted[i].position});
  }
}

// The flag makes it descend. Extra: how many positions of each line to give. It needs 32 bytes of
// scratch for each element of a line.
CORE(sp_core_argsort) {
  sort_item *items = (sort_item *)scratch;
  FOR_LINES(2, 0) FOR_TYPE(s[LINE_TYPE], sort_lines, &l, s[LINE_FLAG], s[LINE_EXTRAS], items);
}

// ---- Scatters

INLINE void put_lines(i64 type, const lines *l, const i64 *s) {
  const i64 index_type = s[LINE_EXTRAS], size = s[LINE_EXTRAS + 1], adds = s[LINE_FLAG];
  const int adds_rows = adds && l->across[0] == 0;  // All of the lines have the same indices.
  for (i64 i = 0; i < l->length; i++) {
    series indices = across(l, 0, i), values = across(l, 1, i);
    for (i64 line = 0; line < (adds_rows ? 1 : l->count); line++) {
      i64 index = item(index_type, indices, line).integer;
      series out = across(l, 2, index < 0 ? index + size : index);
      if (adds_rows) {
        add_series(type, out, values, l->count);
      } else {
        number x = item(type, values, line);
        set_item(type, out, line, adds ? plus(type, item(type, out, line), x) : x);
      }
    }
  }
}

// Pointers: indices, values, and the result, which already holds x. The flag adds. Extras: the type
// of the indices, and the size of the axis.
CORE(sp_core_put_along_axis) { FOR_LINES(3, 2) FOR_TYPE(s[LINE_TYPE], put_lines, &l, s); }

// Both orders of the loops add an element's terms from the first window to the last.
INLINE void fold_lines(i64 type, const lines *l, const i64 *extras) {
  const i64 size = extras[0], stride = extras[1], step = extras[2], dilation = extras[3],
            length = extras[4];
  if (l->is_side_by_side) {
    for (i64 i = 0; i < length; i++) clear_series(type, across(l, 1, i), l->count);
    for (i64 i = 0; i < l->length; i++) {
      series from = across(l, 0, i);
      for (i64 j = 0; j < size; j++, from.at += stride)
        add_series(type, across(l, 1, i * step + j * dilation), from, l->count);
    }
    return;
  }
  for (i64 line = 0; line < l->count; line++) {
    const series from = along(l, 0, line), to = along(l, 1, line);
    clear_series(type, to, length);
    for (i64 j = size - 1; j >= 0 && l->length; j--) {
      add_series(
          type,
          (series){to.p, to.at + j * dilation * to.stride, l->length > 1 ? step * to.stride : 0},
          (series){from.p, from.at + j * stride, from.stride}, l->length);
    }
  }
}

// A line holds windows. Extras: a window's size and stride, the step, the dilation, and the
// result's length.
CORE(sp_core_fold) { FOR_LINES(2, 1) FOR_TYPE(s[LINE_TYPE], fold_lines, &l, s + LINE_EXTRAS); }

// ---- Sums whose axes the run decides

enum { PARTIAL_SUMS = 16 };

INLINE void sum_side_by_side(i64 type, const lines *l, const i64 *summed) {
  number sums[MOST_LINES];
  for (i64 line = 0; line < l->count; line++) sums[line] = (number){0};
  for (i64 first = 0; first < l->length; first += last_dim(summed)) {
    series x = across(l, 0, 0);
    x.at += offset_of(summed, 0, first);
    for (i64 i = 0; i < last_dim(summed); i++, x.at += last_stride(summed, 0))
      add_to_sums(type, sums, x, l->count);
  }
  store_sums(type, across(l, 1, 0), sums, l->count);
}

// For one line, since the result's last dim is 1.
INLINE void sum_line(i64 type, const lines *l, const i64 *summed) {
  const i64 row = last_dim(summed), stride = last_stride(summed, 0);
  number sums[PARTIAL_SUMS] = {{0}};
  for (i64 first = 0; first < l->length; first += row) {
    const i64 at = l->starts[0] + offset_of(summed, 0, first);
    for (i64 i = 0; i < row; i += PARTIAL_SUMS)
      add_to_sums(type, sums, (series){l->p[0], at + i * stride, stride},
                  least(PARTIAL_SUMS, row - i));
  }
  for (i64 i = 1; i < least(PARTIAL_SUMS, row); i++) sums[0] = plus(type, sums[0], sums[i]);
  set(l->p[1], type, l->starts[1], sums[0]);
}

// A "line" is all that is summed into one element; its shape, for pointer 0, follows the usual one.
CORE(sp_core_reduce_as) {
  const i64 *summed = s + LINE_SHAPE + 1 + 3 * s[LINE_SHAPE];
  FOR_LINES(2, 0) {
    if (l.is_side_by_side) {
      FOR_TYPE(s[LINE_TYPE], sum_side_by_side, &l, summed);
    } else {
      FOR_TYPE(s[LINE_TYPE], sum_line, &l, summed);
    }
  }
}
