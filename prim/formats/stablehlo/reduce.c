// The primitives that combine elements along axes: reductions, scans, sorting and matmul.
#include "prim/formats/stablehlo/writer.h"

static sp_axes other_axes(sp_hlo x, sp_axes axes) { return SP_AXES(0, x->shape.rank) & ~axes; }
static sp_hlo is_nan(sp_hlo x) { return sp_hlo_compare("NE", x, x); }

sp_hlo sp_hlo_reduce(sp_hlo x, sp_axes axes, const char *name, sp_arg identity) {
  if (!axes) return x;
  sp_arena *arena = x->writer->arena;
  sp_type type = {x->dtype};
  for (int axis = 0; axis < x->shape.rank; axis++) {
    if (!(axes & SP_AXIS(axis))) sp_append_dim(&type.shape, x->shape.dims[axis]);
  }
  const char *text =
      sp_format(arena, "stablehlo.reduce($ init: $) applies stablehlo.%s across dimensions = [%s]",
                name, sp_hlo_axes_text(arena, axes));
  return SP_HLO(type, text, x, sp_hlo_scalar(x->writer, x->dtype, identity));
}

sp_hlo sp_hlo_reduction(const sp_node *node, sp_hlo x, const char *name, sp_arg identity) {
  sp_hlo y =
      sp_hlo_reduce(sp_hlo_widen(x), sp_axes_attr(node, "axis", x->shape.rank), name, identity);
  return sp_hlo_reshape(y, sp_hlo_result_shape(node));
}

// An axis that may shrink becomes [size, 1] or [1, size], and the first of the two is summed.
sp_hlo sp_hlo_reduce_as(const sp_node *node, sp_hlo x) {
  sp_shape target = sp_hlo_result_shape(node);
  x = sp_hlo_widen(x);
  for (int axis = 0; axis < target.rank; axis++) {
    sp_dim size = x->shape.dims[axis], wanted = target.dims[axis];
    if (sp_same_dim(size, wanted)) continue;
    sp_dim summed = sp_dim_select(sp_dim_eq(wanted, 1), size, sp_hlo_size(x->writer, 1));
    x = sp_hlo_reshape(x, sp_insert_dim(sp_with_dim(x->shape, axis, wanted), axis, summed));
    x = sp_hlo_reduce(x, SP_AXIS(axis), "add", sp_int_arg(0));
  }
  return x;
}

// The least of the places that hold the largest element. That is NaN if there is one.
sp_hlo sp_hlo_argmax(const sp_node *node, sp_hlo x) {
  int axis = sp_axis_of(node);
  x = sp_hlo_widen(x);
  sp_hlo largest = sp_hlo_reduce(x, SP_AXIS(axis), "maximum", sp_hlo_lowest(x->dtype));
  largest = sp_hlo_broadcast_to_axes(largest, other_axes(x, SP_AXIS(axis)), x->shape);
  sp_hlo wins = sp_hlo_compare("EQ", x, largest);
  if (sp_is_float(x->dtype)) wins = sp_hlo_binary("or", wins, is_nan(x));
  sp_hlo places = sp_hlo_iota(x->writer, x->shape, axis);
  places = sp_hlo_select(wins, places, sp_hlo_integer(places, INT64_MAX));
  sp_hlo first = sp_hlo_reduce(places, SP_AXIS(axis), "minimum", sp_int_arg(INT64_MAX));
  if (!sp_holds(sp_dim_ge(x->shape.dims[axis], 1)))
    first = SP_HLO_REPLACE(first, SP_HLO_COMPARE("EQ", first, INT64_MAX), 0);
  return sp_hlo_reshape(first, sp_hlo_result_shape(node));
}

// ---- Scans. They are loops, since a tree would round and overflow differently.

// y[0] = b[0], and y[i] = combine(factors[i] * y[i - 1], b[i]). `factors` may be NULL.
static sp_hlo scan_line(sp_hlo factors, sp_hlo b, int axis, bool reverse, const char *combine) {
  sp_hlo_writer *w = b->writer;
  sp_dim size = b->shape.dims[axis], one = sp_hlo_size(w, 1);
  if (sp_holds(sp_dim_le(size, 1))) return b;
  // The loop's body must be valid even if it never runs.
  sp_hlo room = sp_hlo_never_empty(b, SP_AXIS(axis));
  if (factors) factors = sp_hlo_never_empty(factors, SP_AXIS(axis));
  sp_dim last = sp_dim_max(sp_dim_sub(size, 1), 0);
  sp_hlo first = sp_hlo_narrow(room, axis, reverse ? last : sp_hlo_size(w, 0), one);
  sp_hlo_loop loop = sp_hlo_begin_loop(sp_hlo_dim(w, last), SP_HLOS(room, first));
  sp_dim step = sp_dim_add(sp_hlo_as_dim(loop.trip), 1),
         at = reverse ? sp_dim_sub(last, step) : step;
  sp_hlo y = loop.carries.items[1];
  if (factors) y = sp_hlo_binary("multiply", sp_hlo_narrow(factors, axis, at, one), y);
  y = sp_hlo_binary(combine, y, sp_hlo_narrow(room, axis, at, one));
  sp_hlo all = sp_hlo_update(loop.carries.items[0], axis, at, y);
  return sp_hlo_resize(sp_hlo_end_loop(&loop, SP_HLOS(all, y)).items[0], b->shape);
}

