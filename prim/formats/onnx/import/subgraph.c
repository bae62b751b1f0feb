#include "prim/formats/onnx/import/subgraph.h"

#include <string.h>

#include "prim/formats/import/seed.h"

const SpOnnx__Graph *sp_onnx_graph(const sp_onnx_node *node, const char *name) {
  const SpOnnx__Attribute *attribute = sp_onnx_attr(node, name, SP_ONNX_GRAPH);
  if (!attribute || !attribute->g) sp_onnx_reject(node, "the attribute '%s' is missing", name);
  return attribute->g;
}

// ---- The names that graphs use and do not define

typedef struct definitions {
  sp_table names;
  const struct definitions *outer;
} definitions;

typedef struct {
  sp_onnx_reader *r;
  sp_onnx_captures *captures;
  sp_table found, searched_functions;
} search;

static void define(search *s, definitions *defined, const char *name) {
  sp_map_set_name(s->r->arena, &defined->names, sp_onnx_string(name), s);
}

static void note_use(search *s, const definitions *defined, const char *name) {
  if (!*sp_onnx_string(name) || sp_map_get_name(&s->found, name)) return;
  for (; defined; defined = defined->outer) {
    if (sp_map_get_name(&defined->names, name)) return;
  }
  sp_map_set_name(s->r->arena, &s->found, name, s);
  SP_PUSH(s->r->arena, &s->captures->names, name);
}

static void note_random_ops(search *s, const SpOnnx__Node *node) {
  const char *op = sp_onnx_string(node->op_type);
  const bool is_random = strncmp(op, "Random", strlen("Random")) == 0 ||
                         sp_same_text(op, "Bernoulli") || sp_same_text(op, "Multinomial") ||
                         (sp_same_text(op, "Dropout") && node->n_input > 2);
  bool has_seed = false;
  for (size_t i = 0; i < node->n_attribute; i++)
    has_seed |= sp_same_text(node->attribute[i]->name, "seed");
  s->captures->draws_numbers |= is_random;
  s->captures->needs_seed |= is_random && !has_seed;
  const SpOnnx__Function *function = sp_onnx_find_function(s->r, node);
  if (!function || sp_map_get_for(&s->searched_functions, function)) return;
  sp_map_set_for(s->r->arena, &s->searched_functions, function, s);
  for (size_t i = 0; i < function->n_node; i++) note_random_ops(s, function->node[i]);
}

static void search_graphs(search *s, const SpOnnx__Node *node, const definitions *outer);

static void search_graph(search *s, const SpOnnx__Graph *graph, const definitions *outer) {
  definitions defined = {.outer = outer};
  for (size_t i = 0; i < graph->n_input; i++) define(s, &defined, graph->input[i]->name);
  for (size_t i = 0; i < graph->n_initializer; i++)
    define(s, &defined, graph->initializer[i]->name);
  for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
    if (graph->sparse_initializer[i]->values)
      define(s, &defined, graph->sparse_initializer[i]->values->name);
  }
  for (size_t i = 0; i < graph->n_node; i++) {
    const SpOnnx__Node *node = graph->node[i];
    note_random_ops(s, node);
    for (size_t j = 0; j < node->n_input; j++) note_use(s, &defined, node->input[j]);
    search_graphs(s, node, &defined);
    for (size_t j = 0; j < node->n_output; j++) define(s, &defined, node->output[j]);
  }
  for (size_t i = 0; i < graph->n_output; i++) note_use(s, &defined, graph->output[i]->name);
}

static void search_graphs(search *s, const SpOnnx__Node *node, const definitions *outer) {
  for (size_t i = 0; i < node->n_attribute; i++) {
    if (node->attribute[i]->g) search_graph(s, node->attribute[i]->g, outer);
  }
}

// ---- Captured tensors

static bool is_weight(sp_value x) { return x->node && x->node->blob; }

// A weight goes in as a weight, so that rules can still read its numbers.
static void capture(sp_onnx_captures *c, sp_value x) {
  sp_arena *arena = c->node->reader->arena;
  if (!x || is_weight(x) || sp_map_get_for(&c->places, x)) return;
  sp_map_set_for(arena, &c->places, x, SP_COPY(arena, &c->tensors.count, 1));
  SP_PUSH(arena, &c->tensors, x);
}

static bool has_plain_dim(const sp_onnx_captures *c, sp_dim dim) {
  for (int i = 0; i < c->tensors.count; i++) {
    for (int axis = 0; axis < c->tensors.items[i]->rank; axis++) {
      if (sp_size(c->tensors.items[i], axis) == dim) return true;
    }
  }
  return false;
}

