// The native back end: a plan and its compiled kernels, loaded into this process.
#include <dlfcn.h>
#include <string.h>

#include "lower/backend/c/jit.h"
#include "lower/emit/sources.h"
#include "lower/host/cpu.h"
#include "lower/host/pool.h"
#include "lower/host/quota.h"
#include "lower/host/workspace.h"
#include "lower/lower.h"
#include "lower/program.h"

// Memory from the allocator, which a run holds until it ends.
typedef struct block {
  _Alignas(16) struct block *next;
} block;

struct sp_native {
  sp_arena arena;
  sp_plan plan;
  const char **constants;
  const sp_node **opaque_calls;
  sp_library library;
  int workers;
  sp_spare_workspace spare_workspace;
};

static void look_for_compiler(sp_arena *arena, void *found) {
  *(bool *)found = sp_find_compiler(arena) != NULL;
}

bool sp_has_compiler(sp_context *context) {
  bool found;
  sp_with_arena(context, look_for_compiler, &found);
  return found;
}

static sp_kernel_function **load_functions(struct sp_native *native, const sp_planner *p) {
  sp_kernel_function **functions = SP_NEW(&native->arena, sp_kernel_function *, p->functions.count);
  for (int i = 0; i < p->functions.count; i++) {
    const sp_plan_function *function = &p->functions.items[i];
    if (function->source && !native->library.handle) {
      sp_text source = {p->arena};
      sp_write(&source, sp_source_target_h);
      sp_write_kernels(&source, p, "");
      sp_load_source(p->arena, source.bytes, &native->library);
    }
    functions[i] = function->source
                       ? (sp_kernel_function *)dlsym(native->library.handle, function->name)
                       : function->core;
    if (!functions[i])
      sp_fail(p->f->context, SP_ERROR_COMPILER, "the compiled library lacks %s", function->name);
  }
  return functions;
}

#define KEEP(native, array) SP_COPY(&(native)->arena, (array).items, (array).count)

static void build(sp_arena *scratch, void *data) {
  const sp_program *program = data;
  struct sp_native *native = program->native;
  sp_planner p;
  sp_plan_function_into(&p, scratch, program->function);
  for (int i = 0; i < p.messages.count; i++)
    p.messages.items[i].text = sp_arena_string(&native->arena, p.messages.items[i].text);
  native->plan = (sp_plan){KEEP(native, p.instructions),
                           KEEP(native, p.slots),
                           KEEP(native, p.lists),
                           KEEP(native, p.pointers),
                           KEEP(native, p.steps),
                           KEEP(native, p.messages),
                           KEEP(native, p.results),
                           load_functions(native, &p),
                           p.instructions.count,
                           p.slots.count,
                           p.results.count,
                           p.lowering.stage_count,
                           p.most_arguments};
  native->opaque_calls = KEEP(native, p.opaque_calls);
  native->constants = SP_NEW(&native->arena, const char *, p.constants.count);
  for (int i = 0; i < p.constants.count; i++) {
    sp_tensor constant;
    sp_value_data(p.constants.items[i], &constant);
    native->constants[i] = constant.data;
  }
}

void sp_build_native(sp_program *program) {
  sp_context *context = program->context;
  sp_function *f = program->function;
  program->function = NULL;  // The pass frees it, even if it fails.
  program->function = sp_widen_narrow_ops(f);
  struct sp_native *native = program->native = sp_allocate(context, sizeof *native);
  int cpus = (int)sp_least(sp_usable_cpus(), SP_MAX_THREADS);
  *native = (struct sp_native){
      {context}, .workers = program->options.threads ? program->options.threads : cpus};
  sp_retain_pool(cpus);
  sp_with_arena(context, build, program);
}

void sp_free_native(sp_program *program) {
  struct sp_native *native = program->native;
  if (!native) return;
  sp_release_pool();
  sp_unload(&native->library);
  sp_arena_free(&native->arena);
  sp_free_workspace(program->context, &native->spare_workspace);
  sp_release(program->context, native);
}

// The plan's code is this library's own, so its callbacks may fail by unwinding.
typedef struct {
  sp_plan_run plan;  // First, so that the callbacks can reach the rest.
  sp_run *run;
  struct sp_native *native;
  sp_workspace *workspace;
  block *others;
} native_run;

