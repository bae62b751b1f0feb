// Writing and reading calls, and the shapes of their operands.
#pragma once

#include "prim/graph/graph.h"

// ---- Arguments. SP_ARG picks the kind from the C type; bools and types need their own function.

static inline sp_arg sp_value_arg(sp_value x) {
  return (sp_arg){NULL, x ? SP_ARG_VALUE : SP_ARG_NONE, 0, {.value = x}};
}
static inline sp_arg sp_dim_arg(sp_dim x) {
  return (sp_arg){NULL, x ? SP_ARG_DIM : SP_ARG_NONE, 0, {.dim = x}};
}
static inline sp_arg sp_int_arg(int64_t x) { return (sp_arg){NULL, SP_ARG_INT, 0, {.integer = x}}; }
static inline sp_arg sp_uint_arg(uint64_t x) {
  return (sp_arg){NULL, x > INT64_MAX ? SP_ARG_UINT : SP_ARG_INT, 0, {.unsigned_integer = x}};
}
static inline sp_arg sp_real_arg(double x) { return (sp_arg){NULL, SP_ARG_REAL, 0, {.real = x}}; }
static inline sp_arg sp_number_arg(sp_dtype dtype, sp_number x) {
  if (sp_is_float(dtype)) return sp_real_arg(x.real);
  return dtype == SP_U64 ? sp_uint_arg((uint64_t)x.integer) : sp_int_arg(x.integer);
}
// Of an integer type or bool: the value with every bit set.
static inline sp_arg sp_all_ones(sp_dtype dtype) {
  if (sp_is_signed(dtype)) return sp_int_arg(-1);
  return sp_uint_arg(dtype == SP_U64 ? UINT64_MAX : (uint64_t)sp_dtypes[dtype].greatest);
}
static inline sp_arg sp_bool_arg(bool x) { return (sp_arg){NULL, SP_ARG_BOOL, 0, {.integer = x}}; }
static inline sp_arg sp_text_arg(const char *x) {
  return (sp_arg){NULL, SP_ARG_TEXT, 0, {.text = x}};
}
static inline sp_arg sp_dtype_arg(sp_dtype x) {
  return (sp_arg){NULL, SP_ARG_DTYPE, 0, {.dtype = x}};
}
static inline sp_arg sp_list_arg(const sp_arg *items, int count) {
  return (sp_arg){NULL, SP_ARG_LIST, count, {.items = items}};
}
static inline sp_arg sp_named(const char *name, sp_arg arg) {
  return (sp_arg){name, arg.kind, arg.count, arg.as};
}
static inline sp_arg sp_unnamed(sp_arg arg) { return sp_named(NULL, arg); }

// clang-format off
#define SP_ARG(x) _Generic((x), sp_value: sp_value_arg, sp_dim: sp_dim_arg, double: sp_real_arg, \
    float: sp_real_arg, bool: sp_bool_arg, char *: sp_text_arg, const char *: sp_text_arg, \
    sp_arg: sp_unnamed, default: sp_int_arg)(x)
// clang-format on
#define SP_ATTR(name, x) sp_named(name, SP_ARG(x))

// A set of axes, as bits.
typedef uint32_t sp_axes;
#define SP_AXIS(axis) ((sp_axes)1 << (axis))
#define SP_AXES(first, end) (SP_AXIS(end) - SP_AXIS(first))

sp_arg sp_values_arg(sp_function *f, const sp_value *values, int count);
sp_arg sp_dims_arg(sp_function *f, const sp_dim *dims, int count);  // NULL entries become `none`.
sp_arg sp_ints_arg(sp_function *f, const int *ints, int count);
sp_arg sp_axes_arg(sp_function *f, sp_axes axes);

// A list's items, or the argument as a list of one.
static inline int sp_item_count(const sp_arg *arg) {
  return arg->kind == SP_ARG_LIST ? arg->count : 1;
}
static inline const sp_arg *sp_item(const sp_arg *arg, int i) {
  return arg->kind == SP_ARG_LIST ? &arg->as.items[i] : arg;
}

// ---- Any op: SP_OP(f, "softmax", SP_ARG(x), SP_ATTR("axis", 1)). SP_OPS gives several results.

#define SP_OPS(f, op, ...)                       \
  sp_apply_named(f, op, (sp_arg[]){__VA_ARGS__}, \
                 (int)(sizeof((sp_arg[]){__VA_ARGS__}) / sizeof(sp_arg)))
#define SP_OP(f, op, ...) (SP_OPS(f, op, __VA_ARGS__).items[0])

// ---- Reading a call (call.c)

