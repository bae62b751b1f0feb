// From a group of jobs to its loops, and to the steps of each pass over a row.
#include "lower/fuse/nest.h"

// Keeping a value costs a store and a load. A last loop this short cannot fill a vector.
enum { WORTH_KEEPING = 4, STRIDED_COST = 8, TOO_SHORT = 4 };

typedef struct {
  sp_lowering *l;
  sp_arena *arena;
  sp_group *group;
  sp_nest *nest;
  sp_table steps, sinks;
} builder;

// What a kernel takes from its own registers need not be in memory.
static void mark_reads(const sp_group *group, const sp_formula *formula) {
  if (formula->region && !sp_forwarding_job(group, formula))
    sp_note_read(formula->region->buffer, group->stage);
  for (int i = 0; i < 3 && formula->operands[i]; i++) mark_reads(group, formula->operands[i]);
}

static sp_access *add_access(builder *b, sp_buffer *buffer, const sp_affine *address) {
  sp_access *access = SP_NEW(b->arena, sp_access, 1);
  *access = (sp_access){buffer, address->offset};
  for (int loop = 0; loop < b->nest->rank; loop++)
    access->strides[loop] = address->steps[b->group->loops.order[loop]];
  SP_PUSH(b->arena, &b->nest->accesses, access);
  return access;
}

static sp_step *add_step(builder *b, sp_step step) {
  step.id = b->nest->steps.count;
  step.last_pass = -1;
  SP_PUSH(b->arena, &b->nest->steps, SP_COPY(b->arena, &step, 1));
  return b->nest->steps.items[step.id];
}

static sp_step *step_for(builder *b, const sp_formula *formula) {
  const sp_job *writer = sp_forwarding_job(b->group, formula);
  if (writer) return ((const sp_sink *)sp_map_get_for(&b->sinks, writer))->result;
  sp_step *known = sp_map_get_for(&b->steps, formula), step = {formula, .type = formula->type};
  if (known) return known;
  for (int i = 0; i < 3 && formula->operands[i]; i++)
    step.operands[i] = step_for(b, formula->operands[i]);
  if (formula->address)
    step.access = add_access(b, formula->region ? formula->region->buffer : NULL, formula->address);
  known = add_step(b, step);
  sp_map_set_for(b->arena, &b->steps, formula, known);
  return known;
}

static void add_sink(builder *b, const sp_job *job) {
  sp_sink *sink = SP_NEW(b->arena, sp_sink, 1);
  sp_buffer *buffer = job->to->region->buffer;
  *sink = (sp_sink){job, step_for(b, job->formula), .number = b->nest->sinks.count};
  sink->result = job->kind == SP_JOB_ROW
                     ? add_step(b, (sp_step){NULL, sink, .type = sink->value->type})
                     : sink->value;
  if (buffer->is_read || buffer->place == SP_IN_RESULT || sp_reduces_to_blocks(sink))
    sink->access = add_access(b, buffer, job->address);
  sp_map_set_for(b->arena, &b->sinks, job, sink);
  if (sink->access || job->kind == SP_JOB_ROW) SP_PUSH(b->arena, &b->nest->sinks, sink);
  b->nest->can_tile &= job->kind != SP_JOB_ROW && !job->is_per_row;
}

static bool can_merge(const sp_nest *nest, int loop) {
  for (int i = 0; i < nest->accesses.count; i++) {
    const sp_dim *strides = nest->accesses.items[i]->strides;
    if (strides[loop] !=
        (strides[loop + 1] ? sp_dim_mul(strides[loop + 1], nest->extents[loop + 1]) : NULL))
      return false;
  }
  return loop + 1 != nest->rows && loop + 1 != nest->inner;
}

static void remove_entry(sp_dim *dims, int count, int index) {
  for (int i = index; i + 1 < count; i++) dims[i] = dims[i + 1];
}

static void merge_loops(sp_nest *nest) {
  for (int loop = nest->rank - 2; loop >= 0; loop--) {
    if (!can_merge(nest, loop)) continue;
    nest->extents[loop + 1] = sp_dim_mul(nest->extents[loop], nest->extents[loop + 1]);
    remove_entry(nest->extents, nest->rank, loop);
    for (int i = 0; i < nest->accesses.count; i++)
      remove_entry(nest->accesses.items[i]->strides, nest->rank, loop);
    nest->rank--;
    nest->rows -= nest->rows > loop;
    nest->inner -= nest->inner > loop;
  }
}

static bool is_too_short(sp_dim extent) {
  return sp_is_constant(extent) && extent->constant < TOO_SHORT;
}

static void swap_last_two(sp_dim *dims, int count) {
  sp_dim last = dims[count - 1];
  dims[count - 1] = dims[count - 2];
  dims[count - 2] = last;
}

static bool is_strided(const sp_nest *nest, const sp_access *access) {
  sp_dim stride = access->strides[nest->rank - 1];
  return access->buffer && stride && !sp_dim_is(stride, 1) && stride->kind != SP_DIM_SELECT;
}

