// Composites that give tensors new axes in order to join them, or that take them apart.
#include "prim/rules/build.h"

static sp_value stack(const sp_call *call) {
  sp_function *f = call->function;
  const sp_value *xs = call->operands.items;
  int axis = sp_axis_attr(call, "axis", xs[0]->rank + 1);
  sp_value *layers = SP_NEW(&f->arena, sp_value, call->operands.count);
  for (int i = 0; i < call->operands.count; i++) {
    sp_require_shape(xs[i], sp_shape_of(xs[0]), "the inputs must have one shape");
    layers[i] = SP_OP(f, "expand_dims", SP_ARG(xs[i]), SP_ATTR("axis", axis));
  }
  return sp_concat(layers, call->operands.count, axis);
}

static sp_values unstack(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x");
  int axis = sp_axis_of(call);
  sp_check(f, sp_dim_eq(sp_size(x, axis), sp_int_attr(call, "num")),
           "'num' must be the size of the axis");
  sp_values parts = SP_OPS(f, "split", SP_ARG(x), *sp_attr(call, "num"), SP_ATTR("axis", axis));
  for (int i = 0; i < parts.count; i++)
    parts.items[i] = sp_reshape(parts.items[i], sp_remove_dim(sp_shape_of(x), axis));
  return parts;
}

static sp_value at_least_vector(sp_value x) { return x->rank < 1 ? sp_unsqueeze(x, 0) : x; }

static sp_value at_least_row(sp_value x) {
  return x->rank < 2 ? sp_unsqueeze(at_least_vector(x), 0) : x;
}

static sp_value at_least_column(sp_value x) {
  return x->rank < 2 ? sp_unsqueeze(at_least_vector(x), 1) : x;
}

static sp_value at_least_plane(sp_value x) {
  return x->rank < 3 ? sp_unsqueeze(at_least_row(x), 2) : x;
}

// A mismatch is told by the ranks that the user gave, not by the lifted ones.
static sp_value join(const sp_call *call, sp_value (*lift)(sp_value), int axis) {
  const sp_value *xs = call->operands.items;
  sp_value *lifted = SP_NEW(&call->function->arena, sp_value, call->operands.count);
  for (int i = 0; i < call->operands.count; i++) {
    lifted[i] = lift(xs[i]);
    if (lifted[i]->rank != lifted[0]->rank)
      sp_reject(call, "the ranks do not go together: input 0 has %d and input %d has %d",
                xs[0]->rank, i, xs[i]->rank);
  }
  return sp_concat(lifted, call->operands.count, axis);
}

static sp_value hstack(const sp_call *call) {
  return join(call, at_least_vector, call->operands.items[0]->rank < 2 ? 0 : 1);
}

static sp_value vstack(const sp_call *call) { return join(call, at_least_row, 0); }
static sp_value dstack(const sp_call *call) { return join(call, at_least_plane, 2); }
static sp_value column_stack(const sp_call *call) { return join(call, at_least_column, 1); }

static sp_values meshgrid(const sp_call *call) {
  sp_function *f = call->function;
  const sp_value *xs = call->operands.items;
  sp_shape grid = {0}, ones = {0};
  for (int i = 0; i < call->operands.count; i++) {
    if (xs[i]->rank > 1) sp_reject(call, "input %d must have rank 0 or 1, not %d", i, xs[i]->rank);
    sp_append_dim(&grid, sp_numel(xs[i]));
    sp_append_dim(&ones, sp_size_of(f, 1));
  }
  sp_values grids = {0};
  for (int i = 0; i < call->operands.count; i++) {
    sp_value line = sp_reshape(xs[i], sp_with_dim(ones, i, grid.dims[i]));
    SP_PUSH(&f->arena, &grids, sp_expand(line, grid));
  }
  return grids;
}

static const sp_op_spec ops[] = {
    {"stack", "xs: any[], *, axis: int = 0", "Joins tensors of one shape along a new axis.",
     "%x: f32[n, d], %y: f32[n, d] | stack([%x, %y], axis=-1)", stack},
    {"unstack", "x: any, *, num: int, axis: int = 0",
     "The num slices of x along an axis of that size, each without the axis.",
     "%x: f32[n, 3] | unstack(%x, num=3, axis=1)", .list_rule = unstack},
    {"hstack", "xs: any[]", "Joins along axis 1, or end to end if the inputs are 0-D or 1-D.",
     "%x: f32[], %y: f32[n] | hstack([%x, %y])", hstack},
    {"vstack", "xs: any[]", "Joins along axis 0. A 0-D or 1-D input is one row.",
     "%x: f32[d], %y: f32[n, d] | vstack([%x, %y])", vstack},
    {"row_stack", "xs: any[]", "Another name for vstack.",
     "%x: f32[d], %y: f32[d] | row_stack([%x, %y])", vstack},
    {"dstack", "xs: any[]", "Joins along axis 2. [n] counts as [1, n, 1], and [a, b] as [a, b, 1].",
     "%x: f32[a, b], %y: f32[a, b, c] | dstack([%x, %y])", dstack},
    {"column_stack", "xs: any[]", "Joins along axis 1. A 0-D or 1-D input is one column.",
     "%x: f32[n], %y: f32[n, d] | column_stack([%x, %y])", column_stack},
    {"meshgrid", "xs: any[]",
     "Spreads each vector over a grid that has an axis for each of them, in their order.",
     "%x: f32[n], %y: f32[m] | meshgrid([%x, %y])", .list_rule = meshgrid},
};
SP_OP_FAMILY(stack, ops);
