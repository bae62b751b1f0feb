// Domains and affine expressions. Both are interned, so equal ones are the same pointer.
#include <math.h>

#include "lower/graph/graph.h"

// `tag` keeps a domain and an affine with the same bytes apart.
static const void *intern(const sp_graph *g, const void *item, size_t size, size_t used, int tag) {
  const void *known = sp_map_get(&g->interned[tag], item, used);
  if (known) return known;
  known = sp_arena_copy(g->arena, item, 1, size);
  sp_map_set(g->arena, &g->interned[tag], item, used, known);
  return known;
}

const sp_domain *sp_make_domain(const sp_graph *g, const sp_domain *domain) {
  size_t used = offsetof(sp_domain, extents) + (size_t)domain->rank * sizeof(sp_dim);
  return intern(g, domain, sizeof *domain, used, 0);
}

void sp_append_extent(const sp_graph *g, sp_domain *domain, sp_dim extent) {
  if (domain->rank == SP_MAX_LOOPS)
    sp_fail(g->f->context, SP_ERROR_LIMIT, "a kernel is past the limit of %d loops", SP_MAX_LOOPS);
  domain->extents[domain->rank++] = extent;
}

const sp_domain *sp_with_extent(const sp_graph *g, const sp_domain *domain, int loop,
                                sp_dim extent) {
  sp_domain changed = *domain;
  changed.extents[loop] = extent;
  return sp_make_domain(g, &changed);
}

const sp_domain *sp_only_loops(const sp_graph *g, const sp_domain *domain, sp_axes loops) {
  sp_domain kept = {0};
  for (int loop = 0; loop < domain->rank; loop++) {
    if (loops & SP_AXIS(loop)) sp_append_extent(g, &kept, domain->extents[loop]);
  }
  return sp_make_domain(g, &kept);
}

sp_dim sp_domain_count(const sp_graph *g, const sp_domain *domain, sp_axes loops) {
  sp_dim count = sp_int_dim(g, 1);
  for (int loop = 0; loop < domain->rank; loop++) {
    if (loops & SP_AXIS(loop)) count = sp_dim_mul(count, domain->extents[loop]);
  }
  return count;
}

bool sp_is_static(const sp_domain *domain) {
  for (int loop = 0; loop < domain->rank; loop++) {
    if (!sp_is_constant(domain->extents[loop])) return false;
  }
  return true;
}

sp_axes sp_long_loops(const sp_domain *domain) {
  sp_axes loops = 0;
  for (int loop = 0; loop < domain->rank; loop++) {
    if (!sp_dim_is(domain->extents[loop], 1)) loops |= SP_AXIS(loop);
  }
  return loops;
}

static sp_dim unless_zero(sp_dim dim) { return dim && sp_dim_is(dim, 0) ? NULL : dim; }

const sp_affine *sp_make_affine(const sp_graph *g, const sp_affine *affine) {
  sp_affine normal = {unless_zero(affine->offset)};
  size_t used = offsetof(sp_affine, steps);
  for (int loop = 0; loop < SP_MAX_LOOPS; loop++) {
    normal.steps[loop] = unless_zero(affine->steps[loop]);
    if (normal.steps[loop]) used = offsetof(sp_affine, steps) + (size_t)(loop + 1) * sizeof(sp_dim);
  }
  return intern(g, &normal, sizeof normal, used, 1);
}

const sp_affine *sp_along(const sp_graph *g, int loop, sp_dim step, sp_dim offset) {
  sp_affine affine = {offset};
  affine.steps[loop] = step;
  return sp_make_affine(g, &affine);
}

const sp_affine **sp_index_among(const sp_graph *g, int rank, sp_axes loops) {
  const sp_affine **index = SP_NEW(g->arena, const sp_affine *, rank);
  for (int loop = 0, next = 0; loop < rank; loop++) {
    bool is_kept = loops & SP_AXIS(loop);
    index[loop] =
        is_kept ? sp_along(g, next++, sp_int_dim(g, 1), NULL) : sp_along(g, 0, NULL, NULL);
  }
  return index;
}

const sp_affine **sp_identity_index(const sp_graph *g, int rank) {
  return sp_index_among(g, rank, SP_AXES(0, rank));
}

static void add_product(sp_dim *sum, sp_dim a, sp_dim b) {
  if (!a) return;
  sp_dim term = sp_dim_is(a, 1) ? b : sp_dim_is(b, 1) ? a : sp_dim_mul(a, b);
  *sum = *sum ? sp_dim_add(*sum, term) : term;
}

const sp_affine *sp_compose(const sp_graph *g, const sp_affine *affine, int rank,
                            const sp_affine *const *index) {
  sp_affine sum = {affine->offset};
  for (int loop = 0; loop < rank; loop++) {
    if (!affine->steps[loop]) continue;
    add_product(&sum.offset, index[loop]->offset, affine->steps[loop]);
    for (int inner = 0; inner < SP_MAX_LOOPS; inner++)
      add_product(&sum.steps[inner], index[loop]->steps[inner], affine->steps[loop]);
  }
  return sp_make_affine(g, &sum);
}

const sp_affine *sp_row_major(const sp_graph *g, const sp_domain *domain) {
  sp_affine position = {0};
  sp_dim stride = sp_int_dim(g, 1);
  for (int loop = (int)domain->rank - 1; loop >= 0; loop--) {
    if (!sp_dim_is(domain->extents[loop], 1)) position.steps[loop] = stride;
    if (loop) stride = sp_dim_mul(stride, domain->extents[loop]);
  }
  return sp_make_affine(g, &position);
}

sp_axes sp_loops_in(const sp_affine *affine) {
  sp_axes loops = 0;
  for (int loop = 0; loop < SP_MAX_LOOPS; loop++) loops |= affine->steps[loop] ? SP_AXIS(loop) : 0;
  return loops;
}

sp_axes sp_loops_among(sp_axes loops, sp_axes among) {
  sp_axes packed = 0;
  for (int loop = 0, next = 0; loop < SP_MAX_LOOPS; loop++) {
    if (!(among & SP_AXIS(loop))) continue;
    if (loops & SP_AXIS(loop)) packed |= SP_AXIS(next);
    next++;
  }
  return packed;
}

double sp_estimate(sp_dim dim) {
  enum { TYPICAL_SIZE = 256 };
  if (!dim) return 0;
  int64_t value = sp_evaluate_at(dim, (sp_point){.usual_value = TYPICAL_SIZE});
  if (value == SP_UNDEFINED) return TYPICAL_SIZE;
  // What is not a constant may be larger than these sizes make it, and is seldom 0.
  return fmax(fabs((double)value), !sp_is_constant(dim));
}
