// The elementwise primitives. Operands broadcast as in NumPy, and integers wrap.
#include <float.h>
#include <math.h>

#include "prim/rules/build.h"

static sp_type same_type(const sp_call *call) {
  sp_shape shape = {0};
  for (int i = 0; i < call->operands.count; i++) {
    shape = sp_broadcast_shapes(call->function, shape, sp_shape_of(call->operands.items[i]));
  }
  return (sp_type){call->dtype, shape};
}

static sp_type bool_type(const sp_call *call) { return (sp_type){SP_BOOL, same_type(call).shape}; }

static sp_type cast_type(const sp_call *call) {
  return (sp_type){sp_attr(call, "dtype")->as.dtype, same_type(call).shape};
}

// ---- Values

static sp_number element(const sp_tensor *x, const sp_cursor *at) {
  return sp_load(x, sp_index_at(x, at->at, at->tensor->rank));
}

static uint64_t unsigned_pow(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
  return result;
}

// The same bits mean another number in a u64, where the sign matters.
static uint64_t on_u64(const sp_op *op, uint64_t x, uint64_t y) {
  switch (op->primitive) {
    case SP_OP_ABS: return x;
    case SP_OP_FLOOR_DIV: return y ? x / y : 0;
    case SP_OP_MOD: return y ? x % y : 0;
    case SP_OP_POW: return unsigned_pow(x, y);
    case SP_OP_MAXIMUM: return x > y ? x : y;
    case SP_OP_MINIMUM: return x < y ? x : y;
    case SP_OP_LESS: return x < y;
    default: return (uint64_t)op->spec.integer((int64_t)x, (int64_t)y);
  }
}

static void evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  const sp_op_spec *spec = &call->op->spec;
  for (sp_cursor c = sp_first(out); c.index < c.count; sp_advance(&c)) {
    sp_number x = element(&in[0], &c), y = element(&in[call->operands.count - 1], &c);
    if (sp_is_float(in->dtype)) {
      x.real = spec->real(x.real, y.real);
      if (out->dtype == SP_BOOL) x.integer = x.real != 0;
    } else if (in->dtype == SP_U64) {
      x.integer = (int64_t)on_u64(call->op, (uint64_t)x.integer, (uint64_t)y.integer);
    } else {
      x.integer = spec->integer(x.integer, y.integer);
    }
    sp_store(out, c.index, x);
  }
}

static void cast_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  sp_convert_tensor(in, out);
}

static void where_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  for (sp_cursor c = sp_first(out); c.index < c.count; sp_advance(&c)) {
    sp_store(out, c.index, element(&in[element(&in[0], &c).integer ? 1 : 2], &c));
  }
}

