// What ONNX's ops on images share: above all, the attributes of a window.
#pragma once

#include "prim/formats/onnx/import/import.h"
#include "prim/rules/padding.h"

typedef enum { SP_PAD_AS_LISTED, SP_PAD_NONE, SP_PAD_SAME_UPPER, SP_PAD_SAME_LOWER } sp_auto_pad;

sp_value sp_onnx_image(const sp_onnx_node *node);  // Input 0, with 1 to 3 spatial axes.
// An attribute of `count` sizes. A missing one gives `least` for each.
void sp_onnx_spatial_attr(const sp_onnx_node *node, const char *name, int count, int least,
                          sp_dim *sizes);
sp_auto_pad sp_onnx_auto_pad(const sp_onnx_node *node);
// From `strides`, `dilations` and `pads`. A NULL kernel is read from `kernel_shape`.
sp_window sp_onnx_listed_window(const sp_onnx_node *node, int rank, const sp_dim *kernel);
// `pads` beside an `auto_pad` must be zeros, or the padding that the window now has.
void sp_onnx_check_listed_pads(const sp_onnx_node *node, const sp_window *window);
// The listed window over input 0, with the padding that `auto_pad` asks for.
sp_window sp_onnx_window(const sp_onnx_node *node, const sp_dim *kernel);
// Writes the sizes that SAME padding promises in their plain form, ceil(size / stride).
sp_value sp_onnx_with_plain_sizes(const sp_onnx_node *node, sp_value y, const sp_window *window);
