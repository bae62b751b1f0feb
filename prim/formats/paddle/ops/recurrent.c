// Stacked recurrent layers, losses that sum over alignments, and the paths of a beam search.
#include "prim/formats/paddle/rules.h"
#include "prim/rules/control.h"

typedef enum { LSTM, GRU, RELU, TANH } cell;

// Paddle's gates are i, f, c, o or r, z, h. The catalogue's are i, o, f, c or z, r, h.
static sp_value in_gate_order(sp_value x, cell kind) {
  static const int orders[][4] = {[LSTM] = {0, 3, 1, 2}, [GRU] = {1, 0, 2}};
  if (kind != LSTM && kind != GRU) return x;
  int count = kind == LSTM ? 4 : 3;
  sp_values gates =
      SP_OPS(x->function, "split", SP_ARG(x), SP_ATTR("num", count), SP_ATTR("axis", 1));
  sp_value parts[4];
  for (int i = 0; i < count; i++) parts[i] = gates.items[orders[kind][i]];
  return sp_concat(parts, count, 1);
}

// Every second weight from `first` on, one for each direction.
static sp_value by_direction(const sp_value *first, int directions, cell kind) {
  sp_value parts[] = {first[0], directions == 2 ? first[2] : NULL};
  sp_function *f = parts[0]->function;
  return in_gate_order(SP_OP(f, "stack", sp_values_arg(f, parts, directions)), kind);
}

// The list has two matrices for each direction of each layer, and then as many biases, or none.
static sp_value rnn(const sp_paddle_node *node) {
  static const char *const ops[] = {"lstm", "gru", "rnn", "rnn"};
  sp_function *f = node->f;
  cell kind = (cell)SP_PADDLE_CHOICE(node, "mode", "LSTM", "GRU", "RNN_RELU", "RNN_TANH");
  sp_value x = sp_paddle_tensor(node, "x"), lengths = sp_paddle_optional(node, "sequence_length");
  sp_values states = sp_paddle_tensors(node, "pre_state"),
            weights = sp_paddle_tensors(node, "weight_list"), lasts[2] = {0};
  int directions = sp_paddle_flag(node, "is_bidirec") ? 2 : 1;
  int layers = (int)sp_least(sp_greatest(sp_paddle_int(node, "num_layers"), 0), weights.count),
      matrices = 2 * directions * layers;
  if ((weights.count != matrices && weights.count != 2 * matrices) ||
      states.count != 1 + (kind == LSTM))
    sp_paddle_reject(node, "its counts of weights and states do not fit its layers");
  bool drops = sp_paddle_real(node, "dropout_prob") != 0 && layers > 1;
  if (!sp_paddle_flag(node, "is_test") && drops) sp_paddle_refuse(node, "dropout between layers");
  for (int64_t layer = 0; layer < layers; layer++) {
    const sp_value *own = weights.items + 2 * layer * directions;
    sp_value w = by_direction(own, directions, kind), r = by_direction(own + 1, directions, kind),
             biases[2] = {0};
    for (int i = 0; i < 2 && weights.count > matrices; i++)
      biases[i] = by_direction(own + matrices + i, directions, kind);
    sp_arg args[9] = {
        SP_ARG(x),       SP_ARG(w),
        SP_ARG(r),       SP_ARG(biases[0] ? sp_concat(biases, 2, 1) : NULL),
        SP_ARG(lengths), SP_ATTR("direction", directions == 2 ? "bidirectional" : "forward")};
    int count = 6;
    for (int i = 0; i < states.count; i++)
      args[count++] = SP_ARG(sp_slice(states.items[i], 0, sp_size_of(f, layer * directions),
                                      sp_size_of(f, (layer + 1) * directions)));
    if (kind == GRU) args[count++] = SP_ATTR("linear_before_reset", sp_bool_arg(true));
    if (kind == RELU) args[count++] = SP_ATTR("activations", "relu");
    sp_values results = sp_apply_named(f, ops[kind], args, count);
    x = SP_OP(f, "flatten", SP_ARG(sp_swap_axes(results.items[0], 1, 2)), SP_ATTR("start_axis", 2));
    for (int i = 0; i < states.count; i++) SP_PUSH(&f->arena, &lasts[i], results.items[1 + i]);
  }
  for (int i = 0; i < states.count; i++) states.items[i] = sp_concat(lasts[i].items, layers, 0);
  sp_paddle_result_type(node, 2);
  node->results[2] = sp_values_arg(f, states.items, states.count);
  return x;
}

