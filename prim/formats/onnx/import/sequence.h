// Sequences exist only while a model is read. One is a list of runs, each held in a tensor.
#pragma once

#include "prim/rules/build.h"

typedef enum {
  SP_RUN_ONE,      // `data` is the one element.
  SP_RUN_STACKED,  // The elements are the rows of `data`.
  SP_RUN_JOINED,   // The elements, concatenated along `axis`, where they have `sizes`.
  SP_RUN_EARLIER,  // What the earlier trips of a loop have left, which is not at hand.
} sp_onnx_run_kind;

typedef struct sp_onnx_run {
  sp_onnx_run_kind kind;
  sp_value data, sizes;
  int axis;
  sp_dim step;      // If not NULL: every size but the last.
  bool *is_missed;  // Of the earlier trips' run: set when something wants to read it.
  const struct sp_onnx_run *captured_from;
} sp_onnx_run;

typedef struct {
  const sp_onnx_run **items;
  int count, capacity;
} sp_onnx_sequence;

// The first `count` runs of a sequence, which may be NULL.
sp_onnx_sequence *sp_onnx_first_runs(sp_arena *arena, const sp_onnx_sequence *sequence, int count);
void sp_onnx_add_run(sp_arena *arena, sp_onnx_sequence *sequence, sp_onnx_run run);
// False if one of the runs from `first` on is not at hand, which is then noted.
bool sp_onnx_can_read(const sp_onnx_sequence *sequence, int first);
// The runs from `first` on as one stack, under checks that their elements have one shape. NULL if
// there are none.
sp_value sp_onnx_stack_runs(const sp_onnx_sequence *sequence, int first);
sp_dim sp_onnx_run_length(const sp_onnx_run *run);
