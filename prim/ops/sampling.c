// Reading an image at positions that come from data.
#include "prim/rules/resampling.h"
#include "prim/rules/windows.h"

static const double CUBIC_SLOPE = -0.75;
static const double FAR_OUTSIDE = 0x1p40;  // Past any image, yet safe to count on from.

// The pixels that each point reads, as [batch, 1, taps along each spatial axis..., points].
typedef struct {
  sp_value at, weight;
  sp_value is_inside;  // NULL unless the padding is zeros.
} taps;

static sp_dim point_count(sp_value grid) { return sp_count(grid, SP_AXES(1, grid->rank - 1)); }

// The grid lists the last axis first, and runs from -1 to 1 across the image.
static sp_value pixel_coordinate(const sp_call *call, int axis) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x"), grid = sp_input(call, "grid");
  sp_dim size = sp_size(x, axis), component = sp_size_of(f, x->rank - 1 - axis);
  sp_shape shape = sp_reduced_shape(x, SP_AXES(1, x->rank), true);
  sp_append_dim(&shape, point_count(grid));
  sp_value given = sp_slice(grid, grid->rank - 1, component, sp_dim_add(component, 1));
  sp_value share = sp_mul(sp_add(sp_reshape(given, shape), 1), 0.5);
  sp_value at = sp_flag_attr(call, "align_corners") ? sp_mul(share, sp_dim_sub(size, 1))
                                                    : sp_sub(sp_mul(share, size), 0.5);
  return sp_minimum(sp_maximum(at, -FAR_OUTSIDE), FAR_OUTSIDE);
}

static taps neighbours(const sp_call *call, sp_value coordinate, int axis) {
  if (sp_attr_is(call, "mode", "nearest"))
    return (taps){sp_cast(sp_unary("round", coordinate), SP_I64), sp_scalar_like(coordinate, 1)};
  int radius = sp_attr_is(call, "mode", "cubic") ? 2 : 1;
  sp_dim count = sp_dim_mul(sp_size_of(call->function, radius), 2);
  sp_value offset = sp_sub(sp_iota(call->function, count, axis, coordinate->rank), radius - 1);
  sp_value left = sp_unary("floor", coordinate), fraction = sp_sub(coordinate, left);
  sp_value ahead = sp_sub(sp_cast(offset, coordinate->dtype), fraction), behind = sp_neg(ahead);
  // Not abs, whose gradient vanishes for a point that lies on a pixel.
  sp_value distance = sp_where(sp_greater(offset, 0), ahead, behind);
  sp_value weight = radius == 2 ? sp_cubic_weight(distance, CUBIC_SLOPE) : sp_sub(1, distance);
  return (taps){sp_add(sp_cast(left, SP_I64), offset), weight};
}

// The mirrors stand on the outer pixels if the corners are aligned, and otherwise beyond them.
static sp_value reflected(sp_value at, sp_dim size, bool align_corners) {
  sp_dim period = sp_dim_max(sp_dim_mul(sp_dim_sub(size, align_corners ? 1 : 0), 2), 1);
  sp_value phase = sp_mod(at, period);
  return sp_minimum(phase, sp_sub(sp_dim_sub(period, align_corners ? 0 : 1), phase));
}

static taps taps_along(const sp_call *call, int axis) {
  sp_dim size = sp_size(sp_input(call, "x"), axis);
  sp_check(call->function, sp_dim_ge(size, 1), "a spatial axis must not be empty");
  taps t = neighbours(call, pixel_coordinate(call, axis), axis);
  sp_value within = sp_attr_is(call, "padding", "reflection")
                        ? reflected(t.at, size, sp_flag_attr(call, "align_corners"))
                        : sp_minimum(sp_maximum(t.at, 0), sp_dim_sub(size, 1));
  return (taps){within, t.weight,
                sp_attr_is(call, "padding", "zeros") ? sp_equal(within, t.at) : NULL};
}

static taps all_taps(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  taps all = taps_along(call, 2);
  for (int axis = 3; axis < x->rank; axis++) {
    taps next = taps_along(call, axis);
    all.at = sp_add(sp_mul(all.at, sp_size(x, axis)), next.at);
    all.weight = sp_mul(all.weight, next.weight);
    if (all.is_inside) all.is_inside = sp_and(all.is_inside, next.is_inside);
  }
  return all;
}

static sp_value pixels_at(sp_value x, sp_value at) {
  sp_dim count = sp_count(x, SP_AXES(2, x->rank)), reads = sp_count(at, SP_AXES(2, at->rank));
  sp_value flat = sp_reshape(at, sp_image_shape(at, &reads, 1));
  sp_check_range(flat, sp_size_of(x->function, 0), count);
  flat = sp_expand(flat, sp_image_shape(x, &reads, 1));
  sp_value taken = sp_take(sp_reshape(x, sp_image_shape(x, &count, 1)), flat, 2);
  return sp_reshape(taken, sp_with_dim(sp_shape_of(at), 1, sp_size(x, 1)));
}

static sp_value grid_sample(const sp_call *call) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x"), grid = sp_input(call, "grid");
  int rank = sp_spatial_rank(call);
  sp_require_rank(call, "grid", x->rank, x->rank);
  sp_check(f, sp_dim_eq(sp_size(grid, 0), sp_size(x, 0)), "the batch sizes must agree");
  sp_check(f, sp_dim_eq(sp_size(grid, -1), rank), "a point needs a number for each spatial axis");
  taps t = all_taps(call);
  sp_value pixels = pixels_at(x, t.at);
  if (t.is_inside) pixels = sp_where(t.is_inside, pixels, 0);
  sp_value samples = sp_sum(sp_mul(pixels, t.weight), SP_AXES(2, x->rank), false);
  return sp_reshape(samples, sp_image_shape(x, grid->dims + 1, rank));
}

static const sp_op_spec ops[] = {
    {"grid_sample",
     "x: float, grid: float, *, mode: \"linear\" | \"nearest\" | \"cubic\" = \"linear\", "
     "padding: \"zeros\" | \"border\" | \"reflection\" = \"zeros\", align_corners: flag = false",
     "Samples an image at the points of a grid [batch, points..., spatial rank]. A point lists the "
     "last axis first; -1 and 1 are the image's edges, or its outer pixels if align_corners.",
     "%x: f32[n, 2, h + 1, w + 1], %g: f32[n, a, 2, 2] | grid_sample(%x, %g, mode=\"cubic\")",
     grid_sample},
};
SP_OP_FAMILY(sampling, ops);
