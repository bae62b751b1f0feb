// Queries: the cheap ways first, then the search for a refutation of the opposite.
#include <stdlib.h>

#include "symshape/linear.h"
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

static bool is_stated(sp_dim_kind kind, sp_dim a, sp_dim b) {
  bool is_symmetric = kind == SP_DIM_EQUAL || kind == SP_DIM_NOT_EQUAL;
  return is_fact(sp_intern_pair(kind, a, b)) ||
         (is_symmetric && is_fact(sp_intern_pair(kind, b, a)));
}

static bool compares_products(sp_dim condition) {
  sp_dim a = sp_operand(condition, 0), b = sp_operand(condition, 1);
  if (condition->kind >= SP_DIM_AND) return compares_products(a) || compares_products(b);
  return sp_has_product(a) || sp_has_product(b);
}

// A gradient's parameter may have a count of elements as its size, and that this is not negative is
// known before the checks that imply it. It must not bring its products into every proof.
bool sp_is_usable_fact(sp_dim fact, sp_dim question) {
  if (fact->size > 2 * SP_MAX_VARIABLES) return false;
  if (fact->kind >= SP_DIM_AND || !compares_products(fact)) return true;
  if (fact->is_size_bound && !compares_products(question)) return false;
  sp_dim difference = sp_linear(sp_operand(fact, 0), -1, sp_operand(fact, 1));
  return compare_with_zero(fact->kind, sp_range_of(difference)) != SP_PROVED;
}

static bool has_case(sp_dim cases, sp_dim wanted) {
  if (cases->kind != SP_DIM_OR) return cases == wanted;
  return has_case(sp_operand(cases, 0), wanted) || has_case(sp_operand(cases, 1), wanted);
}

// Whether the cases include `x == 1`, and `x == b` for a broadcast b that x is part of.
static bool covers_broadcast(sp_dim cases, sp_dim among) {
  sp_dim a = sp_operand(among, 0), b = sp_operand(among, 1);
  if (among->kind == SP_DIM_OR) return covers_broadcast(cases, a) || covers_broadcast(cases, b);
  if (among->kind != SP_DIM_EQUAL) return false;
  sp_dim x = a->size < b->size ? a : b, whole = x == a ? b : a;
  return whole->kind == SP_DIM_BROADCAST && has_case(cases, sp_dim_eq(x, 1)) &&
         sp_is_member(SP_DIM_BROADCAST, x, whole);
}

// Bounds on a product from the signs of its factors, which facts may give where intervals do not.
static sp_range range_by_signs(sp_dim dim) {
  const sp_range anything = {INT64_MIN, INT64_MAX};
  const sp_product *product = sp_as_product(dim);
  if (!product && sp_term_count(dim) > 1) return anything;
  sp_term term = sp_term_at(dim, 0);
  int64_t scale = product ? product->scale : term.coefficient, least = llabs(scale), end;
  bool is_negative = scale < 0;
  for (int i = 0; i < (product ? product->factors.count : term.monomial->count); i++) {
    sp_dim factor = product ? product->factors.items[i] : sp_operand(term.monomial, i);
    if (!sp_holds(sp_dim_ge(factor, 0))) {
      factor = sp_scaled(-1, factor);
      is_negative = !is_negative;
      if (!sp_holds(sp_dim_ge(factor, 0))) return anything;
    }
    if (least && !sp_holds(sp_dim_ge(factor, 1))) least = 0;
  }
  if (!sp_try_add(product ? product->offset : dim->constant, is_negative ? -least : least, &end))
    return anything;
  return is_negative ? (sp_range){INT64_MIN, end} : (sp_range){end, INT64_MAX};
}

static bool decide_comparison(sp_dim_kind kind, sp_dim a, sp_dim b) {
  sp_dim difference = sp_linear(a, -1, b);
  sp_truth truth = compare_with_zero(kind, sp_range_of(difference));
  if (truth != SP_UNKNOWN) return truth == SP_PROVED;
  if (is_stated(kind, a, b)) return true;
  if (interval_is_exact(difference, kind)) return false;
  sp_dim opposite = sp_dim_not(SP_COMBINE(kind, difference, 0));
  if (sp_has_example(opposite)) return false;
  if (!sp_has_product(difference)) return sp_refute(opposite);
  difference = sp_in_fewest_atoms(difference);
  truth = compare_with_zero(kind, sp_range_of(difference));
  if (truth == SP_UNKNOWN && sp_has_product(difference))
    truth = compare_with_zero(kind, range_by_signs(difference));
  if (truth != SP_UNKNOWN) return truth == SP_PROVED;
  return sp_refute(sp_dim_not(SP_COMBINE(kind, difference, 0)));
}

static bool decide(sp_dim condition) {
  if (is_fact(condition)) return true;
  sp_dim a = sp_operand(condition, 0), b = sp_operand(condition, 1);
  if (condition->kind == SP_DIM_AND) return sp_holds(a) && sp_holds(b);
  if (condition->kind != SP_DIM_OR)
    return decide_comparison(condition->kind, sp_simplify(a), sp_simplify(b));
  if (covers_broadcast(condition, condition)) return true;
  sp_dim opposite = sp_dim_not(condition);
  return !sp_has_example(opposite) && (sp_holds(a) || sp_holds(b) || sp_refute(opposite));
}

static const void *if_proved(sp_dim condition) { return decide(condition) ? condition : NULL; }

bool sp_holds(sp_dim condition) {
  sp_dim a = sp_operand(condition, 0), b = sp_operand(condition, 1);
  if (condition->kind < SP_DIM_AND && (a == b || (sp_is_constant(a) && sp_is_constant(b)))) {
    int sign = (a->constant > b->constant) - (a->constant < b->constant);
    return compare_with_zero(condition->kind, (sp_range){sign, sign}) == SP_PROVED;
  }
  sp_memo *memo = sp_memo_of(condition);
  if (!memo->holds && memo->unproved_at != condition->shapes->lessons) {
    // A query that comes back to itself finds it unknown.
    memo->unproved_at = condition->shapes->lessons;
    memo->holds = sp_within_limits(if_proved, condition) != NULL;
  }
  return memo->holds;
}

sp_truth sp_prove(sp_dim condition) {
  if (sp_holds(condition)) return SP_PROVED;
  return sp_holds(sp_dim_not(condition)) ? SP_REFUTED : SP_UNKNOWN;
}

bool sp_same_dim(sp_dim a, sp_dim b) {
  if (a == b || (sp_is_constant(a) && sp_is_constant(b))) return a == b;
  // The prover's budget must not make the answer depend on which comes first.
  return sp_holds(sp_compare_dims(a, b) < 0 ? sp_dim_eq(a, b) : sp_dim_eq(b, a));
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
