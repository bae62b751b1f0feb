// Which defs go to memory. The rest are computed again wherever they are used. A store that only
// its own kernel reads is dropped later, so storing a shared value is often free.
#include "lower/fuse/fuse.h"

enum {
  CHEAP_COST = 5,  // Up to this, computing a value again is no worse than storing and loading it.
  LOAD_COST = 2,
  GATHER_COST = 12,
  FEW_USES = 4,
  MOST_SIZE = 200,
  MOST_DEPTH = 64,
  MOST_TERMS = 64,
  FULL_ROW = 16,
};

sp_memory sp_new_memory(const sp_fusion *fusion, sp_buffer buffer) {
  sp_arena *arena = fusion->g->arena;
  sp_region region = {SP_COPY(arena, &buffer, 1)};
  return (sp_memory){SP_COPY(arena, &region, 1), sp_row_major(fusion->g, buffer.shape)};
}

sp_memory sp_memory_of(const sp_fusion *fusion, sp_view view) {
  const sp_memory whole = sp_storage_of(fusion, view.def)->memory;
  return (sp_memory){whole.region,
                     sp_compose(fusion->g, whole.address, (int)view.def->shape->rank, view.index)};
}

static const sp_domain *shape_of_a_tile(const sp_graph *g, const sp_def *def) {
  sp_domain shape = *def->shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    const int tiled = sp_chain_axis_of(def->chain, shape.extents[axis]);
    if (tiled >= 0) shape.extents[axis] = def->chain->tiles[tiled];
  }
  return sp_make_domain(g, &shape);
}

static void store(sp_fusion *fusion, const sp_def *def, bool is_shared) {
  sp_storage *s = sp_storage_of(fusion, def);
  if (s->memory.region) return;
  sp_buffer buffer = {SP_IN_WORKSPACE, def->index, def, def->shape};
  if (def->kind == SP_DEF_INPUT) buffer.place = def->control ? SP_IN_CONTROL : SP_IN_INPUT;
  if (def->kind == SP_DEF_CONSTANT) buffer.place = SP_IN_CONSTANT;
  if (def->is_in_tile) buffer = (sp_buffer){SP_IN_TILE, 0, def, shape_of_a_tile(fusion->g, def)};
  s->memory = sp_new_memory(fusion, buffer);
  s->is_stored = def->kind > SP_DEF_CONSTANT;
  s->is_shared = is_shared;
}

bool sp_reads_from_memory(const sp_def *def, int operand) {
  switch (def->kind) {
    case SP_DEF_MAP:
    case SP_DEF_REDUCE:
    case SP_DEF_ASSEMBLE:
    case SP_DEF_OUTPUT: return false;
    case SP_DEF_CONTRACT: return operand <= SP_OF_B;
    case SP_DEF_GATHER: return operand == 0;
    case SP_DEF_SCATTER: return operand > 0;
    default: return true;
  }
}

bool sp_has_short_rows(const sp_graph *g, const sp_domain *domain, sp_axes reduced) {
  int first = (int)domain->rank;
  while (first > 0 && reduced & SP_AXIS(first - 1)) first--;
  sp_dim length = sp_domain_count(g, domain, SP_AXES(first, domain->rank));
  return sp_is_constant(length) && length->constant < FULL_ROW && length->constant != FULL_ROW / 2;
}

static bool repeats_elements(sp_view view) {
  return sp_long_loops(view.domain) & ~sp_loops_used(view) || sp_has_windows(view);
}

// Adds an operand's share to the formula of the def that reads it.
static void count_operand(sp_fusion *fusion, sp_storage *reader, sp_view x) {
  const sp_storage *s = sp_storage_of(fusion, x.def);
  const bool is_broadcast = sp_long_loops(x.domain) & ~sp_loops_used(x);
  if (s->cost > CHEAP_COST && !s->memory.region && repeats_elements(x)) store(fusion, x.def, true);
  reader->size += s->memory.region ? 1 : s->size;
  reader->cost += !s->memory.region ? s->cost : is_broadcast ? 0 : LOAD_COST;
  if (!s->memory.region) reader->depth = (int)sp_greatest(reader->depth, s->depth + 1);
}

// Terms that are whole rows of a formula are better added as another kernel passes over them, as in
// the gradient of what is broadcast over heads. Unrolled, they would read its operands again.
static bool sums_many_rows(const sp_def *def, int64_t terms) {
  const sp_view x = def->operands.items[0];
  const int last = (int)x.domain->rank - 1;
  return terms >= FULL_ROW / 2 && x.def->kind == SP_DEF_MAP && !def->may_fuse_product &&
         !sp_has_windows(x) && !(def->reduced & SP_AXIS(last)) &&
         sp_estimate(x.domain->extents[last]) >= FULL_ROW;
}

static bool try_to_unroll(const sp_graph *g, const sp_def *def, sp_storage *s) {
  const sp_domain *domain = def->operands.items[0].domain;
  sp_dim terms = sp_domain_count(g, domain, def->reduced);
  if (!def->shape->rank || !sp_is_constant(terms) || terms->constant < 1 ||
      terms->constant > MOST_TERMS || terms->constant * s->size > MOST_SIZE ||
      !sp_has_short_rows(g, domain, def->reduced) || sums_many_rows(def, terms->constant))
    return false;
  s->cost *= (int)terms->constant;
  s->size *= (int)terms->constant;
  s->depth += (int)terms->constant;
  return s->is_unrolled = true;
}

static void choose(sp_fusion *fusion, const sp_def *def) {
  sp_storage *s = sp_storage_of(fusion, def);
  const sp_def_kind kind = def->kind;
  s->size = 1;
  s->cost = kind == SP_DEF_GATHER ? GATHER_COST : kind == SP_DEF_IOTA || kind == SP_DEF_REDUCE;
  if (kind == SP_DEF_MAP)
    s->cost = def->op == SP_OP_CAST ? 1 : sp_loop_ops[sp_loop_op_of(def->op)].cost;
  for (int i = 0; i < def->operands.count; i++) {
    if (!sp_reads_from_memory(def, i) && kind != SP_DEF_OUTPUT)
      count_operand(fusion, s, def->operands.items[i]);
  }
  if (kind == SP_DEF_NUMBER || kind == SP_DEF_SIZE || kind == SP_DEF_IOTA || !sp_has_elements(def))
    return;
  const bool is_formula = kind == SP_DEF_MAP || kind == SP_DEF_GATHER ||
                          (kind == SP_DEF_REDUCE && try_to_unroll(fusion->g, def, s));
  const bool is_costly = s->cost > (def->uses > FEW_USES ? LOAD_COST : CHEAP_COST);
  if (!is_formula || (def->uses > 1 && is_costly) || s->size > MOST_SIZE || s->depth > MOST_DEPTH)
    store(fusion, def, is_formula);
}

void sp_choose_stored(sp_fusion *fusion, sp_graph *g) {
  *fusion = (sp_fusion){g, SP_NEW(g->arena, sp_storage, g->defs.count)};
  for (int i = 0; i < g->defs.count; i++) {
    const sp_def *def = g->defs.items[i];
    for (int j = 0; j < def->operands.count; j++) {
      if (sp_reads_from_memory(def, j)) store(fusion, def->operands.items[j].def, false);
    }
    if (!def->chain || !def->chain->visible_from.def) continue;
    store(fusion, def->chain->visible_from.def, false);
    store(fusion, def->chain->visible_to.def, false);
  }
  for (int i = 0; i < g->defs.count; i++) choose(fusion, g->defs.items[i]);
}
