// The constructors of defs.
#include "lower/graph/graph.h"

sp_def *sp_add_def(sp_graph *g, sp_def def) {
  def.source = g->source;
  def.stage = g->stage;
  def.id = g->defs.count;
  if (!def.shape) def.shape = sp_make_domain(g, &(sp_domain){0});
  sp_def *added = SP_COPY(g->arena, &def, 1);
  SP_PUSH(g->arena, &g->defs, added);
  return added;
}

void sp_add_operand(const sp_graph *g, sp_def *def, sp_view operand) {
  SP_PUSH(g->arena, &def->operands, operand);
}

sp_view sp_number_view(sp_graph *g, sp_dtype dtype, sp_number number, const sp_domain *domain) {
  sp_def *def = sp_add_def(g, (sp_def){SP_DEF_NUMBER, dtype, .number = number});
  return sp_spread(g, sp_whole(g, def), domain ? domain : def->shape, 0);
}

sp_view sp_integer_view(sp_graph *g, sp_dtype dtype, int64_t integer, const sp_domain *domain) {
  sp_number number = sp_convert((sp_number){.integer = integer}, SP_I64, dtype);
  return sp_number_view(g, dtype, number, domain);
}

sp_view sp_iota_view(sp_graph *g, const sp_domain *domain, const sp_affine *value) {
  const sp_domain *endless = sp_make_domain(g, &(sp_domain){1, {sp_int_dim(g, INT64_MAX)}});
  sp_def *def = sp_add_def(g, (sp_def){SP_DEF_IOTA, SP_I64, endless});
  return sp_reindex(g, sp_whole(g, def), domain, &value);
}

// Loops that no operand uses are left out, so that nothing is computed once for each repeat.
sp_view sp_map(sp_graph *g, sp_primitive op, sp_dtype dtype, const sp_view *operands, int count) {
  const sp_domain *domain = operands[0].domain;
  sp_axes used = 0;
  for (int i = 0; i < count; i++) used |= sp_loops_used(operands[i]);
  sp_def *def =
      sp_add_def(g, (sp_def){SP_DEF_MAP, dtype, sp_only_loops(g, domain, used), .op = op});
  for (int i = 0; i < count; i++) sp_add_operand(g, def, sp_keep_loops(g, operands[i], used));
  return sp_spread(g, sp_whole(g, def), domain, used);
}

// Windows stay a view of the result.
sp_view sp_cast_view(sp_graph *g, sp_view x, sp_dtype dtype) {
  if (x.def->dtype == dtype) return x;
  if (x.def->kind == SP_DEF_IOTA || !sp_has_windows(x)) return SP_MAP(g, CAST, dtype, x);
  return sp_reindex(g, SP_MAP(g, CAST, dtype, sp_whole(g, x.def)), x.domain, x.index);
}

static sp_view add_reduction(sp_graph *g, sp_def def, const sp_view *operands, int count,
                             sp_axes reduced) {
  const sp_domain *domain = operands[0].domain;
  const sp_axes real = sp_long_loops(domain);
  def.shape = sp_only_loops(g, domain, real & ~reduced);
  def.reduced = sp_loops_among(reduced, real);
  sp_def *added = sp_add_def(g, def);
  for (int i = 0; i < count; i++) sp_add_operand(g, added, sp_keep_loops(g, operands[i], real));
  return sp_spread(g, sp_whole(g, added), sp_only_loops(g, domain, ~reduced),
                   sp_loops_among(real, ~reduced));
}

sp_view sp_reduce_view(sp_graph *g, sp_primitive op, sp_view x, sp_axes reduced) {
  if (!(reduced & sp_long_loops(x.domain))) return sp_keep_loops(g, x, ~reduced);
  return add_reduction(g, (sp_def){SP_DEF_REDUCE, x.def->dtype, .op = op}, &x, 1, reduced);
}

sp_view sp_contract(sp_graph *g, sp_view a, sp_view b, sp_axes reduced) {
  sp_view operands[] = {sp_addressable(g, a), sp_addressable(g, b)};
  return add_reduction(g, (sp_def){SP_DEF_CONTRACT, a.def->dtype}, operands, 2, reduced);
}

sp_view sp_gather(sp_graph *g, sp_view source, sp_view positions) {
  const sp_axes last = SP_AXIS(positions.domain->rank);
  const sp_axes used = (sp_loops_used(source) | sp_loops_used(positions)) & ~last;
  source = sp_addressable(g, sp_keep_loops(g, source, used | last));
  sp_def *def = sp_add_def(
      g, (sp_def){SP_DEF_GATHER, source.def->dtype, sp_only_loops(g, positions.domain, used)});
  sp_add_operand(g, def, source);
  sp_add_operand(g, def, sp_keep_loops(g, positions, used));
  return sp_spread(g, sp_whole(g, def), positions.domain, used);
}

void sp_add_piece(sp_graph *g, sp_def *assembly, sp_view piece, const sp_affine *const *index,
                  sp_piece_mode mode) {
  sp_view place = {assembly, piece.domain, index};
  place = sp_reindex(g, place, piece.domain, sp_identity_index(g, (int)piece.domain->rank));
  sp_add_operand(g, assembly, piece);
  SP_PUSH(g->arena, &assembly->pieces, (sp_piece){place.index, mode});
}

