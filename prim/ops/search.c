// Composites that find elements by sorting them.
#include "prim/ops/formulas.h"

static sp_value along(const char *op, sp_value x, int axis) {
  return SP_OP(x->function, op, SP_ARG(x), SP_ATTR("axis", axis));
}

static sp_value flat(sp_value x) { return sp_reshape(x, SP_SHAPE(x->function, sp_numel(x))); }

// Undoes sp_take(x, order, axis), where `order` is a permutation.
static sp_value unsorted(sp_value x, sp_value order, int axis) {
  return sp_put(sp_zeros_like(x), order, x, axis, "assign");
}

// A stable sort merges the two, and the side that is joined first wins ties. A value's place is
// then the count of boundaries before it.
static sp_value searchsorted(const sp_call *call) {
  sp_function *f = call->function;
  sp_require_rank(call, "boundaries", 1, SP_MAX_RANK);
  sp_value boundaries = sp_input(call, "boundaries"), given = sp_input(call, "values");
  if (boundaries->rank > 1) sp_require_rank(call, "values", boundaries->rank, boundaries->rank);
  sp_value values = boundaries->rank == 1 ? flat(given) : given;
  int axis = boundaries->rank - 1;
  bool right = sp_flag_attr(call, "right");
  sp_value parts[] = {right ? boundaries : values, right ? values : boundaries};
  sp_dim seam = sp_size(parts[0], axis);
  sp_value order = along("argsort", sp_concat(parts, 2, axis), axis);
  sp_value is_boundary = right ? sp_less(order, seam) : sp_not(sp_less(order, seam));
  sp_value counts = unsorted(along("cumsum", sp_cast(is_boundary, SP_I64), axis), order, axis);
  counts =
      right ? sp_slice(counts, axis, seam, NULL) : sp_slice(counts, axis, sp_size_of(f, 0), seam);
  return sp_reshape(counts, sp_shape_of(given));
}

static sp_values mode(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x");
  int axis = sp_axis_of(call);
  sp_check(f, sp_dim_ge(sp_size(x, axis), 1), "there must be an element to choose");
  sp_value order = along("argsort", x, axis);
  sp_value repeats = sp_place_in_run(sp_take(x, order, axis), axis);
  sp_value at = sp_take(order, sp_unsqueeze(along("reduce_argmax", repeats, axis), axis), axis);
  sp_shape shape = sp_remove_dim(sp_shape_of(x), axis);
  sp_values results = sp_one_value(sp_reshape(sp_take(x, at, axis), shape));
  SP_PUSH(&f->arena, &results, sp_reshape(at, shape));
  return results;
}

static sp_values unique(const sp_call *call) {
  sp_function *f = call->function;
  sp_value given = sp_input(call, "x"), x = flat(given);
  sp_value order = sp_flag_attr(call, "consecutive") ? NULL : along("argsort", x, 0);
  if (order) x = sp_take(x, order, 0);
  sp_value is_first = sp_equal(sp_place_in_run(x, 0), 0);
  sp_value distinct = SP_OP(f, "masked_select", SP_ARG(x), SP_ARG(is_first));
  sp_value run = sp_sub(along("cumsum", sp_cast(is_first, SP_I64), 0), 1);
  sp_value ones = sp_full(f, SP_I64, sp_shape_of(x), SP_ARG(1));
  sp_value counts =
      sp_put(sp_full(f, SP_I64, sp_shape_of(distinct), SP_ARG(0)), run, ones, 0, "add");
  if (order) run = unsorted(run, order, 0);
  sp_values results = sp_one_value(distinct);
  SP_PUSH(&f->arena, &results, sp_reshape(run, sp_shape_of(given)));
  SP_PUSH(&f->arena, &results, counts);
  return results;
}

static const sp_op_spec ops[] = {
    {"searchsorted", "boundaries: any, values: any, *, right: flag = false",
     "For each value, how many boundaries are less than it or, if right, no greater. They are a "
     "vector, or have a last axis for each of the values' last axes.",
     "%b: f32[n, k], %v: f32[n, d] | searchsorted(%b, %v)", searchsorted},
    {"mode", "x: any, *, axis: int = -1",
     "The smallest of the commonest elements of the axis, and its last position.",
     "%x: i32[n, d + 1] | mode(%x)", .list_rule = mode},
    {"unique", "x: any, *, consecutive: flag = false",
     "The distinct elements in order, the place of each of x's among them, and their counts. If "
     "consecutive, nothing is sorted, and only neighbours merge.",
     "%x: i32[n, d] | unique(%x)", .list_rule = unique},
};
SP_OP_FAMILY(search, ops);
