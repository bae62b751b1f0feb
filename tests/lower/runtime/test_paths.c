// Programs at sizes that reach the faster paths of kernels and routines, and their remainders.
#include "base/arena.h"
#include "tests/support/agreement.h"

static const struct {
  const char *parameters, *body, *sizes[3];
} cases[] = {
    // Whole squares of a scan, forward and in the gradient backward.
    {"%x: f32[n, d]", "%y = cumsum(%x, axis=1)", {"n=35 d=77", "n=16 d=32", "n=16 d=17"}},
    {"%x: f32[n, d], %z: f32[n, d]",
     "%a = tanh(%z); %y = linear_scan(%a, %x, axis=1)",
     {"n=35 d=77", "n=16 d=32"}},
    // Rows that interleave.
    {"%x: f32[n, 3]", "%y = softmax(%x)", {"n=5", "n=257", "n=9001"}},
    {"%x: f64[n], %z: f64[n]", "%y = stack([%x, %z], axis=-1)", {"n=9", "n=512", "n=1031"}},
    {"%x: f32[n, 2, h, w]",
     "%y = pad(%x, before=[0, 0, 2, 2], after=[0, 0, 1, 2], mode=\"reflect\")",
     {"n=1 h=3 w=3", "n=7 h=30 w=9"}},
    // A sum for each tap of a depthwise filter, with channels first and last.
    {"%x: f32[n, 5, h, w], %f: f32[5, 1, 3, 2]",
     "%y = conv(%x, %f, stride=2, groups=5)",
     {"n=0 h=3 w=2", "n=1 h=3 w=2", "n=3 h=14 w=43"}},
    {"%x: f32[n, 17, h, w], %u: f32[19, 17, 1, 1], %f: f32[19, 1, 3, 3]",
     "%p = conv(%x, %u); %a = tanh(%p); %y = conv(%a, %f, padding=1, groups=19)",
     {"n=1 h=1 w=1", "n=2 h=7 w=10"}},
    // Pairs of ops in the interpreter, on either side of a subtraction.
    {"%x: f32[n, d], %r: f32[n, 1]",
     "%a = mul(%x, %r); %b = sub(%r, %a); %c = add(%b, %x); %e = sub(%c, %r); %y = mul(%e, %b)",
     {"n=2 d=31", "n=3 d=64", "n=2 d=1100"}},
    // Parts of a contraction that are cut into pieces.
    {"%a: f32[n, 40], %b: f32[40, m]", "%y = matmul(%a, %b)", {"n=700 m=530", "n=13 m=9000"}},
};

ParameterizedTestParameters(paths, agree_with_the_reference) {
  static int numbers[SP_COUNT(cases)];
  for (int i = 0; i < SP_COUNT(cases); i++) numbers[i] = i;
  return cr_make_param_array(int, numbers, SP_COUNT(cases));
}

ParameterizedTest(const int *number, paths, agree_with_the_reference) {
  const char *body = text_of("%s; return %%y", cases[*number].body);
  const contenders c =
      compile_contenders(keep(sp_grad(parse(cases[*number].parameters, body), 0, NULL)));
  for (int i = 0; i < SP_COUNT(cases->sizes) && cases[*number].sizes[i]; i++)
    expect_agreement(&c, cases[*number].sizes[i], body);
}

Test(paths, clip_keeps_a_nan) {
  sp_function *f = parse("%x: f32[n]", "%y = clip(%x, min=0, max=6); return %y");
  expect_run(f, SP_BACKEND_NATIVE, "[nan, -inf, 3, inf]", "[nan, 0, 3, 6]", "clip");
}

Test(paths, find_an_index_at_either_end_of_the_integers) {
  static const char *const outside[] = {"3", "-4", "9223372036854775807", "-9223372036854775807"};
  sp_function *f = parse("%x: f32[n], %i: i64[k]", "%y = gather(%x, %i); return %y");
  for (int i = 0; i < SP_COUNT(outside); i++) {
    expect_run(f, SP_BACKEND_INTERPRETER,
               text_of("[1, 2, 3]; [-3, %s, %s2]", outside[i], repeated("0, ", 30)),
               text_of("error: %s", outside[i]), "a bad index");
  }
}