static void settle_loops(builder *b) {
  sp_nest *nest = b->nest;
  merge_loops(nest);
  if (nest->inner < 0 && nest->rank > 1 && is_too_short(nest->extents[nest->rank - 1]) &&
      !is_too_short(nest->extents[nest->rank - 2])) {
    swap_last_two(nest->extents, nest->rank);
    for (int i = 0; i < nest->accesses.count; i++)
      swap_last_two(nest->accesses.items[i]->strides, nest->rank);
  }
  if (nest->rank == 0) nest->extents[nest->rank++] = sp_size_of(b->l->f, 1);
  if (nest->inner < 0) nest->inner = nest->rank - 1;
  if (nest->rows < 0) nest->rows = 0;
  for (int i = 0; i < nest->accesses.count && nest->inner > 0; i++) {
    const sp_access *access = nest->accesses.items[i];
    nest->transposes |= is_strided(nest, access) && access->strides[nest->inner - 1] &&
                        sp_dim_is(access->strides[nest->inner - 1], 1);
  }
}

static void measure(const sp_nest *nest, sp_step *step) {
  if (step->sink) {
    step->frequency = SP_PER_ROW;
    step->ready = step->sink->value->ready + 1;
    return;
  }
  step->cost = step->formula->op ? sp_op_cost(step->formula->op)
               : step->operands[0] || (step->access && is_strided(nest, step->access))
                   ? STRIDED_COST
                   : 1;
  for (int loop = 0; step->access && loop < nest->rank; loop++) {
    if (step->access->strides[loop])
      step->frequency = loop >= nest->inner ? SP_PER_ELEMENT : SP_PER_ROW;
  }
  for (int i = 0; i < 3 && step->operands[i]; i++) {
    if (step->operands[i]->frequency > step->frequency)
      step->frequency = step->operands[i]->frequency;
    step->ready = (int)sp_greatest(step->ready, step->operands[i]->ready);
  }
}

// The cost of computing a step again, counted only as far as it matters.
static int cost_again(const sp_step *step, int so_far) {
  if (step->frequency != SP_PER_ELEMENT || so_far > WORTH_KEEPING) return so_far;
  if (step->is_kept) return so_far + 1;
  so_far += step->cost;
  for (int i = 0; i < 3 && step->operands[i]; i++) so_far = cost_again(step->operands[i], so_far);
  return so_far;
}

static void schedule(builder *b, sp_step *step, int pass) {
  bool varies = step->frequency == SP_PER_ELEMENT, was_computed = step->last_pass >= 0;
  if (varies ? step->last_pass == pass : was_computed) return;
  if (was_computed && !step->is_kept && cost_again(step, 0) > WORTH_KEEPING) {
    step->is_kept = true;
    step->kept_in = step->last_pass;
  }
  for (int i = 0; i < 3 && step->operands[i] && !step->is_kept; i++)
    schedule(b, step->operands[i], pass);

  step->last_pass = pass;
  sp_pass *into = &b->nest->passes.items[pass];
  SP_PUSH(b->arena,
          varies                          ? &into->body
          : step->frequency == SP_PER_ROW ? &into->before
                                          : &b->nest->once,
          step);
  if (varies) b->nest->cost += step->is_kept ? 1 : step->cost;
}

// Each job is done in the first pass that can, and what is stored once a row waits for the end.
static void plan_passes(builder *b) {
  sp_nest *nest = b->nest;
  int count = 0;
  for (int i = 0; i < nest->steps.count; i++) measure(nest, nest->steps.items[i]);
  for (int i = 0; i < nest->sinks.count; i++) {
    sp_sink *sink = nest->sinks.items[i];
    sink->pass = sink->value->ready;
    if (!sink->job->is_per_row) count = (int)sp_greatest(count, sink->pass + 1);
  }
  while (nest->passes.count <= count) SP_PUSH(b->arena, &nest->passes, (sp_pass){0});
  for (int pass = 0; pass <= count; pass++) {
    for (int i = 0; i < nest->sinks.count; i++) {
      sp_sink *sink = nest->sinks.items[i];
      if (sink->job->is_per_row) sink->pass = count;
      if (sink->pass == pass) schedule(b, sink->value, pass);
      if (pass == count && sink->job->kind == SP_JOB_ROW && sink->access)
        schedule(b, sink->result, pass);
    }
  }
  nest->cost += 2 * nest->sinks.count;
}

static sp_nest *build_nest(sp_lowering *l, sp_group *group) {
  sp_nest *nest = SP_NEW(l->arena, sp_nest, 1);
  *nest = (sp_nest){group->domain.rank, group->loops.rows, group->loops.inner, .can_tile = true};
  for (int loop = 0; loop < nest->rank; loop++)
    nest->extents[loop] = group->domain.dims[group->loops.order[loop]];
  builder b = {l, l->arena, group, nest};
  for (int i = 0; i < group->jobs.count; i++) add_sink(&b, group->jobs.items[i]);
  settle_loops(&b);
  plan_passes(&b);
  return nest;
}

void sp_build_nests(sp_lowering *l) {
  for (int i = 0; i < l->jobs.count; i++) {
    if (l->jobs.items[i]->formula) mark_reads(l->jobs.items[i]->group, l->jobs.items[i]->formula);
  }
  for (int i = 0; i < l->groups.count; i++) {
    sp_group *group = l->groups.items[i];
    if (group->jobs.items[0]->kind != SP_JOB_CORE) group->nest = build_nest(l, group);
  }
}
