// The primitives that make, move and index tensors, as ONNX.
#include "prim/formats/onnx/export/export.h"

static sp_shape result_shape(const sp_node *node) {
  return sp_export_shape(node->results.items[0]);
}
static sp_wire one_int(sp_exporter *e, int64_t value) { return sp_wire_ints(e, &value, 1); }

static sp_wire size_attr(sp_exporter *e, const sp_node *node, const char *name) {
  return sp_wire_dim(e, sp_size_attr(node, name));
}

sp_wire sp_wire_expand(sp_wire x, sp_shape shape) {
  return SP_EMIT("Expand", {x, sp_wire_dims(x->exporter, shape.dims, shape.rank)});
}

sp_wire sp_wire_iota(sp_exporter *e, sp_dim size, int axis, int rank) {
  sp_arg limit = sp_dim_arg(size);
  sp_wire end = sp_wire_scalar(e, &limit, SP_I64), start = sp_wire_integer(end, 0);
  sp_wire iota = SP_EMIT("Range", {start, end, sp_wire_integer(end, 1)});
  if (rank == 1) return iota;
  return SP_EMIT("Unsqueeze", {iota, sp_wire_axes(e, SP_AXES(0, rank) & ~SP_AXIS(axis))});
}

static sp_wire between(sp_wire x, int axis, sp_wire start, sp_wire end) {
  return SP_EMIT("Slice", {x, start, end, one_int(x->exporter, axis)});
}

sp_wire sp_wire_first(sp_wire x, int axis, sp_dim count) {
  sp_wire end = sp_wire_dim(x->exporter, count);
  return between(x, axis, one_int(x->exporter, 0), end);
}

sp_wire sp_wire_flip(sp_wire x, int axis) {
  sp_exporter *e = x->exporter;
  sp_wire back = one_int(e, -1), before_start = one_int(e, INT64_MIN);
  return SP_EMIT("Slice", {x, back, before_start, one_int(e, axis), back});
}

sp_wire sp_wire_append(sp_wire x, int axis, sp_wire fill) {
  sp_wire widths = sp_wire_ints(x->exporter, (int64_t[]){0, 1}, 2);
  return SP_EMIT("Pad", {x, widths, fill, one_int(x->exporter, axis)});
}

// ---- Sources

static void collect_elements(sp_exporter *e, const sp_arg *literal, sp_dtype dtype,
                             sp_wire **next) {
  if (literal->kind == SP_ARG_LIST) {
    for (int i = 0; i < literal->count; i++)
      collect_elements(e, &literal->as.items[i], dtype, next);
  } else {
    sp_wire element = sp_wire_scalar(e, literal, dtype);
    *(*next)++ = SP_EMIT("Unsqueeze", {element, one_int(e, 0)});
  }
}

static sp_wire write_constant(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  sp_value result = node->results.items[0];
  sp_type type = sp_type_of(result);
  sp_tensor tensor;
  sp_static_tensor(&type, INT64_MAX, &tensor);
  tensor.data = (void *)result->data;
  if (tensor.data || !sp_element_count(&tensor)) return sp_wire_constant(e, &tensor);
  if (result->rank == 0) return sp_wire_scalar(e, &node->args[0], type.dtype);
  sp_wire *elements = SP_NEW(e->arena, sp_wire, sp_element_count(&tensor)), *end = elements;
  collect_elements(e, &node->args[0], type.dtype, &end);
  return sp_wire_reshape(sp_wire_concat(e, elements, (int)(end - elements), 0), type.shape);
}

// Runtimes count a Range's elements in floating point, which is exact only for a plain one.
static sp_wire write_arange(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  sp_wire y = sp_wire_iota(e, result_shape(node).dims[0], 0, 1);
  if (!sp_dim_is(sp_size_attr(node, "step"), 1)) y = SP_WIRE("Mul", y, size_attr(e, node, "step"));
  if (sp_dim_is(sp_size_attr(node, "start"), 0)) return y;
  return SP_WIRE("Add", y, size_attr(e, node, "start"));
}

static sp_wire write_shape(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return SP_EMIT_AS(e, SP_I64, "Shape", {x[0]});
}

// ---- Movement

static sp_wire write_reshape(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return sp_wire_reshape(sp_wire_unpack(x[0]), result_shape(node));
}