static double real_mod(double x, double y) {
  double remainder = fmod(x, y);
  if (remainder == 0) return copysign(0, y);
  return (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

// As Python does it: floor(x / y) would give 10 for 1 // 0.1.
static double real_floor_div(double x, double y) {
  double remainder = fmod(x, y), whole = rint((x - remainder) / y);
  if (remainder != 0 && (remainder < 0) != (y < 0)) whole -= 1;
  return y == 0 ? x / y : whole == 0 ? copysign(0, x / y) : whole;
}

static int64_t integer_pow(int64_t x, int64_t y) {
  if (y < 0) return x == 1 || x == -1 ? (y & 1 ? x : 1) : 0;
  return (int64_t)unsigned_pow((uint64_t)x, (uint64_t)y);
}

#define REAL(name, formula) \
  static double real_##name(double x, double y) { return formula; }
#define INTEGER(name, formula) \
  static int64_t integer_##name(int64_t x, int64_t y) { return (int64_t)(formula); }

// clang-format off
REAL(same, x)
REAL(abs, fabs(x))
REAL(floor, floor(x))
REAL(round, rint(x))
REAL(sqrt, sqrt(x))
REAL(exp, exp(x))
REAL(expm1, expm1(x))
REAL(log, log(x))
REAL(log1p, log1p(x))
REAL(sin, sin(x))
REAL(cos, cos(x))
REAL(tanh, tanh(x))
REAL(erf, erf(x))
REAL(erfc, erfc(x))
REAL(add, x + y)
REAL(sub, x - y)
REAL(mul, x * y)
REAL(div, x / y)
REAL(maximum, x > y || isnan(x) ? x : y)
REAL(minimum, x < y || isnan(x) ? x : y)
REAL(equal, x == y)
REAL(less, x < y)
INTEGER(same, x)
INTEGER(abs, x < 0 ? 0 - (uint64_t)x : (uint64_t)x)
INTEGER(add, (uint64_t)x + (uint64_t)y)
INTEGER(sub, (uint64_t)x - (uint64_t)y)
INTEGER(mul, (uint64_t)x * (uint64_t)y)
INTEGER(floor_div, y == 0 ? 0 : y == -1 ? integer_sub(0, x) : sp_floor_quotient(x, y))
INTEGER(mod, y == 0 ? 0 : sp_floor_remainder(x, y))
INTEGER(equal, x == y)
INTEGER(less, x < y)
INTEGER(and, x & y)
INTEGER(or, x | y)
INTEGER(xor, x ^ y)
// clang-format on

// ---- The same, on dims. A bool is 0 or 1.

static sp_dim truth(sp_dim condition) {
  return sp_dim_select(condition, sp_const(condition->shapes, 1), sp_const(condition->shapes, 0));
}

static sp_dim is_true(sp_dim x) {
  if (x->kind != SP_DIM_SELECT || !sp_is_constant(sp_operand(x, 1)) ||
      !sp_is_constant(sp_operand(x, 2)))
    return sp_dim_ne(x, 0);
  if (sp_dim_is(sp_operand(x, 2), 0)) return sp_operand(x, 0);
  return sp_dim_is(sp_operand(x, 1), 0) ? sp_dim_not(sp_operand(x, 0)) : sp_dim_ne(x, 0);
}

static bool are_bits(const sp_dim *x) {
  sp_range a = sp_range_of(x[0]), b = sp_range_of(x[1]);
  return a.low >= 0 && a.high <= 1 && b.low >= 0 && b.high <= 1;
}

static bool can_divide(const sp_dim *x) { return sp_holds(sp_dim_ne(x[1], 0)); }

#define SYMBOLIC(name, formula) \
  static sp_dim symbolic_##name(const sp_dim *x) { return formula; }

// clang-format off
SYMBOLIC(same, x[0])
SYMBOLIC(abs, sp_dim_max(x[0], sp_dim_sub(0, x[0])))
SYMBOLIC(add, sp_dim_add(x[0], x[1]))
SYMBOLIC(sub, sp_dim_sub(x[0], x[1]))
SYMBOLIC(mul, sp_dim_mul(x[0], x[1]))
SYMBOLIC(floor_div, can_divide(x) ? sp_dim_div(x[0], x[1]) : NULL)
SYMBOLIC(mod, can_divide(x) ? sp_dim_mod(x[0], x[1]) : NULL)
SYMBOLIC(maximum, sp_dim_max(x[0], x[1]))
SYMBOLIC(minimum, sp_dim_min(x[0], x[1]))
SYMBOLIC(equal, truth(sp_dim_eq(x[0], x[1])))
SYMBOLIC(less, truth(sp_dim_lt(x[0], x[1])))
SYMBOLIC(and, are_bits(x) ? truth(sp_dim_and(is_true(x[0]), is_true(x[1]))) : NULL)
SYMBOLIC(or, are_bits(x) ? truth(sp_dim_or(is_true(x[0]), is_true(x[1]))) : NULL)
SYMBOLIC(xor, !are_bits(x) ? NULL : truth(sp_dim_is(x[1], 1) ? sp_dim_not(is_true(x[0])) : sp_dim_ne(x[0], x[1])))
SYMBOLIC(where, sp_dim_select(is_true(x[0]), x[1], x[2]))
// clang-format on

// ---- Simplifications. None changes a NaN, an infinity or the sign of a zero.

static bool is_number(sp_value x, double number) {
  while (!x->data && sp_is_op(x->node, "expand")) x = x->node->operands.items[0];
  if (!x->data || !sp_dim_is(sp_numel(x), 1)) return false;
  double found = sp_load_real(&(sp_tensor){x->dtype, .data = (void *)x->data}, 0);
  return found == number && !signbit(found) == !signbit(number);
}

static sp_value other_if(const sp_call *call, const sp_type *type, int side, double identity) {
  return is_number(call->operands.items[side], identity)
             ? sp_expand(call->operands.items[1 - side], type->shape)
             : NULL;
}

static sp_value other_if_either(const sp_call *call, const sp_type *type, double identity) {
  sp_value other = other_if(call, type, 1, identity);
  return other ? other : other_if(call, type, 0, identity);
}

static sp_value add_simplify(const sp_call *call, const sp_type *type) {
  return other_if_either(call, type, sp_is_float(type->dtype) ? -0.0 : 0);
}

static sp_value sub_simplify(const sp_call *call, const sp_type *type) {
  return other_if(call, type, 1, 0);
}
static sp_value mul_simplify(const sp_call *call, const sp_type *type) {
  return other_if_either(call, type, 1);
}
static sp_value div_simplify(const sp_call *call, const sp_type *type) {
  return other_if(call, type, 1, 1);
}

static sp_value pow_simplify(const sp_call *call, const sp_type *type) {
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y");
  if (is_number(y, 2)) return sp_expand(sp_mul(x, x), type->shape);
  bool rounds_often = sp_dtypes[x->dtype].compute != x->dtype;
  if (is_number(y, 3) && !rounds_often) return sp_expand(sp_mul(sp_mul(x, x), x), type->shape);
  return other_if(call, type, 1, 1);
}

static sp_value cast_simplify(const sp_call *call, const sp_type *type) {
  sp_value x = sp_input(call, "x");
  if (x->dtype == type->dtype) return x;
  sp_value source = sp_is_op(x->node, "cast") ? x->node->operands.items[0] : NULL;
  bool undoes_widening = source && source->dtype == type->dtype && sp_is_float(source->dtype) &&
                         sp_is_float(x->dtype) &&
                         sp_dtypes[x->dtype].bits > sp_dtypes[source->dtype].bits;
  return undoes_widening ? source : sp_skip_packing(x, type->dtype);
}

static sp_value where_simplify(const sp_call *call, const sp_type *type) {
  const sp_value *x = call->operands.items;
  if (x[1] == x[2] || is_number(x[0], 1)) return sp_expand(x[1], type->shape);
  return is_number(x[0], 0) ? sp_expand(x[2], type->shape) : NULL;
}

// ---- Gradients

#define UNARY_GRAD(name, formula)                                                  \
  static void name##_grad(const sp_call *call, const sp_value *dy, sp_value *dx) { \
    sp_value x = sp_input(call, "x"), y = sp_output(call);                         \
    (void)x, (void)y;                                                              \
    dx[0] = formula;                                                               \
  }

// clang-format off
UNARY_GRAD(cast, sp_cast(*dy, x->dtype))
UNARY_GRAD(abs, sp_where(sp_less(x, 0), sp_neg(*dy), sp_where(sp_greater(x, 0), *dy, 0)))
UNARY_GRAD(sqrt, sp_div(*dy, sp_mul(y, 2)))
UNARY_GRAD(exp, sp_mul(*dy, y))
UNARY_GRAD(expm1, sp_mul(*dy, sp_exp(x)))
UNARY_GRAD(log, sp_div(*dy, x))
UNARY_GRAD(log1p, sp_div(*dy, sp_add(x, 1)))
UNARY_GRAD(sin, sp_mul(*dy, sp_unary("cos", x)))
UNARY_GRAD(cos, sp_neg(sp_mul(*dy, sp_unary("sin", x))))
UNARY_GRAD(tanh, sp_mul(*dy, sp_sub(1, sp_mul(y, y))))
UNARY_GRAD(erf, sp_mul(*dy, sp_mul(sp_exp(sp_neg(sp_mul(x, x))), M_2_SQRTPI)))
UNARY_GRAD(erfc, sp_mul(*dy, sp_mul(sp_exp(sp_neg(sp_mul(x, x))), -M_2_SQRTPI)))
// clang-format on

static void add_grad(const sp_call *call, const sp_value *dy, sp_value *dx) { dx[0] = dx[1] = *dy; }

static void sub_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = *dy;
  dx[1] = sp_neg(sp_reduce_to(*dy, sp_shape_of(sp_input(call, "y"))));
}

