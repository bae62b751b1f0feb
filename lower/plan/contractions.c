// The launch of a contraction.
#include "lower/plan/walks.h"

// Packed B has one matrix after another, for the batch loops that it steps along.
static const sp_affine *packed_address(const sp_planner *p, const sp_def *def,
                                       const sp_packing *packing) {
  const sp_view b = def->operands.items[OF_B];
  sp_affine address = {0};
  int64_t stride = packing->matrix_bytes / (int64_t)sp_dtypes[def->dtype].size;
  for (int loop = def->batch_loops - 1; loop >= 0; loop--) {
    if (!b.index[0]->steps[loop]) continue;
    address.steps[loop] = sp_int_dim(p->g, stride);
    stride *= b.domain->extents[loop]->constant;
  }
  return sp_make_affine(p->g, &address);
}

static int block_pointer(const sp_bound_kernel *epilogue) {
  for (int i = 0; i < epilogue->pointers.count; i++) {
    if (epilogue->pointers.items[i]->kind == SP_AT_BLOCK) return i;
  }
  return epilogue->pointers.count;  // It reads no sum, so any pointer that it lacks will do.
}

static sp_tile_kind tile_kind_of(const sp_planner *p, const sp_def *def) {
  if (def->method == SP_BY_BYTES) return p->has_vnni ? TILE_VNNI : TILE_QUADS;
  return def->dtype == SP_F32 ? TILE_F32 : def->dtype == SP_F64 ? TILE_F64 : TILE_I32;
}

// The last loop then runs over quads. A's strides stay in bytes, and B's are in quads.
static void take_quads(const sp_graph *g, sp_walk *w, bool is_packed) {
  const int last = (int)w->domain->rank - 1;
  sp_affine a = *w->addresses[OF_A], b = *w->addresses[OF_B];
  a.steps[last] = sp_int_dim(g, 4);
  for (int loop = 0; !is_packed && loop < last; loop++) {
    if (b.steps[loop]) b.steps[loop] = sp_dim_div(b.steps[loop], 4);
  }
  w->addresses[OF_A] = sp_make_affine(g, &a);
  w->addresses[OF_B] = sp_make_affine(g, &b);
  w->domain = sp_with_extent(g, w->domain, last, sp_dim_div(w->domain->extents[last], 4));
}

// The transformed inputs of a block of patches follow the rest of the scratch.
static int winograd_scratch_bytes(sp_planner *p, const sp_def *def) {
  const int channels =
      sp_slot_for_dim(p, def->operands.items->domain->extents[sp_channel_loop(def)]);
  const int used = sp_slot_round_up(
      p, sp_slot_op(p, PLAN_MIN, channels, sp_slot_of(p, WINOGRAD_MOST_CHANNELS)), MOST_LANES);
  const int term = sp_slot_op(p, PLAN_ADD, sp_slot_times(p, used, 4 * (int64_t)MOST_PATCHES),
                              sp_slot_of(p, PANEL_BYTES));
  return sp_slot_op(p, PLAN_ADD, sp_slot_times(p, term, WINOGRAD_TERMS),
                    sp_slot_of(p, CONTRACTION_SCRATCH));
}

static int plan_winograd(sp_planner *p, const sp_def *def, const sp_walk *w,
                         const sp_contraction_launch *direct) {
  const int y = def->row_loops - 2, channels = sp_channel_loop(def);
  const sp_dim *extents = w->domain->extents;
  sp_winograd_launch record = {.direct = *direct,
                               .images = sp_list_axes(p, w, SP_AXES(0, y)),
                               .channels = sp_axis_for(p, w, channels, extents[channels]),
                               .filters = sp_axis_for(p, w, y + 2, extents[y + 2]),
                               .transformed = direct->pointers[OF_B]};
  for (int axis = 0; axis < 2; axis++) {
    record.pixels[axis] = sp_axis_for(p, w, y + axis, extents[y + axis]);
    record.tap_strides[axis] = sp_slot_for_dim(p, w->addresses[OF_B]->steps[def->taps[axis].loop]);
    record.directions[axis] = def->taps[axis].direction;
  }
  if (direct->form != B_TRANSFORMED) {
    const int panels = sp_slot_ceiling(p, record.filters.loop.extent, sp_slot_of(p, PANEL_WORDS));
    const int rows = sp_slot_op(p, PLAN_ADD, record.channels.loop.extent, sp_slot_of(p, 1));
    const int lines = sp_slot_op(p, PLAN_MIN, sp_slot_op(p, PLAN_MUL, panels, rows),
                                 sp_slot_of(p, WINOGRAD_MOST_WEIGHTS / 8));
    record.transformed =
        sp_pointer_to_new(p, sp_slot_times(p, lines, (int64_t)WINOGRAD_TERMS * PANEL_BYTES));
  }
  return SP_ADD_RECORD(p, record);
}

// ---- A B that is packed whole

enum {
  MANY_ROWS = 192,  // With fewer, one block of rows is all that reads a block of B.
  MOST_WHOLE_BYTES = 9 << 19,
};

static bool is_tiled(const sp_planner *p, const sp_chain *chain, sp_span axes) {
  const int axis = ((const sp_plan_axis *)(p->words.items + axes.first))->loop.cut_axis;
  return axes.count > 1 || (axis != NOT_PRESENT && axis < chain->count);
}

