// Activations and the softmax family.
#include <float.h>
#include <math.h>

#include "prim/formats/onnx/import/import.h"
#include "prim/ops/formulas.h"

static sp_value wide_input(const sp_onnx_node *node) {
  return sp_widen(sp_onnx_input(node, 0), NULL);
}

static sp_value narrowed(const sp_onnx_node *node, sp_value y) {
  return sp_cast(y, sp_onnx_input(node, 0)->dtype);
}

static sp_value relu(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  return sp_is_float(x->dtype) ? sp_unary("relu", x) : sp_maximum(x, 0);
}

static sp_value leaky_relu(const sp_onnx_node *node) {
  return SP_OP(node->f, "leaky_relu", SP_ARG(sp_onnx_input(node, 0)),
               SP_ATTR("slope", sp_onnx_real(node, "alpha", 0.01F)));
}

static sp_value prelu(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), slope = sp_onnx_input(node, 1);
  if (sp_is_float(x->dtype)) return SP_BINARY("prelu", x, slope);
  return sp_where(sp_less(x, 0), sp_mul(x, slope), x);
}

static sp_value elu_of(sp_value x, double alpha) {
  return SP_OP(x->function, "elu", SP_ARG(x), SP_ATTR("alpha", alpha));
}

static sp_value elu(const sp_onnx_node *node) {
  return elu_of(sp_onnx_input(node, 0), sp_onnx_real(node, "alpha", 1));
}

static sp_value selu(const sp_onnx_node *node) {
  if (!node->proto->n_attribute) return sp_unary("selu", sp_onnx_input(node, 0));
  sp_value y = elu_of(wide_input(node), sp_onnx_real(node, "alpha", 1.6732632F));
  return narrowed(node, sp_mul(y, sp_onnx_real(node, "gamma", 1.050701F)));
}

// Only the negative side is divided, so that the other cannot overflow in exp.
static sp_value celu(const sp_onnx_node *node) {
  double alpha = sp_onnx_real(node, "alpha", 1);
  sp_value x = wide_input(node), is_positive = sp_greater(x, 0);
  sp_value below = sp_unary("expm1", sp_div(sp_where(is_positive, 0, x), alpha));
  return narrowed(node, sp_where(is_positive, x, sp_mul(below, alpha)));
}

static sp_value gelu(const sp_onnx_node *node) {
  bool approximate = SP_ONNX_CHOICE(node, "approximate", "none", "tanh");
  return SP_OP(node->f, "gelu", SP_ARG(sp_onnx_input(node, 0)),
               SP_ATTR("approximate", approximate));
}

static sp_value swish(const sp_onnx_node *node) {
  double alpha = sp_onnx_real(node, "alpha", 1);
  if (alpha == 1) return sp_unary("silu", sp_onnx_input(node, 0));
  sp_value x = wide_input(node);
  return narrowed(node, sp_mul(x, sp_unary("sigmoid", sp_mul(x, alpha))));
}

static sp_value hard_sigmoid(const sp_onnx_node *node) {
  sp_value line = sp_add(sp_mul(wide_input(node), sp_onnx_real(node, "alpha", 0.2F)),
                         sp_onnx_real(node, "beta", 0.5));
  return narrowed(node, SP_OP(node->f, "clip", SP_ARG(line), SP_ATTR("min", 0), SP_ATTR("max", 1)));
}

static sp_value thresholded_relu(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  return sp_where(sp_greater(wide_input(node), sp_onnx_real(node, "alpha", 1)), x, 0);
}

static sp_value shrink(const sp_onnx_node *node) {
  double bias = sp_onnx_real(node, "bias", 0), limit = sp_onnx_real(node, "lambd", 0.5);
  sp_value x = wide_input(node);
  if (!sp_is_float(x->dtype)) x = sp_cast(x, SP_F64);
  sp_value above = sp_where(sp_greater(x, limit), sp_sub(x, bias), 0);
  return narrowed(node, sp_where(sp_less(x, -limit), sp_add(x, bias), above));
}

