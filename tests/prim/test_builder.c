// The statements that a host adds beside ops, and weights going in and out.
#include <string.h>

#include "prim/rules/build.h"
#include "tests/support/support.h"

static sp_value apply(sp_function *f, const char *op, sp_arg x, sp_arg y) {
  sp_value result;
  sp_apply(f, op, 2, (sp_arg[]){x, y}, 1, &result);
  return result;
}

static sp_dim dim(const sp_function *f, const char *text) {
  return sp_dim_parse(sp_function_shapes(f), text);
}

static sp_tensor pair(const float *numbers) { return (sp_tensor){SP_F32, 1, {2}, (void *)numbers}; }

static sp_function *scaling(void) {
  sp_function *f = keep(sp_function_new(context()));
  float numbers[] = {2, 3};
  sp_tensor tensor = pair(numbers);
  sp_value x = sp_function_add_parameter(f, "x", SP_F32, 0, NULL);
  sp_value w = sp_function_add_weight(f, "w", &tensor, true);
  numbers[0] = 0;
  cr_assert_eq(sp_function_add_named_result(f, apply(f, "mul", SP_ARG(x), SP_ARG(w)), "y"), SP_OK);
  return f;
}

static void expect_refusal(bool is_refused, const char *words) {
  cr_expect(is_refused, "%s", words);
  expect_words(take_error(), words, "refusal");
}

Test(builder, copies_weights_and_takes_new_ones) {
  sp_function *f = scaling();
  sp_tensor tuned[] = {pair((float[]){5, 7}), pair((float[]){0, 0})};
  const char *names[] = {"w", "w"};
  sp_function *g = keep(sp_with_weights(f, 1, names, tuned));
  cr_assert_eq(sp_function_save(g, scratch_path("g.prim")), SP_OK);
  g = keep(sp_function_load(context(), scratch_path("g.prim")));
  expect_run(g, SP_BACKEND_REFERENCE, "10", "[50, 70]", "tuned");
  expect_run(f, SP_BACKEND_REFERENCE, "10", "[20, 30]", "as it was");
  cr_expect_str_eq(sp_function_result_name(g, 0), "y");
  expect_refusal(!sp_with_weights(f, 2, names, tuned), "'w' twice");
  expect_refusal(!sp_with_weights(f, 1, names, NULL), "missing");
  expect_refusal(!sp_with_weights(f, 1, (const char *[]){"ww"}, tuned), "'ww' 'w'");
  tuned[0].dtype = SP_I32;
  expect_refusal(!sp_with_weights(f, 1, names, tuned), "f32[2] i32[2]");
}

Test(builder, refuses_bad_statements_and_goes_on) {
  sp_function *f = scaling();
  sp_value x = sp_function_parameter(f, 0), foreign = sp_function_parameter(scaling(), 0);
  sp_tensor tensor = pair((float[]){1, 1}), hollow = pair(NULL), negative = {SP_F32, 1, {-1}};
  const char *before = dump(f);
  expect_refusal(!sp_function_add_weight(f, "x", &tensor, true), "parameter weight 'x'");
  expect_refusal(!sp_function_add_parameter(f, "w", SP_F32, 0, NULL), "parameter weight 'w'");
  expect_refusal(!sp_function_add_weight(f, NULL, &tensor, true), "name NULL");
  expect_refusal(!sp_function_add_weight(f, "v", NULL, true), "tensor NULL");
  expect_refusal(!sp_function_add_weight(f, "v", &hollow, true), "data NULL");
  expect_refusal(!sp_function_add_weight(f, "v", &negative, true), "dim");
  expect_refusal(sp_function_add_named_result(f, x, "y"), "two results 'y'");
  expect_refusal(sp_value_set_name(x, NULL), "name NULL");
  expect_refusal(sp_function_set_source(f, "a", -1), "line");
  expect_refusal(sp_function_check(f, dim(f, "1 > 2"), "sums"), "sums never");
  expect_refusal(sp_function_check(f, dim(f, "k > 2"), NULL), "no parameter's 'k'");
  expect_refusal(sp_function_check(f, NULL, NULL), "NULL");
  expect_refusal(sp_function_check_range(f, x, dim(f, "0"), dim(f, "1")), "i32 i64");
  expect_refusal(!sp_function_bind(f, x, "j"), "integer");
  expect_refusal(!sp_function_bind(f, foreign, "j"), "another function");
  cr_expect_str_eq(dump(f), before);
}

Test(builder, binds_checks_and_names_its_sources) {
  sp_function *f = keep(sp_function_new(context()));
  sp_dim n = dim(f, "n");
  sp_value i = sp_function_add_parameter(f, "i", SP_I32, 1, &n);
  sp_value count = sp_function_add_parameter(f, "count", SP_I64, 0, NULL);
  sp_function_set_source(f, "a, line 1\n\xff.py", 12);
  sp_dim k = sp_function_bind(f, count, "k");
  sp_function_check(f, dim(f, "k <= n"), "too many");
  sp_function_set_source(f, NULL, 13);
  sp_function_check_range(f, i, dim(f, "0"), k);
  sp_value shifted = apply(f, "add", SP_ARG(i), SP_ARG(k));
  sp_value_set_name(shifted, "moved by k");
  sp_function_add_result(f, shifted);
  cr_assert_str_eq(take_error(), "");
  expect_words(dump(f), "%\"moved bind k", "names");
  const sp_function *forms[] = {f, keep(try_parse(dump(f)))};
  for (int form = 0; form < SP_COUNT(forms); form++) {
    expect_run(forms[form], SP_BACKEND_REFERENCE, "[0, 1]; 2", "[2, 3]", "within");
    expect_run(forms[form], SP_BACKEND_REFERENCE, "[0]; 2", "error: 1??.py' 12) many", "check");
    expect_run(forms[form], SP_BACKEND_REFERENCE, "[0, 1]; 1", "error: 13) range", "range");
  }
}

Test(builder, calls_a_model_twice_with_one_copy_of_its_weights) {
  sp_function *f = keep(sp_function_new(context())), *model = scaling();
  sp_value x = sp_function_add_parameter(f, "w", SP_F32, 0, NULL);
  sp_arg body = {"body", SP_ARG_FUNCTION, .as.function = model};
  sp_value twice = apply(f, "add", SP_ARG(x), SP_ARG(x));
  sp_function_add_result(f, apply(f, "add", SP_ARG(apply(f, "call", SP_ARG(x), body)),
                                  SP_ARG(apply(f, "call", SP_ARG(twice), body))));
  expect_run(keep(sp_grad(f, 1, (const char *[]){"w_2"})), SP_BACKEND_REFERENCE, "1; [1, 10]",
             "[6, 9]; [3, 30]", "shared");
}
