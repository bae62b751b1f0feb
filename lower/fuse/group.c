// Fusion. Each job, in order, joins a group that writes or reads what it reads, if they have the
// same loops and the group's order among the others allows it. It never looks at an op's origin.
#include <string.h>

#include "lower/fuse/ir.h"

enum {
  MOST_JOBS = 32,
  MOST_SIZE = 400,
  SEARCH_BUDGET = 256,
  SHORT_ROW = 16,
  LONG_ROW = 1 << 16,
  RECENT_GROUPS = 4,
  MOST_CANDIDATES = 8
};

static const int natural_order[SP_MAX_RANK] = {0, 1, 2,  3,  4,  5,  6,  7,
                                               8, 9, 10, 11, 12, 13, 14, 15};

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
  bool is_static = sp_is_constant(length),
       is_short = kept && is_static && length->constant < SHORT_ROW && length->constant % 8 != 0;
  if (!kept && !(is_static && length->constant <= LONG_ROW)) {
    r->job->kind = SP_JOB_TOTAL;
    r->loops.rows = 0;
  } else if (!kept || (reduced & SP_AXIS(rank - 1) && !is_short)) {
    r->job->kind = SP_JOB_ROW;
    r->loops.inner = append_axes(&r->loops, 0, kept);
    append_axes(&r->loops, r->loops.inner, reduced);
  } else {
    r->job->kind = SP_JOB_COLUMN;
    for (int axis = rank - 1; axis >= 0 && (kept & SP_AXIS(axis) || !inner); axis--)
      inner |= kept & SP_AXIS(axis);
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
  sp_job *writer = load->kind == SP_FORMULA_LOAD && load->region->writers.count == 1
                       ? load->region->writers.items[0]
                       : NULL;
  return writer && writer->group == group && writer->kind <= SP_JOB_ROW &&
                 writer->address == load->address
             ? writer
             : NULL;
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
  for (int i = 0; i < r->footprint.reads.count; i++)
    need_writers(l, r, r->footprint.reads.items[i]->region);
  for (int i = 0; i < r->footprint.checks.count; i++)
    need(l, r, r->footprint.checks.items[i]->group);
  for (int i = 0; job->kind == SP_JOB_CORE && i < job->node->operands.count; i++) {
    if (!sp_core_reads(job->node, i)) continue;
    sp_region *region = sp_plan_of(l, job->node->operands.items[i])->view->region;
    sp_note_read(region->buffer, job->stage);
    need_writers(l, r, region);
  }
  if (job->overwrites) need_writers(l, r, job->to->region);
  if (job->after) need(l, r, job->after->group);
}

static bool search_later(const sp_groups *wanted, const sp_group *group, int visit, int *budget) {
  for (int i = 0; i < group->needed_by.count; i++) {
    sp_group *later = group->needed_by.items[i];
    if (later->mark == visit) continue;
    later->mark = visit;
    if (--*budget < 0 || is_in(wanted, later) || search_later(wanted, later, visit, budget))
      return true;
  }
  return false;
}

// Whether any of `wanted` must wait for the group. If the search is long, it says yes.
static bool blocks(sp_lowering *l, const sp_group *group, sp_groups wanted) {
  return search_later(&wanted, group, ++l->visit, &(int){SEARCH_BUDGET});
}

static bool is_kernel(const sp_group *group) {
  return group->jobs.count && group->jobs.items[0]->kind != SP_JOB_CORE;
}
static bool agree(int a, int b) { return a < 0 || b < 0 || a == b; }

// A job fits a group with its own loops, or with the group's outer loops alone.
static bool fits(const request *r, const sp_group *group, bool *is_per_row) {
  const sp_loop_order *loops = &group->loops;
  *is_per_row = r->domain.rank != group->domain.rank;
  if (*is_per_row && (r->domain.rank != loops->inner ||
                      (r->job->kind != SP_JOB_STORE && r->job->kind != SP_JOB_TOTAL)))
    return false;
  for (int i = 0; i < r->domain.rank; i++) {
    if (r->domain.dims[i] != group->domain.dims[*is_per_row ? loops->order[i] : i]) return false;
    if (r->loops.inner >= 0 && loops->inner >= 0 && r->loops.order[i] != loops->order[i])
      return false;
  }
  return agree(r->loops.rows, loops->rows) && agree(r->loops.inner, loops->inner);
}

static bool reads_only_registers(const sp_footprint *footprint, const sp_group *group) {
  for (int i = 0; i < footprint->reads.count; i++) {
    const sp_formula *read = footprint->reads.items[i];
    for (int j = 0; j < read->region->writers.count; j++) {
      if (read->region->writers.items[j]->group == group && !sp_forwarding_job(group, read))
        return false;
    }
  }
  return true;
}

