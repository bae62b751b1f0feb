// Resize and Upsample.
#include "prim/formats/onnx/import/import.h"
#include "prim/rules/resampling.h"

enum { IMAGE, REGION, SCALES, SIZES };  // The inputs of Resize from opset 11.

static sp_value element(sp_value list, int index) {
  sp_value one = SP_OP(list->function, "get_slice", SP_ARG(list), SP_ATTR("index", index));
  return sp_reshape(one, (sp_shape){0});
}

static void require_count(const sp_onnx_node *node, const sp_resampling *how, const char *name,
                          int count) {
  if (count != how->count)
    sp_onnx_reject(node, "'%s' must have %d entries, not %d", name, how->count, count);
}

static void stretch_by(const sp_onnx_node *node, sp_stretch *s, sp_value scale) {
  *s = sp_stretch_by(sp_onnx_input(node, IMAGE), s->axis, scale);
}

static void from_known_scales(const sp_onnx_node *node, sp_resampling *how, sp_onnx_reals scales) {
  require_count(node, how, "scales", scales.count);
  for (int i = 0; i < how->count; i++) {
    if (!(scales.items[i] > 0))
      sp_onnx_reject(node, "a scale must be positive, not %g", scales.items[i]);
    stretch_by(node, &how->axes[i], sp_constant(node->f, SP_F32, SP_ARG(scales.items[i])));
  }
}

static void from_scales(const sp_onnx_node *node, sp_resampling *how, int index) {
  sp_function *f = node->f;
  sp_value scales = sp_onnx_ranked_input(node, index, 1, 1);
  sp_onnx_reals known;
  if (scales->dtype != SP_F32) sp_onnx_reject(node, "'scales' must be f32");
  if (sp_known_numbers(scales, &known)) {
    from_known_scales(node, how, known);
    return;
  }
  sp_require_shape(scales, SP_SHAPE(f, sp_size_of(f, how->count)), "each axis needs one scale");
  for (int i = 0; i < how->count; i++) stretch_by(node, &how->axes[i], element(scales, i));
}

// Every axis takes the smallest or the largest of the scales, and rounds its size half up.
static void keep_aspect_ratio(sp_function *f, sp_resampling *how, bool smallest) {
  sp_dim up = how->axes[0].up, down = how->axes[0].down;
  for (int i = 0; i < how->count; i++) {
    const sp_stretch *s = &how->axes[i];
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): each listed axis has its sizes.
    sp_check(f, sp_dim_ge(s->size, 1), "an empty axis has no aspect ratio");
    sp_dim gain = sp_dim_sub(sp_dim_mul(s->up, down), sp_dim_mul(up, s->down));
    sp_dim wins = smallest ? sp_dim_lt(gain, 0) : sp_dim_gt(gain, 0);
    up = sp_dim_select(wins, s->up, up);
    down = sp_dim_select(wins, s->down, down);
  }
  for (int i = 0; i < how->count; i++) {
    sp_stretch *s = &how->axes[i];
    sp_dim doubled = sp_dim_add(sp_dim_mul(sp_dim_mul(s->size, up), 2), down);
    *s = (sp_stretch){s->axis, s->size, sp_dim_div(doubled, sp_dim_mul(down, 2)), up, down};
  }
}

static void from_sizes(const sp_onnx_node *node, sp_resampling *how) {
  sp_dims sizes = sp_onnx_sizes(node, SIZES);
  require_count(node, how, "sizes", sizes.count);
  for (int i = 0; i < how->count; i++)
    how->axes[i] = sp_stretch_to(sp_onnx_input(node, IMAGE), how->axes[i].axis, sizes.items[i]);
  int policy =
      SP_ONNX_CHOICE(node, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
  if (policy) keep_aspect_ratio(node->f, how, policy == 1);
}

static void read_region(const sp_onnx_node *node, sp_resampling *how) {
  sp_value region = sp_onnx_input(node, REGION);
  sp_require_shape(region, SP_SHAPE(node->f, sp_size_of(node->f, 2 * (int64_t)how->count)),
                   "'roi' must hold a start and an end for each axis");
  for (int i = 0; i < how->count; i++) {
    how->axes[i].start = element(region, i);
    how->axes[i].end = element(region, how->count + i);
  }
}

// The choices here and below are in the order of their enums.
static sp_resampling over_axes(const sp_onnx_node *node) {
  sp_value x = sp_onnx_ranked_input(node, IMAGE, 1, SP_MAX_RANK - 1);
  sp_onnx_ints axes = sp_onnx_axes_or_all(node, sp_onnx_int_list(node, "axes"), x->rank);
  sp_resampling how = {
      .filter = (sp_filter)SP_ONNX_CHOICE(node, "mode", "nearest", "linear", "cubic"),
      .excludes_outside = sp_onnx_flag(node, "exclude_outside", false),
      .cubic_slope = sp_onnx_real(node, "cubic_coeff_a", -0.75),
      .count = axes.count};
  if (how.filter != SP_FILTER_NEAREST && !sp_is_float(x->dtype))
    sp_onnx_refuse(node, "interpolating %s", sp_dtypes[x->dtype].name);
  for (int i = 0; i < axes.count; i++) how.axes[i].axis = (int)axes.items[i];
  return how;
}

static sp_value upsample(const sp_onnx_node *node) {
  sp_resampling how = over_axes(node);
  how.rounding = SP_ROUND_BY_DIRECTION;
  how.mapping = SP_MAP_STARTS;
  if (node->opset < 9) {
    from_known_scales(node, &how, sp_onnx_real_list(node, "scales"));
  } else {
    from_scales(node, &how, 1);
  }
  return sp_resample(sp_onnx_input(node, IMAGE), &how);
}

// Until opset 13, an empty tensor stood for an input that is left out.
static bool is_given(const sp_onnx_node *node, int index) {
  sp_value x = sp_onnx_optional(node, index);
  return x && !sp_dim_is(sp_numel(x), 0);
}

static sp_value resize(const sp_onnx_node *node) {
  if (node->opset < 11) return upsample(node);
  sp_resampling how = over_axes(node);
  how.rounding = (sp_rounding)SP_ONNX_CHOICE(node, "nearest_mode", "round_prefer_floor",
                                             "round_prefer_ceil", "floor", "ceil");
  how.mapping =
      (sp_mapping)SP_ONNX_CHOICE(node, "coordinate_transformation_mode", "half_pixel",
                                 "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                 "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize");
  how.antialias = sp_onnx_flag(node, "antialias", false);
  how.outside_value = sp_onnx_real(node, "extrapolation_value", 0);
  if (is_given(node, SCALES) == is_given(node, SIZES))
    sp_onnx_reject(node, "give either 'scales' or 'sizes'");
  if (is_given(node, SIZES)) {
    from_sizes(node, &how);
  } else if (how.mapping == SP_MAP_REGION) {
    // The specification scales the region, while runtimes scale the whole image.
    sp_onnx_refuse(node, "tf_crop_and_resize with 'scales'; give 'sizes'");
  } else {
    sp_onnx_ignore(node, "keep_aspect_ratio_policy");  // It applies to sizes alone.
    from_scales(node, &how, SCALES);
  }
  if (how.mapping == SP_MAP_REGION) {
    read_region(node, &how);
  } else {
    sp_onnx_ignore_input(node, REGION);
  }
  return sp_resample(sp_onnx_input(node, IMAGE), &how);
}

static const sp_onnx_op ops[] = {
    {"Resize", resize, .since = 10},
    {"Upsample", upsample},
};
SP_ONNX_FAMILY(resize, ops);
