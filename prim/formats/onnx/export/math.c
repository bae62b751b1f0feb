// The elementwise primitives as ONNX.
#include <math.h>

#include "prim/formats/onnx/export/export.h"

// The unit keeps the coefficients in the range of f32: ONNX Runtime drops an Add of less.
enum { ERF_TERMS = 104, ERF_LIMIT = 6, ERF_UNIT = 32 };

static sp_wire is_negative(sp_wire x) { return SP_WIRE("Less", x, 0); }
static sp_wire is_zero(sp_wire x) { return SP_WIRE("Equal", x, 0); }
static sp_wire negated(sp_wire x) { return SP_WIRE("Mul", x, -1); }
static sp_wire subtracted_from(double y, sp_wire x) {
  return SP_WIRE("Sub", sp_wire_real(x, y), x);
}

static sp_wire replaced(sp_wire x, sp_wire condition, double number) {
  return sp_wire_where(condition, sp_wire_real(x, number), x);
}

// ONNX Runtime's Max and Min go wrong on large 64-bit integers.
sp_wire sp_wire_maximum(sp_wire x, sp_wire y) {
  return sp_is_float(x->dtype) ? SP_WIRE("Max", x, y) : sp_wire_where(SP_WIRE("Less", x, y), y, x);
}

sp_wire sp_wire_minimum(sp_wire x, sp_wire y) {
  return sp_is_float(x->dtype) ? SP_WIRE("Min", x, y) : sp_wire_where(SP_WIRE("Less", y, x), y, x);
}

// ---- Division. ONNX truncates, and an integer divisor of 0 or -1 may trap.

static sp_wire may_trap(sp_wire y) { return SP_WIRE("Or", is_zero(y), SP_WIRE("Equal", y, -1)); }

static sp_wire truncated_remainder(sp_wire x, sp_wire y) {
  return SP_EMIT("Mod", {x, y}, {SP_ATTR("fmod", 1)});
}

// Whether the truncated quotient is one more than the floor.
static sp_wire overshoots(sp_wire remainder, sp_wire y) {
  sp_wire signs_differ = SP_WIRE("Xor", is_negative(remainder), is_negative(y));
  return SP_WIRE("And", signs_differ, sp_wire_unary("Not", is_zero(remainder)));
}

sp_wire sp_wire_mod(sp_wire x, sp_wire y) {
  if (!sp_is_float(x->dtype)) return SP_WIRE("Mod", x, replaced(y, may_trap(y), 1));
  sp_wire remainder = truncated_remainder(x, y);
  return sp_wire_where(overshoots(remainder, y), SP_WIRE("Add", remainder, y), remainder);
}

static sp_wire floored(sp_wire truncated, sp_wire remainder, sp_wire y) {
  return SP_WIRE("Sub", truncated, sp_wire_cast(overshoots(remainder, y), y->dtype));
}

sp_wire sp_wire_floor_div(sp_wire x, sp_wire y) {
  if (sp_is_float(x->dtype)) {
    sp_wire remainder = truncated_remainder(x, y);
    sp_wire whole = sp_wire_unary("Round", SP_WIRE("Div", SP_WIRE("Sub", x, remainder), y));
    sp_wire quotient = floored(whole, remainder, y);
    return sp_wire_where(is_zero(y), SP_WIRE("Div", x, y), quotient);
  }
  sp_wire divisor = replaced(y, may_trap(y), 1), whole = SP_WIRE("Div", x, divisor);
  sp_wire quotient = floored(whole, SP_WIRE("Sub", x, SP_WIRE("Mul", whole, divisor)), divisor);
  return sp_wire_where(may_trap(y), SP_WIRE("Mul", x, y), quotient);
}

// The same bits as an i64 would divide differently. Either op gives 0 for a divisor of 0.
static sp_wire divide_u64(const char *op, const sp_wire *x) {
  sp_wire divisor = sp_wire_cast(replaced(x[1], is_zero(x[1]), 1), SP_U64);
  sp_wire result = sp_wire_binary(op, sp_wire_cast(x[0], SP_U64), divisor);
  return replaced(sp_wire_cast(result, SP_I64), is_zero(x[1]), 0);
}

