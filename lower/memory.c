// Laying out a stage's workspace. Sizes are not known yet, so allocations that are never live at
// once share a *cell*, which at run time is as large as the largest of them.
#include "lower/lower.h"

// Cells are padded so that equal-sized ones do not fall on the same cache sets.
enum { CELLS_TO_CONSIDER = 48, PADDING = 3 * PLAN_ALIGNMENT };

typedef struct {
  sp_planner *p;
  sp_ints sizes, free;  // A slot for each cell, and the cells that are free, newest last.
} layout;

// Lower is better: the same size, then the tightest larger one, then one a little smaller.
static int64_t misfit(const sp_planner *p, int cell_size, int wanted) {
  if (cell_size == wanted) return 0;
  int64_t have = sp_greatest(p->estimates.items[cell_size], 0),
          need = sp_greatest(p->estimates.items[wanted], 0);
  if (have >= need) return have / 4 > need ? INT64_MAX : 1 + have - need;
  return have < need / 2 ? INT64_MAX : INT64_MAX / 2;
}

static int take_cell(layout *l, int bytes) {
  int best = -1;
  int64_t least_misfit = INT64_MAX;
  for (int i = l->free.count - 1; i >= 0 && i >= l->free.count - CELLS_TO_CONSIDER; i--) {
    int64_t fit = misfit(l->p, l->sizes.items[l->free.items[i]], bytes);
    if (fit >= least_misfit) continue;
    best = i;
    least_misfit = fit;
  }
  if (best < 0) {
    SP_PUSH(l->p->arena, &l->sizes, bytes);
    return l->sizes.count - 1;
  }
  int cell = l->free.items[best];
  for (l->free.count--; best < l->free.count; best++) l->free.items[best] = l->free.items[best + 1];
  l->sizes.items[cell] = sp_slot_op(l->p, PLAN_MAX, l->sizes.items[cell], bytes);
  return cell;
}

// Leaves each allocation's cell in its `offset`.
static void assign_cells(layout *l, int first_step) {
  sp_planner *p = l->p;
  sp_allocation **ending = SP_NEW(p->arena, sp_allocation *, p->steps.count - first_step);
  for (int i = 0, step = first_step; i < p->allocations.count; i++) {
    sp_allocation *allocation = p->allocations.items[i];
    for (; step < allocation->first_step; step++) {
      for (const sp_allocation *ended = ending[step - first_step]; ended;
           ended = ended->next_to_end)
        SP_PUSH(p->arena, &l->free, ended->offset);
    }
    allocation->offset = take_cell(l, allocation->bytes);
    if (allocation->last_step >= p->steps.count) continue;
    allocation->next_to_end = ending[allocation->last_step - first_step];
    ending[allocation->last_step - first_step] = allocation;
  }
}

static int aligned(sp_planner *p, int bytes) {
  int unit = sp_slot_of(p, PLAN_ALIGNMENT);
  return sp_slot_op(p, PLAN_MUL, sp_slot_ceiling(p, bytes, unit), unit);
}

int sp_lay_out_stage(sp_planner *p, int first_step) {
  layout l = {p};
  assign_cells(&l, first_step);
  int scratch = sp_slot_of(p, 0);
  for (int i = first_step; i < p->steps.count; i++) {
    sp_plan_step *step = &p->steps.items[i];
    step->scratch_size = aligned(p, step->scratch_size);
    scratch = sp_slot_op(p, PLAN_MAX, scratch, step->scratch_size);
  }
  int total = sp_slot_op(p, PLAN_MUL, scratch, PLAN_WORKERS_SLOT),
      *offsets = SP_NEW(p->arena, int, l.sizes.count);
  for (int cell = 0; cell < l.sizes.count; cell++) {
    int size = aligned(p, l.sizes.items[cell]),
        padding = sp_slot_op(p, PLAN_MIN, size, sp_slot_of(p, PADDING));
    offsets[cell] = total;
    total = sp_slot_op(p, PLAN_ADD, total, sp_slot_op(p, PLAN_ADD, size, padding));
  }
  for (int i = 0; i < p->allocations.count; i++)
    p->allocations.items[i]->offset = offsets[p->allocations.items[i]->offset];
  for (int i = 0; i < p->pending.count; i++) {
    sp_plan_pointer *pointer = &p->pointers.items[p->pending.items[i].pointer];
    pointer->offset =
        sp_slot_op(p, PLAN_ADD, p->pending.items[i].allocation->offset, pointer->offset);
  }
  p->allocations.count = p->pending.count = 0;
  sp_plan_check(p, sp_slot_op(p, PLAN_LESS, total, sp_slot_of(p, INT64_MAX / 2)), NULL,
                "the workspace's size overflows 64 bits", (sp_ints){0});
  return total;
}
