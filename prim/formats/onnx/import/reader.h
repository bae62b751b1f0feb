// What the parts of the importer share, and rules do not need.
#pragma once

#include "prim/formats/import/gaps.h"
#include "prim/formats/onnx/import/import.h"
#include "prim/formats/onnx/import/sequence.h"

// Sets of names.
typedef struct {
  sp_table differentiable;  // A gradient can flow to these from an output.
  sp_table bounds;          // It flows through these, but an initializer among them is a setting.
  sp_table exponents;
} sp_onnx_roles;

// What differs inside the graph of an If, a Loop or a Scan.
typedef struct {
  int depth;
  sp_table constants;               // The values of the tensors in attributes, by their messages.
  struct sp_onnx_tracker *tracker;  // See proxies.c.
  // For random ops. `trip` differs in each trip of the loops around, and is NULL outside any.
  sp_value seed, trip;
} sp_onnx_nesting;

typedef struct sp_onnx_reader {
  sp_function *f, *entry;  // The one being built, which may be a body; and the model's.
  sp_onnx_nesting nesting;
  sp_onnx_roles roles;
  sp_table weights;       // Of the entry, by their messages.
  sp_table roles_of_ifs;  // See ops/branches.c.
  sp_arena *arena;
  const char *path;
  const SpOnnx__Model *model;
  sp_table ops, functions;
  sp_gaps gaps;
  int line;   // The number, from 1, of the graph's node that is being read.
  int visit;  // Counts the inputs, nodes and outputs that are read, inside functions too.
  const char *refused_input;  // The name of the input that the rule's refusal is about, or NULL.
} sp_onnx_reader;

// The names of a graph, or of one call of a function.
typedef struct sp_onnx_scope {
  sp_table values;
  int64_t opset;       // 0 if the model names none.
  const char *caller;  // NULL in the graph.
  sp_table attributes;
} sp_onnx_scope;

// What a name means.
typedef struct sp_onnx_binding {
  sp_value value;
  const sp_onnx_sequence *sequence;
  // An optional is its element, unless it `is_empty`. If only a run can tell, `is_present` says.
  sp_value is_present;
  bool is_empty;
  bool is_captured;   // From an outer graph, so the name may be given a new meaning.
  bool is_left_out;   // An input that the caller of a function did not give.
  const char *lacks;  // Set for an initializer that was refused; each node that uses it says so.
} sp_onnx_binding;

// It depends on something that was refused or skipped.
static inline bool sp_onnx_is_blocked(sp_onnx_binding binding) {
  return !binding.value && !binding.sequence && !binding.is_empty && !binding.is_left_out;
}

// Ends a rule with no error, and without some outputs. What depends on those is skipped too.
static inline void sp_onnx_skip(const sp_onnx_node *node) { *node->is_skipped = true; }

// node.c
sp_onnx_binding sp_onnx_binding_of(const sp_onnx_node *node, int input);
void sp_onnx_set_binding(const sp_onnx_node *node, int output, sp_onnx_binding binding);
sp_value sp_onnx_condition(const sp_onnx_node *node, sp_value x);  // One bool, as a 0-D tensor.
void sp_onnx_require(sp_value condition, bool truth, const char *note);  // A check of its value.

// subgraph.c
sp_value sp_onnx_seed(const sp_onnx_node *node);
void sp_onnx_survey_graphs(const sp_onnx_node *node);
// ops/branches.c: an If that holds the graph's nodes from the If `at` on, and gives its outputs.
const SpOnnx__Node *sp_onnx_split_graph(sp_onnx_reader *r, const SpOnnx__Graph *graph, size_t at);

// import.c
void sp_onnx_read_nodes(sp_onnx_reader *r, sp_onnx_scope *scope, const SpOnnx__Graph *graph);
sp_onnx_binding sp_onnx_output(sp_onnx_reader *r, const sp_onnx_scope *scope,
                               const SpOnnx__Graph *graph, size_t index);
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
void sp_onnx_read_initializers(sp_onnx_reader *r, sp_onnx_scope *scope, const SpOnnx__Graph *graph);
const char *sp_onnx_missing_type(sp_onnx_reader *r, int64_t code);  // A cause, or NULL.

// roles.c
sp_onnx_roles sp_onnx_find_roles(sp_onnx_reader *r);

// provenance.c: the names of the initializers that their exporter shows to be no parameters.
sp_table sp_onnx_find_exported_constants(sp_arena *arena, const SpOnnx__Graph *graph);

// host.c
void sp_onnx_apply_host_op(const sp_onnx_node *node, const sp_op *op);
