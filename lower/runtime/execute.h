// The executor, which runs a plan's instructions in order.
#pragma once

#include "lower/runtime/worker.h"

enum { MOST_DIMS = 16 };

static int find_results(sp_plan_run *run, int stage) {
  const sp_plan *plan = run->plan;
  for (int i = 0; i < plan->result_count; i++) {
    const sp_plan_result *result = &plan->results[i];
    if (result->stage != stage && !run->wants_shapes) continue;
    const sp_result_dim *dims = (const sp_result_dim *)(plan->words + result->dims.first);
    i64 shape[MOST_DIMS];
    for (int axis = 0; axis < result->dims.count; axis++)
      shape[axis] = run->wants_shapes && dims[axis].is_from_data ? -1 : run->slots[dims[axis].slot];
    char *data = 0;
    if (!run->find_result(run, i, shape, &data)) return 0;
    run->slots[result->address] = (i64)data;
  }
  return 1;
}

INLINE char *aligned(const char *at) { return moved(at, (i64)(-(u64)at % PLAN_ALIGNMENT)); }

static int start_stage(sp_worker *w, int number) {
  sp_plan_run *run = w->run;
  const sp_plan_stage *stage = &run->plan->stages[number];
  i64 bytes = w->slots[stage->bytes];
  char *workspace = (char *)w->slots;  // Any address will do for no bytes.
  if (!find_results(run, number)) return 0;
  if (bytes && !run->find_workspace(run, number, bytes + PLAN_ALIGNMENT, &workspace)) return 0;
  w->scratch = aligned(workspace);
  w->scratch_bytes = w->slots[stage->scratch_bytes];
  w->slots[stage->address] = (i64)w->scratch;
  return 1;
}

// A buffer at least doubles when it grows, and the old one lasts until the run ends.
static int reserve(const sp_worker *w, i32 address, i32 capacity, i64 bytes) {
  const i64 too_many = __INT64_MAX__ / 4;
  if (bytes == PLAN_NO_VALUE || bytes > too_many) bytes = too_many;
  if (bytes <= w->slots[capacity]) return 1;
  char *data = 0;
  bytes = greatest(bytes, 2 * w->slots[capacity]);
  if (!w->run->find_workspace(w->run, 1, bytes + PLAN_ALIGNMENT, &data)) return 0;
  w->slots[address] = (i64)aligned(data);
  w->slots[capacity] = bytes;
  return 1;
}

// Returns PLAN_DONE, PLAN_STOPPED, or the number of the message of a check that failed.
INLINE int execute(sp_worker *w, const sp_plan_instruction *first, int count) {
  sp_plan_run *run = w->run;
  i64 *slots = w->slots;
  for (const sp_plan_instruction *i = first; i < first + count; i++) {
    switch (i->op) {
      case PLAN_INPUT_DIM: slots[i->result] = run->input_shape(run, i->a)[i->b]; break;
      case PLAN_INPUT_ADDRESS: slots[i->result] = (i64)run->input_data(run, i->a); break;
      case PLAN_CHECK:
        if (slots[i->a] != 1) return i->b;
        break;
      case PLAN_STAGE:
        if (!start_stage(w, i->a)) return PLAN_STOPPED;
        if (run->wants_shapes) return PLAN_DONE;
        break;
      case PLAN_COPY:
        if (slots[i->b])
          __builtin_memcpy(moved(0, slots[i->result]), pointer_at(w, i->a), (u64)slots[i->b]);
        break;
      case PLAN_LAUNCH:
        launch(w, i->a);
        if (run->outcome != PLAN_DONE) return run->outcome;
        break;
      case PLAN_RESERVE:
        if (!reserve(w, i->result, i->a, slots[i->b])) return PLAN_STOPPED;
        break;
      case PLAN_SCRATCH:
        w->scratch = moved(0, slots[i->a]);
        w->scratch_bytes = slots[i->b];
        break;
      default: slots[i->result] = sp_plan_compute(i->op, slots[i->a], slots[i->b]);
    }
  }
  return PLAN_DONE;
}

static int execute_plan(sp_plan_run *run) {
  const sp_plan *plan = run->plan;
  i64 *slots = run->slots;
  __builtin_memcpy(slots, plan->slots, (u64)plan->slot_count * sizeof *slots);
  slots[PLAN_WORKERS_SLOT] = run->workers;
  for (int i = 0; i < plan->constant_count; i++)
    slots[plan->constant_slots[i]] = (i64)run->constants[i];
  run->outcome = PLAN_DONE;
  sp_worker w = {.run = run, .slots = slots, .words = plan->words, .available = run->workers};
  return execute(&w, plan->instructions, plan->instruction_count);
}

static void format_message(const sp_plan_run *run, int message, char *text, i64 capacity) {
  const sp_plan_message *m = &run->plan->messages[message];
  const i32 *slot = run->plan->words + m->values.first;
  char *end = text + capacity - 1;
  for (const char *at = m->text; *at; at++) {
    char piece[24] = {*at};
    if (*at == 1) {
      i64 value = run->slots[*slot++];
      __builtin_snprintf(piece, sizeof piece, value == PLAN_NO_VALUE ? "undefined" : "%lld",
                         (long long)value);
    }
    for (const char *from = piece; *from && text < end;) *text++ = *from++;
  }
  *text = '\0';
}
