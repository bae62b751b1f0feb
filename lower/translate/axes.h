// A function's value as a view whose loops are finer than its axes: each axis is a run of one loop
// or more. A reshape then only draws the runs anew, and costs nothing whatever the layout.
#pragma once

#include "lower/graph/graph.h"

typedef struct {
  sp_view view;
  int rank, ends[SP_MAX_LOOPS];  // Where each axis' run of loops ends.
} sp_grouped;

static inline int sp_first_loop(const sp_grouped *x, int axis) {
  return axis ? x->ends[axis - 1] : 0;
}

sp_grouped sp_one_loop_each(sp_view view);
sp_axes sp_loops_of_axes(const sp_grouped *x, sp_axes axes);
// Makes each of `axes` one loop, which may cost a copy.
void sp_merge_axes(sp_graph *g, sp_grouped *x, sp_axes axes);
sp_grouped sp_reshape_grouped(sp_graph *g, sp_view view, sp_shape shape);
sp_grouped sp_transpose_grouped(sp_graph *g, const sp_grouped *x, const int *perm);
void sp_insert_unit_axis(sp_graph *g, sp_grouped *x, int axis);
// Broadcasts the operands to `dims`, over the same loops. An axis in `except` is left as it is in
// each of them, which must then have the rank of `dims`.
void sp_align(sp_graph *g, sp_grouped *operands, int count, const sp_domain *dims, sp_axes except);
