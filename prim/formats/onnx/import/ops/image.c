// Ops that pad, crop, rearrange or sample an image.
#include "prim/formats/onnx/import/windows.h"

typedef struct {
  sp_dim before[SP_MAX_RANK], after[SP_MAX_RANK];
} widths;

static widths no_widths(sp_function *f) {
  widths w;
  for (int axis = 0; axis < SP_MAX_RANK; axis++) w.before[axis] = w.after[axis] = sp_size_of(f, 0);
  return w;
}

static sp_value padded(sp_value x, const widths *w, const char *mode, sp_arg value) {
  sp_function *f = x->function;
  return SP_OP(f, "pad", SP_ARG(x), SP_ATTR("before", sp_dims_arg(f, w->before, x->rank)),
               SP_ATTR("after", sp_dims_arg(f, w->after, x->rank)), SP_ATTR("mode", mode),
               SP_ATTR("value", value));
}

// An empty list of axes, with no sizes to go with it, is no axis. A missing one is every axis.
static sp_onnx_ints axes_for(const sp_onnx_node *node, sp_onnx_ints axes, sp_dims sizes,
                             bool is_given) {
  if (is_given && !axes.count && !sizes.count) return axes;
  return sp_onnx_axes_or_all(node, axes, sp_onnx_input(node, 0)->rank);
}

static widths listed_widths(const sp_onnx_node *node) {
  sp_dims pads = sp_onnx_moved_sizes(node, "pads", 1, 11);
  sp_onnx_ints axes =
      axes_for(node, sp_onnx_constant_ints(node, 3), pads, sp_onnx_optional(node, 3));
  if (pads.count != 2 * axes.count)
    sp_onnx_reject(node, "'pads' must have %d entries, not %d", 2 * axes.count, pads.count);
  widths w = no_widths(node->f);
  for (int i = 0; i < axes.count; i++) {
    w.before[axes.items[i]] = pads.items[i];
    w.after[axes.items[i]] = pads.items[axes.count + i];
  }
  return w;
}

static sp_value pad_with_value(const sp_onnx_node *node, sp_value x, const widths *w) {
  if (node->opset < 11) return padded(x, w, "constant", SP_ARG(sp_onnx_real(node, "value", 0)));
  sp_value value = sp_onnx_scalar(node, 2);
  if (!value) return padded(x, w, "constant", SP_ARG(0));
  if (value->data) {  // Never a weight, which may be fed or be given a gradient.
    sp_number number = sp_load(&(sp_tensor){value->dtype, .data = (void *)value->data}, 0);
    return padded(x, w, "constant",
                  sp_is_float(value->dtype) ? SP_ARG(number.real) : SP_ARG(number.integer));
  }
  sp_value everywhere = sp_full(node->f, SP_BOOL, sp_shape_of(x), sp_bool_arg(true));
  sp_value is_inside = padded(everywhere, w, "constant", SP_ARG(0));
  return sp_where(is_inside, padded(x, w, "constant", SP_ARG(0)), value);
}

// The crop comes first, so that what it removes is not copied into the padding.
static sp_value pad_with_copies(sp_value x, widths w, const char *mode) {
  widths crop = w;
  bool crops = false;
  for (int axis = 0; axis < x->rank; axis++) {
    crop.before[axis] = sp_dim_min(w.before[axis], 0);
    crop.after[axis] = sp_dim_min(w.after[axis], 0);
    crops |= !sp_dim_is(crop.before[axis], 0) || !sp_dim_is(crop.after[axis], 0);
    w.before[axis] = sp_dim_max(w.before[axis], 0);
    w.after[axis] = sp_dim_max(w.after[axis], 0);
  }
  return padded(crops ? padded(x, &crop, "constant", SP_ARG(0)) : x, &w, mode, SP_ARG(0));
}

static sp_value pad(const sp_onnx_node *node) {
  static const char *const modes[] = {"constant", "edge", "reflect", "wrap", NULL};
  sp_value x = sp_onnx_input(node, 0);
  widths w = listed_widths(node);
  int mode = sp_onnx_choice(node, "mode", modes);
  if (mode == 0) return pad_with_value(node, x, &w);
  sp_onnx_ignore(node, "value");
  sp_onnx_ignore_input(node, 2);
  return pad_with_copies(x, w, modes[mode]);
}

// Of an odd change, the end gets the larger part, in a crop too.
static sp_value center_crop_pad(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_onnx_input(node, 0);
  sp_dims sizes = sp_onnx_sizes(node, 1);
  sp_onnx_ints axes =
      axes_for(node, sp_onnx_int_list(node, "axes"), sizes, sp_onnx_has(node, "axes"));
  if (sizes.count != axes.count)
    sp_onnx_reject(node, "the shape must have %d entries, not %d", axes.count, sizes.count);
  widths w = no_widths(f);
  for (int i = 0; i < axes.count; i++) {
    int axis = (int)axes.items[i];
    sp_require_size(f, sizes.items[i]);
    sp_dim growth = sp_dim_sub(sizes.items[i], sp_size(x, axis));
    w.before[axis] = sp_dim_select(sp_dim_lt(growth, 0), sp_dim_div(sp_dim_add(growth, 1), 2),
                                   sp_dim_div(growth, 2));
    w.after[axis] = sp_dim_sub(growth, w.before[axis]);
  }
  return padded(x, &w, "constant", SP_ARG(0));
}

static sp_dim block_size(const sp_onnx_node *node) {
  int64_t size = sp_onnx_required_int(node, "blocksize");
  if (size < 1) sp_onnx_reject(node, "'blocksize' must be at least 1, not %lld", (long long)size);
  return sp_size_of(node->f, size);
}

