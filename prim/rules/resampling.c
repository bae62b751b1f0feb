// One axis at a time. Scales are fractions where they can be, so that sizes are expressions and a
// position halfway between two pixels is exactly that.
#include "prim/rules/resampling.h"

#include <float.h>
#include <math.h>

#include "prim/rules/windows.h"

// ---- Sizes

sp_stretch sp_stretch_to(sp_value x, int axis, sp_dim wanted) {
  sp_require_size(x->function, wanted);
  return (sp_stretch){axis, sp_size(x, axis), wanted, .up = wanted, .down = sp_size(x, axis)};
}

static double epsilon_of(sp_value scale) {
  return scale->dtype == SP_F64 ? DBL_EPSILON : (double)FLT_EPSILON;
}

// A float such as 0.7 stands for a simple fraction. That gives the same sizes as the rounded
// product if it rounds to the scale, and the scale is not so far below it that a whole product may
// round down. 1.3 in f32 is too far: it makes 10 pixels 13, but 90 pixels 116.
static bool find_fraction(sp_value scale, sp_stretch *s) {
  enum { MAX_NUMERATOR = 1024, MAX_DENOMINATOR = 1 << 19 };
  if (!scale->data) return false;
  double number = sp_load_real(&(sp_tensor){scale->dtype, .data = (void *)scale->data}, 0);
  for (int up = 1; up <= MAX_NUMERATOR; up++) {
    double down = round(up / number);
    if (!(down >= 1 && down <= MAX_DENOMINATOR)) continue;
    if (sp_convert((sp_number){up / down}, SP_F64, scale->dtype).real != number) continue;
    s->up = sp_size_of(scale->function, up);
    s->down = sp_size_of(scale->function, (int64_t)down);
    return fma(-number, down, up) <= up * epsilon_of(scale) / 4;
  }
  return false;
}

sp_stretch sp_stretch_by(sp_value x, int axis, sp_value scale) {
  sp_stretch s = {axis, sp_size(x, axis)};
  if (find_fraction(scale, &s)) {
    s.wanted = sp_dim_div(sp_dim_mul(s.size, s.up), s.down);
    return s;
  }
  if (!s.up) s.scale = sp_stop_gradient(scale);
  sp_value product = sp_cast(sp_unary("floor", sp_mul(scale, s.size)), SP_I64);
  s.wanted = sp_size_from(sp_where(sp_greater(scale, 0), product, -1));
  sp_check(x->function, sp_dim_ge(s.wanted, 0), "a scale must be positive");
  return s;
}

static bool is_unchanged(const sp_resampling *how, const sp_stretch *s) {
  return how->mapping != SP_MAP_REGION && s->up && sp_same_dim(s->up, s->down);
}

// ---- The op `resize`

static bool fits_resize(const sp_resampling *how, const sp_stretch *s) {
  if (s->axis < 2 || !s->up ||
      !sp_same_dim(sp_dim_mul(s->wanted, s->down), sp_dim_mul(s->size, s->up)))
    return false;
  bool by_centres = how->mapping == SP_MAP_CENTRES || how->mapping == SP_MAP_FROM_MIDDLE ||
                    (how->mapping == SP_MAP_CENTRES_OR_FIRST && sp_holds(sp_dim_ne(s->wanted, 1)));
  if (how->filter != SP_FILTER_NEAREST) {
    return how->filter == SP_FILTER_LINEAR && !how->antialias &&
           (by_centres || how->mapping == SP_MAP_CORNERS);
  }
  bool whole_factor = sp_dim_is(s->down, 1);
  if (by_centres)
    return whole_factor &&
           (how->rounding == SP_ROUND_HALF_DOWN || how->rounding == SP_ROUND_HALF_UP);
  return how->mapping == SP_MAP_STARTS &&
         (how->rounding == SP_ROUND_DOWN ||
          (how->rounding == SP_ROUND_BY_DIRECTION && whole_factor));
}

// NULL if that op does not compute the same.
static sp_value by_resize(sp_value x, const sp_resampling *how) {
  sp_function *f = x->function;
  if (x->rank < 3 || x->rank > 2 + SP_MAX_SPATIAL_RANK || x->dtype == SP_BOOL) return NULL;
  sp_shape shape = sp_shape_of(x);
  for (const sp_stretch *s = how->axes; s < how->axes + how->count; s++) {
    if (!is_unchanged(how, s) && !fits_resize(how, s)) return NULL;
    shape.dims[s->axis] = s->wanted;
  }
  return SP_OP(f, "resize", SP_ARG(x),
               SP_ATTR("sizes", sp_dims_arg(f, shape.dims + 2, x->rank - 2)),
               SP_ATTR("mode", how->filter == SP_FILTER_LINEAR ? "linear" : "nearest"),
               SP_ATTR("align_corners", sp_bool_arg(how->mapping == SP_MAP_CORNERS)));
}

