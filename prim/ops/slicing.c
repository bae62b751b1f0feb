// Primitives that take a part of a tensor, or place one.
#include "prim/rules/build.h"

// What slice and unslice say about each axis. NULL entries are open.
typedef struct {
  sp_axes axes;
  sp_dim start[SP_MAX_RANK], limit[SP_MAX_RANK], step[SP_MAX_RANK];
} bounds;

static const char *limit_name(const sp_call *call) {
  return sp_is_op(call, "slice") ? "ends" : "sizes";
}

static bounds read_bounds(const sp_call *call) {
  int rank = sp_input(call, "x")->rank;
  const sp_arg *axes = sp_attr(call, "axes"), *starts = sp_attr(call, "starts");
  const sp_arg *limits = sp_attr(call, limit_name(call)), *steps = sp_attr(call, "steps");
  if (starts->count != axes->count || limits->count != axes->count ||
      (steps->kind && steps->count != axes->count)) {
    sp_reject(call, "'starts', '%s' and 'steps' need one entry for each of the %d axes",
              limit_name(call), axes->count);
  }
  bounds b = {0};
  for (int i = 0; i < axes->count; i++) {
    int axis = sp_axis(call, axes->as.items[i].as.integer, rank);
    if (b.axes & SP_AXIS(axis)) sp_reject(call, "axis %d is listed twice", axis);
    b.axes |= SP_AXIS(axis);
    b.start[axis] = starts->as.items[i].as.dim;
    b.limit[axis] = limits->as.items[i].as.dim;
    b.step[axis] = steps->kind ? steps->as.items[i].as.dim : sp_size_of(call->function, 1);
  }
  return b;
}

static sp_arg listed(sp_function *f, const sp_dim *by_axis, sp_axes axes) {
  sp_dim dims[SP_MAX_RANK] = {0};
  int count = 0;
  for (int axis = 0; axis < SP_MAX_RANK; axis++) {
    if (axes & SP_AXIS(axis)) dims[count++] = by_axis[axis] ? sp_simplify(by_axis[axis]) : NULL;
  }
  return sp_dims_arg(f, dims, count);
}

static sp_arg listed_steps(sp_function *f, const bounds *b) {
  for (int axis = 0; axis < SP_MAX_RANK; axis++) {
    if (b->axes & SP_AXIS(axis) && !sp_dim_is(b->step[axis], 1)) return listed(f, b->step, b->axes);
  }
  return (sp_arg){0};
}

static void write_bounds(sp_call *call, const bounds *b) {
  sp_function *f = call->function;
  sp_set_attr(call, "axes", sp_axes_arg(f, b->axes));
  sp_set_attr(call, "starts", listed(f, b->start, b->axes));
  sp_set_attr(call, limit_name(call), listed(f, b->limit, b->axes));
  sp_set_attr(call, "steps", listed_steps(f, b));
}

static sp_value apply_bounds(const char *op, const char *limits, sp_value x, const bounds *b) {
  sp_function *f = x->function;
  return SP_OP(f, op, SP_ARG(x), SP_ATTR("axes", sp_axes_arg(f, b->axes)),
               SP_ATTR("starts", listed(f, b->start, b->axes)),
               SP_ATTR(limits, listed(f, b->limit, b->axes)), SP_ATTR("steps", listed_steps(f, b)));
}

// No dim reaches this, so such a bound is an end.
#define FAR_BOUND ((int64_t)1 << 62)

// A bound as Python reads it, from 0 to `size`.
static sp_dim clamped(sp_dim bound, sp_dim size) {
  if (sp_range_of(bound).low >= FAR_BOUND) return size;
  if (sp_range_of(bound).high <= -FAR_BOUND) return sp_const(size->shapes, 0);
  sp_dim is_negative = sp_dim_lt(bound, 0);
  if (sp_holds(sp_dim_not(is_negative))) return sp_dim_min(bound, size);
  return sp_dim_select(is_negative, sp_dim_max(sp_dim_add(bound, size), 0),
                       sp_dim_min(bound, size));
}

