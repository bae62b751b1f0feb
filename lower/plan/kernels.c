// The launch of a generated kernel.
#include "lower/plan/planner.h"

enum {
  WANTED_BLOCKS = 16,
  LEAST_BLOCK_ROWS = 32,  // Each block costs a row of partial results.
  MOST_BLOCK_ROWS = 256,  // Partial sums down a column are in the type itself.
};

sp_plan_type sp_plan_type_of(sp_dtype dtype) {
  switch (sp_dtypes[dtype].size) {
    case 1: return TYPE_ONE_BYTE;
    case 2: return TYPE_TWO_BYTES;
    case 4: return dtype == SP_F32 ? TYPE_F32 : TYPE_I32;
    default: return dtype == SP_F64 ? TYPE_F64 : TYPE_I64;
  }
}

sp_plan_loop sp_plan_loop_for(sp_planner *p, const sp_chain *chain, int cut_axis, sp_dim extent) {
  return (sp_plan_loop){sp_slot_for_dim(p, extent),
                        chain ? sp_chain_axis_of(chain, extent) : cut_axis};
}

static sp_reduction reduction_of(sp_loop_op op, sp_dtype type) {
  return (sp_reduction){op == SP_LOOP_ADD   ? COMBINE_ADD
                        : op == SP_LOOP_MUL ? COMBINE_MUL
                                            : COMBINE_MAX,
                        sp_plan_type_of(type)};
}

static int kernel_number(sp_planner *p, const sp_kernel *kernel) {
  uint64_t digest[2];
  sp_hash_kernel(kernel, digest);
  const int *known = sp_map_get(&p->known_kernels, digest, sizeof digest);
  if (known) return *known;
  sp_map_set(p->arena, &p->known_kernels, digest, sizeof digest,
             SP_COPY(p->arena, &p->kernels.count, 1));
  SP_PUSH(p->arena, &p->kernels, kernel);
  return p->kernels.count - 1;
}

typedef struct {
  sp_planner *p;
  const sp_nest *nest;
  sp_kernel_launch record;
  SP_ARRAY(sp_staged_access) staged;
  SP_ARRAY(sp_column_reduction) columns;
  int *scratch;
} launch_builder;

static int count_of(const launch_builder *b, int first, int end) {
  return sp_slot_product(b->p, b->nest->loops.extents + first, end - first);
}

// How rows are cut into blocks fixes the order of a column's sum, so it follows from sizes alone.
static void cut_rows(launch_builder *b) {
  sp_planner *p = b->p;
  const int rows = count_of(b, b->nest->group_loops, b->nest->outer_loops);
  const int each =
      sp_slot_ceiling(p, count_of(b, 0, b->nest->outer_loops), sp_slot_of(p, WANTED_BLOCKS));
  b->record.block_rows = sp_slot_op(p, PLAN_MIN, sp_slot_at_least(p, each, LEAST_BLOCK_ROWS),
                                    sp_slot_of(p, MOST_BLOCK_ROWS));
  b->record.blocks = sp_slot_at_least(p, sp_slot_ceiling(p, rows, b->record.block_rows), 1);
}

static int add_column_reduction(launch_builder *b, const sp_nest_access *access, int number) {
  sp_planner *p = b->p;
  const sp_nest *nest = b->nest;
  cut_rows(b);
  const int is_cut = sp_slot_op(p, PLAN_LESS, sp_slot_of(p, 1), b->record.blocks);
  int bytes = sp_slot_op(p, PLAN_MUL, count_of(b, 0, nest->group_loops),
                         count_of(b, nest->outer_loops, (int)nest->loops.rank));
  bytes = sp_slot_op(p, PLAN_MUL, sp_slot_times(p, bytes, (int64_t)sp_dtypes[access->dtype].size),
                     sp_slot_op(p, PLAN_MUL, b->record.blocks, is_cut));
  const sp_column_reduction column = {.kernel_pointer = number,
                                      .result = sp_pointer_to(p, access->buffer, access->offset),
                                      .partials = sp_pointer_to_new(p, bytes),
                                      .reduction = reduction_of(access->combiner, access->dtype)};
  SP_PUSH(p->arena, &b->columns, column);
  return column.result;
}

static sp_span slots_of(sp_planner *p, const sp_dim *dims, int count) {
  int *slots = SP_NEW(p->arena, int, count);
  for (int i = 0; i < count; i++) slots[i] = sp_slot_for_dim(p, dims[i]);
  return sp_add_records(p, slots, count, sizeof *slots);
}

static sp_staged_access staged_access(launch_builder *b, const sp_nest_access *access, int number) {
  return (sp_staged_access){number, sp_pointer_to(b->p, access->buffer, access->offset),
                            access->is_written,
                            slots_of(b->p, access->strides, (int)b->nest->loops.rank)};
}

static sp_span list_plain_copy(launch_builder *b) {
  const sp_nest *nest = b->nest;
  if (b->staged.count != 1 || nest->values.count != 1 || nest->sinks.count != 1 ||
      nest->is_epilogue || nest->sinks.items[0]->job->kind != SP_JOB_STORE)
    return (sp_span){0};
  const sp_nest_access *from = nest->values.items[0]->access, *to = nest->sinks.items[0]->access;
  if (!from || !from->buffer || from->dtype != to->dtype) return (sp_span){0};
  const sp_staged_access both[] = {staged_access(b, from, NOT_PRESENT),
                                   staged_access(b, to, NOT_PRESENT)};
  return sp_add_records(b->p, both, SP_COUNT(both), sizeof *both);
}

