// Primitives that give the same elements another shape: reshape, transpose, expand and windows.
#include <string.h>

#include "prim/rules/build.h"

static sp_type with_shape_attr(const sp_call *call) {
  return (sp_type){call->dtype, sp_shape_attr(call, "shape")};
}

static void set_shape(sp_call *call, sp_shape shape) {
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = sp_simplify(shape.dims[i]);
  sp_set_attr(call, "shape", sp_dims_arg(call->function, shape.dims, shape.rank));
}

static sp_value reshape_normalize(sp_call *call) {
  sp_function *f = call->function;
  sp_shape shape = sp_shape_attr(call, "shape");
  sp_dim total = sp_numel(sp_input(call, "x")), one = sp_size_of(f, 1), known = one;
  sp_dim inferred = sp_count_inferred(f, shape.dims, shape.rank);
  if (!sp_dim_is(inferred, 0)) {
    for (int i = 0; i < shape.rank; i++) {
      known = sp_dim_mul(known, sp_dim_select(sp_dim_eq(shape.dims[i], -1), one, shape.dims[i]));
    }
    sp_check(f, sp_dim_or(sp_dim_eq(inferred, 0), sp_dim_ge(known, 1)),
             "-1 cannot be inferred beside a size of 0");
    known = sp_dim_max(known, 1);
    if (sp_dim_is(inferred, 1))
      sp_check(f, sp_dim_eq(sp_dim_mod(total, known), 0),
               "the other sizes must divide the element count");
    for (int i = 0; i < shape.rank; i++) {
      shape.dims[i] =
          sp_dim_select(sp_dim_eq(shape.dims[i], -1), sp_dim_div(total, known), shape.dims[i]);
    }
  }
  if (!sp_dim_is(inferred, 1)) {
    sp_check(f, sp_dim_eq(sp_dim_product(&f->shapes, shape.dims, shape.rank), total),
             "the element count must not change");
  }
  set_shape(call, shape);
  return NULL;
}

static sp_value reshape_simplify(const sp_call *call, const sp_type *type) {
  sp_value x = sp_input(call, "x");
  if (sp_has_shape(x, type->shape)) return x;
  sp_value source = sp_is_op(x->node, "reshape") || sp_is_op(x->node, "expand")
                        ? x->node->operands.items[0]
                        : NULL;
  if (source && source->rank == 0 && sp_is_op(x->node, "expand"))
    return sp_expand(source, type->shape);
  bool same_count =
      source && sp_same_dim(sp_numel(source), sp_dim_product(&x->function->shapes, type->shape.dims,
                                                             type->shape.rank));
  return same_count ? sp_reshape(source, type->shape) : NULL;
}

static void reshape_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  size_t bytes = sp_bytes_of(out->dtype, sp_element_count(out));
  if (bytes) memcpy(out->data, in->data, bytes);
}

static void reshape_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = sp_reshape(*dy, sp_shape_of(sp_input(call, "x")));
}

static int source_axis(const sp_call *call, int axis) {
  return (int)sp_attr(call, "perm")->as.items[axis].as.integer;
}

static sp_value transpose_normalize(sp_call *call) {
  const sp_arg *listed = sp_attr(call, "perm");
  int rank = sp_input(call, "x")->rank, perm[SP_MAX_RANK] = {0};
  if (listed->count != rank)
    sp_reject(call, "'perm' has %d axes, but the tensor has %d", listed->count, rank);
  sp_axes_attr(call, "perm", rank);
  for (int i = 0; i < rank; i++) perm[i] = sp_axis(call, listed->as.items[i].as.integer, rank);
  sp_set_attr(call, "perm", sp_ints_arg(call->function, perm, rank));
  return NULL;
}

static sp_type transpose_infer(const sp_call *call) {
  sp_type type = sp_type_of(sp_input(call, "x"));
  for (int i = 0; i < type.shape.rank; i++)
    type.shape.dims[i] = sp_size(sp_input(call, "x"), source_axis(call, i));
  return type;
}

