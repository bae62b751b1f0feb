// Elementwise arithmetic, logic and casts.
#include <math.h>

#include "prim/formats/onnx/import/quantized.h"

sp_value sp_onnx_direct(const sp_onnx_node *node) {
  sp_arg *args = SP_NEW(&node->f->arena, sp_arg, node->inputs.count);
  for (int i = 0; i < node->inputs.count; i++) args[i] = SP_ARG(sp_onnx_input(node, i));
  return sp_apply_named(node->f, node->op->target, args, node->inputs.count).items[0];
}

static sp_value identity(const sp_onnx_node *node) { return sp_onnx_input(node, 0); }

static bool is_never_negative(sp_value x) {
  for (int64_t i = 0; x->contents && i < sp_numel(x)->constant; i++) {
    if (!sp_holds(sp_dim_ge(x->contents[i], 0))) return false;
  }
  return x->contents || sp_is_unsigned(x->dtype);
}

// A quotient of sizes is an expression only once its divisor is known not to be 0.
static void check_divisor(sp_value x, sp_value y) {
  for (int64_t i = 0; x->contents && y->contents && i < sp_numel(y)->constant; i++)
    sp_check(y->function, sp_dim_ne(y->contents[i], 0), "a divisor must not be 0");
}

// Whether x / y is negative and not whole, so that rounding down and truncating differ.
static sp_value rounds_away(sp_value x, sp_value y) {
  sp_value signs_differ = sp_xor(sp_less(x, 0), sp_less(y, 0));
  return sp_and(signs_differ, sp_not(sp_equal(sp_mod(x, y), 0)));
}

static sp_value divide(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), y = sp_onnx_input(node, 1);
  if (sp_is_float(x->dtype)) return sp_div(x, y);
  check_divisor(x, y);
  sp_value down = sp_floor_div(x, y);
  if (is_never_negative(x) && is_never_negative(y)) return down;
  return sp_add(down, sp_cast(rounds_away(x, y), x->dtype));
}

// With `fmod`, the remainder has the sign of x, not of y.
static sp_value modulo(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), y = sp_onnx_input(node, 1);
  check_divisor(x, y);
  if (!sp_onnx_flag(node, "fmod", false) || (is_never_negative(x) && is_never_negative(y)))
    return sp_mod(x, y);
  return SP_BINARY("fmod", x, y);
}

// A float exponent that is too large to be odd has lost the sign of a negative base. The power is
// then that of the magnitude, with the sign put back. For a constant exponent all of that folds
// away.
static sp_value integer_power(sp_value x, sp_value exponent) {
  sp_value rounded = sp_cast(exponent, x->dtype);
  sp_value is_exact = sp_less(sp_abs(rounded), x->dtype == SP_F64 ? 0x1p53 : 0x1p24);
  sp_value y = sp_pow(sp_where(is_exact, x, sp_abs(x)), rounded);
  sp_value is_negative = sp_less(sp_add(x, sp_div(1, x)), 0);  // -0 too.
  sp_value flips = sp_and(is_negative, sp_equal(sp_mod(exponent, 2), 1));
  return sp_where(is_exact, y, sp_where(flips, sp_neg(y), y));
}

// The exponent may have another type, and the result has the base's.
static sp_value power(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), y = sp_onnx_input(node, 1);
  if (x->dtype == y->dtype) return sp_pow(x, y);
  if (!sp_is_float(y->dtype) && sp_is_float(x->dtype))
    return sp_cast(integer_power(sp_widen(x, NULL), y), x->dtype);
  sp_dtype compute = SP_I64;
  if (sp_is_float(y->dtype))
    compute = sp_is_float(x->dtype) && x->dtype != SP_F64 && y->dtype != SP_F64 ? SP_F32 : SP_F64;
  sp_value base = sp_cast(x, compute);
  return sp_cast(sp_pow(base, sp_cast(y, compute)), x->dtype);
}

// The op `sign` gives 0 for NaN.
static sp_value sign(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), y = sp_unary("sign", x);
  return sp_is_float(x->dtype) ? sp_where(sp_equal(x, x), y, NAN) : y;
}

static sp_value fold_inputs(const sp_onnx_node *node) {
  sp_value result = sp_onnx_input(node, 0);
  for (int i = 1; i < node->inputs.count; i++)
    result = SP_BINARY(node->op->target, result, sp_onnx_input(node, i));
  return result;
}

static sp_value sum(const sp_onnx_node *node) {
  sp_values terms = sp_onnx_all_inputs(node);
  return SP_OP(node->f, "add_n", sp_values_arg(node->f, terms.items, terms.count));
}

static sp_value mean(const sp_onnx_node *node) {
  sp_value first = sp_onnx_input(node, 0), total = sp_widen(first, NULL);
  for (int i = 1; i < node->inputs.count; i++)
    total = sp_add(total, sp_widen(sp_onnx_input(node, i), NULL));
  return sp_cast(sp_div(total, node->inputs.count), first->dtype);
}

// From the type's width on, the power wraps to 0, and both a product and a quotient with 0 are 0.
static sp_value bit_shift(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), factor = sp_pow(2, sp_onnx_input(node, 1));
  if (!sp_is_unsigned(x->dtype)) sp_onnx_reject(node, "it takes only unsigned integers");
  if (!sp_onnx_has(node, "direction")) sp_onnx_reject(node, "'direction' is missing");
  return SP_ONNX_CHOICE(node, "direction", "LEFT", "RIGHT") ? sp_floor_div(x, factor)
                                                            : sp_mul(x, factor);
}

