// The one rule of every X_grad: X's own gradient if it has one, or else a tape through X's rule.
#include "prim/graph/call.h"

static sp_value watch(sp_value value, void *unused) { return sp_watch(value); }

static sp_call forward_call(const sp_call *call) {
  const sp_op *op = call->op->forward;
  sp_arg *args = SP_NEW(&call->function->arena, sp_arg, op->params.count);
  for (int i = 0; i < op->params.count; i++) args[i] = call->args[i + (i >= op->operand_count)];
  return sp_make_call(call->function, op, sp_convert_arguments(call->function, op, args));
}

// An entry for each result: NULL for one that is not floating-point, or whose gradient is `none`.
static sp_value *match_gradients(const sp_call *call, sp_values results) {
  sp_function *f = call->function;
  const sp_arg *given = &call->args[call->op->operand_count - 1];
  int floats = 0;
  for (int i = 0; i < results.count; i++) floats += sp_is_float(results.items[i]->dtype);
  if (floats != sp_item_count(given)) {
    sp_reject(call, "%s gives %d floating-point results, but %d gradients were passed",
              call->op->forward->spec.name, floats, sp_item_count(given));
  }
  sp_value *dy = SP_NEW(&f->arena, sp_value, results.count);
  for (int i = 0, next = 0; i < results.count; i++) {
    sp_type type = sp_type_of(results.items[i]);
    const sp_arg *arg = sp_is_float(type.dtype) ? sp_item(given, next++) : NULL;
    if (!arg || arg->kind == SP_ARG_NONE) continue;
    dy[i] = arg->kind == SP_ARG_VALUE ? arg->as.value : sp_full(f, type.dtype, type.shape, *arg);
    if (dy[i]->dtype != type.dtype || dy[i]->rank != type.shape.rank) {
      sp_type found = sp_type_of(dy[i]);
      sp_reject(call, "the gradient is %s, but its result is %s", sp_type_string(&f->arena, &found),
                sp_type_string(&f->arena, &type));
    }
    sp_require_shape(dy[i], type.shape, "a gradient must have its result's shape");
  }
  return dy;
}

static sp_values run_forward(sp_call *forward) {
  if (!sp_is_primitive(forward->op) || forward->op->spec.pull_back) return sp_expand_call(forward);
  sp_value other = forward->op->spec.normalize ? forward->op->spec.normalize(forward) : NULL;
  return other ? sp_one_value(other) : (sp_values){0};
}

// Returns false for a primitive that is already in normal form, and so has nothing to record.
static bool by_tape(const sp_call *call, const sp_call *forward, sp_value *dx) {
  sp_function *f = call->function;
  sp_tape tape;
  sp_start_tape(f, &tape);
  sp_call watched = sp_make_call(f, forward->op, sp_map_operands(forward, watch, NULL));
  sp_values results = run_forward(&watched);
  sp_stop_tape(f);
  if (!results.count) return false;
  const sp_value *dy = match_gradients(call, results);
  for (int i = 0; i < results.count; i++) {
    if (dy[i]) sp_add_adjoint(&tape, results.items[i], dy[i]);
  }
  sp_backpropagate(f, &tape);
  for (int i = 0; i < watched.operands.count; i++) {
    if (watched.operands.items[i]->tape == &tape) dx[i] = watched.operands.items[i]->adjoint;
  }
  return true;
}

static void by_own_rule(const sp_call *call, sp_call *forward, sp_value *dx) {
  sp_function *f = call->function;
  const sp_op_spec *spec = &forward->op->spec;
  if (spec->normalize) spec->normalize(forward);
  forward->results = sp_apply_bound(f, forward->op, forward->args);
  sp_value *dy = match_gradients(call, forward->results);
  if (!spec->grad) return;
  bool widens = sp_computes_wider(forward);
  if (widens) {
    *forward = sp_make_call(f, forward->op, sp_map_operands(forward, sp_widen, NULL));
    forward->results = sp_apply_bound(f, forward->op, forward->args);
  }
  for (int i = 0; i < forward->results.count; i++) {
    sp_value result = forward->results.items[i];
    if (sp_is_float(result->dtype))
      dy[i] = dy[i] ? sp_cast(dy[i], result->dtype) : sp_zeros_like(result);
  }
  spec->grad(forward, dy, dx);
}

// Sums a gradient over the axes along which its operand was broadcast.
static sp_value fit_gradient(const sp_call *call, sp_value gradient, sp_value operand) {
  if (!gradient) return sp_zeros_like(operand);
  bool has_type =
      gradient->dtype == operand->dtype || gradient->dtype == sp_dtypes[operand->dtype].compute;
  if (!has_type || gradient->rank < operand->rank) {
    sp_type found = sp_type_of(gradient), wanted = sp_type_of(operand);
    sp_reject(call, "the gradient rule gave %s for an operand of %s",
              sp_type_string(&call->function->arena, &found),
              sp_type_string(&call->function->arena, &wanted));
  }
  return sp_cast(sp_reduce_to(gradient, sp_shape_of(operand)), operand->dtype);
}

sp_values sp_expand_gradient(const sp_call *call) {
  sp_function *f = call->function;
  sp_call forward = forward_call(call);
  const sp_call original = forward;
  const sp_op *op = forward.op;
  sp_value *dx = SP_NEW(&f->arena, sp_value, forward.operands.count);
  bool follows_rule = sp_is_primitive(op) ? op->spec.normalize || op->spec.pull_back
                                          : !op->spec.grad && !sp_is_opaque(op);
  if (!follows_rule || !by_tape(call, &forward, dx)) by_own_rule(call, &forward, dx);
  sp_values results = {0};
  for (int i = 0, next = 0; i < op->operand_count; i++) {
    for (int j = 0; j < sp_item_count(&original.args[i]); j++) {
      if (sp_item(&original.args[i], j)->kind != SP_ARG_VALUE) continue;
      sp_value operand = original.operands.items[next], gradient = dx[next++];
      if (sp_item(&call->args[i], j)->kind != SP_ARG_VALUE || !sp_is_float(operand->dtype))
        continue;
      SP_PUSH(&f->arena, &results, fit_gradient(call, gradient, operand));
    }
  }
  if (!results.count) sp_reject(call, "no operand is a floating-point tensor");
  return results;
}
