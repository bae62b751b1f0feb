// Pools as formats have them: with uneven padding, `ceil_mode`, and padding that counts.
#pragma once

#include "prim/rules/padding.h"

// The window that a pool over the image x reads, once it is checked. With `ceil_mode` the count of
// windows is rounded up, but none starts past the image.
sp_window sp_pool_window(sp_value x, sp_window window, bool ceil_mode);

// Of an axis of `size` in `count` bins, bin i runs from floor(i * size / count) to
// ceil((i + 1) * size / count), so none is wider than size // count + 2.
typedef struct {
  sp_value positions;  // [that width, count]. A narrow bin repeats its last,
  sp_value is_first;   // where this is false.
  sp_value widths;     // [count]
} sp_bins;

sp_bins sp_cut_into_bins(sp_function *f, sp_dim size, sp_dim count);
// Along `axis` the result has two axes, those of the bins' positions.
sp_value sp_gather_bins(sp_value x, int axis, sp_bins bins);

sp_value sp_max_pool(sp_value x, sp_window window, bool ceil_mode);
// What `ceil_mode` adds never counts toward a mean.
sp_value sp_average_pool(sp_value x, sp_window window, bool ceil_mode, bool counts_padding);
sp_value sp_flat_channels(sp_value x);  // [batch, channels, pixels]
