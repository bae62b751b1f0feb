// Building ONNX messages. They borrow every string and tensor that they are given.
#include "prim/formats/onnx/export/export.h"

static void *new_message(sp_exporter *e, const ProtobufCMessageDescriptor *type) {
  void *message = sp_arena_take(e->arena, 1, type->sizeof_message);
  protobuf_c_message_init(type, message);
  return message;
}

char *sp_wire_unique_name(sp_exporter *e, sp_table *taken, const char *wanted) {
  bool is_named = wanted && *wanted;
  const char *name = is_named ? wanted : NULL;
  while (!name || sp_map_get_name(taken, name))
    name = sp_format(e->arena, "%s_%d", is_named ? wanted : "t", e->name_count++);
  sp_map_set_name(e->arena, taken, name, name);
  return (char *)name;
}

sp_wire sp_wire_new(sp_exporter *e, const char *wanted_name, sp_dtype dtype) {
  e->has_packed_types |= sp_is_packed(dtype);
  struct sp_wire wire = {e, sp_wire_unique_name(e, &e->names, wanted_name), dtype};
  return SP_COPY(e->arena, &wire, 1);
}

sp_bytes sp_wire_pack(sp_arena *arena, const ProtobufCMessage *message) {
  uint8_t *bytes = SP_NEW(arena, uint8_t, protobuf_c_message_get_packed_size(message));
  return (sp_bytes){bytes, protobuf_c_message_pack(message, bytes)};
}

// ---- Types, tensors and graphs

static SpOnnx__Dim *dim_message(sp_exporter *e, sp_dim dim) {
  SpOnnx__Dim *message = new_message(e, &sp_onnx__dim__descriptor);
  if (!dim) return message;
  message->has_dim_value = sp_is_constant(dim);
  message->dim_value = dim->constant;
  if (!sp_is_constant(dim))
    message->dim_param = (char *)(dim->symbol ? dim->symbol->name : sp_dim_string(e->arena, dim));
  return message;
}

static SpOnnx__Shape *shape_message(sp_exporter *e, const sp_shape *shape) {
  SpOnnx__Shape *message = new_message(e, &sp_onnx__shape__descriptor);
  message->n_dim = (size_t)shape->rank;
  message->dim = SP_NEW(e->arena, SpOnnx__Dim *, shape->rank);
  for (int axis = 0; axis < shape->rank; axis++)
    message->dim[axis] = dim_message(e, shape->dims[axis]);
  return message;
}

SpOnnx__ValueInfo *sp_wire_describe(sp_wire x, const sp_shape *shape) {
  sp_exporter *e = x->exporter;
  SpOnnx__TensorType *type = new_message(e, &sp_onnx__tensor_type__descriptor);
  type->has_elem_type = true;
  type->elem_type = sp_onnx_type_code(x->dtype);
  type->shape = shape ? shape_message(e, shape) : NULL;
  SpOnnx__ValueInfo *info = new_message(e, &sp_onnx__value_info__descriptor);
  info->name = (char *)x->name;
  info->type = new_message(e, &sp_onnx__type__descriptor);
  info->type->tensor_type = type;
  return info;
}

SpOnnx__Tensor *sp_wire_tensor_message(sp_exporter *e, const sp_tensor *tensor) {
  SpOnnx__Tensor *message = new_message(e, &sp_onnx__tensor__descriptor);
  message->n_dims = (size_t)tensor->rank;
  message->dims = SP_COPY(e->arena, tensor->shape, tensor->rank);
  message->has_data_type = true;
  message->data_type = sp_onnx_type_code(tensor->dtype);
  message->raw_data =
      (ProtobufCBinaryData){sp_tensor_bytes(e->arena->context, tensor), tensor->data};
  message->has_raw_data = message->raw_data.len > 0;
  return message;
}

void sp_write_onnx_tensor(sp_arena *scratch, const sp_tensor *tensor, const char *path) {
  const SpOnnx__Tensor *message = sp_wire_tensor_message(&(sp_exporter){.arena = scratch}, tensor);
  sp_bytes bytes = sp_wire_pack(scratch, &message->base);
  sp_write_file(scratch, path, &bytes, 1);
}

SpOnnx__Graph *sp_wire_graph_message(sp_exporter *e, const sp_wire_graph *graph, const char *name) {
  SpOnnx__Graph *message = new_message(e, &sp_onnx__graph__descriptor);
  message->name = (char *)name;
  message->n_node = (size_t)graph->nodes.count;
  message->node = graph->nodes.items;
  message->n_input = (size_t)graph->inputs.count;
  message->input = graph->inputs.items;
  message->n_output = (size_t)graph->outputs.count;
  message->output = graph->outputs.items;
  return message;
}

