// Composites that reshape, repeat, rotate or pad one tensor.
#include "prim/rules/build.h"

static sp_value flatten(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  if (x->rank == 0) x = sp_unsqueeze(x, 0);
  int first = sp_axis_attr(call, "start_axis", x->rank);
  int last = sp_axis_attr(call, "stop_axis", x->rank);
  if (first > last) sp_reject(call, "'start_axis' (%d) is after 'stop_axis' (%d)", first, last);
  sp_shape shape = {0};
  sp_append_dims(&shape, x, 0, first);
  sp_append_dim(&shape, sp_count(x, SP_AXES(first, last + 1)));
  sp_append_dims(&shape, x, last + 1, x->rank);
  return sp_reshape(x, shape);
}

static sp_value squeeze(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  int axis = sp_axis_of(call);
  sp_check(call->function, sp_dim_eq(sp_size(x, axis), 1), "the squeezed dim must be 1");
  return sp_reshape(x, sp_remove_dim(sp_shape_of(x), axis));
}

static sp_value unsqueeze(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  return sp_unsqueeze(x, sp_axis_attr(call, "axis", x->rank + 1));
}

// Copies along a new axis at `copies_at`, which is `axis` or the next, and merges the two.
static sp_value repeated(sp_value x, int axis, sp_dim repeats, int copies_at) {
  sp_check(x->function, sp_dim_ge(repeats, 0), "a count of repeats must not be negative");
  if (sp_dim_is(repeats, 1)) return x;
  sp_shape shape = sp_shape_of(x);
  sp_value copies = sp_expand(sp_unsqueeze(x, copies_at), sp_insert_dim(shape, copies_at, repeats));
  return sp_reshape(copies, sp_with_dim(shape, axis, sp_dim_mul(shape.dims[axis], repeats)));
}

static sp_value tile(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_shape repeats = sp_shape_attr(call, "repeats");
  while (x->rank < repeats.rank) x = sp_unsqueeze(x, 0);
  for (int i = 0, axis = x->rank - repeats.rank; i < repeats.rank; i++, axis++)
    x = repeated(x, axis, repeats.dims[i], axis);
  return x;
}

static sp_value repeat_interleave(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  int axis = sp_axis_of(call);
  return repeated(x, axis, sp_size_attr(call, "repeats"), axis + 1);
}

static sp_value flip(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  return sp_flip(x, sp_axes_attr(call, "axes", x->rank));
}

// x[i] moves to (i + shift) % size, so the result starts at -shift % size.
static sp_value rolled(sp_value x, int axis, sp_dim shift) {
  sp_dim size = sp_size(x, axis), first = sp_dim_mod(sp_dim_sub(0, shift), sp_dim_max(size, 1));
  sp_value tail = sp_slice(x, axis, first, NULL);
  sp_value head = sp_slice(x, axis, NULL, first);
  return sp_reshape(sp_concat((sp_value[]){tail, head}, 2, axis), sp_shape_of(x));
}

static sp_value roll(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  sp_dims shifts = sp_sizes_attr(call, "shifts");
  const sp_arg *axes = sp_attr(call, "axes");
  if (shifts.count != axes->count)
    sp_reject(call, "there are %d shifts for %d axes", shifts.count, axes->count);
  for (int i = 0; i < shifts.count; i++)
    x = rolled(x, sp_axis(call, axes->as.items[i].as.integer, x->rank), shifts.items[i]);
  return x;
}

static sp_value slice_scatter(const sp_call *call) {
  sp_value x = sp_input(call, "x"), update = sp_input(call, "update");
  int axis = sp_axis_of(call);
  sp_dim start = sp_size_attr(call, "start");
  sp_value replaced = sp_slice(x, axis, start, sp_size_attr(call, "end"));
  sp_require_shape(update, sp_shape_of(replaced), "the update must have the slice's shape");
  sp_value head = sp_slice(x, axis, NULL, start);
  sp_value tail = sp_slice(x, axis, sp_dim_add(sp_size(head, axis), sp_size(replaced, axis)), NULL);
  return sp_reshape(sp_concat((sp_value[]){head, update, tail}, 3, axis), sp_shape_of(x));
}

static sp_shape widths(const sp_call *call, const char *name) {
  sp_shape listed = sp_shape_attr(call, name);
  int rank = sp_input(call, "x")->rank;
  if (listed.rank != rank)
    sp_reject(call, "'%s' has %d entries, but the tensor has %d axes", name, listed.rank, rank);
  return listed;
}

static sp_value cropped(sp_value x, int axis, sp_dim before, sp_dim after) {
  sp_dim start = sp_dim_max(sp_dim_sub(0, before), 0);
  sp_dim end = sp_dim_add(sp_size(x, axis), sp_dim_min(after, 0));
  sp_check(x->function, sp_dim_le(start, end), "the crop must fit in the axis");
  return sp_slice(x, axis, start, end);
}

static sp_value pad_with_value(const sp_call *call, sp_shape before, sp_shape after) {
  sp_function *f = call->function;
  sp_value x = sp_input(call, "x");
  sp_dim starts[SP_MAX_RANK] = {0}, sizes[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < x->rank; axis++) {
    starts[axis] = sp_dim_max(before.dims[axis], 0);
    sizes[axis] = sp_dim_add(sp_size(x, axis), sp_dim_add(before.dims[axis], after.dims[axis]));
    x = cropped(x, axis, before.dims[axis], after.dims[axis]);
  }
  return SP_OP(f, "unslice", SP_ARG(x), SP_ATTR("axes", sp_axes_arg(f, SP_AXES(0, x->rank))),
               SP_ATTR("starts", sp_dims_arg(f, starts, x->rank)),
               SP_ATTR("sizes", sp_dims_arg(f, sizes, x->rank)), *sp_attr(call, "value"));
}

