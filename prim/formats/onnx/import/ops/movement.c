// Ops that reshape, cut, join and repeat.
#include "prim/formats/onnx/import/import.h"

static sp_shape shape_input(const sp_onnx_node *node, int index) {
  sp_onnx_input(node, index);
  sp_dims sizes = sp_onnx_sizes(node, index);
  return sp_shape_from(node->f, sizes.items, sizes.count);
}

// Without `allowzero`, a 0 keeps the input's dim. An expression of the inputs' symbols stays as it
// is, under a check that this makes no difference.
static sp_dim kept_if_zero(const sp_onnx_node *node, sp_value x, int axis, sp_dim size) {
  sp_dim is_plain = sp_dim_ne(size, 0);
  if (axis < x->rank) {
    sp_dim old = sp_size(x, axis);
    if (sp_dim_is(size, 0) || size == old) return old;
    is_plain = sp_dim_or(is_plain, sp_dim_eq(old, 0));
    if (size->from_data && !sp_holds(is_plain)) return sp_dim_select(sp_dim_eq(size, 0), old, size);
  }
  sp_check(node->f, is_plain, "a size of 0 would mean the input's dim, unless allowzero is 1");
  return size;
}

static sp_value reshape(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  sp_shape shape = shape_input(node, 1);
  bool allows_zero = sp_onnx_flag(node, "allowzero", false);
  for (int i = 0; i < shape.rank && !allows_zero; i++)
    shape.dims[i] = kept_if_zero(node, x, i, shape.dims[i]);
  return sp_reshape(x, shape);
}

static sp_value flatten(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  int64_t given = sp_onnx_int(node, "axis", 1);
  int axis = given == x->rank ? x->rank : sp_onnx_axis(node, given, x->rank);
  return sp_reshape(
      x, SP_SHAPE(node->f, sp_count(x, SP_AXES(0, axis)), sp_count(x, SP_AXES(axis, x->rank))));
}

// The rank must not depend on a run-time size, so without axes a symbolic dim must not be 1.
static sp_value squeeze(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  sp_onnx_ints listed = sp_onnx_moved_ints(node, "axes", 1, 13);
  sp_axes axes = sp_onnx_axis_set(node, listed, x->rank);
  for (int axis = 0; axis < x->rank; axis++) {
    sp_dim is_one = sp_dim_eq(sp_size(x, axis), 1);
    if (axes & SP_AXIS(axis)) sp_check(node->f, is_one, "a squeezed dim must be 1");
    if (listed.count) continue;
    if (sp_holds(is_one)) {
      axes |= SP_AXIS(axis);
    } else {
      sp_check(node->f, sp_dim_not(is_one), "without axes, a dim of 1 would change the rank");
    }
  }
  return sp_reshape(x, sp_reduced_shape(x, axes, false));
}

static sp_value unsqueeze(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  sp_onnx_ints listed = sp_onnx_moved_ints(node, "axes", 1, 13);
  int rank = x->rank + listed.count;
  if (rank > SP_MAX_RANK) sp_onnx_reject(node, "the rank is past the limit of %d", SP_MAX_RANK);
  sp_axes axes = sp_onnx_axis_set(node, listed, rank);
  sp_shape shape = {0};
  for (int axis = 0, next = 0; axis < rank; axis++)
    sp_append_dim(&shape, axes & SP_AXIS(axis) ? sp_size_of(node->f, 1) : sp_size(x, next++));
  return sp_reshape(x, shape);
}

static sp_arg list_arg(sp_function *f, sp_onnx_ints list) {
  sp_arg *items = SP_NEW(&f->arena, sp_arg, list.count);
  for (int i = 0; i < list.count; i++) items[i] = sp_int_arg(list.items[i]);
  return sp_list_arg(items, list.count);
}

static sp_value transpose(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  sp_onnx_ints perm = sp_onnx_int_list(node, "perm");
  for (int axis = perm.count ? 0 : x->rank; axis-- > 0;) SP_PUSH(&node->f->arena, &perm, axis);
  return SP_OP(node->f, "transpose", SP_ARG(x), SP_ATTR("perm", list_arg(node->f, perm)));
}

// The input and the shape broadcast against each other.
static sp_value expand(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  sp_shape shape = shape_input(node, 1);
  for (int i = 0; i < shape.rank; i++) sp_require_size(node->f, shape.dims[i]);
  return sp_expand(x, sp_broadcast_shapes(node->f, sp_shape_of(x), shape));
}

static sp_value tile(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  sp_shape repeats = shape_input(node, 1);
  if (repeats.rank != x->rank) sp_onnx_reject(node, "it needs one repeat for each axis");
  return SP_OP(node->f, "tile", SP_ARG(x),
               SP_ATTR("repeats", sp_dims_arg(node->f, repeats.dims, repeats.rank)));
}

