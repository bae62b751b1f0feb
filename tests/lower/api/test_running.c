// Buffers and workspaces around sp_program_run.
#include <string.h>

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
