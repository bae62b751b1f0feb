// Tensor programs: building, reading, differentiating, decomposing and walking them.
// See docs/guides/embedding.md. Failures follow symprim/base.h.
#ifndef SYMPRIM_PRIM_H
#define SYMPRIM_PRIM_H

#include "symprim/symshape.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Tensors

#define SP_MAX_RANK 16

typedef enum sp_dtype {
  SP_BOOL = 0,
  SP_I8 = 1,
  SP_U8 = 2,
  SP_I32 = 3,
  SP_I64 = 4,
  SP_F16 = 5,
  SP_BF16 = 6,
  SP_F32 = 7,
  SP_F64 = 8,
  SP_I16 = 9,
  SP_U16 = 10,
  SP_U32 = 11,
  SP_U64 = 12,
  SP_I4 = 13,
  SP_U4 = 14,
} sp_dtype;

// Contiguous, last axis fastest, aligned to its element size. A bool is one byte, 0 or 1.
// i4 and u4 are packed two to a byte, the first in the low bits, with no padding between rows.
typedef struct sp_tensor {
  sp_dtype dtype;
  int rank;
  int64_t shape[SP_MAX_RANK];
  void *data;
} sp_tensor;

// NULL and 0 for a number that is no type. The size is rounded up to whole bytes; a tensor of
// `count` elements takes (count * bits + 7) / 8.
SP_API const char *sp_dtype_name(sp_dtype dtype);
SP_API size_t sp_dtype_size(sp_dtype dtype);
SP_API int sp_dtype_bits(sp_dtype dtype);

// These four fill `tensor`, whose data the caller frees with sp_tensor_free.
SP_API sp_status sp_tensor_load(sp_context *context, const char *npy_path, sp_tensor *tensor);
// From nested lists, such as "[[1, 2], [3, 4]]".
SP_API sp_status sp_tensor_parse(sp_context *context, const char *text, sp_dtype dtype,
                                 sp_tensor *tensor);
// As the `cast` op does.
SP_API sp_status sp_tensor_convert(sp_context *context, const sp_tensor *from, sp_dtype dtype,
                                   sp_tensor *tensor);
// For the type and shape already in `tensor`: floats in (-2, 2), and otherwise 0 or 1.
SP_API sp_status sp_tensor_random(sp_context *context, uint64_t seed, sp_tensor *tensor);
SP_API void sp_tensor_free(sp_context *context, sp_tensor *tensor);

// ONNX's TensorProto if the path ends in .pb. Otherwise .npy, where bf16 is written as f32, and i4
// and u4 as i8 and u8.
SP_API sp_status sp_tensor_save(sp_context *context, const sp_tensor *tensor, const char *path);
// Nested lists; a large tensor is abridged. Free the result with sp_text_free.
SP_API char *sp_tensor_text(sp_context *context, const sp_tensor *tensor);

// ---- Functions

// A function owns its nodes, values and dims, and every string that they give out.
typedef struct sp_function sp_function;
typedef struct sp_node sp_node;
typedef const struct sp_result *sp_value;

SP_API sp_function *sp_function_new(sp_context *context);
// Weights are looked for in the current folder.
SP_API sp_function *sp_function_parse(sp_context *context, const char *text, size_t length);
// ONNX if the path ends in .onnx, a PaddlePaddle program if in .json, and otherwise text.
SP_API sp_function *sp_function_load(sp_context *context, const char *path);
SP_API void sp_function_free(sp_function *function);

// Free the result with sp_text_free.
SP_API char *sp_function_text(const sp_function *function);
// The ending picks .onnx, .mlir, .dot or text. Text puts weights beside it, in a .weights file.
SP_API sp_status sp_function_save(const sp_function *function, const char *path);

// The whole function with its weights, as one block for another process or a cache. `allocate` is
// called once, for the memory to write to, and returns NULL to fail. A later release reads it too.
SP_API sp_status sp_function_to_bytes(const sp_function *function,
                                      void *(*allocate)(void *user, size_t size), void *user);
SP_API sp_function *sp_function_from_bytes(sp_context *context, const void *bytes, size_t size);

// ---- Building

typedef enum sp_arg_kind {
  SP_ARG_NONE = 0,
  SP_ARG_VALUE = 1,
  SP_ARG_BOOL = 2,  // In `integer`.
  SP_ARG_INT = 3,
  SP_ARG_REAL = 4,
  SP_ARG_DIM = 5,
  SP_ARG_TEXT = 6,
  SP_ARG_DTYPE = 7,
  SP_ARG_LIST = 8,
  SP_ARG_UINT = 9,  // An integer past INT64_MAX, such as an element of a u64 constant.
  // The body of `call`, `cond`, `scan` or `while`, from the same context. The op takes a copy. One
  // that a node gives out belongs to the node's function, and can be walked like any other.
  SP_ARG_FUNCTION = 10,
} sp_arg_kind;

