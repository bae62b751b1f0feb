// Passes. Each replays a function's live statements into a new one, through the same constructor.
#pragma once

#include "prim/graph/bodies.h"
#include "prim/rules/build.h"

// decompose.c
sp_function *sp_decompose_function(const sp_function *f, const sp_decompose_options *options);
sp_function *sp_decompose_for(const sp_function *f, const sp_decompose_options *options,
                              sp_target target);
// Primitives alone, with inline sizes, and every check that the inputs decide made first.
sp_function *sp_decompose_to_run(const sp_function *f);
// The same without the rules' faster formulas, so that the reference evaluator can judge those.
sp_function *sp_decompose_to_evaluate(const sp_function *f);

// grad.c
sp_function *sp_grad_function(const sp_function *f, int count, const char *const *wrt);
sp_table sp_names_in(sp_replay *r);
// "d" and the value's name, made unlike every name that is `taken`, and then added to those.
const char *sp_derivative_name(sp_replay *r, sp_table *taken, sp_value value);

// Each of these two takes over `f`, and returns it or a function in its place.
// trim.c: drops the results, carries and operands of branches and loops that nothing needs.
sp_function *sp_trim_bodies(sp_function *f);
// merge_loops.c: makes one loop of those that have the same operands and carries.
sp_function *sp_merge_twin_loops(sp_function *f);

// reads.c: writes each size that is not a constant with shape, get_slice and arithmetic.
void sp_write_size_reads(sp_replay *r);

// tidy_tangents.c: the last step of jvp. Its data points to the count of the old results, an int.
void sp_tidy_tangents(sp_replay *r);

// ancestors.c. Marks are by value id.
// What the first `result_count` results depend on, with the other results of those nodes.
bool *sp_find_ancestors(sp_arena *arena, const sp_function *f, int result_count);
// Of any node, hidden or not: it was not undone, and is no composite whose rule took its place.
bool sp_makes_values(const sp_node *node);
bool sp_marks_any(const bool *marks, sp_values values);
void sp_mark_all(bool *marks, sp_values values);

// saving_costs.c: by value id.
typedef struct {
  double bytes;  // An estimate, if its shape is symbolic.
  bool may_recompute;
} sp_saving_cost;

// `is_late` marks what depends on a result's gradient.
sp_saving_cost *sp_find_saving_costs(sp_arena *arena, const sp_function *f, const bool *is_late);

// saving.c: where to cut a gradient function.
typedef struct {
  sp_values saved;
  sp_nodes backward;  // In the order to run them.
} sp_saving;

sp_saving sp_choose_saving(sp_arena *arena, const sp_function *f);
