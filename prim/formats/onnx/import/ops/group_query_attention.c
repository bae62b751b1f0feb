// ONNX Runtime's GroupQueryAttention: causal attention over a cache that each sample fills to a
// length of its own. The cache may have room to spare, or else it grows.
#include "prim/formats/onnx/import/heads.h"

enum {
  QUERY,
  KEY,
  VALUE,
  PAST_KEY,
  PAST_VALUE,
  LAST_INDICES,  // Of each sample's last token, the new ones included.
  TOTAL_LENGTH,
  COSINES,
  SINES,
  POSITIONS,
  BIAS,
  SINKS
};
enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };

// Where the new tokens go. The tensors are i64, and broadcast to the scores.
typedef struct {
  sp_dim total;     // The longest sample's count of tokens.
  sp_dim capacity;  // Of the cache that is given out.
  sp_value last;    // [batch, 1, 1, 1]: each sample's last token.
  sp_value start;   // Likewise, its first new token.
  sp_value places;  // [batch, 1, new tokens, 1]
} layout;

// The new tokens end at each sample's last index. The exception is a first prompt, which is as long
// as the total: it starts at 0, and a short sample has padding at its end.
static layout read_layout(const sp_onnx_node *node, sp_value q) {
  sp_function *f = node->f;
  sp_dim batch = sp_size(q, 0), fresh = sp_size(q, SP_LENGTH), one = sp_size_of(f, 1);
  sp_dim total = sp_onnx_size(node, TOTAL_LENGTH), past = sp_size_of(f, 0);
  if (sp_onnx_optional(node, PAST_KEY) || sp_onnx_optional(node, PAST_VALUE))
    past = sp_size(sp_onnx_ranked_input(node, PAST_KEY, 4, 4), SP_LENGTH);
  sp_check(f, sp_dim_ge(total, fresh), "'total_sequence_length' must count the new tokens");
  sp_value last = sp_onnx_input(node, LAST_INDICES);
  if (last->dtype != SP_I32) sp_onnx_reject(node, "'seqlens_k' must be int32");
  sp_check(f, sp_dim_eq(sp_numel(last), batch), "'seqlens_k' needs one entry for each sample");
  sp_dim least = sp_dim_select(sp_dim_eq(total, fresh), sp_size_of(f, -1), sp_dim_sub(fresh, 1));
  sp_check_range(last, least, sp_dim_min(total, sp_dim_add(past, fresh)));
  last = sp_cast(sp_reshape(last, SP_SHAPE(f, batch, one, one, one)), SP_I64);
  sp_value start = sp_maximum(sp_sub(last, sp_dim_sub(fresh, 1)), 0);
  return (layout){total, sp_dim_max(total, past), last, start,
                  sp_add(start, sp_iota(f, fresh, SP_LENGTH, 4))};
}

// Without a key and a value, the query holds the heads of all three.
static sp_onnx_attention read_heads(const sp_onnx_node *node) {
  sp_dim heads = sp_onnx_head_count(node, "num_heads");
  sp_dim shared = sp_onnx_head_count(node, "kv_num_heads");
  if (heads->constant % shared->constant)
    sp_onnx_reject(node, "'kv_num_heads' must divide 'num_heads'");
  sp_dim counts[] = {heads, shared, shared};
  sp_value qkv[3];
  if (sp_onnx_optional(node, KEY) || sp_onnx_optional(node, VALUE)) {
    for (int i = 0; i < 3; i++)
      qkv[i] = sp_onnx_split_heads(sp_onnx_ranked_input(node, i, 3, 3), counts[i]);
    sp_shape keys = sp_with_dim(sp_shape_of(qkv[QUERY]), SP_HEADS, shared);
    for (int i = KEY; i <= VALUE; i++)
      sp_require_shape(qkv[i], keys, "each query needs a key and a value of its head size");
    return (sp_onnx_attention){qkv[QUERY], qkv[KEY], qkv[VALUE]};
  }
  sp_value all = sp_onnx_split_heads(sp_onnx_ranked_input(node, QUERY, 3, 3),
                                     sp_dim_add(heads, sp_dim_mul(shared, 2)));
  sp_value *parts = SP_OPS(node->f, "split", SP_ARG(all), SP_ATTR("axis", SP_HEADS),
                           SP_ATTR("sections", sp_dims_arg(node->f, counts, 3)))
                        .items;
  return (sp_onnx_attention){parts[QUERY], parts[KEY], parts[VALUE]};
}

// In a first prompt only the first of the listed positions counts, and the others follow it.
static sp_value positions_of(const sp_onnx_node *node, const layout *at) {
  sp_function *f = node->f;
  sp_dim fresh = sp_size(at->places, SP_LENGTH), one = sp_size_of(f, 1);
  if (!sp_onnx_optional(node, POSITIONS))
    return sp_reshape(at->places, SP_SHAPE(f, sp_size(at->places, 0), fresh));
  sp_value listed = sp_onnx_ranked_input(node, POSITIONS, 2, 2);
  sp_value first = sp_slice(sp_slice(listed, 0, NULL, one), 1, NULL, one);
  sp_value is_prompt = sp_equal(sp_constant(f, SP_I64, SP_ARG(at->total)), fresh);
  sp_value following = sp_add(first, sp_iota(f, fresh, 1, 2));
  return sp_where(is_prompt, following, sp_slice(listed, 1, NULL, fresh));
}