// ---- Powers and logarithms

static int exponent_bits(sp_value exponent) {
  sp_tensor known;
  if (!sp_value_data(exponent, &known)) return sp_dtypes[exponent->dtype].bits;
  int64_t all = 1;
  for (int64_t i = 0; i < sp_element_count(&known); i++)
    all |= sp_greatest(sp_load(&known, i).integer, known.dtype == SP_U64 ? INT64_MIN : 0);
  return 64 - __builtin_clzll((uint64_t)all);
}

// By squaring, since runtimes compute an integer Pow in doubles, which neither wrap nor are exact.
static sp_wire integer_power(sp_wire x, sp_wire y, int bits, bool is_signed) {
  sp_wire one = sp_wire_integer(x, 1), result = one, square = x;
  for (int bit = 0; bit < bits && bit < sp_dtypes[y->dtype].bits - is_signed; bit++) {
    if (bit) square = SP_WIRE("Mul", square, square);
    sp_wire is_clear = is_zero(SP_WIRE("BitwiseAnd", y, (int64_t)(UINT64_C(1) << bit)));
    result = SP_WIRE("Mul", result, sp_wire_where(is_clear, one, square));
  }
  if (!is_signed) return result;
  sp_wire is_unit = SP_WIRE("Equal", sp_wire_unary("Abs", x), 1);
  return replaced(result, SP_WIRE("And", is_negative(y), sp_wire_unary("Not", is_unit)), 0);
}

static sp_wire write_pow(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  if (sp_is_float(node->dtype)) return SP_WIRE("Pow", x[0], x[1]);
  return integer_power(x[0], x[1], exponent_bits(node->operands.items[1]),
                       sp_is_signed(node->dtype));
}

// Kahan's way: log(u) / (u - 1) varies slowly, so it hardly minds that u = 1 + x is rounded.
static sp_wire slope_of_log(sp_wire u) {
  sp_wire slope = SP_WIRE("Div", sp_wire_unary("Log", u), SP_WIRE("Sub", u, 1));
  return replaced(slope, SP_WIRE("Equal", u, 1), 1);
}

static sp_wire is_small(sp_wire x) { return SP_WIRE("Less", sp_wire_unary("Abs", x), 0.5); }

static sp_wire log1p_of(sp_wire x) {
  sp_wire u = SP_WIRE("Add", x, 1), near_zero = SP_WIRE("Mul", x, slope_of_log(u));
  return sp_wire_where(is_small(x), near_zero, sp_wire_unary("Log", u));
}

static sp_wire expm1_of(sp_wire x) {
  sp_wire u = sp_wire_unary("Exp", x), near_zero = SP_WIRE("Div", x, slope_of_log(u));
  return sp_wire_where(is_small(x), near_zero, SP_WIRE("Sub", u, 1));
}

// ---- ONNX Runtime has Cos, Atan and Erf only in f32, so in f64 they are built from other ops.

// cos(x) = 1 - 2 sin(x / 2)^2; a shift by pi / 2 would lose digits of a large x.
static sp_wire cosine(sp_wire x) {
  if (x->dtype != SP_F64) return sp_wire_unary("Cos", x);
  sp_wire sine = sp_wire_unary("Sin", SP_WIRE("Mul", x, 0.5));
  return subtracted_from(1, SP_WIRE("Mul", SP_WIRE("Mul", sine, sine), 2));
}

// For t from 0 to 1. The f32 answer `a` is off by an angle so small that it equals its tangent.
static sp_wire arctangent(sp_wire t) {
  if (t->dtype != SP_F64) return sp_wire_unary("Atan", t);
  sp_wire a = sp_wire_cast(sp_wire_unary("Atan", sp_wire_cast(t, SP_F32)), SP_F64);
  sp_wire tangent = SP_WIRE("Div", sp_wire_unary("Sin", a), cosine(a));
  sp_wire below = SP_WIRE("Add", SP_WIRE("Mul", t, tangent), 1);
  return SP_WIRE("Add", a, SP_WIRE("Div", SP_WIRE("Sub", t, tangent), below));
}

