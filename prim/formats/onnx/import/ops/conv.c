// Convolutions, and Col2Im, which adds windows up as a transposed one does.
#include "prim/formats/onnx/import/windows.h"

static sp_value weight_of(const sp_onnx_node *node) {
  sp_value x = sp_onnx_image(node), weight = sp_onnx_ranked_input(node, 1, x->rank, x->rank);
  if (weight->dtype != x->dtype) sp_onnx_reject(node, "the image and weight must have one type");
  return sp_widen(weight, NULL);
}

static sp_value with_bias(const sp_onnx_node *node, sp_value y) {
  sp_value bias = sp_onnx_optional(node, 2);
  if (bias) {
    sp_require_shape(bias, SP_SHAPE(node->f, sp_size(y, 1)), "each filter needs one bias");
    sp_shape by_channel = sp_reduced_shape(y, ~SP_AXIS(1), true);
    y = sp_add(y, sp_reshape(sp_widen(bias, NULL), by_channel));
  }
  return sp_cast(y, sp_onnx_input(node, 0)->dtype);
}

static sp_value conv(const sp_onnx_node *node) {
  sp_value weight = weight_of(node);
  sp_window window = sp_onnx_window(node, weight->dims + 2);
  sp_value x = sp_even_out_padding(sp_widen(sp_onnx_image(node), NULL), &window, SP_ARG(0));
  sp_value y = SP_OP(node->f, "conv", SP_ARG(x), SP_ARG(weight), SP_WINDOW_ATTRS(node->f, window),
                     SP_ATTR("groups", sp_onnx_int(node, "group", 1)));
  return with_bias(node, sp_onnx_with_plain_sizes(node, y, &window));
}

// The size that `output_shape` or SAME padding asks for, or NULL.
static sp_dim wanted_size(const sp_onnx_node *node, const sp_window *window, int index) {
  sp_onnx_ints listed = sp_onnx_int_list(node, "output_shape");
  if (!listed.count) {
    sp_dim size = sp_size(sp_onnx_input(node, 0), 2 + index);
    return sp_onnx_auto_pad(node) >= SP_PAD_SAME_UPPER ? sp_dim_mul(size, window->stride[index])
                                                       : NULL;
  }
  if (listed.count != window->rank && listed.count != window->rank + 2)
    sp_onnx_reject(node, "'output_shape' must have %d entries, not %d", window->rank, listed.count);
  int64_t size = listed.items[listed.count - window->rank + index];
  if (size < 0) sp_onnx_reject(node, "'output_shape' must not be negative");
  return sp_size_of(node->f, size);
}

// A result that is too long is cut at both ends; one that is too short grows at its end.
static void pad_to_wanted_size(const sp_onnx_node *node, sp_window *window, int i, sp_dim extra) {
  sp_dim wanted = wanted_size(node, window, i);
  if (!wanted) return;
  sp_dim last = sp_dim_sub(sp_size(sp_onnx_input(node, 0), 2 + i), 1);
  sp_dim full = sp_dim_add(sp_dim_mul(last, window->stride[i]), sp_window_span(window, i));
  sp_dim total = sp_dim_sub(sp_dim_add(full, extra), wanted);
  int rounds_up = sp_onnx_auto_pad(node) != SP_PAD_SAME_UPPER;
  window->before[i] = sp_dim_div(sp_dim_add(sp_dim_max(total, 0), rounds_up), 2);
  window->after[i] = sp_dim_sub(total, window->before[i]);
}

// The catalogue cuts both ends alike and can then lengthen the end; the rest is a crop.
static sp_value conv_transpose(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value weight = weight_of(node), x = sp_widen(sp_onnx_image(node), NULL);
  sp_window window = sp_onnx_listed_window(node, x->rank - 2, weight->dims + 2), crop = window;
  sp_dim extra[SP_MAX_SPATIAL_RANK] = {0};
  sp_onnx_spatial_attr(node, "output_padding", window.rank, 0, extra);
  sp_clear_padding(&crop);
  if (sp_onnx_auto_pad(node) == SP_PAD_NONE) sp_clear_padding(&window);
  for (int i = 0; i < window.rank; i++) {
    pad_to_wanted_size(node, &window, i, extra[i]);
    sp_dim change = sp_dim_add(extra[i], sp_dim_sub(window.before[i], window.after[i]));
    extra[i] = sp_dim_max(change, 0);
    crop.after[i] = sp_dim_min(change, 0);
  }
  // The specification has `output_shape` override `pads`.
  if (!sp_onnx_int_list(node, "output_shape").count) sp_onnx_check_listed_pads(node, &window);
  sp_value y = SP_OP(f, "conv_transpose", SP_ARG(x), SP_ARG(weight), SP_WINDOW_ATTRS(f, window),
                     SP_ATTR("output_padding", sp_dims_arg(f, extra, window.rank)),
                     SP_ATTR("groups", sp_onnx_int(node, "group", 1)));
  return with_bias(node, sp_pad_image(y, &crop, SP_ARG(0)));
}

static sp_value col2im(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_onnx_ranked_input(node, 0, 3, 3);
  sp_dims sizes = sp_onnx_sizes(node, 1), block = sp_onnx_sizes(node, 2);
  if (!sizes.count || block.count != sizes.count)
    sp_onnx_reject(node, "the image's and the block's shape must have one length");
  if (sizes.count > SP_MAX_SPATIAL_RANK)
    sp_onnx_refuse(node, "%d spatial axes are more than %d", sizes.count, SP_MAX_SPATIAL_RANK);
  sp_window window = sp_onnx_listed_window(node, sizes.count, block.items);
  sp_shape shape = SP_SHAPE(f, sp_size(x, 0), sp_size(x, 1));
  for (int i = 0; i < window.rank; i++) {
    sp_check(f, sp_dim_ge(block.items[i], 1), "a block must not be empty");
    sp_append_dim(&shape, block.items[i]);
  }
  for (int i = 0; i < window.rank; i++) {
    sizes.items[i] = sp_dim_add(sizes.items[i], sp_dim_add(window.before[i], window.after[i]));
    sp_dim room = sp_dim_sub(sizes.items[i], sp_window_span(&window, i));
    sp_check(f, sp_dim_ge(room, 0), "the block must fit in the image");
    sp_append_dim(&shape, sp_dim_add(sp_dim_div(room, window.stride[i]), 1));
  }
  sp_dim area = sp_dim_max(sp_dim_product(&f->shapes, block.items, block.count), 1);
  sp_dim places = sp_dim_product(&f->shapes, shape.dims + 2 + window.rank, window.rank);
  sp_check(f, sp_dim_eq(sp_dim_mod(sp_size(x, 1), area), 0), "the rows must be whole blocks");
  sp_check(f, sp_dim_eq(sp_size(x, 2), places), "each place of the block needs one column");
  shape.dims[1] = sp_dim_div(sp_size(x, 1), area);
  sp_value windows = sp_reshape(sp_widen(x, NULL), shape);
  return sp_cast(sp_add_windows(windows, &window, sizes.items), x->dtype);
}

static const sp_onnx_op ops[] = {
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"Col2Im", col2im, .since = 18},
};
SP_ONNX_FAMILY(conv, ops);
