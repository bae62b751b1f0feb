// Resize and Upsample, one axis at a time. Scales are fractions, so that sizes are expressions and
// a position halfway between two pixels is exactly that.
#include <math.h>

#include "prim/formats/onnx/import/windows.h"
#include "prim/ops/sampling.h"

typedef enum { NEAREST, LINEAR, CUBIC } filter;
// BY_DIRECTION is the rule before opset 11: down when an axis grows, and up when it shrinks.
typedef enum { HALF_DOWN, HALF_UP, DOWN, UP, BY_DIRECTION } rounding;
typedef enum {
  HALF_PIXEL,
  HALF_PIXEL_SYMMETRIC,
  PYTORCH_HALF_PIXEL,
  ALIGN_CORNERS,
  ASYMMETRIC,
  TF_HALF_PIXEL,
  TF_CROP
} mapping;

typedef struct {
  int axis;
  sp_dim size, wanted;
  sp_dim up, down;          // The scale is up / down,
  sp_value run_time_scale;  // or else this f64 number.
} stretch;

typedef struct {
  const sp_onnx_node *node;
  filter filter;
  rounding rounding;
  mapping mapping;
  bool antialias;
  int count;
  stretch axes[SP_MAX_RANK];
} resizing;

// ---- Sizes

// A float such as 0.7 stands for a simple fraction. This takes the first convergent of its
// continued fraction that gives the same sizes as a product in f32: it rounds to the scale, and a
// scale below it is so close that a whole product still rounds up to that whole.
static void set_fraction(const sp_onnx_node *node, stretch *s, double scale) {
  if (!(scale > 0)) sp_onnx_reject(node, "a scale must be positive, not %g", scale);
  if (scale < 0x1p-19 || scale > 0x1p19) sp_onnx_refuse(node, "the scale %g", scale);
  int64_t rest[] = {(int64_t)(scale * 0x1p43), (int64_t)1 << 43}, up[] = {0, 1}, down[] = {1, 0};
  while (rest[1]) {
    int64_t whole = rest[0] / rest[1], *pairs[] = {rest, up, down};
    for (int i = 0; i < SP_COUNT(pairs); i++) {
      int64_t next = pairs[i][0] + (pairs[i] == rest ? -whole : whole) * pairs[i][1];
      pairs[i][0] = pairs[i][1];
      pairs[i][1] = next;
    }
    double fraction = (double)up[1] / (double)down[1];
    if ((double)(float)fraction == scale && fraction - scale <= fraction * 0x1p-25) break;
  }
  s->up = sp_size_of(node->f, up[1]);
  s->down = sp_size_of(node->f, down[1]);
  s->wanted = sp_dim_div(sp_dim_mul(s->size, s->up), s->down);
}

static sp_value element(sp_value list, int index) {
  sp_value one = SP_OP(list->function, "get_slice", SP_ARG(list), SP_ATTR("index", index));
  return sp_reshape(one, (sp_shape){0});
}

static void require_count(const resizing *r, const char *name, int count) {
  if (count != r->count)
    sp_onnx_reject(r->node, "'%s' must have %d entries, not %d", name, r->count, count);
}

static void from_known_scales(resizing *r, sp_onnx_reals scales) {
  require_count(r, "scales", scales.count);
  for (int i = 0; i < r->count; i++) set_fraction(r->node, &r->axes[i], scales.items[i]);
}

static void from_scales(resizing *r, sp_value scales) {
  sp_function *f = r->node->f;
  sp_onnx_reals known;
  if (scales->dtype != SP_F32) sp_onnx_reject(r->node, "'scales' must be f32");
  if (sp_onnx_known(scales, &known)) {
    from_known_scales(r, known);
    return;
  }
  sp_require_shape(scales, SP_SHAPE(f, sp_size_of(f, r->count)), "each axis needs one scale");
  for (int i = 0; i < r->count; i++) {
    stretch *s = &r->axes[i];
    sp_value scale = element(sp_stop_gradient(scales), i);
    s->run_time_scale = sp_cast(scale, SP_F64);
    s->wanted = sp_size_from(sp_cast(sp_unary("floor", sp_mul(scale, s->size)), SP_I64));
    sp_check(f, sp_dim_ge(s->wanted, 0), "a scale must be positive");
  }
}

