// What the machine can do at best: multiply and add, and read memory.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

enum { SUMS = 12, TURNS = 1 << 18, READ_BYTES = 1 << 28, MOST_THREADS = 2 };

// Independent sums hide the latency of the FMA.
#define DEFINE_PEAK(name, lanes, attributes)                                                       \
  attributes static void *name(void *result) {                                                     \
    typedef float vector __attribute__((vector_size(4 * (lanes))));                                \
    vector sums[SUMS], factor = (vector){0} + *(volatile float *)result;                           \
    for (int i = 0; i < SUMS; i++) sums[i] = factor + (float)i;                                    \
    for (int turn = 0; turn < TURNS; turn++) {                                                     \
      _Pragma("GCC unroll 12") for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * factor + factor; \
    }                                                                                              \
    for (int i = 1; i < SUMS; i++) sums[0] += sums[i];                                             \
    ((float *)result)[1] = sums[0][0];                                                             \
    return NULL;                                                                                   \
  }

DEFINE_PEAK(multiply_4, 4, )
#ifdef __x86_64__
DEFINE_PEAK(multiply_8, 8, __attribute__((target("avx2,fma"))))
DEFINE_PEAK(multiply_16, 16, __attribute__((target("avx512f"))))
#endif

// Several streams at once read faster than one.
static void *read_memory(void *memory) {
  enum { STREAMS = 4, LINE = 8, WORDS = READ_BYTES / 8 / STREAMS };
  long *words = memory, sum = 0;
  for (long i = 0; i < WORDS; i += LINE) {
    for (long stream = 0; stream < STREAMS; stream++) sum += words[stream * WORDS + i];
  }
  words[0] = sum;
  return NULL;
}

typedef struct {
  void *(*work)(void *);
  int threads;
  void *data[MOST_THREADS];
} crew;

static void run_crew(void *data) {
  const crew *c = data;
  pthread_t others[MOST_THREADS];
  for (int i = 1; i < c->threads; i++) pthread_create(&others[i], NULL, c->work, c->data[i]);
  c->work(c->data[0]);
  for (int i = 1; i < c->threads; i++) pthread_join(others[i], NULL);
}

static double runs_per_second(crew c) {
  double seconds;
  time_in_turns(1, &(timed){run_crew, &c}, &seconds);
  return c.threads / seconds;
}

double peak_gflops(int threads) {
  float numbers[MOST_THREADS][16] = {{0.5f}, {0.5f}};
  crew c = {multiply_4, threads, {numbers[0], numbers[1]}};
  int lanes = 4;
#ifdef __x86_64__
  if (__builtin_cpu_supports("fma")) c.work = multiply_8, lanes = 8;
  if (__builtin_cpu_supports("avx512f")) c.work = multiply_16, lanes = 16;
#endif
  return runs_per_second(c) * 2e-9 * lanes * SUMS * TURNS;
}

void bench_limits(void) {
  crew readers = {read_memory};
  for (int i = 0; i < MOST_THREADS; i++)
    readers.data[i] = memset(must(malloc(READ_BYTES)), 1, READ_BYTES);
  for (readers.threads = 1; readers.threads <= MOST_THREADS; readers.threads++) {
    printf("limits of %d thread(s): %.0f GFLOP/s of f32 FMA, and %.1f GB/s from memory\n",
           readers.threads, peak_gflops(readers.threads),
           runs_per_second(readers) * 1e-9 * READ_BYTES);
  }
  for (int i = 0; i < MOST_THREADS; i++) free(readers.data[i]);
}
