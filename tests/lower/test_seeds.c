// Random numbers in a run: the seed that may be left out, threads, and very long streams.
#include <string.h>

#include "tests/support/support.h"

static double draw(const sp_program *program, int count, const sp_tensor *inputs) {
  double y = -1;
  sp_error error;
  cr_assert_eq(
      sp_program_run(program, count, inputs, 1, &(sp_tensor){SP_F64, .data = &y}, NULL, &error),
      SP_OK, "%s", error.message);
  return y;
}

Test(seeds, are_drawn_anew_unless_given) {
  const sp_function *f = parse("%a: f64[], %random_seed: i64[], %b: f64[]",
                               "%u = uniform(%random_seed, shape=[], dtype=f64); %p = mul(%u, %a); "
                               "%y = add(%p, %b); return %y");
  sp_tensor a = tensor_of("1", SP_F64), b = tensor_of("10", SP_F64);
  sp_tensor given[] = {a, tensor_of("7", SP_I64), b}, empty[] = {a, {0}, b}, fewer[] = {a, b};
  static const sp_backend backends[] = {SP_BACKEND_REFERENCE, SP_BACKEND_INTERPRETER};
  for (int i = 0; i < 2; i++) {
    sp_program *program = compile(f, backends[i]);
    cr_expect_eq(draw(program, 3, given), 10 + 0.5243459416779314);
    cr_expect_neq(draw(program, 3, empty), draw(program, 3, empty));
    double first = draw(program, 2, fewer);
    cr_expect(first >= 10 && first <= 11 && first != draw(program, 2, fewer));
    cr_expect_eq(sp_program_shapes(program, 2, fewer, 1, &(sp_tensor){0}, NULL, NULL), SP_OK);
    cr_expect_eq(sp_program_run(program, 1, fewer, 1, &(sp_tensor){0}, NULL, NULL),
                 SP_ERROR_INVALID);
  }
}

Test(seeds, of_another_name_are_required) {
  sp_program *program = compile(parse("%seed: i64[]", "%u = uniform(%seed, shape=[]); return %u"),
                                SP_BACKEND_REFERENCE);
  cr_expect_eq(sp_program_run(program, 0, NULL, 1, &(sp_tensor){0}, NULL, NULL), SP_ERROR_INVALID);
}

Test(seeds, give_the_same_bits_on_any_count_of_threads) {
  enum { COUNT = 100000 };
  const sp_function *f = parse("%s: i64[]",
                               "%z = normal(%s, shape=[100000]); %t = add(%s, 1); "
                               "%y = dropout(%z, %t, rate=0.5); return %y");
  static uint32_t bits[2][COUNT];
  sp_tensor seed = tensor_of("3", SP_I64);
  for (int i = 0; i < 2; i++) {
    sp_program *program = sp_compile(f, &(sp_compile_options){.threads = 1 + 2 * i});
    sp_tensor result = {SP_F32, 1, {COUNT}, bits[i]};
    cr_assert_eq(sp_program_run(program, 1, &seed, 1, &result, NULL, NULL), SP_OK);
    sp_program_free(program);
  }
  cr_expect_eq(memcmp(bits[0], bits[1], sizeof bits[0]), 0);
}

// A tensor that long would not fit, so the decomposition is made to start its count there. With a
// counter of 32 bits, the draws would be 0.883 and 0.432 again.
Test(seeds, do_not_repeat_past_32_bits) {
  const sp_function *f =
      parse("%s: i64[], %x: f32[n]", "%u = uniform(%s, shape=[n], dtype=f64); return %u");
  const char *text = dump(keep(sp_decompose(f, &(sp_decompose_options){.symbolic = true})));
  const char *count = strstr(text, "arange(");
  cr_assert_not_null(count, "%s", text);
  text = text_of("%.*sarange(start=4294967296, end=n + 4294967296%s", (int)(count - text), text,
                 strchr(count, ')'));
  expect_run(keep(try_parse(text)), SP_BACKEND_AUTO, "0; zeros(2)",
             "[0.2735784634770609, 0.906242448397825]", "far elements");
}
