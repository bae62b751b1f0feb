// ONNX Runtime's QLinear ops. Each dequantises its inputs, applies the standard op that is its
// `target`, and quantises the result.
#include "prim/formats/onnx/import/quantized.h"

static sp_value as_input_0(const sp_onnx_node *node, sp_value y, int scale_index) {
  return sp_onnx_quantized_output(node, y, scale_index, sp_onnx_input(node, 0)->dtype);
}

static sp_value unary(const sp_onnx_node *node) {
  return as_input_0(node, SP_ONNX_AS(node, node->op->target, sp_onnx_dequantized_input(node, 0)),
                    3);
}

static sp_value binary(const sp_onnx_node *node) {
  sp_value x = sp_onnx_dequantized_input(node, 0), y = sp_onnx_dequantized_input(node, 3);
  return as_input_0(node, SP_ONNX_AS(node, node->op->target, x, y), 6);
}

static sp_value pool(const sp_onnx_node *node) {
  int last = sp_onnx_ranked_input(node, 0, 3, SP_MAX_RANK)->rank - 1;
  int channels = sp_onnx_flag(node, "channels_last", false) ? last : 1;
  sp_value x = sp_move_axis(sp_onnx_dequantized_input(node, 0), channels, 1);
  return as_input_0(node, sp_move_axis(SP_ONNX_AS(node, node->op->target, x), 1, channels), 3);
}

static sp_value softmax(const sp_onnx_node *node) {
  sp_onnx_node standard = *node;
  standard.opset = sp_onnx_required_int(node, "opset") < 13 ? 11 : 13;
  return unary(&standard);
}

static sp_value where(const sp_onnx_node *node) {
  sp_value x = sp_onnx_dequantized_input(node, 1), y = sp_onnx_dequantized_input(node, 4);
  return sp_onnx_quantized_output(node, sp_where(sp_onnx_input(node, 0), x, y), 7,
                                  sp_onnx_input(node, 1)->dtype);
}

static sp_value concat(const sp_onnx_node *node) {
  sp_values parts = {0};
  int index = 2;
  do {
    SP_PUSH(&node->f->arena, &parts, sp_onnx_dequantized_input(node, index));
  } while ((index += 3) < node->inputs.count);
  sp_value y = sp_onnx_apply_as(node, "Concat", parts.items, parts.count);
  return sp_onnx_quantized_output(node, y, 0, sp_onnx_input(node, 2)->dtype);
}

static const sp_onnx_op ops[] = {
    {"QLinearAdd", binary, "Add", .domain = SP_ONNX_MICROSOFT},
    {"QLinearAveragePool", pool, "AveragePool", .domain = SP_ONNX_MICROSOFT},
    {"QLinearConcat", concat, .domain = SP_ONNX_MICROSOFT},
    {"QLinearGlobalAveragePool", pool, "GlobalAveragePool", .domain = SP_ONNX_MICROSOFT},
    {"QLinearLeakyRelu", unary, "LeakyRelu", .domain = SP_ONNX_MICROSOFT},
    {"QLinearMul", binary, "Mul", .domain = SP_ONNX_MICROSOFT},
    {"QLinearSigmoid", unary, "Sigmoid", .domain = SP_ONNX_MICROSOFT},
    {"QLinearSoftmax", softmax, "Softmax", .domain = SP_ONNX_MICROSOFT},
    {"QLinearWhere", where, .domain = SP_ONNX_MICROSOFT},
};
SP_ONNX_FAMILY(qlinear, ops);