static int add_kernel_pointer(launch_builder *b, const sp_nest_access *access, int number) {
  sp_planner *p = b->p;
  const int rank = (int)b->nest->loops.rank;
  switch (access->kind) {
    case SP_AT_MEMORY:
      return sp_pointer_to(p, access->buffer, sp_is_packed(access->dtype) ? NULL : access->offset);
    case SP_AT_PARTIALS: return add_column_reduction(b, access, number);
    case SP_AT_STAGED:
      SP_PUSH(p->arena, &b->staged, staged_access(b, access, number));
      return sp_pointer_to_scratch(p, b->scratch,
                                   sp_slot_of(p, (int64_t)STAGED_ROWS * STAGED_STRIDE * 4));
    case SP_AT_ROW_BUFFER:
      return sp_pointer_to_scratch(p, b->scratch,
                                   sp_slot_times(p, count_of(b, b->nest->outer_loops, rank),
                                                 (int64_t)sp_dtypes[access->dtype].size));
    case SP_AT_BLOCK:
    case SP_AT_INDEX: break;
  }
  return sp_pointer_to_scratch(p, b->scratch, sp_slot_of(p, 0));  // The contraction sets it.
}

static sp_span list_totals(sp_planner *p, const sp_bound_kernel *bound) {
  SP_ARRAY(sp_row_total) totals = {0};
  for (int i = 0; i < bound->nest->sinks.count; i++) {
    const sp_sink *sink = bound->nest->sinks.items[i];
    if (sink->job->kind != SP_JOB_ROW) continue;
    const sp_accumulator *total = &bound->kernel.totals.items[sink->total];
    SP_PUSH(p->arena, &totals, (sp_row_total){reduction_of(total->op, total->type), sink->pass});
  }
  return SP_ADD_RECORDS(p, totals);
}

static bool has_a_choice(sp_dim dim) {
  for (int i = 0; i < dim->count; i++) {
    if (has_a_choice(dim->terms[i].monomial)) return true;
  }
  return dim->kind == SP_DIM_SELECT;
}

// A broadcast that the run decides keeps apart loops that are usually contiguous.
static sp_span list_strides_to_merge(const launch_builder *b) {
  const sp_nest *nest = b->nest;
  if (nest->loops.rank < 2 || nest->takes_whole_rows || nest->is_interleaved || nest->is_epilogue ||
      nest->chain || nest->cut_loops || b->staged.count || b->columns.count)
    return (sp_span){0};
  sp_dims strides = {0};
  bool may_merge = false;
  for (int i = 0; i < nest->accesses.count; i++) {
    for (int loop = 0; loop < nest->loops.rank; loop++) {
      sp_dim stride = nest->accesses.items[i]->strides[loop];
      may_merge |= stride && has_a_choice(stride);
      SP_PUSH(b->p->arena, &strides, stride);
    }
  }
  return may_merge ? slots_of(b->p, strides.items, strides.count) : (sp_span){0};
}

static int vector_cost(const sp_kernel *kernel) {
  int cost = 1;
  for (int at = 0; at < kernel->code.count; at++) {
    const sp_instruction *i = &kernel->code.items[at];
    if (i->kind == SP_DO_LOOP && i->loop == kernel->rank - 1)
      cost += sp_code_cost(kernel, at + 1, sp_matching_end(kernel, at));
  }
  return cost;
}

// The back end's own scratch comes first, where the kernel's call points.
int sp_plan_kernel_launch(sp_planner *p, const sp_bound_kernel *bound, int *scratch) {
  const sp_nest *nest = bound->nest;
  launch_builder b = {p, nest, .scratch = scratch};
  sp_plan_loop loops[SP_MAX_LOOPS];
  int *pointers = SP_NEW(p->arena, int, bound->pointers.count);
  sp_plan_size_limit(p, &nest->loops, 1);
  for (int i = 0; i < bound->numbers.count; i++) {
    const int slot = sp_slot_for_dim(p, bound->numbers.items[i]);
    sp_plan_check(p, sp_slot_op(p, PLAN_EQUAL, slot, slot), NULL, "a size overflows 64 bits",
                  (sp_ints){0});
  }
  *scratch = sp_slot_of(p, round_up(p->kernel_scratch(&bound->kernel), PLAN_ALIGNMENT));
  for (int loop = 0; loop < nest->loops.rank; loop++)
    loops[loop] = sp_plan_loop_for(p, nest->chain, loop < nest->cut_loops ? loop : NOT_PRESENT,
                                   nest->loops.extents[loop]);
  for (int i = 0; i < bound->pointers.count; i++)
    pointers[i] = add_kernel_pointer(&b, bound->pointers.items[i], i);
  for (int i = 0; i < nest->sinks.count; i++) {
    const sp_sink *sink = nest->sinks.items[i];
    if (sink->replaces) sp_offer_place(p, sink->access->buffer, sink->replaces);
  }
  b.record.kernel = kernel_number(p, &bound->kernel);
  b.record.loops = sp_add_records(p, loops, (int)nest->loops.rank, sizeof *loops);
  b.record.group_loops = nest->group_loops;
  b.record.outer_loops = nest->outer_loops;
  b.record.is_interleaved = nest->is_interleaved;
  b.record.passes = nest->takes_whole_rows ? nest->passes.count - 1 : 0;
  b.record.pointers = sp_add_records(p, pointers, bound->pointers.count, sizeof *pointers);
  b.record.sizes = slots_of(p, bound->sizes.items, bound->sizes.count);
  b.record.staged = SP_ADD_RECORDS(p, b.staged);
  b.record.copy = list_plain_copy(&b);
  b.record.columns = SP_ADD_RECORDS(p, b.columns);
  b.record.strides = list_strides_to_merge(&b);
  b.record.totals = list_totals(p, bound);
  b.record.cost = vector_cost(&bound->kernel) + 4 * b.staged.count;
  return SP_ADD_RECORD(p, b.record);
}
