// Composites that read or write whole slices by index. The indices are checked as they were given,
// since an empty tensor would hide a bad one, and are then spread by `expand`, which copies
// nothing.
#include "prim/rules/build.h"

static void check_indices(sp_value indices, sp_dim size) {
  sp_check_range(indices, sp_dim_sub(0, size), size);
}

// The indices, flattened along the axis and repeated along x's other axes.
static sp_value spread(sp_value x, sp_value indices, int axis) {
  check_indices(indices, sp_size(x, axis));
  sp_dim count = sp_numel(indices);
  sp_shape line = sp_with_dim(sp_reduced_shape(x, SP_AXES(0, x->rank), true), axis, count);
  return sp_expand(sp_reshape(indices, line), sp_with_dim(sp_shape_of(x), axis, count));
}

static sp_shape gathered_shape(sp_value x, sp_value indices, int axis) {
  sp_shape shape = {0};
  sp_append_dims(&shape, x, 0, axis);
  sp_append_dims(&shape, indices, 0, indices->rank);
  sp_append_dims(&shape, x, axis + 1, x->rank);
  return shape;
}

// One index that is a constant needs no check at run time, and no copy.
static sp_value take_one_slice(sp_value x, sp_value index, int axis) {
  sp_dim size = sp_size(x, axis), start = index->contents[0];
  check_indices(index, size);
  if (start->constant < 0) start = sp_dim_add(start, size);
  return sp_reshape(sp_slice(x, axis, start, sp_dim_add(start, 1)), gathered_shape(x, index, axis));
}

static sp_value take_slices(sp_value x, sp_value indices, int axis) {
  if (!indices->rank && indices->data && indices->contents && !x->contents)
    return take_one_slice(x, indices, axis);
  sp_value taken = sp_take(x, spread(x, indices, axis), axis);
  return sp_reshape(taken, gathered_shape(x, indices, axis));
}

static sp_value put_slices(sp_value x, sp_value indices, sp_value updates, int axis,
                           const char *reduce) {
  sp_require_shape(updates, gathered_shape(x, indices, axis),
                   "the updates must have the shape of the slices that the indices name");
  sp_value places = spread(x, indices, axis);
  return sp_put(x, places, sp_reshape(updates, sp_shape_of(places)), axis, reduce);
}

static sp_value gather(const sp_call *call) {
  return take_slices(sp_input(call, "x"), sp_input(call, "indices"), sp_axis_of(call));
}

static sp_value embedding(const sp_call *call) {
  sp_require_rank(call, "table", 1, SP_MAX_RANK);
  return take_slices(sp_input(call, "table"), sp_input(call, "indices"), 0);
}

static sp_value scatter(const sp_call *call) {
  sp_require_rank(call, "x", 1, SP_MAX_RANK);
  return put_slices(sp_input(call, "x"), sp_input(call, "indices"), sp_input(call, "updates"), 0,
                    "assign");
}

static sp_value index_add(const sp_call *call) {
  return put_slices(sp_input(call, "x"), sp_input(call, "indices"), sp_input(call, "updates"),
                    sp_axis_of(call), "add");
}

// How many of x's axes each index names. It decides a rank, so it must be static.
static int index_depth(const sp_call *call) {
  sp_require_rank(call, "indices", 1, SP_MAX_RANK);
  sp_dim depth = sp_size(sp_input(call, "indices"), -1);
  int rank = sp_input(call, "x")->rank;
  if (!sp_is_constant(depth) || depth->constant > rank)
    sp_reject(call, "the indices' last dim must be static and at most the rank %d, not %s", rank,
              sp_dim_string(&call->function->arena, depth));
  return (int)depth->constant;
}

// x with the axes that the indices name merged into one.
static sp_value merged_rows(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  int depth = index_depth(call);
  sp_shape shape = SP_SHAPE(call->function, sp_count(x, SP_AXES(0, depth)));
  sp_append_dims(&shape, x, depth, x->rank);
  return sp_reshape(x, shape);
}

