// Ops that read or write at indices.
#include "prim/formats/onnx/import/import.h"

enum { ASSIGN, ADD, MAX, MIN, MUL };

static sp_value flat(sp_value x) { return sp_reshape(x, SP_SHAPE(x->function, sp_numel(x))); }

// A vector as a tensor of `rank` dims that runs along `axis`.
static sp_value along(sp_value vector, int axis, int rank) {
  sp_shape shape = {0};
  for (int i = 0; i < rank; i++)
    sp_append_dim(&shape, i == axis ? sp_size(vector, 0) : sp_size_of(vector->function, 1));
  return sp_reshape(vector, shape);
}

static sp_value gather_along(sp_value x, sp_value indices, int axis) {
  return SP_OP(x->function, "gather", SP_ARG(x), SP_ARG(indices), SP_ATTR("axis", axis));
}

static sp_value gather(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), indices = sp_onnx_input(node, 1);
  return gather_along(x, indices, sp_onnx_axis_attr(node, 0, x->rank));
}

static sp_value gather_elements(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), indices = sp_onnx_input(node, 1);
  return sp_take(x, indices, sp_onnx_axis_attr(node, 0, x->rank));
}

// Each batch axis becomes one more leading index.
static sp_value gather_nd(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_onnx_input(node, 0), indices = sp_onnx_ranked_input(node, 1, 1, SP_MAX_RANK);
  int64_t batch = sp_onnx_int(node, "batch_dims", 0);
  if (batch < 0 || batch >= indices->rank || batch >= x->rank)
    sp_onnx_reject(node, "'batch_dims' must be less than the ranks of both inputs");
  int last = indices->rank - 1;
  sp_shape column = sp_with_dim(sp_shape_of(indices), last, sp_size_of(f, 1));
  sp_value parts[SP_MAX_RANK];
  for (int axis = 0; axis < batch; axis++) {
    sp_check(f, sp_dim_eq(sp_size(x, axis), column.dims[axis]), "the batch dims must agree");
    sp_value positions = sp_iota(f, column.dims[axis], axis, indices->rank);
    parts[axis] = sp_expand(sp_cast(positions, indices->dtype), column);
  }
  parts[batch] = indices;
  return SP_BINARY("gather_nd", x, sp_concat(parts, (int)batch + 1, last));
}

static int reduction_of(const sp_onnx_node *node) {
  return SP_ONNX_CHOICE(node, "reduction", "none", "add", "max", "min", "mul");
}

// Of repeated indices the last is assigned, so the values go in with the winner last. The keys are
// in reverse order for a minimum, in a way that leaves NaN last.
static sp_value put_extremes(sp_value x, sp_value indices, sp_value values, int axis,
                             int reduction) {
  sp_require_shape(values, sp_shape_of(indices), "the updates must have the indices' shape");
  sp_value keys = reduction == MAX             ? values
                  : sp_is_float(values->dtype) ? sp_neg(values)
                                               : sp_unary("bitwise_not", values);
  sp_value order = SP_OP(x->function, "argsort", SP_ARG(keys), SP_ATTR("axis", axis));
  sp_value winners =
      sp_put(x, sp_take(indices, order, axis), sp_take(values, order, axis), axis, "assign");
  return reduction == MAX ? sp_maximum(x, winners) : sp_minimum(x, winners);
}

// For the reductions that put_along_axis lacks.
static sp_value put_reduced(sp_value x, sp_value indices, sp_value values, int axis,
                            int reduction) {
  if (reduction != MUL) return put_extremes(x, indices, values, axis, reduction);
  return SP_OP(x->function, "scatter_reduce", SP_ARG(x), SP_ARG(indices), SP_ARG(values),
               SP_ATTR("axis", axis), SP_ATTR("reduce", "prod"));
}

static sp_value scatter_elements(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), indices = sp_onnx_input(node, 1);
  sp_value values = sp_onnx_input(node, 2);
  int axis = sp_onnx_axis_attr(node, 0, x->rank), reduction = reduction_of(node);
  if (reduction >= MAX) return put_reduced(x, indices, values, axis, reduction);
  return sp_put(x, indices, values, axis, reduction == ADD ? "add" : "assign");
}

static sp_value scatter_nd(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), indices = sp_onnx_input(node, 1);
  sp_value values = sp_onnx_input(node, 2);
  int reduction = reduction_of(node);
  if (reduction < MAX) {
    return SP_OP(node->f, reduction == ADD ? "scatter_nd_add" : "index_put", SP_ARG(x),
                 SP_ARG(indices), SP_ARG(values));
  }
  sp_value positions = sp_reshape(sp_iota(node->f, sp_numel(x), 0, 1), sp_shape_of(x));
  sp_value targets = SP_BINARY("gather_nd", positions, indices);
  sp_require_shape(values, sp_shape_of(targets), "the updates must fit the indices");
  return sp_reshape(put_reduced(flat(x), flat(targets), flat(values), 0, reduction),
                    sp_shape_of(x));
}

