// Ops that are not primitives, and that ONNX has a name for.
#include "prim/formats/onnx/export/export.h"

static bool has_axis(const sp_node *node) { return node->operands.items[0]->rank > 0; }

static sp_wire write_softmax(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return SP_EMIT(sp_is_op(node, "softmax") ? "Softmax" : "LogSoftmax", {x[0]},
                 {*sp_attr(node, "axis")});
}

static bool is_single(const sp_node *node) { return sp_dtypes[node->dtype].compute == SP_F32; }

static sp_wire write_relu(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return sp_wire_unary("Relu", x[0]);
}

static sp_wire write_sigmoid(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return sp_wire_unary("Sigmoid", x[0]);
}

static bool has_elements(sp_value x, int first_axis) {
  return sp_holds(sp_dim_ge(sp_count(x, SP_AXES(first_axis, x->rank)), 1));
}

static bool layer_norm_fits(const sp_node *node) {
  sp_value x = sp_input(node, "x");
  sp_shape row = {0};
  sp_append_dims(&row, x, sp_axis_of(node), x->rank);
  bool fits = is_single(node) && sp_has(node, "weight") && has_elements(x, sp_axis_of(node));
  for (int i = 1; i < node->operands.count; i++) fits &= sp_has_shape(node->operands.items[i], row);
  return fits;
}

static sp_wire write_layer_norm(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return SP_EMIT("LayerNormalization", {x[0], x[1], sp_has(node, "bias") ? x[2] : NULL},
                 {*sp_attr(node, "axis"), *sp_attr(node, "epsilon")});
}

static void note_dynamic(sp_dim dim, void *is_static) { *(bool *)is_static &= sp_is_constant(dim); }

static bool conv_fits(const sp_node *node) {
  bool fits = is_single(node) && has_elements(sp_input(node, "weight"), 0);
  for (int i = node->op->operand_count; i < node->op->params.count; i++)
    sp_for_each_dim(&node->args[i], note_dynamic, &fits);
  return fits;
}

// The attribute with an entry for each spatial dim, `copies` times over.
static sp_arg per_spatial_dim(sp_exporter *e, const sp_node *node, const char *name, int copies) {
  const sp_arg *given = sp_attr(node, name);
  int count = (node->operands.items[0]->rank - 2) * copies;
  sp_arg *items = SP_NEW(e->arena, sp_arg, count);
  for (int i = 0; i < count; i++) items[i] = *sp_item(given, i % sp_item_count(given));
  return sp_list_arg(items, count);
}

static sp_wire write_conv(sp_exporter *e, const sp_node *node, const sp_wire *x) {
  return SP_EMIT("Conv", {x[0], x[1]},
                 {SP_ATTR("strides", per_spatial_dim(e, node, "stride", 1)),
                  SP_ATTR("pads", per_spatial_dim(e, node, "padding", 2)),
                  SP_ATTR("dilations", per_spatial_dim(e, node, "dilation", 1)),
                  SP_ATTR("group", *sp_attr(node, "groups"))});
}

const sp_export_rule sp_export_composite_rules[] = {
    {"softmax", write_softmax, .fits = has_axis},
    {"log_softmax", write_softmax, .fits = has_axis},
    {"relu", write_relu, .fits = is_single},
    {"sigmoid", write_sigmoid, .fits = is_single},
    {"layer_norm", write_layer_norm, .fits = layer_norm_fits},
    {"conv", write_conv, .fits = conv_fits},
    {NULL},
};

// ---- A host's opaque ops

static void use_domain(sp_exporter *e, const char *domain) {
  for (int i = 0; i < e->domains.count; i++) {
    if (sp_same_text(e->domains.items[i], domain)) return;
  }
  SP_PUSH(e->arena, &e->domains, domain);
}

static SpOnnx__Node *node_with_operands(sp_exporter *e, const sp_node *node) {
  SP_ARRAY(sp_wire) inputs = {0};
  for (int i = 0; i < node->op->operand_count; i++) {
    for (int j = 0; j < sp_item_count(&node->args[i]); j++) {
      const sp_arg *arg = sp_item(&node->args[i], j);
      SP_PUSH(e->arena, &inputs, arg->kind == SP_ARG_VALUE ? e->wires[arg->as.value->id] : NULL);
    }
  }
  while (inputs.count && !inputs.items[inputs.count - 1]) inputs.count--;
  return sp_wire_list_node(e, node->op->host.onnx_name, inputs.items, inputs.count);
}

void sp_export_opaque(sp_exporter *e, const sp_node *node) {
  const sp_op *op = node->op;
  if (!op->host.onnx_name)
    sp_fail(e->arena->context, SP_ERROR_UNSUPPORTED,
            "cannot write ONNX: the opaque op %s (line %d) is bound to no ONNX name", op->spec.name,
            node->origin.line);
  SpOnnx__Node *message = node_with_operands(e, node);
  message->domain = (char *)sp_onnx_string(op->host.onnx_domain);
  use_domain(e, message->domain);
  for (int i = op->operand_count; i < op->params.count; i++)
    sp_wire_set_attribute(e, message, sp_named(op->params.items[i].name, node->args[i]));
  sp_wire *results = SP_NEW(e->arena, sp_wire, node->results.count);
  for (int i = 0; i < node->results.count; i++) {
    sp_value result = node->results.items[i];
    results[i] = e->wires[result->id] = sp_wire_new(e, NULL, result->dtype);
  }
  sp_wire_add_node(e, message, results, node->results.count);
}
