// Pools as formats have them: with uneven padding, `ceil_mode`, and padding that counts.
#pragma once

#include "prim/rules/padding.h"

// The window that a pool over the image x reads, once it is checked. With `ceil_mode` the count of
// windows is rounded up, but none starts past the image.
sp_window sp_pool_window(sp_value x, sp_window window, bool ceil_mode);

sp_value sp_max_pool(sp_value x, sp_window window, bool ceil_mode);
// What `ceil_mode` adds never counts toward a mean.
sp_value sp_average_pool(sp_value x, sp_window window, bool ceil_mode, bool counts_padding);
