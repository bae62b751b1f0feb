// Gradients through quantised layers. Integers carry no gradient, so each integer tensor that comes
// from quantising a float has a proxy: the same calls in floats, without the rounding. Where a
// model returns to floats, `straight_through` sends the gradient there. Only `grad` reads a proxy,
// and `decompose` drops it.
#include "prim/formats/onnx/import/quantized.h"
#include "prim/formats/onnx/import/reader.h"

typedef struct sp_onnx_tracker {
  sp_onnx_reader *r;
  sp_table proxies;  // By the integer value.
  int next;          // The first node of the function's body that has not been looked at.
} tracker;

static sp_value with_proxy(const tracker *t, sp_value x) {
  sp_value proxy = sp_map_get_for(&t->proxies, x), exact = sp_cast(x, SP_F32);
  return proxy ? SP_BINARY("straight_through", exact, proxy) : exact;
}

// An element that saturates gets no gradient.
static sp_value proxy_of_quantize(const sp_node *node) {
  const sp_dtype_info *type = &sp_dtypes[node->results.items[0]->dtype];
  sp_value rounded = sp_to_grid(node, true);
  sp_value saturates = sp_or(sp_less(rounded, type->least), sp_greater(rounded, type->greatest));
  return sp_where(saturates, 0, sp_to_grid(node, false));
}

static bool shares_call_type(const sp_param *param) {
  return param->kind == SP_PARAM_ANY || param->kind == SP_PARAM_NUMBER;
}

static bool reads_a_proxy(const tracker *t, const sp_node *node) {
  for (int i = 0; i < node->operands.count; i++) {
    if (sp_map_get_for(&t->proxies, node->operands.items[i])) return true;
  }
  return false;
}

static sp_arg in_floats(const tracker *t, sp_function *f, const sp_arg *operand) {
  if (operand->kind == SP_ARG_NONE) return *operand;
  if (operand->kind == SP_ARG_VALUE) return SP_ARG(with_proxy(t, operand->as.value));
  sp_arg *items = SP_NEW(&f->arena, sp_arg, operand->count);
  for (int i = 0; i < operand->count; i++) items[i] = in_floats(t, f, &operand->as.items[i]);
  return sp_list_arg(items, operand->count);
}

// An op that takes any type of number, such as reshape, gather or max_pool, is its own proxy.
static sp_values apply_in_floats(const tracker *t, const sp_node *node) {
  sp_function *f = node->function;
  const sp_op *op = node->op;
  if (!op->operand_count || !shares_call_type(op->params.items) || !sp_is_integer(node->dtype) ||
      op->host.rule)
    return (sp_values){0};
  sp_arg *args = SP_COPY(&f->arena, node->args, op->params.count);
  for (int i = 0; i < op->operand_count; i++) {
    if (shares_call_type(&op->params.items[i])) args[i] = in_floats(t, f, &args[i]);
  }
  return sp_apply_bound(f, op, sp_convert_arguments(f, op, args));
}

static sp_values proxies_of(const tracker *t, const sp_node *node) {
  const sp_value *in = node->operands.items;
  if (sp_is_op(node, "quantize")) return sp_one_value(proxy_of_quantize(node));
  if (sp_is_op(node, "dynamic_quantize"))
    return sp_one_value(sp_div(in[0], sp_stop_gradient(node->results.items[1])));
  if (!reads_a_proxy(t, node)) return (sp_values){0};
  if (sp_primitive_of(node) == SP_OP_CAST) return sp_one_value(with_proxy(t, in[0]));
  bool is_conv = sp_is_op(node, "integer_conv");
  if (!is_conv && !sp_is_op(node, "integer_matmul")) return apply_in_floats(t, node);
  sp_value x = with_proxy(t, in[0]), y = with_proxy(t, in[1]);
  return sp_one_value(is_conv ? sp_centered_conv(node, x, y, SP_F32)
                              : sp_centered_matmul(node, x, y, SP_F32));
}

static void track(tracker *t, const sp_node *node) {
  if (!node->results.count || !sp_is_integer(node->results.items[0]->dtype)) return;
  sp_values proxies = proxies_of(t, node);
  for (int i = 0; i < proxies.count; i++) {
    if (sp_is_float(proxies.items[i]->dtype))
      sp_map_set_for(t->r->arena, &t->proxies, node->results.items[i],
                     sp_cast(proxies.items[i], SP_F32));
  }
}

sp_value sp_onnx_differentiable(const sp_onnx_node *node, sp_value x) {
  sp_onnx_reader *r = node->reader;
  sp_function *f = node->f;
  if (!r->nesting.tracker) r->nesting.tracker = SP_COPY(r->arena, &(tracker){r}, 1);
  tracker *t = r->nesting.tracker;
  for (int end = f->body.count; t->next < end; t->next++) track(t, f->body.items[t->next]);
  return sp_map_get_for(&t->proxies, x) ? with_proxy(t, x) : NULL;
}

sp_value sp_onnx_to_float(const sp_onnx_node *node, sp_value x, sp_dtype dtype) {
  sp_value traced = sp_onnx_differentiable(node, x), exact = sp_cast(x, dtype);
  if (!traced || traced->dtype == dtype) return traced ? traced : exact;
  return SP_BINARY("straight_through", exact, sp_cast(traced, dtype));
}
