// Reading a model, node by node. A refusal does not end the walk: what depends on it is skipped,
// but still looked at, so that one message can list everything that is lacking.
#include <string.h>

#include "prim/formats/onnx/import/reader.h"
#include "prim/formats/text/text.h"

#define SP_FAMILY(name) extern const sp_onnx_family sp_onnx_##name##_ops;
#include "onnx_families.inc"
#undef SP_FAMILY

static const sp_onnx_family *const families[] = {
#define SP_FAMILY(name) &sp_onnx_##name##_ops,
#include "onnx_families.inc"
#undef SP_FAMILY
};

enum { MAX_CALL_DEPTH = 64, MAX_NODES = 1 << 20 };
enum { MAX_VISITS = 4 * MAX_NODES };  // A body may be read several times.

// A node on its way in.
typedef struct {
  sp_onnx_node node;
  sp_onnx_scope *scope;
  const char *place;
  sp_onnx_binding *inputs, *outputs;
  bool is_blocked;  // Something that it needs was refused.
  bool is_skipped;
  const sp_op *host_op;
} step;

static const char *domain_of(const char *domain) {
  return sp_same_text(domain, "ai.onnx") ? "" : sp_onnx_string(domain);
}

// Of several imports of the domain, the highest counts.
static int64_t standard_opset(SpOnnx__Opset *const *imports, size_t count, int64_t fallback) {
  int64_t highest = 0;
  for (size_t i = 0; i < count; i++) {
    if (!*domain_of(imports[i]->domain)) highest = sp_greatest(highest, imports[i]->version);
  }
  return highest ? highest : fallback;
}

static const char *function_key(sp_arena *arena, const char *domain, const char *name,
                                const char *overload) {
  return sp_format(arena, "%s\n%s\n%s", domain_of(domain), sp_onnx_string(name),
                   sp_onnx_string(overload));
}

static const char *op_key(sp_arena *arena, const char *domain, const char *name) {
  return *domain_of(domain) ? sp_format(arena, "%s.%s", domain, name) : name;
}

static void index_ops(sp_onnx_reader *r) {
  for (int i = 0; i < SP_COUNT(families); i++) {
    for (const sp_onnx_op *op = families[i]->ops; op < families[i]->ops + families[i]->count; op++)
      sp_map_set_name(r->arena, &r->ops, op_key(r->arena, op->domain, op->name), op);
  }
  for (size_t i = 0; i < r->model->n_functions; i++) {
    const SpOnnx__Function *function = r->model->functions[i];
    sp_map_set_name(r->arena, &r->functions,
                    function_key(r->arena, function->domain, function->name, function->overload),
                    function);
  }
}

void sp_onnx_bind(sp_onnx_reader *r, sp_onnx_scope *scope, const char *name,
                  sp_onnx_binding binding) {
  if (!name || !*name) return;
  const sp_onnx_binding *earlier = sp_map_get_name(&scope->values, name);
  binding.is_captured = false;
  if (earlier && !earlier->is_captured)
    sp_fail(r->f->context, SP_ERROR_INVALID, "'%s' is defined twice", name);
  sp_map_set_name(r->arena, &scope->values, name, SP_COPY(r->arena, &binding, 1));
  // Equal constants are one value, and read better as numbers than under the first of their names.
  if (binding.value && !scope->caller && !sp_is_op(binding.value->node, "constant"))
    sp_name_value(binding.value, name);
}

static sp_onnx_binding look_up(sp_onnx_reader *r, const sp_onnx_scope *scope, const char *name,
                               const char *place) {
  if (!*name) return (sp_onnx_binding){.is_left_out = true};
  const sp_onnx_binding *binding = sp_map_get_name(&scope->values, name);
  if (!binding)
    sp_fail(r->f->context, SP_ERROR_INVALID, "%s: '%s' is not defined before it", place, name);
  if (binding->lacks) sp_onnx_note_gap(r, binding->lacks, place);
  return *binding;
}

