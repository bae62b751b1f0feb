// Windows whose padding differs between the ends of an axis, as formats have it and the ops do not.
#pragma once

#include "prim/rules/windows.h"

bool sp_is_padded_evenly(const sp_window *window);
void sp_clear_padding(sp_window *window);
// Moves any padding that is not even from the window into the image.
sp_value sp_even_out_padding(sp_value x, sp_window *window, sp_arg fill);
// An evenly padded window as an op's attributes.
#define SP_WINDOW_ATTRS(f, window)                                        \
  SP_ATTR("stride", sp_dims_arg(f, (window).stride, (window).rank)),      \
      SP_ATTR("padding", sp_dims_arg(f, (window).before, (window).rank)), \
      SP_ATTR("dilation", sp_dims_arg(f, (window).dilation, (window).rank))

// "SAME" padding, which gives ceil(size / stride) windows along each axis of the image x. The end
// gets the larger part of an odd total, unless `more_before`.
void sp_set_same_padding(sp_window *window, sp_value x, bool more_before);
// Writes those counts in their plain form, in the type of the result y.
sp_value sp_with_same_sizes(sp_value y, sp_value x, const sp_window *window);
