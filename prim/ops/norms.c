// Normalisation layers. Images are [batch, channels, ...].
#include "prim/ops/formulas.h"

static sp_value inverse_deviation(const sp_call *call, sp_value variance) {
  return sp_unary("rsqrt", sp_add(variance, sp_real_attr(call, "epsilon")));
}

// One factor a row, so that elements are multiplied and never divided.
static sp_value inverse_rms(const sp_call *call, sp_value x, sp_axes axes) {
  return inverse_deviation(call, sp_mean(sp_square(x), axes, true));
}

// What is left of `dy` without its part along the normalised row `y`.
static sp_value across(sp_value dy, sp_value y, sp_axes axes) {
  return sp_sub(dy, sp_mul(y, sp_mean(sp_mul(dy, y), axes, true)));
}

static sp_axes listed_axes(const sp_call *call) {
  return sp_axes_attr(call, "axis", sp_input(call, "x")->rank);
}

static sp_axes trailing_axes(const sp_call *call) {
  int rank = sp_input(call, "x")->rank;
  return SP_AXES(sp_axis_attr(call, "axis", rank), rank);
}

static sp_value standardizing_factor(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_axes axes = listed_axes(call);
  return inverse_deviation(call, sp_div(sp_spread_of(x, axes).squares, sp_count(x, axes)));
}

static sp_value standardize(const sp_call *call) {
  sp_value factor = standardizing_factor(call);
  return sp_mul(sp_spread_of(sp_input(call, "x"), listed_axes(call)).centered, factor);
}

// dx = (dy - y mean(dy y) - mean(dy)) / deviation; both means come from one pass over the row.
static void standardize_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_axes axes = listed_axes(call);
  sp_value factor = standardizing_factor(call);
  dx[0] = sp_mul(sp_sub(across(*dy, sp_output(call), axes), sp_mean(*dy, axes, true)), factor);
}

static sp_value standardized(const sp_call *call, sp_value x, sp_axes axes) {
  return SP_OP(call->function, "standardize", SP_ARG(x),
               SP_ATTR("axis", sp_axes_arg(call->function, axes)), *sp_attr(call, "epsilon"));
}

static sp_value weighted(const sp_call *call, sp_value y) {
  return sp_has(call, "weight") ? sp_mul(y, sp_input(call, "weight")) : y;
}

static sp_value layer_norm(const sp_call *call) {
  sp_value y = weighted(call, standardized(call, sp_input(call, "x"), trailing_axes(call)));
  return sp_has(call, "bias") ? sp_add(y, sp_input(call, "bias")) : y;
}

static sp_value rms_norm(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  return weighted(call, sp_mul(x, inverse_rms(call, x, trailing_axes(call))));
}

static void rms_norm_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_axes axes = trailing_axes(call);
  sp_value x = sp_input(call, "x"), factor = inverse_rms(call, x, axes), y = sp_mul(x, factor);
  dx[0] = sp_mul(across(sp_reduce_to(weighted(call, *dy), sp_shape_of(x)), y, axes), factor);
  if (sp_has(call, "weight")) dx[1] = sp_mul(*dy, y);
}

static sp_value per_channel(const sp_call *call, const char *name) {
  sp_require_rank(call, name, 1, 1);
  sp_value vector = sp_input(call, name);
  sp_shape shape = sp_shape_of(vector);
  while (shape.rank < sp_input(call, "x")->rank - 1)
    sp_append_dim(&shape, sp_size_of(call->function, 1));
  return sp_reshape(vector, shape);
}

static sp_value scaled_by_channel(const sp_call *call, sp_value y) {
  y = sp_mul(y, per_channel(call, "weight"));
  return sp_add(y, per_channel(call, "bias"));
}

static bool has_one_for_each_channel(const sp_call *call, const char *name) {
  sp_value vector = sp_input(call, name);
  return vector->rank == 1 && sp_same_dim(sp_size(vector, 0), sp_size(sp_input(call, "x"), 1));
}

