// Pools, and `unpool`.
#include <float.h>

#include "prim/formats/paddle/ops/windows.h"
#include "prim/rules/pooling.h"

// With `ceil_mode`, Paddle keeps a last window that starts past the image. This adds it, as `fill`.
// With no fill, it checks that there is none.
static sp_value with_empty_windows(sp_value y, sp_value x, const sp_window *window, sp_arg fill) {
  for (int i = 0; i < window->rank; i++) {
    sp_dim stride = window->stride[i];
    if (sp_holds(sp_dim_le(sp_dim_add(window->after[i], stride), window->kernel[i]))) continue;
    sp_dim padded = sp_dim_add(sp_size(x, 2 + i), sp_dim_add(window->before[i], window->after[i]));
    sp_dim count = sp_dim_add(
        sp_dim_div(sp_dim_add(sp_dim_sub(padded, window->kernel[i]), sp_dim_sub(stride, 1)),
                   stride),
        1);
    if (fill.kind != SP_ARG_NONE) {
      y = sp_unslice(y, 2 + i, sp_size_of(y->function, 0), count, fill);
    } else {
      sp_check(y->function, sp_dim_eq(sp_size(y, 2 + i), count),
               "a window must not start past the image");
    }
  }
  return y;
}

// Padding that counts is as wide at the end as at the start, even where the end has more.
static sp_value average(sp_value x, sp_window window, bool ceil_mode, bool counts_padding) {
  if (!counts_padding || sp_is_padded_evenly(&window))
    return sp_average_pool(x, window, ceil_mode, counts_padding);
  sp_window counted = window;
  for (int i = 0; i < window.rank; i++) {
    counted.after[i] = sp_dim_min(window.before[i], window.after[i]);
    window.after[i] = sp_dim_sub(window.after[i], counted.after[i]);
    window.before[i] = sp_size_of(x->function, 0);
  }
  return sp_average_pool(sp_pad_image(x, &counted, SP_ARG(0)), window, ceil_mode, false);
}

static sp_value power_pool(sp_value x, sp_window window, bool ceil_mode, double p) {
  window = sp_pool_window(x, window, ceil_mode);
  sp_value windows = sp_windows(sp_pow(sp_widen(x, NULL), p), &window, SP_ARG(0));
  return sp_pow(sp_sum(windows, sp_kernel_axes(&window), false), 1 / p);
}

static sp_value adaptive_pool(const sp_paddle_node *node, sp_value x, const sp_dim *sizes,
                              bool is_max) {
  sp_function *f = node->f;
  bool is_whole = true;
  for (int i = 0; i < x->rank - 2; i++) is_whole &= sp_dim_is(sizes[i], 1);
  if (is_whole && !is_max) return sp_reduce("mean", x, SP_AXES(2, x->rank), true);
  sp_values found = SP_OPS(f, is_max ? "adaptive_max_pool" : "adaptive_avg_pool", SP_ARG(x),
                           SP_ATTR("sizes", sp_dims_arg(f, sizes, x->rank - 2)));
  sp_paddle_set_all(node, found);
  return found.items[0];
}

// The ops that give indices have no "pooling_type". An adaptive pool's kernel is its result's size.
static sp_value pool(const sp_paddle_node *node) {
  enum { MAX, AVERAGE, POWER };
  int kind = sp_paddle_has(node, "pooling_type")
                 ? SP_PADDLE_CHOICE(node, "pooling_type", "max", "avg", "lp")
                 : MAX;
  sp_value x = sp_paddle_image(node, "x", 4, 5), y;
  sp_dim *kernel = sp_paddle_counted_sizes(node, "kernel_size", x->rank - 2).items;
  sp_window window = sp_paddle_window(node, x, kernel);
  bool ceil_mode = sp_paddle_flag(node, "ceil_mode"),
       is_exclusive = sp_paddle_flag(node, "exclusive");
  bool is_global = sp_paddle_flag(node, "global_pooling");
  if (sp_paddle_flag(node, "adaptive") || is_global) {
    if (kind == POWER) sp_paddle_refuse(node, "an adaptive or global pool of powers");
    for (int i = 0; is_global && i < window.rank; i++) kernel[i] = sp_size_of(node->f, 1);
    return sp_paddle_formatted(node, adaptive_pool(node, x, kernel, kind == MAX));
  }
  if (kind == POWER) {
    y = power_pool(x, window, ceil_mode, sp_paddle_real(node, "norm_type"));
  } else {
    y = kind == MAX ? sp_max_pool(x, window, ceil_mode)
                    : average(x, window, ceil_mode, !is_exclusive);
  }
  if (sp_paddle_wants(node, 1)) {
    sp_window read = sp_pool_window(x, window, ceil_mode);
    sp_paddle_set(node, 1, sp_window_argmax(x, y, &read));
  }
  bool has_fill = kind == MAX && sp_is_wide_float(x->dtype) && !sp_paddle_wants(node, 1);
  y = ceil_mode ? with_empty_windows(y, x, &window, has_fill ? SP_ARG(-FLT_MAX) : (sp_arg){0})
                : sp_paddle_plain_sizes(node, y, x, &window);
  return sp_paddle_formatted(node, y);
}

