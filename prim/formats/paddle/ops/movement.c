// Ops that reshape, join, cut, repeat and pad.
#include "prim/formats/paddle/rules.h"

// A 0 keeps the input's dim, unless the input is known to be empty.
static sp_value reshape(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  sp_shape shape = sp_paddle_shape(node, "shape");
  for (int axis = 0; axis < shape.rank && axis < x->rank; axis++) {
    if (sp_dim_is(shape.dims[axis], 0) && !sp_dim_is(sp_numel(x), 0))
      shape.dims[axis] = sp_size(x, axis);
  }
  return sp_reshape(x, shape);
}

// A listed dim that is not 1 stays. Of a dynamic one, the declared rank shows what Paddle assumed.
static sp_value squeeze(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  sp_axes listed = sp_paddle_axes(node, "axis", x->rank), ones = 0, unknown = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    if (listed && !(listed & SP_AXIS(axis))) continue;
    sp_truth is_one = sp_prove(sp_dim_eq(sp_size(x, axis), 1));
    if (is_one == SP_PROVED) ones |= SP_AXIS(axis);
    if (is_one == SP_UNKNOWN) unknown |= SP_AXIS(axis);
  }
  bool keeps_unknown =
      sp_paddle_result_type(node, 0)->tensor.rank >= x->rank - __builtin_popcount(ones);
  for (int axis = 0; axis < x->rank; axis++) {
    if (!(unknown & SP_AXIS(axis))) continue;
    sp_dim is_one = sp_dim_eq(sp_size(x, axis), 1);
    sp_check(node->f, keeps_unknown ? sp_dim_not(is_one) : is_one,
             "the rank must not depend on a size");
  }
  return sp_reshape(x, sp_reduced_shape(x, keeps_unknown ? ones : ones | unknown, false));
}

// Each axis counts in the result of those before it.
static sp_value unsqueeze(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  sp_dims axes = sp_paddle_sizes(node, "axis");
  for (int i = 0; i < axes.count; i++) {
    if (!sp_is_constant(axes.items[i])) sp_paddle_refuse(node, "'axis' must be a constant");
    x = sp_unsqueeze(x, sp_axis(&(sp_call){node->f}, axes.items[i]->constant, x->rank + 1));
  }
  return x;
}

static sp_value expand_as(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x"), target = sp_paddle_optional(node, "y");
  return sp_expand(x, target ? sp_shape_of(target) : sp_paddle_shape(node, "target_shape"));
}

static sp_value broadcast_tensors(const sp_paddle_node *node) {
  sp_values xs = sp_paddle_tensors(node, "x");
  sp_shape shape = {0};
  for (int i = 0; i < xs.count; i++)
    shape = sp_broadcast_shapes(node->f, shape, sp_shape_of(xs.items[i]));
  for (int i = 0; i < xs.count; i++) xs.items[i] = sp_expand(xs.items[i], shape);
  return sp_paddle_set_list(node, xs);
}

// The formula's results are one list.
static sp_value listed(const sp_paddle_node *node) {
  return sp_paddle_set_list(node, sp_paddle_formula(node, node->rule->formula));
}

static sp_value unbind(const sp_paddle_node *node) {
  return sp_paddle_set_list(node, SP_OPS(node->f, "unstack", SP_ARG(sp_paddle_tensor(node, "x")),
                                         SP_ATTR("num", sp_paddle_result_type(node, 0)->count),
                                         SP_ATTR("axis", sp_paddle_int(node, "axis"))));
}

static sp_value roll(const sp_paddle_node *node) {
  if (sp_paddle_sizes(node, "axis").count)
    return sp_paddle_formula(node, "roll(x, shifts=shifts, axes=axis)").items[0];
  sp_value flat = sp_paddle_formula(node, "roll(flatten(x), shifts=shifts, axes=0)").items[0];
  return sp_reshape(flat, sp_shape_of(sp_paddle_tensor(node, "x")));
}

// Place j reads the element whose run of copies it lies in.
static sp_value repeat_by_tensor(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_tensor(node, "x"),
           repeats = sp_cast(sp_paddle_ranked(node, "repeats", 1, 1), SP_I64);
  int axis = sp_paddle_axis(node, "axis", x->rank);
  sp_require_shape(repeats, SP_SHAPE(f, sp_size(x, axis)), "each element needs one count");
  sp_dim total = sp_size_from(sp_sum(repeats, SP_AXIS(0), false));
  sp_require_size(f, total);
  sp_check_range(repeats, sp_size_of(f, 0), sp_dim_add(total, 1));
  sp_value ends = SP_OP(f, "cumsum", SP_ARG(repeats), SP_ATTR("axis", 0));
  sp_value sources = SP_OP(f, "searchsorted", SP_ARG(ends), SP_ARG(sp_iota(f, total, 0, 1)),
                           SP_ATTR("right", sp_bool_arg(true)));
  return SP_OP(f, "gather", SP_ARG(x), SP_ARG(sources), SP_ATTR("axis", axis));
}

// ---- Diagonals

