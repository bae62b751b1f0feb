// Ops on the boxes of an object detector.
#include "prim/formats/onnx/import/import.h"

static sp_value overlap_threshold(const sp_onnx_node *node, sp_value boxes) {
  sp_value threshold = sp_onnx_scalar(node, 3);
  if (!threshold) return sp_scalar_like(boxes, 0);
  const char *note = "iou_threshold must be from 0 to 1";
  sp_reals known = {0};
  if (sp_known_numbers(threshold, &known)) {
    if (known.items[0] < 0 || known.items[0] > 1) sp_onnx_reject(node, "%s", note);
  } else {
    sp_value is_outside = sp_or(sp_less(threshold, 0), sp_greater(threshold, 1));
    sp_check(node->f, sp_dim_eq(sp_size_from(sp_cast(is_outside, SP_I64)), 0), note);
  }
  return threshold;
}

static sp_value non_max_suppression(const sp_onnx_node *node) {
  sp_value boxes = sp_onnx_input(node, 0), scores = sp_onnx_input(node, 1);
  sp_value limit = sp_onnx_scalar(node, 2), threshold = overlap_threshold(node, boxes);
  if (!limit) limit = sp_constant(node->f, SP_I64, SP_ARG(0));
  return SP_OP(node->f, "non_max_suppression", SP_ARG(boxes), SP_ARG(scores), SP_ARG(threshold),
               SP_ARG(sp_onnx_scalar(node, 4)), SP_ARG(limit),
               SP_ATTR("centered", sp_onnx_flag(node, "center_point_box", false)));
}

static sp_value roi_align(const sp_onnx_node *node) {
  static const char *const modes[] = {"avg", "max", NULL};
  sp_function *f = node->f;
  bool is_aligned = node->opset >= 16 && SP_ONNX_CHOICE(node, "coordinate_transformation_mode",
                                                        "half_pixel", "output_half_pixel") == 0;
  sp_dim bins[] = {sp_size_of(f, sp_onnx_int(node, "output_height", 1)),
                   sp_size_of(f, sp_onnx_int(node, "output_width", 1))};
  return SP_OP(f, "roi_align", SP_ARG(sp_onnx_input(node, 0)), SP_ARG(sp_onnx_input(node, 1)),
               SP_ARG(sp_onnx_input(node, 2)), SP_ATTR("sizes", sp_dims_arg(f, bins, 2)),
               SP_ATTR("scale", sp_onnx_real(node, "spatial_scale", 1)),
               SP_ATTR("samples", sp_onnx_int(node, "sampling_ratio", 0)),
               SP_ATTR("aligned", is_aligned),
               SP_ATTR("mode", modes[sp_onnx_choice(node, "mode", modes)]));
}

static const sp_onnx_op ops[] = {
    {"NonMaxSuppression", non_max_suppression, .since = 10},
    {"RoiAlign", roi_align, .since = 10},
};
SP_ONNX_FAMILY(detection, ops);