// erf(x) = 2 / sqrt(pi) exp(-x^2) sum 2^n x^(2n + 1) / (2n + 1)!!, whose terms share one sign.
static sp_wire error_function(sp_wire x) {
  if (x->dtype != SP_F64) {
    sp_wire y = sp_wire_unary("Erf", x);
    return sp_wire_where(sp_wire_unary("IsNaN", x), x, y);  // ONNX Runtime's Erf of NaN is 1.
  }
  double coefficients[ERF_TERMS] = {M_2_SQRTPI};
  for (int n = 1; n < ERF_TERMS; n++)
    coefficients[n] = coefficients[n - 1] * 2 * ERF_UNIT / (2 * n + 1);
  sp_wire square = SP_WIRE("Mul", x, x), in_units = SP_WIRE("Div", square, ERF_UNIT);
  sp_wire sum = sp_wire_real(x, coefficients[ERF_TERMS - 1]);
  for (int n = ERF_TERMS - 2; n >= 0; n--)
    sum = SP_WIRE("Add", SP_WIRE("Mul", sum, in_units), coefficients[n]);
  sp_wire series = SP_WIRE("Mul", SP_WIRE("Mul", sum, x), sp_wire_unary("Exp", negated(square)));
  series = replaced(series, SP_WIRE("Greater", x, ERF_LIMIT), 1);
  return replaced(series, SP_WIRE("Less", x, -ERF_LIMIT), -1);
}

// The reciprocal tells -0 from 0.
static sp_wire has_sign(sp_wire x) {
  sp_wire reciprocal_is_negative = is_negative(SP_WIRE("Div", sp_wire_real(x, 1), x));
  return SP_WIRE("Or", is_negative(x), reciprocal_is_negative);
}

// The angle in the first octant, reflected into the right one.
static sp_wire angle_of(sp_wire rise, sp_wire run) {
  sp_wire up = sp_wire_unary("Abs", rise), along = sp_wire_unary("Abs", run);
  sp_wire longer = SP_WIRE("Max", up, along);
  sp_wire ratio = SP_WIRE("Div", SP_WIRE("Min", up, along), longer);
  ratio = replaced(ratio, SP_WIRE("Equal", up, along), 1);
  sp_wire angle = arctangent(replaced(ratio, is_zero(longer), 0));
  sp_wire is_steep = SP_WIRE("Less", along, up);
  angle = sp_wire_where(is_steep, subtracted_from(M_PI_2, angle), angle);
  sp_wire is_backward = has_sign(run);
  angle = sp_wire_where(is_backward, subtracted_from(M_PI, angle), angle);
  return SP_WIRE("Mul", angle, replaced(sp_wire_real(angle, 1), has_sign(rise), -1));
}

// ---- Types

// ONNX leaves NaN, and floats out of the integer's range, undefined.
static sp_wire saturated(sp_wire x, sp_dtype dtype) {
  const sp_dtype_info *range = &sp_dtypes[dtype];
  sp_wire too_high =
      SP_WIRE("GreaterOrEqual", x, dtype == SP_U64 ? 0x1p64 : (double)range->greatest + 1);
  sp_wire too_low = SP_WIRE("Less", x, range->least);
  sp_wire is_outside = SP_WIRE("Or", too_high, too_low);
  sp_wire y = replaced(x, SP_WIRE("Or", is_outside, sp_wire_unary("IsNaN", x)), 0);
  if (dtype == SP_U64) y = sp_wire_cast(y, SP_U64);
  y = sp_wire_cast(y, range->greatest > INT32_MAX ? SP_I64 : SP_I32);
  y = sp_wire_where(too_high, sp_wire_integer(y, dtype == SP_U64 ? -1 : range->greatest), y);
  return sp_wire_where(too_low, sp_wire_integer(y, range->least), y);
}

