// The one constructor: it checks, infers, folds and shares.
#include "base/cancel.h"
#include "prim/graph/bodies.h"

static bool keeps(const sp_call *call) {
  const sp_function *f = call->function;
  if (!f->keeps) return true;
  return !(f->target.lacking & SP_PRIMITIVE_BIT(call->op->primitive)) &&
         f->keeps(f->keeps_data, call);
}

bool sp_is_opaque(const sp_op *op) {
  return op->forward ? sp_is_opaque(op->forward) && !op->forward->spec.grad : op->host.opaque;
}

bool sp_computes_wider(const sp_call *call) {
  const sp_op *op = call->op;
  if (!sp_is_float(call->dtype) || sp_is_wide_float(call->dtype) || op->host.opaque) return false;
  for (int i = 0; i < op->operand_count; i++) {
    sp_param_kind kind = op->params.items[i].kind;
    if (kind == SP_PARAM_NUMBER || kind == SP_PARAM_FLOAT) return true;
  }
  return false;
}

sp_value sp_widen(sp_value value, void *unused) {
  return sp_is_float(value->dtype) ? sp_cast(value, sp_dtypes[value->dtype].compute) : value;
}

static sp_values run_rule(const sp_call *call) {
  const sp_op_spec *spec = &call->op->spec;
  if (call->op->host.rule) return sp_run_host_rule(call);
  return spec->list_rule ? spec->list_rule(call) : sp_one_value(spec->rule(call));
}

sp_values sp_expand_call(const sp_call *call) {
  if (call->op->forward) return sp_expand_gradient(call);
  if (!sp_computes_wider(call)) return run_rule(call);
  sp_call wide = sp_make_call(call->function, call->op, sp_map_operands(call, sp_widen, NULL));
  sp_values results = run_rule(&wide);
  for (int i = 0; i < results.count; i++) {
    if (results.items[i]->dtype == wide.dtype)
      results.items[i] = sp_cast(results.items[i], call->dtype);
  }
  return results;
}

static struct sp_result *add_result(sp_node *node, const sp_type *type) {
  sp_value result = sp_new_value(node->function, node, type);
  SP_PUSH(&node->function->arena, &node->results, result);
  return (struct sp_result *)result;
}

static sp_values keep_composite(sp_call *call) {
  sp_function *f = call->function;
  int effects = f->effect_count;
  call->first_symbol = f->shapes.symbols.count;
  f->hidden_depth++;
  sp_values inner = sp_expand_call(call);
  f->hidden_depth--;
  call->expansion = inner;
  call->end_symbol = f->shapes.symbols.count;
  call->has_effect = f->effect_count != effects;
  sp_node *node = sp_add_node(call);
  for (int i = 0; i < inner.count; i++) {
    sp_type type = sp_type_of(inner.items[i]);
    struct sp_result *result = add_result(node, &type);
    if (sp_is_opaque(call->op)) continue;
    result->contents = inner.items[i]->contents;
    result->may_wrap = inner.items[i]->may_wrap;
    result->data = inner.items[i]->data;
  }
  sp_reveal(node);
  return node->results;
}

// The node only remembers the results. One that was hidden cannot serve a visible call, whose
// primitives must each be revealed in turn.
static sp_values inline_composite(sp_call *call, sp_node *known) {
  sp_function *f = call->function;
  if (known && f->hidden_depth) return known->results;
  sp_values results = sp_expand_call(call);
  sp_node *node = known ? known : sp_add_node(call);
  node->results = results;
  node->is_visible = !f->hidden_depth;
  return results;
}

static sp_value replace_primitive(const sp_call *call, const sp_type *type) {
  sp_values results = sp_expand_call(call);
  if (results.count != 1 || results.items[0]->dtype != type->dtype ||
      results.items[0]->rank != type->shape.rank) {
    sp_reject(call, "the rule of %s must give one %s", call->op->spec.name,
              sp_type_string(&call->function->arena, type));
  }
  sp_require_shape(results.items[0], type->shape,
                   "a primitive's rule must give the primitive's shape");
  return results.items[0];
}

static sp_values apply_primitive(sp_call *call) {
  sp_function *f = call->function;
  const sp_op_spec *spec = &call->op->spec;
  sp_value other = spec->normalize ? spec->normalize(call) : NULL;
  if (!other) other = sp_apply_unpacked(call);
  if (other) return sp_one_value(other);
  sp_node *node = sp_find_node(call);
  if (!node) {
    call->first_symbol = f->shapes.symbols.count;
    sp_type type = spec->infer(call);
    call->end_symbol = f->shapes.symbols.count;
    if (spec->simplify && (other = spec->simplify(call, &type))) return sp_one_value(other);
    sp_contents contents = sp_find_contents(call, &type);
    if ((other = sp_fold(call, &type, contents))) return sp_one_value(other);
    if ((spec->rule || call->op->host.rule) && !keeps(call))
      return sp_one_value(replace_primitive(call, &type));
    node = sp_add_node(call);
    struct sp_result *result = add_result(node, &type);
    result->contents = contents.dims;
    result->may_wrap = contents.may_wrap;
    result->data = sp_constant_data(call, &type);
  }
  sp_reveal(node);
  return node->results;
}

static sp_values construct(sp_call *call) {
  if (sp_is_primitive(call->op)) return apply_primitive(call);
  sp_node *known = sp_find_node(call);
  if (known && known->is_visible) return known->results;
  if (!sp_is_opaque(call->op) && !keeps(call)) return inline_composite(call, known);
  if (!known) return keep_composite(call);
  sp_reveal(known);
  return known->results;
}

// A copy, which the caller may change.
static sp_values for_caller(sp_function *f, sp_values results) {
  return (sp_values){SP_COPY(&f->arena, results.items, results.count), results.count,
                     results.count};
}

// The call only borrows its bodies, so it is never kept. Its rule sees to any tape.
static sp_values apply_with_bodies(sp_function *f, const sp_op *op, sp_arg *args) {
  sp_call call = sp_make_call(f, op, args);
  return for_caller(f, sp_expand_call(&call));
}

sp_values sp_apply_bound(sp_function *f, const sp_op *op, sp_arg *args) {
  f->rule_steps = f->depth ? f->rule_steps + 1 : 0;
  if (f->rule_steps > SP_MAX_RULE_STEPS) {
    sp_fail(f->context, SP_ERROR_LIMIT, "its expansion is past the limit of %d steps",
            SP_MAX_RULE_STEPS);
  }
  sp_stop_if_cancelled(f->context);
  if (sp_takes_bodies(op)) return apply_with_bodies(f, op, args);
  if (f->tape) return sp_record(f, op, args);
  if (++f->depth > SP_MAX_RULE_DEPTH) {
    sp_fail(f->context, SP_ERROR_LIMIT,
            "rules nest past the limit of %d levels; does the rule of %s call itself?",
            SP_MAX_RULE_DEPTH, op->spec.name);
  }
  sp_call call = sp_make_call(f, op, args);
  sp_values results = construct(&call);
  f->depth--;
  return for_caller(f, results);
}

sp_values sp_apply_named(sp_function *f, const char *name, const sp_arg *args, int count) {
  const sp_op *op = sp_builtin_op(f->context, name);
  return sp_apply_bound(f, op, sp_bind_arguments(f, op, args, count));
}
