// Softmax, and the attention built on it.
#include "prim/ops/formulas.h"

static sp_axes axis_of(const sp_call *call) {
  return sp_axes_attr(call, "axis", sp_input(call, "x")->rank);
}

static sp_value along(const char *op, sp_value x, int64_t axis) {
  return SP_OP(x->function, op, SP_ARG(x), SP_ATTR("axis", axis));
}

static sp_value softmax(const sp_call *call) {
  sp_value x = sp_input(call, "x"), powers = sp_exp(sp_sub(x, sp_peak(x, axis_of(call))));
  return sp_mul(powers, sp_div(1, sp_sum(powers, axis_of(call), true)));
}

// A row of -inf is shifted by 0 and divided by 1, so the special case costs nothing per element.
static sp_value safe_softmax(const sp_call *call) {
  sp_value x = sp_input(call, "x"), peak = sp_peak(x, axis_of(call));
  sp_value is_masked = sp_equal(peak, -INFINITY);
  sp_value powers = sp_exp(sp_sub(x, sp_where(is_masked, 0, peak)));
  return sp_mul(powers, sp_div(1, sp_where(is_masked, 1, sp_sum(powers, axis_of(call), true))));
}

static sp_value through_shares(const sp_call *call, sp_value shares, sp_value dy) {
  return sp_mul(shares, sp_sub(dy, sp_sum(sp_mul(shares, dy), axis_of(call), true)));
}

// A hidden row's shares are NaN. A program that replaces them, as exported attention does, sends
// back a gradient of 0, which must stay 0.
static sp_value without_unused_nan(sp_value shares, sp_value dy) {
  return sp_where(sp_equal(dy, 0), sp_where(sp_equal(shares, shares), shares, 0), shares);
}

static void softmax_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = through_shares(call, without_unused_nan(sp_output(call), *dy), *dy);
}

static void safe_softmax_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = through_shares(call, sp_output(call), *dy);
}

static sp_value log_softmax(const sp_call *call) {
  sp_value x = sp_input(call, "x"), peak = sp_peak(x, axis_of(call));
  return sp_sub(sp_sub(x, peak), sp_log_total(x, peak, axis_of(call)));
}

static void log_softmax_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value shares = along("softmax", sp_input(call, "x"), sp_int_attr(call, "axis"));
  dx[0] = sp_sub(*dy, sp_mul(without_unused_nan(shares, *dy), sp_sum(*dy, axis_of(call), true)));
}

static sp_shape with_heads_and_rows(sp_value x, sp_dim heads, sp_dim rows) {
  return sp_with_dim(sp_with_dim(sp_shape_of(x), x->rank - 3, heads), x->rank - 2, rows);
}

// The heads of x that share one of `shared` are stacked as rows of one matrix, so nothing repeats.
static sp_value grouped_matmul(sp_value x, sp_value shared) {
  if (x->rank < 3 || shared->rank < 3 || sp_same_dim(sp_size(x, -3), sp_size(shared, -3)))
    return sp_matmul(x, shared);
  sp_dim heads = sp_size(x, -3), groups = sp_size(shared, -3), rows = sp_size(x, -2);
  sp_dim per_group = sp_dim_div(heads, sp_dim_max(groups, 1));
  sp_check(x->function, sp_dim_eq(sp_dim_mul(per_group, groups), heads),
           "the heads of k and v must divide those of q");
  sp_value stacked = sp_reshape(x, with_heads_and_rows(x, groups, sp_dim_mul(per_group, rows)));
  sp_value product = sp_matmul(stacked, shared);
  return sp_reshape(product, with_heads_and_rows(product, heads, rows));
}

static sp_value scale_of(const sp_call *call) {
  sp_value q = sp_input(call, "q");
  if (sp_has(call, "scale") && sp_real_attr(call, "scale") != 0)
    return sp_scalar_like(q, sp_real_attr(call, "scale"));
  return sp_div(1, sp_sqrt(sp_scalar_like(q, sp_dim_max(sp_size(q, -1), 1))));
}

static sp_value masked(const sp_call *call, sp_value scores, sp_value mask) {
  if (mask->dtype == SP_BOOL) return sp_where(mask, scores, -INFINITY);
  if (mask->dtype != scores->dtype)
    sp_reject(call, "the mask must be bool or of q's type, not %s", sp_dtypes[mask->dtype].name);
  return sp_add(scores, mask);
}

static sp_value without_future(sp_value scores, sp_dim offset) {
  sp_function *f = scores->function;
  sp_dim keys = sp_size(scores, -1);
  sp_value last_seen = sp_add(sp_iota(f, sp_size(scores, -2), 0, 2), sp_dim_min(offset, keys));
  return sp_where(sp_less(last_seen, sp_iota(f, keys, 1, 2)), -INFINITY, scores);
}

static sp_value attention(const sp_call *call) {
  sp_value q = sp_input(call, "q"), k = sp_input(call, "k"), v = sp_input(call, "v");
  sp_require_rank(call, "q", 2, SP_MAX_RANK);
  sp_require_rank(call, "k", 2, SP_MAX_RANK);
  sp_require_rank(call, "v", 2, SP_MAX_RANK);
  sp_check(call->function, sp_dim_eq(sp_size(q, -1), sp_size(k, -1)),
           "q and k must have the same features");
  sp_check(call->function, sp_dim_eq(sp_size(k, -2), sp_size(v, -2)),
           "k and v must have the same length");
  sp_value products = grouped_matmul(q, sp_swap_axes(k, k->rank - 2, k->rank - 1));
  sp_value scores = sp_mul(products, scale_of(call));
  if (sp_has(call, "mask")) scores = masked(call, scores, sp_input(call, "mask"));
  if (sp_flag_attr(call, "causal")) scores = without_future(scores, sp_size_attr(call, "offset"));
  return grouped_matmul(along("safe_softmax", scores, -1), v);
}

#define ALONG_AXIS "x: float, *, axis: int = -1"

static const sp_op_spec ops[] = {
    {"softmax", ALONG_AXIS,
     "exp(x) divided by its sum along the axis. A row of NaN whose gradient is 0 passes 0 back.",
     "%x: f32[n, d] | softmax(%x)", softmax, .grad = softmax_grad},
    {"safe_softmax", ALONG_AXIS, "softmax, except that a row of -inf gives zeros, not NaN.",
     "%x: f32[n, d] | safe_softmax(%x)", safe_softmax, .grad = safe_softmax_grad},
    {"log_softmax", ALONG_AXIS, "The logarithm of softmax, accurate for small probabilities too.",
     "%x: f32[n, d] | log_softmax(%x)", log_softmax, .grad = log_softmax_grad},
    {"attention",
     "q: float, k: float, v: float, mask: tensor?, *, causal: flag = false, offset: size = 0, "
     "scale: real = none",
     "softmax(scale * q k^T) v over [..., heads, length, features], with 1 / sqrt(features) for a "
     "scale of none or 0. Each head of k and v may serve several adjacent ones of q. A bool mask "
     "hides keys where it is false, and a float mask is added. If causal, query i sees the keys up "
     "to i + offset. A query with every key hidden gives zeros.",
     "%q: f32[b, 4, t, 2], %k: f32[b, 2, p + t, 2], %v: f32[b, 2, p + t, 3] | attention(%q, %k, "
     "%v, causal=true, offset=p)",
     attention},
};
SP_OP_FAMILY(attention, ops);
