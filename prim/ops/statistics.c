// The composite reductions.
#include "prim/ops/formulas.h"
#include "prim/rules/rows.h"

static sp_axes axes_of(const sp_call *call) {
  return sp_axes_attr(call, "axis", sp_input(call, "x")->rank);
}

static bool keepdim(const sp_call *call) { return sp_flag_attr(call, "keepdim"); }

static sp_value as_result(const sp_call *call, sp_value y) {
  return sp_reshape(y, sp_reduced_shape(sp_input(call, "x"), axes_of(call), keepdim(call)));
}

static sp_value nonempty_input(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_axes axes = axes_of(call);
  sp_dim has_elements = sp_dim_ge(sp_count(x, axes), 1);
  sp_check(call->function, sp_dim_or(has_elements, sp_dim_eq(sp_count(x, ~axes), 0)),
           "there must be an element to choose");
  return x;
}

// Its own inverse. Flipping an integer's bits, unlike negating it, never wraps.
static sp_value in_reverse_order(sp_value x) {
  return sp_is_float(x->dtype) ? sp_neg(x) : sp_unary("bitwise_not", x);
}

static sp_value least(sp_value x, sp_axes axes, bool keeps_axes) {
  return in_reverse_order(sp_reduce_max(in_reverse_order(x), axes, keeps_axes));
}

static sp_value max_rule(const sp_call *call) {
  return sp_reduce_max(nonempty_input(call), axes_of(call), keepdim(call));
}

static sp_value min_rule(const sp_call *call) {
  return least(nonempty_input(call), axes_of(call), keepdim(call));
}

static sp_value position_of_largest(const sp_call *call, sp_value x) {
  sp_rows r = sp_as_rows(x, axes_of(call));
  return as_result(call, SP_OP(call->function, "reduce_argmax", SP_ARG(r.x),
                               SP_ATTR("axis", r.axis), SP_ATTR("keepdim", keepdim(call))));
}

static sp_value argmax_rule(const sp_call *call) {
  return position_of_largest(call, nonempty_input(call));
}

static sp_value argmin_rule(const sp_call *call) {
  return position_of_largest(call, in_reverse_order(nonempty_input(call)));
}

// clang-format off
SP_UNARY_RULE(any, sp_reduce_max(sp_cast(x, SP_BOOL), axes_of(call), keepdim(call)))
SP_UNARY_RULE(all, least(sp_cast(x, SP_BOOL), axes_of(call), keepdim(call)))
SP_UNARY_RULE(mean, sp_mean(x, axes_of(call), keepdim(call)))
// clang-format on

static sp_value prod_rule(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  if (sp_target_names(call, SP_OP_REDUCE_PROD))
    return sp_reduce("reduce_prod", x, axes_of(call), keepdim(call));
  return sp_product_by_scan(x, axes_of(call), keepdim(call));
}

static sp_value degrees_of_freedom(const sp_call *call) {
  sp_value x = sp_input(call, "x"), count = sp_scalar_like(x, sp_count(x, axes_of(call)));
  double correction = sp_real_attr(call, "correction");
  return correction == 0 ? count : sp_maximum(sp_sub(count, correction), 0);
}

static sp_value var_rule(const sp_call *call) {
  sp_value squares = sp_spread_of(sp_input(call, "x"), axes_of(call)).squares;
  return as_result(call, sp_div(squares, degrees_of_freedom(call)));
}

// Centered values sum to 0, so nothing flows through the mean.
static void var_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value x = sp_input(call, "x"),
           kept = sp_reshape(*dy, sp_reduced_shape(x, axes_of(call), true));
  sp_value weight = sp_div(sp_mul(kept, 2), degrees_of_freedom(call));
  dx[0] = sp_mul(sp_spread_of(x, axes_of(call)).centered, weight);
}

static sp_value std_rule(const sp_call *call) {
  sp_value variance =
      SP_OP(call->function, "var", SP_ARG(sp_input(call, "x")), *sp_attr(call, "axis"),
            *sp_attr(call, "keepdim"), *sp_attr(call, "correction"));
  sp_value is_flat = sp_equal(variance, 0);
  return sp_where(is_flat, 0, sp_sqrt(sp_where(is_flat, 1, variance)));
}

static sp_value logsumexp_rule(const sp_call *call) {
  sp_value x = sp_input(call, "x"), peak = sp_peak(x, axes_of(call));
  sp_value shift = sp_where(sp_is_infinite(peak), 0, peak);
  return as_result(call, sp_add(sp_log_total(x, shift, axes_of(call)), shift));
}

