// Attention and RotaryEmbedding. Tensors here are [batch, heads, length, features].
#include <math.h>

#include "prim/formats/onnx/import/import.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };  // Attention's inputs,
enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };                 // and its outputs.
enum { AFTER_PRODUCT, AFTER_MASK, AFTER_CAP, AFTER_SOFTMAX, STAGES };
enum { HEADS = 1, LENGTH, FEATURES };

// [batch, length, heads * features] as [batch, length, heads, features].
static sp_value split_features(const sp_onnx_node *node, sp_value x, const char *attribute) {
  int64_t heads = sp_onnx_required_int(node, attribute);
  if (heads < 1) sp_onnx_reject(node, "'%s' must be at least 1", attribute);
  sp_check(node->f, sp_dim_eq(sp_dim_mod(sp_size(x, 2), heads), 0),
           "the heads must divide the hidden size");
  sp_shape shape = sp_with_dim(sp_shape_of(x), 2, sp_dim_div(sp_size(x, 2), heads));
  return sp_reshape(x, sp_insert_dim(shape, 2, sp_size_of(node->f, heads)));
}

// A tensor that has an axis of heads needs no count of them, and 0 is none.
static sp_value with_listed_heads(const sp_onnx_node *node, sp_value x, const char *attribute) {
  int64_t heads = sp_onnx_int(node, attribute, 0);
  if (heads) {
    sp_check(node->f, sp_dim_eq(sp_size(x, HEADS), heads),
             sp_format(&node->f->arena, "'%s' must be the count of heads", attribute));
  }
  return x;
}

static sp_value by_heads(const sp_onnx_node *node, int index, const char *attribute) {
  int rank = sp_onnx_ranked_input(node, QUERY, 3, 4)->rank;
  sp_value x = sp_onnx_ranked_input(node, index, rank, rank);
  if (rank == 4) return with_listed_heads(node, x, attribute);
  return sp_swap_axes(split_features(node, x, attribute), HEADS, LENGTH);
}

static sp_value after_past(const sp_onnx_node *node, int index, int past_index) {
  sp_value x = by_heads(node, index, "kv_num_heads"), past = sp_onnx_optional(node, past_index);
  return past ? sp_concat((sp_value[]){past, x}, 2, LENGTH) : x;
}

typedef struct {
  const sp_onnx_node *node;
  sp_value q, k, v, mask;
  sp_dim past;
} attention_inputs;

static sp_value hide(sp_value x, sp_value visible) {
  if (!x) return visible;
  return x->dtype == SP_BOOL ? sp_and(x, visible) : sp_where(visible, x, -INFINITY);
}

// From opset 24, a mask that is too short hides the remaining keys.
static sp_value given_mask(const attention_inputs *a) {
  const sp_onnx_node *node = a->node;
  if (!sp_onnx_optional(node, MASK)) return NULL;
  sp_value mask = sp_onnx_ranked_input(node, MASK, 1, 4);
  bool is_bool = mask->dtype == SP_BOOL;
  sp_shape scores = sp_with_dim(sp_shape_of(a->q), FEATURES, sp_size(a->k, LENGTH));
  if (!is_bool) mask = sp_cast(mask, a->q->dtype);
  if (node->opset >= 24)
    mask = sp_unslice(mask, mask->rank - 1, sp_size_of(node->f, 0), scores.dims[FEATURES],
                      is_bool ? sp_bool_arg(false) : sp_real_arg(-INFINITY));
  return sp_expand(mask, scores);
}

static sp_value mask_of(const attention_inputs *a) {
  sp_function *f = a->node->f;
  sp_value mask = given_mask(a), counts = sp_onnx_optional(a->node, KEY_COUNTS);
  if (!counts) return mask;
  sp_require_shape(counts, SP_SHAPE(f, sp_size(a->q, 0)), "each sample needs one count of keys");
  counts = sp_reshape(counts, sp_reduced_shape(a->q, SP_AXES(1, 4), true));
  return hide(mask, sp_less(sp_iota(f, sp_size(a->k, LENGTH), 3, 4), counts));
}