static sp_dim in_blocks(sp_value x, int axis, sp_dim block) {
  sp_check(x->function, sp_dim_eq(sp_dim_mod(sp_size(x, axis), block), 0),
           "the axis must divide into whole blocks");
  return sp_dim_div(sp_size(x, axis), block);
}

static sp_value depth_to_space(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_onnx_ranked_input(node, 0, 4, 4);
  sp_dim block = block_size(node), channels = in_blocks(x, 1, sp_dim_mul(block, block));
  sp_dim batch = sp_size(x, 0), height = sp_size(x, 2), width = sp_size(x, 3);
  if (SP_ONNX_CHOICE(node, "mode", "DCR", "CRD") == 0) {
    x = sp_reshape(x, SP_SHAPE(f, batch, block, block, channels, height, width));
    x = sp_transpose(x, (int[]){0, 3, 4, 1, 5, 2});
  } else {
    x = sp_reshape(x, SP_SHAPE(f, batch, channels, block, block, height, width));
    x = sp_transpose(x, (int[]){0, 1, 4, 2, 5, 3});
  }
  return sp_reshape(
      x, SP_SHAPE(f, batch, channels, sp_dim_mul(height, block), sp_dim_mul(width, block)));
}

static sp_value space_to_depth(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_onnx_ranked_input(node, 0, 4, 4);
  sp_dim block = block_size(node), height = in_blocks(x, 2, block), width = in_blocks(x, 3, block);
  sp_dim batch = sp_size(x, 0), channels = sp_size(x, 1);
  x = sp_reshape(x, SP_SHAPE(f, batch, channels, height, block, width, block));
  x = sp_transpose(x, (int[]){0, 3, 5, 1, 2, 4});
  return sp_reshape(
      x, SP_SHAPE(f, batch, sp_dim_mul(channels, sp_dim_mul(block, block)), height, width));
}

// Opset 20 dropped the "bi" from the names of the modes.
static sp_value grid_sample(const sp_onnx_node *node) {
  static const char *const modes[] = {"linear", "nearest", "cubic", NULL};
  static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
  sp_value x = sp_onnx_image(node), grid = sp_widen(sp_onnx_input(node, 1), NULL);
  if (!sp_is_float(x->dtype)) sp_onnx_refuse(node, "an image of %s", sp_dtypes[x->dtype].name);
  int mode = node->opset < 20 ? SP_ONNX_CHOICE(node, "mode", "bilinear", "nearest", "bicubic")
                              : sp_onnx_choice(node, "mode", modes);
  sp_value wide = sp_cast(x, x->dtype == SP_F64 || grid->dtype == SP_F64 ? SP_F64 : SP_F32);
  sp_value y = SP_OP(node->f, "grid_sample", SP_ARG(wide), SP_ARG(sp_cast(grid, wide->dtype)),
                     SP_ATTR("mode", modes[mode]),
                     SP_ATTR("padding", paddings[sp_onnx_choice(node, "padding_mode", paddings)]),
                     SP_ATTR("align_corners", sp_onnx_flag(node, "align_corners", false)));
  return sp_cast(y, x->dtype);
}

// Each pixel's place from -1 to 1, last axis first, followed by a 1: [pixels..., rank + 1].
static sp_value identity_grid(const sp_onnx_node *node, sp_shape pixels, sp_dtype dtype) {
  sp_function *f = node->f;
  sp_value components[SP_MAX_SPATIAL_RANK + 1] = {0};
  for (int axis = 0; axis < pixels.rank; axis++) {
    sp_dim size = pixels.dims[axis], last = sp_dim_sub(size, 1);
    sp_require_size(f, size);
    sp_value doubled = sp_sub(sp_mul(sp_iota(f, size, axis, pixels.rank), 2), last);
    sp_dim extent = sp_onnx_flag(node, "align_corners", false) ? sp_dim_max(last, 1) : size;
    components[pixels.rank - 1 - axis] = sp_expand(sp_div(sp_cast(doubled, dtype), extent), pixels);
  }
  components[pixels.rank] = sp_full(f, dtype, pixels, SP_ARG(1));
  return SP_OP(f, "stack", sp_values_arg(f, components, pixels.rank + 1), SP_ATTR("axis", -1));
}

static sp_value affine_grid(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value theta = sp_widen(sp_onnx_input(node, 0), NULL);
  sp_dims size = sp_onnx_sizes(node, 1);
  if (size.count != 4 && size.count != 5)
    sp_onnx_reject(node, "the size must have 4 or 5 entries, not %d", size.count);
  sp_shape pixels = sp_shape_from(f, size.items + 2, size.count - 2);
  sp_dim rows = sp_size_of(f, pixels.rank), columns = sp_dim_add(rows, 1);
  sp_require_shape(theta, SP_SHAPE(f, size.items[0], rows, columns),
                   "theta must hold one affine map for each image");
  sp_value points = identity_grid(node, pixels, theta->dtype);
  points = sp_reshape(points, SP_SHAPE(f, sp_count(points, SP_AXES(0, pixels.rank)), columns));
  sp_shape shape = sp_insert_dim(pixels, 0, sp_size(theta, 0));
  sp_append_dim(&shape, rows);
  sp_value grid = sp_reshape(sp_matmul(points, sp_swap_axes(theta, 1, 2)), shape);
  return sp_cast(grid, sp_onnx_input(node, 0)->dtype);
}

static const sp_onnx_op ops[] = {
    {"Pad", pad},
    {"CenterCropPad", center_crop_pad, .since = 18},
    {"DepthToSpace", depth_to_space},
    {"SpaceToDepth", space_to_depth},
    {"GridSample", grid_sample, .since = 16},
    {"AffineGrid", affine_grid, .since = 20},
};
SP_ONNX_FAMILY(image, ops);