// ---- Connectionist temporal classification

// The logarithm of a probability of 0. With -inf, gradients would be NaN.
#define IMPOSSIBLE (-1e30)

static sp_value delayed(sp_value x, int steps, sp_arg fill) {
  sp_dim size = sp_size(x, 1);
  return sp_slice(sp_unslice(x, 1, sp_size_of(x->function, steps), sp_dim_add(size, steps), fill),
                  1, NULL, size);
}

// A path stays in its state, moves to the next, or skips a blank between two different labels.
static sp_function *alignment_step(sp_function *f, const sp_value *operands) {
  sp_values listed = {(sp_value *)operands, 4};
  sp_function *body = sp_open_scope(f, "step", sp_slots_for(listed, 1, 2)).f;
  const sp_value *given = body->parameters.items;
  sp_value old = given[0], emitted = given[1], is_inside = given[2], may_skip = given[3];
  sp_value total = SP_BINARY("logaddexp", old, delayed(old, 1, SP_ARG(IMPOSSIBLE)));
  total = SP_BINARY("logaddexp", total,
                    sp_where(may_skip, delayed(old, 2, SP_ARG(IMPOSSIBLE)), IMPOSSIBLE));
  sp_add_result(body, sp_where(is_inside, sp_add(total, emitted), old));
  return body;
}

static sp_value lengths_up_to(const sp_paddle_node *node, const char *name, sp_dim most) {
  if (!sp_paddle_has(node, name)) sp_paddle_refuse(node, "sequences without '%s'", name);
  sp_value lengths = sp_unsqueeze(sp_cast(sp_paddle_ranked(node, name, 1, 1), SP_I64), 1);
  sp_check_range(lengths, sp_size_of(node->f, 0), sp_dim_add(most, 1));
  return lengths;
}

// The states are the labels, with a blank before, between and after them.
static sp_value ctc_loss(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value logs = sp_unary("log_softmax", sp_widen(sp_paddle_ranked(node, "logits", 3, 3), NULL));
  sp_value labels = sp_cast(sp_paddle_ranked(node, "label", 2, 2), SP_I64);
  sp_dim steps = sp_size(logs, 0), batch = sp_size(logs, 1),
         count = sp_dim_add(sp_dim_mul(sp_size(labels, 1), 2), 1);
  sp_value times = lengths_up_to(node, "logits_length", steps);
  sp_value last = sp_mul(lengths_up_to(node, "labels_length", sp_size(labels, 1)), 2),
           places = sp_iota(f, count, 1, 2);
  int64_t blank = sp_paddle_int(node, "blank");
  sp_value states = SP_OP(f, "unslice", SP_ARG(labels), SP_ATTR("axes", 1), SP_ATTR("starts", 1),
                          SP_ATTR("sizes", count), SP_ATTR("steps", 2), SP_ATTR("value", blank));
  states = sp_where(sp_less(places, last), states, blank);
  sp_value operands[4] = {sp_where(sp_equal(places, 0), sp_scalar_like(logs, 0), IMPOSSIBLE)};
  operands[0] = sp_expand(operands[0], SP_SHAPE(f, batch, count));
  operands[1] = sp_take(logs, sp_expand(states, SP_SHAPE(f, steps, batch, count)), 2);
  operands[2] = sp_less(sp_iota(f, steps, 0, 3), times);
  operands[3] = sp_not(sp_equal(states, delayed(states, 2, SP_ARG(blank))));
  sp_function *body = alignment_step(f, operands);
  sp_value ends = sp_apply_loop(f, &(sp_loop){body, 1, 2}, (sp_values){operands, 4}).items[0];
  sp_discard_body(body);
  sp_value on_blank = sp_take(ends, last, 1);
  sp_value losses = sp_neg(
      SP_BINARY("logaddexp", on_blank, sp_take(delayed(ends, 1, SP_ARG(IMPOSSIBLE)), last, 1)));
  losses =
      sp_where(sp_less(losses, -IMPOSSIBLE / 2), losses, 0);  // Labels that cannot fit count as 0.
  if (!sp_paddle_flag(node, "norm_by_times")) return losses;
  sp_value fixed = sp_stop_gradient(losses);  // Only the gradient is divided.
  return sp_add(fixed, sp_div(sp_sub(losses, fixed), sp_cast(times, losses->dtype)));
}

// ---- Transducers

