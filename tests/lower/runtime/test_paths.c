// Programs at sizes that reach the faster paths of kernels and routines, and their remainders.
#include <string.h>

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
    {"%x: f32[n, d]",
     "%l = add(%x, 1.95); %r = sqrt(%l); %y = cummax(%r, axis=1)",
     {"n=35 d=77", "n=16 d=32"}},
    // A transpose with a side that is too thin for squares.
    {"%x: f32[n, d]", "%y = transpose(%x, perm=[1, 0])", {"n=301 d=3", "n=4 d=301", "n=1 d=2"}},
    // One that is copied directly, one whose rows alias, and one of a part that runs backward.
    {"%x: f32[b, n, d]",
     "%y = transpose(%x, perm=[0, 2, 1])",
     {"b=2 n=151 d=45", "b=1 n=512 d=37", "b=3 n=9 d=300"}},
    {"%x: f32[n, d + 1]",
     "%s = slice(%x, axes=[1], starts=[1], ends=[d + 1]); %f = flip(%s, axes=[0]);"
     "%t = transpose(%f, perm=[1, 0]); %y = concat([%t, %t], axis=1)",
     {"n=35 d=0", "n=35 d=150", "n=300 d=3"}},
    // Scans in scalar registers: short lines, few lines, and lines side by side.
    {"%x: f32[n, d]", "%y = cumsum(%x, axis=1)", {"n=1031 d=3", "n=1 d=999", "n=6 d=31"}},
    {"%x: f64[n, d], %z: f64[n, d]",
     "%a = tanh(%z); %y = linear_scan(%a, %x, axis=0)",
     {"n=67 d=3", "n=33 d=7", "n=130 d=601"}},
    {"%x: f64[n, d]", "%p = cummax(%x, axis=1); %y = cumsum(%p, axis=0)", {"n=70 d=5", "n=5 d=70"}},
    // Unrolled loops, and what is left after them.
    {"%x: f32[n, d]", "%y = sum(%x, axis=1)", {"n=3 d=64", "n=2 d=157", "n=2 d=4203"}},
    {"%x: f32[n, d]",
     "%h = mul(%x, 0.1); %e = exp(%h); %y = prod(%e, axis=1)",
     {"n=3 d=64", "n=2 d=157"}},
    {"%x: f16[n], %z: f16[n]", "%y = mul(%x, %z)", {"n=64", "n=157"}},
    // A few sums down long columns.
    {"%x: f32[b, n, 3]", "%y = softmax(%x, axis=1)", {"b=2 n=1", "b=3 n=77", "b=1 n=40001"}},
    // Sums down columns, four rows at a time and then singly.
    {"%x: f32[n, d]", "%y = sum(%x, axis=0)", {"n=1031 d=3", "n=7 d=16", "n=302 d=45"}},
    {"%x: f64[b, n, d]", "%y = max(%x, axis=1)", {"b=2 n=9 d=3", "b=3 n=130 d=37"}},
    // Short rows of whole vectors, whose places the interpreter moves on.
    {"%x: f32[n, h, d], %c: f32[n, 1, d]",
     "%p = mul(%x, %c); %y = concat([%p, %x], axis=2)",
     {"n=3 h=5 d=32", "n=2 h=0 d=16", "n=2 h=3 d=2064"}},
    // Broadcasts that the run decides: their loops merge, and their gradients have three forms.
    {"%x: f32[n, h, w], %z: f32[m, k, j]",
     "%y = mul(%x, %z)",
     {"n=3 h=5 w=27 m=3 k=5 j=27", "n=3 h=5 w=27 m=3 k=1 j=1", "n=1 h=5 w=27 m=3 k=1 j=27"}},
    {"%x: f32[n, h, w], %z: f32[m, k, j]",
     "%y = mul(%x, %z)",
     {"n=0 h=5 w=7 m=1 k=5 j=7", "n=2 h=5 w=0 m=2 k=1 j=1", "n=40 h=1 w=1 m=40 k=70 j=131"}},
    // Many tiny products, with an epilogue and without.
    {"%a: f32[b, n, k], %b: f32[b, k, m]",
     "%p = bmm(%a, %b); %y = tanh(%p)",
     {"b=3001 n=3 k=4 m=2", "b=5 n=8 k=8 m=8", "b=5 n=2 k=0 m=3"}},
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
    // Rows that share their loads, four at a time and then singly.
    {"%x: f32[n, h, w, 21]",
     "%t = transpose(%x, perm=[0, 3, 1, 2]); %y = max_pool(%t, kernel=3, stride=2, padding=1)",
     {"n=1 h=1 w=7", "n=2 h=5 w=21"}},
    {"%x: f64[n + 1, 19]",
     "%a = slice(%x, axes=[0], starts=[1], ends=[n + 1]); %b = slice(%x, axes=[0], starts=[0], "
     "ends=[n]); %p = mul(%a, %b); %y = sum(%p, axis=0)",
     {"n=3", "n=8", "n=1031"}},
    {"%x: f32[n, 3, h, w], %u: f32[19, 3, 1, 1], %f: f32[19, 1, 5, 5]",
     "%p = conv(%x, %u); %q = conv(%p, %f, padding=2, groups=19);"
     "%t = transpose(%q, perm=[0, 2, 3, 1]); %y = standardize(%t, axis=3)",
     {"n=1 h=1 w=1", "n=2 h=3 w=9"}},
    // Groups of a few channels that lie last, in a norm and in a convolution.
    {"%x: f32[n, 2, h, w], %f: f32[18, 2, 3, 3], %g: f32[18], %b: f32[18]",
     "%p = conv(%x, %f, padding=1); %y = group_norm(%p, %g, %b, groups=3)",
     {"n=0 h=2 w=2", "n=1 h=1 w=1", "n=2 h=19 w=23"}},
    {"%x: f32[n, 2, h, w], %f: f32[18, 2, 3, 3], %g: f32[12, 6, 3, 3]",
     "%p = conv(%x, %f, padding=1); %y = conv(%p, %g, padding=1, groups=3)",
     {"n=1 h=1 w=1", "n=2 h=7 w=10"}},
    {"%x: f32[n, t, 3, 5]", "%y = max(%x, axis=[1, 3])", {"n=2 t=1", "n=3 t=301"}},
    // A bias that is looked up with its heads last, and read with its keys last.
    {"%x: f32[n, 3, t, s], %table: f32[2, 3], %i: i64[t, s]",
     "%r = gather(%table, %i); %b = transpose(%r, perm=[2, 0, 1]); %a = add(%x, %b);"
     "%y = softmax(%a)",
     {"n=1 t=0 s=2", "n=2 t=5 s=37"}},
    // A product whose result is wanted transposed.
    {"%a: f32[k, n], %b: f32[k, m]",
     "%p = einsum([%a, %b], equation=\"kn,km->nm\"); %y = transpose(%p, perm=[1, 0])",
     {"k=300 n=70 m=277", "k=9 n=100 m=131"}},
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

