// Importing normalisations, attention and losses.
#include "tests/prim/formats/onnx/models.h"

Test(onnx_layers, normalise) {
  static const onnx_case cases[] = {
      {15, "x: f32[n, 1], s: f32[1], b: f32[1], m: f32[1], v: f32[1]",
       "y = BatchNormalization(x, s, b, m, v, epsilon=1.0); return y", "f32[n, 1]",
       "[[1], [5]]; [3]; [10]; [1]; [3]", "[[10], [16]]"},
      {15, "x: f32[n], s: f32[1], b: f32[1], m: f32[1], v: f32[1]",
       "y, p, q = BatchNormalization(x, s, b, m, v, epsilon=0.0, momentum=0.75, training_mode=1); "
       "return y, p, q",
       NULL, "[1, 5]; [3]; [10]; [7]; [8]", "[7, 13]; [6]; [7]"},
      {7, "x: f32[n, 1, 2], p: f32[1, 2]",
       "y = BatchNormalization(x, p, p, p, p, epsilon=0.0, spatial=0); return y", NULL,
       "[[[2, 6]]]; [[1, 4]]", "[[[2, 8]]]"},
      {9, "x: f32[n, 1], p: f32[1]", "y, m = BatchNormalization(x, p, p, p, p); return y", NULL,
       NULL, "error: training"},
      {17, "x: f32[n, 1, w], s: f32[1], b: f32[1]",
       "y = InstanceNormalization(x, s, b, epsilon=0.0); return y", NULL, "[[[1, 5]]]; [3]; [10]",
       "[[[7, 13]]]"},
      {18, "x: f32[n, 2], s: f32[1], b: f32[1]",
       "y = GroupNormalization(x, s, b, num_groups=1, epsilon=0.0); return y", NULL,
       "[[1, 5]]; [3]; [10]", "[[7, 13]]"},
      {21, "x: f32[n, 2], s: f32[2]",
       "y = GroupNormalization(x, s, s, num_groups=1, epsilon=0.0); return y", NULL,
       "[[1, 5]]; [3, 4]", "[[0, 8]]"},
      {17, "x: f16[n, d], s: f16[d]",
       "y, m, i = LayerNormalization(x, s, epsilon=0.0); return y, m, i",
       "f16[n, d]; f32[n, 1]; f32[n, 1]", "[[1, 5]]; [3, 4]", "[[-3, 4]]; [[3]]; [[0.5]]"},
      {17, "x: f32[n, 1], s: f32[3]", "y = LayerNormalization(x, s); return y", NULL, NULL,
       "error: broadcast"},
      {23, "x: f16[n, d], s: f32[d]", "y = RMSNormalization(x, s, epsilon=0.0); return y",
       "f32[n, d]", "[[1, 7]]; [5, 10]", "[[1, 14]]"},
      {17, "x: f32[n, d]", "y = LpNormalization(x); return y", NULL, "[[3, -4], [0, 0]]",
       "[[0.6, -0.8], [0, 0]]"},
      {17, "x: f32[1, c, 1]", "y = LRN(x, size=2, alpha=2.0, beta=0.5, bias=0.0); return y", NULL,
       "[[[3], [4]]]", "[[[0.6], [1]]]"},
      {17, "x: f32[n, d]", "y = MeanVarianceNormalization(x, axes=[1]); return y", NULL,
       "[[1, 5], [2, 2]]", "[[-1, 1], [0, 0]]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_layers, attend) {
  static const onnx_case cases[] = {
      {23, "q: f32[b, 2, t, 1], k: f32[b, 1, t, 1], p: f32[b, 1, past, 1]",
       "y, a, c = Attention(q, k, k, _, p, p, is_causal=1); return y, a",
       "f32[b, 2, t, 1]; f32[b, 1, t + past, 1]", "zeros(1, 2, 2, 1); [[[[4], [9]]]]; [[[[2]]]]",
       "[[[[3], [5]], [[3], [5]]]]; [[[[2], [4], [9]]]]"},
      {23, "q: f32[1, t, 2], k: f32[1, s, 2], m: bool[t, s]",
       "y = Attention(q, k, k, m, q_num_heads=2, kv_num_heads=2); return y", "f32[1, t, 2]",
       "[[[1, 1]]]; [[[1, 2], [3, 4]]]; [[false, true]]", "[[[3, 4]]]"},
      {24, "q: f32[1, 1, 1, 1], k: f32[1, 1, s, 1], m: f32[1, j], c: i64[1]",
       "y = Attention(q, k, k, m, _, _, c); return y", NULL,
       "zeros(1, 1, 1, 1); [[[[2], [4], [9], [99]]]]; zeros(1, 3); [2]", "[[[[3]]]]"},
      {23, "q: f32[1, 1, 1, 1], k: f32[1, 1, 2, 1], m: f32[1, 2]",
       "y, _, _, s = Attention(q, k, k, m, scale=2.0, qk_matmul_output_mode=1); return y, s", NULL,
       "[[[[1]]]]; [[[[2], [4]]]]; [[4, 0]]", "[[[[3]]]]; [[[[8, 8]]]]"},
      {23, "q: f32[1, 1, 2, 1], k: f32[1, 1, 2, 1]",
       "y = Attention(q, k, k, softcap=1.0, is_causal=1); return y", NULL,
       "[[[[50], [50]]]]; [[[[2], [4]]]]", "[[[[2], [3]]]]"},
      {23, "q: f32[1, 1, 2, 1]", "y = Attention(q, q, q, scale=0.0); return y", NULL,
       "[[[[2], [4]]]]", "[[[[3], [3]]]]"},
      {23, "q: f32[1, 2, 2]", "y = Attention(q, q, q); return y", NULL, NULL,
       "error: q_num_heads missing"},
      {23, "x: f32[1, t, 4], c: f32[2, 1], s: f32[2, 1], i: i64[1, t]",
       "y = RotaryEmbedding(x, c, s, i, num_heads=2); return y", "f32[1, t, 4]",
       "[[[1, 2, 3, 4]]]; [[1], [0]]; [[0], [1]]; [[1]]", "[[[-2, 1, -4, 3]]]"},
      {23, "x: f32[1, 1, t, 4], c: f32[1, t, 1], s: f32[1, t, 1]",
       "y = RotaryEmbedding(x, c, s, rotary_embedding_dim=2); return y", NULL,
       "[[[[1, 2, 3, 4]]]]; [[[0]]]; [[[1]]]", "[[[[-2, 1, 3, 4]]]]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_layers, measure_losses) {
  static const onnx_case cases[] = {
      {13, "x: f32[n, 2], t: i64[n], w: f32[2]",
       "y = NegativeLogLikelihoodLoss(x, t, w, ignore_index=7); return y", "f32[]",
       "[[-1, -2], [-3, -6], [nan, nan]]; [0, 1, 7]; [4, 1]", "2"},
      {13, "x: f32[n, 2], t: i32[n]", "y = NegativeLogLikelihoodLoss(x, t); return y", NULL,
       "[[-1, -2]]; [-1]", "error: NegativeLogLikelihoodLoss -1"},
      {13, "x: f32[n, 2, d], t: i64[n, d]",
       "y = SoftmaxCrossEntropyLoss(x, t, reduction=\"none\"); return y", "f32[n, d]",
       "[[[0, 100], [100, 0]]]; [[0, 0]]", "[[100, 0]]"},
      {13, "x: f32[n, 2], t: i64[n]", "y = SoftmaxCrossEntropyLoss(x, t); return y", NULL,
       "[[0, 0]]; [-100]", "error: -100"},
      {13, "x: f32[n, 2], t: i64[n], w: f32[2]",
       "y, p = SoftmaxCrossEntropyLoss(x, t, w, reduction=\"sum\"); return y, p", NULL,
       "[[0, 100]]; [0]; [2, 3]", "200; [[-100, 0]]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_layers, arrive_as_the_catalogue_ops) {
  const char *text = dump(import(
      onnx_model(23, "x: f32[n, 2, h, w], f: f32[2, 2, 3, 3], s: f32[4] = [1, 1, 2, 2], g: f32[1]",
                 "c = Conv(x, f, pads=[1, 1, 1, 1]); p = MaxPool(c, kernel_shape=[2, 2]); "
                 "r = Resize(p, _, s, mode=\"linear\"); l = LayerNormalization(r, g); "
                 "y = Attention(l, l, l, is_causal=1); return y")));
  expect_words(text, "conv( max_pool( resize( layer_norm( attention(", "the imported model");
  cr_expect_eq(count_of(text, " = "), 5, "each node must become one op:\n%s", text);
}
