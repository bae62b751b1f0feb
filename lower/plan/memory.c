// Pointers, and the layout of a space. Sizes are not known yet, so allocations that are never live
// at once share a *cell*, which at run time is as large as the largest of them.
#include "lower/graph/control.h"
#include "lower/plan/planner.h"

int sp_add_pointer(sp_planner *p, sp_plan_pointer pointer) {
  SP_PUSH(p->arena, &p->pointers, pointer);
  return p->pointers.count - 1;
}

static sp_allocation *allocate(sp_planner *p, sp_space *space, int bytes) {
  const sp_allocation allocation = {bytes, space->base, space->launches, space->launches,
                                    .offset = -1};
  SP_PUSH(p->arena, &space->allocations, SP_COPY(p->arena, &allocation, 1));
  return space->allocations.items[space->allocations.count - 1];
}

static int point_into(sp_planner *p, sp_space *space, sp_allocation *allocation,
                      sp_plan_pointer pointer) {
  pointer.base = allocation->base;
  if (allocation->offset >= 0) {
    pointer.offset = sp_slot_op(p, PLAN_ADD, allocation->offset, pointer.offset);
  } else {
    allocation->last_launch = (int)sp_greatest(allocation->last_launch, space->launches);
    SP_PUSH(p->arena, &space->pending, (sp_pending_pointer){allocation, p->pointers.count});
  }
  return sp_add_pointer(p, pointer);
}

static sp_span tile_strides(sp_planner *p, const sp_buffer *buffer) {
  const sp_chain *chain = buffer->def->chain;
  const sp_affine *address = sp_row_major(p->g, buffer->shape);
  int strides[SP_MAX_LOOPS];
  for (int axis = 0; axis < chain->count; axis++) {
    sp_dim stride = NULL;
    for (int own = 0; own < buffer->shape->rank; own++) {
      if (buffer->shape->extents[own] == chain->tiles[axis]) stride = address->steps[own];
    }
    strides[axis] =
        sp_slot_times(p, sp_slot_for_dim(p, stride), (int64_t)sp_dtypes[buffer->def->dtype].size);
  }
  return sp_add_records(p, strides, chain->count, sizeof *strides);
}

static int point_into_temporary(sp_planner *p, const sp_buffer *buffer, sp_plan_pointer pointer) {
  const size_t size = sp_dtypes[buffer->def->dtype].size;
  sp_space *space = buffer->place == SP_IN_TILE ? &p->tile : &p->workspace;
  sp_allocation *allocation = sp_map_get_for(&p->allocations, buffer);
  if (!allocation) {
    const int elements = sp_slot_product(p, buffer->shape->extents, (int)buffer->shape->rank);
    sp_plan_size_limit(p, buffer->shape, size);
    allocation = allocate(p, space, sp_slot_times(p, elements, (int64_t)size));
    // A stage is laid out before the next is looked at, so what a later one reads must stay.
    if (buffer->last_stage > p->stage) allocation->last_launch = INT32_MAX;
    sp_map_set_for(p->arena, &p->allocations, buffer, allocation);
  }
  if (buffer->place == SP_IN_TILE) pointer.tile_strides = tile_strides(p, buffer);
  return point_into(p, space, allocation, pointer);
}

int sp_pointer_to(sp_planner *p, const sp_buffer *buffer, sp_dim offset) {
  const sp_dtype_info *type = &sp_dtypes[buffer->def->dtype];
  sp_plan_pointer pointer = {.offset =
                                 sp_slot_times(p, sp_slot_for_dim(p, offset), type->bits / 8)};
  if (type->bits < 8)
    pointer.offset = sp_slot_for_dim(p, offset ? sp_dim_div(offset, 8 / type->bits) : NULL);
  switch (buffer->place) {
    case SP_IN_INPUT: pointer.base = p->input_addresses.items[buffer->index]; break;
    case SP_IN_RESULT: pointer.base = p->results.items[buffer->index].address; break;
    case SP_IN_CONSTANT: pointer.base = sp_constant_slot(p, (sp_plan_constant){buffer->def}); break;
    case SP_IN_CONTROL: pointer.base = buffer->def->control->addresses[buffer->index]; break;
    case SP_IN_WINDOW: pointer.base = BASE_WINDOWS - buffer->index; break;
    case SP_IN_WORKSPACE:
    case SP_IN_TILE: return point_into_temporary(p, buffer, pointer);
  }
  return sp_add_pointer(p, pointer);
}

