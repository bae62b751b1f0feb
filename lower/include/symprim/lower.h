// Compiling a function to fused CPU kernels, and running it. See docs/guides/embedding.md.
#ifndef SYMPRIM_LOWER_H
#define SYMPRIM_LOWER_H

#include "symprim/prim.h"

#ifdef __cplusplus
extern "C" {
#endif

// A compiled function, for every shape that its types allow. It needs its context, but not the
// function, and may run on several threads at once.
typedef struct sp_program sp_program;

typedef enum sp_backend {
  SP_BACKEND_AUTO = 0,  // Native, or the interpreter if no C compiler is installed.
  SP_BACKEND_NATIVE = 1,
  SP_BACKEND_REFERENCE = 2,
  SP_BACKEND_INTERPRETER = 3,  // Needs no compiler, and gives the same bits as native.
} sp_backend;

// Result `result` is written into the buffer of input `input`, whose type and shape it must have.
typedef struct sp_donation {
  int input, result;
} sp_donation;

typedef struct sp_compile_options {
  sp_backend backend;
  int threads;  // 0 for one a core, within the affinity mask and the cgroup's CPU quota.
  // Optional, in place of symprim's own threads: calls work(job, i) once for each i below `count`,
  // which is at most `threads`, in any order and on any threads, and returns when all are done.
  void (*parallel_for)(void *user, int count, void (*work)(void *job, int i), void *job);
  void *user;
  // A run then costs only what changes, such as one row of a cache. If it fails after it has begun
  // to write to a donated input, the message says so.
  const sp_donation *donations;
  int donation_count;
  bool no_winograd;  // Computes every convolution directly. See docs/internals/lowering.md.
} sp_compile_options;

SP_API sp_program *sp_compile_sized(const sp_function *function, const sp_compile_options *options,
                                    size_t size);
// NULL options mean all zeros. SYMPRIM_CC names the compiler, and SYMPRIM_CACHE_DIR the cache.
static inline sp_program *sp_compile(const sp_function *function,
                                     const sp_compile_options *options) {
  return sp_compile_sized(function, options, sizeof *options);
}
SP_API void sp_program_free(sp_program *program);
// Never SP_BACKEND_AUTO.
SP_API sp_backend sp_program_backend(const sp_program *program);

// The next two leave the context alone, and put a failure's cause in `error` unless that is NULL.

#define SP_SIZE_FROM_DATA (-1)

// From the inputs' types and shapes alone, makes the checks that they decide, and gives the
// results' types and shapes and the bytes of workspace. A dim that comes from data is
// SP_SIZE_FROM_DATA.
SP_API sp_status sp_program_shapes(const sp_program *program, int input_count,
                                   const sp_tensor *inputs, int result_count, sp_tensor *results,
                                   size_t *workspace_size, sp_error *error);

typedef struct sp_run_options {
  // Optional. Without one, the program allocates its own and keeps it for the next run, until
  // several runs in a row need far less.
  void *workspace;
  size_t workspace_size;
  // Optional: gives a result its buffer once its shape is known, or returns NULL to fail the run.
  void *(*allocate_result)(void *user, int index, const sp_tensor *result, size_t bytes);
  void *user;
  // Optional: called with `user` between kernels, on the caller's thread, so it must be cheap. If
  // it returns true the run fails with SP_ERROR_CANCELLED, and the results' buffers hold anything.
  bool (*cancelled)(void *user);
} sp_run_options;

SP_API sp_status sp_program_run_sized(const sp_program *program, int input_count,
                                      const sp_tensor *inputs, int result_count, sp_tensor *results,
                                      const sp_run_options *options, size_t size, sp_error *error);
// A result that has `data` must have the type and shape that sp_program_shapes gives, and must not
// overlap an input or another result. Any other is filled in: with its donated input's buffer, or
// one from `allocate_result`, or else one for sp_tensor_free. NULL options mean all zeros.
// The input for a parameter `random_seed: i64[]` may be left out, or have no `data`; it is then
// drawn anew.
static inline sp_status sp_program_run(const sp_program *program, int input_count,
                                       const sp_tensor *inputs, int result_count,
                                       sp_tensor *results, const sp_run_options *options,
                                       sp_error *error) {
  return sp_program_run_sized(program, input_count, inputs, result_count, results, options,
                              sizeof *options, error);
}

// Runs the program once and then `runs` times, and gives a table of its kernels by time. If
// `trace_path` is not NULL, also writes a trace there that Perfetto opens. Unlike a run, it uses
// the program's context. Free the result with sp_text_free.
SP_API char *sp_program_profile(const sp_program *program, int input_count, const sp_tensor *inputs,
                                int runs, const char *trace_path);

// The fused kernels, as loops to read. Free the result with sp_text_free.
SP_API char *sp_lower_text(const sp_function *function);
// The same, but stops after the pass named. docs/internals/lowering.md lists them.
SP_API char *sp_lower_text_after(const sp_function *function, const char *pass);
// Writes standalone C to `c_path` and its header beside it. Every public name starts with `prefix`,
// or with the file's name if that is NULL. See docs/guides/standalone.md.
SP_API sp_status sp_lower_save(const sp_function *function, const char *c_path, const char *prefix);

typedef enum sp_outcome {
  SP_OUTCOME_PASSED = 0,
  SP_OUTCOME_REFUSED = 1,  // Every back end refused these sizes, as a check says it should.
  SP_OUTCOME_FAILED = 2,
  // Only a host's back end gives these. All but the first are failures.
  SP_OUTCOME_SKIPPED = 3,  // It does not take such programs.
  SP_OUTCOME_CRASHED = 4,
  SP_OUTCOME_HUNG = 5,
  SP_OUTCOME_SILENT = 6,  // It ended well, but a result is missing.
} sp_outcome;

// One run of a sweep. What it points to lasts until the callback returns.
typedef struct sp_trial {
  const char *form;   // "dynamic", "mixed" or "static".
  const char *sizes;  // Such as "n=3 d=0".
  sp_outcome outcome;
  const char *detail;  // What was compared, or what went wrong.
  const char *name;    // The sizes, with == for a static one, such as "n=3 d==0".
  bool is_shrunk;      // It is the smallest trial found that fails as an earlier one did.
  // The rest is NULL if the reference refuses the inputs.
  const sp_function *function;  // In this form.
  int function_number;          // Changes whenever the function does.
  const sp_tensor *inputs;
  const sp_tensor *results;  // From the reference evaluator.
  const double *tolerances;  // For each result, the error allowed in an element.
} sp_trial;

// Runs the function with its dims static, dynamic and mixed, at sizes that include 0 and 1: native
// against reference, and gradients against finite differences. Fails with SP_ERROR_CHECK if a trial
// does, or if none passes. `report` may be NULL.
SP_API sp_status sp_sweep(const sp_function *function, uint64_t seed,
                          void (*report)(void *user, const sp_trial *trial), void *user);

typedef struct sp_sweep_options {
  uint64_t seed;
  void (*report)(void *user, const sp_trial *trial);  // Optional.
  // Optional: a back end to test in place of symprim's, on the function as it is, with no
  // gradients. It runs trial->function on trial->inputs. Then it either fills `results` and returns
  // SP_OUTCOME_PASSED, so that they are compared, or sets `detail` and returns another outcome.
  // What it gives must last until its next call, or the sweep's end.
  sp_outcome (*run)(void *user, const sp_trial *trial, sp_tensor *results, const char **detail);
  void *user;
  // For each way of failing, one more trial is reported: with the smallest sizes and the fewest
  // dynamic dims that still fail so.
  bool shrinks;
  const char *only;  // Optional: the name of the one trial to make. Its data follow from the seed.
  // Optional: a tensor for each parameter, to try in place of drawn ones, with no gradients.
  const sp_tensor *inputs;
} sp_sweep_options;

SP_API sp_status sp_sweep_with_sized(const sp_function *function, const sp_sweep_options *options,
                                     size_t size);
// As sp_sweep, which it is with only the seed and `report`. NULL options mean all zeros.
static inline sp_status sp_sweep_with(const sp_function *function,
                                      const sp_sweep_options *options) {
  return sp_sweep_with_sized(function, options, sizeof *options);
}

#ifdef __cplusplus
}
#endif
#endif
