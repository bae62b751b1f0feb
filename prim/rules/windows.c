#include "prim/rules/windows.h"

#include <math.h>

int sp_spatial_rank(const sp_call *call) {
  sp_require_rank(call, "x", 3, 2 + SP_MAX_SPATIAL_RANK);
  return sp_input(call, "x")->rank - 2;
}

void sp_read_spatial(const sp_call *call, const char *name, int least, sp_dim *sizes) {
  sp_function *f = call->function;
  int rank = sp_spatial_rank(call);
  sp_dims given = sp_sizes_attr(call, name);
  if (given.count != 1 && given.count != rank)
    sp_reject(call, "'%s' has %d entries for %d spatial axes", name, given.count, rank);
  const char *note = sp_format(&f->arena, "'%s' must be at least %d", name, least);
  for (int i = 0; i < rank; i++) {
    sizes[i] = given.items[given.count == 1 ? 0 : i];
    sp_check(f, sp_dim_ge(sizes[i], least), note);
  }
}

sp_window sp_read_window(const sp_call *call, sp_value weight) {
  sp_window window = {sp_spatial_rank(call)};
  sp_read_spatial(call, "stride", 1, window.stride);
  sp_read_spatial(call, "dilation", 1, window.dilation);
  sp_read_spatial(call, "padding", 0, window.before);
  sp_read_spatial(call, "padding", 0, window.after);
  if (!weight) sp_read_spatial(call, "kernel", 1, window.kernel);
  for (int i = 0; weight && i < window.rank; i++) {
    window.kernel[i] = sp_size(weight, 2 + i);
    sp_check(call->function, sp_dim_ge(window.kernel[i], 1), "the kernel must not be empty");
  }
  return window;
}

sp_dim sp_window_span(const sp_window *window, int index) {
  return sp_dim_add(sp_dim_mul(window->dilation[index], sp_dim_sub(window->kernel[index], 1)), 1);
}

sp_axes sp_kernel_axes(const sp_window *window) { return SP_AXES(2, 2 + window->rank); }

sp_shape sp_image_shape(sp_value x, const sp_dim *sizes, int rank) {
  sp_shape shape = {0};
  sp_append_dims(&shape, x, 0, 2);
  for (int i = 0; i < rank; i++) sp_append_dim(&shape, sizes[i]);
  return shape;
}

sp_arg sp_lowest(sp_dtype dtype) {
  return sp_is_float(dtype) ? sp_real_arg(-INFINITY) : sp_int_arg(sp_dtypes[dtype].least);
}

static sp_arg widths_by_axis(sp_function *f, const sp_dim *widths, int rank) {
  sp_shape all = SP_SHAPE(f, sp_size_of(f, 0), sp_size_of(f, 0));
  for (int i = 0; i < rank; i++) sp_append_dim(&all, widths[i]);
  return sp_dims_arg(f, all.dims, all.rank);
}

sp_value sp_pad_image(sp_value x, const sp_window *window, sp_arg fill) {
  sp_function *f = x->function;
  bool pads = false;
  for (int i = 0; i < window->rank; i++)
    pads |= !sp_dim_is(window->before[i], 0) || !sp_dim_is(window->after[i], 0);
  if (!pads) return x;
  return SP_OP(
      f, "pad", SP_ARG(x), SP_ATTR("before", widths_by_axis(f, window->before, window->rank)),
      SP_ATTR("after", widths_by_axis(f, window->after, window->rank)), SP_ATTR("value", fill));
}

static sp_value slide(const char *op, sp_value x, const sp_window *window, int index, int axis,
                      sp_arg size) {
  return SP_OP(x->function, op, SP_ARG(x), SP_ATTR("axis", axis), size,
               SP_ATTR("step", window->stride[index]),
               SP_ATTR("dilation", window->dilation[index]));
}

sp_value sp_windows(sp_value x, const sp_window *window, sp_arg fill) {
  int rank = window->rank, perm[SP_MAX_RANK] = {0, 1};
  x = sp_pad_image(x, window, fill);
  for (int i = 0; i < rank; i++) {
    x = slide("unfold", x, window, i, 2 + 2 * i, SP_ATTR("size", window->kernel[i]));
    perm[2 + i] = 3 + 2 * i;
    perm[2 + rank + i] = 2 + 2 * i;
  }
  return sp_transpose(x, perm);
}

sp_value sp_add_windows(sp_value windows, const sp_window *window, const sp_dim *lengths) {
  int rank = window->rank, perm[SP_MAX_RANK] = {0, 1};
  sp_window crop = *window;
  for (int i = 0; i < rank; i++) {
    perm[2 + 2 * i] = 2 + rank + i;
    perm[3 + 2 * i] = 2 + i;
    crop.before[i] = sp_dim_sub(0, window->before[i]);
    crop.after[i] = sp_dim_sub(0, window->after[i]);
  }
  sp_value x = sp_transpose(windows, perm);
  for (int i = rank - 1; i >= 0; i--)
    x = slide("fold", x, window, i, 2 + 2 * i, SP_ATTR("length", lengths[i]));
  return sp_pad_image(x, &crop, SP_ARG(0));
}

sp_value sp_earliness(sp_value image) {
  sp_dim count = sp_count(image, SP_AXES(2, image->rank));
  return sp_reshape(sp_sub(count, sp_iota(image->function, count, 0, 1)),
                    sp_reduced_shape(image, SP_AXES(0, 2), true));
}

sp_value sp_earliest_maximum(sp_value values, sp_value maxima, sp_value earliness, sp_axes axes) {
  sp_value is_nan = sp_not(sp_equal(values, values));
  maxima = sp_reshape(maxima, sp_reduced_shape(values, axes, true));
  sp_value wins = sp_or(sp_equal(values, maxima), is_nan);
  return sp_reduce_max(sp_where(wins, earliness, 0), axes, false);
}

sp_value sp_window_argmax(sp_value x, sp_value maxima, const sp_window *window) {
  sp_value earliness = sp_windows(sp_earliness(x), window, SP_ARG(0));
  sp_value values = sp_windows(x, window, sp_lowest(x->dtype));
  return sp_sub(sp_count(x, SP_AXES(2, x->rank)),
                sp_earliest_maximum(values, maxima, earliness, sp_kernel_axes(window)));
}
