// What forward saves. tests/prim/passes/test_every_op.c checks the numbers of every op.
#include <string.h>

#include "prim/passes/min_cut.h"
#include "prim/rules/build.h"
#include "tests/support/support.h"

#define QKV(type) "%q: f32[" type "], %k: f32[" type "], %v: f32[" type "]"
#define SCORES "%kt = transpose(%k, perm=[1, 0]); %s = matmul(%q, %kt);"

static sp_function *halves_of(const char *parameters, const char *body, bool decomposes,
                              sp_function **backward) {
  sp_function *f = keep(sp_grad(parse(parameters, text_of("%s; return %%y", body)), 0, NULL)),
              *forward;
  if (decomposes) f = keep(sp_decompose(f, &(sp_decompose_options){.symbolic = true}));
  cr_assert_eq(sp_split_grad(f, &forward, backward), SP_OK, "%s", take_error());
  keep(*backward);
  return keep(forward);
}

static const char *saved_types(const char *parameters, const char *body, bool decomposes) {
  sp_function *backward, *forward = halves_of(parameters, body, decomposes, &backward);
  const char *types = "";
  for (int i = 1; i < sp_function_result_count(forward); i++) {
    sp_type type = sp_type_of(sp_function_result(forward, i));
    types = text_of("%s%s%s", types, i > 1 ? " " : "", sp_type_string(context()->arena, &type));
  }
  return types;
}

Test(split_grad, saves_the_fewest_bytes) {
  static const char *const cases[][3] = {
      {"%x: f32[n]", "%a = gelu(%x); %b = sin(%a); %y = mul(%a, %b)", "f32[n]"},
      {"%a: f32[n], %b: f32[n]", "%s = add(%a, %b); %c = cos(%s); %y = cos(%c)", "f32[n]"},
      {"%x: f32[n]", "%y = relu(%x)", "bool[n]"},
      {"%x: bf16[n]", "%y = tanh(%x)", "bf16[n]"},
      {"%a: f32[n, 1], %b: f32[1, m]", "%s = mul(%a, %b); %y = sin(%s)", "f32[n, 1] f32[1, m]"},
      {"%x: f32[n], %seed: i64[]", "%y = dropout(%x, %seed, rate=0.5)", "i64[]"},
      // Contractions and reductions are not recomputed, however wide a layer is.
      {"%x: f32[n, d], %w: f32[d, h]", "%m = matmul(%x, %w); %y = gelu(%m)",
       "f32[n, d] f32[d, h] f32[n, h]"},
      {"%x: f32[n, d]", "%s = sum(%x, axis=1); %y = sin(%s)", "f32[n] i64[]"},
      {QKV("t, 8") ", %w: f32[8, 5000]",
       "%a = attention(%q, %k, %v); %m = matmul(%a, %w); %y = sin(%m)",
       "f32[t, 8] f32[t, 8] f32[t, 8] f32[8, 5000] f32[t, 1] f32[t, 1] f32[t, 8] f32[t, 5000]"},
  };
  for (int i = 0; i < SP_COUNT(cases); i++) {
    const char *found = saved_types(cases[i][0], cases[i][1], true);
    cr_expect_str_eq(found, cases[i][2], "%s saves %s", cases[i][1], found);
  }
}