static sp_wire write_expand(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return sp_wire_expand(node->dtype == SP_BF16 ? sp_wire_widen(x[0]) : x[0], result_shape(node));
}

static sp_wire write_transpose(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return SP_EMIT("Transpose", {x[0]}, {*sp_attr(node, "perm")});
}

static sp_wire write_concat(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return sp_wire_concat(e, x, node->operands.count, sp_axis_of(node));
}

static sp_wire write_get_slice(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return SP_EMIT("Gather", {x[0], size_attr(e, node, "index")});
}

static int listed_axis(const sp_node *node, int i) {
  return (int)sp_attr(node, "axes")->as.items[i].as.integer;
}

// Entry i of a list of sizes, or `open` if it or the whole list is `none`.
static sp_dim listed_size(const sp_node *node, const char *name, int i, int64_t open) {
  sp_dim size = sp_has(node, name) ? sp_attr(node, name)->as.items[i].as.dim : NULL;
  return size ? size : sp_size_of(node->function, open);
}

static sp_wire write_slice(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  sp_dim starts[SP_MAX_RANK] = {0}, ends[SP_MAX_RANK] = {0}, steps[SP_MAX_RANK] = {0};
  int64_t axes[SP_MAX_RANK] = {0};
  int count = sp_attr(node, "axes")->count;
  for (int i = 0; i < count; i++) {
    axes[i] = listed_axis(node, i);
    steps[i] = listed_size(node, "steps", i, 1);
    starts[i] = listed_size(node, "starts", i, -1);  // Only a reversal has no start.
    ends[i] = listed_size(node, "ends", i, sp_dim_is(steps[i], -1) ? -INT64_MAX : INT64_MAX);
  }
  return SP_EMIT("Slice", {x[0], sp_wire_dims(e, starts, count), sp_wire_dims(e, ends, count),
                           sp_wire_ints(e, axes, count), sp_wire_dims(e, steps, count)});
}

// Each place reads the element that lands on it, or else the fill, put after the last element.
static sp_wire spread(sp_exporter *e, const sp_node *node, int i, sp_wire x, sp_wire fill) {
  int axis = listed_axis(node, i);
  sp_wire count = sp_wire_dim(e, node->operands.items[0]->dims[axis]);
  sp_wire places = sp_wire_iota(e, listed_size(node, "sizes", i, 0), 0, 1);
  sp_wire offset = SP_WIRE("Sub", places, sp_wire_dim(e, listed_size(node, "starts", i, 0)));
  sp_wire step = sp_wire_dim(e, listed_size(node, "steps", i, 1));
  step = sp_wire_maximum(step, sp_wire_integer(step, 1));  // Its check may run later.
  sp_wire source = sp_wire_minimum(SP_WIRE("Div", sp_wire_unary("Abs", offset), step), count);
  sp_wire lands = SP_WIRE("Equal", SP_WIRE("Mul", source, step), offset);
  sp_wire indices = sp_wire_where(lands, source, count);
  return SP_EMIT("Gather", {sp_wire_append(x, axis, fill), indices}, {SP_ATTR("axis", axis)});
}

static sp_wire write_unslice(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  sp_value placed = node->operands.items[0];
  sp_wire y = x[0], fill = sp_wire_widen(sp_wire_scalar(e, sp_attr(node, "value"), node->dtype));
  sp_dim widths[2 * SP_MAX_RANK] = {0};
  for (int i = 0; i < 2 * placed->rank; i++) widths[i] = sp_size_of(node->function, 0);
  bool pads = false;
  for (int i = 0; i < sp_attr(node, "axes")->count; i++) {
    if (!sp_dim_is(listed_size(node, "steps", i, 1), 1)) {
      y = spread(e, node, i, y, fill);
      continue;
    }
    int axis = listed_axis(node, i);
    widths[axis] = listed_size(node, "starts", i, 0);
    widths[placed->rank + axis] =
        sp_dim_sub(listed_size(node, "sizes", i, 0), sp_dim_add(widths[axis], placed->dims[axis]));
    pads = true;
  }
  return pads ? SP_EMIT("Pad", {y, sp_wire_dims(e, widths, 2 * placed->rank), fill}) : y;
}

// ---- Windows and indices

