// Gives each chain its own copies of the wide values, and runs the whole pass.
#include "lower/prepare/chains/chains.h"

// A mask has rows and keys too, and must not be whole either.
static bool spans_rows_and_keys(sp_view x) {
  const sp_axes last_two = SP_AXES(x.domain->rank - 2, x.domain->rank);
  return (sp_loops_used(x) & last_two) == last_two;
}

// A contraction's loops are its axes and then its depth.
static sp_view copy_seed(sp_graph *g, sp_view x) {
  sp_def copy = *x.def;
  sp_domain domain = *copy.operands.items[0].domain;
  for (int axis = 0; axis < copy.shape->rank; axis++)
    domain.extents[axis] = x.domain->extents[__builtin_ctz(sp_loops_in(x.index[axis]))];
  copy.operands.items = SP_COPY(g->arena, copy.operands.items, 2);
  copy.operands.capacity = 2;
  for (int i = 0; i < 2; i++) copy.operands.items[i].domain = sp_make_domain(g, &domain);
  copy.shape = sp_only_loops(g, &domain, ~copy.reduced);
  x.def = sp_add_def(g, copy);
  return x;
}

sp_view sp_copy_for_chain(sp_chainer *c, sp_view x) {
  sp_graph *g = c->g;
  sp_forming_chain *chain = c->current;
  const sp_def *def = x.def;
  const bool is_own =
      def->kind == SP_DEF_MAP && (sp_facts_of(c, def)->needs || spans_rows_and_keys(x));
  if (!sp_is_wide(c, def) && !is_own) return x;
  size_t size;
  const void *key = sp_view_key(c, x, &size);
  const sp_view *known = sp_map_get(&chain->copies, key, size);
  if (known) return *known;
  sp_view operands[3];
  for (int i = 0; def->kind == SP_DEF_MAP && i < def->operands.count; i++)
    operands[i] = sp_copy_for_chain(c, sp_operand_at(g, x, i));
  g->source = def->source;
  sp_view copy = def->kind == SP_DEF_MAP
                     ? sp_map(g, def->op, def->dtype, operands, def->operands.count)
                     : copy_seed(g, x);
  copy.def->value = def->value;
  sp_map_set(g->arena, &chain->copies, key, size, SP_COPY(g->arena, &copy, 1));
  if (x.domain != chain->inner_domain) return copy;
  copy.def->chain = chain->made;
  copy.def->is_in_tile = true;
  SP_PUSH(g->arena, &chain->made->members, copy.def);
  sp_map_set_for(g->arena, &chain->originals, copy.def, SP_COPY(g->arena, &x, 1));
  return copy;
}

static void move_exit(sp_chainer *c, sp_def *exit) {
  sp_graph *g = c->g;
  sp_chain_facts *facts = sp_facts_of(c, exit);
  sp_chain *made = c->current->made;
  const sp_view wide = sp_copy_for_chain(c, sp_wide_operand(c, exit, c->current->inner_domain));
  sp_domain domain = *exit->operands.items[0].domain;
  const sp_affine *index[SP_MAX_LOOPS];
  for (int loop = 0; loop < domain.rank; loop++) {
    const int axis = facts->axis_of_loop[loop];
    if (axis < 0) continue;
    domain.extents[loop] = made->symbols[axis];
    index[axis] = sp_along(g, loop, sp_int_dim(g, 1), NULL);
    if (exit->reduced & SP_AXIS(loop) && axis < made->count) made->summed |= SP_AXIS(axis);
  }
  sp_view *operands = SP_COPY(g->arena, exit->operands.items, exit->operands.count);
  for (int i = 0; i < exit->operands.count; i++) operands[i].domain = sp_make_domain(g, &domain);
  operands[facts->wide_operand] = sp_reindex(g, wide, operands->domain, index);
  facts->operands = operands;
  SP_PUSH(g->arena, &made->members, exit);
}

