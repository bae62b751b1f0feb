// Known answers, in the library's own syntax: facts, an expression, and what it should give.
#include "tests/support/support.h"
#include "tests/symshape/queries.h"

static sp_shapes *shapes;
static void start(void) { shapes = sp_shapes_new(context()); }
static void stop(void) { sp_shapes_free(shapes); }
TestSuite(symshape, .init = start, .fini = stop);

static const char *answer(const char *facts, const char *expression) {
  static const char *const truths[] = {"unknown", "true", "false"};
  stop();
  start();
  sp_dim dim = sp_dim_parse(shapes, expression);
  if (!dim || (*facts && sp_shapes_assume(shapes, sp_dim_parse(shapes, facts)) != SP_OK))
    return take_error();
  if (sp_dim_kind_of(dim) >= SP_DIM_EQUAL) return truths[sp_dim_prove(dim)];
  char *text = sp_dim_text(sp_dim_simplify(dim));
  const char *copy = text_of("%s", text);
  sp_text_free(context(), text);
  return copy;
}

Test(symshape, gives_known_answers) {
  for (size_t i = 0; i < sizeof queries / sizeof *queries; i++) {
    const char *found = answer(queries[i].facts, queries[i].expression);
    cr_expect_str_eq(found, queries[i].answer, "%s | %s gave %s", queries[i].facts,
                     queries[i].expression, found);
  }
}

Test(symshape, refuses_bad_text_with_its_place) {
  static const char *const cases[][2] = {{"n +", "1:4: expected a dim"},
                                         {"n / 2", "1:3: '//'"},
                                         {"n // 0", "1:3: division zero"},
                                         {"(n < 3) + 1", "integer expression"},
                                         {"n and m", "condition"},
                                         {"mix(n, m)", "mix min"},
                                         {"broadcast(2, 3)", "neither is 1"},
                                         {"9223372036854775808", "overflows"},
                                         {"9223372036854775807 + 1", "overflows"},
                                         {"n m", "1:3: operator"},
                                         {"f32 + 1", "expected dim"},
                                         {"\"n", "closing quote"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    expect_words(answer("", cases[i][0]), cases[i][1], cases[i][0]);
}

Test(symshape, names_just_the_facts_that_contradict) {
  const char *facts[] = {"a <= b", "k >= 4", "b <= c"};
  for (int i = 0; i < 3; i++)
    cr_assert_eq(sp_shapes_assume(shapes, sp_dim_parse(shapes, facts[i])), SP_OK);
  cr_expect_eq(sp_shapes_assume(shapes, sp_dim_parse(shapes, "c < a")), SP_ERROR_INVALID);
  cr_expect_str_eq(take_error(), "0:0: c < a contradicts a <= b, b <= c");
  cr_expect_eq(sp_dim_prove(sp_dim_parse(shapes, "a + 3 < c + k")), SP_PROVED);
}

Test(symshape, refuses_what_is_past_its_limits) {
  const char *nested = "n", *product = "1";
  for (int i = 0; i < 300; i++) nested = text_of("(%s)", nested);
  for (int i = 0; i < 20; i++) product = text_of("%s * (a%d + b%d)", product, i, i);
  expect_words(answer("", nested), "limit 200", "nesting");
  expect_words(answer("", product), "limit terms", "product");
}

Test(symshape, finds_tight_bounds) {
  int64_t least, greatest;
  sp_shapes_assume(shapes,
                   sp_dim_parse(shapes, "n + m == 10 and n >= 7 and k % 4 == 0 and k >= 1"));
  cr_assert_eq(sp_dim_bounds(sp_dim_parse(shapes, "2 * m - n"), &least, &greatest), SP_OK);
  cr_expect(least == -10 && greatest == -1);
  cr_assert_eq(sp_dim_bounds(sp_dim_parse(shapes, "k"), &least, &greatest), SP_OK);
  cr_expect(least == 4 && greatest == INT64_MAX);
  cr_assert_eq(sp_dim_bounds(sp_dim_parse(shapes, "j - k"), &least, &greatest), SP_OK);
  cr_expect(least == INT64_MIN && greatest == INT64_MAX);
}

Test(symshape, solves_symbols_from_sizes) {
  sp_dim dims[] = {sp_dim_parse(shapes, "n * m + 1"), sp_dim_parse(shapes, "2 * n + 1")};
  int64_t value;
  cr_assert_eq(sp_shapes_solve(shapes, 2, dims, (int64_t[]){16, 7}), SP_OK);
  cr_expect(sp_dim_evaluate(sp_dim_parse(shapes, "-m // n"), &value) == SP_OK && value == -2);
  cr_expect_eq(sp_shapes_solve(shapes, 2, dims, (int64_t[]){17, 7}), SP_ERROR_CHECK);
  expect_words(take_error(), "17 16", "a size that no value gives");
  sp_shapes_assume(shapes, sp_dim_parse(shapes, "m <= 4"));
  cr_expect_eq(sp_shapes_solve(shapes, 2, dims, (int64_t[]){16, 7}), SP_ERROR_CHECK);
  expect_words(take_error(), "m <= 4 5", "a broken fact");
}

Test(symshape, shows_dims_as_trees) {
  sp_dim n = sp_dim_symbol(shapes, "n"),
         sum = sp_dim_combine(SP_DIM_SUB, sp_dim_combine(SP_DIM_ADD, n, n),
                              sp_dim_constant(shapes, 3));
  cr_assert(sp_dim_kind_of(sum) == SP_DIM_ADD && sp_dim_operand_count(sum) == 2);
  sp_dim twice = sp_dim_operand(sum, 0);
  cr_expect(sp_dim_kind_of(twice) == SP_DIM_MUL && sp_dim_value(sp_dim_operand(twice, 0)) == 2);
  cr_expect_str_eq(sp_dim_name(sp_dim_operand(twice, 1)), "n");
  cr_expect_eq(sp_dim_value(sp_dim_operand(sum, 1)), -3);
  cr_expect_null(sp_dim_operand(sum, 2));
  cr_expect_eq(sp_dim_choose(sp_dim_combine(SP_DIM_GREATER, n, sum), n, sum),
               sp_dim_parse(shapes, "select(2 * n - 3 < n, n, 2 * n - 3)"));
}

Test(symshape, refuses_a_dim_of_other_shapes) {
  sp_shapes *other = sp_shapes_new(context());
  cr_expect_null(sp_dim_combine(SP_DIM_ADD, sp_dim_symbol(shapes, "n"), sp_dim_symbol(other, "n")));
  cr_expect_null(sp_dim_simplify(sp_dim_combine(SP_DIM_ADD, NULL, sp_dim_symbol(shapes, "n"))));
  expect_words(take_error(), "another", "owner");
  sp_shapes_free(other);
}
