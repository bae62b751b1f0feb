// The public face of a compiled program, whichever back end runs it.
#include "lower/api/program.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "lower/backend/c/jit.h"
#include "lower/host/float_mode.h"
#include "lower/host/pool.h"
#include "lower/host/quota.h"

void sp_program_free(sp_program *program) {
  if (!program) return;
  if (program->executable) {
    sp_release_pool();
    sp_free_executable(program->executable);
    sp_release(program->context, program->executable);
  }
  sp_function_free(program->function);
  sp_context_free(program->own_context);
  pthread_mutex_destroy(&program->turn);
  sp_release(program->context, program);
}

sp_backend sp_program_backend(const sp_program *program) {
  return program ? program->options.backend : SP_BACKEND_REFERENCE;
}

// The evaluator fails through its function's context, which must not be the host's: that one may be
// busy on another thread.
static void move_to_own_context(sp_program *program) {
  sp_context *context = program->own_context = sp_context_new(&program->context->allocator);
  if (!context) sp_fail(program->context, SP_ERROR_MEMORY, "out of memory");
  sp_move_function(program->function, context);
}

// The executable holds the weights that it reads, so those that it has packed can go. An opaque
// op's callback may still ask for any of them.
static void release_weights(sp_function *f) {
  for (int i = 0; i < f->nodes.count; i++) {
    sp_node *node = (sp_node *)f->nodes.items[i];
    sp_release_blob(f->context, node->blob);
    node->blob = NULL;
  }
}

static void build_executable(sp_arena *arena, void *data) {
  sp_program *program = data;
  sp_backend *backend = &program->options.backend;
  if (*backend == SP_BACKEND_AUTO)
    *backend = sp_find_compiler(arena) ? SP_BACKEND_NATIVE : SP_BACKEND_INTERPRETER;
  const sp_back_end *back_end =
      *backend == SP_BACKEND_NATIVE ? &sp_c_back_end : &sp_interpreter_back_end;
  const int cpus = (int)sp_least(sp_usable_cpus(), SP_MAX_THREADS);
  program->workers = program->options.threads ? program->options.threads : cpus;
  program->executable = sp_allocate(program->context, sizeof *program->executable);
  *program->executable = (sp_executable){{program->context}};
  sp_retain_pool(cpus);
  sp_lowering lowering = {arena, program->function, back_end->scratch_bytes, program->options,
                          sp_has_vnni(sp_chosen_extension(program->context))};
  sp_lower(&lowering);
  sp_link(program->executable, &lowering, back_end);
  for (const sp_lowering *l = &lowering; l && !lowering.planner.opaque_calls.count; l = l->next)
    release_weights(l->f);
}

static void build(sp_program *program, const sp_function *function) {
  sp_backend backend = program->options.backend;
  if ((unsigned)backend > SP_BACKEND_INTERPRETER || program->options.threads < 0 ||
      program->options.threads > SP_MAX_THREADS) {
    sp_fail(program->context, SP_ERROR_INVALID,
            "the options need a back end, and from 0 to %d threads", SP_MAX_THREADS);
  }
  program->function = backend == SP_BACKEND_REFERENCE ? sp_decompose_to_evaluate(function)
                                                      : sp_decompose_to_run(function);
  sp_require_runnable(program->function);
  program->seed = sp_seed_index(program->function);
  sp_accept_donations(program);
  if (backend == SP_BACKEND_REFERENCE) {
    move_to_own_context(program);
  } else {
    sp_with_arena(program->context, build_executable, program);
  }
}

sp_program *sp_compile_function(const sp_function *function, const sp_compile_options *options) {
  sp_context *context = function->context;
  sp_program *program = sp_allocate(context, sizeof *program);
  *program = (sp_program){context, .options = *options};
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
  pthread_mutex_init(&program->turn, &attributes);
  pthread_mutexattr_destroy(&attributes);
  // Constants that are folded now must not depend on this thread's mode.
  sp_float_mode hosts_mode = sp_set_float_mode(SP_PLAIN_MODE);
  sp_guard guard;
  if (SP_FAILED(context, &guard)) {
    sp_set_float_mode(hosts_mode);
    sp_program_free(program);
    sp_fail_again(context);
  }
  build(program, function);
  sp_set_float_mode(hosts_mode);
  SP_RETURN(context, program);
}

sp_program *sp_compile_sized(const sp_function *function, const sp_compile_options *options,
                             size_t size) {
  if (!function) return NULL;
  SP_PUBLIC(function->context, NULL);
  sp_compile_options whole;
  sp_read_options(function->context, &whole, sizeof whole, options, size);
  SP_RETURN(function->context, sp_compile_function(function, &whole));
}

static void run_reference(sp_arena *arena, void *data) {
  sp_run *run = data;
  const sp_function *f = run->program->function;
  if (run->workspace_size) {
    sp_bind_inputs(arena, f, f->parameters.count, run->inputs);
    for (int i = 0; i < f->results.count; i++) {
      sp_value result = f->results.items[i];
      run->results[i] = (sp_tensor){result->dtype, result->rank};
      for (int axis = 0; axis < result->rank; axis++) {
        run->results[i].shape[axis] =
            result->dims[axis]->from_data ? SP_SIZE_FROM_DATA : sp_known_size(result->dims[axis]);
      }
    }
    return;
  }
  sp_tensor *results =
      SP_COPY(arena, sp_interpret(arena, f, f->parameters.count, run->inputs), f->results.count);
  for (int i = 0; i < f->results.count; i++) {
    sp_result_buffer(run, i, &results[i]);
    // A result may be an input itself, which another is about to overwrite.
    if (run->program->donors)
      results[i].data =
          sp_arena_copy(arena, results[i].data, sp_tensor_bytes(run->context, &results[i]), 1);
  }
  for (int i = 0; i < f->results.count; i++) {
    const size_t bytes = sp_tensor_bytes(run->context, &results[i]);
    if (bytes) memcpy(run->results[i].data, results[i].data, bytes);
  }
}