static sp_dim new_symbol(const sp_graph *g, const char *stem) {
  const char *name = stem;
  for (int number = g->f->shapes.symbols.count; sp_find_symbol(&g->f->shapes, name); number++)
    name = sp_format(g->arena, "%s%d", stem, number);
  return sp_new_symbol(&g->f->shapes, name, false, 0);
}

static void make_chain(sp_chainer *c, sp_forming_chain *chain) {
  sp_graph *g = c->g;
  sp_chain *made = chain->made = SP_NEW(g->arena, sp_chain, 1);
  sp_domain inner = *chain->domain;
  made->count = (int)inner.rank - 1;
  for (int axis = 0; axis <= made->count; axis++) {
    made->extents[axis] = inner.extents[axis];
    inner.extents[axis] = made->symbols[axis] = new_symbol(g, axis < made->count ? "rows" : "keys");
    made->tiles[axis] = new_symbol(g, "room");
  }
  chain->inner_domain = sp_make_domain(g, &inner);
  c->current = chain;
  g->stage = chain->exits.items[0]->stage;
  sp_mark_dependents(c, chain, c->defs.count);
  for (int i = 0; i < chain->exits.count; i++) move_exit(c, chain->exits.items[i]);
  sp_find_visible_keys(c);
}

// ---- The order of the defs, with each chain's members together

typedef struct {
  sp_def *def;
  bool is_opened;
} pending_def;

typedef SP_ARRAY(pending_def) pending_defs;

static void push_operands(sp_arena *arena, pending_defs *stack, const sp_def *def) {
  for (int i = def->operands.count - 1; i >= 0; i--) {
    sp_def *operand = def->operands.items[i].def;
    if (!def->chain || operand->chain != def->chain) SP_PUSH(arena, stack, (pending_def){operand});
  }
}

static void push_needs(sp_arena *arena, pending_defs *stack, const sp_def *def) {
  const sp_chain *chain = def->chain;
  if (!chain) push_operands(arena, stack, def);
  for (int i = chain ? chain->members.count - 1 : -1; i >= 0; i--)
    push_operands(arena, stack, chain->members.items[i]);
  if (!chain || !chain->visible_from.def) return;
  SP_PUSH(arena, stack, (pending_def){chain->visible_to.def});
  SP_PUSH(arena, stack, (pending_def){chain->visible_from.def});
}

// Each of the old defs comes where it did, unless a chain needs it sooner.
static void order_defs(sp_graph *g, const sp_defs *old) {
  bool *is_done = SP_NEW(g->arena, bool, g->defs.count);
  sp_defs ordered = {0};
  pending_defs stack = {0};
  for (int i = old->count - 1; i >= 0; i--) SP_PUSH(g->arena, &stack, (pending_def){old->items[i]});
  while (stack.count) {
    pending_def top = stack.items[--stack.count];
    if (is_done[top.def->id]) continue;
    if (!top.is_opened) {
      SP_PUSH(g->arena, &stack, (pending_def){top.def, true});
      push_needs(g->arena, &stack, top.def);
      continue;
    }
    const sp_defs unit = top.def->chain ? top.def->chain->members : (sp_defs){&top.def, 1};
    for (int j = 0; j < unit.count; j++) {
      is_done[unit.items[j]->id] = true;
      SP_PUSH(g->arena, &ordered, unit.items[j]);
    }
  }
  g->defs = ordered;
  sp_sweep_defs(g);
}

void sp_form_chains(sp_graph *g) {
  sp_chainer c = {g, g->defs, SP_NEW(g->arena, sp_chain_facts, g->defs.count)};
  sp_find_wide_values(&c);
  sp_assign_exits(&c);
  if (!c.chains.count) return;
  for (int i = 0; i < c.chains.count; i++) make_chain(&c, c.chains.items[i]);
  for (int i = 0; i < c.defs.count; i++) {
    if (!c.facts[i].chain) continue;
    c.defs.items[i]->chain = c.facts[i].chain->made;
    c.defs.items[i]->operands.items = c.facts[i].operands;
    c.defs.items[i]->operands.capacity = c.defs.items[i]->operands.count;
  }
  order_defs(g, &c.defs);
}
