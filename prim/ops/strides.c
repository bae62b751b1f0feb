// Composites that read a tensor's elements at even steps through its row-major order.
#include "prim/rules/build.h"

static sp_value flat(sp_value x) { return sp_reshape(x, SP_SHAPE(x->function, sp_numel(x))); }

// How far the last element of these axes lies from their first, plus 1.
static sp_dim reach(sp_function *f, sp_shape shape, sp_shape strides, int first) {
  sp_dim total = sp_size_of(f, 1);
  for (int axis = first; axis < shape.rank; axis++)
    total = sp_dim_add(total, sp_dim_mul(sp_dim_sub(shape.dims[axis], 1), strides.dims[axis]));
  return total;
}

// A window needs an element, and a step that is not 0.
static bool fits_windows(sp_shape shape, sp_shape strides) {
  bool fits = shape.rank < SP_MAX_RANK;
  for (int axis = 0; axis < shape.rank; axis++) {
    sp_dim stride = strides.dims[axis];
    fits &= sp_holds(sp_dim_ge(shape.dims[axis], 1)) &&
            (sp_dim_is(stride, 0) || sp_holds(sp_dim_ge(stride, 1)));
  }
  return fits;
}

// Each axis counts windows that hold all the later axes, so no index is computed.
static sp_value by_windows(sp_value x, sp_shape shape, sp_shape strides, sp_dim offset) {
  sp_function *f = x->function;
  sp_shape distinct = shape;
  x = sp_slice(x, 0, offset, sp_dim_add(offset, reach(f, shape, strides, 0)));
  for (int axis = 0; axis < shape.rank; axis++) {
    if (sp_dim_is(strides.dims[axis], 0)) {
      distinct.dims[axis] = sp_size_of(f, 1);
      continue;
    }
    x = SP_OP(f, "unfold", SP_ARG(x), SP_ATTR("axis", x->rank - 1),
              SP_ATTR("size", reach(f, shape, strides, axis + 1)),
              SP_ATTR("step", strides.dims[axis]));
  }
  return sp_expand(sp_reshape(x, distinct), shape);
}

static sp_value by_indices(sp_value x, sp_shape shape, sp_shape strides, sp_dim offset) {
  sp_function *f = x->function;
  sp_value at = sp_constant(f, SP_I64, SP_ARG(offset));
  for (int axis = 0; axis < shape.rank; axis++)
    at = sp_add(at, sp_mul(sp_iota(f, shape.dims[axis], axis, shape.rank), strides.dims[axis]));
  return SP_OP(f, "gather", SP_ARG(x), SP_ARG(at));
}

static sp_value as_strided(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = flat(sp_input(call, "x"));
  sp_shape shape = sp_shape_attr(call, "shape"), strides = sp_shape_attr(call, "strides");
  sp_dim offset = sp_size_attr(call, "offset");
  if (strides.rank != shape.rank) sp_reject(call, "each axis of 'shape' needs one stride");
  sp_check(f, sp_dim_ge(offset, 0), "the offset must not be negative");
  for (int axis = 0; axis < shape.rank; axis++) {
    sp_require_size(f, shape.dims[axis]);
    sp_check(f, sp_dim_ge(strides.dims[axis], 0), "a stride must not be negative");
  }
  sp_dim is_empty = sp_dim_eq(sp_dim_product(&f->shapes, shape.dims, shape.rank), 0);
  sp_dim end = sp_dim_add(offset, reach(f, shape, strides, 0));
  sp_check(f, sp_dim_or(is_empty, sp_dim_le(end, sp_size(x, 0))), "the strides must stay within x");
  if (fits_windows(shape, strides)) return by_windows(x, shape, strides, offset);
  return by_indices(x, shape, strides, offset);
}

static sp_value diagonal(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x");
  int down = sp_axis_attr(call, "axis1", x->rank), across = sp_axis_attr(call, "axis2", x->rank);
  if (down == across) sp_reject(call, "the two axes must differ");
  sp_dim rows = sp_size(x, down), columns = sp_size(x, across);
  sp_dim offset = sp_size_attr(call, "offset");
  sp_dim row = sp_dim_min(sp_dim_max(sp_dim_sub(0, offset), 0), rows);
  sp_dim column = sp_dim_min(sp_dim_max(offset, 0), columns);
  sp_dim length = sp_dim_min(sp_dim_sub(rows, row), sp_dim_sub(columns, column));
  x = sp_move_axis(x, down, x->rank - 1);
  x = sp_move_axis(x, across - (across > down), x->rank - 1);
  sp_shape merged = sp_remove_dim(sp_shape_of(x), x->rank - 1);
  x = sp_reshape(x, sp_with_dim(merged, merged.rank - 1, sp_dim_mul(rows, columns)));
  sp_value at = sp_mul(sp_iota(f, length, 0, 1), sp_dim_add(columns, 1));
  at = sp_add(at, sp_dim_add(sp_dim_mul(row, columns), column));
  return SP_OP(f, "gather", SP_ARG(x), SP_ARG(at), SP_ATTR("axis", -1));
}

static const sp_op_spec ops[] = {
    {"as_strided", "x: any, *, shape: sizes, strides: sizes, offset: size = 0",
     "Element [i, j, ...] is element offset + i * strides[0] + j * strides[1] + ... of x, counted "
     "in row-major order.",
     "%x: f32[n + 1, 4] | as_strided(%x, shape=[2, n + 1], strides=[2, 4], offset=1)", as_strided},
    {"diagonal", "x: any, *, offset: size = 0, axis1: int = 0, axis2: int = 1",
     "The elements at i on axis1 and i + offset on axis2, as a last axis in place of those two.",
     "%x: f32[n, 2, m] | diagonal(%x, offset=1, axis2=2)", diagonal},
};
SP_OP_FAMILY(strides, ops);
