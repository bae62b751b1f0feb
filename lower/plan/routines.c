// The launches of prebuilt routines.
#include "lower/plan/planner.h"

// The addresses of a routine's three pointers, over one domain. One that it lacks is NULL.
typedef struct {
  const sp_domain *domain;
  const sp_chain *chain;
  const sp_affine *addresses[3];
} walk;

static sp_dim stride_of(const walk *w, int x, int loop) {
  return w->addresses[x] ? w->addresses[x]->steps[loop] : NULL;
}

static sp_plan_axis axis_for(sp_planner *p, const walk *w, int loop, sp_dim extent) {
  sp_plan_axis axis = {sp_plan_loop_for(p, w->chain, extent)};
  for (int x = 0; x < 3; x++)
    axis.strides[x] = sp_slot_for_dim(p, loop < 0 ? NULL : stride_of(w, x, loop));
  return axis;
}

static bool continues(const walk *w, int outer, int inner) {
  const sp_dim *extents = w->domain->extents;
  if (sp_chain_axis_of(w->chain, extents[outer]) >= 0 ||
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
static sp_span list_axes(sp_planner *p, const walk *w, sp_axes loops) {
  SP_ARRAY(sp_plan_axis) axes = {0};
  sp_dim extent = sp_int_dim(p->g, 1);
  int last = -1;
  for (int loop = 0; loop < w->domain->rank; loop++) {
    if (!(loops & sp_long_loops(w->domain) & SP_AXIS(loop))) continue;
    if (last >= 0 && !continues(w, last, loop)) {
      SP_PUSH(p->arena, &axes, axis_for(p, w, last, extent));
      extent = sp_int_dim(p->g, 1);
    }
    extent = sp_dim_mul(extent, w->domain->extents[last = loop]);
  }
  SP_PUSH(p->arena, &axes, axis_for(p, w, last, extent));
  return SP_ADD_RECORDS(p, axes);
}

static int point_at(sp_planner *p, sp_memory memory) {
  return sp_pointer_to(p, memory.region->buffer, memory.address->offset);
}

static sp_memory operand_memory(const sp_planner *p, const sp_def *def, int operand) {
  return sp_memory_of(p->fusion, def->operands.items[operand]);
}

// ---- Contractions

// Packed B has one matrix after another, for the batch loops that it steps along.
static const sp_affine *packed_address(const sp_planner *p, const sp_def *def,
                                       const sp_packing *packing) {
  const sp_view b = def->operands.items[OF_B];
  sp_affine address = {0};
  int64_t stride =
      sp_packed_matrix_bytes(packing, def->dtype) / (int64_t)sp_dtypes[def->dtype].size;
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

int sp_plan_contraction(sp_planner *p, const sp_group *group, int *scratch) {
  const sp_job *job = group->jobs.items[0];
  const sp_def *def = job->def;
  const sp_memory a = operand_memory(p, def, OF_A), b = operand_memory(p, def, OF_B);
  const sp_packing *packing = sp_packing_of(p, def);
  const walk w = {def->operands.items[0].domain,
                  def->chain,
                  {a.address, packing ? packed_address(p, def, packing) : b.address,
                   group->kernel ? NULL : job->to.address}};
  const int rows = def->batch_loops, columns = rows + def->row_loops,
            depth = columns + def->column_loops;
  for (int x = 0; x < 2; x++)
    sp_plan_size_limit(p, sp_only_loops(p->g, w.domain, sp_loops_used(def->operands.items[x])), 1);
  sp_contraction_launch record = {.type = sp_plan_type_of(def->dtype),
                                  .batch = list_axes(p, &w, SP_AXES(0, rows)),
                                  .rows = list_axes(p, &w, SP_AXES(rows, columns)),
                                  .columns = list_axes(p, &w, SP_AXES(columns, depth)),
                                  .depth = list_axes(p, &w, def->reduced),
                                  .is_packed = packing != NULL,
                                  .epilogue = NOT_PRESENT};
  if (group->kernel) {
    record.epilogue = sp_plan_kernel_launch(p, group->kernel, scratch);
    record.block_pointer = block_pointer(group->kernel);
  }
  record.scratch = sp_pointer_to_scratch(p, scratch, sp_slot_of(p, CONTRACTION_SCRATCH));
  record.pointers[OF_A] = point_at(p, a);
  if (packing) {
    const int base =
        sp_constant_slot(p, (sp_plan_constant){def->operands.items[OF_B].def, packing});
    record.pointers[OF_B] = sp_add_pointer(p, (sp_plan_pointer){base, sp_slot_of(p, 0)});
  } else {
    record.pointers[OF_B] = point_at(p, b);
  }
  record.pointers[OF_C] = group->kernel ? record.scratch : point_at(p, job->to);
  return SP_ADD_RECORD(p, record);
}

// ---- Lines

// A pointer that the routine lacks repeats the first.
static sp_lines plan_lines(sp_planner *p, sp_dtype dtype, const sp_domain *domain, int along,
                           const sp_memory memories[3]) {
  const walk w = {domain, NULL, {memories[0].address, memories[1].address, memories[2].address}};
  sp_plan_size_limit(p, domain, 1);
  sp_lines lines = {
      .type = sp_plan_type_of(dtype),
      .along = axis_for(p, &w, along, along < 0 ? sp_int_dim(p->g, 1) : domain->extents[along]),
      .across = list_axes(p, &w, along < 0 ? ~0U : ~SP_AXIS(along))};
  for (int x = 0; x < 3; x++)
    lines.pointers[x] = memories[x].region ? point_at(p, memories[x]) : lines.pointers[0];
  return lines;
}

static sp_launch plan_scan(sp_planner *p, const sp_job *job) {
  const sp_def *def = job->def;
  const sp_memory memories[] = {operand_memory(p, def, 0),
                                operand_memory(p, def, def->operands.count - 1), job->to};
  const sp_scan_launch record = {plan_lines(p, def->dtype, def->shape, def->axis, memories),
                                 .is_maximum = def->op == SP_OP_CUMMAX,
                                 .is_reversed = def->is_reversed};
  return (sp_launch){ROUTINE_SCAN, SP_ADD_RECORD(p, record)};
}

static sp_launch plan_sort(sp_planner *p, const sp_job *job, int *scratch) {
  const sp_def *def = job->def;
  const sp_view keys = def->operands.items[0];
  const sp_memory memories[3] = {operand_memory(p, def, 0), job->to};
  sp_sort_launch record = {plan_lines(p, keys.def->dtype, keys.domain, def->axis, memories),
                           .is_descending = def->is_reversed,
                           .from = sp_slot_for_dim(p, def->start)};
  record.to =
      sp_slot_op(p, PLAN_ADD, record.from, sp_slot_for_dim(p, def->shape->extents[def->axis]));
  const int bytes = sp_slot_times(p, record.lines.along.loop.extent, SORT_SCRATCH_PER_KEY);
  sp_pointer_to_scratch(p, scratch, sp_slot_op(p, PLAN_ADD, bytes, sp_slot_of(p, SORT_SCRATCH)));
  return (sp_launch){ROUTINE_SORT, SP_ADD_RECORD(p, record)};
}

static sp_launch plan_scatter(sp_planner *p, const sp_job *job) {
  const sp_def *def = job->def;
  const sp_view indices = def->operands.items[1];
  const sp_memory memories[] = {operand_memory(p, def, 1), operand_memory(p, def, 2), job->to};
  const sp_scatter_launch record = {
      plan_lines(p, def->dtype, indices.domain, def->axis, memories),
      .index_type = sp_plan_type_of(indices.def->dtype),
      .target_length = sp_slot_for_dim(p, def->shape->extents[def->axis]), .adds = def->adds};
  return (sp_launch){ROUTINE_SCATTER, SP_ADD_RECORD(p, record)};
}

// The indices are read in order, so that the first bad one is the one reported.
static sp_launch plan_index_reading(sp_planner *p, const sp_def *def) {
  const sp_view x = def->operands.items[0];
  const sp_memory memories[3] = {operand_memory(p, def, 0)};
  const sp_axes used = sp_loops_used(x);
  sp_index_reading_launch record = {
      plan_lines(p, x.def->dtype, x.domain, used ? 31 - __builtin_clz(used) : -1, memories),
      .is_inside = NOT_PRESENT, .found = sp_new_slot(p)};
  if (def->kind == SP_DEF_READ_SIZE) {
    sp_set_symbol_slot(p, def->size, record.found);
  } else {
    record.start = sp_slot_for_dim(p, def->start);
    record.end = sp_slot_for_dim(p, def->end);
    record.is_inside = sp_new_slot(p);
  }
  return (sp_launch){ROUTINE_INDEX_READING, SP_ADD_RECORD(p, record)};
}

// ---- Contiguous operands

static sp_span dims_of(sp_planner *p, sp_value value) {
  int slots[SP_MAX_RANK];
  for (int axis = 0; axis < value->rank; axis++)
    slots[axis] = sp_slot_for_dim(p, sp_size(value, axis));
  return sp_add_records(p, slots, value->rank, sizeof *slots);
}

static sp_launch plan_nonzero(sp_planner *p, const sp_job *job) {
  const sp_def *def = job->def;
  sp_nonzero_launch record = {.bools = point_at(p, operand_memory(p, def, 0)),
                              .result = NOT_PRESENT,
                              .dims = dims_of(p, def->source->operands.items[0])};
  if (def->kind == SP_DEF_NONZERO) {
    record.result = point_at(p, job->to);
  } else {
    sp_set_symbol_slot(p, def->size, record.count = sp_new_slot(p));
  }
  return (sp_launch){ROUTINE_NONZERO, SP_ADD_RECORD(p, record)};
}

static sp_launch plan_opaque(sp_planner *p, const sp_def *def) {
  const sp_node *node = def->source;
  SP_ARRAY(sp_dense_tensor) tensors = {0};
  for (int i = 0; i < def->operands.count; i++)
    SP_PUSH(p->arena, &tensors,
            (sp_dense_tensor){point_at(p, operand_memory(p, def, i)),
                              dims_of(p, node->operands.items[i])});
  for (int i = 0; i < def->outputs.count; i++) {
    const sp_memory memory = sp_storage_of(p->fusion, def->outputs.items[i])->memory;
    SP_PUSH(p->arena, &tensors,
            (sp_dense_tensor){point_at(p, memory), dims_of(p, node->results.items[i])});
  }
  const sp_opaque_launch record = {p->opaque_calls.count, SP_ADD_RECORDS(p, tensors)};
  SP_PUSH(p->arena, &p->opaque_calls, node);
  return (sp_launch){ROUTINE_OPAQUE, SP_ADD_RECORD(p, record)};
}

sp_launch sp_plan_routine(sp_planner *p, const sp_job *job, int *scratch) {
  switch (job->def->kind) {
    case SP_DEF_SCAN: return plan_scan(p, job);
    case SP_DEF_SORT: return plan_sort(p, job, scratch);
    case SP_DEF_SCATTER: return plan_scatter(p, job);
    case SP_DEF_READ_SIZE:
    case SP_DEF_CHECK_RANGE: return plan_index_reading(p, job->def);
    case SP_DEF_COUNT_NONZERO:
    case SP_DEF_NONZERO: return plan_nonzero(p, job);
    case SP_DEF_CALL: return plan_opaque(p, job->def);
    default:
      sp_fail(p->arena->context, SP_ERROR_UNSUPPORTED,
              "%s has no routine; this is a fault in symprim", sp_operation_name(job->def));
  }
}
