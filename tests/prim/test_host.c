// What a host compiler does: build by name, register ops, and walk the result.
#include <string.h>

#include "prim/rules/build.h"
#include "tests/support/support.h"

static sp_value call(sp_function *f, const char *op, sp_arg x, sp_arg y) {
  sp_value result;
  sp_apply(f, op, y.kind ? 2 : 1, (sp_arg[]){x, y}, 1, &result);
  return result;
}

static int seven = 7;
static const sp_arg none = {0};
static sp_arg operand(const sp_node *node) { return SP_ARG(sp_node_arg(node, 0)->as.value); }

static sp_status triple(void *user, sp_function *f, const sp_node *node) {
  return sp_function_add_result(f, call(f, "mul", operand(node), SP_ARG(3)));
}
static sp_status same(void *user, sp_function *f, const sp_node *node) {
  return sp_function_add_result(f, operand(node).as.value);
}

static sp_status times_user(void *user, sp_function *f, const sp_node *node, const sp_value *dy,
                            sp_value *dx) {
  *dx = call(f, "mul", SP_ARG(*dy), SP_ARG(*(int *)user));
  return *dx ? SP_OK : SP_ERROR_INVALID;
}

static sp_status run_triple(void *user, const sp_node *node, const sp_tensor *in,
                            const sp_tensor *out) {
  for (int64_t i = 0; i < in->shape[0]; i++) ((float *)out->data)[i] = 3 * ((float *)in->data)[i];
  return in->shape[0] == 3 ? SP_ERROR_INVALID : SP_OK;
}

static void add_op(sp_op_definition definition) {
  cr_assert_eq(sp_register_op(context(), &definition), SP_OK, "%s", take_error());
}
static sp_function *gradient_of(const char *op) {
  return keep(sp_grad(
      parse("%x: f32[n]", text_of("%%f = flip(%%x, axes=[0]); %%y = %s(%%f); return %%y", op)), 0,
      NULL));
}

Test(host, adds_composites_with_and_without_a_gradient) {
  add_op((sp_op_definition){"derived", "x: float", triple});
  add_op((sp_op_definition){"custom", "x: float", triple, times_user, .user = &seven});
  expect_run(gradient_of("derived"), SP_BACKEND_NATIVE, "[1, 2]; [1, 0]", "[6, 3]; [0, 3]",
             "derived");
  expect_sweep_passes(parse("%x: f32[n]", "%y = derived(%x); return %y"), 0, "derived");
  expect_run(gradient_of("custom"), SP_BACKEND_NATIVE, "[1, 2]; [1, 0]", "[6, 3]; [0, 7]",
             "custom");
  cr_expect_eq(sp_sweep(parse("%x: f32[n]", "%y = custom(%x); return %y"), 0, NULL, NULL),
               SP_ERROR_CHECK, "a wrong gradient passed the sweep");
}

Test(host, passes_an_opaque_op_through_intact) {
  add_op((sp_op_definition){"box", "x: float", same, times_user, true, run_triple, .user = &seven});
  add_op((sp_op_definition){"sealed", "x: float", same, .opaque = true});
  cr_expect_not_null(strstr(dump(keep(sp_decompose(gradient_of("box"), NULL))), "= box("));
  for (sp_backend backend = SP_BACKEND_NATIVE; backend <= SP_BACKEND_REFERENCE; backend++) {
    expect_run(gradient_of("box"), backend, "[1, 2]; [1, 0]", "[6, 3]; [0, 7]", "opaque");
    expect_run(gradient_of("box"), backend, "zeros(3); zeros(3)", "error: box failed", "failing");
  }
  expect_words(dump(keep(sp_decompose(gradient_of("sealed"), NULL))), "sealed( sealed_grad(",
               "sealed");
  cr_expect_null(sp_compile(gradient_of("sealed"), NULL));
  expect_words(take_error(), "sealed run", "no callback");
}