static bool is_reversal(const bounds *b, int axis) {
  return sp_dim_is(b->step[axis], -1) && !b->start[axis] && !b->limit[axis];
}

// -1 - bound, which must not overflow. A bound made of sizes is far from doing so.
static sp_dim mirrored_bound(sp_dim bound) {
  bool may_be_far = bound->from_data || sp_is_constant(bound);
  return sp_dim_sub(-1, may_be_far ? sp_dim_min(bound, FAR_BOUND) : bound);
}

// x[a:b:-s] is reversed(x)[-1 - a:-1 - b:s].
static sp_axes mirror_backward_axes(bounds *b) {
  sp_axes mirrored = 0;
  for (int axis = 0; axis < SP_MAX_RANK; axis++) {
    if (!(b->axes & SP_AXIS(axis)) || is_reversal(b, axis) ||
        !sp_holds(sp_dim_lt(b->step[axis], 0)))
      continue;
    mirrored |= SP_AXIS(axis);
    b->step[axis] = sp_dim_sub(0, b->step[axis]);
    sp_dim *ends[] = {&b->start[axis], &b->limit[axis]};
    for (int i = 0; i < 2; i++) {
      if (*ends[i]) *ends[i] = mirrored_bound(*ends[i]);
    }
  }
  return mirrored;
}

// An end that equals the size in another form stays if the slice's length is then shorter. So the
// gradient of a pad has the very sizes of the pad's operand.
static bool is_open_end(sp_dim start, sp_dim end, sp_dim size) {
  if (!sp_same_dim(end, size)) return false;
  return end == size || sp_dim_is(start, 0) ||
         sp_simplify(sp_dim_sub(size, start))->size <= sp_simplify(sp_dim_sub(end, start))->size;
}

static sp_value slice_normalize(sp_call *call) {
  sp_value x = sp_input(call, "x");
  bounds b = read_bounds(call);
  sp_axes mirrored = mirror_backward_axes(&b);
  if (mirrored) return apply_bounds("slice", "ends", sp_flip(x, mirrored), &b);
  for (int axis = 0; axis < x->rank; axis++) {
    if (!(b.axes & SP_AXIS(axis)) || is_reversal(&b, axis)) continue;
    sp_check(call->function, sp_dim_ge(b.step[axis], 1),
             "a step must not be 0, and one from data must be positive");
    sp_dim size = sp_size(x, axis);
    sp_dim end = b.limit[axis] ? clamped(b.limit[axis], size) : size;
    b.start[axis] = b.start[axis] ? sp_dim_min(clamped(b.start[axis], size), end)
                                  : sp_size_of(call->function, 0);
    if (sp_range_of(b.step[axis]).low >= SP_MAX_TENSOR_BYTES) {  // It reaches no second element.
      end = sp_dim_min(end, sp_dim_add(b.start[axis], 1));
      b.step[axis] = sp_size_of(call->function, 1);
    }
    b.limit[axis] = is_open_end(b.start[axis], end, size) ? NULL : end;
    if (sp_dim_is(b.start[axis], 0) && !b.limit[axis] && sp_dim_is(b.step[axis], 1))
      b.axes &= ~SP_AXIS(axis);
  }
  write_bounds(call, &b);
  return b.axes ? NULL : x;
}

// A clamped start repeats the end, so `end - start` doubles in size with each slice of a slice. It
// uses e - min(a, b) = max(e - a, e - b), or its mirror. A short one stays unless that halves it,
// since the lengths of neighbouring slices then cancel.
static sp_dim span_between(sp_dim start, sp_dim end) {
  enum { LONGEST_PLAIN_SPAN = 16 };
  sp_dim span = sp_dim_sub(end, start);
  if (start->kind != SP_DIM_MIN && start->kind != SP_DIM_MAX) return span;
  sp_dim a = span_between(sp_operand(start, 0), end), b = span_between(sp_operand(start, 1), end);
  sp_dim other = start->kind == SP_DIM_MIN ? sp_dim_max(a, b) : sp_dim_min(a, b);
  int most = span->size > LONGEST_PLAIN_SPAN ? span->size - 1 : span->size / 2;
  return other->size <= most ? other : span;
}

