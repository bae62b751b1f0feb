// Composites that write by index, in ways that put_along_axis does not.
#include "prim/ops/formulas.h"

typedef struct {
  sp_value x, indices, values;
  int axis;
} scatter;

static sp_value filled(sp_value like, sp_arg number) {
  return sp_full(like->function, like->dtype, sp_shape_of(like), number);
}

// The same writes, in the order that sorts `keys`.
static scatter sorted_by(scatter s, sp_value keys) {
  sp_value order = SP_OP(keys->function, "argsort", SP_ARG(keys), SP_ATTR("axis", s.axis));
  s.indices = sp_take(s.indices, order, s.axis);
  s.values = sp_take(s.values, order, s.axis);
  return s;
}

// Of repeated indices the last is assigned, so the values are sorted first. NaN sorts last.
static sp_value scatter_extreme(scatter s, bool is_max, bool include_self) {
  sp_value keys = s.values;
  if (!is_max) keys = sp_unary(sp_is_float(keys->dtype) ? "neg" : "bitwise_not", keys);
  s = sorted_by(s, keys);
  sp_value y = sp_put(s.x, s.indices, s.values, s.axis, "assign");
  if (!include_self) return y;
  return is_max ? sp_maximum(s.x, y) : sp_minimum(s.x, y);
}

// x, with `identity` at the indices unless it takes part there.
static sp_value starting_values(scatter s, int identity, bool include_self) {
  if (include_self) return s.x;
  return sp_put(s.x, s.indices, filled(s.values, SP_ARG(identity)), s.axis, "assign");
}

static sp_value scatter_sum(scatter s, bool include_self) {
  return sp_put(starting_values(s, 0, include_self), s.indices, s.values, s.axis, "add");
}

static sp_value scatter_mean(scatter s, bool include_self) {
  sp_value sums = scatter_sum(s, include_self);
  s.x = sp_full(sums->function, SP_I64, sp_shape_of(s.x), SP_ARG(1));
  s.values = sp_full(sums->function, SP_I64, sp_shape_of(s.values), SP_ARG(1));
  sp_value counts = scatter_sum(s, include_self);
  if (sp_is_float(sums->dtype)) return sp_div(sums, sp_cast(counts, sums->dtype));
  return sp_cast(sp_floor_div(sp_cast(sums, SP_I64), counts), sums->dtype);
}

// Each place gets as many slots as the commonest index has repeats, and each value its own slot.
static sp_value scatter_product(scatter s, bool include_self) {
  sp_function *f = s.x->function;
  sp_value start = starting_values(s, 1, include_self);
  sp_dim size = sp_size(s.x, s.axis);
  sp_check_range(s.indices, sp_dim_sub(0, size), size);
  s.indices = sp_mod(sp_cast(s.indices, SP_I64), size);
  s = sorted_by(s, s.indices);
  sp_value slot = sp_place_in_run(s.indices, s.axis);
  sp_value last = sp_maximum(sp_reduce_max(slot, SP_AXES(0, slot->rank), false), 0);
  sp_dim slots = sp_dim_add(sp_dim_max(sp_size_from(last), 0), 1);
  sp_shape shape = sp_shape_of(s.x);
  sp_value table =
      sp_full(f, s.x->dtype, sp_with_dim(shape, s.axis, sp_dim_mul(size, slots)), SP_ARG(1));
  table = sp_put(table, sp_add(sp_mul(s.indices, slots), slot), s.values, s.axis, "assign");
  table = sp_reshape(table, sp_insert_dim(shape, s.axis + 1, slots));
  return sp_mul(start, sp_reduce("prod", table, SP_AXIS(s.axis + 1), false));
}

static sp_value scatter_reduce(const sp_call *call) {
  scatter s = {sp_input(call, "x"), sp_input(call, "indices"), sp_input(call, "values"),
               sp_axis_of(call)};
  bool include_self = sp_flag_attr(call, "include_self");
  sp_require_rank(call, "indices", s.x->rank, s.x->rank);
  sp_require_shape(s.values, sp_shape_of(s.indices), "the values must have the indices' shape");
  if (sp_attr_is(call, "reduce", "sum")) return scatter_sum(s, include_self);
  if (sp_attr_is(call, "reduce", "mean")) return scatter_mean(s, include_self);
  if (sp_attr_is(call, "reduce", "prod")) return scatter_product(s, include_self);
  return scatter_extreme(s, sp_attr_is(call, "reduce", "max"), include_self);
}

// The source gets a spare first element, for the places before the mask's first true one.
static sp_value masked_scatter(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x"), mask = sp_input(call, "mask"),
           source = sp_input(call, "source");
  sp_shape shape = sp_broadcast_shapes(f, sp_shape_of(x), sp_shape_of(mask));
  sp_value taken = sp_cast(sp_expand(mask, shape), SP_I64);
  taken = sp_reshape(taken, SP_SHAPE(f, sp_numel(taken)));
  sp_value at = sp_reshape(SP_OP(f, "cumsum", SP_ARG(taken), SP_ATTR("axis", 0)), shape);
  sp_dim count = sp_numel(source);
  source = sp_reshape(source, SP_SHAPE(f, count));
  source = sp_unslice(source, 0, sp_size_of(f, 1), sp_dim_add(count, 1), SP_ARG(0));
  return sp_where(mask, SP_OP(f, "gather", SP_ARG(source), SP_ARG(at)), x);
}

static const sp_op_spec ops[] = {
    {"scatter_reduce",
     "x: number, indices: index, values: number, *, axis: int, "
     "reduce: \"sum\" | \"prod\" | \"mean\" | \"max\" | \"min\", include_self: flag = true",
     "Reduces the values into the elements of x that take_along_axis would read, with those "
     "elements if include_self. A mean of integers rounds down.",
     "%x: f32[n, d + 2], %i: i64[n, k], %v: f32[n, k] | scatter_reduce(%x, %i, %v, axis=1, "
     "reduce=\"prod\")",
     scatter_reduce},
    {"masked_scatter", "x: any, mask: bool, source: any",
     "x with the source's elements, in row-major order, where the mask is true. The source must "
     "have enough of them.",
     "%x: f32[n, d], %m: bool[d], %s: f32[d, n] | masked_scatter(%x, %m, %s)", masked_scatter},
};
SP_OP_FAMILY(scatter, ops);
