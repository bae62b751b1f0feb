// Convolutions, as matrix products with the filters on the left. The image's positions are then
// the product's columns, so neither the image nor the result needs a transpose.
#include "prim/rules/windows.h"

static sp_window read_filters(const sp_call *call) {
  int rank = 2 + sp_spatial_rank(call);
  sp_require_rank(call, "weight", rank, rank);
  return sp_read_window(call, sp_input(call, "weight"));
}

// Both ops split the weight's first axis into groups.
static sp_dim rows_in_group(const sp_call *call) {
  sp_dim groups = sp_size_attr(call, "groups"), rows = sp_size(sp_input(call, "weight"), 0);
  sp_check(call->function, sp_dim_ge(groups, 1), "'groups' must be at least 1");
  sp_check(call->function, sp_dim_eq(sp_dim_mod(rows, groups), 0),
           "'groups' must divide the weight's first dim");
  return sp_dim_div(rows, groups);
}

// [batch, groups, rows, columns], without the axis of groups if there is only one.
static sp_value as_matrices(const sp_call *call, sp_value x, sp_dim batch, sp_dim rows,
                            sp_dim columns) {
  sp_dim groups = sp_size_attr(call, "groups");
  sp_shape shape = SP_SHAPE(call->function, batch, rows, columns);
  return sp_reshape(x, sp_dim_is(groups, 1) ? shape : sp_insert_dim(shape, 1, groups));
}

static sp_value filter_matrices(const sp_call *call) {
  sp_value weight = sp_input(call, "weight");
  return as_matrices(call, weight, sp_size_of(call->function, 1), rows_in_group(call),
                     sp_count(weight, SP_AXES(1, weight->rank)));
}

// Each window is one element, and so the image already is its own windows.
static bool is_pointwise(const sp_window *window) {
  for (int i = 0; i < window->rank; i++) {
    if (!sp_dim_is(window->kernel[i], 1) || !sp_dim_is(window->stride[i], 1)) return false;
  }
  return true;
}

static sp_value conv(const sp_call *call) {
  sp_value x = sp_input(call, "x"), weight = sp_input(call, "weight");
  sp_window window = read_filters(call);
  sp_value filters = filter_matrices(call);
  sp_check(call->function,
           sp_dim_eq(sp_size(x, 1), sp_dim_mul(sp_size(weight, 1), sp_size_attr(call, "groups"))),
           "the channels must be the weight's second dim times 'groups'");
  sp_value windows = (is_pointwise(&window) ? sp_pad_image : sp_windows)(x, &window, SP_ARG(0));
  int first = windows->rank - window.rank;
  sp_value columns = as_matrices(call, windows, sp_size(x, 0), sp_size(filters, -1),
                                 sp_count(windows, SP_AXES(first, windows->rank)));
  sp_shape shape = SP_SHAPE(call->function, sp_size(x, 0), sp_size(weight, 0));
  sp_append_dims(&shape, windows, first, windows->rank);
  return sp_reshape(sp_matmul(filters, columns), shape);
}

// [batch, output channels, kernel..., x's positions...]: what each position adds to its window.
static sp_value contributions(const sp_call *call) {
  sp_value x = sp_input(call, "x"), weight = sp_input(call, "weight");
  sp_value filters = filter_matrices(call);
  sp_check(call->function, sp_dim_eq(sp_size(x, 1), sp_size(weight, 0)),
           "the channels must be the weight's first dim");
  sp_value columns =
      as_matrices(call, x, sp_size(x, 0), sp_size(filters, -2), sp_count(x, SP_AXES(2, x->rank)));
  sp_dim channels = sp_dim_mul(sp_size(weight, 1), sp_size_attr(call, "groups"));
  sp_shape shape = SP_SHAPE(call->function, sp_size(x, 0), channels);
  sp_append_dims(&shape, weight, 2, weight->rank);
  sp_append_dims(&shape, x, 2, x->rank);
  filters = sp_swap_axes(filters, filters->rank - 2, filters->rank - 1);
  return sp_reshape(sp_matmul(filters, columns), shape);
}

static sp_value conv_transpose(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_window window = read_filters(call);
  sp_dim extra[SP_MAX_SPATIAL_RANK] = {0}, lengths[SP_MAX_SPATIAL_RANK] = {0};
  sp_read_spatial(call, "output_padding", 0, extra);
  for (int i = 0; i < window.rank; i++) {
    sp_dim size = sp_size(x, 2 + i);
    sp_check(call->function, sp_dim_ge(size, 1), "a spatial axis must not be empty");
    lengths[i] =
        sp_dim_add(sp_dim_mul(sp_dim_sub(size, 1), window.stride[i]), sp_window_span(&window, i));
    window.after[i] = sp_dim_sub(window.after[i], extra[i]);
  }
  return sp_add_windows(contributions(call), &window, lengths);
}

static const sp_op_spec ops[] = {
    {"conv",
     "x: number, weight: number, *, stride: sizes = 1, padding: sizes = 0, dilation: sizes = 1, "
     "groups: size = 1",
     "Cross-correlates [batch, channels, ...] with filters [out, channels / groups, kernel...], "
     "over 1 to 3 spatial axes.",
     "%x: f32[n, 2, h + 1, w + 1], %f: f32[3, 2, 2, 3] | conv(%x, %f, stride=[2, 1], padding=1)",
     conv},
    {"conv_transpose",
     "x: number, weight: number, *, stride: sizes = 1, padding: sizes = 0, "
     "output_padding: sizes = 0, dilation: sizes = 1, groups: size = 1",
     "The adjoint of conv in its image, with filters [channels, out / groups, kernel...]. "
     "output_padding lengthens each axis at its end.",
     "%x: f32[n, 2, w + 1], %f: f32[2, 3, 3] | conv_transpose(%x, %f, stride=2, padding=1)",
     conv_transpose},
};
SP_OP_FAMILY(conv, ops);