// Vectors along the last axis, as square matrices with `fill` off that diagonal.
static sp_value embedded(const sp_paddle_node *node, sp_value x, sp_arg fill) {
  sp_function *f = node->f;
  int last = x->rank - 1;
  sp_dim offset = sp_paddle_size(node, "offset");
  sp_dim size = sp_dim_add(sp_size(x, last), sp_dim_max(offset, sp_dim_sub(0, offset)));
  sp_value rows = sp_unsqueeze(sp_unslice(x, last, sp_dim_max(offset, 0), size, SP_ARG(0)), last);
  sp_value columns = sp_add(sp_iota(f, size, 0, 2), offset);
  return sp_where(sp_equal(columns, sp_iota(f, size, 1, 2)), rows, fill);
}

static sp_value diag(const sp_paddle_node *node) {
  sp_value x = sp_paddle_ranked(node, "x", 0, 2),
           fill = sp_paddle_scalar(node, "padding_value", x->dtype);
  if (x->rank == 2) return sp_paddle_formula(node, "diag(x, offset=offset)").items[0];
  return embedded(node, sp_paddle_flat(x), SP_ARG(fill));
}

static sp_value diag_embed(const sp_paddle_node *node) {
  sp_value y = embedded(node, sp_paddle_ranked(node, "x", 1, SP_MAX_RANK - 1), SP_ARG(0));
  int first = sp_paddle_axis(node, "dim1", y->rank), second = sp_paddle_axis(node, "dim2", y->rank);
  int perm[SP_MAX_RANK] = {0};
  if (first == second) sp_paddle_reject(node, "'dim1' and 'dim2' must differ");
  for (int axis = 0, next = 0; axis < y->rank; axis++) {
    if (axis != first && axis != second) perm[axis] = next++;
  }
  perm[first] = y->rank - 2;
  perm[second] = y->rank - 1;
  return sp_transpose(y, perm);
}

// ---- Padding

static sp_value padded(sp_value x, const sp_shape *widths, const char *mode, sp_value fill) {
  sp_function *f = x->function;
  sp_arg value = sp_is_op(fill->node, "constant") ? sp_unnamed(fill->node->args[0]) : SP_ARG(0);
  sp_value y =
      SP_OP(f, "pad", SP_ARG(x), SP_ATTR("before", sp_dims_arg(f, widths[0].dims, x->rank)),
            SP_ATTR("after", sp_dims_arg(f, widths[1].dims, x->rank)), SP_ATTR("mode", mode),
            SP_ATTR("value", value));
  if (sp_is_op(fill->node, "constant")) return y;
  sp_value ones = sp_full(f, SP_BOOL, sp_shape_of(x), sp_bool_arg(true));
  sp_value inside = padded(ones, widths, mode, sp_scalar_like(ones, sp_bool_arg(false)));
  return sp_where(inside, y, sp_stop_gradient(fill));
}

static sp_value pad(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  sp_dims pairs = sp_paddle_counted_sizes(node, "paddings", 2 * x->rank);
  sp_shape widths[2] = {0};
  for (int i = 0; i < pairs.count; i++) sp_append_dim(&widths[i % 2], pairs.items[i]);
  return padded(x, widths, "constant", sp_paddle_scalar(node, "pad_value", x->dtype));
}

// Its pairs start with the last axis.
static sp_value pad3d(const sp_paddle_node *node) {
  static const char *const modes[] = {"constant", "reflect", "edge", "wrap"};
  int mode = SP_PADDLE_CHOICE(node, "mode", "constant", "reflect", "replicate", "circular");
  sp_value x = sp_paddle_image(node, "x", 5, 5);
  sp_dim *pairs = sp_paddle_counted_sizes(node, "paddings", 6).items, zero = sp_size_of(node->f, 0);
  sp_shape widths[2];
  for (int i = 0; i < 2; i++)
    widths[i] = SP_SHAPE(node->f, zero, zero, pairs[4 + i], pairs[2 + i], pairs[i]);
  return sp_paddle_formatted(
      node, padded(x, widths, modes[mode], sp_paddle_scalar(node, "pad_value", x->dtype)));
}

// ---- Moving between channels, pixels and time

// size / parts, which must be whole.
static sp_dim part_of(sp_function *f, sp_dim size, sp_dim parts) {
  sp_check(f, sp_dim_ge(parts, 1), "a factor must be positive");
  sp_check(f, sp_dim_eq(sp_dim_mod(size, parts), 0), "the factor must divide the axis");
  return sp_dim_div(size, parts);
}

static sp_value pixel_shuffle(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_image(node, "x", 4, 4);
  sp_dim r = sp_paddle_size(node, "upscale_factor"), n = x->dims[0], h = x->dims[2], w = x->dims[3];
  sp_dim c = part_of(f, part_of(f, x->dims[1], r), r);
  x = sp_transpose(sp_reshape(x, SP_SHAPE(f, n, c, r, r, h, w)), (int[]){0, 1, 4, 2, 5, 3});
  return sp_paddle_formatted(node,
                             sp_reshape(x, SP_SHAPE(f, n, c, sp_dim_mul(h, r), sp_dim_mul(w, r))));
}

