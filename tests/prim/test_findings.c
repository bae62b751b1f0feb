// Faults that fuzzing and reading have found.
#include <string.h>

#include "base/context.h"
#include "tests/support/support.h"

TestSuite(findings, .init = cap_resources);

static int64_t result_size(const sp_function *f, int64_t value) {
  sp_shapes *shapes = sp_function_shapes(f);
  sp_dim n = sp_dim_symbol(shapes, "n");
  cr_assert_eq(sp_shapes_solve(shapes, 1, &n, &value), SP_OK, "%s", take_error());
  cr_assert_eq(sp_dim_evaluate(sp_value_dim(sp_function_result(f, 0), 0), &value), SP_OK);
  return value;
}

Test(findings, slices_of_slices_keep_a_short_size) {
  static const struct {
    const char *bounds;
    int64_t of_1000, of_5;
  } cases[] = {{"starts=[1], ends=[-1]", 880, 0},
               {"starts=[1], ends=[none]", 940, 0},
               {"starts=[none], ends=[-2]", 880, 0},
               {"starts=[-(500 - #)], ends=[none]", 441, 5},
               {"starts=[2], ends=[600]", 480, 0}};
  for (int i = 0; i < SP_COUNT(cases); i++) {
    const char *slices =
        repeated(text_of("%%x@ = slice(%%x#, axes=[0], %s);", cases[i].bounds), 60);
    sp_function *f = parse("%x0: f32[n]", text_of("%s return %%x60", slices));
    cr_expect_eq(result_size(f, 1000), cases[i].of_1000, "%s", cases[i].bounds);
    cr_expect_eq(result_size(f, 5), cases[i].of_5, "%s", cases[i].bounds);
  }
}

Test(findings, a_broadcast_in_a_branch_proves_no_check) {
  sp_function *f = parse("%x: f32[n], %y: f32[m]",
                         "check n == m or n == 1 or m == 1 or "
                         "select(n == m, broadcast(n, m), 1) == 0; return %x");
  expect_run(f, SP_BACKEND_REFERENCE, "[1, 2]; [1, 2, 3]", "error: must hold", "2 and 3");
  expect_run(f, SP_BACKEND_REFERENCE, "[1, 2]; [1]", "[1, 2]", "2 and 1");
}

Test(findings, a_long_chain_of_equal_symbols_fits_the_stack) {
  enum { COUNT = 30000 };
  sp_shapes *shapes = sp_shapes_new(context());
  for (int i = 0; i <= COUNT; i++) sp_dim_symbol(shapes, text_of("a%d", i));
  for (int i = COUNT; i > 0; i--) {
    sp_dim fact = sp_dim_parse(shapes, text_of("a%d == a%d + 1", i, i - 1));
    cr_assert_eq(sp_shapes_assume(shapes, fact), SP_OK, "%s", take_error());
  }
  cr_expect_eq(sp_dim_prove(sp_dim_parse(shapes, "a30000 == a29900 + 100")), SP_PROVED);
  cr_expect_neq(sp_dim_prove(sp_dim_parse(shapes, "a30000 == a0 + 30000")), SP_REFUTED);
  sp_shapes_free(shapes);
}

Test(findings, a_fact_that_overflows_is_not_kept) {
  sp_shapes *shapes = sp_shapes_new(context());
  sp_dim fact =
      sp_dim_parse(shapes, "n == 3 and 9223372036854775807 * m > -9223372036854775807 * m");
  cr_expect_eq(sp_shapes_assume(shapes, fact), SP_ERROR_LIMIT);
  cr_expect_eq(sp_dim_prove(sp_dim_parse(shapes, "n == 3")), SP_UNKNOWN);
  sp_shapes_free(shapes);
}

Test(findings, a_fact_that_divides_by_zero_does_not_hold) {
  sp_shapes *shapes = sp_shapes_new(context());
  cr_assert_eq(sp_shapes_assume(shapes, sp_dim_parse(shapes, "2 <= n % k < k")), SP_OK);
  sp_dim symbols[] = {sp_dim_symbol(shapes, "n"), sp_dim_symbol(shapes, "k")};
  cr_expect_eq(sp_shapes_solve(shapes, 2, symbols, (int64_t[]){2, 3}), SP_OK);
  cr_expect_eq(sp_shapes_solve(shapes, 1, symbols, (int64_t[]){2}), SP_OK, "k is still open");
  cr_expect_eq(sp_shapes_solve(shapes, 2, symbols, (int64_t[]){2, 0}), SP_ERROR_CHECK);
  expect_words(take_error(), "must hold undefined", "k = 0");
  sp_shapes_free(shapes);
}

