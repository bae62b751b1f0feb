// ONNX Runtime's Attention, QAttention, MultiHeadAttention and RotaryEmbedding.
#include "prim/formats/onnx/import/heads.h"
#include "prim/formats/onnx/import/quantized.h"

static void refuse_flag(const sp_onnx_node *node, const char *name) {
  if (sp_onnx_flag(node, name, false)) sp_onnx_refuse(node, "'%s' is set", name);
}

// ---- Masks

// A vector holds each sample's end, and may go on with each sample's start.
static sp_value keys_within_bounds(sp_value bounds, sp_dim batch, sp_dim keys) {
  sp_function *f = bounds->function;
  sp_dim count = sp_size(bounds, 0), twice = sp_dim_mul(batch, 2);
  sp_check(f, sp_dim_or(sp_dim_eq(count, batch), sp_dim_eq(count, twice)),
           "a mask of rank 1 must hold an end for each sample, or ends and then starts");
  bounds = sp_unslice(sp_cast(bounds, SP_I64), 0, sp_size_of(f, 0), twice, SP_ARG(0));
  sp_dim one = sp_size_of(f, 1);
  sp_shape by_sample = SP_SHAPE(f, batch, one, one, one);
  sp_value ends = sp_reshape(sp_slice(bounds, 0, NULL, batch), by_sample);
  sp_value starts = sp_reshape(sp_slice(bounds, 0, batch, NULL), by_sample);
  sp_value key = sp_iota(f, keys, 3, 4), is_before_end = sp_less(key, ends);
  return sp_and(is_before_end, sp_not(sp_less(key, starts)));
}

// Of rank 2 it is [batch, keys], and of rank 3 [batch, queries, keys]. One with a single column
// treats all keys alike. Of rank 4 it is a square for the longest sequence.
static sp_value unmasked_keys(sp_value mask, sp_value q, sp_dim keys) {
  sp_function *f = mask->function;
  sp_dim queries = sp_size(q, SP_LENGTH);
  if (mask->rank == 1) return keys_within_bounds(mask, sp_size(q, 0), keys);
  if (mask->rank == 4) {
    sp_check(f, sp_dim_and(sp_dim_ge(sp_size(mask, 2), keys), sp_dim_ge(sp_size(mask, 3), keys)),
             "a mask of rank 4 must cover the keys");
    mask = sp_slice(sp_slice(mask, 2, sp_dim_sub(keys, queries), keys), 3, NULL, keys);
  }
  while (mask->rank < 4) mask = sp_unsqueeze(mask, 1);
  return sp_greater(mask, 0);
}

// A masked key is not hidden, but has `mask_filter_value` added to its score. A query whose keys
// are all masked therefore sees them all.
static sp_value with_mask(const sp_onnx_node *node, int index, const sp_onnx_attention *a) {
  double penalty = sp_onnx_real(node, "mask_filter_value", -10000);
  sp_dim keys = sp_size(a->k, SP_LENGTH);
  if (a->bias) {
    sp_check(node->f, sp_dim_eq(sp_size(a->bias, 3), keys),
             "the attention bias needs a column for each key");
  }
  if (!sp_onnx_optional(node, index)) return a->bias;
  sp_value mask = sp_onnx_ranked_input(node, index, 1, 4);
  if (!sp_is_integer(mask->dtype)) sp_onnx_reject(node, "the mask must hold integers");
  sp_value zero = sp_constant(node->f, sp_dtypes[a->q->dtype].compute, SP_ARG(0));
  sp_value added = sp_where(unmasked_keys(mask, a->q, keys), zero, penalty);
  added = sp_expand(added, sp_with_dim(sp_shape_of(a->q), 3, keys));
  return a->bias ? sp_add(a->bias, added) : added;
}

// ---- What the three attentions share