// A copy of the node in which references to the caller's attributes are those attributes.
static const SpOnnx__Node *with_attributes(sp_onnx_reader *r, const sp_onnx_scope *scope,
                                           const SpOnnx__Node *proto, const char *place) {
  if (!proto->n_attribute) return proto;
  SpOnnx__Node *copy = SP_COPY(r->arena, proto, 1);
  copy->attribute = SP_NEW(r->arena, SpOnnx__Attribute *, proto->n_attribute);
  copy->n_attribute = 0;
  for (size_t i = 0; i < proto->n_attribute; i++) {
    SpOnnx__Attribute *attribute = proto->attribute[i];
    char *name = attribute->name;
    if (!name) sp_fail(r->f->context, SP_ERROR_INVALID, "%s: an attribute has no name", place);
    if (*sp_onnx_string(attribute->ref_attr_name)) {
      attribute = sp_map_get_name(&scope->attributes, attribute->ref_attr_name);
      if (!attribute) continue;
      attribute = SP_COPY(r->arena, attribute, 1);
      attribute->name = name;
    }
    copy->attribute[copy->n_attribute++] = attribute;
  }
  return copy;
}

// ---- Model-local functions, which are inlined

static step read_node(sp_onnx_reader *r, sp_onnx_scope *scope, const SpOnnx__Node *proto,
                      bool *splits_graph);
static void bind_outputs(sp_onnx_reader *r, const step *s);

static const sp_op *find_host_op(const sp_onnx_reader *r, const SpOnnx__Node *proto) {
  return sp_find_onnx_op(r->f->context, domain_of(proto->domain), sp_onnx_string(proto->op_type));
}

// A host's op takes the place of a function.
const SpOnnx__Function *sp_onnx_find_function(sp_onnx_reader *r, const SpOnnx__Node *proto) {
  if (!r->functions.count || find_host_op(r, proto)) return NULL;
  return sp_map_get_name(&r->functions,
                         function_key(r->arena, proto->domain, proto->op_type, proto->overload));
}

const char *sp_onnx_standard_name(sp_onnx_reader *r, const SpOnnx__Node *proto) {
  if (find_host_op(r, proto) || sp_onnx_find_function(r, proto)) return NULL;
  return op_key(r->arena, proto->domain, sp_onnx_string(proto->op_type));
}

typedef struct {
  int nodes, depth;
} extent;

static _Noreturn void fail_too_deep(sp_onnx_reader *r, const SpOnnx__Function *function) {
  sp_fail(r->f->context, SP_ERROR_LIMIT,
          "functions nest past the limit of %d levels; does %s call itself?", MAX_CALL_DEPTH,
          sp_onnx_string(function->name));
}

// Checks the limits before anything is inlined. Each function is measured once, into `known`.
static extent measure(sp_onnx_reader *r, SpOnnx__Node *const *nodes, size_t count, int depth,
                      sp_table *known) {
  extent total = {0};
  for (size_t i = 0; i < count; i++) {
    const SpOnnx__Function *function = sp_onnx_find_function(r, nodes[i]);
    extent *inner = function ? sp_map_get_for(known, function) : &(extent){0, -1};
    if (function && depth + (inner ? inner->depth : 0) >= MAX_CALL_DEPTH)
      fail_too_deep(r, function);
    if (!inner) {
      inner = SP_NEW(r->arena, extent, 1);
      *inner = measure(r, function->node, function->n_node, depth + 1, known);
      sp_map_set_for(r->arena, known, function, inner);
    }
    total.depth = (int)sp_greatest(total.depth, inner->depth + 1);
    total.nodes += inner->nodes + 1;
    for (size_t j = 0; j < nodes[i]->n_attribute && total.nodes <= MAX_NODES; j++) {
      const SpOnnx__Graph *graph = nodes[i]->attribute[j]->g;
      const extent nested =
          graph ? measure(r, graph->node, graph->n_node, depth, known) : (extent){0};
      total.depth = (int)sp_greatest(total.depth, nested.depth);
      total.nodes += nested.nodes;
    }
    if (total.nodes > MAX_NODES) {
      sp_fail(r->f->context, SP_ERROR_LIMIT,
              "with its functions inlined, the model is past the limit of %d nodes", MAX_NODES);
    }
  }
  return total;
}

