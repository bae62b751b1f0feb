// Branches and loops. A failure inside a body is left in the run's `outcome`.
#pragma once

#include "lower/runtime/bodies.h"
#include "lower/runtime/execute.h"

enum { TRIPS_BETWEEN_POLLS = 256 };  // Each launch polls too, but a body may have none.

typedef struct {
  sp_worker w;  // A body with stages of its own moves the scratch.
  const sp_control_launch *record;
  const sp_body *body;
  const sp_body_operand *operands;
  const sp_control_result *results;
  const sp_body_result *inner;
  const i32 *inputs;
} running;

static int run_span(running *r, sp_span span) {
  r->w.run->outcome = execute(&r->w, RECORDS(&r->w, sp_plan_instruction, span), span.count);
  return r->w.run->outcome == PLAN_DONE;
}

INLINE void copy_bytes(i64 to, i64 from, i64 bytes) {
  if (bytes && to != from) __builtin_memcpy(moved(0, to), moved(0, from), (u64)bytes);
}

INLINE i64 address_at(const running *r, i32 pointer) { return (i64)pointer_at(&r->w, pointer); }

static void copy_slots(const running *r, sp_span to, sp_span from) {
  const i32 *words = r->w.words;
  for (int i = 0; i < to.count; i++)
    r->w.slots[words[to.first + i]] = r->w.slots[words[from.first + i]];
}

static running start_body(const sp_worker *w, const sp_control_launch *record, int which) {
  const sp_body *body = &record->bodies[which];
  running r = {*w,
               record,
               body,
               RECORDS(w, sp_body_operand, record->operands),
               RECORDS(w, sp_control_result, record->results),
               RECORDS(w, sp_body_result, body->results),
               RECORDS(w, i32, body->inputs)};
  if (body->workspace != NOT_PRESENT) w->slots[body->base] = address_at(&r, body->workspace);
  for (int i = 0; i < record->operands.count; i++) {
    if (r.operands[i].operand != NOT_PRESENT)
      w->slots[r.inputs[i]] = address_at(&r, r.operands[i].operand);
  }
  return r;
}

static void run_branch(const sp_worker *w, const sp_control_launch *record) {
  i64 *slots = w->slots;
  const i64 truth = record->predicate == NOT_PRESENT ? slots[record->condition]
                                                     : *pointer_at(w, record->predicate);
  running r = start_body(w, record, truth != 1);
  for (int i = 0; i < record->results.count && !record->is_open; i++)
    slots[r.inner[i].address] = address_at(&r, r.results[i].memory);
  if (!run_span(&r, r.body->checks) || !run_span(&r, r.body->instructions)) return;
  for (int i = 0; i < record->results.count && record->is_open; i++) {
    slots[r.results[i].memory] = slots[r.inner[i].address];
    copy_slots(&r, r.results[i].sizes, r.inner[i].dims);
  }
}

// ---- Loops

INLINE int goes_on(const running *r, i64 trip) {
  sp_plan_run *run = r->w.run;
  if (run->poll && trip % TRIPS_BETWEEN_POLLS == TRIPS_BETWEEN_POLLS - 1) run->poll(run);
  if (r->record->kind == CONTROL_SCAN) return trip < r->w.slots[r->record->trips];
  return *moved(0, r->w.slots[r->inputs[0]]);
}

// Moves each scanned input by that many rows.
INLINE void move_inputs(const running *r, i64 rows) {
  i64 *slots = r->w.slots;
  for (int i = r->record->carries; i < r->record->carries + r->record->scanned; i++)
    slots[r->inputs[i]] += rows * slots[r->operands[i].bytes];
}

INLINE void move_outputs(const running *r, i64 rows) {
  i64 *slots = r->w.slots;
  for (int i = r->record->carries; i < r->record->results.count; i++)
    slots[r->inner[i].address] += rows * slots[r->results[i].bytes];
}

INLINE i64 first_row(const running *r) {
  return r->record->is_reversed ? r->w.slots[r->record->trips] - 1 : 0;
}

// A carry is written to its result and its spare in turn, so that a scan's last trip writes the
// result. The first trip reads the operand itself, unless the carry is updated in place.
static void place_carries(const running *r) {
  i64 *slots = r->w.slots;
  const int starts_in_spare = r->record->kind == CONTROL_SCAN && slots[r->record->trips] % 2 == 0;
  for (int i = 0; i < r->record->carries; i++) {
    const sp_control_result *carry = &r->results[i];
    const int is_in_place = carry->spare == NOT_PRESENT;
    slots[r->inner[i].address] =
        address_at(r, starts_in_spare && !is_in_place ? carry->spare : carry->memory);
    if (!is_in_place) continue;
    copy_bytes(slots[r->inner[i].address], slots[r->inputs[i]], slots[r->operands[i].bytes]);
    slots[r->inputs[i]] = slots[r->inner[i].address];
  }
}

INLINE void turn_carries(const running *r, int is_first) {
  i64 *slots = r->w.slots;
  for (int i = 0; i < r->record->carries; i++) {
    const sp_control_result *carry = &r->results[i];
    i64 written = slots[r->inner[i].address], other = slots[r->inputs[i]];
    if (is_first && carry->spare != NOT_PRESENT) {
      other = address_at(r, carry->memory);
      if (other == written) other = address_at(r, carry->spare);
    }
    slots[r->inputs[i]] = written;
    slots[r->inner[i].address] = other;
  }
}