static void put_after_past(sp_onnx_attention *a, sp_value past_keys, sp_value past_values) {
  sp_value keys[] = {sp_cast(past_keys, a->k->dtype), a->k};
  sp_value values[] = {sp_cast(past_values, a->v->dtype), a->v};
  a->k = sp_concat(keys, 2, SP_LENGTH);
  a->v = sp_concat(values, 2, SP_LENGTH);
}

// `fresh` counts the keys that are not from the past.
static sp_value attend(const sp_onnx_node *node, sp_onnx_attention a, sp_dim fresh, int mask_index,
                       sp_onnx_stages *stages) {
  sp_dim keys = sp_size(a.k, SP_LENGTH), queries = sp_size(a.q, SP_LENGTH);
  a.bias = with_mask(node, mask_index, &a);
  a.scale = sp_onnx_real(node, "scale", 0);
  if (sp_onnx_flag(node, "unidirectional", false)) {
    sp_check(node->f, sp_dim_or(sp_dim_eq(queries, fresh), sp_dim_eq(queries, 1)),
             "'unidirectional' needs a query for each new key, or only one");
    a.offset = sp_dim_sub(keys, queries);
  }
  return sp_onnx_merge_heads(sp_onnx_attend(&a, stages));
}

// ---- Attention and QAttention, which project their input themselves

static sp_values sections(const sp_onnx_node *node, sp_value projected) {
  sp_onnx_ints listed = sp_onnx_int_list(node, "qkv_hidden_sizes");
  if (listed.count && listed.count != 3)
    sp_onnx_reject(node, "'qkv_hidden_sizes' must have 3 entries");
  sp_dim sizes[3];
  for (int i = 0; i < 3; i++) {
    sizes[i] = listed.count ? sp_size_of(node->f, sp_greatest(listed.items[i], 0))
                            : sp_dim_div(sp_size(projected, 2), 3);
  }
  return SP_OPS(node->f, "split", SP_ARG(projected),
                SP_ATTR("sections", sp_dims_arg(node->f, sizes, 3)), SP_ATTR("axis", 2));
}

typedef struct {
  int mask, past, bias;
} places;

// The past and the present stack keys on values.
static void attend_to_projection(const sp_onnx_node *node, sp_value projected, sp_dtype dtype,
                                 places inputs) {
  sp_function *f = node->f;
  refuse_flag(node, "past_present_share_buffer");
  refuse_flag(node, "do_rotary");
  sp_onnx_ignore(node, "rotary_embedding_dim");
  sp_dim heads = sp_onnx_head_count(node, "num_heads");
  sp_value *parts = sections(node, sp_onnx_plus_bias(node, projected, 2)).items;
  for (int i = 0; i < 3; i++) parts[i] = sp_onnx_split_heads(parts[i], heads);
  sp_onnx_attention a = {parts[0], parts[1], parts[2]};
  if (inputs.bias) a.bias = sp_onnx_attention_bias(node, inputs.bias, a.q);
  if (sp_onnx_optional(node, inputs.past)) {
    sp_value past = sp_onnx_ranked_input(node, inputs.past, 5, 5);
    sp_value *halves = SP_OPS(f, "unstack", SP_ARG(past), SP_ATTR("num", 2)).items;
    put_after_past(&a, halves[0], halves[1]);
  }
  sp_value y = attend(node, a, sp_size(a.q, SP_LENGTH), inputs.mask, NULL);
  sp_onnx_set_output(node, 0, sp_cast(y, dtype));
  if (!sp_onnx_wants(node, 1)) return;
  sp_value present = SP_OP(f, "stack", sp_values_arg(f, (sp_value[]){a.k, a.v}, 2));
  sp_onnx_set_output(node, 1, sp_cast(present, dtype));
}

static void attention(const sp_onnx_node *node) {
  sp_value x = sp_onnx_ranked_input(node, 0, 3, 3), weight = sp_onnx_ranked_input(node, 1, 2, 2);
  sp_value wide = sp_widen(x, NULL), projected = sp_matmul(wide, sp_widen(weight, NULL));
  attend_to_projection(node, projected, x->dtype, (places){.mask = 3, .past = 4, .bias = 5});
}