static void rotate(const sp_onnx_node *node, const layout *at, sp_onnx_attention *a) {
  bool interleaved = sp_onnx_flag(node, "rotary_interleaved", false);
  if (!sp_onnx_flag(node, "do_rotary", false)) {
    for (int i = COSINES; i <= POSITIONS; i++) sp_onnx_ignore_input(node, i);
    return;
  }
  sp_value positions = positions_of(node, at);
  a->q = sp_onnx_rotate(node, a->q, SP_HEADS, positions, COSINES, interleaved);
  a->k = sp_onnx_rotate(node, a->k, SP_HEADS, positions, COSINES, interleaved);
}

// The unused part of a cache may hold anything, and becomes zeros: a hidden NaN would still spread.
static sp_value cache_with(const sp_onnx_node *node, int past_index, const layout *at,
                           sp_value fresh) {
  sp_function *f = node->f;
  sp_shape shape = sp_with_dim(sp_shape_of(fresh), SP_LENGTH, at->capacity);
  sp_value cache = sp_full(f, fresh->dtype, shape, SP_ARG(0));
  if (sp_onnx_optional(node, PAST_KEY)) {
    sp_value past = sp_onnx_ranked_input(node, past_index, 4, 4);
    sp_dim length = sp_size(sp_onnx_input(node, PAST_KEY), SP_LENGTH);
    sp_require_shape(past, sp_with_dim(shape, SP_LENGTH, length),
                     "the past must be [batch, kv_num_heads, length, head size]");
    past = sp_unslice(past, SP_LENGTH, sp_size_of(f, 0), at->capacity, SP_ARG(0));
    cache = sp_where(sp_less(sp_iota(f, at->capacity, SP_LENGTH, 4), at->start), past, 0);
  }
  return sp_put(cache, sp_expand(at->places, sp_shape_of(fresh)), fresh, SP_LENGTH, "assign");
}

static sp_value visible_keys(const sp_onnx_node *node, const layout *at) {
  sp_value key = sp_iota(node->f, at->total, 3, 4);
  sp_value visible = sp_not(sp_less(sp_minimum(at->places, at->last), key));
  int64_t window = sp_onnx_int(node, "local_window_size", -1);
  return window < 0 ? visible : sp_and(visible, sp_less(sp_sub(at->places, window), key));
}

// A smooth softmax has a sink of 0.
static sp_value sinks_of(const sp_onnx_node *node, sp_value q) {
  sp_shape by_head = SP_SHAPE(node->f, sp_size(q, SP_HEADS));
  bool is_smooth = sp_onnx_int(node, "smooth_softmax", 0) == 1;
  sp_value sinks = sp_onnx_optional(node, SINKS);
  if (!sinks)
    return is_smooth ? sp_full(node->f, sp_dtypes[q->dtype].compute, by_head, SP_ARG(0)) : NULL;
  sp_require_shape(sinks, by_head, "each head needs one sink");
  return sp_widen(sinks, NULL);
}

static sp_value bias_of(const sp_onnx_node *node, const layout *at, sp_value q) {
  sp_value bias = sp_onnx_attention_bias(node, BIAS, q);
  if (!bias) return NULL;
  sp_check(node->f, sp_dim_ge(sp_size(bias, 3), at->total),
           "the attention bias needs a column for each key");
  return sp_slice(bias, 3, NULL, at->total);
}

static void group_query_attention(const sp_onnx_node *node) {
  enum { NO_SCORES, BEFORE_SOFTMAX, AFTER_SOFTMAX };
  sp_onnx_attention a = read_heads(node);
  sp_dtype dtype = a.q->dtype;
  layout at = read_layout(node, a.q);
  rotate(node, &at, &a);
  sp_value keys = cache_with(node, PAST_KEY, &at, a.k);
  sp_value values = cache_with(node, PAST_VALUE, &at, a.v);
  sp_onnx_set_output(node, PRESENT_KEY, keys);
  sp_onnx_set_output(node, PRESENT_VALUE, values);
  a.k = sp_slice(keys, SP_LENGTH, NULL, at.total);
  a.v = sp_slice(values, SP_LENGTH, NULL, at.total);
  a.visible = visible_keys(node, &at);
  a.bias = bias_of(node, &at, a.q);
  a.sinks = sinks_of(node, a.q);
  a.scale = sp_onnx_real(node, "scale", 0);
  a.cap = sp_onnx_real(node, "softcap", 0);

  int64_t shown = sp_onnx_int(node, "qk_output", NO_SCORES);
  bool shows = sp_onnx_wants(node, SCORES);
  if (shows && shown != BEFORE_SOFTMAX && shown != AFTER_SOFTMAX)
    sp_onnx_reject(node, "'qk_output' must be 1 or 2 to give the scores");
  sp_onnx_stages stages = {0};
  sp_value y = sp_onnx_merge_heads(sp_onnx_attend(&a, shows ? &stages : NULL));
  sp_onnx_set_output(node, RESULT, sp_cast(y, dtype));
  if (!shows) return;
  sp_value scores = shown == AFTER_SOFTMAX ? stages.shares : sp_where(a.visible, stages.scores, 0);
  sp_onnx_set_output(node, SCORES, sp_cast(scores, dtype));
}

static const sp_onnx_op ops[] = {
    {"GroupQueryAttention", .list_rule = group_query_attention, .domain = SP_ONNX_MICROSOFT},
};
SP_ONNX_FAMILY(group_query_attention, ops);