static void mul_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = sp_mul(*dy, sp_input(call, "y"));
  dx[1] = sp_mul(*dy, sp_input(call, "x"));
}

static void div_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = sp_div(*dy, sp_input(call, "y"));
  dx[1] = sp_neg(sp_reduce_to(sp_mul(dx[0], sp_output(call)), sp_shape_of(sp_input(call, "y"))));
}

static void mod_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = *dy;
  dx[1] = sp_neg(sp_mul(*dy, sp_floor_div(sp_input(call, "x"), sp_input(call, "y"))));
}

// x^(y - 1), for the slope y * x^(y - 1). Where y is 0 and 1 / x is not finite it is 1, since x^0
// is constant. Elsewhere it stays 1 / x, which is the slope's own gradient in y.
static sp_value lowered_power(sp_value x, sp_value y) {
  sp_value has_inverse = sp_greater(sp_abs(x), x->dtype == SP_F64 ? DBL_MIN : (double)FLT_MIN);
  sp_value from_zero = sp_where(has_inverse, sp_scalar_like(y, -1), 0);
  sp_value lowered = sp_sub(y, 1);
  return sp_pow(x, sp_where(sp_equal(y, 0), from_zero, lowered));
}

// 0^y for y >= 0, and inf^y for y < 0, are constant in y, so their logarithm is left out.
static void pow_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y");
  sp_value flat_base = sp_where(sp_less(y, 0), sp_scalar_like(x, INFINITY), 0);
  dx[0] = sp_mul(*dy, sp_mul(y, lowered_power(x, y)));
  dx[1] = sp_mul(*dy, sp_mul(sp_output(call), sp_log(sp_where(sp_equal(x, flat_base), 1, x))));
}

