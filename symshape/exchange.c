// Quotients and remainders can stand for each other, so one value has many forms as a sum. Each
// exchange here adds to a sum a multiple of something that is 0, to cancel one of its terms.
#include "symshape/polynomial.h"

// a - b * (a // b) - a % b is 0. Either part may be given as the atom that is to be cancelled.
static sp_dim division_identity(sp_dim a, sp_dim b, sp_dim quotient, sp_dim remainder) {
  return sp_linear(sp_linear(a, -1, remainder), -1, sp_multiply(b, quotient));
}

// `zero` has the term -scale * atom. Cancels `term` with it, if the scale divides the rest of that.
static sp_dim cancel(sp_dim dim, sp_term term, sp_dim atom, sp_dim scale, sp_dim zero) {
  sp_division times =
      sp_divide(sp_scaled(term.coefficient, sp_monomial_quotient(term.monomial, atom)), scale);
  return sp_dim_is(times.rest, 0) ? sp_linear(dim, 1, sp_multiply(times.quotient, zero)) : dim;
}

static bool is_shorter(sp_dim a, sp_dim b) {
  return a->size != b->size ? a->size < b->size : sp_term_count(a) < sp_term_count(b);
}

static sp_dim shorter(sp_dim a, sp_dim b) { return is_shorter(b, a) ? b : a; }

// a % b = a - b * (a // b)
static sp_dim without_remainder(sp_dim dim, sp_term term, sp_dim remainder, sp_dim a) {
  sp_dim b = sp_operand(remainder, 1), one = sp_const(dim->shapes, 1);
  return cancel(dim, term, remainder, one,
                division_identity(a, b, sp_floor_divide(a, b), remainder));
}

static sp_dim exchange_remainder(sp_dim dim, sp_term term, sp_dim remainder) {
  sp_dim a = sp_operand(remainder, 0), best = without_remainder(dim, term, remainder, a);
  if (!sp_dim_is(sp_operand(remainder, 1), 2)) return best;
  return shorter(best, without_remainder(dim, term, remainder, sp_scaled(-1, a)));  // Its equal.
}

// b * (a // b) = a - a % b
static sp_dim without_quotient(sp_dim dim, sp_term term, sp_dim quotient, sp_dim a, sp_dim b) {
  sp_dim others = sp_scaled(term.coefficient, sp_monomial_quotient(term.monomial, quotient));
  if (!sp_dim_is(sp_divide(others, b).rest, 0)) return dim;
  return cancel(dim, term, quotient, b, division_identity(a, b, quotient, sp_modulo(a, b)));
}

// The c > 1 for which `coarse` is `fine` // c, as far as their constant divisors tell, or 0.
static int64_t ratio_of(sp_dim fine, sp_dim coarse) {
  if (coarse->kind != SP_DIM_FLOOR_DIV || !sp_is_constant(sp_operand(coarse, 1))) return 0;
  int64_t large = sp_operand(coarse, 1)->constant;
  if (fine == sp_operand(coarse, 0)) return large;
  if (fine->kind != SP_DIM_FLOOR_DIV || !sp_is_constant(sp_operand(fine, 1))) return 0;
  int64_t small = sp_operand(fine, 1)->constant;
  if (small < 1 || large <= small || large % small != 0) return 0;
  sp_dim gap = sp_linear(sp_operand(fine, 0), -1, sp_operand(coarse, 0));
  return sp_is_constant(gap) ? large / small : 0;
}

// Nested quotients have been merged, so h // 2 - 8 * (h // 16) does not show that it is h // 2 % 8.
static sp_dim exchange_quotient(sp_dim dim, sp_term term, sp_dim quotient) {
  enum { MOST_TERMS = 8 };
  sp_dim a = sp_operand(quotient, 0);
  sp_dim best = without_quotient(dim, term, quotient, a, sp_operand(quotient, 1));
  for (int i = 0; i < sp_term_count(dim) && sp_term_count(dim) <= MOST_TERMS; i++) {
    sp_dim fine = sp_term_at(dim, i).monomial;
    int64_t ratio = fine == a ? 0 : ratio_of(fine, quotient);
    if (!ratio || term.coefficient % ratio != 0) continue;
    sp_dim divisor = sp_const(dim->shapes, ratio), inner = sp_floor_divide(a, sp_operand(fine, 1));
    best = shorter(best, without_quotient(dim, term, quotient, inner, divisor));
  }
  return best;
}

