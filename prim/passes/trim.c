// Liveness through bodies. A statement lives or dies whole, so a loop of which one result is used
// would compute all the rest, and keep alive all that they need.
#include "prim/passes/passes.h"
#include "prim/rules/control.h"

// ---- What is needed. It only grows, and the walk is repeated until it has stopped.

typedef struct {
  bool *is_used;       // By value.
  sp_table mentioned;  // Dims, and so symbols.
  sp_table live;       // Statements.
} needs;

typedef struct {
  sp_arena *arena;
  sp_table by_function;
  bool has_grown;
} analysis;

static needs *needs_of(analysis *a, const sp_function *f) {
  needs *n = sp_map_get_for(&a->by_function, f);
  if (n) return n;
  n = SP_COPY(a->arena, &(needs){SP_NEW(a->arena, bool, f->value_count)}, 1);
  sp_map_set_for(a->arena, &a->by_function, f, n);
  return n;
}

typedef struct {
  analysis *a;
  needs *n;
} marker;

static void mention(sp_dim dim, void *data) {
  const marker *m = data;
  if (sp_is_constant(dim) || sp_map_get_for(&m->n->mentioned, dim)) return;
  sp_map_set_for(m->a->arena, &m->n->mentioned, dim, dim);
  m->a->has_grown = true;
  for (int i = 0; i < dim->count; i++) mention(sp_operand(dim, i), data);
}

static void use(analysis *a, sp_value value) {
  marker m = {a, needs_of(a, value->function)};
  if (m.n->is_used[value->id]) return;
  m.n->is_used[value->id] = a->has_grown = true;
  for (int axis = 0; axis < value->rank; axis++) mention(value->dims[axis], &m);
}

static bool is_used(analysis *a, sp_value value) {
  return needs_of(a, value->function)->is_used[value->id];
}

static bool has_symbol(sp_value value, sp_dim symbol) {
  for (int axis = 0; axis < value->rank; axis++) {
    if (sp_mentions(value->dims[axis], symbol)) return true;
  }
  return false;
}

// A new symbol that is mentioned gets its value from a result that has it.
static void use_holder(analysis *a, const sp_node *node, sp_dim symbol) {
  sp_value holder = NULL;
  for (int i = node->results.count - 1; i >= 0; i--) {
    if (!has_symbol(node->results.items[i], symbol)) continue;
    holder = node->results.items[i];
    if (is_used(a, holder)) return;
  }
  if (holder) use(a, holder);
}

static bool is_needed(analysis *a, const sp_node *node) {
  const needs *n = needs_of(a, node->function);
  bool needed = node->has_effect && !sp_is_handed_fact(node);
  for (int i = node->first_symbol; i < node->end_symbol; i++) {
    sp_dim symbol = node->function->shapes.symbols.items[i];
    if (!sp_map_get_for(&n->mentioned, symbol)) continue;
    use_holder(a, node, symbol);
    needed = true;
  }
  for (int i = 0; i < node->results.count; i++) needed |= is_used(a, node->results.items[i]);
  return needed;
}

static bool is_plain_dim_of(sp_value value, sp_dim symbol) {
  for (int axis = 0; axis < value->rank; axis++) {
    if (value->dims[axis] == symbol) return true;
  }
  return false;
}

// A body solves its symbols from its parameters, so one that is not read may be needed for that.
static void use_parameters_for_symbols(analysis *a, const sp_function *body) {
  const sp_values parameters = body->parameters;
  for (int i = 0; i < body->shapes.symbols.count; i++) {
    sp_dim symbol = body->shapes.symbols.items[i];
    if (symbol->from_data || !sp_map_get_for(&needs_of(a, body)->mentioned, symbol)) continue;
    sp_value holder = NULL;
    for (int j = 0; j < parameters.count && !(holder && is_used(a, holder)); j++) {
      if (is_plain_dim_of(parameters.items[j], symbol)) holder = parameters.items[j];
    }
    for (int j = 0; j < parameters.count; j++) {
      if (holder ? parameters.items[j] == holder : has_symbol(parameters.items[j], symbol))
        use(a, parameters.items[j]);
    }
  }
}

