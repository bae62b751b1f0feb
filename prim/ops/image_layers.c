// Pools and resizing with the options that frameworks' layers have, and the plainer ops lack.
#include "prim/rules/pooling.h"
#include "prim/rules/resampling.h"

static sp_values pair(sp_value first, sp_value second) {
  sp_values results = sp_one_value(first);
  SP_PUSH(&first->function->arena, &results, second);
  return results;
}

static sp_values window_max(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_window window = sp_read_window(call, NULL);
  bool ceil_mode = sp_flag_attr(call, "ceil_mode");
  sp_value maxima = sp_max_pool(x, window, ceil_mode);
  window = sp_pool_window(x, window, ceil_mode);
  return pair(maxima, sp_window_argmax(x, maxima, &window));
}

static sp_value window_mean(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_window window = sp_read_window(call, NULL);
  bool ceil_mode = sp_flag_attr(call, "ceil_mode");
  if (!sp_has(call, "divisor"))
    return sp_average_pool(x, window, ceil_mode, sp_flag_attr(call, "counts_padding"));
  window = sp_pool_window(x, window, ceil_mode);
  sp_value sums = sp_sum(sp_windows(x, &window, SP_ARG(0)), sp_kernel_axes(&window), false);
  return sp_div(sums, sp_size_attr(call, "divisor"));
}

// Counted down from the end, the first place is the largest, so a tie goes to it. The first axis
// goes first, since its bins are whole rows.
static sp_values adaptive_max_pool(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x"), peaks = sp_stop_gradient(x);
  sp_dim sizes[SP_MAX_SPATIAL_RANK] = {0}, count = sp_count(x, SP_AXES(2, x->rank));
  sp_read_spatial(call, "sizes", 0, sizes);
  sp_value earliness = sp_earliness(x);
  for (int axis = 2; axis < x->rank; axis++) {
    sp_check(f, sp_dim_ge(sp_size(x, axis), 1), "a spatial axis must not be empty");
    const sp_bins bins = sp_cut_into_bins(f, sp_size(x, axis), sizes[axis - 2]);
    sp_value values = sp_gather_bins(peaks, axis, bins);
    peaks = sp_reduce_max(values, SP_AXIS(axis), false);
    earliness =
        sp_earliest_maximum(values, peaks, sp_gather_bins(earliness, axis, bins), SP_AXIS(axis));
  }
  sp_value places = sp_sub(count, earliness), channels = sp_flat_channels(x);
  return pair(sp_reshape(sp_take(channels, sp_flat_channels(places), 2), sp_shape_of(places)),
              places);
}

static sp_value antialiased_resize(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x"), scales = sp_input(call, "scales");
  sp_dim sizes[SP_MAX_SPATIAL_RANK] = {0};
  sp_read_spatial(call, "sizes", 0, sizes);
  sp_resampling how = {
      .filter = sp_attr_is(call, "mode", "cubic") ? SP_FILTER_CUBIC : SP_FILTER_LINEAR,
      .mapping = SP_MAP_CENTRES,
      .antialias = true,
      .excludes_outside = true,
      .cubic_slope = -0.5,
      .count = x->rank - 2,
  };
  if (scales) {
    if (scales->dtype != SP_F64) sp_reject(call, "the scales must be f64");
    sp_require_shape(scales, SP_SHAPE(f, sp_size_of(f, how.count)), "each axis needs one scale");
  }
  for (int i = 0; i < how.count; i++) {
    how.axes[i] = sp_stretch_to(x, 2 + i, sizes[i]);
    if (!scales) continue;
    sp_value scale = sp_slice(scales, 0, sp_size_of(f, i), sp_size_of(f, i + 1));
    how.axes[i].up = how.axes[i].down = NULL;
    how.axes[i].scale = sp_stop_gradient(sp_reshape(scale, (sp_shape){0}));
  }
  return sp_resample(x, &how);
}

#define WINDOW                                                                                   \
  "*, kernel: sizes, stride: sizes, padding: sizes = 0, dilation: sizes = 1, ceil_mode: flag = " \
  "false"

static const sp_op_spec ops[] = {
    {"window_max", "x: number, " WINDOW,
     "max_pool, and the place of each first maximum in its flattened channel. With ceil_mode the "
     "count of windows rounds up, but none starts past the image.",
     "%x: f32[n, 2, h + 2, w + 2] | window_max(%x, kernel=2, stride=2, ceil_mode=true)",
     .list_rule = window_max},
    {"window_mean", "x: float, " WINDOW ", counts_padding: flag = false, divisor: size = none",
     "avg_pool, with ceil_mode as in window_max. A window's sum is divided by the divisor, or else "
     "by its count of pixels, with its padding if counts_padding.",
     "%x: f32[n, 2, w + 1] | window_mean(%x, kernel=3, stride=2, padding=1, ceil_mode=true)",
     window_mean},
    {"adaptive_max_pool", "x: number, *, sizes: sizes",
     "The largest element of each bin of adaptive_avg_pool, and its place in its flattened "
     "channel.",
     "%x: f32[n, 2, h + 1, w + 1] | adaptive_max_pool(%x, sizes=[3, 1])",
     .list_rule = adaptive_max_pool},
    {"antialiased_resize",
     "x: float, scales: tensor?, *, sizes: sizes, mode: \"linear\" | \"cubic\" = \"linear\"",
     "Resizes by pixel centres, with a filter that widens along an axis that shrinks. Pixel i lies "
     "at (i + 0.5) / scale - 0.5; the scales are f64, or else each new size over the old.",
     "%x: f32[n, 2, h + 1, w + 1] | antialiased_resize(%x, sizes=[2, 3])", antialiased_resize},
};
SP_OP_FAMILY(image_layers, ops);
