// The vocabulary in which StableHLO is written. Each call appends ops to the text.
#pragma once

#include "base/file.h"
#include "prim/graph/bodies.h"

typedef struct sp_hlo_writer sp_hlo_writer;

typedef struct sp_hlo_region {
  struct sp_hlo_region *outer;
  bool is_closed;  // Its values are then out of scope.
} sp_hlo_region;

// A value of the module.
typedef const struct sp_hlo_value {
  sp_hlo_writer *writer;
  const char *name, *type;  // Such as %3 and tensor<?x2xf32>.
  sp_dtype dtype;
  sp_shape shape;
  const sp_hlo_region *region;
  bool from_data;  // Otherwise it follows from the inputs' shapes, and refinement can fold it.
} * sp_hlo;

typedef SP_ARRAY(sp_hlo) sp_hlos;
typedef SP_ARRAY(sp_type) sp_hlo_types;

// A function that is being written: the entry, or a body in the region of its op.
typedef struct sp_hlo_frame {
  struct sp_hlo_frame *outer;
  const sp_function *f;
  sp_hlo *values;  // By id.
  sp_parameter_plan plan;
  sp_hlo *sizes;   // The real size of each of the plan's dims, or NULL to read it from its tensor.
  sp_table bound;  // The values of the symbols that do not come from the plan.
  sp_table dims;   // The values of dims, once computed.
  sp_table ties;   // For a dim from data, one from shapes that a check makes it equal to.
  sp_hlo reached;  // Whether a body runs at all. NULL for the entry.
} sp_hlo_frame;

struct sp_hlo_writer {
  sp_arena *arena;
  SP_ARRAY(sp_bytes) parts;  // What comes before `text`.
  sp_text text;
  int depth, name_count;
  sp_hlo_region *region;
  sp_hlo_frame *frame;
  sp_table shared;  // The result of an op, by its text.
  int location;     // Of the ops that follow, as an index among the `locations`.
  sp_text locations;
  sp_table location_indices;
  const char *path;          // Of the program's text, or NULL.
  sp_hlo is_sound;           // Whether every check on data so far has held. NULL before the first.
  bool has_sizes_from_data;  // Then refinement cannot make the module static.
};

// ---- Text (ops.c)

// Each `$` in the text takes the next operand's name, and the last takes all that are left:
// SP_HLO(type, "stablehlo.concatenate $, dim = 0", x, y). Equal ops share one result.
#define SP_HLO(type, text, ...) sp_hlo_apply(NULL, type, text, SP_HLOS(__VA_ARGS__))
#define SP_HLOS(...) \
  ((sp_hlos){(sp_hlo[]){__VA_ARGS__}, (int)(sizeof((sp_hlo[]){__VA_ARGS__}) / sizeof(sp_hlo))})
// `w` may be NULL if there are operands.
sp_hlo sp_hlo_apply(sp_hlo_writer *w, sp_type type, const char *text, sp_hlos operands);
void sp_hlo_effect(const char *text, sp_hlos operands);  // An op with no result.

sp_hlo sp_hlo_new(sp_hlo_writer *w, const char *name, sp_type type);  // NULL makes up a name.
sp_hlo sp_hlo_with_source(sp_hlo x, bool from_data);
static inline sp_type sp_hlo_type(sp_hlo x) { return (sp_type){x->dtype, x->shape}; }
sp_hlo_types sp_hlo_types_of(sp_arena *arena, sp_hlos values);
const char *sp_hlo_type_text(sp_arena *arena, sp_type type);
const char *sp_hlo_string(sp_arena *arena, const char *text);   // In quotes.
const char *sp_hlo_axes_text(sp_arena *arena, sp_axes axes);    // Such as "0, 2".
void sp_hlo_locate(sp_hlo_writer *w, const sp_origin *origin);  // For the ops that follow.
void sp_hlo_return(sp_hlo_writer *w, const char *op, sp_hlos results);
void sp_hlo_end_part(sp_hlo_writer *w);  // Moves the text so far to `parts`.

// An op with regions: open it, begin and end each region, and close it.
typedef struct {
  sp_hlo_writer *writer;
  sp_hlos operands, results;
  int regions, location;
} sp_hlo_compound;