sp_view sp_copy(sp_graph *g, sp_view x, sp_axes loops) {
  const sp_view compact = sp_keep_loops(g, x, loops);
  sp_def *copy = sp_add_def(g, (sp_def){SP_DEF_ASSEMBLE, x.def->dtype, compact.domain});
  sp_add_piece(g, copy, compact, sp_identity_index(g, (int)compact.domain->rank), SP_PIECE_SETS);
  return sp_spread(g, sp_whole(g, copy), x.domain, loops);
}

sp_view sp_pad(sp_graph *g, sp_view x, const sp_domain *shape, const sp_dim *starts,
               const sp_dim *steps, sp_view fill) {
  sp_def *def = sp_add_def(g, (sp_def){SP_DEF_ASSEMBLE, x.def->dtype, shape});
  const sp_affine *index[SP_MAX_LOOPS];
  for (int loop = 0; loop < shape->rank; loop++)
    index[loop] =
        sp_along(g, loop, steps && steps[loop] ? steps[loop] : sp_int_dim(g, 1), starts[loop]);
  sp_add_piece(g, def, sp_spread(g, fill, shape, 0), sp_whole(g, def).index, SP_PIECE_FILLS);
  sp_add_piece(g, def, x, index, SP_PIECE_SETS);
  return sp_whole(g, def);
}

static bool steps_evenly(sp_view view, int outer, int inner) {
  for (int axis = 0; axis < view.def->shape->rank; axis++) {
    const sp_dim *steps = view.index[axis]->steps;
    sp_dim whole = steps[inner] ? sp_dim_mul(steps[inner], view.domain->extents[inner]) : NULL;
    if (steps[outer] != whole) return false;
  }
  return true;
}

// A copy of the view in which its loops `first` to `end` are one axis.
static sp_view merge_by_copy(sp_graph *g, sp_view view, const sp_domain *merged, int first,
                             int end) {
  const sp_axes run = SP_AXES(first, end);
  const sp_affine *index[SP_MAX_LOOPS];
  for (int axis = 0; axis < merged->rank; axis++)
    index[axis] =
        sp_along(g, axis <= first ? axis : axis + end - first - 1, sp_int_dim(g, 1), NULL);
  sp_affine position = {0};
  const sp_affine *in_run = sp_row_major(g, sp_only_loops(g, view.domain, run));
  for (int loop = first; loop < end; loop++) position.steps[loop] = in_run->steps[loop - first];
  index[first] = sp_make_affine(g, &position);
  sp_def *def = sp_add_def(g, (sp_def){SP_DEF_ASSEMBLE, view.def->dtype, merged});
  sp_add_piece(g, def, view, index, SP_PIECE_SETS);
  return sp_whole(g, def);
}

static const sp_domain *merged_domain(const sp_graph *g, const sp_domain *domain, int first,
                                      int end) {
  sp_domain merged = {0};
  for (int loop = 0; loop <= domain->rank; loop++) {
    if (loop == first)
      sp_append_extent(g, &merged, sp_domain_count(g, domain, SP_AXES(first, end)));
    if (loop < domain->rank && (loop < first || loop >= end))
      sp_append_extent(g, &merged, domain->extents[loop]);
  }
  return sp_make_domain(g, &merged);
}

sp_view sp_merge_loops(sp_graph *g, sp_view view, int first, int end) {
  if (end == first + 1) return view;
  const sp_domain *merged = merged_domain(g, view.domain, first, end);
  int innermost = -1;
  for (int loop = end - 1, inner = -1; loop >= first; loop--) {
    if (sp_dim_is(view.domain->extents[loop], 1)) continue;
    if (inner >= 0 && !steps_evenly(view, loop, inner))
      return merge_by_copy(g, view, merged, first, end);
    if (inner < 0) innermost = loop;
    inner = loop;
  }
  const sp_affine *index[SP_MAX_LOOPS];
  for (int loop = 0; loop < view.domain->rank; loop++) {
    bool is_absorbed = loop >= first && loop < end && loop != innermost;
    int to = loop < first ? loop : loop < end ? first : loop - (end - first) + 1;
    index[loop] = sp_along(g, to, is_absorbed ? NULL : sp_int_dim(g, 1), NULL);
  }
  return sp_reindex(g, view, merged, index);
}

sp_view sp_addressable(sp_graph *g, sp_view view) {
  return view.def->kind == SP_DEF_IOTA ? SP_MAP(g, CAST, SP_I64, view) : view;
}

sp_view sp_contiguous(sp_graph *g, sp_view view) {
  sp_view flat = sp_merge_loops(g, view, 0, (int)view.domain->rank);
  sp_def_kind kind = flat.def->kind;
  bool is_flat = flat.def->shape->rank == 1 && kind != SP_DEF_IOTA;
  sp_dim step = is_flat ? flat.index[0]->steps[0] : NULL;
  if (is_flat && (sp_dim_is(flat.domain->extents[0], 1) || (step && sp_dim_is(step, 1))))
    return flat;
  return merge_by_copy(g, flat, flat.domain, 0, 1);
}
