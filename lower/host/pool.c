#include "lower/host/pool.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "lower/host/float_mode.h"

// Two lines, since CPUs fetch them in pairs.
enum { APART = 128 };

// ---- One call of sp_run_tasks

typedef struct {
  _Alignas(APART) _Atomic(int64_t) task;
} cursor;

// A worker gets a copy, so that it can start after reading one cache line.
typedef struct {
  void (*run)(void *job, int64_t task, int worker);
  void *job;
  int64_t count;
  cursor *next;  // The next task in each worker's range. Unused if each has only one.
  int workers;
  sp_float_mode mode;
} work;

static int64_t range_start(const work *w, int worker) {
  return w->count / w->workers * worker + w->count % w->workers * worker / w->workers;
}

static void deal_tasks(work *w, int workers) {
  w->workers = workers;
  for (int i = 0; i < workers && workers < w->count; i++)
    atomic_init(&w->next[i].task, range_start(w, i) + 1);
}

// Returns -1 once the range is all taken.
static int64_t claim(const work *w, int range) {
  const int64_t end = range_start(w, range + 1);
  _Atomic(int64_t) *next = &w->next[range].task;
  if (atomic_load_explicit(next, memory_order_relaxed) >= end) return -1;
  const int64_t task = atomic_fetch_add_explicit(next, 1, memory_order_relaxed);
  return task < end ? task : -1;
}

// Runs one range, and then what is left of the others. Only the calling thread has `cancel`.
// Returns false if it was cancelled.
static bool work_from(const work *w, int first_range, int worker, const sp_cancel *cancel) {
  w->run(w->job, range_start(w, first_range), worker);
  for (int i = 0; i < w->workers && w->workers < w->count; i++) {
    for (int64_t task; (task = claim(w, (first_range + i) % w->workers)) >= 0;) {
      if (cancel && sp_is_cancelled(cancel)) {
        for (int range = 0; range < w->workers; range++)
          atomic_store(&w->next[range].task, w->count);
        return false;
      }
      w->run(w->job, task, worker);
    }
  }
  return true;
}

// ---- Waiting

// Kernels follow one another within microseconds, and waking a thread takes tens of them.
// A yield may cost the core for milliseconds, so a short wait makes none.
enum {
  SPINS_PER_LOOK = 256,
  NANOSECONDS_BEFORE_YIELD = 200000,
  NANOSECONDS_BEFORE_SLEEP = 1000000
};

typedef struct {
  unsigned spins;
  int64_t since;
} spinner;

// Waits a moment. Returns for about how many nanoseconds it has been waiting.
static int64_t spin(spinner *s) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
  if (++s->spins % SPINS_PER_LOOK) return 0;
  struct timespec clock;
  clock_gettime(CLOCK_MONOTONIC, &clock);
  int64_t now = clock.tv_sec * 1000000000 + clock.tv_nsec;
  if (!s->since) s->since = now;
  if (now - s->since > NANOSECONDS_BEFORE_YIELD) sched_yield();  // Others may want this core.
  return now - s->since;
}

