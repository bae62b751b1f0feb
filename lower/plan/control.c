// Branches and loops. A body is planned into the tables of the plan around it.
//
// A body is *settled* if it has one stage and its inputs keep their dims. Its sizes are then worked
// out with those of the plan around it, and its workspace is a part of that plan's. Any other body
// works them out each time that it runs, in a workspace that grows.
#include "lower/graph/control.h"

#include "lower/plan/planner.h"
#include "lower/runtime/bodies.h"
#include "prim/eval/interpret.h"

typedef SP_ARRAY(sp_plan_instruction) instructions;

static sp_span add_slots(sp_planner *p, sp_ints slots) { return SP_ADD_RECORDS(p, slots); }

static sp_ints dims_of(sp_planner *p, sp_value value, int first_axis) {
  sp_ints slots = {0};
  for (int axis = first_axis; axis < value->rank; axis++)
    SP_PUSH(p->arena, &slots, sp_slot_for_dim(p, sp_size(value, axis)));
  return slots;
}

static sp_ints new_slots(sp_planner *p, int count) {
  sp_ints slots = {0};
  for (int i = 0; i < count; i++) SP_PUSH(p->arena, &slots, sp_new_slot(p));
  return slots;
}

static int bytes_of(sp_planner *p, sp_value value, int first_axis) {
  const sp_ints dims = dims_of(p, value, first_axis);
  int bytes = sp_slot_of(p, (int64_t)sp_dtypes[value->dtype].size);
  for (int i = 0; i < dims.count; i++) bytes = sp_slot_op(p, PLAN_MUL, bytes, dims.items[i]);
  return bytes;
}

static void add_instruction(sp_planner *p, sp_plan_instruction instruction) {
  SP_PUSH(p->arena, &p->instructions, instruction);
}

// ---- Inside a body

struct sp_body_plan {
  const sp_control *control;
  const int *launch;  // Of the op.
  sp_ints input_dims;
  bool is_settled;
  sp_body_result *results;
  int first_running;  // Of a settled body: the instructions before this one are sizes and checks.
  int bytes, scratch_bytes;  // Likewise.
};

const int *sp_body_input_dims(const sp_planner *p) { return p->body->input_dims.items; }

static void reserve_results(sp_planner *p) {
  for (int i = 0; i < p->results.count; i++) {
    if (p->results.items[i].stage != p->stage) continue;
    sp_value value = p->g->f->results.items[i];
    sp_body_result *result = &p->body->results[i];
    result->address = p->results.items[i].address;
    if (!p->body->control->is_open) continue;
    result->capacity = sp_new_slot(p);
    result->bytes = bytes_of(p, value, 0);
    result->dims = add_slots(p, dims_of(p, value, 0));
  }
}

void sp_start_body_stage(sp_planner *p, int bytes) {
  struct sp_body_plan *body = p->body;
  reserve_results(p);
  body->first_running = p->instructions.count;
  body->bytes = bytes;
  body->scratch_bytes = p->scratch_bytes;
  for (int i = 0; i < p->results.count && body->control->is_open; i++) {
    const sp_body_result *result = &body->results[i];
    if (p->results.items[i].stage == p->stage)
      add_instruction(
          p, (sp_plan_instruction){PLAN_RESERVE, result->address, result->capacity, result->bytes});
  }
  if (body->is_settled) return;
  add_instruction(p, (sp_plan_instruction){PLAN_RESERVE, p->workspace.base, sp_new_slot(p), bytes});
  add_instruction(
      p, (sp_plan_instruction){.op = PLAN_SCRATCH, .a = p->workspace.base, .b = p->scratch_bytes});
}

int sp_own_scratch_bytes(sp_planner *p) {
  return p->body && p->body->is_settled ? sp_slot_of(p, 0) : p->scratch_bytes;
}

// ---- Entering and leaving one

// What belongs to one function, and not to the tables that all share.
static void take_state(sp_planner *p, const sp_planner *from) {
  p->fusion = from->fusion;
  p->g = from->g;
  p->body = from->body;
  p->instructions = from->instructions;
  p->results = from->results;
  p->known_slots = from->known_slots;
  p->known_checks = from->known_checks;
  p->input_addresses = from->input_addresses;
  p->workspace = from->workspace;
  p->tile = from->tile;
  p->scratch_bytes = from->scratch_bytes;
  p->stage = from->stage;
}

// Returns the state that the body was left in.
static const sp_planner *plan_inside(sp_planner *p, const sp_lowered_body *lowered,
                                     struct sp_body_plan *body) {
  const sp_planner outer = *p;
  const int first_launch = p->launches.count;
  take_state(p, &(sp_planner){.fusion = lowered->fusion, .g = lowered->fusion->g, .body = body});
  sp_plan_function(p);
  sp_planner *inner = SP_COPY(p->arena, p, 1);
  take_state(p, &outer);
  while (p->body_of_launch.count < p->launches.count) SP_PUSH(p->arena, &p->body_of_launch, NULL);
  for (int i = first_launch; i < p->launches.count; i++) {
    if (!p->body_of_launch.items[i]) p->body_of_launch.items[i] = inner;
  }
  return inner;
}

