// Every remainder of every tile and block, for each way that an operand can lie in memory.
#include "base/arena.h"
#include "tests/support/agreement.h"

static const struct {
  const char *parameters, *body;
} layouts[] = {
    {"%a: f32[n, k], %b: f32[k, m]", "%y = matmul(%a, %b); return %y"},
    {"%a: f32[n, k], %b: f32[m, k], %c: f32[m]",
     "%t = transpose(%b, perm=[1, 0]); %p = matmul(%a, %t); %y = add(%p, %c); return %y, %p"},
    {"%a: f32[k, n], %b: f32[k, m]",
     "%t = transpose(%a, perm=[1, 0]); %y = matmul(%t, %b); return %y"},
    {"%a: f32[n, 2 * k], %b: f32[k, 3 * m]",
     "%s = slice(%a, axes=[1], starts=[0], ends=[2 * k], steps=[2]);"
     "%t = slice(%b, axes=[1], starts=[1], ends=[3 * m], steps=[3]); %y = matmul(%s, %t); return "
     "%y"},
    {"%a: f64[n, k], %b: f64[k, m]", "%p = matmul(%a, %b); %y = relu(%p); return %y"},
    {"%a: f64[k, n], %b: f64[m, k]", "%y = einsum([%a, %b], equation=\"kn,mk->nm\"); return %y"},
    {"%a: i32[n, k], %b: i32[k, m]", "%y = matmul(%a, %b); return %y"},
    {"%a: f16[n, k], %b: f16[k, m]", "%y = matmul(%a, %b); return %y"},
};

static void expect_at(const contenders *c, int n, int k, int m, const char *label) {
  expect_agreement(c, text_of("n=%d k=%d m=%d", n, k, m), label);
}

ParameterizedTestParameters(contractions, cover_every_remainder) {
  static int numbers[SP_COUNT(layouts)];
  for (int i = 0; i < SP_COUNT(layouts); i++) numbers[i] = i;
  return cr_make_param_array(int, numbers, SP_COUNT(layouts));
}

ParameterizedTest(const int *number, contractions, cover_every_remainder) {
  static const int large[][3] = {{0, 3, 4},      {3, 0, 4},      {3, 4, 0},     {1, 1100, 70},
                                 {13, 2100, 20}, {61, 300, 150}, {400, 20, 33}, {2100, 3, 17},
                                 {7, 5, 2200},   {50, 530, 300}, {390, 9, 270}, {301, 270, 100}};
  const char *body = layouts[*number].body;
  const contenders c = compile_contenders(parse(layouts[*number].parameters, body));
  for (int n = 1; n <= 15; n++) {
    for (int m = 1; m <= 81; m++) expect_at(&c, n, 1 + (n + m) % 19, m, body);
  }
  for (int i = 0; i < SP_COUNT(large); i++)
    expect_at(&c, large[i][0], large[i][1], large[i][2], body);
}

// Each count of rows leaves another part of a strip, and the operand's width keeps its terms apart.
Test(contractions, copy_a_transposed_operand_at_every_remainder) {
  static const char *const types[] = {"f32", "f64", "i32"};
  for (int i = 0; i < SP_COUNT(types); i++) {
    const contenders c = compile_contenders(parse(
        text_of("%%a: %s[k, n + 300], %%b: %s[k, m]", types[i], types[i]),
        "%s = slice(%a, axes=[1], starts=[300], ends=[n + 300]); %t = transpose(%s, perm=[1, 0]);"
        "%y = matmul(%t, %b); return %y"));
    for (int n = 6; n <= 62; n++) expect_at(&c, n, 7 + n % 19, 130 + n % 3, types[i]);
  }
}

// Few rows against a transposed B, whose depth may take several blocks.
Test(contractions, swap_their_operands_at_every_remainder) {
  static const char *const ends[] = {"return %p", "%y = relu(%p); return %y"};
  for (int i = 0; i < SP_COUNT(ends); i++) {
    const contenders c = compile_contenders(
        parse("%a: f32[n, k], %b: f32[m, k]",
              text_of("%%t = transpose(%%b, perm=[1, 0]); %%p = matmul(%%a, %%t); %s", ends[i])));
    for (int n = 3; n <= 49; n++) expect_at(&c, n, 2 * n + n % 5, 100 + 7 * n, ends[i]);
    expect_at(&c, 9, 2101, 531, ends[i]);
    for (int n = 4; n <= 17; n++) expect_at(&c, n, n % 4 ? 38 : 2102, 260 + n, "terms in pairs");
  }
}