// ---- Where each new pixel lies in the old axis, in f64

static sp_value scale_of(sp_function *f, const sp_stretch *s) {
  if (s->scale) return sp_cast(s->scale, SP_F64);
  return sp_div(sp_constant(f, SP_F64, SP_ARG(s->up)), sp_dim_max(s->down, 1));
}

// x, or the multiple of 1/2 that only the rounding of a number of that magnitude keeps it from.
static sp_value snapped(sp_value x, sp_value magnitude, double epsilon) {
  sp_value nearest = sp_mul(sp_unary("round", sp_mul(x, 2)), 0.5);
  sp_value slack = sp_mul(sp_abs(magnitude), epsilon);
  return sp_where(sp_less(sp_abs(sp_sub(x, nearest)), slack), nearest, x);
}

// at / scale, with ties where the fraction that the scale stands for has them.
static sp_value unscaled(const sp_stretch *s, sp_value at) {
  if (!s->scale) return sp_div(sp_mul(at, s->down), sp_dim_max(s->up, 1));
  sp_value quotient = sp_div(at, scale_of(at->function, s));
  return snapped(quotient, quotient, epsilon_of(s->scale));
}

// 1 if the new axis has a single pixel, and otherwise 0.
static sp_dim single_pixel(sp_function *f, const sp_stretch *s) {
  return sp_dim_select(sp_dim_eq(s->wanted, 1), sp_size_of(f, 1), sp_size_of(f, 0));
}

// A single pixel lies at the region's middle.
static sp_value across_region(const sp_stretch *s, sp_value i) {
  sp_value start = sp_cast(s->start, SP_F64), extent = sp_sub(sp_cast(s->end, SP_F64), start);
  sp_dim single = single_pixel(i->function, s), last = sp_dim_sub(s->size, 1);
  sp_dim steps = sp_dim_add(sp_dim_sub(s->wanted, 1), sp_dim_mul(single, 2));
  sp_value along = sp_div(sp_mul(sp_mul(sp_add(i, single), last), extent), steps);
  return sp_add(along, sp_mul(start, last));
}

static sp_value positions(sp_function *f, sp_mapping mapping, const sp_stretch *s) {
  sp_value i = sp_cast(sp_iota(f, s->wanted, 0, 1), SP_F64);
  switch (mapping) {
    case SP_MAP_CENTRES: return sp_sub(unscaled(s, sp_add(i, 0.5)), 0.5);
    case SP_MAP_CENTRES_OR_FIRST:
      return sp_mul(positions(f, SP_MAP_CENTRES, s), sp_dim_sub(1, single_pixel(f, s)));
    case SP_MAP_FROM_MIDDLE: {
      sp_value from_middle = unscaled(s, sp_sub(sp_mul(i, 2), sp_dim_sub(s->wanted, 1)));
      return sp_mul(sp_add(from_middle, sp_dim_sub(s->size, 1)), 0.5);
    }
    case SP_MAP_CORNERS:
      return sp_div(sp_mul(i, sp_dim_sub(s->size, 1)), sp_dim_max(sp_dim_sub(s->wanted, 1), 1));
    case SP_MAP_STARTS: return unscaled(s, i);
    case SP_MAP_CENTRES_ON_STARTS: {
      sp_value shifted = unscaled(s, sp_add(i, 0.5));
      return sp_where(sp_equal(scale_of(f, s), 1), i, shifted);
    }
    default: return across_region(s, i);
  }
}

// ---- Reading the pixels

static sp_value clamped(const sp_stretch *s, sp_value at) {
  return sp_minimum(sp_maximum(at, 0), sp_dim_sub(s->size, 1));
}

static sp_value pixels_at(sp_value x, const sp_stretch *s, sp_value at) {
  return SP_OP(x->function, "gather", SP_ARG(x), SP_ARG(clamped(s, sp_cast(at, SP_I64))),
               SP_ATTR("axis", s->axis));
}

static sp_value with_trailing_axes(sp_value x, int count) {
  for (int i = 0; i < count; i++) x = sp_unsqueeze(x, x->rank);
  return x;
}

static sp_value rounded(sp_rounding rounding, const sp_stretch *s, sp_value at) {
  switch (rounding) {
    case SP_ROUND_HALF_DOWN: return sp_unary("ceil", sp_sub(at, 0.5));
    case SP_ROUND_HALF_UP: return sp_unary("floor", sp_add(at, 0.5));
    case SP_ROUND_DOWN: return sp_unary("floor", at);
    case SP_ROUND_UP: return sp_unary("ceil", at);
    default: {
      sp_value shrinks = sp_less(scale_of(at->function, s), 1), above = sp_unary("ceil", at);
      return sp_where(shrinks, above, sp_unary("floor", at));
    }
  }
}