static sp_value group_norm(const sp_call *call) {
  sp_require_rank(call, "x", 2, SP_MAX_RANK - 1);
  sp_value x = sp_input(call, "x");
  sp_dim groups = sp_size_attr(call, "groups");
  sp_check(call->function, sp_dim_ge(groups, 1), "there must be a group");
  sp_check(call->function, sp_dim_eq(sp_dim_mod(sp_size(x, 1), groups), 0),
           "the groups must divide the channels");
  sp_shape shape = sp_with_dim(sp_shape_of(x), 1, sp_dim_div(sp_size(x, 1), groups));
  sp_value grouped = sp_reshape(x, sp_insert_dim(shape, 1, groups));
  sp_value y = standardized(call, grouped, SP_AXES(2, grouped->rank));
  if (!has_one_for_each_channel(call, "weight") || !has_one_for_each_channel(call, "bias"))
    return scaled_by_channel(call, sp_reshape(y, sp_shape_of(x)));
  // In the grouped shape the scaling shares the loops, and so the kernel, of the statistics.
  sp_shape channels = sp_reduced_shape(grouped, ~(SP_AXIS(1) | SP_AXIS(2)), true);
  y = sp_mul(y, sp_reshape(sp_input(call, "weight"), channels));
  return sp_reshape(sp_add(y, sp_reshape(sp_input(call, "bias"), channels)), sp_shape_of(x));
}

static sp_value instance_norm(const sp_call *call) {
  sp_require_rank(call, "x", 3, SP_MAX_RANK);
  sp_value x = sp_input(call, "x");
  return scaled_by_channel(call, standardized(call, x, SP_AXES(2, x->rank)));
}

static sp_value batch_norm(const sp_call *call) {
  sp_require_rank(call, "x", 2, SP_MAX_RANK);
  sp_value x = sp_input(call, "x");
  if (sp_has(call, "mean") != sp_has(call, "variance"))
    sp_reject(call, "'mean' and 'variance' must be given together");
  if (!sp_has(call, "mean"))
    return scaled_by_channel(call, standardized(call, x, SP_AXIS(0) | SP_AXES(2, x->rank)));
  sp_value centered = sp_sub(x, per_channel(call, "mean"));
  sp_value factor = inverse_deviation(call, per_channel(call, "variance"));
  sp_value y = sp_mul(centered, sp_mul(factor, per_channel(call, "weight")));
  return sp_add(y, per_channel(call, "bias"));
}

#define AFFINE "x: float, weight: float, bias: float, "
#define EPSILON "epsilon: real = 1e-5"

static const sp_op_spec ops[] = {
    {"standardize", "x: float, *, axis: ints = none, " EPSILON,
     "(x - mean) / sqrt(var + epsilon) over the axes: the core of the norms.",
     "%x: f32[n, d] | standardize(%x, axis=-1, epsilon=0.1)", standardize,
     .grad = standardize_grad},
    {"layer_norm", "x: float, weight: float?, bias: float?, *, axis: int = -1, " EPSILON,
     "Standardizes over the axis and those after it, then applies the weight and the bias.",
     "%x: f32[n, d], %w: f32[d], %b: f32[d] | layer_norm(%x, %w, %b)", layer_norm},
    {"rms_norm", "x: float, weight: float?, *, axis: int = -1, epsilon: real = 1e-6",
     "weight * x / sqrt(mean(x * x) + epsilon), over the axis and those after it.",
     "%x: f32[n, d], %w: f32[d] | rms_norm(%x, %w)", rms_norm, .grad = rms_norm_grad},
    {"group_norm", AFFINE "*, groups: size, " EPSILON,
     "Standardizes each group of channels of each sample, then applies each channel's weight and "
     "bias.",
     "%x: f32[n, 2 * c, h], %w: f32[2 * c], %b: f32[2 * c] | group_norm(%x, %w, %b, groups=2)",
     group_norm},
    {"instance_norm", AFFINE "*, " EPSILON,
     "Standardizes each channel of each sample, then applies its weight and bias.",
     "%x: f32[n, c, h], %w: f32[c], %b: f32[c] | instance_norm(%x, %w, %b)", instance_norm},
    {"batch_norm", AFFINE "mean: float?, variance: float?, *, " EPSILON,
     "Standardizes each channel by the given mean and variance, or else by the batch's, then "
     "applies its weight and bias.",
     "%x: f32[n, c, h], %w: f32[c], %b: f32[c] | batch_norm(%x, %w, %b)", batch_norm},
};
SP_OP_FAMILY(norms, ops);
