// Recurrent layers, with ONNX's layout of weights. The inputs of all steps are projected by one
// product. Each trip of the scan then multiplies the state by a captured matrix.
#include <string.h>

#include "prim/graph/literal.h"
#include "prim/ops/formulas.h"
#include "prim/rules/control.h"

// ---- Activations, written as in "sigmoid, hard_sigmoid(0.2, 0.5)"

typedef enum {
  SIGMOID,
  TANH,
  RELU,
  SOFTSIGN,
  SOFTPLUS,
  LEAKY_RELU,
  THRESHOLDED_RELU,
  ELU,
  AFFINE,
  SCALED_TANH,
  HARD_SIGMOID
} activation_kind;

static const char *const activation_names[] = {
    "sigmoid",          "tanh", "relu",   "softsign",    "softplus",    "leaky_relu",
    "thresholded_relu", "elu",  "affine", "scaled_tanh", "hard_sigmoid"};

typedef struct {
  activation_kind kind;
  double numbers[2];
} activation;

enum { MOST_ACTIVATIONS = 6 };

static activation parse_activation(const sp_call *call, sp_lexer *lexer) {
  activation a = {SIGMOID};
  const char *name = sp_lex_name(lexer, "an activation");
  while (!sp_same_text(name, activation_names[a.kind])) {
    if (a.kind++ == HARD_SIGMOID) sp_reject(call, "'%s' is not an activation of this op", name);
  }
  const int wanted = a.kind >= AFFINE ? 2 : a.kind >= LEAKY_RELU;
  int count = 0;
  for (bool has_list = sp_lex_accept(lexer, "("); has_list && sp_lex_more(lexer, count, ")");) {
    sp_arg number = sp_parse_literal(lexer);
    if (number.kind != SP_ARG_INT && number.kind != SP_ARG_REAL)
      sp_reject(call, "%s takes numbers", name);
    if (count < wanted) a.numbers[count] = sp_scalar_number(&number, SP_F64).real;
    count++;
  }
  if (count != wanted) sp_reject(call, "%s takes %d numbers, not %d", name, wanted, count);
  return a;
}

// One direction's may serve both. A fault's place is the call's, and not one inside this text.
static void parse_activations(const sp_call *call, int each, int directions, activation *all) {
  sp_context *context = call->function->context;
  const char *text = sp_attr(call, "activations")->as.text;
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    context->raised.line = context->raised.column = 0;
    sp_fail_again(context);
  }
  sp_lexer lexer = sp_lex(&call->function->arena, text, strlen(text));
  int count = 0;
  do {
    activation a = parse_activation(call, &lexer);
    if (count < MOST_ACTIVATIONS) all[count] = a;
    count++;
  } while (sp_lex_accept(&lexer, ","));
  if (lexer.token.kind != SP_TOKEN_END) sp_lex_unexpected(&lexer, "a comma between activations");
  if (count != each && count != each * directions)
    sp_reject(call, "'activations' needs %d for each direction, but has %d", each, count);
  if (count == each) memcpy(all + each, all, (size_t)each * sizeof *all);
  sp_leave(context);
}

static sp_value activate(activation a, sp_value x) {
  const double alpha = a.numbers[0], beta = a.numbers[1];
  switch (a.kind) {
    case LEAKY_RELU: return sp_where(sp_less(x, 0), sp_mul(x, alpha), x);
    case THRESHOLDED_RELU: return sp_where(sp_greater(x, alpha), x, 0);
    case ELU: return SP_OP(x->function, "elu", SP_ARG(x), SP_ATTR("alpha", alpha));
    case AFFINE: return sp_add(sp_mul(x, alpha), beta);
    case SCALED_TANH: return sp_mul(sp_unary("tanh", sp_mul(x, beta)), alpha);
    case HARD_SIGMOID:
      x = sp_add(sp_mul(x, alpha), beta);
      return sp_clamp(x, sp_scalar_like(x, 0), sp_scalar_like(x, 1));
    default: return sp_unary(activation_names[a.kind], x);
  }
}

// ---- One step

// What a step sees. All of it belongs to the body.
typedef struct {
  const sp_call *call;
  const activation *activations;
  sp_value states[2];
  sp_value projected;   // The input's part of every gate, with the biases that can join it.
  sp_value weights[2];  // Of the state, transposed. A second only where a GRU needs two products.
  sp_value extra;       // An LSTM's peepholes, or the bias of a GRU's reset product. Or NULL.
} step;

