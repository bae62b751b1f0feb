// Reductions and cores exist for f32, f64, i32 and i64. Narrower types are cast there and back,
// and the casts then fuse with their neighbours.
#include "lower/fuse/ir.h"

sp_dtype sp_vector_type(sp_dtype dtype) {
  return !sp_is_float(dtype) && sp_dtypes[dtype].bits < 32 ? SP_I32 : sp_dtypes[dtype].compute;
}

static bool needs_widening(const sp_node *node) {
  if (sp_is_op(node, "nonzero")) return node->dtype != SP_BOOL;
  if (sp_is_op(node, "put_along_axis") && sp_attr_is(node, "reduce", "assign")) return false;
  return sp_is_primitive(node->op) && (sp_is_reduction(node) || sp_is_core(node)) &&
         sp_vector_type(node->dtype) != node->dtype;
}

static void replay_widened(sp_replay *r, const sp_node *node) {
  sp_function *f = r->to;
  sp_value old = node->results.items[0];
  bool is_nonzero = sp_is_op(node, "nonzero");
  f->origin = node->origin;
  f->origin.op = sp_arena_string(&f->arena, node->origin.op);
  sp_arg *args = sp_replay_args(r, node);
  for (int i = 0; i < node->op->operand_count; i++) {
    if (node->op->params.items[i].kind <= SP_PARAM_BITS)
      args[i].as.value =
          sp_cast(args[i].as.value, is_nonzero ? SP_BOOL : sp_vector_type(node->dtype));
  }
  sp_value result = sp_apply_bound(f, node->op, sp_convert_arguments(f, node->op, args)).items[0];
  if (is_nonzero) sp_map_set_for(r->arena, &r->dims, old->dims[0], result->dims[0]);
  if (sp_is_op(node, "reduce_max") && !sp_is_float(old->dtype))
    result = sp_maximum(result, sp_dtypes[old->dtype].least);
  r->values[old->id] = sp_cast(result, old->dtype);
}

static void widen(sp_replay *r) {
  sp_replay_parameters(r);
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++)
    (needs_widening(nodes.items[i]) ? replay_widened : sp_replay_node)(r, nodes.items[i]);
  sp_replay_results(r);
}

static void require_kernels_for(sp_function *f, const sp_values *values) {
  for (int i = 0; i < values->count; i++) {
    sp_dtype dtype = values->items[i]->dtype;
    if (!sp_is_packed(dtype) && dtype != SP_I16 && (!sp_is_unsigned(dtype) || dtype == SP_U8))
      continue;
    sp_context *context = f->context;
    sp_function_free(f);
    sp_fail(context, SP_ERROR_UNSUPPORTED,
            "the native back end has no kernels for %s; use the reference back end",
            sp_dtypes[dtype].name);
  }
}

sp_function *sp_widen_narrow_ops(sp_function *f) {
  require_kernels_for(f, &f->parameters);
  for (int i = 0; i < f->body.count; i++) require_kernels_for(f, &f->body.items[i]->results);
  for (int i = 0; i < f->body.count; i++) {
    if (needs_widening(f->body.items[i])) return sp_run_pass_and_free(f, widen, NULL);
  }
  return f;
}
