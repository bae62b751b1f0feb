// Fusion. Each job, in order, joins a group that writes or reads what it reads, if they have the
// same loops and the group's order among the others allows it. It never looks at an op's origin.
#include <string.h>

#include "lower/fuse/order.h"

enum {
  MOST_JOBS = 32,
  MOST_SIZE = 400,
  SEARCH_BUDGET = 256,
  RECENT_GROUPS = 4,
  MOST_CANDIDATES = 8,
  FEW_COLUMNS = 8,
  LONG_COLUMN = 64,
  // Loads in one formula. So many gain more by sharing across rows than by fusing a row's
  // reduction.
  WIDE_STENCIL = 50,
};

typedef struct {
  sp_fusion *fusion;
  sp_arena *arena;
  sp_ordering order;
  sp_group *last_check;
  sp_group *opening;  // Of the chain whose jobs are coming.
} fuser;

// What a job asks of its group.
typedef struct {
  sp_job *job;
  const sp_domain *domain;
  sp_loop_order loops;
  sp_footprint footprint;
  sp_groups needs;
} request;

static int append_loops(sp_loop_order *loops, int count, sp_axes which) {
  for (int loop = 0; loop < SP_MAX_LOOPS; loop++) {
    if (which & SP_AXIS(loop)) loops->order[count++] = loop;
  }
  return count;
}

// A few sums down long columns are faster as rows with a stride.
static bool has_few_long_columns(const sp_graph *g, const sp_domain *domain, sp_axes inner,
                                 sp_axes reduced) {
  sp_dim columns = sp_domain_count(g, domain, inner);
  return sp_is_constant(columns) && columns->constant < FEW_COLUMNS &&
         sp_estimate(sp_domain_count(g, domain, reduced)) >= LONG_COLUMN;
}

// Vectors run along the last loop, unless it is too short to fill them.
static void order_reduction(const sp_graph *g, request *r) {
  const sp_axes reduced = r->job->reduced, kept = sp_all_loops(r->domain) & ~reduced;
  sp_axes inner = 0;
  for (int loop = (int)r->domain->rank - 1; loop >= 0 && (kept & SP_AXIS(loop) || !inner); loop--)
    inner |= kept & SP_AXIS(loop);
  if (!kept || !sp_has_short_rows(g, r->domain, reduced) ||
      has_few_long_columns(g, r->domain, inner, reduced)) {
    r->loops.inner = append_loops(&r->loops, 0, kept);
    append_loops(&r->loops, r->loops.inner, reduced);
    return;
  }
  r->job->kind = SP_JOB_COLUMN;
  r->loops.rows = append_loops(&r->loops, 0, kept & ~inner);
  r->loops.inner = append_loops(&r->loops, r->loops.rows, reduced);
  append_loops(&r->loops, r->loops.inner, inner);
}

static request make_request(sp_fusion *fusion, sp_job *job) {
  request r = {job, job->value.domain, .loops = {.rows = -1, .inner = -1}};
  append_loops(&r.loops, 0, ~0U);
  if (job->kind < SP_JOB_CONTRACT) {
    r.footprint = sp_build_formula(fusion, job, r.domain, r.loops.order);
  } else {
    job->address = job->to.address;
    if (job->def->source) SP_PUSH(fusion->g->arena, &job->sources, job->def->source);
  }
  if (job->kind == SP_JOB_ROW) order_reduction(fusion->g, &r);
  if (job->kind == SP_JOB_CONTRACT) r.loops.inner = job->def->batch_loops + job->def->row_loops;
  return r;
}

const sp_job *sp_forwarding_job(const sp_group *group, const sp_formula *load) {
  const sp_region *region = load->memory.region;
  if (load->kind != SP_FORMULA_LOAD || region->writers.count != 1) return NULL;
  const sp_job *writer = region->writers.items[0];
  const bool has_value = writer->kind != SP_JOB_COLUMN && !writer->overwrites;
  return writer->group == group && has_value && writer->address == load->memory.address ? writer
                                                                                        : NULL;
}

// ---- What a job needs

static void need(fuser *f, request *r, sp_group *group) {
  const sp_chain *own = r->job->chain;
  if (group->chain && group->chain != own) group = sp_map_get_for(&f->order.closings, group->chain);
  if (own && group->chain != own) {
    if (!sp_is_among(&f->opening->needs, group)) sp_link_groups(&f->order, f->opening, group);
    return;
  }
  if (group->mark == -f->order.visit) return;
  group->mark = -f->order.visit;
  SP_PUSH(f->arena, &r->needs, group);
}

