// Loss functions.
#include "prim/ops/formulas.h"

enum { CLASS_AXIS = 1, LEAST_LOG = -100 };

static sp_value reduced(const sp_call *call, sp_value losses) {
  if (sp_attr_is(call, "reduction", "none")) return losses;
  sp_axes all = SP_AXES(0, losses->rank);
  return sp_attr_is(call, "reduction", "sum") ? sp_sum(losses, all, false)
                                              : sp_mean(losses, all, false);
}

static sp_value error_of(const sp_call *call) {
  return sp_sub(sp_input(call, "x"), sp_input(call, "target"));
}

static sp_value mse_loss(const sp_call *call) {
  return reduced(call, sp_unary("square", error_of(call)));
}

// With the slope s, which is the error limited to delta, both pieces are s * (error - s / 2).
static sp_value huber_loss(const sp_call *call) {
  double delta = sp_real_attr(call, "delta");
  if (!(delta > 0)) sp_reject(call, "'delta' must be positive");
  sp_value error = error_of(call), least = sp_scalar_like(error, -delta);
  sp_value slope = sp_clamp(error, least, sp_scalar_like(error, delta));
  return reduced(call, sp_mul(slope, sp_sub(error, sp_mul(slope, 0.5))));
}

// The cross entropy of the target, given the logarithms of the two outcomes' probabilities.
static sp_value binary_entropy(const sp_call *call, sp_value log_yes, sp_value log_no) {
  sp_value target = sp_input(call, "target");
  return sp_sub(sp_mul(sp_sub(target, 1), log_no), sp_mul(target, log_yes));
}

// The logarithm is kept from its pole, where its gradient would be 0 / 0.
static sp_value limited_log(const char *op, sp_value x, double pole) {
  sp_value at_pole = sp_equal(x, pole), logged = sp_unary(op, sp_where(at_pole, 1, x));
  return sp_where(sp_or(at_pole, sp_less(logged, LEAST_LOG)), LEAST_LOG, logged);
}

static sp_value bce_loss(const sp_call *call) {
  sp_value p = sp_input(call, "p"), log_yes = limited_log("log", p, 0);
  return reduced(call, binary_entropy(call, log_yes, limited_log("log1p", sp_neg(p), -1)));
}

static sp_value bce_with_logits(const sp_call *call) {
  sp_value x = sp_input(call, "x"), log_yes = sp_unary("log_sigmoid", x);
  return reduced(call, binary_entropy(call, log_yes, sp_neg(sp_unary("softplus", x))));
}

static sp_value log_loss(const sp_call *call) {
  double epsilon = sp_real_attr(call, "epsilon");
  sp_value p = sp_input(call, "p"), log_yes = sp_log(sp_add(p, epsilon));
  return binary_entropy(call, log_yes, sp_log(sp_add(sp_sub(1, p), epsilon)));
}

static sp_value kl_div(const sp_call *call) {
  sp_value target = sp_input(call, "target");
  sp_value log_target = sp_log(sp_where(sp_equal(target, 0), 1, target));
  return reduced(call, sp_mul(target, sp_sub(log_target, sp_input(call, "log_p"))));
}

// Labels, and what follows from them, are columns: [rows, 1].
static sp_value label_column(const sp_call *call) {
  return sp_unsqueeze(sp_cast(sp_input(call, "labels"), SP_I64), CLASS_AXIS);
}

static sp_value is_ignored(const sp_call *call) {
  return sp_equal(label_column(call), sp_int_attr(call, "ignore_index"));
}

static sp_value counted_rows(const sp_call *call) {
  return sp_sum(sp_cast(sp_not(is_ignored(call)), call->dtype), SP_AXES(0, 2), false);
}

static sp_value cross_entropy(const sp_call *call) {
  sp_require_rank(call, "logits", 2, 2);
  sp_value logits = sp_input(call, "logits");
  sp_shape rows = SP_SHAPE(call->function, sp_size(logits, 0));
  sp_require_shape(sp_input(call, "labels"), rows, "each row must have one label");
  sp_value labels = sp_where(is_ignored(call), 0, label_column(call));
  sp_check_range(labels, sp_size_of(call->function, 0), sp_size(logits, CLASS_AXIS));
  sp_value peak = sp_peak(logits, SP_AXIS(CLASS_AXIS));
  sp_value chosen = sp_sub(sp_take(logits, labels, CLASS_AXIS), peak);
  sp_value surprise = sp_sub(sp_log_total(logits, peak, SP_AXIS(CLASS_AXIS)), chosen);
  sp_value losses = sp_where(is_ignored(call), 0, surprise);
  if (sp_attr_is(call, "reduction", "none")) return sp_reshape(losses, rows);
  sp_value total = sp_sum(losses, SP_AXES(0, 2), false);
  return sp_attr_is(call, "reduction", "sum") ? total : sp_div(total, counted_rows(call));
}