static void walk(analysis *a, const sp_function *f, bool keeps_symbols);

static void walk_bodies(analysis *a, const sp_node *node, bool keeps_symbols) {
  const sp_bodies bodies = sp_bodies_of(node);
  const sp_value *operands = sp_body_operands(node);
  const int carries = node->loop ? node->loop->carries : 0;
  if (!node->loop) use(a, node->operands.items[0]);
  if (node->loop && node->loop->is_while) use(a, node->results.items[0]);
  if (node->loop && !node->loop->is_while)
    mention(node->loop->trips, &(marker){a, needs_of(a, node->function)});
  for (const sp_function *const *body = bodies.items; body < bodies.items + bodies.count; body++) {
    const sp_values parameters = (*body)->parameters;
    for (int i = 0; i < node->results.count; i++) {
      if (!is_used(a, node->results.items[i])) continue;
      use(a, (*body)->results.items[i]);
      if (i < carries) use(a, parameters.items[i]);
    }
    walk(a, *body, keeps_symbols);
    if (keeps_symbols) use_parameters_for_symbols(a, *body);
    for (int i = 0; i < parameters.count; i++) {
      if (!is_used(a, parameters.items[i])) continue;
      use(a, operands[i]);
      if (i < carries) use(a, node->results.items[i]);
      for (int j = 0; j < bodies.count; j++) use(a, bodies.items[j]->parameters.items[i]);
    }
  }
}

static void walk(analysis *a, const sp_function *f, bool keeps_symbols) {
  marker m = {a, needs_of(a, f)};
  sp_nodes nodes = sp_live_nodes(f);
  for (int i = nodes.count - 1; i >= 0; i--) {
    const sp_node *node = nodes.items[i];
    if (!is_needed(a, node)) continue;
    sp_map_set_for(a->arena, &m.n->live, node, node);
    if (sp_takes_bodies(node->op)) {
      walk_bodies(a, node, keeps_symbols);
      continue;
    }
    for (int j = 0; j < node->operands.count; j++) use(a, node->operands.items[j]);
    for (int j = 0; j < node->results.count; j++) use(a, node->results.items[j]);
    for (int j = 0; j < node->op->params.count; j++) sp_for_each_dim(&node->args[j], mention, &m);
  }
}

// Values go first, since a parameter that is read anyway may serve for a symbol too.
static void analyze(analysis *a, const sp_function *f) {
  for (int i = 0; i < f->results.count; i++) use(a, f->results.items[i]);
  for (int keeps_symbols = 0; keeps_symbols < 2; keeps_symbols++) {
    do {
      a->has_grown = false;
      walk(a, f, keeps_symbols);
    } while (a->has_grown);
  }
}

// ---- The replay

static sp_values trim_node(sp_replay *r, const sp_node *node);

static void replay_needed(sp_replay *r) {
  const needs *n = needs_of(r->data, r->from);
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    if (sp_is_handed_fact(node) ? !sp_can_translate(&r->dims, node->args[0].as.dim)
                                : !sp_map_get_for(&n->live, node))
      continue;
    if (sp_takes_bodies(node->op)) {
      sp_replay_node_as(r, node, trim_node);
    } else {
      sp_replay_node(r, node);
    }
  }
}

static sp_replay trimmed_body(sp_replay *outer, const sp_function *body) {
  sp_replay r = sp_start_replay(body, sp_new_body(outer->to, body->name));
  r.data = outer->data;
  r.keeps_carriers = false;
  sp_values kept = {0};
  for (int i = 0; i < body->parameters.count; i++) {
    if (is_used(r.data, body->parameters.items[i]))
      SP_PUSH(r.arena, &kept, body->parameters.items[i]);
  }
  sp_replay_these_parameters(&r, kept.items, kept.count);
  replay_needed(&r);
  return r;
}

