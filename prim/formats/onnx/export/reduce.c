// The primitives that combine elements along axes, as ONNX: reductions, scans, sorting and matmul.
#include <math.h>

#include "prim/formats/onnx/export/export.h"

enum { MAX_SCAN_INPUTS = 3 };

static sp_value input_of(const sp_node *node) { return node->operands.items[0]; }

static sp_wire reduced(const char *op, sp_wire x, sp_axes axes, bool keepdim) {
  return SP_EMIT(op, {x, sp_wire_axes(x->exporter, axes)}, {SP_ATTR("keepdims", keepdim)});
}

static sp_wire reduced_as_asked(const char *op, const sp_node *node, sp_wire x) {
  return reduced(op, x, sp_axes_attr(node, "axis", input_of(node)->rank),
                 sp_flag_attr(node, "keepdim"));
}

// Of the node's own type, which may be narrower than x's. A u64 comes with its sign bit flipped.
static sp_wire lowest(const sp_node *node, sp_wire x) {
  if (sp_is_float(x->dtype)) return sp_wire_real(x, -INFINITY);
  return sp_wire_integer(x, node->dtype == SP_U64 ? INT64_MIN : sp_dtypes[node->dtype].least);
}

static bool may_be_empty(const sp_node *node, int axis) {
  return !sp_holds(sp_dim_ge(input_of(node)->dims[axis], 1));
}

// ONNX's reductions and TopK leave NaN undefined, so it is found apart, as a 1 among zeros.
static sp_wire nan_marks(sp_wire x) { return sp_wire_cast(sp_wire_unary("IsNaN", x), SP_I32); }

static sp_wire has_nan(const sp_node *node, sp_wire x) {
  return SP_WIRE("Greater", reduced_as_asked("ReduceMax", node, nan_marks(x)), 0);
}

// ---- Reductions

static sp_wire write_sum(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return reduced_as_asked("ReduceSum", node, x[0]);
}

// Floats run in f64, as they do in symprim's own back ends.
static sp_wire write_reduce_prod(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return reduced_as_asked("ReduceProd", node,
                          sp_wire_cast(x[0], sp_is_float(node->dtype) ? SP_F64 : SP_I64));
}

// An axis that may shrink becomes [size, 1] or [1, size], and the first of the two is summed.
static sp_wire write_reduce_as(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  sp_shape shape = sp_export_shape(input_of(node)),
           target = sp_export_shape(node->results.items[0]);
  sp_wire y = x[0];
  for (int axis = 0; axis < shape.rank; axis++) {
    sp_dim size = shape.dims[axis], wanted = target.dims[axis];
    if (size == wanted) continue;
    sp_dim summed = sp_dim_select(sp_dim_eq(wanted, 1), size, sp_size_of(node->function, 1));
    shape.dims[axis] = wanted;
    y = reduced("ReduceSum", sp_wire_reshape(y, sp_insert_dim(shape, axis, summed)), SP_AXIS(axis),
                false);
  }
  return y;
}

static sp_wire first_largest(sp_wire x, int axis, bool keepdim) {
  return SP_EMIT_AS(x->exporter, SP_I64, "ArgMax", {x},
                    {SP_ATTR("axis", axis), SP_ATTR("keepdims", keepdim)});
}

static sp_wire never_empty(const sp_node *node, sp_wire x, int axis) {
  return may_be_empty(node, axis) ? sp_wire_append(x, axis, lowest(node, x)) : x;
}

// ONNX Runtime's ReduceMax of integers gives 0 for no elements, and misorders large 64-bit ones.
static sp_wire largest_integers(sp_exporter *e, const sp_node *node, sp_wire x) {
  sp_axes axes = sp_axes_attr(node, "axis", input_of(node)->rank);
  for (int axis = 0; axis < input_of(node)->rank; axis++) {
    if (!(axes & SP_AXIS(axis))) continue;
    x = never_empty(node, x, axis);
    x = x->dtype == SP_I64
            ? SP_EMIT("GatherElements", {x, first_largest(x, axis, true)}, {SP_ATTR("axis", axis)})
            : reduced("ReduceMax", x, SP_AXIS(axis), true);
  }
  return sp_flag_attr(node, "keepdim") ? x : SP_EMIT("Squeeze", {x, sp_wire_axes(e, axes)});
}

static sp_wire write_reduce_max(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  if (!sp_is_float(node->dtype)) return largest_integers(e, node, x[0]);
  sp_wire largest = reduced_as_asked("ReduceMax", node, x[0]);
  sp_wire nan = sp_wire_real(largest, NAN);
  return sp_wire_where(has_nan(node, x[0]), nan, largest);
}

static sp_wire write_argmax(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  int axis = sp_axis_of(node);
  bool keepdim = sp_flag_attr(node, "keepdim");
  sp_wire rows = never_empty(node, x[0], axis), position = first_largest(rows, axis, keepdim);
  if (!sp_is_float(node->dtype)) return position;
  sp_wire first_nan = first_largest(nan_marks(rows), axis, keepdim);
  return sp_wire_where(has_nan(node, rows), first_nan, position);
}