// The magnitude that dominates a p-norm, and is all of it when p is infinite.
static sp_value dominant(sp_value x, sp_axes axes, double p) {
  if (p < 0) return least(sp_abs(x), axes, true);
  sp_value largest = sp_reduce_max(sp_abs(x), axes, true);
  return sp_where(sp_less(largest, 0), 0, largest);
}

// Measured in units of the dominant magnitude, so that the powers neither overflow nor vanish.
static sp_value finite_norm(sp_value x, sp_axes axes, double p) {
  sp_value size = sp_stop_gradient(dominant(x, axes, p)), is_zero = sp_equal(size, 0);
  sp_value unit = sp_where(sp_or(is_zero, sp_equal(size, INFINITY)), 1, size);
  sp_value ratios = sp_div(x, unit);
  sp_value powers = p == 2 ? sp_square(ratios) : sp_pow(sp_where(is_zero, 1, sp_abs(ratios)), p);
  sp_value total = sp_where(is_zero, 1, sp_sum(powers, axes, true));
  return sp_where(is_zero, 0, sp_mul(p == 2 ? sp_sqrt(total) : sp_pow(total, 1 / p), unit));
}

static sp_value p_norm_rule(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_axes axes = axes_of(call);
  double p = sp_real_attr(call, "p");
  if (isnan(p)) sp_reject(call, "'p' must not be NaN");
  if (p == 0) return sp_sum(sp_cast(sp_cast(x, SP_BOOL), x->dtype), axes, keepdim(call));
  if (p == 1) return sp_sum(sp_abs(x), axes, keepdim(call));
  return as_result(call, isinf(p) ? dominant(x, axes, p) : finite_norm(x, axes, p));
}

// The element of each row that sorting would put at `place`.
static sp_value ranked(sp_rows r, sp_dim place) {
  sp_function *f = r.x->function;
  sp_value order = SP_OP(f, "argsort", SP_ARG(r.x), SP_ATTR("axis", r.axis));
  return sp_take(r.x, sp_slice(order, r.axis, place, sp_dim_add(place, 1)), r.axis);
}

static sp_value median_rule(const sp_call *call) {
  bool averages = sp_attr_is(call, "mode", "avg"), is_float = sp_is_float(call->dtype);
  if (averages && !is_float)
    sp_reject(call, "the mean of two integers may not be one; cast them, or use mode=\"min\"");
  sp_rows r = sp_as_rows(nonempty_input(call), axes_of(call));
  sp_dim count = sp_size(r.x, r.axis), last = sp_dim_sub(count, 1);
  sp_value middle = ranked(r, sp_dim_div(last, 2));
  if (averages) middle = sp_add(sp_mul(middle, 0.5), sp_mul(ranked(r, sp_dim_div(count, 2)), 0.5));
  if (is_float)
    middle = sp_where(sp_is_nan(sp_reduce_max(r.x, SP_AXIS(r.axis), true)), NAN, middle);
  return as_result(call, middle);
}

// clang-format off
#define OP(name, kind, more, meaning) \
  #name, "x: " kind ", *, axis: ints = none, keepdim: flag = false" more, meaning, \
  "%x: f32[n, d] | " #name "(%x, axis=-1)", name##_rule
// clang-format on

static const sp_op_spec ops[] = {
    {OP(prod, "number", "", "The product over the axes, or over all of them.")},
    {OP(mean, "float", "", "The mean over the axes; NaN over no elements.")},
    {OP(max, "any", "", "The largest element over the axes, or NaN. Ties share the gradient.")},
    {OP(min, "any", "", "The smallest element over the axes, or NaN. Ties share the gradient.")},
    {OP(var, "float", ", correction: real = 0",
        "The sum of squared distances from the mean, divided by the count less the correction."),
     .grad = var_grad},
    {OP(std, "float", ", correction: real = 0",
        "The square root of var, with a gradient of 0 where that is 0.")},
    {OP(logsumexp, "float", "", "log(sum(exp(x))) over the axes, without overflow on the way.")},
    {OP(p_norm, "float", ", p: real = 2.0",
        "sum(abs(x)^p)^(1 / p) over the axes, with a gradient of 0 where that is 0. p may be "
        "infinite, or 0 to count the elements that are not 0.")},
    {OP(any, "any", "", "Whether some element over the axes is true, or not 0.")},
    {OP(all, "any", "", "Whether every element over the axes is true, or not 0.")},
    {OP(argmax, "any", "",
        "The first position of the largest element or of a NaN, with the axes flattened.")},
    {OP(argmin, "any", "",
        "The first position of the smallest element or of a NaN, with the axes flattened.")},
    {OP(median, "number", ", mode: \"avg\" | \"min\" = \"avg\"",
        "The middle element over the axes, or NaN if there is one. Of two, their mean or the "
        "lower.")},
};
SP_OP_FAMILY(statistics, ops);
