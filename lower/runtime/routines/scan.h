// y[i] = a[i] * y[i - 1] + b[i], and running maxima. Floats are carried in f64. Each lane of a
// vector takes a line of its own.
#pragma once

#include "lower/runtime/routines/lines.h"
#include "lower/runtime/vector/transpose.h"
#include "lower/runtime/vector/wide_memory.h"

enum {
  MOST_SCANNED = 512,
  // Lines that advance together in scalar registers, so that no term waits for the last.
  FEW_SCANNED = 4,
  SHORT_SCAN = 32,  // A shorter line does not repay its transposes.
};

// A sum's factors are all 1.
typedef enum { SCAN_SUM, SCAN_LINEAR, SCAN_MAXIMUM } scan_kind;

INLINE scan_kind kind_of_scan(const line_set *set, const line_group *g) {
  const sp_scan_launch *record = set->record;
  if (record->is_maximum) return SCAN_MAXIMUM;
  if (set->along[OF_FACTORS] || set->apart[OF_FACTORS]) return SCAN_LINEAR;
  const sp_total factor = get(record->lines.type, g->at[OF_FACTORS], 0);
  const int is_one = is_real(record->lines.type) ? factor.real == 1 : factor.integer == 1;
  return is_one ? SCAN_SUM : SCAN_LINEAR;
}

// Some places of some lines. It is a copy, since a store might otherwise be taken to change it.
typedef struct {
  char *at[3];
  i64 along[3], apart[3];  // In elements, and `along` in the direction of the scan.
  i64 length, count;
} scan_block;

// It starts from the carries if it `continues`, and leaves them for the next block.
INLINE void scan_together(i32 type, scan_kind kind, int count, const scan_block *b, i64 line,
                          int continues, sp_total *carries) {
#define PLACE(x, i, j) b->at[x], (i)*b->along[x] + (line + (j)) * b->apart[x]
  sp_total y[FEW_SCANNED];
  UNROLLED_FOR (int j = 0; j < count; j++) {
    y[j] = continues ? carries[line + j] : get(type, PLACE(OF_TERMS, 0, j));
    if (!continues) put(type, PLACE(OF_SCANNED, 0, j), y[j]);
  }
  for (i64 i = !continues; i < b->length; i++) {
    UNROLLED_FOR (int j = 0; j < count; j++) {
      if (kind == SCAN_LINEAR)
        y[j] = combine(COMBINE_MUL, type, get(type, PLACE(OF_FACTORS, i, j)), y[j]);
      y[j] = combine(kind == SCAN_MAXIMUM ? COMBINE_MAX : COMBINE_ADD, type, y[j],
                     get(type, PLACE(OF_TERMS, i, j)));
      put(type, PLACE(OF_SCANNED, i, j), y[j]);
    }
  }
  UNROLLED_FOR (int j = 0; j < count; j++) carries[line + j] = y[j];
#undef PLACE
}

INLINE void scan_block_as(i32 type, scan_kind kind, scan_block b, int continues,
                          sp_total *carries) {
  i64 line = 0;
  for (; line + FEW_SCANNED <= b.count; line += FEW_SCANNED)
    scan_together(type, kind, FEW_SCANNED, &b, line, continues, carries);
  for (; line < b.count; line++) scan_together(type, kind, 1, &b, line, continues, carries);
}

// Lines that lie side by side advance a few places at a time, so that each cache line is read once.
INLINE void scan_elements(i32 type, const line_set *set, const line_group *g) {
  const int is_reversed = ((const sp_scan_launch *)set->record)->is_reversed;
  const i64 places = lie_side_by_side(set, OF_SCANNED)
                         ? SHORT_SCAN / (g->count > SHORT_SCAN ? 8 : 1)
                         : set->length;
  const scan_kind kind = kind_of_scan(set, g);
  sp_total carries[MOST_SCANNED];
  for (i64 done = 0; done < set->length; done += places) {
    scan_block b = {.length = least(places, set->length - done), .count = g->count};
    for (int x = 0; x < 3; x++) {
      b.at[x] =
          g->at[x] + (is_reversed ? set->length - 1 - done : done) * set->along[x] * set->bytes[x];
      b.along[x] = is_reversed ? -set->along[x] : set->along[x];
      b.apart[x] = set->apart[x];
    }
    if (kind == SCAN_SUM) scan_block_as(type, SCAN_SUM, b, done > 0, carries);
    if (kind == SCAN_LINEAR) scan_block_as(type, SCAN_LINEAR, b, done > 0, carries);
    if (kind == SCAN_MAXIMUM) scan_block_as(type, SCAN_MAXIMUM, b, done > 0, carries);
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
  transpose_words(square, LANES, x.at, x.column, lines, terms, SOURCE_IS_FAR);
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
  if (result.column != 1) copy_words(result, to, terms, n, TARGET_IS_FAR);
  return y;
}

INLINE void load_square(vf32 x[LANES], const line_set *set, const line_group *g, int which,
                        i64 first) {
  UNROLLED_FOR (i64 i = 0; i < LANES; i++)
    x[i] = load_f32(g->at[which], i * set->apart[which] + first, 1, LANES);
  transpose_vectors(x);
}

INLINE void store_square(vf32 x[LANES], const line_set *set, const line_group *g, i64 first) {
  transpose_vectors(x);
  UNROLLED_FOR (i64 i = 0; i < LANES; i++)
    store_f32(g->at[OF_SCANNED], i * set->apart[OF_SCANNED] + first, 1, LANES, x[i]);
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
    store_square(x, set, g, first);
  }
  *carry = y;
  return done;
}

