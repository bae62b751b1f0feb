// concat and split, each the other's gradient.
#include "prim/rules/build.h"

static sp_dim *sizes_along(const sp_call *call, int axis) {
  sp_dim *sizes = SP_NEW(&call->function->arena, sp_dim, call->operands.count);
  for (int i = 0; i < call->operands.count; i++) sizes[i] = sp_size(call->operands.items[i], axis);
  return sizes;
}

static sp_type concat_infer(const sp_call *call) {
  const sp_value *xs = call->operands.items;
  int axis = sp_axis_of(call);
  for (int i = 1; i < call->operands.count; i++) {
    if (xs[i]->rank != xs[0]->rank)
      sp_reject(call, "the ranks differ: input 0 has %d and input %d has %d", xs[0]->rank, i,
                xs[i]->rank);
    sp_require_shape(xs[i], sp_with_dim(sp_shape_of(xs[0]), axis, xs[i]->dims[axis]),
                     "the dims off the joined axis must agree");
  }
  sp_dim total = sp_dim_sum(&call->function->shapes, sizes_along(call, axis), call->operands.count);
  return (sp_type){call->dtype, sp_with_dim(sp_shape_of(xs[0]), axis, total)};
}

static sp_value concat_simplify(const sp_call *call, const sp_type *type) {
  sp_values parts = {0};
  for (int i = 0; i < call->operands.count; i++) {
    sp_value x = call->operands.items[i];
    if (!sp_dim_is(sp_size(x, sp_axis_of(call)), 0)) SP_PUSH(&call->function->arena, &parts, x);
  }
  if (parts.count <= 1) return parts.count ? parts.items[0] : call->operands.items[0];
  return parts.count < call->operands.count ? sp_concat(parts.items, parts.count, sp_axis_of(call))
                                            : NULL;
}

static void concat_evaluate(const sp_call *call, const sp_tensor *in, const sp_tensor *out) {
  int axis = sp_axis_of(call);
  int64_t offset = 0;
  for (int i = 0; i < call->operands.count; offset += in[i++].shape[axis]) {
    for (sp_cursor c = sp_first(&in[i]); c.index < c.count; sp_advance(&c)) {
      c.at[axis] += offset;
      sp_copy_element(out, sp_index_at(out, c.at, out->rank), &in[i], c.index);
      c.at[axis] -= offset;
    }
  }
}

// concat is linear: each input's gradient is its own section of dy.
static void concat_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_function *f = call->function;
  sp_arg sections = sp_dims_arg(f, sizes_along(call, sp_axis_of(call)), call->operands.count);
  sp_values parts = SP_OPS(f, "split", SP_ARG(*dy), SP_ATTR("sections", sections),
                           SP_ATTR("axis", sp_axis_of(call)));
  for (int i = 0; i < parts.count; i++) dx[i] = parts.items[i];
}

static sp_dims equal_sections(const sp_call *call, sp_dim size) {
  int64_t count = sp_int_attr(call, "num");
  if (count < 1 || count > SP_MAX_DIM_TERMS)
    sp_reject(call, "'num' must be from 1 to %d", SP_MAX_DIM_TERMS);
  sp_check(call->function, sp_dim_eq(sp_dim_mod(size, count), 0),
           "the axis must divide into equal parts");
  sp_dims sections = {0};
  while (sections.count < count)
    SP_PUSH(&call->function->arena, &sections, sp_dim_div(size, count));
  return sections;
}

// Checks the sections, and gives what is left of the axis for one that is -1, or else 0.
static sp_dim check_sections(sp_function *f, sp_dims sections, sp_dim size) {
  sp_dim inferred = sp_count_inferred(f, sections.items, sections.count);
  sp_dim *known = SP_NEW(&f->arena, sp_dim, sections.count);
  for (int i = 0; i < sections.count; i++) known[i] = sp_dim_max(sections.items[i], 0);
  sp_dim taken = sp_dim_sum(&f->shapes, known, sections.count), fills = sp_dim_eq(taken, size);
  if (sp_dim_is(inferred, 1)) {
    fills = sp_dim_le(taken, size);
  } else if (!sp_dim_is(inferred, 0)) {
    fills = sp_dim_or(fills, sp_dim_and(sp_dim_eq(inferred, 1), sp_dim_le(taken, size)));
  }
  sp_check(f, fills, "the sections must add up to the axis");
  return sp_dim_sub(size, taken);
}

static bool may_infer_one_of_several(sp_dims sections) {
  int count = 0;
  for (int i = 0; i < sections.count; i++)
    count += sections.items[i]->from_data && !sp_holds(sp_dim_ge(sections.items[i], 0));
  return count > 1;
}