// Writes each batch's update into a cache, from its own start along the axis.
static sp_value tensor_scatter(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value cache = sp_onnx_ranked_input(node, 0, 2, SP_MAX_RANK), update = sp_onnx_input(node, 1);
  int axis = sp_onnx_axis_attr(node, -2, cache->rank);
  if (axis == 0) sp_onnx_reject(node, "the axis must not be the batch's");
  sp_dim length = sp_size(update, axis), room = sp_size(cache, axis);
  sp_require_shape(update, sp_with_dim(sp_shape_of(cache), axis, length),
                   "off the axis, the update must have the cache's shape");
  sp_check(f, sp_dim_le(length, room), "the update must fit in the cache");
  bool is_circular = SP_ONNX_CHOICE(node, "mode", "linear", "circular");
  sp_value at = sp_iota(f, length, axis, cache->rank), starts = sp_onnx_optional(node, 2);
  if (starts) {
    sp_require_shape(starts, SP_SHAPE(f, sp_size(cache, 0)), "each batch needs one start");
    if (!is_circular) sp_check_range(starts, sp_size_of(f, 0), sp_dim_add(room, 1));
    at = sp_add(at, along(starts, 0, cache->rank));
  }
  if (is_circular) at = sp_mod(at, room);
  return sp_put(cache, sp_expand(at, sp_shape_of(update)), update, axis, "assign");
}

static sp_value reverse_sequence(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_onnx_ranked_input(node, 0, 2, SP_MAX_RANK), lengths = sp_onnx_input(node, 1);
  int batch = sp_onnx_axis(node, sp_onnx_int(node, "batch_axis", 1), 2);
  int time = sp_onnx_axis(node, sp_onnx_int(node, "time_axis", 0), 2);
  if (batch == time) sp_onnx_reject(node, "'batch_axis' and 'time_axis' must differ");
  sp_require_shape(lengths, SP_SHAPE(f, sp_size(x, batch)), "each batch needs one length");
  sp_value at = sp_iota(f, sp_size(x, time), time, x->rank),
           length = along(lengths, batch, x->rank);
  sp_check_range(lengths, sp_size_of(f, 0), sp_dim_add(sp_size(x, time), 1));
  sp_value source = sp_where(sp_less(at, length), sp_sub(sp_sub(length, 1), at), at);
  return sp_take(x, sp_expand(source, sp_shape_of(x)), time);
}

// An index out of range gives a row that is all off.
static sp_value one_hot(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value indices = sp_cast(sp_onnx_input(node, 0), SP_I64), values = sp_onnx_input(node, 2);
  sp_dim depth = sp_size_from(sp_cast_sizes(sp_onnx_input(node, 1), SP_I64));
  sp_check(f, sp_dim_ge(depth, 1), "the depth must be positive");
  sp_require_shape(values, SP_SHAPE(f, sp_size_of(f, 2)), "the values must be off and on");
  int axis = sp_onnx_axis_attr(node, -1, indices->rank + 1);
  if (node->opset >= 11) indices = sp_where(sp_less(indices, 0), sp_add(indices, depth), indices);
  indices = sp_unsqueeze(indices, axis);
  sp_value off = SP_OP(f, "get_slice", SP_ARG(values), SP_ATTR("index", 0));
  sp_value on = SP_OP(f, "get_slice", SP_ARG(values), SP_ATTR("index", 1));
  return sp_where(sp_equal(indices, sp_iota(f, depth, axis, indices->rank)), on, off);
}

static sp_value nonzero(const sp_onnx_node *node) {
  return sp_swap_axes(sp_unary("nonzero", sp_onnx_input(node, 0)), 0, 1);
}

// The condition may be shorter than the axis.
static sp_value compress(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), condition = sp_onnx_ranked_input(node, 1, 1, 1);
  if (!sp_onnx_has(node, "axis")) x = flat(x);
  return gather_along(x, flat(sp_unary("nonzero", condition)), sp_onnx_axis_attr(node, 0, x->rank));
}

static void unique(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  if (!sp_onnx_has(node, "axis")) x = flat(x);
  sp_values results = SP_OPS(node->f, "unique_slices", SP_ARG(x),
                             SP_ATTR("axis", sp_onnx_axis_attr(node, 0, x->rank)),
                             SP_ATTR("sorted", sp_onnx_flag(node, "sorted", true)));
  for (int i = 0; i < results.count; i++) sp_onnx_set_output(node, i, results.items[i]);
}

static const sp_onnx_op ops[] = {
    {"Compress", compress, .since = 9},
    {"Gather", gather},
    {"GatherElements", gather_elements, .since = 11},
    {"GatherND", gather_nd, .since = 11},
    {"NonZero", nonzero, .since = 9},
    {"OneHot", one_hot, .since = 9},
    {"ReverseSequence", reverse_sequence, .since = 10},
    {"Scatter", scatter_elements, .since = 9},
    {"ScatterElements", scatter_elements, .since = 11},
    {"ScatterND", scatter_nd, .since = 11},
    {"TensorScatter", tensor_scatter, .since = 24},
    {"Unique", .list_rule = unique, .since = 11},
};
SP_ONNX_FAMILY(indexing, ops);