static sp_wire wrapped_to_4_bits(sp_wire x, sp_dtype dtype) {
  sp_wire low = SP_WIRE("BitwiseAnd", sp_wire_cast(x, SP_I32), 15);
  return sp_is_signed(dtype) ? SP_WIRE("Sub", SP_WIRE("BitwiseXor", low, 8), 8) : low;
}

static sp_wire write_cast(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  sp_dtype dtype = node->results.items[0]->dtype;
  bool truncates = sp_is_float(node->dtype) && !sp_is_float(dtype) && dtype != SP_BOOL;
  if (truncates) return saturated(sp_wire_widen(x[0]), dtype);
  return sp_is_packed(dtype) ? wrapped_to_4_bits(x[0], dtype) : x[0];
}

static sp_wire write_where(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  sp_wire if_true = sp_wire_widen(x[1]);
  return sp_wire_where(x[0], if_true, sp_wire_widen(x[2]));
}

// clang-format off
#define RULE(name, formula) \
  static sp_wire write_##name(sp_exporter *e, const sp_node *node, const sp_wire *x) { return formula; }
#define UNARY(name, op) RULE(name, sp_wire_unary(op, x[0]))
#define BINARY(name, op) RULE(name, SP_WIRE(op, x[0], x[1]))
#define ROUNDING(name, op) RULE(name, sp_is_float(node->dtype) ? sp_wire_unary(op, x[0]) : x[0])
#define BITWISE(name, op) BINARY(name, node->dtype == SP_BOOL ? #op : "Bitwise" #op)
#define WIDENED(name) {#name, write_##name}
#define AS_IT_IS(name) {#name, write_##name, .keeps_types = true}

RULE(stop_gradient, x[0])
RULE(abs, sp_is_unsigned(node->dtype) ? x[0] : sp_wire_unary("Abs", x[0]))
ROUNDING(floor, "Floor")
ROUNDING(round, "Round")
UNARY(sqrt, "Sqrt")
UNARY(exp, "Exp")
RULE(expm1, expm1_of(x[0]))
UNARY(log, "Log")
RULE(log1p, log1p_of(x[0]))
UNARY(sin, "Sin")
RULE(cos, cosine(x[0]))
UNARY(tanh, "Tanh")
RULE(erf, error_function(x[0]))
BINARY(add, "Add")
BINARY(sub, "Sub")
BINARY(mul, "Mul")
BINARY(div, "Div")
RULE(floor_div, node->dtype == SP_U64 ? divide_u64("Div", x) : sp_wire_floor_div(x[0], x[1]))
RULE(mod, node->dtype == SP_U64 ? divide_u64("Mod", x) : sp_wire_mod(x[0], x[1]))
RULE(atan2, angle_of(x[0], x[1]))
RULE(maximum, sp_wire_maximum(x[0], x[1]))
RULE(minimum, sp_wire_minimum(x[0], x[1]))
BINARY(equal, "Equal")
BINARY(less, "Less")
BITWISE(bitwise_and, And)
BITWISE(bitwise_or, Or)
BITWISE(bitwise_xor, Xor)

const sp_export_rule sp_export_math_rules[] = {
    WIDENED(abs), WIDENED(floor), WIDENED(round), WIDENED(sqrt), WIDENED(exp), WIDENED(expm1),
    WIDENED(log), WIDENED(log1p), WIDENED(sin), WIDENED(cos), WIDENED(tanh), WIDENED(erf),
    WIDENED(add), WIDENED(sub), WIDENED(mul), WIDENED(div), WIDENED(floor_div), WIDENED(mod),
    WIDENED(pow), WIDENED(atan2), WIDENED(maximum), WIDENED(minimum), WIDENED(equal), WIDENED(less),
    AS_IT_IS(bitwise_and), AS_IT_IS(bitwise_or), AS_IT_IS(bitwise_xor), AS_IT_IS(stop_gradient),
    AS_IT_IS(cast), AS_IT_IS(where), {NULL}};
// clang-format on