static void check_shapes(const attention_inputs *a) {
  sp_shape keys = sp_with_dim(sp_shape_of(a->k), 0, sp_size(a->q, 0));
  sp_require_shape(a->k, sp_with_dim(keys, FEATURES, sp_size(a->q, FEATURES)),
                   "the keys must have the queries' batch and head size");
  sp_require_shape(a->v, sp_with_dim(keys, FEATURES, sp_size(a->v, FEATURES)),
                   "each key needs one value");
}

static sp_value for_each_query_head(const attention_inputs *a, sp_value x) {
  sp_dim heads = sp_size(a->q, HEADS), shared = sp_size(x, HEADS);
  if (sp_same_dim(heads, shared)) return x;
  sp_dim repeats = sp_dim_div(heads, sp_dim_max(shared, 1));
  sp_check(x->function, sp_dim_eq(sp_dim_mul(repeats, shared), heads),
           "the heads of the keys must divide those of the queries");
  x = SP_OP(x->function, "repeat_interleave", SP_ARG(x), SP_ATTR("repeats", repeats),
            SP_ATTR("axis", HEADS));
  return sp_reshape(x, sp_with_dim(sp_shape_of(x), HEADS, heads));
}

static sp_value scaled_products(const attention_inputs *a) {
  sp_value keys = sp_swap_axes(for_each_query_head(a, a->k), LENGTH, FEATURES);
  sp_value products = sp_matmul(a->q, keys);
  if (sp_onnx_has(a->node, "scale")) return sp_mul(products, sp_onnx_real(a->node, "scale", 1));
  return sp_div(products, sp_sqrt(sp_scalar_like(a->q, sp_dim_max(sp_size(a->q, FEATURES), 1))));
}

static sp_value masked(const attention_inputs *a, sp_value scores) {
  sp_function *f = a->node->f;
  if (a->mask) scores = a->mask->dtype == SP_BOOL ? hide(scores, a->mask) : sp_add(scores, a->mask);
  if (!sp_onnx_flag(a->node, "is_causal", false)) return scores;
  sp_value end = sp_add(sp_iota(f, sp_size(scores, -2), 0, 2), sp_dim_add(a->past, 1));
  return hide(scores, sp_less(sp_iota(f, sp_size(scores, -1), 1, 2), end));
}

// A hidden key stays hidden: the cap alone would lift its score from -inf to -cap.
static sp_value capped(sp_value scores, double cap) {
  if (!(cap > 0)) return scores;
  sp_value limited = sp_mul(sp_unary("tanh", sp_div(scores, cap)), cap);
  return sp_where(sp_equal(scores, -INFINITY), -INFINITY, limited);
}

// For what the catalogue's attention lacks: a cap, a scale of 0, and the scores as an output.
static sp_value step_by_step(const attention_inputs *a) {
  const sp_onnx_node *node = a->node;
  int64_t shown = sp_onnx_int(node, "qk_matmul_output_mode", AFTER_PRODUCT);
  if (shown < 0 || shown >= STAGES) sp_onnx_reject(node, "'qk_matmul_output_mode' must be 0 to 3");
  sp_value stages[STAGES] = {scaled_products(a)};
  stages[AFTER_MASK] = masked(a, stages[AFTER_PRODUCT]);
  stages[AFTER_CAP] = capped(stages[AFTER_MASK], sp_onnx_real(node, "softcap", 0));
  stages[AFTER_SOFTMAX] = sp_unary("safe_softmax", stages[AFTER_CAP]);
  sp_onnx_set_output(node, SCORES, sp_cast(stages[shown], sp_onnx_input(node, QUERY)->dtype));
  return sp_matmul(stages[AFTER_SOFTMAX], for_each_query_head(a, a->v));
}

