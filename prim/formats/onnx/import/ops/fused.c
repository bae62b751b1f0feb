// The norms, activations and products that ONNX Runtime's optimisers fuse.
#include "prim/formats/onnx/import/import.h"
#include "prim/ops/formulas.h"
#include "prim/rules/quantization.h"

static sp_value wide_input(const sp_onnx_node *node, int index, int least_rank, int most_rank) {
  sp_value x = sp_onnx_ranked_input(node, index, least_rank, most_rank);
  if (!sp_is_float(x->dtype))
    sp_onnx_reject(node, "input %d must be floating-point, not %s", index,
                   sp_dtypes[x->dtype].name);
  return sp_widen(x, NULL);
}

static sp_value as_input(const sp_onnx_node *node, int index, sp_value y) {
  return sp_cast(y, sp_onnx_input(node, index)->dtype);
}

// ---- Activations

static sp_value gelu_of(const sp_onnx_node *node, sp_value x, bool approximate) {
  return as_input(node, 0, SP_OP(node->f, "gelu", SP_ARG(x), SP_ATTR("approximate", approximate)));
}

static sp_value gelu(const sp_onnx_node *node) {
  return gelu_of(node, sp_onnx_input(node, 0), false);
}

static sp_value bias_gelu(const sp_onnx_node *node) {
  sp_onnx_input(node, 1);
  return gelu_of(node, sp_onnx_plus_bias(node, wide_input(node, 0, 1, SP_MAX_RANK), 1), false);
}

static sp_value fast_gelu(const sp_onnx_node *node) {
  return gelu_of(node, sp_onnx_plus_bias(node, wide_input(node, 0, 0, SP_MAX_RANK), 1), true);
}

static sp_value quick_gelu(const sp_onnx_node *node) {
  double alpha = sp_onnx_real(node, "alpha", 1.702F);
  sp_value x = wide_input(node, 0, 0, SP_MAX_RANK);
  return as_input(node, 0,
                  alpha == 1 ? sp_unary("silu", x) : sp_mul(x, sp_sigmoid(sp_mul(x, alpha))));
}

// ---- Products

// To transpose the batch is to move the first axis behind the other axes of the batch.
static sp_value fused_operand(const sp_onnx_node *node, int index, const char *transposes,
                              const char *transposes_batch) {
  bool moves_batch = sp_onnx_flag(node, transposes_batch, false);
  sp_value x = wide_input(node, index, moves_batch ? 3 : 1, SP_MAX_RANK);
  if (moves_batch) x = sp_move_axis(x, 0, x->rank - 2);
  bool swaps = sp_onnx_flag(node, transposes, false) && x->rank > 1;
  return swaps ? sp_swap_axes(x, x->rank - 2, x->rank - 1) : x;
}

static sp_value fused_matmul(const sp_onnx_node *node) {
  sp_value a = fused_operand(node, 0, "transA", "transBatchA");
  sp_value b = fused_operand(node, 1, "transB", "transBatchB");
  return as_input(node, 0, sp_mul(sp_matmul(a, b), sp_onnx_real(node, "alpha", 1)));
}

static sp_value clipped(sp_value x, double low, double high) {
  return SP_OP(x->function, "clip", SP_ARG(x), SP_ATTR("min", low), SP_ATTR("max", high));
}

static sp_value activated(const sp_onnx_node *node, sp_value y, sp_onnx_reals numbers) {
  enum { NONE, RELU, TANH, SIGMOID, LEAKY_RELU, CLIP, HARD_SIGMOID };
  int kind = SP_ONNX_CHOICE(node, "activation", "", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip",
                            "HardSigmoid");
  int needed = kind >= CLIP ? 2 : kind == LEAKY_RELU;
  if (numbers.count < needed) sp_onnx_reject(node, "its activation needs %d parameters", needed);
  const double *p = numbers.items;
  switch (kind) {
    case RELU: return sp_unary("relu", y);
    case TANH: return sp_unary("tanh", y);
    case SIGMOID: return sp_sigmoid(y);
    case LEAKY_RELU: return SP_OP(node->f, "leaky_relu", SP_ARG(y), SP_ATTR("slope", p[0]));
    case CLIP: return clipped(y, p[0], p[1]);
    case HARD_SIGMOID: return clipped(sp_add(sp_mul(y, p[0]), p[1]), 0, 1);
    default: return y;
  }
}

static sp_value with_optional_third(const sp_onnx_node *node, const char *op) {
  sp_value x = wide_input(node, 0, 2, SP_MAX_RANK), weight = wide_input(node, 1, 2, SP_MAX_RANK);
  sp_value bias = sp_onnx_optional(node, 2);
  return SP_ONNX_AS(node, op, x, weight, bias ? sp_widen(bias, NULL) : NULL);
}

