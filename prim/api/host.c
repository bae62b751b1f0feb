// The host's own ops and rules.
#include "prim/graph/bodies.h"
#include "prim/rules/build.h"

// A failure that the host has not yet taken is put aside, so that it is not blamed on the callback.
typedef struct {
  sp_error *earlier;
  sp_values *outer_results;
} host_call;

static host_call enter_host(sp_function *f, sp_values *results) {
  host_call saved = {f->context->kept.status ? SP_COPY(&f->arena, &f->context->kept, 1) : NULL,
                     f->rule_results};
  f->context->kept.status = SP_OK;
  f->rule_results = results;
  return saved;
}

static void leave_host(const sp_call *call, host_call saved, sp_status status) {
  sp_context *context = call->function->context;
  call->function->rule_results = saved.outer_results;
  bool has_cause = status != SP_OK && sp_context_take_error(context, &context->raised) != SP_OK;
  context->kept.status = SP_OK;
  if (saved.earlier) context->kept = *saved.earlier;
  if (has_cause) sp_fail_again(context);
  if (status != SP_OK) sp_reject(call, "a rule of %s failed", call->op->spec.name);
}

sp_values sp_run_host_rule(const sp_call *call) {
  sp_values results = {0};
  host_call saved = enter_host(call->function, &results);
  leave_host(call, saved, call->op->host.rule(call->op->host.user, call->function, call));
  if (!results.count) sp_reject(call, "the rule of %s gave no result", call->op->spec.name);
  return results;
}

static void run_gradient(const sp_call *call, const sp_value *dy, sp_value *dx) {
  host_call saved = enter_host(call->function, &(sp_values){0});
  leave_host(call, saved,
             call->op->host.gradient(call->op->gradient_user, call->function, call, dy, dx));
  for (int i = 0; i < call->operands.count; i++) {
    if (dx[i]) sp_require_value(call->function, dx[i]);
  }
}

static void set_rules(sp_op *op, const sp_op_definition *definition) {
  if (definition->rule) {
    op->host.rule = definition->rule;
    op->host.user = definition->user;
  }
  if (definition->gradient) {
    op->host.gradient = definition->gradient;
    op->gradient_user = definition->user;
    op->spec.grad = run_gradient;
  }
}

static void add_op(sp_context *context, const sp_op_definition *definition) {
  sp_arena *arena = context->arena;
  if (!sp_is_dotted_name(definition->name))
    sp_fail(context, SP_ERROR_INVALID,
            "an op's name must be a word, or words joined by dots, unlike '%s'", definition->name);
  sp_require(context, definition->rule ? definition : NULL, "the rule of a new op");
  sp_op *op = SP_NEW(arena, sp_op, 1);
  op->spec = (sp_op_spec){sp_arena_string(arena, definition->name),
                          sp_arena_string(arena, definition->signature), "An op of the host's."};
  op->host = *definition;
  op->host.onnx_domain = sp_arena_string(arena, definition->onnx_domain);
  op->host.onnx_name = sp_arena_string(arena, definition->onnx_name);
  sp_parse_signature(arena, op);
  for (int i = 0; i < op->params.count; i++) {
    if (op->params.items[i].is_spread || op->params.items[i].kind == SP_PARAM_FUNCTION)
      sp_fail(context, SP_ERROR_UNSUPPORTED, "only built-in ops may take '...' or a function");
  }
  set_rules(op, definition);
  sp_add_host_op(context, op);
}

static void change_op(sp_context *context, const sp_op_definition *definition) {
  sp_op *op = sp_find_op(context, definition->name);
  if (op->forward)
    sp_fail(context, SP_ERROR_INVALID, "to replace %s, give a gradient for %s", sp_op_label(op),
            sp_op_label(op->forward));
  if (sp_takes_bodies(op))
    sp_fail(context, SP_ERROR_INVALID, "the rules of %s cannot be replaced", sp_op_label(op));
  if (definition->opaque)
    sp_fail(context, SP_ERROR_INVALID,
            "an op that exists cannot be made opaque; keep it in sp_decompose instead");
  set_rules(op, definition);
}

sp_status sp_register_op_sized(sp_context *context, const sp_op_definition *definition,
                               size_t size) {
  if (!context) return SP_ERROR_INVALID;
  SP_PUBLIC(context, context->raised.status);
  sp_op_definition whole;
  sp_read_options(context, &whole, sizeof whole, definition, size);
  sp_require(context, whole.name, "the op's name");
  if (whole.signature) {
    add_op(context, &whole);
  } else {
    change_op(context, &whole);
  }
  SP_RETURN(context, SP_OK);
}
