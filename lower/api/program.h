#pragma once

#include <pthread.h>

#include "lower/api/executable.h"
#include "prim/eval/interpret.h"
#include "symprim/lower.h"

struct sp_program {
  sp_context *context;
  sp_function *function;  // Primitives only.
  sp_compile_options options;
  int workers;
  int seed;     // The input that a run may leave out, or -1.
  int *donors;  // For each result, the input that is donated to it or -1. NULL if none is.
  sp_executable *executable;  // NULL for the reference evaluator,
  sp_context *own_context;    // which works in a context of its own, one run at a time.
  pthread_mutex_t turn;
};

typedef struct sp_profile sp_profile;

// One call of sp_program_run or sp_program_shapes.
typedef struct {
  const sp_program *program;
  sp_context *context;  // For this call alone.
  const sp_tensor *inputs;
  sp_tensor *results;
  sp_run_options options;
  size_t *workspace_size;  // Not NULL when only shapes are wanted.
  bool *is_ours;           // For each result: its buffer is freed if the run fails.
  sp_profile *profile;
  sp_tensor *seeded_inputs;  // Owned: `inputs`, if the caller left the seed out.
  int64_t seed;
} sp_run;

sp_program *sp_compile_function(const sp_function *function, const sp_compile_options *options);
sp_status sp_run_profiled(const sp_program *program, int input_count, const sp_tensor *inputs,
                          sp_tensor *results, sp_profile *profile, sp_error *error);

// buffers.c
void sp_accept_donations(sp_program *program);  // Checks those in its options, and copies them.
void sp_require_aligned(sp_context *context, const sp_tensor *tensor);
void sp_check_buffers(const sp_run *run);
// Checks the caller's buffer for a result against `wanted`, or finds it one.
void *sp_result_buffer(sp_run *run, int index, const sp_tensor *wanted);

// run.c
void sp_run_executable(sp_run *run);

// profile.c: what a run tells the profiler.
void sp_profile_launch(sp_profile *profile, int launch, bool is_done);
void sp_profile_sizes(sp_profile *profile, const i64 *slots);
