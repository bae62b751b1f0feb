// Each op as its opset defines it.
#include "tests/prim/formats/onnx/models.h"

#define ONE(call) "y = " call "; return y"
#define MATRIX "[[1, 2, 3], [4, 5, 6]]"

static const onnx_case arithmetic[] = {
    {14, "a: i32[n], b: i32[n]", ONE("Div(a, b)"), NULL, "[7, -7, 7, -7, -6]; [2, 2, -2, -2, 3]",
     "[3, -3, -3, 3, -2]"},
    {13, "a: i64[n], b: i64[n]", "y = Mod(a, b); z = Mod(a, b, fmod=1); return y, z", NULL,
     "[7, -7, 7, -6]; [3, 3, -3, 3]", "[1, 2, -2, 0]; [1, -1, 1, 0]"},
    {13, "a: f32[n], b: f32[n]", ONE("Mod(a, b, fmod=1)"), NULL, "[-5.5, 5.5, -1]; [2, -2, inf]",
     "[-1.5, 1.5, -1]"},
    {15, "a: i32[n], b: f32[n]", "y = Pow(a, b); z = Pow(b, a); return y, z", "i32[n]; f32[n]",
     "[9, 2]; [0.5, 3]", "[3, 8]; [0.001953125, 9]"},
    {13, "a: f32[n], b: f32[], c: f32[1]",
     "s = Sum(a, b, c); m = Mean(a, b, c); x = Max(a, b, c); y = Min(a); return s, m, x, y", NULL,
     "[0, 6]; 1; [2]", "[3, 9]; [1, 3]; [2, 6]; [0, 6]"},
    {11, "a: u8[n], b: u8[n]",
     "y = BitShift(a, b, direction=\"LEFT\"); z = BitShift(a, b, direction=\"RIGHT\"); return y, z",
     NULL, "[129, 255]; [1, 8]", "[2, 0]; [64, 0]"},
    {20, "x: f32[n]", ONE("IsInf(x, detect_negative=0)"), NULL, "[inf, -inf, nan]",
     "[true, false, false]"},
    {15, "x: f32[n], like: i8[]", ONE("CastLike(x, like)"), "i8[n]", "[-1.9, 2.9]; 0", "[-1, 2]"},
    {13, "x: f32[n], y: f64[n]", "z = Add(x, y); return z", .results = "error: Add 'n0' f32 f64"},
};

Test(onnx, arithmetic) { expect_onnx_cases(arithmetic, SP_COUNT(arithmetic)); }

static const onnx_case activations[] = {
    {12, "x: f32[n, 2, 2]", ONE("Softmax(x)"), "f32[n, 2, 2]", "zeros(1, 2, 2)",
     "[[[0.25, 0.25], [0.25, 0.25]]]"},
    {13, "x: f32[n, 2, 2]", ONE("Softmax(x, axis=1)"), NULL, "zeros(1, 2, 2)",
     "[[[0.5, 0.5], [0.5, 0.5]]]"},
    {13, "x: f32[n]", ONE("Hardmax(x)"), NULL, "[1, 3, 3]", "[0, 1, 0]"},
    {10, "x: f32[n]", ONE("Clip(x, max=1.0)"), NULL, "[-5, 5]", "[-5, 1]"},
    {13, "x: i32[n], high: i32[]", ONE("Clip(x, _, high)"), NULL, "[-5, 5]; 2", "[-5, 2]"},
    {13, "low: f32[] = 2.0, high: f32[] = 1.0, x: f32[n]", ONE("Clip(x, low, high)"), NULL,
     "[0, 3]", "[1, 1]"},
    {13, "x: f32[n]", ONE("HardSigmoid(x)"), NULL, "[-3, 1, 3]", "[0, 0.7, 1]"},
    {13, "x: f32[n]", ONE("Selu(x, alpha=2.0, gamma=3.0)"), NULL, "[-inf, 1]", "[-6, 3]"},
    {13, "x: f32[n]", ONE("Celu(x, alpha=2.0)"), NULL, "[-2, 500]", "[-1.2642411, 500]"},
    {13, "x: f32[n]", ONE("Shrink(x, bias=1.0, lambd=2.0)"), NULL, "[-3, 2, 4]", "[-2, 0, 3]"},
    {13, "x: f32[n]", "y, mask = Dropout(x); return y, mask", NULL, "[3]", "[3]; [true]"},
};

Test(onnx, activations) { expect_onnx_cases(activations, SP_COUNT(activations)); }

