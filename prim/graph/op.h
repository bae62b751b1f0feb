// What an op is, and the table of ops. docs/internals/adding-an-op.md walks through an example.
#pragma once

#include "prim/graph/primitives.h"
#include "prim/tensor/tensor.h"
#include "symshape/dim.h"

// A node under construction is the call that its op's rules see.
typedef struct sp_node sp_call;
struct sp_tape;
typedef SP_ARRAY(sp_value) sp_values;

typedef struct {
  int rank;
  sp_dim dims[SP_MAX_RANK];
} sp_shape;

typedef struct {
  sp_dtype dtype;
  sp_shape shape;
} sp_type;

typedef struct {
  const char *name, *signature, *meaning;
  const char *example;  // "parameters | call", shown decomposed by `symprim ops NAME`.

  // A composite has one of these two. A primitive's `rule`, if any, serves targets that lack it.
  sp_value (*rule)(const sp_call *call);
  sp_values (*list_rule)(const sp_call *call);

  // `dy` has an entry for each result, and `dx` for each of call->operands; one left NULL is zero.
  // The driver undoes broadcasts. Without this, a composite's gradient follows from its rule, and a
  // primitive's is zero.
  void (*grad)(const sp_call *call, const sp_value *dy, sp_value *dx);
  // An op that takes bodies has a `list_rule` that makes its node, and this in place of `grad`. It
  // reads the adjoints of the call's results, and adds to those of the operands that are watched.
  void (*pull_back)(const sp_call *call, const struct sp_tape *tape);

  // The rest is for primitives. `normalize` rewrites the attributes into the normal form, or
  // returns the same result built from other calls.
  sp_value (*normalize)(sp_call *call);
  sp_type (*infer)(const sp_call *call);
  // Optional: something cheaper with exactly the same value. It may look through its operands.
  sp_value (*simplify)(const sp_call *call, const sp_type *type);
  void (*evaluate)(const sp_call *call, const sp_tensor *in, const sp_tensor *out);
  bool only_moves;  // Each element of the result is one of the operands'.
  // Elementwise primitives: one element, as a number or as a dim (NULL if it cannot be one).
  double (*real)(double x, double y);
  int64_t (*integer)(int64_t x, int64_t y);
  sp_dim (*symbolic)(const sp_dim *x);
} sp_op_spec;

// Each file in prim/ops/ ends with SP_OP_FAMILY(its_name, its_array).
typedef struct {
  const char *name;
  const sp_op_spec *ops;
  int count;
} sp_op_family;

#define SP_OP_FAMILY(name, ops) const sp_op_family sp_##name##_ops = {#name, ops, SP_COUNT(ops)}

typedef enum {
  // Operands. Those of the first four kinds share the call's type; composites compute the f16 and
  // bf16 of `float` and `number` operands in f32.
  SP_PARAM_ANY,
  SP_PARAM_NUMBER,
  SP_PARAM_FLOAT,
  SP_PARAM_BITS,  // Integers or bool.
  SP_PARAM_BOOL,
  SP_PARAM_INDEX,   // i32 or i64.
  SP_PARAM_TENSOR,  // Any type, whatever the others are.
  SP_PARAM_GRADIENT,
  // Attributes.
  SP_PARAM_INT,
  SP_PARAM_INTS,  // A list; one integer means a list of one.
  SP_PARAM_SIZE,  // An integer, a dim or a %value: always a dim to the rule.
  SP_PARAM_SIZES,
  SP_PARAM_BOUNDS,  // Sizes, or `none` entries.
  SP_PARAM_REAL,
  SP_PARAM_FLAG,
  SP_PARAM_TEXT,  // In a signature: `text`, or choices such as `"avg" | "min"`.
  SP_PARAM_DTYPE,
  SP_PARAM_SCALAR,   // A number, a bool or a dim.
  SP_PARAM_LITERAL,  // Nested lists of scalars.
  SP_PARAM_FUNCTION,
} sp_param_kind;

typedef struct {
  const char *name;
  sp_param_kind kind;
  bool is_list, has_default;
  bool is_spread;  // A list whose items, if any, are written as operands of their own.
  sp_arg fallback;
  SP_ARRAY(const char *) choices;
} sp_param;

typedef struct sp_op {
  sp_op_spec spec;
  SP_ARRAY(sp_param) params;
  int operand_count;            // The operands come first.
  const struct sp_op *forward;  // Of X_grad: X.
  struct sp_op *gradient;
  sp_op_definition host;
  void *gradient_user;
  sp_primitive primitive;
  // Set where a host's op shadows a built-in one: the name that text and the host know each by.
  // `spec.name` stays unique, so the library never takes the one for the other.
  const char *label;
} sp_op;

static inline const char *sp_op_label(const sp_op *op) {
  return op->label ? op->label : op->spec.name;
}

static inline bool sp_is_primitive(const sp_op *op) { return op->primitive != SP_NOT_PRIMITIVE; }

// op_table.c
const sp_op_family *sp_find_family(const char *name);  // NULL if there is none.
// The op that a rule means by that name, whatever the host has registered.
sp_op *sp_builtin_op(sp_context *context, const char *name);
// These two find the op that text and the host mean.
sp_op *sp_lookup_op(sp_context *context, const char *name);  // NULL if there is none.
sp_op *sp_find_op(sp_context *context, const char *name);    // Fails, with the nearest name.
bool sp_is_known_as(const sp_op *op, const char *name);
const sp_op *sp_gradient_op(sp_context *context, const sp_op *op);
const sp_op *sp_find_onnx_op(sp_context *context, const char *domain, const char *name);
void sp_add_host_op(sp_context *context, sp_op *op);

// signature.c
void sp_parse_signature(sp_arena *arena, sp_op *op);
void sp_write_signature(sp_text *text, const sp_op *op);