// ---- Attributes

static SpOnnx__Attribute *add_attribute(sp_exporter *e, SpOnnx__Node *node, const char *name,
                                        int type) {
  SpOnnx__Attribute *attribute = new_message(e, &sp_onnx__attribute__descriptor);
  attribute->name = (char *)name;
  attribute->has_type = true;
  attribute->type = type;
  SpOnnx__Attribute **all = SP_NEW(e->arena, SpOnnx__Attribute *, node->n_attribute + 1);
  for (size_t i = 0; i < node->n_attribute; i++) all[i] = node->attribute[i];
  all[node->n_attribute++] = attribute;
  node->attribute = all;
  return attribute;
}

static int64_t integer_of(sp_exporter *e, const SpOnnx__Node *node, const char *name,
                          const sp_arg *arg) {
  if (arg->kind == SP_ARG_INT || arg->kind == SP_ARG_BOOL) return arg->as.integer;
  if (arg->kind == SP_ARG_DTYPE) return sp_onnx_type_code(arg->as.dtype);
  if (arg->kind == SP_ARG_DIM && sp_is_constant(arg->as.dim)) return arg->as.dim->constant;
  sp_fail(e->arena->context, SP_ERROR_UNSUPPORTED,
          "cannot write %s as ONNX: its attribute '%s' must be made of constant integers",
          node->op_type, name);
}

void sp_wire_set_attribute(sp_exporter *e, SpOnnx__Node *node, sp_arg attribute) {
  const char *name = attribute.name;
  if (attribute.kind == SP_ARG_TEXT) {
    add_attribute(e, node, name, SP_ONNX_STRING)->s = (char *)attribute.as.text;
  } else if (attribute.kind == SP_ARG_REAL) {
    SpOnnx__Attribute *real = add_attribute(e, node, name, SP_ONNX_FLOAT);
    real->has_f = true;
    real->f = (float)attribute.as.real;
  } else if (attribute.kind == SP_ARG_LIST) {
    SpOnnx__Attribute *list = add_attribute(e, node, name, SP_ONNX_INTS);
    list->n_ints = (size_t)attribute.count;
    list->ints = SP_NEW(e->arena, int64_t, attribute.count);
    for (int i = 0; i < attribute.count; i++)
      list->ints[i] = integer_of(e, node, name, &attribute.as.items[i]);
  } else if (attribute.kind != SP_ARG_NONE) {
    SpOnnx__Attribute *integer = add_attribute(e, node, name, SP_ONNX_INT);
    integer->has_i = true;
    integer->i = integer_of(e, node, name, &attribute);
  }
}

void sp_wire_set_graph(sp_exporter *e, SpOnnx__Node *node, const char *name,
                       const sp_wire_graph *graph) {
  add_attribute(e, node, name, SP_ONNX_GRAPH)->g = sp_wire_graph_message(e, graph, name);
}

// ---- Nodes

static char **names_of(sp_exporter *e, const sp_wire *wires, int count) {
  char **names = SP_NEW(e->arena, char *, count);
  for (int i = 0; i < count; i++) names[i] = (char *)(wires[i] ? wires[i]->name : "");
  return names;
}

SpOnnx__Node *sp_wire_list_node(sp_exporter *e, const char *op, const sp_wire *inputs, int count) {
  SpOnnx__Node *node = new_message(e, &sp_onnx__node__descriptor);
  node->op_type = (char *)op;
  node->n_input = (size_t)count;
  node->input = names_of(e, inputs, count);
  return node;
}

SpOnnx__Node *sp_wire_node(const sp_wire_call *call) {
  sp_exporter *e = call->inputs[0]->exporter;
  int count = 1;
  while (count < SP_WIRE_MAX_INPUTS && call->inputs[count]) count++;
  SpOnnx__Node *node = sp_wire_list_node(e, call->op, call->inputs, count);
  for (int i = 0; i < SP_WIRE_MAX_ATTRIBUTES && call->attributes[i].name; i++)
    sp_wire_set_attribute(e, node, call->attributes[i]);
  return node;
}

void sp_wire_add_node(sp_exporter *e, SpOnnx__Node *node, const sp_wire *results, int count) {
  node->n_output = (size_t)count;
  node->output = names_of(e, results, count);
  SP_PUSH(e->arena, &e->graph.nodes, node);
}

sp_wire sp_wire_finish(sp_exporter *e, SpOnnx__Node *node, sp_dtype dtype) {
  sp_bytes key = sp_wire_pack(e->arena, &node->base);
  sp_wire result = sp_map_get(&e->graph.shared, key.data, key.size);
  if (result) return result;
  result = sp_wire_new(e, NULL, dtype);
  sp_wire_add_node(e, node, &result, 1);
  sp_map_set(e->arena, &e->graph.shared, key.data, key.size, result);
  return result;
}

