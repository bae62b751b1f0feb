// Importing convolutions and pools.
#include "tests/prim/formats/onnx/models.h"

Test(onnx_windows, convolves) {
  static const onnx_case cases[] = {
      {17, "x: f32[n, 1, w], f: f32[1, 1, 3], b: f32[1]",
       "y = Conv(x, f, b, pads=[1, 1]); return y", "f32[n, 1, w]",
       "[[[1, 2]]]; [[[1, 10, 100]]]; [0.5]", "[[[210.5, 21.5]]]"},
      {17, "x: f32[1, 1, w], f: f32[1, 1, 2]", "y = Conv(x, f, pads=[0, 1]); return y",
       "f32[1, 1, w]", "[[[1, 2]]]; [[[1, 10]]]", "[[[21, 2]]]"},
      {17, "x: f32[1, 1, \"2 * w\"], s: f32[w], f: f32[1, 1, 3]",
       "y = Conv(x, f, strides=[2], auto_pad=\"SAME_UPPER\"); return y", "f32[1, 1, w]",
       "[[[1, 2, 3, 4]]]; zeros(2); [[[1, 10, 100]]]", "[[[321, 43]]]"},
      {17, "x: f32[1, 1, w], f: f32[1, 1, 3]",
       "y = Conv(x, f, strides=[2], auto_pad=\"SAME_LOWER\"); return y", NULL,
       "[[[1, 2, 3, 4]]]; [[[1, 10, 100]]]", "[[[210, 432]]]"},
      {17, "x: f32[1, 1, 4], f: f32[1, 1, 3]", "y = Conv(x, f, kernel_shape=[2]); return y", NULL,
       NULL, "error: Conv kernel_shape"},
      {17, "x: f32[1, 1, 4], f: f32[1, 1, 3]", "y = Conv(x, f, pads=[1]); return y", NULL, NULL,
       "error: pads 2 entries"},
      {17, "x: f32[1, 1, 1, 1, 1, 1]", "y = Conv(x, x); return y", NULL, NULL,
       "error: 4 spatial axes"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_windows, adds_windows_up) {
  static const onnx_case cases[] = {
      {17, "x: f32[1, 1, w], f: f32[1, 1, 3]",
       "y = ConvTranspose(x, f, strides=[2], auto_pad=\"SAME_UPPER\"); return y",
       "f32[1, 1, 2 * w]", "[[[1, 10]]]; [[[1, 2, 3]]]", "[[[1, 2, 13, 20]]]"},
      {17, "x: f32[1, 1, w], f: f32[1, 1, 3]",
       "y = ConvTranspose(x, f, strides=[2], output_shape=[4]); return y", NULL,
       "[[[1, 10]]]; [[[1, 2, 3]]]", "[[[2, 13, 20, 30]]]"},
      {17, "x: f32[1, 1, 2], f: f32[1, 1, 3], b: f32[1]",
       "y = ConvTranspose(x, f, b, strides=[2], output_shape=[6]); return y", NULL,
       "[[[1, 10]]]; [[[1, 2, 3]]]; [1]", "[[[2, 3, 14, 21, 31, 1]]]"},
      {18, "x: f32[1, 2, l], s: i64[1], b: i64[1] = [2]",
       "y = Col2Im(x, s, b, pads=[1, 0]); return y", NULL, "[[[1, 2, 3], [10, 20, 30]]]; [3]",
       "[[[12, 23, 30]]]"},
      {18, "x: f32[1, 2, l], s: i64[1], b: i64[1] = [2]", "y = Col2Im(x, s, b); return y", NULL,
       "zeros(1, 2, 13); [3]", "error: Col2Im column 13"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_windows, pools) {
  static const onnx_case cases[] = {
      {17, "x: f32[1, 1, w]",
       "y = MaxPool(x, kernel_shape=[2], strides=[2], ceil_mode=1); return y", NULL,
       "[[[1, 2, -3]]]", "[[[2, -3]]]"},
      {17, "x: f32[1, 1, w]",
       "y = MaxPool(x, kernel_shape=[1], strides=[2], ceil_mode=1); return y", NULL, "[[[1, 2]]]",
       "[[[1]]]"},
      {17, "x: f32[1, 2, 2, 3]", "y, i = MaxPool(x, kernel_shape=[2, 3]); return y, i", NULL,
       "[[[[0, 7, 7], [0, 0, 0]], [[0, 0, 0], [5, 0, 0]]]]", "[[[[7]], [[5]]]]; [[[[1]], [[9]]]]"},
      {17, "x: f32[1, 2, 2, 3]",
       "y, i = MaxPool(x, kernel_shape=[2, 3], storage_order=1); return i", NULL,
       "[[[[0, 7, 7], [0, 0, 0]], [[0, 0, 0], [5, 0, 0]]]]", "[[[[2]], [[7]]]]"},
      {17, "x: f32[1, 1, 4]",
       "y, i = MaxPool(x, kernel_shape=[2], strides=[2]); z = MaxUnpool(y, i, kernel_shape=[2], "
       "strides=[2]); return z",
       NULL, "[[[1, 2, 4, 3]]]", "[[[0, 2, 4, 0]]]"},
      {17, "x: f32[1, 1, 4]", "y = MaxPool(x); return y", NULL, NULL,
       "error: kernel_shape missing"},
      {19, "x: f32[1, 1, w]",
       "y = AveragePool(x, kernel_shape=[2], auto_pad=\"SAME_UPPER\"); return y", "f32[1, 1, w]",
       "[[[2, 4]]]", "[[[3, 4]]]"},
      {19, "x: f32[1, 1, w]",
       "y = AveragePool(x, kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1, "
       "count_include_pad=1); return y",
       NULL, "[[[3, 6, 9, 12]]]", "[[[3, 9, 6]]]"},
      {18, "x: f32[1, 1, w]", "y = LpPool(x, kernel_shape=[2], pads=[1, 0]); return y", NULL,
       "[[[-3, 4]]]", "[[[3, 5]]]"},
      {17, "x: f32[n, 1, w]",
       "a = GlobalAveragePool(x); m = GlobalMaxPool(x); p = GlobalLpPool(x, p=1); return a, m, p",
       "f32[n, 1, 1]; f32[n, 1, 1]; f32[n, 1, 1]", "[[[-3, 4]]]", "[[[0.5]]]; [[[4]]]; [[[7]]]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}