static void need_writers(fuser *f, request *r, const sp_region *region) {
  for (int i = 0; i < region->writers.count; i++) need(f, r, region->writers.items[i]->group);
}

static void need_memory(fuser *f, request *r, const sp_def *def) {
  sp_region *region = sp_storage_of(f->fusion, def)->memory.region;
  sp_note_read(region->buffer, r->job->stage);
  need_writers(f, r, region);
}

static void find_needs(fuser *f, request *r) {
  const sp_job *job = r->job;
  const sp_def *def = job->def;
  f->order.visit++;
  if (job->chain) need(f, r, f->opening);
  if (job->chain && job->chain->visible_from.def) {
    need_memory(f, r, job->chain->visible_from.def);
    need_memory(f, r, job->chain->visible_to.def);
  }
  for (int i = 0; i < r->footprint.reads.count; i++)
    need_writers(f, r, r->footprint.reads.items[i]->memory.region);
  for (int i = 0; job->kind >= SP_JOB_CONTRACT && i < def->operands.count; i++) {
    if (sp_reads_from_memory(def, i)) need_memory(f, r, def->operands.items[i].def);
  }
  if (job->overwrites) need_writers(f, r, job->to.region);
  // Checks fail in order, and before the host sees anything that follows them.
  if (job->kind == SP_JOB_ROUTINE && !sp_has_elements(def) && f->last_check)
    need(f, r, f->last_check);
}

static bool blocks(fuser *f, const sp_group *group, sp_groups wanted) {
  return sp_blocks(&f->order, group, wanted, SEARCH_BUDGET);
}

// ---- Which group a job joins

static sp_job_kind kind_of(const sp_group *group) {
  return group->jobs.count ? group->jobs.items[0]->kind : SP_JOB_ROUTINE;
}

static bool agree(int a, int b) { return a < 0 || b < 0 || a == b; }

// A job fits a group with its own loops, or with the group's outer loops alone.
static bool fits(const request *r, const sp_group *group, bool *is_per_row) {
  const sp_loop_order *loops = &group->loops;
  *is_per_row = r->domain->rank != group->domain->rank;
  if (*is_per_row && (r->domain->rank != loops->inner || r->job->kind != SP_JOB_STORE))
    return false;
  for (int i = 0; i < r->domain->rank; i++) {
    if (r->domain->extents[i] != group->domain->extents[*is_per_row ? loops->order[i] : i])
      return false;
    if (r->loops.inner >= 0 && loops->inner >= 0 && r->loops.order[i] != loops->order[i])
      return false;
  }
  return agree(r->loops.rows, loops->rows) && agree(r->loops.inner, loops->inner);
}

static bool reads_nothing_unfinished(const sp_footprint *footprint, const sp_group *group) {
  for (int i = 0; i < footprint->reads.count; i++) {
    const sp_formula *read = footprint->reads.items[i];
    const sp_jobs *writers = &read->memory.region->writers;
    for (int j = 0; j < writers->count; j++) {
      if (writers->items[j]->group == group && !sp_forwarding_job(group, read)) return false;
    }
  }
  return true;
}

static bool writes_what_it_overwrites(const sp_job *job, const sp_group *group) {
  const sp_jobs *writers = &job->to.region->writers;
  for (int i = 0; job->overwrites && i < writers->count; i++) {
    if (writers->items[i]->group == group) return true;
  }
  return false;
}

static bool can_join(fuser *f, request *r, sp_group *group) {
  sp_job *job = r->job;
  const bool is_needed = sp_is_among(&r->needs, group),
             is_epilogue = kind_of(group) == SP_JOB_CONTRACT;
  bool is_per_row;
  if (kind_of(group) == SP_JOB_ROUTINE || group->stage != job->stage ||
      group->chain != job->chain || group->jobs.count == MOST_JOBS ||
      group->size + r->footprint.size > MOST_SIZE || !fits(r, group, &is_per_row) ||
      writes_what_it_overwrites(job, group))
    return false;
  if (is_epilogue && (!is_needed || is_per_row || job->kind != SP_JOB_STORE || job->chain))
    return false;
  if (job->kind == SP_JOB_ROW && group->has_wide_stencil && group->loops.inner < 0) return false;
  if (r->needs.count > is_needed && blocks(f, group, r->needs)) return false;
  sp_job trial = *job;
  sp_footprint footprint = r->footprint;
  if (is_per_row)
    footprint = sp_build_formula(f->fusion, &trial, group->domain, group->loops.order);
  if (!reads_nothing_unfinished(&footprint, group)) return false;
  *job = trial;
  job->is_per_row = is_per_row;
  return true;
}

