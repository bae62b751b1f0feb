#include "lower/translate/axes.h"

#include "symshape/polynomial.h"

sp_grouped sp_one_loop_each(sp_view view) {
  sp_grouped x = {view, (int)view.domain->rank};
  for (int axis = 0; axis < x.rank; axis++) x.ends[axis] = axis + 1;
  return x;
}

sp_axes sp_loops_of_axes(const sp_grouped *x, sp_axes axes) {
  sp_axes loops = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    if (axes & SP_AXIS(axis)) loops |= SP_AXES(sp_first_loop(x, axis), x->ends[axis]);
  }
  return loops;
}

// ---- Matching two lists of extents whose products are equal

// Run i is a[a_ends[i - 1] ..< a_ends[i]], and likewise in b. Their products are equal.
typedef struct {
  int count, a_ends[2 * SP_MAX_LOOPS + 1], b_ends[2 * SP_MAX_LOOPS + 1];
} runs;

static int start_of(const int *ends, int run) { return run ? ends[run - 1] : 0; }

// Equal totals say nothing about the last run where an earlier one is empty, so that is proved.
static runs match_runs(const sp_graph *g, const sp_domain *a, const sp_domain *b) {
  runs r = {0};
  sp_dim product = sp_int_dim(g, 1), before[SP_MAX_LOOPS + 1] = {product};
  for (int j = 0; j < b->rank; j++) before[j + 1] = sp_dim_mul(before[j], b->extents[j]);
  for (int i = 0, next = 0; i + 1 < a->rank; i++) {
    product = sp_dim_mul(product, a->extents[i]);
    for (int j = next; j <= b->rank; j++) {
      if (before[j] != product) continue;
      r.a_ends[r.count] = i + 1;
      r.b_ends[r.count++] = next = j;
      break;
    }
  }
  sp_dim a_rest = sp_domain_count(g, a, SP_AXES(start_of(r.a_ends, r.count), a->rank));
  sp_dim b_rest = sp_domain_count(g, b, SP_AXES(start_of(r.b_ends, r.count), b->rank));
  if (r.count && !sp_same_dim(a_rest, b_rest)) r.count = 0;
  r.a_ends[r.count] = (int)a->rank;
  r.b_ends[r.count++] = (int)b->rank;
  return r;
}

// a / b where both are single terms and that is exact, or else NULL.
static sp_dim exact_quotient(const sp_graph *g, sp_dim a, sp_dim b) {
  if (a == b) return sp_int_dim(g, 1);
  sp_term terms[2];
  for (int i = 0; i < 2; i++) {
    sp_dim dim = i ? b : a;
    if (!sp_is_constant(dim) && (sp_term_count(dim) != 1 || dim->constant)) return NULL;
    terms[i] =
        sp_is_constant(dim) ? (sp_term){dim->constant, sp_int_dim(g, 1)} : sp_term_at(dim, 0);
  }
  if (terms[1].coefficient <= 0 || terms[0].coefficient % terms[1].coefficient) return NULL;
  sp_dim rest = sp_is_constant(b)   ? terms[0].monomial
                : sp_is_constant(a) ? NULL
                                    : sp_monomial_quotient(terms[0].monomial, terms[1].monomial);
  return rest ? sp_dim_mul(rest, terms[0].coefficient / terms[1].coefficient) : NULL;
}

// Extents that refine those of some axes, with the end of each axis' run among them.
typedef struct {
  int count, axes, ends[SP_MAX_LOOPS];
  sp_dim extents[3 * SP_MAX_LOOPS];
} refinement;

