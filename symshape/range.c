// Interval arithmetic. A bound that does not fit is widened, never wrapped.
#include "symshape/polynomial.h"

__extension__ typedef __int128 wide;

static const sp_range anything = {INT64_MIN, INT64_MAX};
#define INFINITE ((wide)1 << 100)

static wide low_of(sp_range range) { return range.low == INT64_MIN ? -INFINITE : range.low; }
static wide high_of(sp_range range) { return range.high == INT64_MAX ? INFINITE : range.high; }
static bool is_infinite(wide bound) { return bound == INFINITE || bound == -INFINITE; }

static int64_t clamped(wide value, int64_t least, int64_t greatest) {
  return value < least ? least : value > greatest ? greatest : (int64_t)value;
}

static sp_range between(wide low, wide high) {
  return (sp_range){clamped(low, INT64_MIN, INT64_MAX - 1),
                    clamped(high, INT64_MIN + 1, INT64_MAX)};
}

static sp_range add(sp_range a, sp_range b) {
  return between(low_of(a) + low_of(b), high_of(a) + high_of(b));
}

static wide times(wide a, wide b) {
  if (a == 0 || b == 0) return 0;
  if (is_infinite(a) || is_infinite(b)) return (a < 0) == (b < 0) ? INFINITE : -INFINITE;
  return a * b;
}

static sp_range multiply(sp_range a, sp_range b) {
  wide low = times(low_of(a), low_of(b)), high = low;
  for (int i = 1; i < 4; i++) {
    wide corner = times(i & 1 ? high_of(a) : low_of(a), i & 2 ? high_of(b) : low_of(b));
    if (corner < low) low = corner;
    if (corner > high) high = corner;
  }
  return between(low, high);
}

// A divisor that may be 0 gives no bounds: the division may stand in a branch that is not taken.
static sp_range floor_divide(sp_range a, sp_range b) {
  if (b.low < 1) return anything;
  sp_range range = anything;
  if (a.low != INT64_MIN) {
    range.low = a.low < 0             ? sp_floor_quotient(a.low, b.low)
                : b.high == INT64_MAX ? 0
                                      : a.low / b.high;
  }
  if (a.high != INT64_MAX) {
    range.high = a.high >= 0 ? a.high / b.low : sp_floor_quotient(a.high, b.high);
  }
  return range;
}

static sp_range modulo(sp_range a, sp_range b) {
  if (b.low < 1) return anything;
  int64_t high = b.high == INT64_MAX ? INT64_MAX : b.high - 1;
  return (sp_range){0, a.low >= 0 ? sp_least(a.high, high) : high};
}

static sp_range of_pair(sp_dim_kind kind, sp_range a, sp_range b) {
  switch (kind) {
    case SP_DIM_FLOOR_DIV: return floor_divide(a, b);
    case SP_DIM_MOD: return modulo(a, b);
    case SP_DIM_MIN: return (sp_range){sp_least(a.low, b.low), sp_least(a.high, b.high)};
    case SP_DIM_MAX: return (sp_range){sp_greatest(a.low, b.low), sp_greatest(a.high, b.high)};
    default: return (sp_range){sp_least(a.low, b.low), sp_greatest(a.high, b.high)};
  }
}

static sp_range exactly(int64_t value) { return between(value, value); }

// In select(x == c, a, x), the second branch is never c.
static sp_range of_select(sp_dim dim) {
  sp_dim condition = sp_operand(dim, 0), otherwise = sp_operand(dim, 2);
  sp_range rest = sp_range_of(otherwise);
  if (condition->kind == SP_DIM_EQUAL && sp_operand(condition, 0) == otherwise &&
      rest.low < rest.high && sp_dim_is(sp_operand(condition, 1), rest.low)) {
    rest.low++;
  }
  return of_pair(SP_DIM_SELECT, sp_range_of(sp_operand(dim, 1)), rest);
}

static sp_range of_monomial(sp_dim monomial, sp_range (*of_atom)(sp_dim)) {
  sp_range range = of_atom(sp_factor_at(monomial, 0));
  for (int i = 1; i < sp_factor_count(monomial); i++)
    range = multiply(range, of_atom(sp_factor_at(monomial, i)));
  return range;
}

static sp_range of_terms(sp_dim dim, sp_range (*of_atom)(sp_dim)) {
  sp_range range = exactly(dim->constant);
  for (int i = 0; i < sp_term_count(dim); i++) {
    sp_term term = sp_term_at(dim, i);
    range = add(range, multiply(exactly(term.coefficient), of_monomial(term.monomial, of_atom)));
  }
  return range;
}

static int64_t origin_of(sp_dim atom) {
  int64_t low = sp_range_of(atom).low;
  return low == INT64_MIN ? 0 : low;
}

static sp_range past_origin(sp_dim atom) {
  return add(sp_range_of(atom), exactly(-origin_of(atom)));
}

// The sum with each atom counted from its least value. If h and w are at least 3, h * w - 2 * h -
// 2 * w + 4 becomes h * w + h + w + 1, whose terms no longer pull against each other.
static const void *from_origins(sp_dim dim) {
  sp_sum_builder sum = sp_begin_sum(dim->shapes);
  sum.constant = dim->constant;
  for (int i = 0; i < dim->count; i++) {
    sp_dim monomial = sp_operand(dim, i), moved = sp_const(dim->shapes, 1);
    for (int j = 0; j < sp_factor_count(monomial); j++) {
      sp_dim atom = sp_factor_at(monomial, j);
      moved = sp_multiply(moved, sp_dim_add(atom, origin_of(atom)));
    }
    sp_add_scaled(&sum, dim->terms[i].coefficient, moved);
  }
  return sp_end_sum(&sum);
}

// Whether the terms differ in sign, and multiplying them out again is cheap. The first has the most
// factors.
static bool gains_from_origins(sp_dim dim) {
  enum { MOST_FACTORS = 10, MOST_TERMS = 256 };
  if (!sp_is_sum_of_products(dim) || dim->count > MOST_TERMS ||
      sp_operand(dim, 0)->count > MOST_FACTORS)
    return false;
  for (int i = 1; i < dim->count; i++) {
    if ((dim->terms[i].coefficient < 0) != (dim->terms[0].coefficient < 0)) return true;
  }
  return false;
}

static sp_range of_polynomial(sp_dim dim) {
  sp_range range = of_terms(dim, sp_range_of);
  sp_dim moved = gains_from_origins(dim) ? sp_within_limits(from_origins, dim) : NULL;
  if (!moved || moved == dim) return range;
  sp_range other = of_terms(moved, past_origin);
  return (sp_range){sp_greatest(range.low, other.low), sp_least(range.high, other.high)};
}

static sp_range compute(sp_dim dim) {
  if (dim->kind == SP_DIM_SELECT) return of_select(dim);
  if (dim->kind == SP_DIM_ADD || dim->kind == SP_DIM_MUL) return of_polynomial(dim);
  return of_pair(dim->kind, sp_range_of(sp_operand(dim, 0)), sp_range_of(sp_operand(dim, 1)));
}

sp_range sp_range_of(sp_dim dim) {
  if (sp_is_constant(dim)) return exactly(dim->constant);
  if (dim->symbol) return dim->symbol->range;
  sp_memo *memo = sp_memo_of(dim);
  if (!memo->has_range) memo->range = compute(dim);
  memo->has_range = true;
  return memo->range;
}
