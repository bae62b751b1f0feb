// Reading the graphs of If, Loop and Scan as bodies.
#pragma once

#include "prim/formats/onnx/import/reader.h"
#include "prim/rules/control.h"

const SpOnnx__Graph *sp_onnx_graph(const sp_onnx_node *node, const char *name);

// What a node's graphs use from outside.
typedef struct {
  const sp_onnx_node *node;
  SP_ARRAY(const char *) names;
  SP_ARRAY(sp_onnx_binding) bindings;
  sp_values tensors;  // The operands that bring those in.
  sp_table places;    // Of each tensor among them.
  bool draws_numbers, needs_seed;
} sp_onnx_captures;

sp_onnx_captures sp_onnx_find_captures(const sp_onnx_node *node);
// Makes sure that a body can name the dim, if need be by an empty tensor that has its symbols.
void sp_onnx_capture_dim(sp_onnx_captures *captures, sp_dim dim);

typedef struct {
  const sp_onnx_captures *captures;
  sp_scope scope;
  int own;  // Parameters before the captured ones.
  sp_onnx_binding *outputs;
} sp_onnx_body;

// `condition` is a fact inside it, or NULL.
sp_onnx_body sp_onnx_open_body(const sp_onnx_captures *captures, const char *name, sp_slots own,
                               sp_dim condition);
// Sets `outputs`. It returns false if one of those depends on something that was refused. `trip`
// numbers a loop's trips, and is NULL in a branch.
bool sp_onnx_read_body(sp_onnx_body *body, const SpOnnx__Graph *graph,
                       const sp_onnx_binding *inputs, sp_value trip);
// The outputs of a graph with no inputs, read into the node's own function.
const sp_onnx_binding *sp_onnx_read_in_place(const sp_onnx_captures *captures,
                                             const SpOnnx__Graph *graph);
// The shape that a value of the body has outside it, in its first trip. An unknown dim is NULL.
sp_shape sp_onnx_shape_outside(const sp_onnx_body *body, sp_value x);
// Zeros of that shape, where an unknown dim is 0.
sp_value sp_onnx_filler(sp_function *f, sp_dtype dtype, sp_shape shape);

// rows.c. Of a body that is scanned over 0, 1, 2 and so on, at its parameter `index`: makes each
// gather of a captured tensor at that index a scanned operand. Changes the loop and its operands.
void sp_onnx_scan_gathered_rows(sp_function *f, sp_loop *loop, sp_values *operands, int index);
