// Input past a stated limit is refused by name, under a cap on memory and time.
#include <unistd.h>

#include "prim/graph/graph.h"
#include "tests/support/support.h"

TestSuite(limits, .init = cap_resources);

static void expect_limit(const char *words) {
  sp_error error;
  cr_expect_eq(sp_context_take_error(context(), &error), SP_ERROR_LIMIT, "%s: %s", words,
               error.message);
  expect_words(error.message, words, words);
}

static void expect_refusal(const char *parameters, const char *body, const char *words) {
  cr_expect_null(try_parse(program_text(parameters, text_of("%s; return", body))), "%s", words);
  expect_limit(words);
}

static void expect_dim_refusal(const char *dim, const char *words) {
  expect_refusal("%x: f32[a, b, c, d, e, f, g, h]", text_of("_ = arange(end=%s)", dim), words);
}

Test(limits, of_rank) {
  const char *sixteen = text_of("%%x: f32[%s]", repeated("1, ", 16));
  parse(sixteen, "return %x");
  expect_refusal(text_of("%%x: f32[%s]", repeated("1, ", 17)), "", "limit rank 16");
  expect_refusal(sixteen, "_ = stack([%x, %x])", "limit rank 16");
}

Test(limits, of_nesting) {
  expect_dim_refusal(repeated("(", 100000), "nested limit 200");
  expect_dim_refusal(repeated("-", 100000), "nested limit 200");
  expect_dim_refusal(repeated("[", 100000), "nested limit 200");
}

// Function `levels` is on line `levels + 2`.
static const char *nested_branches(int levels) {
  const char *text =
      "func same(%p: bool[], %x: f32[n]) { return %x }\n"
      "func f0(%p: bool[], %x: f32[n]) { %y = neg(%x); return %y }\n";
  for (int i = 1; i <= levels; i++) {
    text = text_of(
        "%sfunc f%d(%%p: bool[], %%x: f32[n]) {"
        " %%y = cond(%%p, %%p, %%x, then=@f%d, otherwise=@same); return %%y }\n",
        text, i, i - 1);
  }
  return text;
}

Test(limits, of_nested_bodies) {
  const sp_function *deepest = keep(try_parse(nested_branches(32)));
  for (sp_backend backend = SP_BACKEND_NATIVE; backend <= SP_BACKEND_INTERPRETER; backend++)
    expect_run(deepest, backend, "true; [1, 2]", "[-1, -2]", "32 levels");
  cr_expect_null(try_parse(nested_branches(33)));
  expect_words(take_error(), "35: limit 32", "33 levels");
}

Test(limits, allow_no_recursion) {
  cr_expect_null(try_parse("func f(%x: f32[n]) {\n %y = call(%x, body=@f)\n return %y\n}"));
  expect_words(take_error(), "2: @f recursion", "a call of itself");
  cr_expect_null(
      try_parse("func f(%x: f32[n]) { %y = scan(%x, body=@g, carries=1, length=2); return %y }\n"
                "func g(%x: f32[n]) { %y = call(%x, body=@f); return %y }"));
  expect_words(take_error(), "1: @g", "a call of a later function");
}

Test(limits, of_expressions) {
  expect_dim_refusal(text_of("%s1", repeated("a * ", 65)), "limit 64 factors");
  expect_dim_refusal(text_of("%s1", repeated("(a + b + c + d + e + f + g + h + 1) * ", 40)),
                     "limit 65536 terms");
  expect_dim_refusal("4294967296 * 4294967296", "overflows 64 bits");
  expect_refusal("%x: f32[n]", text_of("check %sn == 0", repeated("n == 2 * @ or ", 100)),
                 "limit 96 levels");
}

Test(limits, of_one_expansion) {
  expect_refusal("%x: f32[n]",
                 text_of("_ = tanh%s(%%x%s)", repeated("_grad", 16), repeated(", 1", 16)),
                 "expansion limit 1048576 steps");
}

Test(limits, of_solving) {
  expect_refusal(text_of("%s%%z: f32[s20000]", repeated("%x#: f32[s# + s@], ", 20000)), "",
                 "solving limit 16777216 steps");
}

// Listing one node many times spares the test from building millions.
Test(limits, of_ops) {
  sp_function *f = parse("%x: f32[n]", "%y = exp(%x); return %y");
  while (f->nodes.count < SP_MAX_NODES) {
    const sp_node *first = f->nodes.items[0];
    SP_PUSH(&f->arena, &f->nodes, first);
  }
  sp_arg x = {.kind = SP_ARG_VALUE, .as.value = sp_function_parameter(f, 0)};
  cr_expect_eq(sp_apply(f, "sin", 1, &x, 0, NULL), -1);
  expect_limit("limit 4194304 ops");
}

Test(limits, of_file_size) {
  const char *path = write_scratch_file("sparse.prim", "", 0);
  cr_assert_eq(truncate(path, ((off_t)1 << 30) + 1), 0);
  cr_expect_null(sp_function_load(context(), path));
  expect_limit("file size limit 1073741824");
}

Test(limits, of_tensor_bytes) {
  expect_run(parse("%x: f32[n]", "%y = expand(%x, shape=[4294967296, 65536, n]); return %y"),
             SP_BACKEND_REFERENCE, "[1]", "error: limit 2^46 bytes", "expand");
}