// Part `index` of the last axis, which holds parts of `size`.
static sp_value part(sp_value x, sp_dim size, int index) {
  return sp_slice(x, x->rank - 1, sp_dim_mul(size, index), sp_dim_mul(size, index + 1));
}

static sp_value gate(const step *s, int activation_index, sp_value x) {
  if (sp_has(s->call, "clip")) {
    const double limit = sp_real_attr(s->call, "clip");
    x = sp_clamp(x, sp_scalar_like(x, -limit), sp_scalar_like(x, limit));
  }
  return activate(s->activations[activation_index], x);
}

static void rnn_step(const step *s, sp_value *next) {
  next[0] = gate(s, 0, sp_add(sp_matmul(s->states[0], s->weights[0]), s->projected));
}

// The gates are z, r and the candidate.
static void gru_step(const step *s, sp_value *next) {
  sp_value h = s->states[0], product = sp_matmul(h, s->weights[0]), recurrent;
  sp_dim size = sp_size(h, 1);
  sp_value keep = gate(s, 0, sp_add(part(product, size, 0), part(s->projected, size, 0)));
  sp_value reset = gate(s, 0, sp_add(part(product, size, 1), part(s->projected, size, 1)));
  if (s->weights[1]) {
    recurrent = sp_matmul(sp_mul(reset, h), s->weights[1]);
  } else {
    recurrent = part(product, size, 2);
    recurrent = sp_mul(reset, s->extra ? sp_add(recurrent, s->extra) : recurrent);
  }
  sp_value candidate = gate(s, 1, sp_add(recurrent, part(s->projected, size, 2)));
  next[0] = sp_add(sp_mul(sp_sub(1, keep), candidate), sp_mul(keep, h));
}

static sp_value peeping(const step *s, sp_value sums, int index, sp_value cell) {
  sp_dim size = sp_size(cell, 1);
  sp_value x = part(sums, size, index);
  return gate(s, 0, s->extra ? sp_add(x, sp_mul(part(s->extra, size, index), cell)) : x);
}

static void lstm_step(const step *s, sp_value *next) {
  enum { INPUT, OUTPUT, FORGET, CANDIDATE };
  sp_value cell = s->states[1];
  sp_value sums = sp_add(sp_matmul(s->states[0], s->weights[0]), s->projected);
  sp_value input = peeping(s, sums, INPUT, cell);
  sp_value forget =
      sp_flag_attr(s->call, "input_forget") ? sp_sub(1, input) : peeping(s, sums, FORGET, cell);
  sp_value candidate = gate(s, 1, part(sums, sp_size(cell, 1), CANDIDATE));
  next[1] = sp_add(sp_mul(forget, cell), sp_mul(input, candidate));
  next[0] = sp_mul(peeping(s, sums, OUTPUT, next[1]), activate(s->activations[2], next[1]));
}

// ---- A layer

typedef struct {
  int gates, states, activations;
  void (*step)(const step *s, sp_value *next);
} cell_kind;

typedef struct {
  const sp_call *call;
  cell_kind kind;
  int directions;
  sp_dim hidden;
  sp_value x;           // [steps, batch, input]
  sp_value is_inside;   // [steps, batch, 1]: whether the step is within its row's length. Or NULL.
  sp_value initial[2];  // [directions, batch, hidden]
  activation activations[MOST_ACTIVATIONS];
} layer;

static const char *const state_names[] = {"h", "c"};

// One direction's part of an operand, or NULL if the operand is left out.
static sp_value of_direction(sp_value x, int direction) {
  if (!x) return NULL;
  sp_dim index = sp_size_of(x->function, direction);
  return sp_reshape(sp_slice(x, 0, index, sp_dim_add(index, 1)), sp_remove_dim(sp_shape_of(x), 0));
}

static bool resets_after_product(const layer *l) {
  return l->kind.step == gru_step && sp_flag_attr(l->call, "linear_before_reset");
}