// Every axis takes the smallest or the largest of the scales, and rounds its size half up.
static void keep_aspect_ratio(resizing *r, bool smallest) {
  sp_dim up = r->axes[0].up, down = r->axes[0].down;
  for (int i = 0; i < r->count; i++) {
    const stretch *s = &r->axes[i];
    sp_check(r->node->f, sp_dim_ge(s->size, 1), "an empty axis has no aspect ratio");
    sp_dim gain = sp_dim_sub(sp_dim_mul(s->up, down), sp_dim_mul(up, s->down));
    sp_dim wins = smallest ? sp_dim_lt(gain, 0) : sp_dim_gt(gain, 0);
    up = sp_dim_select(wins, s->up, up);
    down = sp_dim_select(wins, s->down, down);
  }
  for (int i = 0; i < r->count; i++) {
    stretch *s = &r->axes[i];
    sp_dim doubled = sp_dim_add(sp_dim_mul(sp_dim_mul(s->size, up), 2), down);
    *s = (stretch){s->axis, s->size, sp_dim_div(doubled, sp_dim_mul(down, 2)), up, down};
  }
}

static void from_sizes(resizing *r, sp_dims sizes) {
  require_count(r, "sizes", sizes.count);
  for (int i = 0; i < r->count; i++) {
    stretch *s = &r->axes[i];
    sp_require_size(r->node->f, sizes.items[i]);
    *s = (stretch){s->axis, s->size, sizes.items[i], sizes.items[i], s->size};
  }
  int policy =
      SP_ONNX_CHOICE(r->node, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
  if (policy) keep_aspect_ratio(r, policy == 1);
}

static bool is_unchanged(const resizing *r, const stretch *s) {
  return r->mapping != TF_CROP && s->up && sp_same_dim(s->up, s->down);
}

// ---- The catalogue's resize

static bool matches_catalogue(const resizing *r, const stretch *s) {
  if (s->axis < 2 || !s->up ||
      !sp_same_dim(sp_dim_mul(s->wanted, s->down), sp_dim_mul(s->size, s->up)))
    return false;
  bool by_centres = r->mapping == HALF_PIXEL || r->mapping == HALF_PIXEL_SYMMETRIC ||
                    (r->mapping == PYTORCH_HALF_PIXEL && sp_holds(sp_dim_ne(s->wanted, 1)));
  if (r->filter != NEAREST)
    return r->filter == LINEAR && !r->antialias && (by_centres || r->mapping == ALIGN_CORNERS);
  bool whole_factor = sp_dim_is(s->down, 1);
  if (by_centres) return whole_factor && r->rounding <= HALF_UP;
  return r->mapping == ASYMMETRIC &&
         (r->rounding == DOWN || (r->rounding == BY_DIRECTION && whole_factor));
}

// NULL if that op does not compute the same.
static sp_value by_catalogue(const resizing *r, sp_value x) {
  sp_function *f = x->function;
  if (x->rank < 3 || x->rank > 2 + SP_MAX_SPATIAL_RANK || x->dtype == SP_BOOL) return NULL;
  sp_shape shape = sp_shape_of(x);
  for (const stretch *s = r->axes; s < r->axes + r->count; s++) {
    if (!is_unchanged(r, s) && !matches_catalogue(r, s)) return NULL;
    shape.dims[s->axis] = s->wanted;
  }
  return SP_OP(f, "resize", SP_ARG(x),
               SP_ATTR("sizes", sp_dims_arg(f, shape.dims + 2, x->rank - 2)),
               SP_ATTR("mode", r->filter == LINEAR ? "linear" : "nearest"),
               SP_ATTR("align_corners", sp_bool_arg(r->mapping == ALIGN_CORNERS)));
}

// ---- Where each new pixel lies in the old axis, in f64

static sp_value unscaled(const stretch *s, sp_value at) {
  return s->run_time_scale ? sp_div(at, s->run_time_scale)
                           : sp_div(sp_mul(at, s->down), sp_dim_max(s->up, 1));
}

static sp_value scale_of(sp_function *f, const stretch *s) {
  if (s->run_time_scale) return s->run_time_scale;
  return sp_div(sp_constant(f, SP_F64, SP_ARG(s->up)), sp_dim_max(s->down, 1));
}

// 1 if the new axis has a single pixel, and otherwise 0.
static sp_dim single_pixel(sp_function *f, const stretch *s) {
  return sp_dim_select(sp_dim_eq(s->wanted, 1), sp_size_of(f, 1), sp_size_of(f, 0));
}

// From the region's start to its end; a single pixel lies at its middle.
static sp_value across_region(const resizing *r, const stretch *s, sp_value i) {
  sp_function *f = i->function;
  sp_value roi = sp_onnx_input(r->node, 1);
  sp_require_shape(roi, SP_SHAPE(f, sp_dim_mul(sp_size_of(f, r->count), 2)),
                   "'roi' must hold a start and an end for each axis");
  int index = (int)(s - r->axes);
  roi = sp_cast(roi, SP_F64);
  sp_value start = element(roi, index), extent = sp_sub(element(roi, r->count + index), start);
  sp_dim single = single_pixel(f, s), last = sp_dim_sub(s->size, 1);
  sp_dim steps = sp_dim_add(sp_dim_sub(s->wanted, 1), sp_dim_mul(single, 2));
  sp_value along = sp_div(sp_mul(sp_mul(sp_add(i, single), last), extent), steps);
  return sp_add(along, sp_mul(start, last));
}

static sp_value positions(const resizing *r, const stretch *s) {
  sp_value i = sp_cast(sp_iota(r->node->f, s->wanted, 0, 1), SP_F64);
  switch (r->mapping) {
    case HALF_PIXEL: return sp_sub(unscaled(s, sp_add(i, 0.5)), 0.5);
    case PYTORCH_HALF_PIXEL:
      return sp_mul(sp_sub(unscaled(s, sp_add(i, 0.5)), 0.5),
                    sp_dim_sub(1, single_pixel(i->function, s)));
    case HALF_PIXEL_SYMMETRIC: {
      sp_value from_middle = unscaled(s, sp_sub(sp_mul(i, 2), sp_dim_sub(s->wanted, 1)));
      return sp_mul(sp_add(from_middle, sp_dim_sub(s->size, 1)), 0.5);
    }
    case ALIGN_CORNERS:
      return sp_div(sp_mul(i, sp_dim_sub(s->size, 1)), sp_dim_max(sp_dim_sub(s->wanted, 1), 1));
    case ASYMMETRIC: return unscaled(s, i);
    case TF_HALF_PIXEL: return unscaled(s, sp_add(i, 0.5));
    default: return across_region(r, s, i);
  }
}

// ---- Reading the pixels

static sp_value clamped(const stretch *s, sp_value at) {
  return sp_minimum(sp_maximum(at, 0), sp_dim_sub(s->size, 1));
}

static sp_value pixels_at(sp_value x, const stretch *s, sp_value at) {
  return SP_OP(x->function, "gather", SP_ARG(x), SP_ARG(clamped(s, sp_cast(at, SP_I64))),
               SP_ATTR("axis", s->axis));
}

static sp_value with_trailing_axes(sp_value x, int count) {
  for (int i = 0; i < count; i++) x = sp_unsqueeze(x, x->rank);
  return x;
}

static sp_value rounded(const resizing *r, const stretch *s, sp_value at) {
  switch (r->rounding) {
    case HALF_DOWN: return sp_unary("ceil", sp_sub(at, 0.5));
    case HALF_UP: return sp_unary("floor", sp_add(at, 0.5));
    case DOWN: return sp_unary("floor", at);
    case UP: return sp_unary("ceil", at);
    default: {
      sp_value shrinks = sp_less(scale_of(at->function, s), 1), above = sp_unary("ceil", at);
      return sp_where(shrinks, above, sp_unary("floor", at));
    }
  }
}

// How many pixels the filter reaches on each side. Antialiasing widens it as the axis shrinks.
static sp_dim reach(const resizing *r, const stretch *s) {
  sp_dim radius = sp_size_of(r->node->f, r->filter == CUBIC ? 2 : 1);
  if (!r->antialias) return radius;
  if (!s->up) sp_onnx_refuse(r->node, "antialiasing needs constant scales");
  sp_dim up = sp_dim_max(s->up, 1), widened = sp_dim_mul(radius, s->down);
  return sp_dim_max(sp_dim_div(sp_dim_add(widened, sp_dim_sub(up, 1)), up), radius);
}

// `taps` is [new size, pixels in reach], and `at` a column.
static sp_value weights(const resizing *r, const stretch *s, sp_value taps, sp_value at) {
  sp_value distance = sp_abs(sp_sub(taps, at));
  if (r->antialias) distance = sp_mul(distance, sp_minimum(scale_of(at->function, s), 1));
  sp_value weight = r->filter == CUBIC
                        ? sp_cubic_weight(distance, sp_onnx_real(r->node, "cubic_coeff_a", -0.75))
                        : sp_maximum(sp_sub(1, distance), 0);
  bool excludes = sp_onnx_flag(r->node, "exclude_outside", false);
  if (excludes) weight = sp_where(sp_equal(clamped(s, taps), taps), weight, 0);
  return excludes || r->antialias ? sp_div(weight, sp_sum(weight, SP_AXIS(1), true)) : weight;
}

// A pixel of weight 0 is masked, so that a NaN does not spread along an axis that keeps its size.
static sp_value filtered(const resizing *r, const stretch *s, sp_value x, sp_value at) {
  sp_dim side = reach(r, s);
  sp_value offsets = sp_sub(sp_iota(x->function, sp_dim_mul(side, 2), 1, 2), sp_dim_sub(side, 1));
  offsets = sp_cast(offsets, SP_F64);
  at = sp_unsqueeze(at, 1);
  sp_value taps = sp_add(sp_unary("floor", at), offsets);
  sp_value weight = sp_cast(weights(r, s, taps, at), x->dtype);
  weight = with_trailing_axes(weight, x->rank - 1 - s->axis);
  sp_value pixels = pixels_at(x, s, taps);
  pixels = sp_where(sp_equal(weight, 0), 0, pixels);
  return sp_sum(sp_mul(pixels, weight), SP_AXIS(s->axis + 1), false);
}

static sp_value axis_by_axis(const resizing *r, sp_value x) {
  sp_value is_inside = NULL;
  for (int i = r->count - 1; i >= 0; i--) {
    const stretch *s = &r->axes[i];
    if (is_unchanged(r, s)) continue;
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): each listed axis has its sizes.
    sp_check(x->function, sp_dim_or(sp_dim_ge(s->size, 1), sp_dim_eq(s->wanted, 0)),
             "an empty axis cannot grow");
    sp_value at = positions(r, s);
    if (r->mapping == TF_CROP) {
      sp_value within = clamped(s, at);
      sp_value fits = with_trailing_axes(sp_equal(within, at), x->rank - 1 - s->axis);
      is_inside = is_inside ? sp_and(is_inside, fits) : fits;
      at = within;
    }
    x = r->filter == NEAREST ? pixels_at(x, s, rounded(r, s, at)) : filtered(r, s, x, at);
  }
  return is_inside ? sp_where(is_inside, x, sp_onnx_real(r->node, "extrapolation_value", 0)) : x;
}

