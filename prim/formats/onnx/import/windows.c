#include "prim/formats/onnx/import/windows.h"

sp_value sp_onnx_image(const sp_onnx_node *node) {
  sp_value x = sp_onnx_ranked_input(node, 0, 3, SP_MAX_RANK);
  if (x->rank - 2 > SP_MAX_SPATIAL_RANK)
    sp_onnx_refuse(node, "%d spatial axes are more than %d", x->rank - 2, SP_MAX_SPATIAL_RANK);
  return x;
}

void sp_onnx_spatial_attr(const sp_onnx_node *node, const char *name, int count, int least,
                          sp_dim *sizes) {
  sp_onnx_ints listed = sp_onnx_int_list(node, name);
  if (listed.count && listed.count != count)
    sp_onnx_reject(node, "'%s' must have %d entries, not %d", name, count, listed.count);
  for (int i = 0; i < count; i++) {
    int64_t size = listed.count ? listed.items[i] : least;
    if (size < least)
      sp_onnx_reject(node, "'%s' must be at least %d, not %lld", name, least, (long long)size);
    sizes[i] = sp_size_of(node->f, size);
  }
}

sp_auto_pad sp_onnx_auto_pad(const sp_onnx_node *node) {
  if (!*sp_onnx_text(node, "auto_pad", "")) return SP_PAD_AS_LISTED;
  return (sp_auto_pad)SP_ONNX_CHOICE(node, "auto_pad", "NOTSET", "VALID", "SAME_UPPER",
                                     "SAME_LOWER");
}

static void read_kernel(const sp_onnx_node *node, const sp_dim *kernel, sp_window *window) {
  bool is_listed = sp_onnx_int_list(node, "kernel_shape").count > 0;
  if (!kernel && !is_listed) sp_onnx_reject(node, "the attribute 'kernel_shape' is missing");
  sp_onnx_spatial_attr(node, "kernel_shape", window->rank, 1, window->kernel);
  for (int i = 0; kernel && i < window->rank; i++) {
    if (is_listed)
      sp_check(node->f, sp_dim_eq(kernel[i], window->kernel[i]),
               "'kernel_shape' must be the weight's");
    window->kernel[i] = sp_simplify(kernel[i]);
  }
}

sp_window sp_onnx_listed_window(const sp_onnx_node *node, int rank, const sp_dim *kernel) {
  sp_window window = {rank};
  sp_dim pads[2 * SP_MAX_SPATIAL_RANK] = {0};
  read_kernel(node, kernel, &window);
  sp_onnx_spatial_attr(node, "strides", rank, 1, window.stride);
  sp_onnx_spatial_attr(node, "dilations", rank, 1, window.dilation);
  sp_onnx_spatial_attr(node, "pads", 2 * rank, 0, pads);
  for (int i = 0; i < rank; i++) {
    window.before[i] = pads[i];
    window.after[i] = pads[rank + i];
  }
  if (sp_onnx_auto_pad(node) != SP_PAD_AS_LISTED) sp_clear_padding(&window);
  return window;
}

// With SAME padding the last window starts (size - 1) % stride before the last element.
sp_window sp_onnx_window(const sp_onnx_node *node, const sp_dim *kernel) {
  sp_value x = sp_onnx_image(node);
  sp_window window = sp_onnx_listed_window(node, x->rank - 2, kernel);
  sp_auto_pad mode = sp_onnx_auto_pad(node);
  for (int i = 0; mode >= SP_PAD_SAME_UPPER && i < window.rank; i++) {
    sp_dim covered = sp_dim_add(sp_dim_mod(sp_dim_sub(sp_size(x, 2 + i), 1), window.stride[i]), 1);
    sp_dim total = sp_dim_max(sp_dim_sub(sp_window_span(&window, i), covered), 0);
    window.before[i] = sp_dim_div(sp_dim_add(total, mode == SP_PAD_SAME_LOWER), 2);
    window.after[i] = sp_dim_sub(total, window.before[i]);
  }
  return window;
}

sp_value sp_onnx_with_plain_sizes(const sp_onnx_node *node, sp_value y, const sp_window *window) {
  if (sp_onnx_auto_pad(node) < SP_PAD_SAME_UPPER) return y;
  sp_shape shape = sp_shape_of(y);
  for (int i = 0; i < window->rank; i++) {
    sp_dim last = sp_dim_sub(sp_size(sp_onnx_input(node, 0), 2 + i), 1);
    shape.dims[2 + i] = sp_dim_add(sp_dim_div(last, window->stride[i]), 1);
  }
  return sp_reshape(y, shape);
}

bool sp_is_padded_evenly(const sp_window *window) {
  for (int i = 0; i < window->rank; i++) {
    if (!sp_same_dim(window->before[i], window->after[i])) return false;
  }
  return true;
}

void sp_clear_padding(sp_window *window) {
  for (int i = 0; i < window->rank; i++)
    window->before[i] = window->after[i] = sp_const(window->stride[i]->shapes, 0);
}

sp_value sp_even_out_padding(sp_value x, sp_window *window, sp_arg fill) {
  if (sp_is_padded_evenly(window)) return x;
  x = sp_pad_image(x, window, fill);
  sp_clear_padding(window);
  return x;
}
