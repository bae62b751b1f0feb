// Reverse-mode differentiation. A tape gives each watched value a stand-in of its own, so operands
// that are one interned value, as in lerp_grad(%x, %x, ...), still get separate gradients. Tapes
// nest, which gives higher orders.
#include "prim/graph/call.h"

void sp_start_tape(sp_function *f, sp_tape *tape) {
  *tape = (sp_tape){f->tape};
  f->tape = tape;
}

void sp_stop_tape(sp_function *f) { f->tape = f->tape->outer; }

sp_value sp_watch(sp_value value) {
  if (!sp_is_float(value->dtype)) return value;
  struct sp_result *stand_in = SP_COPY(&value->function->arena, value, 1);
  stand_in->tape = value->function->tape;
  stand_in->stands_for = value;
  stand_in->adjoint = NULL;
  return stand_in;
}

sp_value sp_unwatched(const sp_tape *tape, sp_value value) {
  return value->tape == tape ? value->stands_for : value;
}

static sp_value unwatched(sp_value value, void *tape) { return sp_unwatched(tape, value); }

sp_values sp_record(sp_function *f, const sp_op *op, sp_arg *args) {
  sp_tape *tape = f->tape;
  sp_call call = sp_make_call(f, op, args);
  if (tape->expands_gradients && op->forward && !sp_is_opaque(op)) return sp_expand_call(&call);
  bool is_watched = false;
  for (int i = 0; i < call.operands.count; i++) is_watched |= call.operands.items[i]->tape == tape;
  f->tape = tape->outer;
  sp_values results = sp_apply_bound(f, op, sp_map_operands(&call, unwatched, tape));
  f->tape = tape;
  if (!is_watched || (sp_is_primitive(op) && !op->spec.grad && !op->spec.pull_back)) return results;
  for (int i = 0; i < results.count; i++) {
    results.items[i] = sp_watch(results.items[i]);
    SP_PUSH(&f->arena, &call.results, results.items[i]);
  }
  SP_PUSH(&f->arena, &tape->calls, call);
  return results;
}

void sp_add_adjoint(const sp_tape *tape, sp_value value, sp_value gradient) {
  if (value->tape != tape) return;
  ((struct sp_result *)value)->adjoint =
      value->adjoint ? SP_OP(value->function, "add", SP_ARG(value->adjoint), SP_ARG(gradient))
                     : gradient;
}

sp_value sp_adjoint_of(const sp_tape *tape, sp_value value) {
  return value->tape == tape && value->adjoint ? value->adjoint
                                               : sp_zeros_like(sp_unwatched(tape, value));
}

// The adjoints of the call's floating-point results, or `none` if they are all zero.
static sp_arg result_adjoints(const sp_call *call) {
  SP_ARRAY(sp_arg) items = {0};
  bool any = false;
  for (int i = 0; i < call->results.count; i++) {
    sp_value result = call->results.items[i];
    if (!sp_is_float(result->dtype)) continue;
    SP_PUSH(&call->function->arena, &items,
            result->adjoint ? sp_value_arg(result->adjoint) : (sp_arg){0});
    any |= result->adjoint != NULL;
  }
  if (!any) return (sp_arg){0};
  return call->results.count == 1 ? items.items[0] : sp_list_arg(items.items, items.count);
}

static void pull_back(sp_function *f, const sp_tape *tape, const sp_call *call, sp_arg dy) {
  const sp_op *op = call->op, *gradient = sp_gradient_op(f->context, op);
  const sp_arg *plain = sp_map_operands(call, unwatched, (void *)tape);
  sp_arg *args = SP_NEW(&f->arena, sp_arg, op->params.count + 1);
  for (int i = 0; i < op->params.count; i++) {
    sp_value operand = call->args[i].kind == SP_ARG_VALUE ? call->args[i].as.value : NULL;
    const sp_arg *literal =
        operand && !operand->tape ? sp_operand_as_literal(call, i, operand) : NULL;
    args[i + (i >= op->operand_count)] = literal ? *literal : plain[i];
  }
  args[op->operand_count] = dy;
  sp_values dx = sp_apply_bound(f, gradient, sp_convert_arguments(f, gradient, args));
  for (int i = 0, next = 0; i < op->operand_count; i++) {
    const sp_arg *arg = &call->args[i];
    for (int j = 0; j < sp_item_count(&args[i]); j++) {
      sp_value operand =
          sp_item(&args[i], j)->kind == SP_ARG_VALUE ? sp_item(arg, j)->as.value : NULL;
      if (operand && sp_is_float(operand->dtype)) sp_add_adjoint(tape, operand, dx.items[next++]);
    }
  }
}

void sp_backpropagate(sp_function *f, const sp_tape *tape) {
  for (int i = tape->calls.count - 1; i >= 0; i--) {
    const sp_call *call = &tape->calls.items[i];
    sp_arg dy = result_adjoints(call);
    if (dy.kind == SP_ARG_NONE) continue;
    if (!f->depth)
      f->origin = sp_origin_for(f, call->origin, sp_gradient_op(f->context, call->op)->spec.name);
    if (call->op->spec.pull_back) {
      call->op->spec.pull_back(call, tape);
    } else {
      pull_back(f, tape, call, dy);
    }
  }
}
