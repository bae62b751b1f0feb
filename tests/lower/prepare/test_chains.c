// Attention and its kin: a tile of rows at a time, whatever the mask.
#include "base/arena.h"
#include "tests/support/agreement.h"

#define SCORES "%t = transpose(%k, perm=[0, 1, 3, 2]); %s = matmul(%q, %t);"
#define ATTEND "%p = softmax(%z); %y = matmul(%p, %v); return %y"
#define PLACES \
  "%i = arange(end=n); %j = arange(end=m); %r = unsqueeze(%i, axis=1); %d = sub(%r, %j);"

static const char *const operands =
    "%q: f32[b, 3, n, 20], %k: f32[b, 3, m, 20], %v: f32[b, 3, m, 9]";

static const struct {
  const char *more_parameters, *body;
} cases[] = {
    {"", "%y = attention(%q, %k, %v); return %y"},
    {"", "%y = attention(%q, %k, %v, causal=true); return %y"},
    {", %mask: bool[b, 1, n, m]", "%y = attention(%q, %k, %v, %mask); return %y"},
    {", %bias: f32[3, n, m]", SCORES "%c = tanh(%s); %z = add(%c, %bias);" ATTEND},
    // A sliding window hides a late row's first blocks of keys, and all keys from some rows.
    {"", PLACES "%a = abs(%d); %near = less(%a, 9); %y = attention(%q, %k, %v, %near); return %y"},
    {"", SCORES PLACES "%seen = less(%d, 40); %z = where(%seen, %s, -inf);" ATTEND},
    {"", SCORES "%z = relu(%s); %y = matmul(%z, %v); return %y"},
};

static sp_function *gradient_of(int i) {
  return keep(
      sp_grad(parse(text_of("%s%s", operands, cases[i].more_parameters), cases[i].body), 0, NULL));
}

ParameterizedTestParameters(chains, agree_with_the_reference) {
  static int numbers[SP_COUNT(cases)];
  for (int i = 0; i < SP_COUNT(cases); i++) numbers[i] = i;
  return cr_make_param_array(int, numbers, SP_COUNT(cases));
}

ParameterizedTest(const int *number, chains, agree_with_the_reference) {
  static const char *const sizes[] = {"b=2 n=1 m=1",     "b=1 n=0 m=5",     "b=1 n=5 m=0",
                                      "b=0 n=2 m=2",     "b=2 n=7 m=33",    "b=1 n=1 m=150",
                                      "b=1 n=110 m=700", "b=1 n=400 m=370", "b=1 n=80 m=2100"};
  const contenders c = compile_contenders(gradient_of(*number));
  for (int i = 0; i < SP_COUNT(sizes); i++) expect_agreement(&c, sizes[i], cases[*number].body);
}

static size_t workspace_at(const sp_program *program, int64_t length) {
  const sp_tensor q = {SP_F32, 4, {1, 3, length, 20}}, v = {SP_F32, 4, {1, 3, length, 9}};
  sp_tensor results[4];
  size_t bytes;
  cr_assert_eq(sp_program_shapes(program, 4, (sp_tensor[]){q, q, v, v}, 4, results, &bytes, NULL),
               SP_OK);
  return bytes;
}

Test(chains, need_memory_that_is_linear_in_the_length) {
  for (int i = 0; i < SP_COUNT(cases); i++) {
    if (*cases[i].more_parameters) continue;
    const sp_program *program = compile(gradient_of(i), SP_BACKEND_INTERPRETER);
    cr_expect_leq(workspace_at(program, 1 << 16), 5 * workspace_at(program, 1 << 14), "%s",
                  cases[i].body);
  }
}

Test(chains, keep_gradients_finite_for_huge_scores) {
  sp_function *f = parse("%q: f32[1, 1, n, 1], %k: f32[1, 1, m, 1], %v: f32[1, 1, m, 1]",
                         "%y = attention(%q, %k, %v); return %y");
  expect_run(keep(sp_grad(f, 0, NULL)), SP_BACKEND_NATIVE,
             "[[[[1e15], [-1e15]]]]; [[[[1e15], [2e15]]]]; [[[[3], [5]]]]; [[[[1], [2]]]]",
             "[[[[5], [3]]]]; [[[[0], [0]]]]; [[[[0], [0]]]]; [[[[2], [1]]]]", "huge scores");
}
