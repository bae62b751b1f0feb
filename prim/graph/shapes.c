// Symbolic shapes, for rules.
#include "prim/graph/call.h"

sp_dim sp_size(sp_value x, int axis) {
  if (axis < -x->rank || axis >= x->rank) {
    sp_fail(x->function->context, SP_ERROR_INVALID, "axis %d is out of range for rank %d", axis,
            x->rank);
  }
  return sp_simplify(x->dims[axis < 0 ? axis + x->rank : axis]);
}

sp_dim sp_size_of(sp_function *f, int64_t size) { return sp_const(&f->shapes, size); }

sp_dim sp_count(sp_value x, sp_axes axes) {
  sp_shape factors = {0};
  for (int axis = 0; axis < x->rank; axis++) {
    if (axes & SP_AXIS(axis)) sp_append_dim(&factors, sp_size(x, axis));
  }
  return sp_dim_product(&x->function->shapes, factors.dims, factors.rank);
}

sp_dim sp_numel(sp_value x) { return sp_count(x, SP_AXES(0, x->rank)); }

void sp_append_dim(sp_shape *shape, sp_dim dim) {
  if (shape->rank == SP_MAX_RANK) {
    sp_fail(dim->shapes->context, SP_ERROR_LIMIT, "a tensor is past the limit of rank %d",
            SP_MAX_RANK);
  }
  shape->dims[shape->rank++] = dim;
}

void sp_append_dims(sp_shape *shape, sp_value x, int first, int end) {
  for (int axis = first; axis < end; axis++) sp_append_dim(shape, sp_size(x, axis));
}

sp_shape sp_shape_of(sp_value x) {
  sp_shape shape = {0};
  sp_append_dims(&shape, x, 0, x->rank);
  return shape;
}

sp_shape sp_shape_from(sp_function *f, const sp_dim *dims, int count) {
  sp_shape shape = {0};
  for (int i = 0; i < count; i++) {
    sp_require_dim(&f->shapes, dims[i], false);
    sp_append_dim(&shape, dims[i]);
  }
  return shape;
}

sp_shape sp_with_dim(sp_shape shape, int axis, sp_dim dim) {
  shape.dims[axis] = dim;
  return shape;
}

sp_shape sp_insert_dim(sp_shape shape, int axis, sp_dim dim) {
  sp_append_dim(&shape, dim);
  for (int i = shape.rank - 1; i > axis; i--) shape.dims[i] = shape.dims[i - 1];
  return sp_with_dim(shape, axis, dim);
}

sp_shape sp_remove_dim(sp_shape shape, int axis) {
  shape.rank--;
  for (int i = axis; i < shape.rank; i++) shape.dims[i] = shape.dims[i + 1];
  return shape;
}

sp_shape sp_reduced_shape(sp_value x, sp_axes axes, bool keepdim) {
  sp_shape shape = {0};
  for (int axis = 0; axis < x->rank; axis++) {
    bool reduced = axes & SP_AXIS(axis);
    if (!reduced || keepdim)
      sp_append_dim(&shape, reduced ? sp_size_of(x->function, 1) : sp_size(x, axis));
  }
  return shape;
}

static sp_dim broadcast(sp_function *f, sp_dim a, sp_dim b) {
  if (a == b || sp_dim_is(b, 1)) return a;
  if (sp_dim_is(a, 1)) return b;
  sp_check(f, sp_can_broadcast(a, b), "dims must be equal or 1 to broadcast");
  return sp_combine(SP_DIM_BROADCAST, sp_simplify(a), sp_simplify(b));
}

sp_shape sp_broadcast_shapes(sp_function *f, sp_shape a, sp_shape b) {
  sp_shape result = a.rank >= b.rank ? a : b;
  for (int i = 1; i <= a.rank && i <= b.rank; i++) {
    result.dims[result.rank - i] = broadcast(f, a.dims[a.rank - i], b.dims[b.rank - i]);
  }
  return result;
}

bool sp_has_shape(sp_value x, sp_shape shape) {
  for (int axis = 0; axis < x->rank && x->rank == shape.rank; axis++) {
    if (!sp_same_dim(x->dims[axis], shape.dims[axis])) return false;
  }
  return x->rank == shape.rank;
}

void sp_require_size(sp_function *f, sp_dim size) {
  sp_check(f, sp_dim_ge(size, 0), "a size must not be negative");
}

void sp_require_shape(sp_value x, sp_shape shape, const char *note) {
  sp_function *f = x->function;
  if (x->rank != shape.rank) {
    sp_type found = sp_type_of(x), wanted = {x->dtype, shape};
    sp_fail(f->context, SP_ERROR_INVALID, "%s: expected %s, found %s", note,
            sp_type_string(&f->arena, &wanted), sp_type_string(&f->arena, &found));
  }
  for (int axis = 0; axis < x->rank; axis++) {
    if (x->dims[axis] != shape.dims[axis])
      sp_check(f, sp_dim_eq(sp_size(x, axis), shape.dims[axis]), note);
  }
}

sp_dim sp_count_inferred(sp_function *f, const sp_dim *sizes, int count) {
  sp_dim zero = sp_size_of(f, 0), inferred = zero;
  for (int i = 0; i < count; i++) {
    if (sp_range_of(sizes[i]).low >= 0 || sp_holds(sp_dim_ge(sizes[i], 0))) continue;
    sp_check(f, sp_dim_ge(sizes[i], -1), "a size must be at least 0, or -1 to be inferred");
    inferred = sp_dim_add(inferred, sp_dim_select(sp_dim_eq(sizes[i], -1), sp_size_of(f, 1), zero));
  }
  sp_check(f, sp_dim_le(inferred, 1), "only one size may be -1");
  return inferred;
}

int sp_run_length(int count) {
  enum { MOST_RUNS = 8 };
  int length = count > SP_SHORTEST_RUN ? SP_SHORTEST_RUN : 1;
  while (length > 1 && length * MOST_RUNS < count) length *= MOST_RUNS;
  return length;
}

const char *sp_type_string(sp_arena *arena, const sp_type *type) {
  sp_text text = {arena};
  sp_writef(&text, "%s[", sp_dtypes[type->dtype].name);
  for (int i = 0; i < type->shape.rank; i++) {
    if (i) sp_write(&text, ", ");
    sp_write_dim(&text, type->shape.dims[i]);
  }
  sp_write(&text, "]");
  return text.bytes;
}