// Both sides are scaled by the larger, so that their squares neither overflow nor vanish. At the
// origin and at infinity the gradient is 0.
static void atan2_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value rise = sp_input(call, "x"), run = sp_input(call, "y");
  sp_value larger = sp_stop_gradient(sp_maximum(sp_abs(rise), sp_abs(run)));
  sp_value is_flat = sp_or(sp_equal(larger, 0), sp_equal(larger, INFINITY));
  sp_value scale = sp_where(is_flat, 1, larger);
  sp_value a = sp_div(sp_where(is_flat, 0, rise), scale);
  sp_value b = sp_div(sp_where(is_flat, 0, run), scale);
  sp_value norm = sp_where(is_flat, 1, sp_add(sp_mul(a, a), sp_mul(b, b)));
  sp_value divisor = sp_mul(norm, scale);
  dx[0] = sp_div(sp_mul(*dy, b), divisor);
  dx[1] = sp_neg(sp_div(sp_mul(*dy, a), divisor));
}

// The side that loses gets nothing, and a tie is shared.
static void share(const sp_call *call, sp_value dy, sp_value *if_greater, sp_value *if_less) {
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y");
  sp_value part = sp_where(sp_equal(x, y), sp_mul(dy, 0.5), dy);
  *if_greater = sp_where(sp_less(x, y), 0, part);
  *if_less = sp_where(sp_less(y, x), 0, part);
}