static sp_value transpose_simplify(const sp_call *call, const sp_type *type) {
  sp_value x = sp_input(call, "x");
  bool is_nested = sp_is_op(x->node, "transpose"), moves = false;
  int perm[SP_MAX_RANK] = {0};
  for (int i = 0; i < x->rank; i++) {
    perm[i] = is_nested ? source_axis(x->node, source_axis(call, i)) : i;
    moves |= source_axis(call, i) != i;
  }
  return !moves ? x : is_nested ? sp_transpose(x->node->operands.items[0], perm) : NULL;
}

static void transpose_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  int64_t at[SP_MAX_RANK] = {0};
  for (sp_cursor c = sp_first(out); c.index < c.count; sp_advance(&c)) {
    for (int i = 0; i < out->rank; i++) at[source_axis(call, i)] = c.at[i];
    sp_copy_element(out, c.index, in, sp_index_at(in, at, in->rank));
  }
}

static void transpose_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  int inverse[SP_MAX_RANK] = {0};
  for (int i = 0; i < dy[0]->rank; i++) inverse[source_axis(call, i)] = i;
  dx[0] = sp_transpose(*dy, inverse);
}

static sp_value expand_normalize(sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x");
  sp_shape shape = sp_shape_attr(call, "shape");
  if (shape.rank < x->rank)
    sp_reject(call, "the shape has %d dims, fewer than the tensor's %d", shape.rank, x->rank);
  for (int i = 0, axis = x->rank - shape.rank; i < shape.rank; i++, axis++) {
    sp_dim wanted = shape.dims[i];
    if (axis < 0) {
      sp_check(f, sp_dim_ge(wanted, 0), "a new axis needs a size");
      continue;
    }
    sp_dim old = sp_size(x, axis);
    sp_check(f, sp_dim_ge(wanted, -1), "a size must be at least 0, or -1 to keep the dim");
    sp_dim keeps = sp_dim_or(sp_dim_eq(wanted, old), sp_dim_eq(wanted, -1));
    sp_check(f, sp_dim_or(keeps, sp_dim_eq(old, 1)),
             "only a dim of 1 grows; use tile to repeat a larger one");
    shape.dims[i] = sp_dim_select(sp_dim_eq(wanted, -1), old, wanted);
  }
  set_shape(call, shape);
  return NULL;
}

// A size from data stays unknown in the result, even where its check leaves it one value.
static sp_value expand_simplify(const sp_call *call, const sp_type *type) {
  sp_value x = sp_input(call, "x");
  bool is_same = sp_has_shape(x, type->shape);
  for (int axis = 0; is_same && axis < x->rank; axis++)
    is_same = sp_size(x, axis)->from_data || !type->shape.dims[axis]->from_data;
  if (is_same) return x;
  bool is_fill = sp_is_op(x->node, "expand") && x->node->operands.items[0]->rank == 0;
  return is_fill ? sp_expand(x->node->operands.items[0], type->shape) : NULL;
}

static void expand_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  for (sp_cursor c = sp_first(out); c.index < c.count; sp_advance(&c)) {
    sp_copy_element(out, c.index, in, sp_index_at(in, c.at, out->rank));
  }
}

// The driver's reduce_as does the rest.
static void expand_grad(const sp_call *call, const sp_value *dy, sp_value *dx) { dx[0] = *dy; }

static sp_dim window_count(const sp_call *call, sp_dim length, sp_dim size) {
  sp_function *f = call->function;
  sp_dim step = sp_size_attr(call, "step"), dilation = sp_size_attr(call, "dilation");
  sp_check(f, sp_dim_ge(size, 1), "a window must not be empty");
  sp_check(f, sp_dim_and(sp_dim_ge(step, 1), sp_dim_ge(dilation, 1)),
           "a step or dilation must be positive");
  sp_dim span = sp_dim_add(sp_dim_mul(dilation, sp_dim_sub(size, 1)), 1);
  sp_check(f, sp_dim_le(span, length), "the window must fit in the axis");
  return sp_dim_add(sp_dim_div(sp_dim_sub(length, span), step), 1);
}

