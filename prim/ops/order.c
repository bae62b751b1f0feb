// Composites that follow an axis in order: running totals, and selections by rank.
#include <math.h>

#include "prim/rules/build.h"

// The operand and its axis. A 0-D tensor counts as a vector of one element.
typedef struct {
  sp_value x;
  int axis;
} along;

static along read_axis(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  if (x->rank == 0) x = sp_unsqueeze(x, 0);
  return (along){x, sp_axis_attr(call, "axis", x->rank)};
}

static sp_value in_input_shape(const sp_call *call, sp_value y) {
  return sp_reshape(y, sp_shape_of(sp_input(call, "x")));
}

static sp_value scan(sp_value factors, sp_value terms, int axis) {
  return SP_OP(terms->function, "linear_scan", SP_ARG(factors), SP_ARG(terms),
               SP_ATTR("axis", axis));
}

static sp_value cumsum(const sp_call *call) {
  along in = read_axis(call);
  sp_value ones = sp_full(call->function, in.x->dtype, sp_shape_of(in.x), SP_ARG(1));
  return in_input_shape(call, scan(ones, in.x, in.axis));
}

static void cumsum_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  along in = read_axis(call);
  sp_value ones = sp_full(call->function, in.x->dtype, sp_shape_of(in.x), SP_ARG(1));
  sp_value terms = sp_reshape(*dy, sp_shape_of(in.x));
  dx[0] =
      in_input_shape(call, SP_OP(call->function, "linear_scan", SP_ARG(ones), SP_ARG(terms),
                                 SP_ATTR("axis", in.axis), SP_ATTR("reverse", sp_bool_arg(true))));
}

// No division, so the gradient is right at zeros. Adding -0.0 keeps the sign of a zero.
static sp_value cumprod(const sp_call *call) {
  along in = read_axis(call);
  sp_value position = sp_iota(call->function, sp_size(in.x, in.axis), in.axis, in.x->rank);
  sp_value first = sp_where(sp_equal(position, 0), in.x, -0.0);
  return in_input_shape(call, scan(in.x, first, in.axis));
}

// With m the running maximum, y = m + log(s), where
//   s[i] = exp(m[i - 1] - m[i]) * s[i - 1] + exp(x[i] - m[i]).
// That holds for any m, so m needs no gradient, and no exponent is positive in either direction.
// Where m is infinite, s is made 1.
static sp_value logcumsumexp(const sp_call *call) {
  sp_function *f = call->function;
  along in = read_axis(call);
  sp_dim size = sp_size(in.x, in.axis);
  sp_value peak = SP_OP(f, "cummax", SP_ARG(sp_stop_gradient(in.x)), SP_ATTR("axis", in.axis));
  sp_value delayed = sp_unslice(peak, in.axis, sp_size_of(f, 1), sp_dim_add(size, 1), SP_ARG(0));
  sp_value fall = sp_minimum(sp_sub(sp_slice(delayed, in.axis, NULL, size), peak), 0);
  sp_value is_infinite = sp_equal(sp_abs(peak), INFINITY);
  sp_value factors = sp_where(is_infinite, 0, sp_exp(fall));
  sp_value terms = sp_exp(sp_where(is_infinite, 0, sp_sub(in.x, peak)));
  return in_input_shape(call, sp_add(peak, sp_log(scan(factors, terms, in.axis))));
}

static sp_value sorting_order(along in, bool descending) {
  return SP_OP(in.x->function, "argsort", SP_ARG(in.x), SP_ATTR("axis", in.axis),
               SP_ATTR("descending", descending));
}

static sp_value sort(const sp_call *call) {
  along in = read_axis(call);
  sp_value order = sorting_order(in, sp_flag_attr(call, "descending"));
  return in_input_shape(call, sp_take(in.x, order, in.axis));
}

static sp_values values_and_positions(along in, sp_value positions, sp_shape shape) {
  sp_values results = sp_one_value(sp_reshape(sp_take(in.x, positions, in.axis), shape));
  SP_PUSH(&in.x->function->arena, &results, sp_reshape(positions, shape));
  return results;
}

static sp_dim checked_k(const sp_call *call, along in, int least) {
  sp_dim k = sp_size_attr(call, "k");
  sp_check(call->function, sp_dim_ge(k, least),
           least ? "k counts from 1" : "k must not be negative");
  sp_check(call->function, sp_dim_le(k, sp_size(in.x, in.axis)),
           "k must not exceed the size of the axis");
  return k;
}

static sp_values topk(const sp_call *call) {
  sp_require_rank(call, "x", 1, SP_MAX_RANK);
  along in = read_axis(call);
  sp_dim k = checked_k(call, in, 0);
  sp_value best = sp_slice(sorting_order(in, sp_flag_attr(call, "largest")), in.axis, NULL, k);
  return values_and_positions(in, best, sp_shape_of(best));
}

static sp_values kthvalue(const sp_call *call) {
  along in = read_axis(call);
  sp_dim k = checked_k(call, in, 1);
  sp_value chosen = sp_slice(sorting_order(in, false), in.axis, sp_dim_sub(k, 1), k);
  return values_and_positions(in, chosen, sp_remove_dim(sp_shape_of(in.x), in.axis));
}

static const sp_op_spec ops[] = {
    {"cumsum", "x: number, *, axis: int", "The running sum along the axis.",
     "%x: f32[n, d] | cumsum(%x, axis=1)", cumsum, .grad = cumsum_grad},
    {"cumprod", "x: number, *, axis: int", "The running product along the axis.",
     "%x: f32[n, d] | cumprod(%x, axis=1)", cumprod},
    {"logcumsumexp", "x: float, *, axis: int", "log(cumsum(exp(x))), without overflow.",
     "%x: f32[n, d] | logcumsumexp(%x, axis=1)", logcumsumexp},
    {"sort", "x: any, *, axis: int = -1, descending: flag = false",
     "The elements of the axis in order. The sort is stable, with NaN largest.",
     "%x: f32[n, d] | sort(%x)", sort},
    {"topk", "x: any, *, k: size, axis: int = -1, largest: flag = true",
     "The k largest or smallest elements of the axis, in order, and their positions.",
     "%x: f32[n, d + 2] | topk(%x, k=2)", .list_rule = topk},
    {"kthvalue", "x: any, *, k: size, axis: int = -1",
     "The k-th smallest element of the axis, counting from 1, and its position.",
     "%x: f32[n, d + 2] | kthvalue(%x, k=2)", .list_rule = kthvalue},
};
SP_OP_FAMILY(order, ops);