sp_hlo sp_hlo_running_sum(sp_hlo x, int axis) { return scan_line(NULL, x, axis, false, "add"); }

// Floats run in f64, as they do in symprim's own back ends.
sp_hlo sp_hlo_linear_scan(const sp_node *node, const sp_hlo *x) {
  sp_dtype dtype = sp_is_float(node->dtype) ? SP_F64 : node->dtype;
  sp_hlo b = sp_hlo_convert(x[1], dtype);
  return scan_line(sp_hlo_retype(sp_hlo_convert(x[0], dtype), b->shape), b, sp_axis_of(node),
                   sp_flag_attr(node, "reverse"), "add");
}

sp_hlo sp_hlo_cummax(const sp_node *node, sp_hlo x) {
  return scan_line(NULL, sp_hlo_widen(x), sp_axis_of(node), false, "maximum");
}

// ---- Order and products

// NaN is above everything, and the two zeros are equal. TOTALORDER would tell both by their signs.
static sp_hlo sorts_before(sp_hlo a, sp_hlo b) {
  sp_hlo is_less = sp_hlo_compare("LT", a, b);
  if (!sp_is_float(a->dtype)) return is_less;
  sp_hlo is_number = sp_hlo_compare("EQ", a, a);
  return sp_hlo_select(is_nan(b), is_number, is_less);
}

sp_hlo sp_hlo_argsort(const sp_node *node, sp_hlo x) {
  sp_arena *arena = x->writer->arena;
  int axis = sp_axis_of(node);
  bool descending = sp_flag_attr(node, "descending");
  x = sp_hlo_widen(x);
  sp_hlos operands = SP_HLOS(x, sp_hlo_iota(x->writer, x->shape, axis));
  sp_hlo_compound op = sp_hlo_open("sort", operands, sp_hlo_types_of(arena, operands));
  sp_type elements[] = {{x->dtype}, {x->dtype}, {SP_I64}, {SP_I64}};
  sp_hlo *keys = sp_hlo_begin_region(&op, (sp_hlo_types){elements, SP_COUNT(elements)}).items;
  sp_hlo_end_region(&op, SP_HLOS(sorts_before(keys[descending], keys[!descending])));
  return sp_hlo_close(&op, sp_format(arena, "dimension = %d : i64, is_stable = true", axis))
      .items[1];
}

static sp_hlo with_batch(sp_hlo x, sp_shape shape) {
  for (int axis = shape.rank - 2; axis < shape.rank; axis++) shape.dims[axis] = x->shape.dims[axis];
  return sp_hlo_broadcast(x, shape);
}

// One matrix on the right, such as a weight, serves the whole batch with no broadcast.
sp_hlo sp_hlo_matmul(const sp_node *node, const sp_hlo *x) {
  sp_arena *arena = x[0]->writer->arena;
  sp_shape shape = sp_hlo_result_shape(node), matrix = x[1]->shape;
  while (matrix.rank > 2 && sp_dim_is(matrix.dims[0], 1)) matrix = sp_remove_dim(matrix, 0);
  bool is_batched = matrix.rank > 2;
  sp_hlo left = with_batch(x[0], shape);
  sp_hlo right = is_batched ? with_batch(x[1], shape) : sp_hlo_reshape(x[1], matrix);
  const char *batch = sp_hlo_axes_text(arena, SP_AXES(0, shape.rank - 2));
  sp_text text = {arena};
  sp_write(&text, "stablehlo.dot_general $, ");
  if (is_batched) sp_writef(&text, "batching_dims = [%s] x [%s], ", batch, batch);
  sp_writef(&text, "contracting_dims = [%d] x [%d], precision = [HIGHEST, HIGHEST]", shape.rank - 1,
            right->shape.rank - 2);
  return SP_HLO(((sp_type){node->dtype, shape}), text.bytes, left, right);
}