// A longer step reaches no second window either, and would overflow in the count of windows.
static void limit_step(sp_call *call) {
  if (sp_range_of(sp_size_attr(call, "step")).low > SP_MAX_TENSOR_BYTES)
    sp_set_attr(call, "step", SP_ARG(sp_size_of(call->function, SP_MAX_TENSOR_BYTES)));
}

static sp_value unfold_normalize(sp_call *call) {
  limit_step(call);
  return sp_normalize_axis(call);
}

static sp_type unfold_infer(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  int axis = (int)sp_int_attr(call, "axis");
  sp_dim size = sp_size_attr(call, "size"), count = window_count(call, sp_size(x, axis), size);
  return (sp_type){x->dtype,
                   sp_insert_dim(sp_with_dim(sp_shape_of(x), axis, count), axis + 1, size)};
}

static sp_type fold_infer(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  int axis = (int)sp_int_attr(call, "axis");
  sp_dim length = sp_size_attr(call, "length"),
         count = window_count(call, length, sp_size(x, axis + 1));
  sp_check(call->function, sp_dim_eq(sp_size(x, axis), count),
           "the count of windows must fit the length");
  return (sp_type){x->dtype, sp_with_dim(sp_remove_dim(sp_shape_of(x), axis + 1), axis, length)};
}

// The element of the flat tensor that an element of the windows stands for.
static int64_t window_source(const sp_call *call, const sp_cursor *in_windows,
                             const sp_tensor *flat) {
  int axis = (int)sp_int_attr(call, "axis");
  int64_t at[SP_MAX_RANK] = {0};
  for (int i = 0; i < flat->rank; i++) at[i] = in_windows->at[i + (i > axis)];
  at[axis] = at[axis] * sp_known_size(sp_size_attr(call, "step")) +
             in_windows->at[axis + 1] * sp_known_size(sp_size_attr(call, "dilation"));
  return sp_index_at(flat, at, flat->rank);
}

static void unfold_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  for (sp_cursor c = sp_first(out); c.index < c.count; sp_advance(&c)) {
    sp_copy_element(out, c.index, in, window_source(call, &c, in));
  }
}

static void fold_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  for (int64_t i = 0, count = sp_element_count(out); i < count; i++)
    sp_store(out, i, (sp_number){0});
  for (sp_cursor c = sp_first(in); c.index < c.count; sp_advance(&c)) {
    sp_accumulate(out, window_source(call, &c, out), sp_load(in, c.index));
  }
}

static sp_value windows(const sp_call *call, const char *op, sp_value x, sp_arg size) {
  return SP_OP(call->function, op, SP_ARG(x), *sp_attr(call, "axis"), size, *sp_attr(call, "step"),
               *sp_attr(call, "dilation"));
}

static sp_value fold_normalize(sp_call *call) {
  sp_require_rank(call, "x", 2, SP_MAX_RANK);
  sp_set_attr(call, "axis", sp_int_arg(sp_axis_attr(call, "axis", sp_input(call, "x")->rank - 1)));
  limit_step(call);
  if (!sp_computes_wider(call)) return NULL;
  return sp_cast(
      windows(call, "fold", sp_widen(sp_input(call, "x"), NULL), *sp_attr(call, "length")),
      call->dtype);
}

