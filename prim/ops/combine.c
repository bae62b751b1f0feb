// Elementwise composites that combine tensors with each other or with numbers.
#include "prim/ops/formulas.h"

#define BINARY_RULE(name, formula)                             \
  static sp_value name##_rule(const sp_call *call) {           \
    sp_value x = sp_input(call, "x"), y = sp_input(call, "y"); \
    return formula;                                            \
  }

static sp_value truth_of(sp_value x) { return sp_cast(x, SP_BOOL); }

// Floats are not totally ordered: with a NaN, both x < y and y <= x are false.
static sp_value at_most(sp_value low, sp_value high) {
  return sp_is_float(low->dtype) ? sp_or(sp_less(low, high), sp_equal(low, high))
                                 : sp_not(sp_less(high, low));
}

static sp_value first_if(sp_value wins, sp_value x, sp_value y) {
  return sp_where(sp_is_float(x->dtype) ? sp_or(wins, sp_is_nan(y)) : wins, x, y);
}

// clang-format off
BINARY_RULE(not_equal, sp_not(sp_equal(x, y)))
BINARY_RULE(less_equal, at_most(x, y))
BINARY_RULE(greater, sp_greater(x, y))
BINARY_RULE(greater_equal, at_most(y, x))
BINARY_RULE(logical_and, sp_and(truth_of(x), truth_of(y)))
BINARY_RULE(logical_or, sp_or(truth_of(x), truth_of(y)))
BINARY_RULE(logical_xor, sp_xor(truth_of(x), truth_of(y)))
BINARY_RULE(fmax, first_if(at_most(y, x), x, y))
BINARY_RULE(fmin, first_if(at_most(x, y), x, y))
BINARY_RULE(heaviside, sp_where(sp_equal(x, 0), y, sp_cast(sp_greater(x, 0), x->dtype)))
// clang-format on

// Measured from the nearer end, so that both ends are exact. Ends that are infinitely far apart are
// weighted one by one.
static sp_value lerp_rule(const sp_call *call) {
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y"), weight = sp_input(call, "weight");
  sp_value gap = sp_sub(y, x), past_y = sp_sub(weight, 1), is_near_x = sp_less(weight, 0.5);
  sp_value near = sp_mul(sp_where(is_near_x, weight, past_y), gap), apart = sp_mul(weight, y);
  near = sp_add(sp_where(is_near_x, x, y), near);
  apart = sp_sub(apart, sp_mul(past_y, x));
  return sp_where(sp_is_infinite(gap), apart, near);
}

static void lerp_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = sp_mul(*dy, sp_sub(1, sp_input(call, "weight")));
  dx[1] = sp_mul(*dy, sp_input(call, "weight"));
  dx[2] = sp_mul(*dy, sp_sub(sp_input(call, "y"), sp_input(call, "x")));
}

// long * sqrt(1 + (short / long)^2), whose square neither overflows nor vanishes.
static sp_value hypot_rule(const sp_call *call) {
  sp_value a = sp_abs(sp_input(call, "x")), b = sp_abs(sp_input(call, "y"));
  sp_value longer = sp_maximum(a, b);
  sp_value ratio = sp_div(sp_minimum(a, b), sp_where(sp_equal(longer, 0), 1, longer));
  sp_value length = sp_mul(longer, sp_sqrt(sp_add(sp_square(ratio), 1)));
  return sp_where(sp_or(sp_equal(a, INFINITY), sp_equal(b, INFINITY)), INFINITY, length);
}

static void hypot_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value length = sp_where(sp_equal(sp_output(call), 0), 1, sp_output(call));
  dx[0] = sp_mul(*dy, sp_div(sp_input(call, "x"), length));
  dx[1] = sp_mul(*dy, sp_div(sp_input(call, "y"), length));
}

// x - y, with equal infinities 0 apart.
static sp_value gap_of(const sp_call *call) {
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y");
  return sp_where(sp_and(sp_equal(x, y), sp_is_infinite(x)), 0, sp_sub(x, y));
}