// A path enters a step from the one before, emits any run of labels, and leaves by a blank.
static sp_function *transducer_step(sp_function *f, const sp_value *operands) {
  sp_values listed = {(sp_value *)operands, 4};
  sp_function *body = sp_open_scope(f, "step", sp_slots_for(listed, 1, 3)).f;
  const sp_value *given = body->parameters.items;
  sp_value old = given[0], runs = given[1], blanks = given[2], is_inside = given[3];
  sp_value entered = SP_OP(body, "logcumsumexp", SP_ARG(sp_sub(old, runs)), SP_ATTR("axis", 1));
  sp_add_result(body, sp_where(is_inside, sp_add(sp_add(entered, runs), blanks), old));
  return body;
}

// The input is [batch, steps, labels + 1, classes]. FastEmit scales only the labels' gradient.
static sp_value transducer_loss(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value logs = sp_swap_axes(sp_widen(sp_paddle_ranked(node, "input", 4, 4), NULL), 0, 1);
  sp_value labels = sp_cast(sp_paddle_ranked(node, "label", 2, 2), SP_I64);
  sp_dim count = sp_size(logs, 2), most = sp_dim_sub(count, 1);
  sp_value times = lengths_up_to(node, "input_lengths", sp_size(logs, 0));
  sp_value last = lengths_up_to(node, "label_lengths", most), places = sp_iota(f, count, 1, 2);
  labels = sp_slice(labels, 1, NULL, most);
  labels = sp_where(sp_less(sp_slice(places, 1, NULL, most), last), labels, 0);
  sp_shape shape = sp_with_dim(sp_reduced_shape(logs, SP_AXIS(3), true), 2, most);
  sp_value emitted = sp_take(logs, sp_expand(sp_unsqueeze(labels, 2), shape), 3);
  emitted = sp_reshape(emitted, sp_remove_dim(shape, 3));
  sp_value slip = sp_sub(emitted, sp_stop_gradient(emitted));
  emitted = sp_add(emitted, sp_mul(slip, sp_paddle_real(node, "fastemit_lambda")));
  sp_value operands[4] = {sp_where(sp_equal(places, 0), sp_scalar_like(logs, 0), IMPOSSIBLE)};
  operands[0] = sp_expand(operands[0], SP_SHAPE(f, sp_size(logs, 1), count));
  operands[1] = SP_OP(f, "cumsum", SP_ARG(emitted), SP_ATTR("axis", 2));
  operands[1] = sp_unslice(operands[1], 2, sp_size_of(f, 1), count, SP_ARG(0));
  operands[2] =
      SP_OP(f, "gather", SP_ARG(logs), SP_ARG(sp_paddle_int(node, "blank")), SP_ATTR("axis", 3));
  operands[3] = sp_less(sp_iota(f, sp_size(logs, 0), 0, 3), times);
  sp_function *body = transducer_step(f, operands);
  sp_value ends = sp_apply_loop(f, &(sp_loop){body, 1, 3}, (sp_values){operands, 4}).items[0];
  sp_discard_body(body);
  return sp_paddle_flat(sp_neg(sp_take(ends, last, 1)));
}

// ---- Beam search

// From the last step back, each beam reads its token and moves to its parent.
static sp_value gather_tree(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value ids = sp_paddle_ranked(node, "ids", 3, 3),
           parents = sp_cast(sp_paddle_ranked(node, "parents", 3, 3), SP_I64);
  sp_value beams = sp_expand(sp_iota(f, sp_size(ids, 2), 1, 2), sp_remove_dim(sp_shape_of(ids), 0));
  sp_values operands = {(sp_value[]){beams, ids, parents}, 3};
  sp_function *body = sp_open_scope(f, "step", sp_slots_for(operands, 1, 2)).f;
  const sp_value *given = body->parameters.items;
  for (int i = 2; i >= 1; i--) sp_add_result(body, sp_take(given[i], given[0], 1));
  sp_value tokens =
      sp_apply_loop(f, &(sp_loop){body, 1, 2, .is_reversed = true}, operands).items[1];
  sp_discard_body(body);
  return tokens;
}

static const sp_paddle_rule rules[] = {
    {"warprnnt", "input label input_lengths label_lengths", .function = transducer_loss},
    {"gather_tree", "ids parents", .function = gather_tree},
    {"rnn",
     "x pre_state weight_list sequence_length dropout_state | dropout_state input_size hidden_size "
     "seed",
     .function = rnn},
    {"warpctc", "logits label logits_length labels_length", .function = ctc_loss},
};
SP_PADDLE_FAMILY(recurrent, rules);