// Where each element of the windows lies on the flat axis, with the two axes of the windows as one.
static sp_value window_places(const sp_call *call, sp_shape windows) {
  sp_function *f = call->function;
  int axis = (int)sp_int_attr(call, "axis");
  sp_dim count = windows.dims[axis], size = windows.dims[axis + 1];
  sp_value places = sp_add(sp_mul(sp_iota(f, count, 0, 2), sp_size_attr(call, "step")),
                           sp_mul(sp_iota(f, size, 1, 2), sp_size_attr(call, "dilation")));
  sp_shape merged = sp_with_dim(sp_remove_dim(windows, axis + 1), axis, sp_dim_mul(count, size));
  sp_shape line = merged;
  for (int i = 0; i < line.rank; i++) line.dims[i] = i == axis ? merged.dims[i] : sp_size_of(f, 1);
  return sp_expand(sp_reshape(places, line), merged);
}

static sp_value unfold_by_gather(const sp_call *call) {
  sp_shape shape = unfold_infer(call).shape;
  sp_value places = window_places(call, shape);
  return sp_reshape(sp_take(sp_input(call, "x"), places, (int)sp_int_attr(call, "axis")), shape);
}

static sp_value fold_by_scatter(const sp_call *call) {
  sp_value x = sp_input(call, "x"), places = window_places(call, sp_shape_of(x));
  sp_value zeros = sp_full(call->function, x->dtype, fold_infer(call).shape, SP_ARG(0));
  return sp_put(zeros, places, sp_reshape(x, sp_shape_of(places)), (int)sp_int_attr(call, "axis"),
                "add");
}

static void unfold_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = windows(call, "fold", *dy,
                  SP_ATTR("length", sp_size(sp_input(call, "x"), (int)sp_int_attr(call, "axis"))));
}

static void fold_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] =
      windows(call, "unfold", *dy,
              SP_ATTR("size", sp_size(sp_input(call, "x"), (int)sp_int_attr(call, "axis") + 1)));
}

static const sp_op_spec ops[] = {
    {"reshape", "x: any, *, shape: sizes",
     "The same elements in another shape. One entry may be -1, to be inferred; 0 means 0.",
     "%x: f32[n, 6] | reshape(%x, shape=[-1, 2, 3])", .grad = reshape_grad,
     .normalize = reshape_normalize, .infer = with_shape_attr, .simplify = reshape_simplify,
     .evaluate = reshape_evaluate, .only_moves = true},
    {"transpose", "x: any, *, perm: ints", "Axis i of the result is axis perm[i] of x.",
     "%x: f32[a, b, c] | transpose(%x, perm=[-1, 0, 1])", .grad = transpose_grad,
     .normalize = transpose_normalize, .infer = transpose_infer, .simplify = transpose_simplify,
     .evaluate = transpose_evaluate, .only_moves = true},
    {"expand", "x: any, *, shape: sizes",
     "Repeats dims of 1 and adds leading axes. An entry of -1 keeps the dim.",
     "%x: f32[n, 1] | expand(%x, shape=[2, -1, 5])", .grad = expand_grad,
     .normalize = expand_normalize, .infer = with_shape_attr, .simplify = expand_simplify,
     .evaluate = expand_evaluate, .only_moves = true},
    {"unfold", "x: any, *, axis: int, size: size, step: size = 1, dilation: size = 1",
     "Sliding windows: the axis becomes two, and element [i, j] of them is element i * step + j * "
     "dilation of x.",
     "%x: f32[n, w + 2] | unfold(%x, axis=-1, size=3, step=2)", .rule = unfold_by_gather,
     .grad = unfold_grad, .normalize = unfold_normalize, .infer = unfold_infer,
     .evaluate = unfold_evaluate, .only_moves = true},
    {"fold", "x: number, *, axis: int, length: size, step: size = 1, dilation: size = 1",
     "The adjoint of unfold: adds the windows on the axis and the next into one axis of that "
     "length.",
     "%x: f32[n, w + 1, 3] | fold(%x, axis=1, length=w + 3)", .rule = fold_by_scatter,
     .grad = fold_grad, .normalize = fold_normalize, .infer = fold_infer,
     .evaluate = fold_evaluate},
};
SP_OP_FAMILY(layout, ops);
