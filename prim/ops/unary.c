// Elementwise composites of one operand.
#include <float.h>

#include "prim/ops/formulas.h"

// Beyond this, x * x - 1 and x * x + 1 round to x * x even in f64, which still fits in f32.
#define FAR_FROM_ZERO 1e17

// These two give the nearest integer where x is that power of the base.
static sp_value log2_rule(const sp_call *call) {
  sp_value x = sp_input(call, "x"), estimate = sp_mul(sp_log(x), M_LOG2E);
  sp_value whole = sp_unary("round", estimate);
  return sp_where(sp_equal(sp_pow(2, whole), x), whole, estimate);
}

// Most powers of 10 are rounded, so any x counts whose estimate is within its own error of one.
static sp_value log10_rule(const sp_call *call) {
  sp_value x = sp_input(call, "x"), estimate = sp_mul(sp_log(x), M_LOG10E);
  sp_value whole = sp_unary("round", estimate), gap = sp_abs(sp_sub(estimate, whole));
  sp_value error = sp_mul(sp_abs(whole), 1.001 * (x->dtype == SP_F64 ? DBL_EPSILON : FLT_EPSILON));
  return sp_where(sp_less(gap, error), whole, estimate);
}

static sp_value one_minus_square(sp_value x) { return sp_mul(sp_sub(1, x), sp_add(x, 1)); }

static sp_value root_of_square_minus_one(sp_value x) {
  return sp_mul(sp_sqrt(sp_sub(x, 1)), sp_sqrt(sp_add(x, 1)));
}

// An odd function is computed on x or -x. Neither abs nor sign would keep the sign of a zero.
static sp_value negated_where_negative(sp_value x, sp_value y) {
  return sp_where(sp_less(x, 0), sp_neg(y), y);
}

// 2 sinh(x / 2) cosh(x / 2): nothing cancels near 0, and nothing overflows before the result does.
static sp_value sinh_rule(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_value excess = sp_unary("expm1", sp_mul(negated_where_negative(x, x), 0.5));
  sp_value rising = sp_add(excess, 1), falling = sp_div(1, rising);
  sp_value difference = sp_mul(excess, sp_add(falling, 1));
  return negated_where_negative(x, sp_mul(difference, sp_mul(sp_add(rising, falling), 0.5)));
}

static sp_value cosh_rule(const sp_call *call) {
  sp_value rising = sp_exp(sp_mul(sp_input(call, "x"), 0.5)), falling = sp_div(1, rising);
  return sp_add(sp_mul(sp_mul(rising, 0.5), rising), sp_mul(sp_mul(falling, 0.5), falling));
}

// log(1 + excess), where the excess tends to 2 x and may have overflowed far from zero.
static sp_value log_of_about_twice(sp_value x, sp_value excess) {
  sp_value is_far = sp_greater(x, FAR_FROM_ZERO);
  sp_value logged = sp_unary("log1p", sp_where(is_far, x, excess));
  return sp_where(is_far, sp_add(logged, M_LN2), logged);
}

// sqrt(1 + a^2) - 1 = a^2 / (1 + sqrt(1 + a^2)), which does not cancel.
static sp_value asinh_rule(const sp_call *call) {
  sp_value x = sp_input(call, "x"), size = sp_abs(x), squared = sp_square(x);
  sp_value rest = sp_div(squared, sp_add(sp_sqrt(sp_add(squared, 1)), 1));
  sp_value y = log_of_about_twice(size, sp_add(size, rest));
  return sp_where(sp_greater(x, 0), y, sp_where(sp_less(x, 0), sp_neg(y), x));
}

static sp_value root_of_square_plus_one(sp_value x) {
  sp_value size = sp_abs(x), root = sp_sqrt(sp_add(sp_square(x), 1));
  return sp_where(sp_greater(size, FAR_FROM_ZERO), size, root);
}

// The magnitude keeps the root NaN for an x below -1.
static sp_value acosh_rule(const sp_call *call) {
  sp_value x = sp_input(call, "x"), past_one = sp_sub(x, 1);
  sp_value root = sp_sqrt(sp_mul(past_one, sp_abs(sp_add(x, 1))));
  return log_of_about_twice(x, sp_add(past_one, root));
}

// log((1 + a) / (1 - a)) / 2, and the quotient is 1 + 2 a / (1 - a).
static sp_value atanh_rule(const sp_call *call) {
  sp_value x = sp_input(call, "x"), size = negated_where_negative(x, x), gap = sp_sub(1, size);
  sp_value twice = sp_unary("log1p", sp_div(sp_add(size, size), gap));
  return negated_where_negative(x, sp_mul(twice, 0.5));
}

static sp_value rounded_up(sp_value x) { return sp_neg(sp_unary("floor", sp_neg(x))); }

static sp_value everywhere(sp_value x, bool truth) {
  return sp_full(x->function, SP_BOOL, sp_shape_of(x), sp_bool_arg(truth));
}