// Where each result of the old node comes from.
typedef struct {
  int result;       // Of the new node, or -1.
  sp_value itself;  // A scanned operand, which stacking its rows would only copy.
} source;

static source find_source(sp_replay *r, const sp_node *node, const sp_replay *inner, int index) {
  const sp_loop *loop = node->loop;
  sp_value value = inner->values[inner->from->results.items[index]->id];
  const sp_values results = inner->to->results;
  if (!loop || index < loop->carries) return (source){results.count};
  for (int i = loop->carries; i < loop->carries + loop->scanned; i++) {
    if (value == inner->values[inner->from->parameters.items[i]->id])
      return (source){-1, r->values[node->operands.items[i]->id]};
  }
  int first_output = 0;
  for (int i = 0; i < loop->carries; i++) first_output += is_used(r->data, node->results.items[i]);
  for (int i = first_output; i < results.count; i++) {
    if (results.items[i] == value) return (source){i};
  }
  return (source){results.count};
}

static sp_values apply_trimmed(sp_replay *r, const sp_node *node, const sp_replay *inner) {
  const sp_value *old = sp_body_operands(node);
  sp_loop loop = {inner->to};
  sp_values operands = {0};
  for (int i = 0; i < inner->from->parameters.count; i++) {
    if (!is_used(r->data, inner->from->parameters.items[i])) continue;
    SP_PUSH(r->arena, &operands, r->values[old[i]->id]);
    if (node->loop && i < node->loop->carries) {
      loop.carries++;
    } else if (node->loop && i < node->loop->carries + node->loop->scanned) {
      loop.scanned++;
    }
  }
  if (!node->loop)
    return sp_apply_cond(r->values[node->operands.items[0]->id], operands, inner[0].to,
                         inner[1].to);
  loop.is_while = node->loop->is_while;
  loop.is_reversed = node->loop->is_reversed;
  if (!loop.is_while) loop.trips = sp_replay_dim(r, node->loop->trips);
  return sp_apply_loop(r->to, &loop, operands);
}

static sp_values trim_node(sp_replay *r, const sp_node *node) {
  const sp_bodies bodies = sp_bodies_of(node);
  sp_replay inner[] = {trimmed_body(r, bodies.items[0]), {0}};
  if (!node->loop) inner[1] = trimmed_body(r, bodies.items[1]);
  source *sources = SP_NEW(r->arena, source, node->results.count);
  for (int i = 0; i < node->results.count; i++) {
    sources[i] =
        is_used(r->data, node->results.items[i]) ? find_source(r, node, inner, i) : (source){-1};
    if (sources[i].result != inner->to->results.count) continue;
    for (sp_replay *body = inner; body < inner + bodies.count; body++)
      // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a loop has one body
      sp_add_result(body->to, body->values[body->from->results.items[i]->id]);
  }
  // A body that is there only for its checks still needs a result.
  for (sp_replay *body = inner; body < inner + bodies.count; body++) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): likewise
    if (!body->to->results.count)
      sp_add_result(body->to, sp_constant(body->to, SP_BOOL, SP_ARG(0)));
  }
  sp_values given = apply_trimmed(r, node, inner), results = {0};
  for (int i = 0; i < bodies.count; i++) sp_discard_body(inner[i].to);
  for (int i = 0; i < node->results.count; i++)
    SP_PUSH(r->arena, &results,
            sources[i].result < 0 ? sources[i].itself : given.items[sources[i].result]);
  return results;
}

static void trim(sp_replay *r) {
  analysis a = {r->arena};
  analyze(&a, r->from);
  r->data = &a;
  sp_replay_parameters(r);
  replay_needed(r);
  sp_replay_results(r);
  r->data = NULL;
}

sp_function *sp_trim_bodies(sp_function *f) {
  return f->body_count ? sp_run_pass_and_free(f, trim, NULL) : f;
}
