// The form of the StableHLO that is written. tests/back_ends has XLA and IREE check its values.
#include <string.h>

#include "base/arena.h"
#include "tests/support/support.h"

static const char *module_of(const sp_function *function) {
  const char *path = scratch_path("out.mlir");
  cr_assert_eq(sp_function_save(function, path), SP_OK, "%s", take_error());
  return read_whole_file(path);
}

// Each of the phrases, which `|` separates, must be in the module.
static void expect_phrases(const char *module, const char *phrases) {
  char *rest = (char *)text_of("%s", phrases);
  for (const char *phrase; (phrase = strsep(&rest, "|"));)
    cr_expect_not_null(strstr(module, phrase), "no '%s' in:\n%s", phrase, module);
}

Test(stablehlo, says_what_is_known) {
  static const struct {
    const char *parameters, *body, *phrases;
  } cases[] = {
      {"%x: f32[n, 3], %i: i64[]", "return %i, %x",
       "@main(%arg0: tensor<?x3xf32> {symprim.name = \"x\"}, %arg1: tensor<i64>|-> (tensor<i64>"},
      {"%x: f32[n]", "check n % 2 == 0; return %x", "@shape_assertion|n % 2 == 0 must hold"},
      {"%x: f32[n, d], %b: f32[1, d]", "%y = add(%x, %b); return %y",
       "known_expanding_dimensions = array<i64: 0>, known_nonexpanding_dimensions = array<i64: 1>|"
       "dim 1 of input %b must be d|loc(\"add\"("},
      {"%x: f32[n], %y: f32[m]", "%z = add(%x, %y); return %z",
       "known_expanding_dimensions = array<i64>, known_nonexpanding_dimensions = array<i64>"},
      {"%x: f32[n]", "%y = reduce_max(%x); return %y", "dense<0xFF800000>|stablehlo.maximum"},
      {"%x: i8[n]", "%y = reduce_max(%x); return %y", "dense<-128>"},
      {"%x: f32[n]", "%y = reduce_prod(%x); return %y", "dense<1.0|stablehlo.multiply"},
      {"%x: f32[n]", "%y = erfc(%x); %z = bitcast(%y, dtype=i32); return %z",
       "chlo.erfc|stablehlo.bitcast_convert"},
      {"%x: f32[n]", "%y = atan(%x); return %y", "stablehlo.add %arg0, %arg0|stablehlo.atan2"},
      {"%x: f32[n]", "%y = nonzero(%x); return %y", "attributes {symprim.sizes_from_data}"},
  };
  for (int i = 0; i < SP_COUNT(cases); i++)
    expect_phrases(module_of(parse(cases[i].parameters, cases[i].body)), cases[i].phrases);
}

Test(stablehlo, has_a_rule_for_the_example_of_every_op) {
  for (int i = 0; i < sp_op_count(context()); i++) {
    sp_function *example = sp_op_example(context(), sp_op_name(context(), i));
    cr_assert_not_null(example, "%s", take_error());
    expect_phrases(module_of(example), "func.func public @main(|return %");
    sp_function_free(example);
  }
}

Test(stablehlo, holds_weights_as_constants) {
  static float values[100] = {1, -2};
  write_scratch_file("w.bin", values, sizeof values);
  const char *text =
      program_text("%x: f32[n, 100]",
                   "weight %w: f32[100] from \"w.bin\", offset=0; %y = mul(%x, %w); return %y");
  sp_function *f =
      keep(sp_function_load(context(), write_scratch_file("f.prim", text, strlen(text))));
  expect_phrases(module_of(f), "stablehlo.constant dense<\"0x0000803F000000C00000|loc(\"w\")");
}

Test(stablehlo, keeps_names_as_text) {
  const char *module =
      module_of(parse("%x: f32[\"a\\\"{0}\"], %y: f32[\"a\\\"{0}\"]", "return %x"));
  cr_expect_null(strstr(module, "\"{0}"), "%s", module);
  expect_phrases(module, "{{ 0}");
}

static sp_status same_type(void *user, sp_function *function, const sp_node *call) {
  return sp_function_add_result(function, sp_node_arg(call, 0)->as.value);
}

Test(stablehlo, refuses_an_opaque_op_by_name) {
  const sp_op_definition op = {"blur", "x: float", same_type, .opaque = true};
  cr_assert_eq(sp_register_op(context(), &op), SP_OK, "%s", take_error());
  const sp_function *f = parse("%x: f32[n]", "%y = blur(%x); return %y");
  cr_expect_eq(sp_function_save(f, scratch_path("out.mlir")), SP_ERROR_UNSUPPORTED);
  expect_words(take_error(), "StableHLO blur line 2", "an opaque op");
}