static const onnx_case movement[] = {
    {13, "s: i64[2] = [1, 3], x: f32[n, 1]", ONE("Expand(x, s)"), "f32[n, 3]", "[[1], [2]]",
     "[[1, 1, 1], [2, 2, 2]]"},
    {13, "x: f32[2], s: i64[1]", ONE("Expand(x, s)"), NULL, "[1, 2]; [3]",
     "error: Expand broadcast"},
    {18, "x: f32[n]", "a, b = Split(x, num_outputs=2); return a, b", NULL, "[1, 2, 3]",
     "[1, 2]; [3]"},
    {13, "x: f32[n]", "a, b = Split(x); return a, b", NULL, "[1, 2, 3]", "error: equal"},
    {11, "x: f32[3]", "a, b = Split(x, split=[1, 2]); return b, a", NULL, "[1, 2, 3]",
     "[2, 3]; [1]"},
    {9, "x: f32[n, 3]", ONE("Slice(x, starts=[1], ends=[9223372036854775807], axes=[1])"),
     "f32[n, 2]", MATRIX, "[[2, 3], [5, 6]]"},
    {13, "step: i64[1] = [-1], x: f32[n], from: i64[1], to: i64[1]",
     ONE("Slice(x, from, to, _, step)"), NULL, "[1, 2, 3]; [-9]; [-9]", "[1]"},
    {11, "x: f32[n]", ONE("Unsqueeze(x, axes=[-1, 0])"), "f32[1, n, 1]"},
    {13, "x: f32[n]", ONE("Unsqueeze(x, axes=[0])"), .results = "error: opset 13 input"},
    {13, "x: f32[n], axes: i64[1]", ONE("Unsqueeze(x, axes)"), .results = "error: axes constant"},
    {13, "x: f32[1, n]", ONE("Squeeze(x)"), "f32[n]", "[[1]]", "error: rank"},
    {13, "x: f32[a, b, 2]", "y = Flatten(x); z = Flatten(x, axis=3); return y, z",
     "f32[a, 2 * b]; f32[2 * a * b, 1]"},
    {13, "x: f32[n], r: i64[1]", ONE("Tile(x, r)"), NULL, "[1, 2]; [2]", "[1, 2, 1, 2]"},
    {14, "x: f32[n, m], k: i64[]", ONE("Trilu(x, k, upper=0)"), NULL, MATRIX "; 1",
     "[[1, 2, 0], [4, 5, 6]]"},
    {13, "x: f32[n, m]", ONE("EyeLike(x, k=1, dtype=6)"), "i32[n, m]", MATRIX,
     "[[0, 1, 0], [0, 0, 1]]"},
    {11, "a: f32[], b: f32[], c: f32[]", ONE("Range(a, b, c)"), NULL, "1; -0.1; -0.5",
     "[1, 0.5, 0]"},
    {11, "a: f32[], b: f32[], c: f32[]", ONE("Range(a, b, c)"), NULL, "0; 1; 0", "error: step"},
    {13, "", "a = Constant(value_ints=[1, 2]); b = Constant(value_float=0.5); return a, b",
     "i64[2]; f32[]", "", "[1, 2]; 0.5"},
};

Test(onnx, movement) { expect_onnx_cases(movement, SP_COUNT(movement)); }

static const onnx_case indexing[] = {
    {13, "x: f32[n, m], i: i64[]", ONE("Gather(x, i, axis=1)"), "f32[n]", MATRIX "; -1", "[3, 6]"},
    {13, "x: f32[n], i: i32[k]", ONE("Gather(x, i)"), NULL, "[1]; [1]", "error: Gather 'n0' range"},
    {13, "x: f32[n, m], i: i64[n, 1]", ONE("GatherND(x, i, batch_dims=1)"), "f32[n]",
     MATRIX "; [[2], [0]]", "[3, 4]"},
    {18, "x: f32[n], i: i64[k], v: f32[k]", ONE("ScatterElements(x, i, v, reduction=\"max\")"),
     NULL, "[1, 9, 1]; [0, 0, 1, -3]; [5, 7, 2, 6]", "[7, 9, 1]"},
    {18, "x: i32[n, 2], i: i64[k, 1], v: i32[k, 2]", ONE("ScatterND(x, i, v, reduction=\"min\")"),
     NULL, "[[5, 5], [5, 5]]; [[1], [1]]; [[1, 9], [2, 7]]", "[[5, 5], [1, 5]]"},
    {18, "x: f32[n], i: i64[k], v: f32[k]", ONE("ScatterElements(x, i, v, reduction=\"mean\")"),
     .results = "error: mean"},
    {11, "depth: f32[] = 3.0, values: i32[2] = [5, 7], i: i64[n]", ONE("OneHot(i, depth, values)"),
     "i32[n, 3]", "[-1, 3]", "[[5, 5, 7], [5, 5, 5]]"},
    {13, "x: f32[n, m]", ONE("NonZero(x)"), NULL, "[[0, 1], [1, 1]]", "[[0, 1, 1], [1, 0, 1]]"},
    {11, "x: f32[n, m], c: bool[k]", ONE("Compress(x, c, axis=1)"), NULL, MATRIX "; [false, true]",
     "[[2], [5]]"},
    {10, "x: f32[n, m], l: i64[n]", ONE("ReverseSequence(x, l, batch_axis=0, time_axis=1)"), NULL,
     MATRIX "; [2, 3]", "[[2, 1, 3], [6, 5, 4]]"},
    {24, "x: f32[n, m], u: f32[n, k], at: i64[n]",
     ONE("TensorScatter(x, u, at, axis=1, mode=\"circular\")"), NULL,
     MATRIX "; [[7, 8], [9, 0]]; [0, 2]", "[[7, 8, 3], [0, 5, 9]]"},
};

