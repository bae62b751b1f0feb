#pragma once

#include <pthread.h>

#include "prim/eval/interpret.h"
#include "symprim/lower.h"

struct sp_program {
  sp_context *context;
  sp_function *function;  // Primitives only.
  sp_compile_options options;
  struct sp_native *native;  // NULL for the reference evaluator,
  sp_context *own_context;   // which works in a context of its own, one run at a time.
  pthread_mutex_t turn;
};

// One call of sp_program_run or sp_program_shapes.
typedef struct {
  const sp_program *program;
  sp_context *context;  // For this call alone.
  const sp_tensor *inputs;
  sp_tensor *results;
  sp_run_options options;
  size_t *workspace_size;  // Not NULL when only shapes are wanted.
  bool *is_ours;           // For each result: its buffer is freed if the run fails.
} sp_run;

sp_program *sp_compile_function(const sp_function *function, const sp_compile_options *options);
// Checks the caller's buffer for a result against `wanted`, or finds it one.
void *sp_result_buffer(sp_run *run, int index, const sp_tensor *wanted);

// sweep.c. With `only_dynamic` there is one compile, and no finite differences.
sp_status sp_sweep_forms(const sp_function *function, uint64_t seed,
                         void (*report)(void *user, const sp_trial *trial), void *user,
                         bool only_dynamic);

// native.c
bool sp_has_compiler(sp_context *context);
void sp_build_native(sp_program *program);
void sp_free_native(sp_program *program);
void sp_run_native(sp_run *run);
