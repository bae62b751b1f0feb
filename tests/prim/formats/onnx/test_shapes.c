// Symbols, and exporters' shape code, give exact types.
#include "tests/prim/formats/onnx/models.h"

#define INTEGERS "zero: i64[1] = [0], one: i64[1] = [1], two: i64[1] = [2], minus: i64[1] = [-1], "

static const onnx_case dim_params[] = {
    {17, "m: f32[\"past + seq\"], k: f32[past], x: f32[seq]", "return m", "f32[past + seq]",
     "[1, 2, 3]; [0]; [0, 0]", "[1, 2, 3]"},
    {17, "m: f32[\"past + seq\"], k: f32[past], x: f32[seq]", "return m", NULL,
     "[1, 2]; [0]; [0, 0]", "error: past + seq"},
    {17, "x: f32[n], y: f32[\"2*n + 1\"]", "z = Concat(x, y, axis=0); return z", "f32[3 * n + 1]"},
    {17, "x: f32[\"batch-size\", \"a + b\", \"7\", \"none\"], y: f32[\"batch-size\", a]",
     "return x, y", "f32[\"batch-size\", \"a + b\", \"7\", \"none\"]; f32[\"batch-size\", a]"},
    {17, "x: f32[n, m], y: f32[\"n // m\", \"n#m\", \"n < m\"]", "return y",
     "f32[\"n // m\", \"n#m\", \"n < m\"]"},
    {17, "x: f32[?, \"?\", \"?\"]", "return x", "f32[s0, s1, s2]"},
    {17, "x: f32[\"-1\", \"-1\", None, None, \"*\"]", "return x", "f32[s0, s1, s2, s3, s4]"},
    {17, "x: f32[a, b], y: f32[\"a-b\"]", "return y", "f32[\"a-b\"]"},
    {17, "x: f32[seq], k: f32[past], m: f32[\"past + 1\"]",
     "all = Concat(k, x, axis=0); y = Mul(all, m); return y", NULL, "[1, 2, 3]; []; [1, 1, 0]",
     "[1, 2, 0]"},
};

Test(onnx, dim_params) { expect_onnx_cases(dim_params, SP_COUNT(dim_params)); }

static const onnx_case shape_code[] = {
    {17,
     INTEGERS "first: i64[] = 0, second: i64[] = 1, heads: i64[2] = [2, 8], "
              "cache: f32[batch, 2, past, 8], x: f32[batch, seq, 16]",
     "s = Shape(x); b = Gather(s, first); t = Gather(s, second); b1 = Unsqueeze(b, zero);"
     "t1 = Unsqueeze(t, zero); shape = Concat(b1, t1, heads, axis=0); k = Reshape(x, shape);"
     "kt = Transpose(k, perm=[0, 2, 1, 3]); y = Concat(cache, kt, axis=2); return y",
     "f32[batch, 2, past + seq, 8]"},
    {17, INTEGERS "x: f32[n, m, 6]",
     "s = Shape(x, end=2); shape = Concat(s, minus, two, axis=0); y = Reshape(x, shape); return y",
     "f32[n, m, 3, 2]"},
    {13, INTEGERS "mask: f32[1, seq], x: f32[batch]",
     "b = Shape(x); s = Concat(b, one, minus, axis=0); r = Shape(s);"
     "ones = ConstantOfShape(r, value=i64[1] [1]); keep = Mul(ones, minus); e = Equal(s, keep);"
     "shape = Where(e, ones, s); y = Expand(mask, shape); return y",
     "f32[batch, 1, seq]"},
    // Pad widths, from PyTorch's order to ONNX's.
    {13, INTEGERS "pairs: i64[2] = [-1, 2], far: i64[1] = [-9223372036854775807], x: f32[a, b]",
     "s = Shape(x); z = ConstantOfShape(two, value=i64[1] [0]); all = Concat(s, z, axis=0);"
     "p = Reshape(all, pairs); q = Slice(p, minus, far, zero, minus); t = Transpose(q);"
     "widths = Reshape(t, minus); y = ConstantOfShape(widths); return y",
     "f32[0, a, 0, b]"},
    {13, INTEGERS "x: f32[a, b, 3]",
     "s = Shape(x); n = ReduceProd(s); y = ConstantOfShape(n); m = ReduceMax(s);"
     "z = ConstantOfShape(m); return y, z",
     "f32[3 * a * b]; f32[max(max(a, b), 3)]"},
    {13, INTEGERS "x: f32[n], d: f32[m]",
     "s = Shape(x); h = Div(s, two); t = Shape(d); q = Div(s, t); r = Mod(s, two, fmod=1);"
     "shape = Concat(h, q, r, axis=0); y = ConstantOfShape(shape); return y",
     "f32[n // 2, n // m, n % 2]"},
    {13, "x: f32[n, 3]",
     "s = Shape(x); i = Cast(s, to=6); j = Cast(i, to=7); y = ConstantOfShape(j); return y",
     "f32[n, 3]"},
    {13, "zero: i64[] = 0, one: i64[] = 1, x: f32[n]",
     "n = Size(x); y = Range(zero, n, one); return y", "i64[n]"},
    {18, "x: f32[\"3*d\"], w: f32[d]", "a, b, c = Split(x, num_outputs=3); return a, c",
     "f32[d]; f32[d]"},
};

