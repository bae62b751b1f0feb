// The launch of a cascade: which rows each member touches, and how many make a step.
#include "lower/plan/planner.h"

enum {
  STEP_BYTES = 192 << 10,  // That a step writes to the windows.
  // For each worker but the first, to repay the rows that it computes as its neighbour does too.
  ROWS_PER_HELPER = 24,
};

static int plus(sp_planner *p, int a, int b) { return sp_slot_op(p, PLAN_ADD, a, b); }
static int times(sp_planner *p, int a, int b) { return sp_slot_op(p, PLAN_MUL, a, b); }
static int minus(sp_planner *p, int a, int b) { return plus(p, a, sp_slot_times(p, b, -1)); }
static int quotient(sp_planner *p, int a, int b) {
  return sp_slot_op(p, PLAN_FLOOR_DIV, a, sp_slot_at_least(p, b, 1));
}
static int choose(sp_planner *p, int condition, int a, int b) {
  return sp_slot_op(p, PLAN_FIRST, sp_slot_op(p, PLAN_IF, condition, a), b);
}

static int row_elements(sp_planner *p, const sp_cascade *cascade, const sp_domain *shape) {
  const int first = cascade->row_loop + 1;
  return sp_slot_product(p, shape->extents + first, (int)shape->rank - first);
}

// The rows of a buffer that an access touches while the group's cut loops are at 0.
static sp_row_reach reach_of(sp_planner *p, const sp_group *group, const sp_domain *shape,
                             const sp_affine *address) {
  const sp_domain *loops = sp_loops_of_group(group);
  const int zero = sp_slot_of(p, 0), row = row_elements(p, group->cascade, shape);
  int back = zero, forth = zero;
  for (int loop = group->cut_loops; loop < loops->rank; loop++) {
    const int last = plus(p, sp_slot_for_dim(p, loops->extents[loop]), sp_slot_of(p, -1));
    const int distance = times(p, sp_slot_for_dim(p, address->steps[loop]), last);
    back = plus(p, back, sp_slot_op(p, PLAN_MIN, distance, zero));
    forth = plus(p, forth, sp_slot_op(p, PLAN_MAX, distance, zero));
  }
  const int offset = sp_slot_for_dim(p, address->offset);
  return (sp_row_reach){quotient(p, plus(p, offset, back), row),
                        quotient(p, plus(p, offset, forth), row)};
}

static int member_number(const sp_cascade *cascade, const sp_group *group) {
  int number = 0;
  while (cascade->members.items[number] != group) number++;
  return number;
}

static int rows_of(sp_planner *p, const sp_group *group) {
  const int loop = group->cascade->row_loop;
  return group->cut_loops > loop ? sp_slot_for_dim(p, group->domain->extents[loop])
                                 : sp_slot_of(p, 1);
}

// Fills in all of the window but its memory, and its writers among `members`.
static sp_window_record describe_window(sp_planner *p, const sp_cascade *cascade, int number,
                                        sp_cascade_member *members) {
  const sp_row_window *window = &cascade->windows[number];
  const sp_domain *shape = window->shape;
  const size_t element_size = sp_dtypes[window->buffer->def->dtype].size;
  sp_plan_size_limit(p, shape, element_size);
  sp_window_record record = {
      .reader = member_number(cascade, window->reader),
      .stride = window->stride,
      .read = reach_of(p, window->reader, shape, window->reads.items[0]),
      .spill = sp_slot_of(p, 0),
      .rows = sp_slot_for_dim(p, shape->extents[cascade->row_loop]),
      .row_bytes = sp_slot_times(p, row_elements(p, cascade, shape), (int64_t)element_size)};
  for (int i = 1; i < window->reads.count; i++) {
    const sp_row_reach reach = reach_of(p, window->reader, shape, window->reads.items[i]);
    record.read.low = sp_slot_op(p, PLAN_MIN, record.read.low, reach.low);
    record.read.high = sp_slot_op(p, PLAN_MAX, record.read.high, reach.high);
  }
  for (int i = 0; i < window->writers.count; i++) {
    const sp_job *job = window->writers.items[i].job;
    sp_cascade_member *member = &members[member_number(cascade, job->group)];
    member->window = number;
    member->written = reach_of(p, job->group, shape, job->address);
    record.spill =
        sp_slot_op(p, PLAN_MAX, record.spill, minus(p, member->written.high, member->written.low));
  }
  return record;
}

