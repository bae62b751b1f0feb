// Pooling: one value for each window of an image.
#include "prim/rules/pooling.h"

static sp_window read_pool(const sp_call *call) {
  sp_window window = sp_read_window(call, NULL);
  for (int i = 0; i < window.rank; i++) {
    sp_check(call->function, sp_dim_ge(sp_size(sp_input(call, "x"), 2 + i), 1),
             "a spatial axis must not be empty");
    sp_check(call->function, sp_dim_lt(window.before[i], sp_window_span(&window, i)),
             "the padding must be less than the window");
  }
  return window;
}

static sp_value max_pool(const sp_call *call) {
  sp_window window = read_pool(call);
  sp_value windows = sp_windows(sp_input(call, "x"), &window, sp_lowest(call->dtype));
  return sp_reduce_max(windows, sp_kernel_axes(&window), false);
}

// Only the first maximum gets the gradient. One spare place takes windows of nothing but padding.
static void max_pool_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value x = sp_input(call, "x");
  sp_window window = read_pool(call);
  sp_value winners = sp_flat_channels(sp_window_argmax(x, sp_output(call), &window));
  sp_dim count = sp_count(x, SP_AXES(2, x->rank)), places = sp_dim_add(count, 1);
  sp_value zeros = sp_full(call->function, x->dtype, sp_image_shape(x, &places, 1), SP_ARG(0));
  sp_value sums = sp_put(zeros, winners, sp_flat_channels(*dy), 2, "add");
  dx[0] = sp_reshape(sp_slice(sums, 2, NULL, count), sp_shape_of(x));
}

static sp_value window_sums(sp_value x, const sp_window *window) {
  return sp_sum(sp_windows(x, window, SP_ARG(0)), sp_kernel_axes(window), false);
}

static sp_value avg_pool(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x");
  sp_window window = read_pool(call);
  sp_value sums = window_sums(x, &window);
  if (sp_dim_is(sp_dim_sum(&f->shapes, window.before, window.rank), 0))
    return sp_div(sums, sp_dim_product(&f->shapes, window.kernel, window.rank));
  sp_value ones = sp_full(f, x->dtype, sp_reduced_shape(x, SP_AXES(0, 2), true), SP_ARG(1));
  return sp_div(sums, window_sums(ones, &window));
}

// A tensor whose last axis lines up with `axis` of one of that rank.
static sp_value aligned(sp_value x, int axis, int rank) {
  for (; axis < rank - 1; axis++) x = sp_unsqueeze(x, x->rank);
  return x;
}

// `bins` has a count for each spatial axis, or NULL for one that stays as it is.
static sp_value mean_of_equal_bins(sp_value x, const sp_dim *bins) {
  sp_shape shape = {0};
  sp_axes within = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    sp_dim count = axis < 2 ? NULL : bins[axis - 2];
    sp_append_dim(&shape, count ? count : sp_size(x, axis));
    if (!count) continue;
    within |= SP_AXIS(shape.rank);
    sp_append_dim(&shape, sp_dim_div(sp_size(x, axis), count));
  }
  if (!within) return x;
  x = sp_reshape(x, shape);
  return sp_div(sp_sum(x, within, false), sp_count(x, within));
}

static sp_value sums_of_bins(sp_value x, int axis, sp_dim count) {
  const sp_bins bins = sp_cut_into_bins(x->function, sp_size(x, axis), count);
  sp_value taken = sp_gather_bins(x, axis, bins);
  return sp_sum(sp_where(aligned(bins.is_first, axis, x->rank), taken, 0), SP_AXIS(axis), false);
}

// `y` has a bin of an axis of that size at each place along `axis`.
static sp_value over_widths(sp_value y, int axis, sp_dim size) {
  sp_value widths = sp_cut_into_bins(y->function, size, sp_size(y, axis)).widths;
  return sp_div(y, aligned(sp_cast(widths, y->dtype), axis, y->rank));
}

static bool has_equal_bins(sp_dim size, sp_dim count) {
  return sp_holds(sp_dim_ge(count, 1)) && sp_holds(sp_dim_eq(sp_dim_mod(size, count), 0));
}

static sp_value adaptive_avg_pool(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_dim sizes[SP_MAX_SPATIAL_RANK] = {0};
  sp_read_spatial(call, "sizes", 0, sizes);
  for (int axis = 2; axis < x->rank; axis++) {
    sp_dim size = sp_size(x, axis);
    sp_check(call->function, sp_dim_ge(size, 1), "a spatial axis must not be empty");
    if (has_equal_bins(size, sizes[axis - 2])) continue;
    x = over_widths(sums_of_bins(x, axis, sizes[axis - 2]), axis, size);
    sizes[axis - 2] = NULL;
  }
  return mean_of_equal_bins(x, sizes);
}

// Pixel i is in bin j if i * count < (j + 1) * size and j * size < (i + 1) * count. That is
// symmetric, so the bins that hold a pixel are themselves a bin, and nothing is scattered. With no
// bins, one of zeros stands in.
static void adaptive_avg_pool_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value x = sp_input(call, "x"), y = *dy;
  for (int axis = x->rank - 1; axis >= 2; axis--) {
    sp_dim size = sp_size(x, axis), count = sp_size(y, axis);
    y = over_widths(y, axis, size);
    if (has_equal_bins(size, count)) {
      sp_shape shape = sp_shape_of(y);
      y = sp_expand(sp_unsqueeze(y, axis + 1),
                    sp_insert_dim(shape, axis + 1, sp_dim_div(size, count)));
      y = sp_reshape(y, sp_with_dim(shape, axis, size));
    } else {
      y = sp_unslice(y, axis, sp_size_of(x->function, 0), sp_dim_max(count, 1), SP_ARG(0));
      y = sums_of_bins(y, axis, size);
    }
  }
  dx[0] = y;
}

#define WINDOW "*, kernel: sizes, stride: sizes, padding: sizes = 0, dilation: sizes = 1"

static const sp_op_spec ops[] = {
    {"max_pool", "x: number, " WINDOW,
     "The largest element of each window. Of tied maxima the first takes the gradient.",
     "%x: f32[n, 2, h + 1, w + 2] | max_pool(%x, kernel=[3, 2], stride=2, padding=[1, 0])",
     max_pool, .grad = max_pool_grad},
    {"avg_pool", "x: float, " WINDOW, "The mean of each window. Padding does not count toward it.",
     "%x: f32[n, 2, h + 1, w + 2] | avg_pool(%x, kernel=[3, 2], stride=2, padding=[1, 0])",
     avg_pool},
    {"adaptive_avg_pool", "x: float, *, sizes: sizes",
     "Averages each spatial axis into that many bins, which overlap if they do not divide it.",
     "%x: f32[n, 2, h + 1, w + 1] | adaptive_avg_pool(%x, sizes=[3, 1])", adaptive_avg_pool,
     .grad = adaptive_avg_pool_grad},
};
SP_OP_FAMILY(pool, ops);
