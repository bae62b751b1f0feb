// Threads and forks. This is a plain program, since ThreadSanitizer cannot follow Criterion's own
// threads.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "symprim/lower.h"

static char text[] = "func f(%x: f32[n, d]) {\n %y = softmax(%x)\n return %y\n}";

enum { ROWS = 128, COLUMNS = 512 };

// Each row of a softmax of zeros is 1 / COLUMNS.
static void *run_many_times(void *program) {
  float *x = calloc((size_t)2 * ROWS * COLUMNS, sizeof *x), *y = x + (size_t)ROWS * COLUMNS;
  bool right = true;
  for (int i = 0; i < (sp_program_backend(program) == SP_BACKEND_NATIVE ? 200 : 2); i++) {
    y[ROWS * COLUMNS - 1] = y[0] = 0;
    right &= sp_program_run(program, 1, &(sp_tensor){SP_F32, 2, {ROWS, COLUMNS}, x}, 1,
                            &(sp_tensor){SP_F32, 2, {ROWS, COLUMNS}, y}, NULL, NULL) == SP_OK;
    right &= y[0] == 1.0F / COLUMNS && y[ROWS * COLUMNS - 1] == 1.0F / COLUMNS;
  }
  free(x);
  return right ? program : NULL;
}

static void *compile_in_own_context(void *source) {
  sp_context *own = sp_context_new(NULL);
  sp_function *f = sp_function_parse(own, source, strlen(source)), *gradient = sp_grad(f, 0, NULL);
  sp_program *program = sp_compile(gradient, NULL);
  bool worked = program != NULL;
  sp_program_free(program);
  sp_function_free(gradient);
  sp_function_free(f);
  sp_context_free(own);
  return worked ? source : NULL;
}

static bool on_four_threads(void *(*work)(void *), void *data) {
  pthread_t threads[4];
  bool worked = true;
  for (int i = 0; i < 4; i++) {
    if (pthread_create(&threads[i], NULL, work, data) != 0) abort();
  }
  for (int i = 0; i < 4; i++) {
    void *outcome;
    worked &= pthread_join(threads[i], &outcome) == 0 && outcome;
  }
  return worked;
}

static bool runs_after_fork(sp_program *program) {
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    bool right = run_many_times(program);
    sp_program_free(program);
    _exit(!right);
  }
  int status;
  return waitpid(child, &status, 0) == child && status == 0;
}

static int failures;

static void report(const char *what, bool worked) {
  printf("%s: %s\n", worked ? "ok" : "FAILED", what);
  fflush(stdout);
  failures += !worked;
}

// With an argument it forks too, which ThreadSanitizer does not allow once there are threads.
int main(int argc, char **argv) {
  sp_context *context = sp_context_new(NULL);
  sp_function *f = sp_function_parse(context, text, strlen(text));
  for (sp_backend backend = SP_BACKEND_NATIVE; backend <= SP_BACKEND_REFERENCE; backend++) {
    sp_program *program = sp_compile(f, &(sp_compile_options){backend, 3});
    report("one program on four threads", program && on_four_threads(run_many_times, program));
    if (argc > 1) report("running after fork", runs_after_fork(program));
    sp_program_free(program);
  }
  report("four contexts on four threads", on_four_threads(compile_in_own_context, text));
  sp_function_free(f);
  sp_context_free(context);
  return failures;
}
