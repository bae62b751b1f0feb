// Hoisting trades memory for time, so a large value is hoisted only in place of weights that are at
// least as large and that nothing else reads. So narrow weights stay narrow.
#include "lower/prepare/prepare.h"

enum { SMALL_BYTES = 16 << 10, SMALL_SHARE = 16 };

// What is too large is computed in each run, and at setup only for a smaller value that needs it.
typedef enum { VARIES, IS_FORMULA, IS_CONSTANT, IS_TOO_LARGE } constancy;

static double bytes_of(const sp_graph *g, const sp_def *def) {
  return sp_estimate(sp_domain_count(g, def->shape, ~0U)) * sp_dtypes[def->dtype].bits / 8;
}

static bool is_static_index(const sp_affine *const *index, int64_t rank) {
  for (int axis = 0; axis < rank; axis++) {
    if (index[axis]->offset && !sp_is_constant(index[axis]->offset)) return false;
    for (int loop = 0; loop < SP_MAX_LOOPS; loop++) {
      if (index[axis]->steps[loop] && !sp_is_constant(index[axis]->steps[loop])) return false;
    }
  }
  return true;
}

// `frees` gets the bytes of the weights that only this def reads.
static constancy classify(const sp_graph *g, const sp_def *def, const constancy *known,
                          double *frees) {
  if (def->kind == SP_DEF_CONSTANT) return IS_CONSTANT;
  if (def->kind == SP_DEF_NUMBER || def->kind == SP_DEF_IOTA) return IS_FORMULA;
  if (def->kind < SP_DEF_MAP || def->kind > SP_DEF_SORT || !sp_is_static(def->shape) ||
      (def->start && !sp_is_constant(def->start)))
    return VARIES;
  constancy result = IS_FORMULA;
  double freed = 0, read = 0;
  for (int i = 0; i < def->operands.count; i++) {
    const sp_view x = def->operands.items[i];
    if (known[x.def->id] == VARIES || !sp_is_static(x.domain) ||
        !is_static_index(x.index, x.def->shape->rank) ||
        (def->pieces.count && !is_static_index(def->pieces.items[i].index, def->shape->rank)))
      return VARIES;
    if (known[x.def->id] == IS_FORMULA) continue;
    result = IS_CONSTANT;
    const double alone = known[x.def->id] == IS_CONSTANT ? bytes_of(g, x.def) : frees[x.def->id];
    freed += x.def->uses == 1 ? alone : 0;
    read += bytes_of(g, x.def);
  }
  frees[def->id] = freed;
  const bool is_small = bytes_of(g, def) <= freed + read / SMALL_SHARE + SMALL_BYTES;
  return result == IS_FORMULA || is_small ? result : IS_TOO_LARGE;
}

typedef struct {
  sp_graph *g, *setup;
  constancy *constancies;
  sp_def **stand_ins, **copies;
  bool *is_read;  // By a run.
} hoister;

static bool is_hoisted(const hoister *h, const sp_def *def) {
  return h->constancies[def->id] == IS_CONSTANT && def->kind != SP_DEF_CONSTANT;
}

static void read_hoisted(hoister *h, sp_view *view) {
  sp_graph *g = h->g;
  sp_def *def = view->def;
  h->is_read[def->id] = true;
  if (!is_hoisted(h, def)) return;
  if (!h->stand_ins[def->id]) {
    const sp_domain flat = {1, {sp_domain_count(g, def->shape, ~0U)}};
    sp_def constant = {SP_DEF_CONSTANT, def->dtype, sp_make_domain(g, &flat), .value = def->value,
                       .constant = {.setup_result = h->setup->results.count}};
    h->stand_ins[def->id] = sp_add_def(g, constant);
    SP_PUSH(g->arena, &h->setup->results, sp_whole(g, h->copies[def->id]));
    SP_PUSH(g->arena, &h->setup->result_stages, 0);
  }
  const sp_affine *position = sp_row_major(g, def->shape);
  *view = sp_reindex(g, (sp_view){h->stand_ins[def->id], def->shape, &position}, view->domain,
                     view->index);
}

// The setup graph gets copies, since some of what it computes is computed here too.
static void copy_into_setup(const hoister *h, const sp_defs *defs) {
  sp_graph *setup = h->setup;
  sp_def **copies = h->copies;
  for (int i = 0; i < defs->count; i++) {
    if (h->constancies[i] == VARIES) continue;
    sp_def copy = *defs->items[i];
    copy.operands.items = SP_COPY(setup->arena, copy.operands.items, copy.operands.count);
    copy.operands.capacity = copy.operands.count;
    copy.pieces.items = SP_COPY(setup->arena, copy.pieces.items, copy.pieces.count);
    copy.pieces.capacity = copy.pieces.count;
    for (int j = 0; j < copy.operands.count; j++)
      copy.operands.items[j].def = copies[copy.operands.items[j].def->id];
    setup->source = copy.source;
    copies[i] = sp_add_def(setup, copy);
  }
}

void sp_hoist_constants(sp_graph *g, sp_graph *setup) {
  const sp_defs old = g->defs;
  *setup = (sp_graph){
      .arena = g->arena, .f = g->f, .stage_count = 1, .is_setup = true, .interned = g->interned};
  hoister h = {g,
               setup,
               SP_NEW(g->arena, constancy, old.count),
               SP_NEW(g->arena, sp_def *, old.count),
               SP_NEW(g->arena, sp_def *, old.count),
               SP_NEW(g->arena, bool, old.count)};
  double *frees = SP_NEW(g->arena, double, old.count);
  for (int i = 0; i < old.count; i++)
    h.constancies[i] = classify(g, old.items[i], h.constancies, frees);
  copy_into_setup(&h, &old);
  g->defs = (sp_defs){0};
  g->stage = 0;
  g->source = NULL;
  for (int i = 0; i < g->results.count; i++) read_hoisted(&h, &g->results.items[i]);
  for (int i = old.count - 1; i >= 0; i--) {
    const bool runs =
        h.constancies[i] == VARIES || (h.constancies[i] == IS_TOO_LARGE && h.is_read[i]);
    for (int j = 0; runs && j < old.items[i]->operands.count; j++)
      read_hoisted(&h, &old.items[i]->operands.items[j]);
  }
  sp_sweep_defs(setup);
  for (int i = 0; i < old.count; i++) SP_PUSH(g->arena, &g->defs, old.items[i]);
  sp_sweep_defs(g);
}
