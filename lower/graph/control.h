// A branch or a loop in the index graph. It is a call whose bodies are lowered like any function.
#pragma once

#include "lower/graph/graph.h"

typedef struct {
  // A copy that holds the weights and constants which the op captures, so that they are constants
  // of its own graph. Their parameters stay, but are not read.
  sp_function *f;
  SP_ARRAY(sp_donation) updates;  // The carries that it changes in place.
  const struct sp_fusion *fusion;
  int number;  // In dumps.
} sp_lowered_body;

typedef struct sp_control {
  const sp_node *node;
  int count;
  sp_lowered_body bodies[2];
  sp_dim condition;  // Of a branch that is on dims; otherwise its predicate is the last operand.
  int *operands;     // For each parameter, its place among the def's operands, or -1.
  // The sizes of its results are known only once it has run. It then ends its stage, and they are
  // inputs of the next, whose addresses are in these slots.
  bool is_open;
  int *addresses;
} sp_control;
