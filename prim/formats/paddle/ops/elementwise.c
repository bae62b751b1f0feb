// Arithmetic, comparisons and activations.
#include <float.h>

#include "prim/formats/paddle/rules.h"
#include "prim/ops/formulas.h"

static sp_value cast(const sp_paddle_node *node) {
  return sp_cast_sizes(sp_paddle_tensor(node, "x"), sp_paddle_dtype(node));
}

static bool is_number(sp_value scalar, double number) {
  return scalar->data &&
         sp_load_real(&(sp_tensor){scalar->dtype, .data = (void *)scalar->data}, 0) == number;
}

// Python's `x + 1` and `x * 2` are both this op, so a step that changes nothing is left out.
static sp_value scale(const sp_paddle_node *node) {
  sp_value x = sp_widen(sp_paddle_tensor(node, "x"), NULL);
  if (x->dtype == SP_BOOL) x = sp_cast(x, SP_I32);
  sp_value factor = sp_paddle_scalar(node, "scale", x->dtype),
           bias = sp_paddle_scalar(node, "bias", x->dtype);
  bool adds_last = sp_paddle_flag(node, "bias_after_scale");
  if (!adds_last && !is_number(bias, 0)) x = sp_add(x, bias);
  if (!is_number(factor, 1)) x = sp_mul(x, factor->data ? factor : sp_stop_gradient(factor));
  if (adds_last && !is_number(bias, 0)) x = sp_add(x, bias);
  return sp_cast(x, sp_paddle_dtype(node));
}

static sp_value increment(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  return sp_add(x, sp_paddle_scalar(node, "value", x->dtype));
}

// Bools add and multiply as integers do, and are then bools again.
static sp_value arithmetic(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x"), y = sp_paddle_tensor(node, "y");
  if (x->dtype != SP_BOOL) return SP_BINARY(node->rule->formula, x, y);
  x = sp_cast(x, SP_I32);
  return sp_cast(SP_BINARY(node->rule->formula, x, sp_cast(y, SP_I32)), SP_BOOL);
}

// Integers divide toward 0.
static sp_value divide(const sp_paddle_node *node) {
  bool is_float = sp_is_float(sp_paddle_tensor(node, "x")->dtype);
  return sp_paddle_formula(node,
                           is_float ? "div(x, y)" : "floor_div(abs(x), abs(y)) * sign(x) * sign(y)")
      .items[0];
}

static sp_value power(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  return sp_pow(x, sp_paddle_scalar(node, "y", x->dtype));
}

// A bound that was not given is the greatest f32, or its negative.
static sp_value bound(const sp_paddle_node *node, const char *name, sp_dtype dtype, double none) {
  if (is_number(sp_paddle_scalar(node, name, SP_F32), none)) return NULL;
  sp_value limit = sp_paddle_scalar(node, name, dtype);
  return limit->data ? limit : sp_stop_gradient(limit);
}

static sp_value clip(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  sp_value low = bound(node, "min", x->dtype, -FLT_MAX),
           high = bound(node, "max", x->dtype, FLT_MAX);
  if (!sp_is_float(x->dtype)) {
    if (low) x = sp_maximum(x, low);
    return high ? sp_minimum(x, high) : x;
  }
  return sp_clamp(x, low, high);
}

static sp_value round_to(const sp_paddle_node *node) {
  sp_value x = sp_widen(sp_paddle_tensor(node, "x"), NULL);
  double decimals = sp_paddle_has(node, "decimals") ? sp_paddle_real(node, "decimals") : 0;
  if (decimals == 0 || !sp_is_float(x->dtype)) return sp_unary("round", x);
  sp_value unit = sp_pow(sp_scalar_like(x, 10), decimals < 0 ? -decimals : decimals);
  if (decimals < 0) return sp_mul(sp_unary("round", sp_div(x, unit)), unit);
  return sp_div(sp_unary("round", sp_mul(x, unit)), unit);
}

static sp_value logit(const sp_paddle_node *node) {
  bool clips = sp_paddle_real(node, "eps") != 0;
  return sp_paddle_formula(node, clips ? "logit(clip(x, min=eps, max=1 - eps))" : "logit(x)")
      .items[0];
}

static sp_value is_close(const sp_paddle_node *node) {
  sp_value x = sp_cast(sp_paddle_tensor(node, "x"), SP_F64),
           y = sp_cast(sp_paddle_tensor(node, "y"), SP_F64);
  sp_value slack = sp_mul(sp_abs(y), sp_paddle_scalar(node, "rtol", SP_F64));
  slack = sp_add(slack, sp_paddle_scalar(node, "atol", SP_F64));
  sp_value close = SP_BINARY("less_equal", sp_abs(sp_sub(x, y)), slack);
  close = sp_or(close, sp_equal(x, y));
  if (sp_paddle_flag(node, "equal_nan"))
    close = sp_or(close, sp_paddle_formula(node, "logical_and(isnan(x), isnan(y))").items[0]);
  return node->rule->formula ? sp_unary("all", close) : close;
}

