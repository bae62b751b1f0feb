// Normal forms for // and %. Each identity holds wherever the divisor is not 0.
#include "symshape/polynomial.h"

typedef struct {
  sp_dim quotient, rest;  // a = quotient * b + rest
} division;

static bool leads_negative(sp_dim dim) {
  return (sp_term_count(dim) ? sp_term_at(dim, 0).coefficient : dim->constant) < 0;
}

static int64_t content_of(sp_dim dim, int64_t common) {
  for (int i = 0; i < sp_term_count(dim); i++) {
    common = sp_gcd(common, sp_term_at(dim, i).coefficient);
  }
  return common;
}

// Divides each coefficient, which `divisor` divides, and rounds the constant down.
static sp_dim shrink(sp_dim dim, int64_t divisor) {
  sp_sum_builder sum = sp_begin_sum(dim->shapes);
  sum.constant = sp_floor_quotient(dim->constant, divisor);
  for (int i = 0; i < sp_term_count(dim); i++) {
    sp_add_scaled(&sum, sp_term_at(dim, i).coefficient / divisor, sp_term_at(dim, i).monomial);
  }
  return sp_end_sum(&sum);
}

static sp_term leading_term(sp_dim dim) {
  return sp_is_constant(dim) ? (sp_term){dim->constant, sp_const(dim->shapes, 1)}
                             : sp_term_at(dim, 0);
}

// One round of long division: takes the terms that b's leading term divides.
static division divide_once(sp_dim a, sp_dim b) {
  sp_term lead = leading_term(b);
  sp_sum_builder sum = sp_begin_sum(a->shapes);
  if (sp_is_constant(b)) sum.constant = sp_floor_quotient(a->constant, b->constant);
  for (int i = 0; i < sp_term_count(a); i++) {
    sp_term term = sp_term_at(a, i);
    sp_dim part = sp_monomial_quotient(term.monomial, lead.monomial);
    if (part && term.coefficient % lead.coefficient == 0) {
      sp_add_scaled(&sum, term.coefficient / lead.coefficient, part);
    }
  }
  sp_dim quotient = sp_end_sum(&sum);
  if (!sp_is_constant(b)) return (division){quotient, sp_linear(a, -1, sp_multiply(quotient, b))};
  // The constant is kept apart, since quotient * b may overflow where a does not.
  sp_dim whole = sp_linear(quotient, -quotient->constant, sp_const(a->shapes, 1));
  sp_dim rest = sp_linear(sp_linear(a, -1, sp_const(a->shapes, a->constant)), -b->constant, whole);
  return (division){
      quotient,
      sp_linear(rest, 1, sp_const(a->shapes, sp_floor_remainder(a->constant, b->constant)))};
}

// (q * b + r) // b = q + r // b, and (q * b + r) % b = r % b. A sum as divisor is divided out only
// where that leaves less to read.
static division divide(sp_dim a, sp_dim b) {
  division none = {sp_const(a->shapes, 0), a}, best = none, now = none;
  if (sp_term_count(b) + (b->constant != 0) == 1) return divide_once(a, b);
  for (int round = 0; round < 8; round++) {
    division step = divide_once(now.rest, b);
    if (sp_dim_is(step.quotient, 0)) break;
    now = (division){sp_linear(now.quotient, 1, step.quotient), step.rest};
    if (now.rest->size < best.rest->size || sp_dim_is(now.rest, 0)) best = now;
  }
  return best;
}

// The value of a // b if the facts allow only one.
static sp_dim known_quotient(sp_dim a, sp_dim b) {
  sp_range range = sp_range_of(a);
  if (sp_is_constant(b) && range.low != INT64_MIN && range.high != INT64_MAX) {
    int64_t least = sp_floor_quotient(range.low, b->constant);
    if (least == sp_floor_quotient(range.high, b->constant)) return sp_const(a->shapes, least);
  }
  if (sp_is_constant(b) && !sp_has_related_symbol(a)) return NULL;
  return sp_holds(sp_dim_lt(a, b)) && sp_holds(sp_dim_ge(a, 0)) ? sp_const(a->shapes, 0) : NULL;
}

// Cancels a factor that a one-term divisor shares with every term: (a * s) // (b * s) = a // b.
static sp_dim common_factor(sp_dim a, sp_dim b) {
  if (sp_is_constant(b) || sp_term_count(b) != 1 || b->constant || a->constant) return NULL;
  sp_dim monomial = sp_term_at(b, 0).monomial;
  for (int i = 0; i < sp_factor_count(monomial); i++) {
    if (sp_dim_is(divide_once(a, sp_factor_at(monomial, i)).rest, 0)) {
      return sp_factor_at(monomial, i);
    }
  }
  return NULL;
}