static sp_planner *body_of_launch(const sp_planner *p, int launch) {
  return launch < p->body_of_launch.count ? p->body_of_launch.items[launch] : NULL;
}

int sp_owner_of_launch(const sp_planner *p, int launch) {
  const sp_planner *inner = body_of_launch(p, launch);
  return inner ? *inner->body->launch : -1;
}

void sp_within_body_of(sp_planner *p, int launch, void (*work)(sp_planner *, int)) {
  sp_planner *inner = body_of_launch(p, launch);
  if (!inner) {
    work(p, launch);
    return;
  }
  const sp_planner outer = *p;
  inner->instructions = p->instructions;
  take_state(p, inner);
  work(p, launch);
  take_state(inner, p);
  take_state(p, &outer);
  p->instructions = inner->instructions;
}

static int if_it_runs(sp_planner *p, int runs, int bytes) {
  return sp_slot_op(p, PLAN_FIRST, sp_slot_op(p, PLAN_IF, runs, bytes), sp_slot_of(p, 0));
}

// Sizes mean nothing unless the checks hold, and so take no memory where the body will not run.
static void settle(sp_planner *p, const sp_planner *inner, int runs, sp_body *record,
                   int *scratch) {
  const struct sp_body_plan *body = inner->body;
  instructions checks = {0};
  for (int i = 0; i < body->first_running; i++) {
    const sp_plan_instruction instruction = inner->instructions.items[i];
    if (instruction.op == PLAN_CHECK) SP_PUSH(p->arena, &checks, instruction);
    if (instruction.op != PLAN_CHECK) add_instruction(p, instruction);
  }
  for (int i = 0; i < checks.count; i++) runs = sp_slot_op(p, PLAN_AND, runs, checks.items[i].a);
  record->checks = SP_ADD_RECORDS(p, checks);
  record->workspace = sp_pointer_to_new(p, if_it_runs(p, runs, body->bytes));
  record->base = inner->workspace.base;
  *scratch = sp_slot_op(p, PLAN_MAX, *scratch, if_it_runs(p, runs, body->scratch_bytes));
}

typedef struct {
  sp_planner *p;
  const sp_def *def;
  const sp_control *control;
  int *launch;
  sp_control_launch record;
  sp_ints input_dims;
  sp_ints *sizes;  // For each result of an open op, as in sp_control_result.
  bool varies;
} controller;

static sp_body plan_body(controller *c, int which, int runs, int *scratch) {
  sp_planner *p = c->p;
  const sp_lowered_body *lowered = &c->control->bodies[which];
  const int count = c->control->node->results.count;
  struct sp_body_plan *body = SP_NEW(p->arena, struct sp_body_plan, 1);
  *body = (struct sp_body_plan){c->control, c->launch, c->input_dims,
                                !c->varies && lowered->fusion->g->stage_count == 1,
                                SP_NEW(p->arena, sp_body_result, count)};
  const sp_planner *inner = plan_inside(p, lowered, body);
  sp_body record = {.workspace = NOT_PRESENT};
  const int first = body->is_settled ? body->first_running : 0;
  if (body->is_settled) settle(p, inner, runs, &record, scratch);
  record.instructions =
      sp_add_records(p, first ? inner->instructions.items + first : inner->instructions.items,
                     inner->instructions.count - first, sizeof(sp_plan_instruction));
  record.inputs = add_slots(p, inner->input_addresses);
  record.results = sp_add_records(p, body->results, count, sizeof *body->results);
  return record;
}

// ---- The op

static int point_at(sp_planner *p, sp_memory memory) {
  return sp_pointer_to(p, memory.region->buffer, memory.address->offset);
}

static int point_at_operand(const controller *c, int operand) {
  return point_at(c->p, sp_memory_of(c->p->fusion, c->def->operands.items[operand]));
}

// A dim that varies has a slot of its own, which the routine sets before each trip.
static void plan_operands(controller *c) {
  sp_planner *p = c->p;
  const sp_node *node = c->control->node;
  const sp_control_launch *record = &c->record;
  SP_ARRAY(sp_body_operand) operands = {0};
  for (int i = 0; i < node->operands.count - !node->loop; i++) {
    sp_value x = node->operands.items[i + !node->loop];
    const bool is_carried = i < record->carries,
               is_captured = i >= record->carries + record->scanned;
    const int place = c->control->operands[i], first_axis = !is_carried && !is_captured;
    const sp_ints dims = dims_of(p, x, first_axis);
    if (is_carried) c->sizes[i] = new_slots(p, c->control->is_open ? dims.count : 0);
    for (int axis = 0; axis < dims.count; axis++) {
      const bool varies = is_carried && node->loop && node->loop->varying[i] & SP_AXIS(axis);
      SP_PUSH(p->arena, &c->input_dims, varies ? c->sizes[i].items[axis] : dims.items[axis]);
      c->varies |= varies;
    }
    SP_PUSH(p->arena, &operands,
            (sp_body_operand){place < 0 ? NOT_PRESENT : point_at_operand(c, place),
                              is_captured ? sp_slot_of(p, 0) : bytes_of(p, x, first_axis)});
  }
  c->record.operands = SP_ADD_RECORDS(p, operands);
}