static const char *const all_types[] = {"bool", "i8",  "u8",  "i16",  "u16", "i32", "u32",
                                        "i64",  "u64", "f16", "bf16", "f32", "f64"};

static void expect_agreement_at(const char *parameters, const char *body, const char *small,
                                const char *large) {
  const contenders c = compile_contenders(parse(parameters, body));
  expect_agreement(&c, small, text_of("%s | %s", parameters, body));
  expect_agreement(&c, large, text_of("%s | %s", parameters, body));
}

// Random integers are only 0 or 1, so these come from the float input %NAME_bits.
static const char *integers(const char *name, const char *type, double scale) {
  return text_of(
      "%%%s_wide = mul(%%%s_bits, %.1f); %%%s_whole = cast(%%%s_wide, dtype=i64);"
      "%%%s = cast(%%%s_whole, dtype=%s);",
      name, name, scale, name, name, name, name, type);
}

// The positions are random, then slow and ascending up to the row's end, then just too far apart.
Test(paths, gather_and_flip_every_type) {
  for (int i = 0; i < SP_COUNT(all_types); i++) {
    expect_agreement_at(
        "%x_bits: f32[n, d + 1], %j_bits: f32[n, k]",
        text_of(
            "%s %s %s", integers("x", all_types[i], i ? 100 : 1), integers("j", "i64", 1e4),
            "%m = mod(%j, 2 * d + 2); %i = sub(%m, d + 1); %a = take_along_axis(%x, %i, axis=1);"
            "%s = arange(end=k); %u = minimum(%s, d); %b = gather(%x, %u, axis=1);"
            "%t = mul(%s, 9); %q = floor_div(%t, 4); %w = mod(%q, d + 1);"
            "%c = gather(%x, %w, axis=1); %f = flip(%x, axes=[1]); return %a, %b, %c, %f"),
        "n=2 d=4 k=19", "n=3 d=70 k=77");
  }
}

// The second row has a position from the end in its last whole vector.
Test(paths, gather_straight_to_memory) {
  static const char *const types[] = {"f32", "i64", "u32"};
  const char *ends = repeated("2, 0, ", 15), *values = repeated("30, 10, ", 15);
  for (int i = 0; i < SP_COUNT(types); i++) {
    sp_function *f = parse(text_of("%%x: %s[n, d], %%i: i64[n, k]", types[i]),
                           "%y = take_along_axis(%x, %i, axis=1); return %y");
    expect_run(f, SP_BACKEND_NATIVE,
               text_of("[[10, 20, 30], [10, 40, 30]]; [[%s1, 1, 0], [%s-2, 1, 2]]", ends, ends),
               text_of("[[%s20, 20, 10], [%s40, 40, 30]]", values, values), types[i]);
    expect_run(f, SP_BACKEND_NATIVE, text_of("[[10, 20, 30]]; [[%s4611686018427387904, 1]]", ends),
               "error: 4611686018427387904", types[i]);
  }
}

