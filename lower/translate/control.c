// Branches and loops: which operands their bodies need in memory, and which become constants there.
#include "lower/graph/control.h"
#include "lower/translate/translate.h"
#include "prim/rules/scope.h"

enum { SMALL_BYTES = 16 << 10, LONGEST_CHAIN = 64 };

// ---- Operands that follow from weights and constants alone

typedef struct {
  bool is_constant;
  bool has_grown;  // It is much larger than what it is made from, and so will not be hoisted.
  double bytes;    // In memory, if it were stored as late as possible.
} constancy;

static void note_static(sp_dim dim, void *is_static) { *(bool *)is_static &= sp_is_constant(dim); }

static bool is_plain_and_static(const sp_node *node) {
  const sp_primitive_kind kind = sp_primitives[node->op->primitive].kind;
  bool is_plain = node->blob || kind == SP_KIND_SOURCE || kind == SP_KIND_ELEMENTWISE ||
                  kind == SP_KIND_VIEW || kind == SP_KIND_ASSEMBLY;
  for (int i = 0; i < node->op->params.count; i++)
    sp_for_each_dim(&node->args[i], note_static, &is_plain);
  for (int axis = 0; axis < node->results.items[0]->rank; axis++)
    note_static(node->results.items[0]->dims[axis], &is_plain);
  return is_plain;
}

static constancy classify(sp_arena *arena, sp_table *known, sp_value x, int depth) {
  const constancy *found = sp_map_get_for(known, x);
  if (found) return *found;
  if (!x->node || depth == LONGEST_CHAIN || !is_plain_and_static(x->node)) return (constancy){0};
  constancy c = {true};
  for (int i = 0; i < x->node->operands.count && c.is_constant; i++) {
    const constancy operand = classify(arena, known, x->node->operands.items[i], depth + 1);
    c = (constancy){operand.is_constant, c.has_grown || operand.has_grown, c.bytes + operand.bytes};
  }
  if (c.is_constant && sp_primitives[x->node->op->primitive].kind != SP_KIND_VIEW) {
    const double bytes = sp_estimate(sp_numel(x)) * sp_dtypes[x->dtype].bits / 8;
    c.has_grown |= x->node->operands.count && bytes > c.bytes + SMALL_BYTES;
    c.bytes = bytes;
  }
  sp_map_set_for(arena, known, x, SP_COPY(arena, &c, 1));
  return c;
}

// Whether every use of the parameter is a product, which can read narrow weights as they are.
static bool is_only_multiplied(sp_arena *arena, const sp_function *body, sp_value parameter) {
  bool *is_view = SP_NEW(arena, bool, body->value_count);
  is_view[parameter->id] = true;
  const sp_nodes nodes = sp_live_nodes(body);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    for (int j = 0; j < node->operands.count; j++) {
      if (!is_view[node->operands.items[j]->id] || node->op->primitive == SP_OP_MATMUL) continue;
      if (sp_primitives[node->op->primitive].kind != SP_KIND_VIEW) return false;
      is_view[node->results.items[0]->id] = true;
    }
  }
  return true;
}

// A loop must not repeat in each trip what was done once before it.
static bool *find_constant_operands(sp_arena *arena, const sp_node *node) {
  const sp_loop *loop = node->loop;
  const sp_value *operands = sp_body_operands(node);
  const int count = node->operands.count - !loop;
  bool *is_constant = SP_NEW(arena, bool, count);
  sp_table known = {0};
  for (int i = loop ? loop->carries + loop->scanned : 0; i < count; i++) {
    const constancy c = classify(arena, &known, operands[i], 0);
    is_constant[i] =
        c.is_constant && (!loop || !c.has_grown ||
                          is_only_multiplied(arena, loop->body, loop->body->parameters.items[i]));
  }
  return is_constant;
}

static sp_value compute_again(sp_replay *r, sp_value x) {
  if (r->values[x->id]) return r->values[x->id];
  for (int i = 0; i < x->node->operands.count; i++) compute_again(r, x->node->operands.items[i]);
  sp_replay_node(r, x->node);
  return r->values[x->id];
}

// A body that kept its own types may not fit the operand, which its input checks must then find.
static sp_function *copy_body(const sp_node *node, const sp_function *body,
                              const bool *is_constant) {
  sp_function *copy = sp_new_body(node->function, body->name);
  copy->inlines_shapes = true;
  sp_replay r = sp_start_replay(body, copy), outside = sp_start_replay(node->function, copy);
  sp_replay_parameters(&r);
  for (int i = 0; i < body->parameters.count && body->is_fitted; i++) {
    if (is_constant[i])
      r.values[body->parameters.items[i]->id] =
          compute_again(&outside, node->operands.items[i + !node->loop]);
  }
  sp_replay_facts_first(&r, true);
  sp_replay_body(&r);
  sp_replay_results(&r);
  return copy;
}