static bool is_updated_in_place(const sp_lowered_body *body, int carry) {
  for (int i = 0; i < body->updates.count; i++) {
    if (body->updates.items[i].result == carry) return true;
  }
  return false;
}

static sp_control_result closed_result(const controller *c, int index) {
  sp_planner *p = c->p;
  sp_value value = c->control->node->results.items[index];
  const bool is_carried = index < c->record.carries,
             is_stacked = c->control->node->loop && !is_carried;
  const bool needs_spare = is_carried && !is_updated_in_place(c->control->bodies, index);
  return (sp_control_result){
      .memory = point_at(p, sp_storage_of(p->fusion, c->def->outputs.items[index])->memory),
      .spare = needs_spare ? sp_pointer_to_new(p, bytes_of(p, value, 0)) : NOT_PRESENT,
      .bytes = bytes_of(p, value, is_stacked)};
}

static sp_control_result open_result(controller *c, int index) {
  sp_planner *p = c->p;
  const sp_node *node = c->control->node;
  sp_value value = node->results.items[index];
  const bool is_carried = index < c->record.carries, is_stacked = node->loop && !is_carried;
  sp_control_result result = {.memory = sp_new_slot(p), .capacity = sp_new_slot(p)};
  c->control->addresses[index] = result.memory;
  if (!is_carried) c->sizes[index] = new_slots(p, value->rank - is_stacked);
  result.sizes = add_slots(p, c->sizes[index]);
  if (is_carried) {
    result.starts = add_slots(p, dims_of(p, node->operands.items[index], 0));
    result.next_sizes = add_slots(p, new_slots(p, value->rank));
  } else if (is_stacked) {
    sp_ints zeros = {0};
    while (zeros.count < value->rank - 1) SP_PUSH(p->arena, &zeros, sp_slot_of(p, 0));
    result.starts = add_slots(p, zeros);
    result.uneven =
        sp_add_message(p, &node->origin, sp_uneven_output_message(p->arena, node, index));
  }
  for (int axis = is_stacked; axis < value->rank; axis++) {
    sp_dim dim = value->dims[axis];
    if (sp_is_new_symbol(node, dim))
      sp_set_symbol_slot(p, dim, c->sizes[index].items[axis - is_stacked]);
  }
  return result;
}

// For each body, a slot that is 1 if it may run.
static void plan_choice(controller *c, int *runs) {
  sp_planner *p = c->p;
  const sp_loop *loop = c->control->node->loop;
  sp_control_launch *record = &c->record;
  runs[0] = runs[1] = sp_slot_of(p, 1);
  if (loop && loop->is_while) {
    sp_set_symbol_slot(p, loop->trips, record->trips = sp_new_slot(p));
  } else if (loop) {
    record->trips = sp_slot_for_dim(p, sp_simplify(loop->trips));
    runs[0] = sp_slot_op(p, PLAN_LESS, sp_slot_of(p, 0), record->trips);
  } else if (c->control->condition) {
    runs[0] = record->condition = sp_slot_for_dim(p, c->control->condition);
    runs[1] = sp_slot_op(p, PLAN_EQUAL, runs[0], sp_slot_of(p, 0));
  } else {
    record->predicate = point_at_operand(c, c->def->operands.count - 1);
  }
}

sp_launch sp_plan_control(sp_planner *p, const sp_def *def, int *scratch) {
  const sp_node *node = def->control->node;
  const sp_loop *loop = node->loop;
  controller c = {
      p,
      def,
      def->control,
      SP_NEW(p->arena, int, 1),
      .sizes = SP_NEW(p->arena, sp_ints, node->results.count),
      .record = {.kind = CONTROL_COND, .is_open = def->control->is_open, .predicate = NOT_PRESENT}};
  if (loop) {
    c.record.kind = loop->is_while ? CONTROL_WHILE : CONTROL_SCAN;
    c.record.carries = loop->carries;
    c.record.scanned = loop->scanned;
    c.record.is_reversed = loop->is_reversed;
  }
  int runs[2] = {0};
  plan_choice(&c, runs);
  plan_operands(&c);
  SP_ARRAY(sp_control_result) results = {0};
  for (int i = 0; i < node->results.count; i++)
    SP_PUSH(p->arena, &results, c.record.is_open ? open_result(&c, i) : closed_result(&c, i));
  c.record.results = SP_ADD_RECORDS(p, results);
  for (int i = 0; i < def->control->count; i++)
    c.record.bodies[i] = plan_body(&c, i, runs[i], scratch);
  *c.launch = p->launches.count;
  return (sp_launch){ROUTINE_CONTROL, SP_ADD_RECORD(p, c.record)};
}
