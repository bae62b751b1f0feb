// The vocabulary of ONNX export. See docs/reference/onnx-export.md.
#pragma once

#include "base/file.h"
#include "prim/formats/onnx/messages.h"
#include "prim/passes/passes.h"

typedef struct sp_exporter sp_exporter;

// A value of the ONNX graph.
typedef const struct sp_wire {
  sp_exporter *exporter;
  const char *name;
  sp_dtype dtype;
} * sp_wire;

typedef struct {
  SP_ARRAY(SpOnnx__Node *) nodes;
  SP_ARRAY(SpOnnx__ValueInfo *) inputs, outputs;
  sp_table shared;  // A node's result, by the node's bytes.
} sp_wire_graph;

struct sp_exporter {
  sp_arena *arena;
  const sp_function *f;
  sp_wire_graph graph;  // The one being written: the model's, or one inside a node.
  sp_table names, node_names;
  int name_count;
  bool has_packed_types;
  sp_wire *wires;  // By the value's id.
  sp_parameter_plan plan;
  sp_table dims;     // Their wires.
  sp_table holders;  // For a symbol that comes from data, a value that has it as a dim.
  sp_wire reached;   // Whether the body that is being written runs. NULL outside any.
  SP_ARRAY(const char *) domains;
};

// ---- Nodes (export_nodes.c)

enum { SP_WIRE_MAX_INPUTS = 5, SP_WIRE_MAX_ATTRIBUTES = 5 };

// Inputs end at the first NULL, and attributes at the first with no name.
typedef struct {
  const char *op;
  sp_wire inputs[SP_WIRE_MAX_INPUTS];
  sp_arg attributes[SP_WIRE_MAX_ATTRIBUTES];
} sp_wire_call;

// SP_EMIT("Gather", {x, indices}, {SP_ATTR("axis", 1)}) has the type of its first input.
#define SP_EMIT(...) sp_wire_apply(&(sp_wire_call){__VA_ARGS__})
#define SP_EMIT_AS(e, dtype, ...) sp_wire_finish(e, SP_NODE(__VA_ARGS__), dtype)
#define SP_NODE(...) sp_wire_node(&(sp_wire_call){__VA_ARGS__})
sp_wire sp_wire_apply(const sp_wire_call *call);
SpOnnx__Node *sp_wire_node(const sp_wire_call *call);
// A NULL input is an optional one that is left out.
SpOnnx__Node *sp_wire_list_node(sp_exporter *e, const char *op, const sp_wire *inputs, int count);
void sp_wire_set_attribute(sp_exporter *e, SpOnnx__Node *node, sp_arg attribute);
void sp_wire_set_graph(sp_exporter *e, SpOnnx__Node *node, const char *name,
                       const sp_wire_graph *graph);
// Gives the node one result and adds it to the graph, unless an equal node is there.
sp_wire sp_wire_finish(sp_exporter *e, SpOnnx__Node *node, sp_dtype dtype);
// Adds the node to the graph with these results.
void sp_wire_add_node(sp_exporter *e, SpOnnx__Node *node, const sp_wire *results, int count);

// `wanted` if it is not NULL and not yet `taken`, and otherwise a name like it.
char *sp_wire_unique_name(sp_exporter *e, sp_table *taken, const char *wanted);
sp_wire sp_wire_new(sp_exporter *e, const char *wanted_name, sp_dtype dtype);
// `shape`, or any of its dims, may be NULL if it is unknown.
SpOnnx__ValueInfo *sp_wire_describe(sp_wire x, const sp_shape *shape);
SpOnnx__Graph *sp_wire_graph_message(sp_exporter *e, const sp_wire_graph *graph, const char *name);
SpOnnx__Tensor *sp_wire_tensor_message(sp_exporter *e, const sp_tensor *tensor);  // Borrows data.
sp_bytes sp_wire_pack(sp_arena *arena, const ProtobufCMessage *message);

sp_wire sp_wire_constant(sp_exporter *e, const sp_tensor *tensor);
sp_wire sp_wire_scalar(sp_exporter *e, const sp_arg *scalar, sp_dtype dtype);  // 0-D.
sp_wire sp_wire_ints(sp_exporter *e, const int64_t *values, int count);
sp_wire sp_wire_axes(sp_exporter *e, sp_axes axes);
sp_wire sp_wire_concat(sp_exporter *e, const sp_wire *parts, int count, int axis);
sp_wire sp_wire_cast(sp_wire x, sp_dtype dtype);
// In a type that runtimes have arithmetic for: i32, i64, f32 or f64.
sp_wire sp_wire_widen(sp_wire x);
// A 4-bit tensor as bytes, since ONNX Runtime can do little with one but cast it.
sp_wire sp_wire_unpack(sp_wire x);

