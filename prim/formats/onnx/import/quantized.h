// What the rules of quantised ops share.
#pragma once

#include "prim/formats/onnx/import/import.h"
#include "prim/rules/quantization.h"

// ---- proxies.c

// The integers x as f32, with a gradient that reaches the floats that they were quantised from.
// NULL if there are no such floats.
sp_value sp_onnx_differentiable(const sp_onnx_node *node, sp_value x);
// A cast of integers to a float type, which keeps that gradient.
sp_value sp_onnx_to_float(const sp_onnx_node *node, sp_value x, sp_dtype dtype);

// ---- ops/quantized.c

// The input at `index` is followed by its scale and its optional zero point, each one number.
sp_value sp_onnx_dequantized_input(const sp_onnx_node *node, int index);
// y by the scale at `index` and the zero point after it. Without one, it takes the type `dtype`.
sp_value sp_onnx_quantized_output(const sp_onnx_node *node, sp_value y, int index, sp_dtype dtype);
// The product of two integer matrices, in the floats that their scales give.
typedef struct {
  sp_value integers, scale, zero_point;
} sp_onnx_factor;
// The inputs at these places. A negative place is none.
sp_onnx_factor sp_onnx_input_factor(const sp_onnx_node *node, int integers, int scale,
                                    int zero_point);
sp_value sp_onnx_scaled_product(const sp_onnx_node *node, sp_onnx_factor a, sp_onnx_factor b);
sp_onnx_factor sp_onnx_quantize_dynamically(sp_value x);
