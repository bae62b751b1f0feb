// Pools, and MaxUnpool.
#include "prim/formats/onnx/import/windows.h"
#include "prim/rules/pooling.h"

// With `auto_pad`, the specification gives the same count of windows in both modes.
static bool ceil_mode(const sp_onnx_node *node) {
  return sp_onnx_flag(node, "ceil_mode", false) && sp_onnx_auto_pad(node) == SP_PAD_AS_LISTED;
}

static sp_value in_column_order(sp_value places, sp_value x) {
  sp_value result = sp_mod(places, sp_size(x, -1));
  for (int axis = x->rank - 2; axis >= 2; axis--) {
    sp_value rest = sp_floor_div(places, sp_count(x, SP_AXES(axis + 1, x->rank)));
    result = sp_mul(result, sp_size(x, axis));
    result = sp_add(result, sp_mod(rest, sp_size(x, axis)));
  }
  return result;
}

// ONNX counts through the whole tensor, and `storage_order` turns only the spatial axes round.
static sp_value max_indices(const sp_onnx_node *node, sp_value maxima, sp_window window) {
  sp_value x = sp_onnx_input(node, 0);
  window = sp_pool_window(x, window, ceil_mode(node));
  sp_value places = sp_window_argmax(x, maxima, &window);
  if (sp_onnx_flag(node, "storage_order", false)) places = in_column_order(places, x);
  sp_value channels = sp_iota(node->f, sp_count(x, SP_AXES(0, 2)), 0, 1);
  channels = sp_reshape(channels, sp_reduced_shape(x, SP_AXES(2, x->rank), true));
  return sp_add(places, sp_mul(channels, sp_count(x, SP_AXES(2, x->rank))));
}

static void max_pool(const sp_onnx_node *node) {
  sp_window window = sp_onnx_window(node, NULL);
  sp_value y = sp_max_pool(sp_onnx_image(node), window, ceil_mode(node));
  sp_onnx_set_output(node, 0, sp_onnx_with_plain_sizes(node, y, &window));
  if (sp_onnx_wants(node, 1)) {
    sp_value indices = max_indices(node, y, window);
    sp_onnx_set_output(node, 1, sp_onnx_with_plain_sizes(node, indices, &window));
  } else {
    sp_onnx_ignore(node, "storage_order");
  }
}

static sp_value average_pool(const sp_onnx_node *node) {
  sp_window window = sp_onnx_window(node, NULL);
  bool counts_padding = sp_onnx_flag(node, "count_include_pad", false);
  sp_value y = sp_average_pool(sp_onnx_image(node), window, ceil_mode(node), counts_padding);
  return sp_onnx_with_plain_sizes(node, y, &window);
}

static sp_value norm(const sp_onnx_node *node, sp_value x, sp_axes axes, bool keepdim) {
  int64_t p = sp_onnx_int(node, "p", 2);
  if (p < 1) sp_onnx_reject(node, "'p' must be at least 1, not %lld", (long long)p);
  return SP_OP(node->f, "p_norm", SP_ARG(x), SP_ATTR("p", p),
               SP_ATTR("axis", sp_axes_arg(node->f, axes)), SP_ATTR("keepdim", keepdim));
}

static sp_value lp_pool(const sp_onnx_node *node) {
  sp_value x = sp_onnx_image(node);
  sp_window window = sp_onnx_window(node, NULL);
  window = sp_pool_window(x, window, ceil_mode(node));
  sp_value windows = sp_windows(x, &window, SP_ARG(0));
  sp_value y = norm(node, windows, sp_kernel_axes(&window), false);
  return sp_onnx_with_plain_sizes(node, y, &window);
}

static sp_value global_pool(const sp_onnx_node *node) {
  sp_value x = sp_onnx_ranked_input(node, 0, 3, SP_MAX_RANK);
  return sp_reduce(node->op->target, x, SP_AXES(2, x->rank), true);
}

static sp_value global_lp_pool(const sp_onnx_node *node) {
  sp_value x = sp_onnx_ranked_input(node, 0, 3, SP_MAX_RANK);
  return norm(node, x, SP_AXES(2, x->rank), true);
}

static sp_shape unpooled_shape(const sp_onnx_node *node, sp_value x) {
  sp_window window = sp_onnx_listed_window(node, x->rank - 2, NULL);
  sp_dims given = sp_onnx_sizes(node, 2);
  if (given.count) {
    if (given.count != x->rank)
      sp_onnx_reject(node, "the output's shape must have %d dims, not %d", x->rank, given.count);
    return sp_shape_from(node->f, given.items, given.count);
  }
  sp_shape shape = sp_shape_of(x);
  for (int i = 0; i < window.rank; i++) {
    sp_dim start = sp_dim_mul(sp_dim_sub(shape.dims[2 + i], 1), window.stride[i]);
    shape.dims[2 + i] = sp_dim_sub(sp_dim_add(start, sp_window_span(&window, i)),
                                   sp_dim_add(window.before[i], window.after[i]));
  }
  return shape;
}

// The indices count through the output, as they did through the input of the MaxPool it undoes.
static sp_value max_unpool(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_onnx_image(node), indices = sp_onnx_input(node, 1);
  sp_shape shape = unpooled_shape(node, x);
  for (int axis = 0; axis < shape.rank; axis++) sp_require_size(f, shape.dims[axis]);
  sp_dim count = sp_dim_product(&f->shapes, shape.dims, shape.rank);
  sp_value zeros = sp_full(f, x->dtype, SP_SHAPE(f, count), SP_ARG(0));
  return sp_reshape(SP_OP(f, "scatter", SP_ARG(zeros), SP_ARG(indices), SP_ARG(x)), shape);
}

static const sp_onnx_op ops[] = {
    {"MaxPool", .list_rule = max_pool},
    {"AveragePool", average_pool},
    {"LpPool", lp_pool},
    {"GlobalAveragePool", global_pool, "mean"},
    {"GlobalMaxPool", global_pool, "max"},
    {"GlobalLpPool", global_lp_pool},
    {"MaxUnpool", max_unpool, .since = 9},
};
SP_ONNX_FAMILY(pool, ops);