static void set_attributes(sp_onnx_reader *r, sp_onnx_scope *scope,
                           SpOnnx__Attribute *const *attributes, size_t count) {
  for (size_t i = 0; i < count; i++)
    sp_map_set_name(r->arena, &scope->attributes, sp_onnx_string(attributes[i]->name),
                    attributes[i]);
}

// Whether the function declares the attribute, or refers to it all the same.
static bool takes_attribute(const SpOnnx__Function *function, const char *name) {
  bool takes = false;
  for (size_t i = 0; i < function->n_attribute; i++)
    takes |= sp_same_text(function->attribute[i], name);
  for (size_t i = 0; i < function->n_attribute_proto; i++)
    takes |= sp_same_text(function->attribute_proto[i]->name, name);
  for (size_t i = 0; i < function->n_node && !takes; i++) {
    for (size_t j = 0; j < function->node[i]->n_attribute; j++)
      takes |= sp_same_text(function->node[i]->attribute[j]->ref_attr_name, name);
  }
  return takes;
}

static void call_function(sp_onnx_reader *r, step *s, const SpOnnx__Function *function) {
  const SpOnnx__Node *call = s->node.proto;
  if (call->n_input > function->n_input || call->n_output > function->n_output) {
    sp_fail(r->f->context, SP_ERROR_INVALID, "%s: %s has only %zu inputs and %zu outputs", s->place,
            sp_onnx_string(function->name), function->n_input, function->n_output);
  }
  for (size_t i = 0; i < call->n_attribute; i++) {
    const char *name = call->attribute[i]->name;
    if (!sp_onnx_is_note(name) && !takes_attribute(function, name)) {
      sp_fail(r->f->context, SP_ERROR_INVALID, "%s: %s has no attribute '%s'", s->place,
              sp_onnx_string(function->name), name);
    }
  }
  sp_onnx_scope scope = {
      .opset = standard_opset(function->opset_import, function->n_opset_import, s->scope->opset),
      .caller = s->scope->caller ? s->scope->caller : s->place};
  set_attributes(r, &scope, function->attribute_proto, function->n_attribute_proto);
  set_attributes(r, &scope, call->attribute, call->n_attribute);
  for (size_t i = 0; i < function->n_input; i++) {
    sp_onnx_bind(r, &scope, function->input[i],
                 i < call->n_input ? s->inputs[i] : (sp_onnx_binding){.is_left_out = true});
  }
  for (size_t i = 0; i < function->n_node; i++) {
    const step inner = read_node(r, &scope, function->node[i], NULL);
    bind_outputs(r, &inner);
  }
  for (size_t i = 0; i < call->n_output; i++)
    s->outputs[i] = look_up(r, &scope, function->output[i], s->place);
}

// ---- Ops

static bool is_tensor(sp_onnx_binding binding) {
  return !binding.sequence && !binding.is_empty && !binding.is_present;
}

static void run_rule(sp_function *f, void *data) {
  const step *s = data;
  const sp_onnx_node *node = &s->node;
  if (s->host_op) {
    sp_onnx_apply_host_op(node, s->host_op);
  } else if (sp_same_text(node->op->name, "Identity") && node->inputs.count &&
             !is_tensor(s->inputs[0])) {
    sp_onnx_set_binding(node, 0, sp_onnx_binding_of(node, 0));
  } else if (node->op->list_rule) {
    node->op->list_rule(node);
  } else {
    sp_onnx_set_output(node, 0, node->op->rule(node));
  }
  if (s->is_skipped) return;
  if (!s->host_op) sp_onnx_require_all_read(node);
  for (int i = 0; i < node->outputs.count; i++) {
    if (sp_onnx_wants(node, i) && !node->outputs.items[i] && is_tensor(s->outputs[i]))
      sp_onnx_reject(node, "it has no output %d", i);
  }
}