Test(onnx, shape_code) { expect_onnx_cases(shape_code, SP_COUNT(shape_code)); }

#define SAME(from, to, kernel, stride)                                    \
  to " = MaxPool(" from ", kernel_shape=[" #kernel "], strides=[" #stride \
     "], auto_pad=\"SAME_UPPER\");"

static const onnx_case chains[] = {
    {13, "x: f32[1, 1, w]",
     SAME("x", "a", 2, 3) SAME("a", "b", 3, 2) SAME("b", "y", 2, 4) "return y",
     "f32[1, 1, (w + 23) // 24]"},
    {13, "x: f32[1, 1, w]",
     "a = MaxPool(x, kernel_shape=[3], strides=[2], ceil_mode=1);"
     "y = AveragePool(a, kernel_shape=[2], strides=[2], ceil_mode=1); return y",
     "f32[1, 1, (w + 2) // 4]"},
    {13, INTEGERS "x: f32[1, 1, w]", "y = Slice(x, one, minus, two); return y",
     "f32[1, 1, max(w - 2, 0)]"},
    // The pool needs the crop to leave something, so its clamps fall away.
    {13, INTEGERS "x: f32[1, 1, w]",
     "a = Slice(x, one, minus, two); y = MaxPool(a, kernel_shape=[2], strides=[2]); return y",
     "f32[1, 1, w // 2 - 1]"},
};

Test(onnx, sizes_after_chains_of_windows) { expect_onnx_cases(chains, SP_COUNT(chains)); }

#define NARROWED(steps) \
  "s = Shape(x); i = Cast(s, to=6);" steps "; k = Cast(j, to=7); y = ConstantOfShape(k); return y"

static const onnx_case int32_code[] = {
    {13, INTEGERS "far: i64[1] = [99999999999], z: f32[n, 8]",
     "x = Slice(z, zero, far, zero, two);" NARROWED("j = Identity(i)"), "f32[(n + 1) // 2, 8]"},
    {13, "z: f32[n, h, w], v: f32[m, h, w]",
     "c = Concat(z, v, axis=0); x = Flatten(c);" NARROWED("j = Identity(i)"), "f32[n + m, h * w]"},
    {13, "two: i32[] = 2, x: f32[h, w]", NARROWED("j = Mul(i, two)"), "f32[2 * h, 2 * w]"},
    {13, "two: i32[] = 2, x: f32[h]", NARROWED("p = Add(i, two); j = Div(p, two)"),
     "f32[h // 2 + 1]", "[1, 1, 1]", "[0, 0]"},
    {13, "x: f32[h, w]", NARROWED("j = ReduceProd(i)"), "f32[h * w]"},
    {13, "one: i32[] = 1, x: f32[n]",
     "s = Size(x); i = Cast(s, to=6); j = Add(i, i); y = Range(one, j, one); return y",
     "i32[max(2 * n - 1, 0)]"},
    {13, "x: f32[n, 0]", NARROWED("j = Mul(i, i)"), "f32[n * n, 0]", "zeros(65536, 0)",
     "error: int32"},
    // A number that is not used as a size wraps.
    {13, "x: f32[n, 0]",
     "s = Shape(x); i = Cast(s, to=6); j = Mul(i, i); k = Cast(j, to=7); return k", NULL,
     "zeros(65536, 0)", "[0, 0]"},
};

