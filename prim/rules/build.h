// The vocabulary of rules. Each helper applies an op, or fails the whole statement, so a rule reads
// as a formula with no status checks.
#pragma once

#include "prim/graph/call.h"

// ---- Elementwise ops. Any operand but one may be a number or a dim.

sp_value sp_unary(const char *op, sp_value x);
sp_value sp_binary(const char *op, sp_arg x, sp_arg y);
sp_value sp_choose(sp_value condition, sp_arg x, sp_arg y);

#define SP_BINARY(op, x, y) sp_binary(op, SP_ARG(x), SP_ARG(y))
#define sp_add(x, y) SP_BINARY("add", x, y)
#define sp_sub(x, y) SP_BINARY("sub", x, y)
#define sp_mul(x, y) SP_BINARY("mul", x, y)
#define sp_div(x, y) SP_BINARY("div", x, y)
#define sp_floor_div(x, y) SP_BINARY("floor_div", x, y)
#define sp_mod(x, y) SP_BINARY("mod", x, y)
#define sp_pow(x, y) SP_BINARY("pow", x, y)
#define sp_maximum(x, y) SP_BINARY("maximum", x, y)
#define sp_minimum(x, y) SP_BINARY("minimum", x, y)
#define sp_equal(x, y) SP_BINARY("equal", x, y)
#define sp_less(x, y) SP_BINARY("less", x, y)
#define sp_greater(x, y) SP_BINARY("less", y, x)
#define sp_and(x, y) SP_BINARY("bitwise_and", x, y)
#define sp_or(x, y) SP_BINARY("bitwise_or", x, y)
#define sp_xor(x, y) SP_BINARY("bitwise_xor", x, y)
#define sp_not(x) sp_xor(x, sp_bool_arg(true))
#define sp_neg(x) sp_mul(x, -1)
#define sp_where(condition, x, y) sp_choose(condition, SP_ARG(x), SP_ARG(y))
#define sp_abs(x) sp_unary("abs", x)
#define sp_sqrt(x) sp_unary("sqrt", x)
#define sp_exp(x) sp_unary("exp", x)
#define sp_log(x) sp_unary("log", x)
#define sp_stop_gradient(x) sp_unary("stop_gradient", x)

// ---- New tensors, movement and reductions (build.c). Axes here are never negative.

#define sp_scalar_like(x, number) sp_constant((x)->function, (x)->dtype, SP_ARG(number))
// 0 to size - 1, as i64, along `axis` of a tensor whose other `rank` dims are 1.
sp_value sp_iota(sp_function *f, sp_dim size, int axis, int rank);

sp_value sp_reshape(sp_value x, sp_shape shape);
sp_value sp_unsqueeze(sp_value x, int axis);
sp_value sp_transpose(sp_value x, const int *perm);
sp_value sp_swap_axes(sp_value x, int a, int b);
sp_value sp_move_axis(sp_value x, int from, int to);
// Python's bounds; NULL is open.
sp_value sp_slice(sp_value x, int axis, sp_dim start, sp_dim end);
sp_value sp_flip(sp_value x, sp_axes axes);
// x at `start` in an axis of `size`, with `fill` around it.
sp_value sp_unslice(sp_value x, int axis, sp_dim start, sp_dim size, sp_arg fill);
sp_value sp_concat(const sp_value *xs, int count, int axis);

sp_value sp_reduce(const char *op, sp_value x, sp_axes axes, bool keepdim);
sp_value sp_sum(sp_value x, sp_axes axes, bool keepdim);
sp_value sp_reduce_max(sp_value x, sp_axes axes, bool keepdim);
sp_value sp_take(sp_value x, sp_value indices, int axis);
sp_value sp_put(sp_value x, sp_value indices, sp_value values, int axis, const char *reduce);
sp_value sp_matmul(sp_value x, sp_value y);