static sp_value concat(const sp_onnx_node *node) {
  sp_values parts = sp_onnx_all_inputs(node);
  int axis = sp_onnx_axis(node, sp_onnx_required_int(node, "axis"), parts.items[0]->rank);
  return sp_concat(parts.items, parts.count, axis);
}

// From opset 18 the last part may be smaller.
static sp_dims even_sections(const sp_onnx_node *node, sp_dim size) {
  int count = node->outputs.count;
  if (node->opset < 18)
    sp_check(node->f, sp_dim_eq(sp_dim_mod(size, count), 0), "the parts must be equal");
  sp_dim part = sp_dim_div(sp_dim_add(size, node->opset < 18 ? 0 : count - 1), count);
  sp_dim last = node->opset < 18 ? part : sp_dim_sub(size, sp_dim_mul(part, count - 1));
  sp_dims sections = {0};
  for (int i = 1; i <= count; i++) SP_PUSH(&node->f->arena, &sections, i < count ? part : last);
  return sections;
}

static void split(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_onnx_input(node, 0);
  int axis = sp_onnx_axis_attr(node, 0, x->rank), count = node->outputs.count;
  if (!count || sp_onnx_int(node, "num_outputs", count) != count)
    sp_onnx_reject(node, "'num_outputs' must be the count of outputs");
  sp_dims sections = sp_onnx_moved_sizes(node, "split", 1, 13);
  if (!sections.count) sections = even_sections(node, sp_size(x, axis));
  if (sections.count != count) sp_onnx_reject(node, "it needs one size for each output");
  for (int i = 0; i < sections.count; i++)
    sp_check(f, sp_dim_ge(sections.items[i], 0), "a part's size must not be negative");
  sp_values parts = SP_OPS(f, "split", SP_ARG(x), SP_ATTR("axis", axis),
                           SP_ATTR("sections", sp_dims_arg(f, sections.items, sections.count)));
  for (int i = 0; i < parts.count; i++) sp_onnx_set_output(node, i, parts.items[i]);
}

// Going backward from before the first element, ONNX starts at that element, while Python takes
// nothing.
static sp_dim python_start(sp_dim start, sp_dim step, sp_dim size) {
  if (!sp_holds(sp_dim_lt(step, 0)) || sp_holds(sp_dim_ge(start, -1))) return start;
  return sp_dim_max(start, sp_dim_sub(0, size));
}

static sp_value slice(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_onnx_input(node, 0);
  sp_dims starts = sp_onnx_moved_sizes(node, "starts", 1, 10);
  sp_dims ends = sp_onnx_moved_sizes(node, "ends", 2, 10), steps = sp_onnx_sizes(node, 4);
  sp_onnx_ints axes = sp_onnx_moved_ints(node, "axes", 3, 10);
  for (int i = 0, count = axes.count ? 0 : starts.count; i < count; i++)
    SP_PUSH(&f->arena, &axes, i);
  for (int i = 0; i < steps.count && i < starts.count && i < axes.count; i++) {
    sp_dim size = sp_size(x, sp_onnx_axis(node, axes.items[i], x->rank));
    starts.items[i] = python_start(starts.items[i], steps.items[i], size);
  }
  return SP_OP(
      f, "slice", SP_ARG(x), SP_ATTR("axes", list_arg(f, axes)),
      SP_ATTR("starts", sp_dims_arg(f, starts.items, starts.count)),
      SP_ATTR("ends", sp_dims_arg(f, ends.items, ends.count)),
      SP_ATTR("steps", steps.count ? sp_dims_arg(f, steps.items, steps.count) : (sp_arg){0}));
}

static sp_value triangle(const sp_onnx_node *node) {
  sp_dim offset = sp_onnx_optional(node, 1) ? sp_onnx_size(node, 1) : NULL;
  return SP_OP(node->f, sp_onnx_flag(node, "upper", true) ? "triu" : "tril",
               SP_ARG(sp_onnx_input(node, 0)), SP_ATTR("offset", offset));
}

static const sp_onnx_op ops[] = {
    {"Concat", concat},       {"Expand", expand, .since = 8},
    {"Flatten", flatten},     {"Reshape", reshape},
    {"Slice", slice},         {"Split", .list_rule = split},
    {"Squeeze", squeeze},     {"Tile", tile},
    {"Transpose", transpose}, {"Trilu", triangle, .since = 14},
    {"Unsqueeze", unsqueeze},
};
SP_ONNX_FAMILY(movement, ops);
