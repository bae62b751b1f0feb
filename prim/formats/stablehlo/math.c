// Elementwise formulas. Where StableHLO leaves a case open, they spell out symprim's answer.
#include "prim/formats/stablehlo/writer.h"

sp_hlo sp_hlo_like(sp_hlo like, sp_arg scalar) {
  return sp_hlo_full(like->writer, sp_hlo_type(like), scalar);
}
sp_hlo sp_hlo_real(sp_hlo like, double number) { return sp_hlo_like(like, sp_real_arg(number)); }
sp_hlo sp_hlo_integer(sp_hlo like, int64_t number) { return sp_hlo_like(like, sp_int_arg(number)); }

sp_hlo sp_hlo_binary(const char *name, sp_hlo x, sp_hlo y) {
  return SP_HLO(sp_hlo_type(x), sp_format(x->writer->arena, "stablehlo.%s $", name), x, y);
}

sp_hlo sp_hlo_compare(const char *direction, sp_hlo x, sp_hlo y) {
  sp_type type = {SP_BOOL, x->shape};
  return SP_HLO(type, sp_format(x->writer->arena, "stablehlo.compare %s, $", direction), x, y);
}

sp_hlo sp_hlo_select(sp_hlo condition, sp_hlo x, sp_hlo y) {
  return SP_HLO(sp_hlo_type(x), "stablehlo.select $", condition, x, y);
}

sp_hlo sp_hlo_convert(sp_hlo x, sp_dtype dtype) {
  return x->dtype == dtype ? x : SP_HLO(((sp_type){dtype, x->shape}), "stablehlo.convert $", x);
}

sp_hlo sp_hlo_widen(sp_hlo x) {
  return sp_hlo_convert(x, x->dtype == SP_BOOL ? SP_I8 : sp_dtypes[x->dtype].compute);
}

sp_hlo sp_hlo_less(sp_hlo x, sp_hlo y) {
  if (x->dtype == SP_BOOL) return sp_hlo_less(sp_hlo_widen(x), sp_hlo_widen(y));
  return sp_hlo_compare("LT", x, y);
}

static sp_hlo equals(sp_hlo x, int64_t number) { return SP_HLO_COMPARE("EQ", x, number); }
static sp_hlo is_negative(sp_hlo x) { return SP_HLO_COMPARE("LT", x, 0); }

// ---- Types

// A float that the integer type cannot hold has no defined conversion, so it never reaches one.
static sp_hlo saturated(sp_hlo x, sp_dtype dtype) {
  const sp_dtype_info *range = &sp_dtypes[dtype];
  double end = dtype == SP_U64 ? 0x1p64 : (double)range->greatest + 1;
  sp_hlo too_high = SP_HLO_COMPARE("GE", x, end), too_low = SP_HLO_COMPARE("LT", x, range->least);
  sp_hlo is_inside =
      sp_hlo_binary("and", SP_HLO_COMPARE("LT", x, end), SP_HLO_COMPARE("GE", x, range->least));
  sp_hlo y = sp_hlo_convert(sp_hlo_select(is_inside, x, sp_hlo_integer(x, 0)), range->compute);
  sp_arg greatest = dtype == SP_U64 ? sp_all_ones(dtype) : sp_int_arg(range->greatest);
  y = SP_HLO_REPLACE(y, too_high, greatest);
  return SP_HLO_REPLACE(y, too_low, range->least);
}

static sp_hlo wrapped_to_4_bits(sp_hlo x, sp_dtype dtype) {
  sp_hlo bytes = sp_hlo_convert(x, sp_dtypes[dtype].compute), low = SP_HLO_BINARY("and", bytes, 15);
  if (sp_is_unsigned(dtype)) return low;
  sp_hlo biased = SP_HLO_BINARY("xor", low, 8);
  return SP_HLO_BINARY("subtract", biased, 8);
}

// The result is bytes for a 4-bit type.
sp_hlo sp_hlo_cast(sp_hlo x, sp_dtype dtype) {
  if (x->dtype == dtype) return x;
  if (dtype == SP_BOOL) return SP_HLO_COMPARE("NE", x, 0);
  if (sp_is_float(dtype)) return sp_hlo_convert(sp_hlo_convert(x, sp_dtypes[dtype].compute), dtype);
  if (sp_is_float(x->dtype)) return saturated(sp_hlo_widen(x), dtype);
  return sp_is_packed(dtype) ? wrapped_to_4_bits(x, dtype) : sp_hlo_convert(x, dtype);
}

// ---- Division. StableHLO truncates, and an integer divisor of 0 or -1 may trap. The formulas for
// integers use only ops that shape refinement folds, since dims use them too.

