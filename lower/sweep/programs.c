// The programs that a sweep compares, and running them.
#include <string.h>

#include "lower/sweep/sweep.h"

enum { GUARD_BYTES = 64, GUARD = 0xa5 };

// ---- Forms of the function

typedef struct {
  const sp_sweeper *s;
  const int64_t *pinned;  // May be NULL.
  bool widens;            // Its floats are all f64.
} form_request;

// An exported model would draw a seed of this name for itself, and a trial must give it.
static void rename_seed(sp_function *f, struct sp_result *seed) {
  const char *name = "seed";
  while (sp_find_input(f, name)) name = sp_format(&f->arena, "%s_", name);
  seed->name = NULL;
  sp_name_value(seed, name);
}

static void specialize(sp_replay *r) {
  const form_request *request = r->data;
  const sp_dims symbols = request->s->symbols;
  for (int i = 0; request->pinned && i < symbols.count; i++) {
    if (request->pinned[i] >= 0)
      sp_map_set_for(r->arena, &r->dims, symbols.items[i], sp_size_of(r->to, request->pinned[i]));
  }
  sp_replay_parameters(r);
  for (int i = 0; i < r->to->parameters.count; i++) {
    struct sp_result *parameter = (struct sp_result *)r->to->parameters.items[i];
    if (request->widens && sp_is_float(parameter->dtype)) parameter->dtype = SP_F64;
    if (sp_is_seed(parameter)) rename_seed(r->to, parameter);
  }
  r->widens_floats = request->widens;
  sp_replay_facts_first(r, false);
  sp_replay_body(r);
  sp_replay_results(r);
}

static void build_form(sp_sweeper *s, form_request request) {
  sp_function_free(s->form);
  sp_function_free(s->gradient);
  s->form = s->gradient = NULL;
  s->form = sp_run_pass(s->f, specialize, &request);
  if (s->differentiates) s->gradient = sp_grad_function(s->form, 0, NULL);
}

static void compile(const sp_function *f, sp_backend backend, sp_program **program) {
  sp_program_free(*program);
  *program = NULL;
  *program = sp_compile_function(f, &(sp_compile_options){backend});
}

static const sp_function *tested_function(const sp_sweeper *s) {
  return s->gradient ? s->gradient : s->form;
}

void sp_sweep_build_references(sp_sweeper *s) {
  build_form(s, (form_request){s});
  compile(s->form, SP_BACKEND_REFERENCE, &s->forward);
  compile(tested_function(s), SP_BACKEND_REFERENCE, &s->reference);
  build_form(s, (form_request){s, .widens = true});
  compile(tested_function(s), SP_BACKEND_REFERENCE, &s->exact);
  s->pinned = SP_NEW(s->arena, int64_t, s->symbols.count);
}

void sp_sweep_use_form(sp_sweeper *s, sp_sweep_point point) {
  bool is_current = s->form_count > 0;
  for (int i = 0; i < s->symbols.count; i++) {
    int64_t pinned = point.is_static[i] ? point.sizes[i] : -1;
    is_current &= s->pinned[i] == pinned;
    s->pinned[i] = pinned;
  }
  if (is_current) return;
  s->form_count++;
  build_form(s, (form_request){s, s->pinned});
  if (s->options.run) return;
  compile(tested_function(s), SP_BACKEND_AUTO, &s->tested);
  sp_program_free(s->interpreted);
  s->interpreted = NULL;
  if (sp_program_backend(s->tested) == SP_BACKEND_NATIVE)
    compile(tested_function(s), SP_BACKEND_INTERPRETER, &s->interpreted);
}

void sp_sweep_free_programs(sp_sweeper *s) {
  sp_function_free(s->form);
  sp_function_free(s->gradient);
  sp_program *programs[] = {s->forward, s->reference, s->exact, s->tested, s->interpreted};
  for (int i = 0; i < SP_COUNT(programs); i++) sp_program_free(programs[i]);
}

// ---- Running, with guard bytes around every buffer

static void *guarded(sp_sweeper *s, size_t bytes) {
  char *memory = SP_NEW(s->arena, char, bytes + 2 * (size_t)GUARD_BYTES);
  return (char *)memset(memory, GUARD, bytes + 2 * (size_t)GUARD_BYTES) + GUARD_BYTES;
}

static bool guards_hold(const void *data, size_t bytes) {
  const unsigned char *start = data;
  for (int i = 0; i < GUARD_BYTES; i++) {
    if (start[-1 - i] != GUARD || start[bytes + (size_t)i] != GUARD) return false;
  }
  return true;
}

sp_tensor sp_sweep_tensor(sp_sweeper *s, sp_tensor like, sp_dtype dtype) {
  like.dtype = dtype;
  like.data = guarded(s, sp_tensor_bytes(s->arena->context, &like));
  return like;
}

static void *allocate_result(void *user, int index, const sp_tensor *result, size_t bytes) {
  sp_sweeper *s = user;
  sp_guard guard;
  if (SP_FAILED(s->arena->context, &guard)) return NULL;
  SP_RETURN(s->arena->context, guarded(s, bytes));
}

sp_tensors sp_sweep_run(sp_sweeper *s, const sp_program *program, sp_tensors inputs) {
  sp_tensors results = {program->function->results.count};
  results.items = SP_NEW(s->arena, sp_tensor, results.count);
  sp_run_options options = {.allocate_result = allocate_result, .user = s};
  sp_status status = sp_program_shapes(program, inputs.count, inputs.items, results.count,
                                       results.items, &options.workspace_size, &s->error);
  options.workspace = guarded(s, options.workspace_size);
  if (!status)
    status = sp_program_run(program, inputs.count, inputs.items, results.count, results.items,
                            &options, &s->error);
  if (status == SP_ERROR_MEMORY) sp_fail(s->arena->context, status, "%s", s->error.message);
  bool is_intact = guards_hold(options.workspace, options.workspace_size);
  for (int i = 0; !status && i < results.count + inputs.count; i++) {
    const sp_tensor *tensor =
        i < results.count ? &results.items[i] : &inputs.items[i - results.count];
    is_intact &= guards_hold(tensor->data, sp_tensor_bytes(s->arena->context, tensor));
  }
  if (!is_intact) sp_fail(s->arena->context, SP_ERROR_CHECK, "a run wrote outside its buffers");
  return status ? (sp_tensors){0} : results;
}
