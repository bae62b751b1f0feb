// Normalisations. Their operands may differ in type, so all go to the type that x computes in.
#include "prim/formats/onnx/import/import.h"
#include "prim/ops/formulas.h"

static const double DEFAULT_EPSILON = 1e-5F, DEVIATION_EPSILON = 1e-9;

static sp_value wide_input(const sp_onnx_node *node, int least_rank) {
  sp_value x = sp_onnx_ranked_input(node, 0, least_rank, SP_MAX_RANK);
  if (!sp_is_float(x->dtype))
    sp_onnx_reject(node, "input 0 must be floating-point, not %s", sp_dtypes[x->dtype].name);
  return sp_widen(x, NULL);
}

static sp_value in_type_of(const sp_onnx_node *node, int index, sp_value y) {
  return sp_cast(y, sp_onnx_input(node, index)->dtype);
}

static sp_arg epsilon(const sp_onnx_node *node) {
  return SP_ATTR("epsilon", sp_onnx_real(node, "epsilon", DEFAULT_EPSILON));
}

// An input that must have this shape, as a vector.
static sp_value parameter(const sp_onnx_node *node, int index, sp_shape shape, sp_dtype dtype) {
  sp_value given = sp_onnx_input(node, index);
  sp_require_shape(given, shape, "a parameter must have one entry for each channel or group");
  return sp_reshape(sp_cast(given, dtype), SP_SHAPE(node->f, sp_numel(given)));
}

static void update_running(const sp_onnx_node *node, int output, sp_value old, sp_value current) {
  double momentum = sp_onnx_real(node, "momentum", 0.9F);
  sp_value kept = sp_mul(old, momentum), updated = sp_add(kept, sp_mul(current, 1 - momentum));
  sp_onnx_set_output(node, output, in_type_of(node, 2 + output, updated));
}

static bool is_training(const sp_onnx_node *node) {
  if (node->opset >= 14) return sp_onnx_flag(node, "training_mode", false);
  for (int i = 1; i < node->outputs.count; i++) {
    if (sp_onnx_wants(node, i)) sp_onnx_refuse(node, "training outputs before opset 14");
  }
  return false;
}

// A vector is one channel. Without `spatial`, each position of a sample is a channel of its own.
static void batch_normalization(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value given = wide_input(node, 1), x = given->rank == 1 ? sp_unsqueeze(given, 1) : given;
  sp_shape channels = SP_SHAPE(f, sp_size(x, 1));
  if (node->opset < 9 && !sp_onnx_flag(node, "spatial", true)) {
    channels = sp_remove_dim(sp_shape_of(x), 0);
    x = sp_reshape(x, SP_SHAPE(f, sp_size(x, 0), sp_count(x, SP_AXES(1, x->rank))));
  }
  sp_value in[5] = {x};
  for (int i = 1; i < SP_COUNT(in); i++) in[i] = parameter(node, i, channels, x->dtype);
  bool trains = is_training(node);
  sp_value y = SP_OP(f, "batch_norm", SP_ARG(x), SP_ARG(in[1]), SP_ARG(in[2]),
                     SP_ARG(trains ? NULL : in[3]), SP_ARG(trains ? NULL : in[4]), epsilon(node));
  sp_onnx_set_output(node, 0, in_type_of(node, 0, sp_reshape(y, sp_shape_of(given))));
  if (!trains) {
    sp_onnx_ignore(node, "momentum");
    return;
  }
  sp_axes others = SP_AXES(0, x->rank) & ~SP_AXIS(1);
  update_running(node, 1, in[3], sp_reduce("mean", x, others, false));
  update_running(node, 2, in[4], sp_reduce("var", x, others, false));
}

static sp_value instance_normalization(const sp_onnx_node *node) {
  sp_value x = wide_input(node, 3);
  sp_shape channels = SP_SHAPE(node->f, sp_size(x, 1));
  sp_value scale = parameter(node, 1, channels, x->dtype);
  sp_value bias = parameter(node, 2, channels, x->dtype);
  return in_type_of(
      node, 0,
      SP_OP(node->f, "instance_norm", SP_ARG(x), SP_ARG(scale), SP_ARG(bias), epsilon(node)));
}

static sp_value stashed_input(const sp_onnx_node *node, int least_rank) {
  sp_value x = wide_input(node, least_rank);
  sp_onnx_input(node, 1);
  return sp_onnx_dtype(node, "stash_type", SP_F32) == SP_F64 ? sp_cast(x, SP_F64) : x;
}

// Before opset 21, the channels of a group shared their scale and bias.
static sp_value group_parameter(const sp_onnx_node *node, int index, sp_value x, int64_t groups) {
  sp_function *f = node->f;
  if (node->opset >= 21) return parameter(node, index, SP_SHAPE(f, sp_size(x, 1)), x->dtype);
  sp_value shared = parameter(node, index, SP_SHAPE(f, sp_size_of(f, groups)), x->dtype);
  return SP_OP(f, "repeat_interleave", SP_ARG(shared),
               SP_ATTR("repeats", sp_dim_div(sp_size(x, 1), groups)), SP_ATTR("axis", 0));
}

static sp_value group_normalization(const sp_onnx_node *node) {
  sp_value x = stashed_input(node, 2);
  int64_t groups = sp_onnx_required_int(node, "num_groups");
  if (groups < 1) sp_onnx_reject(node, "'num_groups' must be at least 1");
  sp_value scale = group_parameter(node, 1, x, groups), bias = group_parameter(node, 2, x, groups);
  return in_type_of(node, 0,
                    SP_OP(node->f, "group_norm", SP_ARG(x), SP_ARG(scale), SP_ARG(bias),
                          SP_ATTR("groups", groups), epsilon(node)));
}