Test(contractions, read_weights_that_were_packed_once) {
  static const int shapes[][2] = {{1, 16},  {2, 17},  {7, 31},   {16, 48},
                                  {33, 65}, {5, 300}, {1100, 18}};
  for (int i = 0; i < SP_COUNT(shapes); i++) {
    const int k = shapes[i][0], m = shapes[i][1];
    const char *body = text_of(
        "%s; %s; %%t = transpose(%%v, perm=[1, 0]); %%p = matmul(%%x, %%w);"
        "%%q = matmul(%%x, %%t); %%y = add(%%p, %%q); return %%y",
        random_weight("w", SP_F32, text_of("%d, %d", k, m)),
        random_weight("v", SP_F32, text_of("%d, %d", m, k)));
    const contenders c = compile_contenders(parse(text_of("%%x: f32[n, %d]", k), body));
    for (int n = 0; n < 220; n += n < 15 ? 1 : 100)
      expect_agreement(&c, text_of("n=%d", n), text_of("%d by %d", k, m));
  }
}

// No two dims are equal, so that none can stand in for another.
Test(contractions, keep_their_axes_apart) {
  static const char *const equations[] = {"bnk,bkm->bnm", "bnk,bkm->mbn", "bnk,bkm->nm",
                                          "bnk,bkm->b"};
  for (int i = 0; i < SP_COUNT(equations); i++) {
    sp_function *f =
        parse("%a: f32[b, n, k], %b: f32[b, k, m]",
              text_of("%%y = einsum([%%a, %%b], equation=\"%s\"); return %%y", equations[i]));
    const contenders c = compile_contenders(keep(sp_grad(f, 0, NULL)));
    expect_agreement(&c, "b=3 n=19 k=7 m=37", equations[i]);
    expect_agreement(&c, "b=41 n=2 k=33 m=5", equations[i]);
  }
}

Test(contractions, convolve_without_copying_windows) {
  static const struct {
    const char *weight, *options;
  } cases[] = {
      {"20, 18, 3, 3", "padding=[1, 1]"},
      {"17, 18, 1, 1", "stride=[2, 1]"},
      {"33, 18, 3, 2", "stride=[2, 3], padding=[2, 1], dilation=[1, 2]"},
      {"18, 1, 3, 3", "groups=18, padding=[1, 1]"},
      {"36, 1, 5, 3", "groups=18, stride=[2, 2], padding=[2, 0]"},
      {"40, 9, 3, 3", "groups=2"},
  };
  for (int i = 0; i < SP_COUNT(cases); i++) {
    const char *body =
        text_of("%%c = conv(%%x, %%w, %s); %%y = tanh(%%c); return %%y", cases[i].options);
    sp_function *trained =
        parse(text_of("%%x: f32[n, 18, h, w], %%w: f32[%s]", cases[i].weight), body);
    sp_function *fixed =
        parse("%x: f32[n, 18, h, w]",
              text_of("%s; %s", random_weight("w", SP_F32, cases[i].weight), body));
    for (int is_fixed = 0; is_fixed < 2; is_fixed++) {
      const contenders c = compile_contenders(is_fixed ? fixed : keep(sp_grad(trained, 0, NULL)));
      expect_agreement(&c, "n=2 h=7 w=5", cases[i].options);
      expect_agreement(&c, "n=1 h=10 w=19", cases[i].options);
      expect_agreement(&c, "n=0 h=5 w=5", cases[i].options);
    }
  }
}

// Every width of the tile that fetches rows, with a shallow depth and a deep one.
Test(contractions, stream_many_rows_past_a_small_operand) {
  static const int widths[] = {5, 16, 24, 43, 64, 83};
  const contenders c =
      compile_contenders(parse("%a: f32[n, k], %b: f32[k, m]", "%y = matmul(%a, %b); return %y"));
  for (int i = 0; i < SP_COUNT(widths); i++)
    expect_agreement(&c, text_of("n=1031 k=%d m=%d", i % 2 ? 67 : 19, widths[i]), "many rows");
}
