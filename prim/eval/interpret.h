// The reference evaluator: plain and slow on purpose.
#pragma once

#include "prim/passes/passes.h"

// Fails unless the inputs' count, types and ranks fit. Their data is not looked at.
void sp_require_inputs(sp_context *context, const sp_function *f, int count,
                       const sp_tensor *inputs);

// Solves the symbols, and makes the checks that need no data. `f` is already decomposed.
void sp_bind_inputs(sp_arena *arena, const sp_function *f, int count, const sp_tensor *inputs);

// Returns a tensor for each result. Their data lies in the arena, the inputs or the function.
sp_tensor *sp_interpret(sp_arena *arena, const sp_function *f, int count, const sp_tensor *inputs);

void sp_require_runnable(const sp_function *f);
const char *sp_input_mismatch_message(sp_arena *arena, const sp_function *f, int parameter,
                                      int axis);

void sp_give_value(sp_dim symbol, int64_t value);

// control.c
void sp_interpret_control(sp_arena *arena, const sp_node *node, const sp_tensor *operands,
                          sp_tensor *results);
// What fails if a trip gives that stacked output another shape than the first trip did.
const char *sp_uneven_output_message(sp_arena *arena, const sp_node *node, int result);
