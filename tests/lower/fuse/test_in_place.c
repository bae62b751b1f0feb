// Donated inputs: the same values as without, and no copy where none is needed.
#include <string.h>

#include "prim/tensor/tensor.h"
#include "tests/support/agreement.h"

enum { SIDE = 70, IN_PLACE = 0, COPIED = 1 };

static const char *const parameters = "%x: f32[n, n], %z: f32[n, n], %at: i64[1]";

// Result 0 goes into %x, and any second one into %z.
static const struct {
  int cost;
  const char *body;
} cases[] = {
    {IN_PLACE, "return %x"},
    {COPIED, "return %z, %x"},
    {IN_PLACE, "%y = tanh(%x); %w = sub(%x, %z); return %y, %w"},
    {IN_PLACE, "%y = softmax(%x); return %y"},
    {IN_PLACE, "%y = add(%x, 1); %w = matmul(%x, %x); return %y, %w"},
    {
        IN_PLACE,
        "%y = add(%x, 1); %m = mean(%x, axis=1, keepdim=true); %w = mul(%x, %m); return %y, %w",
    },
    {IN_PLACE,
     "%r = slice(%z, axes=[0], starts=[0], ends=[1]); %y = scatter(%x, %at, %r); return %y"},
    {IN_PLACE, "%y = transpose(%z, perm=[1, 0]); return %y"},
    {COPIED, "%y = transpose(%x, perm=[1, 0]); return %y"},
    {COPIED, "%r = flip(%x, axes=[1]); %y = sub(%r, %x); return %y"},
    {COPIED, "%p = matmul(%x, %z); %y = add(%p, %x); return %y"},
    {COPIED, "%y = cumsum(%x, axis=0); return %y"},
    {COPIED, "%y = roll(%x, shifts=[1], axes=[0]); return %y"},
    {IN_PLACE,
     "%s = sum(%x, axis=0); %y = expand(%s, shape=[n, n]); %w = matmul(%y, %x); return %y, "
     "%w"},
};

static sp_program *compile_donating(const sp_function *f, sp_backend backend) {
  static const sp_donation donations[] = {{0, 0}, {1, 1}};
  return keep_program(
      sp_compile(f, &(sp_compile_options){backend, .donations = donations,
                                          .donation_count = sp_function_result_count(f)}));
}

static sp_tensor *fresh_inputs(int64_t at) {
  sp_tensor *inputs = SP_NEW(context()->arena, sp_tensor, 3);
  for (uint64_t i = 0; i < 2; i++) {
    inputs[i] = (sp_tensor){SP_F32, 2, {SIDE, SIDE}, SP_NEW(context()->arena, float, SIDE *SIDE)};
    sp_fill_random(&inputs[i], &(uint64_t){i}, -2, 2);
  }
  inputs[2] = tensor_of(text_of("[%lld]", (long long)at), SP_I64);
  return inputs;
}

Test(in_place, gives_the_values_of_a_pure_run) {
  for (int i = 0; i < SP_COUNT(cases); i++) {
    sp_function *f = parse(parameters, cases[i].body);
    const int count = sp_function_result_count(f);
    for (sp_backend backend = SP_BACKEND_NATIVE; backend <= SP_BACKEND_INTERPRETER; backend++) {
      sp_tensor *inputs = fresh_inputs(3), wanted[2] = {0}, found[2] = {0};
      cr_assert_eq(sp_program_run(compile(f, backend), 3, inputs, count, wanted, NULL, NULL),
                   SP_OK);
      cr_assert_eq(
          sp_program_run(compile_donating(f, backend), 3, inputs, count, found, NULL, NULL), SP_OK);
      for (int r = 0; r < count; r++) {
        cr_expect(found[r].data == inputs[r].data &&
                      !memcmp(found[r].data, wanted[r].data, sizeof(float) * SIDE * SIDE),
                  "%s: result %d of back end %d", cases[i].body, r, backend);
        sp_tensor_free(context(), &wanted[r]);
      }
    }
  }
}