// ---- Formulas. SP_WIRE("Add", x, y) takes a wire or a number for y.

sp_wire sp_wire_integer(sp_wire like, int64_t number);
sp_wire sp_wire_real(sp_wire like, double number);
// clang-format off
#define SP_WIRE(op, x, y) \
  _Generic((y), sp_wire: sp_wire_binary, double: sp_wire_with_real, float: sp_wire_with_real, \
           default: sp_wire_with_integer)(op, x, y)
// clang-format on
sp_wire sp_wire_unary(const char *op, sp_wire x);
sp_wire sp_wire_binary(const char *op, sp_wire x, sp_wire y);
sp_wire sp_wire_with_real(const char *op, sp_wire x, double y);
sp_wire sp_wire_with_integer(const char *op, sp_wire x, int64_t y);
sp_wire sp_wire_where(sp_wire condition, sp_wire x, sp_wire y);

// export_math.c: as the primitives of these names.
sp_wire sp_wire_floor_div(sp_wire x, sp_wire y);
sp_wire sp_wire_mod(sp_wire x, sp_wire y);
sp_wire sp_wire_maximum(sp_wire x, sp_wire y);
sp_wire sp_wire_minimum(sp_wire x, sp_wire y);

// ---- Dims and checks (export_dims.c). A dim is an i64[1], and a condition a bool[1].

sp_wire sp_wire_dim(sp_exporter *e, sp_dim dim);
sp_wire sp_wire_dims(sp_exporter *e, const sp_dim *dims, int count);
sp_wire sp_wire_reshape(sp_wire x, sp_shape shape);
void sp_export_input_checks(sp_exporter *e);
void sp_export_statement(sp_exporter *e, const sp_node *statement);

// ---- Ops

typedef struct {
  const char *op;
  // `x` has a wire for each operand. The driver casts the result to the node's type.
  sp_wire (*write)(sp_exporter *e, const sp_node *node, const sp_wire *x);
  bool keeps_types;  // Otherwise the operands are widened first.
  // Of a composite: whether ONNX's op means the same as this call.
  bool (*fits)(const sp_node *node);
  // In place of `write`, for an op with several results.
  void (*write_all)(sp_exporter *e, const sp_node *node, const sp_wire *x, sp_wire *results);
} sp_export_rule;

// Each ends with an entry whose op is NULL.
extern const sp_export_rule sp_export_math_rules[], sp_export_layout_rules[],
    sp_export_reduce_rules[], sp_export_composite_rules[], sp_export_control_rules[],
    sp_export_recurrent_rules[];

// export_layout.c
sp_wire sp_wire_iota(sp_exporter *e, sp_dim size, int axis, int rank);
sp_wire sp_wire_expand(sp_wire x, sp_shape shape);
sp_wire sp_wire_flip(sp_wire x, int axis);
sp_wire sp_wire_first(sp_wire x, int axis, sp_dim count);
sp_wire sp_wire_append(sp_wire x, int axis, sp_wire fill);  // One more element on the axis.

// export_composites.c
void sp_export_opaque(sp_exporter *e, const sp_node *node);

// As it was inferred. Simplifying could use a check that comes later, and a symbol not yet bound.
static inline sp_shape sp_export_shape(sp_value value) {
  return sp_shape_from(value->function, value->dims, value->rank);
}

// control.c. Starts a graph inside a node, and returns the one around it.
sp_wire_graph sp_wire_open_graph(sp_exporter *e);
void sp_wire_add_output(sp_exporter *e, sp_wire x, int rank);
void sp_wire_close_graph(sp_exporter *e, SpOnnx__Node *node, const char *name, sp_wire_graph outer);

// export.c: the statements of e->f, whose parameters have their wires.
void sp_export_statements(sp_exporter *e);

// export.c. Points the weights at a file of external data, and gives its contents. Each starts at a
// multiple of 4096 bytes, as ONNX asks, so that a runtime can map it.
sp_file sp_export_weights_outside(sp_arena *arena, SpOnnx__Tensor *const *weights, int count,
                                  const char *path);