static sp_hlo may_trap(sp_hlo y) {
  return sp_is_signed(y->dtype) ? sp_hlo_binary("or", equals(y, 0), equals(y, -1)) : equals(y, 0);
}

static sp_hlo safe_divisor(sp_hlo y) {
  return sp_is_float(y->dtype) ? y : SP_HLO_REPLACE(y, may_trap(y), 1);
}

// Whether the truncated quotient is one more than the floor.
static sp_hlo overshoots(sp_hlo remainder, sp_hlo y) {
  sp_hlo is_above = SP_HLO_COMPARE("GT", remainder, 0), is_below = is_negative(remainder);
  return sp_hlo_select(is_negative(y), is_above, is_below);
}

sp_hlo sp_hlo_mod(sp_hlo x, sp_hlo y) {
  y = safe_divisor(sp_hlo_widen(y));
  sp_hlo remainder = sp_hlo_binary("remainder", sp_hlo_widen(x), y);
  if (sp_is_unsigned(x->dtype)) return remainder;
  sp_hlo moved = sp_hlo_binary("add", remainder, y);
  sp_hlo result = sp_hlo_select(overshoots(remainder, y), moved, remainder);
  if (!sp_is_float(x->dtype)) return result;
  sp_hlo zero = sp_hlo_real(y, 0), signed_zero = SP_HLO_REPLACE(zero, is_negative(y), -0.0);
  return sp_hlo_select(equals(remainder, 0), signed_zero, result);
}

static sp_hlo floored(sp_hlo truncated, sp_hlo remainder, sp_hlo y) {
  if (sp_is_unsigned(y->dtype)) return truncated;
  sp_hlo lower = SP_HLO_BINARY("subtract", truncated, 1);
  return sp_hlo_select(overshoots(remainder, y), lower, truncated);
}

// As Python does it, from the remainder. A zero has the sign of x / y.
static sp_hlo real_floor_div(sp_hlo x, sp_hlo y) {
  sp_hlo remainder = sp_hlo_binary("remainder", x, y), ratio = sp_hlo_binary("divide", x, y);
  sp_hlo near = sp_hlo_binary("divide", sp_hlo_binary("subtract", x, remainder), y);
  sp_hlo whole =
      floored(SP_HLO(sp_hlo_type(x), "stablehlo.round_nearest_even $", near), remainder, y);
  sp_hlo zero = SP_HLO_BINARY("multiply", ratio, 0);
  whole = sp_hlo_select(equals(whole, 0), zero, whole);
  return sp_hlo_select(equals(y, 0), ratio, whole);
}

sp_hlo sp_hlo_floor_div(sp_hlo x, sp_hlo y) {
  if (sp_is_float(x->dtype)) return real_floor_div(sp_hlo_widen(x), sp_hlo_widen(y));
  sp_hlo divisor = safe_divisor(y), remainder = sp_hlo_binary("remainder", x, divisor);
  sp_hlo quotient = floored(sp_hlo_binary("divide", x, divisor), remainder, divisor);
  sp_hlo product = sp_hlo_binary("multiply", x, y);  // The answer for 0 and for -1.
  return sp_hlo_select(may_trap(y), product, quotient);
}

// ---- Powers

// By squaring, since XLA's integer power reads only the low six bits of the exponent.
static sp_hlo wrapping_power(sp_hlo x, sp_hlo y) {
  sp_hlo bits = sp_hlo_scalar(x->writer, SP_I64, sp_int_arg(sp_dtypes[y->dtype].bits));
  sp_hlo_loop loop = sp_hlo_begin_loop(bits, SP_HLOS(sp_hlo_integer(x, 1), x, y));
  sp_hlo power = loop.carries.items[0], square = loop.carries.items[1],
         rest = loop.carries.items[2];
  sp_hlo is_even = equals(SP_HLO_BINARY("and", rest, 1), 0);
  power = sp_hlo_select(is_even, power, sp_hlo_binary("multiply", power, square));
  square = sp_hlo_binary("multiply", square, square);
  rest = SP_HLO_BINARY("shift_right_logical", rest, 1);
  return sp_hlo_end_loop(&loop, SP_HLOS(power, square, rest)).items[0];
}

sp_hlo sp_hlo_pow(sp_hlo x, sp_hlo y) {
  if (sp_is_float(x->dtype)) return sp_hlo_binary("power", x, y);
  sp_hlo power = wrapping_power(x, y);
  if (sp_is_unsigned(x->dtype)) return power;
  sp_hlo magnitude = SP_HLO(sp_hlo_type(x), "stablehlo.abs $", x);
  sp_hlo is_not_unit = SP_HLO_COMPARE("NE", magnitude, 1);
  sp_hlo vanishes = sp_hlo_binary("and", is_negative(y), is_not_unit);
  return SP_HLO_REPLACE(power, vanishes, 0);
}