// Cuts each of b's extents where one of a's ends. Returns false if some two do not divide.
static bool cut_both(const sp_graph *g, const sp_dim *a, int a_count, const sp_dim *b, int b_count,
                     refinement *fine) {
  sp_dim one = sp_int_dim(g, 1), left = one;
  for (int j = 0, i = 0; j < b_count; j++) {
    const int first = fine->count;
    for (sp_dim wanted = b[j], rest; wanted != one;) {
      if (left == one && i == a_count) return false;
      if (left == one) {
        left = a[i++];
      } else if ((rest = exact_quotient(g, wanted, left))) {
        fine->extents[fine->count++] = left;
        wanted = rest;
        left = one;
      } else if ((rest = exact_quotient(g, left, wanted))) {
        fine->extents[fine->count++] = wanted;
        left = rest;
        wanted = one;
      } else {
        return false;
      }
    }
    if (fine->count == first) fine->extents[fine->count++] = one;
    fine->ends[fine->axes++] = fine->count;
  }
  return true;
}

static void keep_as_they_are(const sp_dim *b, int b_count, refinement *fine) {
  for (int j = 0; j < b_count; j++) {
    fine->extents[fine->count++] = b[j];
    fine->ends[fine->axes++] = fine->count;
  }
}

static int count_long(const sp_dim *extents, int count) {
  int found = 0;
  for (int i = 0; i < count; i++) found += !sp_dim_is(extents[i], 1);
  return found;
}

static void refine_run(const sp_graph *g, const sp_dim *a, int a_count, const sp_dim *b,
                       int b_count, refinement *fine) {
  const refinement before = *fine;
  if (count_long(a, a_count) > 1 && count_long(b, b_count) == 1) {
    for (int j = 0; j < b_count; j++) {
      for (int i = 0; i < a_count && !sp_dim_is(b[j], 1); i++) {
        if (!sp_dim_is(a[i], 1)) fine->extents[fine->count++] = a[i];
      }
      if (sp_dim_is(b[j], 1)) fine->extents[fine->count++] = b[j];
      fine->ends[fine->axes++] = fine->count;
    }
  } else if (count_long(a, a_count) < 2 || !cut_both(g, a, a_count, b, b_count, fine)) {
    *fine = before;
    keep_as_they_are(b, b_count, fine);
  }
}

// Refines b, and a too wherever both can be, in at most `most` extents unless b has more.
static refinement refine(const sp_graph *g, const sp_domain *a, const sp_domain *b, int most) {
  refinement fine = {0};
  if (!b->rank) return fine;
  runs r = match_runs(g, a, b);
  for (int run = 0; run < r.count; run++) {
    int i = start_of(r.a_ends, run), j = start_of(r.b_ends, run);
    refine_run(g, a->extents + i, r.a_ends[run] - i, b->extents + j, r.b_ends[run] - j, &fine);
  }
  if (fine.count > most) {
    fine = (refinement){0};
    keep_as_they_are(b->extents, (int)b->rank, &fine);
  }
  return fine;
}

static sp_domain extents_of(const refinement *fine) {
  sp_domain domain = {fine->count};
  for (int i = 0; i < fine->count; i++) domain.extents[i] = fine->extents[i];
  return domain;
}

// ---- Changing a view's loops

static sp_view split_loop(const sp_graph *g, sp_view view, int loop, const sp_domain *parts) {
  sp_domain domain = {0};
  const sp_affine *index[SP_MAX_LOOPS], *in_parts = sp_row_major(g, parts);
  for (int old = 0; old < view.domain->rank; old++) {
    sp_affine affine = {0};
    for (int part = 0; part < (old == loop ? parts->rank : 1); part++) {
      affine.steps[domain.rank] = old == loop ? in_parts->steps[part] : sp_int_dim(g, 1);
      sp_append_extent(g, &domain, old == loop ? parts->extents[part] : view.domain->extents[old]);
    }
    index[old] = sp_make_affine(g, &affine);
  }
  return sp_reindex(g, view, sp_make_domain(g, &domain), index);
}