static bool all_but_erf(void *user, const char *op) {
  return strcmp(op, "erf") != 0 && sp_op_is_primitive(context(), op);
}

Test(host, replaces_a_rule_or_gives_one_to_a_primitive) {
  add_op((sp_op_definition){"relu", NULL, triple});
  add_op((sp_op_definition){"erf", NULL, triple});
  sp_function *f = parse("%x: f32[n]", "%r = relu(%x); %y = erf(%r); return %y");
  expect_run(f, SP_BACKEND_NATIVE, "[-10]", "[-1]", "primitive kept");
  expect_run(keep(sp_decompose(f, &(sp_decompose_options){.keeps = all_but_erf, .only = true})),
             SP_BACKEND_NATIVE, "[-10]", "[-90]", "primitive replaced");
}

static sp_status endless(void *user, sp_function *f, const sp_node *node) {
  return sp_function_add_result(f, call(f, "endless", operand(node), none));
}
static sp_status silent(void *user, sp_function *f, const sp_node *node) { return SP_OK; }

static sp_status narrows_then_fails(void *user, sp_function *f, const sp_node *node) {
  sp_function_assume(f, sp_dim_parse(sp_function_shapes(f), "n == 1"));
  return sp_context_report(context(), "not today");
}

static sp_status wrong_type(void *user, sp_function *f, const sp_node *node, const sp_value *dy,
                            sp_value *dx) {
  *dx = call(f, "cast", SP_ARG(*dy), SP_ATTR("dtype", sp_dtype_arg(SP_I32)));
  return SP_OK;
}

Test(host, survives_bad_rules_and_handles) {
  add_op((sp_op_definition){"endless", "x: any", endless});
  add_op((sp_op_definition){"silent", "x: any", silent});
  add_op((sp_op_definition){"moody", "x: any", narrows_then_fails});
  add_op((sp_op_definition){"lossy", "x: any", same, wrong_type});
  sp_function *f = keep(sp_function_new(context()));
  sp_dim n = sp_dim_symbol(sp_function_shapes(f), "n");
  sp_arg x = SP_ARG(sp_function_add_parameter(f, "x", SP_F32, 1, &n)),
         foreign = SP_ARG(sp_function_parameter(parse("%x: f32[]", "return"), 0));
  const struct {
    const char *op;
    sp_arg x, y;
    const char *words;
  } cases[] = {
      {"endless", x, none, "endless limit"},       {"silent", x, none, "no result"},
      {"moody", x, none, "moody: not today"},      {"lossy_grad", x, x, "i32[n] f32[n]"},
      {"add", x, foreign, "another function"},     {"add", x, {NULL, SP_ARG_VALUE}, "NULL"},
      {"add", x, SP_ARG("text"), "tensor number"}, {NULL, x, none, "NULL"}};
  for (int i = 0; i < SP_COUNT(cases); i++) {
    cr_expect_null(call(f, cases[i].op, cases[i].x, cases[i].y));
    expect_words(take_error(), cases[i].words, "bad call");
  }
  cr_expect_eq(sp_register_op(context(), &(sp_op_definition){"odd", "x: flot", same}),
               SP_ERROR_INVALID);
  expect_words(take_error(), "kind 'flot'", "signature");
  cr_assert_eq(sp_function_add_result(f, call(f, "add", x, SP_ARG(n))), SP_OK);
  expect_run(f, SP_BACKEND_NATIVE, "[1, 2]", "[3, 4]", "after the failures");
}