static sp_value pixel_unshuffle(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_image(node, "x", 4, 4);
  sp_dim r = sp_paddle_size(node, "downscale_factor"), n = x->dims[0], c = x->dims[1];
  sp_dim h = part_of(f, x->dims[2], r), w = part_of(f, x->dims[3], r);
  x = sp_transpose(sp_reshape(x, SP_SHAPE(f, n, c, h, r, w, r)), (int[]){0, 1, 3, 5, 2, 4});
  return sp_paddle_formatted(node,
                             sp_reshape(x, SP_SHAPE(f, n, sp_dim_mul(sp_dim_mul(c, r), r), h, w)));
}

static sp_value channel_shuffle(const sp_paddle_node *node) {
  sp_value x = sp_paddle_image(node, "x", 4, 4);
  sp_dim groups = sp_paddle_size(node, "groups");
  sp_shape shape = sp_with_dim(sp_shape_of(x), 1, part_of(node->f, x->dims[1], groups));
  sp_value mixed = sp_swap_axes(sp_reshape(x, sp_insert_dim(shape, 1, groups)), 1, 2);
  return sp_paddle_formatted(node, sp_reshape(mixed, sp_shape_of(x)));
}

// A share of the channels comes from the frame before, and another from the frame after.
static sp_value temporal_shift(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_image(node, "x", 4, 4), parts[3];
  sp_dim frames = sp_paddle_size(node, "seg_num");
  sp_shape shape =
      sp_insert_dim(sp_with_dim(sp_shape_of(x), 0, frames), 0, part_of(f, x->dims[0], frames));
  sp_value clips =
      sp_unslice(sp_reshape(x, shape), 1, sp_size_of(f, 1), sp_dim_add(frames, 2), SP_ARG(0));
  sp_value share = sp_mul(sp_paddle_scalar(node, "shift_ratio", SP_F32), x->dims[1]);
  sp_dim cuts[4] = {NULL, sp_size_from(sp_cast_sizes(share, SP_I64))};
  cuts[2] = sp_size_from(sp_cast_sizes(sp_mul(share, 2), SP_I64));
  for (int i = 0; i < 3; i++) {
    sp_dim first = sp_size_of(f, (int[]){0, 2, 1}[i]);
    parts[i] =
        sp_slice(sp_slice(clips, 2, cuts[i], cuts[i + 1]), 1, first, sp_dim_add(first, frames));
  }
  return sp_paddle_formatted(node, sp_reshape(sp_concat(parts, 3, 2), sp_shape_of(x)));
}

static const sp_paddle_rule rules[] = {
    {"reshape", "x shape", .function = reshape},
    {"flatten", "x", "flatten(x, start_axis=start_axis, stop_axis=stop_axis)"},
    {"squeeze", "x axis", .function = squeeze},
    {"unsqueeze", "x axis", .function = unsqueeze},
    {"transpose", "x", "transpose(x, perm=perm)"},
    {"expand", "x shape", "expand(x, shape=shape)"},
    {"expand_as", "x y | target_shape", .function = expand_as},
    {"broadcast_tensors", "x", .function = broadcast_tensors},
    {"tile", "x repeat_times", "tile(x, repeats=repeat_times)"},
    {"repeat_interleave", "x | output_size", "repeat_interleave(x, repeats=repeats, axis=axis)"},
    {"repeat_interleave_with_tensor_index", "x repeats | output_size",
     .function = repeat_by_tensor},
    {"concat", "x axis", "concat(x, axis=axis)"},
    {"stack", "x", "stack(x, axis=axis)"},
    {"split", "x sections axis", "split(x, sections=sections, axis=axis)", listed},
    {"split_with_num", "x axis", "split(x, num=num, axis=axis)", listed},
    {"meshgrid", "inputs", "meshgrid(inputs)", listed},
    {"unbind", "x", .function = unbind},
    {"unstack", "x | num", .function = unbind},
    {"flip", "x", "flip(x, axes=axis)"},
    {"roll", "x shifts", .function = roll},
    {"tril", "x", "tril(x, offset=diagonal)"},
    {"triu", "x", "triu(x, offset=diagonal)"},
    {"diagonal", "x", "diagonal(x, offset=offset, axis1=axis1, axis2=axis2)"},
    {"trace", "x", "sum(diagonal(x, offset=offset, axis1=axis1, axis2=axis2), axis=-1)"},
    {"diag", "x", .function = diag},
    {"diag_embed", "x", .function = diag_embed},
    {"pad", "x pad_value", .function = pad},
    {"pad3d", "x paddings", .function = pad3d},
    {"pixel_shuffle", "x", .function = pixel_shuffle},
    {"pixel_unshuffle", "x", .function = pixel_unshuffle},
    {"channel_shuffle", "x", .function = channel_shuffle},
    {"temporal_shift", "x", .function = temporal_shift},
};
SP_PADDLE_FAMILY(movement, rules);
