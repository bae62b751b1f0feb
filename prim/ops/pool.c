// Pooling: one value for each window of an image.
#include "prim/rules/windows.h"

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

static sp_value flat_channels(sp_value x) {
  return sp_reshape(x, sp_image_shape(x, (sp_dim[]){sp_count(x, SP_AXES(2, x->rank))}, 1));
}

// Only the first maximum gets the gradient. One spare place takes windows of nothing but padding.
static void max_pool_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value x = sp_input(call, "x");
  sp_window window = read_pool(call);
  sp_value winners = flat_channels(sp_window_argmax(x, sp_output(call), &window));
  sp_dim count = sp_count(x, SP_AXES(2, x->rank)), places = sp_dim_add(count, 1);
  sp_value zeros = sp_full(call->function, x->dtype, sp_image_shape(x, &places, 1), SP_ARG(0));
  sp_value sums = sp_put(zeros, winners, flat_channels(*dy), 2, "add");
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

static sp_value mean_of_equal_bins(sp_value x, int axis, sp_dim bins) {
  sp_dim width = sp_dim_div(sp_size(x, axis), bins);
  sp_shape shape = sp_insert_dim(sp_with_dim(sp_shape_of(x), axis, bins), axis + 1, width);
  return sp_div(sp_sum(sp_reshape(x, shape), SP_AXIS(axis + 1), false), width);
}

// Bin i runs from floor(i * size / bins) to ceil((i + 1) * size / bins), so none is wider than
// size // bins + 2. Each is gathered at that width, and what lies past its end is masked.
static sp_value mean_of_bins(sp_value x, int axis, sp_dim bins) {
  sp_function *f = x->function;
  sp_dim size = sp_size(x, axis), divisor = sp_dim_max(bins, 1);
  sp_value scaled = sp_mul(sp_iota(f, bins, 0, 2), size), start = sp_floor_div(scaled, divisor);
  sp_value end = sp_floor_div(sp_add(scaled, sp_dim_add(size, sp_dim_sub(divisor, 1))), divisor);
  sp_value at = sp_add(start, sp_iota(f, sp_dim_add(sp_dim_div(size, divisor), 2), 1, 2));
  sp_value taken = SP_OP(f, "gather", SP_ARG(x), SP_ARG(sp_minimum(at, sp_dim_sub(size, 1))),
                         SP_ATTR("axis", axis));
  sp_value kept = sp_where(aligned(sp_less(at, end), axis, x->rank), taken, 0);
  sp_value counts = sp_reshape(sp_cast(sp_sub(end, start), x->dtype), SP_SHAPE(f, bins));
  counts = aligned(counts, axis, x->rank);
  return sp_div(sp_sum(kept, SP_AXIS(axis + 1), false), counts);
}

static sp_value adaptive_avg_pool(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_dim sizes[SP_MAX_SPATIAL_RANK] = {0};
  sp_read_spatial(call, "sizes", 0, sizes);
  for (int axis = 2; axis < x->rank; axis++) {
    sp_dim size = sp_size(x, axis), bins = sizes[axis - 2];
    sp_check(call->function, sp_dim_ge(size, 1), "a spatial axis must not be empty");
    bool divides = sp_holds(sp_dim_ge(bins, 1)) && sp_holds(sp_dim_eq(sp_dim_mod(size, bins), 0));
    x = (divides ? mean_of_equal_bins : mean_of_bins)(x, axis, bins);
  }
  return x;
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
     "%x: f32[n, 2, h + 1, w + 1] | adaptive_avg_pool(%x, sizes=[3, 1])", adaptive_avg_pool},
};
SP_OP_FAMILY(pool, ops);
