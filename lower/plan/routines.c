// The launches of prebuilt routines.
#include "lower/plan/walks.h"

// ---- Lines

// A pointer that the routine lacks repeats the first.
static sp_lines plan_lines(sp_planner *p, sp_dtype dtype, const sp_domain *domain, int along,
                           const sp_memory memories[3]) {
  const sp_walk w = {domain, NULL, {memories[0].address, memories[1].address, memories[2].address}};
  sp_plan_size_limit(p, domain, 1);
  sp_lines lines = {
      .type = sp_plan_type_of(dtype),
      .along = sp_axis_for(p, &w, along, along < 0 ? sp_int_dim(p->g, 1) : domain->extents[along]),
      .across = sp_list_axes(p, &w, along < 0 ? ~0U : ~SP_AXIS(along))};
  for (int x = 0; x < 3; x++)
    lines.pointers[x] = memories[x].region ? sp_point_at(p, memories[x]) : lines.pointers[0];
  return lines;
}

static sp_launch plan_scan(sp_planner *p, const sp_job *job) {
  const sp_def *def = job->def;
  const sp_memory memories[] = {sp_operand_memory(p, def, 0),
                                sp_operand_memory(p, def, def->operands.count - 1), job->to};
  const sp_scan_launch record = {plan_lines(p, def->dtype, def->shape, def->axis, memories),
                                 .is_maximum = def->op == SP_OP_CUMMAX,
                                 .is_reversed = def->is_reversed};
  return (sp_launch){ROUTINE_SCAN, SP_ADD_RECORD(p, record)};
}

static sp_launch plan_sort(sp_planner *p, const sp_job *job, int *scratch) {
  const sp_def *def = job->def;
  const sp_view keys = def->operands.items[0];
  const sp_memory memories[3] = {sp_operand_memory(p, def, 0), job->to};
  sp_sort_launch record = {plan_lines(p, keys.def->dtype, keys.domain, def->axis, memories),
                           .is_descending = def->is_reversed,
                           .from = sp_slot_for_dim(p, def->start)};
  record.to =
      sp_slot_op(p, PLAN_ADD, record.from, sp_slot_for_dim(p, def->shape->extents[def->axis]));
  const int bytes = sp_slot_times(p, record.lines.along.loop.extent, SORT_SCRATCH_PER_KEY);
  sp_pointer_to_scratch(p, scratch, sp_slot_op(p, PLAN_ADD, bytes, sp_slot_of(p, SORT_SCRATCH)));
  return (sp_launch){ROUTINE_SORT, SP_ADD_RECORD(p, record)};
}

static sp_scatter_mode scatter_mode(const sp_def *def) {
  switch (def->op) {
    case SP_OP_ADD: return KEEPS_SUM;
    case SP_OP_MAXIMUM: return KEEPS_LARGEST;
    case SP_OP_MINIMUM: return KEEPS_SMALLEST;
    default: return KEEPS_LAST;
  }
}

static sp_launch plan_scatter(sp_planner *p, const sp_job *job) {
  const sp_def *def = job->def;
  const sp_view indices = def->operands.items[1];
  const sp_memory memories[] = {sp_operand_memory(p, def, 1), sp_operand_memory(p, def, 2),
                                job->to};
  const sp_scatter_launch record = {
      plan_lines(p, def->dtype, indices.domain, def->axis, memories),
      .index_type = sp_plan_type_of(indices.def->dtype),
      .target_length = sp_slot_for_dim(p, def->shape->extents[def->axis]),
      .mode = scatter_mode(def)};
  return (sp_launch){ROUTINE_SCATTER, SP_ADD_RECORD(p, record)};
}

// The indices are read in order, so that the first bad one is the one reported.
static sp_launch plan_index_reading(sp_planner *p, const sp_def *def) {
  const sp_view x = def->operands.items[0];
  const sp_memory memories[3] = {sp_operand_memory(p, def, 0)};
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
  sp_nonzero_launch record = {.bools = sp_point_at(p, sp_operand_memory(p, def, 0)),
                              .result = NOT_PRESENT,
                              .dims = dims_of(p, def->source->operands.items[0])};
  if (def->kind == SP_DEF_NONZERO) {
    record.result = sp_point_at(p, job->to);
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
            (sp_dense_tensor){sp_point_at(p, sp_operand_memory(p, def, i)),
                              dims_of(p, node->operands.items[i])});
  for (int i = 0; i < def->outputs.count; i++) {
    const sp_memory memory = sp_storage_of(p->fusion, def->outputs.items[i])->memory;
    SP_PUSH(p->arena, &tensors,
            (sp_dense_tensor){sp_point_at(p, memory), dims_of(p, node->results.items[i])});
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
    case SP_DEF_CALL:
      return job->def->control ? sp_plan_control(p, job->def, scratch) : plan_opaque(p, job->def);
    default:
      sp_fail(p->arena->context, SP_ERROR_UNSUPPORTED,
              "%s has no routine; this is a fault in symprim", sp_operation_name(job->def));
  }
}
