// Of the values that a scatter assigns to one place the last stays. So a scatter of values in their
// own sorted order keeps the largest, and a routine can do that with no sort.
#include "lower/prepare/prepare.h"

static bool is_whole(const sp_graph *g, sp_view x) { return sp_same_view(x, sp_whole(g, x.def)); }

// The sort in whose order the view gathers whole lines, or NULL.
static const sp_def *order_of(const sp_graph *g, sp_view x) {
  if (x.def->kind != SP_DEF_GATHER || !is_whole(g, x)) return NULL;
  const sp_view source = x.def->operands.items[0], positions = x.def->operands.items[1];
  const sp_def *sort = positions.def;
  if (sort->kind != SP_DEF_SORT || !is_whole(g, positions)) return NULL;
  const bool permutes = source.domain->extents[x.domain->rank] == x.domain->extents[sort->axis] &&
                        !(sp_loops_used(source) & SP_AXIS(sort->axis));
  return permutes ? sort : NULL;
}

static sp_view unsorted(const sp_graph *g, const sp_def *gather, int axis) {
  const int rank = (int)gather->shape->rank;
  const sp_affine **index = sp_identity_index(g, rank + 1);
  index[rank] = index[axis];
  return sp_reindex(g, gather->operands.items[0], gather->shape, index);
}

static bool reverses_order(sp_view keys, sp_view by) {
  if (by.def->kind != SP_DEF_NUMBER) return false;
  return sp_is_float(keys.def->dtype)
             ? sp_is_map(keys, SP_OP_MUL) && by.def->number.real == -1
             : sp_is_map(keys, SP_OP_BITWISE_XOR) && by.def->number.integer == -1;
}

// MAXIMUM or MINIMUM if the last in the order of the keys is that of the values.
static sp_primitive extreme_of(const sp_graph *g, sp_view keys, sp_view values) {
  if (sp_same_view(keys, values)) return SP_OP_MAXIMUM;
  if (keys.def->kind != SP_DEF_MAP || keys.def->operands.count != 2) return SP_NOT_PRIMITIVE;
  const bool is_reversed = reverses_order(keys, sp_operand_at(g, keys, 1)) &&
                           sp_same_view(sp_operand_at(g, keys, 0), values);
  return is_reversed ? SP_OP_MINIMUM : SP_NOT_PRIMITIVE;
}

static void scatter_unsorted(sp_graph *g, sp_def *scatter) {
  sp_view *indices = &scatter->operands.items[1], *values = &scatter->operands.items[2];
  const sp_def *sort = order_of(g, *values);
  if (!sort || sort != order_of(g, *indices) || sort->axis != scatter->axis || sort->is_reversed)
    return;
  scatter->op = extreme_of(g, sort->operands.items[0], unsorted(g, values->def, sort->axis));
  if (scatter->op == SP_NOT_PRIMITIVE) return;
  *indices = unsorted(g, indices->def, sort->axis);
  *values = unsorted(g, values->def, sort->axis);
}

// The last loop of a range check only says whether there is anything to check. Of several bad
// indices it then names the first as they were given, and not as they were sorted.
static void check_unsorted(sp_graph *g, sp_def *check) {
  sp_view *x = &check->operands.items[0];
  const sp_def *sort = order_of(g, sp_keep_loops(g, *x, sp_all_loops(x->domain) >> 1));
  if (sort) *x = sp_reindex(g, unsorted(g, x->def, sort->axis), x->domain, x->index);
}

static sp_view drop_sort(sp_graph *g, sp_def *def, void *unused) {
  if (def->kind == SP_DEF_SCATTER && def->op == SP_NOT_PRIMITIVE) scatter_unsorted(g, def);
  if (def->kind == SP_DEF_CHECK_RANGE) check_unsorted(g, def);
  return (sp_view){0};
}

void sp_drop_sorts_of_scatters(sp_graph *g) { sp_rewrite(g, drop_sort, NULL); }