// Whether the chain's next tile, which differs in the last axis of the rows, has the same B.
static bool serves_next_tile(const sp_planner *p, const sp_def *def,
                             const sp_contraction_launch *record) {
  const sp_chain *chain = def->chain;
  const sp_view b = def->operands.items[OF_B];
  for (int loop = 0; loop < b.domain->rank; loop++) {
    if (b.domain->extents[loop] == chain->symbols[chain->count - 1] &&
        sp_loops_used(b) & SP_AXIS(loop))
      return false;
  }
  return b.def->chain != chain && !is_tiled(p, chain, record->columns) &&
         !is_tiled(p, chain, record->depth);
}

static int count_loops(sp_planner *p, const sp_def *def, int first, int end) {
  return sp_slot_product(p, def->operands.items->domain->extents + first, end - first);
}

static sp_whole_b plan_whole_b(sp_planner *p, const sp_group *group,
                               const sp_contraction_launch *record) {
  const sp_def *def = group->jobs.items[0]->def;
  const sp_chain *chain = def->chain;
  const int columns = def->batch_loops + def->row_loops, depth = columns + def->column_loops;
  sp_whole_b whole = {.is_used = sp_slot_of(p, 0)};
  if (record->form != B_AS_IT_LIES || group->cascade ||
      (chain ? !serves_next_tile(p, def, record) : def->batch_loops))
    return whole;
  const int row =
      sp_slot_times(p, count_loops(p, def, columns, depth), (int64_t)sp_dtypes[def->dtype].size);
  const int terms = count_loops(p, def, depth, (int)def->operands.items->domain->rank);
  int bytes = sp_slot_op(p, PLAN_MUL, sp_slot_round_up(p, row, PANEL_BYTES),
                         sp_slot_op(p, PLAN_ADD, terms, sp_slot_of(p, 1)));
  if (chain) {
    whole.is_used = sp_slot_op(p, PLAN_LESS, sp_slot_for_dim(p, chain->tiles[chain->count - 1]),
                               sp_slot_for_dim(p, chain->extents[chain->count - 1]));
    whole.source = sp_add_pointer(
        p, (sp_plan_pointer){BASE_TILE, sp_slot_of(p, p->tile.launches * (int64_t)sizeof(char *))});
  } else {
    whole.is_used = sp_slot_op(
        p, PLAN_MUL,
        sp_slot_op(p, PLAN_LESS, sp_slot_of(p, MANY_ROWS), count_loops(p, def, 0, columns)),
        sp_slot_op(p, PLAN_LESS, bytes, sp_slot_of(p, MOST_WHOLE_BYTES)));
  }
  bytes = sp_slot_op(p, PLAN_MUL, bytes, whole.is_used);
  whole.panels = chain ? sp_pointer_to_lasting(p, bytes) : sp_pointer_to_new(p, bytes);
  return whole;
}

sp_launch sp_plan_contraction(sp_planner *p, const sp_group *group, int *scratch) {
  const sp_job *job = group->jobs.items[0];
  const sp_def *def = job->def;
  const sp_memory a = sp_operand_memory(p, def, OF_A), b = sp_operand_memory(p, def, OF_B);
  const sp_packing *packing = sp_packing_of(p, def);
  sp_walk w = {def->operands.items[0].domain,
               def->chain,
               {a.address, packing ? packed_address(p, def, packing) : b.address,
                group->kernel ? NULL : job->to.address},
               group->cut_loops};
  const int rows = def->batch_loops, columns = rows + def->row_loops,
            depth = columns + def->column_loops;
  const bool is_winograd = def->method == SP_BY_WINOGRAD;
  for (int x = 0; x < 2; x++)
    sp_plan_size_limit(p, sp_only_loops(p->g, w.domain, sp_loops_used(def->operands.items[x])), 1);
  if (def->method == SP_BY_BYTES) take_quads(p->g, &w, packing);
  sp_contraction_launch record = {.kind = tile_kind_of(p, def),
                                  .batch = sp_list_axes(p, &w, SP_AXES(0, rows)),
                                  .rows = sp_list_axes(p, &w, SP_AXES(rows, columns)),
                                  .columns = sp_list_axes(p, &w, SP_AXES(columns, depth)),
                                  .depth = sp_list_axes(p, &w, def->reduced),
                                  .form = packing ? (i32)packing->form : B_AS_IT_LIES,
                                  .epilogue = NOT_PRESENT};
  p->tile_kinds |= 1 << record.kind | (record.form == B_NARROW) << TILE_KINDS;
  record.whole_b = plan_whole_b(p, group, &record);
  if (group->kernel) {
    record.epilogue = sp_plan_kernel_launch(p, group->kernel, scratch);
    record.block_pointer = block_pointer(group->kernel);
  }
  record.scratch = sp_pointer_to_scratch(
      p, scratch,
      is_winograd ? winograd_scratch_bytes(p, def) : sp_slot_of(p, CONTRACTION_SCRATCH));
  record.pointers[OF_A] = sp_point_at(p, a);
  if (packing) {
    const int base =
        sp_constant_slot(p, (sp_plan_constant){def->operands.items[OF_B].def, packing});
    record.pointers[OF_B] = sp_add_pointer(p, (sp_plan_pointer){base, sp_slot_of(p, 0)});
    record.narrow = packing->narrow;
  } else {
    record.pointers[OF_B] = sp_point_at(p, b);
  }
  record.pointers[OF_C] = group->kernel ? record.scratch : sp_point_at(p, job->to);
  if (is_winograd) return (sp_launch){ROUTINE_WINOGRAD, plan_winograd(p, def, &w, &record)};
  return (sp_launch){ROUTINE_CONTRACTION, SP_ADD_RECORD(p, record)};
}
