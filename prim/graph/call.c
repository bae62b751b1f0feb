// Reading a call's operands and attributes by name.
#include <stdarg.h>
#include <stdio.h>

#include "prim/graph/call.h"

void sp_reject(const sp_call *call, const char *format, ...) {
  char message[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  sp_fail(call->function->context, SP_ERROR_INVALID, "%s", message);
}

const sp_arg *sp_node_find_arg(const sp_node *node, const char *name) {
  for (int i = 0; node && i < node->op->params.count; i++) {
    if (sp_same_text(node->op->params.items[i].name, name)) return &node->args[i];
  }
  return NULL;
}

sp_arg *sp_attr(const sp_call *call, const char *name) {
  const sp_arg *arg = sp_node_find_arg(call, name);
  if (!arg) sp_reject(call, "%s has no '%s'", call->op->spec.name, name);
  return (sp_arg *)arg;
}

bool sp_has(const sp_call *call, const char *name) {
  return sp_attr(call, name)->kind != SP_ARG_NONE;
}
sp_value sp_input(const sp_call *call, const char *name) { return sp_attr(call, name)->as.value; }
int64_t sp_int_attr(const sp_call *call, const char *name) {
  return sp_attr(call, name)->as.integer;
}
double sp_real_attr(const sp_call *call, const char *name) { return sp_attr(call, name)->as.real; }
bool sp_flag_attr(const sp_call *call, const char *name) { return sp_int_attr(call, name) != 0; }
sp_dim sp_size_attr(const sp_call *call, const char *name) { return sp_attr(call, name)->as.dim; }

bool sp_attr_is(const sp_call *call, const char *name, const char *text) {
  return sp_same_text(sp_attr(call, name)->as.text, text);
}

sp_dims sp_sizes_attr(const sp_call *call, const char *name) {
  const sp_arg *list = sp_attr(call, name);
  sp_dims dims = {SP_NEW(&call->function->arena, sp_dim, list->count), list->count, list->count};
  for (int i = 0; i < list->count; i++) dims.items[i] = list->as.items[i].as.dim;
  return dims;
}

sp_shape sp_shape_attr(const sp_call *call, const char *name) {
  const sp_arg *list = sp_attr(call, name);
  sp_shape shape = {0};
  for (int i = 0; i < list->count; i++) sp_append_dim(&shape, list->as.items[i].as.dim);
  return shape;
}

int sp_axis(const sp_call *call, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    sp_reject(call, "axis %lld is out of range for rank %d", (long long)axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

int sp_axis_attr(const sp_call *call, const char *name, int rank) {
  return sp_axis(call, sp_int_attr(call, name), rank);
}

int sp_axis_of(const sp_call *call) {
  return sp_axis_attr(call, "axis", call->operands.items[0]->rank);
}

sp_value sp_normalize_axis(sp_call *call) {
  sp_set_attr(call, "axis", sp_int_arg(sp_axis_of(call)));
  return NULL;
}

sp_axes sp_axes_attr(const sp_call *call, const char *name, int rank) {
  const sp_arg *list = sp_attr(call, name);
  if (list->kind == SP_ARG_NONE) return SP_AXES(0, rank);
  sp_axes axes = 0;
  for (int i = 0; i < sp_item_count(list); i++) {
    int axis = sp_axis(call, sp_item(list, i)->as.integer, rank ? rank : 1);
    if (axes & SP_AXIS(axis)) sp_reject(call, "axis %d is listed twice", axis);
    axes |= SP_AXIS(axis);
  }
  return rank ? axes : 0;
}

void sp_set_attr(sp_call *call, const char *name, sp_arg arg) {
  sp_arg *old = sp_attr(call, name);
  *old = sp_named(old->name, arg);
}

void sp_require_rank(const sp_call *call, const char *name, int least, int most) {
  int rank = sp_input(call, name)->rank;
  if (rank >= least && rank <= most) return;
  if (least == most) sp_reject(call, "'%s' must have rank %d, not %d", name, least, rank);
  sp_reject(call, "'%s' must have rank %s %d, not %d", name, rank < least ? "at least" : "at most",
            rank < least ? least : most, rank);
}

int64_t sp_known_size(sp_dim size) {
  int64_t value = sp_evaluate(size);
  if (value == SP_UNDEFINED) sp_fail_overflow(size->shapes->context);
  return value;
}

sp_number sp_scalar_number(const sp_arg *scalar, sp_dtype dtype) {
  if (scalar->kind == SP_ARG_REAL) return sp_convert((sp_number){scalar->as.real}, SP_F64, dtype);
  int64_t integer = scalar->kind == SP_ARG_DIM ? sp_known_size(scalar->as.dim) : scalar->as.integer;
  return sp_convert((sp_number){.integer = integer}, scalar->kind == SP_ARG_UINT ? SP_U64 : SP_I64,
                    dtype);
}

void sp_add_carrier(sp_node *node, sp_dim size, sp_value value) {
  if (sp_is_constant(size) || sp_node_size_value(node, size)) return;
  bool is_used = false;
  for (int i = node->op->operand_count; i < node->op->params.count; i++) {
    for (int j = 0; j < sp_item_count(&node->args[i]) && !is_used; j++) {
      is_used = sp_item(&node->args[i], j)->kind == SP_ARG_DIM &&
                sp_item(&node->args[i], j)->as.dim == size;
    }
  }
  if (is_used) SP_PUSH(&node->function->arena, &node->carriers, (sp_carrier){size, value});
}

sp_value sp_node_size_value(const sp_node *node, sp_dim size) {
  for (int i = 0; node && i < node->carriers.count; i++) {
    if (node->carriers.items[i].size == size) return node->carriers.items[i].value;
  }
  return NULL;
}
