// The attributes that convolutions and pools share.
#pragma once

#include "prim/formats/paddle/rules.h"
#include "prim/rules/padding.h"

// From "strides", "dilations", "paddings" and "padding_algorithm", for the image x.
sp_window sp_paddle_window(const sp_paddle_node *node, sp_value x, const sp_dim *kernel);
// The same result, with SAME padding's sizes in their plain form.
sp_value sp_paddle_plain_sizes(const sp_paddle_node *node, sp_value y, sp_value x,
                               const sp_window *window);