static sp_value is_infinite(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  bool positive = sp_onnx_flag(node, "detect_positive", true);
  if (positive != sp_onnx_flag(node, "detect_negative", true))
    return sp_equal(x, positive ? INFINITY : -INFINITY);
  return positive ? sp_unary("isinf", x) : sp_full(node->f, SP_BOOL, sp_shape_of(x), SP_ARG(0));
}

// Before opset 13, Erf also takes integers.
static sp_value error_function(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  return sp_cast(sp_unary("erf", sp_is_float(x->dtype) ? x : sp_cast(x, SP_F64)), x->dtype);
}

// Both attributes apply only to floats of 8 bits.
static sp_value cast_to(const sp_onnx_node *node, sp_dtype dtype) {
  sp_onnx_ignore(node, "saturate");
  sp_onnx_ignore(node, "round_mode");
  sp_value x = sp_onnx_input(node, 0);
  if (sp_is_integer(x->dtype) && sp_is_float(dtype)) return sp_onnx_to_float(node, x, dtype);
  // ONNX leaves a float out of range undefined, but in its own tests one wraps to 4 bits.
  if (sp_is_packed(dtype) && sp_is_float(x->dtype)) x = sp_cast(x, SP_I32);
  return sp_cast_sizes(x, dtype);
}

static sp_value cast(const sp_onnx_node *node) {
  sp_onnx_required_int(node, "to");
  return cast_to(node, sp_onnx_dtype(node, "to", SP_F32));
}

static sp_value cast_like(const sp_onnx_node *node) {
  return cast_to(node, sp_onnx_input(node, 1)->dtype);
}

static sp_value bit_cast(const sp_onnx_node *node) {
  sp_onnx_required_int(node, "to");
  return SP_OP(node->f, "bitcast", SP_ARG(sp_onnx_input(node, 0)),
               SP_ATTR("dtype", sp_dtype_arg(sp_onnx_dtype(node, "to", SP_F32))));
}

static const sp_onnx_op ops[] = {
    {"Abs", sp_onnx_direct, "abs"},
    {"Acos", sp_onnx_direct, "acos"},
    {"Acosh", sp_onnx_direct, "acosh", .since = 9},
    {"Add", sp_onnx_direct, "add"},
    {"And", sp_onnx_direct, "logical_and"},
    {"Asin", sp_onnx_direct, "asin"},
    {"Asinh", sp_onnx_direct, "asinh", .since = 9},
    {"Atan", sp_onnx_direct, "atan"},
    {"Atanh", sp_onnx_direct, "atanh", .since = 9},
    {"BitCast", bit_cast, .since = 26},
    {"BitShift", bit_shift, .since = 11},
    {"BitwiseAnd", sp_onnx_direct, "bitwise_and", .since = 18},
    {"BitwiseNot", sp_onnx_direct, "bitwise_not", .since = 18},
    {"BitwiseOr", sp_onnx_direct, "bitwise_or", .since = 18},
    {"BitwiseXor", sp_onnx_direct, "bitwise_xor", .since = 18},
    {"Cast", cast},
    {"CastLike", cast_like, .since = 15},
    {"Ceil", sp_onnx_direct, "ceil"},
    {"Cos", sp_onnx_direct, "cos"},
    {"Cosh", sp_onnx_direct, "cosh", .since = 9},
    {"Div", divide},
    {"Equal", sp_onnx_direct, "equal"},
    {"Erf", error_function, .since = 9},
    {"Exp", sp_onnx_direct, "exp"},
    {"Floor", sp_onnx_direct, "floor"},
    {"Greater", sp_onnx_direct, "greater"},
    {"GreaterOrEqual", sp_onnx_direct, "greater_equal", .since = 12},
    {"Identity", identity},
    {"IsInf", is_infinite, .since = 10},
    {"IsNaN", sp_onnx_direct, "isnan", .since = 9},
    {"Less", sp_onnx_direct, "less"},
    {"LessOrEqual", sp_onnx_direct, "less_equal", .since = 12},
    {"Log", sp_onnx_direct, "log"},
    {"Max", fold_inputs, "maximum"},
    {"Mean", mean},
    {"Min", fold_inputs, "minimum"},
    {"Mod", modulo, .since = 10},
    {"Mul", sp_onnx_direct, "mul"},
    {"Neg", sp_onnx_direct, "neg"},
    {"Not", sp_onnx_direct, "logical_not"},
    {"Or", sp_onnx_direct, "logical_or"},
    {"Pow", power},
    {"Reciprocal", sp_onnx_direct, "reciprocal"},
    {"Round", sp_onnx_direct, "round", .since = 11},
    {"Sign", sign, .since = 9},
    {"Sin", sp_onnx_direct, "sin"},
    {"Sinh", sp_onnx_direct, "sinh", .since = 9},
    {"Sqrt", sp_onnx_direct, "sqrt"},
    {"Sub", sp_onnx_direct, "sub"},
    {"Sum", sum},
    {"Tan", sp_onnx_direct, "tan"},
    {"Where", sp_onnx_direct, "where", .since = 9},
    {"Xor", sp_onnx_direct, "logical_xor"},
};
SP_ONNX_FAMILY(arithmetic, ops);
