// y[i] = a[i] * y[i - 1] + b[i], and running maxima. Floats are carried in f64. Each lane of a
// vector takes a line of its own.
#pragma once

#include "lower/runtime/routines/lines.h"
#include "lower/runtime/vector/transpose.h"
#include "lower/runtime/vector/wide.h"

// Of lines that do not lie side by side a few advance together, so that no term waits for the last.
enum { MOST_SCANNED = 512, FEW_SCANNED = 4 };

INLINE void scan_elements(i32 type, const line_set *set, const line_group *g) {
  const sp_scan_launch *record = set->record;
  const i64 length = set->length, count = g->count;
  sp_total y[MOST_SCANNED];
  for (i64 done = 0; done < length; done++) {
    const i64 i = record->is_reversed ? length - 1 - done : done;
    for (i64 line = 0; line < count; line++) {
#define PLACE(x) g->at[x], i * set->along[x] + line * set->apart[x]
      sp_total next = get(type, PLACE(OF_TERMS));
      if (done && record->is_maximum) {
        next = combine(COMBINE_MAX, type, y[line], next);
      } else if (done) {
        sp_total kept = combine(COMBINE_MUL, type, get(type, PLACE(OF_FACTORS)), y[line]);
        next = combine(COMBINE_ADD, type, kept, next);
      }
      put(type, PLACE(OF_SCANNED), y[line] = next);
#undef PLACE
    }
  }
}

INLINE word_matrix terms_by_lines(const line_set *set, const line_group *g, int x, i64 term,
                                  i64 line) {
  return (word_matrix){(word *)g->at[x] + term * set->along[x] + line * set->apart[x],
                       set->along[x], set->apart[x]};
}

// Lines that are each contiguous go by way of a transposed square.
INLINE word_matrix in_vectors(word_matrix x, word *square, i64 terms, i64 lines) {
  if (x.row != 1 || x.column == 0 || x.column == 1) return x;
  transpose_words(square, LANES, x.at, x.column, lines, terms);
  return (word_matrix){square, LANES, 1};
}

INLINE vf64 scan_square(const line_set *set, const line_group *g, i64 done, i64 line, vf64 y) {
  const sp_scan_launch *record = set->record;
  const i64 terms = least(LANES, set->length - done), n = least(LANES, g->count - line);
  const i64 first = record->is_reversed ? set->length - done - terms : done;
  _Alignas(64) word squares[3][LANES * LANES];
  word_matrix a = in_vectors(terms_by_lines(set, g, OF_FACTORS, first, line), squares[0], terms, n);
  word_matrix b = in_vectors(terms_by_lines(set, g, OF_TERMS, first, line), squares[1], terms, n);
  word_matrix result = terms_by_lines(set, g, OF_SCANNED, first, line);
  word_matrix to = result.column == 1 ? result : (word_matrix){squares[2], LANES, 1};
  for (i64 step = 0; step < terms; step++) {
    const i64 i = record->is_reversed ? terms - 1 - step : step;
    vf64 next = to_f64_f32(load_f32(b.at, i * b.row, b.column, n));
    if (done + step && record->is_maximum) {
      next = where_f64(less_f64(y, next) | ~equal_f64(next, next), next, y);
    } else if (done + step) {
      next = add_f64(mul_f64(to_f64_f32(load_f32(a.at, i * a.row, a.column, n)), y), next);
    }
    store_f32(to.at, i * to.row, 1, n, to_f32_f64(y = next));
  }
  if (result.column != 1) copy_words(result, to, terms, n);
  return y;
}

INLINE void load_square(vf32 x[LANES], const line_set *set, const line_group *g, int which,
                        i64 first) {
  UNROLLED_FOR (i64 i = 0; i < LANES; i++)
    x[i] = load_f32(g->at[which], i * set->apart[which] + first, 1, LANES);
  transpose_vectors(x);
}

// Whole squares of LANES contiguous lines never leave the registers. A line's factors are
// contiguous too, or all the same. Returns how far it got.
INLINE i64 scan_whole_squares(int is_reversed, const line_set *set, const line_group *g, i64 done,
                              vf64 *carry) {
  const int factors_vary = set->along[OF_FACTORS] != 0;
  vf32 factors[LANES], x[LANES];
  UNROLLED_FOR (i64 i = 0; i < LANES; i++)
    factors[i] = load_f32(g->at[OF_FACTORS], 0, set->apart[OF_FACTORS], LANES);
  vf64 y = *carry;
  for (; done + LANES <= set->length; done += LANES) {
    const i64 first = is_reversed ? set->length - done - LANES : done;
    if (factors_vary) load_square(factors, set, g, OF_FACTORS, first);
    load_square(x, set, g, OF_TERMS, first);
    UNROLLED_FOR (i64 step = 0; step < LANES; step++) {
      const i64 i = is_reversed ? LANES - 1 - step : step;
      y = add_f64(mul_f64(to_f64_f32(factors[i]), y), to_f64_f32(x[i]));
      x[i] = to_f32_f64(y);
    }
    transpose_vectors(x);
    UNROLLED_FOR (i64 i = 0; i < LANES; i++)
      store_f32(g->at[OF_SCANNED], i * set->apart[OF_SCANNED] + first, 1, LANES, x[i]);
  }
  *carry = y;
  return done;
}

static void scan_vectors(const line_set *set, const line_group *g) {
  const sp_scan_launch *record = set->record;
  const int has_squares = g->count == LANES && !record->is_maximum &&
                          (u64)set->along[OF_FACTORS] <= 1 && set->along[OF_TERMS] == 1 &&
                          set->along[OF_SCANNED] == 1;
  vf64 y[MOST_SCANNED / LANES];
  for (i64 done = 0; done < set->length; done += LANES) {
    if (done && has_squares)
      done = record->is_reversed ? scan_whole_squares(1, set, g, done, y)
                                 : scan_whole_squares(0, set, g, done, y);
    for (i64 line = 0; line < g->count && done < set->length; line += LANES)
      y[line / LANES] = scan_square(set, g, done, line, done ? y[line / LANES] : splat_f64(0));
  }
}

static void scan_share(const sp_worker *w, const void *job, int share, int shares) {
  const line_set *set = job;
  const i32 type = ((const sp_scan_launch *)set->record)->lines.type;
  const i64 most = lie_side_by_side(set, OF_SCANNED) ? MOST_SCANNED
                   : type == TYPE_F32                ? LANES
                                                     : FEW_SCANNED;
  (void)w;
  for (line_group g = share_of_lines(set, share, shares); take_lines(set, most, &g);) {
    if (type == TYPE_F32 && g.count >= FEW_SCANNED) {
      scan_vectors(set, &g);
    } else {
      FOR_TYPE(type, scan_elements, set, &g);
    }
  }
}

static void run_scan(const sp_worker *w, const void *data) {
  const sp_scan_launch *record = data;
  line_set set;
  read_lines(w, &record->lines, type_bytes(record->lines.type), type_bytes(record->lines.type),
             &set);
  share_lines(w, &set, 1, scan_share);
}