// Where each element of each window lies on the flat axis: [windows, size].
static sp_wire window_places(sp_exporter *e, const sp_node *node, sp_value windows) {
  const sp_dim *dims = windows->dims + sp_axis_of(node);
  sp_wire starts = SP_WIRE("Mul", sp_wire_iota(e, dims[0], 0, 2), size_attr(e, node, "step"));
  sp_wire within = SP_WIRE("Mul", sp_wire_iota(e, dims[1], 1, 2), size_attr(e, node, "dilation"));
  return SP_WIRE("Add", starts, within);
}

static sp_wire write_unfold(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return SP_EMIT("Gather", {x[0], window_places(e, node, node->results.items[0])},
                 {*sp_attr(node, "axis")});
}

static sp_wire scattered(sp_wire x, sp_wire indices, sp_wire values, int axis, const char *how) {
  return SP_EMIT("ScatterElements", {x, indices, values},
                 {SP_ATTR("axis", axis), SP_ATTR("reduction", how)});
}

static sp_wire write_fold(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  sp_value windows = node->operands.items[0];
  int axis = sp_axis_of(node);
  sp_dim count = sp_dim_mul(windows->dims[axis], windows->dims[axis + 1]);
  sp_shape merged = sp_with_dim(result_shape(node), axis, count), line = merged;
  for (int i = 0; i < line.rank; i++)
    line.dims[i] = i == axis ? count : sp_size_of(node->function, 1);
  sp_wire places = sp_wire_expand(sp_wire_reshape(window_places(e, node, windows), line), merged);
  sp_wire zeros = sp_wire_expand(sp_wire_integer(x[0], 0), result_shape(node));
  return scattered(zeros, places, sp_wire_reshape(x[0], merged), axis, "add");
}

static sp_wire write_take(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return SP_EMIT("GatherElements", {x[0], x[1]}, {*sp_attr(node, "axis")});
}

// ONNX does not say which of repeated indices is assigned, so all get the value of the last.
static sp_wire last_values(sp_exporter *e, const sp_node *node, sp_wire indices, sp_wire values) {
  sp_shape shape = sp_export_shape(sp_input(node, "indices"));
  int axis = sp_axis_of(node);
  sp_wire order = sp_wire_expand(sp_wire_iota(e, shape.dims[axis], axis, shape.rank), shape);
  sp_wire zeros = sp_wire_expand(sp_wire_integer(order, 0), result_shape(node));
  sp_wire writers =
      write_take(e, node, (sp_wire[]){scattered(zeros, indices, order, axis, "max"), indices});
  return write_take(e, node, (sp_wire[]){values, writers});
}

static sp_wire write_put(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  bool adds = sp_attr_is(node, "reduce", "add");
  return scattered(x[0], x[1], adds ? x[2] : last_values(e, node, x[1], x[2]), sp_axis_of(node),
                   adds ? "add" : "none");
}

// Runtimes disagree on the NonZero of a 0-D tensor, so that gets an axis, which is then cut off.
static sp_wire write_nonzero(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  bool is_scalar = node->operands.items[0]->rank == 0;
  sp_wire truths = sp_wire_cast(x[0], SP_BOOL);
  if (is_scalar) truths = SP_EMIT("Unsqueeze", {truths, one_int(e, 0)});
  sp_wire rows = sp_wire_unary("Transpose", SP_EMIT_AS(e, SP_I64, "NonZero", {truths}));
  return is_scalar ? sp_wire_first(rows, 1, sp_size_of(node->function, 0)) : rows;
}

const sp_export_rule sp_export_layout_rules[] = {
    {"constant", write_constant},
    {"arange", write_arange},
    {"shape", write_shape, .keeps_types = true},
    {"get_slice", write_get_slice, .keeps_types = true},
    {"reshape", write_reshape, .keeps_types = true},
    {"transpose", write_transpose, .keeps_types = true},
    {"expand", write_expand, .keeps_types = true},
    {"slice", write_slice, .keeps_types = true},
    {"unslice", write_unslice},
    {"concat", write_concat, .keeps_types = true},
    {"unfold", write_unfold, .keeps_types = true},
    {"fold", write_fold},
    {"take_along_axis", write_take, .keeps_types = true},
    {"put_along_axis", write_put},
    {"nonzero", write_nonzero, .keeps_types = true},
    {NULL},
};