// The step's operands as the layer has them: `projected` holds all steps.
static step prepare(const layer *l, int direction) {
  const sp_call *call = l->call;
  const sp_dim width = sp_dim_mul(l->hidden, l->kind.gates), two = sp_dim_mul(l->hidden, 2);
  step s = {call, &l->activations[(size_t)direction * (size_t)l->kind.activations]};
  for (int i = 0; i < l->kind.states; i++) s.states[i] = of_direction(l->initial[i], direction);
  s.projected = sp_matmul(l->x, sp_swap_axes(of_direction(sp_input(call, "w"), direction), 0, 1));
  s.weights[0] = sp_swap_axes(of_direction(sp_input(call, "r"), direction), 0, 1);
  if (l->kind.step == gru_step && !resets_after_product(l)) {
    s.weights[1] = sp_slice(s.weights[0], 1, two, NULL);
    s.weights[0] = sp_slice(s.weights[0], 1, NULL, two);
  }
  if (l->kind.step == lstm_step) s.extra = of_direction(sp_input(call, "peepholes"), direction);
  sp_value bias = of_direction(sp_input(call, "bias"), direction);
  if (!bias) return s;
  sp_value recurrent = part(bias, width, 1);
  if (resets_after_product(l)) {
    s.extra = part(recurrent, l->hidden, 2);
    recurrent = sp_unslice(sp_slice(recurrent, 0, NULL, two), 0, sp_size_of(call->function, 0),
                           width, SP_ARG(0));
  }
  s.projected = sp_add(s.projected, sp_add(part(bias, width, 0), recurrent));
  return s;
}

// Gives the last states, and then each step's output. Past its length a row keeps its state, so a
// reversed layer starts at the row's own end.
static sp_values run_direction(const layer *l, int direction) {
  sp_function *f = l->call->function;
  step s = prepare(l, direction);
  sp_value is_inside = l->is_inside;
  sp_value *const places[] = {&s.states[0],  &s.states[1],  &s.projected, &is_inside,
                              &s.weights[0], &s.weights[1], &s.extra};
  static const char *const names[] = {"h", "c", "x", "is_inside", "r", "r_candidate", "extra"};
  sp_loop loop = {.carries = l->kind.states,
                  .scanned = is_inside ? 2 : 1,
                  .is_reversed = direction == 1 || sp_attr_is(l->call, "direction", "reverse")};
  sp_values operands = {0};
  for (int i = 0; i < SP_COUNT(places); i++) {
    if (*places[i]) SP_PUSH(&f->arena, &operands, *places[i]);
  }
  const char *name = sp_format(&f->arena, "%s_step", l->call->op->spec.name);
  sp_function *body = sp_open_scope(f, name, sp_slots_for(operands, loop.carries, loop.scanned)).f;
  for (int i = 0, next = 0; i < SP_COUNT(places); i++) {
    if (*places[i]) sp_name_value(*places[i] = body->parameters.items[next++], names[i]);
  }
  sp_value next[2] = {0};
  l->kind.step(&s, next);
  for (int i = 0; i < l->kind.states; i++) {
    sp_value state = is_inside ? sp_where(is_inside, next[i], s.states[i]) : next[i];
    sp_add_result(body, sp_reshape(state, sp_shape_of(s.states[i])));
  }
  sp_add_result(body, is_inside ? sp_where(is_inside, next[0], 0) : next[0]);
  loop.body = body;
  sp_values results = sp_apply_loop(f, &loop, operands);
  sp_discard_body(body);
  return results;
}

static sp_value time_major(const sp_call *call, sp_value x) {
  return sp_flag_attr(call, "batch_first") ? sp_swap_axes(x, 0, 1) : x;
}

static void require_shape_of(const sp_call *call, const char *name, sp_shape shape,
                             const char *wanted) {
  if (sp_has(call, name))
    sp_require_shape(sp_input(call, name), shape,
                     sp_format(&call->function->arena, "'%s' must be %s", name, wanted));
}

// What lies past a row's length is padding, which must not reach a gradient even if it is NaN.
static void read_lengths(layer *l) {
  sp_function *f = l->call->function;
  sp_value lengths = sp_input(l->call, "lengths");
  if (!lengths) return;
  sp_dim steps = sp_size(l->x, 0), one = sp_size_of(f, 1);
  require_shape_of(l->call, "lengths", SP_SHAPE(f, sp_size(l->x, 1)), "[batch]");
  sp_check_range(lengths, sp_size_of(f, 0), sp_dim_add(steps, 1));
  lengths = sp_reshape(sp_cast(lengths, SP_I64), SP_SHAPE(f, sp_size(l->x, 1), one));
  l->is_inside = sp_less(sp_iota(f, steps, 0, 3), lengths);
  l->x = sp_where(l->is_inside, l->x, 0);
}