static sp_value fused_conv(const sp_onnx_node *node) {
  sp_value y = with_optional_third(node, "Conv"), residual = sp_onnx_optional(node, 3);
  if (residual) {
    sp_require_shape(residual, sp_shape_of(y), "Z must have the result's shape");
    y = sp_add(y, sp_widen(residual, NULL));
  }
  return as_input(node, 0, activated(node, y, sp_onnx_real_list(node, "activation_params")));
}

static sp_value fused_gemm(const sp_onnx_node *node) {
  static const char *const names[] = {"activation_alpha", "activation_beta"};
  sp_onnx_reals numbers = {0};
  for (int i = 0; i < SP_COUNT(names) && sp_onnx_has(node, names[i]); i++)
    SP_PUSH(&node->f->arena, &numbers, sp_onnx_real(node, names[i], 0));
  return as_input(node, 0, activated(node, with_optional_third(node, "Gemm"), numbers));
}

// ---- Norms

static const double FUSED_EPSILON = 1e-12F;

// One entry for each of x's features. NULL gives NULL.
static sp_value by_feature(sp_value vector, sp_value x) {
  if (!vector) return NULL;
  sp_require_shape(vector, SP_SHAPE(x->function, sp_size(x, -1)),
                   "gamma and beta need one entry for each feature");
  return sp_cast(vector, x->dtype);
}

static sp_value layer_norm(const sp_onnx_node *node, sp_value x, sp_value gamma, sp_value beta) {
  gamma = by_feature(gamma, x);
  beta = by_feature(beta, x);
  return SP_OP(node->f, "layer_norm", SP_ARG(x), SP_ARG(gamma), SP_ARG(beta),
               SP_ATTR("epsilon", sp_onnx_real(node, "epsilon", FUSED_EPSILON)));
}

static sp_value inverse_root(sp_value x, double epsilon) {
  return sp_cast(sp_unary("rsqrt", sp_add(x, epsilon)), SP_F32);
}

// The simplified norm takes no mean off, and has no beta before its bias.
static void skip_normalization(const sp_onnx_node *node, bool is_simplified) {
  enum { RESULT, MEAN, INVERSE_DEVIATION, SUM };
  sp_value x = wide_input(node, 0, 2, 3), skip = wide_input(node, 1, 2, x->rank);
  sp_check(node->f, sp_dim_eq(sp_size(skip, -1), sp_size(x, -1)),
           "the skip must have the input's features");
  x = sp_add(x, sp_expand(skip, sp_shape_of(x)));
  x = sp_onnx_plus_bias(node, x, is_simplified ? 3 : 4);
  double epsilon = sp_onnx_real(node, "epsilon", FUSED_EPSILON);
  sp_value gamma = by_feature(sp_onnx_input(node, 2), x);
  sp_value y = is_simplified ? SP_OP(node->f, "rms_norm", SP_ARG(x), SP_ARG(gamma),
                                     SP_ATTR("epsilon", epsilon))
                             : layer_norm(node, x, gamma, sp_onnx_optional(node, 3));
  sp_onnx_set_output(node, RESULT, as_input(node, 0, y));
  sp_onnx_set_output(node, SUM, as_input(node, 0, x));
  if (!sp_onnx_wants(node, MEAN) && !sp_onnx_wants(node, INVERSE_DEVIATION)) return;
  sp_axes last = SP_AXIS(x->rank - 1);
  sp_value mean = sp_reduce("mean", x, last, true);
  sp_value spread =
      is_simplified ? sp_reduce("mean", sp_square(x), last, true) : sp_reduce("var", x, last, true);
  sp_onnx_set_output(node, MEAN, sp_cast(is_simplified ? sp_zeros_like(mean) : mean, SP_F32));
  sp_onnx_set_output(node, INVERSE_DEVIATION, inverse_root(spread, epsilon));
}

static void skip_layer_norm(const sp_onnx_node *node) { skip_normalization(node, false); }
static void skip_simplified_layer_norm(const sp_onnx_node *node) { skip_normalization(node, true); }

static void simplified_layer_norm(const sp_onnx_node *node) {
  sp_value x = wide_input(node, 0, 1, SP_MAX_RANK);
  sp_onnx_set_output(node, 0, SP_ONNX_AS(node, "RMSNormalization", x, sp_onnx_input(node, 1)));
  if (!sp_onnx_wants(node, 1)) return;
  sp_axes axes = SP_AXES(sp_onnx_axis_attr(node, -1, x->rank), x->rank);
  sp_value factor = sp_unary(
      "rsqrt", sp_add(sp_mean(sp_square(x), axes, true), sp_onnx_real(node, "epsilon", 1e-5F)));
  sp_onnx_set_output(node, 1, sp_cast(factor, sp_onnx_dtype(node, "stash_type", SP_F32)));
}

// ---- EmbedLayerNormalization, and QEmbedLayerNormalization, which has a `target`

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
enum { FIRST_SCALE = 8, FIRST_ZERO_POINT = 13 };  // Of WORDS to BETA, if they are quantised.