// Each kind of loop returns its count of trips, which means nothing if one failed.
static i64 run_closed_loop(running *r) {
  const sp_control_launch *record = r->record;
  i64 *slots = r->w.slots;
  const i64 step = record->is_reversed ? -1 : 1;
  place_carries(r);
  for (int i = record->carries; i < record->results.count; i++)
    slots[r->inner[i].address] = address_at(r, r->results[i].memory);
  move_inputs(r, first_row(r));
  move_outputs(r, first_row(r));
  i64 trip = 0;
  for (; goes_on(r, trip); trip++) {
    if ((!trip && !run_span(r, r->body->checks)) || !run_span(r, r->body->instructions)) return 0;
    turn_carries(r, !trip);
    move_inputs(r, step);
    move_outputs(r, step);
  }
  for (int i = 0; i < record->carries; i++)
    copy_bytes(address_at(r, r->results[i].memory), slots[r->inputs[i]],
               slots[r->operands[i].bytes]);
  return trip;
}

// ---- Open loops. A carry's own buffer holds it while the body fills the other.

INLINE void swap_slots(i64 *slots, i32 a, i32 b) {
  const i64 held = slots[a];
  slots[a] = slots[b];
  slots[b] = held;
}

// A body's result may have the very slot of another carry's dim, so all are read before any is set.
static void take_carries(const running *r) {
  i64 *slots = r->w.slots;
  for (int i = 0; i < r->record->carries; i++) {
    swap_slots(slots, r->results[i].memory, r->inner[i].address);
    swap_slots(slots, r->results[i].capacity, r->inner[i].capacity);
    slots[r->inputs[i]] = slots[r->results[i].memory];
    copy_slots(r, r->results[i].next_sizes, r->inner[i].dims);
  }
  for (int i = 0; i < r->record->carries; i++)
    copy_slots(r, r->results[i].sizes, r->results[i].next_sizes);
}

static int have_same_values(const running *r, sp_span a, sp_span b) {
  const i32 *words = r->w.words;
  for (int i = 0; i < a.count; i++) {
    if (r->w.slots[words[a.first + i]] != r->w.slots[words[b.first + i]]) return 0;
  }
  return 1;
}

// A scan takes the room for all of its rows at once.
static int stack_row(running *r, int result, i64 trip) {
  const sp_control_result *stack = &r->results[result];
  const sp_body_result *row = &r->inner[result];
  i64 *slots = r->w.slots;
  if (!trip) copy_slots(r, stack->sizes, row->dims);
  if (!have_same_values(r, stack->sizes, row->dims)) {
    r->w.run->outcome = stack->uneven;
    return 0;
  }
  const int is_scan = r->record->kind == CONTROL_SCAN;
  const i64 bytes = slots[row->bytes], old = slots[stack->memory];
  const i64 wanted = sp_plan_compute(PLAN_MUL, is_scan ? slots[r->record->trips] : trip + 1, bytes);
  if (!reserve(&r->w, stack->memory, stack->capacity, wanted)) {
    r->w.run->outcome = PLAN_STOPPED;
    return 0;
  }
  copy_bytes(slots[stack->memory], old, trip * bytes);
  const i64 at = r->record->is_reversed ? first_row(r) - trip : trip;
  copy_bytes(slots[stack->memory] + at * bytes, slots[row->address], bytes);
  return 1;
}

// The operands' memory may be used again, so with no trip the carries are copies.
static void give_starts(running *r) {
  i64 *slots = r->w.slots;
  for (int i = 0; i < r->record->carries; i++) {
    const i64 bytes = slots[r->operands[i].bytes];
    if (!reserve(&r->w, r->results[i].memory, r->results[i].capacity, bytes)) {
      r->w.run->outcome = PLAN_STOPPED;
      return;
    }
    copy_bytes(slots[r->results[i].memory], slots[r->inputs[i]], bytes);
  }
}

static i64 run_open_loop(running *r) {
  const sp_control_launch *record = r->record;
  for (int i = 0; i < record->results.count; i++)
    copy_slots(r, r->results[i].sizes, r->results[i].starts);
  move_inputs(r, first_row(r));
  i64 trip = 0;
  for (; goes_on(r, trip); trip++) {
    if ((!trip && !run_span(r, r->body->checks)) || !run_span(r, r->body->instructions)) return 0;
    for (int i = record->carries; i < record->results.count; i++) {
      if (!stack_row(r, i, trip)) return 0;
    }
    take_carries(r);
    move_inputs(r, record->is_reversed ? -1 : 1);
  }
  if (!trip) give_starts(r);
  return trip;
}

static void run_control(const sp_worker *w, const void *data) {
  const sp_control_launch *record = data;
  if (record->kind == CONTROL_COND) {
    run_branch(w, record);
    return;
  }
  running r = start_body(w, record, 0);
  const i64 trips = record->is_open ? run_open_loop(&r) : run_closed_loop(&r);
  if (record->kind == CONTROL_WHILE) w->slots[record->trips] = trips;
}
