// A count of elements is a product of sizes, which the canonical form multiplies out. This finds
// the product again: h * w - 2 * h - 2 * w + 4 is (h - 2) * (w - 2).
#include <stdlib.h>

#include "symshape/polynomial.h"

enum { MOST_TERMS = 256 };

static int power_in(sp_dim monomial, sp_dim atom) {
  int power = 0;
  for (int i = 0; i < sp_factor_count(monomial); i++) power += sp_factor_at(monomial, i) == atom;
  return power;
}

static int degree_in(sp_dim sum, sp_dim atom) {
  int degree = 0;
  for (int i = 0; i < sum->count; i++)
    degree = (int)sp_greatest(degree, power_in(sp_operand(sum, i), atom));
  return degree;
}

static sp_dim atom_of_least_degree(sp_dim sum) {
  sp_dim best = sp_operand(sp_operand(sum, 0), 0);
  int least = degree_in(sum, best);
  for (int i = 0; i < sum->count && least > 1 && sp_operand(sum, i)->kind == SP_DIM_MUL; i++) {
    for (int j = 0; j < sp_operand(sum, i)->count; j++) {
      sp_dim atom = sp_operand(sp_operand(sum, i), j);
      int degree = degree_in(sum, atom);
      if (degree < least) best = atom;
      least = (int)sp_least(least, degree);
    }
  }
  return best;
}

static sp_dim derivative(sp_dim dim, sp_dim atom) {
  sp_sum_builder sum = sp_begin_sum(dim->shapes);
  for (int i = 0; i < sp_term_count(dim); i++) {
    sp_term term = sp_term_at(dim, i);
    int power = power_in(term.monomial, atom);
    if (!power) continue;
    sp_add_scaled(&sum, sp_checked_multiply(dim->shapes->context, term.coefficient, power),
                  sp_monomial_quotient(term.monomial, atom));
  }
  return sp_end_sum(&sum);
}

// A factor is written with its longest term positive: h // 2 - k, and not k - h // 2.
static sp_term longest_term(sp_dim dim) {
  sp_term longest = sp_term_at(dim, 0);
  for (int i = 1; i < sp_term_count(dim); i++) {
    if (sp_term_at(dim, i).monomial->size > longest.monomial->size) longest = sp_term_at(dim, i);
  }
  return longest;
}

// Appends the factors of `dim` that are not constants, each with no constant factor of its own,
// and returns the constant that is left.
static int64_t add_factors(sp_dims *factors, sp_dim dim) {
  sp_arena *arena = &dim->shapes->arena;
  if (sp_is_constant(dim)) return dim->constant;
  const sp_product *product = sp_as_product(dim);
  if (product && product->offset == 0) {
    for (int i = 0; i < product->factors.count; i++)
      SP_PUSH(arena, factors, product->factors.items[i]);
    return product->scale;
  }
  int64_t scale = sp_content_of(dim, dim->constant);
  if (longest_term(dim).coefficient < 0) scale = -scale;
  sp_dim rest = sp_divide_coefficients(dim, scale);
  for (int i = 0; i < sp_factor_count(rest); i++) SP_PUSH(arena, factors, sp_factor_at(rest, i));
  return scale;
}

// Let the sum have degree d in an atom x. A factor without x divides the coefficient of x^d, and so
// the d-th derivative. If the rest is (x + k)^d, then x + k divides the derivative before that.
static sp_dims possible_factors(sp_dim sum) {
  sp_dim atom = atom_of_least_degree(sum), linear = sum;
  for (int degree = degree_in(sum, atom); degree > 1; degree--) linear = derivative(linear, atom);
  sp_dims factors = {0};
  add_factors(&factors, derivative(linear, atom));
  if (linear != sum) add_factors(&factors, linear);
  return factors;
}

// Atoms come first, and then sums in the order of their first terms.
static int compare_factors(const void *first, const void *second) {
  sp_dim a = *(const sp_dim *)first, b = *(const sp_dim *)second;
  if (a->kind != SP_DIM_ADD || b->kind != SP_DIM_ADD) {
    int sums = (a->kind == SP_DIM_ADD) - (b->kind == SP_DIM_ADD);
    return sums ? sums : sp_compare_dims(a, b);
  }
  int order = sp_compare_dims(sp_operand(a, 0), sp_operand(b, 0));
  return order ? order : sp_compare_dims(a, b);
}

static const void *find_product(sp_dim sum) {
  sp_dims candidates = possible_factors(sum);
  for (int i = 0; i < candidates.count; i++) {
    sp_division parts = sp_divide(sum, candidates.items[i]);
    if (!sp_is_constant(parts.rest) || sp_is_constant(parts.quotient)) continue;
    sp_product product = {.offset = parts.rest->constant};
    SP_PUSH(&sum->shapes->arena, &product.factors, candidates.items[i]);
    product.scale = add_factors(&product.factors, parts.quotient);
    qsort(product.factors.items, (size_t)product.factors.count, sizeof(sp_dim), compare_factors);
    return SP_COPY(&sum->shapes->arena, &product, 1);
  }
  return NULL;
}

const sp_product *sp_as_product(sp_dim dim) {
  if (!sp_is_sum_of_products(dim) || dim->count > MOST_TERMS) return NULL;
  struct sp_expr *sum = (struct sp_expr *)dim;
  if (!sum->is_factored) sum->product = sp_within_limits(find_product, dim);
  sum->is_factored = true;
  return sum->product;
}
