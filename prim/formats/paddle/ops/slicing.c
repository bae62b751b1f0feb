// Python's x[a:b:c, i], to read and to assign. An integer index is a slice of one element, whose
// axis is then "decreased" away.
#include "prim/formats/paddle/rules.h"

// Paddle writes an open bound as an extreme int32.
static sp_dim opened(sp_dim bound) {
  if (!sp_is_constant(bound) || (bound->constant < INT32_MAX && bound->constant > -INT32_MAX))
    return bound;
  return sp_const(bound->shapes, bound->constant < 0 ? -INT64_MAX : INT64_MAX);
}

// An index that only the run will know, such as a loop's counter. A gather by it needs no size
// from data. NULL for any other slice.
static sp_value index_from_data(const sp_paddle_node *node, int axes, sp_axes decreased) {
  const sp_arg *starts = sp_paddle_find(node, "starts");
  if (axes != 1 || !decreased || !starts || sp_item_count(starts) != 1) return NULL;
  const sp_arg *start = sp_item(starts, 0);
  if (start->kind != SP_ARG_VALUE || start->as.value->contents) return NULL;
  sp_paddle_find(node, "ends");
  sp_paddle_find(node, "steps");
  return sp_cast(sp_reshape(start->as.value, (sp_shape){0}), SP_I64);
}

// The part of x that the op names, with all of x's axes.
static sp_value part_of(const sp_paddle_node *node, sp_value x, sp_axes decreased) {
  sp_function *f = node->f;
  sp_ints axes = sp_paddle_axis_list(node, "axes", x->rank);
  if (!axes.count) {
    for (int i = 0; i < 3; i++)
      sp_paddle_find(node, (const char *[]){"starts", "ends", "steps"}[i]);
    return x;
  }
  sp_value index = index_from_data(node, axes.count, decreased);
  if (index)
    return SP_OP(f, "gather", SP_ARG(x), SP_ARG(sp_unsqueeze(index, 0)),
                 SP_ATTR("axis", axes.items[0]));
  sp_dims starts = sp_paddle_counted_sizes(node, "starts", axes.count);
  sp_dims ends = sp_paddle_counted_sizes(node, "ends", axes.count),
          steps = sp_paddle_sizes(node, "steps");
  for (int i = 0; i < axes.count; i++) {
    sp_dim *start = &starts.items[i], size = sp_size(x, axes.items[i]);
    if (decreased & SP_AXIS(axes.items[i])) {
      sp_check(f, sp_dim_and(sp_dim_lt(*start, size), sp_dim_ge(sp_dim_add(*start, size), 0)),
               "an index is out of range");
      *start = sp_dim_select(sp_dim_lt(*start, 0), sp_dim_add(*start, size), *start);
      ends.items[i] = sp_dim_add(*start, 1);
    } else {
      *start = opened(*start);
      ends.items[i] = opened(ends.items[i]);
    }
  }
  return SP_OP(f, "slice", SP_ARG(x), SP_ATTR("axes", sp_ints_arg(f, axes.items, axes.count)),
               SP_ATTR("starts", sp_paddle_list(node, starts)),
               SP_ATTR("ends", sp_paddle_list(node, ends)),
               SP_ATTR("steps", steps.count ? sp_paddle_list(node, steps) : (sp_arg){0}));
}

static sp_value slice(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  sp_axes decreased = sp_paddle_axes(node, "decrease_axis", x->rank);
  sp_value part = part_of(node, x, decreased);
  return sp_reshape(part, sp_reduced_shape(part, decreased, false));
}

// A size of -1 is the rest of the axis.
static sp_value crop(const sp_paddle_node *node) {
  sp_value x = sp_paddle_tensor(node, "x");
  sp_dims sizes = sp_paddle_counted_sizes(node, "shape", x->rank),
          offsets = sp_paddle_counted_sizes(node, "offsets", x->rank);
  for (int axis = 0; axis < x->rank; axis++) {
    sp_dim start = offsets.items[axis], size = sizes.items[axis];
    sp_dim end = sp_dim_is(size, -1) ? sp_size(x, axis) : sp_dim_add(start, size);
    sp_check(node->f,
             sp_dim_and(sp_dim_and(sp_dim_ge(start, 0), sp_dim_le(start, end)),
                        sp_dim_le(end, sp_size(x, axis))),
             "the crop must lie in the tensor");
    x = sp_slice(x, axis, start, end);
  }
  return x;
}

// The values broadcast to the part as Python shows it: without the decreased axes, and with a 1
// for each None. They may have more leading dims of 1.
static sp_value values_for(const sp_paddle_node *node, sp_shape part, sp_axes decreased,
                           sp_dtype dtype) {
  const sp_arg *given = sp_paddle_find(node, "values");
  if (!given) sp_paddle_reject(node, "'values' is missing");
  sp_value values = given->kind == SP_ARG_VALUE
                        ? sp_cast(given->as.value, dtype)
                        : sp_paddle_listed(node, given, dtype, sp_paddle_shape(node, "shape"));
  sp_ints nones = sp_paddle_axis_list(node, "none_axes", SP_MAX_RANK);
  sp_shape shown = {0};
  for (int axis = 0, next = 0; axis <= part.rank; axis++) {
    for (; next < nones.count && (nones.items[next] <= axis || axis == part.rank); next++)
      sp_append_dim(&shown, sp_size_of(node->f, 1));
    if (axis < part.rank && !(decreased & SP_AXIS(axis))) sp_append_dim(&shown, part.dims[axis]);
  }
  if (values->rank > shown.rank)
    values =
        sp_reshape(values, sp_reduced_shape(values, SP_AXES(0, values->rank - shown.rank), false));
  return sp_reshape(sp_expand(values, shown), part);
}

// The same slice of the elements' own places says where the values go.
static sp_value set_value(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_tensor(node, "x");
  sp_axes decreased = sp_paddle_axes(node, "decrease_axes", x->rank),
          axes = sp_paddle_axes(node, "axes", x->rank);
  if (!axes) return values_for(node, sp_shape_of(part_of(node, x, 0)), 0, x->dtype);
  bool has_one_axis = __builtin_popcount(axes) == 1;
  int axis = has_one_axis ? __builtin_ctz(axes) : 0;
  sp_value places = has_one_axis ? sp_iota(f, sp_size(x, axis), axis, x->rank)
                                 : sp_reshape(sp_iota(f, sp_numel(x), 0, 1), sp_shape_of(x));
  places = part_of(node, places, decreased);
  if (has_one_axis)
    places = sp_expand(places, sp_with_dim(sp_shape_of(x), axis, sp_size(places, axis)));
  sp_value values = values_for(node, sp_shape_of(places), decreased, x->dtype);
  if (has_one_axis) return sp_put(x, places, values, axis, "assign");
  sp_value flat = sp_paddle_flat(x);
  places = sp_paddle_flat(places);
  return sp_reshape(sp_put(flat, places, sp_paddle_flat(values), 0, "assign"), sp_shape_of(x));
}

static const sp_paddle_rule rules[] = {
    {"slice", "x starts ends | infer_flags", .function = slice},
    {"strided_slice", "x starts ends steps", .function = slice},
    {"crop", "x shape offsets", .function = crop},
    {"set_value", "x starts ends steps", .function = set_value},
    {"set_value_with_tensor", "x values starts ends steps", .function = set_value},
};
SP_PADDLE_FAMILY(slicing, rules);