static void check_arguments(const sp_run *run, int input_count, int result_count) {
  const sp_function *f = run->program->function;
  sp_require_inputs(run->context, f, input_count, run->inputs);
  if (result_count != f->results.count || (result_count && !run->results)) {
    sp_fail(run->context, SP_ERROR_INVALID,
            "the function gives %d results, but there is room for %d", f->results.count,
            result_count);
  }
  for (int i = 0; i < input_count && !run->workspace_size; i++) {
    if (sp_element_count(&run->inputs[i]))
      sp_require(run->context, run->inputs[i].data, "an input's data");
    sp_require_aligned(run->context, &run->inputs[i]);
  }
  if (!run->workspace_size) sp_check_buffers(run);
}

// What the host passed, before it is checked.
typedef struct {
  int input_count, result_count;
  const sp_run_options *options;
  size_t options_size;
} host_call;

// A seed is left out if the inputs are one too few, or if it has no data. They are then copied,
// with a fresh seed in its place. Returns their count.
static int draw_missing_seed(sp_run *run, int given) {
  const int seed = run->program->seed, count = run->program->function->parameters.count;
  if (seed < 0 || (given && !run->inputs)) return given;
  if (given != count - 1 && (given != count || run->inputs[seed].data)) return given;
  if (getentropy(&run->seed, sizeof run->seed) != 0)
    sp_fail(run->context, SP_ERROR_IO, "cannot draw a seed: %s", strerror(errno));
  sp_tensor *all = run->seeded_inputs = sp_allocate(run->context, (size_t)count * sizeof *all);
  for (int i = 0; i < count; i++) {
    all[i] = i == seed ? (sp_tensor){SP_I64, .data = &run->seed}
                       : run->inputs[i - (i > seed && given < count)];
  }
  run->inputs = all;
  return count;
}

static bool attempt(sp_run *run, const host_call *call, bool *few, int capacity) {
  int result_count = call->result_count;
  sp_guard guard;
  if (SP_FAILED(run->context, &guard)) return false;
  sp_read_options(run->context, &run->options, sizeof run->options, call->options,
                  call->options_size);
  run->context->cancel = (sp_cancel){run->options.cancelled, run->options.user};
  check_arguments(run, draw_missing_seed(run, call->input_count), result_count);
  run->is_ours = result_count <= capacity ? few : sp_allocate(run->context, (size_t)result_count);
  memset(run->is_ours, 0, (size_t)result_count);
  if (run->program->executable) {
    sp_run_executable(run);
  } else {
    sp_with_arena(run->context, run_reference, run);
  }
  SP_RETURN(run->context, true);
}

static sp_status refuse(sp_error *error, const char *message) {
  if (error) {
    *error = (sp_error){SP_ERROR_INVALID};
    snprintf(error->message, sizeof error->message, "%s", message);
  }
  return SP_ERROR_INVALID;
}

static sp_status execute(sp_run run, host_call call, sp_error *error) {
  if (!run.program) return refuse(error, "the program is NULL");
  sp_program *program = (sp_program *)run.program;
  sp_context local;
  sp_context_init(&local, &program->context->allocator);
  run.context = program->executable ? &local : program->own_context;
  if (!program->executable && pthread_mutex_lock(&program->turn) != 0)
    return refuse(error, "the reference evaluator cannot run a program from inside its own run");
  bool few[1024];
  sp_float_mode hosts_mode = sp_get_float_mode(), mode = sp_mode_for_kernels(hosts_mode);
  if (mode != hosts_mode) sp_write_float_mode(mode);
  bool done = attempt(&run, &call, few, SP_COUNT(few));
  if (mode != hosts_mode) sp_write_float_mode(hosts_mode);
  sp_status status = done ? SP_OK : run.context->raised.status;
  if (!done && error) *error = run.context->raised;
  for (int i = 0; !done && run.is_ours && i < call.result_count; i++) {
    if (run.is_ours[i]) sp_tensor_free(run.context, &run.results[i]);
  }
  sp_release(run.context, run.seeded_inputs);
  if (run.is_ours != few) sp_release(run.context, run.is_ours);
  if (!program->executable) pthread_mutex_unlock(&program->turn);
  return status;
}

sp_status sp_program_shapes(const sp_program *program, int input_count, const sp_tensor *inputs,
                            int result_count, sp_tensor *results, size_t *workspace_size,
                            sp_error *error) {
  size_t size = 0;
  sp_status status = execute((sp_run){program, NULL, inputs, results, .workspace_size = &size},
                             (host_call){input_count, result_count}, error);
  if (workspace_size) *workspace_size = size;
  return status;
}

sp_status sp_program_run_sized(const sp_program *program, int input_count, const sp_tensor *inputs,
                               int result_count, sp_tensor *results, const sp_run_options *options,
                               size_t size, sp_error *error) {
  return execute((sp_run){program, NULL, inputs, results},
                 (host_call){input_count, result_count, options, size}, error);
}

sp_status sp_run_profiled(const sp_program *program, int input_count, const sp_tensor *inputs,
                          sp_tensor *results, sp_profile *profile, sp_error *error) {
  const sp_cancel *cancel = &program->context->cancel;
  const sp_run_options options = {.cancelled = cancel->cancelled, .user = cancel->user};
  return execute(
      (sp_run){program, NULL, inputs, results, .profile = profile},
      (host_call){input_count, program->function->results.count, &options, sizeof options}, error);
}
