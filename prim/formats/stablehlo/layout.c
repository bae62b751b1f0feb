// Moving elements. Each op has a static form, and a dynamic one that takes its sizes as tensors.
#include <string.h>

#include "prim/formats/stablehlo/writer.h"

static sp_type with_shape(sp_hlo x, sp_shape shape) { return (sp_type){x->dtype, shape}; }

static sp_shape filled_shape(sp_hlo x, int64_t size) {
  sp_shape shape = {x->shape.rank};
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = sp_hlo_size(x->writer, size);
  return shape;
}

static const char *constants_text(sp_arena *arena, sp_shape constants) {
  sp_text text = {arena};
  for (int i = 0; i < constants.rank; i++)
    sp_writef(&text, "%s%lld", i ? ", " : "", (long long)constants.dims[i]->constant);
  return sp_text_string(&text);
}

static bool has_shape(sp_hlo x, sp_shape shape) {
  bool is_same = x->shape.rank == shape.rank;
  for (int axis = 0; is_same && axis < shape.rank; axis++)
    is_same = sp_same_dim(x->shape.dims[axis], shape.dims[axis]);
  return is_same;
}

sp_hlo sp_hlo_retype(sp_hlo x, sp_shape shape) {
  if (strcmp(x->type, sp_hlo_type_text(x->writer->arena, with_shape(x, shape))) != 0)
    return SP_HLO(with_shape(x, shape), "stablehlo.convert $", x);
  struct sp_hlo_value *same = SP_COPY(x->writer->arena, x, 1);
  same->shape = shape;
  return same;
}

static void write_known_axes(sp_text *text, const char *kind, sp_axes axes) {
  sp_writef(text, "known_%s_dimensions = array<i64%s%s>", kind, axes ? ": " : "",
            sp_hlo_axes_text(text->arena, axes));
}

sp_hlo sp_hlo_broadcast_to_axes(sp_hlo x, sp_axes axes, sp_shape shape) {
  if (has_shape(x, shape)) return sp_hlo_retype(x, shape);
  sp_hlo_writer *w = x->writer;
  bool is_static = sp_hlo_is_static(shape) && sp_hlo_is_static(x->shape);
  sp_text text = {w->arena};
  sp_writef(&text, "stablehlo.%sbroadcast_in_dim $, dims = [%s]", is_static ? "" : "dynamic_",
            sp_hlo_axes_text(w->arena, axes));
  if (is_static) return SP_HLO(with_shape(x, shape), text.bytes, x);
  sp_axes expanding = 0, kept = 0;
  for (int axis = 0; axes; axis++, axes &= axes - 1) {
    if (sp_same_dim(x->shape.dims[axis], shape.dims[__builtin_ctz(axes)])) {
      kept |= SP_AXIS(axis);
    } else if (sp_holds(sp_dim_eq(x->shape.dims[axis], 1))) {
      expanding |= SP_AXIS(axis);
    }
  }
  if (x->shape.rank) {
    sp_write(&text, " {");
    write_known_axes(&text, "expanding", expanding);
    sp_write(&text, ", ");
    write_known_axes(&text, "nonexpanding", kept);
    sp_write(&text, "}");
  }
  return SP_HLO(with_shape(x, shape), text.bytes, x, sp_hlo_dims(w, shape));
}

sp_hlo sp_hlo_broadcast(sp_hlo x, sp_shape shape) {
  return sp_hlo_broadcast_to_axes(x, SP_AXES(shape.rank - x->shape.rank, shape.rank), shape);
}

// Whether the shape is that of x with more dims of 1, and if so where the axes of x are in it.
static bool only_adds_axes(sp_hlo x, sp_shape shape, sp_axes *axes) {
  int matched = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (matched < x->shape.rank && sp_same_dim(x->shape.dims[matched], shape.dims[axis])) {
      *axes |= SP_AXIS(axis);
      matched++;
    } else if (!sp_dim_is(shape.dims[axis], 1)) {
      return false;
    }
  }
  return matched == x->shape.rank;
}

sp_hlo sp_hlo_reshape(sp_hlo x, sp_shape shape) {
  if (has_shape(x, shape)) return sp_hlo_retype(x, shape);
  if (sp_hlo_is_static(shape)) return SP_HLO(with_shape(x, shape), "stablehlo.reshape $", x);
  sp_axes axes = 0;  // More compilers take a dynamic broadcast than a dynamic reshape.
  if (only_adds_axes(x, shape, &axes)) return sp_hlo_broadcast_to_axes(x, axes, shape);
  return SP_HLO(with_shape(x, shape), "stablehlo.dynamic_reshape $", x,
                sp_hlo_dims(x->writer, shape));
}

