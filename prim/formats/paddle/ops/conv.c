// Convolutions, and `unfold` and `fold`, which lay their windows out as columns.
#include "prim/formats/paddle/ops/windows.h"

enum { EXPLICIT, SAME, VALID };

static int padding_algorithm(const sp_paddle_node *node) {
  if (!sp_paddle_has(node, "padding_algorithm")) return EXPLICIT;
  return SP_PADDLE_CHOICE(node, "padding_algorithm", "EXPLICIT", "SAME", "VALID");
}

static void read_steps(const sp_paddle_node *node, const char *name, int rank, sp_dim *steps) {
  sp_dim *given =
      sp_paddle_has(node, name) ? sp_paddle_counted_sizes(node, name, rank).items : NULL;
  for (int i = 0; i < rank; i++) {
    steps[i] = given ? given[i] : sp_size_of(node->f, 1);
    sp_check(node->f, sp_dim_ge(steps[i], 1), "strides and dilations must be positive");
  }
}

// "paddings" has one width for each axis, or a pair. SAME padding also turns dilation off.
sp_window sp_paddle_window(const sp_paddle_node *node, sp_value x, const sp_dim *kernel) {
  sp_window window = {x->rank - 2};
  read_steps(node, "strides", window.rank, window.stride);
  read_steps(node, "dilations", window.rank, window.dilation);
  int each = sp_paddle_sizes(node, "paddings").count == window.rank ? 1 : 2,
      algorithm = padding_algorithm(node);
  sp_dim *widths = sp_paddle_counted_sizes(node, "paddings", each * window.rank).items;
  for (int i = 0; i < window.rank; i++, widths += each) {
    window.kernel[i] = kernel[i];
    sp_check(node->f, sp_dim_ge(kernel[i], 1), "the kernel must not be empty");
    window.before[i] = widths[0];
    window.after[i] = widths[each - 1];
    if (algorithm == SAME) window.dilation[i] = sp_size_of(node->f, 1);
  }
  if (algorithm == VALID) sp_clear_padding(&window);
  if (algorithm == SAME) sp_set_same_padding(&window, x, false);
  return window;
}

sp_value sp_paddle_plain_sizes(const sp_paddle_node *node, sp_value y, sp_value x,
                               const sp_window *window) {
  return padding_algorithm(node) == SAME ? sp_with_same_sizes(y, x, window) : y;
}

static sp_value conv(const sp_paddle_node *node) {
  sp_value x = sp_paddle_image(node, "x", 4, 5),
           filter = sp_paddle_ranked(node, "filter", x->rank, x->rank);
  sp_window window = sp_paddle_window(node, x, filter->dims + 2);
  sp_value padded = sp_even_out_padding(x, &window, SP_ARG(0));
  sp_value y =
      SP_OP(node->f, "conv", SP_ARG(padded), SP_ARG(filter), SP_WINDOW_ATTRS(node->f, window),
            SP_ATTR("groups", sp_paddle_size(node, "groups")));
  return sp_paddle_formatted(node, sp_paddle_plain_sizes(node, y, x, &window));
}

// The catalogue cuts both ends alike and can then lengthen the end; the rest is a crop.
static sp_value conv_transpose(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_image(node, "x", 4, 5),
           filter = sp_paddle_ranked(node, "filter", x->rank, x->rank);
  sp_window window = sp_paddle_window(node, x, filter->dims + 2), crop = window;
  bool has_sizes = sp_paddle_sizes(node, "output_size").count,
       has_extra = sp_paddle_sizes(node, "output_padding").count;
  sp_dim extra[SP_MAX_SPATIAL_RANK] = {0};
  sp_clear_padding(&crop);
  for (int i = 0; i < window.rank; i++) {
    sp_dim change = sp_dim_sub(window.before[i], window.after[i]);
    if (has_sizes) {
      sp_dim last = sp_dim_mul(sp_dim_sub(sp_size(x, 2 + i), 1), window.stride[i]);
      sp_dim even =
          sp_dim_sub(sp_dim_add(last, sp_window_span(&window, i)), sp_dim_mul(window.before[i], 2));
      change = sp_dim_sub(sp_paddle_counted_sizes(node, "output_size", window.rank).items[i], even);
    } else if (has_extra) {
      change =
          sp_dim_add(change, sp_paddle_counted_sizes(node, "output_padding", window.rank).items[i]);
    }
    extra[i] = sp_dim_max(change, 0);
    crop.after[i] = sp_dim_min(change, 0);
  }
  sp_value y = SP_OP(f, "conv_transpose", SP_ARG(x), SP_ARG(filter), SP_WINDOW_ATTRS(f, window),
                     SP_ATTR("output_padding", sp_dims_arg(f, extra, window.rank)),
                     SP_ATTR("groups", sp_paddle_size(node, "groups")));
  return sp_paddle_formatted(node, sp_pad_image(y, &crop, SP_ARG(0)));
}

// Here the paddings are top, left, bottom and right.
static sp_window column_window(const sp_paddle_node *node) {
  sp_window window = {2};
  read_steps(node, "kernel_sizes", 2, window.kernel);
  read_steps(node, "strides", 2, window.stride);
  read_steps(node, "dilations", 2, window.dilation);
  sp_dim *widths = sp_paddle_counted_sizes(node, "paddings", 4).items;
  for (int i = 0; i < 2; i++) {
    window.before[i] = widths[i];
    window.after[i] = widths[2 + i];
  }
  return window;
}

static sp_value unfold(const sp_paddle_node *node) {
  sp_window window = column_window(node);
  sp_value y = sp_windows(sp_paddle_ranked(node, "x", 4, 4), &window, SP_ARG(0));
  return sp_reshape(
      y, SP_SHAPE(node->f, sp_size(y, 0), sp_count(y, SP_AXES(1, 4)), sp_count(y, SP_AXES(4, 6))));
}

static sp_value fold(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_widen(sp_paddle_ranked(node, "x", 3, 3), NULL);
  sp_window window = column_window(node);
  sp_dim *sizes = sp_paddle_counted_sizes(node, "output_sizes", 2).items;
  sp_dim channels = sp_dim_div(sp_size(x, 1), sp_dim_mul(window.kernel[0], window.kernel[1]));
  sp_shape shape = SP_SHAPE(f, sp_size(x, 0), channels, window.kernel[0], window.kernel[1]);
  for (int i = 0; i < 2; i++) {
    sizes[i] = sp_dim_add(sizes[i], sp_dim_add(window.before[i], window.after[i]));
    sp_dim room = sp_dim_sub(sizes[i], sp_window_span(&window, i));
    sp_check(f, sp_dim_ge(room, 0), "the window must fit in the image");
    sp_append_dim(&shape, sp_dim_add(sp_dim_div(room, window.stride[i]), 1));
  }
  sp_check(f, sp_dim_eq(sp_size(x, 2), sp_dim_mul(shape.dims[4], shape.dims[5])),
           "each place of the window needs one column");
  return sp_add_windows(sp_reshape(x, shape), &window, sizes);
}

static const sp_paddle_rule rules[] = {
    {"conv2d", "x filter", .function = conv},
    {"conv3d", "x filter", .function = conv},
    {"depthwise_conv2d", "x filter", .function = conv},
    {"conv2d_transpose", "x filter output_size", .function = conv_transpose},
    {"conv3d_transpose", "x filter", .function = conv_transpose},
    {"depthwise_conv2d_transpose", "x filter output_size", .function = conv_transpose},
    {"unfold", "x", .function = unfold},
    {"fold", "x", .function = fold},
};
SP_PADDLE_FAMILY(conv, rules);
