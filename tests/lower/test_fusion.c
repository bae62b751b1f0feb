// What shares a kernel.
#include "base/arena.h"
#include "tests/support/support.h"

static const char *kernels_of_gradient(const char *parameters, const char *body) {
  char *text = sp_lower_text(keep(sp_grad(parse(parameters, body), 0, NULL)));
  cr_assert_not_null(text, "%s", take_error());
  const char *copy = text_of("%s", text);
  sp_text_free(context(), text);
  return copy;
}

Test(fusion, makes_one_kernel_of_a_row_and_its_gradient) {
  static const char *const bodies[] = {
      "%y = softmax(%x); return %y",
      "%y = layer_norm(%x, %w, %w); return %y",
      "%h = add(%x, %w); %y = gelu(%h); return %y",
      "%t = p_norm(%x, axis=1, keepdim=true); %q = div(%x, %t); %y = mul(%q, %w); return %y",
  };
  for (int i = 0; i < SP_COUNT(bodies); i++) {
    const char *text =
        kernels_of_gradient(i ? "%x: f32[n, d], %w: f32[d]" : "%x: f32[n, d]", bodies[i]);
    cr_expect_eq(count_of(text, "for i0 < n:"), 1, "%s", text);
    cr_expect_eq(count_of(text, "kernel "), i == 1 ? 2 : 1, "%s",
                 text);  // The second adds %w's two gradients.
  }
}

Test(fusion, keeps_a_mean_loss_and_its_gradient_in_one_pass_over_the_rows) {
  const char *text = kernels_of_gradient("%x: f32[n, d], %labels: i64[n]",
                                         "%y = cross_entropy(%x, %labels); return %y");
  cr_expect_eq(count_of(text, "[i0 * d + i1] = "), 1, "more than the gradient is stored: %s", text);
}

Test(fusion, computes_into_the_sections_of_a_concat) {
  const char *text = kernels_of_gradient(
      "%x: f32[n, 2 * d]", "%a, %b = split(%x, num=2, axis=1); %y = swiglu(%a, %b); return %y");
  cr_expect(count_of(text, "kernel ") == 1 && count_of(text, "result1[") == 2, "%s", text);
}

Test(fusion, gives_transposes_to_matmul_as_strides) {
  const char *text =
      kernels_of_gradient("%x: f32[b, n, k], %w: f32[k, m]", "%y = matmul(%x, %w); return %y");
  cr_expect(count_of(text, "kernel ") == 0 && count_of(text, "call ") == 3, "%s", text);
}