_Noreturn void sp_reject(const sp_call *call, const char *format, ...) SP_PRINTF(2);
sp_arg *sp_attr(const sp_call *call, const char *name);    // Operands too.
bool sp_has(const sp_call *call, const char *name);        // Not `none`.
sp_value sp_input(const sp_call *call, const char *name);  // NULL for `none`.
int64_t sp_int_attr(const sp_call *call, const char *name);
double sp_real_attr(const sp_call *call, const char *name);
bool sp_flag_attr(const sp_call *call, const char *name);
bool sp_attr_is(const sp_call *call, const char *name, const char *text);
sp_dim sp_size_attr(const sp_call *call, const char *name);  // NULL for `none`.
sp_dims sp_sizes_attr(const sp_call *call, const char *name);
sp_shape sp_shape_attr(const sp_call *call, const char *name);
// Checks an axis against a rank, and counts a negative one from the end.
int sp_axis(const sp_call *call, int64_t axis, int rank);
int sp_axis_attr(const sp_call *call, const char *name, int rank);
// The attribute `axis`, as an axis of the first operand, and a normal form that only rewrites it.
int sp_axis_of(const sp_call *call);
sp_value sp_normalize_axis(sp_call *call);
// `none` is every axis. A 0-D tensor accepts 0 and -1, which are no axis.
sp_axes sp_axes_attr(const sp_call *call, const char *name, int rank);
void sp_set_attr(sp_call *call, const char *name, sp_arg arg);
void sp_require_rank(const sp_call *call, const char *name, int least, int most);
// Notes that a size in the node's attributes is written as `value`.
void sp_add_carrier(sp_node *node, sp_dim size, sp_value value);
// In an evaluator: the value of a size, and of a `scalar` attribute.
int64_t sp_known_size(sp_dim size);
sp_number sp_scalar_number(const sp_arg *scalar, sp_dtype dtype);
// A host that was written for release 0.1.0 knows only its primitives. So the rule of an op of that
// release uses a later one only if the target names it.
static inline bool sp_target_names(const sp_call *call, sp_primitive primitive) {
  return !call->function->keeps || call->function->target.named & SP_PRIMITIVE_BIT(primitive);
}
// In a gradient rule: the forward result.
static inline sp_value sp_output(const sp_call *call) { return call->results.items[0]; }

// ---- Shapes (shapes.c)

sp_dim sp_size(sp_value x, int axis);  // A negative axis counts from the end.
sp_dim sp_size_of(sp_function *f, int64_t size);
sp_dim sp_count(sp_value x, sp_axes axes);  // The product of those dims.
sp_dim sp_numel(sp_value x);
sp_shape sp_shape_of(sp_value x);
sp_shape sp_shape_from(sp_function *f, const sp_dim *dims, int count);
#define SP_SHAPE(f, ...) \
  sp_shape_from(f, (sp_dim[]){__VA_ARGS__}, (int)(sizeof((sp_dim[]){__VA_ARGS__}) / sizeof(sp_dim)))
void sp_append_dim(sp_shape *shape, sp_dim dim);  // Fails past the limit on rank.
void sp_append_dims(sp_shape *shape, sp_value x, int first, int end);
sp_shape sp_with_dim(sp_shape shape, int axis, sp_dim dim);
sp_shape sp_insert_dim(sp_shape shape, int axis, sp_dim dim);
sp_shape sp_remove_dim(sp_shape shape, int axis);
sp_shape sp_reduced_shape(sp_value x, sp_axes axes, bool keepdim);
sp_shape sp_broadcast_shapes(sp_function *f, sp_shape a, sp_shape b);  // With its checks.
bool sp_has_shape(sp_value x, sp_shape shape);                         // Proved.
void sp_require_size(sp_function *f, sp_dim size);                     // At least 0.
void sp_require_shape(sp_value x, sp_shape shape, const char *note);
// For sizes of which one may be -1: checks that, and gives how many are, as a dim.
sp_dim sp_count_inferred(sp_function *f, const sp_dim *sizes, int count);
// Many sizes are summed as a tree of runs. The length of the runs at its top, or 1 if it needs
// none.
enum { SP_SHORTEST_RUN = 64 };
int sp_run_length(int count);
const char *sp_type_string(sp_arena *arena, const sp_type *type);

// ---- The few ops that the constructor itself applies (emit.c)

sp_values sp_one_value(sp_value x);
sp_value sp_cast(sp_value x, sp_dtype dtype);
sp_value sp_constant(sp_function *f, sp_dtype dtype, sp_arg literal);
sp_value sp_full(sp_function *f, sp_dtype dtype, sp_shape shape, sp_arg scalar);
sp_value sp_zeros_like(sp_value x);
sp_value sp_expand(sp_value x, sp_shape shape);
sp_value sp_reduce_to(sp_value x, sp_shape shape);  // Undoes a broadcast, by summing.