// ---- ONNX Runtime's Scan and TopK crash on an empty tensor, so around them an empty axis of the
// node's input gets one element.

static sp_shape filled_shape(const sp_node *node) {
  sp_shape shape = sp_export_shape(input_of(node));
  for (int axis = 0; axis < shape.rank; axis++) {
    if (may_be_empty(node, axis)) shape.dims[axis] = sp_dim_max(shape.dims[axis], 1);
  }
  return shape;
}

static sp_wire filled(const sp_node *node, sp_wire x) {
  sp_shape shape = filled_shape(node);
  sp_dim widths[2 * SP_MAX_RANK] = {0};
  bool pads = false;
  for (int axis = 0; axis < shape.rank; axis++) {
    widths[axis] = sp_size_of(node->function, 0);
    widths[shape.rank + axis] = sp_dim_sub(shape.dims[axis], input_of(node)->dims[axis]);
    pads |= may_be_empty(node, axis);
  }
  return pads ? SP_WIRE("Pad", x, sp_wire_dims(x->exporter, widths, 2 * shape.rank)) : x;
}

static sp_wire unfilled(const sp_node *node, sp_wire y) {
  for (int axis = 0; axis < input_of(node)->rank; axis++) {
    if (may_be_empty(node, axis)) y = sp_wire_first(y, axis, input_of(node)->dims[axis]);
  }
  return y;
}

// ---- Scans

// The state, which is also each step's output, becomes step(state, elements...).
static sp_wire_graph scan_body(sp_exporter *e, sp_dtype dtype, int count,
                               sp_wire (*step)(const sp_wire *)) {
  sp_wire_graph outer = e->graph;
  e->graph = (sp_wire_graph){0};
  sp_wire inputs[MAX_SCAN_INPUTS] = {0};
  for (int i = 0; i <= count; i++) {
    inputs[i] = sp_wire_new(e, NULL, dtype);
    SP_PUSH(e->arena, &e->graph.inputs, sp_wire_describe(inputs[i], NULL));
  }
  sp_wire next = step(inputs);
  SP_PUSH(e->arena, &e->graph.outputs, sp_wire_describe(next, NULL));
  SP_PUSH(e->arena, &e->graph.outputs, sp_wire_describe(sp_wire_unary("Identity", next), NULL));
  sp_wire_graph body = e->graph;
  e->graph = outer;
  return body;
}

static sp_wire scan_along(int axis, const sp_wire *inputs, int count,
                          sp_wire (*step)(const sp_wire *)) {
  sp_exporter *e = inputs[0]->exporter;
  sp_dtype dtype = inputs[0]->dtype;
  sp_wire_graph body = scan_body(e, dtype, count, step);
  SpOnnx__Node *scan = sp_wire_list_node(e, "Scan", inputs, count + 1);
  sp_arg axes[] = {SP_ARG(axis), SP_ARG(axis)};
  sp_wire_set_attribute(e, scan, SP_ATTR("num_scan_inputs", count));
  sp_wire_set_attribute(e, scan, SP_ATTR("scan_input_axes", sp_list_arg(axes, count)));
  sp_wire_set_attribute(e, scan, SP_ATTR("scan_output_axes", sp_list_arg(axes, 1)));
  sp_wire_set_graph(e, scan, "body", &body);
  sp_wire results[] = {sp_wire_new(e, NULL, dtype), sp_wire_new(e, NULL, dtype)};
  sp_wire_add_node(e, scan, results, SP_COUNT(results));
  return results[1];
}

static sp_wire scanned(const sp_node *node, sp_wire start, const sp_wire *lines, int count,
                       sp_wire (*step)(const sp_wire *)) {
  int axis = sp_axis_of(node);
  sp_wire inputs[MAX_SCAN_INPUTS] = {
      sp_wire_expand(start, sp_remove_dim(filled_shape(node), axis))};
  for (int i = 0; i < count; i++) inputs[i + 1] = filled(node, lines[i]);
  return unfilled(node, scan_along(axis, inputs, count, step));
}

static sp_wire linear_step(const sp_wire *x) {
  return SP_WIRE("Add", SP_WIRE("Mul", x[1], x[0]), x[2]);
}

static sp_wire maximum_step(const sp_wire *x) { return sp_wire_maximum(x[0], x[1]); }

static bool is_all_ones(sp_value x) {
  while (!x->data && x->node && x->node->op->spec.only_moves && x->node->operands.count == 1)
    x = x->node->operands.items[0];
  sp_tensor known;
  bool is_ones = x->data && sp_value_data(x, &known);
  for (int64_t i = 0; is_ones && i < sp_element_count(&known); i++)
    is_ones = sp_load_real(&known, i) == 1;
  return is_ones;
}