static sp_value resized(const resizing *r) {
  sp_value x = sp_onnx_input(r->node, 0);
  if (r->filter != NEAREST && !sp_is_float(x->dtype))
    sp_onnx_refuse(r->node, "interpolating %s", sp_dtypes[x->dtype].name);
  sp_value y = by_catalogue(r, x);
  return y ? y : sp_cast(axis_by_axis(r, sp_widen(x, NULL)), x->dtype);
}

// ---- The ops

static resizing over_axes(const sp_onnx_node *node) {
  sp_value x = sp_onnx_ranked_input(node, 0, 1, SP_MAX_RANK - 1);
  sp_onnx_ints axes = sp_onnx_axes_or_all(node, sp_onnx_int_list(node, "axes"), x->rank);
  resizing r = {node, (filter)SP_ONNX_CHOICE(node, "mode", "nearest", "linear", "cubic"),
                BY_DIRECTION, ASYMMETRIC, .count = axes.count};
  for (int i = 0; i < axes.count; i++)
    r.axes[i] = (stretch){(int)axes.items[i], sp_size(x, (int)axes.items[i])};
  return r;
}

static sp_value upsample(const sp_onnx_node *node) {
  resizing r = over_axes(node);
  if (node->opset < 9) {
    from_known_scales(&r, sp_onnx_real_list(node, "scales"));
  } else {
    from_scales(&r, sp_onnx_ranked_input(node, 1, 1, 1));
  }
  return resized(&r);
}

