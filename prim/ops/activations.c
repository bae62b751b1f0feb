// Elementwise activations, and the gates made of them.
#include "prim/ops/formulas.h"

#define SELU_ALPHA 1.6732632423543772
#define SELU_SCALE 1.0507009873554805
#define GELU_LINEAR (M_2_SQRTPI * M_SQRT2)  // 2 sqrt(2 / pi)
#define GELU_CUBIC (GELU_LINEAR * 0.044715)

// The factor is chosen, not the product, so that the side not taken puts no 0 * inf in a gradient.
static sp_value rectified(sp_value x, sp_arg slope) {
  sp_value is_positive = sp_greater(x, 0);
  return sp_mul(x, sp_where(is_positive, sp_scalar_like(x, 1), slope));
}

// The side not taken sees 0, so that its gradient is not 0 * inf.
static sp_value exponential_unit(sp_value x, double alpha) {
  sp_value is_positive = sp_greater(x, 0);
  return sp_where(is_positive, x, sp_mul(sp_unary("expm1", sp_where(is_positive, 0, x)), alpha));
}

// softplus(x) - max(x, 0).
static sp_value softplus_excess(sp_value x) { return sp_unary("log1p", sp_exp(sp_neg(sp_abs(x)))); }

// With e = exp(x) and n = e (e + 2), tanh(softplus(x)) = n / (n + 2). Past the limit that rounds to
// 1, and x times its slope to nothing.
static sp_value mish_limited(sp_value x) { return sp_minimum(x, 21); }

static sp_value mish_numerator(sp_value x) {
  sp_value e = sp_exp(mish_limited(x));
  return sp_mul(e, sp_add(e, 2));
}

static sp_value mish_gate(sp_value x) {
  return sp_div(mish_numerator(x), sp_add(mish_numerator(x), 2));
}

static sp_value hardsigmoid_rule(const sp_call *call) {
  sp_value line = sp_add(sp_div(sp_input(call, "x"), 6), 0.5);
  return SP_OP(call->function, "clip", SP_ARG(line), SP_ATTR("min", 0), SP_ATTR("max", 1));
}

// clang-format off
SP_UNARY_RULE(relu, sp_maximum(x, 0))
SP_UNARY_RULE(relu6, sp_minimum(sp_maximum(x, 0), 6))
SP_UNARY_RULE(leaky_relu, rectified(x, *sp_attr(call, "slope")))
SP_UNARY_RULE(prelu, rectified(x, *sp_attr(call, "slope")))
SP_UNARY_RULE(elu, exponential_unit(x, sp_real_attr(call, "alpha")))
SP_UNARY_RULE(selu, sp_mul(exponential_unit(x, SELU_ALPHA), SELU_SCALE))
SP_UNARY_RULE(silu, sp_mul(x, sp_sigmoid(x)))
SP_UNARY_RULE(mish, sp_mul(x, mish_gate(x)))
SP_UNARY_RULE(softsign, sp_div(x, sp_add(sp_abs(x), 1)))
SP_UNARY_RULE(hardswish, sp_mul(x, sp_div(sp_unary("relu6", sp_add(x, 3)), 6)))
SP_UNARY_RULE(softplus, sp_add(sp_maximum(x, 0), softplus_excess(x)))
SP_UNARY_RULE(log_sigmoid, sp_sub(sp_minimum(x, 0), softplus_excess(x)))
SP_UNARY_RULE(swiglu, sp_mul(sp_unary("silu", x), sp_input(call, "y")))

SP_UNARY_GRAD(relu, sp_where(sp_greater(y, 0), dy, 0))
SP_UNARY_GRAD(relu6, sp_where(sp_and(sp_greater(y, 0), sp_less(y, 6)), dy, 0))
SP_UNARY_GRAD(silu, sp_mul(dy, sp_add(sp_sigmoid(x), sp_mul(y, sp_sub(1, sp_sigmoid(x))))))
SP_UNARY_GRAD(softsign, sp_div(dy, sp_square(sp_add(sp_abs(x), 1))))
SP_UNARY_GRAD(softplus, sp_mul(dy, sp_sigmoid(x)))
SP_UNARY_GRAD(log_sigmoid, sp_mul(dy, sp_sigmoid(sp_neg(x))))
// clang-format on

// The gate's slope is 4 e (e + 1) / (n + 2)^2. It meets x before dy does, whose product with x may
// overflow.
static void mish_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value x = sp_input(call, "x"), gate = mish_gate(x), e = sp_exp(mish_limited(x));
  sp_value slope = sp_mul(sp_mul(e, sp_add(e, 1)), 4);
  slope = sp_div(slope, sp_square(sp_add(mish_numerator(x), 2)));
  dx[0] = sp_mul(*dy, sp_add(gate, sp_mul(mish_limited(x), slope)));
}

