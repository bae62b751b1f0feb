// Random tensors. Element i is output i of the SplitMix64 generator (Steele, Lea and Flood), which
// is a function of the seed and i alone: no back end, thread count or order can change it.
#include "prim/ops/formulas.h"

#define GOLDEN_STEP ((int64_t)0x9e3779b97f4a7c15)
#define FIRST_MIXER ((int64_t)0xbf58476d1ce4e5b9)
#define SECOND_MIXER ((int64_t)0x94d049bb133111eb)

enum { F32_DIGITS = 24, F64_DIGITS = 53 };

// A logical shift: floor_div shifts the sign in, and the mask takes it out again.
static sp_value top_bits(sp_value x, int count) {
  return sp_and(sp_floor_div(x, INT64_C(1) << (64 - count)), (INT64_C(1) << count) - 1);
}

static sp_value xor_shift(sp_value x, int shift) { return sp_xor(x, top_bits(x, 64 - shift)); }

static sp_value mixed(sp_value x) {
  x = sp_mul(xor_shift(x, 30), FIRST_MIXER);
  x = sp_mul(xor_shift(x, 27), SECOND_MIXER);
  return xor_shift(x, 31);
}

// The seed is mixed too, so that no simple relation between two seeds makes their streams overlap.
static sp_value random_bits(const sp_call *call, sp_shape shape, int count) {
  sp_function *f = call->function;
  sp_value seed = sp_input(call, "seed");
  sp_check(f, sp_dim_eq(sp_numel(seed), 1), "the seed must be one integer");
  sp_value state = mixed(sp_cast(sp_reshape(seed, (sp_shape){0}), SP_I64));
  sp_value counter = sp_iota(f, sp_dim_product(&f->shapes, shape.dims, shape.rank), 0, 1);
  sp_value steps = sp_mul(sp_reshape(counter, shape), GOLDEN_STEP);
  return top_bits(mixed(sp_add(steps, sp_add(state, GOLDEN_STEP))), count);
}

static bool fits(double x, sp_dtype dtype) {
  return isfinite(sp_convert((sp_number){x}, SP_F64, dtype).real);
}

static sp_value uniform(const sp_call *call) {
  sp_dtype dtype = sp_attr(call, "dtype")->as.dtype, compute = sp_dtypes[dtype].compute;
  double low = sp_real_attr(call, "low"), high = sp_real_attr(call, "high");
  if (!sp_is_float(dtype)) sp_reject(call, "'dtype' must be a floating-point type");
  if (!fits(low, dtype) || !fits(high, dtype) || !fits(high - low, compute) || low > high)
    sp_reject(call, "'low' and 'high' must be in order, and span a finite range of the type");
  sp_shape shape = sp_shape_attr(call, "shape");
  for (int axis = 0; axis < shape.rank; axis++) sp_require_size(call->function, shape.dims[axis]);
  int digits = dtype == SP_F64 ? F64_DIGITS : F32_DIGITS;
  sp_value unit = sp_mul(sp_cast(random_bits(call, shape, digits), compute), ldexp(1, -digits));
  sp_value y = sp_cast(sp_add(sp_mul(unit, high - low), low), dtype);
  return sp_where(sp_less(y, high), y, low);  // Rounding may reach the open end.
}

static sp_value dropout(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  double rate = sp_real_attr(call, "rate");
  if (!(rate >= 0 && rate <= 1)) sp_reject(call, "'rate' must be from 0 to 1");
  sp_value draws = random_bits(call, sp_shape_of(x), F64_DIGITS);
  if (rate == 0) return x;
  sp_value is_dropped = sp_less(draws, (int64_t)ceil(ldexp(rate, F64_DIGITS)));
  return sp_where(is_dropped, 0, sp_mul(x, rate == 1 ? 1 : 1 / (1 - rate)));
}

static const sp_op_spec ops[] = {
    {"uniform", "seed: index, *, shape: sizes, low: real = 0, high: real = 1, dtype: dtype = f32",
     "Random numbers from low up to, but not including, high. Each depends only on the seed and "
     "on its place in row-major order.",
     "%x: f32[n], %seed: i64[] | uniform(%seed, shape=[n, 3])", uniform},
    {"dropout", "x: float, seed: index, *, rate: real",
     "0 where uniform(seed, dtype=f64) is below the rate, and x / (1 - rate) elsewhere.",
     "%x: f32[n, d], %seed: i64[] | dropout(%x, %seed, rate=0.25)", dropout},
};
SP_OP_FAMILY(random, ops);
