// Reductions over several axes, as rows, and products as scans.
#pragma once

#include "prim/rules/build.h"

// A tensor whose reduced axes are merged, in order, into one.
typedef struct {
  sp_value x;
  int axis;
} sp_rows;

sp_rows sp_as_rows(sp_value x, sp_axes axes);

// These never divide, so zeros are no special case, in a gradient of any order.
sp_value sp_product_by_scan(sp_value x, sp_axes axes, bool keepdim);
// For each element, the product of the others over the axes.
sp_value sp_product_of_others(sp_value x, sp_axes axes);