// A float constant as a number for the op `clip`, and otherwise a tensor or `none`. A bound of NaN
// limits nothing.
static sp_arg clip_bound(const sp_onnx_node *node, const char *name, int index, float fallback) {
  double number;
  if (node->opset < 11) {
    number = sp_onnx_real(node, name, fallback);
  } else {
    sp_value bound = sp_onnx_scalar(node, index);
    if (!bound || !bound->data || !sp_is_float(bound->dtype)) return SP_ARG(bound);
    number = sp_onnx_constant_reals(node, index).items[0];
  }
  return isnan(number) ? (sp_arg){0} : SP_ARG(number);
}

static sp_value as_bound_of(sp_value x, sp_arg bound) {
  if (!bound.kind) return NULL;
  return bound.kind == SP_ARG_VALUE ? bound.as.value : sp_scalar_like(x, bound);
}

// Before opset 11 a missing bound is the largest f32, which no integer reaches.
static sp_value clip(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0);
  float largest = sp_is_float(x->dtype) ? FLT_MAX : NAN;
  sp_arg low = clip_bound(node, "min", 1, -largest), high = clip_bound(node, "max", 2, largest);
  if (!low.kind && !high.kind) return x;
  if (low.kind != SP_ARG_VALUE && high.kind != SP_ARG_VALUE)
    return SP_OP(node->f, "clip", SP_ARG(x), SP_ATTR("min", low), SP_ATTR("max", high));
  sp_value least = as_bound_of(x, low);
  return sp_clamp(x, least, as_bound_of(x, high));
}

static sp_value hardmax_along(sp_value x, int axis) {
  sp_value best = SP_OP(x->function, "reduce_argmax", SP_ARG(x), SP_ATTR("axis", axis),
                        SP_ATTR("keepdim", (bool)true));
  return sp_cast(sp_equal(sp_iota(x->function, sp_size(x, axis), axis, x->rank), best), x->dtype);
}

// Before opset 13, a row is the axis together with every axis after it.
static sp_value over_rows(const sp_onnx_node *node) {
  sp_value x = sp_onnx_input(node, 0), rows = x;
  int axis = sp_onnx_axis_attr(node, node->opset < 13 ? 1 : -1, x->rank);
  if (node->opset < 13) {
    sp_shape shape = sp_shape_of(x);
    shape.rank = axis + 1;
    rows = sp_reshape(x, sp_with_dim(shape, axis, sp_count(x, SP_AXES(axis, x->rank))));
  }
  const char *op = node->op->target;
  rows = op ? SP_OP(node->f, op, SP_ARG(rows), SP_ATTR("axis", axis)) : hardmax_along(rows, axis);
  return sp_reshape(rows, sp_shape_of(x));
}

static const sp_onnx_op ops[] = {
    {"Celu", celu, .since = 12},
    {"Clip", clip},
    {"Elu", elu},
    {"Gelu", gelu, .since = 20},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", sp_onnx_direct, "hardswish", .since = 14},
    {"Hardmax", over_rows},
    {"LeakyRelu", leaky_relu},
    {"LogSoftmax", over_rows, "log_softmax"},
    {"Mish", sp_onnx_direct, "mish", .since = 18},
    {"PRelu", prelu},
    {"Relu", relu},
    {"Selu", selu},
    {"Shrink", shrink, .since = 9},
    {"Sigmoid", sp_onnx_direct, "sigmoid"},
    {"Softmax", over_rows, "softmax"},
    {"Softplus", sp_onnx_direct, "softplus"},
    {"Softsign", sp_onnx_direct, "softsign"},
    {"Swish", swish, .since = 24},
    {"Tanh", sp_onnx_direct, "tanh"},
    {"ThresholdedRelu", thresholded_relu, .since = 10},
};
SP_ONNX_FAMILY(activations, ops);
