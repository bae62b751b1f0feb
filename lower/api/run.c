// One run of an executable: the callbacks through which the executor reaches the host.
#include <string.h>

#include "lower/api/program.h"
#include "lower/host/pool.h"

// Memory from the allocator, which a run holds until it ends.
typedef struct block {
  _Alignas(16) struct block *next;
} block;

// The plan's code is this library's own, so its callbacks may fail by unwinding.
typedef struct {
  sp_plan_run plan;  // First, so that the callbacks can reach the rest.
  sp_run *run;
  sp_executable *executable;
  sp_workspace *workspace;
  block *others;
} hosted_run;

static void *take_block(hosted_run *r, size_t size) {
  block *taken = sp_allocate(r->run->context, sizeof *taken + size);
  *taken = (block){r->others};
  r->others = taken;
  return taken + 1;
}

static const i64 *input_shape(sp_plan_run *run, int input) {
  return ((hosted_run *)run)->run->inputs[input].shape;
}
static const void *input_data(sp_plan_run *run, int input) {
  return ((hosted_run *)run)->run->inputs[input].data;
}

static int find_result(sp_plan_run *plan, int index, const i64 *shape, char **data) {
  sp_run *run = ((hosted_run *)plan)->run;
  sp_value value = run->program->function->results.items[index];
  sp_tensor wanted;
  wanted.dtype = value->dtype;
  wanted.rank = value->rank;
  wanted.data = NULL;
  for (int axis = 0; axis < SP_MAX_RANK; axis++)
    wanted.shape[axis] = axis < value->rank ? shape[axis] : 0;
  if (plan->wants_shapes) run->results[index] = wanted;
  if (!plan->wants_shapes) *data = sp_result_buffer(run, index, &wanted);
  return 1;
}

static int find_workspace(sp_plan_run *plan, int stage, i64 bytes, char **data) {
  hosted_run *r = (hosted_run *)plan;
  const sp_run_options *options = &r->run->options;
  size_t size = (size_t)bytes;
  if (plan->wants_shapes) {
    *r->run->workspace_size = size;
  } else if (stage > 0) {
    *data = take_block(r, size);
  } else if (options->workspace) {
    if (options->workspace_size < size)
      sp_fail(r->run->context, SP_ERROR_INVALID,
              "the workspace has %zu bytes, but these shapes need %zu", options->workspace_size,
              size);
    *data = options->workspace;
  } else {
    *data =
        sp_take_workspace(r->run->context, &r->executable->spare_workspace, size, &r->workspace);
  }
  return 1;
}

static void run_shares(sp_plan_run *plan, int count, void (*work)(void *, i64, int), void *data) {
  const hosted_run *r = (hosted_run *)plan;
  const sp_compile_options *options = &r->run->program->options;
  const sp_tasks tasks = {.run = work,
                          .job = data,
                          .count = count,
                          .threads = plan->workers,
                          .cancel = r->run->context->cancel,
                          .parallel_for = options->parallel_for,
                          .user = options->user};
  if (!sp_run_tasks(&tasks)) sp_fail_cancelled(r->run->context);
}

static void observe(sp_plan_run *plan, int launch, int is_done) {
  sp_profile_launch(((hosted_run *)plan)->run->profile, launch, is_done);
}

static void poll_host(sp_plan_run *plan) {
  sp_stop_if_cancelled(((hosted_run *)plan)->run->context);
}

static void run_opaque(sp_plan_run *plan, const sp_worker *w, const void *data) {
  hosted_run *r = (hosted_run *)plan;
  const sp_opaque_launch *record = data;
  const sp_node *node = r->executable->opaque_calls[record->call];
  const int operands = node->operands.count;
  sp_tensor *tensors = take_block(r, (size_t)record->tensors.count * sizeof *tensors);
  for (int i = 0; i < record->tensors.count; i++) {
    const sp_dense_tensor *tensor = RECORDS(w, sp_dense_tensor, record->tensors) + i;
    sp_value value = i < operands ? node->operands.items[i] : node->results.items[i - operands];
    tensors[i] = (sp_tensor){value->dtype, value->rank, .data = pointer_at(w, tensor->pointer)};
    for (int axis = 0; axis < value->rank; axis++)
      tensors[i].shape[axis] = w->slots[w->words[tensor->dims.first + axis]];
  }
  if (node->op->host.run(node->op->host.user, node, tensors, tensors + operands) != SP_OK) {
    sp_fail(r->run->context, SP_ERROR_INVALID, "the opaque op %s failed", node->op->spec.name);
  }
  block *used = r->others;  // A loop may make any number of calls.
  r->others = used->next;
  sp_release(r->run->context, used);
}

static void warn_of_updates(sp_error *error) {
  static const char warning[] = "; donated inputs may already have changed";
  const size_t length = strnlen(error->message, sizeof error->message - sizeof warning);
  memcpy(error->message + length, warning, sizeof warning);
}

static bool execute(hosted_run *r) {
  enum { ON_STACK = 2048 };
  const sp_plan *plan = r->plan.plan;
  sp_context *context = r->run->context;
  sp_guard guard;
  i64 slots[ON_STACK];
  if (SP_FAILED(context, &guard)) {
    if (r->plan.slots && r->plan.slots[r->executable->is_updating])
      warn_of_updates(&context->raised);
    r->plan.slots = NULL;
    return false;
  }
  r->plan.slots = plan->slot_count <= ON_STACK
                      ? slots
                      : take_block(r, (size_t)plan->slot_count * sizeof *slots);
  const int message = r->executable->prebuilt->execute(&r->plan);
  if (message >= 0) {
    char text[sizeof context->raised.message];
    r->executable->prebuilt->format_message(&r->plan, message, text, sizeof text);
    sp_fail_check(context, plan->messages[message].line, plan->messages[message].column, text);
  }
  if (r->run->profile) sp_profile_sizes(r->run->profile, r->plan.slots);
  r->plan.slots = NULL;
  SP_RETURN(context, true);
}

void sp_run_executable(sp_run *run) {
  sp_executable *executable = run->program->executable;
  if (!run->workspace_size)
    sp_finish_constants(executable, run->context, (pthread_mutex_t *)&run->program->turn);
  hosted_run r = {.plan = {.plan = &executable->plan,
                           .constants = executable->constants,
                           .workers = run->program->workers,
                           .wants_shapes = run->workspace_size != NULL,
                           .input_shape = input_shape,
                           .input_data = input_data,
                           .find_result = find_result,
                           .find_workspace = find_workspace,
                           .run_shares = run_shares,
                           .run_opaque = run_opaque,
                           .poll = run->options.cancelled ? poll_host : NULL,
                           .observe = run->profile ? observe : NULL},
                  .run = run,
                  .executable = executable};
  bool done = execute(&r);
  if (!run->workspace_size)
    sp_return_workspace(run->context, &executable->spare_workspace, r.workspace);
  for (block *next; r.others; r.others = next) {
    next = r.others->next;
    sp_release(run->context, r.others);
  }
  if (!done) sp_fail_again(run->context);
}