// If any section from data may be -1, then as an expression each depends on all the others. So the
// program computes where they end, and each end is a new symbol.
static sp_dims sections_at_run_time(sp_function *f, sp_dims sections, sp_dim size) {
  sp_value given = sp_constant(f, SP_I64, sp_dims_arg(f, sections.items, sections.count));
  sp_value rest = sp_sub(size, sp_sum(sp_maximum(given, 0), SP_AXIS(0), true));
  sp_value lengths = sp_where(sp_less(given, 0), rest, given);
  sp_value *ends = SP_NEW(&f->arena, sp_value, sections.count);
  for (int i = 0; i + 1 < sections.count; i++) {
    sp_value length = SP_OP(f, "get_slice", SP_ARG(lengths), SP_ATTR("index", i));
    ends[i] = i ? sp_add(ends[i - 1], length) : length;
  }
  sp_dim start = sp_size_of(f, 0);
  for (int i = 0; i < sections.count; i++) {
    sp_dim end = ends[i] ? sp_size_from(ends[i]) : size;
    sections.items[i] = sp_dim_sub(end, start);
    start = end;
  }
  return sections;
}

static sp_dims listed_sections(const sp_call *call, sp_dim size) {
  sp_dims sections = sp_sizes_attr(call, "sections");
  if (!sections.count) sp_reject(call, "'sections' is empty");
  sp_dim rest = check_sections(call->function, sections, size);
  if (may_infer_one_of_several(sections))
    return sections_at_run_time(call->function, sections, size);
  for (int i = 0; i < sections.count; i++)
    sections.items[i] = sp_dim_select(sp_dim_eq(sections.items[i], -1), rest, sections.items[i]);
  return sections;
}

// This follows from the sections' checks, but with sections from data the prover may not see it.
// Once it is stated, the slice needs no clamps.
static void state_within(sp_function *f, sp_dim start, sp_dim end, sp_dim size) {
  sp_check(f, sp_dim_ge(end, 0), NULL);
  sp_check(f, sp_dim_and(sp_dim_le(start, end), sp_dim_le(end, size)), NULL);
}

// An offset is the sum of all sections before it, so n offsets can have n * n / 2 terms. Where they
// would be long, the axis is first cut into runs of sections, and offsets count from a run's start.
static int sections_in_a_run(const sp_dim *sections, int count) {
  sp_dim total = sp_dim_sum(sections[0]->shapes, sections, count);
  return total->count > SP_SHORTEST_RUN ? sp_run_length(count) : 1;
}

static void cut(sp_value x, int axis, const sp_dim *sections, int count, sp_value *parts) {
  sp_function *f = x->function;
  sp_dim start = sp_size_of(f, 0);
  int run = sections_in_a_run(sections, count);
  for (int first = 0; first < count; first += run) {
    bool is_last = first + run >= count;
    sp_dim end = is_last ? NULL : sp_dim_add(start, sp_dim_sum(&f->shapes, sections + first, run));
    if (!is_last) state_within(f, start, end, sp_size(x, axis));
    parts[first] = sp_slice(x, axis, start, end);
    start = end;
  }
  for (int first = 0; run > 1 && first < count; first += run)
    cut(parts[first], axis, sections + first, (int)sp_least(run, count - first), parts + first);
}

static sp_values split(const sp_call *call) {
  sp_value x = sp_input(call, "x");
  int axis = sp_axis_of(call);
  if (sp_has(call, "sections") == sp_has(call, "num"))
    sp_reject(call, "give either 'sections' or 'num'");
  sp_dims sections =
      (sp_has(call, "num") ? equal_sections : listed_sections)(call, sp_size(x, axis));
  sp_values parts = {SP_NEW(&call->function->arena, sp_value, sections.count), sections.count,
                     sections.count};
  cut(x, axis, sections.items, sections.count, parts.items);
  return parts;
}

static void split_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  dx[0] = sp_concat(dy, call->results.count, sp_axis_of(call));
}

static const sp_op_spec ops[] = {
    {"concat", "xs: any[], *, axis: int = 0", "Joins tensors of one rank along an axis.",
     "%a: f32[2, 3], %b: f32[n, 3] | concat([%a, %b], axis=0)", .grad = concat_grad,
     .normalize = sp_normalize_axis, .infer = concat_infer, .simplify = concat_simplify,
     .evaluate = concat_evaluate, .only_moves = true},
    {"split", "x: any, *, sections: sizes = none, num: int = none, axis: int = 0",
     "Cuts an axis into sections, one of which may be -1 for the rest, or into num equal parts.",
     "%x: f32[n + 5, d] | split(%x, sections=[2, -1, 3])", .list_rule = split, .grad = split_grad},
};
SP_OP_FAMILY(concat, ops);
