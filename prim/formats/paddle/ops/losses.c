// Losses. Paddle's Python reduces most of them with ops of their own.
#include "prim/formats/paddle/rules.h"

// Minus the element of `logs` at each label on the axis, and 0 for a label that is ignored.
static sp_value picked(const sp_paddle_node *node, sp_value logs, sp_value labels, int axis) {
  labels = sp_reshape(sp_cast(labels, SP_I64), sp_reduced_shape(logs, SP_AXIS(axis), true));
  sp_value is_ignored = sp_equal(labels, sp_paddle_int(node, "ignore_index"));
  labels = sp_where(is_ignored, 0, labels);
  sp_check_range(labels, sp_size_of(node->f, 0), sp_size(logs, axis));
  return sp_where(is_ignored, 0, sp_neg(sp_take(logs, labels, axis)));
}

static sp_value cross_entropy_with_softmax(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_widen(sp_paddle_tensor(node, "x"), NULL),
           labels = sp_widen(sp_paddle_tensor(node, "label"), NULL);
  int axis = sp_paddle_axis(node, "axis", x->rank);
  bool has_logits = sp_paddle_flag(node, "use_softmax");
  sp_value logs =
      has_logits ? SP_OP(f, "log_softmax", SP_ARG(x), SP_ATTR("axis", axis)) : sp_log(x);
  sp_paddle_set(node, 1,
                sp_paddle_flag(node, "soft_label")
                    ? sp_neg(sp_sum(sp_mul(logs, labels), SP_AXIS(axis), true))
                    : picked(node, logs, labels, axis));
  return has_logits ? SP_OP(f, "softmax", SP_ARG(x), SP_ATTR("axis", axis)) : x;
}

// Paddle's Python has already mixed `pos_weight` with the label.
static sp_value sigmoid_cross_entropy(const sp_paddle_node *node) {
  const char *plain = "bce_with_logits(x, label, reduction=\"none\")";
  const char *weighted = "(1 - label) * x + pos_weight * softplus(-x)";
  sp_value losses = sp_widen(
      sp_paddle_formula(node, sp_paddle_has(node, "pos_weight") ? weighted : plain).items[0], NULL);
  sp_value is_ignored = sp_paddle_formula(node, "equal(trunc(label), ignore_index)").items[0];
  losses = sp_where(is_ignored, 0, losses);
  if (!sp_paddle_flag(node, "normalize")) return losses;
  return sp_div(losses,
                sp_maximum(sp_unary("sum", sp_cast(sp_not(is_ignored), losses->dtype)), 1e-5));
}

static sp_value kldiv_loss(const sp_paddle_node *node) {
  enum { NONE, SUM, MEAN, BATCH_MEAN };
  int reduction = SP_PADDLE_CHOICE(node, "reduction", "none", "sum", "mean", "batchmean");
  const char *plain = "kl_div(x, relu(label), reduction=\"none\")";
  sp_value losses =
      sp_paddle_formula(node,
                        sp_paddle_flag(node, "log_target") ? "exp(label) * (label - x)" : plain)
          .items[0];
  if (reduction == NONE) return losses;
  sp_value total = sp_unary(reduction == MEAN ? "mean" : "sum", losses);
  return reduction == BATCH_MEAN && losses->rank ? sp_div(total, sp_size(losses, 0)) : total;
}

static sp_value label_smooth(const sp_paddle_node *node) {
  sp_value labels = sp_widen(sp_paddle_ranked(node, "label", 1, SP_MAX_RANK), NULL),
           prior = sp_paddle_wide(node, "prior");
  double epsilon = sp_paddle_real(node, "epsilon");
  prior = prior ? sp_paddle_flat(prior) : sp_div(sp_scalar_like(labels, 1), sp_size(labels, -1));
  sp_value kept = sp_mul(labels, 1 - epsilon);
  return sp_add(kept, sp_mul(prior, epsilon));
}

// The nodes on each label's path, and the turn at each. In the default tree, the code of a label is
// label + classes: its bits are the turns from the leaf up, and each prefix names a node.
static sp_value tree_path(const sp_paddle_node *node, sp_value *turns) {
  int64_t classes = sp_paddle_int(node, "num_classes");
  sp_value labels = sp_cast(sp_paddle_tensor(node, "label"), SP_I64);
  if (sp_paddle_has(node, "path")) {
    *turns = sp_paddle_tensor(node, "code");
    return sp_paddle_tensor(node, "path");
  }
  if (classes < 2 || classes > INT32_MAX)
    sp_paddle_reject(node, "'num_classes' must be at least 2");
  sp_check_range(labels, sp_size_of(node->f, 0), sp_size_of(node->f, classes));
  sp_dim depth = sp_size_of(node->f, 64 - __builtin_clzll((uint64_t)classes - 1));
  sp_value codes = sp_add(sp_unsqueeze(sp_paddle_flat(labels), 1), classes);
  sp_value prefixes = sp_floor_div(codes, sp_pow(2, sp_iota(node->f, depth, 1, 2)));
  *turns = sp_mod(prefixes, 2);
  return sp_sub(sp_floor_div(prefixes, 2), 1);
}

// Each step past the end of a shorter path adds log 2, as it does in Paddle.
static sp_value hsigmoid_loss(const sp_paddle_node *node) {
  sp_function *f = node->f;
  sp_value x = sp_paddle_ranked(node, "x", 2, 2), turns, path = tree_path(node, &turns),
           nodes = sp_maximum(path, 0);
  sp_value rows = SP_BINARY("embedding", nodes, sp_paddle_ranked(node, "w", 2, 2));
  sp_value scores = SP_BINARY("dot", rows, sp_expand(sp_unsqueeze(x, 1), sp_shape_of(rows)));
  if (sp_paddle_has(node, "bias"))
    scores = sp_add(scores,
                    SP_BINARY("embedding", nodes, sp_paddle_flat(sp_paddle_tensor(node, "bias"))));
  scores = SP_OP(f, "clip", SP_ARG(scores), SP_ATTR("min", -40), SP_ATTR("max", 40));
  scores = sp_where(sp_less(path, 0), 0, scores);
  sp_value taken = sp_mul(scores, sp_cast(turns, x->dtype));
  sp_value losses = sp_sub(sp_unary("softplus", scores), taken);
  return sp_reduce("sum", losses, SP_AXIS(1), true);
}

static const sp_paddle_rule rules[] = {
    {"cross_entropy_with_softmax", "x label | numeric_stable_mode ignore_index",
     .function = cross_entropy_with_softmax},
    {"nll_loss", "x label weight",
     "nll_loss(x, label, weight, ignore_index=ignore_index, reduction=reduction)"},
    {"sigmoid_cross_entropy_with_logits", "x label pos_weight", .function = sigmoid_cross_entropy},
    {"kldiv_loss", "x label", .function = kldiv_loss},
    {"bce_loss", "x label", "bce_loss(x, label, reduction=\"none\")"},
    {"huber_loss", "x label", "huber_loss(x, label, delta=delta, reduction=\"none\")"},
    {"log_loss", "x label", "log_loss(x, label, epsilon=epsilon)"},
    {"label_smooth", "label prior", .function = label_smooth},
    {"hsigmoid_loss", "x label w bias path code | is_sparse", .function = hsigmoid_loss},
};
SP_PADDLE_FAMILY(losses, rules);
