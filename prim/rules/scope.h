// What passes between a function and a body: dims and facts go in, and result types come out.
#pragma once

#include "prim/graph/bodies.h"
#include "prim/rules/build.h"

// A parameter of a body, as its owner sees it.
typedef struct {
  sp_type type;
  sp_axes varying;  // These get symbols of their own.
  sp_value same;    // The operand, if the parameter is that very value each time. Or NULL.
  const char *name;
} sp_slot;

typedef SP_ARRAY(sp_slot) sp_slots;

typedef struct {
  sp_function *outer, *f;
  sp_slots slots;
  sp_table inward;  // From dims of the outer function to the body's.
  sp_dims given;    // The outer dims that became symbols.
} sp_scope;

// ---- scope.c

// The slots for a loop's operands. A `cond` has only captured ones, as if it carried nothing.
sp_slots sp_slots_for(sp_values operands, int carries, int scanned);
// A new body with these parameters. Outer symbols keep their names in it.
sp_scope sp_open_scope(sp_function *outer, const char *name, sp_slots slots);
// Assumes what the outer function knows of the body's dims, and `condition` unless it is NULL.
void sp_hand_facts(sp_scope *scope, sp_dim condition);
// A parameter, or a constant where its operand's elements are known.
sp_value sp_scope_value(sp_scope *scope, int slot);
sp_dim sp_dim_inside(sp_scope *scope, sp_dim outer);  // NULL if the body cannot name it.

// The condition on dims under which a bool of one element is true, or NULL if it comes from data.
sp_dim sp_condition_of(sp_value predicate);

// The way out of a body, for dims.
typedef struct {
  sp_function *outer;
  sp_table images;
} sp_exit;

// Solves the body's symbols from the slots' dims, apart from those that are `varying`.
sp_exit sp_find_exit(sp_function *outer, const sp_function *body, sp_slots slots);
// NULL if the dim depends on data or on a varying dim. The result has a value even where the body
// does not run, and so has not made its checks.
sp_dim sp_dim_outside(sp_exit *exit, sp_dim inner);

// ---- fit.c

// Appends to `operands` the weights that the functions hold, as weights of `f`.
void sp_capture_weights(sp_function *f, sp_bodies given, sp_values *operands);

// Builds `given` again as a body of `outer`, for these slots and under the outer facts. The slots
// go on past its parameters with the captured weights. A check that is then refuted is an error if
// the body `surely_runs`; otherwise the body keeps its own types, and fails only if it does run.
sp_scope sp_fit_body(sp_function *outer, const sp_function *given, sp_slots slots, sp_dim condition,
                     bool surely_runs);
