// The order among groups, which is a graph of who needs whom.
#pragma once

#include "lower/fuse/fuse.h"

typedef struct {
  sp_arena *arena;
  int visit;  // The latest mark that a search gave to groups.
  // A chain's groups all need its opening, which needs whatever they need from outside. Everything
  // outside needs only its closing. Neither has a job.
  sp_table openings, closings;
} sp_ordering;

bool sp_is_among(const sp_groups *groups, const sp_group *group);
void sp_link_groups(sp_ordering *o, sp_group *later, sp_group *earlier);
// Whether any of `wanted` must wait for the group. After `budget` groups it says yes.
bool sp_blocks(sp_ordering *o, const sp_group *group, sp_groups wanted, int budget);
// Those that have jobs, each after all that it needs.
sp_groups sp_sort_groups(sp_ordering *o, sp_groups all);

// in_place.c: lets each donated result be written straight into its input, where that is safe.
void sp_update_in_place(sp_fusion *fusion, sp_ordering *o);
