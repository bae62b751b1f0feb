// C's operators that the primitives lack.
#include "prim/ops/formulas.h"

// A float's remainder is exact if the divisor has its sign. Negating an integer could wrap.
static sp_value fmod_rule(const sp_call *call) {
  sp_value x = sp_input(call, "x"), y = sp_input(call, "y"), is_negative = sp_less(x, 0);
  if (sp_is_float(x->dtype)) {
    sp_value size = sp_abs(y);
    return sp_mod(x, sp_where(is_negative, sp_neg(size), size));
  }
  sp_value rest = sp_mod(x, y), signs_differ = sp_xor(is_negative, sp_less(y, 0));
  return sp_where(sp_and(signs_differ, sp_cast(rest, SP_BOOL)), sp_sub(rest, y), rest);
}

// Whether the count of places is from 0 to `limit` - 1.
static sp_value is_below(const sp_call *call, int limit) {
  sp_value places = sp_input(call, "places");
  if (sp_is_float(call->dtype)) sp_reject(call, "only integers can be shifted");
  sp_value is_small = sp_less(places, limit);
  return sp_and(is_small, sp_not(sp_less(places, 0)));
}

static sp_value shift_left(const sp_call *call) {
  sp_value keeps_a_bit = is_below(call, sp_dtypes[call->dtype].bits);
  sp_value factor = sp_pow(2, sp_where(keeps_a_bit, sp_input(call, "places"), 0));
  return sp_where(keeps_a_bit, sp_mul(sp_input(call, "x"), factor), 0);
}

static sp_value shift_right(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_value keeps_a_bit = is_below(call, sp_dtypes[x->dtype].bits - sp_is_signed(x->dtype));
  sp_value shifted = sp_floor_div(x, sp_pow(2, sp_where(keeps_a_bit, sp_input(call, "places"), 0)));
  return sp_where(keeps_a_bit, shifted, sp_sub(0, sp_cast(sp_less(x, 0), x->dtype)));
}

static const sp_op_spec ops[] = {
    {"fmod", "x: number, y: number",
     "The remainder of x / y rounded toward 0, with the sign of x. Integers give 0 where y is 0.",
     "%x: i32[n], %y: i32[n] | fmod(%x, %y)", fmod_rule},
    {"shift_left", "x: number, places: number",
     "x << places, for integers. A negative count, like a large one, gives 0.",
     "%x: i32[n], %y: i32[n] | shift_left(%x, %y)", shift_left},
    {"shift_right", "x: number, places: number",
     "x >> places, for integers. A negative count, like a large one, leaves only the sign.",
     "%x: i32[n], %y: i32[n] | shift_right(%x, %y)", shift_right},
};
SP_OP_FAMILY(bits, ops);
