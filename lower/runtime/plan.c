#include "lower/runtime/plan.h"

enum { MOST_DIMS = 16 };

static i64 divide_down(i64 a, i64 b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

static inline i64 compute(i32 op, i64 a, i64 b) {
  i64 result;
  if (op >= PLAN_AND) {
    if (op == PLAN_FIRST) return a == PLAN_NO_VALUE ? b : a;
    if (op == PLAN_IF) return a == 1 ? b : PLAN_NO_VALUE;
    if (a == (op == PLAN_OR) || b == (op == PLAN_OR)) return op == PLAN_OR;
  }
  if (a == PLAN_NO_VALUE || b == PLAN_NO_VALUE) return PLAN_NO_VALUE;
  switch (op) {
    case PLAN_ADD: return __builtin_add_overflow(a, b, &result) ? PLAN_NO_VALUE : result;
    case PLAN_MUL: return __builtin_mul_overflow(a, b, &result) ? PLAN_NO_VALUE : result;
    case PLAN_FLOOR_DIV: return b ? divide_down(a, b) : PLAN_NO_VALUE;
    case PLAN_MOD: return b ? a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0) : PLAN_NO_VALUE;
    case PLAN_MIN: return a < b ? a : b;
    case PLAN_MAX: return a > b ? a : b;
    case PLAN_BROADCAST: return a == 1 ? b : b == 1 || a == b ? a : PLAN_NO_VALUE;
    case PLAN_EQUAL: return a == b;
    case PLAN_LESS: return a < b;
    default: return a;
  }
}

RUNTIME_API i64 sp_plan_compute(i32 op, i64 a, i64 b) { return compute(op, a, b); }

RUNTIME_API void sp_run_share(void *data, i64 share, int worker) {
  const sp_plan_job *job = data;
  i64 each = job->tasks / job->shares, extra = job->tasks % job->shares,
      begin = share * each + least(share, extra);
  job->function(job->pointers, job->sizes, begin, begin + each + (share < extra),
                job->scratch + worker * job->scratch_size);
}

static char *resolve(sp_plan_run *run, sp_plan_pointer pointer) {
  const void *base = pointer.place == PLAN_IN_INPUT      ? run->input_data(run, pointer.index)
                     : pointer.place == PLAN_IN_CONSTANT ? run->constants[pointer.index]
                     : pointer.place == PLAN_IN_RESULT
                         ? run->bases[pointer.index]
                         : run->bases[run->plan->result_count + pointer.index];
  // An empty view may have no memory, or start anywhere.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return (char *)((u64)base + (u64)run->slots[pointer.offset]);
}

static void run_step(sp_plan_run *run, const sp_plan_step *step, char *workspace) {
  const sp_plan *plan = run->plan;
  const i64 *slots = run->slots;
  if (slots[step->tasks] == 0) return;
  char **pointers = run->bases + plan->result_count + plan->stage_count;
  i64 *sizes = run->slots + plan->slot_count;
  for (int i = 0; i < step->pointer_count; i++)
    pointers[i] = resolve(run, plan->pointers[step->first_pointer + i]);
  for (int i = 0; i < step->size_count; i++) sizes[i] = slots[plan->lists[step->first_size + i]];
  if (step->function < 0) {
    run->run_opaque(run, ~step->function, pointers, sizes);
    return;
  }
  sp_plan_job job = {.function = plan->functions[step->function],
                     .pointers = pointers,
                     .sizes = sizes,
                     .tasks = slots[step->tasks],
                     .scratch_size = slots[step->scratch_size],
                     .scratch = workspace};
  u64 work = (u64)slots[step->work];
  job.workers = (int)least(least(run->workers, job.tasks), (i64)(work / PLAN_LEAST_WORK));
  if (job.workers)
    job.shares =
        least(job.tasks, job.workers * (i64)(1 + work / PLAN_MOST_WORK / (u64)job.workers));
  if (job.shares > 1) {
    run->run_shares(run, &job);
  } else {
    job.function(pointers, sizes, 0, job.tasks, job.scratch);
  }
  for (int i = 0; i < 2 && step->answer >= 0; i++) run->slots[step->answer + i] = sizes[i];
}

// Returns the stage's workspace, or NULL to stop.
static char *start_stage(sp_plan_run *run, int stage, i64 bytes) {
  const sp_plan *plan = run->plan;
  for (int i = 0; i < plan->result_count; i++) {
    const sp_plan_result *result = &plan->results[i];
    if (result->stage != stage && !run->wants_shapes) continue;
    i64 shape[MOST_DIMS];
    for (int axis = 0; axis < result->rank; axis++) {
      i32 slot = plan->lists[result->first_dim + axis];
      shape[axis] = slot >= 0 ? run->slots[slot] : run->wants_shapes ? -1 : run->slots[~slot];
    }
    if (!run->find_result(run, i, shape, &run->bases[i])) return 0;
  }
  char **workspace = &run->bases[plan->result_count + stage];
  *workspace = (char *)run->slots;  // Any address will do for no bytes.
  if (bytes && !run->find_workspace(run, stage, bytes + PLAN_ALIGNMENT, workspace)) return 0;
  return *workspace += bytes ? -(u64)*workspace % PLAN_ALIGNMENT : 0;
}

RUNTIME_API int sp_execute(sp_plan_run *run) {
  const sp_plan *plan = run->plan;
  i64 *slots = run->slots;
  __builtin_memcpy(slots, plan->slots, (u64)plan->slot_count * sizeof *slots);
  slots[PLAN_WORKERS_SLOT] = run->workers;
  char *workspace = 0;
  for (const sp_instruction *i = plan->instructions, *end = i + plan->instruction_count; i < end;
       i++) {
    if (i->op < PLAN_INPUT) {
      slots[i->result] = compute(i->op, slots[i->a], slots[i->b]);
    } else if (i->op == PLAN_INPUT) {
      slots[i->result] = run->input_shape(run, i->a)[i->b];
    } else if (i->op == PLAN_CHECK) {
      if (slots[i->a] != 1) return i->b;
    } else if (i->op == PLAN_STAGE) {
      if (!(workspace = start_stage(run, i->b, slots[i->a]))) return PLAN_STOPPED;
      if (run->wants_shapes) break;
    } else {
      if (run->poll) run->poll(run);
      run_step(run, &plan->steps[i->a], workspace);
    }
  }
  return PLAN_DONE;
}

RUNTIME_API void sp_format_message(const sp_plan_run *run, int message, char *text, i64 capacity) {
  const sp_plan_message *m = &run->plan->messages[message];
  const i32 *slot = run->plan->lists + m->first_slot;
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