// An input that may broadcast to x's shape, but must not enlarge it. NULL if it is left out.
static sp_value elementwise_parameter(const sp_onnx_node *node, int index, sp_value x) {
  if (!sp_onnx_optional(node, index)) return NULL;
  sp_value given = sp_onnx_ranked_input(node, index, 0, x->rank);
  for (int axis = -given->rank; axis < 0; axis++) {
    sp_dim size = sp_size(given, axis);
    sp_check(node->f, sp_dim_or(sp_dim_eq(size, sp_size(x, axis)), sp_dim_eq(size, 1)),
             "the scale and bias must broadcast to the input");
  }
  return sp_cast(given, x->dtype);
}

static void layer_normalization(const sp_onnx_node *node) {
  sp_value x = stashed_input(node, 1);
  sp_value scale = elementwise_parameter(node, 1, x), bias = elementwise_parameter(node, 2, x);
  int axis = sp_onnx_axis_attr(node, -1, x->rank);
  sp_value y = SP_OP(node->f, "layer_norm", SP_ARG(x), SP_ARG(scale), SP_ARG(bias),
                     SP_ATTR("axis", axis), epsilon(node));
  sp_onnx_set_output(node, 0, in_type_of(node, 0, sp_reshape(y, sp_shape_of(x))));
  sp_dtype stash = sp_onnx_dtype(node, "stash_type", SP_F32);
  if (sp_onnx_wants(node, 1))
    sp_onnx_set_output(node, 1, sp_cast(sp_reduce("mean", x, SP_AXES(axis, x->rank), true), stash));
  if (!sp_onnx_wants(node, 2)) return;
  sp_value variance = sp_reduce("var", x, SP_AXES(axis, x->rank), true);
  sp_onnx_set_output(node, 2, sp_cast(sp_unary("rsqrt", sp_add(variance, epsilon(node))), stash));
}

static sp_value rms_normalization(const sp_onnx_node *node) {
  sp_value x = stashed_input(node, 1), scale = elementwise_parameter(node, 1, x);
  sp_value y = SP_OP(node->f, "rms_norm", SP_ARG(x), SP_ARG(scale),
                     SP_ATTR("axis", sp_onnx_axis_attr(node, -1, x->rank)), epsilon(node));
  return in_type_of(node, 1, sp_reshape(y, sp_shape_of(x)));
}

static sp_value lp_normalization(const sp_onnx_node *node) {
  sp_value x = wide_input(node, 1);
  int64_t p = sp_onnx_int(node, "p", 2);
  if (p != 1 && p != 2) sp_onnx_reject(node, "'p' must be 1 or 2, not %lld", (long long)p);
  sp_value norm = SP_OP(node->f, "p_norm", SP_ARG(x), SP_ATTR("p", p),
                        SP_ATTR("axis", sp_onnx_axis_attr(node, -1, x->rank)),
                        SP_ATTR("keepdim", sp_bool_arg(true)));
  return in_type_of(node, 0, sp_div(x, sp_where(sp_equal(norm, 0), 1, norm)));
}

static sp_value local_response_normalization(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value x = wide_input(node, 2);
  int64_t size = sp_onnx_required_int(node, "size");
  if (size < 1) sp_onnx_reject(node, "'size' must be at least 1, not %lld", (long long)size);
  sp_value squares = sp_unslice(sp_mul(x, x), 1, sp_size_of(f, (size - 1) / 2),
                                sp_dim_add(sp_size(x, 1), size - 1), SP_ARG(0));
  sp_value near = SP_OP(f, "unfold", SP_ARG(squares), SP_ATTR("axis", 1), SP_ATTR("size", size));
  sp_value energy =
      sp_mul(sp_sum(near, SP_AXIS(2), false), sp_onnx_real(node, "alpha", 1e-4F) / (double)size);
  sp_value base = sp_add(energy, sp_onnx_real(node, "bias", 1));
  return in_type_of(node, 0, sp_div(x, sp_pow(base, sp_onnx_real(node, "beta", 0.75))));
}

static sp_value mean_variance_normalization(const sp_onnx_node *node) {
  sp_value x = wide_input(node, 1);
  sp_onnx_ints listed = sp_onnx_has(node, "axes") ? sp_onnx_int_list(node, "axes")
                                                  : (sp_onnx_ints){(int64_t[]){0, 2, 3}, 3, 3};
  sp_axes axes = listed.count ? sp_onnx_axis_set(node, listed, x->rank) : SP_AXES(0, x->rank);
  sp_value centered = sp_spread_of(x, axes).centered;
  return in_type_of(node, 0,
                    sp_div(centered, sp_add(sp_reduce("std", x, axes, true), DEVIATION_EPSILON)));
}

static const sp_onnx_op ops[] = {
    {"BatchNormalization", .list_rule = batch_normalization},
    {"InstanceNormalization", instance_normalization},
    {"GroupNormalization", group_normalization, .since = 18},
    {"LayerNormalization", .list_rule = layer_normalization},  // ONNX Runtime had it before 17.
    {"RMSNormalization", rms_normalization, .since = 23},
    {"LpNormalization", lp_normalization},
    {"LRN", local_response_normalization},
    {"MeanVarianceNormalization", mean_variance_normalization, .since = 9},
};
SP_ONNX_FAMILY(norms, ops);
