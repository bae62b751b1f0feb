// Replaying a function's live statements into another, through the same constructor.
#pragma once

#include "prim/graph/call.h"

typedef struct sp_replay {
  const sp_function *from;
  sp_function *to;
  sp_arena *arena;   // Freed when the pass ends.
  sp_value *values;  // By the old value's id.
  sp_table dims;
  void *data;
  bool widens_floats;  // Every floating-point type becomes f64.
  // If not NULL, each body goes through this pass first, with the same `data` and `widens_floats`.
  // Either way its op then fits it to its operands, which keeps the order of its statements.
  void (*body_pass)(struct sp_replay *r);
  bool keeps_carriers;      // Sizes that were written as %values still are.
  bool skips_proved_facts;  // An `assume` that says nothing new is left out.
  bool is_inlining;         // Values lose their names, and an `assume` is a check.
} sp_replay;

// replay.c
sp_function *sp_run_pass(const sp_function *from, void (*pass)(sp_replay *r), void *data);
// For a pass that needs the result of another: runs `pass` on `temporary`, and frees that.
sp_function *sp_run_pass_and_free(sp_function *temporary, void (*pass)(sp_replay *r), void *data);
sp_dim sp_replay_dim(sp_replay *r, sp_dim dim);
sp_type sp_replay_type(sp_replay *r, sp_value value);
sp_arg *sp_replay_args(sp_replay *r, const sp_node *node);
void sp_replay_symbol(sp_replay *r, sp_dim symbol);
// A symbol that r->dims already maps is not made again.
void sp_replay_these_parameters(sp_replay *r, const sp_value *parameters, int count);
void sp_replay_first_parameters(sp_replay *r, int count);
void sp_replay_parameters(sp_replay *r);
// Each `assume` on the parameters' symbols, so that all that follows may use it; checks too, if
// asked.
void sp_replay_facts_first(sp_replay *r, bool checks_too);
void sp_replay_node(sp_replay *r, const sp_node *node);
// The same, but `build` makes the results. It may leave NULL for one that nothing needs.
void sp_replay_node_as(sp_replay *r, const sp_node *node,
                       sp_values (*build)(sp_replay *r, const sp_node *node));
void sp_replay_body(sp_replay *r);
void sp_replay_result(sp_replay *r, int index);
void sp_replay_results(sp_replay *r);
void sp_replay_all(sp_replay *r);

// parameters.c: how the symbols follow from the dims of all parameters, taken in order.
typedef struct {
  sp_dims dims;
  sp_ints parameter, axis;  // Of each dim.
  sp_solutions solutions;
} sp_parameter_plan;

sp_parameter_plan sp_solve_parameters(sp_arena *arena, const sp_function *f);
const char *sp_parameter_label(sp_arena *arena, const sp_function *f, int index);