// Tensors of different shapes are unequal, so only the part that both have is compared.
static sp_value equal_all(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_tensor(node, "x"), y = sp_paddle_tensor(node, "y");
  if (x->rank != y->rank) return sp_constant(f, SP_BOOL, sp_bool_arg(false));
  sp_value same_shape = sp_paddle_formula(node, "all(equal(shape(x), shape(y)))").items[0];
  for (int axis = 0; axis < x->rank; axis++) {
    sp_dim common = sp_dim_min(sp_size(x, axis), sp_size(y, axis));
    x = sp_slice(x, axis, NULL, common);
    y = sp_slice(y, axis, NULL, common);
  }
  return sp_and(same_shape, sp_unary("all", sp_equal(x, y)));
}

// A logical shift reads the same bits as a number with no sign.
static sp_value shift_right(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x"), places = sp_paddle_tensor(node, "y");
  if (sp_paddle_flag(node, "is_arithmetic") || !sp_is_signed(x->dtype))
    return SP_BINARY("shift_right", x, places);
  sp_value bits =
      sp_and(sp_cast(x, SP_U64), sp_uint_arg(UINT64_MAX >> (64 - sp_dtypes[x->dtype].bits)));
  return sp_cast(SP_BINARY("shift_right", bits, sp_cast(places, SP_U64)), x->dtype);
}

// ---- Activations

static sp_value prelu(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x"), slope = sp_paddle_tensor(node, "alpha");
  enum { ALL, CHANNEL, ELEMENT };
  int mode = SP_PADDLE_CHOICE(node, "mode", "all", "channel", "element");
  if (mode == CHANNEL) {
    x = sp_paddle_image(node, "x", 2, SP_MAX_RANK);
    slope = sp_reshape(slope, sp_reduced_shape(x, ~SP_AXIS(1), true));
    return sp_paddle_formatted(node, SP_BINARY("prelu", x, slope));
  }
  sp_paddle_find(node, "data_format");
  return SP_BINARY(
      "prelu", x,
      sp_reshape(slope, mode == ALL ? (sp_shape){0} : sp_reduced_shape(x, SP_AXIS(0), true)));
}

static sp_value softplus(const sp_paddle_node *node) {
  bool is_plain = sp_paddle_real(node, "beta") == 1 && sp_paddle_real(node, "threshold") >= 20;
  const char *general = "where(x * beta > threshold, x, softplus(x * beta) / beta)";
  return sp_paddle_formula(node, is_plain ? "softplus(x)" : general).items[0];
}

static sp_value swiglu(const sp_paddle_node *node) {
  if (sp_paddle_has(node, "y")) return sp_paddle_formula(node, "swiglu(x, y)").items[0];
  sp_values halves = SP_OPS(node->f, "split", SP_ARG(sp_paddle_tensor(node, "x")),
                            SP_ATTR("num", 2), SP_ATTR("axis", -1));
  return SP_BINARY("swiglu", halves.items[0], halves.items[1]);
}

// Of tied maxima the first takes the gradient.
static sp_value maxout(const sp_paddle_node *node) {
  sp_value x = sp_paddle_ranked(node, "x", 4, 4);
  int axis = sp_paddle_axis(node, "axis", x->rank);
  sp_shape shape = sp_with_dim(sp_shape_of(x), axis, sp_size_of(node->f, -1));
  sp_value groups = sp_reshape(x, sp_insert_dim(shape, axis + 1, sp_paddle_size(node, "groups")));
  sp_value y = sp_take(groups, sp_reduce("argmax", groups, SP_AXIS(axis + 1), true), axis + 1);
  return sp_reshape(y, sp_remove_dim(sp_shape_of(y), axis + 1));
}

// A 0-D tensor counts as a row of one.
static sp_value softmax(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x"), rows = x->rank ? x : sp_paddle_flat(x);
  sp_value y =
      SP_OP(node->f, node->op->name, SP_ARG(rows), SP_ATTR("axis", sp_paddle_int(node, "axis")));
  return sp_reshape(y, sp_shape_of(x));
}