static void maximum_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  share(call, *dy, &dx[0], &dx[1]);
}
static void minimum_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  share(call, *dy, &dx[1], &dx[0]);
}

static void where_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[1] = sp_where(sp_input(call, "condition"), *dy, 0);
  dx[2] = sp_where(sp_input(call, "condition"), 0, *dy);
}

// ---- For targets that lack one

static sp_value identity(const sp_call *call) { return sp_input(call, "x"); }

static sp_value sub_by_add(const sp_call *call) {
  sp_value y = sp_input(call, "y");
  return sp_add(sp_input(call, "x"),
                sp_mul(y, sp_is_float(y->dtype) ? sp_int_arg(-1) : sp_all_ones(y->dtype)));
}

static sp_value extreme_by_where(const sp_call *call) {
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y");
  sp_value result = sp_where(sp_is_op(call, "maximum") ? sp_less(y, x) : sp_less(x, y), x, y);
  return sp_is_float(x->dtype) ? sp_where(sp_equal(x, x), result, x) : result;
}

static sp_value abs_by_where(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  return sp_where(sp_less(0, x), x, sp_sub(0, x));
}

// 1 - erf(x) cancels as x grows, so from there on Laplace's continued fraction takes over:
//   erfc(x) = exp(-s) x / sqrt(pi) / (s + 1/2 - 1 (1/2) / (s + 5/2 - 2 (3/2) / (s + 9/2 - ...)))
// where s = x^2. It sees only an x from `start` to where the result is 0, so it stays finite.
static sp_value erfc_by_erf(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  const double start = 1.5, end = 30;
  sp_value is_far = sp_greater(x, start);
  sp_value far = sp_where(is_far, sp_where(sp_less(x, end), x, end), start), s = sp_mul(far, far);
  const int terms = x->dtype == SP_F64 ? 38 : 8;
  sp_value divisor = sp_add(s, 2 * terms + 0.5);
  for (int k = terms; k >= 1; k--)
    divisor = sp_sub(sp_add(s, 2 * k - 1.5), sp_div(k * (k - 0.5), divisor));
  sp_value ratio = sp_div(sp_mul(far, M_2_SQRTPI / 2), divisor);
  sp_value tail = sp_mul(sp_exp(sp_neg(s)), ratio);
  return sp_where(is_far, tail, sp_sub(1, sp_unary("erf", x)));
}

#define UNARY(name, kind, meaning, ...)                                            \
  {                                                                                \
#name, "x: " kind, meaning, "%x: f32[n] | " #name "(%x)",                      \
        .infer = same_type, .evaluate = evaluate, .real = real_##name, __VA_ARGS__ \
  }
#define BINARY(name, kind, type, meaning, ...)                                           \
  {                                                                                      \
#name, "x: " kind ", y: " kind, meaning,                                             \
        "%x: " type "[n, d], %y: " type "[d] | " #name "(%x, %y)", .evaluate = evaluate, \
                                                                   __VA_ARGS__           \
  }