// Sharing a small input saves too little to be worth waiting for another kernel's needs.
static bool is_worth_sharing(const request *r, const sp_formula *read) {
  const int loops = __builtin_popcount(sp_loops_in(read->memory.address));
  return loops > 0 && loops >= r->domain->rank - (r->domain->rank > 2);
}

static bool waits_for_larger(sp_groups needs, const sp_domain *domain) {
  for (int i = 0; i < needs.count; i++) {
    if (needs.items[i]->domain && needs.items[i]->domain->rank > domain->rank) return true;
  }
  return false;
}

// A small job that runs early can feed a large kernel. It must not be made to wait for that kernel
// only to share a load with a job that does.
static bool are_equally_early(const sp_group *group, sp_groups needs) {
  return waits_for_larger(group->needs, group->domain) == waits_for_larger(needs, group->domain);
}

// Likewise a scalar, which saves nothing by joining, must not hold up a small kernel.
static bool would_hold_up(const request *r, const sp_group *group) {
  if (r->domain->rank > 0 || !group->domain || waits_for_larger(group->needs, group->domain))
    return false;
  for (int i = 0; i < r->needs.count; i++) {
    if (waits_for_larger(r->needs.items[i]->needs, group->domain)) return true;
  }
  return false;
}

static sp_group *choose_group(fuser *f, request *r) {
  const sp_groups *all = &f->fusion->groups;
  for (int i = r->needs.count - 1; i >= 0 && i >= r->needs.count - MOST_CANDIDATES; i--) {
    if (!would_hold_up(r, r->needs.items[i]) && can_join(f, r, r->needs.items[i]))
      return r->needs.items[i];
  }
  for (int i = 0; i < r->footprint.reads.count; i++) {
    sp_group *const *readers = r->footprint.reads.items[i]->memory.region->readers;
    if (!is_worth_sharing(r, r->footprint.reads.items[i])) continue;
    for (int j = 0; j < SP_REMEMBERED_READERS && readers[j]; j++) {
      if (are_equally_early(readers[j], r->needs) && can_join(f, r, readers[j])) return readers[j];
    }
  }
  // A shared value costs no memory if it ends up beside its users, which are likely nearby. A
  // scalar has none to save, and would only make its users wait for that kernel's needs.
  const bool is_shared =
      r->domain->rank > 0 && r->job->computes && sp_storage_of(f->fusion, r->job->def)->is_shared;
  for (int i = all->count - 1; is_shared && i >= 0 && i >= all->count - RECENT_GROUPS; i--) {
    if (can_join(f, r, all->items[i])) return all->items[i];
  }
  return NULL;
}

// ---- Joining

static void remember_reader(sp_region *region, sp_group *group) {
  for (int i = 0; i < SP_REMEMBERED_READERS; i++) {
    if (region->readers[i] == group) return;
  }
  memmove(region->readers + 1, region->readers,
          (SP_REMEMBERED_READERS - 1) * sizeof *region->readers);
  region->readers[0] = group;
}

// Whoever waits for a job that overwrites waits for the earlier writers too.
static void add_writer(fuser *f, sp_region *region, sp_job *job) {
  if (job->overwrites) region->writers.count = 0;
  for (; region; region = region->parent) SP_PUSH(f->arena, &region->writers, job);
}

static void adopt(fuser *f, sp_group *group, const sp_loop_order *loops, sp_groups needs,
                  int size) {
  group->size += size;
  if (loops->rows >= 0) group->loops.rows = loops->rows;
  if (loops->inner >= 0) {
    memcpy(group->loops.order, loops->order, sizeof loops->order);
    group->loops.inner = loops->inner;
  }
  const bool is_new = !group->needs.count;
  for (int i = 0; i < needs.count; i++) {
    if (needs.items[i] != group && (is_new || !sp_is_among(&group->needs, needs.items[i])))
      sp_link_groups(&f->order, group, needs.items[i]);
  }
}

static void add_job(fuser *f, sp_group *group, sp_job *job) {
  job->group = group;
  SP_PUSH(f->arena, &group->jobs, job);
}