Test(onnx, indexing) { expect_onnx_cases(indexing, SP_COUNT(indexing)); }

static const onnx_case reductions[] = {
    {11, "x: f32[n, m]", ONE("ReduceSum(x, axes=[1])"), "f32[n, 1]", MATRIX, "[[6], [15]]"},
    {18, "axes: i64[1] = [0], x: i32[n, m]", ONE("ReduceMean(x, axes, keepdims=0)"), "i32[m]",
     MATRIX, "[2, 3, 4]"},
    {18, "x: f32[n]", ONE("ReduceSumSquare(x, noop_with_empty_axes=1)"), NULL, "[-2, 3]", "[4, 9]"},
    {20, "x: f32[n], i: i8[n]",
     "a = ReduceMax(x); b = ReduceMin(x); c = ReduceMin(i); return a, b, c", NULL,
     "zeros(0); zeros(0)", "[-inf]; [inf]; [127]"},
    {13, "x: f32[n]", "a = ReduceL1(x); b = ReduceL2(x); c = ReduceLogSum(x); return a, b, c", NULL,
     "[-3, 4]", "[7]; [5]; [0]"},
    {13, "x: f32[n]", "a = ArgMin(x); b = ArgMin(x, select_last_index=1); return a, b", NULL,
     "[2, 1, 1, 3]", "[1]; [2]"},
    {26, "axis: i32[] = 0, x: f32[n]",
     "a = CumSum(x, axis, exclusive=1, reverse=1); b = CumProd(x, axis, exclusive=1); return a, b",
     NULL, "[2, 3, 4]", "[7, 4, 0]; [1, 2, 6]"},
    {11, "x: f32[n], k: i64[1]", "v, i = TopK(x, k, largest=0); return v, i", NULL,
     "[3, 1, 1]; [2]", "[1, 1]; [1, 2]"},
    {13, "a: f32[k, n], b: f32[k, m], c: f32[m]",
     ONE("Gemm(a, b, c, transA=1, alpha=2.0, beta=0.5)"), "f32[n, m]",
     "[[1], [2]]; [[3], [4]]; [2]", "[[23]]"},
    {13, "a: f32[n, m]", ONE("Einsum(a, equation=\"i j -> j\")"), "f32[m]", MATRIX, "[5, 7, 9]"},
};

Test(onnx, reductions) { expect_onnx_cases(reductions, SP_COUNT(reductions)); }

static const onnx_case signals[] = {
    {17, "n: i64[]", "a = HannWindow(n); b = BlackmanWindow(n, periodic=0); return a, b", NULL, "3",
     "[0, 0.75, 0.75]; [0, 1, 0]"},
    {20, "x: f32[1, n, 1]", ONE("DFT(x)"), "f32[1, n, 2]", "[[[1], [2], [3], [4]]]",
     "[[[10, 0], [-2, 2], [-2, 0], [-2, -2]]]"},
    {20, "x: f32[1, n, 2]", ONE("DFT(x, inverse=1, onesided=1)"), NULL,
     "[[[10, 0], [-2, 2], [-2, 0]]]", "[[[1], [2], [3], [4]]]"},
    {17, "step: i64[] = 1, w: f32[2] = [1.0, 2.0], x: f32[1, n, 1]", ONE("STFT(x, step, w)"),
     "f32[1, n - 1, 2, 2]", "[[[1], [2], [3]]]", "[[[[5, 0], [-3, 0]], [[8, 0], [-4, 0]]]]"},
};

