// What the sweep takes for a fault, and what for rounding.
#include "tests/support/support.h"

Test(sweep, finds_a_kernel_that_is_slightly_wrong) {
  use_compiler(
      "cc",
      "for a; do case $a in *.c) sed -i '/vf32 mul_f32/s/x \\* y/& * 1.0001f/' \"$a\"; esac;"
      "done; exec cc \"$@\"");
  cr_expect_eq(sp_sweep(parse("%x: f32[n]", "%y = mul(%x, %x); return %y"), 0, NULL, NULL),
               SP_ERROR_CHECK);
  expect_words(take_error(), "trials failed", "a wrong product");
}

Test(sweep, allows_for_a_result_that_hangs_on_a_last_bit) {
  sp_function *f = parse("%x: f32[3000]", "%s = matmul(%x, %x); %y = sin(%s); return %y");
  for (uint64_t seed = 0; seed < 30; seed++) expect_sweep_passes(f, seed, "sin of a large sum");
}