static sp_type slice_infer(const sp_call *call) {
  sp_type type = sp_type_of(sp_input(call, "x"));
  bounds b = read_bounds(call);
  for (int axis = 0; axis < type.shape.rank; axis++) {
    if (!b.start[axis]) continue;
    sp_dim span =
        span_between(b.start[axis], b.limit[axis] ? b.limit[axis] : type.shape.dims[axis]);
    sp_learn_size(span);
    type.shape.dims[axis] = sp_dim_div(sp_dim_add(span, sp_dim_sub(b.step[axis], 1)), b.step[axis]);
  }
  return type;
}

// Copies between a part and the whole that it lies in.
static void copy_part(const sp_call *call, const sp_tensor *part, const sp_tensor *whole,
                      bool to_part) {
  bounds b = read_bounds(call);
  int64_t start[SP_MAX_RANK] = {0}, step[SP_MAX_RANK] = {0}, at[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < part->rank; axis++) {
    step[axis] = b.step[axis] ? sp_known_size(b.step[axis]) : 1;
    start[axis] = b.start[axis]    ? sp_known_size(b.start[axis])
                  : step[axis] < 0 ? whole->shape[axis] - 1
                                   : 0;
  }
  for (sp_cursor c = sp_first(part); c.index < c.count; sp_advance(&c)) {
    for (int axis = 0; axis < part->rank; axis++) at[axis] = start[axis] + c.at[axis] * step[axis];
    int64_t index = sp_index_at(whole, at, whole->rank);
    sp_copy_element(to_part ? part : whole, to_part ? c.index : index, to_part ? whole : part,
                    to_part ? index : c.index);
  }
}

static void slice_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  copy_part(call, out, in, true);
}

static void slice_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value x = sp_input(call, "x");
  bounds b = read_bounds(call);
  sp_axes reversed = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    if (b.step[axis] && !b.start[axis]) reversed |= SP_AXIS(axis);
    b.limit[axis] = sp_size(x, axis);
    // A longer step reaches no second element either, and would overflow in unslice.
    if (b.step[axis] && b.step[axis]->from_data)
      b.step[axis] = sp_dim_min(b.step[axis], SP_MAX_TENSOR_BYTES);
  }
  b.axes &= ~reversed;
  dx[0] = apply_bounds("unslice", "sizes", sp_flip(*dy, reversed), &b);
}

// One past the last element that is placed; the start, if there is none.
static sp_dim placed_end(const bounds *b, sp_value x, int axis) {
  sp_dim last = sp_dim_mul(sp_dim_sub(sp_size(x, axis), 1), b->step[axis]);
  return sp_dim_add(b->start[axis], sp_dim_max(sp_dim_add(last, 1), 0));
}

static sp_value unslice_normalize(sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x");
  bounds b = read_bounds(call);
  for (int axis = 0; axis < x->rank; axis++) {
    if (!(b.axes & SP_AXIS(axis))) continue;
    sp_check(f, sp_dim_and(sp_dim_ge(b.step[axis], 1), sp_dim_ge(b.start[axis], 0)),
             "a step must be positive, and a start not negative");
    sp_check(f, sp_dim_le(placed_end(&b, x, axis), b.limit[axis]),
             "the tensor must fit in the sizes");
    if (sp_same_dim(sp_size(x, axis), b.limit[axis])) b.axes &= ~SP_AXIS(axis);
  }
  write_bounds(call, &b);
  sp_value fill = sp_real_value(sp_constant(f, x->dtype, *sp_attr(call, "value")));
  if (sp_is_op(fill->node, "constant")) sp_set_attr(call, "value", fill->node->args[0]);
  return b.axes ? NULL : x;
}