sp_hlo sp_hlo_iota(sp_hlo_writer *w, sp_shape shape, int axis) {
  sp_type type = {SP_I64, shape};
  if (sp_hlo_is_static(shape))
    return sp_hlo_apply(w, type, sp_format(w->arena, "stablehlo.iota dim = %d", axis),
                        (sp_hlos){0});
  return SP_HLO(type, sp_format(w->arena, "stablehlo.dynamic_iota $, dim = %d", axis),
                sp_hlo_dims(w, shape));
}

sp_hlo sp_hlo_concat(sp_hlos parts, int axis, sp_dim size) {
  sp_hlo first = parts.items[0];
  if (parts.count == 1) return first;
  return sp_hlo_apply(NULL, with_shape(first, sp_with_dim(first->shape, axis, size)),
                      sp_format(first->writer->arena, "stablehlo.concatenate $, dim = %d", axis),
                      parts);
}

sp_hlo sp_hlo_transpose(const sp_node *node, sp_hlo x) {
  sp_shape order = {x->shape.rank}, shape = order;
  for (int axis = 0; axis < order.rank; axis++) {
    int64_t from = sp_attr(node, "perm")->as.items[axis].as.integer;
    order.dims[axis] = sp_hlo_size(x->writer, from);
    shape.dims[axis] = x->shape.dims[from];
  }
  sp_arena *arena = x->writer->arena;
  return SP_HLO(
      with_shape(x, shape),
      sp_format(arena, "stablehlo.transpose $, dims = [%s]", constants_text(arena, order)), x);
}

// ---- Slices

// The limits are written as the starts plus the extents. Refinement knows that form, and so can
// give the result a static shape even if the starts come from data.
static sp_hlo slice(sp_hlo x, sp_shape starts, sp_shape extents, sp_shape steps, sp_shape shape) {
  sp_hlo_writer *w = x->writer;
  if (sp_hlo_is_static(starts) && sp_hlo_is_static(extents) && sp_hlo_is_static(steps)) {
    sp_text text = {w->arena};
    sp_write(&text, "stablehlo.slice $ [");
    for (int axis = 0; axis < shape.rank; axis++) {
      long long start = starts.dims[axis]->constant, step = steps.dims[axis]->constant;
      sp_writef(&text, "%s%lld:%lld", axis ? ", " : "", start,
                start + extents.dims[axis]->constant);
      if (step != 1) sp_writef(&text, ":%lld", step);
    }
    sp_write(&text, "]");
    return SP_HLO(with_shape(x, shape), text.bytes, x);
  }
  sp_hlo first = sp_hlo_dims(w, starts),
         limits = sp_hlo_binary("add", first, sp_hlo_dims(w, extents));
  return SP_HLO(with_shape(x, shape), "stablehlo.real_dynamic_slice $", x, first, limits,
                sp_hlo_dims(w, steps));
}

sp_hlo sp_hlo_narrow(sp_hlo x, int axis, sp_dim start, sp_dim count) {
  sp_shape shape = sp_with_dim(x->shape, axis, count);
  if (sp_dim_is(start, 0) && has_shape(x, shape)) return sp_hlo_retype(x, shape);
  return slice(x, sp_with_dim(filled_shape(x, 0), axis, start), shape, filled_shape(x, 1), shape);
}

static int listed_axis(const sp_node *node, int i) {
  return (int)sp_attr(node, "axes")->as.items[i].as.integer;
}

// Entry i of a list of sizes, or `open` if it or the whole list is `none`.
static sp_dim listed_size(const sp_node *node, const char *name, int i, sp_dim open) {
  sp_dim size = sp_has(node, name) ? sp_attr(node, name)->as.items[i].as.dim : NULL;
  return size ? size : open;
}

sp_hlo sp_hlo_slice(const sp_node *node, sp_hlo x) {
  sp_shape shape = sp_hlo_result_shape(node), extents = shape;
  sp_shape starts = filled_shape(x, 0), steps = filled_shape(x, 1);
  sp_axes reversed = 0;
  bool cuts = false;
  for (int i = 0; i < sp_attr(node, "axes")->count; i++) {
    int axis = listed_axis(node, i);
    sp_dim step = listed_size(node, "steps", i, steps.dims[axis]);
    if (sp_dim_is(step, -1)) {
      reversed |= SP_AXIS(axis);
      continue;
    }
    cuts = true;
    steps.dims[axis] = step;
    starts.dims[axis] = listed_size(node, "starts", i, starts.dims[axis]);
    if (!sp_dim_is(step, 1))
      extents.dims[axis] =
          sp_dim_sub(listed_size(node, "ends", i, x->shape.dims[axis]), starts.dims[axis]);
  }
  if (cuts) x = slice(x, starts, extents, steps, shape);
  if (!reversed) return x;
  sp_arena *arena = x->writer->arena;
  return SP_HLO(
      sp_hlo_type(x),
      sp_format(arena, "stablehlo.reverse $, dims = [%s]", sp_hlo_axes_text(arena, reversed)), x);
}

