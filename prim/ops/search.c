// Composites that find elements by sorting them.
#include "prim/ops/formulas.h"
#include "prim/rules/control.h"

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

// How often each number occurs in the vector `run`.
static sp_value run_lengths(sp_value run, sp_shape runs) {
  sp_value ones = sp_full(run->function, SP_I64, sp_shape_of(run), SP_ARG(1));
  return sp_put(sp_full(run->function, SP_I64, runs, SP_ARG(0)), run, ones, 0, "add");
}

static sp_values unique(const sp_call *call) {
  sp_function *f = call->function;
  sp_value given = sp_input(call, "x"), x = flat(given);
  sp_value order = sp_flag_attr(call, "consecutive") ? NULL : along("argsort", x, 0);
  if (order) x = sp_take(x, order, 0);
  sp_value is_first = sp_equal(sp_place_in_run(x, 0), 0);
  sp_value distinct = SP_OP(f, "masked_select", SP_ARG(x), SP_ARG(is_first));
  sp_value run = sp_sub(along("cumsum", sp_cast(is_first, SP_I64), 0), 1);
  sp_value counts = run_lengths(run, sp_shape_of(distinct));
  if (order) run = unsorted(run, order, 0);
  sp_values results = sp_one_value(distinct);
  SP_PUSH(&f->arena, &results, sp_reshape(run, sp_shape_of(given)));
  SP_PUSH(&f->arena, &results, counts);
  return results;
}

// The order of the columns of a matrix, compared from the top: a stable sort by each row, from the
// bottom up.
static sp_value lexical_order(sp_value keys) {
  sp_function *f = keys->function;
  sp_values operands = sp_one_value(sp_iota(f, sp_size(keys, 1), 0, 1));
  SP_PUSH(&f->arena, &operands, keys);
  sp_function *body = sp_open_scope(f, "sort_by_row", sp_slots_for(operands, 1, 1)).f;
  sp_value order = body->parameters.items[0], row = body->parameters.items[1];
  sp_name_value(order, "order");
  sp_name_value(row, "row");
  sp_add_result(body, sp_take(order, along("argsort", sp_take(row, order, 0), 0), 0));
  sp_loop loop = {.body = body, .carries = 1, .scanned = 1, .is_reversed = true};
  sp_value sorted = sp_apply_loop(f, &loop, operands).items[0];
  sp_discard_body(body);
  return sorted;
}

static sp_value slices_at(sp_value x, sp_value indices, int axis) {
  return SP_OP(x->function, "gather", SP_ARG(x), SP_ARG(indices), SP_ATTR("axis", axis));
}

// For each column of `keys` in that order, whether it is the first or differs from the one before.
static sp_value starts_run(sp_value keys, sp_value order) {
  sp_value place = sp_iota(order->function, sp_size(order, 0), 0, 1);
  sp_value earlier = sp_take(order, sp_maximum(sp_sub(place, 1), 0), 0);
  sp_value differs = sp_not(sp_equal(slices_at(keys, order, 1), slices_at(keys, earlier, 1)));
  return sp_or(sp_equal(place, 0), sp_reduce_max(differs, SP_AXIS(0), false));
}

static sp_values unique_slices(const sp_call *call) {
  sp_function *f = call->function;
  sp_require_rank(call, "x", 1, SP_MAX_RANK);
  sp_value x = sp_input(call, "x");
  int axis = sp_axis_of(call);
  sp_dim length = sp_count(x, SP_AXES(0, x->rank) & ~SP_AXIS(axis));
  sp_value keys = sp_reshape(sp_move_axis(sp_stop_gradient(x), axis, x->rank - 1),
                             SP_SHAPE(f, length, sp_size(x, axis)));
  sp_value order = lexical_order(keys), is_first = starts_run(keys, order);
  sp_value firsts = SP_BINARY("masked_select", order, is_first);
  sp_value run = sp_sub(along("cumsum", sp_cast(is_first, SP_I64), 0), 1);
  if (!sp_flag_attr(call, "sorted")) {
    sp_value by_place = along("argsort", firsts, 0);
    run = sp_take(unsorted(sp_iota(f, sp_size(firsts, 0), 0, 1), by_place, 0), run, 0);
    firsts = sp_take(firsts, by_place, 0);
  }
  sp_values results = sp_one_value(slices_at(x, firsts, axis));
  SP_PUSH(&f->arena, &results, firsts);
  SP_PUSH(&f->arena, &results, unsorted(run, order, 0));
  SP_PUSH(&f->arena, &results, run_lengths(run, sp_shape_of(firsts)));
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
    {"unique_slices", "x: any, *, axis: int = 0, sorted: flag = true",
     "The distinct slices along the axis, in lexical order or else as they first occur. Then where "
     "each first occurs, the place of each of x's among them, and their counts.",
     "%x: i32[n, d] | unique_slices(%x)", .list_rule = unique_slices},
};
SP_OP_FAMILY(search, ops);
