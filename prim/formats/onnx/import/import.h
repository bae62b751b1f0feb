// The vocabulary of the rules that import ONNX ops. A rule runs as one statement, so any failure is
// reported with the node's op and name. Unlike a composite's rule, it gets no help with f16 and
// bf16: one that takes several steps should sp_widen its operands and cast its result back.
//
// An input or attribute that the rule does not read, by the functions here, refuses the node.
#pragma once

#include "prim/formats/import/known.h"
#include "prim/formats/onnx/messages.h"

typedef struct sp_onnx_node {
  sp_function *f;
  const struct sp_onnx_op *op;
  const SpOnnx__Node *proto;
  int opset;
  sp_values inputs;   // NULL where one is left out.
  sp_values outputs;  // As many as the node lists; a `list_rule` fills those that are wanted.
  struct sp_onnx_reader *reader;
  bool *is_input_read, *is_attribute_read;
  // For control flow and sequences; see reader.h.
  struct sp_onnx_scope *scope;
  struct sp_onnx_binding *given, *made;
  bool *is_skipped;
  bool *splits_graph;  // NULL where the rest of the graph cannot move into the branches of an If.
} sp_onnx_node;

typedef struct sp_onnx_op {
  const char *name;
  sp_value (*rule)(const sp_onnx_node *node);  // Gives the only output.
  const char *target;                          // For a rule that serves several ops.
  void (*list_rule)(const sp_onnx_node *node);
  int since;           // The first opset that has the op, if that is after 7.
  const char *domain;  // NULL for the standard's.
} sp_onnx_op;

#define SP_ONNX_MICROSOFT "com.microsoft"  // The domain of ONNX Runtime's own ops.

// Each file in prim/formats/onnx/import/ops/ ends with SP_ONNX_FAMILY(its_name, its_array).
typedef struct {
  const sp_onnx_op *ops;
  int count;
} sp_onnx_family;

#define SP_ONNX_FAMILY(name, ops) const sp_onnx_family sp_onnx_##name##_ops = {ops, SP_COUNT(ops)}

typedef SP_ARRAY(int64_t) sp_onnx_ints;
typedef sp_reals sp_onnx_reals;

// ---- node.c

// For an invalid node, and for a valid one that symprim cannot import.
_Noreturn void sp_onnx_reject(const sp_onnx_node *node, const char *format, ...) SP_PRINTF(2);
_Noreturn void sp_onnx_refuse(const sp_onnx_node *node, const char *format, ...) SP_PRINTF(2);

sp_value sp_onnx_input(const sp_onnx_node *node, int index);     // Fails if it is left out.
sp_value sp_onnx_optional(const sp_onnx_node *node, int index);  // NULL if it is left out.
sp_value sp_onnx_ranked_input(const sp_onnx_node *node, int index, int least, int most);
sp_values sp_onnx_all_inputs(const sp_onnx_node *node);  // Fails if one is left out.
bool sp_onnx_wants(const sp_onnx_node *node, int output);
void sp_onnx_set_output(const sp_onnx_node *node, int output, sp_value value);  // If it is listed.

// Attributes. One of another type is an error; a missing list is empty.
bool sp_onnx_has(const sp_onnx_node *node, const char *name);  // This does not read it.
const SpOnnx__Attribute *sp_onnx_attr(const sp_onnx_node *node, const char *name, int type);
int64_t sp_onnx_int(const sp_onnx_node *node, const char *name, int64_t fallback);
int64_t sp_onnx_required_int(const sp_onnx_node *node, const char *name);
bool sp_onnx_flag(const sp_onnx_node *node, const char *name, bool fallback);
double sp_onnx_real(const sp_onnx_node *node, const char *name, double fallback);
const char *sp_onnx_text(const sp_onnx_node *node, const char *name, const char *fallback);
// The index of the attribute's text in `choices`, which end with NULL. The first is the default.
int sp_onnx_choice(const sp_onnx_node *node, const char *name, const char *const *choices);
#define SP_ONNX_CHOICE(node, name, ...) \
  sp_onnx_choice(node, name, (const char *const[]){__VA_ARGS__, NULL})
sp_onnx_ints sp_onnx_int_list(const sp_onnx_node *node, const char *name);
sp_onnx_reals sp_onnx_real_list(const sp_onnx_node *node, const char *name);
sp_dtype sp_onnx_dtype(const sp_onnx_node *node, const char *name, sp_dtype fallback);

// For an attribute or input that the op has, but that cannot change this node's results.
void sp_onnx_ignore(const sp_onnx_node *node, const char *name);
void sp_onnx_ignore_input(const sp_onnx_node *node, int index);
void sp_onnx_require_all_read(const sp_onnx_node *node);
// ONNX leaves attributes that start with "__" to tools, for notes that mean nothing to the op.
bool sp_onnx_is_note(const char *attribute);

// Checks an axis against a rank, and counts a negative one from the end.
int sp_onnx_axis(const sp_onnx_node *node, int64_t axis, int rank);
int sp_onnx_axis_attr(const sp_onnx_node *node, int64_t fallback, int rank);  // Reads "axis".
sp_axes sp_onnx_axis_set(const sp_onnx_node *node, sp_onnx_ints axes, int rank);
// The axes in their listed order and counted from the front, or all of them for an empty list.
sp_onnx_ints sp_onnx_axes_or_all(const sp_onnx_node *node, sp_onnx_ints axes, int rank);

// Inputs that hold settings. One that is left out gives an empty list.
// Sizes are dims: expressions where they are known, and otherwise symbols bound at run time.
sp_dims sp_onnx_sizes(const sp_onnx_node *node, int index);
sp_dim sp_onnx_size(const sp_onnx_node *node, int index);  // Exactly one.
// These refuse an input whose numbers are not known before the model runs.
sp_onnx_ints sp_onnx_constant_ints(const sp_onnx_node *node, int index);
sp_onnx_reals sp_onnx_constant_reals(const sp_onnx_node *node, int index);
// For a list that was the attribute `name` until it became an input in the opset `since`.
sp_onnx_ints sp_onnx_moved_ints(const sp_onnx_node *node, const char *name, int index, int since);
sp_dims sp_onnx_moved_sizes(const sp_onnx_node *node, const char *name, int index, int since);
// An input of one element, as a 0-D tensor. NULL if it is left out.
sp_value sp_onnx_scalar(const sp_onnx_node *node, int index);

// y plus the vector at that input, along the last axis. The input may be left out.
sp_value sp_onnx_plus_bias(const sp_onnx_node *node, sp_value y, int index);

// What a standard op of one output gives for these inputs and this node's attributes.
sp_value sp_onnx_apply_as(const sp_onnx_node *node, const char *op, sp_value *inputs, int count);
#define SP_ONNX_AS(node, op, ...)                       \
  sp_onnx_apply_as(node, op, (sp_value[]){__VA_ARGS__}, \
                   (int)(sizeof((sp_value[]){__VA_ARGS__}) / sizeof(sp_value)))

// ---- ops/arithmetic.c

sp_value sp_onnx_direct(const sp_onnx_node *node);  // The rule that applies `target` to the inputs.

// ---- tensors.c

// A constant if the tensor is small, and otherwise a weight that is not trainable.
sp_value sp_onnx_constant(const sp_onnx_node *node, const SpOnnx__Tensor *tensor);