void sp_onnx_capture_dim(sp_onnx_captures *c, sp_dim dim) {
  sp_function *f = c->node->f;
  dim = sp_simplify(dim);
  if (sp_is_constant(dim) || has_plain_dim(c, dim)) return;
  if (dim->symbol && sp_holds(sp_dim_ge(dim, 0)))
    capture(c, sp_full(f, SP_BOOL, SP_SHAPE(f, sp_size_of(f, 0), dim), SP_ARG(0)));
  for (int i = 0; i < dim->count; i++) sp_onnx_capture_dim(c, sp_operand(dim, i));
}

static void capture_binding(sp_onnx_captures *c, sp_onnx_binding binding) {
  capture(c, binding.value);
  capture(c, binding.is_present);
  for (int i = 0; binding.sequence && i < binding.sequence->count; i++) {
    capture(c, binding.sequence->items[i]->data);
    capture(c, binding.sequence->items[i]->sizes);
  }
}

sp_onnx_captures sp_onnx_find_captures(const sp_onnx_node *node) {
  sp_onnx_reader *r = node->reader;
  sp_onnx_captures c = {node};
  search_graphs(&(search){r, &c}, node->proto, NULL);
  for (int i = 0; i < c.names.count; i++) {
    const sp_onnx_binding *binding = sp_map_get_name(&node->scope->values, c.names.items[i]);
    if (!binding) sp_onnx_reject(node, "'%s' is not defined before it", c.names.items[i]);
    SP_PUSH(r->arena, &c.bindings, *binding);
    capture_binding(&c, *binding);
  }
  if (c.needs_seed) capture(&c, sp_onnx_seed(node));
  if (c.draws_numbers) capture(&c, r->nesting.trip);
  for (int i = 0, count = c.tensors.count; i < count; i++) {
    sp_value x = c.tensors.items[i];
    for (int64_t j = 0; x->contents && j < sp_numel(x)->constant; j++)
      sp_onnx_capture_dim(&c, x->contents[j]);
  }
  return c;
}

sp_onnx_body sp_onnx_open_body(const sp_onnx_captures *c, const char *name, sp_slots own,
                               sp_dim condition) {
  sp_function *f = c->node->f;
  sp_slots slots = {0}, captured = sp_slots_for(c->tensors, 0, 0);
  for (int i = 0; i < own.count; i++) SP_PUSH(&f->arena, &slots, own.items[i]);
  for (int i = 0; i < captured.count; i++) {
    captured.items[i].name = c->tensors.items[i]->name;
    SP_PUSH(&f->arena, &slots, captured.items[i]);
  }
  sp_onnx_body body = {c, sp_open_scope(f, name, slots), own.count};
  sp_hand_facts(&body.scope, condition);
  return body;
}

static sp_value value_inside(sp_onnx_body *body, sp_value x) {
  if (!x) return NULL;
  if (is_weight(x)) return sp_share_weight(body->scope.f, x->node);
  const int *place = sp_map_get_for(&body->captures->places, x);
  return sp_scope_value(&body->scope, body->own + *place);
}

static sp_onnx_binding binding_inside(sp_onnx_body *body, sp_onnx_binding binding) {
  sp_arena *arena = body->captures->node->reader->arena;
  binding.value = value_inside(body, binding.value);
  binding.is_present = value_inside(body, binding.is_present);
  if (!binding.sequence) return binding;
  sp_onnx_sequence *sequence = SP_NEW(arena, sp_onnx_sequence, 1);
  for (int i = 0; i < binding.sequence->count; i++) {
    sp_onnx_run run = *binding.sequence->items[i];
    run.data = value_inside(body, run.data);
    run.sizes = value_inside(body, run.sizes);
    run.step = run.step ? sp_dim_inside(&body->scope, run.step) : NULL;
    run.captured_from = binding.sequence->items[i];
    SP_PUSH(arena, sequence, SP_COPY(arena, &run, 1));
  }
  binding.sequence = sequence;
  return binding;
}

// ---- Reading

static sp_onnx_binding *read_graph(const sp_onnx_captures *c, const sp_onnx_binding *captured,
                                   const SpOnnx__Graph *graph, const sp_onnx_binding *inputs) {
  sp_onnx_reader *r = c->node->reader;
  sp_onnx_scope scope = *c->node->scope;
  scope.values = (sp_table){0};
  if (++r->nesting.depth > SP_MAX_BODY_DEPTH) {
    sp_fail(r->f->context, SP_ERROR_LIMIT, "branches and loops nest past the limit of %d levels",
            SP_MAX_BODY_DEPTH);
  }
  for (size_t i = 0; i < graph->n_input; i++)
    sp_onnx_bind(r, &scope, graph->input[i]->name, inputs ? inputs[i] : (sp_onnx_binding){0});
  sp_onnx_read_initializers(r, &scope, graph);
  for (int i = 0; i < c->names.count; i++) {
    if (sp_map_get_name(&scope.values, c->names.items[i])) continue;
    sp_onnx_binding *binding = SP_COPY(r->arena, &captured[i], 1);
    binding->is_captured = true;
    sp_map_set_name(r->arena, &scope.values, c->names.items[i], binding);
  }
  sp_onnx_read_nodes(r, &scope, graph);
  sp_onnx_binding *outputs = SP_NEW(r->arena, sp_onnx_binding, graph->n_output);
  for (size_t i = 0; i < graph->n_output; i++) outputs[i] = sp_onnx_output(r, &scope, graph, i);
  r->nesting.depth--;
  return outputs;
}