// Takes in a group that nothing has needed yet, which only began apart because it came first.
static void try_to_absorb(fuser *f, sp_group *group, sp_group *other) {
  if (other == group || kind_of(group) >= SP_JOB_CONTRACT || kind_of(other) >= SP_JOB_CONTRACT ||
      other->needed_by.count || other->stage != group->stage || other->chain != group->chain ||
      other->domain->rank != group->domain->rank || !are_equally_early(group, other->needs))
    return;
  const request r = {other->jobs.items[0], other->domain, other->loops};
  if (group->jobs.count + other->jobs.count > MOST_JOBS || group->size + other->size > MOST_SIZE ||
      !fits(&r, group, &(bool){false}))
    return;
  if (sp_is_among(&other->needs, group) || (other->needs.count && blocks(f, group, other->needs)))
    return;
  adopt(f, group, &other->loops, other->needs, other->size);
  for (int i = 0; i < other->jobs.count; i++) add_job(f, group, other->jobs.items[i]);
  other->jobs.count = 0;
}

static void join(fuser *f, const request *r, sp_group *group) {
  sp_job *job = r->job;
  adopt(f, group, &r->loops, r->needs, r->footprint.size);
  add_job(f, group, job);
  group->has_wide_stencil |= r->footprint.reads.count >= WIDE_STENCIL;
  for (int i = 0; i < r->footprint.reads.count; i++) {
    sp_region *region = r->footprint.reads.items[i]->memory.region;
    const bool is_shared = is_worth_sharing(r, r->footprint.reads.items[i]);
    for (int j = 0; is_shared && j < SP_REMEMBERED_READERS && region->readers[j]; j++)
      try_to_absorb(f, group, region->readers[j]);
    remember_reader(region, group);
  }
  if (job->to.region) add_writer(f, job->to.region, job);
  if (job->kind != SP_JOB_ROUTINE) return;
  for (int i = 0; i < job->def->outputs.count; i++)
    add_writer(f, sp_storage_of(f->fusion, job->def->outputs.items[i])->memory.region, job);
  if (job->def->kind == SP_DEF_CHECK_RANGE || job->def->control) f->last_check = group;
}

static sp_group *add_group(fuser *f, sp_group group) {
  SP_PUSH(f->arena, &f->fusion->groups, SP_COPY(f->arena, &group, 1));
  return f->fusion->groups.items[f->fusion->groups.count - 1];
}

// The jobs of a chain come one after another.
static void change_chain(fuser *f, const sp_chain *next, int stage) {
  if (next == (f->opening ? f->opening->chain : NULL)) return;
  if (f->opening) {
    sp_group *closing = add_group(f, (sp_group){.stage = f->opening->stage});
    for (int i = 0; i < f->opening->needed_by.count; i++)
      sp_link_groups(&f->order, closing, f->opening->needed_by.items[i]);
    sp_map_set_for(f->arena, &f->order.closings, f->opening->chain, closing);
  }
  f->opening = next ? add_group(f, (sp_group){.chain = next, .stage = stage}) : NULL;
  if (next) sp_map_set_for(f->arena, &f->order.openings, next, f->opening);
}

static void fuse(fuser *f, sp_job *job) {
  change_chain(f, job->chain, job->stage);
  request r = make_request(f->fusion, job);
  find_needs(f, &r);
  sp_group *group = job->kind < SP_JOB_CONTRACT ? choose_group(f, &r) : NULL;
  if (!group)
    group = add_group(
        f,
        (sp_group){.domain = r.domain, .loops = r.loops, .chain = job->chain, .stage = job->stage});
  join(f, &r, group);
}

// What a kernel takes from its own registers need not be in memory.
static void mark_reads(const sp_group *group, const sp_formula *formula) {
  if (formula->memory.region && !sp_forwarding_job(group, formula))
    sp_note_read(formula->memory.region->buffer, group->stage);
  for (int i = 0; i < formula->operand_count; i++) mark_reads(group, formula->operands[i]);
}

void sp_group_jobs(sp_fusion *fusion) {
  fuser f = {fusion, fusion->g->arena, {fusion->g->arena}};
  for (int i = 0; i < fusion->jobs.count; i++) fuse(&f, fusion->jobs.items[i]);
  change_chain(&f, NULL, 0);
  sp_update_in_place(fusion, &f.order);
  fusion->groups = sp_sort_groups(&f.order, fusion->groups);
  for (int i = 0; i < fusion->jobs.count; i++) {
    const sp_job *job = fusion->jobs.items[i];
    if (job->formula) mark_reads(job->group, job->formula);
  }
}
