// Formulas that several families of composites share. Equal calls are one node, so a gradient that
// repeats one of them costs nothing.
#pragma once

#include <math.h>

#include "prim/rules/build.h"

// A rule, or a gradient rule, that is one formula of the operand `x`. A gradient's may also use the
// result `y` and its gradient `dy`.
#define SP_UNARY_RULE(name, formula)                 \
  static sp_value name##_rule(const sp_call *call) { \
    sp_value x = sp_input(call, "x");                \
    return formula;                                  \
  }
#define SP_UNARY_GRAD(name, formula)                                                \
  static void name##_grad(const sp_call *call, const sp_value *dys, sp_value *dx) { \
    sp_value x = sp_input(call, "x"), y = sp_output(call), dy = dys[0];             \
    (void)x, (void)y;                                                               \
    dx[0] = formula;                                                                \
  }

static inline sp_value sp_square(sp_value x) { return sp_mul(x, x); }
static inline sp_value sp_sigmoid(sp_value x) { return sp_unary("sigmoid", x); }
static inline sp_value sp_is_nan(sp_value x) { return sp_not(sp_equal(x, x)); }
static inline sp_value sp_is_infinite(sp_value x) { return sp_equal(sp_abs(x), INFINITY); }

// A bound may be NULL. Not maximum and minimum, which would halve the gradient at a bound.
static inline sp_value sp_clamp(sp_value x, sp_value low, sp_value high) {
  if (low) x = sp_where(sp_less(x, low), low, x);
  return high ? sp_where(sp_less(high, x), high, x) : x;
}

static inline sp_value sp_mean(sp_value x, sp_axes axes, bool keepdim) {
  return sp_div(sp_sum(x, axes, keepdim), sp_count(x, axes));
}

// The distances of x from its mean, and the sum of their squares with the axes kept.
typedef struct {
  sp_value centered, squares;
} sp_spread;

// A rounded mean leaves equal values a small distance d from it, which a norm would magnify. So the
// pass that sums d^2 also sums d, and takes its mean e out: sum((d - e)^2) = sum(d^2) - e sum(d).
// That holds for any first mean, which therefore needs no gradient.
static inline sp_spread sp_spread_of(sp_value x, sp_axes axes) {
  sp_value rough = sp_sub(x, sp_stop_gradient(sp_mean(x, axes, true)));
  sp_value total = sp_sum(rough, axes, true), squares = sp_sum(sp_square(rough), axes, true);
  sp_value slip = sp_div(total, sp_dim_max(sp_count(x, axes), 1)), excess = sp_mul(slip, total);
  sp_value corrected = sp_where(sp_less(squares, excess), 0, sp_sub(squares, excess));
  return (sp_spread){sp_sub(rough, slip),
                     sp_where(sp_equal(squares, INFINITY), squares, corrected)};
}

// What to subtract before exp, so that it cannot overflow. The results do not depend on it.
static inline sp_value sp_peak(sp_value x, sp_axes axes) {
  return sp_stop_gradient(sp_reduce_max(x, axes, true));
}

// log(sum(exp(x - peak))), with the axes kept.
static inline sp_value sp_log_total(sp_value x, sp_value peak, sp_axes axes) {
  return sp_log(sp_sum(sp_exp(sp_sub(x, peak)), axes, true));
}

// How many equal elements come straight before each element along the axis, as i64.
static inline sp_value sp_place_in_run(sp_value x, int axis) {
  sp_function *f = x->function;
  sp_dim size = sp_size(x, axis);
  sp_value delayed = sp_unslice(x, axis, sp_size_of(f, 1), sp_dim_add(size, 1), SP_ARG(0));
  sp_value place = sp_iota(f, size, axis, x->rank);
  sp_value starts = sp_where(sp_equal(x, sp_slice(delayed, axis, NULL, size)), 0, place);
  return sp_sub(place, SP_OP(f, "cummax", SP_ARG(starts), SP_ATTR("axis", axis)));
}