// How many pixels the filter reaches on each side. No axis that is left with a pixel has shrunk by
// much more than its size, which bounds the reach of a tiny scale.
static sp_dim reach(sp_function *f, const sp_resampling *how, const sp_stretch *s) {
  sp_dim radius = sp_size_of(f, how->filter == SP_FILTER_CUBIC ? 2 : 1);
  if (!how->antialias) return radius;
  if (s->scale) {
    sp_value widened = sp_unary("ceil", unscaled(s, sp_constant(f, SP_F64, SP_ARG(radius))));
    widened = sp_minimum(widened, sp_dim_mul(radius, sp_dim_add(s->size, 1)));
    return sp_dim_max(sp_size_from(sp_cast(widened, SP_I64)), radius);
  }
  sp_dim up = sp_dim_max(s->up, 1), widened = sp_dim_mul(radius, s->down);
  return sp_dim_max(sp_dim_div(sp_dim_add(widened, sp_dim_sub(up, 1)), up), radius);
}

sp_value sp_cubic_weight(sp_value distance, double slope) {
  sp_value from_one = sp_sub(distance, 1), from_two = sp_sub(distance, 2);
  sp_value near = sp_mul(sp_sub(sp_mul(distance, slope + 2), 1), distance);
  near = sp_mul(sp_sub(near, 1), from_one);
  sp_value far = sp_mul(sp_mul(from_one, slope), from_two);
  far = sp_mul(far, from_two);
  far = sp_where(sp_less(distance, 2), far, 0);
  return sp_where(sp_less(distance, 1), near, far);
}

// `taps` is [pixels in reach, new size], so that vectors run along the new axis.
static sp_value weights(const sp_resampling *how, const sp_stretch *s, sp_value taps, sp_value at) {
  sp_value distance = sp_abs(sp_sub(taps, at));
  if (how->antialias) {  // A whole distance has a weight of exactly 0.
    distance = sp_mul(distance, sp_minimum(scale_of(at->function, s), 1));
    distance =
        snapped(distance, sp_add(sp_abs(at), 4), s->scale ? epsilon_of(s->scale) : 4 * DBL_EPSILON);
  }
  sp_value weight = how->filter == SP_FILTER_CUBIC ? sp_cubic_weight(distance, how->cubic_slope)
                                                   : sp_maximum(sp_sub(1, distance), 0);
  if (how->excludes_outside) weight = sp_where(sp_equal(clamped(s, taps), taps), weight, 0);
  if (!how->excludes_outside && !how->antialias) return weight;
  return sp_div(weight, sp_sum(weight, SP_AXIS(0), true));
}

// A pixel of weight 0 is masked, so that a NaN does not spread along an axis that keeps its size.
static sp_value filtered(const sp_resampling *how, const sp_stretch *s, sp_value x, sp_value at) {
  sp_dim side = reach(x->function, how, s);
  sp_value offsets = sp_sub(sp_iota(x->function, sp_dim_mul(side, 2), 0, 2), sp_dim_sub(side, 1));
  offsets = sp_cast(offsets, SP_F64);
  sp_value taps = sp_add(sp_unary("floor", at), offsets);
  sp_value weight = sp_cast(weights(how, s, taps, at), x->dtype);
  weight = with_trailing_axes(weight, x->rank - 1 - s->axis);
  sp_value pixels = pixels_at(x, s, taps);
  pixels = sp_where(sp_equal(weight, 0), 0, pixels);
  return sp_sum(sp_mul(pixels, weight), SP_AXIS(s->axis), false);
}

static sp_value axis_by_axis(sp_value x, const sp_resampling *how) {
  sp_value is_inside = NULL;
  for (int i = how->count - 1; i >= 0; i--) {
    const sp_stretch *s = &how->axes[i];
    if (is_unchanged(how, s)) continue;
    sp_check(x->function, sp_dim_or(sp_dim_ge(s->size, 1), sp_dim_eq(s->wanted, 0)),
             "an empty axis cannot grow");
    sp_value at = positions(x->function, how->mapping, s);
    if (how->mapping == SP_MAP_REGION) {
      sp_value within = clamped(s, at);
      sp_value fits = with_trailing_axes(sp_equal(within, at), x->rank - 1 - s->axis);
      is_inside = is_inside ? sp_and(is_inside, fits) : fits;
      at = within;
    }
    x = how->filter == SP_FILTER_NEAREST ? pixels_at(x, s, rounded(how->rounding, s, at))
                                         : filtered(how, s, x, at);
  }
  return is_inside ? sp_where(is_inside, x, how->outside_value) : x;
}

sp_value sp_resample(sp_value x, const sp_resampling *how) {
  sp_value y = by_resize(x, how);
  return y ? y : sp_cast(axis_by_axis(sp_widen(x, NULL), how), x->dtype);
}