// Likewise for a maximum, which is exact in f32.
static i64 scan_whole_maxima(const line_set *set, const line_group *g, i64 done, vf64 *carry) {
  vf32 y = to_f32_f64(*carry), x[LANES];
  for (; done + LANES <= set->length; done += LANES) {
    load_square(x, set, g, OF_TERMS, done);
    UNROLLED_FOR (i64 i = 0; i < LANES; i++)
      x[i] = y = where_f32(less_f32(y, x[i]) | ~equal_f32(x[i], x[i]), x[i], y);
    store_square(x, set, g, done);
  }
  *carry = to_f64_f32(y);
  return done;
}

static void scan_vectors(const line_set *set, const line_group *g) {
  const sp_scan_launch *record = set->record;
  const int has_squares = g->count == LANES && (u64)set->along[OF_FACTORS] <= 1 &&
                          set->along[OF_TERMS] == 1 && set->along[OF_SCANNED] == 1;
  vf64 y[MOST_SCANNED / LANES];
  for (i64 done = 0; done < set->length; done += LANES) {
    if (done && has_squares && record->is_maximum) {
      done = scan_whole_maxima(set, g, done, y);
    } else if (done && has_squares) {
      done = record->is_reversed ? scan_whole_squares(1, set, g, done, y)
                                 : scan_whole_squares(0, set, g, done, y);
    }
    for (i64 line = 0; line < g->count && done < set->length; line += LANES)
      y[line / LANES] = scan_square(set, g, done, line, done ? y[line / LANES] : splat_f64(0));
  }
}

// Lines of f64 that lie side by side need no carry but the results before.
static void scan_wide_vectors(const line_set *set, const line_group *g) {
  const int is_reversed = ((const sp_scan_launch *)set->record)->is_reversed;
  const i64 count = g->count, back = is_reversed ? set->along[OF_SCANNED] : -set->along[OF_SCANNED];
  const i64 a_step = set->apart[OF_FACTORS], b_step = set->apart[OF_TERMS];
  for (i64 step = 0; step < set->length; step++) {
    const i64 i = is_reversed ? set->length - 1 - step : step;
    const char *const a = g->at[OF_FACTORS] + 8 * i * set->along[OF_FACTORS];
    const char *const b = g->at[OF_TERMS] + 8 * i * set->along[OF_TERMS];
    char *const y = g->at[OF_SCANNED] + 8 * i * set->along[OF_SCANNED];
    for (i64 j = 0; j < count; j += LANES) {
      const i64 n = least(LANES, count - j);
      vf64 next = load_f64(b, j * b_step, b_step, n);
      if (step)
        next =
            add_f64(mul_f64(load_f64(a, j * a_step, a_step, n), load_f64(y, back + j, 1, n)), next);
      store_f64(y, j, 1, n, next);
    }
  }
}

static void scan_share(const sp_worker *w, const void *job, int share, int shares) {
  const line_set *set = job;
  const sp_scan_launch *record = set->record;
  const i32 type = record->lines.type;
  const int side_by_side = lie_side_by_side(set, OF_SCANNED);
  const int uses_vectors = type == TYPE_F32 && (side_by_side || set->length >= SHORT_SCAN);
  const int uses_wide_vectors =
      type == TYPE_F64 && !record->is_maximum && side_by_side && set->apart[OF_SCANNED] == 1;
  const i64 most = uses_vectors && !side_by_side ? LANES : MOST_SCANNED;
  (void)w;
  for (line_group g = share_of_lines(set, share, shares); take_lines(set, most, &g);) {
    if (uses_vectors && g.count > FEW_SCANNED) {
      scan_vectors(set, &g);
      continue;
    }
    if (uses_wide_vectors && g.count >= LANES) {
      scan_wide_vectors(set, &g);
      continue;
    }
    if (type == TYPE_F32) scan_elements(TYPE_F32, set, &g);
    if (type == TYPE_F64) scan_elements(TYPE_F64, set, &g);
    if (type == TYPE_I32) scan_elements(TYPE_I32, set, &g);
    if (type == TYPE_I64) scan_elements(TYPE_I64, set, &g);
  }
}

static void run_scan(const sp_worker *w, const void *data) {
  const sp_scan_launch *record = data;
  line_set set;
  read_lines(w, &record->lines, type_bytes(record->lines.type), type_bytes(record->lines.type),
             &set);
  share_lines(w, &set, 1, scan_share);
}