static void expect_fixed_point(const sp_function *f) {
  cr_expect_str_eq(dump(keep(try_parse(dump(f)))), dump(f));
}

Test(findings, backward_checks_a_broadcast_before_it_uses_one) {
  sp_function *f = parse("%x: f32[n], %y: f32[m]", "%z = mul(%x, %y); return %z"), *halves[2];
  cr_assert_eq(sp_split_grad(keep(sp_grad(f, 0, NULL)), &halves[0], &halves[1]), SP_OK);
  expect_fixed_point(keep(halves[0]));
  expect_fixed_point(keep(halves[1]));
  expect_run(halves[1], SP_BACKEND_REFERENCE, "[1, 2]; [3]; [1, 10]", "[3, 30]; [21]", "backward");
  expect_run(halves[1], SP_BACKEND_REFERENCE, "[1, 2]; [1, 2, 3]; [1, 1]", "error: broadcast",
             "backward");
}

Test(findings, backward_checks_a_broadcast_that_a_composite_hides) {
  sp_function *f = parse("%x: f32[n], %y: f32[m]", "%z = log_loss(%x, %y); return %z"), *halves[2];
  cr_assert_eq(sp_split_grad(keep(sp_grad(f, 0, NULL)), &halves[0], &halves[1]), SP_OK);
  expect_fixed_point(keep(halves[0]));
  expect_fixed_point(keep(halves[1]));
}

Test(findings, many_unknown_sizes_broadcast_together) {
  sp_function *f = parse(text_of("%s%%x0: f32[?]", repeated("%p#: f32[?], ", 12)),
                         text_of("%s return %%x12", repeated("%x@ = add(%x#, %p#);", 12)));
  expect_run(f, SP_BACKEND_REFERENCE, text_of("%s[0, 100]", repeated("[@];", 12)), "[78, 178]",
             "sum");
}

Test(findings, many_sections_from_data_need_no_clamps) {
  sp_function *f = parse("%x: f32[n], %s: i64[24]",
                         text_of("%%a, %s%%b, %%c = split(%%x, sections=%%s); return %%a, %%b, %%c",
                                 repeated("_, ", 21)));
  cr_expect_null(
      strstr(dump(keep(sp_decompose(f, &(sp_decompose_options){.symbolic = true}))), "min("));
  const char *zeros = repeated("0, ", 20);
  expect_run(f, SP_BACKEND_REFERENCE, text_of("[1, 2, 3, 4, 5, 6]; [1, 1, %s-1, 2]", zeros),
             "[1]; [3, 4]; [5, 6]", "inferred");
  expect_run(f, SP_BACKEND_REFERENCE, text_of("[1, 2]; [1, 1, %s-1, 2]", zeros), "error: add up",
             "too many");
}

Test(findings, a_line_that_matches_a_source_comment_stays_as_written) {
  sp_function *f =
      parse("%x: f32[n]", "# exp, line 5; %y = sin(%x); # as written; %z = exp(%y); return %z");
  cr_expect_not_null(strstr(dump(f), "# as written"));
  expect_fixed_point(f);
}

Test(findings, blanks_may_follow_a_source_comment) {
  const char *text = dump(
      parse("%x: f32[n]", "%y = sin(%x)  # line 7 \t; # tan, line 9  ; %z = exp(%y); return %z"));
  cr_expect(strstr(text, "# line 7\n") && strstr(text, "# tan, line 9\n"), "%s", text);
}

Test(findings, many_gradients_of_one_name_take_linear_time) {
  sp_function *f = parse("%x: f32[]", text_of("return %s%%x", repeated("%x, ", 19999)));
  cr_expect_str_eq(sp_value_name(sp_function_parameter(keep(sp_grad(f, 0, NULL)), 20000)),
                   "dx_20000");
}

Test(findings, a_large_empty_tensor_is_abridged) {
  char *text = sp_tensor_text(context(), &(sp_tensor){SP_F32, 4, {1000, 1000, 1000, 0}});
  cr_expect_str_eq(text, "[...]");
  sp_text_free(context(), text);
}
