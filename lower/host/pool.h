// The one pool of threads that every program in the process shares.
#pragma once

#include "base/cancel.h"

enum { SP_MAX_THREADS = 1024 };

typedef struct {
  // `worker` is below `threads`, and no two calls with the same one overlap, so it can index
  // scratch.
  void (*run)(void *job, int64_t task, int worker);
  void *job;
  int64_t count;
  int threads;       // The most that may work on it, the caller included.
  sp_cancel cancel;  // Polled between the tasks that the calling thread runs.
  // Optional: the host's threads, in place of the pool's. See sp_compile_options.
  void (*parallel_for)(void *user, int count, void (*work)(void *job, int i), void *job);
  void *user;
} sp_tasks;

// Runs each task below `count` once, in the caller's floating-point mode. Each worker starts on its
// own range of them, so that it meets the same data from kernel to kernel, and then helps the
// others. The caller does whatever no thread takes, so it never waits for a busy pool. It allocates
// nothing, apart from starting threads. Returns false if it was cancelled, and then some tasks did
// not run.
bool sp_run_tasks(const sp_tasks *tasks);

// Whoever calls sp_run_tasks holds the pool. The last release ends its threads, so that the library
// can be unloaded. Runs on several host threads at once may grow the pool to `cores` threads.
void sp_retain_pool(int cores);
void sp_release_pool(void);