Test(onnx, sizes_in_int32) { expect_onnx_cases(int32_code, SP_COUNT(int32_code)); }

#define SCALED(steps) \
  "s = Shape(x); f = Cast(s, to=1);" steps "; i = Cast(g, to=7); y = ConstantOfShape(i); return y"

static const onnx_case float_code[] = {
    {13, "scales: f32[2] = [0.5, 2.0], x: f32[h, w]", SCALED("m = Mul(f, scales); g = Floor(m)"),
     "f32[h // 2, 2 * w]"},
    {13, "three: f32[] = 3.0, x: f32[n]", SCALED("q = Div(f, three); g = Ceil(q)"),
     "f32[(n + 2) // 3]", "[1, 1, 1, 1]", "[0, 0]"},
    {13, "scale: f32[] = 1.5, x: f32[n]", SCALED("g = Mul(f, scale)"), NULL, "[1, 1, 1]",
     "[0, 0, 0, 0]"},
    // In floats 10 * 0.7 rounds up to 7, though the true product is less; the floats must win.
    {13, "scale: f32[] = 0.7, x: f32[n]", SCALED("g = Mul(f, scale)"), NULL, "zeros(10)",
     "zeros(7)"},
    {13, "x: f32[n, 0]", SCALED("g = Identity(f)"), "f32[n, 0]", "zeros(16777217, 0)",
     "error: exact"},
    {13, "zero: f32[] = 0.0, one: f32[] = 1.0, x: f32[n]",
     "n = Size(x); f = Cast(n, to=1); y = Range(zero, f, one); return y", "f32[n]", "[5, 5]",
     "[0, 1]"},
};

Test(onnx, sizes_in_floats) { expect_onnx_cases(float_code, SP_COUNT(float_code)); }

#define RESHAPE_LIKE(attributes) "s = Shape(like); y = Reshape(x, s" attributes "); return y"

static const onnx_case zeros[] = {
    {14, "s: i64[2] = [0, -1], x: f32[n, 2, 3]", "y = Reshape(x, s); return y", "f32[n, 6]"},
    {14, "x: f32[a, b], like: f32[c, d]", RESHAPE_LIKE(""), "f32[c, d]", "zeros(3, 0); zeros(0, 0)",
     "error: Reshape 'n1' allowzero"},
    {14, "x: f32[a, b], like: f32[c, d]", RESHAPE_LIKE(", allowzero=1"), "f32[c, d]",
     "zeros(3, 0); zeros(0, 5)", "zeros(0, 5)"},
    {14, "x: f32[a, b], like: f32[a, b, 1]", RESHAPE_LIKE(""), "f32[a, b, 1]",
     "zeros(0, 2); zeros(0, 2, 1)", "zeros(0, 2, 1)"},
    {14, "x: f32[2, 2], s: i64[3]", "y = Reshape(x, s); return y", NULL,
     "[[1, 2], [3, 4]]; [0, 1, -1]", "[[[1, 2]], [[3, 4]]]"},
};

Test(onnx, zero_in_a_reshape) { expect_onnx_cases(zeros, SP_COUNT(zeros)); }

Test(onnx, types_of_outputs_are_only_hints) {
  SpOnnx__Model *model = onnx_model(17, "x: f32[n]", "y = Concat(x, x, axis=0); return y");
  model->graph->output[0]->type = model->graph->input[0]->type;
  const sp_function *f = import(model);
  cr_expect_str_eq(result_types(f), "f32[2 * n]");
  expect_run(f, SP_BACKEND_REFERENCE, "[1]", "[1, 1]", "a wrong hint");
}