// Floats run in f64, as they do in symprim's own back ends.
static sp_wire write_linear_scan(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  int axis = sp_axis_of(node);
  bool reverse = sp_flag_attr(node, "reverse");
  sp_dtype dtype = sp_is_float(node->dtype) ? SP_F64 : x[1]->dtype;
  sp_wire b = sp_wire_cast(x[1], dtype);
  if (is_all_ones(input_of(node)))
    return SP_EMIT("CumSum", {b, sp_wire_scalar(e, sp_attr(node, "axis"), SP_I64)},
                   {SP_ATTR("reverse", reverse)});
  sp_wire a = sp_wire_cast(x[0], dtype), zero = sp_wire_integer(b, 0);
  if (reverse) a = sp_wire_flip(a, axis), b = sp_wire_flip(b, axis);
  // The first factor does not count, even if it is NaN.
  sp_wire places = sp_wire_iota(e, input_of(node)->dims[axis], axis, input_of(node)->rank);
  a = sp_wire_where(SP_WIRE("Equal", places, 0), zero, a);
  sp_wire y = scanned(node, zero, (sp_wire[]){a, b}, 2, linear_step);
  return reverse ? sp_wire_flip(y, axis) : y;
}

static sp_wire write_cummax(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return scanned(node, lowest(node, x[0]), x, 1, maximum_step);
}

// ---- Order and products

// TopK puts the lower index first among equals, so it is a stable sort.
static sp_wire sorting_order(const sp_node *node, sp_wire keys) {
  sp_exporter *e = keys->exporter;
  SpOnnx__Node *top =
      SP_NODE("TopK", {keys, sp_wire_dim(e, filled_shape(node).dims[sp_axis_of(node)])},
              {*sp_attr(node, "axis"), SP_ATTR("largest", sp_flag_attr(node, "descending"))});
  sp_wire results[] = {sp_wire_new(e, NULL, keys->dtype), sp_wire_new(e, NULL, SP_I64)};
  sp_wire_add_node(e, top, results, 2);
  return results[1];
}

// Floats are sorted as if NaN were 0, and then again by whether they are NaN.
static sp_wire order_of_floats(const sp_node *node, sp_wire x) {
  sp_wire zero = sp_wire_real(x, 0);
  sp_wire order = sorting_order(node, sp_wire_where(sp_wire_unary("IsNaN", x), zero, x));
  sp_wire marks = SP_EMIT("GatherElements", {nan_marks(x), order}, {*sp_attr(node, "axis")});
  return SP_EMIT("GatherElements", {order, sorting_order(node, marks)}, {*sp_attr(node, "axis")});
}

static sp_wire write_argsort(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  sp_wire keys = filled(node, x[0]);
  return unfilled(node, (sp_is_float(node->dtype) ? order_of_floats : sorting_order)(node, keys));
}

// ONNX Runtime's MatMul does not broadcast a batch of 1 to 0, so that case is expanded first.
static sp_wire matmul_operand(const sp_node *node, int side, sp_wire x) {
  sp_shape shape = sp_export_shape(node->operands.items[side]);
  bool may_vanish = false;
  for (int axis = 0; axis < shape.rank - 2; axis++) {
    sp_dim batch = node->results.items[0]->dims[axis];
    if (batch == shape.dims[axis] || sp_holds(sp_dim_ge(batch, 1))) continue;
    shape.dims[axis] = sp_dim_min(shape.dims[axis], batch);
    may_vanish = true;
  }
  return may_vanish ? sp_wire_expand(x, shape) : x;
}

// Zeros that keep the inner axis from being empty.
static sp_wire with_inner_element(sp_wire x, sp_dim inner, int64_t axis) {
  sp_exporter *e = x->exporter;
  sp_dim widths[] = {sp_const(inner->shapes, 0), sp_dim_sub(sp_dim_max(inner, 1), inner)};
  sp_wire pads = sp_wire_dims(e, widths, SP_COUNT(widths)), zero = sp_wire_integer(x, 0);
  return SP_EMIT("Pad", {x, pads, zero, sp_wire_ints(e, &axis, 1)});
}

// With an empty inner axis, ONNX Runtime clears only the first matrix of a batch. The Pad that
// avoids this also keeps it from fusing a Transpose into an f64 product, for which it has no
// kernel.
static sp_wire write_matmul(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  sp_wire left = matmul_operand(node, 0, x[0]), right = matmul_operand(node, 1, x[1]);
  int last = input_of(node)->rank - 1;
  if (node->dtype == SP_F64 || (last > 1 && may_be_empty(node, last))) {
    left = with_inner_element(left, input_of(node)->dims[last], last);
    right = with_inner_element(right, input_of(node)->dims[last], last - 1);
  }
  return SP_WIRE("MatMul", left, right);
}

const sp_export_rule sp_export_reduce_rules[] = {
    {"sum", write_sum},
    {"reduce_prod", write_reduce_prod},
    {"reduce_as", write_reduce_as},
    {"reduce_max", write_reduce_max},
    {"reduce_argmax", write_argmax},
    {"linear_scan", write_linear_scan},
    {"cummax", write_cummax},
    {"argsort", write_argsort},
    {"matmul", write_matmul},
    {NULL},
};
