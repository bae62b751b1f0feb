// Importing the ops that pad, rearrange, resize or sample an image.
#include "tests/prim/formats/onnx/models.h"

Test(onnx_images, pad_and_crop) {
  static const onnx_case cases[] = {
      {10, "x: f32[n]", "y = Pad(x, pads=[1, 2], value=7.0); return y", "f32[n + 3]", "[1]",
       "[7, 1, 7, 7]"},
      {13, "x: i32[n], p: i64[2], v: i32[]", "y = Pad(x, p, v); return y", NULL,
       "[1, 2]; [-1, 1]; 9", "[2, 9]"},
      {18, "x: f32[n, d], p: i64[2] = [2, 0], a: i64[1] = [-1]",
       "y = Pad(x, p, _, a, mode=\"reflect\"); return y", "f32[n, d + 2]", "[[1, 2, 3]]",
       "[[3, 2, 1, 2, 3]]"},
      {19, "x: f32[n], p: i64[2]", "y = Pad(x, p, mode=\"wrap\"); return y", NULL,
       "[1, 2, 3]; [-1, 1]", "[2, 3, 2]"},
      {13, "x: f32[n], p: i64[4]", "y = Pad(x, p); return y", NULL, NULL, "error: pads 2 entries"},
      {18, "x: f32[n], e: i64[0] = []", "y = Pad(x, e, _, e); return y", "f32[n]", "[1]", "[1]"},
      {13, "x: i64[n], p: i64[2] = [1, 0], v: i64[] = 9007199254740993",
       "y = Pad(x, p, v); return y", NULL, "[1]", "[9007199254740993, 1]"},
      {18, "x: f32[h, w], s: i64[2]", "y = CenterCropPad(x, s); return y", NULL,
       "[[1, 2, 3, 4]]; [2, 1]", "[[2], [0]]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_images, move_between_depth_and_space) {
  static const onnx_case cases[] = {
      {13, "x: f32[n, 8, h, w]", "y = DepthToSpace(x, blocksize=2); return y",
       "f32[n, 2, 2 * h, 2 * w]", "[[[[0]], [[1]], [[2]], [[3]], [[4]], [[5]], [[6]], [[7]]]]",
       "[[[[0, 2], [4, 6]], [[1, 3], [5, 7]]]]"},
      {13, "x: f32[1, 8, 1, 1]", "y = DepthToSpace(x, blocksize=2, mode=\"CRD\"); return y", NULL,
       "[[[[0]], [[1]], [[2]], [[3]], [[4]], [[5]], [[6]], [[7]]]]",
       "[[[[0, 1], [2, 3]], [[4, 5], [6, 7]]]]"},
      {13, "x: f32[1, 2, 2, w]", "y = SpaceToDepth(x, blocksize=2); return y", NULL,
       "[[[[0, 2], [4, 6]], [[1, 3], [5, 7]]]]",
       "[[[[0]], [[1]], [[2]], [[3]], [[4]], [[5]], [[6]], [[7]]]]"},
      {13, "x: f32[1, 1, 2, w]", "y = SpaceToDepth(x, blocksize=2); return y", NULL,
       "zeros(1, 1, 2, 13)", "error: SpaceToDepth blocks 13"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_images, constant_scales_give_expressions) {
  static const onnx_case cases[] = {
      {13, "x: f32[n, 1, h, w], s: f32[4] = [1, 1, 2, 3]", "y = Resize(x, _, s); return y",
       "f32[n, 1, 2 * h, 3 * w]", "[[[[1, 2]]]]", "[[[[1, 1, 1, 2, 2, 2], [1, 1, 1, 2, 2, 2]]]]"},
      {13, "x: f32[w], s: f32[1] = [0.5]", "y = Resize(x, _, s, mode=\"linear\"); return y",
       "f32[w // 2]", "[0, 2, 4, 8, 9]", "[1, 6]"},
      {13, "x: f32[10], s: f32[1] = [0.7]", "y = Resize(x, _, s); return y", "f32[7]"},
      // The product in f32 is 13 for 10 pixels, and just below 117 for 90.
      {13, "x: f32[10, 90, 20], s: f32[3] = [1.3, 1.3, 0.65]", "y = Resize(x, _, s); return y",
       "f32[13, 116, 13]"},
      {13, "x: f32[w], s: f32[1] = [1.3]", "y = Resize(x, _, s); z = Shape(y); return z", NULL,
       "zeros(10)", "[13]"},
      {13, "x: f32[w], s: f32[1]", "y = Resize(x, _, s); return y", NULL, "[1, 2]; [0]",
       "error: scale positive"},
      {13, "x: f32[w], s: f32[1]", "y = Resize(x, _, s); return y", NULL, "[1, 2]; [1.5]",
       "[1, 1, 2]"},
      {13, "x: f32[w], s: f32[1] = [0]", "y = Resize(x, _, s); return y", NULL, NULL,
       "error: scale positive"},
      {7, "x: f32[w]", "y = Upsample(x, scales=[2.0], mode=\"linear\"); return y", "f32[2 * w]",
       "[0, 2]", "[0, 1, 2, 2]"},
      {10, "x: f32[w], s: f32[1] = [0.6]", "y = Resize(x, s); return y", NULL, "[1, 2, 3, 4]",
       "[1, 3]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_images, resize_in_every_mode) {
  static const onnx_case cases[] = {
      {13, "x: i32[w], s: i64[1]", "y = Resize(x, _, _, s); return y", NULL, "[1, 2, 3, 4]; [2]",
       "[1, 3]"},
      {13, "x: i32[w], s: i64[1]",
       "y = Resize(x, _, _, s, nearest_mode=\"round_prefer_ceil\"); return y", NULL,
       "[1, 2, 3, 4]; [2]", "[2, 4]"},
      {13, "x: i32[w], s: i64[1]",
       "y = Resize(x, _, _, s, nearest_mode=\"ceil\", "
       "coordinate_transformation_mode=\"asymmetric\"); return y",
       NULL, "[1, 2]; [4]", "[1, 2, 2, 2]"},
      {11, "x: i32[w], e: f32[0] = [], s: i64[1]",
       "y = Resize(x, e, e, s, nearest_mode=\"floor\", "
       "coordinate_transformation_mode=\"tf_half_pixel_for_nn\"); return y",
       NULL, "[1, 2, 3, 4]; [2]", "[2, 4]"},
      {13, "x: f32[w], s: i64[1]",
       "y = Resize(x, _, _, s, mode=\"linear\", coordinate_transformation_mode=\"align_corners\"); "
       "return y",
       NULL, "[0, 3]; [4]", "[0, 1, 2, 3]"},
      {13, "x: f32[w], s: i64[1]",
       "y = Resize(x, _, _, s, mode=\"linear\", "
       "coordinate_transformation_mode=\"pytorch_half_pixel\"); return y",
       NULL, "[5, 3]; [1]", "[5]"},
      {19, "x: f32[w], s: f32[1] = [0.5]",
       "y = Resize(x, _, s, mode=\"linear\", "
       "coordinate_transformation_mode=\"half_pixel_symmetric\"); return y",
       NULL, "[0, 2, 4, 8, 9]", "[2, 8]"},
      {13, "x: f32[w], r: f32[2], s: i64[1]",
       "y = Resize(x, r, _, s, mode=\"linear\", "
       "coordinate_transformation_mode=\"tf_crop_and_resize\", extrapolation_value=9.0); return y",
       NULL, "[0, 2, 4]; [0.25, 1.25]; [3]", "[1, 3, 9]"},
      {13, "x: f32[w], s: i64[1]", "y = Resize(x, _, _, s, mode=\"cubic\"); return y", NULL,
       "[32, 320, 0, 0]; [1]", "[187]"},
      {13, "x: f32[w], s: i64[1]",
       "y = Resize(x, _, _, s, mode=\"cubic\", exclude_outside=1); return y", NULL,
       "[38, 0, 0, 0]; [2]", "[20.628571, 0]"},
      {18, "x: f32[w], s: i64[1]", "y = Resize(x, _, _, s, mode=\"linear\", antialias=1); return y",
       NULL, "[0, 8, 16, 0]; [2]", "[5, 7]"},
      {18, "x: f32[1, h, w], s: i64[2] = [4, 4]",
       "y = Resize(x, _, _, s, axes=[2, 1], keep_aspect_ratio_policy=\"not_larger\"); return y",
       NULL, "[[[1, 2]]]", "[[[1, 1, 2, 2], [1, 1, 2, 2]]]"},
      {13, "x: f32[a, w], s: i64[2]", "y = Resize(x, _, _, s, mode=\"linear\"); return y", NULL,
       "[[1], [nan]]; [2, 1]", "[[1], [nan]]"},
      {13, "x: i32[w], s: i64[1]", "y = Resize(x, _, _, s, mode=\"linear\"); return y", NULL, NULL,
       "error: interpolating i32"},
      {13, "x: f32[w]", "y = Resize(x); return y", NULL, NULL, "error: scales sizes"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_images, sample_on_grids) {
  static const onnx_case cases[] = {
      {16, "x: f32[1, 1, h, w], g: f32[1, 1, k, 2]",
       "y = GridSample(x, g, mode=\"bilinear\", align_corners=1); return y", "f32[1, 1, 1, k]",
       "[[[[1, 2], [3, 4]]]]; [[[[0, 1], [3, 1]]]]", "[[[[3.5, 0]]]]"},
      {20, "x: f32[1, 1, 2, 2], g: f32[1, 1, 1, 2]",
       "y = GridSample(x, g, mode=\"bilinear\"); return y", NULL, NULL, "error: mode bilinear"},
      {20, "t: f32[1, 2, 3], s: i64[4]", "y = AffineGrid(t, s); return y", NULL,
       "[[[2, 0, 1], [0, 1, 5]]]; [1, 3, 1, 2]", "[[[[0, 5], [2, 5]]]]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

Test(onnx_images, detect_objects) {
  static const onnx_case cases[] = {
      {11, "b: f32[1, k, 4], s: f32[1, 1, k], most: i64[1], t: f32[1], least: f32[1] = [0.5]",
       "y = NonMaxSuppression(b, s, most, t, least, center_point_box=1); return y", NULL,
       "[[[0, 0, 2, 2], [1, 0, 2, 2], [2, 0, 2, 2], [9, 9, 1, 1]]]; [[[1, 2, 3, 0]]]; [5]; [0.3]",
       "[[0, 0, 2], [0, 0, 0]]"},
      {11, "b: f32[1, k, 4], s: f32[1, 1, k]", "y = NonMaxSuppression(b, s); return y", NULL,
       "[[[0, 0, 1, 1]]]; [[[1]]]", "zeros(0, 3)"},
      {11, "b: f32[1, k, 4], s: f32[1, 1, k], t: f32[1]",
       "y = NonMaxSuppression(b, s, _, t); return y", NULL, "[[[0, 0, 1, 1]]]; [[[1]]]; [2]",
       "error: iou_threshold"},
      {11, "b: f32[1, k, 4], s: f32[1, 1, k], t: f32[1] = [-1]",
       "y = NonMaxSuppression(b, s, _, t); return y", NULL, "[[[0, 0, 1, 1]]]; [[[1]]]",
       "error: iou_threshold"},
      {11, "b: f32[1, k, 4], s: f32[1, 1, k], t: f32[] = -1.0",
       "y = NonMaxSuppression(b, s, _, t); return y", NULL, NULL, "error: iou_threshold"},
      // Opset 16 moved the boxes by half a pixel.
      {10, "x: f32[n, c, h, w], b: f32[k, 4], i: i64[k]",
       "y = RoiAlign(x, b, i, output_width=2); return y", "f32[k, c, 1, 2]",
       "[[[[1, 2, 4]]]]; [[0, 0, 2, 1]]; [0]", "[[[[1.5, 3]]]]"},
      {16, "x: f32[n, c, h, w], b: f32[k, 4], i: i64[k]",
       "y = RoiAlign(x, b, i, output_width=2); return y", NULL,
       "[[[[1, 2, 4]]]]; [[0, 0, 2, 1]]; [0]", "[[[[1, 2]]]]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}