// An operand, if `name` is NULL, or an attribute: whatever the text format allows there.
typedef struct sp_arg {
  const char *name;
  sp_arg_kind kind;
  int count;  // Of `items`.
  union {
    sp_value value;
    int64_t integer;
    uint64_t unsigned_integer;
    double real;
    sp_dim dim;
    const char *text;
    sp_dtype dtype;
    const struct sp_arg *items;
    const sp_function *function;
  } as;
} sp_arg;

SP_API sp_shapes *sp_function_shapes(const sp_function *function);
SP_API sp_value sp_function_add_parameter(sp_function *function, const char *name, sp_dtype dtype,
                                          int rank, const sp_dim *dims);
// Copies the tensor. No parameter or other weight may have its name. Only floats are trainable.
SP_API sp_value sp_function_add_weight(sp_function *function, const char *name,
                                       const sp_tensor *tensor, bool trainable);
// Adds a result to the function or, inside a rule, to the rule.
SP_API sp_status sp_function_add_result(sp_function *function, sp_value value);
// The same, with a name that no other result has, and that passes and ONNX export keep.
SP_API sp_status sp_function_add_named_result(sp_function *function, sp_value value,
                                              const char *name);
// Gives a value its name in dumps, unless it has one: equal calls share one value.
SP_API sp_status sp_value_set_name(sp_value value, const char *name);
// Where the statements that follow come from, for dumps, errors and sp_node_source. `place` is a
// file's or a layer's name, or NULL. With a `line` of 0, lines count the calls of sp_apply.
SP_API sp_status sp_function_set_source(sp_function *function, const char *place, int line);

// States a fact that is checked at run time. Later passes use it for the whole function.
SP_API sp_status sp_function_assume(sp_function *function, sp_dim condition);
// What the statements that follow need: nothing if it is proved, a failure if it is refuted, and
// otherwise a check at run time. `note` goes in the message, and may be NULL.
SP_API sp_status sp_function_check(sp_function *function, sp_dim condition, const char *note);
// Checks that each element of an i32 or i64 tensor is at least `start` and less than `end`.
SP_API sp_status sp_function_check_range(sp_function *function, sp_value value, sp_dim start,
                                         sp_dim end);
// The one element of an integer tensor, as a dim, which may be negative. Unless `name` is NULL,
// sp_dim_symbol and sp_dim_parse then know the dim by it; if they did before, the two must be
// equal.
SP_API sp_dim sp_function_bind(sp_function *function, sp_value value, const char *name);

// Applies an op, and returns its count of results, or -1. The first `capacity` go to `results`,
// which hold NULL after a failure. The arguments are copied. A failure leaves the function as it
// was.
SP_API int sp_apply(sp_function *function, const char *op, int count, const sp_arg *args,
                    int capacity, sp_value *results);

// ---- Passes. Each returns a new function and leaves the old one as it was.

// Parameters: the old ones, then a gradient for each floating-point result. Results: the old ones,
// then the gradient of each parameter or weight named in `wrt`, or of each floating-point parameter
// if `wrt` is NULL.
SP_API sp_function *sp_grad(const sp_function *function, int count, const char *const *wrt);

// Forward mode. Parameters: the old ones, then a tangent for each floating-point one. Results: the
// old ones, then the tangent of each floating-point one.
SP_API sp_function *sp_jvp(const sp_function *function);

// Turns each trainable weight into a parameter, after the old ones and in the weights' order.
SP_API sp_function *sp_lift_weights(const sp_function *function);
// Gives each weight in `names` a copy of its entry of `tensors`, which must have its type and
// shape.
SP_API sp_function *sp_with_weights(const sp_function *function, int count,
                                    const char *const *names, const sp_tensor *tensors);

typedef struct sp_decompose_options {
  int op_count;
  const char *const *ops;                     // The ops to keep,
  bool (*keeps)(void *user, const char *op);  // and any that this accepts.
  void *user;
  bool only;      // Primitives that are not kept must go too; the error names any that cannot.
  bool symbolic;  // Sizes stay expressions, and are not read with `shape` and `get_slice`.
  // Also keeps each call that this accepts, those inside rules included. It may read the node, its
  // values and their dims until it returns. It may be asked again, and must then answer the same.
  bool (*keeps_node)(void *user, const sp_node *node);
} sp_decompose_options;

SP_API sp_function *sp_decompose_sized(const sp_function *function,
                                       const sp_decompose_options *options, size_t size);
// NULL options mean all zeros.
static inline sp_function *sp_decompose(const sp_function *function,
                                        const sp_decompose_options *options) {
  return sp_decompose_sized(function, options, sizeof *options);
}