// The origin is what checks and dumps call the node, such as "Reshape '/encoder/Reshape_1'".
static sp_origin origin_of(sp_onnx_reader *r, const SpOnnx__Node *proto) {
  sp_arena *arena = &r->f->arena;
  const char *op = sp_onnx_string(proto->op_type), *name = sp_onnx_string(proto->name);
  const char *label = sp_format(arena, "%s '%s'", op, name);
  return (sp_origin){*name && sp_is_source_label(label) ? label : sp_arena_string(arena, op),
                     r->line};
}

// After one refusal, any later error may be only its consequence.
static void note_failure(sp_onnx_reader *r, const step *s, sp_origin origin) {
  sp_context *context = r->f->context;
  const sp_error *error = &context->raised;
  if (error->status == SP_ERROR_UNSUPPORTED) {
    size_t prefix = strnlen(origin.op, sizeof error->message / 2) + strlen(": ");
    const char *cause =
        sp_format(r->arena, "%s: %s", s->node.proto->op_type, error->message + prefix);
    const char *place = s->place;
    if (r->refused_input) place = sp_format(r->arena, "'%s' of %s", r->refused_input, place);
    sp_onnx_note_gap(r, cause, place);
  } else if (!r->gaps.count || error->status == SP_ERROR_MEMORY ||
             error->status == SP_ERROR_CANCELLED) {
    if (s->scope->caller || !*sp_onnx_string(s->node.proto->name))
      sp_prefix_error(context, s->scope->caller ? s->scope->caller : s->place);
    sp_fail_again(context);
  }
}

static void apply_op(sp_onnx_reader *r, step *s) {
  sp_origin origin = origin_of(r, s->node.proto);
  r->refused_input = NULL;
  s->node.is_skipped = &s->is_skipped;
  const sp_onnx_nesting nesting = r->nesting;
  sp_guard guard;
  if (SP_FAILED(r->f->context, &guard)) {
    if (r->f != s->node.f) r->nesting = nesting;
    r->nesting.depth = nesting.depth;
    r->f = s->node.f;
    memset(s->outputs, 0, (size_t)s->node.outputs.count * sizeof *s->outputs);
    note_failure(r, s, origin);
    return;
  }
  sp_build_statement(r->f, origin, run_rule, s);
  sp_leave(r->f->context);
  for (int i = 0; i < s->node.outputs.count; i++) s->outputs[i].value = s->node.outputs.items[i];
}

static void block(sp_onnx_reader *r, step *s, const char *cause) {
  if (!cause) return;
  sp_onnx_note_gap(r, cause, s->place);
  s->is_blocked = true;
}

static void check_attribute_types(sp_onnx_reader *r, step *s) {
  for (size_t i = 0; i < s->node.proto->n_attribute; i++) {
    const SpOnnx__Attribute *attribute = s->node.proto->attribute[i];
    if (attribute->t) block(r, s, sp_onnx_missing_type(r, attribute->t->data_type));
    if (sp_same_text(attribute->name, "to") || sp_same_text(attribute->name, "dtype"))
      block(r, s, sp_onnx_missing_type(r, attribute->i));
  }
}

