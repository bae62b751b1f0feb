// Normalisation layers. Their weights may be left out, and may be f32 where the input is narrower.
#include "prim/formats/paddle/rules.h"

static sp_arg epsilon_of(const sp_paddle_node *node) {
  return SP_ATTR("epsilon", sp_paddle_real(node, "epsilon"));
}

// A vector for each channel of x, which is `fill` if it is left out.
static sp_arg by_channel(const sp_paddle_node *node, const char *name, sp_value x, int fill) {
  sp_value given = sp_paddle_optional(node, name);
  if (given) return SP_ARG(sp_cast(given, x->dtype));
  return SP_ARG(sp_full(node->f, x->dtype, SP_SHAPE(node->f, sp_size(x, 1)), SP_ARG(fill)));
}

// The running statistics are weights, which a run never updates.
static sp_value batch_norm(const sp_paddle_node *node) {
  sp_value x = sp_widen(sp_paddle_image(node, "x", 2, 5), NULL);
  bool is_test = sp_paddle_flag(node, "is_test");
  if (sp_paddle_flag(node, "trainable_statistics")) is_test = false;
  bool uses_running = sp_paddle_flag(node, "use_global_stats") || is_test;
  sp_arg args[] = {
      SP_ARG(x),        by_channel(node, "scale", x, 1), by_channel(node, "bias", x, 0),
      epsilon_of(node), by_channel(node, "mean", x, 0),  by_channel(node, "variance", x, 1)};
  return sp_paddle_formatted(
      node, sp_apply_named(node->f, "batch_norm", args, uses_running ? 6 : 4).items[0]);
}

static sp_value sample_norm(const sp_paddle_node *node) {
  sp_value x = sp_widen(sp_paddle_image(node, "x", 2, 5), NULL);
  bool has_groups = sp_paddle_has(node, "groups");
  sp_arg args[] = {SP_ARG(x), by_channel(node, "scale", x, 1), by_channel(node, "bias", x, 0),
                   epsilon_of(node),
                   SP_ATTR("groups", has_groups ? sp_paddle_size(node, "groups") : NULL)};
  return sp_paddle_formatted(
      node, sp_apply_named(node->f, node->op->name, args, 4 + has_groups).items[0]);
}

// A flat vector, in the shape of x's axes from `axis` on.
static sp_value by_feature(const sp_paddle_node *node, const char *name, sp_value x, int axis) {
  sp_value given = sp_paddle_optional(node, name);
  return given ? sp_reshape(sp_cast(given, x->dtype), sp_reduced_shape(x, SP_AXES(0, axis), false))
               : NULL;
}

static sp_value layer_norm(const sp_paddle_node *node) {
  sp_value x = sp_widen(sp_paddle_tensor(node, "x"), NULL);
  int axis = sp_paddle_axis(node, "begin_norm_axis", x->rank);
  sp_value weight = by_feature(node, "scale", x, axis), bias = by_feature(node, "bias", x, axis);
  return SP_OP(node->f, "layer_norm", SP_ARG(x), SP_ARG(weight), SP_ARG(bias),
               SP_ATTR("axis", axis), epsilon_of(node));
}

// The fused form first adds a bias and a residual, and gives that sum too.
static sp_value rms_norm(const sp_paddle_node *node) {
  sp_value x = sp_widen(sp_paddle_ranked(node, "x", 1, SP_MAX_RANK), NULL);
  bool is_fused = sp_paddle_has(node, "begin_norm_axis");
  if (is_fused && sp_paddle_real(node, "quant_scale") > 0)
    sp_paddle_refuse(node, "a quantised result");
  int axis =
      is_fused ? sp_paddle_axis(node, "begin_norm_axis", x->rank)
               : sp_axis(&(sp_call){node->f},
                         -sp_greatest(sp_paddle_sizes(node, "normalized_shape").count, 1), x->rank);
  if (sp_paddle_has(node, "residual")) x = sp_add(x, sp_paddle_wide(node, "residual"));
  if (sp_paddle_has(node, "bias")) x = sp_add(x, sp_paddle_wide(node, "bias"));
  if (is_fused) sp_paddle_set(node, 1, x);
  sp_value weight = by_feature(node, "scale", x, axis), shift = by_feature(node, "shift", x, axis);
  sp_value y = SP_OP(node->f, "rms_norm", SP_ARG(x), SP_ARG(weight), SP_ATTR("axis", axis),
                     epsilon_of(node));
  return shift ? sp_add(y, shift) : y;
}

// The weight over its largest singular value, found by power iteration from the vectors u and v.
static sp_value spectral_norm(const sp_paddle_node *node) {
  enum { MAX_ITERATIONS = 1000 };
  sp_value weight = sp_widen(sp_paddle_ranked(node, "weight", 2, SP_MAX_RANK), NULL);
  sp_value rows = sp_move_axis(weight, sp_paddle_axis(node, "dim", weight->rank), 0);
  rows =
      sp_reshape(rows, SP_SHAPE(node->f, sp_size(rows, 0), sp_count(rows, SP_AXES(1, rows->rank))));
  sp_value u = sp_widen(sp_paddle_tensor(node, "u"), NULL),
           v = sp_widen(sp_paddle_tensor(node, "v"), NULL);
  int64_t iterations = sp_paddle_int(node, "power_iters");
  double epsilon = sp_paddle_real(node, "eps");
  if (iterations > MAX_ITERATIONS)
    sp_paddle_refuse(node, "more than %d iterations", MAX_ITERATIONS);
  for (int i = 0; i < iterations; i++) {
    v = sp_matmul(u, rows);
    v = sp_div(v, sp_add(sp_unary("p_norm", v), epsilon));
    u = sp_matmul(rows, v);
    u = sp_div(u, sp_add(sp_unary("p_norm", u), epsilon));
  }
  sp_value image = sp_matmul(rows, sp_stop_gradient(v));
  return sp_div(weight, sp_matmul(sp_stop_gradient(u), image));
}

static const sp_paddle_rule rules[] = {
    {"batch_norm", "x mean variance scale bias | momentum", .function = batch_norm},
    {"sync_batch_norm", "x mean variance scale bias | momentum", .function = batch_norm},
    {"group_norm", "x scale bias", .function = sample_norm},
    {"instance_norm", "x scale bias", .function = sample_norm},
    {"layer_norm", "x scale bias", .function = layer_norm},
    {"rms_norm", "x scale", .function = rms_norm},
    {"fused_rms_norm_quant",
     "x bias residual scale shift | quant_round_type quant_max_bound quant_min_bound",
     .function = rms_norm},
    {"spectral_norm", "weight u v", .function = spectral_norm},
};
SP_PADDLE_FAMILY(norms, rules);
