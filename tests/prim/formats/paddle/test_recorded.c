// Each recorded program's results and gradients are Paddle's.
#include <glob.h>
#include <math.h>
#include <string.h>

#include "prim/tensor/tensor.h"
#include "tests/prim/formats/paddle/recorded.h"

enum { MAX_TENSORS = 40 };

static void expect_close(const sp_tensor *got, const sp_tensor *wanted, const char *label) {
  bool is_alike = got->dtype == wanted->dtype && got->rank == wanted->rank &&
                  !memcmp(got->shape, wanted->shape, sizeof *got->shape * (size_t)got->rank);
  cr_expect(is_alike, "%s has another type", label);
  for (int64_t i = 0; is_alike && i < sp_element_count(got); i++) {
    double x = sp_load_real(got, i), y = sp_load_real(wanted, i);
    double slack = sp_is_float(got->dtype) && isfinite(y) ? 2e-4 * fabs(y) + 2e-5 : 0;
    is_alike = x == y || fabs(x - y) <= slack || (isnan(x) && isnan(y));
    cr_expect(is_alike, "%s has %g at %lld, not %g", label, x, (long long)i, y);
  }
}

static sp_tensor recorded_tensor(const char *path) {
  sp_tensor tensor = {0};
  cr_assert_eq(sp_tensor_load(context(), path, &tensor), SP_OK, "%s", take_error());
  return tensor;
}

static void expect_agreement(const char *stem) {
  const sp_function *f =
      keep(sp_grad(keep(sp_function_load(context(), text_of("%s.json", stem))), 0, NULL));
  int inputs = sp_function_parameter_count(f), results = sp_function_result_count(f);
  sp_tensor in[MAX_TENSORS] = {0}, out[MAX_TENSORS] = {0};
  cr_assert(inputs <= MAX_TENSORS && results <= MAX_TENSORS);
  for (int i = 0; i < inputs; i++) in[i] = recorded_tensor(text_of("%s.in.%d.npy", stem, i));
  sp_error error;
  sp_status status =
      sp_program_run(compile(f, SP_BACKEND_REFERENCE), inputs, in, results, out, NULL, &error);
  cr_expect_eq(status, SP_OK, "%s: %s", stem, error.message);
  for (int i = 0; status == SP_OK && i < results; i++) {
    sp_tensor wanted = recorded_tensor(text_of("%s.out.%d.npy", stem, i));
    expect_close(&out[i], &wanted, text_of("%s: result %d", stem, i));
    sp_tensor_free(context(), &wanted);
    sp_tensor_free(context(), &out[i]);
  }
  for (int i = 0; i < inputs; i++) sp_tensor_free(context(), &in[i]);
}

static void expect_family_agrees(const char *family) {
  unpack_recorded(family);
  glob_t found;
  cr_assert_eq(glob(scratch_path("*.json"), 0, NULL, &found), 0);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    const char *path = found.gl_pathv[i];
    expect_agreement(text_of("%.*s", (int)(strlen(path) - strlen(".json")), path));
  }
  globfree(&found);
}

Test(paddle_ops, elementwise) { expect_family_agrees("elementwise"); }
Test(paddle_ops, reductions) { expect_family_agrees("reductions"); }
Test(paddle_ops, movement) { expect_family_agrees("movement"); }
Test(paddle_ops, images) { expect_family_agrees("images"); }
Test(paddle_ops, losses) { expect_family_agrees("losses"); }
Test(paddle_ops, networks) { expect_family_agrees("networks"); }
Test(paddle_ops, random) { expect_family_agrees("random"); }
Test(paddle_ops, samples) { expect_family_agrees("samples"); }
