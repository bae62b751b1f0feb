// RNN, GRU, LSTM, and ONNX Runtime's LSTM with 8-bit weights.
#include <math.h>
#include <strings.h>

#include "prim/formats/onnx/import/quantized.h"

// Each takes `count` numbers: the next alpha, and then the next beta. NaN marks one with no
// default.
static const struct activation {
  const char *name, *ours;
  int count;
  float defaults[2];
} activations[] = {{"Sigmoid", "sigmoid"},
                   {"Tanh", "tanh"},
                   {"Relu", "relu"},
                   {"Softsign", "softsign"},
                   {"Softplus", "softplus"},
                   {"LeakyRelu", "leaky_relu", 1, {0.01F}},
                   {"ThresholdedRelu", "thresholded_relu", 1, {1}},
                   {"Elu", "elu", 1, {1}},
                   {"Affine", "affine", 2, {NAN, NAN}},
                   {"ScaledTanh", "scaled_tanh", 2, {NAN, NAN}},
                   {"HardSigmoid", "hard_sigmoid", 2, {0.2F, 0.5F}}};

static const struct activation *find_activation(const sp_onnx_node *node, const char *name) {
  for (int i = 0; i < SP_COUNT(activations); i++) {
    if (strcasecmp(activations[i].name, name) == 0) return &activations[i];
  }
  sp_onnx_refuse(node, "the activation '%s'", name);
}

static sp_arg read_activations(const sp_onnx_node *node, size_t directions) {
  const SpOnnx__Attribute *names = sp_onnx_attr(node, "activations", SP_ONNX_STRINGS);
  const sp_onnx_reals numbers[] = {sp_onnx_real_list(node, "activation_alpha"),
                                   sp_onnx_real_list(node, "activation_beta")};
  size_t count = names ? names->n_strings : 0;
  // The default of RNN lists two, whatever the direction, and some files spell that out.
  if (count == 2 && sp_same_text(node->op->target, "rnn")) count = directions;
  sp_text text = {&node->f->arena};
  int used[2] = {0};
  for (size_t i = 0; i < count; i++) {
    const struct activation *a = find_activation(node, names->strings[i]);
    sp_writef(&text, "%s%s", i ? ", " : "", a->ours);
    for (int j = 0; j < a->count; j++) {
      const double number =
          used[j] < numbers[j].count ? numbers[j].items[used[j]++] : a->defaults[j];
      if (isnan(number)) sp_onnx_reject(node, "%s needs an alpha and a beta", a->name);
      sp_write(&text, j ? ", " : "(");
      sp_write_real(&text, number, false);
    }
    if (a->count) sp_write(&text, ")");
  }
  return count ? sp_text_arg(text.bytes) : (sp_arg){0};
}

// ONNX does not say what the last state of an empty row is. ONNX Runtime gives zeros.
static sp_value cleared_where_empty(sp_value state, sp_value lengths, bool is_batch_first) {
  sp_value is_empty = sp_unsqueeze(sp_equal(lengths, 0), 1);
  return sp_where(is_batch_first ? sp_unsqueeze(is_empty, 1) : is_empty, 0, state);
}

static void layer_with(const sp_onnx_node *node, sp_value w, sp_value r, bool is_batch_first) {
  static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
  const char *op = node->op->target;
  const bool is_lstm = sp_same_text(op, "lstm");
  const int direction = sp_onnx_choice(node, "direction", directions);
  sp_arg args[13] = {SP_ARG(sp_onnx_input(node, 0)), SP_ARG(w), SP_ARG(r)};
  int count = 3;
  for (; count < (is_lstm ? 8 : 6); count++) args[count] = SP_ARG(sp_onnx_optional(node, count));
  args[count++] = SP_ATTR("direction", directions[direction]);
  args[count++] = SP_ATTR("batch_first", is_batch_first);
  args[count++] = sp_named("activations", read_activations(node, direction == 2 ? 2 : 1));
  if (sp_onnx_has(node, "clip")) args[count++] = SP_ATTR("clip", sp_onnx_real(node, "clip", 0));
  const char *option = is_lstm ? "input_forget" : "linear_before_reset";
  if (!sp_same_text(op, "rnn")) args[count++] = SP_ATTR(option, sp_onnx_flag(node, option, false));
  if (sp_onnx_has(node, "hidden_size")) {
    sp_check(node->f, sp_dim_eq(sp_size(r, 2), sp_onnx_int(node, "hidden_size", 0)),
             "'hidden_size' must be the size of R's state");
  }
  const sp_values results = sp_apply_named(node->f, op, args, count);
  sp_value lengths = sp_onnx_optional(node, 4);
  for (int i = 0; i < results.count; i++) {
    sp_value y = results.items[i];
    sp_onnx_set_output(node, i, i && lengths ? cleared_where_empty(y, lengths, is_batch_first) : y);
  }
}

static void layer(const sp_onnx_node *node) {
  sp_value w = sp_onnx_input(node, 1), r = sp_onnx_ranked_input(node, 2, 3, 3);
  layer_with(node, w, r, node->opset >= 14 && sp_onnx_flag(node, "layout", false));
}

// A scale or zero point, shaped to broadcast to weights of [directions, inputs, gates * hidden].
static sp_value for_weights(sp_value x, sp_value weights) {
  sp_dim directions = sp_size(weights, 0);
  if (x->rank == 1) {
    sp_require_shape(x, SP_SHAPE(x->function, directions),
                     "a scale or zero point must have a number for each direction");
    return sp_unsqueeze(sp_unsqueeze(x, 1), 1);
  }
  sp_require_shape(x, SP_SHAPE(x->function, directions, sp_size(weights, 2)),
                   "a scale or zero point must be [directions] or [directions, 4 * hidden]");
  return sp_unsqueeze(x, 1);
}

// The zero point follows the scale. The integers are the transpose of what LSTM takes.
static sp_value dequantized_weights(const sp_onnx_node *node, int index, int scale) {
  sp_onnx_ranked_input(node, index, 3, 3);
  const sp_onnx_factor w = sp_onnx_input_factor(node, index, scale, scale + 1);
  sp_value zero_point = w.zero_point ? for_weights(w.zero_point, w.integers) : NULL;
  sp_value centered = sp_centered(w.integers, zero_point, w.scale->dtype);
  return sp_swap_axes(sp_mul(centered, for_weights(w.scale, w.integers)), 1, 2);
}

// The input and the state stay floats. ONNX Runtime rounds them to 8 bits, by a range that depends
// on how its threads share the batch.
static void quantized_lstm(const sp_onnx_node *node) {
  sp_value w = dequantized_weights(node, 1, 8), r = dequantized_weights(node, 2, 10);
  layer_with(node, w, r, false);
}

static const sp_onnx_op ops[] = {
    {"GRU", .target = "gru", .list_rule = layer},
    {"LSTM", .target = "lstm", .list_rule = layer},
    {"RNN", .target = "rnn", .list_rule = layer},
    {"DynamicQuantizeLSTM", .domain = SP_ONNX_MICROSOFT, .target = "lstm",
     .list_rule = quantized_lstm},
};
SP_ONNX_FAMILY(recurrent, ops);