static void find_standard_op(sp_onnx_reader *r, step *s) {
  const char *domain = domain_of(s->node.proto->domain);
  const char *name = sp_onnx_string(s->node.proto->op_type);
  const char *key = op_key(r->arena, domain, name);
  const sp_onnx_op *op = s->node.op = sp_map_get_name(&r->ops, key);
  int64_t opset = s->scope->opset;
  if (!op) block(r, s, sp_format(r->arena, "the op %s", key));
  s->node.opset = (int)opset;
  if (*domain) return;
  if (opset < SP_ONNX_FIRST_OPSET || opset > SP_ONNX_LAST_OPSET) {
    block(r, s,
          sp_format(r->arena, "opset %lld, outside %d to %d", (long long)opset, SP_ONNX_FIRST_OPSET,
                    SP_ONNX_LAST_OPSET));
  } else if (op && opset < op->since) {
    block(r, s, sp_format(r->arena, "the op %s before opset %d", name, op->since));
  }
  if (op) check_attribute_types(r, s);
}

static const char *place_of(sp_onnx_reader *r, const sp_onnx_scope *scope,
                            const SpOnnx__Node *proto) {
  if (*sp_onnx_string(proto->name)) {
    return sp_format(r->arena, "node '%s'%s%s", proto->name, scope->caller ? " in " : "",
                     sp_onnx_string(scope->caller));
  }
  if (scope->caller) return scope->caller;
  return sp_format(r->arena, "node %d, which gives '%s'", r->line,
                   proto->n_output ? proto->output[0] : "");
}

static step start_step(sp_onnx_reader *r, sp_onnx_scope *scope, const SpOnnx__Node *proto) {
  int inputs = (int)proto->n_input, outputs = (int)proto->n_output;
  step s = {{r->f, .reader = r}, scope, place_of(r, scope, proto)};
  s.node.proto = with_attributes(r, scope, proto, s.place);
  s.node.inputs = (sp_values){SP_NEW(r->arena, sp_value, inputs), inputs, inputs};
  s.node.outputs = (sp_values){SP_NEW(r->arena, sp_value, outputs), outputs, outputs};
  s.node.is_input_read = SP_NEW(r->arena, bool, inputs);
  s.node.is_attribute_read = SP_NEW(r->arena, bool, proto->n_attribute);
  s.inputs = SP_NEW(r->arena, sp_onnx_binding, inputs);
  s.outputs = SP_NEW(r->arena, sp_onnx_binding, outputs);
  s.node.scope = scope;
  s.node.given = s.inputs;
  s.node.made = s.outputs;
  for (int i = 0; i < inputs; i++) {
    s.inputs[i] = look_up(r, scope, proto->input[i], s.place);
    s.node.inputs.items[i] = s.inputs[i].value;
    s.is_blocked |= sp_onnx_is_blocked(s.inputs[i]);
  }
  return s;
}

static step read_node(sp_onnx_reader *r, sp_onnx_scope *scope, const SpOnnx__Node *proto,
                      bool *splits_graph) {
  if (++r->visit > MAX_VISITS) {
    sp_fail(r->f->context, SP_ERROR_LIMIT, "reading the model is past the limit of %d steps",
            MAX_VISITS);
  }
  step s = start_step(r, scope, proto);
  s.node.splits_graph = splits_graph;
  s.host_op = find_host_op(r, proto);
  const SpOnnx__Function *function = sp_onnx_find_function(r, proto);
  if (function) {
    call_function(r, &s, function);
  } else {
    if (!s.host_op) find_standard_op(r, &s);
    if (!s.is_blocked) apply_op(r, &s);
    if (s.is_blocked && r->gaps.count) sp_onnx_survey_graphs(&s.node);
  }
  return s;
}

static void bind_outputs(sp_onnx_reader *r, const step *s) {
  for (int i = 0; i < s->node.outputs.count; i++)
    sp_onnx_bind(r, s->scope, s->node.proto->output[i], s->outputs[i]);
}

void sp_onnx_read_nodes(sp_onnx_reader *r, sp_onnx_scope *scope, const SpOnnx__Graph *graph) {
  for (size_t i = 0; i < graph->n_node; i++) {
    bool splits_graph = false;
    r->line += !r->nesting.depth;
    step s = read_node(r, scope, graph->node[i], &splits_graph);
    if (!splits_graph) {
      bind_outputs(r, &s);
      continue;
    }
    s = read_node(r, scope, sp_onnx_split_graph(r, graph, i), NULL);
    for (int j = 0; j < s.node.outputs.count; j++)
      sp_map_set_name(r->arena, &scope->values, s.node.proto->output[j], &s.outputs[j]);
    return;
  }
}

