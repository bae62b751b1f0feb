// Importing random ops, and the seed that they share.
#include <string.h>

#include "tests/prim/formats/onnx/models.h"

// With a seed of 0, the first draws are 0.883, 0.432, 0.026 and 0.971.
Test(onnx_random, draw_from_a_listed_seed) {
  static const onnx_case cases[] = {
      {17, "x: f32[]", "y = RandomUniform(shape=[2], low=-1.0, high=3.0, seed=0.0); return y",
       "f32[2]", "0", "[2.5332432, 0.726112]"},
      {17, "x: i32[n]", "y = RandomUniformLike(x, dtype=11, seed=7.0); return y", "f64[n]", "[0]",
       "[0.5243459416779314]"},
      {17, "x: f32[]", "y = RandomNormal(shape=[2], mean=1.0, scale=2.0, seed=0.0); return y",
       "f32[2]", "0", "[0.09448452, 6.301212]"},
      {17, "x: f16[n, 2]", "y = RandomNormalLike(x, seed=0.5); return y", "f16[n, 2]"},
      {17, "x: i32[n]", "y = RandomNormalLike(x); return y", .results = "error: floating-point"},
      {17, "x: f32[]", "y = RandomNormal(); return y", .results = "error: shape missing"},
      {17, "x: f32[]", "y = RandomNormal(shape=[-2]); return y", .results = "error: negative"},
      {17, "p: f32[n]", "y = Bernoulli(p, dtype=9, seed=0.0); return y", "bool[n]",
       "[0.9, 0.4, 0.03]", "[true, false, true]"},
      {17, "x: f32[n, c]", "y = Multinomial(x, sample_size=3, seed=0.0); return y", "i32[n, 3]",
       "[[0, 0, 0, 0]]", "[[3, 1, 0]]"},
      {17, "x: f32[n, c]", "y = Multinomial(x, dtype=1); return y", .results = "error: int32"},
      {17, "random_seed: f32[n]", "y = Bernoulli(random_seed); return y",
       .results = "error: random_seed int64"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

#define VARIABLE "x: f32[n], r: f32[], on: bool[]", "y, m = Dropout(x, r, on, seed=0); return y, m"

Test(onnx_random, drop_only_in_training) {
  static const onnx_case cases[] = {
      {13, "x: f32[n], on: bool[] = true", "y, m = Dropout(x, _, on, seed=0); return y, m", NULL,
       "[1, 2, 3, 4]", "[2, 0, 0, 8]; [true, false, false, true]"},
      {13, VARIABLE, NULL, "[1, 2, 3, 4]; 0.5; true", "[2, 0, 0, 8]; [true, false, false, true]"},
      {13, VARIABLE, NULL, "[1, 2, 3]; 0.5; false", "[1, 2, 3]; [true, true, true]"},
      {13, VARIABLE, NULL, "[1]; 1.5; true", "error: Dropout ratio"},
      {13, "x: f32[n], r: f32[], on: bool[] = false", "y = Dropout(x, r, on); return y", NULL,
       "[1]; 0.5", "[1]"},
  };
  expect_onnx_cases(cases, SP_COUNT(cases));
}

static const char *const twins =
    "a = RandomUniformLike(x); b = RandomUniformLike(x); same = Equal(a, b); return same";

Test(onnx_random, share_one_seed_but_not_their_numbers) {
  const sp_function *f = import(onnx_model(17, "x: f32[n]", twins));
  cr_assert_eq(sp_function_parameter_count(f), 2);
  cr_expect(sp_is_seed(sp_function_parameter(f, 1)));
  expect_run(f, SP_BACKEND_REFERENCE, "zeros(2); 5", "[false, false]", "two nodes");
}

Test(onnx_random, never_leave_the_seed_of_a_backward_pass_to_chance) {
  const sp_function *f = parse("%x: f32[n], %random_seed: i64[]",
                               "%y = dropout(%x, %random_seed, rate=0.5); return %y");
  sp_function *forward, *backward;
  cr_assert_eq(sp_split_grad(keep(sp_grad(f, 0, NULL)), &forward, &backward), SP_OK);
  cr_expect(sp_is_seed(sp_function_parameter(keep(forward), 1)));
  cr_expect_not_null(strstr(dump(keep(backward)), "%saved_seed: i64[]"));
}

Test(onnx_random, are_exported_with_no_input_for_the_seed) {
  const char *path = scratch_path("again.onnx");
  cr_assert_eq(sp_function_save(import(onnx_model(17, "x: f32[n]", twins)), path), SP_OK);
  const sp_function *again = keep(sp_function_load(context(), path));
  cr_expect_not_null(strstr(dump(again), "uniform("));
  expect_run(again, SP_BACKEND_REFERENCE, "zeros(2); 5", "[false, false]", "read back");
}