static layer read_layer(const sp_call *call, cell_kind kind) {
  sp_function *f = call->function;
  layer l = {call, kind, sp_attr_is(call, "direction", "bidirectional") ? 2 : 1};
  sp_require_rank(call, "x", 3, 3);
  sp_require_rank(call, "r", 3, 3);
  if (sp_has(call, "clip") && !(sp_real_attr(call, "clip") >= 0))
    sp_reject(call, "'clip' must not be negative");
  parse_activations(call, kind.activations, l.directions, l.activations);
  l.x = time_major(call, sp_input(call, "x"));
  l.hidden = sp_size(sp_input(call, "r"), 2);
  const sp_dim directions = sp_size_of(f, l.directions), width = sp_dim_mul(l.hidden, kind.gates);
  require_shape_of(call, "r", SP_SHAPE(f, directions, width, l.hidden),
                   "[directions, gates * hidden, hidden]");
  require_shape_of(call, "w", SP_SHAPE(f, directions, width, sp_size(l.x, 2)),
                   "[directions, gates * hidden, input]");
  require_shape_of(call, "bias", SP_SHAPE(f, directions, sp_dim_mul(width, 2)),
                   "[directions, 2 * gates * hidden]");
  if (kind.step == lstm_step)
    require_shape_of(call, "peepholes", SP_SHAPE(f, directions, sp_dim_mul(l.hidden, 3)),
                     "[directions, 3 * hidden]");
  const sp_shape state = SP_SHAPE(f, directions, sp_size(l.x, 1), l.hidden);
  for (int i = 0; i < kind.states; i++) {
    if (sp_has(call, state_names[i])) sp_require_rank(call, state_names[i], 3, 3);
    sp_value given = sp_input(call, state_names[i]);
    l.initial[i] = given ? time_major(call, given) : sp_full(f, call->dtype, state, SP_ARG(0));
    sp_require_shape(l.initial[i], state,
                     "a first state must have a row for each direction and sample");
  }
  read_lengths(&l);
  return l;
}

static sp_values run_layer(const sp_call *call, cell_kind kind) {
  const layer l = read_layer(call, kind);
  sp_value parts[3][2] = {{0}};
  for (int direction = 0; direction < l.directions; direction++) {
    const sp_value *results = run_direction(&l, direction).items;
    parts[0][direction] = sp_unsqueeze(results[kind.states], 1);
    for (int i = 0; i < kind.states; i++) parts[1 + i][direction] = sp_unsqueeze(results[i], 0);
  }
  sp_value y = sp_concat(parts[0], l.directions, 1);
  sp_values results = sp_one_value(sp_flag_attr(call, "batch_first") ? sp_move_axis(y, 2, 0) : y);
  for (int i = 0; i < kind.states; i++) {
    SP_PUSH(&call->function->arena, &results,
            time_major(call, sp_concat(parts[1 + i], l.directions, 0)));
  }
  return results;
}

static sp_values rnn(const sp_call *call) {
  return run_layer(call, (cell_kind){1, 1, 1, rnn_step});
}
static sp_values gru(const sp_call *call) {
  return run_layer(call, (cell_kind){3, 1, 2, gru_step});
}
static sp_values lstm(const sp_call *call) {
  return run_layer(call, (cell_kind){4, 2, 3, lstm_step});
}

#define OPERANDS "x: float, w: float, r: float, bias: float?, lengths: index?, h: float?, "
#define ATTRIBUTES                                                              \
  "*, direction: \"forward\" | \"reverse\" | \"bidirectional\" = \"forward\", " \
  "batch_first: flag = false, clip: real = none, "

static const sp_op_spec ops[] = {
    {"rnn", OPERANDS ATTRIBUTES "activations: text = \"tanh\"",
     "A simple recurrent layer, as ONNX's RNN. Gives each step's state and the last.",
     "%x: f32[t, b, 3], %w: f32[1, 2, 3], %r: f32[1, 2, 2] | rnn(%x, %w, %r)", .list_rule = rnn},
    {"gru",
     OPERANDS ATTRIBUTES "activations: text = \"sigmoid, tanh\", linear_before_reset: flag = false",
     "A layer of gated recurrent units, as ONNX's GRU. Gives each step's state and the last.",
     "%x: f32[t, b, 3], %w: f32[1, 6, 3], %r: f32[1, 6, 2], %bias: f32[1, 12] | "
     "gru(%x, %w, %r, %bias, linear_before_reset=true)",
     .list_rule = gru},
    {"lstm",
     OPERANDS "c: float?, peepholes: float?, " ATTRIBUTES
              "activations: text = \"sigmoid, tanh, tanh\", input_forget: flag = false",
     "A long short-term memory layer, as ONNX's LSTM. Gives each step's h, and the last h and c.",
     "%x: f32[t, b, 3], %w: f32[1, 8, 3], %r: f32[1, 8, 2] | lstm(%x, %w, %r)", .list_rule = lstm},
};
SP_OP_FAMILY(recurrent, ops);
