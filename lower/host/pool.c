#include "lower/host/pool.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

// Steps follow one another within microseconds, and waking a thread takes tens of them.
enum { SPINS_BEFORE_SLEEP = 20000, SPINS_BEFORE_YIELD = 2000, CACHE_LINE = 64 };
enum { IDLE, OFFERED, TAKEN, QUITTING };

// Worker i is offered share i + 1, so that a thread meets the same data from step to step.
typedef struct {
  atomic_int state;
  atomic_bool is_asleep;
  int share;
  void (*work)(void *, int);
  void *job;
  bool has_thread;
  pthread_t thread;
  sem_t alarm;
  char apart[CACHE_LINE];
} worker;

struct sp_pool {
  atomic_bool is_busy;
  pid_t owner;  // The process whose threads these are, or 0 before any has started.
  int count;
  worker workers[];
};

static void pause_briefly(int spins) {
  if (spins % SPINS_BEFORE_YIELD == SPINS_BEFORE_YIELD - 1) sched_yield();
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

static bool take(worker *w) {
  int offered = OFFERED;
  if (!atomic_compare_exchange_strong(&w->state, &offered, TAKEN)) return false;
  w->work(w->job, w->share);
  atomic_store(&w->state, IDLE);
  return true;
}

static void *serve(void *data) {
  worker *w = data;
  for (int spins = 0;; spins++) {
    int state = atomic_load(&w->state);
    if (state == QUITTING) return NULL;
    if (state == OFFERED) take(w);
    if (state != IDLE) spins = 0;
    pause_briefly(spins);
    if (spins < SPINS_BEFORE_SLEEP) continue;
    atomic_store(&w->is_asleep, true);
    if (atomic_load(&w->state) == IDLE) sem_wait(&w->alarm);
    spins = 0;
  }
}

static void offer(worker *w, int state) {
  atomic_store(&w->state, state);
  if (atomic_load(&w->is_asleep) && atomic_exchange(&w->is_asleep, false)) sem_post(&w->alarm);
}

// The host's signals are not for these threads.
static void start_threads(sp_pool *pool) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pool->owner = getpid();
  for (int i = 0; i < pool->count; i++) {
    worker *w = &pool->workers[i];
    *w = (worker){.share = i + 1};
    sem_init(&w->alarm, 0, 0);
    w->has_thread = pthread_create(&w->thread, NULL, serve, w) == 0;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

sp_pool *sp_new_pool(sp_context *context, int threads) {
  size_t size = sizeof(sp_pool) + (size_t)(threads - 1) * sizeof(worker);
  sp_pool *pool = memset(sp_allocate(context, size), 0, size);
  pool->count = threads - 1;
  return pool;
}

void sp_free_pool(sp_context *context, sp_pool *pool) {
  for (int i = 0; pool && pool->owner == getpid() && i < pool->count; i++) {
    offer(&pool->workers[i], QUITTING);
    if (pool->workers[i].has_thread) pthread_join(pool->workers[i].thread, NULL);
    sem_destroy(&pool->workers[i].alarm);
  }
  sp_release(context, pool);
}

void sp_pool_run(sp_pool *pool, int count, void (*work)(void *, int), void *job) {
  if (atomic_exchange(&pool->is_busy, true)) {
    for (int i = 0; i < count; i++) work(job, i);
    return;
  }
  if (!pool->owner) start_threads(pool);
  for (worker *w = pool->workers; w < pool->workers + count - 1; w++) {
    w->work = work;
    w->job = job;
    offer(w, OFFERED);
  }
  work(job, 0);
  bool was_left = false;
  for (int i = 0; i < count - 1; i++) was_left |= take(&pool->workers[i]);
  for (int i = 0; i < count - 1; i++) {
    for (int spins = 0; atomic_load(&pool->workers[i].state) != IDLE;
         spins = (spins + 1) % SPINS_BEFORE_YIELD)
      pause_briefly(spins);
  }
  if (was_left && pool->owner != getpid()) pool->owner = 0;  // A fork copies no threads.
  atomic_store(&pool->is_busy, false);
}