static void *take_block(native_run *r, size_t size) {
  block *taken = sp_allocate(r->run->context, sizeof *taken + size);
  *taken = (block){r->others};
  r->others = taken;
  return taken + 1;
}

static const i64 *input_shape(sp_plan_run *run, int input) {
  return ((native_run *)run)->run->inputs[input].shape;
}
static const void *input_data(sp_plan_run *run, int input) {
  return ((native_run *)run)->run->inputs[input].data;
}

static int find_result(sp_plan_run *plan, int index, const i64 *shape, char **data) {
  sp_run *run = ((native_run *)plan)->run;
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
  native_run *r = (native_run *)plan;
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
    *data = sp_take_workspace(r->run->context, &r->native->spare_workspace, size, &r->workspace);
  }
  return 1;
}

static void run_shares(sp_plan_run *plan, sp_plan_job *job) {
  const native_run *r = (native_run *)plan;
  const sp_compile_options *options = &r->run->program->options;
  sp_tasks tasks = {.run = sp_run_share,
                    .job = job,
                    .count = job->shares,
                    .threads = job->workers,
                    .cancel = r->run->context->cancel,
                    .parallel_for = options->parallel_for,
                    .user = options->user};
  if (!sp_run_tasks(&tasks)) sp_fail_cancelled(r->run->context);
}

static void poll_host(sp_plan_run *plan) {
  sp_stop_if_cancelled(((native_run *)plan)->run->context);
}

static void run_opaque(sp_plan_run *plan, int op, char *const *pointers, const i64 *sizes) {
  native_run *r = (native_run *)plan;
  const sp_node *node = r->native->opaque_calls[op];
  int operands = node->operands.count, count = operands + node->results.count;
  sp_tensor *tensors = take_block(r, (size_t)count * sizeof *tensors);
  for (int i = 0; i < count; i++, sizes += 1 + *sizes) {
    tensors[i] = (sp_tensor){
        (i < operands ? node->operands.items[i] : node->results.items[i - operands])->dtype,
        (int)*sizes, .data = pointers[i]};
    memcpy(tensors[i].shape, sizes + 1, (size_t)*sizes * sizeof *sizes);
  }
  if (node->op->host.run(node->op->host.user, node, tensors, tensors + operands) != SP_OK) {
    sp_fail(r->run->context, SP_ERROR_INVALID, "the opaque op %s failed", node->op->spec.name);
  }
}

static bool execute(native_run *r) {
  enum { ON_STACK = 2048 };
  const sp_plan *plan = r->plan.plan;
  sp_context *context = r->run->context;
  sp_guard guard;
  if (SP_FAILED(context, &guard)) return false;
  i64 slots[ON_STACK];
  char *bases[ON_STACK / 8];
  int slot_count = plan->slot_count + plan->most_arguments,
      base_count = plan->result_count + plan->stage_count + plan->most_arguments;
  r->plan.slots =
      slot_count <= SP_COUNT(slots) ? slots : take_block(r, (size_t)slot_count * sizeof *slots);
  r->plan.bases =
      base_count <= SP_COUNT(bases) ? bases : take_block(r, (size_t)base_count * sizeof *bases);
  int message = sp_execute(&r->plan);
  if (message >= 0) {
    char text[sizeof context->raised.message];
    sp_format_message(&r->plan, message, text, sizeof text);
    sp_fail_check(context, plan->messages[message].line, plan->messages[message].column, text);
  }
  r->plan.slots = NULL;
  r->plan.bases = NULL;
  SP_RETURN(context, true);
}

void sp_run_native(sp_run *run) {
  struct sp_native *native = run->program->native;
  native_run r = {
      {&native->plan, NULL, NULL, native->constants, native->workers, run->workspace_size != NULL,
       input_shape, input_data, find_result, find_workspace, run_shares, run_opaque,
       run->options.cancelled ? poll_host : NULL},
      run,
      native};
  bool done = execute(&r);
  if (!run->workspace_size)
    sp_return_workspace(run->context, &native->spare_workspace, r.workspace);
  for (block *next; r.others; r.others = next) {
    next = r.others->next;
    sp_release(run->context, r.others);
  }
  if (!done) sp_fail_again(run->context);
}
