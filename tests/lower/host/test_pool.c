#include <dirent.h>
#include <sched.h>
#include <stdatomic.h>

#include "lower/host/pool.h"
#include "tests/support/support.h"

enum { MOST_TASKS = 1000, MOST_THREADS = 5 };

typedef struct {
  atomic_int runs[MOST_TASKS], busy[MOST_THREADS], total, faults;
  int threads;
} tally;

static void count_task(void *data, int64_t task, int worker) {
  tally *t = data;
  t->faults += worker >= t->threads || t->busy[worker]++;
  t->runs[task]++;
  t->total++;
  t->busy[worker]--;
}

static void run_backwards(void *user, int count, void (*work)(void *, int), void *job) {
  while (count--) work(job, count);
}

Test(pool, runs_each_task_once_on_a_worker_of_its_own) {
  static const int counts[] = {0, 1, 2, 3, 5, 6, MOST_TASKS};
  sp_retain_pool(2);
  for (int round = 0; round < 200; round++) {
    int count = counts[round % SP_COUNT(counts)];
    tally t = {.threads = 1 + round % MOST_THREADS};
    cr_assert(sp_run_tasks(&(sp_tasks){count_task, &t, count, t.threads,
                                       .parallel_for = round % 3 ? NULL : run_backwards}));
    cr_assert_eq(t.faults, 0);
    for (int i = 0; i < MOST_TASKS; i++) t.faults += t.runs[i] != (i < count);
    cr_assert_eq(t.faults, 0, "%d tasks on %d threads", count, t.threads);
  }
  sp_release_pool();
}

static bool has_run_ten(void *t) { return ((tally *)t)->total >= 10; }

Test(pool, stops_between_tasks) {
  sp_retain_pool(2);
  for (int threads = 1; threads <= 2; threads++) {
    tally t = {.threads = threads};
    cr_expect(!sp_run_tasks(
        &(sp_tasks){count_task, &t, MOST_TASKS, threads, {has_run_ten, &t}, run_backwards}));
    cr_expect_eq(t.total, 10);
  }
  sp_release_pool();
}

// No task ends before all have started, so each has a thread of its own.
static void meet(void *arrived, int64_t task, int worker) {
  ++*(atomic_int *)arrived;
  while (*(atomic_int *)arrived % 3) sched_yield();
}

static int threads_of_process(void) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  cr_assert_not_null(tasks);
  while (tasks && readdir(tasks)) count++;
  if (tasks) closedir(tasks);
  return count;
}

Test(pool, is_one_for_the_process_and_ends_with_its_last_user, .timeout = 60) {
  int before = threads_of_process();
  for (int user = 0; user < 10; user++) {
    atomic_int arrived = 0;
    sp_retain_pool(2);
    sp_run_tasks(&(sp_tasks){meet, &arrived, 3, 3});
  }
  cr_expect_eq(threads_of_process(), before + 2);
  for (int user = 0; user < 10; user++) sp_release_pool();
  while (threads_of_process() > before)
    sched_yield();  // A joined thread is listed a moment longer.
}
