// The primitives whose places come from data, and those that walk lines.
#include "lower/translate/translate.h"

static sp_grouped take(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  const int axis = (int)sp_int_attr(node, "axis");
  const sp_domain dims = sp_dims_of(g, node->results.items[0]);
  sp_axes shorter = 0;
  for (int other = 0; other < dims.rank; other++) {
    if (other != axis && !sp_same_dim(dims.extents[other], sp_size(node->operands.items[0], other)))
      shorter |= SP_AXIS(other);
  }
  sp_grouped x[] = {sp_operand_with(t, node, 0, shorter | SP_AXIS(axis)),
                    sp_operand_with(t, node, 1, 0)};
  for (int other = 0; other < dims.rank; other++) {
    if (shorter & SP_AXIS(other))
      x->view = sp_slice_loop(g, x->view, sp_first_loop(x, other), NULL, NULL, dims.extents[other]);
  }
  sp_align(g, x, 2, &dims, SP_AXIS(axis));
  const int loop = sp_first_loop(x, axis), growth = x[1].ends[axis] - x->ends[axis];
  sp_domain domain = *x[1].view.domain;
  const sp_affine *index[SP_MAX_LOOPS];
  for (int old = 0; old < x->view.domain->rank; old++) {
    int to = old < loop ? old : old == loop ? (int)domain.rank : old + growth;
    index[old] = sp_along(g, to, sp_int_dim(g, 1), NULL);
  }
  sp_append_extent(g, &domain, x->view.domain->extents[loop]);
  x[1].view = sp_gather(g, sp_reindex(g, x->view, sp_make_domain(g, &domain), index), x[1].view);
  return x[1];
}

static sp_view line_operand(sp_translator *t, const sp_node *node, int operand) {
  return sp_operand_with(t, node, operand, SP_AXES(0, SP_MAX_RANK)).view;
}

// Lines that are all alike are scattered once, as when a gradient finds which rows were put last.
static sp_grouped put(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  const int axis = (int)sp_int_attr(node, "axis");
  sp_view x[3];
  sp_axes kept = SP_AXIS(axis);
  for (int i = 0; i < 3; i++) kept |= sp_loops_used(x[i] = line_operand(t, node, i));
  const sp_domain *whole = x[0].domain;
  for (int loop = 0; loop < whole->rank; loop++) {
    sp_dim extent = whole->extents[loop];
    if (sp_dim_is(extent, 1) || !sp_same_dim(extent, x[1].domain->extents[loop]))
      kept |= SP_AXIS(loop);
  }
  for (int i = 0; i < 3; i++) x[i] = sp_keep_loops(g, x[i], kept);
  sp_def def = {SP_DEF_SCATTER, node->dtype, x[0].domain,
                .axis = __builtin_popcount(kept & SP_AXES(0, axis)),
                .op = sp_attr_is(node, "reduce", "add") ? SP_OP_ADD : SP_NOT_PRIMITIVE};
  for (int i = 0; i < 3; i++) sp_add_operand(g, &def, i ? sp_addressable(g, x[i]) : x[i]);
  return sp_one_loop_each(sp_spread(g, sp_whole(g, sp_add_def(g, def)), whole, kept));
}

static sp_grouped nonzero(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  sp_value result = node->results.items[0];
  sp_view bools = sp_contiguous(g, sp_cast_view(g, sp_operand_with(t, node, 0, 0).view, SP_BOOL));
  sp_def count = {SP_DEF_COUNT_NONZERO, .size = result->dims[0]};
  sp_add_operand(g, &count, bools);
  sp_add_def(g, count);
  g->stage++;
  const sp_domain dims = sp_dims_of(g, result);
  sp_def list = {SP_DEF_NONZERO, SP_I64, sp_make_domain(g, &dims)};
  sp_add_operand(g, &list, bools);
  return sp_one_loop_each(sp_whole(g, sp_add_def(g, list)));
}

sp_grouped sp_translate_indexing(sp_translator *t, const sp_node *node) {
  if (node->op->primitive == SP_OP_TAKE_ALONG_AXIS) return take(t, node);
  return node->op->primitive == SP_OP_PUT_ALONG_AXIS ? put(t, node) : nonzero(t, node);
}

sp_grouped sp_translate_line(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  const sp_primitive op = node->op->primitive;
  sp_def def = {SP_DEF_SCAN, sp_vector_type(node->dtype), .op = op,
                .axis = (int)sp_int_attr(node, "axis")};
  for (int i = 0; i < node->operands.count; i++) {
    sp_view x = line_operand(t, node, i);
    x = op == SP_OP_LINEAR_SCAN ? sp_cast_view(g, x, def.dtype) : sp_to_ordered(g, x);
    sp_add_operand(g, &def, sp_addressable(g, x));
    def.shape = x.domain;
  }
  if (op == SP_OP_ARGSORT) {
    def.kind = SP_DEF_SORT;
    def.dtype = SP_I64;
    def.is_reversed = sp_flag_attr(node, "descending");
    return sp_one_loop_each(sp_whole(g, sp_add_def(g, def)));
  }
  def.is_reversed = op == SP_OP_LINEAR_SCAN && sp_flag_attr(node, "reverse");
  sp_view y = sp_whole(g, sp_add_def(g, def));
  return sp_one_loop_each(op == SP_OP_CUMMAX ? sp_from_ordered(g, y, node->dtype)
                                             : sp_cast_view(g, y, node->dtype));
}