// Gives loops `first` to `end` other extents of the same product. All merges come before all
// splits, so that the count of loops never passes what it starts or ends with.
static sp_view regroup(sp_graph *g, sp_view view, int first, int end, const sp_domain *wanted) {
  const sp_domain *present = sp_only_loops(g, view.domain, SP_AXES(first, end));
  if (present == sp_make_domain(g, wanted)) return view;
  const runs r = match_runs(g, present, wanted);
  for (int run = r.count - 1; run >= 0; run--)
    view = sp_merge_loops(g, view, first + start_of(r.a_ends, run), first + r.a_ends[run]);
  for (int splits = 0; splits < 2; splits++) {
    for (int run = 0, loop = first; run < r.count; run++) {
      const sp_domain *parts =
          sp_only_loops(g, wanted, SP_AXES(start_of(r.b_ends, run), r.b_ends[run]));
      bool is_done = parts->rank == 1 && parts->extents[0] == view.domain->extents[loop];
      if (!is_done && (parts->rank > 0) == splits) view = split_loop(g, view, loop, parts);
      loop += splits ? (int)parts->rank : parts->rank > 0;
    }
  }
  return view;
}

static const sp_domain *loops_of_axis(const sp_graph *g, const sp_grouped *x, int axis) {
  return sp_only_loops(g, x->view.domain, sp_loops_of_axes(x, SP_AXIS(axis)));
}

static void set_axis(sp_graph *g, sp_grouped *x, int axis, const sp_domain *extents) {
  const int first = sp_first_loop(x, axis), growth = (int)extents->rank - (x->ends[axis] - first);
  x->view = regroup(g, x->view, first, x->ends[axis], extents);
  for (; axis < x->rank; axis++) x->ends[axis] += growth;
}

void sp_merge_axes(sp_graph *g, sp_grouped *x, sp_axes axes) {
  for (int axis = 0; axis < x->rank; axis++) {
    if (!(axes & SP_AXIS(axis))) continue;
    sp_dim count = sp_domain_count(g, x->view.domain, sp_loops_of_axes(x, SP_AXIS(axis)));
    set_axis(g, x, axis, &(sp_domain){1, {count}});
  }
}

sp_grouped sp_reshape_grouped(sp_graph *g, sp_view view, sp_shape shape) {
  sp_domain dims = {0};
  for (int axis = 0; axis < shape.rank; axis++) sp_append_extent(g, &dims, shape.dims[axis]);
  view = sp_keep_loops(g, view, sp_long_loops(view.domain));
  const refinement fine = refine(g, view.domain, &dims, SP_MAX_RANK);
  const sp_domain extents = extents_of(&fine);
  sp_grouped x = {regroup(g, view, 0, (int)view.domain->rank, &extents), shape.rank};
  for (int axis = 0; axis < shape.rank; axis++) x.ends[axis] = fine.ends[axis];
  return x;
}

sp_grouped sp_transpose_grouped(sp_graph *g, const sp_grouped *x, const int *perm) {
  sp_grouped y = {.rank = x->rank};
  int order[SP_MAX_LOOPS], count = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    for (int loop = sp_first_loop(x, perm[axis]); loop < x->ends[perm[axis]]; loop++)
      order[count++] = loop;
    y.ends[axis] = count;
  }
  y.view = sp_permute(g, x->view, order);
  return y;
}

void sp_insert_unit_axis(sp_graph *g, sp_grouped *x, int axis) {
  const int loop = sp_first_loop(x, axis);
  x->view = sp_merge_loops(g, x->view, loop, loop);
  for (int later = x->rank++; later > axis; later--) x->ends[later] = x->ends[later - 1] + 1;
  x->ends[axis] = loop + 1;
}

// ---- Broadcasting

typedef enum { IS_REPEATED, IS_WHOLE, IS_DECIDED_BY_THE_RUN } broadcast_kind;

static broadcast_kind classify(const sp_graph *g, const sp_grouped *x, int axis, sp_dim dim) {
  if (axis < 0) return IS_REPEATED;
  sp_dim size = sp_domain_count(g, x->view.domain, sp_loops_of_axes(x, SP_AXIS(axis)));
  if (sp_dim_is(size, 1)) return IS_REPEATED;
  return size == dim || sp_same_dim(size, dim) ? IS_WHOLE : IS_DECIDED_BY_THE_RUN;
}

