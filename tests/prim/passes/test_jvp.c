// Forward mode. tests/prim/passes/test_every_op.c checks the numbers of every op.
#include <string.h>

#include "base/context.h"
#include "tests/support/support.h"

static sp_function *jvp(const char *parameters, const char *body) {
  return keep(sp_jvp(parse(parameters, body)));
}

Test(jvp, is_as_short_as_a_forward_rule) {
  static const char *const cases[][3] = {
      {"%x: f32[n]", "exp(%x)", "exp mul"},
      {"%x: f32[n], %z: f32[n]", "sub(%x, %z)", "sub sub"},
      {"%x: f32[n, d], %z: f32[d]", "mul(%x, %z)", "mul mul mul add"},
      {"%x: f32[n, d], %z: f32[d, h]", "matmul(%x, %z)", "matmul matmul matmul add"},
      {"%c: bool[n], %x: f32[n], %z: f32[n]", "where(%c, %x, %z)", "where where"},
      {"%x: f32[n, d]", "sum(%x, axis=1)", "sum sum"},
      {"%x: f32[n], %z: f32[m]", "concat([%x, %z])", "concat concat"},
      {"%x: f32[n, d]", "softmax(%x)", "softmax mul sum constant mul mul add"},
  };
  for (int i = 0; i < SP_COUNT(cases); i++) {
    const sp_function *f = jvp(cases[i][0], text_of("%%y = %s; return %%y", cases[i][1]));
    const char *ops = "";
    for (int j = 0; j < sp_function_node_count(f); j++)
      ops = text_of("%s %s", ops, sp_node_op(sp_function_node(f, j)));
    cr_expect_str_eq(ops + 1, cases[i][2], "%s", dump(f));
  }
}

Test(jvp, gives_tangents_to_floats_alone) {
  sp_function *f = jvp("%i: i64[1], %x: f32[n]",
                       "%y = gather(%x, %i); %c = cast(%i, dtype=f32); %s = stop_gradient(%x);"
                       "%p = mul(%x, %x); return %y, %i, %c, %s, %p, %x");
  cr_expect_str_eq(sp_value_name(sp_function_parameter(f, 2)), "dx");
  cr_expect_str_eq(sp_function_result_name(f, 6), "dy");
  expect_run(f, SP_BACKEND_AUTO, "[1]; [2, 3]; [10, 20]",
             "[3]; [1]; [1]; [2, 3]; [4, 9]; [2, 3]; [20]; [0]; [0, 0]; [40, 120]; [10, 20]",
             "jvp");
  expect_run(f, SP_BACKEND_AUTO, "[1]; [2, 3]; [10]", "error: dx", "a tangent's shape");
}

Test(jvp, follows_broadcasts_and_sizes_that_the_run_decides) {
  sp_function *f = jvp("%x: f32[n], %z: f32[m], %keep: bool[k]",
                       "%p = mul(%x, %z); %y = masked_select(%p, %keep); return %y");
  expect_run(f, SP_BACKEND_AUTO, "[2]; [3, 4]; [false, true]; [1]; [10, 20]", "[8]; [44]", "n = 1");
  expect_run(f, SP_BACKEND_AUTO, "[2, 3]; [4]; [true]; [1, 0]; [10]", "[8, 12]; [24, 30]", "m = 1");
  expect_run(f, SP_BACKEND_AUTO, "[]; [4]; [true]; []; [10]", "[]; []", "n = 0");
}

Test(jvp, nests_with_itself_and_with_grad) {
  sp_function *f = parse("%x: f64[]", "%y = pow(%x, 5); return %y");
  expect_run(keep(sp_jvp(keep(sp_grad(f, 0, NULL)))), SP_BACKEND_REFERENCE, "2; 1; 1; 0",
             "32; 80; 80; 160", "a Hessian's product");
  expect_run(keep(sp_jvp(keep(sp_jvp(f)))), SP_BACKEND_REFERENCE, "2; 1; 1; 0", "32; 80; 80; 160",
             "twice");
  expect_run(keep(sp_grad(keep(sp_jvp(f)), 0, NULL)), SP_BACKEND_REFERENCE, "2; 1; 0; 1",
             "32; 80; 160; 80", "its gradient");
}
