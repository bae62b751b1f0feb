// The same bits as another type. The primitive goes between f32 and i32, or f64 and i64; every
// other pair is written with those.
#include <string.h>

#include "prim/ops/formulas.h"

static sp_dtype target_of(const sp_call *call) { return sp_attr(call, "dtype")->as.dtype; }
static sp_dtype integer_for(sp_dtype real) { return real == SP_F64 ? SP_I64 : SP_I32; }

static sp_value bitcast(sp_value x, sp_dtype dtype) {
  return SP_OP(x->function, "bitcast", SP_ARG(x), SP_ATTR("dtype", sp_dtype_arg(dtype)));
}

// ---- 16-bit floats, by way of f32. A bf16 is its top half. An f16 has 13 fewer digits, and an
// exponent whose bias is less by 112; below 2^-14 it is a multiple of 2^-24.

enum { HALF = 1 << 16, F16_SHIFT = 1 << 13, F16_BIAS = 112 << 10, F16_INFINITY = 0x7c00 };

static sp_value narrow_bits(sp_value x) {
  sp_value wide = sp_cast(x, SP_F32), bits = bitcast(wide, SP_I32), top = sp_floor_div(bits, HALF);
  if (x->dtype == SP_BF16) return top;
  sp_value size = sp_abs(wide), rest = sp_floor_div(sp_and(bits, INT32_MAX), F16_SHIFT);
  rest = sp_sub(rest, F16_BIAS);
  rest = sp_where(sp_less(rest, F16_INFINITY), rest, sp_sub(rest, F16_BIAS));
  rest = sp_where(sp_less(size, 0x1p-14), sp_cast(sp_mul(size, 0x1p24), SP_I32), rest);
  return sp_or(sp_and(top, 0x8000), rest);
}

static sp_value narrow_float(sp_value bits, sp_dtype dtype) {
  sp_value top = sp_mul(bits, HALF);
  if (dtype == SP_BF16) return sp_cast(bitcast(top, SP_F32), dtype);
  sp_value rest = sp_and(bits, 0x7fff), normal = sp_add(rest, F16_BIAS);
  normal =
      sp_mul(sp_where(sp_less(rest, F16_INFINITY), normal, sp_add(normal, F16_BIAS)), F16_SHIFT);
  sp_value tiny = bitcast(sp_mul(sp_cast(rest, SP_F32), 0x1p-24), SP_I32);
  rest = sp_where(sp_less(rest, 1 << 10), tiny, normal);
  return sp_cast(bitcast(sp_or(sp_and(top, INT32_MIN), rest), SP_F32), dtype);
}

// ---- The primitive

static sp_value bitcast_normalize(sp_call *call) {
  sp_value x = sp_input(call, "x");
  const sp_dtype from = x->dtype, to = target_of(call);
  if (sp_dtypes[from].bits != sp_dtypes[to].bits)
    sp_reject(call, "%s has %d bits, but %s has %d", sp_dtypes[from].name, sp_dtypes[from].bits,
              sp_dtypes[to].name, sp_dtypes[to].bits);
  if (from == to) return sp_stop_gradient(x);
  if (!sp_is_float(from) && !sp_is_float(to)) return sp_cast(x, to);
  if (sp_dtypes[from].bits == 16) {
    sp_value bits = sp_is_float(from) ? narrow_bits(x) : sp_cast(x, SP_I32);
    return sp_is_float(to) ? narrow_float(bits, to) : sp_cast(bits, to);
  }
  if (sp_is_unsigned(from)) return bitcast(sp_cast(x, integer_for(to)), to);
  return sp_is_unsigned(to) ? sp_cast(bitcast(x, integer_for(from)), to) : NULL;
}

static sp_type bitcast_infer(const sp_call *call) {
  return (sp_type){target_of(call), sp_shape_of(sp_input(call, "x"))};
}

static void bitcast_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  const size_t bytes = sp_bytes_of(out->dtype, sp_element_count(out));
  if (bytes) memcpy(out->data, in->data, bytes);
}

// ---- For targets that lack it. Arithmetic cannot tell one NaN from another.

// A normal number is (1 + fraction / unit) * 2^(exponent - bias).
typedef struct {
  int64_t unit, bias, sign;
} float_format;

static float_format format_of(sp_dtype real) {
  if (real == SP_F64) return (float_format){INT64_C(1) << 52, 1023, INT64_MIN};
  return (float_format){1 << 23, 127, INT32_MIN};
}

static sp_value float_from_fields(sp_value bits, sp_dtype dtype) {
  const float_format format = format_of(dtype);
  const int64_t top = 2 * format.bias + 1;
  sp_value exponent = sp_and(sp_floor_div(bits, format.unit), top);
  sp_value fraction = sp_and(bits, format.unit - 1), is_tiny = sp_equal(exponent, 0);
  sp_value digits = sp_cast(sp_where(is_tiny, fraction, sp_add(fraction, format.unit)), dtype);
  sp_value power = sp_pow(2, sp_cast(sp_sub(sp_where(is_tiny, 1, exponent), format.bias), dtype));
  sp_value size = sp_mul(sp_div(digits, format.unit), power);
  sp_value is_top = sp_equal(exponent, top);
  size = sp_where(sp_and(is_top, sp_greater(fraction, 0)), NAN, size);
  return sp_mul(size, sp_where(sp_less(bits, 0), sp_scalar_like(size, -1), 1));
}

// The rounded logarithm is the exponent or one more. The leading digit of a normal number carries
// into the exponent's field.
static sp_value fields_of_float(sp_value x) {
  const float_format format = format_of(x->dtype);
  const sp_dtype integer = integer_for(x->dtype);
  const int64_t infinity = (2 * format.bias + 1) * format.unit;
  sp_value size = sp_abs(x), power = sp_unary("round", sp_mul(sp_log(size), M_LOG2E));
  power = sp_clamp(power, sp_scalar_like(x, 1 - format.bias), NULL);
  power = sp_where(sp_less(power, format.bias), power, format.bias);
  sp_value is_over = sp_less(size, sp_pow(2, power));
  is_over = sp_and(is_over, sp_greater(power, 1 - format.bias));
  power = sp_sub(power, sp_cast(is_over, x->dtype));
  sp_value digits = sp_cast(sp_mul(sp_div(size, sp_pow(2, power)), format.unit), integer);
  sp_value bits =
      sp_add(sp_mul(sp_add(sp_cast(power, integer), format.bias - 1), format.unit), digits);
  bits = sp_where(sp_equal(size, INFINITY), infinity, bits);
  bits = sp_where(sp_is_nan(x), infinity + format.unit / 2, bits);
  sp_value is_negative = sp_less(sp_add(x, sp_div(1, x)), 0);  // The reciprocal tells -0 from 0.
  return sp_where(is_negative, sp_or(bits, format.sign), bits);
}

static sp_value bitcast_by_arithmetic(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  return sp_is_float(x->dtype) ? fields_of_float(x) : float_from_fields(x, target_of(call));
}

static const sp_op_spec ops[] = {
    {"bitcast", "x: any, *, dtype: dtype",
     "The bits of x as another type of the same width, with a gradient of zero.",
     "%x: f32[n] | bitcast(%x, dtype=i32)", bitcast_by_arithmetic, .normalize = bitcast_normalize,
     .infer = bitcast_infer, .evaluate = bitcast_evaluate},
};
SP_OP_FAMILY(bitcast, ops);
