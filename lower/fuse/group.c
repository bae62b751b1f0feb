// Fusion. Each job, in order, joins a group that writes or reads what it reads, if they have the
// same loops and the group's order among the others allows it. It never looks at an op's origin.
#include <string.h>

#include "lower/fuse/ir.h"

enum { MOST_JOBS = 32, MOST_SIZE = 400, SEARCH_BUDGET = 256, SHORT_ROW = 16, LONG_ROW = 1 << 16, RECENT_GROUPS = 4, MOST_CANDIDATES = 8 };

static const int natural_order[SP_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

// What a job asks of its kernel.
typedef struct {
  sp_job *job;
  sp_shape domain;
  sp_loop_order loops;
  sp_footprint footprint;
  sp_groups needs;
} request;

static int append_axes(sp_loop_order *loops, int count, sp_axes axes) {
  for (int axis = 0; axis < SP_MAX_RANK; axis++) {
    if (axes & SP_AXIS(axis)) loops->order[count++] = axis;
  }
  return count;
}

// Vectors run along the last axis, unless it is reduced and too short to fill them.
static void order_reduction(request *r, sp_axes reduced, sp_dim length) {
  int rank = r->domain.rank;
  sp_axes kept = SP_AXES(0, rank) & ~reduced, inner = 0;
  bool is_static = sp_is_constant(length), is_short = kept && is_static && length->constant < SHORT_ROW && length->constant % 8 != 0;
  if (!kept && !(is_static && length->constant <= LONG_ROW)) {
    r->job->kind = SP_JOB_TOTAL;
    r->loops.rows = 0;
  } else if (!kept || (reduced & SP_AXIS(rank - 1) && !is_short)) {
    r->job->kind = SP_JOB_ROW;
    r->loops.inner = append_axes(&r->loops, 0, kept);
    append_axes(&r->loops, r->loops.inner, reduced);
  } else {
    r->job->kind = SP_JOB_COLUMN;
    for (int axis = rank - 1; axis >= 0 && (kept & SP_AXIS(axis) || !inner); axis--) inner |= kept & SP_AXIS(axis);
    r->loops.rows = append_axes(&r->loops, 0, kept & ~inner);
    r->loops.inner = append_axes(&r->loops, r->loops.rows, reduced);
    append_axes(&r->loops, r->loops.inner, inner);
  }
}

static request make_request(sp_job *job) {
  request r = {job, .loops = {.rows = -1, .inner = -1}};
  memcpy(r.loops.order, natural_order, sizeof natural_order);
  bool reduces = job->kind != SP_JOB_STORE && job->kind != SP_JOB_CORE;
  sp_axes listed = reduces ? sp_axes_attr(job->node, "axis", job->shape.rank) : 0, reduced = 0;
  for (int axis = 0; axis < job->shape.rank; axis++) {
    if (sp_dim_is(job->shape.dims[axis], 1)) continue;
    if (listed & SP_AXIS(axis)) reduced |= SP_AXIS(r.domain.rank);
    sp_append_dim(&r.domain, job->shape.dims[axis]);
  }
  if (reduces) order_reduction(&r, reduced, sp_count(job->value, listed));
  return r;
}

sp_job *sp_forwarding_job(const sp_group *group, const sp_formula *load) {
  sp_job *writer = load->kind == SP_FORMULA_LOAD && load->region->writers.count == 1 ? load->region->writers.items[0] : NULL;
  return writer && writer->group == group && writer->kind <= SP_JOB_ROW && writer->address == load->address ? writer : NULL;
}

static bool is_in(const sp_groups *groups, const sp_group *group) {
  for (int i = groups->count - 1; i >= 0; i--) {
    if (groups->items[i] == group) return true;
  }
  return false;
}

static void need(sp_lowering *l, request *r, sp_group *group) {
  if (group->mark == -l->visit) return;
  group->mark = -l->visit;
  SP_PUSH(l->arena, &r->needs, group);
}

static void need_writers(sp_lowering *l, request *r, const sp_region *region) {
  for (int i = 0; i < region->writers.count; i++) need(l, r, region->writers.items[i]->group);
}

static void find_needs(sp_lowering *l, request *r) {
  const sp_job *job = r->job;
  l->visit++;
  for (int i = 0; i < r->footprint.reads.count; i++) need_writers(l, r, r->footprint.reads.items[i]->region);
  for (int i = 0; i < r->footprint.checks.count; i++) need(l, r, r->footprint.checks.items[i]->group);
  for (int i = 0; job->kind == SP_JOB_CORE && i < job->node->operands.count; i++) {
    if (!sp_core_reads(job->node, i)) continue;
    sp_region *region = sp_plan_of(l, job->node->operands.items[i])->view->region;
    sp_note_read(region->buffer, job->stage);
    need_writers(l, r, region);
  }
  if (job->overwrites) need_writers(l, r, job->to->region);
  if (job->after) need(l, r, job->after->group);
}

// Whether anything that the job needs must wait for the group. If the search is long, it says yes.
static bool blocks(const request *r, sp_group *group, int visit, int *budget) {
  for (int i = 0; i < group->needed_by.count; i++) {
    sp_group *later = group->needed_by.items[i];
    if (later->mark == visit) continue;
    later->mark = visit;
    if (--*budget < 0 || is_in(&r->needs, later) || blocks(r, later, visit, budget)) return true;
  }
  return false;
}

static bool agree(int a, int b) { return a < 0 || b < 0 || a == b; }

// A job fits a group with its own loops, or with the group's outer loops alone.
static bool fits(const request *r, const sp_group *group, bool *is_per_row) {
  const sp_loop_order *loops = &group->loops;
  *is_per_row = r->domain.rank != group->domain.rank;
  if (*is_per_row && (r->domain.rank != loops->inner || (r->job->kind != SP_JOB_STORE && r->job->kind != SP_JOB_TOTAL))) return false;
  for (int i = 0; i < r->domain.rank; i++) {
    if (r->domain.dims[i] != group->domain.dims[*is_per_row ? loops->order[i] : i]) return false;
    if (r->loops.inner >= 0 && loops->inner >= 0 && r->loops.order[i] != loops->order[i]) return false;
  }
  return agree(r->loops.rows, loops->rows) && agree(r->loops.inner, loops->inner);
}

static bool reads_only_registers(const sp_footprint *footprint, const sp_group *group) {
  for (int i = 0; i < footprint->reads.count; i++) {
    const sp_formula *read = footprint->reads.items[i];
    for (int j = 0; j < read->region->writers.count; j++) {
      if (read->region->writers.items[j]->group == group && !sp_forwarding_job(group, read)) return false;
    }
  }
  return true;
}

static bool can_join(sp_lowering *l, request *r, sp_group *group) {
  sp_job *job = r->job;
  bool is_per_row, is_needed = is_in(&r->needs, group);
  if (group->jobs.items[0]->kind == SP_JOB_CORE || group->stage != job->stage || (job->overwrites && is_needed)) return false;
  if (group->jobs.count == MOST_JOBS || group->size + r->footprint.size > MOST_SIZE || !fits(r, group, &is_per_row)) return false;
  // A total that could be known beforehand would keep what uses it out of this kernel.
  if (is_per_row && job->kind == SP_JOB_TOTAL && !is_needed) return false;
  if (blocks(r, group, ++l->visit, &(int){SEARCH_BUDGET})) return false;
  sp_job trial = *job;
  sp_footprint footprint = is_per_row ? sp_build_formula(l, &trial, group->loops.order) : r->footprint;
  if (!reads_only_registers(&footprint, group)) return false;
  *job = trial;
  job->is_per_row = is_per_row;
  return true;
}

static sp_group *choose_group(sp_lowering *l, request *r) {
  for (int i = r->needs.count - 1; i >= 0 && i >= r->needs.count - MOST_CANDIDATES; i--) {
    if (can_join(l, r, r->needs.items[i])) return r->needs.items[i];
  }
  for (int i = 0; i < r->footprint.reads.count; i++) {
    sp_group *const *readers = r->footprint.reads.items[i]->region->readers;
    for (int j = 0; j < SP_REMEMBERED_READERS && readers[j]; j++) {
      if (can_join(l, r, readers[j])) return readers[j];
    }
  }
  // A shared value costs no memory if it ends up beside its users, which are likely nearby.
  bool is_shared = r->job->computes && sp_plan_of(l, r->job->value)->is_shared;
  for (int i = l->groups.count - 1; is_shared && i >= 0 && i >= l->groups.count - RECENT_GROUPS; i--) {
    if (can_join(l, r, l->groups.items[i])) return l->groups.items[i];
  }
  return NULL;
}

static void remember_reader(sp_region *region, sp_group *group) {
  for (int i = 0; i < SP_REMEMBERED_READERS; i++) {
    if (region->readers[i] == group) return;
  }
  memmove(region->readers + 1, region->readers, (SP_REMEMBERED_READERS - 1) * sizeof *region->readers);
  region->readers[0] = group;
}

static void add_writer(sp_lowering *l, const sp_view *to, sp_job *job) {
  for (sp_region *region = to ? to->region : NULL; region; region = region->parent) SP_PUSH(l->arena, &region->writers, job);
}

static void join(sp_lowering *l, const request *r, sp_group *group) {
  sp_job *job = r->job;
  job->group = group;
  SP_PUSH(l->arena, &group->jobs, job);
  group->size += r->footprint.size;
  if (r->loops.rows >= 0) group->loops.rows = r->loops.rows;
  if (r->loops.inner >= 0) {
    memcpy(group->loops.order, r->loops.order, sizeof r->loops.order);
    group->loops.inner = r->loops.inner;
  }
  for (int i = 0; i < r->needs.count; i++) {
    sp_group *earlier = r->needs.items[i];
    if (earlier == group || (group->jobs.count > 1 && is_in(&group->needs, earlier))) continue;
    SP_PUSH(l->arena, &group->needs, earlier);
    SP_PUSH(l->arena, &earlier->needed_by, group);
  }
  for (int i = 0; i < r->footprint.reads.count; i++) remember_reader(r->footprint.reads.items[i]->region, group);
  add_writer(l, job->to, job);
  for (int i = 1; job->to && job->kind == SP_JOB_CORE && i < job->node->results.count; i++) {
    add_writer(l, sp_plan_of(l, job->node->results.items[i])->view, job);
  }
}

static void fuse(sp_lowering *l, sp_job *job) {
  request r = make_request(job);
  if (job->kind != SP_JOB_CORE) r.footprint = sp_build_formula(l, job, natural_order);
  find_needs(l, &r);
  sp_group *group = job->kind == SP_JOB_CORE ? NULL : choose_group(l, &r);
  if (!group) {
    group = SP_COPY(l->arena, &((sp_group){.domain = r.domain, .loops = r.loops, .stage = job->stage}), 1);
    SP_PUSH(l->arena, &l->groups, group);
  }
  join(l, &r, group);
}

// A group may have come to need a later one, which then moves ahead of it.
static void sort_groups(sp_lowering *l) {
  sp_groups sorted = {0}, stack = {0};
  int opened = ++l->visit, done = ++l->visit;
  for (int i = 0; i < l->groups.count; i++) {
    SP_PUSH(l->arena, &stack, l->groups.items[i]);
    while (stack.count) {
      sp_group *group = stack.items[stack.count - 1];
      if (group->mark == opened) SP_PUSH(l->arena, &sorted, group);
      if (group->mark >= opened) {
        group->mark = done;
        stack.count--;
        continue;
      }
      group->mark = opened;
      for (int j = group->needs.count - 1; j >= 0; j--) {
        if (group->needs.items[j]->mark < opened) SP_PUSH(l->arena, &stack, group->needs.items[j]);
      }
    }
  }
  l->groups = sorted;
}

void sp_fuse_jobs(sp_lowering *l) {
  for (int i = 0; i < l->jobs.count; i++) fuse(l, l->jobs.items[i]);
  sort_groups(l);
}