static void quantized_attention(const sp_onnx_node *node) {
  sp_value scale = sp_onnx_input(node, 3);
  sp_onnx_factor x = {sp_onnx_ranked_input(node, 0, 3, 3), sp_widen(scale, NULL),
                      sp_onnx_optional(node, 6)};
  sp_onnx_factor weight = {sp_onnx_ranked_input(node, 1, 2, 2),
                           sp_widen(sp_onnx_input(node, 4), NULL), sp_onnx_optional(node, 7)};
  attend_to_projection(node, sp_onnx_scaled_product(node, x, weight), scale->dtype,
                       (places){.mask = 5, .past = 8});
}

// ---- MultiHeadAttention

enum { QUERY, KEY, VALUE, BIAS, MASK, ATTENTION_BIAS, PAST_KEY, PAST_VALUE };

// [batch, length, heads, count, features] as `count` tensors by heads.
static void unpack_heads(sp_value packed, int count, sp_value *parts) {
  sp_value *found =
      SP_OPS(packed->function, "unstack", SP_ARG(packed), SP_ATTR("num", count), SP_ATTR("axis", 3))
          .items;
  for (int i = 0; i < count; i++) parts[i] = sp_swap_axes(found[i], SP_HEADS, SP_LENGTH);
}

// Gives how many of the three still lack their bias. Keys and values that come by heads have it.
static int read_heads(const sp_onnx_node *node, sp_dim heads, sp_value *qkv) {
  sp_value query = sp_onnx_input(node, QUERY);
  if (query->rank == 5 && !sp_onnx_optional(node, KEY) && !sp_onnx_optional(node, VALUE)) {
    unpack_heads(query, 3, qkv);
    return 3;
  }
  qkv[QUERY] = sp_onnx_split_heads(sp_onnx_ranked_input(node, QUERY, 3, 3), heads);
  sp_value key = sp_onnx_ranked_input(node, KEY, 3, 5);
  if (key->rank == 5) {
    unpack_heads(key, 2, qkv + KEY);
    return 3;
  }
  for (int i = KEY; i <= VALUE; i++) {
    qkv[i] = sp_onnx_ranked_input(node, i, key->rank, key->rank);
    if (key->rank == 3) qkv[i] = sp_onnx_split_heads(qkv[i], heads);
  }
  return key->rank == 3 ? 3 : 1;
}

static void add_biases(const sp_onnx_node *node, sp_dim heads, sp_value *qkv, int count) {
  sp_function *f = node->f;
  sp_dim sizes[3];
  for (int i = 0; i < 3; i++) sizes[i] = sp_dim_mul(heads, sp_size(qkv[i], SP_FEATURES));
  sp_value bias = sp_widen(sp_onnx_ranked_input(node, BIAS, 1, 1), NULL);
  sp_value *parts =
      SP_OPS(f, "split", SP_ARG(bias), SP_ATTR("sections", sp_dims_arg(f, sizes, 3))).items;
  for (int i = 0; i < count; i++) {
    sp_shape by_heads = SP_SHAPE(f, heads, sp_size_of(f, 1), sp_size(qkv[i], SP_FEATURES));
    qkv[i] = sp_add(sp_widen(qkv[i], NULL), sp_reshape(parts[i], by_heads));
  }
}

