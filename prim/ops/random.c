// Random tensors. Element i is output i of the SplitMix64 generator (Steele, Lea and Flood), which
// is a function of the seed and i alone: no back end, thread count or order can change it.
#include "prim/ops/formulas.h"

#define GOLDEN_STEP ((int64_t)0x9e3779b97f4a7c15)
#define FIRST_MIXER ((int64_t)0xbf58476d1ce4e5b9)
#define SECOND_MIXER ((int64_t)0x94d049bb133111eb)

enum { F32_DIGITS = 24, I32_DIGITS = 31, F64_DIGITS = 53 };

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

static sp_value positions(sp_function *f, sp_shape shape) {
  for (int axis = 0; axis < shape.rank; axis++) sp_require_size(f, shape.dims[axis]);
  return sp_reshape(sp_iota(f, sp_dim_product(&f->shapes, shape.dims, shape.rank), 0, 1), shape);
}

// The top `count` bits of the generator's outputs at these positions. The seed is mixed too, so
// that no simple relation between two seeds makes their streams overlap.
static sp_value random_bits(const sp_call *call, sp_value at, int count) {
  sp_value seed = sp_input(call, "seed");
  sp_check(call->function, sp_dim_eq(sp_numel(seed), 1), "the seed must be one integer");
  sp_value state = mixed(sp_cast(sp_reshape(seed, (sp_shape){0}), SP_I64));
  sp_value steps = sp_mul(at, GOLDEN_STEP);
  sp_value bits = top_bits(mixed(sp_add(steps, sp_add(state, GOLDEN_STEP))), count);
  return count <= I32_DIGITS ? sp_cast(bits, SP_I32) : bits;  // Most CPUs convert i32 faster.
}

// From 0 up to, but not including, 1. `dtype` is f32 or f64.
static sp_value unit_draws(const sp_call *call, sp_value at, sp_dtype dtype) {
  int digits = dtype == SP_F64 ? F64_DIGITS : F32_DIGITS;
  return sp_mul(sp_cast(random_bits(call, at, digits), dtype), ldexp(1, -digits));
}

static bool fits(double x, sp_dtype dtype) {
  return isfinite(sp_convert((sp_number){x}, SP_F64, dtype).real);
}

static sp_dtype float_type(const sp_call *call) {
  sp_dtype dtype = sp_attr(call, "dtype")->as.dtype;
  if (!sp_is_float(dtype)) sp_reject(call, "'dtype' must be a floating-point type");
  return dtype;
}

static sp_value uniform(const sp_call *call) {
  sp_dtype dtype = float_type(call), compute = sp_dtypes[dtype].compute;
  double low = sp_real_attr(call, "low"), high = sp_real_attr(call, "high");
  if (!fits(low, dtype) || !fits(high, dtype) || !fits(high - low, compute) || low > high)
    sp_reject(call, "'low' and 'high' must be in order, and span a finite range of the type");
  sp_value at = positions(call->function, sp_shape_attr(call, "shape"));
  sp_value y = sp_cast(sp_add(sp_mul(unit_draws(call, at, compute), high - low), low), dtype);
  return sp_where(sp_less(y, high), y, low);  // Rounding may reach the open end.
}

// Box and Muller: sqrt(-2 log(u)) cos(2 pi v), from outputs 2 i and 2 i + 1. The tails come from
// small u, where a float has room for more digits; u is never 0.
static sp_value normal(const sp_call *call) {
  sp_dtype dtype = float_type(call), compute = sp_dtypes[dtype].compute;
  double mean = sp_real_attr(call, "mean"), deviation = sp_real_attr(call, "std");
  if (!fits(mean, dtype) || !fits(deviation, dtype) || deviation < 0)
    sp_reject(call, "'mean' and 'std' must be finite, and 'std' not negative");
  sp_value even = sp_mul(positions(call->function, sp_shape_attr(call, "shape")), 2);
  int digits = compute == SP_F64 ? F64_DIGITS : I32_DIGITS;
  sp_value u =
      sp_mul(sp_add(sp_cast(random_bits(call, even, digits), compute), 0.5), ldexp(1, -digits));
  sp_value radius = sp_sqrt(sp_mul(sp_log(u), -2));
  sp_value angle = sp_mul(unit_draws(call, sp_add(even, 1), compute), 2 * M_PI);
  sp_value standard = sp_mul(radius, sp_unary("cos", angle));
  return sp_cast(sp_add(sp_mul(standard, deviation), mean), dtype);
}

