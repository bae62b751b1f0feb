// The gradient of a slice is the slice's gradient with zeros around it. A sum of many such is one
// buffer, in which each is put or added, and not one buffer for each.
#include "lower/prepare/prepare.h"

enum { MOST_COMPARED = 1024 };

static bool is_zero(const sp_def *def) {
  return def->kind == SP_DEF_NUMBER && def->number.integer == 0;
}

static bool is_padded_with_zeros(sp_view view, int *loop_of_axis) {
  const sp_def *def = view.def;
  if (def->kind != SP_DEF_ASSEMBLE || def->uses != 1 || def->pieces.items[0].mode != SP_PIECE_FILLS)
    return false;
  return is_zero(def->operands.items[0].def) && sp_is_permutation(view, loop_of_axis);
}

// The steps of a piece are never negative.
static bool ends_before(const sp_graph *g, const sp_def *def, int a, int b, int axis) {
  const sp_affine *index = def->pieces.items[a].index[axis];
  const sp_domain *domain = def->operands.items[a].domain;
  sp_dim last = sp_or_zero(g, index->offset);
  for (int loop = 0; loop < domain->rank; loop++) {
    if (index->steps[loop])
      last = sp_dim_add(last, sp_dim_mul(index->steps[loop], sp_dim_sub(domain->extents[loop], 1)));
  }
  return sp_holds(sp_dim_lt(last, sp_or_zero(g, def->pieces.items[b].index[axis]->offset)));
}

static bool are_apart(const sp_graph *g, const sp_def *def, int a, int b) {
  for (int axis = 0; axis < def->shape->rank; axis++) {
    if (def->pieces.items[a].index[axis]->offset == def->pieces.items[b].index[axis]->offset)
      continue;
    if (ends_before(g, def, a, b, axis) || ends_before(g, def, b, a, axis)) return true;
  }
  return false;
}

static bool meets_no_other(const sp_graph *g, const sp_def *def, int last) {
  if (last > MOST_COMPARED) return false;
  for (int other = last - 1; other > 0; other--) {
    if (def->pieces.items[other].mode != SP_PIECE_SETS || !are_apart(g, def, other, last))
      return false;
  }
  return true;
}

// Likewise the gradient of a gather is added straight to the other term.
static sp_view scatter_onto(sp_graph *g, sp_view scattered, sp_view other) {
  const sp_def *def = scattered.def;
  int loop_of_axis[SP_MAX_LOOPS];
  if (def->kind != SP_DEF_SCATTER || def->op != SP_OP_ADD || def->uses != 1 ||
      !is_zero(def->operands.items[0].def) || !sp_is_permutation(scattered, loop_of_axis))
    return (sp_view){0};
  const sp_affine **index = sp_index_among(g, (int)other.domain->rank, 0);
  for (int axis = 0; axis < def->shape->rank; axis++) {
    if (loop_of_axis[axis] >= 0)
      index[loop_of_axis[axis]] = sp_along(g, axis, sp_int_dim(g, 1), NULL);
  }
  sp_def sum = {SP_DEF_SCATTER, def->dtype, def->shape, .axis = def->axis, .op = SP_OP_ADD};
  sp_add_operand(g, &sum, sp_reindex(g, other, def->shape, index));
  for (int i = 1; i < def->operands.count; i++) sp_add_operand(g, &sum, def->operands.items[i]);
  return (sp_view){sp_add_def(g, sum), scattered.domain, scattered.index};
}

static sp_view merge_sum(sp_graph *g, sp_def *def, void *unused) {
  int loops[2][SP_MAX_LOOPS];
  if (def->kind != SP_DEF_MAP || def->op != SP_OP_ADD) return (sp_view){0};
  const sp_view *x = def->operands.items;
  for (int side = 1; side >= 0; side--) {
    const sp_view sum = scatter_onto(g, x[side], x[!side]);
    if (sum.def) return sum;
  }
  if (!is_padded_with_zeros(x[0], loops[0]) || !is_padded_with_zeros(x[1], loops[1]))
    return (sp_view){0};
  const int base = x[1].def->pieces.count > x[0].def->pieces.count;
  const sp_def *from = x[base].def, *other = x[!base].def;
  sp_def *sum = sp_add_def(g, (sp_def){SP_DEF_ASSEMBLE, def->dtype, from->shape, from->operands,
                                       .pieces = from->pieces});
  for (int i = 1; i < other->pieces.count; i++) {
    const sp_affine *by_loop[SP_MAX_LOOPS], *index[SP_MAX_LOOPS];
    for (int axis = 0; axis < other->shape->rank; axis++) {
      if (loops[!base][axis] >= 0) by_loop[loops[!base][axis]] = other->pieces.items[i].index[axis];
    }
    for (int axis = 0; axis < sum->shape->rank; axis++)
      index[axis] =
          loops[base][axis] >= 0 ? by_loop[loops[base][axis]] : sp_along(g, 0, NULL, NULL);
    sp_add_piece(g, sum, other->operands.items[i], index, SP_PIECE_ADDS);
    if (meets_no_other(g, sum, sum->pieces.count - 1))
      sum->pieces.items[sum->pieces.count - 1].mode = SP_PIECE_SETS;
  }
  return (sp_view){sum, x[base].domain, x[base].index};
}

// Pieces that never meet, and are as many elements as the whole, leave nothing to fill.
static sp_view drop_needless_fill(sp_graph *g, sp_def *def, void *unused) {
  if (def->pieces.count < 2 || def->pieces.items[0].mode != SP_PIECE_FILLS) return (sp_view){0};
  sp_dim covered = sp_int_dim(g, 0);
  for (int i = 1; i < def->pieces.count; i++) {
    if (def->pieces.items[i].mode != SP_PIECE_SETS) return (sp_view){0};
    covered = sp_dim_add(covered, sp_domain_count(g, def->operands.items[i].domain, ~0U));
  }
  if (covered != sp_domain_count(g, def->shape, ~0U)) return (sp_view){0};
  def->pieces.items++, def->pieces.count--, def->pieces.capacity--;
  def->operands.items++, def->operands.count--, def->operands.capacity--;
  return (sp_view){0};
}

void sp_merge_padded_sums(sp_graph *g) {
  sp_rewrite(g, merge_sum, NULL);
  sp_rewrite(g, drop_needless_fill, NULL);
}