static sp_value row_weights(const sp_call *call, sp_value dy) {
  if (sp_attr_is(call, "reduction", "none")) dy = sp_unsqueeze(dy, CLASS_AXIS);
  if (sp_attr_is(call, "reduction", "mean")) dy = sp_div(dy, sp_maximum(counted_rows(call), 1));
  return dy;
}

// softmax less the label's one-hot row, found by comparison so that nothing is scattered. An
// ignored row may hold anything, so it is masked and not multiplied by 0.
static void cross_entropy_grad(const sp_call *call, const sp_value *dy, sp_value *dx) {
  sp_value logits = sp_input(call, "logits"), p = sp_unary("softmax", logits);
  sp_value classes = sp_iota(call->function, sp_size(logits, CLASS_AXIS), CLASS_AXIS, 2);
  sp_value excess = sp_where(sp_equal(classes, label_column(call)), sp_sub(p, 1), p);
  sp_value weighted = sp_mul(excess, row_weights(call, *dy));
  dx[0] = sp_where(is_ignored(call), 0, weighted);
}

static sp_value nll_loss(const sp_call *call) {
  sp_function *f = call->function;
  sp_require_rank(call, "log_p", 2, SP_MAX_RANK);
  sp_value log_p = sp_input(call, "log_p"), weights = sp_input(call, "weights");
  sp_dim classes = sp_size(log_p, CLASS_AXIS);
  sp_shape shape = sp_remove_dim(sp_shape_of(log_p), CLASS_AXIS);
  sp_require_shape(sp_input(call, "labels"), shape, "each position needs one label");
  if (weights) sp_require_shape(weights, SP_SHAPE(f, classes), "each class needs one weight");
  sp_value labels = sp_where(is_ignored(call), 0, label_column(call));
  sp_check_range(labels, sp_size_of(f, 0), classes);
  sp_value chosen = sp_where(is_ignored(call), 0, sp_neg(sp_take(log_p, labels, CLASS_AXIS)));
  weights = weights ? SP_BINARY("gather", weights, labels) : sp_scalar_like(log_p, 1);
  weights = sp_where(is_ignored(call), 0, weights);
  sp_value losses = sp_mul(chosen, weights);
  if (sp_attr_is(call, "reduction", "none")) return sp_reshape(losses, shape);
  sp_axes all = SP_AXES(0, losses->rank);
  sp_value total = sp_sum(losses, all, false);
  return sp_attr_is(call, "reduction", "sum") ? total : sp_div(total, sp_sum(weights, all, false));
}

#define REDUCTION "reduction: \"mean\" | \"sum\" | \"none\" = \"mean\""
#define PAIR "%x: f32[n, d], %t: f32[n, d] | "

static const sp_op_spec ops[] = {
    {"mse_loss", "x: float, target: float, *, " REDUCTION, "The square of x - target.",
     PAIR "mse_loss(%x, %t)", mse_loss},
    {"huber_loss", "x: float, target: float, *, delta: real = 1.0, " REDUCTION,
     "Half the square of x - target within delta of 0, and its tangent line beyond.",
     PAIR "huber_loss(%x, %t)", huber_loss},
    {"bce_loss", "p: float, target: float, *, " REDUCTION,
     "Binary cross entropy of probabilities, with each logarithm at least -100.",
     PAIR "bce_loss(%x, %t)", bce_loss},
    {"bce_with_logits", "x: float, target: float, *, " REDUCTION,
     "Binary cross entropy of sigmoid(x), accurate far from 0.", PAIR "bce_with_logits(%x, %t)",
     bce_with_logits},
    {"log_loss", "p: float, target: float, *, epsilon: real = 1e-4",
     "Each element's binary cross entropy, with epsilon added inside the logarithms.",
     PAIR "log_loss(%x, %t)", log_loss},
    {"kl_div", "log_p: float, target: float, *, " REDUCTION,
     "target * (log(target) - log_p), with 0 * log(0) as 0.", PAIR "kl_div(%x, %t)", kl_div},
    {"cross_entropy", "logits: float, labels: index, *, ignore_index: int = -100, " REDUCTION,
     "Minus the log_softmax of [rows, classes] at each row's label. Rows labelled ignore_index "
     "give 0, and do not count toward the mean.",
     "%x: f32[n, c], %i: i64[n] | cross_entropy(%x, %i)", cross_entropy,
     .grad = cross_entropy_grad},
    {"nll_loss",
     "log_p: float, labels: index, weights: float?, *, ignore_index: int = -100, " REDUCTION,
     "Minus the element of [batch, classes, ...] at each label, times the weight of its class. The "
     "mean divides by the sum of those weights. A label of ignore_index has a weight of 0.",
     "%x: f32[n, c, d], %i: i64[n, d], %w: f32[c] | nll_loss(%x, %i, %w, reduction=\"sum\")",
     nll_loss},
};
SP_OP_FAMILY(losses, ops);
