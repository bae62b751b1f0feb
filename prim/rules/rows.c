#include "prim/rules/rows.h"

sp_rows sp_as_rows(sp_value x, sp_axes axes) {
  int first = axes ? __builtin_ctz(axes) : 0, perm[SP_MAX_RANK] = {0}, count = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    if (axis < first || axes & SP_AXIS(axis)) perm[count++] = axis;
  }
  for (int axis = first; axis < x->rank; axis++) {
    if (!(axes & SP_AXIS(axis))) perm[count++] = axis;
  }
  sp_shape shape = sp_insert_dim(sp_reduced_shape(x, axes, false), first, sp_count(x, axes));
  return (sp_rows){sp_reshape(x->rank ? sp_transpose(x, perm) : x, shape), first};
}

// The products of the first 0, 1, ... elements, or of the last: one more than there are elements.
// Adding -0 changes nothing, not even the sign of a zero.
static sp_value running_products(sp_value x, int axis, bool reverse) {
  sp_function *f = x->function;
  sp_dim count = sp_size(x, axis), length = sp_dim_add(count, 1);
  sp_value factors = sp_unslice(x, axis, sp_size_of(f, !reverse), length, SP_ARG(1));
  sp_value is_first =
      sp_equal(sp_iota(f, length, axis, x->rank), reverse ? count : sp_size_of(f, 0));
  sp_value terms = sp_expand(sp_where(is_first, sp_scalar_like(x, 1), -0.0), sp_shape_of(factors));
  return SP_OP(f, "linear_scan", SP_ARG(factors), SP_ARG(terms), SP_ATTR("axis", axis),
               SP_ATTR("reverse", reverse));
}

sp_value sp_product_by_scan(sp_value x, sp_axes axes, bool keepdim) {
  sp_rows r = sp_as_rows(x, axes);
  sp_value products = running_products(r.x, r.axis, false);
  return sp_reshape(sp_slice(products, r.axis, sp_size(r.x, r.axis), NULL),
                    sp_reduced_shape(x, axes, keepdim));
}

// Those before it and after it along one axis, and then the other lines' products.
sp_value sp_product_of_others(sp_value x, sp_axes axes) {
  const int axis = __builtin_ctz(axes);
  sp_dim count = sp_size(x, axis);
  sp_value products = running_products(x, axis, false),
           before = sp_slice(products, axis, NULL, count);
  sp_value after =
      sp_slice(running_products(x, axis, true), axis, sp_size_of(x->function, 1), NULL);
  sp_value others = sp_mul(before, after);
  if (axes == SP_AXIS(axis)) return others;
  return sp_mul(others,
                sp_product_of_others(sp_slice(products, axis, count, NULL), axes & ~SP_AXIS(axis)));
}