Test(in_place, needs_room_for_a_copy_only_if_readers_cannot_go_first) {
  enum { HUGE_SIDE = 1 << 16 };
  const sp_tensor x = {SP_F32, 2, {HUGE_SIDE, HUGE_SIDE}}, inputs[] = {x, x, {SP_I64, 1, {1}}};
  for (int i = 0; i < SP_COUNT(cases); i++) {
    sp_function *f = parse(parameters, cases[i].body);
    size_t bytes;
    sp_program_shapes(compile_donating(f, SP_BACKEND_INTERPRETER), 3, inputs,
                      sp_function_result_count(f), (sp_tensor[2]){0}, &bytes, NULL);
    cr_expect_eq(bytes >= sp_tensor_bytes(context(), &x), cases[i].cost, "%s", cases[i].body);
  }
}

Test(in_place, says_if_a_failed_run_may_have_written) {
  static const struct {
    const char *body;
    bool has_written;
  } failing[] = {
      {"%r = slice(%z, axes=[0], starts=[0], ends=[1]); %y = scatter(%x, %at, %r); return %y",
       false},
      {"%y = exp(%x); %r = index_select(%y, %at, axis=0); %w = add(%z, %r); return %y, %w", true},
  };
  for (int i = 0; i < SP_COUNT(failing); i++) {
    sp_function *f = parse(parameters, failing[i].body);
    sp_tensor *inputs = fresh_inputs(SIDE);
    sp_error error;
    cr_assert_eq(sp_program_run(compile_donating(f, SP_BACKEND_NATIVE), 3, inputs,
                                sp_function_result_count(f), (sp_tensor[2]){0}, NULL, &error),
                 SP_ERROR_CHECK);
    const bool has_changed =
        memcmp(inputs->data, fresh_inputs(0)->data, sizeof(float) * SIDE * SIDE) != 0;
    cr_expect_eq(has_changed, failing[i].has_written);
    cr_expect_eq(strstr(error.message, "may already have changed") != NULL, has_changed, "%s",
                 error.message);
  }
}

Test(in_place, refuses_what_cannot_be_shared) {
  sp_function *f =
      parse("%x: f32[n], %z: f32[m], %i: i32[n]", "%y = exp(%x); %w = exp(%z); return %y, %w");
  static const struct {
    sp_donation donations[2];
    const char *words;
  } bad[] = {{{{0, 0}, {3, 1}}, "3 inputs"},
             {{{0, 0}, {1, 0}}, "more than one"},
             {{{2, 0}, {1, 1}}, "%i type"}};
  for (int i = 0; i < SP_COUNT(bad); i++) {
    cr_expect_null(
        sp_compile(f, &(sp_compile_options){.donation_count = 2, .donations = bad[i].donations}));
    expect_words(take_error(), bad[i].words, "a bad donation");
  }
  float data[9] = {0};
  const sp_tensor x = {SP_F32, 1, {2}, data}, late = {SP_F32, 1, {2}, data + 1},
                  z = {SP_F32, 1, {2}, data + 3}, longer = {SP_F32, 1, {3}, data + 3},
                  other = {SP_F32, 1, {2}, data + 7}, none = {0};
  const struct {
    sp_donation donation;
    sp_tensor z, results[2];
    const char *words;
  } runs[] = {{{0, 0}, late, {none, none}, "donated %x overlaps %z"},
              {{0, 0}, z, {none, z}, "result 1 overlaps %z"},
              {{0, 0}, z, {other, none}, "another buffer"},
              {{0, 1}, longer, {other, none}, "f32[3] shape"}};
  for (int i = 0; i < SP_COUNT(runs); i++) {
    sp_program *program = keep_program(
        sp_compile(f, &(sp_compile_options){.donation_count = 1, .donations = &runs[i].donation}));
    sp_tensor inputs[] = {x, runs[i].z, tensor_of("[1, 2]", SP_I32)},
              results[] = {runs[i].results[0], runs[i].results[1]};
    sp_error error;
    cr_assert_eq(sp_program_run(program, 3, inputs, 2, results, NULL, &error), SP_ERROR_INVALID);
    expect_words(error.message, runs[i].words, "a bad run");
  }
  cr_expect_eq(data[0], 0);
}