static sp_value logaddexp_rule(const sp_call *call) {
  sp_value larger = sp_maximum(sp_input(call, "x"), sp_input(call, "y"));
  return sp_add(larger, sp_unary("log1p", sp_exp(sp_neg(sp_abs(gap_of(call))))));
}

static void logaddexp_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value gap = gap_of(call);
  dx[0] = sp_mul(*dy, sp_sigmoid(gap));
  dx[1] = sp_mul(*dy, sp_sigmoid(sp_neg(gap)));
}

static sp_value masked_fill(const sp_call *call) {
  return sp_where(sp_input(call, "mask"), sp_input(call, "value"), sp_input(call, "x"));
}

static sp_value bound_of(const sp_call *call, const char *name) {
  if (!sp_has(call, name)) return NULL;
  const sp_arg *bound = sp_attr(call, name);
  if (bound->kind == SP_ARG_REAL && isnan(bound->as.real))
    sp_reject(call, "'%s' must not be NaN", name);
  return sp_scalar_like(sp_input(call, "x"), *bound);
}

static sp_value clip(const sp_call *call) {
  sp_value low = bound_of(call, "min");
  return sp_clamp(sp_input(call, "x"), low, bound_of(call, "max"));
}

static sp_value scale(const sp_call *call) {
  return sp_add(sp_mul(sp_input(call, "x"), *sp_attr(call, "scale")), *sp_attr(call, "bias"));
}

static sp_value add_n(const sp_call *call) {
  sp_value total = call->operands.items[0];
  for (int i = 1; i < call->operands.count; i++) total = sp_add(total, call->operands.items[i]);
  return total;
}

// clang-format off
#define OP(name, kind, type, meaning) #name, "x: " kind ", y: " kind, meaning, \
  "%x: " type "[n, d], %y: " type "[d] | " #name "(%x, %y)", name##_rule
// clang-format on

static const sp_op_spec ops[] = {
    {OP(not_equal, "any", "f32", "x != y.")},
    {OP(less_equal, "any", "f32", "x <= y.")},
    {OP(greater, "any", "f32", "x > y.")},
    {OP(greater_equal, "any", "f32", "x >= y.")},
    {OP(logical_and, "any", "bool", "Whether both x and y are true, or not 0.")},
    {OP(logical_or, "any", "bool", "Whether x or y is true, or not 0.")},
    {OP(logical_xor, "any", "bool", "Whether just one of x and y is true, or not 0.")},
    {OP(fmax, "number", "f32", "The larger of x and y, skipping NaN. A tie goes to x.")},
    {OP(fmin, "number", "f32", "The smaller of x and y, skipping NaN. A tie goes to x.")},
    {OP(heaviside, "number", "f32", "1 where x is positive, y where it is 0, and 0 elsewhere.")},
    {OP(hypot, "float", "f32", "sqrt(x * x + y * y), without overflow on the way."),
     .grad = hypot_grad},
    {OP(logaddexp, "float", "f32", "log(exp(x) + exp(y)), without overflow on the way."),
     .grad = logaddexp_grad},
    {"lerp", "x: float, y: float, weight: float",
     "x + weight * (y - x), exact at the weights 0 and 1.",
     "%x: f32[n, d], %y: f32[d], %w: f32[n, 1] | lerp(%x, %y, %w)", lerp_rule, .grad = lerp_grad},
    {"masked_fill", "x: any, mask: bool, value: any",
     "The value where the mask is true, and x elsewhere.",
     "%x: f32[n, d], %m: bool[d] | masked_fill(%x, %m, -2)", masked_fill},
    {"clip", "x: number, *, min: scalar = none, max: scalar = none",
     "x raised to min, then lowered to max. At a bound it keeps its whole gradient.",
     "%x: f32[n] | clip(%x, min=-0.5, max=1)", clip},
    {"scale", "x: number, *, scale: scalar = 1, bias: scalar = 0", "x * scale + bias.",
     "%x: f32[n] | scale(%x, scale=1.5, bias=-1)", scale},
    {"add_n", "xs: number[]", "The sum of the tensors.",
     "%x: f32[n, d], %y: f32[n, d], %z: f32[d] | add_n([%x, %y, %z])", add_n},
};
SP_OP_FAMILY(combine, ops);