static void multi_head_attention(const sp_onnx_node *node) {
  sp_dim heads = sp_onnx_head_count(node, "num_heads");
  sp_value qkv[3];
  int unbiased = read_heads(node, heads, qkv);
  for (int i = 0; i < 3; i++) {
    sp_check(node->f, sp_dim_eq(sp_size(qkv[i], SP_HEADS), heads),
             "'num_heads' must be the count of heads");
  }
  if (sp_onnx_optional(node, BIAS)) add_biases(node, heads, qkv, unbiased);
  sp_onnx_attention a = {qkv[QUERY], qkv[KEY], qkv[VALUE],
                         sp_onnx_attention_bias(node, ATTENTION_BIAS, qkv[QUERY])};
  if (sp_onnx_optional(node, PAST_KEY) || sp_onnx_optional(node, PAST_VALUE))
    put_after_past(&a, sp_onnx_input(node, PAST_KEY), sp_onnx_input(node, PAST_VALUE));
  sp_onnx_stages stages = {0};
  sp_value y =
      attend(node, a, sp_size(qkv[KEY], SP_LENGTH), MASK, sp_onnx_wants(node, 3) ? &stages : NULL);
  sp_value outputs[] = {y, a.k, a.v, stages.scores};
  for (int i = 0; i < SP_COUNT(outputs); i++) {
    if (sp_onnx_wants(node, i))
      sp_onnx_set_output(node, i, sp_cast(outputs[i], sp_onnx_input(node, QUERY)->dtype));
  }
}

// ---- RotaryEmbedding

// One number is the position of the first token.
static sp_value positions_of(const sp_onnx_node *node, sp_dim length) {
  sp_value given = sp_onnx_ranked_input(node, 1, 0, 2);
  if (given->rank == 2) return given;
  return sp_add(sp_iota(node->f, length, 1, 2), sp_onnx_scalar(node, 1));
}

// Without `rotary_embedding_dim` a whole head turns, and so the tables give its size.
static sp_value rotary_embedding(const sp_onnx_node *node) {
  sp_function *f = node->f;
  refuse_flag(node, "is_packed_batching");
  if (sp_onnx_real(node, "scale", 1) != 1) sp_onnx_refuse(node, "a 'scale' other than 1");
  sp_value given = sp_onnx_ranked_input(node, 0, 3, 4), x = given;
  sp_dim turned = sp_dim_mul(sp_size(sp_onnx_ranked_input(node, 2, 2, 2), 1), 2);
  int64_t listed = sp_onnx_int(node, "rotary_embedding_dim", 0);
  bool has_heads = sp_onnx_int(node, "num_heads", 0) != 0;
  if (given->rank == 3) {
    sp_dim hidden = sp_size(x, 2);
    sp_dim heads = listed || has_heads ? sp_onnx_head_count(node, "num_heads")
                                       : sp_dim_div(hidden, sp_dim_max(turned, 1));
    sp_dim features = listed ? sp_dim_div(hidden, heads) : turned;
    sp_check(f, sp_dim_eq(sp_dim_mul(heads, features), hidden),
             "the heads must make up the hidden size");
    x = sp_reshape(x, SP_SHAPE(f, sp_size(x, 0), sp_size(x, 1), heads, features));
  }
  sp_check(f, sp_dim_eq(turned, listed ? sp_size_of(f, listed) : sp_size(x, SP_FEATURES)),
           "each rotated pair of features needs one angle");
  int head_axis = given->rank == 3 ? 2 : SP_HEADS;
  sp_value y = sp_onnx_rotate(node, x, head_axis, positions_of(node, sp_size(given, -2)), 2,
                              sp_onnx_flag(node, "interleaved", false));
  return sp_reshape(y, sp_shape_of(given));
}

static const sp_onnx_op ops[] = {
    {"Attention", .list_rule = attention, .domain = SP_ONNX_MICROSOFT},
    {"MultiHeadAttention", .list_rule = multi_head_attention, .domain = SP_ONNX_MICROSOFT},
    {"QAttention", .list_rule = quantized_attention, .domain = SP_ONNX_MICROSOFT},
    {"RotaryEmbedding", rotary_embedding, .domain = SP_ONNX_MICROSOFT},
};
SP_ONNX_FAMILY(fused_attention, ops);
