// Views: changing their loops, and asking how they read their def.
#include <math.h>
#include <string.h>

#include "lower/graph/graph.h"

sp_view sp_whole(const sp_graph *g, sp_def *def) {
  const sp_affine **index = sp_identity_index(g, (int)def->shape->rank);
  for (int axis = 0; axis < def->shape->rank; axis++) {
    if (sp_dim_is(def->shape->extents[axis], 1)) index[axis] = sp_along(g, 0, NULL, NULL);
  }
  return (sp_view){def, def->shape, index};
}

// A loop of one index has no step, so that views that read alike look alike.
static const sp_affine *without_loops(const sp_graph *g, const sp_affine *affine, sp_axes loops) {
  if (!(sp_loops_in(affine) & loops)) return affine;
  sp_affine rest = *affine;
  for (int loop = 0; loop < SP_MAX_LOOPS; loop++) {
    if (loops & SP_AXIS(loop)) rest.steps[loop] = NULL;
  }
  return sp_make_affine(g, &rest);
}

sp_view sp_reindex(const sp_graph *g, sp_view view, const sp_domain *domain,
                   const sp_affine *const *index) {
  const int rank = (int)view.def->shape->rank;
  const sp_axes single = ~sp_long_loops(domain);
  const sp_affine **composed = SP_NEW(g->arena, const sp_affine *, rank);
  for (int axis = 0; axis < rank; axis++) {
    const sp_affine *affine = sp_compose(g, view.index[axis], (int)view.domain->rank, index);
    composed[axis] = without_loops(g, affine, single);
  }
  return (sp_view){view.def, domain, composed};
}

sp_view sp_permute(const sp_graph *g, sp_view view, const int *order) {
  sp_domain domain = {0};
  const sp_affine *index[SP_MAX_LOOPS];
  for (int loop = 0; loop < view.domain->rank; loop++) {
    sp_append_extent(g, &domain, view.domain->extents[order[loop]]);
    index[order[loop]] = sp_along(g, loop, sp_int_dim(g, 1), NULL);
  }
  return sp_reindex(g, view, sp_make_domain(g, &domain), index);
}

sp_view sp_keep_loops(const sp_graph *g, sp_view view, sp_axes loops) {
  if (!(sp_all_loops(view.domain) & ~loops)) return view;
  return sp_reindex(g, view, sp_only_loops(g, view.domain, loops),
                    sp_index_among(g, (int)view.domain->rank, loops));
}

sp_view sp_spread(const sp_graph *g, sp_view view, const sp_domain *domain, sp_axes loops) {
  const sp_affine *index[SP_MAX_LOOPS];
  for (int loop = 0, next = 0; loop < domain->rank; loop++) {
    if (loops & SP_AXIS(loop)) index[next++] = sp_along(g, loop, sp_int_dim(g, 1), NULL);
  }
  return sp_reindex(g, view, domain, index);
}

sp_view sp_slice_loop(const sp_graph *g, sp_view view, int loop, sp_dim start, sp_dim step,
                      sp_dim count) {
  const sp_affine **index = sp_identity_index(g, (int)view.domain->rank);
  index[loop] = sp_along(g, loop, step ? step : sp_int_dim(g, 1), start);
  return sp_reindex(g, view, sp_with_extent(g, view.domain, loop, count), index);
}

sp_view sp_operand_at(const sp_graph *g, sp_view view, int operand) {
  return sp_reindex(g, view.def->operands.items[operand], view.domain, view.index);
}

sp_axes sp_loops_used(sp_view view) {
  sp_axes loops = 0;
  for (int axis = 0; axis < view.def->shape->rank; axis++) loops |= sp_loops_in(view.index[axis]);
  return loops;
}

bool sp_same_view(sp_view a, sp_view b) {
  return a.def == b.def && a.domain == b.domain &&
         memcmp(a.index, b.index, (size_t)a.def->shape->rank * sizeof *a.index) == 0;
}

bool sp_is_permutation(sp_view view, int *loop_of_axis) {
  sp_axes taken = 0;
  for (int axis = 0; axis < view.def->shape->rank; axis++) {
    sp_dim extent = view.def->shape->extents[axis];
    sp_axes loops = sp_loops_in(view.index[axis]);
    loop_of_axis[axis] = -1;
    if (view.index[axis]->offset) return false;
    if (!loops && sp_dim_is(extent, 1)) continue;
    if (__builtin_popcount(loops) != 1 || taken & loops) return false;
    int loop = loop_of_axis[axis] = __builtin_ctz(loops);
    if (!sp_dim_is(view.index[axis]->steps[loop], 1) || view.domain->extents[loop] != extent)
      return false;
    taken |= loops;
  }
  return taken == sp_long_loops(view.domain);
}

static double typical_extent(sp_dim extent) {
  return fmax(sp_estimate(extent), sp_is_constant(extent) ? 1 : 2);
}

void sp_estimate_strides(sp_view view, double *strides) {
  memset(strides, 0, (size_t)view.domain->rank * sizeof *strides);
  double stride = 1;
  for (int axis = (int)view.def->shape->rank - 1; axis >= 0; axis--) {
    for (int loop = 0; loop < view.domain->rank; loop++)
      strides[loop] += stride * sp_estimate(view.index[axis]->steps[loop]);
    stride *= typical_extent(view.def->shape->extents[axis]);
  }
}

// Two loops overlap if the one with the larger stride does not step over all of the other.
bool sp_has_windows(sp_view view) {
  double strides[SP_MAX_LOOPS];
  sp_estimate_strides(view, strides);
  for (int a = 0; a < view.domain->rank; a++) {
    for (int b = 0; b < view.domain->rank; b++) {
      double reach = strides[b] * (typical_extent(view.domain->extents[b]) - 1);
      if (a != b && strides[b] > 0 && strides[a] >= strides[b] && strides[a] <= reach) return true;
    }
  }
  return false;
}

// Loops with no stride stay where they are. Of two with one stride, as in a window, the longer goes
// inside.
void sp_order_by_strides(const sp_domain *domain, const double *strides, int *order) {
  int used[SP_MAX_LOOPS] = {0}, count = 0;
  for (int loop = 0; loop < domain->rank; loop++) {
    if (strides[loop] == 0) continue;
    int at = count++;
    for (; at > 0; at--) {
      int other = used[at - 1];
      bool is_shorter = sp_estimate(domain->extents[loop]) < sp_estimate(domain->extents[other]);
      if (strides[other] > strides[loop] || (strides[other] == strides[loop] && !is_shorter)) break;
      used[at] = other;
    }
    used[at] = loop;
  }
  for (int loop = 0, next = 0; loop < domain->rank; loop++)
    order[loop] = strides[loop] == 0 ? loop : used[next++];
}

void sp_memory_order(sp_view view, int *order) {
  double strides[SP_MAX_LOOPS];
  sp_estimate_strides(view, strides);
  sp_order_by_strides(view.domain, strides, order);
}