#define UNARY(name) \
  { #name, "x", #name "(x)" }
#define BINARY(name) \
  { #name, "x y", #name "(x, y)" }

static const sp_paddle_rule rules[] = {
    // clang-format off
    UNARY(abs), UNARY(acos), UNARY(acosh), UNARY(asin), UNARY(asinh), UNARY(atan), UNARY(atanh),
    UNARY(bitwise_not), UNARY(ceil), UNARY(cos), UNARY(cosh), UNARY(erf), UNARY(exp), UNARY(expm1),
    UNARY(floor), UNARY(hardswish), UNARY(isfinite), UNARY(isinf), UNARY(isnan), UNARY(log),
    UNARY(log10), UNARY(log1p), UNARY(log2), UNARY(logical_not), UNARY(reciprocal), UNARY(relu),
    UNARY(relu6), UNARY(rsqrt), UNARY(sigmoid), UNARY(sign), UNARY(silu), UNARY(sin), UNARY(sinh),
    UNARY(softsign), UNARY(sqrt), UNARY(square), UNARY(tan), UNARY(tanh), UNARY(trunc),
    BINARY(atan2), BINARY(bitwise_and), BINARY(bitwise_or), BINARY(bitwise_xor), BINARY(equal),
    BINARY(fmax), BINARY(fmin), BINARY(greater_equal), BINARY(heaviside), BINARY(less_equal),
    BINARY(logical_and), BINARY(logical_or), BINARY(logical_xor), BINARY(maximum), BINARY(minimum),
    BINARY(not_equal),
    // clang-format on
    {"add", "x y", "add", arithmetic},
    {"subtract", "x y", "sub", arithmetic},
    {"multiply", "x y", "mul", arithmetic},
    {"divide", "x y", .function = divide},
    {"floor_divide", "x y", "floor_div(x, y)"},
    {"remainder", "x y", "mod(x, y)"},
    {"elementwise_pow", "x y", "pow(x, y)"},
    {"pow", "x y", .function = power},
    {"less_than", "x y", "less(x, y)"},
    {"greater_than", "x y", "greater(x, y)"},
    {"add_n", "inputs", "add_n(inputs)"},
    {"lerp", "x y weight", "lerp(x, y, weight)"},
    {"copysign", "x y", "where(logical_or(y < 0, 1 / y < 0), -abs(x), abs(x))"},
    {"angle", "x", "where(isnan(x), x, where(x < 0, 3.141592653589793, full_like(x, value=0)))"},
    {"conj", "x", "x"},
    {"where", "condition x y", "where(condition, x, y)"},
    {"cast", "x | dtype", .function = cast},
    {"scale", "x scale", .function = scale},
    {"increment", "x", .function = increment},
    {"clip", "x min max", .function = clip},
    {"round", "x", .function = round_to},
    {"logit", "x", .function = logit},
    {"isclose", "x y rtol atol", .function = is_close},
    {"allclose", "x y rtol atol", "all", is_close},
    {"equal_all", "x y", .function = equal_all},
    {"bitwise_left_shift", "x y | is_arithmetic", "shift_left(x, y)"},
    {"bitwise_right_shift", "x y", .function = shift_right},
    {"lgamma", "x", "lgamma(x)"},
    {"gammaln", "x", "lgamma(x)"},
    {"digamma", "x", "polygamma(x)"},
    {"polygamma", "x", "polygamma(x, order=n)"},
    {"celu", "x", "elu(x / alpha) * alpha"},
    {"elu", "x", "elu(x, alpha=alpha)"},
    {"selu", "x", "elu(x, alpha=alpha) * scale"},
    {"gelu", "x", "gelu(x, approximate=approximate)"},
    {"leaky_relu", "x", "leaky_relu(x, slope=negative_slope)"},
    {"logsigmoid", "x", "log_sigmoid(x)"},
    {"swish", "x", "silu(x)"},
    {"mish", "x", "x * tanh(where(x > lambda, x, softplus(x)))"},
    {"stanh", "x", "tanh(x * scale_a) * scale_b"},
    {"tanh_shrink", "x", "x - tanh(x)"},
    {"hardshrink", "x", "where(less_equal(abs(x), threshold), 0, x)"},
    {"softshrink", "x", "where(less_equal(abs(x), threshold), 0, x - sign(x) * threshold)"},
    {"thresholded_relu", "x", "where(x > threshold, x, value)"},
    {"hardtanh", "x", "where(less_equal(x, t_min), t_min, where(less_equal(t_max, x), t_max, x))"},
    {"hardsigmoid", "x", "relu6((x * slope + offset) * 6) / 6"},
    {"prelu", "x alpha", .function = prelu},
    {"softplus", "x", .function = softplus},
    {"swiglu", "x y", .function = swiglu},
    {"maxout", "x", .function = maxout},
    {"softmax", "x", .function = softmax},
    {"log_softmax", "x", .function = softmax},
};
SP_PADDLE_FAMILY(elementwise, rules);
