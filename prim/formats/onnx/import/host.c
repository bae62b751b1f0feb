// Nodes that a host has bound to an op of its own. Inputs go by position, and attributes by name.
#include "prim/formats/onnx/import/reader.h"

static sp_arg list_of(const sp_onnx_node *node, const SpOnnx__Attribute *attribute) {
  bool is_real = attribute->type == SP_ONNX_FLOATS;
  int count = (int)(is_real ? attribute->n_floats : attribute->n_ints);
  sp_arg *items = SP_NEW(&node->f->arena, sp_arg, count);
  for (int i = 0; i < count; i++)
    items[i] = is_real ? sp_real_arg(attribute->floats[i]) : sp_int_arg(attribute->ints[i]);
  return sp_list_arg(items, count);
}

// ONNX writes flags and types as integers.
static sp_arg integer_for(const sp_onnx_node *node, const sp_op *op, const char *name) {
  for (int i = op->operand_count; i < op->params.count; i++) {
    const sp_param *param = &op->params.items[i];
    if (!sp_same_text(param->name, name)) continue;
    if (param->kind == SP_PARAM_FLAG) return sp_bool_arg(sp_onnx_flag(node, name, false));
    if (param->kind == SP_PARAM_DTYPE) return sp_dtype_arg(sp_onnx_dtype(node, name, SP_F32));
  }
  return sp_int_arg(sp_onnx_int(node, name, 0));
}

static sp_arg attribute_for(const sp_onnx_node *node, const sp_op *op,
                            const SpOnnx__Attribute *attribute) {
  switch (attribute->type) {
    case SP_ONNX_INT: return integer_for(node, op, attribute->name);
    case SP_ONNX_FLOAT: return sp_real_arg(attribute->f);
    case SP_ONNX_STRING: return sp_text_arg(sp_onnx_string(attribute->s));
    case SP_ONNX_INTS:
    case SP_ONNX_FLOATS: return list_of(node, attribute);
    default: sp_onnx_refuse(node, "a host's op cannot take the attribute '%s'", attribute->name);
  }
}

void sp_onnx_apply_host_op(const sp_onnx_node *node, const sp_op *op) {
  sp_function *f = node->f;
  SP_ARRAY(sp_arg) args = {0};
  for (int i = 0; i < node->inputs.count; i++) sp_onnx_optional(node, i);  // Each is a tensor.
  for (int i = 0; i < node->inputs.count; i++) {
    if (i == op->operand_count - 1 && op->params.items[i].is_list) {
      SP_PUSH(&f->arena, &args, sp_values_arg(f, node->inputs.items + i, node->inputs.count - i));
      break;
    }
    SP_PUSH(&f->arena, &args, sp_value_arg(node->inputs.items[i]));
  }
  for (size_t i = 0; i < node->proto->n_attribute; i++) {
    const SpOnnx__Attribute *attribute = node->proto->attribute[i];
    SP_PUSH(&f->arena, &args, sp_named(attribute->name, attribute_for(node, op, attribute)));
  }
  sp_values results = sp_apply_bound(f, op, sp_bind_arguments(f, op, args.items, args.count));
  for (int i = 0; i < results.count; i++) sp_onnx_set_output(node, i, results.items[i]);
}
