// The rules of primitives, for a target that lacks them, at their edges.
#include <string.h>

#include "base/context.h"
#include "tests/support/support.h"

static bool is_another_primitive(void *op, const sp_node *node) {
  return sp_op_is_primitive(context(), sp_node_op(node)) && strcmp(sp_node_op(node), op) != 0;
}

static sp_function *without(const char *op, const char *parameters, const char *body) {
  sp_decompose_options options = {
      .only = true, .keeps_node = is_another_primitive, .user = (void *)op};
  sp_function *f = keep(sp_decompose(parse(parameters, text_of("%s; return %%y", body)), &options));
  cr_expect_null(strstr(dump(f), text_of("= %s(", op)), "%s", dump(f));
  return f;
}

Test(fallbacks, give_known_answers) {
  static const char sums[] = "%x: f32[n, d], %t: f32[m, e]", scans[] = "%a: f32[n], %b: f32[n]";
  static const char *const cases[][5] = {
      {"reduce_as", sums, "%x, %t", "[[1, 2], [3, 4]]; zeros(1, 2)", "[[4, 6]]"},
      {"reduce_as", sums, "%x, %t", "[[1, 2], [3, 4]]; zeros(2, 1)", "[[3], [7]]"},
      {"reduce_as", sums, "%x, %t", "zeros(0, 2); zeros(1, 1)", "[[0]]"},
      {"reduce_as", sums, "%x, %t", "zeros(0, 2); zeros(0, 1)", "zeros(0, 1)"},
      {"reduce_as", sums, "%x, %t", "zeros(3, 2); zeros(2, 2)", "error: target"},
      {"unfold", "%x: i8[b, n], %w: f32[k]", "%x, axis=1, size=k, step=2, dilation=2",
       "[[1, 2, 3, 4, 5, 6]]; zeros(2)", "[[[1, 3], [3, 5]]]"},
      {"unfold", "%x: f32[n, b]", "%x, axis=0, size=2", "zeros(3, 0)", "zeros(2, 2, 0)"},
      {"fold", "%x: f16[2, 2, b]", "%x, axis=0, length=6, step=2, dilation=2",
       "[[[1], [2]], [[3], [4]]]", "[[1], [0], [5], [0], [4], [0]]"},
      {"linear_scan", scans, "%a, %b, axis=0", "[nan, 2, 0, 3, 1]; [1, 1, 5, 1, 1]",
       "[1, 3, 5, 16, 17]"},
      {"linear_scan", scans, "%a, %b, axis=0", "[1, nan, 1]; [0, 1, 1]", "[0, nan, nan]"},
      {"linear_scan", scans, "%a, %b, axis=0", "[1, 1e30, 1e30, 1e30]; [0, 0, 0, 1]",
       "[0, 0, 0, 1]"},
      {"linear_scan", scans, "%a, %b, axis=0", "[]; []", "[]"},
      {"linear_scan", "%a: i32[3, n], %b: i32[3, n]", "%a, %b, axis=0, reverse=true",
       "[[2], [3], [9]]; [[1], [1], [1]]", "[[9], [4], [1]]"},
      {"erfc", "%x: f32[n]", "%x", "[-1, 1.5, 1.6, 5, inf, nan]",
       "[1.8427008, 0.033894854, 0.023651614, 1.5374598e-12, 0, nan]"},
      {"erfc", "%x: f64[n]", "%x", "[1.6, 20]", "[0.023651616655355985, 5.395865611607901e-176]"},
      {"reduce_prod", "%x: i32[n]", "%x", "[2, -3, 4]", "-24"},
      {"bitcast", "%x: f32[n]", "%x, dtype=i32",
       "[1, 1.9999999, -0.0, 0, 1e-45, 1.1754942e-38, 3.4028235e38, -inf, nan]",
       "[1065353216, 1073741823, -2147483648, 0, 1, 8388607, 2139095039, -8388608, 2143289344]"},
      {"bitcast", "%x: f64[n]", "%x, dtype=i64", "[-1.5, 5e-324]", "[-4613937818241073152, 1]"},
      {"bitcast", "%x: i32[n]", "%x, dtype=f32", "[-1077936128, 1, 2139095039, -8388608, -1]",
       "[-1.5, 1e-45, 3.4028235e38, -inf, nan]"},
      {"bitcast", "%x: i64[n]", "%x, dtype=f64", "[4609434218613702656, 1]", "[1.5, 5e-324]"},
  };
  const sp_function *f = NULL;
  for (int i = 0; i < SP_COUNT(cases); i++) {
    const char *const *c = cases[i];
    if (!i || c[0] != cases[i - 1][0] || c[1] != cases[i - 1][1] || c[2] != cases[i - 1][2])
      f = without(c[0], c[1], text_of("%%y = %s(%s)", c[0], c[2]));
    expect_run(f, SP_BACKEND_REFERENCE, c[3], c[4], text_of("%s on %s", c[0], c[3]));
  }
}

Test(fallbacks, scan_in_as_many_steps_as_the_facts_need) {
  sp_function *f = without("linear_scan", "%a: i32[n], %b: i32[n]",
                           "assume n <= 8; %y = linear_scan(%a, %b, axis=0)");
  cr_expect(count_of(dump(f), "= add(") == 3 && !strstr(dump(f), "check"), "%s", dump(f));
  expect_run(f, SP_BACKEND_AUTO, "[2, 2, 2, 2, 2, 2, 2, 2]; [1, 1, 1, 1, 1, 1, 1, 1]",
             "[1, 3, 7, 15, 31, 63, 127, 255]", "n = 8");
}