int sp_pointer_to_new(sp_planner *p, int bytes) {
  return point_into(p, &p->workspace, allocate(p, &p->workspace, bytes),
                    (sp_plan_pointer){.offset = sp_slot_of(p, 0)});
}

int sp_pointer_to_lasting(sp_planner *p, int bytes) {
  sp_allocation *allocation = allocate(p, &p->tile, bytes);
  allocation->lasts = true;
  allocation->last_launch = INT32_MAX;
  return point_into(p, &p->tile, allocation, (sp_plan_pointer){.offset = sp_slot_of(p, 0)});
}

void sp_offer_place(sp_planner *p, const sp_buffer *written, const sp_buffer *read) {
  const sp_space *space = written->place == SP_IN_TILE ? &p->tile : &p->workspace;
  sp_allocation *new = sp_map_get_for(&p->allocations, written),
                *old = sp_map_get_for(&p->allocations, read);
  if (new &&old &&new->base == space->base && old->base == space->base && old->offset < 0 &&
      new->offset < 0 && new->first_launch == space->launches)
    new->replaces = old;
}

int sp_pointer_to_scratch(sp_planner *p, int *used, int bytes) {
  const int offset = *used;
  *used = sp_slot_op(p, PLAN_ADD, offset, sp_slot_round_up(p, bytes, PLAN_ALIGNMENT));
  return sp_add_pointer(p, (sp_plan_pointer){BASE_SCRATCH, offset});
}

// ---- Layout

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

static int take_cell(layout *l, const sp_allocation *allocation) {
  const int bytes = allocation->bytes;
  int best = -1;
  int64_t least_misfit = INT64_MAX;
  for (int i = l->free.count - 1; i >= 0 && i >= l->free.count - CELLS_TO_CONSIDER; i--) {
    int64_t fit = misfit(l->p, l->sizes.items[l->free.items[i]], bytes);
    if (fit >= least_misfit) continue;
    best = i;
    least_misfit = fit;
  }
  if (best < 0 || allocation->lasts) {
    SP_PUSH(l->p->arena, &l->sizes, bytes);
    return l->sizes.count - 1;
  }
  int cell = l->free.items[best];
  for (l->free.count--; best < l->free.count; best++) l->free.items[best] = l->free.items[best + 1];
  l->sizes.items[cell] = sp_slot_op(l->p, PLAN_MAX, l->sizes.items[cell], bytes);
  return cell;
}

// Leaves each allocation's cell in its `offset`.
static void assign_cells(layout *l, const sp_space *space) {
  sp_planner *p = l->p;
  sp_allocation **ending = SP_NEW(p->arena, sp_allocation *, space->launches);
  for (int i = 0, launch = 0; i < space->allocations.count; i++) {
    sp_allocation *allocation = space->allocations.items[i];
    for (; launch < allocation->first_launch; launch++) {
      for (const sp_allocation *ended = ending[launch]; ended; ended = ended->next_to_end)
        if (!ended->is_replaced) SP_PUSH(p->arena, &l->free, ended->offset);
    }
    sp_allocation *old = allocation->replaces;
    if (old && old->last_launch == launch && !old->is_replaced) {
      old->is_replaced = true;
      allocation->offset = old->offset;
    } else {
      allocation->offset = take_cell(l, allocation);
    }
    if (allocation->last_launch >= space->launches) continue;
    allocation->next_to_end = ending[allocation->last_launch];
    ending[allocation->last_launch] = allocation;
  }
}

int sp_lay_out(sp_planner *p, sp_space *space, int start) {
  layout l = {p};
  assign_cells(&l, space);
  int end = start, *offsets = SP_NEW(p->arena, int, l.sizes.count);
  for (int cell = 0; cell < l.sizes.count; cell++) {
    const int padded = sp_slot_op(p, PLAN_ADD, l.sizes.items[cell], sp_slot_of(p, PADDING));
    offsets[cell] = end;
    end = sp_slot_op(p, PLAN_ADD, end, sp_slot_round_up(p, padded, PLAN_ALIGNMENT));
  }
  for (int i = 0; i < space->allocations.count; i++)
    space->allocations.items[i]->offset = offsets[space->allocations.items[i]->offset];
  for (int i = 0; i < space->pending.count; i++) {
    sp_plan_pointer *pointer = &p->pointers.items[space->pending.items[i].pointer];
    pointer->offset =
        sp_slot_op(p, PLAN_ADD, space->pending.items[i].allocation->offset, pointer->offset);
  }
  return end;
}
