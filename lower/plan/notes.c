// What the profiler says of each launch: its shape, its arithmetic, and the bytes that it moves.
#include "lower/plan/planner.h"
#include "lower/runtime/bodies.h"

typedef struct {
  sp_planner *p;
  sp_launch_note note;
  sp_table counted;
} counter;

static int count_loops(sp_planner *p, const sp_domain *domain, sp_axes loops) {
  const sp_domain *kept = sp_only_loops(p->g, domain, loops);
  return sp_slot_product(p, kept->extents, (int)kept->rank);
}

// An element that is read twice, as windows are, counts once.
static void count_bytes(counter *c, const sp_buffer *buffer, const sp_domain *domain,
                        sp_axes loops) {
  sp_planner *p = c->p;
  if (buffer->place == SP_IN_TILE || buffer->place == SP_IN_WINDOW) return;
  const int *so_far = sp_map_get_for(&c->counted, buffer),
            before = so_far ? *so_far : sp_slot_of(p, 0);
  int elements = sp_slot_op(p, PLAN_ADD, before, count_loops(p, domain, loops));
  elements = sp_slot_op(p, PLAN_MIN, elements, count_loops(p, buffer->shape, ~0U));
  sp_map_set_for(p->arena, &c->counted, buffer, SP_COPY(p->arena, &elements, 1));
  const int added = sp_slot_op(p, PLAN_ADD, elements, sp_slot_times(p, before, -1));
  const int bytes =
      sp_slot_op(p, PLAN_FLOOR_DIV, sp_slot_times(p, added, sp_dtypes[buffer->def->dtype].bits),
                 sp_slot_of(p, 8));
  c->note.bytes = sp_slot_op(p, PLAN_ADD, c->note.bytes, bytes);
}

static void count_kernel(counter *c, const sp_bound_kernel *bound) {
  sp_planner *p = c->p;
  const sp_nest *nest = bound->nest;
  int arithmetic = 0;
  for (int i = 0; i < nest->accesses.count; i++) {
    const sp_nest_access *access = nest->accesses.items[i];
    sp_axes loops = 0;
    for (int loop = 0; loop < nest->loops.rank; loop++)
      loops |= access->strides[loop] ? SP_AXIS(loop) : 0;
    if (access->buffer) count_bytes(c, access->buffer, &nest->loops, loops);
  }
  for (int at = 0, depth = 0; at < bound->kernel.code.count; at++) {
    const sp_instruction *i = &bound->kernel.code.items[at];
    if (i->kind == SP_DO_LOOP) depth = i->loop + 1;
    if (i->kind == SP_DO_END) depth = 0;
    if (depth < bound->kernel.rank) continue;
    arithmetic += i->kind == SP_DO_ACCUMULATE || i->kind == SP_DO_OP;
    arithmetic += i->kind == SP_DO_OP && i->op == SP_LOOP_FMA;
  }
  c->note.operations = sp_slot_op(p, PLAN_ADD, c->note.operations,
                                  sp_slot_times(p, count_loops(p, &nest->loops, ~0U), arithmetic));
}

static void count_routine(counter *c, const sp_job *job, bool has_epilogue) {
  const sp_def *def = job->def;
  for (int i = 0; i < def->operands.count; i++) {
    if (!sp_reads_from_memory(def, i)) continue;
    const sp_view x = def->operands.items[i];
    count_bytes(c, sp_storage_of(c->p->fusion, x.def)->memory.region->buffer, x.domain,
                sp_loops_used(x));
  }
  if (job->to.region && !has_epilogue) count_bytes(c, job->to.region->buffer, def->shape, ~0U);
  if (job->kind == SP_JOB_CONTRACT)
    c->note.operations =
        sp_slot_times(c->p, count_loops(c->p, def->operands.items[0].domain, ~0U), 2);
}

