// Fitting a function to the operands and facts of the place where it is a body.
#include "prim/rules/scope.h"

void sp_capture_weights(sp_function *f, sp_bodies given, sp_values *operands) {
  sp_table taken = {0};
  for (int i = 0; i < given.count; i++) {
    sp_nodes nodes = sp_live_nodes(given.items[i]);
    for (int j = 0; j < nodes.count; j++) {
      if (!nodes.items[j]->blob) continue;
      sp_value weight = sp_share_weight(f, nodes.items[j]);
      if (sp_map_get_for(&taken, weight)) continue;
      sp_map_set_for(&f->arena, &taken, weight, weight);
      SP_PUSH(&f->arena, operands, weight);
    }
  }
}

// Each weight of r->from is the parameter that its captured copy arrives by.
static void bind_weights(sp_replay *r, sp_slots slots) {
  sp_table parameters = {0};
  for (int i = r->from->parameters.count; i < slots.count; i++)
    sp_map_set_for(r->arena, &parameters, slots.items[i].same, r->to->parameters.items[i]);
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    if (node->blob)
      r->values[node->results.items[0]->id] =
          sp_map_get_for(&parameters, sp_share_weight(r->to->owner, node));
  }
}

static void replay_statements(sp_replay *r, sp_slots slots) {
  bind_weights(r, slots);
  sp_replay_body(r);
  sp_replay_results(r);
}

// The function's own assumptions come first, so that fitting it once more adds nothing.
static void specialize(sp_scope *scope, sp_replay *r, sp_signature_checks checks,
                       sp_dim condition) {
  sp_replay_facts_first(r, false);
  sp_hand_facts(scope, condition);
  sp_check_signature(scope->f, checks);
  for (int i = 0; i < r->from->parameters.count; i++)
    r->values[r->from->parameters.items[i]->id] = sp_scope_value(scope, i);
  replay_statements(r, scope->slots);
}

static bool try_to_specialize(sp_scope *scope, sp_replay *r, sp_signature_checks checks,
                              sp_dim condition) {
  sp_context *context = scope->f->context;
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    if (context->raised.status != SP_ERROR_INVALID) sp_fail_again(context);
    return false;
  }
  specialize(scope, r, checks, condition);
  sp_leave(context);
  return true;
}

static sp_scope keep_own_types(sp_function *outer, const sp_function *given, sp_slots slots) {
  sp_scope scope = {outer, sp_new_body(outer, given->name), slots};
  sp_replay r = sp_start_replay(given, scope.f);
  sp_replay_parameters(&r);
  for (int i = given->parameters.count; i < slots.count; i++) {
    sp_type type = slots.items[i].type;
    for (int axis = 0; axis < type.shape.rank; axis++)
      type.shape.dims[axis] = sp_dim_inside(&scope, type.shape.dims[axis]);
    sp_add_parameter(scope.f, slots.items[i].name, &type);
  }
  sp_replay_facts_first(&r, false);
  replay_statements(&r, slots);
  return scope;
}

// Where the body has a symbol that its owner lacks, the given function's name for it is kept.
static void keep_symbol_names(const sp_function *given, sp_function *body) {
  for (int i = 0; i < given->parameters.count; i++) {
    sp_value old = given->parameters.items[i], parameter = body->parameters.items[i];
    for (int axis = 0; axis < old->rank; axis++) {
      const sp_symbol *named = old->dims[axis]->symbol, *made = parameter->dims[axis]->symbol;
      if (named && made && !made->is_named && !sp_find_symbol(&body->shapes, named->name))
        sp_rename_symbol(parameter->dims[axis], named->name);
    }
  }
}

sp_scope sp_fit_body(sp_function *outer, const sp_function *given, sp_slots slots, sp_dim condition,
                     bool surely_runs) {
  for (int i = 0; i < slots.count; i++) {
    bool is_weight = i >= given->parameters.count;
    if (!is_weight) sp_require_parameter_type(given, i, &slots.items[i].type);
    slots.items[i].name = (is_weight ? slots.items[i].same : given->parameters.items[i])->name;
  }
  sp_scope scope = sp_open_scope(outer, given->name, slots);
  keep_symbol_names(given, scope.f);
  sp_replay r = sp_start_replay(given, scope.f);
  r.skips_proved_facts = true;
  sp_signature_checks checks = sp_bind_parameters(&r, scope.f->parameters.items);
  for (int i = 0; i < checks.count; i++) {
    if (sp_holds(sp_dim_not(checks.items[i].condition)))
      sp_check(scope.f, checks.items[i].condition, checks.items[i].note);
  }
  if (surely_runs) {
    specialize(&scope, &r, checks, condition);
  } else if (!try_to_specialize(&scope, &r, checks, condition)) {
    sp_discard_body(scope.f);
    return keep_own_types(outer, given, slots);
  }
  scope.f->is_fitted = true;
  return scope;
}
