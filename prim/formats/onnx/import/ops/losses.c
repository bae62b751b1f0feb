// Losses over classes. The scores are [batch, classes, ...], and the labels lack the classes.
#include "prim/formats/onnx/import/import.h"

enum { CLASSES = 1 };
enum { MEAN, SUM, NONE };

static const char *const reductions[] = {"mean", "sum", "none", NULL};

typedef struct {
  sp_value scores, labels, weights;
  int reduction;
  int64_t ignored;
} loss_inputs;

static loss_inputs read_inputs(const sp_onnx_node *node) {
  sp_value scores = sp_onnx_ranked_input(node, 0, 2, SP_MAX_RANK), labels = sp_onnx_input(node, 1);
  sp_value weights = sp_onnx_optional(node, 2);
  if (labels->dtype != SP_I32 && labels->dtype != SP_I64)
    sp_onnx_reject(node, "the labels must be i32 or i64, not %s", sp_dtypes[labels->dtype].name);
  sp_require_shape(labels, sp_remove_dim(sp_shape_of(scores), CLASSES),
                   "each position needs one label");
  if (weights)
    sp_require_shape(weights, SP_SHAPE(node->f, sp_size(scores, CLASSES)),
                     "each class needs one weight");
  loss_inputs in = {sp_widen(scores, NULL)};
  in.labels = sp_cast(labels, SP_I64);
  in.weights = weights ? sp_widen(weights, NULL) : NULL;
  in.reduction = sp_onnx_choice(node, "reduction", reductions);
  in.ignored = sp_onnx_int(node, "ignore_index", INT64_MIN);
  return in;
}

static sp_value negative_log_likelihood(const loss_inputs *in, sp_value log_p) {
  return SP_OP(log_p->function, "nll_loss", SP_ARG(log_p), SP_ARG(in->labels), SP_ARG(in->weights),
               SP_ATTR("ignore_index", in->ignored),
               SP_ATTR("reduction", reductions[in->reduction]));
}

static sp_value likelihood_loss(const sp_onnx_node *node) {
  loss_inputs in = read_inputs(node);
  return sp_cast(negative_log_likelihood(&in, in.scores), sp_onnx_input(node, 0)->dtype);
}

static sp_value cross_entropy_of_rows(const loss_inputs *in) {
  sp_function *f = in->scores->function;
  sp_dim rows = sp_numel(in->labels);
  sp_value logits = sp_move_axis(in->scores, CLASSES, in->scores->rank - 1);
  logits = sp_reshape(logits, SP_SHAPE(f, rows, sp_size(logits, -1)));
  sp_value labels = sp_reshape(in->labels, SP_SHAPE(f, rows));
  sp_value loss =
      SP_OP(f, "cross_entropy", SP_ARG(logits), SP_ARG(labels),
            SP_ATTR("ignore_index", in->ignored), SP_ATTR("reduction", reductions[in->reduction]));
  return in->reduction == NONE ? sp_reshape(loss, sp_shape_of(in->labels)) : loss;
}

static void softmax_cross_entropy(const sp_onnx_node *node) {
  loss_inputs in = read_inputs(node);
  sp_dtype dtype = sp_onnx_input(node, 0)->dtype;
  if (!in.weights && !sp_onnx_wants(node, 1)) {
    sp_onnx_set_output(node, 0, sp_cast(cross_entropy_of_rows(&in), dtype));
    return;
  }
  sp_value log_p = SP_OP(node->f, "log_softmax", SP_ARG(in.scores), SP_ATTR("axis", CLASSES));
  sp_onnx_set_output(node, 0, sp_cast(negative_log_likelihood(&in, log_p), dtype));
  sp_onnx_set_output(node, 1, sp_cast(log_p, dtype));
}

static const sp_onnx_op ops[] = {
    {"NegativeLogLikelihoodLoss", likelihood_loss, .since = 12},
    {"SoftmaxCrossEntropyLoss", .list_rule = softmax_cross_entropy, .since = 12},
};
SP_ONNX_FAMILY(losses, ops);