// Brings positions that lie outside an axis of `size` back into it.
static sp_value inside(const sp_call *call, sp_value at, sp_dim size) {
  if (sp_attr_is(call, "mode", "edge")) return sp_minimum(sp_maximum(at, 0), sp_dim_sub(size, 1));
  if (sp_attr_is(call, "mode", "wrap")) return sp_mod(at, size);
  sp_dim period = sp_dim_max(sp_dim_mul(sp_dim_sub(size, 1), 2), 1);
  sp_value phase = sp_mod(at, period);
  return sp_minimum(phase, sp_sub(period, phase));
}

static sp_value border(const sp_call *call, sp_value x, int axis, sp_dim first, sp_dim count) {
  sp_value at = inside(call, sp_add(sp_iota(x->function, count, 0, 1), first), sp_size(x, axis));
  return SP_OP(x->function, "gather", SP_ARG(x), SP_ARG(at), SP_ATTR("axis", axis));
}

static sp_value pad_with_copies(const sp_call *call, sp_value x, int axis, sp_dim before,
                                sp_dim after) {
  sp_function *f = call->function;
  if (sp_dim_is(before, 0) && sp_dim_is(after, 0)) return x;
  if (sp_attr_is(call, "mode", "wrap")) {
    x = cropped(x, axis, before, after);
    before = sp_dim_max(before, 0);
    after = sp_dim_max(after, 0);
  }
  sp_dim size = sp_size(x, axis), padded = sp_dim_add(size, sp_dim_add(before, after));
  sp_check(f, sp_dim_ge(padded, 0), "the crop must fit in the axis");
  sp_check(f, sp_dim_or(sp_dim_ge(size, 1), sp_dim_eq(padded, 0)),
           "an empty axis has nothing to pad with");
  // Only the borders are gathered. A crop may leave any of the three parts empty.
  sp_dim start = sp_dim_min(sp_dim_max(before, 0), padded);
  sp_dim end = sp_dim_max(sp_dim_min(sp_dim_add(before, size), padded), start);
  sp_dim skipped = sp_dim_min(sp_dim_max(sp_dim_sub(0, before), 0), size);
  sp_value parts[] = {border(call, x, axis, sp_dim_sub(0, before), start),
                      sp_slice(x, axis, skipped, sp_dim_add(skipped, sp_dim_sub(end, start))),
                      border(call, x, axis, sp_dim_sub(end, before), sp_dim_sub(padded, end))};
  return sp_concat(parts, SP_COUNT(parts), axis);
}

static sp_value pad(const sp_call *call) {
  sp_shape before = widths(call, "before"), after = widths(call, "after");
  if (sp_attr_is(call, "mode", "constant")) return pad_with_value(call, before, after);
  sp_value x = sp_input(call, "x");
  for (int axis = 0; axis < x->rank; axis++)
    x = pad_with_copies(call, x, axis, before.dims[axis], after.dims[axis]);
  return x;
}

static const sp_op_spec ops[] = {
    {"flatten", "x: any, *, start_axis: int = 0, stop_axis: int = -1",
     "Merges the axes from start_axis to stop_axis, both included. A 0-D tensor becomes 1-D.",
     "%x: f32[a, b, c] | flatten(%x, start_axis=1)", flatten},
    {"squeeze", "x: any, *, axis: int", "Removes an axis, whose dim must be 1.",
     "%x: f32[n, 1, d] | squeeze(%x, axis=1)", squeeze},
    {"unsqueeze", "x: any, *, axis: int", "Inserts an axis of size 1, at that axis of the result.",
     "%x: f32[n, d] | unsqueeze(%x, axis=1)", unsqueeze},
    {"expand_dims", "x: any, *, axis: int", "Another name for unsqueeze.",
     "%x: f32[n, d] | expand_dims(%x, axis=-1)", unsqueeze},
    {"tile", "x: any, *, repeats: sizes",
     "Repeats the whole of each axis. The repeats line up with the last axes, and may add more.",
     "%x: f32[n, d] | tile(%x, repeats=[2, 1, 3])", tile},
    {"repeat_interleave", "x: any, *, repeats: size, axis: int",
     "Repeats each element in place along the axis.",
     "%x: f32[n, d] | repeat_interleave(%x, repeats=3, axis=0)", repeat_interleave},
    {"flip", "x: any, *, axes: ints", "Reverses the axes.", "%x: f32[n, d] | flip(%x, axes=[-1])",
     flip},
    {"roll", "x: any, *, shifts: sizes, axes: ints",
     "Moves the elements along each axis by its shift; those that leave one end enter the other.",
     "%x: f32[n, d] | roll(%x, shifts=[2], axes=[0])", roll},
    {"slice_scatter", "x: any, update: any, *, axis: int, start: size, end: size",
     "x with the update in place of a slice, whose bounds are as in Python.",
     "%x: f32[n + m + 1], %u: f32[m] | slice_scatter(%x, %u, axis=0, start=1, end=m + 1)",
     slice_scatter},
    {"pad",
     "x: any, *, before: sizes, after: sizes, "
     "mode: \"constant\" | \"edge\" | \"reflect\" | \"wrap\" = \"constant\", value: scalar = 0",
     "Widens each axis at both ends, with NumPy's modes. A negative entry crops: before wrapping, "
     "but after reflecting, as in PyTorch.",
     "%x: f32[n + 1, d] | pad(%x, before=[-1, 2], after=[0, 1], value=0.5)", pad},
};
SP_OP_FAMILY(movement, ops);
