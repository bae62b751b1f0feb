// The launch of a chain, and the size of its tiles.
#include "lower/plan/planner.h"

enum {
  TILE_ELEMENTS = 1 << 15,
  LEAST_TILE_ROWS = 72,  // With fewer, each tile's reading of the other operands would dominate.
  MOST_TILE_ROWS = 384,
  LEAST_SKIPPING_ROWS = 32,
};

// The innermost axes fill the tile first. A row of keys gets a line more than it needs, so that
// rows do not share cache sets.
void sp_open_chain(sp_planner *p, const sp_chain *chain) {
  const int keys = sp_slot_for_dim(p, chain->extents[chain->count]);
  const int row = sp_slot_op(p, PLAN_ADD, sp_slot_round_up(p, keys, 2 * (int64_t)MOST_LANES),
                             sp_slot_of(p, MOST_LANES));
  int rows = sp_slot_at_least(p, sp_slot_op(p, PLAN_FLOOR_DIV, sp_slot_of(p, TILE_ELEMENTS), row),
                              LEAST_TILE_ROWS);
  // Where the visible keys differ from row to row, low tiles skip more of the others.
  const bool skips_by_row = chain->visible_from.def &&
                            sp_loops_used(chain->visible_from) >> greatest(chain->count - 2, 0);
  if (skips_by_row) {
    rows = sp_slot_at_least(p, sp_slot_ceiling(p, keys, sp_slot_of(p, 4)), LEAST_SKIPPING_ROWS);
    rows = sp_slot_op(p, PLAN_MIN, rows, sp_slot_of(p, LEAST_TILE_ROWS));
  }
  rows = sp_slot_op(p, PLAN_MIN, rows, sp_slot_of(p, MOST_TILE_ROWS));
  sp_set_symbol_slot(p, chain->symbols[chain->count], keys);
  sp_set_symbol_slot(p, chain->tiles[chain->count], row);
  for (int axis = chain->count - 1; axis >= 0; axis--) {
    const int extent = sp_slot_for_dim(p, chain->extents[axis]),
              whole = sp_slot_at_least(p, extent, 1);
    const int tile = sp_slot_ceiling(p, whole, sp_slot_ceiling(p, whole, rows));
    sp_set_symbol_slot(p, chain->symbols[axis], extent);
    sp_set_symbol_slot(p, chain->tiles[axis], tile);
    rows = sp_slot_at_least(p, sp_slot_op(p, PLAN_FLOOR_DIV, rows, whole), 1);
  }
  p->tile = (sp_space){.base = BASE_TILE};
}

static int chain_cost(sp_planner *p, int first_member) {
  int cost = sp_slot_of(p, 1);
  for (int i = first_member; i < p->launches.count; i++) {
    const sp_group *group = p->launched.items[i];
    const sp_def *def = group->jobs.items[0]->def;
    int own = sp_slot_of(p, group->kernel ? group->kernel->kernel.code.count : 1);
    for (int loop = 0; !group->kernel && loop < def->operands.items[0].domain->rank; loop++) {
      sp_dim extent = def->operands.items[0].domain->extents[loop];
      if (sp_chain_axis_of(group->chain, extent) < 0)
        own = sp_slot_op(p, PLAN_MUL, own, sp_slot_for_dim(p, extent));
    }
    cost = sp_slot_op(p, PLAN_ADD, cost, own);
  }
  return cost;
}

int sp_plan_chain(sp_planner *p, const sp_chain *chain, int first_member, int *scratch) {
  sp_chain_axis axes[SP_MAX_LOOPS];
  sp_ints members = {0};
  sp_chain_launch record = {.keys = sp_slot_for_dim(p, chain->extents[chain->count]),
                            .cost = chain_cost(p, first_member),
                            .visible_from = NOT_PRESENT,
                            .visible_to = NOT_PRESENT};
  const sp_affine *visible = sp_along(p->g, 0, NULL, NULL);
  if (chain->visible_from.def) {
    const sp_memory from = sp_memory_of(p->fusion, chain->visible_from),
                    to = sp_memory_of(p->fusion, chain->visible_to);
    record.visible_from = sp_pointer_to(p, from.region->buffer, NULL);
    record.visible_to = sp_pointer_to(p, to.region->buffer, NULL);
    visible = from.address;
  }
  for (int axis = 0; axis < chain->count; axis++) {
    axes[axis] = (sp_chain_axis){.extent = sp_slot_for_dim(p, chain->extents[axis]),
                                 .tile = sp_slot_for_dim(p, chain->tiles[axis]),
                                 .is_summed = (chain->summed & SP_AXIS(axis)) != 0,
                                 .visible_stride = sp_slot_for_dim(p, visible->steps[axis])};
  }
  for (int i = first_member; i < p->launches.count; i++) SP_PUSH(p->arena, &members, i);
  record.axes = sp_add_records(p, axes, chain->count, sizeof *axes);
  record.members = SP_ADD_RECORDS(p, members);
  const int sources =
      sp_slot_of(p, round_up(members.count * (int64_t)sizeof(char *), PLAN_ALIGNMENT));
  record.tile_memory = sp_pointer_to_scratch(p, scratch, sp_lay_out(p, &p->tile, sources));
  return SP_ADD_RECORD(p, record);
}
