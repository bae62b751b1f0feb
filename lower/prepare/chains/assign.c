// Decides which chain each exit belongs to.
#include "lower/prepare/chains/chains.h"

// A chain runs as a whole, so what needs one member of another chain needs all that they need.
void sp_mark_dependents(const sp_chainer *c, const sp_forming_chain *chain, int end) {
  for (int i = 0; i < end; i++) c->facts[i].needs = c->facts[i].chain == chain ? chain : NULL;
  for (int from = chain->exits.items[0]->id, again = end; from < end; from = again, again = end) {
    for (int i = from; i < end; i++) {
      const sp_def *def = c->defs.items[i];
      if (c->facts[i].needs) continue;
      for (int j = 0; j < def->operands.count; j++) {
        if (sp_facts_of(c, def->operands.items[j].def)->needs) c->facts[i].needs = chain;
      }
      const sp_forming_chain *other = c->facts[i].needs ? c->facts[i].chain : NULL;
      for (int j = 0; other && j < other->exits.count; j++)
        sp_facts_of(c, other->exits.items[j])->needs = chain;
      if (other) again = (int)sp_least(again, other->exits.items[0]->id);
    }
  }
}

const void *sp_view_key(const sp_chainer *c, sp_view view, size_t *size) {
  const int rank = (int)view.def->shape->rank;
  const void **key = SP_NEW(c->g->arena, const void *, rank + 2);
  key[0] = view.def;
  key[1] = view.domain;
  for (int axis = 0; axis < rank; axis++) key[axis + 2] = view.index[axis];
  *size = (size_t)(rank + 2) * sizeof *key;
  return key;
}

static bool is_first_visit(sp_chainer *c, sp_view view) {
  size_t size;
  const void *key = sp_view_key(c, view, &size);
  if (sp_map_get(&c->seen, key, size)) return false;
  sp_map_set(c->g->arena, &c->seen, key, size, c);
  return true;
}

// Finds a wide def above `x` that the chain has, and through it the chain's axis for x's loops.
static bool find_axes(sp_chainer *c, const sp_forming_chain *chain, sp_view x, int *axis_of_loop) {
  if (!sp_is_wide(c, x.def) || !is_first_visit(c, x)) return false;
  const sp_affine *const *known = sp_map_get_for(&chain->wide, x.def);
  for (int axis = 0; known && axis < x.def->shape->rank; axis++)
    axis_of_loop[__builtin_ctz(sp_loops_in(x.index[axis]))] =
        __builtin_ctz(sp_loops_in(known[axis]));
  for (int i = 0; !known && x.def->kind == SP_DEF_MAP && i < x.def->operands.count; i++) {
    if (find_axes(c, chain, sp_operand_at(c->g, x, i), axis_of_loop)) return true;
  }
  return known != NULL;
}

sp_view sp_wide_operand(const sp_chainer *c, const sp_def *exit, const sp_domain *domain) {
  const sp_chain_facts *facts = sp_facts_of(c, exit);
  const sp_view x = exit->operands.items[facts->wide_operand];
  const sp_affine *index[SP_MAX_LOOPS];
  for (int loop = 0; loop < x.domain->rank; loop++) {
    const int axis = facts->axis_of_loop[loop];
    index[loop] = sp_along(c->g, axis < 0 ? 0 : axis, axis < 0 ? NULL : sp_int_dim(c->g, 1), NULL);
  }
  return sp_reindex(c->g, x, domain, index);
}

// Whether a member's value is read only at the rows that it was just computed for.
static bool is_read_in_its_own_row(const sp_chainer *c, sp_view x) {
  const sp_chain_facts *facts = sp_facts_of(c, x.def);
  if (x.def->kind != SP_DEF_REDUCE) return false;
  for (int loop = 0, axis = 0; axis < x.def->shape->rank; loop++) {
    if (x.def->reduced & SP_AXIS(loop)) continue;
    if (x.index[axis++] != sp_along(c->g, facts->axis_of_loop[loop], sp_int_dim(c->g, 1), NULL))
      return false;
  }
  return true;
}

// Whether the chain can compute `x` from what runs before it and from its own rows.
static bool can_compute(sp_chainer *c, const sp_forming_chain *chain, sp_view x) {
  const sp_def *def = x.def;
  if (sp_facts_of(c, def)->chain == chain) return is_read_in_its_own_row(c, x);
  if (!sp_facts_of(c, def)->needs || !is_first_visit(c, x)) return true;
  if (def->kind != SP_DEF_MAP) return false;
  for (int i = 0; i < def->operands.count; i++) {
    if (!can_compute(c, chain, sp_operand_at(c->g, x, i))) return false;
  }
  return true;
}

static void remember_wide(sp_chainer *c, sp_forming_chain *chain, sp_view x) {
  if (!sp_is_wide(c, x.def) || sp_map_get_for(&chain->wide, x.def)) return;
  sp_map_set_for(c->g->arena, &chain->wide, x.def, x.index);
  for (int i = 0; x.def->kind == SP_DEF_MAP && i < x.def->operands.count; i++)
    remember_wide(c, chain, sp_operand_at(c->g, x, i));
}

static bool can_join(sp_chainer *c, const sp_forming_chain *chain, const sp_def *exit) {
  sp_chain_facts *facts = sp_facts_of(c, exit);
  c->seen = (sp_table){0};
  if (chain->exits.items[0]->stage != exit->stage ||
      !find_axes(c, chain, exit->operands.items[facts->wide_operand], facts->axis_of_loop))
    return false;
  sp_mark_dependents(c, chain, exit->id);
  if (exit->operands.count == 2 &&
      sp_facts_of(c, exit->operands.items[!facts->wide_operand].def)->needs)
    return false;
  c->seen = (sp_table){0};
  return can_compute(c, chain, sp_wide_operand(c, exit, chain->domain));
}

static void place_exit(sp_chainer *c, sp_def *exit) {
  sp_chain_facts *facts = sp_facts_of(c, exit);
  sp_family *f = sp_root_family(facts->family);
  for (int loop = 0; loop < SP_MAX_LOOPS; loop++) facts->axis_of_loop[loop] = -1;
  if (!f->latest || !can_join(c, f->latest, exit)) {
    const sp_view x = exit->operands.items[facts->wide_operand];
    f->latest = SP_COPY(c->g->arena, &(sp_forming_chain){.domain = x.def->shape}, 1);
    SP_PUSH(c->g->arena, &c->chains, f->latest);
    for (int axis = 0; axis < x.def->shape->rank; axis++)
      facts->axis_of_loop[__builtin_ctz(sp_loops_in(x.index[axis]))] = axis;
  }
  facts->chain = f->latest;
  SP_PUSH(c->g->arena, &f->latest->exits, exit);
  remember_wide(c, f->latest, sp_wide_operand(c, exit, f->latest->domain));
}

void sp_assign_exits(sp_chainer *c) {
  for (int i = 0; i < c->defs.count; i++) {
    if (c->facts[i].family && c->facts[i].wide_operand >= 0) place_exit(c, c->defs.items[i]);
  }
}