sp_onnx_binding sp_onnx_output(sp_onnx_reader *r, const sp_onnx_scope *scope,
                               const SpOnnx__Graph *graph, size_t index) {
  const char *name = sp_onnx_string(graph->output[index]->name);
  r->visit++;
  sp_onnx_binding output = look_up(r, scope, name, sp_format(r->arena, "output '%s'", name));
  if (output.is_left_out) sp_fail(r->f->context, SP_ERROR_INVALID, "output %zu is left out", index);
  return output;
}

// ---- The graph

static void copy_value(sp_function *f, void *value) {
  *(sp_value *)value = sp_unary("assign", *(sp_value *)value);
}

// An output's name wins over that of an inner value. An input, a weight or an earlier output keeps
// its own, and the new name goes to a copy. `latest` has the last output made from each value.
static void add_output(sp_onnx_reader *r, sp_value value, const char *name, sp_table *latest) {
  sp_value earlier = sp_map_get_for(latest, value), output = earlier ? earlier : value;
  bool keeps_name = earlier || !value->node || value->node->blob;
  if (keeps_name && sp_same_text(value->name, name)) {
    output = value;
  } else {
    if (keeps_name) sp_build_statement(r->f, (sp_origin){"Identity"}, copy_value, (void *)&output);
    ((struct sp_result *)output)->name = sp_arena_string(&r->f->arena, name);
    sp_map_set_for(r->arena, latest, value, output);
  }
  sp_add_named_result(r->f, output, name);
}

static void read_outputs(sp_onnx_reader *r, const sp_onnx_scope *scope) {
  const SpOnnx__Graph *graph = r->model->graph;
  sp_table latest = {0};
  for (size_t i = 0; i < graph->n_output; i++) {
    const char *name = sp_onnx_string(graph->output[i]->name);
    const sp_onnx_binding output = sp_onnx_output(r, scope, graph, i);
    if (!is_tensor(output)) {
      sp_onnx_note_gap(r, "a sequence or an optional as an output",
                       sp_format(r->arena, "output '%s'", name));
    } else if (output.value) {
      add_output(r, output.value, name, &latest);
    }
  }
}

static void read_graph(sp_function *f, sp_arena *scratch, void *data) {
  sp_onnx_reader *r = data;
  const SpOnnx__Model *model = r->model;
  r->f = r->entry = f;
  index_ops(r);
  measure(r, model->graph->node, model->graph->n_node, 0, &(sp_table){0});
  sp_onnx_scope scope = {.opset = standard_opset(model->opset_import, model->n_opset_import, 0)};
  sp_onnx_read_inputs(r, &scope);
  r->roles = sp_onnx_find_roles(r);
  sp_onnx_read_initializers(r, &scope, model->graph);
  sp_onnx_read_nodes(r, &scope, model->graph);
  read_outputs(r, &scope);
  sp_report_gaps(r->arena, &r->gaps);
  if (!f->results.count) sp_fail(f->context, SP_ERROR_INVALID, "the graph has no outputs");
}

sp_function *sp_read_onnx(sp_arena *scratch, const char *path) {
  sp_onnx_reader reader = {.arena = scratch, .path = path, .model = sp_onnx_decode(scratch, path)};
  // A file that is cut between two fields is still valid protobuf, but the opsets come last.
  if (!reader.model->n_opset_import) {
    sp_fail(scratch->context, SP_ERROR_INVALID,
            "not a valid ONNX model: it names no opset, and may be truncated");
  }
  return sp_fill_function(scratch->context, "main", read_graph, &reader);
}
