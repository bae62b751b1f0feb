// Benchmarks from C. Each figure is a median, and each ratio's two sides take turns in one run.
#pragma once

#include <stdio.h>

#include "symprim/lower.h"

typedef struct {
  void (*work)(void *data);
  void *data;
} timed;

extern sp_context *context;
extern long allocations;
extern size_t live_bytes, peak_bytes;

double now(void);
double median(double *values, int count);
size_t bytes_of(const sp_tensor *tensor);
// The gradient of a program in programs/.
sp_function *load_step(const char *name);
// The seconds that one call of each takes.
void time_in_turns(int count, const timed *jobs, double *seconds);
// Each exits with the context's error if `handle` is NULL.
void *must(void *handle);
sp_function *parse(const char *text);

// A program with random inputs and its own results, ready to run.
typedef struct {
  sp_program *program;
  int input_count, result_count;
  sp_tensor inputs[16], results[16];
  size_t input_bytes, result_bytes;
} call;

// `sizes` is a condition, such as "n == 8 and d == 4".
call prepare(const sp_function *function, const char *sizes, sp_backend backend, int threads);
void run_call(void *prepared);
void release(call *prepared);

double peak_gflops(int threads);  // Of f32, at the widest vectors.

void bench_limits(void);
void bench_kernels(void);
void bench_matmul(void);
void bench_compiler(const char *facts_path);
void bench_networks(void);