static sp_value erfc_operand(sp_value x) { return sp_mul(x, -M_SQRT1_2); }

// gelu(x) = x * gate(x). (1 + erf(u)) / 2 is erfc(-u) / 2, and the approximation's
// (1 + tanh(u)) / 2 is sigmoid(2 u). Those forms do not cancel in the negative tail.
static sp_value gelu_gate(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  if (sp_flag_attr(call, "approximate"))
    return sp_sigmoid(sp_mul(x, sp_add(sp_mul(sp_square(x), GELU_CUBIC), GELU_LINEAR)));
  if (sp_target_names(call, SP_OP_ERFC)) return sp_mul(sp_unary("erfc", erfc_operand(x)), 0.5);
  return sp_add(sp_mul(sp_unary("erf", sp_mul(x, M_SQRT1_2)), 0.5), 0.5);
}

static sp_value gelu_gate_slope(const sp_call *call) {
  sp_value squared = sp_square(sp_input(call, "x"));
  if (!sp_flag_attr(call, "approximate")) {
    // A kernel computes erfc(u) from exp(-u * u), and shares it if it is written so.
    sp_value exponent = sp_target_names(call, SP_OP_ERFC)
                            ? sp_neg(sp_square(erfc_operand(sp_input(call, "x"))))
                            : sp_mul(squared, -0.5);
    return sp_mul(sp_exp(exponent), M_2_SQRTPI * M_SQRT1_2 / 2);
  }
  // The gate is flat long before the limit, which only keeps 0 * inf out.
  sp_value gate = gelu_gate(call), limited = sp_minimum(squared, 1e4);
  return sp_mul(sp_mul(gate, sp_sub(1, gate)),
                sp_add(sp_mul(limited, 3 * GELU_CUBIC), GELU_LINEAR));
}

// clang-format off
SP_UNARY_RULE(gelu, sp_mul(x, gelu_gate(call)))
SP_UNARY_GRAD(gelu, sp_mul(dy, sp_add(gelu_gate(call), sp_mul(x, gelu_gate_slope(call)))))

#define OP(name, signature, meaning) #name, signature, meaning, "%x: f32[n] | " #name "(%x)", name##_rule
// clang-format on

static sp_value glu(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  int axis = sp_axis_of(call);
  sp_check(call->function, sp_dim_eq(sp_dim_mod(sp_size(x, axis), 2), 0),
           "the axis must have an even length");
  sp_values halves =
      SP_OPS(call->function, "split", SP_ARG(x), SP_ATTR("num", 2), SP_ATTR("axis", axis));
  return sp_mul(halves.items[0], sp_sigmoid(halves.items[1]));
}

static const sp_op_spec ops[] = {
    {OP(relu, "x: number", "max(x, 0), with a gradient of 0 at 0."), .grad = relu_grad},
    {OP(relu6, "x: number", "x limited to [0, 6], with a gradient of 0 at both ends."),
     .grad = relu6_grad},
    {OP(leaky_relu, "x: float, *, slope: real = 0.01",
        "x where it is positive, and slope * x elsewhere.")},
    {"prelu", "x: number, slope: number", "leaky_relu with a tensor of slopes.",
     "%x: f32[n, d], %s: f32[d] | prelu(%x, %s)", prelu_rule},
    {OP(elu, "x: float, *, alpha: real = 1.0",
        "x where it is positive, and alpha * (exp(x) - 1) elsewhere.")},
    {OP(selu, "x: float", "1.0507 * elu(x, alpha=1.6733), which keeps a variance of 1.")},
    {OP(silu, "x: float", "x * sigmoid(x)."), .grad = silu_grad},
    {OP(mish, "x: float", "x * tanh(softplus(x))."), .grad = mish_grad},
    {OP(softsign, "x: float", "x / (1 + abs(x))."), .grad = softsign_grad},
    {OP(hardswish, "x: float", "x * relu6(x + 3) / 6.")},
    {OP(hardsigmoid, "x: float", "x / 6 + 0.5, limited to [0, 1].")},
    {OP(softplus, "x: float", "log(1 + exp(x))."), .grad = softplus_grad},
    {OP(log_sigmoid, "x: float", "log(sigmoid(x))."), .grad = log_sigmoid_grad},
    {OP(gelu, "x: float, *, approximate: flag = false",
        "x times the normal distribution function of x, or its approximation by tanh."),
     .grad = gelu_grad},
    {"swiglu", "x: float, y: float", "silu(x) * y.",
     "%x: f32[n, d], %y: f32[n, d] | swiglu(%x, %y)", swiglu_rule},
    {"glu", "x: float, *, axis: int = -1",
     "The first half of the axis times the sigmoid of the second.", "%x: f32[n, 2 * d] | glu(%x)",
     glu},
};
SP_OP_FAMILY(activations, ops);
