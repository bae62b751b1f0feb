// What native code computes from single elements of every kind.
#include <math.h>
#include <string.h>

#include "prim/tensor/tensor.h"
#include "tests/support/support.h"

static void run_on(const char *body, const sp_tensor *x, int count, sp_tensor *y) {
  const char *parameters = text_of("%%x: %s[n]", sp_dtype_name(x->dtype));
  cr_assert_eq(sp_program_run(compile(parse(parameters, body), SP_BACKEND_NATIVE), 1, x, count, y,
                              NULL, NULL),
               SP_OK);
}

Test(kernels, stream_large_results_and_keep_long_sums_precise) {
  sp_tensor x = {SP_F32, 1, {20000003}},
            y[] = {{0}, {SP_F32, 1, {20000003}, aligned_alloc(64, 80000064)}};
  float *values = x.data = malloc((size_t)x.shape[0] * sizeof *values);
  for (int64_t i = 0; i < x.shape[0]; i++) values[i] = 1.1F;
  run_on("%m = mean(%x); %y = add(%x, %x); return %m, %y", &x, 2, y);
  cr_expect_float_eq(*(float *)y[0].data, 1.1F, 1e-5);
  int64_t right = 0;
  for (int64_t i = 0; i < x.shape[0]; i++) right += ((float *)y[1].data)[i] == 2.2F;
  cr_expect_eq(right, x.shape[0]);
  free(y[1].data);
  free(values);
  sp_tensor_free(context(), &y[0]);
}

// Every 2,039th bit pattern, which is two million floats of every size, NaNs included.
static sp_tensor many_floats(void) {
  sp_tensor x = {SP_F32, 1, {UINT32_MAX / 2039}};
  uint32_t *bits = x.data = SP_NEW(context()->arena, uint32_t, x.shape[0]);
  for (uint32_t i = 0; i < x.shape[0]; i++) bits[i] = i * 2039;
  return x;
}

// Floats and integers of every size.
static sp_tensor varied(const sp_tensor *floats, sp_dtype dtype) {
  sp_tensor x = {dtype, 1, {20011}, SP_NEW(context()->arena, double, 20011)};
  for (int64_t i = 0; i < x.shape[0]; i++) {
    sp_store(&x, i,
             sp_is_float(dtype)
                 ? sp_load(floats, i * 105)
                 : (sp_number){.integer = (int64_t)((uint64_t)i * 0x9e3779b97f4a7c15) >> i % 64});
  }
  return x;
}

static void expect_casts_of_the_reference(void) {
  sp_tensor floats = many_floats();
  const char *body = "", *results = "%x";
  for (sp_dtype to = SP_BOOL; to < (sp_dtype)SP_DTYPE_COUNT; to++) {
    body = text_of("%s %%y%d = cast(%%x, dtype=%s);", body, to, sp_dtype_name(to));
    results = text_of("%s, %%y%d", results, to);
  }
  for (sp_dtype from = SP_BOOL; from < (sp_dtype)SP_DTYPE_COUNT; from++) {
    sp_tensor x = varied(&floats, from), y[SP_DTYPE_COUNT + 1] = {0};
    run_on(text_of("%s return %s", body, results), &x, SP_COUNT(y), y);
    for (int r = 0; r < SP_COUNT(y); r++) {
      int wrong = 0;
      for (int64_t i = 0; i < x.shape[0]; i++) {
        sp_number found = sp_load(&y[r], i), wanted = sp_convert(sp_load(&x, i), from, y[r].dtype);
        wrong += found.integer != wanted.integer &&
                 !(sp_is_float(y[r].dtype) && isnan(found.real) && isnan(wanted.real));
      }
      cr_expect_eq(wrong, 0, "%s to %s: %d wrong", sp_dtype_name(from), sp_dtype_name(y[r].dtype),
                   wrong);
      sp_tensor_free(context(), &y[r]);
    }
  }
}

Test(kernels, cast_as_the_reference_does) { expect_casts_of_the_reference(); }

// On x86-64, four lanes leave out FMA and the instructions for f16.
Test(kernels, cast_alike_on_the_plainest_target) {
  use_compiler("cc", "exec cc -DLANES=4 \"$@\"");
  expect_casts_of_the_reference();
}

// Every other element is one of a few values, so that there are ties, and both zeros.
Test(kernels, order_elements_as_the_reference_does) {
  static const double common[] = {0.0, -0.0, INFINITY, -INFINITY, 1, -1, 0x1p-149};
  sp_tensor floats = many_floats();
  for (sp_dtype dtype = SP_BOOL; dtype < (sp_dtype)SP_DTYPE_COUNT; dtype++) {
    sp_tensor x = varied(&floats, dtype), y[2][7] = {0};
    for (int64_t i = 0; i < x.shape[0]; i += 2)
      sp_store(&x, i, sp_convert((sp_number){common[i % SP_COUNT(common)]}, SP_F64, dtype));
    sp_function *f = parse(text_of("%%x: %s[n]", sp_dtype_name(dtype)),
                           "%a = argsort(%x); %b = argsort(%x, descending=true);"
                           "%w = unfold(%x, axis=0, size=20, step=19); %c = argsort(%w);"
                           "%d = argmax(%w, axis=1); _, %e = topk(%w, k=32, axis=0);"
                           "_, %f = kthvalue(%w, k=33, axis=0); _, %g = topk(%w, k=3);"
                           "return %a, %b, %c, %d, %e, %f, %g");
    for (int i = 0; i < 2; i++) {
      sp_program *program = compile(f, i ? SP_BACKEND_NATIVE : SP_BACKEND_REFERENCE);
      cr_assert_eq(sp_program_run(program, 1, &x, SP_COUNT(y[i]), y[i], NULL, NULL), SP_OK);
    }
    for (int r = 0; r < SP_COUNT(y[0]); r++) {
      cr_expect_eq(memcmp(y[0][r].data, y[1][r].data, sp_tensor_bytes(context(), &y[0][r])), 0,
                   "result %d of %s", r, sp_dtype_name(dtype));
      for (int i = 0; i < 2; i++) sp_tensor_free(context(), &y[i][r]);
    }
  }
}

Test(kernels, clear_their_wide_registers_for_the_host) {
  const char *assembly = scratch_path("kernels.s");
  use_compiler("cc", text_of("cc \"$@\" -S && for a; do case $a in *.so) cp \"$a\" %s; esac; done;"
                             "exec cc \"$@\"",
                             assembly));
  compile(parse("%x: f32[n]", "%y = add(%x, %x); return %y"), SP_BACKEND_NATIVE);
  const char *text = read_whole_file(assembly);
  if (!strstr(text, "%ymm") && !strstr(text, "%zmm")) cr_skip_test("this CPU has no AVX");
  cr_expect_gt(count_of(text, "vzeroupper"), 0);
}