// ---- The call

static void mark_read_values(const sp_function *f, bool *is_read) {
  const sp_nodes nodes = sp_live_nodes(f);
  for (int i = 0; i < f->results.count; i++) is_read[f->results.items[i]->id] = true;
  for (int i = 0; i < nodes.count; i++) {
    for (int j = 0; j < nodes.items[i]->operands.count; j++)
      is_read[nodes.items[i]->operands.items[j]->id] = true;
  }
}

static void add_operands(sp_translator *t, sp_control *c, sp_def *call) {
  sp_arena *arena = t->g->arena;
  const sp_node *node = c->node;
  const int count = node->operands.count - !node->loop;
  bool *is_needed = SP_NEW(arena, bool, count);
  for (int i = 0; i < c->count; i++) {
    const sp_function *f = c->bodies[i].f;
    bool *is_read = SP_NEW(arena, bool, f->value_count);
    mark_read_values(f, is_read);
    for (int j = 0; j < count; j++) is_needed[j] |= is_read[f->parameters.items[j]->id];
  }
  c->operands = SP_NEW(arena, int, count);
  for (int i = 0; i < count; i++) {
    is_needed[i] |= node->loop && i < node->loop->carries;
    c->operands[i] = is_needed[i] ? call->operands.count : -1;
    if (is_needed[i])
      sp_add_operand(t->g, call, sp_stored_operand(t, node->operands.items[i + !node->loop]));
  }
  if (!node->loop && !c->condition)
    sp_add_operand(t->g, call, sp_stored_operand(t, node->operands.items[0]));
}

static bool has_new_symbol(const sp_node *node, sp_dim dim) {
  for (int i = 0; i < dim->count && dim->from_data; i++) {
    if (has_new_symbol(node, sp_operand(dim, i))) return true;
  }
  return sp_is_new_symbol(node, dim);
}

static bool is_open(const sp_node *node) {
  for (int i = 0; i < node->results.count; i++) {
    if (node->loop && i < node->loop->carries && node->loop->varying[i]) return true;
    for (int axis = 0; axis < node->results.items[i]->rank; axis++) {
      if (has_new_symbol(node, node->results.items[i]->dims[axis])) return true;
    }
  }
  return false;
}

// A carry that a trip leaves as it is, or scatters into, need not be copied whole.
static void find_updates(sp_arena *arena, sp_lowered_body *body, int carries) {
  for (int i = 0; i < carries; i++) {
    sp_value next = body->f->results.items[i];
    while (sp_primitive_of(next->node) == SP_OP_PUT_ALONG_AXIS ||
           sp_primitive_of(next->node) == SP_OP_RESHAPE)
      next = next->node->operands.items[0];
    if (next == body->f->parameters.items[i])
      SP_PUSH(arena, &body->updates, (sp_donation){.input = i, .result = i});
  }
}

void sp_translate_control(sp_translator *t, const sp_node *node) {
  sp_graph *g = t->g;
  const sp_bodies bodies = sp_bodies_of(node);
  sp_control *c = SP_NEW(g->arena, sp_control, 1);
  *c = (sp_control){node, bodies.count, .is_open = is_open(node),
                    .condition = node->loop ? NULL : sp_condition_of(node->operands.items[0]),
                    .addresses = SP_NEW(g->arena, int, node->results.count)};
  // A size that nothing else needs is never read into a slot.
  if (c->condition && c->condition->from_data) c->condition = NULL;
  const bool *is_constant = find_constant_operands(g->arena, node);
  for (int i = 0; i < bodies.count; i++)
    c->bodies[i].f = copy_body(node, bodies.items[i], is_constant);
  if (node->loop && !c->is_open) find_updates(g->arena, c->bodies, node->loop->carries);
  sp_def call = {SP_DEF_CALL, .control = c};
  add_operands(t, c, &call);
  SP_PUSH(g->arena, &g->controls, c);
  if (!c->is_open) {
    sp_add_call(t, node, call);
    return;
  }
  sp_add_def(g, call);
  g->stage++;
  for (int i = 0; i < node->results.count; i++) {
    sp_value result = node->results.items[i];
    t->values[result->id] =
        sp_in_memory(g, (sp_def){SP_DEF_INPUT, .index = i, .control = c}, result);
  }
}