static sp_dim divide_by_constant(sp_dim a, int64_t b) {
  sp_shapes *shapes = a->shapes;
  if (leads_negative(a)) {  // a // b = -((b - 1 - a) // b)
    sp_dim mirrored = sp_linear(sp_const(shapes, b - 1), -1, a);
    return sp_scaled(-1, sp_floor_divide(mirrored, sp_const(shapes, b)));
  }
  int64_t common = content_of(a, b);  // (g * x + k) // (g * c) = (x + k // g) // c
  if (common > 1) return sp_floor_divide(shrink(a, common), sp_const(shapes, b / common));
  for (int i = 0; i < sp_term_count(a); i++) {  // (x // c + y) // b = (x + c * y) // (c * b)
    sp_term term = sp_term_at(a, i);
    if (term.coefficient != 1 || term.monomial->kind != SP_DIM_FLOOR_DIV) continue;
    sp_dim x = sp_operand(term.monomial, 0), c = sp_operand(term.monomial, 1);
    if (!sp_is_constant(c) || c->constant > INT32_MAX || b > INT32_MAX) continue;
    sp_dim y = sp_linear(a, -1, term.monomial);
    return sp_floor_divide(sp_linear(x, c->constant, y), sp_scaled(b, c));
  }
  return sp_intern_pair(SP_DIM_FLOOR_DIV, a, sp_const(shapes, b));
}

static sp_dim divide_rest(sp_dim a, sp_dim b) {
  if (sp_dim_is(a, 0)) return a;
  sp_dim known = known_quotient(a, b);
  if (known) return known;
  if (sp_is_constant(b)) return divide_by_constant(a, b->constant);
  sp_dim factor = common_factor(a, b);
  if (factor)
    return sp_floor_divide(divide_once(a, factor).quotient, divide_once(b, factor).quotient);
  int64_t common = content_of(a, content_of(b, b->constant));
  if (common > 1 && !leads_negative(b) && a->constant % common == 0) {
    return sp_floor_divide(shrink(a, common), shrink(b, common));
  }
  return sp_intern_pair(SP_DIM_FLOOR_DIV, a, b);
}

// A division by the constant 0 stays as it is: it may stand in a branch that is never taken.
sp_dim sp_floor_divide(sp_dim a, sp_dim b) {
  if (sp_dim_is(b, 0)) return sp_intern_pair(SP_DIM_FLOOR_DIV, a, b);
  if (sp_is_constant(b) && b->constant < 0)
    return sp_floor_divide(sp_scaled(-1, a), sp_scaled(-1, b));
  division parts = divide(a, b);
  return sp_linear(parts.quotient, 1, divide_rest(parts.rest, b));
}

// (k * (x % c) + y) % b = (k * x + y) % b, where b divides k * c.
static sp_dim without_inner_remainders(sp_dim a, sp_dim b) {
  for (int i = 0; i < sp_term_count(a); i++) {
    sp_term term = sp_term_at(a, i);
    if (term.monomial->kind != SP_DIM_MOD) continue;
    sp_dim x = sp_operand(term.monomial, 0), c = sp_operand(term.monomial, 1);
    if (!sp_dim_is(c, 0) && sp_dim_is(divide(sp_scaled(term.coefficient, c), b).rest, 0)) {
      return sp_linear(a, term.coefficient, sp_linear(x, -1, term.monomial));
    }
  }
  return a;
}

sp_dim sp_modulo(sp_dim a, sp_dim b) {
  if (sp_dim_is(b, 0)) return sp_intern_pair(SP_DIM_MOD, a, b);
  if (sp_is_constant(b) && b->constant < 0) {
    return sp_scaled(-1, sp_modulo(sp_scaled(-1, a), sp_scaled(-1, b)));
  }
  a = divide(a, b).rest;
  if (sp_dim_is(a, 0)) return a;
  sp_dim plainer = without_inner_remainders(a, b), known = known_quotient(a, b);
  if (known) return sp_linear(a, -known->constant, b);
  if (plainer != a) return sp_modulo(plainer, b);
  sp_dim remainder = sp_intern_pair(SP_DIM_MOD, a, b);
  bool is_exact = sp_has_related_symbol(a) && sp_refute(sp_dim_ne(remainder, 0));
  return is_exact ? sp_const(a->shapes, 0) : remainder;
}

// Uses b * (a // b) = a - a % b on one term, if it has that form.
static sp_dim recombine_term(sp_dim dim, sp_term term, sp_dim quotient) {
  sp_dim a = sp_operand(quotient, 0), b = sp_operand(quotient, 1);
  if (sp_dim_is(b, 0)) return dim;
  sp_dim others = sp_scaled(term.coefficient, sp_monomial_quotient(term.monomial, quotient));
  division times = divide_once(others, b);
  if (sp_dim_is(times.quotient, 0) || !sp_dim_is(times.rest, 0)) return dim;
  sp_dim zero = sp_linear(sp_linear(a, -1, sp_modulo(a, b)), -1, sp_multiply(b, quotient));
  return sp_linear(dim, 1, sp_multiply(times.quotient, zero));
}

sp_dim sp_recombine_remainders(sp_dim dim) {
  for (int i = 0; i < sp_term_count(dim); i++) {
    sp_term term = sp_term_at(dim, i);
    for (int j = 0; j < sp_factor_count(term.monomial); j++) {
      sp_dim factor = sp_factor_at(term.monomial, j);
      if (factor->kind != SP_DIM_FLOOR_DIV) continue;
      sp_dim other = recombine_term(dim, term, factor);
      if (other->size < dim->size) return sp_recombine_remainders(other);
    }
  }
  return dim;
}
