// A composite such as `lstm` expands to a loop, and its gradient to the same loop with more
// outputs. Two such loops are one that gives the outputs of both.
#include "prim/passes/passes.h"
#include "prim/rules/control.h"

static void merge_loops(sp_replay *r);

// The loops that differ only in their bodies, by the first of them.
static sp_table find_twins(sp_arena *arena, const sp_function *f) {
  sp_table by_arguments = {0}, by_first = {0};
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    const sp_loop *loop = node->loop;
    if (!loop) continue;
    const intptr_t kind[] = {loop->carries, loop->scanned, loop->is_reversed,
                             loop->is_while ? 0 : (intptr_t)loop->trips};
    sp_text key = {arena};
    sp_write_bytes(&key, kind, sizeof kind);
    for (int j = 0; j < node->operands.count; j++)
      sp_write_bytes(&key, &node->operands.items[j]->id, sizeof(int));
    sp_nodes *twins = sp_map_get(&by_arguments, key.bytes, key.length);
    if (!twins)
      sp_map_set(arena, &by_arguments, key.bytes, key.length, twins = SP_NEW(arena, sp_nodes, 1));
    SP_PUSH(arena, twins, node);
    if (twins->count == 2) sp_map_set_for(arena, &by_first, twins->items[0], twins);
  }
  return by_first;
}

// One replay's state.
typedef struct {
  sp_table twins;
  sp_table merged;  // For a later twin, its results.
} merger;

// The twin's results as places among the body's, or NULL if it computes other carries.
static const int *add_twin(sp_function *body, const sp_loop *twin) {
  sp_values results = sp_inline(body, twin->body, body->parameters);
  for (int i = 0; i < twin->carries; i++) {
    if (results.items[i] != body->results.items[i]) return NULL;
  }
  int *places = SP_NEW(&body->owner->arena, int, results.count);
  for (int i = 0; i < results.count; i++) {
    places[i] = i < twin->carries ? i : body->results.count;
    if (i >= twin->carries) sp_add_result(body, results.items[i]);
  }
  return places;
}

// The constructor shares what two bodies have in common, so equal carries are one value.
static bool has_same_carries(sp_function *owner, const sp_loop *first, const sp_loop *twin) {
  sp_replay trial = sp_start_replay(first->body, sp_new_body(owner, first->body->name));
  sp_replay_all(&trial);
  sp_guard guard;
  if (SP_FAILED(owner->context, &guard)) {
    if (owner->context->raised.status != SP_ERROR_INVALID) sp_fail_again(owner->context);
    sp_discard_body(trial.to);
    return false;
  }
  const bool is_same = add_twin(trial.to, twin) != NULL;
  sp_leave(owner->context);
  sp_discard_body(trial.to);
  return is_same;
}

static sp_values merge(sp_replay *r, const sp_node *first) {
  merger *m = r->data;
  const sp_nodes *twins = sp_map_get_for(&m->twins, first);
  sp_loop loop = *first->loop;
  sp_replay inner = sp_start_replay(loop.body, sp_new_body(r->to, loop.body->name));
  sp_replay_all(&inner);
  const int **places = SP_NEW(r->arena, const int *, twins->count);
  for (int i = 1; i < twins->count; i++) {
    if (has_same_carries(r->to, first->loop, twins->items[i]->loop))
      places[i] = add_twin(inner.to, twins->items[i]->loop);
  }
  sp_replay again = sp_start_replay(inner.to, sp_new_body(r->to, loop.body->name));
  merge_loops(&again);
  loop.body = again.to;
  loop.trips = loop.is_while ? NULL : sp_replay_dim(r, loop.trips);
  sp_values operands = {0};
  for (int i = 0; i < first->operands.count; i++)
    SP_PUSH(r->arena, &operands, r->values[first->operands.items[i]->id]);
  sp_values all = sp_apply_loop(r->to, &loop, operands);
  sp_discard_body(again.to);
  sp_discard_body(inner.to);
  for (int i = 1; i < twins->count; i++) {
    if (!places[i]) continue;
    sp_values *results = SP_NEW(r->arena, sp_values, 1);
    for (int j = 0; j < twins->items[i]->results.count; j++)
      SP_PUSH(r->arena, results, all.items[places[i][j]]);
    sp_map_set_for(r->arena, &m->merged, twins->items[i], results);
  }
  all.count = first->results.count;
  return all;
}

static sp_values take_merged(sp_replay *r, const sp_node *twin) {
  return *(const sp_values *)sp_map_get_for(&((merger *)r->data)->merged, twin);
}

static void merge_loops(sp_replay *r) {
  merger m = {find_twins(r->arena, r->from)};
  r->data = &m;
  r->body_pass = merge_loops;
  sp_replay_parameters(r);
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    if (sp_map_get_for(&m.twins, node)) {
      sp_replay_node_as(r, node, merge);
    } else if (sp_map_get_for(&m.merged, node)) {
      sp_replay_node_as(r, node, take_merged);
    } else {
      sp_replay_node(r, node);
    }
  }
  sp_replay_results(r);
  r->data = NULL;
}

typedef struct {
  const sp_function *f;
  bool has_twins;
} search;

static void look_for_twins(sp_arena *arena, void *data) {
  search *s = data;
  sp_nodes nodes = sp_nodes_with_bodies(arena, s->f);
  s->has_twins = find_twins(arena, s->f).count > 0;
  for (int i = 0; i < nodes.count && !s->has_twins; i++) {
    sp_bodies bodies = sp_bodies_of(nodes.items[i]);
    for (int j = 0; j < bodies.count; j++)
      s->has_twins |= find_twins(arena, bodies.items[j]).count > 0;
  }
}

sp_function *sp_merge_twin_loops(sp_function *f) {
  if (!f->body_count) return f;
  sp_context *context = f->context;
  search s = {f};
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    sp_function_free(f);
    sp_fail_again(context);
  }
  sp_with_arena(context, look_for_twins, &s);
  sp_leave(context);
  return s.has_twins ? sp_run_pass_and_free(f, merge_loops, NULL) : f;
}