sp_hlo_compound sp_hlo_open(const char *name, sp_hlos operands, sp_hlo_types results);
sp_hlos sp_hlo_begin_region(sp_hlo_compound *op, sp_hlo_types arguments);
void sp_hlo_end_region(sp_hlo_compound *op, sp_hlos results);
sp_hlos sp_hlo_close(sp_hlo_compound *op, const char *attributes);  // They may be NULL.

// ---- Constants (constants.c)

sp_hlo sp_hlo_constant(sp_hlo_writer *w, const sp_tensor *tensor);
sp_hlo sp_hlo_scalar(sp_hlo_writer *w, sp_dtype dtype, sp_arg scalar);  // A number or a dim.
sp_hlo sp_hlo_full(sp_hlo_writer *w, sp_type type, sp_arg scalar);
sp_arg sp_hlo_lowest(sp_dtype dtype);

// ---- Formulas (math.c). Operands have one shape, and `y` may be a number.

// clang-format off
#define SP_HLO_LIKE(x, y) \
  _Generic((y), sp_hlo: sp_hlo_itself, sp_arg: sp_hlo_like, double: sp_hlo_real, \
           default: sp_hlo_integer)(x, y)
// clang-format on
#define SP_HLO_BINARY(name, x, y) sp_hlo_binary(name, x, SP_HLO_LIKE(x, y))
#define SP_HLO_COMPARE(direction, x, y) sp_hlo_compare(direction, x, SP_HLO_LIKE(x, y))
// Where the condition holds, y in place of x.
#define SP_HLO_REPLACE(x, condition, y) sp_hlo_select(condition, SP_HLO_LIKE(x, y), x)
static inline sp_hlo sp_hlo_itself(sp_hlo like, sp_hlo y) { return y; }
sp_hlo sp_hlo_like(sp_hlo like, sp_arg scalar);
sp_hlo sp_hlo_real(sp_hlo like, double number);
sp_hlo sp_hlo_integer(sp_hlo like, int64_t number);
sp_hlo sp_hlo_binary(const char *name, sp_hlo x, sp_hlo y);
sp_hlo sp_hlo_compare(const char *direction, sp_hlo x, sp_hlo y);
sp_hlo sp_hlo_select(sp_hlo condition, sp_hlo x, sp_hlo y);  // The condition may be 0-D.
sp_hlo sp_hlo_convert(sp_hlo x, sp_dtype dtype);
sp_hlo sp_hlo_widen(sp_hlo x);  // To the type that it computes in; a bool becomes a number.
// As the primitives of these names.
sp_hlo sp_hlo_cast(sp_hlo x, sp_dtype dtype);
sp_hlo sp_hlo_floor_div(sp_hlo x, sp_hlo y);
sp_hlo sp_hlo_mod(sp_hlo x, sp_hlo y);
sp_hlo sp_hlo_pow(sp_hlo x, sp_hlo y);
sp_hlo sp_hlo_less(sp_hlo x, sp_hlo y);

// ---- Dims and checks (dims.c). A dim is a tensor<i64>, and a condition a tensor<i1>.

sp_dim sp_hlo_size(sp_hlo_writer *w, int64_t size);
sp_hlo sp_hlo_dim(sp_hlo_writer *w, sp_dim dim);
sp_hlo sp_hlo_condition(sp_hlo_writer *w, sp_dim condition);
sp_hlo sp_hlo_dims(sp_hlo_writer *w, sp_shape dims);  // As one 1-D tensor.
sp_hlo sp_hlo_read_dim(sp_hlo x, int axis);
void sp_hlo_bind(sp_dim symbol, sp_hlo size);
sp_dim sp_hlo_as_dim(sp_hlo size);  // A new symbol.
void sp_hlo_note_sizes(sp_hlo x);   // In `has_sizes_from_data`.
bool sp_hlo_is_static(sp_shape shape);
// Starts a frame, whose parameters the caller then gives their values.
sp_hlo_frame *sp_hlo_push_frame(sp_hlo_writer *w, const sp_function *f);
// Makes the frame's checks that its parameters' shapes decide. Returns what they and a body's
// assumptions require.
sp_hlos sp_hlo_check_shapes(sp_hlo_writer *w);
void sp_hlo_statement(sp_hlo_writer *w, const sp_node *statement);
void sp_hlo_require(sp_hlo holds);  // At run time.

// ---- Movement (layout.c)

