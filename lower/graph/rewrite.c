// The driver of passes over the index graph, and its verifier.
#include "lower/graph/graph.h"

static void follow_replacement(const sp_graph *g, sp_view *view) {
  if (view->def && view->def->replacement.def)
    *view = sp_reindex(g, view->def->replacement, view->domain, view->index);
}

void sp_rewrite(sp_graph *g, sp_rewrite_rule *rule, void *data) {
  const sp_defs old = g->defs;
  g->defs = (sp_defs){0};
  for (int i = 0; i < old.count; i++) {
    sp_def *def = old.items[i];
    for (int j = 0; j < def->operands.count; j++) follow_replacement(g, &def->operands.items[j]);
    g->source = def->source;
    g->stage = def->stage;
    sp_view replacement = rule(g, def, data);
    def->replacement = replacement;
    def->id = g->defs.count;
    SP_PUSH(g->arena, &g->defs, def);
    if (!replacement.def || replacement.def == def) continue;
    // What takes a def's place takes its users too, which later rules may ask about.
    replacement.def->uses += def->uses - (replacement.def->uses > 0);
    if (!replacement.def->value) replacement.def->value = def->value;
  }
  for (int i = 0; i < g->results.count; i++) follow_replacement(g, &g->results.items[i]);
  for (int i = 0; i < old.count; i++) old.items[i]->replacement = (sp_view){0};
  sp_sweep_defs(g);
}

// A call writes all of its outputs, whether or not they are read.
static bool has_effect(const sp_def *def) { return def->kind >= SP_DEF_OUTPUT; }

void sp_sweep_defs(sp_graph *g) {
  for (int i = 0; i < g->defs.count; i++) g->defs.items[i]->uses = 0;
  for (int i = 0; i < g->results.count; i++) g->results.items[i].def->uses++;
  for (int i = g->defs.count - 1; i >= 0; i--) {
    const sp_def *def = g->defs.items[i];
    if (!def->uses && !has_effect(def)) continue;
    for (int j = 0; j < def->operands.count; j++) def->operands.items[j].def->uses++;
    if (def->chain && def->chain->visible_from.def) {
      def->chain->visible_from.def->uses++;
      def->chain->visible_to.def->uses++;
    }
  }
  int kept = 0;
  for (int i = 0; i < g->defs.count; i++) {
    sp_def *def = g->defs.items[i];
    if (def->uses || has_effect(def)) g->defs.items[def->id = kept++] = def;
  }
  g->defs.count = kept;
}

static void require(const sp_graph *g, const sp_def *def, bool holds, const char *what) {
  if (holds) return;
  sp_fail(g->f->context, SP_ERROR_UNSUPPORTED, "def %d %s; this is a fault in symprim", def->id,
          what);
}

static void verify_operand(const sp_graph *g, const sp_def *def, sp_view operand) {
  int id = operand.def->id;
  require(g, def, id < def->id && g->defs.items[id] == operand.def,
          "reads a def that is not before it");
  require(g, def, !(sp_loops_used(operand) & ~sp_long_loops(operand.domain)),
          "steps along no loop");
  require(g, def, !operand.def->is_in_tile || operand.def->chain == def->chain,
          "reads another's tile");
  if (def->kind == SP_DEF_MAP) require(g, def, operand.domain == def->shape, "has a wrong operand");
  if (def->kind != SP_DEF_REDUCE && def->kind != SP_DEF_CONTRACT) return;
  require(g, def, operand.domain == def->operands.items[0].domain, "has unequal operands");
  require(g, def, operand.domain->rank == def->shape->rank + __builtin_popcount(def->reduced),
          "reduces the wrong loops");
}

void sp_verify_graph(const sp_graph *g) {
  for (int i = 0; i < g->defs.count; i++) {
    const sp_def *def = g->defs.items[i];
    require(g, def, def->id == i, "is out of place");
    require(g, def, i == 0 || g->defs.items[i - 1]->stage <= def->stage, "is out of its stage");
    require(g, def, !def->pieces.count || def->pieces.count == def->operands.count,
            "lacks a piece");
    for (int j = 0; j < def->operands.count; j++) verify_operand(g, def, def->operands.items[j]);
  }
}
