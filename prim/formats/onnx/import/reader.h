// What the parts of the importer share, and rules do not need.
#pragma once

#include "prim/formats/import/gaps.h"
#include "prim/formats/onnx/import/import.h"

typedef struct sp_onnx_reader {
  sp_function *f;
  sp_arena *arena;
  const char *path;
  const SpOnnx__Model *model;
  sp_table ops, functions, constants;
  sp_table trackers;  // By the function; see proxies.c.
  sp_gaps gaps;
  int line;   // The number, from 1, of the graph's node that is being read.
  int visit;  // Counts the inputs, nodes and outputs that are read, inside functions too.
  const char *refused_input;  // The name of the input that the rule's refusal is about, or NULL.
} sp_onnx_reader;

// The names of the graph, or of one call of a function.
typedef struct {
  sp_table values;
  int64_t opset;       // 0 if the model names none.
  const char *caller;  // NULL in the graph.
  sp_table attributes;
} sp_onnx_scope;

// What a name means.
typedef struct {
  sp_value value;     // NULL if it depends on something that was refused.
  const char *lacks;  // Set for an initializer that was refused; each node that uses it says so.
  bool is_left_out;   // An input that the caller of a function did not give.
} sp_onnx_binding;

// import.c
void sp_onnx_bind(sp_onnx_reader *r, sp_onnx_scope *scope, const char *name,
                  sp_onnx_binding binding);
// The model's function that the node calls, or NULL.
const SpOnnx__Function *sp_onnx_find_function(sp_onnx_reader *r, const SpOnnx__Node *proto);
// The node's op, after its domain and a dot if it has one. NULL for a function or a host's op.
const char *sp_onnx_standard_name(sp_onnx_reader *r, const SpOnnx__Node *proto);

static inline void sp_onnx_note_gap(sp_onnx_reader *r, const char *cause, const char *place) {
  sp_note_gap(r->arena, &r->gaps, cause, place, r->visit);
}

// inputs.c
void sp_onnx_read_inputs(sp_onnx_reader *r, sp_onnx_scope *scope);

// tensors.c
void sp_onnx_read_initializers(sp_onnx_reader *r, sp_onnx_scope *scope);
const char *sp_onnx_missing_type(sp_onnx_reader *r, int64_t code);  // A cause, or NULL.

// roles.c: sets of names.
typedef struct {
  sp_table differentiable;  // A gradient can flow to these from an output.
  sp_table bounds;          // It flows through these, but an initializer among them is a setting.
  sp_table exponents;
} sp_onnx_roles;

sp_onnx_roles sp_onnx_find_roles(sp_onnx_reader *r);

// provenance.c: the names of the initializers that their exporter shows to be no parameters.
sp_table sp_onnx_find_exported_constants(sp_arena *arena, const SpOnnx__Graph *graph);

// host.c
void sp_onnx_apply_host_op(const sp_onnx_node *node, const sp_op *op);
