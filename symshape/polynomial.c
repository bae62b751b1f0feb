#include "symshape/polynomial.h"

#include <stdlib.h>

enum { MAX_DEGREE = 64 };

sp_sum_builder sp_begin_sum(sp_shapes *shapes) {
  return (sp_sum_builder){shapes, sp_arena_save(&shapes->scratch)};
}

void sp_add_scaled(sp_sum_builder *sum, int64_t scale, sp_dim dim) {
  sp_context *context = sum->shapes->context;
  sum->constant =
      sp_checked_add(context, sum->constant, sp_checked_multiply(context, scale, dim->constant));
  for (int i = 0; i < sp_term_count(dim); i++) {
    sp_term term = sp_term_at(dim, i);
    term.coefficient = sp_checked_multiply(context, scale, term.coefficient);
    SP_PUSH(&sum->shapes->scratch, &sum->terms, term);
  }
}

static int compare_terms(const void *a, const void *b) {
  return sp_compare_dims(((const sp_term *)a)->monomial, ((const sp_term *)b)->monomial);
}

static void sort_terms(sp_term *terms, int count) {
  for (int i = 1; i < count; i++) {
    if (compare_terms(&terms[i - 1], &terms[i]) > 0) {
      qsort(terms, (size_t)count, sizeof *terms, compare_terms);
      return;
    }
  }
}

static int merge_like_terms(sp_context *context, sp_term *terms, int count) {
  int kept = 0;
  for (int i = 0; i < count;) {
    sp_term term = terms[i++];
    for (; i < count && terms[i].monomial == term.monomial; i++) {
      term.coefficient = sp_checked_add(context, term.coefficient, terms[i].coefficient);
    }
    if (term.coefficient) terms[kept++] = term;
  }
  return kept;
}

// The terms are sorted and distinct, and none is 0.
static sp_dim intern_sum(sp_sum_builder *sum) {
  const sp_term *terms = sum->terms.items;
  int count = sum->terms.count;
  sp_dim dim;
  if (!terms || count == 0) {
    dim = sp_const(sum->shapes, sum->constant);
  } else if (count == 1 && terms[0].coefficient == 1 && sum->constant == 0) {
    dim = terms[0].monomial;
  } else {
    dim = sp_intern(sum->shapes, SP_DIM_ADD, sum->constant, terms, count);
  }
  sp_arena_rewind(&sum->shapes->scratch, sum->mark);
  return dim;
}

sp_dim sp_end_sum(sp_sum_builder *sum) {
  sort_terms(sum->terms.items, sum->terms.count);
  sum->terms.count = merge_like_terms(sum->shapes->context, sum->terms.items, sum->terms.count);
  return intern_sum(sum);
}

sp_dim sp_linear(sp_dim a, int64_t scale, sp_dim b) {
  if (sp_dim_is(b, 0)) return a;
  sp_sum_builder sum = sp_begin_sum(a->shapes);
  sp_context *context = a->shapes->context;
  int a_count = sp_term_count(a), b_count = sp_term_count(b);
  sum.constant =
      sp_checked_add(context, a->constant, sp_checked_multiply(context, scale, b->constant));
  sum.terms.items = SP_NEW(&a->shapes->scratch, sp_term, a_count + b_count);
  for (int i = 0, j = 0;
       i < a_count || j < b_count;) {  // Both are sorted, so they merge in one pass.
    int order = i == a_count ? 1
                : j == b_count
                    ? -1
                    : sp_compare_dims(sp_term_at(a, i).monomial, sp_term_at(b, j).monomial);
    sp_term term = order <= 0 ? sp_term_at(a, i++) : (sp_term){0, sp_term_at(b, j).monomial};
    if (order >= 0)
      term.coefficient =
          sp_checked_add(context, term.coefficient,
                         sp_checked_multiply(context, scale, sp_term_at(b, j++).coefficient));
    if (term.coefficient) sum.terms.items[sum.terms.count++] = term;
  }
  return intern_sum(&sum);
}

sp_dim sp_scaled(int64_t scale, sp_dim dim) {
  return scale == 1 ? dim : sp_linear(sp_const(dim->shapes, 0), scale, dim);
}

static sp_dim monomial_of(sp_shapes *shapes, const sp_term *factors, int count) {
  if (count == 0) return sp_const(shapes, 1);
  return count == 1 ? factors[0].monomial : sp_intern(shapes, SP_DIM_MUL, 0, factors, count);
}

static sp_dim multiply_monomials(sp_dim a, sp_dim b) {
  int a_count = sp_factor_count(a), count = a_count + sp_factor_count(b);
  if (count > MAX_DEGREE) {
    sp_fail(a->shapes->context, SP_ERROR_LIMIT, "a product of dims is past the limit of %d factors",
            MAX_DEGREE);
  }
  sp_term factors[MAX_DEGREE];
  for (int i = 0; i < count; i++) {
    factors[i] = (sp_term){0, i < a_count ? sp_factor_at(a, i) : sp_factor_at(b, i - a_count)};
  }
  sort_terms(factors, count);
  return monomial_of(a->shapes, factors, count);
}

sp_dim sp_multiply(sp_dim a, sp_dim b) {
  if (sp_is_constant(a)) return sp_scaled(a->constant, b);
  if (sp_is_constant(b)) return sp_scaled(b->constant, a);
  sp_context *context = a->shapes->context;
  if ((int64_t)sp_term_count(a) * sp_term_count(b) > SP_MAX_DIM_TERMS) {
    sp_fail(context, SP_ERROR_LIMIT, "a product of dims is past the limit of %d terms",
            SP_MAX_DIM_TERMS);
  }
  sp_sum_builder sum = sp_begin_sum(a->shapes);
  for (int i = 0; i < sp_term_count(a); i++) {
    sp_term x = sp_term_at(a, i);
    for (int j = 0; j < sp_term_count(b); j++) {
      sp_term y = sp_term_at(b, j);
      sp_add_scaled(&sum, sp_checked_multiply(context, x.coefficient, y.coefficient),
                    multiply_monomials(x.monomial, y.monomial));
    }
    sp_add_scaled(&sum, sp_checked_multiply(context, x.coefficient, b->constant), x.monomial);
  }
  sp_add_scaled(&sum, a->constant, b);
  return sp_end_sum(&sum);
}

sp_dim sp_monomial_quotient(sp_dim monomial, sp_dim divisor) {
  if (sp_is_constant(divisor)) return monomial;
  sp_term rest[MAX_DEGREE];
  int count = 0, matched = 0;
  for (int i = 0; i < sp_factor_count(monomial); i++) {
    sp_dim factor = sp_factor_at(monomial, i);
    if (matched < sp_factor_count(divisor) && factor == sp_factor_at(divisor, matched)) {
      matched++;
    } else {
      rest[count++] = (sp_term){0, factor};
    }
  }
  return matched == sp_factor_count(divisor) ? monomial_of(monomial->shapes, rest, count) : NULL;
}

int64_t sp_content_of(sp_dim dim, int64_t common) {
  for (int i = 0; i < sp_term_count(dim); i++) {
    common = sp_gcd(common, sp_term_at(dim, i).coefficient);
  }
  return common;
}

sp_dim sp_divide_coefficients(sp_dim dim, int64_t divisor) {
  sp_sum_builder sum = sp_begin_sum(dim->shapes);
  sum.constant = sp_floor_quotient(dim->constant, divisor);
  for (int i = 0; i < sp_term_count(dim); i++) {
    sp_add_scaled(&sum, sp_term_at(dim, i).coefficient / divisor, sp_term_at(dim, i).monomial);
  }
  return sp_end_sum(&sum);
}
