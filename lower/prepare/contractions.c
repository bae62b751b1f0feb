// What a contraction takes in, and when it is better not to be one.
#include "lower/prepare/prepare.h"

bool sp_expose_contraction(const sp_graph *g, sp_view view, sp_view operands[2]) {
  const sp_def *def = view.def;
  int loop_of_axis[SP_MAX_LOOPS];
  if (def->kind != SP_DEF_CONTRACT || def->uses != 1 || !sp_is_permutation(view, loop_of_axis) ||
      view.domain->rank + __builtin_popcount(def->reduced) > SP_MAX_LOOPS)
    return false;
  const sp_domain *inner = def->operands.items[0].domain;
  sp_domain domain = *view.domain;
  const sp_affine *index[SP_MAX_LOOPS];
  for (int loop = 0, axis = 0; loop < inner->rank; loop++) {
    bool is_depth = def->reduced & SP_AXIS(loop);
    index[loop] =
        sp_along(g, is_depth ? (int)domain.rank : loop_of_axis[axis++], sp_int_dim(g, 1), NULL);
    if (is_depth) sp_append_extent(g, &domain, inner->extents[loop]);
  }
  for (int i = 0; i < 2; i++)
    operands[i] = sp_reindex(g, def->operands.items[i], sp_make_domain(g, &domain), index);
  return true;
}

// So a weight's gradient adds up over the batch as it goes, with no copy for each sample.
static sp_view absorb_sum(sp_graph *g, sp_def *def, void *unused) {
  sp_view operands[2];
  if (def->kind != SP_DEF_REDUCE || def->op != SP_OP_SUM ||
      !sp_expose_contraction(g, def->operands.items[0], operands))
    return (sp_view){0};
  const sp_axes depth =
      sp_all_loops(operands->domain) & ~sp_all_loops(def->operands.items[0].domain);
  return sp_contract(g, operands[0], operands[1], def->reduced | depth);
}

void sp_absorb_sums(sp_graph *g) { sp_rewrite(g, absorb_sum, NULL); }

bool sp_is_fixed_constant(sp_view view) {
  if (view.def->kind != SP_DEF_CONSTANT) return false;
  const sp_affine *at = view.index[0];
  for (int loop = 0; loop < view.domain->rank; loop++) {
    if (at->steps[loop] &&
        !(sp_is_constant(at->steps[loop]) && sp_is_constant(view.domain->extents[loop])))
      return false;
  }
  return !at->offset || sp_is_constant(at->offset);
}

// A tile needs rows and columns, each of one operand alone. Weights that are packed once are read
// fastest by a tile even against one row.
static bool suits_a_tile(const sp_graph *g, const sp_def *def) {
  enum { LEAST_PACKED_COLUMNS = 16 };
  const sp_view *x = def->operands.items;
  const sp_axes used[] = {sp_loops_used(x[0]), sp_loops_used(x[1])};
  const sp_axes own[] = {used[0] & ~used[1] & ~def->reduced, used[1] & ~used[0] & ~def->reduced};
  if (def->method != SP_BY_TILES) return true;
  if (def->dtype == SP_I64 || !def->reduced) return false;
  if (own[0] && own[1]) return true;
  const int side = own[0] ? 0 : 1;
  return sp_is_fixed_constant(x[side]) &&
         sp_estimate(sp_domain_count(g, x->domain, own[side])) >= LEAST_PACKED_COLUMNS;
}

static sp_view sum_of_products(sp_graph *g, const sp_view *operands, sp_axes reduced) {
  const sp_dtype dtype = operands->def->dtype;
  sp_view sum = sp_reduce_view(g, SP_OP_SUM, sp_map(g, SP_OP_MUL, dtype, operands, 2), reduced);
  sum.def->may_fuse_product = sum.def->kind == SP_DEF_REDUCE && sp_is_float(dtype);
  return sum;
}

// The few loops of the result that only move windows over a long sum, as in the gradient of a
// depthwise filter.
static sp_axes find_taps(const sp_graph *g, const sp_def *def) {
  enum { MOST_TAPS = 25, LONG_SUM = 256 };
  const sp_view *x = def->operands.items;
  const int windows = sp_has_windows(x[1]);
  const sp_axes taps = sp_loops_used(x[windows]) & ~sp_loops_used(x[!windows]) & ~def->reduced;
  sp_dim count = sp_domain_count(g, x->domain, taps);
  const bool suits = sp_has_windows(x[windows]) && sp_is_constant(count) && count->constant > 1 &&
                     count->constant <= MOST_TAPS &&
                     sp_estimate(sp_domain_count(g, x->domain, def->reduced)) >= LONG_SUM;
  return suits ? taps : 0;
}

// Each tap gets a sum of its own. These fuse, and so pass over the operands once in all.
static sp_view sum_by_taps(sp_graph *g, const sp_def *def, sp_axes taps) {
  const sp_domain *domain = def->operands.items->domain, *rest = sp_only_loops(g, domain, ~taps);
  const sp_axes reduced = sp_loops_among(def->reduced, ~taps);
  const int count = (int)sp_domain_count(g, domain, taps)->constant;
  sp_view *sums = SP_NEW(g->arena, sp_view, count);
  const sp_affine ***places = SP_NEW(g->arena, const sp_affine **, count);
  for (int tap = 0; tap < count; tap++) {
    const sp_affine **index = sp_index_among(g, (int)domain->rank, ~taps);
    places[tap] = sp_index_among(g, (int)def->shape->rank, sp_loops_among(~taps, ~def->reduced));
    int64_t left = tap;
    for (int loop = 0, axis = 0; loop < domain->rank; axis += !(def->reduced & SP_AXIS(loop++))) {
      if (!(taps & SP_AXIS(loop))) continue;
      const int64_t extent = domain->extents[loop]->constant;
      places[tap][axis] = index[loop] = sp_along(g, 0, NULL, sp_int_dim(g, left % extent));
      left /= extent;
    }
    const sp_view operands[] = {sp_reindex(g, def->operands.items[0], rest, index),
                                sp_reindex(g, def->operands.items[1], rest, index)};
    sums[tap] = sum_of_products(g, operands, reduced);
  }
  sp_def *all = sp_add_def(g, (sp_def){SP_DEF_ASSEMBLE, def->dtype, def->shape});
  for (int tap = 0; tap < count; tap++) sp_add_piece(g, all, sums[tap], places[tap], SP_PIECE_SETS);
  return sp_whole(g, all);
}

static sp_view lower_if_thin(sp_graph *g, sp_def *def, void *unused) {
  if (def->kind != SP_DEF_CONTRACT || suits_a_tile(g, def)) return (sp_view){0};
  const sp_axes taps = find_taps(g, def);
  return taps ? sum_by_taps(g, def, taps) : sum_of_products(g, def->operands.items, def->reduced);
}

void sp_lower_thin_contractions(sp_graph *g) { sp_rewrite(g, lower_if_thin, NULL); }
