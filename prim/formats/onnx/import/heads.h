// What ONNX Runtime's attention ops share. Tensors by heads are [batch, heads, length, features].
#pragma once

#include "prim/formats/onnx/import/import.h"

enum { SP_HEADS = 1, SP_LENGTH, SP_FEATURES };

sp_dim sp_onnx_head_count(const sp_onnx_node *node, const char *attribute);  // At least 1.
// From [batch, length, heads * features], and back.
sp_value sp_onnx_split_heads(sp_value x, sp_dim heads);
sp_value sp_onnx_merge_heads(sp_value x);

// An input that is added to the scores, [batch or 1, heads or 1, queries, keys], or NULL.
sp_value sp_onnx_attention_bias(const sp_onnx_node *node, int index, sp_value q);

typedef struct {
  sp_value q, k, v;  // Each head of k and v may serve several of q.
  sp_value bias;     // Optional, and added to the scores,
  sp_value visible;  // as is this: false hides a key.
  sp_dim offset;     // If not NULL, query i sees the keys up to i + offset.
  double scale;      // 0 for 1 / sqrt(features).
  double cap;        // If positive, the scores are bent to lie within it before the bias is added.
  sp_value sinks;    // Optional, [heads]: the score of a further key, whose value is 0.
} sp_onnx_attention;

// Optional outputs of an attention, each [batch, heads, queries, keys].
typedef struct {
  sp_value scores;  // As the softmax takes them.
  sp_value shares;
} sp_onnx_stages;

// The result by heads, in the type that q computes in. `stages` may be NULL.
sp_value sp_onnx_attend(const sp_onnx_attention *a, sp_onnx_stages *stages);

// x rotated by the rows of the two tables at these inputs. `positions` is [batch or 1, length], and
// x has its heads on `head_axis`.
sp_value sp_onnx_rotate(const sp_onnx_node *node, sp_value x, int head_axis, sp_value positions,
                        int cos_index, bool interleaved);