static sp_dim exchange(sp_dim dim, sp_term term, sp_dim atom) {
  if (atom->kind != SP_DIM_FLOOR_DIV && atom->kind != SP_DIM_MOD) return dim;
  if (sp_dim_is(sp_operand(atom, 1), 0)) return dim;
  if (atom->kind == SP_DIM_FLOOR_DIV) return exchange_quotient(dim, term, atom);
  return sp_term_count(dim) > 1 ? exchange_remainder(dim, term, atom) : dim;
}

static const void *shortened(sp_dim dim) {
  for (int i = 0; i < sp_term_count(dim); i++) {
    sp_term term = sp_term_at(dim, i);
    for (int j = 0; j < sp_factor_count(term.monomial); j++) {
      sp_dim other = exchange(dim, term, sp_factor_at(term.monomial, j));
      if (is_shorter(other, dim)) return shortened(other);
    }
  }
  return dim;
}

sp_dim sp_shorten_divisions(sp_dim dim) {
  if (dim->kind != SP_DIM_ADD && dim->kind != SP_DIM_MUL) return dim;
  sp_dim other = sp_within_limits(shortened, dim);
  return other ? other : dim;
}

// ---- For proofs about products

enum { MOST_ATOMS = 24 };

typedef struct {
  int count;
  sp_dim items[MOST_ATOMS];
} atom_set;

static atom_set first_atoms_of(sp_dim dim) {
  atom_set atoms = {0};
  for (int i = 0; i < sp_term_count(dim); i++) {
    sp_dim monomial = sp_term_at(dim, i).monomial;
    for (int j = 0; j < sp_factor_count(monomial) && atoms.count < MOST_ATOMS; j++) {
      int at = 0;
      while (at < atoms.count && atoms.items[at] != sp_factor_at(monomial, j)) at++;
      if (at == atoms.count) atoms.items[atoms.count++] = sp_factor_at(monomial, j);
    }
  }
  return atoms;
}

static sp_dim substitute(sp_dim dim, sp_dim atom, sp_dim value) {
  sp_sum_builder sum = sp_begin_sum(dim->shapes);
  sum.constant = dim->constant;
  for (int i = 0; i < sp_term_count(dim); i++) {
    sp_term term = sp_term_at(dim, i);
    sp_dim product = sp_const(dim->shapes, 1);
    for (int j = 0; j < sp_factor_count(term.monomial); j++) {
      sp_dim factor = sp_factor_at(term.monomial, j);
      product = sp_multiply(product, factor == atom ? value : factor);
    }
    sp_add_scaled(&sum, term.coefficient, product);
  }
  return sp_end_sum(&sum);
}

// A U-Net's concats state h // 8 == 2 * (h // 16) and so on, and then either side may be a factor.
static sp_dim as_multiple(sp_dim fine, const atom_set *atoms) {
  for (int i = 0; i < atoms->count; i++) {
    int64_t ratio = ratio_of(fine, atoms->items[i]);
    if (ratio > 1 && sp_same_dim(fine, sp_scaled(ratio, atoms->items[i])))
      return sp_scaled(ratio, atoms->items[i]);
  }
  return NULL;
}

sp_dim sp_in_fewest_atoms(sp_dim dim) {
  atom_set atoms = first_atoms_of(dim);
  for (int i = 0; i < atoms.count; i++) {
    sp_dim multiple = as_multiple(atoms.items[i], &atoms);
    if (multiple) return sp_in_fewest_atoms(substitute(dim, atoms.items[i], multiple));
  }
  return dim;
}
