// Choosing what a forward function saves: the cheapest set of values from which the backward one
// can recompute all that it needs. That is a least cut between what cannot be recomputed and those
// needs.
#include <math.h>

#include "prim/passes/min_cut.h"
#include "prim/passes/passes.h"

typedef struct {
  sp_arena *arena;
  const sp_function *f;
  sp_nodes nodes;
  bool *is_late;    // By value id: it depends on a result's gradient.
  bool *is_needed;  // By value id: a gradient depends on it, with no saved value between them.
} splitter;

static void find_late_values(splitter *s) {
  for (int i = s->f->primal_parameters; i < s->f->parameters.count; i++)
    s->is_late[s->f->parameters.items[i]->id] = true;
  for (int i = 0; i < s->f->nodes.count; i++) {
    const sp_node *node = s->f->nodes.items[i];
    if (sp_makes_values(node) && sp_marks_any(s->is_late, node->operands))
      sp_mark_all(s->is_late, node->results);
  }
}

static sp_values gradients_of(const sp_function *f) {
  return (sp_values){f->results.items + f->primal_results, f->results.count - f->primal_results};
}

// Each value and each node is a vertex. A value is saved if the edge that leads to it is cut.
static int vertex_of(sp_value value) { return SP_CUT_FIRST_VERTEX + value->id; }
static int vertex_of_node(const splitter *s, int index) {
  return SP_CUT_FIRST_VERTEX + s->f->value_count + index;
}

static void add_needs(const splitter *s, sp_cut_graph *graph, sp_values values) {
  for (int i = 0; i < values.count; i++) {
    if (!s->is_late[values.items[i]->id])
      sp_add_cut_edge(graph, vertex_of(values.items[i]), SP_CUT_SINK, INFINITY);
  }
}

// Breaks ties between values of one size. A parameter or a result is there for the host anyway, and
// a transpose, or what forward has no use for, is extra work. Otherwise the later value is saved,
// so that a chain of residual sums is not recomputed from its start.
static double surcharge(sp_value value, bool is_result, bool is_primal) {
  if (is_result) return 1;
  return is_primal && sp_primitive_of(value->node) != SP_OP_TRANSPOSE ? 1.0625 : 1.125;
}

static bool *cut(const splitter *s) {
  const sp_function *f = s->f;
  const sp_saving_cost *costs = sp_find_saving_costs(s->arena, f, s->is_late);
  const bool *is_primal = sp_find_ancestors(s->arena, f, f->primal_results);
  bool *is_result = SP_NEW(s->arena, bool, f->value_count);
  sp_mark_all(is_result, (sp_values){f->results.items, f->primal_results});
  sp_cut_graph graph = sp_new_cut_graph(s->arena, vertex_of_node(s, s->nodes.count));
  for (int i = 0; i < f->primal_parameters; i++) {
    sp_value value = f->parameters.items[i];
    sp_add_cut_edge(&graph, SP_CUT_SOURCE, vertex_of(value), costs[value->id].bytes);
  }
  add_needs(s, &graph, gradients_of(f));
  for (int i = 0; i < s->nodes.count; i++) {
    const sp_node *node = s->nodes.items[i];
    if (!node->results.count) continue;
    int id = node->results.items[0]->id, vertex = vertex_of_node(s, i);
    if (s->is_late[id]) {
      if (sp_marks_any(s->is_needed, node->results)) add_needs(s, &graph, node->operands);
      continue;
    }
    // What only the gradients use is computed once, in whichever half.
    bool stays =
        !costs[id].may_recompute && (is_primal[id] || node->end_symbol > node->first_symbol);
    if (stays) sp_add_cut_edge(&graph, SP_CUT_SOURCE, vertex, INFINITY);
    for (int j = 0; j < node->operands.count; j++)
      sp_add_cut_edge(&graph, vertex_of(node->operands.items[j]), vertex, INFINITY);
    for (int j = 0; j < node->results.count; j++) {
      sp_value value = node->results.items[j];
      double factor = surcharge(value, is_result[value->id], is_primal[value->id]);
      sp_add_cut_edge(&graph, vertex, vertex_of(value), costs[value->id].bytes * factor);
    }
  }
  return sp_min_cut(&graph);
}

// Marks what the gradients need, going back through the nodes on the sink's side, or through all of
// them for NULL. Gives each of those nodes the index of the first late one that needs it, or -1.
static int *find_needs(splitter *s, const bool *is_sink_side) {
  int *turns = SP_NEW(s->arena, int, s->nodes.count);
  int *first_use = SP_NEW(s->arena, int, s->f->value_count);
  for (int i = 0; i < s->f->value_count; i++) first_use[i] = s->nodes.count;
  s->is_needed = SP_NEW(s->arena, bool, s->f->value_count);
  sp_mark_all(s->is_needed, gradients_of(s->f));
  for (int i = s->nodes.count - 1; i >= 0; i--) {
    const sp_node *node = s->nodes.items[i];
    turns[i] = -1;
    if (!sp_marks_any(s->is_needed, node->results)) continue;
    bool is_late = s->is_late[node->results.items[0]->id];
    if (!is_late && is_sink_side && !is_sink_side[vertex_of_node(s, i)]) continue;
    turns[i] = is_late ? i : s->nodes.count;
    for (int j = 0; j < node->results.count; j++)
      turns[i] = (int)sp_least(turns[i], first_use[node->results.items[j]->id]);
    sp_mark_all(s->is_needed, node->operands);
    for (int j = 0; j < node->operands.count; j++) {
      int *use = &first_use[node->operands.items[j]->id];
      *use = (int)sp_least(*use, turns[i]);
    }
  }
  return turns;
}

// A value is recomputed just before its first use, so that it holds no memory until then.
static sp_nodes in_turns(const splitter *s, const int *turns) {
  sp_nodes *by_turn = SP_NEW(s->arena, sp_nodes, s->nodes.count + 1), order = {0};
  for (int i = 0; i < s->nodes.count; i++) {
    if (turns[i] >= 0) SP_PUSH(s->arena, &by_turn[turns[i]], s->nodes.items[i]);
  }
  for (int turn = 0; turn <= s->nodes.count; turn++) {
    for (int i = 0; i < by_turn[turn].count; i++) SP_PUSH(s->arena, &order, by_turn[turn].items[i]);
  }
  return order;
}

sp_saving sp_choose_saving(sp_arena *arena, const sp_function *f) {
  splitter s = {arena, f, sp_live_nodes(f), SP_NEW(arena, bool, f->value_count)};
  find_late_values(&s);
  find_needs(&s, NULL);
  const int *turns = find_needs(&s, cut(&s));
  sp_saving saving = {.backward = in_turns(&s, turns)};
  for (int i = 0; i < f->primal_parameters; i++) {
    if (s.is_needed[f->parameters.items[i]->id])
      SP_PUSH(arena, &saving.saved, f->parameters.items[i]);
  }
  for (int i = 0; i < s.nodes.count; i++) {
    sp_values results = s.nodes.items[i]->results;
    for (int j = 0; turns[i] < 0 && j < results.count; j++) {
      if (s.is_needed[results.items[j]->id]) SP_PUSH(arena, &saving.saved, results.items[j]);
    }
  }
  return saving;
}