// Until opset 13, an empty tensor stood for an input that is left out.
static bool is_given(const sp_onnx_node *node, int index) {
  sp_value x = sp_onnx_optional(node, index);
  return x && !sp_dim_is(sp_numel(x), 0);
}

static sp_value resize(const sp_onnx_node *node) {
  if (node->opset < 11) return upsample(node);
  resizing r = over_axes(node);
  r.rounding = (rounding)SP_ONNX_CHOICE(node, "nearest_mode", "round_prefer_floor",
                                        "round_prefer_ceil", "floor", "ceil");
  r.mapping = (mapping)SP_ONNX_CHOICE(node, "coordinate_transformation_mode", "half_pixel",
                                      "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize");
  r.antialias = sp_onnx_flag(node, "antialias", false);
  if (is_given(node, 2) == is_given(node, 3))
    sp_onnx_reject(node, "give either 'scales' or 'sizes'");
  if (is_given(node, 3)) {
    from_sizes(&r, sp_onnx_sizes(node, 3));
  } else if (r.mapping == TF_CROP) {
    // The specification scales the region, while runtimes scale the whole image.
    sp_onnx_refuse(node, "tf_crop_and_resize with 'scales'; give 'sizes'");
  } else {
    from_scales(&r, sp_onnx_ranked_input(node, 2, 1, 1));
  }
  return resized(&r);
}

static const sp_onnx_op ops[] = {
    {"Resize", resize, .since = 10},
    {"Upsample", upsample},
};
SP_ONNX_FAMILY(resize, ops);
