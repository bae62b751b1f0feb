// Importing ONNX Runtime's fused ops. tests/models/check_runtime_ops.py compares many more with it.
#include <string.h>

#include "tests/prim/formats/onnx/models.h"

#define MS(op) " = \"com.microsoft::" op "\""

Test(onnx_fused, activations_and_products) {
  static const onnx_case cases[] = {
      {17, "x: f32[n]", "y" MS("Gelu") "(x); return y", NULL, "[1]", "[0.8413447]"},
      {17, "x: f32[n], b: f32[n]", "y" MS("BiasGelu") "(x, b); return y", NULL, "[3]; [-2]",
       "[0.8413447]"},
      {17, "x: f32[2], b: f32[3]", "y" MS("FastGelu") "(x, b); return y", .results = "error: bias"},
      {17, "x: f32[n]", "y" MS("FastGelu") "(x); return y", NULL, "[1]", "[0.841192]"},
      {17, "x: f32[n]", "y" MS("QuickGelu") "(x, alpha=2.0); return y", NULL, "[1]", "[0.8807971]"},
      {17, "a: f32[2, 1, 1], b: f32[1, 3, 1]",
       "y" MS("FusedMatMul") "(a, b, transBatchA=1, transB=1, alpha=2.0); return y", NULL,
       "[[[1]], [[2]]]; [[[1], [2], [3]]]", "[[[2, 4, 6], [4, 8, 12]]]"},
      {17, "x: f32[1, 1, w], f: f32[1, 1, 1]",
       "y" MS(
           "FusedConv") "(x, f, _, x, activation=\"Clip\", activation_params=[0.0, 5.0]); return y",
       NULL, "[[[-1, 1, 2]]]; [[[2]]]", "[[[0, 3, 5]]]"},
      {17, "a: f32[1, 1]",
       "y" MS("FusedGemm") "(a, a, alpha=-1.0, activation=\"LeakyRelu\", activation_alpha=0.5); "
                           "return y",
       NULL, "[[2]]", "[[-2]]"},
      {17, "a: f32[1, 1]", "y" MS("FusedGemm") "(a, a, activation=\"Clip\"); return y",
       .results = "error: parameters"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

#define TABLES "w: f32[2, 2] = [[0.0, 4.0], [4.0, 0.0]], g: f32[2] = [2.0, 3.0], "

Test(onnx_fused, norms) {
  static const onnx_case cases[] = {
      {17, "x: f32[b, 1, 2], s: f32[1, 2], g: f32[2]",
       "y, m, i, t" MS("SkipLayerNormalization") "(x, s, g, g, g); return y, m, i, t", NULL,
       "[[[0, 2]]]; [[0, 1]]; [1, 2]", "[[[0, 4]]]; [[[3]]]; [[[0.5]]]; [[[1, 5]]]"},
      {17, "x: f16[n, 2], g: f16[2]",
       "y, _, _, t" MS("SkipSimplifiedLayerNormalization") "(x, x, g, g); return y, t", NULL,
       "[[-2, -1.5]]; [5, 10]", "[[1, 14]]; [[1, 7]]"},
      {14, "x: f32[n, 2], g: f32[2]",
       "y, i = SimplifiedLayerNormalization(x, g, epsilon=0.0); return y, i", NULL,
       "[[1, 7]]; [5, 10]", "[[1, 14]]; [[0.2]]"},
      {11, "x: f32[n, 2], g: f32[2]", "y = LayerNormalization(x, g); return y", "f32[n, 2]"},
      {17, TABLES "i: i32[b, t], m: i32[b, t]",
       "y, n, s" MS("EmbedLayerNormalization") "(i, _, w, w, _, g, g, m); return y, n, s", NULL,
       "[[0, 1]]; [[1, 0]]", "[[[0, 6], [4, 0]]]; [1]; [[[0, 8], [8, 0]]]"},
      {17, TABLES "i: i32[b, t]",
       "y" MS("EmbedLayerNormalization") "(i, i, w, w, w, g, g); return y", NULL, "[[-1]]",
       "error: EmbedLayerNormalization range"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

// Queries of 0 share their attention evenly among the keys that they see.
#define PROJECTS "w: f32[1, 3] = [[0.0, 1.0, 1.0]], x: f32[1, t, 1]"
#define QKV "q: f32[1, t, 1], v: f32[1, k, 1]"

Test(onnx_fused, attention) {
  static const onnx_case cases[] = {
      {17, PROJECTS ", p: f32[2, 1, 1, s, 1]",
       "y, z" MS("Attention") "(x, w, _, _, p, num_heads=1, unidirectional=1); return y, z",
       "f32[1, t, 1]; f32[2, 1, 1, t + s, 1]", "[[[3], [8]]]; [[[[[7]]]], [[[[1]]]]]",
       "[[[2], [4]]]; [[[[[7], [3], [8]]]], [[[[1], [3], [8]]]]]"},
      {17, PROJECTS ", m: i32[e]", "y" MS("Attention") "(x, w, _, m, num_heads=1); return y", NULL,
       "[[[1], [2], [4]]]; [2, 1]", "[[[2], [2], [2]]]"},
      {17, PROJECTS ", m: i32[1, t]", "y" MS("Attention") "(x, w, _, m, num_heads=1); return y",
       NULL, "[[[1], [3]]]; [[0, 0]]", "[[[2], [2]]]"},
      {17, PROJECTS ", m: i32[1, 1, 3, 3]",
       "y" MS("Attention") "(x, w, _, m, num_heads=1); return y", NULL,
       "[[[1], [3]]]; [[[[1, 0, 0], [1, 1, 0], [0, 0, 1]]]]", "[[[1], [2]]]"},
      {17, PROJECTS, "y" MS("Attention") "(x, w, num_heads=1, do_rotary=1); return y",
       .results = "error: do_rotary"},
      {17, QKV ", b: f32[3] = [0.0, 0.0, 10.0], m: i32[1, k]",
       "y" MS("MultiHeadAttention") "(q, v, v, b, m, num_heads=1); return y", NULL,
       "[[[0]]]; [[[1], [2], [5]]]; [[1, 0, 1]]", "[[[13]]]"},
      {17, QKV, "y" MS("MultiHeadAttention") "(q, v, v, num_heads=1, unidirectional=1); return y",
       NULL, "zeros(1, 2, 1); zeros(1, 3, 1)", "error: unidirectional"},
      {17, "p: f32[1, t, 1, 3, 1]", "y" MS("MultiHeadAttention") "(p, num_heads=1); return y", NULL,
       "[[[[[0], [9], [1]]], [[[0], [9], [3]]]]]", "[[[2], [2]]]"},
      {17, "q: f32[1, 1, 1], p: f32[1, k, 1, 2, 1]",
       "y, _, _, s" MS("MultiHeadAttention") "(q, p, num_heads=1); return y, s", NULL,
       "[[[2]]]; [[[[[9], [1]]], [[[9], [3]]]]]", "[[[2]]]; [[[[18, 18]]]]"},
      {17, QKV ", n: i32[1]",
       "y" MS("MultiHeadAttention") "(q, v, v, _, _, _, _, _, n, num_heads=1); return y",
       .results = "error: input 8"},
      {17,
       "x: f32[1, t, 4], p: i64[1], c: f32[2, 1] = [[1.0], [0.0]], s: f32[2, 1] = [[0.0], [1.0]]",
       "y" MS("RotaryEmbedding") "(x, p, c, s); return y", NULL, "[[[1, 2, 3, 4]]]; [1]",
       "[[[-2, 1, -4, 3]]]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

#define CACHED "q: f32[b, t, 2], v: f32[b, t, 1], p: f32[b, 1, s, 1], last: i32[b], total: i32[]"
#define GROUPED(more) \
  "y, _, c" MS("GroupQueryAttention") "(q, v, v, p, p, last, total, num_heads=2, " \
                                      "kv_num_heads=1" more "); return y, c"

Test(onnx_fused, group_query_attention) {
  static const onnx_case cases[] = {
      // The cache grows, and each sample has a length of its own.
      {17, CACHED, GROUPED(""), NULL,
       "zeros(2, 1, 2); [[[3]], [[5]]]; [[[[1]]], [[[9]]]]; [1, 0]; 2",
       "[[[2, 2]], [[5, 5]]]; [[[[1], [3]]], [[[5], [0]]]]"},
      // It has room to spare, which may hold anything.
      {17, CACHED, GROUPED(""), NULL, "zeros(1, 1, 2); [[[3]]]; [[[[1], [nan], [nan]]]]; [1]; 3",
       "[[[2, 2]]]; [[[[1], [3], [0]]]]"},
      {17, CACHED, GROUPED(", local_window_size=2"), NULL,
       "zeros(1, 3, 2); [[[1], [3], [7]]]; zeros(1, 1, 0, 1); [2]; 3",
       "[[[1, 1], [2, 2], [5, 5]]]; [[[[1], [3], [7]]]]"},
      {17, CACHED, GROUPED(", smooth_softmax=1, softcap=2.0"), NULL,
       "zeros(1, 1, 2); [[[5]]]; [[[[1]]]]; [1]; 2", "[[[2, 2]]]; [[[[1], [5]]]]"},
      {17, CACHED, GROUPED(""), NULL, "zeros(1, 1, 2); [[[3]]]; [[[[1]]]]; [2]; 3",
       "error: GroupQueryAttention range"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_fused, group_query_attention_repeats_no_head) {
  const sp_function *f = import(onnx_model(
      17, "q: f32[1, t, 30], v: f32[1, t, 10], last: i32[1], total: i32[]",
      "y" MS("GroupQueryAttention") "(q, v, v, _, _, last, total, num_heads=6, kv_num_heads=2); "
                                    "return y"));
  const sp_function *primitives = keep(sp_decompose(f, &(sp_decompose_options){.symbolic = true}));
  int products = 0;
  for (int i = 0; i < sp_function_node_count(primitives); i++) {
    const sp_node *node = sp_function_node(primitives, i);
    if (!sp_is_op(node, "matmul")) continue;
    products++;
    cr_expect(sp_dim_is(sp_size(node->operands.items[1], 1), 2));
  }
  cr_expect_eq(products, 2);
}