// While another program keeps a core busy, as an OpenMP pool does by spinning, the kernel may leave
// a worker on its caller's core, where it is no help. The mask is narrowed only to make it move.
static void leave_cpu(int cpu) {
  cpu_set_t allowed, others;
  if (cpu < 0 || sched_getcpu() != cpu || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  others = allowed;
  CPU_CLR(cpu, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) {
    sched_setaffinity(0, sizeof allowed, &allowed);
  } else {
    sched_yield();
  }
}

// ---- The pool's threads

enum { IDLE, OFFERED, WORKING, QUITTING };

typedef struct thread {
  // What the thread spins on.
  _Alignas(APART) atomic_int state;
  atomic_bool is_asleep;
  atomic_int callers_cpu;
  int worker;
  work work;
  // For callers alone, and so usually in the cache of the one that comes next.
  _Alignas(APART) atomic_bool is_reserved;
  struct thread *next_reserved;
  pthread_t id;
  sem_t alarm;
} thread;

static struct {
  thread threads[SP_MAX_THREADS - 1];
  atomic_int count, cores;
  int users;
} pool;

// Held to change `count`, `cores` or `users`.
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;

static bool change_state(thread *t, int from, int to) {
  return atomic_compare_exchange_strong(&t->state, &from, to);
}

static void *serve(void *data) {
  thread *t = data;
  for (spinner s = {0};;) {
    int state = atomic_load(&t->state);
    if (state == QUITTING) return NULL;
    if (s.spins % SPINS_PER_LOOK == 0)
      leave_cpu(atomic_load_explicit(&t->callers_cpu, memory_order_relaxed));
    if (state == OFFERED && change_state(t, OFFERED, WORKING)) {
      sp_set_float_mode(t->work.mode);
      work_from(&t->work, t->worker, t->worker, NULL);
      atomic_store_explicit(&t->state, IDLE, memory_order_release);
      s = (spinner){0};
    } else if (spin(&s) > NANOSECONDS_BEFORE_SLEEP) {
      atomic_store(&t->is_asleep, true);
      if (atomic_load(&t->state) == IDLE) sem_wait(&t->alarm);
      s = (spinner){0};
    }
  }
}

static void wake(thread *t, int state) {
  atomic_store(&t->state, state);
  if (atomic_load(&t->is_asleep) && atomic_exchange(&t->is_asleep, false)) sem_post(&t->alarm);
}

// The host's signals are not for these threads.
static bool start_thread(thread *t) {
  sigset_t all, before;
  sigfillset(&all);
  *t = (thread){.callers_cpu = -1, .is_reserved = true};
  sem_init(&t->alarm, 0, 0);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool started = pthread_create(&t->id, NULL, serve, t) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (started) pthread_setname_np(t->id, "symprim");
  return started;
}

// Returns a new thread, already reserved, or NULL if the pool has `most` or none can start.
static thread *add_thread(int most) {
  if (atomic_load(&pool.count) >= most) return NULL;
  pthread_mutex_lock(&pool_lock);
  int count = atomic_load(&pool.count);
  thread *t = count < most && start_thread(&pool.threads[count]) ? &pool.threads[count] : NULL;
  if (t) atomic_store(&pool.count, count + 1);
  pthread_mutex_unlock(&pool_lock);
  return t;
}

// Reserves up to `wanted` threads, as a list, and numbers them from 1. Returns how many.
static int reserve(int wanted, thread **first) {
  int found = 0, cores = atomic_load(&pool.cores), most = wanted > cores - 1 ? wanted : cores - 1;
  thread **end = first;
  for (int i = 0, count = atomic_load(&pool.count); found < wanted; i++) {
    thread *t = i < count ? &pool.threads[i] : add_thread(most);
    if (!t) break;
    if (i < count && atomic_exchange_explicit(&t->is_reserved, true, memory_order_acquire))
      continue;
    *end = t;
    end = &t->next_reserved;
    found++;
  }
  *end = NULL;
  return found;
}

static void wait_until_idle(thread *t) {
  for (spinner s = {0}; atomic_load_explicit(&t->state, memory_order_acquire) != IDLE;) {
    int64_t waited = spin(&s);
    if (waited > NANOSECONDS_BEFORE_SLEEP) {
      int64_t nap = waited / 64;  // So that sleeping adds little to the wait.
      nanosleep(
          &(struct timespec){0, nap < NANOSECONDS_BEFORE_SLEEP ? nap : NANOSECONDS_BEFORE_SLEEP},
          NULL);
    }
  }
}

static bool run_on_pool(work *w, int threads, const sp_cancel *cancel) {
  thread *first;
  int worker = 1;
  deal_tasks(w, 1 + reserve(threads - 1, &first));
  for (thread *t = first; t; t = t->next_reserved) {
    t->work = *w;
    t->worker = worker++;
    atomic_store_explicit(&t->callers_cpu, sched_getcpu(), memory_order_relaxed);
    wake(t, OFFERED);
  }
  bool done = work_from(w, 0, 0, cancel);
  for (thread *t = first; t; t = t->next_reserved) {
    bool is_left = atomic_load(&t->state) == OFFERED && change_state(t, OFFERED, IDLE);
    if (is_left && done) w->run(w->job, range_start(w, t->worker), 0);
  }
  for (thread *t = first, *next; t; t = next) {
    wait_until_idle(t);
    next = t->next_reserved;
    atomic_store_explicit(&t->is_reserved, false, memory_order_release);
  }
  return done;
}

static void lock_pool(void) { pthread_mutex_lock(&pool_lock); }
static void unlock_pool(void) { pthread_mutex_unlock(&pool_lock); }

// A fork copies no threads. The child starts its own when it needs them.
static void forget_threads(void) {
  atomic_store(&pool.count, 0);
  unlock_pool();
}

static void watch_forks(void) { pthread_atfork(lock_pool, unlock_pool, forget_threads); }

void sp_retain_pool(int cores) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  lock_pool();
  pool.users++;
  atomic_store(&pool.cores, cores < SP_MAX_THREADS ? cores : SP_MAX_THREADS);
  unlock_pool();
}

void sp_release_pool(void) {
  lock_pool();
  int ending = --pool.users ? 0 : atomic_exchange(&pool.count, 0);
  for (int i = 0; i < ending; i++) wake(&pool.threads[i], QUITTING);
  for (int i = 0; i < ending; i++) {
    pthread_join(pool.threads[i].id, NULL);
    sem_destroy(&pool.threads[i].alarm);
  }
  unlock_pool();
}

// ---- The host's threads

typedef struct {
  const work *work;
  const sp_cancel *cancel;
  pthread_t caller;
  atomic_bool is_cancelled;
} hosted_work;

static void work_for_host(void *data, int worker) {
  hosted_work *h = data;
  if (atomic_load(&h->is_cancelled)) return;
  sp_float_mode before = sp_set_float_mode(h->work->mode);
  const sp_cancel *cancel = pthread_equal(pthread_self(), h->caller) ? h->cancel : NULL;
  if (!work_from(h->work, worker, worker, cancel)) atomic_store(&h->is_cancelled, true);
  sp_set_float_mode(before);
}

bool sp_run_tasks(const sp_tasks *tasks) {
  const int threads = tasks->count < tasks->threads ? (int)tasks->count : tasks->threads;
  if (threads < 1) return true;
  cursor next[threads];
  work w = {tasks->run, tasks->job, tasks->count, next, .mode = sp_get_float_mode()};
  if (threads == 1 || !tasks->parallel_for) return run_on_pool(&w, threads, &tasks->cancel);
  deal_tasks(&w, threads);
  hosted_work hosted = {&w, &tasks->cancel, pthread_self()};
  tasks->parallel_for(tasks->user, threads, work_for_host, &hosted);
  return !atomic_load(&hosted.is_cancelled);
}