Test(onnx, signals) { expect_onnx_cases(signals, SP_COUNT(signals)); }

Test(onnx, values_at_the_edges) {
  static const onnx_case cases[] = {
      {17, "x: f32[n]", "y = Sign(x); return y", NULL, "[nan, -4, 0]", "[nan, -1, 0]"},
      {17, "x: f32[n], e: i32[n]", "y = Pow(x, e); return y", NULL,
       "[-1, -1, -0.0, -2]; [20000001, 20000002, -20000001, 3]", "[-1, 1, -inf, -8]"},
      {17, "x: f64[1], e: i64[1]", "y = Pow(x, e); return y", NULL, "[-1]; [9007199254740993]",
       "[-1]"},
      {17, "x: f32[1], e: f64[1]", "y = Pow(x, e); return y", NULL, "[-1]; [20000001]", "[-1]"},
      {9, "x: f32[n]", "y = Clip(x, min=0.0); return y", NULL, "[inf, -inf]", "[3.4028235e38, 0]"},
      {17, "x: f16[1, 1]", "y = Gemm(x, x, alpha=0.001); return y", NULL, "[[1000]]", "[[1000]]"},
      {17, "x: f32[n]", "y = MeanVarianceNormalization(x, axes=[0]); return y", NULL,
       "[0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1]", "[0, 0, 0, 0, 0, 0, 0]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx, a_constant_integer_exponent_is_a_plain_product) {
  const char *text =
      dump(import(onnx_model(17, "x: f32[n], e: i64[] = 2", "y = Pow(x, e); return y")));
  cr_expect(count_of(text, " = ") == 1 && count_of(text, "mul(%x, %x)") == 1, "%s", text);
}

Test(onnx, gradients_at_the_edges) {
  static const onnx_case cases[] = {
      {17, "x: f32[n], low: f32[], high: f32[]", "y = Clip(x, low, high); return y", NULL,
       "[-1, 0, 0.5, 1]; 0; 1; [1, 1, 1, 1]", "[0, 0, 0.5, 1]; [0, 1, 1, 1]; 1; 0"},
      // Attention with a bool mask, as PyTorch exports it.
      {17, "x: f32[n, d], zero: f32[] = 0",
       "p = Softmax(x); hidden = IsNaN(p); y = Where(hidden, zero, p); return y", NULL,
       "[[3, 3], [-inf, -inf]]; [[1, 0], [1, 0]]", "[[0.5, 0.5], [0, 0]]; [[0.25, -0.25], [0, 0]]"},
  };
  for (const onnx_case *c = cases; c < cases + SP_COUNT(cases); c++) {
    const sp_function *f = import(onnx_model(c->opset, c->parameters, c->body));
    expect_run(keep(sp_grad(f, 0, NULL)), SP_BACKEND_REFERENCE, c->inputs, c->results, c->body);
  }
}

Test(onnx_basic_ops, find_distinct_elements_multiply_and_reread_bits) {
  static const onnx_case cases[] = {
      {11, "x: f32[n, d]",
       "y, at, inverse, counts = Unique(x, sorted=0); return y, at, inverse, counts", NULL,
       "[[2, 1], [1, 3]]", "[2, 1, 3]; [0, 1, 3]; [0, 1, 1, 2]; [1, 2, 1]"},
      {11, "x: i64[n, d]", "y = Unique(x, axis=-1); return y", NULL, "[[1, 0, 1], [2, 5, 2]]",
       "[[0, 1], [5, 2]]"},
      {16, "x: f32[n], i: i64[k], v: f32[k]",
       "y = ScatterElements(x, i, v, reduction=\"mul\"); return y", "f32[n]",
       "[1, 2]; [1, -1]; [3, 5]", "[1, 30]"},
      {16, "x: f32[n, 2], i: i64[k, 1], v: f32[k, 2]",
       "y = ScatterND(x, i, v, reduction=\"mul\"); return y", NULL,
       "[[1, 2], [3, 4]]; [[0], [0]]; [[2, 3], [5, 0]]", "[[10, 0], [3, 4]]"},
      {26, "x: f32[n]", "y = BitCast(x, to=6); return y", "i32[n]", "[1]", "[1065353216]"},
      {26, "x: f32[n]", "y = BitCast(x, to=7); return y", NULL, NULL, "error: BitCast f32 i64"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}
