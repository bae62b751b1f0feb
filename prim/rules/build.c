#include "prim/rules/build.h"

sp_value sp_unary(const char *op, sp_value x) { return SP_OP(x->function, op, SP_ARG(x)); }

sp_value sp_binary(const char *op, sp_arg x, sp_arg y) {
  return SP_OP((x.kind == SP_ARG_VALUE ? x : y).as.value->function, op, x, y);
}

sp_value sp_choose(sp_value condition, sp_arg x, sp_arg y) {
  return SP_OP(condition->function, "where", SP_ARG(condition), x, y);
}

sp_value sp_iota(sp_function *f, sp_dim size, int axis, int rank) {
  sp_shape shape = {0};
  for (int i = 0; i < rank; i++) sp_append_dim(&shape, i == axis ? size : sp_size_of(f, 1));
  return sp_reshape(SP_OP(f, "arange", SP_ATTR("end", size)), shape);
}

sp_value sp_reshape(sp_value x, sp_shape shape) {
  if (sp_has_shape(x, shape)) return x;
  return SP_OP(x->function, "reshape", SP_ARG(x),
               SP_ATTR("shape", sp_dims_arg(x->function, shape.dims, shape.rank)));
}

sp_value sp_unsqueeze(sp_value x, int axis) {
  return sp_reshape(x, sp_insert_dim(sp_shape_of(x), axis, sp_size_of(x->function, 1)));
}

sp_value sp_transpose(sp_value x, const int *perm) {
  return SP_OP(x->function, "transpose", SP_ARG(x),
               SP_ATTR("perm", sp_ints_arg(x->function, perm, x->rank)));
}

sp_value sp_swap_axes(sp_value x, int a, int b) {
  int perm[SP_MAX_RANK] = {0};
  for (int i = 0; i < x->rank; i++) perm[i] = i == a ? b : i == b ? a : i;
  return sp_transpose(x, perm);
}

sp_value sp_move_axis(sp_value x, int from, int to) {
  int perm[SP_MAX_RANK] = {0};
  for (int i = 0, next = 0; i < x->rank; i++) {
    if (next == from) next++;
    perm[i] = i == to ? from : next++;
  }
  return sp_transpose(x, perm);
}

sp_value sp_slice(sp_value x, int axis, sp_dim start, sp_dim end) {
  sp_function *f = x->function;
  return SP_OP(f, "slice", SP_ARG(x), SP_ATTR("axes", axis),
               SP_ATTR("starts", sp_dims_arg(f, &start, 1)),
               SP_ATTR("ends", sp_dims_arg(f, &end, 1)));
}

sp_value sp_flip(sp_value x, sp_axes axes) {
  sp_function *f = x->function;
  int count = __builtin_popcount(axes), steps[SP_MAX_RANK];
  for (int i = 0; i < SP_MAX_RANK; i++) steps[i] = -1;
  sp_arg open = sp_dims_arg(f, (sp_dim[SP_MAX_RANK]){0}, count);
  return SP_OP(f, "slice", SP_ARG(x), SP_ATTR("axes", sp_axes_arg(f, axes)),
               SP_ATTR("starts", open), SP_ATTR("ends", open),
               SP_ATTR("steps", sp_ints_arg(f, steps, count)));
}

sp_value sp_unslice(sp_value x, int axis, sp_dim start, sp_dim size, sp_arg fill) {
  return SP_OP(x->function, "unslice", SP_ARG(x), SP_ATTR("axes", axis), SP_ATTR("starts", start),
               SP_ATTR("sizes", size), SP_ATTR("value", fill));
}

sp_value sp_concat(const sp_value *xs, int count, int axis) {
  return SP_OP(xs[0]->function, "concat", sp_values_arg(xs[0]->function, xs, count),
               SP_ATTR("axis", axis));
}

sp_value sp_reduce(const char *op, sp_value x, sp_axes axes, bool keepdim) {
  return SP_OP(x->function, op, SP_ARG(x), SP_ATTR("axis", sp_axes_arg(x->function, axes)),
               SP_ATTR("keepdim", keepdim));
}

sp_value sp_sum(sp_value x, sp_axes axes, bool keepdim) {
  return sp_reduce("sum", x, axes, keepdim);
}
sp_value sp_reduce_max(sp_value x, sp_axes axes, bool keepdim) {
  return sp_reduce("reduce_max", x, axes, keepdim);
}

sp_value sp_take(sp_value x, sp_value indices, int axis) {
  return SP_OP(x->function, "take_along_axis", SP_ARG(x), SP_ARG(indices), SP_ATTR("axis", axis));
}

sp_value sp_put(sp_value x, sp_value indices, sp_value values, int axis, const char *reduce) {
  return SP_OP(x->function, "put_along_axis", SP_ARG(x), SP_ARG(indices), SP_ARG(values),
               SP_ATTR("axis", axis), SP_ATTR("reduce", reduce));
}

sp_value sp_matmul(sp_value x, sp_value y) { return SP_BINARY("matmul", x, y); }
