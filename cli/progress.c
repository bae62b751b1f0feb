// A line on the terminal that says how far long work has come.
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "cli.h"

static void *count_seconds(void *done) {
  struct timespec next;
  clock_gettime(CLOCK_REALTIME, &next);
  int seconds = 0;
  for (next.tv_sec++; sem_timedwait(done, &next) != 0; next.tv_sec++)
    fprintf(stderr, "\rsymprim: compiling, %d s", ++seconds);
  if (seconds) fputs("\r\033[K", stderr);
  return NULL;
}

sp_program *compile_with_progress(const sp_function *function, const sp_compile_options *options) {
  sem_t done;
  pthread_t counter;
  sem_init(&done, 0, 0);
  bool is_counting =
      isatty(STDERR_FILENO) && pthread_create(&counter, NULL, count_seconds, &done) == 0;
  sp_program *program = sp_compile(function, options);
  sem_post(&done);
  if (is_counting) pthread_join(counter, NULL);
  sem_destroy(&done);
  return program;
}

static bool is_shown;

void show_progress(const char *format, ...) {
  if (!isatty(STDERR_FILENO)) return;
  va_list arguments;
  va_start(arguments, format);
  fputs("\rsymprim: ", stderr);
  vfprintf(stderr, format, arguments);
  fputs("\033[K", stderr);
  va_end(arguments);
  is_shown = true;
}

void clear_progress(void) {
  if (is_shown) fputs("\r\033[K", stderr);
  is_shown = false;
}
