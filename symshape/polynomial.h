// The canonical form, for symshape's own use.
#pragma once

#include "symshape/dim.h"

// Interns exactly what it is given.
sp_dim sp_intern(sp_shapes *shapes, sp_dim_kind kind, int64_t constant, const sp_term *terms,
                 int count);
sp_dim sp_intern_pair(sp_dim_kind kind, sp_dim a, sp_dim b);
sp_memo *sp_memo_of(sp_dim dim);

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

// divide.c
sp_dim sp_floor_divide(sp_dim a, sp_dim b);
sp_dim sp_modulo(sp_dim a, sp_dim b);
sp_dim sp_recombine_remainders(sp_dim dim);

// Whether any fact says more about the symbols of `dim` than their ranges do.
bool sp_has_related_symbol(sp_dim dim);

// refute.c: true only if `condition` and the facts have no solution in integers.
bool sp_refute(sp_dim condition);
