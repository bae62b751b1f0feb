// usage: symprim_bench [limits | kernels | matmul | compiler [FACTS]]
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench.h"

sp_context *context;
long allocations;
size_t live_bytes, peak_bytes;

double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, int count) {
  qsort(values, (size_t)count, sizeof *values, ascending);
  return values[count / 2];
}

void time_in_turns(int count, const timed *jobs, double *seconds) {
  enum { TURNS = 7, MOST_JOBS = 4 };
  double samples[MOST_JOBS][TURNS];
  for (int turn = 0; turn < TURNS * count; turn++) {
    const timed *job = &jobs[turn % count];
    job->work(job->data);
    double start = now(), elapsed = 0;
    long calls = 0;
    while (elapsed < 0.02) {
      for (long i = 0; i <= calls; i++) job->work(job->data);
      calls += calls + 1;
      elapsed = now() - start;
    }
    samples[turn % count][turn / count] = elapsed / (double)calls;
  }
  for (int i = 0; i < count; i++) seconds[i] = median(samples[i], TURNS);
}

void *must(void *handle) {
  sp_error error;
  if (handle) return handle;
  sp_context_take_error(context, &error);
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

sp_function *parse(const char *text) {
  return must(sp_function_parse(context, text, strlen(text)));
}

sp_function *load_step(const char *name) {
  char path[4096];
  snprintf(path, sizeof path, SOURCE_DIR "/tests/bench/programs/%s.prim", name);
  sp_function *forward = sp_function_load(context, path), *step = must(sp_grad(forward, 0, NULL));
  sp_function_free(forward);
  return step;
}

static void solve(sp_shapes *shapes, sp_dim sizes) {
  sp_dim symbols[8];
  int64_t values[8];
  int count = 0;
  for (bool more = true; more; sizes = sp_dim_operand(sizes, 0), count++) {
    more = sp_dim_kind_of(sizes) == SP_DIM_AND;
    sp_dim equation = more ? sp_dim_operand(sizes, 1) : sizes;
    symbols[count] = sp_dim_operand(equation, 0);
    values[count] = sp_dim_value(sp_dim_operand(equation, 1));
  }
  if (sp_shapes_solve(shapes, count, symbols, values) != SP_OK) must(NULL);
}

size_t bytes_of(const sp_tensor *tensor) {
  size_t bytes = sp_dtype_size(tensor->dtype);
  for (int axis = 0; axis < tensor->rank; axis++) bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

call prepare(const sp_function *function, const char *sizes, sp_backend backend, int threads) {
  call c = {must(sp_compile(function, &(sp_compile_options){backend, threads})),
            sp_function_parameter_count(function), sp_function_result_count(function)};
  solve(sp_function_shapes(function), sp_dim_parse(sp_function_shapes(function), sizes));
  for (int i = 0; i < c.input_count; i++) {
    sp_value parameter = sp_function_parameter(function, i);
    c.inputs[i] = (sp_tensor){sp_value_dtype(parameter), sp_value_rank(parameter)};
    for (int axis = 0; axis < c.inputs[i].rank; axis++)
      sp_dim_evaluate(sp_value_dim(parameter, axis), &c.inputs[i].shape[axis]);
    if (sp_tensor_random(context, (uint64_t)i, &c.inputs[i]) != SP_OK) must(NULL);
    c.input_bytes += bytes_of(&c.inputs[i]);
  }
  if (sp_program_run(c.program, c.input_count, c.inputs, c.result_count, c.results, NULL, NULL) !=
      SP_OK)
    must(NULL);
  for (int i = 0; i < c.result_count; i++) c.result_bytes += bytes_of(&c.results[i]);
  return c;
}

void run_call(void *prepared) {
  call *c = prepared;
  if (sp_program_run(c->program, c->input_count, c->inputs, c->result_count, c->results, NULL,
                     NULL) != SP_OK)
    must(NULL);
}

void release(call *c) {
  for (int i = 0; i < c->input_count; i++) sp_tensor_free(context, &c->inputs[i]);
  for (int i = 0; i < c->result_count; i++) sp_tensor_free(context, &c->results[i]);
  sp_program_free(c->program);
}

// Each block starts on a cache line, after a line that holds its size.
static void *allocate(void *user, size_t bytes) {
  size_t *block = aligned_alloc(64, (bytes + 127) / 64 * 64);
  if (!block) return NULL;
  allocations++;
  live_bytes += *block = bytes;
  if (live_bytes > peak_bytes) peak_bytes = live_bytes;
  return block + 8;
}

static void free_memory(void *user, void *memory) {
  live_bytes -= ((size_t *)memory)[-8];
  free((size_t *)memory - 8);
}

int main(int argc, char **argv) {
  context = sp_context_new(&(sp_allocator){allocate, free_memory});
  if (argc < 2 || strcmp(argv[1], "limits") == 0) bench_limits();
  if (argc < 2 || strcmp(argv[1], "kernels") == 0) bench_kernels();
  if (argc < 2 || strcmp(argv[1], "matmul") == 0) bench_matmul();
  if (argc < 2 || strcmp(argv[1], "compiler") == 0) bench_compiler(argc > 2 ? argv[2] : NULL);
  sp_context_free(context);
  return 0;
}
