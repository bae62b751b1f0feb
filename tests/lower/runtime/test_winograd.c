// 3 by 3 convolutions with fewer products.
#include <math.h>

#include "base/arena.h"
#include "prim/tensor/tensor.h"
#include "tests/support/agreement.h"

Test(winograd, covers_every_remainder_of_a_patch) {
  const char *body = text_of(
      "%s; %s; %%c = conv(%%x, %%f, padding=1); %%r = relu(%%c); %%t = "
      "conv_transpose(%%r, %%g);"
      "%%y = transpose(%%t, perm=[0, 2, 3, 1]); return %%y",
      random_weight("f", SP_F32, "35, 33, 3, 3"), random_weight("g", SP_F32, "35, 70, 3, 3"));
  sp_function *f = parse("%x: f32[n, 33, h, w]", body);
  cr_assert_eq(count_of(lowered(f, NULL), "= winograd("), 2);
  const contenders c = compile_contenders(f);
  for (int i = 0; i < 16; i++)
    expect_agreement(&c, text_of("n=%d h=%d w=%d", 1 + i % 2, 1 + i / 4, 3 + i % 4), "fixed");
  expect_agreement(&c, "n=0 h=4 w=4", "fixed");
  expect_agreement(&c, "n=1 h=1 w=210", "fixed");
}

Test(winograd, trains_with_any_count_of_channels) {
  sp_function *f = keep(sp_grad(
      parse("%x: f32[n, c, h, w], %f: f32[k, c, 3, 3]", "%y = conv(%x, %f); return %y"), 0, NULL));
  cr_assert_eq(count_of(lowered(f, NULL), "= winograd("), 2);
  const contenders c = compile_contenders(f);
  expect_agreement(&c, "n=2 c=32 k=49 h=11 w=13", "trained");
  expect_agreement(&c, "n=16 c=130 k=32 h=3 w=3", "trained");
  expect_agreement(&c, "n=2 c=3 k=40 h=11 w=13", "too few channels");
}

// One infinite pixel in the corner of an 18 by 18 image.
static int count_spoiled(sp_compile_options options) {
  sp_function *f =
      parse("%x: f32[1, 32, 18, 18], %f: f32[32, 32, 3, 3]", "%y = conv(%x, %f); return %y");
  sp_tensor inputs[] = {tensor_of("zeros(1, 32, 18, 18)", SP_F32),
                        tensor_of("zeros(32, 32, 3, 3)", SP_F32)},
            y = {0};
  ((float *)inputs[0].data)[18 + 1] = INFINITY;
  cr_assert_eq(sp_program_run(keep_program(sp_compile(f, &options)), 2, inputs, 1, &y, NULL, NULL),
               SP_OK);
  int spoiled = 0;
  for (int i = 0; i < 16 * 16; i++) spoiled += !isfinite(((float *)y.data)[i]);
  sp_tensor_free(context(), &y);
  return spoiled;
}

Test(winograd, spreads_an_infinity_over_one_patch_unless_it_is_off) {
  cr_expect_eq(count_spoiled((sp_compile_options){SP_BACKEND_INTERPRETER}), 16);
  cr_expect_eq(count_spoiled((sp_compile_options){SP_BACKEND_INTERPRETER, .no_winograd = true}), 4);
  setenv("SYMPRIM_WINOGRAD", "0", 1);
  cr_expect_eq(count_spoiled((sp_compile_options){SP_BACKEND_INTERPRETER}), 4);
}