// Splits a result of sp_grad, decomposed or not. `forward` takes the old parameters, and gives the
// old results and then the saved values. `backward` takes those saved values and then the results'
// gradients, and gives the parameters' gradients. It saves the fewest bytes from which `backward`
// can cheaply recompute what it needs.
SP_API sp_status sp_split_grad(const sp_function *function, sp_function **forward,
                               sp_function **backward);

// ---- Walking. An index out of range gives NULL.

SP_API int sp_function_parameter_count(const sp_function *function);
SP_API sp_value sp_function_parameter(const sp_function *function, int index);
SP_API int sp_function_result_count(const sp_function *function);
SP_API sp_value sp_function_result(const sp_function *function, int index);
// The name that the result was given, or else that of its value. May be NULL.
SP_API const char *sp_function_result_name(const sp_function *function, int index);
// The live statements in order, or -1 for a count that there was no memory to find.
SP_API int sp_function_node_count(const sp_function *function);
SP_API const sp_node *sp_function_node(const sp_function *function, int index);

// An op's name, or one of these statements:
//   weight(trainable)  assume(condition)  check(condition, note)
//   check_range(x, start, end)  bind(x, symbol)
SP_API const char *sp_node_op(const sp_node *node);
SP_API const sp_function *sp_node_function(const sp_node *node);
// One for each entry of the op's signature, in order and named, with defaults filled in.
SP_API int sp_node_arg_count(const sp_node *node);
SP_API const sp_arg *sp_node_arg(const sp_node *node, int index);
SP_API const sp_arg *sp_node_find_arg(const sp_node *node, const char *name);
SP_API int sp_node_result_count(const sp_node *node);
SP_API sp_value sp_node_result(const sp_node *node, int index);
// The op that the user wrote, which this node came from, and then any place or ONNX node in single
// quotes, as in "softmax 'model.py'". `line` may be NULL.
SP_API const char *sp_node_source(const sp_node *node, int *line);
// The integer tensor from which this node reads a size in its attributes, or NULL.
SP_API sp_value sp_node_size_value(const sp_node *node, sp_dim size);

SP_API sp_dtype sp_value_dtype(sp_value value);
SP_API int sp_value_rank(sp_value value);
SP_API sp_dim sp_value_dim(sp_value value, int axis);
SP_API const char *sp_value_name(sp_value value);  // May be NULL.
// Whether it is a weight or a constant of known numbers; if so, `tensor` borrows its data.
SP_API bool sp_value_data(sp_value value, sp_tensor *tensor);

// ---- Ops

SP_API int sp_op_count(const sp_context *context);
SP_API const char *sp_op_name(const sp_context *context, int index);
SP_API bool sp_op_is_primitive(sp_context *context, const char *op);
// Signature and meaning on the first two lines, then an example and its decomposition.
// Free the result with sp_text_free.
SP_API char *sp_op_describe(sp_context *context, const char *op);
// That example, as a new function. For X_grad it is the gradient function of X's. A host's op has
// none.
SP_API sp_function *sp_op_example(sp_context *context, const char *op);

// A host's op. Each callback returns SP_OK, or another status after sp_context_report or a failed
// call; `run` only returns the status, and may be called on several threads at once.
typedef struct sp_op_definition {
  // A word, or words joined by dots. A new op may have the name of a built-in one, which the host
  // then knows as "symprim.NAME". Built-in rules and imported models keep using the built-in op.
  const char *name;
  // Such as "x: float, bias: float?, *, axis: int = -1". NULL replaces the rule or gradient of an
  // op that exists; a primitive's rule is used where `only` does not keep it.
  const char *signature;
  // Builds the results from the call's arguments, and gives them to sp_function_add_result.
  sp_status (*rule)(void *user, sp_function *function, const sp_node *call);
  // Optional. `dy` has an entry for each result and `dx` for each tensor operand; NULL means zero.
  sp_status (*gradient)(void *user, sp_function *function, const sp_node *call, const sp_value *dy,
                        sp_value *dx);
  // An opaque op is never decomposed: only the types of its rule's results count.
  bool opaque;
  sp_status (*run)(void *user, const sp_node *call, const sp_tensor *operands,
                   const sp_tensor *results);
  // Optional: the ONNX nodes that become this op.
  const char *onnx_domain, *onnx_name;
  void *user;
} sp_op_definition;

SP_API sp_status sp_register_op_sized(sp_context *context, const sp_op_definition *definition,
                                      size_t size);
// The strings are copied. Register ops before building the functions that use them.
static inline sp_status sp_register_op(sp_context *context, const sp_op_definition *definition) {
  return sp_register_op_sized(context, definition, sizeof *definition);
}

#ifdef __cplusplus
}
#endif
#endif
