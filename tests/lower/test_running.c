// Buffers, workspaces, threads and forks around sp_program_run.
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/support.h"

static const sp_backend backends[] = {SP_BACKEND_NATIVE, SP_BACKEND_REFERENCE};

Test(running, gives_shapes_before_it_has_data) {
  sp_function *f =
      parse("%x: f32[n, 2], %m: bool[n, 2]",
            "assume n <= 8; %y = concat([%x, %x]); %v = masked_select(%x, %m); return %y, %v");
  for (int i = 0; i < 2; i++) {
    sp_tensor inputs[] = {{SP_F32, 2, {3, 2}}, {SP_BOOL, 2, {3, 2}}}, results[2];
    sp_program *program = compile(f, backends[i]);
    sp_error error;
    cr_assert_eq(sp_program_shapes(program, 2, inputs, 2, results, NULL, NULL), SP_OK);
    cr_expect(results[0].rank == 2 && results[0].shape[0] == 6 &&
              results[1].shape[0] == SP_SIZE_FROM_DATA);
    inputs[0].shape[0] = inputs[1].shape[0] = 9;
    cr_expect_eq(sp_program_shapes(program, 2, inputs, 2, results, NULL, &error), SP_ERROR_CHECK);
    cr_expect_str_eq(error.message, "assume: n <= 8 must hold; here n is 9");
  }
}

static void *refuse_result(void *user, int index, const sp_tensor *result, size_t bytes) {
  return NULL;
}

Test(running, refuses_bad_tensors_and_stays_usable) {
  sp_function *f = parse("%x: f32[n]", "%s = cumsum(%x, axis=0); %y = exp(%s); return %y");
  float data[5] = {0}, out[4];
  const struct {
    int count;
    sp_tensor input, result;
    sp_run_options options;
    const char *words;
  } cases[] = {
      {0, {0}, {0}, {0}, "1 inputs 0"},
      {1, {SP_F64, 1, {2}, data}, {0}, {0}, "f32 f64"},
      {1, {SP_F32, 2, {2, 2}, data}, {0}, {0}, "rank 1 2"},
      {1, {SP_F32, 1, {-1}, data}, {0}, {0}, "negative"},
      {1, {SP_F32, 99}, {0}, {0}, "rank 16"},
      {1, {SP_F32, 1, {INT64_MAX}, data}, {0}, {0}, "limit"},
      {1, {SP_F32, 1, {2}}, {0}, {0}, "NULL"},
      {1, {SP_F32, 1, {2}, (char *)data + 1}, {0}, {0}, "aligned"},
      {1, {SP_F32, 1, {2}, data}, {SP_F32, 1, {3}, out}, {0}, "f32[2] buffer"},
      {1, {SP_F32, 1, {2}, data}, {0}, {.allocate_result = refuse_result}, "memory"},
      {1, {SP_F32, 1, {2}, data}, {0}, {out, 1}, "workspace"},
  };
  for (int b = 0; b < 2; b++) {
    sp_program *program = compile(f, backends[b]);
    for (size_t i = 0; i < sizeof cases / sizeof *cases - (size_t)b;
         i++) {  // The reference needs no workspace.
      sp_tensor result = cases[i].result;
      sp_error error;
      cr_assert_neq(sp_program_run(program, cases[i].count, &cases[i].input, 1, &result,
                                   &cases[i].options, &error),
                    SP_OK);
      expect_words(error.message, cases[i].words, "bad tensor");
      cr_expect_eq(result.data, cases[i].result.data);
    }
    cr_assert_eq(sp_program_run(program, 1, &(sp_tensor){SP_F32, 1, {4}, data}, 1,
                                &(sp_tensor){SP_F32, 1, {4}, out}, NULL, NULL),
                 SP_OK);
    cr_expect_eq(out[3], 1);
  }
}

Test(running, gives_each_result_its_own_buffer) {
  expect_run(parse("%x: f32[n]", "%y = exp(%x); return %y, %x, %y"), SP_BACKEND_NATIVE, "[0]",
             "[1]; [0]; [1]", "twice");
}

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

static sp_program *softmax_on_three_threads(sp_backend backend) {
  return sp_compile(parse("%x: f32[n, d]", "%y = softmax(%x); return %y"),
                    &(sp_compile_options){backend, 3});
}

static void expect_threads_succeed(void *(*work)(void *), void *data) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) cr_assert_eq(pthread_create(&threads[i], NULL, work, data), 0);
  for (int i = 0; i < 4; i++) {
    void *outcome;
    pthread_join(threads[i], &outcome);
    cr_expect_not_null(outcome);
  }
}

Test(concurrency, one_program_runs_on_several_threads) {
  for (int b = 0; b < 2; b++) {
    sp_program *program = softmax_on_three_threads(backends[b]);
    expect_threads_succeed(run_many_times, program);
    sp_program_free(program);
  }
}

static void *compile_in_own_context(void *text) {
  sp_context *own = sp_context_new(NULL);
  sp_function *f = sp_function_parse(own, text, strlen(text)), *gradient = sp_grad(f, 0, NULL);
  sp_program *program = sp_compile(gradient, NULL);
  bool worked = program != NULL;
  sp_program_free(program);
  sp_function_free(gradient);
  sp_function_free(f);
  sp_context_free(own);
  return worked ? text : NULL;
}

Test(concurrency, contexts_are_independent) {
  setenv("SYMPRIM_CACHE_DIR", scratch_path("cache"), 1);
  expect_threads_succeed(compile_in_own_context,
                         "func f(%x: f32[n, d]) {\n %y = layer_norm(%x)\n return %y\n}");
}

Test(running, goes_on_after_fork) {
  sp_program *program = softmax_on_three_threads(SP_BACKEND_NATIVE);
  cr_assert_not_null(run_many_times(program));
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    bool right = run_many_times(program);
    sp_program_free(program);
    _exit(!right);
  }
  int status;
  cr_expect(waitpid(child, &status, 0) == child && status == 0);
  sp_program_free(program);
}