Test(paths, scatter_lines_and_slices) {
  static const char *const types[] = {"f32", "f64", "i32", "i64"};
  for (int i = 0; i < SP_COUNT(types); i++) {
    expect_agreement_at(
        "%x_bits: f32[n + 1, d + 1], %j_bits: f32[n + 1, k], %v_bits: f32[n + 1, k], %r_bits: "
        "f32[k]",
        text_of("%s %s %s %s %s", integers("x", types[i], 100), integers("j", "i64", 1e4),
                integers("v", types[i], 100), integers("r", "i64", 1e4),
                "%m = mod(%j, 2 * d + 2); %i = sub(%m, d + 1); %rows = mod(%r, n + 1);"
                "%a = put_along_axis(%x, %i, %v, axis=1); %s = gather(%x, %rows);"
                "%b = put_along_axis(%x, %i, %v, axis=1, reduce=\"add\");"
                "%c = index_add(%x, %rows, %s); return %a, %b, %c"),
        "n=2100 d=4 k=2", "n=6 d=70 k=23");
  }
}

Test(paths, find_the_last_writer_of_a_row_once) {
  sp_function *f = keep(sp_grad(
      parse("%x: f32[n + 2, d], %i: i64[k], %v: f32[k, d]", "%y = scatter(%x, %i, %v); return %y"),
      0, NULL));
  cr_expect_not_null(strstr(lowered(f, NULL), "over [k]"), "%s", lowered(f, NULL));
  const contenders c = compile_contenders(f);
  expect_agreement(&c, "n=3 d=0 k=2", "no columns");
  expect_agreement(&c, "n=3 d=37 k=9", "repeated rows");
}

Test(paths, compute_on_bytes) {
  expect_agreement_at("%p: bool[n, d], %q: bool[n, 1], %x: i8[n, d], %z: u8[n, d]",
                      "%r = logical_not(%p); %s = logical_xor(%r, %q); %u = cast(%z, dtype=i8);"
                      "%a = add(%x, 127); %b = sub(%a, %u); %c = where(%s, %b, %x);"
                      "%t = cast(%s, dtype=u8); %e = sub(%t, %z); return %s, %c, %e",
                      "n=2 d=15", "n=3 d=211");
}

Test(paths, shift_by_any_count) {
  static const char *const types[] = {"i32", "i64", "u64", "i8"};
  for (int i = 0; i < SP_COUNT(types); i++) {
    expect_agreement_at(
        "%x_bits: f64[n]",
        text_of("%s %%c = arange(start=-2, end=n - 2); %%k = cast(%%c, dtype=%s); %s",
                integers("x", types[i], 4e18), types[i],
                "%p = pow(2, %k); %q = floor_div(%x, %p); %l = shift_left(%x, %k);"
                "%r = shift_right(%x, %k); return %p, %q, %l, %r"),
        "n=7", "n=70");
  }
}

Test(paths, scatter_an_extreme_without_sorting) {
  static const char *const types[] = {"f32", "f64", "i32", "i64"}, *const extremes[] = {"max",
                                                                                        "min"};
  for (int i = 0; i < SP_COUNT(types) * SP_COUNT(extremes); i++) {
    const char *body = text_of(
        "%%i = mod(%%j, 5); %%y = scatter_reduce(%%x, %%i, %%v, axis=%d, reduce=\"%s\", "
        "include_self=false); return %%y",
        i / 2 % 2, extremes[i % 2]);
    sp_function *f = parse(
        text_of("%%x: %s[n + 6, d + 6], %%j: i64[n, d], %%v: %s[n, d]", types[i / 2], types[i / 2]),
        body);
    cr_expect_null(strstr(lowered(f, NULL), "sort("), "%s", lowered(f, NULL));
    const contenders c = compile_contenders(f);
    expect_agreement(&c, "n=0 d=3", body);
    expect_agreement(&c, "n=150 d=131", body);
  }
}

Test(paths, keep_a_sort_that_is_not_of_the_scattered_values) {
  sp_function *f = parse("%x: f32[n], %i: i64[k], %v: f32[k]",
                         "%a = abs(%v); %o = argsort(%a); %j = take_along_axis(%i, %o, axis=0); %w "
                         "= take_along_axis(%v, %o, axis=0);"
                         "%y = put_along_axis(%x, %j, %w, axis=0); return %y");
  expect_run(f, SP_BACKEND_INTERPRETER, "[0, 0]; [1, 1, 1]; [2, -3, 1]", "[0, -3]", "by magnitude");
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
