// Sliding windows over the spatial axes of an image, which is [batch, channels, spatial...].
#pragma once

#include "prim/rules/build.h"

enum { SP_MAX_SPATIAL_RANK = 3 };

// Each array has an entry for each spatial axis. `before` and `after` are the padding.
typedef struct {
  int rank;
  sp_dim kernel[SP_MAX_SPATIAL_RANK], stride[SP_MAX_SPATIAL_RANK], dilation[SP_MAX_SPATIAL_RANK];
  sp_dim before[SP_MAX_SPATIAL_RANK], after[SP_MAX_SPATIAL_RANK];
} sp_window;

int sp_spatial_rank(const sp_call *call);  // Of the operand `x`, which must be an image.
// An attribute with a size for each spatial axis, or one for all, each checked against `least`.
void sp_read_spatial(const sp_call *call, const char *name, int least, sp_dim *sizes);
// From `stride`, `dilation` and `padding`, and from the shape of `weight` or else from `kernel`.
sp_window sp_read_window(const sp_call *call, sp_value weight);

// How many elements a window reaches over.
sp_dim sp_window_span(const sp_window *window, int index);
sp_axes sp_kernel_axes(const sp_window *window);  // In a result of sp_windows.
sp_shape sp_image_shape(sp_value x, const sp_dim *sizes,
                        int rank);  // x's first two dims and these.
sp_arg sp_lowest(sp_dtype dtype);   // Padding that never wins.

sp_value sp_pad_image(sp_value x, const sp_window *window, sp_arg fill);
// [batch, channels, kernel..., positions...]: the image's last axis stays innermost.
sp_value sp_windows(sp_value x, const sp_window *window, sp_arg fill);
// The adjoint of sp_windows, for an image whose spatial sizes with their padding are `lengths`.
sp_value sp_add_windows(sp_value windows, const sp_window *window, const sp_dim *lengths);
// The place of each window's first maximum in its channel, flattened. A window that holds only
// padding gives the channel's element count.
sp_value sp_window_argmax(sp_value x, sp_value maxima, const sp_window *window);
// Each pixel's place, counted down from the end: so the first has the largest, and 0 is none.
sp_value sp_earliness(sp_value image);
// Over `axes`, the largest earliness among the values that equal their maximum, or are NaN.
sp_value sp_earliest_maximum(sp_value values, sp_value maxima, sp_value earliness, sp_axes axes);