static sp_type unslice_infer(const sp_call *call) {
  sp_type type = sp_type_of(sp_input(call, "x"));
  bounds b = read_bounds(call);
  for (int axis = 0; axis < type.shape.rank; axis++) {
    if (b.limit[axis]) type.shape.dims[axis] = b.limit[axis];
  }
  return type;
}

static void unslice_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  sp_number fill = sp_scalar_number(sp_attr(call, "value"), out->dtype);
  for (int64_t i = 0, count = sp_element_count(out); i < count; i++) sp_store(out, i, fill);
  copy_part(call, in, out, false);
}

static void unslice_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value x = sp_input(call, "x");
  bounds b = read_bounds(call);
  for (int axis = 0; axis < x->rank; axis++) {
    if (b.start[axis]) b.limit[axis] = placed_end(&b, x, axis);
  }
  dx[0] = apply_bounds("slice", "ends", *dy, &b);
}

static sp_value get_slice_normalize(sp_call *call) {
  sp_require_rank(call, "x", 1, SP_MAX_RANK);
  sp_dim index = sp_size_attr(call, "index"), size = sp_size(sp_input(call, "x"), 0);
  sp_check(call->function,
           sp_dim_and(sp_dim_ge(index, sp_dim_sub(0, size)), sp_dim_lt(index, size)),
           "the index is out of range");
  sp_set_attr(call, "index",
              SP_ARG(sp_dim_select(sp_dim_lt(index, 0), sp_dim_add(index, size), index)));
  return NULL;
}

static sp_type get_slice_infer(const sp_call *call) {
  return (sp_type){call->dtype,
                   sp_with_dim(sp_shape_of(sp_input(call, "x")), 0, sp_size_of(call->function, 1))};
}

static void get_slice_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  int64_t count = sp_element_count(out), first = sp_known_size(sp_size_attr(call, "index")) * count;
  for (int64_t i = 0; i < count; i++) sp_copy_element(out, i, in, first + i);
}

static void get_slice_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] =
      sp_unslice(*dy, 0, sp_size_attr(call, "index"), sp_size(sp_input(call, "x"), 0), SP_ARG(0));
}

static sp_value get_slice_by_slice(const sp_call *call) {
  sp_dim index = sp_size_attr(call, "index");
  return sp_slice(sp_input(call, "x"), 0, index, sp_dim_add(index, 1));
}

static const sp_op_spec ops[] = {
    {"slice", "x: any, *, axes: ints, starts: bounds, ends: bounds, steps: sizes = none",
     "As Python slices: negative bounds count from the end, bounds clamp, and none is open.",
     "%x: f32[n, d] | slice(%x, axes=[0, 1], starts=[1, -4], ends=[none, none])",
     .grad = slice_grad, .normalize = slice_normalize, .infer = slice_infer,
     .evaluate = slice_evaluate, .only_moves = true},
    {"unslice",
     "x: any, *, axes: ints, starts: sizes, sizes: sizes, steps: sizes = none, value: scalar = 0",
     "The adjoint of slice: places x at start + i * step in axes of the given sizes, with the "
     "value around it.",
     "%x: f32[n] | unslice(%x, axes=[0], starts=[1], sizes=[2 * n + 1], steps=[2])",
     .grad = unslice_grad, .normalize = unslice_normalize, .infer = unslice_infer,
     .evaluate = unslice_evaluate},
    {"get_slice", "x: any, *, index: size",
     "x[index], with the first axis kept as 1. With shape, it reads a size at run time.",
     "%x: i64[3] | get_slice(%x, index=-1)", get_slice_by_slice, .grad = get_slice_grad,
     .normalize = get_slice_normalize, .infer = get_slice_infer, .evaluate = get_slice_evaluate,
     .only_moves = true},
};
SP_OP_FAMILY(slicing, ops);
