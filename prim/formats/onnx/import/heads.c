#include "prim/formats/onnx/import/heads.h"

#include "prim/ops/formulas.h"

sp_dim sp_onnx_head_count(const sp_onnx_node *node, const char *attribute) {
  int64_t heads = sp_onnx_required_int(node, attribute);
  if (heads < 1) sp_onnx_reject(node, "'%s' must be at least 1", attribute);
  return sp_size_of(node->f, heads);
}

sp_value sp_onnx_split_heads(sp_value x, sp_dim heads) {
  sp_check(x->function, sp_dim_eq(sp_dim_mod(sp_size(x, 2), heads), 0),
           "the heads must divide the hidden size");
  sp_shape shape = sp_with_dim(sp_shape_of(x), 2, sp_dim_div(sp_size(x, 2), heads));
  return sp_swap_axes(sp_reshape(x, sp_insert_dim(shape, 2, heads)), SP_HEADS, SP_LENGTH);
}

sp_value sp_onnx_merge_heads(sp_value x) {
  return SP_OP(x->function, "flatten", SP_ARG(sp_swap_axes(x, SP_HEADS, SP_LENGTH)),
               SP_ATTR("start_axis", 2));
}

sp_value sp_onnx_attention_bias(const sp_onnx_node *node, int index, sp_value q) {
  if (!sp_onnx_optional(node, index)) return NULL;
  sp_value bias = sp_onnx_ranked_input(node, index, 4, 4);
  sp_check(node->f, sp_dim_eq(sp_size(bias, 2), sp_size(q, SP_LENGTH)),
           "the attention bias needs a row for each query");
  return sp_expand(sp_widen(bias, NULL), sp_with_dim(sp_shape_of(q), 3, sp_size(bias, 3)));
}

// The heads of x that share one of `shared` are stacked as rows of one matrix, so nothing repeats.
static sp_value grouped_matmul(sp_value x, sp_value shared) {
  sp_dim groups = sp_size(shared, SP_HEADS);
  sp_dim rows = sp_dim_mul(sp_dim_div(sp_size(x, SP_HEADS), groups), sp_size(x, SP_LENGTH));
  sp_value stacked =
      sp_reshape(x, SP_SHAPE(x->function, sp_size(x, 0), groups, rows, sp_size(x, -1)));
  return sp_reshape(sp_matmul(stacked, shared), sp_with_dim(sp_shape_of(x), 3, sp_size(shared, 3)));
}

static sp_value hide(sp_value scores, sp_value visible) {
  return visible ? sp_where(visible, scores, -INFINITY) : scores;
}

static sp_value softmax_beside(sp_value scores, sp_value sinks) {
  sinks = sp_unsqueeze(sp_unsqueeze(sinks, 1), 2);
  sp_value peak = sp_maximum(sp_peak(scores, SP_AXIS(3)), sp_stop_gradient(sinks));
  sp_value powers = sp_exp(sp_sub(scores, peak)), total = sp_sum(powers, SP_AXIS(3), true);
  return sp_mul(powers, sp_div(1, sp_add(total, sp_exp(sp_sub(sinks, peak)))));
}

// For what the catalogue's attention lacks: a cap, sinks, and the stages as outputs.
static sp_value step_by_step(const sp_onnx_attention *a, sp_onnx_stages *stages) {
  sp_function *f = a->q->function;
  sp_value products = grouped_matmul(a->q, sp_swap_axes(a->k, SP_LENGTH, SP_FEATURES));
  sp_value features = sp_scalar_like(a->q, sp_dim_max(sp_size(a->q, SP_FEATURES), 1));
  sp_value scores = sp_mul(
      products, a->scale != 0 ? sp_scalar_like(a->q, a->scale) : sp_div(1, sp_sqrt(features)));
  if (a->cap > 0) scores = sp_mul(sp_unary("tanh", sp_div(scores, a->cap)), a->cap);
  scores = hide(a->bias ? sp_add(scores, a->bias) : scores, a->visible);
  if (a->offset) {
    sp_value end = sp_add(sp_iota(f, sp_size(scores, 2), 0, 2), sp_dim_add(a->offset, 1));
    scores = hide(scores, sp_less(sp_iota(f, sp_size(scores, 3), 1, 2), end));
  }
  stages->scores = scores;
  stages->shares = a->sinks ? softmax_beside(scores, a->sinks) : sp_unary("safe_softmax", scores);
  return grouped_matmul(stages->shares, a->v);
}

sp_value sp_onnx_attend(const sp_onnx_attention *given, sp_onnx_stages *stages) {
  sp_onnx_attention a = *given;
  a.q = sp_widen(a.q, NULL);
  a.k = sp_widen(a.k, NULL);
  a.v = sp_widen(a.v, NULL);
  sp_function *f = a.q->function;
  sp_shape keys = sp_with_dim(sp_shape_of(a.k), 0, sp_size(a.q, 0));
  sp_require_shape(a.k, sp_with_dim(keys, SP_FEATURES, sp_size(a.q, SP_FEATURES)),
                   "the keys must have the queries' batch and head size");
  sp_require_shape(a.v, sp_with_dim(keys, SP_FEATURES, sp_size(a.v, SP_FEATURES)),
                   "each key needs one value");
  if (stages || a.cap > 0 || a.sinks)
    return step_by_step(&a, stages ? stages : &(sp_onnx_stages){0});
  sp_value mask = a.bias ? hide(a.bias, a.visible) : a.visible;
  return SP_OP(f, "attention", SP_ARG(a.q), SP_ARG(a.k), SP_ARG(a.v), SP_ARG(mask),
               SP_ATTR("causal", (bool)(a.offset != NULL)), SP_ATTR("offset", a.offset),
               SP_ATTR("scale", a.scale));
}

static sp_value angles(const sp_onnx_node *node, int index, sp_value positions, int head_axis) {
  sp_value table = sp_onnx_ranked_input(node, index, 2, 2);
  sp_check_range(positions, sp_size_of(node->f, 0), sp_size(table, 0));
  return sp_unsqueeze(SP_BINARY("embedding", positions, table), head_axis);
}

sp_value sp_onnx_rotate(const sp_onnx_node *node, sp_value x, int head_axis, sp_value positions,
                        int cos_index, bool interleaved) {
  if (positions->dtype != SP_I64) sp_onnx_reject(node, "the positions must be int64");
  sp_check(node->f, sp_dim_eq(sp_size(positions, 1), sp_size(x, 3 - head_axis)),
           "each token needs one position");
  sp_value cosines = angles(node, cos_index, positions, head_axis);
  sp_value sines = angles(node, cos_index + 1, positions, head_axis);
  return SP_OP(node->f, "rotary_embedding", SP_ARG(x), SP_ARG(cosines), SP_ARG(sines),
               SP_ATTR("interleaved", interleaved));
}
