// Applying and differentiating branches and loops.
#pragma once

#include "prim/rules/scope.h"

// Each takes a copy of its bodies. Of a loop, `trips` counts only for a `scan` that scans nothing.
sp_values sp_apply_cond(sp_value predicate, sp_values operands, const sp_function *then,
                        const sp_function *otherwise);
sp_values sp_apply_loop(sp_function *f, const sp_loop *loop, sp_values operands);
sp_arg *sp_loop_arguments(sp_function *f, const sp_loop *loop, sp_values operands);
// What a call's attributes say. A finished node has all of it in its `loop`.
sp_loop sp_read_loop(const sp_call *call);

// A parameter with the dtype and rank of `like`, whose dims are new symbols. It suits a body that
// is about to be fitted, which gives the parameter its real dims.
sp_value sp_add_loose_parameter(sp_function *body, const char *name, sp_value like);

// loop_grad.c. Applies a fitted loop while a tape records, so that it keeps what its gradient
// needs.
sp_values sp_record_loop(sp_function *f, const sp_loop *loop, sp_values operands);
void sp_pull_back_loop(const sp_call *call, const sp_tape *tape);

// padded_loop.c. The same results from a loop whose carries are padded to their greatest shapes.
sp_values sp_apply_padded(sp_function *f, const sp_loop *loop, sp_values operands,
                          sp_values (*apply)(sp_function *f, const sp_loop *loop, sp_values));

// control.c. A body's statements on a tape of their own, with some parameters watched.
typedef struct {
  sp_replay r;
  sp_tape tape;
} sp_taped_body;

void sp_start_taped_body(sp_taped_body *taped, sp_function *owner, const sp_function *body);
void sp_run_taped_body(sp_taped_body *taped, const bool *is_watched);
// Adds a parameter for the gradient of a result.
sp_value sp_add_gradient_parameter(sp_taped_body *taped, int result);
sp_value sp_parameter_adjoint(const sp_taped_body *taped, int parameter);  // NULL if it is zero.
void sp_pull_back_cond(const sp_call *call, const sp_tape *tape);
