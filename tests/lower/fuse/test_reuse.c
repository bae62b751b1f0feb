// A temporary that is stored over another, and the cases where that would lose something.
#include "base/arena.h"
#include "tests/support/agreement.h"

#define PRODUCT "%p = matmul(%x, %w);"

static const struct {
  int temporaries;  // Of n by n.
  const char *body;
} cases[] = {
    {1, PRODUCT "%s = softmax(%p); %y = matmul(%s, %s); return %y"},
    {1, PRODUCT "%q = matmul(%w, %x); %s = mul(%p, %q); %y = matmul(%s, %s); return %y"},
    // The product that stores it still reads the old value.
    {2, PRODUCT "%q = matmul(%p, %p); %s = mul(%p, %q); %y = matmul(%s, %s); return %y"},
    // So does a later launch, or another element.
    {2, PRODUCT "%q = matmul(%w, %x); %s = mul(%p, %q); %y = matmul(%s, %p); return %y"},
    {2, PRODUCT "%f = flip(%p, axes=[1]); %s = mul(%p, %f); %y = matmul(%s, %s); return %y"},
    // The second store needs the old value after the first has its new one.
    {3, PRODUCT
     "%q = matmul(%w, %x); %s = mul(%p, %q); %t = sub(%q, %p); %y = matmul(%s, %t); return %y"},
};

Test(reuse, stores_over_what_nothing_needs_any_more) {
  enum { N = 1 << 14 };
  for (int i = 0; i < SP_COUNT(cases); i++) {
    sp_function *f = parse("%x: f32[n, n], %w: f32[n, n]", cases[i].body);
    const contenders c = compile_contenders(f);
    const sp_tensor square = {SP_F32, 2, {N, N}};
    sp_tensor result;
    size_t bytes;
    cr_assert_eq(sp_program_shapes(c.interpreter, 2, (sp_tensor[]){square, square}, 1, &result,
                                   &bytes, NULL),
                 SP_OK);
    cr_expect_eq(bytes / (4UL * N * N), cases[i].temporaries, "%s", cases[i].body);
    expect_agreement(&c, "n=5", cases[i].body);
    expect_agreement(&c, "n=75", cases[i].body);
  }
}
