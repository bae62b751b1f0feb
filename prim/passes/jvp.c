// Forward-mode differentiation, from the gradient rules alone.
//
// A gradient rule is linear in the results' gradients: it computes dx = J^T u. So its own gradient
// with respect to u, given the tangents t in place of dx's gradients, is J t, whatever u holds.
// What the rule computed from u is then dead, and what is left is the rule run backward.
#include "prim/passes/passes.h"

typedef struct {
  sp_replay *r;
  sp_value *tangents;  // By the old value's id. NULL is zero.
  const sp_node *node;
} pusher;

// The operands that have a tangent, each once, now as stand-ins on the tape.
static sp_values watch_operands(pusher *p) {
  sp_values watched = {0};
  for (int i = 0; i < p->node->operands.count; i++) {
    sp_value old = p->node->operands.items[i], *operand = &p->r->values[old->id];
    if (!p->tangents[old->id] || (*operand)->tape) continue;
    *operand = sp_watch(*operand);
    SP_PUSH(p->r->arena, &watched, old);
  }
  return watched;
}

// Gives each result a u that the running tape watches. A rule may test a gradient for 0, so u is 1.
static sp_value *seed_results(pusher *p, const sp_tape *of_call) {
  sp_values results = p->node->results;
  sp_value *seeds = SP_NEW(p->r->arena, sp_value, results.count);
  for (int i = 0; i < results.count; i++) {
    sp_value result = p->r->values[results.items[i]->id];
    if (result->tape != of_call) continue;
    seeds[i] = sp_watch(sp_full(p->r->to, result->dtype, sp_shape_of(result), SP_ARG(1)));
    sp_add_adjoint(of_call, result, seeds[i]);
  }
  return seeds;
}

typedef struct {
  pusher *p;
  sp_values watched;
  sp_tape of_call;
} recorded_call;

static void transpose_gradient(sp_function *f, void *data) {
  recorded_call *call = data;
  pusher *p = call->p;
  sp_tape of_gradient, idle;
  f->depth++;  // So that all of it keeps this statement's origin.
  f->rule_steps = 0;
  sp_start_tape(f, &of_gradient);
  of_gradient.expands_gradients = true;
  const sp_value *seeds = seed_results(p, &call->of_call);
  sp_backpropagate(f, &call->of_call);
  sp_stop_tape(f);

  sp_start_tape(f, &idle);
  idle.expands_gradients = true;
  for (int i = 0; i < call->watched.count; i++) {
    int id = call->watched.items[i]->id;
    sp_value gradient = p->r->values[id]->adjoint;
    if (gradient) sp_add_adjoint(&of_gradient, gradient, p->tangents[id]);
  }
  sp_backpropagate(f, &of_gradient);
  sp_stop_tape(f);
  f->depth--;
  for (int i = 0; i < p->node->results.count; i++)
    p->tangents[p->node->results.items[i]->id] = seeds[i] ? seeds[i]->adjoint : NULL;
}

static void stop_watching(sp_replay *r, sp_values old) {
  for (int i = 0; i < old.count; i++)
    r->values[old.items[i]->id] = sp_real_value(r->values[old.items[i]->id]);
}

static void push_forward(pusher *p) {
  sp_function *f = p->r->to;
  recorded_call call = {p};
  sp_start_tape(f, &call.of_call);
  call.watched = watch_operands(p);
  sp_replay_node(p->r, p->node);
  sp_stop_tape(f);
  if (call.watched.count) {
    const char *op = sp_format(&f->arena, "%s_jvp", sp_op_label(p->node->op));
    sp_build_statement(f, sp_origin_for(f, f->origin, op), transpose_gradient, &call);
  }
  stop_watching(p->r, call.watched);
  stop_watching(p->r, p->node->results);
}

static void differentiate_forward(sp_replay *r) {
  sp_function *f = r->to;
  pusher p = {r, SP_NEW(r->arena, sp_value, r->from->value_count)};
  sp_table taken = sp_names_in(r);
  sp_replay_parameters(r);
  for (int i = 0; i < r->from->parameters.count; i++) {
    sp_value old = r->from->parameters.items[i];
    sp_type type = sp_replay_type(r, old);
    if (sp_is_float(old->dtype))
      p.tangents[old->id] = sp_add_parameter(f, sp_derivative_name(r, &taken, old), &type);
  }
  sp_replay_facts_first(r, false);
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    p.node = nodes.items[i];
    push_forward(&p);
  }
  sp_replay_results(r);
  f->origin = (sp_origin){"jvp"};
  for (int i = 0; i < r->from->results.count; i++) {
    sp_value old = r->from->results.items[i], tangent = p.tangents[old->id];
    if (!sp_is_float(old->dtype)) continue;
    if (!tangent) tangent = sp_zeros_like(r->values[old->id]);
    const char *name = old->name ? sp_derivative_name(r, &taken, old) : NULL;
    sp_name_value(tangent, name);
    sp_add_named_result(f, tangent, name);
  }
  f->is_gradient = false;
}

sp_function *sp_jvp(const sp_function *function) {
  if (!function) return NULL;
  SP_PUBLIC(function->context, NULL);
  sp_function *untidy = sp_run_pass(function, differentiate_forward, NULL);
  int primal_results = function->results.count;
  SP_RETURN(function->context,
            sp_trim_bodies(sp_run_pass_and_free(untidy, sp_tidy_tangents, &primal_results)));
}
