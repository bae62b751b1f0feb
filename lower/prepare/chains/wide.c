// Finds the wide values, and their exits.
#include "lower/prepare/chains/chains.h"

enum { SHALLOW_DEPTH = 128, LEAST_STATIC_ELEMENTS = 1 << 14 };

static bool is_seed(const sp_graph *g, const sp_def *def) {
  if (def->kind != SP_DEF_CONTRACT || def->method != SP_BY_TILES || def->column_loops != 1 ||
      !def->row_loops)
    return false;
  const sp_view *x = def->operands.items;
  sp_dim keys = def->shape->extents[def->shape->rank - 1],
         depth = sp_domain_count(g, x->domain, def->reduced);
  sp_dim count = sp_domain_count(g, def->shape, ~0U);
  if (x[0].def->kind == SP_DEF_CONSTANT || x[1].def->kind == SP_DEF_CONSTANT ||
      (sp_is_constant(count) && count->constant < LEAST_STATIC_ELEMENTS))
    return false;
  if (!sp_is_constant(keys)) return true;
  return sp_estimate(keys) >= sp_estimate(depth) &&
         (def->batch_loops || sp_estimate(depth) <= SHALLOW_DEPTH);
}

// The loop that runs over the keys, if the view only reorders and repeats a wide def; or else -1.
static int key_loop(const sp_graph *g, sp_view view) {
  int loop_of_axis[SP_MAX_LOOPS];
  if (!sp_is_permutation(sp_keep_loops(g, view, sp_loops_used(view)), loop_of_axis)) return -1;
  return __builtin_ctz(sp_loops_in(view.index[view.def->shape->rank - 1]));
}

static bool keeps_it_wide(const sp_graph *g, const sp_def *def, sp_view x) {
  return def->kind == SP_DEF_MAP && sp_loops_used(x) == sp_all_loops(x.domain) &&
         key_loop(g, x) == x.domain->rank - 1;
}

// The tiles of a contraction need its columns to be contiguous, which those of a chain's are not.
static bool is_exit(const sp_graph *g, const sp_def *def, sp_view x) {
  const int keys = key_loop(g, x);
  const sp_axes used = sp_loops_used(x);
  if (keys < 0) return false;
  if (def->kind == SP_DEF_REDUCE)
    return used == sp_all_loops(x.domain) && def->reduced == SP_AXIS(keys);
  if (def->kind != SP_DEF_CONTRACT || def->method != SP_BY_TILES || def->reduced & ~used)
    return false;
  return def->column_loops == 1 ||
         !(used & SP_AXES(def->shape->rank - def->column_loops, def->shape->rank));
}

static void classify(sp_chainer *c, const sp_def *def) {
  sp_chain_facts *facts = sp_facts_of(c, def);
  facts->wide_operand = -1;
  for (int i = 0; i < def->operands.count; i++) {
    const sp_view x = def->operands.items[i];
    if (!sp_is_wide(c, x.def)) continue;
    sp_family *f = sp_root_family(sp_facts_of(c, x.def)->family),
              *own = facts->family ? sp_root_family(facts->family) : f;
    if (keeps_it_wide(c->g, def, x)) {
      if (own != f) f->parent = own;
      own->escapes |= f->escapes;
      own->is_worthwhile |= f->is_worthwhile;
      facts->family = own;
    } else if (!facts->family && is_exit(c->g, def, x)) {
      facts->family = f;
      facts->wide_operand = i;
      f->is_worthwhile |= def->kind == SP_DEF_REDUCE;
    } else {
      f->escapes = true;
    }
  }
  if (facts->family || !is_seed(c->g, def)) return;
  facts->family = SP_NEW(c->g->arena, sp_family, 1);
  facts->family->is_worthwhile = def->batch_loops > 0;
}

void sp_find_wide_values(sp_chainer *c) {
  for (int i = 0; i < c->defs.count; i++) classify(c, c->defs.items[i]);
  for (int i = 0; i < c->g->results.count; i++) {
    const sp_def *def = c->g->results.items[i].def;
    if (sp_is_wide(c, def)) sp_root_family(sp_facts_of(c, def)->family)->escapes = true;
  }
  for (int i = 0; i < c->defs.count; i++) {
    const sp_family *f = c->facts[i].family ? sp_root_family(c->facts[i].family) : NULL;
    if (f && (f->escapes || !f->is_worthwhile)) c->facts[i].family = NULL;
  }
}