static sp_span list_extents(sp_planner *p, const sp_group *group) {
  const sp_def *def = group->jobs.items[0]->def;
  sp_ints extents = {0};
  if (group->jobs.items[0]->kind == SP_JOB_CONTRACT) {
    const int ends[] = {0, def->batch_loops, def->batch_loops + def->row_loops,
                        (int)def->shape->rank, SP_MAX_LOOPS};
    for (int i = !def->batch_loops; i < 4; i++)
      SP_PUSH(p->arena, &extents,
              count_loops(p, def->operands.items[0].domain, SP_AXES(ends[i], ends[i + 1])));
    return SP_ADD_RECORDS(p, extents);
  }
  const sp_domain *domain = group->kernel ? &group->kernel->nest->loops
                            : def->operands.count
                                ? def->operands.items[def->operands.count - 1].domain
                                : def->shape;
  for (int loop = 0; loop < domain->rank; loop++)
    SP_PUSH(p->arena, &extents, sp_slot_for_dim(p, domain->extents[loop]));
  return SP_ADD_RECORDS(p, extents);
}

static sp_launch_note note_group(sp_planner *p, const sp_group *group) {
  const sp_job *job = group->jobs.items[0];
  counter c = {p,
               {.kind = job->kind < SP_JOB_CONTRACT ? "kernel" : sp_operation_name(job->def),
                .sources = sp_group_sources(p->arena, group),
                .number = group->number,
                .extents = list_extents(p, group),
                .operations = sp_slot_of(p, 0),
                .bytes = sp_slot_of(p, 0)}};
  if (job->kind >= SP_JOB_CONTRACT) count_routine(&c, job, group->kernel != NULL);
  if (group->kernel) count_kernel(&c, group->kernel);
  return c.note;
}

// The note of a chain or a cascade adds up its members', which come just before it.
static sp_launch_note note_whole(sp_planner *p, int index) {
  const sp_group *last = p->launched.items[index - 1];
  const sp_chain *chain = last->chain;
  const void *record = p->words.items + p->launches.items[index].record;
  const int first = index - (chain ? ((const sp_chain_launch *)record)->members.count
                                   : last->cascade->members.count);
  sp_group all = {0};
  sp_ints extents = {0};
  sp_launch_note note = {chain ? "chain" : "cascade", .number = p->notes.items[first].number,
                         .operations = sp_slot_of(p, 0), .bytes = sp_slot_of(p, 0)};
  for (int i = first; i < index; i++) {
    p->notes.items[i].parent = index;
    note.operations = sp_slot_op(p, PLAN_ADD, note.operations, p->notes.items[i].operations);
    note.bytes = sp_slot_op(p, PLAN_ADD, note.bytes, p->notes.items[i].bytes);
    for (int j = 0; j < p->launched.items[i]->jobs.count; j++)
      SP_PUSH(p->arena, &all.jobs, p->launched.items[i]->jobs.items[j]);
  }
  for (int axis = 0; axis < (chain ? chain->count + 1 : last->domain->rank); axis++)
    SP_PUSH(p->arena, &extents,
            sp_slot_for_dim(p, (chain ? chain->extents : last->domain->extents)[axis]));
  note.sources = sp_group_sources(p->arena, &all);
  note.extents = SP_ADD_RECORDS(p, extents);
  return note;
}

static void note_launch(sp_planner *p, int index) {
  const sp_group *group = p->launched.items[index];
  const sp_launch launch = p->launches.items[index];
  sp_launch_note note = group ? note_group(p, group) : note_whole(p, index);
  note.parent = sp_owner_of_launch(p, index);
  if (launch.routine == ROUTINE_CONTROL) {
    const sp_control_launch record = *(const sp_control_launch *)(p->words.items + launch.record);
    note.extents = sp_add_records(p, &record.trips, record.kind != CONTROL_COND, sizeof(i32));
  }
  SP_PUSH(p->arena, &p->notes, note);
}

void sp_note_launches(sp_planner *p) {
  for (int i = 0; i < p->launches.count; i++) sp_within_body_of(p, i, note_launch);
}
