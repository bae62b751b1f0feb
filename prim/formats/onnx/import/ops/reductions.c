// Reductions, scans and TopK.
#include "prim/formats/onnx/import/import.h"

typedef struct {
  sp_value x;
  sp_axes axes;
  bool keepdim;
} reduction;

// No axes mean all of them, or none under `noop_with_empty_axes`.
static reduction read_reduction(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  int since = sp_same_text(node->op->name, "ReduceSum") ? 13 : 18;
  sp_onnx_ints listed = sp_onnx_moved_ints(node, "axes", 1, since);
  bool takes_all = !sp_onnx_flag(node, "noop_with_empty_axes", false) && !listed.count;
  sp_axes axes = takes_all ? SP_AXES(0, x->rank) : 0;
  for (int i = 0; i < listed.count; i++)
    axes |= SP_AXIS(sp_onnx_axis(node, listed.items[i], x->rank));
  return (reduction){x, axes, sp_onnx_flag(node, "keepdims", true)};
}

static sp_value reduce(const char *op, reduction r, sp_value x) {
  return sp_reduce(op, x, r.axes, r.keepdim);
}

// All of a list of sizes, combined into one that is still an expression; otherwise NULL.
static sp_value reduce_sizes(reduction r, sp_dim_kind kind) {
  sp_value x = r.x;
  bool may_be_sizes = x->dtype == SP_I64 || x->dtype == SP_I32;
  if (!x->contents || x->data || !may_be_sizes || r.axes != SP_AXES(0, x->rank)) return NULL;
  sp_dim result = NULL;
  for (int64_t i = 0; i < sp_numel(x)->constant; i++)
    result = result ? sp_combine(kind, result, x->contents[i]) : x->contents[i];
  if (!result) return NULL;
  return sp_reshape(sp_cast(sp_constant(x->function, SP_I64, SP_ARG(result)), x->dtype),
                    sp_reduced_shape(x, r.axes, r.keepdim));
}

static sp_value reduce_sum(const sp_onnx_node *node) {
  reduction r = read_reduction(node);
  sp_value size = reduce_sizes(r, SP_DIM_ADD);
  return size ? size : reduce("sum", r, r.x);
}

static sp_value reduce_prod(const sp_onnx_node *node) {
  reduction r = read_reduction(node);
  sp_value size = reduce_sizes(r, SP_DIM_MUL);
  return size ? size : reduce("prod", r, r.x);
}

// Over no elements these give the type's lowest or highest value, where `max` and `min` fail.
static sp_value reduce_max(const sp_onnx_node *node) {
  reduction r = read_reduction(node);
  sp_value size = reduce_sizes(r, SP_DIM_MAX);
  return size ? size : reduce("reduce_max", r, r.x);
}

static sp_value reduce_min(const sp_onnx_node *node) {
  reduction r = read_reduction(node);
  sp_value size = reduce_sizes(r, SP_DIM_MIN);
  const char *mirror = sp_is_float(r.x->dtype) ? "neg" : "bitwise_not";
  return size ? size : sp_unary(mirror, reduce("reduce_max", r, sp_unary(mirror, r.x)));
}

// Integers go through f64, and are truncated.
static sp_value as_float(sp_value x) { return sp_is_float(x->dtype) ? x : sp_cast(x, SP_F64); }

static sp_value reduce_floats(const sp_onnx_node *node) {
  reduction r = read_reduction(node);
  return sp_cast(reduce(node->op->target, r, as_float(r.x)), r.x->dtype);
}

static sp_value reduce_sum_of(const sp_onnx_node *node) {
  reduction r = read_reduction(node);
  return sp_cast(reduce("sum", r, sp_unary(node->op->target, sp_widen(r.x, NULL))), r.x->dtype);
}

static sp_value reduce_log_sum(const sp_onnx_node *node) {
  reduction r = read_reduction(node);
  return sp_cast(sp_log(reduce("sum", r, sp_widen(as_float(r.x), NULL))), r.x->dtype);
}

static sp_value position_of_extreme(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  int axis = sp_onnx_axis_attr(node, 0, x->rank);
  reduction r = {x, SP_AXIS(axis), sp_onnx_flag(node, "keepdims", true)};
  if (!sp_onnx_flag(node, "select_last_index", false)) return reduce(node->op->target, r, x);
  return sp_sub(sp_dim_sub(sp_size(x, axis), 1), reduce(node->op->target, r, sp_flip(x, r.axes)));
}

// An exclusive scan is the scan of the elements moved one place on, behind the op's identity.
static sp_value scan(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  sp_onnx_ints listed = sp_onnx_constant_ints(node, 1);
  if (listed.count != 1) sp_onnx_reject(node, "it needs one axis");
  int axis = sp_onnx_axis(node, listed.items[0], x->rank);
  bool is_reversed = sp_onnx_flag(node, "reverse", false);
  if (is_reversed) x = sp_flip(x, SP_AXIS(axis));
  if (sp_onnx_flag(node, "exclusive", false)) {
    sp_dim size = sp_size(x, axis);
    int identity = sp_same_text(node->op->target, "cumprod");
    x = sp_unslice(x, axis, sp_size_of(node->f, 1), sp_dim_add(size, 1), SP_ARG(identity));
    x = sp_slice(x, axis, NULL, size);
  }
  x = SP_OP(node->f, node->op->target, SP_ARG(x), SP_ATTR("axis", axis));
  return is_reversed ? sp_flip(x, SP_AXIS(axis)) : x;
}

static void top_k(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  sp_onnx_ignore(node, "sorted");  // Without it any order will do.
  sp_arg k =
      node->opset < 10 ? SP_ARG(sp_onnx_required_int(node, "k")) : SP_ARG(sp_onnx_size(node, 1));
  sp_values results = SP_OPS(node->f, "topk", SP_ARG(x), SP_ATTR("k", k),
                             SP_ATTR("axis", sp_onnx_axis_attr(node, -1, x->rank)),
                             SP_ATTR("largest", sp_onnx_flag(node, "largest", true)));
  for (int i = 0; i < results.count; i++) sp_onnx_set_output(node, i, results.items[i]);
}

static const sp_onnx_op ops[] = {
    {"ArgMax", position_of_extreme, "argmax"},
    {"ArgMin", position_of_extreme, "argmin"},
    {"CumProd", scan, "cumprod", .since = 26},
    {"CumSum", scan, "cumsum", .since = 11},
    {"ReduceL1", reduce_sum_of, "abs"},
    {"ReduceL2", reduce_floats, "p_norm"},
    {"ReduceLogSum", reduce_log_sum},
    {"ReduceLogSumExp", reduce_floats, "logsumexp"},
    {"ReduceMax", reduce_max},
    {"ReduceMean", reduce_floats, "mean"},
    {"ReduceMin", reduce_min},
    {"ReduceProd", reduce_prod},
    {"ReduceSum", reduce_sum},
    {"ReduceSumSquare", reduce_sum_of, "square"},
    {"TopK", .list_rule = top_k},
};
SP_ONNX_FAMILY(reductions, ops);