static bool can_join(sp_lowering *l, request *r, sp_group *group) {
  sp_job *job = r->job;
  bool is_per_row, is_needed = is_in(&r->needs, group);
  if (!is_kernel(group) || group->stage != job->stage || (job->overwrites && is_needed))
    return false;
  if (group->jobs.count == MOST_JOBS || group->size + r->footprint.size > MOST_SIZE ||
      !fits(r, group, &is_per_row))
    return false;
  // A total that could be known beforehand would keep what uses it out of this kernel.
  if (is_per_row && job->kind == SP_JOB_TOTAL && !is_needed) return false;
  if (r->needs.count > is_needed && blocks(l, group, r->needs)) return false;
  sp_job trial = *job;
  sp_footprint footprint =
      is_per_row ? sp_build_formula(l, &trial, group->loops.order) : r->footprint;
  if (!reads_only_registers(&footprint, group)) return false;
  *job = trial;
  job->is_per_row = is_per_row;
  return true;
}

// Sharing a small input saves too little to be worth waiting for another kernel's needs.
static bool is_worth_sharing(const request *r, const sp_formula *read) {
  int loops = 0;
  for (int loop = 0; loop < r->domain.rank; loop++) loops += read->address->steps[loop] != NULL;
  return loops > 0 && loops >= r->domain.rank - (r->domain.rank > 2);
}

static sp_group *choose_group(sp_lowering *l, request *r) {
  for (int i = r->needs.count - 1; i >= 0 && i >= r->needs.count - MOST_CANDIDATES; i--) {
    if (can_join(l, r, r->needs.items[i])) return r->needs.items[i];
  }
  for (int i = 0; i < r->footprint.reads.count; i++) {
    sp_group *const *readers = r->footprint.reads.items[i]->region->readers;
    if (!is_worth_sharing(r, r->footprint.reads.items[i])) continue;
    for (int j = 0; j < SP_REMEMBERED_READERS && readers[j]; j++) {
      if (can_join(l, r, readers[j])) return readers[j];
    }
  }
  // A shared value costs no memory if it ends up beside its users, which are likely nearby. A
  // scalar has none to save, and would only make its users wait for that kernel's needs.
  bool is_shared =
      r->domain.rank > 0 && r->job->computes && sp_plan_of(l, r->job->value)->is_shared;
  for (int i = l->groups.count - 1; is_shared && i >= 0 && i >= l->groups.count - RECENT_GROUPS;
       i--) {
    if (can_join(l, r, l->groups.items[i])) return l->groups.items[i];
  }
  return NULL;
}

static void remember_reader(sp_region *region, sp_group *group) {
  for (int i = 0; i < SP_REMEMBERED_READERS; i++) {
    if (region->readers[i] == group) return;
  }
  memmove(region->readers + 1, region->readers,
          (SP_REMEMBERED_READERS - 1) * sizeof *region->readers);
  region->readers[0] = group;
}

static void add_writer(sp_lowering *l, const sp_view *to, sp_job *job) {
  for (sp_region *region = to ? to->region : NULL; region; region = region->parent)
    SP_PUSH(l->arena, &region->writers, job);
}

static void adopt(sp_lowering *l, sp_group *group, const sp_loop_order *loops, sp_groups needs,
                  int size) {
  group->size += size;
  if (loops->rows >= 0) group->loops.rows = loops->rows;
  if (loops->inner >= 0) {
    memcpy(group->loops.order, loops->order, sizeof loops->order);
    group->loops.inner = loops->inner;
  }
  bool is_new = !group->needs.count;
  for (int i = 0; i < needs.count; i++) {
    sp_group *earlier = needs.items[i];
    if (earlier == group || (!is_new && is_in(&group->needs, earlier))) continue;
    SP_PUSH(l->arena, &group->needs, earlier);
    SP_PUSH(l->arena, &earlier->needed_by, group);
  }
}

static void add_job(sp_lowering *l, sp_group *group, sp_job *job) {
  job->group = group;
  SP_PUSH(l->arena, &group->jobs, job);
}

// Takes in a group that nothing has needed yet, which only began apart because it came first.
static void try_to_absorb(sp_lowering *l, sp_group *group, sp_group *other) {
  if (other == group || !is_kernel(other) || other->needed_by.count ||
      other->stage != group->stage || other->domain.rank != group->domain.rank)
    return;
  request r = {other->jobs.items[0], other->domain, other->loops};
  if (group->jobs.count + other->jobs.count > MOST_JOBS || group->size + other->size > MOST_SIZE ||
      !fits(&r, group, &(bool){false}))
    return;
  if (is_in(&other->needs, group) || (other->needs.count && blocks(l, group, other->needs))) return;
  adopt(l, group, &other->loops, other->needs, other->size);
  for (int i = 0; i < other->jobs.count; i++) add_job(l, group, other->jobs.items[i]);
  other->jobs.count = 0;
}

static void join(sp_lowering *l, const request *r, sp_group *group) {
  sp_job *job = r->job;
  adopt(l, group, &r->loops, r->needs, r->footprint.size);
  add_job(l, group, job);
  for (int i = 0; i < r->footprint.reads.count; i++) {
    const sp_formula *read = r->footprint.reads.items[i];
    for (int j = 0;
         j < SP_REMEMBERED_READERS && read->region->readers[j] && is_worth_sharing(r, read); j++)
      try_to_absorb(l, group, read->region->readers[j]);
    remember_reader(read->region, group);
  }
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
    group = SP_COPY(l->arena,
                    &((sp_group){.domain = r.domain, .loops = r.loops, .stage = job->stage}), 1);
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
      if (group->mark == opened && group->jobs.count) SP_PUSH(l->arena, &sorted, group);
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
