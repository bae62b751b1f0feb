// Pools, and MaxUnpool.
#include "prim/formats/onnx/import/windows.h"

static sp_window pool_window(const sp_onnx_node *node) {
  sp_window window = sp_onnx_window(node, NULL);
  for (int i = 0; i < window.rank; i++) {
    sp_check(node->f, sp_dim_ge(sp_size(sp_onnx_input(node, 0), 2 + i), 1),
             "a spatial axis must not be empty");
    sp_dim widest = sp_dim_max(window.before[i], window.after[i]);
    sp_check(node->f, sp_dim_lt(widest, sp_window_span(&window, i)),
             "the padding must be less than the window");
  }
  return window;
}

// Rounding the count of windows up is padding by stride - 1 more, except that no window may start
// past the image. Padding that adds no window is left out.
static sp_window with_ceil_mode(const sp_onnx_node *node, sp_window window) {
  if (!sp_onnx_flag(node, "ceil_mode", false) || sp_onnx_auto_pad(node) != SP_PAD_AS_LISTED)
    return window;
  for (int i = 0; i < window.rank; i++) {
    sp_dim span = sp_window_span(&window, i), stride = window.stride[i];
    sp_dim after = sp_dim_sub(sp_dim_min(sp_dim_add(window.after[i], stride), span), 1);
    sp_dim room = sp_dim_add(sp_size(sp_onnx_input(node, 0), 2 + i), window.before[i]);
    room = sp_dim_sub(room, span);
    if (!sp_same_dim(sp_dim_div(sp_dim_add(room, after), stride),
                     sp_dim_div(sp_dim_add(room, window.after[i]), stride)))
      window.after[i] = after;
  }
  return window;
}

static sp_value pooled(const char *op, sp_value x, sp_window window, sp_arg fill) {
  sp_function *f = x->function;
  x = sp_even_out_padding(x, &window, fill);
  return SP_OP(f, op, SP_ARG(x), SP_ATTR("kernel", sp_dims_arg(f, window.kernel, window.rank)),
               SP_WINDOW_ATTRS(f, window));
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
static sp_value max_indices(const sp_onnx_node *node, sp_value maxima, const sp_window *window) {
  sp_value x = sp_onnx_input(node, 0), places = sp_window_argmax(x, maxima, window);
  if (sp_onnx_flag(node, "storage_order", false)) places = in_column_order(places, x);
  sp_value channels = sp_iota(node->f, sp_count(x, SP_AXES(0, 2)), 0, 1);
  channels = sp_reshape(channels, sp_reduced_shape(x, SP_AXES(2, x->rank), true));
  return sp_add(places, sp_mul(channels, sp_count(x, SP_AXES(2, x->rank))));
}

static void max_pool(const sp_onnx_node *node) {
  sp_value x = sp_onnx_image(node);
  sp_window window = with_ceil_mode(node, pool_window(node));
  sp_value y = pooled("max_pool", x, window, sp_lowest(x->dtype));
  sp_onnx_set_output(node, 0, sp_onnx_with_plain_sizes(node, y, &window));
  if (sp_onnx_wants(node, 1))
    sp_onnx_set_output(node, 1,
                       sp_onnx_with_plain_sizes(node, max_indices(node, y, &window), &window));
}

// Padding that counts becomes part of the image. What `ceil_mode` adds never counts.
static sp_value average_pool(const sp_onnx_node *node) {
  sp_value x = sp_widen(sp_onnx_image(node), NULL);
  sp_window listed = pool_window(node), window = with_ceil_mode(node, listed);
  if (sp_onnx_flag(node, "count_include_pad", false)) {
    x = sp_pad_image(x, &listed, SP_ARG(0));
    for (int i = 0; i < window.rank; i++) {
      window.before[i] = sp_size_of(node->f, 0);
      window.after[i] = sp_dim_sub(window.after[i], listed.after[i]);
    }
  }
  sp_value y = pooled("avg_pool", x, window, SP_ARG(0));
  if (!sp_is_padded_evenly(&window)) {
    sp_value ones = sp_full(node->f, x->dtype, sp_reduced_shape(x, SP_AXES(0, 2), true), SP_ARG(1));
    y = sp_div(y, pooled("avg_pool", ones, window, SP_ARG(0)));
  }
  return sp_cast(sp_onnx_with_plain_sizes(node, y, &window), sp_onnx_input(node, 0)->dtype);
}

static sp_value norm(const sp_onnx_node *node, sp_value x, sp_axes axes, bool keepdim) {
  int64_t p = sp_onnx_int(node, "p", 2);
  if (p < 1) sp_onnx_reject(node, "'p' must be at least 1, not %lld", (long long)p);
  return SP_OP(node->f, "p_norm", SP_ARG(x), SP_ATTR("p", p),
               SP_ATTR("axis", sp_axes_arg(node->f, axes)), SP_ATTR("keepdim", keepdim));
}

static sp_value lp_pool(const sp_onnx_node *node) {
  sp_window window = with_ceil_mode(node, pool_window(node));
  sp_value windows = sp_windows(sp_onnx_image(node), &window, SP_ARG(0));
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
    shape.dims[2 + i] = sp_dim_sub(sp_dim_add(start, window.kernel[i]),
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