// clang-format off
SP_UNARY_RULE(assign, x)
SP_UNARY_RULE(neg, sp_is_float(x->dtype) ? sp_neg(x) : sp_sub(0, x))
SP_UNARY_RULE(sign, sp_sub(sp_cast(sp_greater(x, 0), x->dtype), sp_cast(sp_less(x, 0), x->dtype)))
SP_UNARY_RULE(square, sp_square(x))
SP_UNARY_RULE(reciprocal, sp_div(1, x))
SP_UNARY_RULE(rsqrt, sp_div(1, sp_sqrt(x)))
SP_UNARY_RULE(tan, sp_div(sp_unary("sin", x), sp_unary("cos", x)))
SP_UNARY_RULE(asin, SP_BINARY("atan2", x, sp_sqrt(one_minus_square(x))))
SP_UNARY_RULE(acos, SP_BINARY("atan2", sp_sqrt(one_minus_square(x)), x))
SP_UNARY_RULE(atan, SP_BINARY("atan2", x, 1))
SP_UNARY_RULE(ceil, sp_is_float(x->dtype) ? rounded_up(x) : x)
SP_UNARY_RULE(trunc, sp_is_float(x->dtype) ? sp_where(sp_less(x, 0), rounded_up(x), sp_unary("floor", x)) : x)
SP_UNARY_RULE(sigmoid, sp_div(1, sp_add(sp_exp(sp_neg(x)), 1)))
SP_UNARY_RULE(logit, sp_log(sp_div(x, sp_sub(1, x))))
SP_UNARY_RULE(isnan, sp_is_float(x->dtype) ? sp_is_nan(x) : everywhere(x, false))
SP_UNARY_RULE(isinf, sp_is_float(x->dtype) ? sp_is_infinite(x) : everywhere(x, false))
SP_UNARY_RULE(isfinite, sp_is_float(x->dtype) ? sp_less(sp_abs(x), INFINITY) : everywhere(x, true))
SP_UNARY_RULE(logical_not, sp_not(sp_cast(x, SP_BOOL)))
SP_UNARY_RULE(bitwise_not, sp_xor(x, sp_all_ones(x->dtype)))

SP_UNARY_GRAD(square, sp_mul(dy, sp_mul(x, 2)))
SP_UNARY_GRAD(reciprocal, sp_mul(sp_neg(dy), sp_square(y)))
SP_UNARY_GRAD(rsqrt, sp_mul(sp_mul(dy, sp_mul(y, -0.5)), sp_square(y)))
SP_UNARY_GRAD(log2, sp_div(sp_mul(dy, M_LOG2E), x))
SP_UNARY_GRAD(log10, sp_div(sp_mul(dy, M_LOG10E), x))
SP_UNARY_GRAD(tan, sp_mul(dy, sp_add(sp_square(y), 1)))
SP_UNARY_GRAD(asin, sp_div(dy, sp_sqrt(one_minus_square(x))))
SP_UNARY_GRAD(acos, sp_div(sp_neg(dy), sp_sqrt(one_minus_square(x))))
SP_UNARY_GRAD(atan, sp_div(dy, sp_add(sp_square(x), 1)))
SP_UNARY_GRAD(sinh, sp_mul(dy, sp_unary("cosh", x)))
SP_UNARY_GRAD(cosh, sp_mul(dy, sp_unary("sinh", x)))
SP_UNARY_GRAD(asinh, sp_div(dy, root_of_square_plus_one(x)))
SP_UNARY_GRAD(acosh, sp_div(dy, root_of_square_minus_one(x)))
SP_UNARY_GRAD(atanh, sp_div(dy, one_minus_square(x)))
SP_UNARY_GRAD(sigmoid, sp_mul(dy, sp_mul(y, sp_sub(1, y))))
SP_UNARY_GRAD(logit, sp_div(dy, sp_mul(x, sp_sub(1, x))))

#define OP(name, kind, type, meaning) \
  #name, "x: " kind, meaning, "%x: " type "[n] | " #name "(%x)", name##_rule
#define SMOOTH(name, meaning) OP(name, "float", "f32", meaning), .grad = name##_grad
// clang-format on

static const sp_op_spec ops[] = {
    {OP(assign, "any", "f32", "A copy of x.")},
    {OP(neg, "number", "f32", "-x.")},
    {OP(sign, "number", "f32", "1 where x is positive, -1 where it is negative, and 0 elsewhere.")},
    {OP(square, "number", "f32", "x * x."), .grad = square_grad},
    {SMOOTH(reciprocal, "1 / x.")},
    {SMOOTH(rsqrt, "1 / sqrt(x).")},
    {SMOOTH(log2, "The logarithm of x to base 2, exact at powers of 2.")},
    {SMOOTH(log10, "The logarithm of x to base 10, exact at powers of 10.")},
    {SMOOTH(tan, "The tangent of x.")},
    {SMOOTH(asin, "The inverse sine of x.")},
    {SMOOTH(acos, "The inverse cosine of x.")},
    {SMOOTH(atan, "The inverse tangent of x.")},
    {SMOOTH(sinh, "The hyperbolic sine of x.")},
    {SMOOTH(cosh, "The hyperbolic cosine of x.")},
    {SMOOTH(asinh, "The inverse hyperbolic sine of x.")},
    {SMOOTH(acosh, "The inverse hyperbolic cosine of x.")},
    {SMOOTH(atanh, "The inverse hyperbolic tangent of x.")},
    {OP(ceil, "number", "f32", "x rounded up.")},
    {OP(trunc, "number", "f32", "x rounded toward 0.")},
    {SMOOTH(sigmoid, "1 / (1 + exp(-x)).")},
    {SMOOTH(logit, "log(x / (1 - x)), the inverse of sigmoid.")},
    {OP(isnan, "any", "f32", "Whether x is NaN.")},
    {OP(isinf, "any", "f32", "Whether x is infinite.")},
    {OP(isfinite, "any", "f32", "Whether x is neither infinite nor NaN.")},
    {OP(logical_not, "any", "bool", "Whether x is false or 0.")},
    {OP(bitwise_not, "bits", "i32", "x with every bit flipped.")},
};
SP_OP_FAMILY(unary, ops);
