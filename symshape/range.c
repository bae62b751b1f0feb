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

static sp_range compute(sp_dim dim) {
  if (dim->kind == SP_DIM_SELECT) return of_select(dim);
  if (dim->kind != SP_DIM_ADD && dim->kind != SP_DIM_MUL) {
    return of_pair(dim->kind, sp_range_of(sp_operand(dim, 0)), sp_range_of(sp_operand(dim, 1)));
  }
  sp_range range = exactly(dim->kind == SP_DIM_MUL ? 1 : dim->constant);
  for (int i = 0; i < dim->count; i++) {
    sp_range part = sp_range_of(sp_operand(dim, i));
    range = dim->kind == SP_DIM_MUL
                ? multiply(range, part)
                : add(range, multiply(exactly(dim->terms[i].coefficient), part));
  }
  return range;
}

sp_range sp_range_of(sp_dim dim) {
  if (sp_is_constant(dim)) return exactly(dim->constant);
  if (dim->symbol) return dim->symbol->range;
  sp_memo *memo = sp_memo_of(dim);
  if (!memo->has_range) memo->range = compute(dim);
  memo->has_range = true;
  return memo->range;
}
