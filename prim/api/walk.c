// Reading a function from the host.
#include "prim/rules/build.h"

static sp_value item(const sp_values *values, int index) {
  return index >= 0 && index < values->count ? values->items[index] : NULL;
}

int sp_function_parameter_count(const sp_function *function) {
  return function ? function->parameters.count : 0;
}
sp_value sp_function_parameter(const sp_function *function, int index) {
  return function ? item(&function->parameters, index) : NULL;
}
int sp_function_result_count(const sp_function *function) {
  return function ? function->results.count : 0;
}
sp_value sp_function_result(const sp_function *function, int index) {
  return function ? item(&function->results, index) : NULL;
}
const char *sp_function_result_name(const sp_function *function, int index) {
  sp_value result = sp_function_result(function, index);
  if (!result) return NULL;
  return function->result_names.items[index] ? function->result_names.items[index] : result->name;
}

int sp_function_node_count(const sp_function *function) {
  if (!function) return 0;
  SP_PUBLIC(function->context, -1);
  SP_RETURN(function->context, sp_live_nodes(function).count);
}

const sp_node *sp_function_node(const sp_function *function, int index) {
  return index >= 0 && index < sp_function_node_count(function) ? function->live.items[index]
                                                                : NULL;
}

const char *sp_node_op(const sp_node *node) { return node ? sp_op_label(node->op) : NULL; }
const sp_function *sp_node_function(const sp_node *node) { return node ? node->function : NULL; }
int sp_node_arg_count(const sp_node *node) { return node ? node->op->params.count : 0; }
const sp_arg *sp_node_arg(const sp_node *node, int index) {
  return index >= 0 && index < sp_node_arg_count(node) ? &node->args[index] : NULL;
}
int sp_node_result_count(const sp_node *node) { return node ? node->results.count : 0; }
sp_value sp_node_result(const sp_node *node, int index) {
  return node ? item(&node->results, index) : NULL;
}

const char *sp_node_source(const sp_node *node, int *line) {
  if (line) *line = node ? node->origin.line : 0;
  return node && node->origin.op ? node->origin.op : sp_node_op(node);
}

sp_dtype sp_value_dtype(sp_value value) { return value ? value->dtype : SP_BOOL; }
int sp_value_rank(sp_value value) { return value ? value->rank : 0; }
sp_dim sp_value_dim(sp_value value, int axis) {
  return axis >= 0 && axis < sp_value_rank(value) ? value->dims[axis] : NULL;
}
const char *sp_value_name(sp_value value) { return value ? value->name : NULL; }

bool sp_value_data(sp_value value, sp_tensor *tensor) {
  if (!value || !tensor) return false;
  *tensor = (sp_tensor){value->dtype, value->rank};
  tensor->data = value->node && value->node->blob ? value->node->blob->data : (void *)value->data;
  for (int axis = 0; axis < value->rank; axis++) tensor->shape[axis] = value->dims[axis]->constant;
  return tensor->data != NULL;
}
