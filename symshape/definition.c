// What each atom means, as linear conditions and cases. Where an atom has no value (a division by
// zero), its definition must still allow one, since it may stand in a branch that is not taken.
#include "symshape/definition.h"

enum { LARGEST_SPLIT_DIVISOR = 8 };

static sp_dim both(sp_dim a, sp_dim b) { return sp_dim_and(a, b); }
static sp_dim either(sp_dim a, sp_dim b) { return sp_dim_or(a, b); }

static sp_dim remainder_of(sp_dim quotient) {
  return sp_linear(sp_operand(quotient, 0), -1, sp_multiply(sp_operand(quotient, 1), quotient));
}

static sp_dim define_quotient(sp_dim q) {
  sp_dim a = sp_operand(q, 0), b = sp_operand(q, 1), r = remainder_of(q);
  sp_dim positive = both(sp_dim_ge(r, 0), sp_dim_lt(r, b));
  if (sp_is_constant(b) && b->constant > 0) return positive;
  // These cases follow from the remainder's bounds, but not linearly.
  sp_dim negative_a = both(both(sp_dim_lt(a, 0), sp_dim_le(q, -1)), sp_dim_ge(q, a));
  sp_dim small_a = both(both(sp_dim_ge(a, 0), sp_dim_lt(a, b)), sp_dim_eq(q, 0));
  sp_dim large_a = both(both(sp_dim_ge(a, b), sp_dim_ge(q, 1)), sp_dim_le(q, a));
  positive = both(positive, either(either(negative_a, small_a), large_a));
  if (sp_range_of(b).low >= 1) return positive;
  sp_dim negative = both(sp_dim_le(r, 0), sp_dim_gt(r, b));
  return either(either(sp_dim_eq(b, 0), negative), positive);
}

static sp_dim define_broadcast(sp_dim r, sp_dim a, sp_dim b) {
  sp_dim b_fits = either(sp_dim_eq(b, 1), sp_dim_eq(b, a));
  return either(both(sp_dim_eq(a, 1), sp_dim_eq(r, b)), both(sp_dim_eq(r, a), b_fits));
}

sp_dim sp_definition_of(sp_dim atom) {
  if (atom->symbol || atom->kind == SP_DIM_MUL) return NULL;
  sp_dim a = sp_operand(atom, atom->count - 2), b = sp_operand(atom, atom->count - 1);
  switch (atom->kind) {
    case SP_DIM_FLOOR_DIV: return define_quotient(atom);
    case SP_DIM_MOD: return sp_dim_eq(atom, remainder_of(sp_intern_pair(SP_DIM_FLOOR_DIV, a, b)));
    case SP_DIM_BROADCAST: return define_broadcast(atom, a, b);
    case SP_DIM_SELECT:
      return either(both(sp_operand(atom, 0), sp_dim_eq(atom, a)),
                    both(sp_dim_not(sp_operand(atom, 0)), sp_dim_eq(atom, b)));
    default: {
      sp_dim_kind side = atom->kind == SP_DIM_MIN ? SP_DIM_LESS_EQUAL : SP_DIM_GREATER_EQUAL;
      return both(both(sp_combine(side, atom, a), sp_combine(side, atom, b)),
                  either(sp_dim_eq(atom, a), sp_dim_eq(atom, b)));
    }
  }
}

// x // b // c == x // (b * c), if c is not negative. Only constant divisors are merged in the
// normal form, since a product of symbolic ones could overflow where the nested quotient does not.
sp_dim sp_merged_quotient(sp_dim atom) {
  if (atom->kind != SP_DIM_FLOOR_DIV || sp_operand(atom, 0)->kind != SP_DIM_FLOOR_DIV) return NULL;
  sp_dim inner = sp_operand(atom, 0), b = sp_operand(inner, 1), c = sp_operand(atom, 1);
  if ((sp_is_constant(b) && sp_is_constant(c)) || sp_range_of(c).low < 0) return NULL;
  return sp_dim_eq(atom, sp_intern_pair(SP_DIM_FLOOR_DIV, sp_operand(inner, 0), sp_multiply(b, c)));
}

// (x + k * b) // (b * c) == (x // b + k) // c, if c is not negative. With constant divisors the
// definitions already say so. In a branch that is not taken b or c may be 0. With 0 as the value of
// each such division the equation still holds, unless b is 0 and k is not.
sp_dim sp_relate_quotients(sp_dim fine, sp_dim coarse) {
  if (fine->kind != SP_DIM_FLOOR_DIV || coarse->kind != SP_DIM_FLOOR_DIV) return NULL;
  sp_dim b = sp_operand(fine, 1), product = sp_operand(coarse, 1);
  if (sp_is_constant(product) || product == b || sp_dim_is(b, 0)) return NULL;
  sp_division c = sp_divide(product, b);
  if (!sp_dim_is(c.rest, 0)) return NULL;
  sp_division k = sp_divide(sp_linear(sp_operand(coarse, 0), -1, sp_operand(fine, 0)), b);
  if (!sp_dim_is(k.rest, 0)) return NULL;
  sp_dim nested = sp_intern_pair(SP_DIM_FLOOR_DIV, sp_linear(fine, 1, k.quotient), c.quotient);
  sp_dim same = sp_dim_eq(coarse, nested);
  if (!sp_dim_is(k.quotient, 0) && sp_range_of(b).low < 1) same = either(sp_dim_eq(b, 0), same);
  return sp_range_of(c.quotient).low >= 0 ? same : either(sp_dim_lt(c.quotient, 0), same);
}

sp_dim sp_remainder_cases(sp_dim atom) {
  if (atom->kind != SP_DIM_FLOOR_DIV) return NULL;
  sp_dim b = sp_operand(atom, 1);
  if (!sp_is_constant(b) || b->constant < 2 || b->constant > LARGEST_SPLIT_DIVISOR) return NULL;
  sp_dim r = remainder_of(atom), cases = sp_dim_eq(r, 0);
  for (int64_t value = 1; value < b->constant; value++) cases = either(cases, sp_dim_eq(r, value));
  return cases;
}