static sp_value attend(const attention_inputs *a) {
  const sp_onnx_node *node = a->node;
  double scale = sp_onnx_real(node, "scale", 1);
  if (sp_onnx_real(node, "softcap", 0) > 0 || sp_onnx_wants(node, SCORES) || scale == 0)
    return step_by_step(a);
  sp_onnx_ignore(node, "qk_matmul_output_mode");
  bool causal = sp_onnx_flag(node, "is_causal", false);
  return SP_OP(node->f, "attention", SP_ARG(a->q), SP_ARG(a->k), SP_ARG(a->v), SP_ARG(a->mask),
               SP_ATTR("causal", causal), SP_ATTR("offset", causal ? a->past : NULL),
               SP_ATTR("scale", sp_onnx_has(node, "scale") ? sp_real_arg(scale) : (sp_arg){0}));
}

static void attention(const sp_onnx_node *node) {
  sp_value past = sp_onnx_optional(node, PAST_KEY), q = by_heads(node, QUERY, "q_num_heads");
  if (!past != !sp_onnx_optional(node, PAST_VALUE))
    sp_onnx_reject(node, "the past keys and values must be given together");
  sp_value k = after_past(node, KEY, PAST_KEY), v = after_past(node, VALUE, PAST_VALUE);
  sp_onnx_set_output(node, PRESENT_KEY, k);
  sp_onnx_set_output(node, PRESENT_VALUE, v);
  bool wants_f64 = sp_onnx_dtype(node, "softmax_precision", SP_F32) == SP_F64;
  attention_inputs a = {node, wants_f64 ? sp_cast(q, SP_F64) : sp_widen(q, NULL)};
  a.k = sp_cast(k, a.q->dtype);
  a.v = sp_cast(v, a.q->dtype);
  a.past = past ? sp_size(past, LENGTH) : sp_size_of(node->f, 0);
  check_shapes(&a);
  a.mask = mask_of(&a);
  sp_value y = sp_cast(attend(&a), q->dtype);
  if (sp_onnx_input(node, QUERY)->rank == 3)
    y = SP_OP(node->f, "flatten", SP_ARG(sp_swap_axes(y, HEADS, LENGTH)), SP_ATTR("start_axis", 2));
  sp_onnx_set_output(node, RESULT, y);
}

// The cosines or sines for each token, with an axis of 1 for the heads.
static sp_value angles(const sp_onnx_node *node, int index, sp_dim turned, int head_axis) {
  int rank = sp_onnx_optional(node, 3) ? 2 : 3;
  sp_value table = sp_onnx_ranked_input(node, index, rank, rank);
  sp_check(node->f, sp_dim_eq(sp_dim_mul(sp_size(table, -1), 2), turned),
           "each rotated pair of features needs one angle");
  if (rank == 2) table = SP_BINARY("embedding", sp_onnx_ranked_input(node, 3, 2, 2), table);
  return sp_unsqueeze(table, head_axis);
}

static sp_value rotary_embedding(const sp_onnx_node *node) {
  sp_value given = sp_onnx_ranked_input(node, 0, 3, 4);
  sp_value x = given->rank == 3 ? split_features(node, given, "num_heads")
                                : with_listed_heads(node, given, "num_heads");
  int head_axis = given->rank == 3 ? 2 : HEADS;
  int64_t listed = sp_onnx_int(node, "rotary_embedding_dim", 0);
  sp_dim turned = listed ? sp_size_of(node->f, listed) : sp_size(x, FEATURES);
  sp_value cosines = angles(node, 1, turned, head_axis), sines = angles(node, 2, turned, head_axis);
  sp_value y = SP_OP(node->f, "rotary_embedding", SP_ARG(x), SP_ARG(cosines), SP_ARG(sines),
                     SP_ATTR("interleaved", sp_onnx_flag(node, "interleaved", false)));
  return sp_reshape(y, sp_shape_of(given));
}

static const sp_onnx_op ops[] = {
    {"Attention", .list_rule = attention, .since = 23},
    {"RotaryEmbedding", rotary_embedding, .since = 23},
};
SP_ONNX_FAMILY(attention, ops);
