// Queries: the cheap ways first, then the search for a refutation of the opposite.
#include "symshape/polynomial.h"

static sp_truth compare_with_zero(sp_dim_kind kind, sp_range difference) {
  bool below = difference.low<0, above = difference.high> 0;
  bool zero = difference.low <= 0 && difference.high >= 0;
  bool wants_below = kind == SP_DIM_LESS || kind == SP_DIM_LESS_EQUAL || kind == SP_DIM_NOT_EQUAL;
  bool wants_above =
      kind == SP_DIM_GREATER || kind == SP_DIM_GREATER_EQUAL || kind == SP_DIM_NOT_EQUAL;
  bool wants_zero =
      kind == SP_DIM_EQUAL || kind == SP_DIM_LESS_EQUAL || kind == SP_DIM_GREATER_EQUAL;
  bool may_hold = (below && wants_below) || (zero && wants_zero) || (above && wants_above);
  bool may_fail = (below && !wants_below) || (zero && !wants_zero) || (above && !wants_above);
  return !may_fail ? SP_PROVED : !may_hold ? SP_REFUTED : SP_UNKNOWN;
}

// A sum of unrelated symbols reaches both ends of its interval, so there is no more to learn,
// unless the question is whether it skips 0.
static bool interval_is_exact(sp_dim difference, sp_dim_kind kind) {
  for (int i = 0; i < sp_term_count(difference); i++) {
    sp_term term = sp_term_at(difference, i);
    if (!term.monomial->symbol || term.monomial->symbol->facts.count) return false;
    if (kind == SP_DIM_NOT_EQUAL && term.coefficient != 1 && term.coefficient != -1) return false;
  }
  return true;
}

static bool is_fact(sp_dim condition) {
  return condition->stated_in == condition->shapes->fact_set;
}

static bool decide(sp_dim condition) {
  if (is_fact(condition)) return true;
  sp_dim a = sp_operand(condition, 0), b = sp_operand(condition, 1);
  if (condition->kind == SP_DIM_AND) return sp_holds(a) && sp_holds(b);
  if (condition->kind == SP_DIM_OR) {
    return sp_holds(a) || sp_holds(b) || sp_refute(sp_dim_not(condition));
  }
  sp_dim difference = sp_linear(sp_simplify(a), -1, sp_simplify(b));
  sp_truth truth = compare_with_zero(condition->kind, sp_range_of(difference));
  if (truth != SP_UNKNOWN) return truth == SP_PROVED;
  if (is_fact(sp_intern_pair(condition->kind, sp_simplify(a), sp_simplify(b)))) return true;
  if (interval_is_exact(difference, condition->kind)) return false;
  return sp_refute(sp_dim_not(SP_COMBINE(condition->kind, difference, 0)));
}

// An expression that grows past a limit while it is examined makes the answer unknown.
static bool decide_within_limits(sp_dim condition) {
  sp_shapes *shapes = condition->shapes;
  const sp_arena_mark mark = sp_arena_save(&shapes->scratch);
  sp_guard guard;
  if (SP_FAILED(shapes->context, &guard)) {
    sp_arena_rewind(&shapes->scratch, mark);
    if (shapes->context->raised.status != SP_ERROR_LIMIT) sp_fail_again(shapes->context);
    return false;
  }
  bool holds = decide(condition);
  sp_leave(shapes->context);
  return holds;
}

bool sp_holds(sp_dim condition) {
  sp_dim a = sp_operand(condition, 0), b = sp_operand(condition, 1);
  if (condition->kind < SP_DIM_AND && (a == b || (sp_is_constant(a) && sp_is_constant(b)))) {
    int sign = (a->constant > b->constant) - (a->constant < b->constant);
    return compare_with_zero(condition->kind, (sp_range){sign, sign}) == SP_PROVED;
  }
  sp_memo *memo = sp_memo_of(condition);
  if (!memo->is_decided) {
    memo->is_decided = true;  // A query that comes back to itself finds it unknown.
    memo->holds = decide_within_limits(condition);
  }
  return memo->holds;
}

sp_truth sp_prove(sp_dim condition) {
  if (sp_holds(condition)) return SP_PROVED;
  return sp_holds(sp_dim_not(condition)) ? SP_REFUTED : SP_UNKNOWN;
}

bool sp_same_dim(sp_dim a, sp_dim b) {
  return a == b || (!(sp_is_constant(a) && sp_is_constant(b)) && sp_holds(sp_dim_eq(a, b)));
}

// The greatest k for which dim >= k is proved, by bisection.
static int64_t tight_low(sp_dim dim) {
  const int64_t far = INT64_MAX / 4;
  sp_range range = sp_range_of(dim);
  if (range.low == INT64_MIN && !sp_holds(sp_dim_ge(dim, -far))) return INT64_MIN;
  int64_t proved = range.low == INT64_MIN ? -far : range.low, step = 1;
  for (bool growing = true; step > 0 && proved > -2 * far && proved < 2 * far;) {
    bool holds = sp_holds(sp_dim_ge(dim, proved + step));
    if (holds) proved += step;
    growing &= holds && step < far / 2;
    step = growing ? 2 * step : holds ? step : step / 2;
  }
  return proved;
}

sp_range sp_tight_range(sp_dim dim) {
  dim = sp_simplify(dim);
  if (sp_is_constant(dim)) return (sp_range){dim->constant, dim->constant};
  int64_t negated_high = tight_low(sp_scaled(-1, dim));
  return (sp_range){tight_low(dim), negated_high == INT64_MIN ? INT64_MAX : -negated_high};
}