// The same tensor, with dims that are known to be its own.
sp_hlo sp_hlo_retype(sp_hlo x, sp_shape shape);
sp_hlo sp_hlo_broadcast(sp_hlo x, sp_shape shape);  // As NumPy does.
// Axis i of x becomes the i-th of `axes`.
sp_hlo sp_hlo_broadcast_to_axes(sp_hlo x, sp_axes axes, sp_shape shape);
sp_hlo sp_hlo_reshape(sp_hlo x, sp_shape shape);
sp_hlo sp_hlo_iota(sp_hlo_writer *w, sp_shape shape, int axis);  // Of i64.
sp_hlo sp_hlo_concat(sp_hlos parts, int axis, sp_dim size);
sp_hlo sp_hlo_narrow(sp_hlo x, int axis, sp_dim start, sp_dim count);
sp_hlo sp_hlo_update(sp_hlo x, int axis, sp_dim start, sp_hlo part);
sp_hlo sp_hlo_resize(sp_hlo x, sp_shape shape);  // Cuts each axis at its end, or adds zeros there.
// With one more element on each of the axes that may have none.
sp_hlo sp_hlo_never_empty(sp_hlo x, sp_axes axes);

// ---- Reductions (reduce.c)

// `name` is the op that combines two elements, and `identity` what it leaves unchanged.
sp_hlo sp_hlo_reduce(sp_hlo x, sp_axes axes, const char *name, sp_arg identity);
sp_hlo sp_hlo_running_sum(sp_hlo x, int axis);

// ---- Loops (control.c)

typedef struct {
  sp_hlo_compound op;
  sp_hlo trip;  // From 0. Once the loop has ended, the count of its trips.
  sp_hlos carries;
} sp_hlo_loop;

// What is written between these two is the body. With no `trips`, the first carry is the condition.
sp_hlo_loop sp_hlo_begin_loop(sp_hlo trips, sp_hlos start);
sp_hlos sp_hlo_end_loop(sp_hlo_loop *loop, sp_hlos next);

// ---- Primitives. `x` has a value for each operand; primitives.c picks the function.

static inline sp_shape sp_hlo_shape_of(sp_value value) {
  // As it was inferred. Simplifying could bring in a symbol that is bound only later.
  return sp_shape_from(value->function, value->dims, value->rank);
}
static inline sp_shape sp_hlo_result_shape(const sp_node *node) {
  return sp_hlo_shape_of(node->results.items[0]);
}

sp_hlo sp_hlo_literal(sp_hlo_writer *w, const sp_node *node);
sp_hlo sp_hlo_arange(sp_hlo_writer *w, const sp_node *node);
sp_hlo sp_hlo_transpose(const sp_node *node, sp_hlo x);
sp_hlo sp_hlo_slice(const sp_node *node, sp_hlo x);
sp_hlo sp_hlo_unslice(const sp_node *node, sp_hlo x);
sp_hlo sp_hlo_unfold(const sp_node *node, sp_hlo x);
sp_hlo sp_hlo_fold(const sp_node *node, sp_hlo x);
sp_hlo sp_hlo_take(const sp_node *node, const sp_hlo *x);
sp_hlo sp_hlo_put(const sp_node *node, const sp_hlo *x);
sp_hlo sp_hlo_nonzero(const sp_node *node, sp_hlo x);
sp_hlo sp_hlo_reduction(const sp_node *node, sp_hlo x, const char *name, sp_arg identity);
sp_hlo sp_hlo_reduce_as(const sp_node *node, sp_hlo x);
sp_hlo sp_hlo_argmax(const sp_node *node, sp_hlo x);
sp_hlo sp_hlo_linear_scan(const sp_node *node, const sp_hlo *x);
sp_hlo sp_hlo_cummax(const sp_node *node, sp_hlo x);
sp_hlo sp_hlo_argsort(const sp_node *node, sp_hlo x);
sp_hlo sp_hlo_matmul(const sp_node *node, const sp_hlo *x);
sp_hlos sp_hlo_cond(const sp_node *node, const sp_hlo *x);
sp_hlos sp_hlo_scan_or_while(sp_hlo_writer *w, const sp_node *node, const sp_hlo *x);

// primitives.c: writes the statements of the frame's function, and returns its results.
sp_hlos sp_hlo_write_body(sp_hlo_writer *w);
