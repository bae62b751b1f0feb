// Normal forms for // and %. Each identity holds wherever the divisor is not 0.
#include "symshape/polynomial.h"

static bool leads_negative(sp_dim dim) {
  return (sp_term_count(dim) ? sp_term_at(dim, 0).coefficient : dim->constant) < 0;
}

static sp_term leading_term(sp_dim dim) {
  return sp_is_constant(dim) ? (sp_term){dim->constant, sp_const(dim->shapes, 1)}
                             : sp_term_at(dim, 0);
}

// One round of long division: takes the terms that b's leading term divides.
static sp_division divide_once(sp_dim a, sp_dim b) {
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
  if (!sp_is_constant(b))
    return (sp_division){quotient, sp_linear(a, -1, sp_multiply(quotient, b))};
  // The constant is kept apart, since quotient * b may overflow where a does not.
  sp_dim whole = sp_linear(quotient, -quotient->constant, sp_const(a->shapes, 1));
  sp_dim rest = sp_linear(sp_linear(a, -1, sp_const(a->shapes, a->constant)), -b->constant, whole);
  return (sp_division){
      quotient,
      sp_linear(rest, 1, sp_const(a->shapes, sp_floor_remainder(a->constant, b->constant)))};
}

// (q * b + r) // b = q + r // b, and (q * b + r) % b = r % b. A sum as divisor is divided out only
// where that leaves less to read.
sp_division sp_divide(sp_dim a, sp_dim b) {
  sp_division none = {sp_const(a->shapes, 0), a}, best = none, now = none;
  if (sp_dim_is(b, 0)) return none;
  if (sp_term_count(b) + (b->constant != 0) == 1) return divide_once(a, b);
  for (int round = 0; round < 8; round++) {
    sp_division step = divide_once(now.rest, b);
    if (sp_dim_is(step.quotient, 0)) break;
    now = (sp_division){sp_linear(now.quotient, 1, step.quotient), step.rest};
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

// Any function of an atom with only two values is a line: (x % 2 + 1) // 2 is x % 2.
static sp_dim divide_two_values(sp_dim a, int64_t b) {
  if (sp_term_count(a) != 1) return NULL;
  sp_dim atom = sp_term_at(a, 0).monomial;
  sp_range values = sp_range_of(atom);
  int64_t at_one;
  if (values.low != 0 || values.high != 1 ||
      !sp_try_add(a->constant, sp_term_at(a, 0).coefficient, &at_one))
    return NULL;
  int64_t first = sp_floor_quotient(a->constant, b);
  return sp_linear(sp_const(a->shapes, first), sp_floor_quotient(at_one, b) - first, atom);
}

// (max(u, v) + y) // b = max((u + y) // b, (v + y) // b), and so for min. That is worth it if one
// of the two always wins, as with the padding max(k - 1 - (h - 1) % s, 0) of a stride s.
static const void *divide_extreme(sp_dim quotient) {
  sp_extreme split = sp_as_extreme(sp_operand(quotient, 0));
  sp_dim b = sp_operand(quotient, 1), first = sp_floor_divide(split.cases[0], b);
  sp_dim cases[] = {first, sp_floor_divide(split.cases[1], b)};
  for (int i = 0; i < 2; i++) {
    sp_dim other = cases[1 - i];
    if (sp_holds(split.is_max ? sp_dim_ge(cases[i], other) : sp_dim_le(cases[i], other)))
      return cases[i];
  }
  return NULL;
}

// (k * (x % c) + y) // b = (k * x + y) // b - k * c / b * (x // c), where b divides k * c. That is
// worth it if y cancels x, as in (x - x % 4 + 3) // 4.
static const void *divide_inner_remainder(sp_dim quotient) {
  sp_dim a = sp_operand(quotient, 0), b = sp_operand(quotient, 1);
  for (int i = 0; i < a->count; i++) {
    sp_term term = a->terms[i];
    if (term.monomial->kind != SP_DIM_MOD) continue;
    sp_dim x = sp_operand(term.monomial, 0), c = sp_operand(term.monomial, 1);
    sp_division times = sp_divide(sp_scaled(term.coefficient, c), b);
    if (sp_dim_is(c, 0) || !sp_dim_is(times.rest, 0)) continue;
    sp_dim rest = sp_simplify(sp_linear(a, term.coefficient, sp_linear(x, -1, term.monomial)));
    if (rest->size >= a->size) continue;
    sp_dim result =
        sp_linear(sp_floor_divide(rest, b), -1, sp_multiply(times.quotient, sp_floor_divide(x, c)));
    if (result->size < quotient->size) return result;
  }
  return NULL;
}

static bool has_remainder_term(sp_dim a) {
  for (int i = 0; a->kind == SP_DIM_ADD && i < a->count; i++) {
    if (sp_operand(a, i)->kind == SP_DIM_MOD) return true;
  }
  return false;
}

static sp_dim divide_by_cases(sp_dim a, sp_dim b) {
  sp_dim plain = divide_two_values(a, b->constant);
  if (!plain && sp_is_extreme(a))
    plain = sp_within_limits(divide_extreme, sp_intern_pair(SP_DIM_FLOOR_DIV, a, b));
  if (!plain && has_remainder_term(a))
    plain = sp_within_limits(divide_inner_remainder, sp_intern_pair(SP_DIM_FLOOR_DIV, a, b));
  return plain;
}

static sp_dim divide_by_constant(sp_dim a, int64_t b) {
  sp_shapes *shapes = a->shapes;
  if (leads_negative(a)) {  // a // b = -((b - 1 - a) // b)
    sp_dim mirrored = sp_linear(sp_const(shapes, b - 1), -1, a);
    return sp_scaled(-1, sp_floor_divide(mirrored, sp_const(shapes, b)));
  }
  int64_t common = sp_content_of(a, b);  // (g * x + k) // (g * c) = (x + k // g) // c
  if (common > 1)
    return sp_floor_divide(sp_divide_coefficients(a, common), sp_const(shapes, b / common));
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

// (x % (b * c)) // b = x // b % c, if c is not negative. NULL for any other `a`.
static sp_dim divide_remainder(sp_dim a, sp_dim b) {
  if (a->kind != SP_DIM_MOD) return NULL;
  sp_division c = sp_divide(sp_operand(a, 1), b);
  if (!sp_dim_is(c.rest, 0) || !sp_holds(sp_dim_ge(c.quotient, 0))) return NULL;
  return sp_modulo(sp_floor_divide(sp_operand(a, 0), b), c.quotient);
}

static sp_dim divide_rest(sp_dim a, sp_dim b) {
  if (sp_dim_is(a, 0)) return a;
  sp_dim known = known_quotient(a, b);
  if (!known) known = divide_remainder(a, b);
  if (known) return known;
  if (sp_is_constant(b)) return divide_by_constant(a, b->constant);
  sp_dim factor = common_factor(a, b);
  if (factor)
    return sp_floor_divide(divide_once(a, factor).quotient, divide_once(b, factor).quotient);
  int64_t common = sp_content_of(a, sp_content_of(b, b->constant));
  if (common > 1 && !leads_negative(b) && a->constant % common == 0) {
    return sp_floor_divide(sp_divide_coefficients(a, common), sp_divide_coefficients(b, common));
  }
  return sp_intern_pair(SP_DIM_FLOOR_DIV, a, b);
}

// Padding to a multiple gives sums such as x + -x % c. Only as c * ((x + c - 1) // c) does that
// show what divides it.
static sp_dim as_dividend(sp_dim a) { return has_remainder_term(a) ? sp_simplify(a) : a; }

// A division by the constant 0 stays as it is: it may stand in a branch that is never taken.
sp_dim sp_floor_divide(sp_dim a, sp_dim b) {
  if (sp_dim_is(b, 0)) return sp_intern_pair(SP_DIM_FLOOR_DIV, a, b);
  if (sp_is_constant(b) && b->constant < 0)
    return sp_floor_divide(sp_scaled(-1, a), sp_scaled(-1, b));
  a = as_dividend(a);
  sp_dim plain = sp_is_constant(b) && b->constant > 1 ? divide_by_cases(a, b) : NULL;
  if (plain) return plain;
  sp_division parts = sp_divide(a, b);
  return sp_linear(parts.quotient, 1, divide_rest(parts.rest, b));
}

// (k * (x % c) + y) % b = (k * x + y) % b, where b divides k * c.
static sp_dim without_inner_remainders(sp_dim a, sp_dim b) {
  for (int i = 0; i < sp_term_count(a); i++) {
    sp_term term = sp_term_at(a, i);
    if (term.monomial->kind != SP_DIM_MOD) continue;
    sp_dim x = sp_operand(term.monomial, 0), c = sp_operand(term.monomial, 1);
    if (!sp_dim_is(c, 0) && sp_dim_is(sp_divide(sp_scaled(term.coefficient, c), b).rest, 0)) {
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
  a = sp_divide(as_dividend(a), b).rest;
  if (sp_dim_is(a, 0)) return a;
  sp_dim plainer = without_inner_remainders(a, b), known = known_quotient(a, b);
  if (known) return sp_linear(a, -known->constant, b);
  if (plainer != a) return sp_modulo(plainer, b);
  sp_dim remainder = sp_intern_pair(SP_DIM_MOD, a, b);
  sp_dim is_inexact = sp_dim_ne(remainder, 0);
  bool is_exact = sp_has_related_symbol(a) && !sp_has_example(is_inexact) && sp_refute(is_inexact);
  return is_exact ? sp_const(a->shapes, 0) : remainder;
}