Test(split_grad, never_saves_what_is_square_in_the_length) {
  static const char *const cases[][3] = {
      {QKV("b, h, t, 16"), "%y = attention(%q, %k, %v, causal=true)", "t, t]"},
      {QKV("2, 4096, 64"), "%y = attention(%q, %k, %v)", "4096, 4096]"},
      {"%q: f32[b, t, d], %k: f32[b, s, d], %v: f32[b, s, e]", "%y = attention(%q, %k, %v)",
       "t, s]"},
      {QKV("t, d"), SCORES "%c = tanh(%s); %p = softmax(%c); %y = matmul(%p, %v)", "t, t]"},
      {QKV("t, 8"), SCORES "%c = cumsum(%s, axis=1); %p = sin(%c); %y = matmul(%p, %v)", "t, t]"},
      {QKV("t, 8") ", %seed: i64[]",
       SCORES "%p = softmax(%s); %o = dropout(%p, %seed, rate=0.5); %y = matmul(%o, %v)", "t, t]"},
      {QKV("b, t, 8"),
       "%s = einsum([%q, %k], equation=\"bid,bjd->bij\"); %p = softmax(%s); %y = matmul(%p, %v)",
       "t, t]"},
      {"%x: f32[t, d], %w: f32[d, d]",
       "%q = matmul(%x, %w); %a = attention(%q, %x, %x); %y = attention(%a, %a, %q)", "t, t]"},
      {QKV("t, 128"),
       "%u = unsqueeze(%q, axis=1); %m = mul(%u, %k); %s = sum(%m, axis=2); %p = softmax(%s); %y = "
       "matmul(%p, %v)",
       "t, t"},
  };
  for (int i = 0; i < 2 * SP_COUNT(cases); i++) {
    const char *const *c = cases[i / 2], *found = saved_types(c[0], c[1], i % 2);
    cr_expect_null(strstr(found, c[2]), "%s saves %s", c[1], found);
  }
}

Test(split_grad, recomputes_a_value_just_before_its_use) {
  sp_function *backward;
  halves_of("%x: f32[1, 1], %w: f32[1, 1]", "%a = sin(%x); %m = matmul(%a, %w); %y = cos(%m)", true,
            &backward);
  const char *text = dump(backward);
  cr_expect_gt(strstr(text, "cos(%x)"), strstr(text, "matmul("), "%s", text);
  expect_run(backward, SP_BACKEND_REFERENCE, "[[0]]; [[2]]; [[1]]; [[1]]", "[[-1.682942]]; [[0]]",
             "backward");
}

Test(split_grad, starts_no_recomputation_from_the_first_layer) {
  sp_function *backward;
  const char *layers = repeated("%m# = matmul(%x#, %w); %s# = add(%x#, %m#); %x@ = gelu(%s#);", 8);
  halves_of("%x0: f32[n, 4], %w: f32[4, 4]", text_of("%s%%y = neg(%%x8)", layers), true, &backward);
  const char *text = dump(backward);
  *strstr(text, "matmul(") = '\0';
  cr_expect_leq(count_of(text, "erf("), 2, "%s", text);
}

Test(split_grad, takes_a_long_chain) {
  sp_function *backward;
  const char *body = text_of("%s%%y = neg(%%x5000)", repeated("%x@ = sin(%x#);", 5000));
  cr_expect_eq(sp_function_result_count(halves_of("%x0: f32[n]", body, true, &backward)), 2);
}

// Against every cut of a small random graph.
Test(split_grad, finds_the_least_cut) {
  enum { VERTICES = 8, EDGES = 24 };
  for (uint64_t seed = 0; seed < 200; seed++) {
    uint64_t state = seed;
    int from[EDGES], to[EDGES], cost[EDGES], costs[1 << VERTICES] = {0}, least = INT32_MAX,
                                                        found = 0;
    sp_cut_graph graph = sp_new_cut_graph(context()->arena, VERTICES);
    for (int e = 0; e < EDGES; e++) {
      from[e] = (int)(sp_random_bits(&state) % VERTICES);
      to[e] = (int)(sp_random_bits(&state) % VERTICES);
      cost[e] = (int)(sp_random_bits(&state) % 9);
      sp_add_cut_edge(&graph, from[e], to[e], cost[e]);
    }
    for (int sinks = 1 << SP_CUT_SINK; sinks < 1 << VERTICES; sinks += 1 << SP_CUT_FIRST_VERTEX) {
      for (int e = 0; e < EDGES; e++)
        costs[sinks] += cost[e] * (~sinks >> from[e] & sinks >> to[e] & 1);
      least = (int)sp_least(least, costs[sinks]);
    }
    const bool *is_sink_side = sp_min_cut(&graph);
    for (int v = 0; v < VERTICES; v++) found |= is_sink_side[v] << v;
    cr_assert(found % 4 == 1 << SP_CUT_SINK && costs[found] == least, "seed %d", (int)seed);
  }
}
