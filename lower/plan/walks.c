#include "lower/plan/walks.h"

static sp_dim stride_of(const sp_walk *w, int x, int loop) {
  return w->addresses[x] ? w->addresses[x]->steps[loop] : NULL;
}

sp_plan_axis sp_axis_for(sp_planner *p, const sp_walk *w, int loop, sp_dim extent) {
  sp_plan_axis axis = {
      sp_plan_loop_for(p, w->chain, loop >= 0 && loop < w->cut_loops ? loop : NOT_PRESENT, extent)};
  for (int x = 0; x < 3; x++)
    axis.strides[x] = sp_slot_for_dim(p, loop < 0 ? NULL : stride_of(w, x, loop));
  return axis;
}

static bool continues(const sp_walk *w, int outer, int inner) {
  const sp_dim *extents = w->domain->extents;
  if (outer < w->cut_loops || sp_chain_axis_of(w->chain, extents[outer]) >= 0 ||
      sp_chain_axis_of(w->chain, extents[inner]) >= 0)
    return false;
  for (int x = 0; x < 3; x++) {
    sp_dim stride = stride_of(w, x, inner);
    if (stride_of(w, x, outer) != (stride ? sp_dim_mul(stride, extents[inner]) : NULL))
      return false;
  }
  return true;
}

// Loops are merged where the strides allow, for a long last one. At least one remains.
sp_span sp_list_axes(sp_planner *p, const sp_walk *w, sp_axes loops) {
  SP_ARRAY(sp_plan_axis) axes = {0};
  sp_dim extent = sp_int_dim(p->g, 1);
  int last = -1;
  for (int loop = 0; loop < w->domain->rank; loop++) {
    if (!(loops & sp_long_loops(w->domain) & SP_AXIS(loop))) continue;
    if (last >= 0 && !continues(w, last, loop)) {
      SP_PUSH(p->arena, &axes, sp_axis_for(p, w, last, extent));
      extent = sp_int_dim(p->g, 1);
    }
    extent = sp_dim_mul(extent, w->domain->extents[last = loop]);
  }
  SP_PUSH(p->arena, &axes, sp_axis_for(p, w, last, extent));
  return SP_ADD_RECORDS(p, axes);
}

int sp_point_at(sp_planner *p, sp_memory memory) {
  return sp_pointer_to(p, memory.region->buffer, memory.address->offset);
}

sp_memory sp_operand_memory(const sp_planner *p, const sp_def *def, int operand) {
  return sp_memory_of(p->fusion, def->operands.items[operand]);
}
