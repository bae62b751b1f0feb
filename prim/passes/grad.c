// Differentiating a whole function.
#include "prim/passes/passes.h"

typedef struct {
  int count;
  const char *const *names;
} request;

static sp_values candidates_of(sp_replay *r) {
  sp_values candidates = {0};
  for (int i = 0; i < r->from->parameters.count; i++)
    SP_PUSH(r->arena, &candidates, r->from->parameters.items[i]);
  for (int i = 0; i < r->from->body.count; i++) {
    const sp_node *node = r->from->body.items[i];
    if (node->blob) SP_PUSH(r->arena, &candidates, node->results.items[0]);
  }
  return candidates;
}

static sp_value find_source(sp_replay *r, sp_values candidates, const char *name) {
  sp_spelling spelling = {name ? name + (*name == '%') : ""};
  for (int i = 0; i < candidates.count; i++) {
    sp_value value = candidates.items[i];
    if (!sp_same_text(value->name, spelling.word)) continue;
    if (sp_is_float(value->dtype)) return value;
    sp_fail(r->to->context, SP_ERROR_INVALID,
            "'%s' is %s, and only floating-point values have gradients", name,
            sp_dtypes[value->dtype].name);
  }
  for (int i = 0; i < candidates.count; i++) {
    if (candidates.items[i]->name) sp_spelling_try(&spelling, candidates.items[i]->name);
  }
  sp_fail(r->to->context, SP_ERROR_INVALID, "no parameter or weight is named '%s'%s", spelling.word,
          sp_spelling_hint(r->arena, &spelling));
}

static sp_values find_sources(sp_replay *r) {
  const request *wrt = r->data;
  sp_values candidates = candidates_of(r), sources = {0};
  for (int i = 0; wrt->names && i < wrt->count; i++)
    SP_PUSH(r->arena, &sources, find_source(r, candidates, wrt->names[i]));
  for (int i = 0; !wrt->names && i < r->from->parameters.count; i++) {
    if (sp_is_float(candidates.items[i]->dtype)) SP_PUSH(r->arena, &sources, candidates.items[i]);
  }
  return sources;
}

// The table holds the last suffix that was tried after each name.
static void take_name(sp_replay *r, sp_table *taken, const char *name) {
  sp_map_set_name(r->arena, taken, name, SP_COPY(r->arena, &(int){1}, 1));
}

const char *sp_derivative_name(sp_replay *r, sp_table *taken, sp_value value) {
  const char *base = sp_format(r->arena, "d%s", value->name ? value->name : "y"), *name = base;
  int *suffix = sp_map_get_name(taken, base);
  while (suffix && sp_map_get_name(taken, name))
    name = sp_format(r->arena, "%s_%d", base, ++*suffix);
  take_name(r, taken, name);
  return name;
}

sp_table sp_names_in(sp_replay *r) {
  sp_table taken = {0};
  sp_values values = candidates_of(r);
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    for (int j = 0; j < nodes.items[i]->results.count; j++)
      SP_PUSH(r->arena, &values, nodes.items[i]->results.items[j]);
  }
  for (int i = 0; i < values.count; i++) {
    if (values.items[i]->name) take_name(r, &taken, values.items[i]->name);
  }
  return taken;
}

// A dim that comes from data is not known when the inputs arrive, so its gradient's is a new
// symbol.
static sp_value add_result_gradient(sp_replay *r, sp_value result, const char *name) {
  sp_type type = {result->dtype};
  for (int axis = 0; axis < result->rank; axis++) {
    sp_dim dim = result->dims[axis];
    sp_append_dim(&type.shape, dim->from_data ? sp_new_symbol(&r->to->shapes, NULL, false, 0)
                                              : sp_replay_dim(r, dim));
  }
  return sp_add_parameter(r->to, name, &type);
}

static void replay_watching(sp_replay *r, sp_values sources) {
  bool *is_source = SP_NEW(r->arena, bool, r->from->value_count);
  for (int i = 0; i < sources.count; i++) {
    sp_value source = sources.items[i];
    if (is_source[source->id]) continue;
    if (source->node) sp_replay_node(r, source->node);
    r->values[source->id] = sp_watch(r->values[source->id]);
    is_source[source->id] = true;
  }
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    bool is_done = node->blob
                       ? is_source[node->results.items[0]->id]
                       : node->op == &sp_assume_statement && !node->args[0].as.dim->from_data;
    if (!is_done) sp_replay_node(r, node);
  }
}

static void differentiate(sp_replay *r) {
  sp_function *f = r->to;
  sp_values old_results = r->from->results, sources = find_sources(r);
  sp_table taken = sp_names_in(r);
  sp_replay_parameters(r);
  for (int i = 0; i < old_results.count; i++) {
    sp_value result = old_results.items[i];
    if (sp_is_float(result->dtype))
      add_result_gradient(r, result, sp_derivative_name(r, &taken, result));
  }
  sp_replay_facts_first(r, false);
  sp_tape tape;
  sp_start_tape(f, &tape);
  replay_watching(r, sources);
  sp_stop_tape(f);
  f->origin = (sp_origin){"grad"};
  for (int i = 0, next = r->from->parameters.count; i < old_results.count; i++) {
    sp_value result = r->values[old_results.items[i]->id];
    sp_replay_result(r, i);
    if (!sp_is_float(result->dtype)) continue;
    sp_require_shape(f->parameters.items[next], sp_shape_of(result),
                     "a gradient must have its result's shape");
    sp_add_adjoint(&tape, result, f->parameters.items[next++]);
  }
  sp_backpropagate(f, &tape);
  f->origin = (sp_origin){"grad"};
  for (int i = 0; i < sources.count; i++) {
    sp_value gradient = sp_adjoint_of(&tape, r->values[sources.items[i]->id]);
    if (sources.items[i]->name && !gradient->name)
      sp_name_value(gradient, sp_derivative_name(r, &taken, sources.items[i]));
    sp_add_result(f, gradient);
  }
  f->is_gradient = true;
  f->primal_parameters = r->from->parameters.count;
  f->primal_results = old_results.count;
}

sp_function *sp_grad_function(const sp_function *f, int count, const char *const *wrt) {
  return sp_trim_bodies(sp_run_pass(f, differentiate, &(request){count, wrt}));
}

sp_function *sp_grad(const sp_function *function, int count, const char *const *wrt) {
  if (!function) return NULL;
  SP_PUBLIC(function->context, NULL);
  SP_RETURN(function->context, sp_grad_function(function, count, wrt));
}
