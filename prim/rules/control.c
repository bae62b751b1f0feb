#include "prim/rules/control.h"

sp_values sp_apply_cond(sp_value predicate, sp_values operands, const sp_function *then,
                        const sp_function *otherwise) {
  sp_function *f = predicate->function;
  return SP_OPS(f, "cond", SP_ARG(predicate), sp_values_arg(f, operands.items, operands.count),
                sp_named("then", sp_function_arg(then)),
                sp_named("otherwise", sp_function_arg(otherwise)));
}

static const sp_op *op_of(sp_function *f, const sp_loop *loop) {
  return sp_builtin_op(f->context, loop->is_while ? "while" : "scan");
}

sp_arg *sp_loop_arguments(sp_function *f, const sp_loop *loop, sp_values operands) {
  const sp_arg args[] = {sp_values_arg(f, operands.items, operands.count),
                         sp_named("body", sp_function_arg(loop->body)),
                         SP_ATTR("carries", loop->carries),
                         SP_ATTR("scanned", loop->scanned),
                         SP_ATTR("reverse", loop->is_reversed),
                         SP_ATTR("length", loop->scanned ? NULL : loop->trips)};
  return sp_bind_arguments(f, op_of(f, loop), args, loop->is_while ? 3 : SP_COUNT(args));
}

sp_values sp_apply_loop(sp_function *f, const sp_loop *loop, sp_values operands) {
  return sp_apply_bound(f, op_of(f, loop), sp_loop_arguments(f, loop, operands));
}

static int count_attr(const sp_call *call, const char *name, int most) {
  int64_t count = sp_int_attr(call, name);
  if (count < 0 || count > most)
    sp_reject(call, "'%s' must be from 0 to %d for these operands, not %lld", name, most,
              (long long)count);
  return (int)count;
}

sp_loop sp_read_loop(const sp_call *call) {
  sp_loop loop = {sp_attr(call, "body")->as.function,
                  count_attr(call, "carries", call->operands.count),
                  .is_while = call->op->primitive == SP_OP_WHILE};
  if (loop.is_while) return loop;
  loop.scanned = count_attr(call, "scanned", call->operands.count - loop.carries);
  loop.is_reversed = sp_flag_attr(call, "reverse");
  loop.trips = sp_size_attr(call, "length");
  return loop;
}

sp_value sp_add_loose_parameter(sp_function *body, const char *name, sp_value like) {
  sp_type type = {like->dtype};
  while (type.shape.rank < like->rank)
    sp_append_dim(&type.shape, sp_new_symbol(&body->shapes, NULL, false, 0));
  return sp_add_parameter(body, name, &type);
}

// ---- Gradients. A body's gradient runs the body again, and so needs only its operands.

void sp_start_taped_body(sp_taped_body *taped, sp_function *owner, const sp_function *body) {
  const char *name = sp_format(&owner->arena, "%s_grad", body->name);
  taped->r = sp_start_replay(body, sp_new_body(owner, name));
  sp_replay_parameters(&taped->r);
}

void sp_run_taped_body(sp_taped_body *taped, const bool *is_watched) {
  sp_replay *r = &taped->r;
  sp_replay_facts_first(r, false);
  sp_start_tape(r->to, &taped->tape);
  for (int i = 0; i < r->from->parameters.count; i++) {
    sp_value *value = &r->values[r->from->parameters.items[i]->id];
    if (is_watched[i]) *value = sp_watch(*value);
  }
  sp_replay_body(r);
  sp_stop_tape(r->to);
  r->to->origin = r->to->owner->origin;
}

sp_value sp_add_gradient_parameter(sp_taped_body *taped, int result) {
  sp_replay *r = &taped->r;
  sp_value old = r->from->results.items[result], value = r->values[old->id];
  const char *name = old->name ? sp_format(r->arena, "d%s", old->name) : NULL;
  sp_value gradient = sp_add_loose_parameter(r->to, name, value);
  sp_require_shape(gradient, sp_shape_of(value), "a gradient must have its result's shape");
  sp_add_adjoint(&taped->tape, value, gradient);
  return gradient;
}

sp_value sp_parameter_adjoint(const sp_taped_body *taped, int parameter) {
  return taped->r.values[taped->r.from->parameters.items[parameter]->id]->adjoint;
}

// Takes the operands and the results' gradients, and gives those of the watched operands.
static sp_function *branch_gradient(const sp_call *call, const sp_function *branch,
                                    const bool *is_watched) {
  sp_taped_body taped;
  sp_start_taped_body(&taped, call->function, branch);
  sp_run_taped_body(&taped, is_watched);
  for (int i = 0; i < call->results.count; i++) {
    if (call->results.items[i]->adjoint) sp_add_gradient_parameter(&taped, i);
  }
  sp_function *f = taped.r.to;
  sp_backpropagate(f, &taped.tape);
  f->origin = call->function->origin;
  for (int i = 0; i < branch->parameters.count; i++) {
    if (!is_watched[i]) continue;
    sp_value adjoint = sp_parameter_adjoint(&taped, i);
    sp_add_result(f, adjoint ? adjoint : sp_zeros_like(f->parameters.items[i]));
  }
  return f;
}

void sp_pull_back_cond(const sp_call *call, const sp_tape *tape) {
  sp_arena *arena = &call->function->arena;
  const sp_value *given = call->operands.items + 1;
  const int count = call->operands.count - 1;
  bool *is_watched = SP_NEW(arena, bool, count);
  sp_values operands = {0};
  for (int i = 0; i < count; i++) {
    is_watched[i] = given[i]->tape == tape;
    SP_PUSH(arena, &operands, sp_unwatched(tape, given[i]));
  }
  for (int i = 0; i < call->results.count; i++) {
    if (call->results.items[i]->adjoint) SP_PUSH(arena, &operands, call->results.items[i]->adjoint);
  }
  sp_bodies branches = sp_bodies_of(call);
  for (int i = 0; i < branches.count; i++)
    branches.items[i] = branch_gradient(call, branches.items[i], is_watched);
  sp_values dx =
      sp_apply_cond(call->operands.items[0], operands, branches.items[0], branches.items[1]);
  for (int i = 0; i < branches.count; i++) sp_discard_body(branches.items[i]);
  for (int i = 0, next = 0; i < count; i++) {
    if (is_watched[i])
      sp_add_adjoint(tape, given[i], sp_reshape(dx.items[next++], sp_shape_of(given[i])));
  }
}
