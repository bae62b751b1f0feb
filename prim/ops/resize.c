// Resizing an image, one axis at a time. Positions are exact fractions of integers, so no rounding
// picks the wrong pixel.
#include "prim/rules/windows.h"

enum { LARGEST_REPEAT = 8 };

static sp_value pixels_at(sp_value x, int axis, sp_value at) {
  return SP_OP(x->function, "gather", SP_ARG(x), SP_ARG(at), SP_ATTR("axis", axis));
}

static sp_value nearest(sp_value x, int axis, sp_dim wanted) {
  sp_dim size = sp_size(x, axis);
  // Growing by a whole factor needs no indices.
  for (int factor = 2; factor <= LARGEST_REPEAT; factor++) {
    if (wanted == sp_dim_mul(size, factor))
      return SP_OP(x->function, "repeat_interleave", SP_ARG(x), SP_ATTR("repeats", factor),
                   SP_ATTR("axis", axis));
  }
  sp_value scaled = sp_mul(sp_iota(x->function, wanted, 0, 1), size);
  return pixels_at(x, axis, sp_floor_div(scaled, sp_dim_max(wanted, 1)));
}

// x between its pixels, at numerators / denominator. On a pixel the neighbour is masked, so that a
// NaN does not spread along an axis that keeps its size.
static sp_value interpolated(sp_value x, int axis, sp_value numerators, sp_dim denominator) {
  sp_value left = sp_floor_div(numerators, denominator);
  sp_value right = sp_minimum(sp_add(left, 1), sp_dim_sub(sp_size(x, axis), 1));
  sp_value share = sp_div(sp_cast(sp_mod(numerators, denominator), x->dtype), denominator);
  while (share->rank < x->rank - axis) share = sp_unsqueeze(share, 1);
  sp_value from_left = pixels_at(x, axis, left);
  from_left = sp_mul(from_left, sp_sub(1, share));
  sp_value neighbour = pixels_at(x, axis, right);
  return sp_add(from_left, sp_mul(sp_where(sp_equal(share, 0), -0.0, neighbour), share));
}

// Pixel i lies at i * (size - 1) / (wanted - 1), or by centres at (i + 1/2) * size / wanted - 1/2.
static sp_value linear(sp_value x, int axis, sp_dim wanted, bool align_corners) {
  sp_dim size = sp_size(x, axis);
  sp_value i = sp_iota(x->function, wanted, 0, 1);
  if (align_corners)
    return interpolated(x, axis, sp_mul(i, sp_dim_sub(size, 1)),
                        sp_dim_max(sp_dim_sub(wanted, 1), 1));
  sp_value centres = sp_add(sp_mul(i, sp_dim_mul(size, 2)), sp_dim_sub(size, wanted));
  return interpolated(x, axis, sp_maximum(centres, 0), sp_dim_max(sp_dim_mul(wanted, 2), 1));
}

static sp_value resize(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_dim sizes[SP_MAX_SPATIAL_RANK] = {0};
  sp_read_spatial(call, "sizes", 0, sizes);
  bool is_linear = sp_attr_is(call, "mode", "linear");
  if (is_linear && !sp_is_float(x->dtype))
    sp_reject(call, "\"linear\" needs a floating-point type, not %s", sp_dtypes[x->dtype].name);
  for (int axis = x->rank - 1; axis >= 2; axis--) {
    sp_dim wanted = sizes[axis - 2];
    if (sp_same_dim(wanted, sp_size(x, axis))) continue;
    sp_check(call->function, sp_dim_or(sp_dim_ge(sp_size(x, axis), 1), sp_dim_eq(wanted, 0)),
             "an empty axis cannot grow");
    x = is_linear ? linear(x, axis, wanted, sp_flag_attr(call, "align_corners"))
                  : nearest(x, axis, wanted);
  }
  return x;
}

static const sp_op_spec ops[] = {
    {"resize",
     "x: number, *, sizes: sizes, mode: \"nearest\" | \"linear\" = \"nearest\", "
     "align_corners: flag = false",
     "Gives the spatial axes new sizes. nearest reads pixel i * size // new_size; linear samples "
     "at pixel centres, or lines up the corner pixels if align_corners.",
     "%x: f32[n, 2, h + 1, w + 1] | resize(%x, sizes=[2 * h + 2, 5], mode=\"linear\")", resize},
};
SP_OP_FAMILY(resize, ops);