Test(host, walks_checks_sources_and_sizes) {
  sp_function *f =
      keep(sp_decompose(parse("%x: f32[n]", "%a, _ = split(%x, num=2); return %a"), NULL));
  const sp_node *check = sp_function_node(f, 0),
                *slice = sp_function_node(f, sp_function_node_count(f) - 1);
  int line;
  cr_expect_str_eq(sp_node_op(check), "check");
  cr_expect_eq(sp_dim_kind_of(sp_node_find_arg(check, "condition")->as.dim), SP_DIM_EQUAL);
  cr_expect(strcmp(sp_node_source(slice, &line), "split") == 0 && line == 2 &&
            sp_node_arg_count(slice) == 5 && sp_node_result_count(slice) == 1);
  sp_dim end = sp_node_find_arg(slice, "ends")->as.items[0].as.dim;
  cr_expect(end == sp_value_dim(sp_node_result(slice, 0), 0) &&
            sp_value_dtype(sp_node_size_value(slice, end)) == SP_I64);
  cr_expect(!sp_function_node(f, -1) && !sp_node_arg(slice, 5) && !sp_function_parameter(f, 1) &&
            !sp_value_dim(NULL, 0));
}

Test(host, shadows_a_built_in_op_without_changing_the_rules_that_use_it) {
  add_op((sp_op_definition){"exp", "x: float", triple});
  sp_function *f = parse("%x: f32[n]",
                         "%a = exp(%x); %b = softmax(%x); %c = symprim.exp(%x); return %a, %b, %c");
  const char *inputs = "[1, 0]", *results = "[3, 0]; [0.7310586, 0.2689414]; [2.7182817, 1]";
  expect_run(f, SP_BACKEND_NATIVE, inputs, results, "shadowed");
  const char *text =
      dump(keep(sp_decompose(f, &(sp_decompose_options){1, (const char *[]){"exp"}})));
  cr_expect(count_of(text, "= exp(") == 1 && count_of(text, "= symprim.exp(") == 2, "%s", text);
  expect_run(keep(try_parse(text)), SP_BACKEND_REFERENCE, inputs, results, "read back");
  cr_expect(!sp_op_is_primitive(context(), "exp") && sp_op_is_primitive(context(), "symprim.exp"));

  sp_function *gradient = keep(try_parse(dump(keep(sp_grad(f, 0, NULL)))));
  expect_run(gradient, SP_BACKEND_REFERENCE, "[1, 0]; [1, 1]; [0, 0]; [0, 1]",
             text_of("%s; [3, 4]", results), "gradient");
}

Test(host, takes_dotted_names_and_each_name_once) {
  add_op((sp_op_definition){"my.ops.triple", "x: float", triple});
  add_op((sp_op_definition){"relu_grad", "x: float", triple});
  sp_function *f = keep(try_parse(dump(gradient_of("my.ops.triple"))));
  expect_words(dump(keep(sp_decompose(f, NULL))), "my.ops.triple_grad, line", "source");
  expect_run(f, SP_BACKEND_REFERENCE, "[1, 2]; [1, 0]", "[6, 3]; [0, 3]", "dotted");
  expect_run(keep(try_parse(dump(gradient_of("relu")))), SP_BACKEND_REFERENCE, "[-1, 2]; [1, 1]",
             "[2, 0]; [0, 1]", "the built-in gradient");
  static const char *const refused[][2] = {{"my.ops.triple", "exists"},
                                           {"relu_grad", "exists"},
                                           {"symprim.mine", "built-in"},
                                           {"my..op", "word"},
                                           {"my.", "word"}};
  for (int i = 0; i < SP_COUNT(refused); i++) {
    cr_expect_neq(sp_register_op(context(), &(sp_op_definition){refused[i][0], "x: any", same}),
                  SP_OK);
    expect_words(take_error(), refused[i][1], refused[i][0]);
  }
}

Test(host, may_have_later_headers_if_it_sets_no_later_option) {
  struct {
    sp_decompose_options known;
    int64_t later;
  } options = {0};
  sp_function *f = parse("%x: f32[n]", "return %x");
  keep(sp_decompose_sized(f, &options.known, sizeof options));
  options.later = 1;
  cr_expect_null(sp_decompose_sized(f, &options.known, sizeof options));
  expect_words(take_error(), "later symprim", "unknown option");
}