sp_wire sp_wire_apply(const sp_wire_call *call) {
  return sp_wire_finish(call->inputs[0]->exporter, sp_wire_node(call), call->inputs[0]->dtype);
}

// ---- Constants. They are nodes, so that the initializers are just the weights.

sp_wire sp_wire_constant(sp_exporter *e, const sp_tensor *tensor) {
  SpOnnx__Node *node = sp_wire_list_node(e, "Constant", NULL, 0);
  add_attribute(e, node, "value", SP_ONNX_TENSOR)->t = sp_wire_tensor_message(e, tensor);
  return sp_wire_finish(e, node, tensor->dtype);
}

sp_wire sp_wire_ints(sp_exporter *e, const int64_t *values, int count) {
  return sp_wire_constant(e, &(sp_tensor){SP_I64, 1, {count}, SP_COPY(e->arena, values, count)});
}

sp_wire sp_wire_axes(sp_exporter *e, sp_axes axes) {
  int64_t listed[SP_MAX_RANK] = {0};
  int count = 0;
  for (; axes; axes &= axes - 1) listed[count++] = __builtin_ctz(axes);
  return sp_wire_ints(e, listed, count);
}

sp_wire sp_wire_scalar(sp_exporter *e, const sp_arg *scalar, sp_dtype dtype) {
  if (scalar->kind == SP_ARG_DIM && !sp_is_constant(scalar->as.dim))
    return sp_wire_cast(sp_wire_reshape(sp_wire_dim(e, scalar->as.dim), (sp_shape){0}), dtype);
  sp_tensor tensor = {dtype, .data = SP_NEW(e->arena, sp_number, 1)};
  sp_store(&tensor, 0, sp_scalar_number(scalar, dtype));
  return sp_wire_constant(e, &tensor);
}

sp_wire sp_wire_integer(sp_wire like, int64_t number) {
  sp_arg scalar = sp_int_arg(number);
  return sp_wire_scalar(like->exporter, &scalar, like->dtype);
}

sp_wire sp_wire_real(sp_wire like, double number) {
  sp_arg scalar = sp_real_arg(number);
  return sp_wire_scalar(like->exporter, &scalar, like->dtype);
}

// ---- Formulas

sp_wire sp_wire_concat(sp_exporter *e, const sp_wire *parts, int count, int axis) {
  if (count == 1) return parts[0];
  SpOnnx__Node *node = sp_wire_list_node(e, "Concat", parts, count);
  sp_wire_set_attribute(e, node, SP_ATTR("axis", axis));
  return sp_wire_finish(e, node, parts[0]->dtype);
}

sp_wire sp_wire_cast(sp_wire x, sp_dtype dtype) {
  if (x->dtype == dtype) return x;
  return SP_EMIT_AS(x->exporter, dtype, "Cast", {x}, {SP_ATTR("to", sp_dtype_arg(dtype))});
}

sp_wire sp_wire_unpack(sp_wire x) {
  return sp_is_packed(x->dtype) ? sp_wire_cast(x, sp_dtypes[x->dtype].compute) : x;
}

sp_wire sp_wire_widen(sp_wire x) {
  if (sp_is_float(x->dtype)) return sp_wire_cast(x, sp_dtypes[x->dtype].compute);
  bool fits_i32 = sp_dtypes[x->dtype].greatest <= INT32_MAX;
  return sp_wire_cast(x, fits_i32 ? SP_I32 : SP_I64);
}

static sp_dtype result_type(const char *op, sp_wire x) {
  static const char *const tests[] = {"Equal", "Less", "Greater", "GreaterOrEqual", "IsNaN"};
  for (int i = 0; i < SP_COUNT(tests); i++) {
    if (sp_same_text(op, tests[i])) return SP_BOOL;
  }
  return x->dtype;
}

sp_wire sp_wire_unary(const char *op, sp_wire x) { return sp_wire_binary(op, x, NULL); }

sp_wire sp_wire_binary(const char *op, sp_wire x, sp_wire y) {
  return sp_wire_finish(x->exporter, SP_NODE(op, {x, y}), result_type(op, x));
}

sp_wire sp_wire_with_real(const char *op, sp_wire x, double y) {
  return sp_wire_binary(op, x, sp_wire_real(x, y));
}

sp_wire sp_wire_with_integer(const char *op, sp_wire x, int64_t y) {
  return sp_wire_binary(op, x, sp_wire_integer(x, y));
}

sp_wire sp_wire_where(sp_wire condition, sp_wire x, sp_wire y) {
  return sp_wire_finish(x->exporter, SP_NODE("Where", {condition, x, y}), x->dtype);
}
