// The canonical form, for symshape's own use.
#pragma once

#include "symshape/dim.h"

// Interns exactly what it is given.
sp_dim sp_intern(sp_shapes *shapes, sp_dim_kind kind, int64_t constant, const sp_term *terms,
                 int count);
sp_dim sp_intern_pair(sp_dim_kind kind, sp_dim a, sp_dim b);
sp_memo *sp_memo_of(sp_dim dim);
// What `work` gives, or NULL if it overflows or builds a dim that is past a limit.
const void *sp_within_limits(const void *(*work)(sp_dim dim), sp_dim dim);

// Whether this is the first call for `dim` since the shapes' `samples` grew. The prover's callers
// may be in the middle of a walk, so its own walks leave `visit` alone.
static inline bool sp_mark_sampled(sp_dim dim) {
  bool is_first = dim->sampled_in != dim->shapes->samples;
  ((struct sp_expr *)dim)->sampled_in = dim->shapes->samples;
  return is_first;
}

// An order by structure, so that it is the same however the dims came to be built.
int sp_compare_dims(sp_dim a, sp_dim b);

// Any integer dim is `dim->constant` plus these terms.
static inline int sp_term_count(sp_dim dim) {
  return dim->kind == SP_DIM_ADD || sp_is_constant(dim) ? dim->count : 1;
}

static inline sp_term sp_term_at(sp_dim dim, int index) {
  return dim->kind == SP_DIM_ADD ? dim->terms[index] : (sp_term){1, dim};
}

static inline int sp_factor_count(sp_dim monomial) {
  return monomial->kind == SP_DIM_MUL ? monomial->count : 1;
}

static inline sp_dim sp_factor_at(sp_dim monomial, int index) {
  return monomial->kind == SP_DIM_MUL ? sp_operand(monomial, index) : monomial;
}

// Products are sorted first.
static inline bool sp_has_product(sp_dim dim) {
  return sp_term_count(dim) && sp_term_at(dim, 0).monomial->kind == SP_DIM_MUL;
}

static inline bool sp_is_sum_of_products(sp_dim dim) {
  return dim->kind == SP_DIM_ADD && dim->count > 1 && sp_has_product(dim);
}

// A sum being gathered in the scratch arena. Sums nest, and the inner one ends first.
typedef struct {
  sp_shapes *shapes;
  sp_arena_mark mark;
  int64_t constant;
  SP_ARRAY(sp_term) terms;
} sp_sum_builder;

sp_sum_builder sp_begin_sum(sp_shapes *shapes);
void sp_add_scaled(sp_sum_builder *sum, int64_t scale, sp_dim dim);
sp_dim sp_end_sum(sp_sum_builder *sum);

sp_dim sp_linear(sp_dim a, int64_t scale, sp_dim b);  // a + scale * b
sp_dim sp_scaled(int64_t scale, sp_dim dim);
sp_dim sp_multiply(sp_dim a, sp_dim b);
// A monomial or 1; NULL if `divisor`, a monomial or 1, does not divide it.
sp_dim sp_monomial_quotient(sp_dim monomial, sp_dim divisor);
// The greatest common divisor of `common` and the coefficients, without the constant.
int64_t sp_content_of(sp_dim dim, int64_t common);
// Divides each coefficient, which `divisor` divides, and rounds the constant down.
sp_dim sp_divide_coefficients(sp_dim dim, int64_t divisor);

// combine.c: whether each operand of `part` is one of `whole`, as nested min, max or broadcast.
bool sp_is_member(sp_dim_kind kind, sp_dim part, sp_dim whole);

// A sum with one min or max among its terms is itself one: y - min(u, v) = max(y - u, y - v).
typedef struct {
  bool is_max;
  sp_dim cases[2];
} sp_extreme;

bool sp_is_extreme(sp_dim dim);
sp_extreme sp_as_extreme(sp_dim dim);

// divide.c
typedef struct {
  sp_dim quotient, rest;  // a = quotient * b + rest
} sp_division;

sp_division sp_divide(sp_dim a, sp_dim b);  // As polynomials.
sp_dim sp_floor_divide(sp_dim a, sp_dim b);
sp_dim sp_modulo(sp_dim a, sp_dim b);

// exchange.c
// Trades quotients and remainders for each other, wherever that makes a sum shorter.
sp_dim sp_shorten_divisions(sp_dim dim);
// The same value, with each atom that is provably a multiple of a quotient in it written so. Two
// forms of one product then cancel.
sp_dim sp_in_fewest_atoms(sp_dim dim);

// Whether any fact says more about the symbols of `dim` than their ranges do.
bool sp_has_related_symbol(sp_dim dim);

// prove.c: false for a fact that is too long for the prover, or would only slow it down.
bool sp_is_usable_fact(sp_dim fact, sp_dim question);

// example.c: true only if `condition` holds at some values that the facts allow.
bool sp_has_example(sp_dim condition);

// refute.c: true only if `condition` and the facts have no solution in integers.
bool sp_refute(sp_dim condition);
