// Weights that stay narrow, and products of bytes.
#include <string.h>

#include "base/arena.h"
#include "tests/support/agreement.h"

typedef struct {
  sp_dtype dtype;
  const char *dims;
} constant;

// The constants are %w, %s and %z.
static const struct {
  const char *parameters;
  constant constants[3];
  const char *body;
} narrow[] = {
    {"%x: f32[n, 300]", {{SP_F16, "300, 70"}}, "%f = cast(%w, dtype=f32); %y = matmul(%x, %f)"},
    {"%x: bf16[n, 1100]",
     {{SP_BF16, "17, 1100"}},
     "%t = transpose(%w, perm=[1, 0]); %y = matmul(%x, %t)"},
    {"%x: f32[n, 160]",
     {{SP_U4, "81, 5, 32"}, {SP_F32, "81, 5"}},
     "%y = quantized_linear(%x, %w, %s, 8)"},
    {"%x: f32[n, 1190]",
     {{SP_U4, "19, 25, 48"}, {SP_F32, "19, 25"}, {SP_U4, "19, 25"}},
     "%y = quantized_linear(%x, %w, %s, %z)"},
    {"%x: f16[n, 256]",
     {{SP_I4, "50, 2, 128"}, {SP_F16, "50, 2"}},
     "%y = quantized_linear(%x, %w, %s)"},
    {"%x: f32[n, 301]",
     {{SP_I4, "301, 33"}, {SP_F32, "33"}},
     "%f = dequantize(%w, %s); %y = matmul(%x, %f)"},
    {"%x: f32[n, 128]",
     {{SP_U8, "128, 90"}, {SP_F32, "4, 90"}, {SP_U8, "4, 90"}},
     "%f = dequantize(%w, %s, %z, axis=0, block=32); %y = matmul(%x, %f)"},
    {"%x: f32[n, 40, 4, 5]",
     {{SP_I8, "48, 20, 3, 3"}, {SP_F32, "48"}},
     "%f = dequantize(%w, %s, axis=0); %y = conv(%x, %f, padding=1, groups=2)"},
    {"%x: u8[n, 132], %p: u8[]", {{SP_I8, "132, 77"}}, "%y = integer_matmul(%x, %w, %p)"},
    {"%x: i8[n, 4400], %p: i8[n]",
     {{SP_U8, "4400, 18"}, {SP_U8, "18"}},
     "%y = integer_matmul(%x, %w, %p, %s)"},
    {"%x: u8[n, 131], %p: u8[]",
     {{SP_I8, "131, 40"}, {SP_I8, ""}},
     "%y = integer_matmul(%x, %w, %p, %s)"},
    {"%x: u8[n, 4, 5, 24], %p: u8[]",
     {{SP_U8, "40, 12, 3, 3"}, {SP_U8, "40"}},
     "%t = transpose(%x, perm=[0, 3, 1, 2]); %y = integer_conv(%t, %w, %p, %s, padding=1, "
     "groups=2)"},
    {"%x: u8[n, 8, 6, 5], %p: u8[]",
     {{SP_I8, "32, 8, 3, 3"}, {SP_I8, "17, 32, 3, 3"}},
     "%c = integer_conv(%x, %w, %p); %q = cast(%c, dtype=i8); %y = integer_conv(%q, %s, "
     "padding=1)"},
};

static sp_function *narrow_function(int number) {
  const char *body = text_of("%s; return %%y", narrow[number].body);
  for (int i = 0; i < 3 && narrow[number].constants[i].dims; i++) {
    const constant c = narrow[number].constants[i];
    body = text_of("%s; %s", random_weight(text_of("%c", "wsz"[i]), c.dtype, c.dims), body);
  }
  return parse(narrow[number].parameters, body);
}

ParameterizedTestParameters(weights, agree_with_the_reference) {
  static int numbers[SP_COUNT(narrow)];
  for (int i = 0; i < SP_COUNT(narrow); i++) numbers[i] = i;
  return cr_make_param_array(int, numbers, SP_COUNT(narrow));
}

ParameterizedTest(const int *number, weights, agree_with_the_reference) {
  static const int rows[] = {0, 1, 2, 3, 7, 13, 61};
  sp_function *f = narrow_function(*number);
  const contenders c = compile_contenders(f);
  for (int i = 0; i < SP_COUNT(rows); i++)
    expect_agreement(&c, text_of("n=%d", rows[i]), narrow[*number].body);
  const char *graph = lowered(f, "narrow");
  cr_expect(!strstr(graph, "f32[") || !strstr(graph, "cast(%w"), "a weight is widened whole: %s",
            graph);
}

// With VNNI these are dot products too. The bytes cover their whole range.
Test(weights, multiply_bytes_that_are_no_weights) {
  static const char *const types[] = {"u8", "i8"}, *const sizes[] = {"b=2 n=17 k=0 m=19",
                                                                     "b=1 n=1 k=1 m=1",
                                                                     "b=3 n=20 k=37 m=83",
                                                                     "b=1 n=200 k=2102 m=16"};
  for (int i = 0; i < 8; i++) {
    const char *body = text_of(
        "%%s = mul(%%u, 64); %%t = cast(%%s, dtype=i32); %%x = cast(%%t, dtype=%s);"
        "%%p = mul(%%v, 64); %%q = cast(%%p, dtype=i32); %%w = cast(%%q, dtype=%s);"
        "%%r = transpose(%%w, perm=[0, 2, 1]); %%y = integer_matmul(%%x, %s); return %%y",
        types[i % 2], types[i / 2 % 2], i < 4 ? "%w" : "%r, %xz, %wz");
    const contenders c = compile_contenders(
        parse(text_of("%%u: f32[b, n, k], %%v: f32[b, %s], %%xz: %s[], %%wz: %s[m]",
                      i < 4 ? "k, m" : "m, k", types[i % 2], types[i / 2 % 2]),
              body));
    for (int j = 0; j < SP_COUNT(sizes); j++) expect_agreement(&c, sizes[j], body);
  }
}

// Every pair of products is at the edge of 16 bits, or past it.
Test(weights, never_saturate_a_product_of_bytes) {
  static const int pairs[][2] = {{127, 127}, {-128, -128}, {64, 64},
                                 {64, 65},   {-64, -65},   {-128, 127}};
  for (int i = 0; i < SP_COUNT(pairs); i++) {
    const char *first = repeated(text_of("%d, ", pairs[i][0]), 15),
               *second = repeated(text_of("%d, ", pairs[i][1]), 15);
    const char *two = text_of("[%s0], [%s0]", first, second);
    sp_function *f = parse(
        "%x: u8[n, 4]",
        text_of(
            "%%w = constant(value=[%s, %s], dtype=i8); %%y = integer_matmul(%%x, %%w); return %%y",
            two, two));
    expect_run(f, SP_BACKEND_INTERPRETER, "[[255, 255, 255, 255]]",
               text_of("[[%s0]]", repeated(text_of("%d, ", 510 * (pairs[i][0] + pairs[i][1])), 15)),
               "extreme bytes");
  }
}