// Where in merged_rows each index points.
static sp_value row_numbers(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x"), indices = sp_input(call, "indices"), row = NULL;
  int depth = index_depth(call), last = indices->rank - 1;
  sp_shape shape = sp_remove_dim(sp_shape_of(indices), last);
  for (int axis = 0; axis < depth; axis++) {
    sp_dim size = sp_size(x, axis);
    sp_value at = sp_slice(indices, last, sp_size_of(f, axis), sp_size_of(f, axis + 1));
    check_indices(at, size);
    at = sp_cast(sp_reshape(at, shape), SP_I64);
    sp_value from_end = sp_add(at, size);
    at = sp_where(sp_less(at, 0), from_end, at);
    row = row ? sp_add(sp_mul(row, size), at) : at;
  }
  return row ? row : sp_full(f, SP_I64, shape, SP_ARG(0));
}

static sp_value gather_nd(const sp_call *call) {
  sp_value rows = merged_rows(call);
  return take_slices(rows, row_numbers(call), 0);
}

static sp_value put_nd(const sp_call *call, const char *reduce) {
  sp_value rows = merged_rows(call), at = row_numbers(call);
  sp_value updates = sp_expand(sp_input(call, "updates"), gathered_shape(rows, at, 0));
  return sp_reshape(put_slices(rows, at, updates, 0, reduce), sp_shape_of(sp_input(call, "x")));
}

static sp_value index_put(const sp_call *call) { return put_nd(call, "assign"); }
static sp_value scatter_nd_add(const sp_call *call) { return put_nd(call, "add"); }

static sp_value flat(sp_value x) { return sp_reshape(x, SP_SHAPE(x->function, sp_numel(x))); }

static sp_value masked_select(const sp_call *call) {
  sp_value x = sp_input(call, "x"), mask = sp_input(call, "mask");
  sp_shape shape = sp_broadcast_shapes(call->function, sp_shape_of(x), sp_shape_of(mask));
  sp_value positions = flat(sp_unary("nonzero", flat(sp_expand(mask, shape))));
  return sp_take(flat(sp_expand(x, shape)), positions, 0);
}

static const sp_op_spec ops[] = {
    {"gather", "x: any, indices: index, *, axis: int = 0",
     "The slices of x at the indices, whose shape replaces the axis.",
     "%x: f32[n, d], %i: i64[k, 2] | gather(%x, %i, axis=1)", gather},
    {"index_select", "x: any, indices: index, *, axis: int = 0", "Another name for gather.",
     "%x: f32[n, d], %i: i64[k] | index_select(%x, %i)", gather},
    {"embedding", "indices: index, table: any", "The table's row for each index.",
     "%i: i64[b, s], %t: f32[n, d] | embedding(%i, %t)", embedding},
    {"gather_nd", "x: any, indices: index",
     "The slices of x that the indices name. Their last axis holds positions on x's first axes.",
     "%x: f32[n, m, d], %i: i64[k, 2] | gather_nd(%x, %i)", gather_nd},
    {"scatter", "x: any, indices: index, updates: any",
     "x with the updates as its rows at the indices. Of repeated indices the last is assigned.",
     "%x: f32[n, d], %i: i64[k], %u: f32[k, d] | scatter(%x, %i, %u)", scatter},
    {"index_add", "x: number, indices: index, updates: number, *, axis: int = 0",
     "x with the updates added where gather would read.",
     "%x: f32[n, d], %i: i64[k], %u: f32[n, k] | index_add(%x, %i, %u, axis=1)", index_add},
    {"index_put", "x: any, indices: index, updates: any",
     "x with the updates, which broadcast, assigned where gather_nd would read.",
     "%x: f32[n, m], %i: i64[k, 2], %u: f32[k] | index_put(%x, %i, %u)", index_put},
    {"scatter_nd_add", "x: number, indices: index, updates: number",
     "x with the updates, which broadcast, added where gather_nd would read.",
     "%x: f32[n, d], %i: i64[k, 1], %u: f32[k, d] | scatter_nd_add(%x, %i, %u)", scatter_nd_add},
    {"masked_select", "x: any, mask: bool",
     "The elements of x where the mask is true, as a vector. The two broadcast.",
     "%x: f32[n, d], %m: bool[d] | masked_select(%x, %m)", masked_select},
};
SP_OP_FAMILY(gather, ops);