static sp_value bernoulli(const sp_call *call) {
  sp_value p = sp_input(call, "p"), at = positions(call->function, sp_shape_of(p));
  return sp_cast(sp_less(unit_draws(call, at, p->dtype), p), p->dtype);
}

// A draw below the sum of the weights falls in the class after those whose running sum it reaches.
// The sums are in f64, so that a rare class late in a long row keeps its share.
static sp_value categorical(const sp_call *call) {
  sp_function *f = call->function;
  sp_require_rank(call, "logits", 1, SP_MAX_RANK - 1);
  sp_value logits = sp_input(call, "logits");
  int last = logits->rank - 1;
  sp_check(f, sp_dim_ge(sp_size(logits, last), 1), "there must be a class");
  sp_value peak = sp_peak(logits, SP_AXIS(last));
  sp_value weights = sp_where(sp_equal(logits, peak), 1, sp_exp(sp_sub(logits, peak)));
  sp_value sums = SP_OP(f, "cumsum", SP_ARG(sp_cast(weights, SP_F64)), SP_ATTR("axis", last));
  sp_value at = positions(f, sp_with_dim(sp_shape_of(logits), last, sp_size_attr(call, "samples")));
  sp_value total = sp_slice(sums, last, sp_size_of(f, -1), NULL);
  sp_value draws = sp_unsqueeze(sp_mul(unit_draws(call, at, SP_F64), total), last + 1);
  sp_value is_beyond = sp_less(draws, sp_unsqueeze(sums, last));
  return SP_OP(f, "reduce_argmax", SP_ARG(sp_cast(is_beyond, SP_I32)), SP_ATTR("axis", last + 1));
}

static sp_value dropout(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  double rate = sp_real_attr(call, "rate");
  if (!(rate >= 0 && rate <= 1)) sp_reject(call, "'rate' must be from 0 to 1");
  sp_value draws = random_bits(call, positions(call->function, sp_shape_of(x)), F64_DIGITS);
  if (rate == 0) return x;
  sp_value is_dropped = sp_less(draws, (int64_t)ceil(ldexp(rate, F64_DIGITS)));
  return sp_where(is_dropped, 0, sp_mul(x, rate == 1 ? 1 : 1 / (1 - rate)));
}

static const sp_op_spec ops[] = {
    {"uniform", "seed: index, *, shape: sizes, low: real = 0, high: real = 1, dtype: dtype = f32",
     "Random numbers from low up to, but not including, high. Each depends only on the seed and "
     "on its place in row-major order.",
     "%x: f32[n], %seed: i64[] | uniform(%seed, shape=[n, 3])", uniform},
    {"normal", "seed: index, *, shape: sizes, mean: real = 0, std: real = 1, dtype: dtype = f32",
     "Random numbers from a normal distribution. Each depends only on the seed and on its place.",
     "%x: f32[n], %seed: i64[] | normal(%seed, shape=[n, 3])", normal},
    {"bernoulli", "p: float, seed: index", "1 where uniform(seed) is below p, and 0 elsewhere.",
     "%p: f32[n, d], %seed: i64[] | bernoulli(%p, %seed)", bernoulli},
    {"categorical", "logits: float, seed: index, *, samples: size = 1",
     "Random indices on the last axis, drawn with replacement by the shares softmax(logits). The "
     "samples replace that axis.",
     "%x: f32[n, c + 1], %seed: i64[] | categorical(%x, %seed, samples=3)", categorical},
    {"dropout", "x: float, seed: index, *, rate: real",
     "0 where uniform(seed, dtype=f64) is below the rate, and x / (1 - rate) elsewhere.",
     "%x: f32[n, d], %seed: i64[] | dropout(%x, %seed, rate=0.25)", dropout},
};
SP_OP_FAMILY(random, ops);
