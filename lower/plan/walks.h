// The loops and pointers of a prebuilt routine.
#pragma once

#include "lower/plan/planner.h"

// The addresses of a routine's three pointers, over one domain. One that it lacks is NULL.
typedef struct {
  const sp_domain *domain;
  const sp_chain *chain;
  const sp_affine *addresses[3];
  int cut_loops;  // As in sp_group.
} sp_walk;

// A `loop` of -1 has no strides.
sp_plan_axis sp_axis_for(sp_planner *p, const sp_walk *w, int loop, sp_dim extent);
sp_span sp_list_axes(sp_planner *p, const sp_walk *w, sp_axes loops);
int sp_point_at(sp_planner *p, sp_memory memory);
sp_memory sp_operand_memory(const sp_planner *p, const sp_def *def, int operand);