// The loops that every operand's axis will have.
static sp_domain common_loops(const sp_graph *g, const sp_grouped *operands, int count,
                              int from_end, sp_dim dim, int most) {
  sp_domain common = {1, {dim}};
  for (int i = 0; i < count; i++) {
    const int axis = operands[i].rank - from_end;
    const broadcast_kind kind = classify(g, &operands[i], axis, dim);
    if (kind == IS_DECIDED_BY_THE_RUN) return (sp_domain){1, {dim}};
    if (kind == IS_REPEATED) continue;
    const refinement fine = refine(g, loops_of_axis(g, &operands[i], axis), &common, most);
    common = extents_of(&fine);
  }
  return common;
}

static void broadcast(sp_graph *g, sp_grouped *x, const sp_domain *dims, const sp_domain *loops,
                      sp_axes except) {
  const int extra = (int)dims->rank - x->rank;
  broadcast_kind kinds[SP_MAX_LOOPS] = {0};
  for (int axis = 0; axis < x->rank; axis++) {
    kinds[axis] = classify(g, x, axis, dims->extents[axis + extra]);
    if (except & SP_AXIS(axis)) kinds[axis] = IS_WHOLE;
    if (kinds[axis] != IS_WHOLE) sp_merge_axes(g, x, SP_AXIS(axis));
  }
  for (int shrinks = 1; shrinks >= 0; shrinks--) {
    for (int axis = 0; axis < x->rank; axis++) {
      const sp_domain *wanted = &loops[axis + extra];
      bool is_fewer = wanted->rank <= x->ends[axis] - sp_first_loop(x, axis);
      if (kinds[axis] == IS_WHOLE && !(except & SP_AXIS(axis)) && is_fewer == shrinks)
        set_axis(g, x, axis, wanted);
    }
  }
  sp_domain domain = {0};
  const sp_affine *index[SP_MAX_LOOPS];
  sp_grouped y = {.rank = (int)dims->rank};
  for (int to = 0, axis = -extra; to < dims->rank; to++, axis++) {
    const sp_domain *own = except & SP_AXIS(to) ? loops_of_axis(g, x, axis) : &loops[to];
    for (int loop = axis < 0 ? 0 : sp_first_loop(x, axis), i = 0; axis >= 0 && loop < x->ends[axis];
         loop++, i++) {
      sp_dim step = kinds[axis] == IS_REPEATED ? NULL : sp_int_dim(g, 1);
      if (kinds[axis] == IS_DECIDED_BY_THE_RUN)
        step = sp_dim_select(sp_dim_eq(x->view.domain->extents[loop], 1), sp_int_dim(g, 0), step);
      index[loop] = sp_along(g, (int)domain.rank + i, step, NULL);
    }
    for (int i = 0; i < own->rank; i++) sp_append_extent(g, &domain, own->extents[i]);
    y.ends[to] = (int)domain.rank;
  }
  y.view = sp_reindex(g, x->view, sp_make_domain(g, &domain), index);
  *x = y;
}

void sp_align(sp_graph *g, sp_grouped *operands, int count, const sp_domain *dims, sp_axes except) {
  sp_domain loops[SP_MAX_LOOPS];
  int spare = SP_MAX_RANK - (int)dims->rank;  // Loops beyond one for each axis.
  for (int i = 0; except && i < count; i++)
    spare -= __builtin_popcount(sp_loops_of_axes(&operands[i], except)) - 1;
  for (int axis = 0; axis < dims->rank; axis++) {
    if (except & SP_AXIS(axis)) continue;
    loops[axis] = common_loops(g, operands, count, (int)dims->rank - axis, dims->extents[axis],
                               1 + (int)sp_greatest(spare, 0));
    spare -= (int)loops[axis].rank - 1;
  }
  for (int i = 0; i < count; i++) broadcast(g, &operands[i], dims, loops, except);
}