// ---- Padding

// x at `starts` in a tensor of that shape, with `gaps` between its elements. It may stick out.
static sp_hlo pad(sp_hlo x, sp_arg value, sp_shape starts, sp_shape gaps, sp_shape shape) {
  sp_hlo_writer *w = x->writer;
  sp_shape rest = shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    sp_dim size = x->shape.dims[axis];
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): all have one rank
    sp_dim between = sp_dim_mul(sp_dim_max(sp_dim_sub(size, 1), 0), gaps.dims[axis]);
    rest.dims[axis] =
        sp_dim_sub(sp_dim_sub(shape.dims[axis], between), sp_dim_add(starts.dims[axis], size));
  }
  sp_hlo fill = sp_hlo_scalar(w, x->dtype, value);
  if (!sp_hlo_is_static(starts) || !sp_hlo_is_static(rest) || !sp_hlo_is_static(gaps)) {
    sp_hlo low = sp_hlo_dims(w, starts), high = sp_hlo_dims(w, rest);
    return SP_HLO(with_shape(x, shape), "stablehlo.dynamic_pad $", x, fill, low, high,
                  sp_hlo_dims(w, gaps));
  }
  const char *text =
      sp_format(w->arena, "stablehlo.pad $, low = [%s], high = [%s], interior = [%s]",
                constants_text(w->arena, starts), constants_text(w->arena, rest),
                constants_text(w->arena, gaps));
  return SP_HLO(with_shape(x, shape), text, x, fill);
}

sp_hlo sp_hlo_resize(sp_hlo x, sp_shape shape) {
  if (memcmp(x->shape.dims, shape.dims, (size_t)shape.rank * sizeof(sp_dim)) == 0) return x;
  return pad(x, sp_int_arg(0), filled_shape(x, 0), filled_shape(x, 0), shape);
}

sp_hlo sp_hlo_never_empty(sp_hlo x, sp_axes axes) {
  sp_shape shape = x->shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (axes & SP_AXIS(axis) && !sp_holds(sp_dim_ge(shape.dims[axis], 1)))
      shape.dims[axis] = sp_dim_add(shape.dims[axis], 1);
  }
  return sp_hlo_resize(x, shape);
}

static sp_hlo update(sp_hlo x, sp_shape starts, sp_hlo part) {
  sp_hlo operands[SP_MAX_RANK + 2] = {x, part};
  for (int axis = 0; axis < starts.rank; axis++)
    operands[axis + 2] = sp_hlo_dim(x->writer, starts.dims[axis]);
  return sp_hlo_apply(NULL, sp_hlo_type(x), "stablehlo.dynamic_update_slice $",
                      (sp_hlos){operands, starts.rank + 2});
}

sp_hlo sp_hlo_update(sp_hlo x, int axis, sp_dim start, sp_hlo part) {
  return update(x, sp_with_dim(filled_shape(x, 0), axis, start), part);
}

// Refinement cannot make a pad static whose starts come from data, but it can an update.
sp_hlo sp_hlo_unslice(const sp_node *node, sp_hlo x) {
  sp_shape shape = sp_hlo_result_shape(node), starts = filled_shape(x, 0), gaps = starts;
  sp_shape spread = x->shape;
  bool starts_from_data = false, has_gaps = false;
  for (int i = 0; i < sp_attr(node, "axes")->count; i++) {
    int axis = listed_axis(node, i);
    sp_dim size = x->shape.dims[axis];
    starts.dims[axis] = listed_size(node, "starts", i, NULL);
    gaps.dims[axis] = sp_dim_sub(listed_size(node, "steps", i, sp_hlo_size(x->writer, 1)), 1);
    spread.dims[axis] =
        sp_dim_add(size, sp_dim_mul(sp_dim_max(sp_dim_sub(size, 1), 0), gaps.dims[axis]));
    starts_from_data |= starts.dims[axis]->from_data;
    has_gaps |= !sp_dim_is(gaps.dims[axis], 0);
  }
  sp_arg value = *sp_attr(node, "value");
  if (!starts_from_data) return pad(x, value, starts, gaps, shape);
  if (has_gaps) x = pad(x, value, filled_shape(x, 0), gaps, spread);
  return update(sp_hlo_full(x->writer, with_shape(x, shape), value), starts, x);
}
