// Interpolation, and sampling at the points of a grid.
#include "prim/formats/paddle/rules.h"
#include "prim/rules/resampling.h"

// The scale of one spatial axis as a 0-D f32, or NULL. A single scale serves every axis.
static sp_value scale_of(const sp_paddle_node *node, int index) {
  sp_value scales = sp_paddle_optional(node, "scale_tensor");
  const sp_arg *listed = sp_paddle_find(node, "scale");
  if (!scales && (!listed || listed->kind != SP_ARG_LIST || !listed->count)) return NULL;
  if (!scales)
    scales = sp_paddle_listed(node, listed, SP_F32,
                              SP_SHAPE(node->f, sp_size_of(node->f, listed->count)));
  scales = sp_paddle_flat(sp_cast(scales, SP_F32));
  if (!sp_dim_is(sp_size(scales, 0), 1))
    scales = SP_OP(node->f, "get_slice", SP_ARG(scales), SP_ATTR("index", index));
  return sp_reshape(scales, (sp_shape){0});
}

// Sizes in tensors come first, then scales, and then the sizes in attributes.
static sp_stretch stretch_of(const sp_paddle_node *node, sp_value x, int axis) {
  static const char *const attributes[] = {"out_d", "out_h", "out_w"};
  const char *given = sp_paddle_has(node, "out_size") ? "out_size" : NULL;
  if (sp_paddle_has(node, "size_tensor")) given = "size_tensor";
  sp_value scale = scale_of(node, axis - 2);
  if (given)
    return sp_stretch_to(x, axis,
                         sp_paddle_counted_sizes(node, given, x->rank - 2).items[axis - 2]);
  if (scale) return sp_stretch_by(x, axis, scale);
  return sp_stretch_to(x, axis, sp_paddle_size(node, attributes[3 - x->rank + axis]));
}

static sp_value interpolate(const sp_paddle_node *node) {
  static const sp_filter filters[] = {SP_FILTER_NEAREST, SP_FILTER_CUBIC, SP_FILTER_LINEAR};
  int method = SP_PADDLE_CHOICE(node, "interp_method", "nearest", "bicubic", "linear", "bilinear",
                                "trilinear");
  sp_value x = sp_paddle_image(node, "x", 3, 5);
  sp_resampling how = {filters[sp_least(method, 2)], SP_ROUND_DOWN, SP_MAP_CENTRES,
                       .cubic_slope = -0.75};
  bool from_starts = sp_paddle_int(node, "align_mode") == 1 && how.filter == SP_FILTER_LINEAR;
  // Only the bilinear kernel puts a single pixel at the start.
  if (how.filter == SP_FILTER_LINEAR && x->rank == 4) how.mapping = SP_MAP_CENTRES_OR_FIRST;
  if (from_starts || how.filter == SP_FILTER_NEAREST) how.mapping = SP_MAP_STARTS;
  if (sp_paddle_flag(node, "align_corners")) {
    how.mapping = SP_MAP_CORNERS;
    how.rounding = SP_ROUND_HALF_UP;
  }
  if (sp_same_text(node->op->name, "interp_antialias")) {
    if (how.mapping == SP_MAP_CORNERS) sp_paddle_refuse(node, "'align_corners'");
    how = (sp_resampling){how.filter, .mapping = SP_MAP_CENTRES, .antialias = true,
                          .excludes_outside = true, .cubic_slope = -0.5};
  }
  if (how.filter != SP_FILTER_NEAREST && !sp_is_float(x->dtype))
    sp_paddle_refuse(node, "an image of integers");
  for (int axis = 2; axis < x->rank; axis++) {
    sp_stretch s = stretch_of(node, x, axis);
    // Paddle's cubic filter takes a step of 0 to a single pixel, which then lies at -1/2.
    if (how.filter == SP_FILTER_CUBIC && !how.antialias && s.up)
      s.down = sp_dim_select(sp_dim_eq(s.wanted, 1), sp_size_of(node->f, 0), s.down);
    how.axes[how.count++] = s;
  }
  return sp_paddle_formatted(node, sp_resample(x, &how));
}

static sp_value grid_sample(const sp_paddle_node *node) {
  bool is_nearest = SP_PADDLE_CHOICE(node, "mode", "bilinear", "nearest");
  return SP_OP(node->f, "grid_sample", SP_ARG(sp_paddle_tensor(node, "x")),
               SP_ARG(sp_paddle_tensor(node, "grid")),
               SP_ATTR("mode", is_nearest ? "nearest" : "linear"),
               SP_ATTR("padding", sp_paddle_text(node, "padding_mode")),
               SP_ATTR("align_corners", sp_paddle_flag(node, "align_corners")));
}

// The pixels' places from -1 to 1, with the last axis first, times each sample's matrix.
static sp_value affine_grid(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value theta = sp_widen(sp_paddle_ranked(node, "theta", 3, 3), NULL), columns[4];
  sp_shape image = sp_paddle_shape(node, "output_shape");
  if (image.rank != 4 && image.rank != 5)
    sp_paddle_reject(node, "'output_shape' must have 4 or 5 sizes");
  int rank = image.rank - 2;
  bool aligns = sp_paddle_flag(node, "align_corners");
  sp_shape column = sp_insert_dim(sp_shape_from(f, image.dims + 2, rank), rank, sp_size_of(f, 1));
  for (int axis = 0; axis < rank; axis++) {
    sp_dim size = column.dims[axis], span = sp_dim_max(sp_dim_sub(size, aligns ? 1 : 0), 1);
    sp_value places =
        sp_cast(sp_add(sp_mul(sp_iota(f, size, axis, rank + 1), 2), aligns ? 0 : 1), theta->dtype);
    columns[rank - 1 - axis] = sp_expand(sp_sub(sp_div(places, span), 1), column);
  }
  columns[rank] = sp_full(f, theta->dtype, column, SP_ARG(1));
  sp_value points = sp_concat(columns, rank + 1, rank), matrices = sp_swap_axes(theta, 1, 2);
  for (int axis = 1; axis < rank; axis++) matrices = sp_unsqueeze(matrices, 1);
  return sp_matmul(points, matrices);
}

#define INTERPOLATION(name) \
  { name, "x out_size size_tensor scale_tensor | out_d out_h out_w", .function = interpolate }

static const sp_paddle_rule rules[] = {
    INTERPOLATION("nearest_interp"),
    INTERPOLATION("linear_interp"),
    INTERPOLATION("bilinear_interp"),
    INTERPOLATION("trilinear_interp"),
    INTERPOLATION("bicubic_interp"),
    INTERPOLATION("interp_antialias"),
    {"grid_sample", "x grid", .function = grid_sample},
    {"affine_grid", "theta output_shape", .function = affine_grid},
};
SP_PADDLE_FAMILY(resize, rules);