// What all windows take in for one more row of the last member.
static int bytes_per_row(sp_planner *p, const sp_window_record *windows, int count,
                         const sp_cascade_member *members) {
  int strides[MOST_WINDOWS], bytes = sp_slot_of(p, 0);
  for (int i = 0; i < count; i++) {
    const int parent = members[windows[i].reader].window;
    strides[i] = windows[i].stride * (parent == NOT_PRESENT ? 1 : strides[parent]);
    bytes = plus(p, bytes, sp_slot_times(p, windows[i].row_bytes, strides[i]));
  }
  return bytes;
}

// Returns the bytes of one worker's windows.
static int place_windows(sp_planner *p, const sp_cascade_launch *record, sp_window_record *windows,
                         int count, const sp_cascade_member *members) {
  const int takes_part = sp_slot_op(p, PLAN_LESS, record->step_rows, record->rows);
  int written[MOST_WINDOWS], bytes = sp_slot_of(p, 0);  // The most rows that a writer does at once.
  for (int i = 0; i < count; i++) {
    sp_window_record *w = &windows[i];
    const int parent = members[w->reader].window;
    const int steps =
        plus(p, parent == NOT_PRESENT ? record->step_rows : written[parent], sp_slot_of(p, -1));
    const int beyond = plus(p, minus(p, w->read.high, w->read.low), sp_slot_of(p, 1));
    written[i] = plus(p, plus(p, sp_slot_times(p, steps, w->stride), beyond), w->spill);
    w->room = choose(p, takes_part, sp_slot_op(p, PLAN_MIN, plus(p, written[i], w->spill), w->rows),
                     w->rows);
    w->offset = bytes;
    const int own = times(p, times(p, w->room, w->row_bytes), record->step_images);
    bytes = plus(p, bytes, sp_slot_round_up(p, own, PLAN_ALIGNMENT));
  }
  return bytes;
}

static int count_operations(sp_planner *p, const sp_group *group) {
  const sp_domain *loops = sp_loops_of_group(group);
  const bool contracts = group->jobs.items[0]->kind == SP_JOB_CONTRACT;
  const int vectors =
      quotient(p, sp_slot_product(p, loops->extents, (int)loops->rank), sp_slot_of(p, MOST_LANES));
  return sp_slot_times(p, vectors, contracts ? 1 : group->size);
}

int sp_plan_cascade(sp_planner *p, const sp_cascade *cascade, int first_member) {
  const int count = cascade->members.count;
  const sp_group *last = cascade->members.items[count - 1];
  sp_cascade_member *members = SP_NEW(p->arena, sp_cascade_member, count);
  sp_window_record windows[MOST_WINDOWS];
  sp_cascade_launch record = {
      .row_loop = cascade->row_loop,
      .images = cascade->row_loop ? sp_slot_for_dim(p, last->domain->extents[0]) : sp_slot_of(p, 1),
      .rows = rows_of(p, last),
      .operations = sp_slot_of(p, 0)};
  for (int i = 0; i < count; i++) {
    const sp_group *group = cascade->members.items[i];
    members[i] = (sp_cascade_member){first_member + i, NOT_PRESENT, rows_of(p, group)};
    record.operations = plus(p, record.operations, count_operations(p, group));
  }
  for (int i = 0; i < cascade->count; i++) windows[i] = describe_window(p, cascade, i, members);

  const int others = plus(p, PLAN_WORKERS_SLOT, sp_slot_of(p, -1));
  record.is_split = sp_slot_op(p, PLAN_LESS, sp_slot_times(p, others, ROWS_PER_HELPER),
                               times(p, record.images, record.rows));
  const int fitting = sp_slot_at_least(
      p, quotient(p, sp_slot_of(p, STEP_BYTES), bytes_per_row(p, windows, cascade->count, members)),
      1);
  const int images = sp_slot_op(
      p, PLAN_MIN, sp_slot_at_least(p, quotient(p, fitting, record.rows), 1), record.images);
  record.step_rows = choose(p, record.is_split, fitting, record.rows);
  record.step_images = choose(p, record.is_split, images, record.images);
  record.worker_bytes = place_windows(p, &record, windows, cascade->count, members);
  record.memory =
      sp_pointer_to_new(p, times(p, record.worker_bytes,
                                 choose(p, record.is_split, PLAN_WORKERS_SLOT, sp_slot_of(p, 1))));
  record.members = sp_add_records(p, members, count, sizeof *members);
  record.windows = sp_add_records(p, windows, cascade->count, sizeof *windows);
  return SP_ADD_RECORD(p, record);
}
