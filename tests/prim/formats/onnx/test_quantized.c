// Importing quantised ops: values, the form of the weights, and gradients.
#include <string.h>

#include "tests/prim/formats/onnx/models.h"

#define MS(op) "y = \"com.microsoft::" op "\""

Test(onnx_quantized, quantize_and_dequantize) {
  static const onnx_case cases[] = {
      {10, "x: f32[n], s: f32[] = 2.0", "y = QuantizeLinear(x, s); return y", "u8[n]",
       "[1, 3, 5, -4, 600]", "[0, 2, 2, 0, 255]"},
      {21, "x: f32[n], s: f32[1] = [1.0]", "y = QuantizeLinear(x, s, output_dtype=22); return y",
       "i4[n]", "[-9, 2.5, 7.5]", "[-8, 2, 7]"},
      {21, "x: f32[n], s: f32[], z: i8[]", "y = QuantizeLinear(x, s, z, output_dtype=2); return y",
       .results = "error: zero point u8"},
      {23, "x: f32[n], s: f32[]", "y = QuantizeLinear(x, s, precision=10); return y",
       .results = "error: precision f16"},
      {21, "x: u4[1, 3], s: f16[1, 2]", "y = DequantizeLinear(x, s, block_size=2); return y",
       "f16[1, 3]", "[[1, 2, 15]]; [[0.5, 2]]", "[[0.5, 1, 30]]"},
      {13, "x: i8[2, 3], s: f32[2]", "y = DequantizeLinear(x, s); return y",
       .results = "error: scale axis"},
      {13, "x: i8[2, 3], s: f32[3], z: i8[]", "y = DequantizeLinear(x, s, z); return y",
       .results = "error: zero point shape"},
      {21, "x: i8[1, 5], s: f32[1, 2]", "y = DequantizeLinear(x, s, block_size=2); return y",
       .results = "error: block scale"},
      {21, "x: i8[1, 5], s: f32[1, 2]", "y = DequantizeLinear(x, s, block_size=-3); return y",
       .results = "error: block_size"},
      {11, "x: f32[n]",
       "y, s, z = DynamicQuantizeLinear(x); w = DequantizeLinear(y, s, z); return w", NULL,
       "[0, 0]", "[0, 0]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

#define UNITS "one: f32[] = 1.0, two: f32[] = 2.0, z: u8[] = 10, wz: i8[] = 0, "

Test(onnx_quantized, multiply_integers) {
  static const onnx_case cases[] = {
      {10, "a: u8[n, 2], b: i8[2, 1] = [[127], [127]]", "y = MatMulInteger(a, b); return y",
       "i32[n, 1]", "[[255, 255]]", "[[64770]]"},
      {10, UNITS "a: u8[2], b: i8[2, 2] = [[1, 0], [2, 5]], s: f32[2] = [1.0, 0.5]",
       "y = QLinearMatMul(a, one, z, b, s, wz, two, z); return y", "u8[2]", "[11, 12]", "[12, 12]"},
      {10, UNITS "x: u8[1, 1, w], f: i8[1, 1, 2] = [[[1, 2]]]",
       "y = ConvInteger(x, f, z, pads=[1, 0]); return y", NULL, "[[[11, 12]]]", "[[[2, 5]]]"},
      {10, UNITS "x: u8[1, 1, w], f: i8[1, 1, 2] = [[[1, 2]]], b: i32[1] = [1]",
       "y = QLinearConv(x, one, z, f, one, wz, two, z, b, pads=[1, 1]); return y", NULL,
       "[[[11, 12]]]", "[[[12, 13, 12]]]"},
      {17, UNITS "a: u8[2, n], b: i8[2, 1] = [[1], [2]], c: i32[1] = [1]",
       MS("QGemm") "(a, two, z, b, one, wz, c, transA=1, alpha=0.25); return y", "f32[n, 1]",
       "[[11], [12]]", "[[3]]"},
      {17, UNITS "a: u8[n, 2], b: i8[2, 1] = [[1], [2]], c: f32[1] = [0.5]",
       MS("MatMulIntegerToFloat") "(a, b, two, one, z, _, c); return y", NULL, "[[11, 12]]",
       "[[10.5]]"},
      {17, UNITS "a: f32[n, 2], b: i8[2, 1] = [[1], [2]]",
       MS("DynamicQuantizeMatMul") "(a, b, two); return y", NULL, "[[255, 1.25]]", "[[514]]"},
      {17, UNITS "a: u8[n]", MS("QLinearMul") "(a, one, z, a, two, z, one, z); return y", NULL,
       "[12, 99]", "[18, 255]"},
      {17, UNITS "a: u8[1, 2, 1]",
       MS("QLinearGlobalAveragePool") "(a, two, z, one, z, channels_last=1); return y", NULL,
       "[[[11], [12]]]", "[[[13]]]"},
      {17, UNITS "a: u8[n]", MS("QLinearConcat") "(one, z, a, one, z, a, two, z, axis=0); return y",
       NULL, "[12]", "[12, 14]"},
      {17, UNITS "a: u8[n], c: bool[n]",
       MS("QLinearWhere") "(c, a, one, z, a, two, z, one, z); return y", NULL,
       "[12, 12]; [true, false]", "[12, 14]"},
      {17, UNITS "a: u8[n], s: f32[] = 0.125",
       MS("QLinearSoftmax") "(a, one, z, s, z, opset=13); return y", NULL, "[3, 3]", "[14, 14]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

// With Relu throughout, c = f * c + i * candidate and h = o * c, from the gates i, o, f, candidate.
#define LSTM_WEIGHTS                                                             \
  "x: f32[t, 1, 1], w: u8[1, 1, 4] = [[[12, 14, 12, 16]]], ws: f32[1] = [0.5], " \
  "wz: u8[1] = [10], r: i8[1, 1, 4] = [[[0, 0, 2, -1]]], rz: i8[1, 4] = [[0, 0, 0, 0]], "
#define QUANTIZED_LSTM                                       \
  MS("DynamicQuantizeLSTM")                                  \
  "(x, w, r, _, _, _, _, _, ws, wz, rs, rz, hidden_size=1, " \
  "activations=[\"Relu\", \"Relu\", \"Relu\"]); return y"

Test(onnx_quantized, lstm) {
  static const onnx_case cases[] = {
      {17, LSTM_WEIGHTS "rs: f32[1, 4] = [[1.0, 1.0, 0.25, 0.125]]", QUANTIZED_LSTM,
       "f32[t, 1, 1, 1]", "[[[1]], [[1]]]", "[[[[6]]], [[[28.5]]]]"},
      {17, LSTM_WEIGHTS "rs: f32[1, 2] = [[1.0, 1.0]]", QUANTIZED_LSTM,
       .results = "error: scale directions"},
      {17, LSTM_WEIGHTS "rs: f32[4] = [1.0, 1.0, 1.0, 1.0]", QUANTIZED_LSTM,
       .results = "error: scale direction"},
      {17, LSTM_WEIGHTS "rs: f32[] = 1.0", QUANTIZED_LSTM, .results = "error: scale directions"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

// The bytes hold 9, 10 and 7, 15 in four bits; and 1, 2, 2, 2 and 3, 1, 3, 3 in two.
#define PACKED "b: u8[1, 2, 1] = [[[169], [247]]], s: f32[2] = [1.0, 10.0], "
#define NBITS(inputs, more) MS("MatMulNBits") "(x, b, s" inputs ", N=1, " more "); return y"

Test(onnx_quantized, read_packed_blocks) {
  static const onnx_case cases[] = {
      {17, PACKED "x: f32[n, 3]", NBITS("", "K=3, block_size=2"), "f32[n, 1]", "[[1, 2, 3]]",
       "[[-25]]"},
      {17, PACKED "x: f32[4], z: u8[1] = [33], c: f32[1] = [0.5]",
       NBITS(", z, _, c", "K=4, block_size=2, accuracy_level=4"), "f32[1]", "[1, 1, 1, 1]",
       "[197.5]"},
      {17, PACKED "x: f32[4], z: u8[1] = [33], g: i32[4] = [1, 0, 0, 1]",
       NBITS(", z, g", "K=4, block_size=2"), NULL, "[1, 1, 1, 1]", "[215]"},
      {17, PACKED "x: f32[5]", NBITS("", "K=5, block_size=4, bits=2"), NULL, "[1, 1, 1, 1, 2]",
       "[19]"},
      {17, PACKED "x: f32[2]", NBITS("", "K=2, block_size=1, bits=8"), NULL, "[1, 1]", "[1231]"},
      {17, "b: u8[1, 2, 1], s: f16[2], x: f16[3]", NBITS("", "K=3, block_size=2"), "f16[1]",
       "[[[169], [247]]]; [1, 10]; [1, 2, 3]", "[-25]"},
      {17, PACKED "x: f32[3]", NBITS("", "K=3, block_size=2, bits=3"), .results = "error: 3 bits"},
      {17, PACKED "x: f32[3]", NBITS("", "K=3, block_size=4"), .results = "error: scales"},
      {17, PACKED "x: f32[3]", NBITS("", "K=3, block_size=0"), .results = "error: block_size"},
      {17, PACKED "x: f32[4]", NBITS("", "K=3, block_size=2"), .results = "error: 'K'"},
      {17, PACKED "x: f32[3], z: u8[2]", NBITS(", z", "K=3, block_size=2"),
       .results = "error: zero points"},
      {17, "b: u8[2] = [50, 208], s: f32[2] = [3.0, 2.0], x: f32[3]",
       MS("MatMulBnb4") "(x, b, s, K=3, N=1, block_size=2, quant_type=0); return y", NULL,
       "[1, 10, 100]", "[-77]"},
      // Each row of zero points starts a byte.
      {17, "d: u8[2, 1] = [[169], [247]], i: i64[n], s: f32[2, 1], z: u8[2, 1] = [[33], [67]]",
       MS("GatherBlockQuantized") "(d, i, s, z, block_size=2); return y", "f32[n, 2]",
       "[-1, 0]; [[1], [10]]", "[[40, 120], [8, 9]]"},
      {21, "d: i4[3], i: i64[n], s: f32[2]",
       MS("GatherBlockQuantized") "(d, i, s, block_size=2, quantize_axis=0); return y", NULL,
       "[1, -2, 3]; [-1, 1]; [1, 10]", "[30, -2]"},
      {21, "d: i4[2, 3], i: i64[n], s: f32[2, 1]",
       MS("GatherBlockQuantized") "(d, i, s, block_size=2); return y",
       .results = "error: block scale"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_quantized, keep_one_narrow_copy_of_a_tied_weight) {
  const char *row = text_of("[%s0]", repeated("17, ", 39));
  const char *inputs = text_of(
      "i: i64[n], b: u8[2, 1, 40] = [[%s], [%s]], s: f32[2, 1] = [[1.0], [2.0]], flat: i64[2] = "
      "[2, 40]",
      row, row);
  const sp_function *f = import(onnx_model(
      17, inputs,
      "t = Reshape(b, flat); x = \"com.microsoft::GatherBlockQuantized\"(t, i, s, block_size=80); "
      "y = \"com.microsoft::MatMulNBits\"(x, b, s, K=80, N=2, block_size=80); return y"));
  const char *text = dump(keep(sp_decompose(f, NULL)));
  cr_expect_eq(count_of(text, "u4[2, 1, 80] = weight") + count_of(text, "weight %b: u4[2, 1, 80]"),
               1, "%s", text);
  cr_expect_null(strstr(text, "u8[2, 1, 40]"), "%s", text);
  cr_expect_eq(sp_function_parameter_count(keep(sp_lift_weights(f))), 1, "a scale is trainable");
  expect_run(f, SP_BACKEND_REFERENCE, "[0]", "[[3950, 7900]]", "as imported");
  cr_assert_eq(sp_function_save(f, scratch_path("tied.prim")), SP_OK);
  expect_run(keep(sp_function_load(context(), scratch_path("tied.prim"))), SP_BACKEND_REFERENCE,
             "[0]", "[[3950, 7900]]", "as saved");
}

// Each row's inputs end with the gradient of y, and its results are y and the gradient of x.
Test(onnx_quantized, pass_gradients_straight_through_the_rounding) {
  static const struct {
    const char *parameters, *body, *inputs, *results;
  } rows[] = {
      {PACKED "x: f32[3]", NBITS("", "K=3, block_size=2"), "[1, 2, 3]; [2]", "[-25]; [2, 4, -20]"},
      {UNITS "x: f32[n]",
       "q = QuantizeLinear(x, two, z); y = DequantizeLinear(q, two, z); return y",
       "[2.5, -22, 490]; [1, 2, 3]", "[2, -20, 490]; [1, 0, 3]"},
      {UNITS "x: f16[1, 1, 4], h: f16[] = 2.0",
       "q = QuantizeLinear(x, h, z); p = MaxPool(q, kernel_shape=[2], strides=[2]); "
       "t = Transpose(p); y = DequantizeLinear(t, h, z); return y",
       "[[[2, 4, 8, 6]]]; [[[1]], [[3]]]", "[[[4]], [[8]]]; [[[0, 1, 3, 0]]]"},
      {"x: f32[n, 2], w: i8[2, 1] = [[3], [5]], wz: i8[] = 1, ws: f32[1] = [0.5]",
       "q, s, z = DynamicQuantizeLinear(x); both = Mul(s, ws); p = MatMulInteger(q, w, z, wz); "
       "c = Cast(p, to=1); y = Mul(c, both); return y",
       "[[-10, 500]]; [[1]]", "[[990]]; [[1, 2]]"},
      {UNITS "x: f32[1, 1, 2], f: i8[1, 1, 2] = [[[1, 2]]], b: i32[1] = [1]",
       "q = QuantizeLinear(x, one, z); c = QLinearConv(q, one, z, f, two, wz, two, z, b, "
       "pads=[1, 1]); d = QLinearConv(c, two, z, f, one, wz, two, z, pads=[1, 0]); "
       "y = DequantizeLinear(d, two, z); return y",
       "[[[1, 2]]]; [[[0, 0, 1]]]", "[[[12, 30, 24]]]; [[[2, 8]]]"},
  };
  for (int i = 0; i < SP_COUNT(rows); i++) {
    const sp_function *f = import(onnx_model(21, rows[i].parameters, rows[i].body));
    expect_run(keep(sp_grad(f, 0, NULL)), SP_BACKEND_REFERENCE, rows[i].inputs, rows[i].results,
               rows[i].body);
    cr_expect_eq(sp_function_parameter_count(keep(sp_lift_weights(f))), 1, "%s", rows[i].body);
    cr_expect_leq(count_of(dump(keep(sp_decompose(f, NULL))), "matmul("),
                  count_of(rows[i].body, "MatMul") + count_of(rows[i].body, "Conv"),
                  "%s: a proxy is computed", rows[i].body);
  }
}
