// Recurrent layers, as the ops that runtimes have written by hand.
#include "prim/formats/onnx/export/export.h"

enum { X, W, R, BIAS, LENGTHS, FIRST_STATE, MOST_INPUTS = 8 };

static bool has_usual_activations(const sp_node *node) {
  const sp_param *param = node->op->params.items;
  while (!sp_same_text(param->name, "activations")) param++;
  return sp_attr_is(node, "activations", param->fallback.as.text);
}

static bool is_positive_constant(sp_dim dim) { return sp_is_constant(dim) && dim->constant > 0; }

static bool fits(const sp_node *node) {
  return sp_dtypes[node->dtype].compute == SP_F32 && has_usual_activations(node) &&
         is_positive_constant(sp_size(sp_input(node, "r"), 2)) &&
         is_positive_constant(sp_size(sp_input(node, "w"), 2)) &&
         (!sp_has(node, "clip") || sp_real_attr(node, "clip") > 0);
}

static sp_wire transposed(sp_wire x, const int *perm, int rank) {
  sp_arg items[4];
  for (int i = 0; i < rank; i++) items[i] = sp_int_arg(perm[i]);
  return SP_EMIT("Transpose", {x}, {SP_ATTR("perm", sp_list_arg(items, rank))});
}

// ONNX Runtime has no kernels for `layout`.
static sp_wire swapped_if_batch_first(const sp_node *node, sp_wire x) {
  return x && sp_flag_attr(node, "batch_first") ? transposed(x, (const int[]){1, 0, 2}, 3) : x;
}

static void write_node(sp_exporter *e, const sp_node *node, const sp_wire *inputs,
                       sp_wire *results) {
  const bool is_lstm = sp_is_op(node, "lstm"), is_gru = sp_is_op(node, "gru");
  int count = MOST_INPUTS;
  while (!inputs[count - 1]) count--;
  SpOnnx__Node *message = sp_wire_list_node(e,
                                            is_lstm  ? "LSTM"
                                            : is_gru ? "GRU"
                                                     : "RNN",
                                            inputs, count);
  sp_wire_set_attribute(e, message, SP_ATTR("hidden_size", sp_size(sp_input(node, "r"), 2)));
  sp_wire_set_attribute(e, message, *sp_attr(node, "direction"));
  sp_wire_set_attribute(e, message, *sp_attr(node, "clip"));
  if (is_lstm || is_gru)
    sp_wire_set_attribute(e, message,
                          *sp_attr(node, is_lstm ? "input_forget" : "linear_before_reset"));
  for (int i = 0; i < node->results.count; i++) results[i] = sp_wire_new(e, NULL, SP_F32);
  sp_wire_add_node(e, message, results, node->results.count);
  // A row of no steps keeps its first state, where ONNX Runtime would give zeros.
  for (int i = 1; i < node->results.count && inputs[LENGTHS]; i++) {
    sp_wire first = inputs[FIRST_STATE + i - 1];
    if (!first) continue;
    sp_wire is_empty =
        SP_EMIT("Unsqueeze", {SP_WIRE("Equal", inputs[LENGTHS], 0), sp_wire_axes(e, SP_AXIS(1))});
    results[i] = sp_wire_where(is_empty, first, results[i]);
  }
}

// Runtimes refuse an empty input.
static void write_guarded(sp_exporter *e, const sp_node *node, const sp_wire *inputs, sp_dim steps,
                          sp_dim batch, sp_wire *results) {
  sp_value r = sp_input(node, "r");
  const sp_shape state = SP_SHAPE(node->function, r->dims[0], batch, r->dims[2]);
  sp_wire shapes[] = {sp_wire_dims(e, sp_insert_dim(state, 0, steps).dims, 4),
                      sp_wire_dims(e, state.dims, 3)};
  SpOnnx__Node *choice =
      SP_NODE("If", {SP_WIRE("Equal", sp_wire_dim(e, sp_dim_min(steps, batch)), 0)});
  sp_wire_graph outer = sp_wire_open_graph(e);
  for (int i = 0; i < node->results.count; i++) {
    sp_wire first = i ? inputs[FIRST_STATE + i - 1] : NULL;
    if (!first) first = SP_EMIT("Expand", {sp_wire_integer(inputs[X], 0), shapes[i > 0]});
    sp_wire_add_output(e, first, i ? 3 : 4);
  }
  sp_wire_close_graph(e, choice, "then_branch", outer);
  outer = sp_wire_open_graph(e);
  write_node(e, node, inputs, results);
  for (int i = 0; i < node->results.count; i++) sp_wire_add_output(e, results[i], i ? 3 : 4);
  sp_wire_close_graph(e, choice, "else_branch", outer);
  for (int i = 0; i < node->results.count; i++) results[i] = sp_wire_new(e, NULL, SP_F32);
  sp_wire_add_node(e, choice, results, node->results.count);
}

static void write_layer(sp_exporter *e, const sp_node *node, const sp_wire *x, sp_wire *results) {
  const bool is_batch_first = sp_flag_attr(node, "batch_first");
  sp_wire inputs[MOST_INPUTS] = {0};
  for (int i = 0; i < node->op->operand_count; i++) {
    if (node->args[i].kind == SP_ARG_VALUE) inputs[i] = *x++;
    if (i == X || i == FIRST_STATE || i == FIRST_STATE + 1)
      inputs[i] = swapped_if_batch_first(node, inputs[i]);
  }
  if (inputs[LENGTHS]) inputs[LENGTHS] = sp_wire_cast(inputs[LENGTHS], SP_I32);
  const sp_dim *dims = sp_input(node, "x")->dims;
  sp_dim steps = dims[is_batch_first], batch = dims[!is_batch_first];
  if (sp_holds(sp_dim_ge(sp_dim_min(steps, batch), 1))) {
    write_node(e, node, inputs, results);
  } else {
    write_guarded(e, node, inputs, steps, batch, results);
  }
  if (is_batch_first) results[0] = transposed(results[0], (const int[]){2, 0, 1, 3}, 4);
  for (int i = 1; i < node->results.count; i++)
    results[i] = swapped_if_batch_first(node, results[i]);
}

const sp_export_rule sp_export_recurrent_rules[] = {
    {"rnn", .fits = fits, .write_all = write_layer},
    {"gru", .fits = fits, .write_all = write_layer},
    {"lstm", .fits = fits, .write_all = write_layer},
    {NULL},
};
