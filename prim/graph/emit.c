// List arguments, and the few ops that the constructor itself applies.
#include "prim/graph/call.h"

sp_arg sp_values_arg(sp_function *f, const sp_value *values, int count) {
  sp_arg *items = SP_NEW(&f->arena, sp_arg, count);
  for (int i = 0; i < count; i++) items[i] = sp_value_arg(values[i]);
  return sp_list_arg(items, count);
}

sp_arg sp_dims_arg(sp_function *f, const sp_dim *dims, int count) {
  sp_arg *items = SP_NEW(&f->arena, sp_arg, count);
  for (int i = 0; i < count; i++) items[i] = sp_dim_arg(dims[i]);
  return sp_list_arg(items, count);
}

sp_arg sp_ints_arg(sp_function *f, const int *ints, int count) {
  sp_arg *items = SP_NEW(&f->arena, sp_arg, count);
  for (int i = 0; i < count; i++) items[i] = sp_int_arg(ints[i]);
  return sp_list_arg(items, count);
}

sp_arg sp_axes_arg(sp_function *f, sp_axes axes) {
  int listed[SP_MAX_RANK] = {0}, count = 0;
  for (int axis = 0; axis < SP_MAX_RANK; axis++) {
    if (axes & SP_AXIS(axis)) listed[count++] = axis;
  }
  return sp_ints_arg(f, listed, count);
}

sp_values sp_one_value(sp_value x) {
  return (sp_values){SP_COPY(&x->function->arena, &x, 1), 1, 1};
}

sp_value sp_cast(sp_value x, sp_dtype dtype) {
  return x->dtype == dtype
             ? x
             : SP_OP(x->function, "cast", SP_ARG(x), SP_ATTR("dtype", sp_dtype_arg(dtype)));
}

sp_value sp_constant(sp_function *f, sp_dtype dtype, sp_arg literal) {
  return SP_OP(f, "constant", SP_ATTR("value", literal), SP_ATTR("dtype", sp_dtype_arg(dtype)));
}

sp_value sp_full(sp_function *f, sp_dtype dtype, sp_shape shape, sp_arg scalar) {
  return sp_expand(sp_constant(f, dtype, scalar), shape);
}

sp_value sp_zeros_like(sp_value x) {
  return sp_full(x->function, x->dtype, sp_shape_of(x), sp_int_arg(0));
}

sp_value sp_expand(sp_value x, sp_shape shape) {
  if (sp_has_shape(x, shape)) return x;
  return SP_OP(x->function, "expand", SP_ARG(x),
               SP_ATTR("shape", sp_dims_arg(x->function, shape.dims, shape.rank)));
}

sp_value sp_reduce_to(sp_value x, sp_shape shape) {
  if (sp_has_shape(x, shape)) return x;
  return SP_OP(x->function, "reduce_as", SP_ARG(x),
               SP_ARG(sp_full(x->function, x->dtype, shape, sp_int_arg(0))));
}