static void require_no_inputs(const sp_onnx_node *node, const SpOnnx__Graph *graph) {
  if (graph->n_input) sp_onnx_reject(node, "a branch must have no inputs");
}

const sp_onnx_binding *sp_onnx_read_in_place(const sp_onnx_captures *c,
                                             const SpOnnx__Graph *graph) {
  require_no_inputs(c->node, graph);
  const sp_origin origin = c->node->f->origin;
  const sp_onnx_binding *outputs = read_graph(c, c->bindings.items, graph, NULL);
  c->node->f->origin = origin;
  return outputs;
}

// Any large odd number: it keeps the trips of an inner loop apart from those of an outer one.
#define TRIP_STEP INT64_C(0x2545f4914f6cdd1d)

bool sp_onnx_read_body(sp_onnx_body *body, const SpOnnx__Graph *graph,
                       const sp_onnx_binding *inputs, sp_value trip) {
  const sp_onnx_captures *c = body->captures;
  sp_onnx_reader *r = c->node->reader;
  if (!inputs) require_no_inputs(c->node, graph);
  sp_onnx_binding *captured = SP_NEW(r->arena, sp_onnx_binding, c->bindings.count);
  for (int i = 0; i < c->bindings.count; i++)
    captured[i] = binding_inside(body, c->bindings.items[i]);
  const sp_onnx_nesting outer = r->nesting;
  r->nesting = (sp_onnx_nesting){.depth = outer.depth};
  if (c->needs_seed)
    r->nesting.seed = value_inside(body, outer.seed ? outer.seed : sp_seed_parameter(r->entry));
  if (c->draws_numbers) {
    r->nesting.trip = value_inside(body, outer.trip);
    if (trip)
      r->nesting.trip = sp_mul(outer.trip ? sp_add(r->nesting.trip, trip) : trip, TRIP_STEP);
  }
  r->f = body->scope.f;
  body->outputs = read_graph(c, captured, graph, inputs);
  r->f->origin = c->node->f->origin;
  r->f = c->node->f;
  r->nesting = outer;
  for (size_t i = 0; i < graph->n_output; i++) {
    if (sp_onnx_is_blocked(body->outputs[i])) return false;
  }
  return true;
}

sp_value sp_onnx_seed(const sp_onnx_node *node) {
  const sp_onnx_reader *r = node->reader;
  if (node->f == r->entry) return sp_seed_parameter(r->entry);
  if (!r->nesting.seed) sp_onnx_refuse(node, "random numbers in a graph of a function in a graph");
  return r->nesting.seed;
}

// After a refusal the graphs cannot be built, but they may hold more that is lacking.
void sp_onnx_survey_graphs(const sp_onnx_node *node) {
  sp_onnx_captures c = {node};
  search_graphs(&(search){node->reader, &c}, node->proto, NULL);
  const sp_onnx_binding *unknown = SP_NEW(node->reader->arena, sp_onnx_binding, c.names.count);
  for (size_t i = 0; i < node->proto->n_attribute; i++) {
    if (node->proto->attribute[i]->g) read_graph(&c, unknown, node->proto->attribute[i]->g, NULL);
  }
}

sp_shape sp_onnx_shape_outside(const sp_onnx_body *body, sp_value x) {
  sp_function *f = body->scope.outer;
  sp_slots slots = body->scope.slots;
  slots.items = SP_COPY(&f->arena, slots.items, slots.count);
  for (int i = 0; i < slots.count; i++) slots.items[i].varying = 0;
  sp_exit exit = sp_find_exit(f, body->scope.f, slots);
  sp_shape shape = {x->rank};
  for (int axis = 0; axis < x->rank; axis++) {
    sp_dim dim = sp_dim_outside(&exit, x->dims[axis]);
    shape.dims[axis] = dim ? sp_dim_max(dim, 0) : NULL;
  }
  return shape;
}

sp_value sp_onnx_filler(sp_function *f, sp_dtype dtype, sp_shape shape) {
  for (int axis = 0; axis < shape.rank; axis++) {
    if (!shape.dims[axis]) shape.dims[axis] = sp_size_of(f, 0);
  }
  return sp_full(f, dtype, shape, SP_ARG(0));
}
