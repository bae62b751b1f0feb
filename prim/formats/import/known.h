// What a model's small tensors hold before it runs, and sizes that it computes as tensors.
#pragma once

#include "prim/rules/build.h"

typedef SP_ARRAY(double) sp_reals;

// Whether the numbers of a small tensor follow from constants and from weights that are not
// trainable; if so, gives them.
bool sp_known_numbers(sp_value x, sp_reals *numbers);
// A cast that keeps sizes as expressions, even those computed in floats, by checking that it is
// exact.
sp_value sp_cast_sizes(sp_value x, sp_dtype dtype);
// The first `count` integers of a tensor of rank 0 or 1, as dims: expressions where they are known,
// under checks that no i32 wraps, and otherwise symbols bound at run time.
sp_dims sp_sizes_in(sp_value list, int count);
