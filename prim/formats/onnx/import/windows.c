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
  return window;
}

void sp_onnx_check_listed_pads(const sp_onnx_node *node, const sp_window *window) {
  sp_onnx_ints pads = sp_onnx_int_list(node, "pads");
  bool are_zeros = true;
  for (int i = 0; i < pads.count; i++) are_zeros &= pads.items[i] == 0;
  for (int i = 0; i < pads.count && !are_zeros; i++) {
    sp_dim width = i < window->rank ? window->before[i] : window->after[i - window->rank];
    sp_check(node->f, sp_dim_eq(width, pads.items[i]), "'pads' must agree with 'auto_pad'");
  }
}

sp_window sp_onnx_window(const sp_onnx_node *node, const sp_dim *kernel) {
  sp_value x = sp_onnx_image(node);
  sp_window window = sp_onnx_listed_window(node, x->rank - 2, kernel);
  sp_auto_pad mode = sp_onnx_auto_pad(node);
  if (mode == SP_PAD_NONE) sp_clear_padding(&window);
  if (mode >= SP_PAD_SAME_UPPER) sp_set_same_padding(&window, x, mode == SP_PAD_SAME_LOWER);
  sp_onnx_check_listed_pads(node, &window);
  return window;
}

sp_value sp_onnx_with_plain_sizes(const sp_onnx_node *node, sp_value y, const sp_window *window) {
  if (sp_onnx_auto_pad(node) < SP_PAD_SAME_UPPER) return y;
  return sp_with_same_sizes(y, sp_onnx_input(node, 0), window);
}