// x is the input at that index, or rows of it.
static sp_value in_floats(const sp_onnx_node *node, sp_value x, int index) {
  if (!node->op->target) return sp_widen(x, NULL);
  sp_value scale = sp_for_tensor(sp_onnx_input(node, FIRST_SCALE + index - WORDS));
  sp_value zero_point = sp_for_tensor(sp_onnx_input(node, FIRST_ZERO_POINT + index - WORDS));
  return SP_OP(node->f, "dequantize", SP_ARG(x), SP_ARG(scale), SP_ARG(zero_point));
}

// Unlike in Gather, an index does not count from the end.
static sp_value embedded(const sp_onnx_node *node, sp_value ids, int table_index) {
  sp_value table = sp_onnx_ranked_input(node, table_index, 2, 2);
  sp_check_range(ids, sp_size_of(node->f, 0), sp_size(table, 0));
  return in_floats(node, SP_BINARY("embedding", ids, table), table_index);
}

static sp_value plus_embedding(const sp_onnx_node *node, sp_value sum, sp_value ids, int table) {
  sp_value rows = embedded(node, ids, table);
  sp_check(node->f, sp_dim_eq(sp_size(rows, -1), sp_size(sum, -1)),
           "the embeddings must have the same features");
  return sp_add(sum, sp_expand(rows, sp_shape_of(sum)));
}

static sp_value index_input(const sp_onnx_node *node, int index) {
  sp_value ids = sp_onnx_ranked_input(node, index, 2, 2);
  if (ids->dtype != SP_I32 && ids->dtype != SP_I64)
    sp_onnx_reject(node, "input %d must be int32, not %s", index, sp_dtypes[ids->dtype].name);
  return ids;
}

static void embed_layer_norm(const sp_onnx_node *node) {
  sp_function *f = node->f;
  sp_value ids = index_input(node, IDS), sum = embedded(node, ids, WORDS);
  bool lists_positions = !node->op->target && sp_onnx_optional(node, POSITION_IDS);
  sp_value positions =
      lists_positions ? index_input(node, POSITION_IDS) : sp_iota(f, sp_size(ids, 1), 0, 1);
  sum = plus_embedding(node, sum, positions, POSITIONS);
  if (sp_onnx_optional(node, SEGMENT_IDS) || sp_onnx_optional(node, SEGMENTS))
    sum = plus_embedding(node, sum, index_input(node, SEGMENT_IDS), SEGMENTS);
  sp_value gamma = in_floats(node, sp_onnx_input(node, GAMMA), GAMMA);
  sp_value beta = in_floats(node, sp_onnx_input(node, BETA), BETA);
  int typed = node->op->target ? FIRST_SCALE : WORDS;
  sp_onnx_set_output(node, 0, as_input(node, typed, layer_norm(node, sum, gamma, beta)));
  sp_onnx_set_output(node, 2, as_input(node, typed, sum));

  sp_onnx_ignore(node, "mask_index_type");  // It only says whether output 1 is listed.
  sp_value mask = sp_onnx_optional(node, MASK);
  if (mask) sp_require_shape(mask, sp_shape_of(ids), "the mask must have the shape of the ids");
  sp_value lengths = mask ? sp_sum(sp_cast(sp_equal(mask, 1), SP_I32), SP_AXIS(1), false)
                          : sp_full(f, SP_I32, SP_SHAPE(f, sp_size(ids, 0)), SP_ARG(0));
  sp_onnx_set_output(node, 1, lengths);
}

static const sp_onnx_op ops[] = {
    {"BiasGelu", bias_gelu, .domain = SP_ONNX_MICROSOFT},
    {"EmbedLayerNormalization", .list_rule = embed_layer_norm, .domain = SP_ONNX_MICROSOFT},
    {"FastGelu", fast_gelu, .domain = SP_ONNX_MICROSOFT},
    {"FusedConv", fused_conv, .domain = SP_ONNX_MICROSOFT},
    {"FusedGemm", fused_gemm, .domain = SP_ONNX_MICROSOFT},
    {"FusedMatMul", fused_matmul, .domain = SP_ONNX_MICROSOFT},
    {"Gelu", gelu, .domain = SP_ONNX_MICROSOFT},
    {"QEmbedLayerNormalization", .target = "quantised", .list_rule = embed_layer_norm,
     .domain = SP_ONNX_MICROSOFT},
    {"QuickGelu", quick_gelu, .domain = SP_ONNX_MICROSOFT},
    {"SkipLayerNormalization", .list_rule = skip_layer_norm, .domain = SP_ONNX_MICROSOFT},
    {"SkipSimplifiedLayerNormalization", .list_rule = skip_simplified_layer_norm,
     .domain = SP_ONNX_MICROSOFT},
    // ONNX Runtime puts this one in the standard's domain.
    {"SimplifiedLayerNormalization", .list_rule = simplified_layer_norm},
};
SP_ONNX_FAMILY(fused, ops);