#define ARITHMETIC(name, meaning, ...)                                            \
  BINARY(name, "number", "f32", meaning, .infer = same_type, .real = real_##name, \
         .symbolic = symbolic_##name, __VA_ARGS__)
#define COMPARISON(name, meaning)                                              \
  BINARY(name, "any", "f32", meaning, .infer = bool_type, .real = real_##name, \
         .integer = integer_##name, .symbolic = symbolic_##name)
#define BITWISE(name, meaning)                                                                  \
  BINARY(bitwise_##name, "bits", "i32", meaning, .infer = same_type, .integer = integer_##name, \
         .symbolic = symbolic_##name)

static const sp_op_spec ops[] = {
    {"stop_gradient", "x: any", "x itself, with a gradient of zero.",
     "%x: f32[n] | stop_gradient(%x)", identity, .infer = same_type, .evaluate = evaluate,
     .real = real_same, .integer = integer_same, .symbolic = symbolic_same},
    {"cast", "x: any, *, dtype: dtype",
     "x in another type. Floats truncate to integers and saturate, with NaN as 0; integers wrap.",
     "%x: f32[n] | cast(%x, dtype=i32)", .grad = cast_grad, .infer = cast_type,
     .simplify = cast_simplify, .evaluate = cast_evaluate, .symbolic = symbolic_same},
    UNARY(abs, "number", "The magnitude of x.", .rule = abs_by_where, .grad = abs_grad,
          .integer = integer_abs, .symbolic = symbolic_abs),
    UNARY(floor, "number", "x rounded down.", .integer = integer_same),
    UNARY(round, "number", "x rounded to the nearest integer, ties to even.",
          .integer = integer_same),
    UNARY(sqrt, "float", "The square root of x.", .grad = sqrt_grad),
    UNARY(exp, "float", "e to the power x.", .grad = exp_grad),
    UNARY(expm1, "float", "exp(x) - 1, accurate near 0.", .grad = expm1_grad),
    UNARY(log, "float", "The natural logarithm of x.", .grad = log_grad),
    UNARY(log1p, "float", "log(1 + x), accurate near 0.", .grad = log1p_grad),
    UNARY(sin, "float", "The sine of x.", .grad = sin_grad),
    UNARY(cos, "float", "The cosine of x.", .grad = cos_grad),
    UNARY(tanh, "float", "The hyperbolic tangent of x.", .grad = tanh_grad),
    UNARY(erf, "float", "The error function of x.", .grad = erf_grad),
    UNARY(erfc, "float", "1 - erf(x), accurate where that is near 0.", .rule = erfc_by_erf,
          .grad = erfc_grad),
    ARITHMETIC(add, "x + y.", .grad = add_grad, .simplify = add_simplify, .integer = integer_add),
    ARITHMETIC(sub, "x - y.", .rule = sub_by_add, .grad = sub_grad, .simplify = sub_simplify,
               .integer = integer_sub),
    ARITHMETIC(mul, "x * y.", .grad = mul_grad, .simplify = mul_simplify, .integer = integer_mul),
    ARITHMETIC(floor_div, "x / y rounded down. Integers give 0 where y is 0.",
               .integer = integer_floor_div),
    ARITHMETIC(mod, "The remainder of floor_div, with the sign of y. Integers give 0 where y is 0.",
               .grad = mod_grad, .integer = integer_mod),
    ARITHMETIC(maximum, "The larger of x and y, or NaN if either is. A tie halves the gradient.",
               .rule = extreme_by_where, .grad = maximum_grad, .integer = sp_greatest),
    ARITHMETIC(minimum, "The smaller of x and y, or NaN if either is. A tie halves the gradient.",
               .rule = extreme_by_where, .grad = minimum_grad, .integer = sp_least),
    BINARY(div, "float", "f32", "x / y.", .grad = div_grad, .infer = same_type,
           .simplify = div_simplify, .real = real_div),
    BINARY(pow, "number", "f32", "x to the power y. For integers, a negative power truncates.",
           .grad = pow_grad, .infer = same_type, .simplify = pow_simplify, .real = pow,
           .integer = integer_pow),
    BINARY(atan2, "float", "f32", "The angle whose tangent is x / y, in the right quadrant.",
           .grad = atan2_grad, .infer = same_type, .real = atan2),
    COMPARISON(equal, "x == y."),
    COMPARISON(less, "x < y."),
    BITWISE(and, "x & y."),
    BITWISE(or, "The bits that are set in x or in y."),
    BITWISE(xor, "x ^ y."),
    {"where", "condition: bool, x: any, y: any", "x where the condition is true, and y elsewhere.",
     "%c: bool[n, 1], %x: f32[n, d] | where(%c, %x, 0)", .grad = where_grad, .infer = same_type,
     .simplify = where_simplify, .evaluate = where_evaluate, .symbolic = symbolic_where},
};
SP_OP_FAMILY(elementwise, ops);