// For each of `count` windows on an axis of `size`, the places that it reads: [count, width].
// Window i starts at floor((i + u) alpha) - floor(u alpha). A shorter one repeats its last place.
static sp_value fractional_windows(sp_function *f, sp_dim size, sp_dim count, sp_dim kernel,
                                   double random_u) {
  sp_check(f,
           sp_dim_and(sp_dim_ge(count, 1),
                      sp_dim_le(sp_dim_add(count, sp_dim_max(kernel, 1)), sp_dim_add(size, 1))),
           "the windows must fit in the image");
  bool has_kernel = !sp_dim_is(kernel, 0);
  sp_value alpha = sp_div(sp_constant(f, SP_F32, SP_ARG(sp_dim_sub(size, kernel))),
                          sp_dim_max(sp_dim_sub(count, has_kernel ? 1 : 0), 1));
  sp_value u = sp_scalar_like(alpha, random_u);
  if (!has_kernel) {
    sp_dim base = sp_dim_div(size, count);
    sp_value most = sp_sub(sp_div(sp_dim_add(base, 2), alpha), 1);
    u = sp_mul(u, sp_minimum(most, sp_sub(sp_div(sp_dim_sub(sp_dim_add(size, 1), base), alpha),
                                          sp_dim_sub(count, 1))));
  }
  sp_value edges =
      sp_mul(sp_add(sp_cast(sp_iota(f, sp_dim_add(count, 1), 0, 2), SP_F32), u), alpha);
  edges = sp_cast(edges, SP_I64);
  edges = sp_sub(edges, sp_cast(sp_mul(u, alpha), SP_I64));
  sp_value starts = sp_slice(edges, 0, NULL, count);
  sp_value ends = has_kernel ? sp_add(starts, kernel) : sp_slice(edges, 0, sp_size_of(f, 1), NULL);
  sp_value places = sp_add(
      starts, sp_iota(f, has_kernel ? kernel : sp_dim_add(sp_dim_div(size, count), 2), 1, 2));
  return sp_minimum(places, sp_sub(sp_minimum(ends, size), 1));
}

// The last axis goes first, so that of tied maxima the first in row-major order wins.
static sp_value fractional_max_pool(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_ranked(node, "x", 4, 5);
  sp_dim *counts = sp_paddle_counted_sizes(node, "output_size", x->rank - 2).items;
  sp_dim *kernel = sp_paddle_counted_sizes(node, "kernel_size", x->rank - 2).items;
  double random_u = sp_paddle_real(node, "random_u");
  if (!(random_u > 0 && random_u < 1))
    sp_paddle_refuse(node, "a 'random_u' that is left to chance");
  sp_value places = sp_iota(f, sp_count(x, SP_AXES(2, x->rank)), 0, 1);
  sp_value both[] = {
      x, sp_expand(sp_reshape(places, sp_reduced_shape(x, SP_AXES(0, 2), true)), sp_shape_of(x))};
  for (int axis = x->rank - 1; axis >= 2; axis--) {
    sp_value read = fractional_windows(f, sp_size(x, axis), counts[axis - 2], kernel[axis - 2],
                                       random_u),
             best = NULL;
    for (int i = 0; i < 2; i++) {
      sp_value windows = SP_OP(f, "gather", SP_ARG(both[i]), SP_ARG(read), SP_ATTR("axis", axis));
      if (!best) best = sp_reduce("argmax", windows, SP_AXIS(axis + 1), true);
      both[i] = sp_reshape(sp_take(windows, best, axis + 1),
                           sp_remove_dim(sp_shape_of(windows), axis + 1));
    }
  }
  sp_paddle_set(node, 1, both[1]);
  return both[0];
}

static sp_value flat_channels(sp_value x) {
  return sp_reshape(x, sp_image_shape(x, (sp_dim[]){sp_count(x, SP_AXES(2, x->rank))}, 1));
}

static sp_value unpool(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_image(node, "x", 4, 5),
           places = sp_paddle_image(node, "indices", x->rank, x->rank);
  sp_dims sizes = sp_paddle_sizes(node, "output_size");
  if (sizes.count < x->rank - 2) sp_paddle_reject(node, "'output_size' needs each spatial axis");
  sp_shape shape = sp_image_shape(x, sizes.items + sizes.count - (x->rank - 2), x->rank - 2);
  for (int axis = 2; axis < x->rank; axis++) sp_require_size(f, shape.dims[axis]);
  sp_value zeros = flat_channels(sp_full(f, x->dtype, shape, SP_ARG(0)));
  places = flat_channels(places);
  return sp_paddle_formatted(
      node, sp_reshape(sp_put(zeros, places, flat_channels(x), 2, "assign"), shape));
}

static const sp_paddle_rule rules[] = {
    {"pool2d", "x kernel_size", .function = pool},
    {"pool3d", "x", .function = pool},
    {"lp_pool2d", "x", .function = pool},
    {"max_pool2d_with_index", "x", .function = pool},
    {"max_pool3d_with_index", "x", .function = pool},
    {"fractional_max_pool2d", "x | return_mask", .function = fractional_max_pool},
    {"fractional_max_pool3d", "x | return_mask", .function = fractional_max_pool},
    {"unpool", "x indices output_size | ksize strides padding", .function = unpool},
    {"unpool3d", "x indices | ksize strides paddings", .function = unpool},
};
SP_PADDLE_FAMILY(pool, rules);
