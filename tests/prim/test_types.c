// The types at their edges. tests/python/test_types.py holds each integer op to NumPy's answer.
#include <string.h>

#include "tests/support/support.h"

// clang-format off
static const struct {
  const char *parameters, *body, *inputs, *results;
} cases[] = {
    {"%x: u64[n]", "%y = add(%x, 18446744073709551615)", "[0, 2]", "[18446744073709551615, 1]"},
    {"%x: u64[n]", "%y = floor_div(%x, 9223372036854775808)", "[18446744073709551615, 1]", "[1, 0]"},
    {"%x: u64[n]", "%y = add(%x, -1)", NULL, "-1 is not a value of u64"},
    {"%x: i64[n]", "%y = add(%x, 9223372036854775808)", NULL, "9223372036854775808 is not a value of i64"},
    {"%x: u64[n]", "%y = add(%x, 18446744073709551616)", NULL, "overflows"},
    {"%x: f64[n]", "%y = add(%x, 18446744073709551615)", "[0]", "[1.8446744073709552e19]"},
    {"", "%a = constant(value=1, dtype=u64); %b = sub(%a, 2); %y = less(%b, 5)", "", "false"},
    {"%x: f32[n]", "%s = shape(%x); %u = cast(%s, dtype=u32); %d = sub(%u, 3); %y = less(%d, 5)", "zeros(2)", "[false]"},
    {"%x: f32[n], %e: u64[]", "%y = slice(%x, axes=[0], starts=[1], ends=[%e])", "[1, 2]; 18446744073709551615", "[2]"},
    {"%x: f32[n], %e: u32[]", "%y = slice(%x, axes=[0], starts=[1], ends=[%e])", "[1, 2]; 4294967295", "[2]"},
    {"%x: f32[n], %e: i16[]", "%y = slice(%x, axes=[0], starts=[0], ends=[%e])", "[1, 2]; -1", "[1]"},
    {"%x: f32[n]", "%y = cast(%x, dtype=i4)", "[-9, -1.9, 7.9, 8, nan]", "[-8, -1, 7, 7, 0]"},
    {"%x: i32[n]", "%y = cast(%x, dtype=i4)", "[-9, 8, 23]", "[7, -8, 7]"},
    {"%x: i8[n]", "%q = cast(%x, dtype=u4); %y = cast(%q, dtype=i8)", "[-1, 17]", "[15, 1]"},
    {"%x: i4[n]", "%w = cast(%x, dtype=i8); %q = cast(%w, dtype=u4); %y = cast(%q, dtype=f32)", "[-1]", "[15]"},
    {"%x: i4[n, d]", "%y = transpose(%x, perm=[1, 0])", "[[1, -2, 3], [-4, 5, -8]]", "[[1, -4], [-2, 5], [3, -8]]"},
    {"%x: u4[n, d], %i: i64[m]", "%y = gather(%x, %i)", "[[1, 2, 3], [13, 14, 15]]; [1]", "[[13, 14, 15]]"},
    {"%x: u4[n]", "%c = concat([%x, %x]); %y = reshape(%c, shape=[2, n])", "[1, 2, 15]", "[[1, 2, 15], [1, 2, 15]]"},
    {"%x: i4[n]", "%m = less(%x, 0); %y = where(%m, %x, 7)", "[-3, 2]", "[-3, 7]"},
    {"%x: i4[n]", "%y = reduce_max(%x)", "[]", "-8"},
    {"%x: i4[n]", "%y = full(shape=[n], value=-8, dtype=i4)", "[1, 2, 3]", "[-8, -8, -8]"},
    {"", "%y = constant(value=[7, 8], dtype=i4)", NULL, "8 is not a value of i4"},
    {"%x: i4[n]", "%y = add(%x, %x)", NULL, "i4 storage cast"},
    {"%x: f32[i4, u16]", "%r = reshape(%x, shape=[u16, i4]); %y = cast(%r, dtype=i4)", "[[1, 2]]", "[[1], [2]]"},
};
// clang-format on

static bool is_four_bits(sp_value value) { return sp_dtype_bits(sp_value_dtype(value)) == 4; }

static void expect_only_casts_and_reshapes(const sp_function *f) {
  for (int i = 0; i < sp_function_node_count(f); i++) {
    const sp_node *node = sp_function_node(f, i);
    const sp_arg *first = sp_node_arg(node, 0);
    if (!is_four_bits(sp_node_result(node, 0)) &&
        !(first->kind == SP_ARG_VALUE && is_four_bits(first->as.value)))
      continue;
    cr_expect(!strcmp(sp_node_op(node), "cast") || !strcmp(sp_node_op(node), "reshape"), "%s",
              dump(f));
  }
}

Test(types, give_known_answers_as_written_and_decomposed) {
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    sp_function *f =
        try_parse(program_text(cases[i].parameters, text_of("%s; return %%y", cases[i].body)));
    cr_assert_eq(f != NULL, cases[i].inputs != NULL, "%s: %s", cases[i].body, take_error());
    if (!f) {
      expect_words(take_error(), cases[i].results, cases[i].body);
      continue;
    }
    expect_run(keep(f), SP_BACKEND_REFERENCE, cases[i].inputs, cases[i].results, cases[i].body);
    f = keep(try_parse(dump(keep(sp_decompose(f, NULL)))));
    for (sp_backend backend = SP_BACKEND_NATIVE; backend <= SP_BACKEND_INTERPRETER; backend++)
      expect_run(f, backend, cases[i].inputs, cases[i].results, cases[i].body);
    expect_only_casts_and_reshapes(f);
  }
}

Test(types, are_not_packed_again_between_moves) {
  sp_function *f = parse(
      "%w: i4[n, 8], %i: i64[m]",
      "%g = gather(%w, %i); %t = transpose(%g, perm=[1, 0]); %y = cast(%t, dtype=f32); return %y");
  const char *text = dump(keep(sp_decompose(f, NULL)));
  cr_expect_eq(count_of(text, "dtype=i4"), 0, "%s", text);
}

Test(types, pack_the_first_element_low_and_pad_with_zero) {
  cr_expect_eq(memcmp(tensor_of("[[1, -2, 3]]", SP_I4).data, "\xe1\x03", 2), 0);
  write_scratch_file("w.bin", "\xe1\x03", 2);
  const char *text = program_text("", "weight %w: i4[3] from \"w.bin\"; return %w");
  sp_function *f =
      keep(sp_function_load(context(), write_scratch_file("f.prim", text, strlen(text))));
  cr_assert_eq(sp_function_save(f, scratch_path("g.prim")), SP_OK);
  cr_expect_str_eq(read_whole_file(scratch_path("g.weights")), "\xe1\x03");
  expect_run(keep(sp_function_load(context(), scratch_path("g.prim"))), SP_BACKEND_REFERENCE, "",
             "[1, -2, 3]", "a weight");
}
