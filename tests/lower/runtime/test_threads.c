// At large sizes, results match the reference, and the count of threads changes no bit.
#include <math.h>
#include <string.h>

#include "prim/tensor/tensor.h"
#include "tests/support/support.h"

enum { MOST = 8 };

static void run_on_random_data(const sp_function *f, const char *sizes, sp_compile_options options,
                               sp_tensor *results) {
  sp_shapes *shapes = sp_function_shapes(f);
  sp_dim symbols[] = {sp_dim_symbol(shapes, "n"), sp_dim_symbol(shapes, "d"),
                      sp_dim_symbol(shapes, "m")};
  cr_assert_eq(sp_shapes_solve(shapes, 3, symbols, tensor_of(sizes, SP_I64).data), SP_OK, "%s",
               take_error());
  sp_tensor inputs[MOST] = {0};
  int count = sp_function_parameter_count(f);
  for (int i = 0; i < count; i++) {
    sp_value parameter = sp_function_parameter(f, i);
    inputs[i] = (sp_tensor){sp_value_dtype(parameter), sp_value_rank(parameter)};
    for (int axis = 0; axis < inputs[i].rank; axis++)
      sp_dim_evaluate(sp_value_dim(parameter, axis), &inputs[i].shape[axis]);
    sp_tensor_random(context(), (uint64_t)i, &inputs[i]);
  }
  sp_program *program = sp_compile(f, &options);
  sp_error error;
  cr_assert_eq(
      sp_program_run(program, count, inputs, sp_function_result_count(f), results, NULL, &error),
      SP_OK, "%s %s", take_error(), error.message);
  sp_program_free(program);
  for (int i = 0; i < count; i++) sp_tensor_free(context(), &inputs[i]);
}

static void run_backwards(void *calls, int count, void (*work)(void *, int), void *job) {
  ++*(int *)calls;
  while (count--) work(job, count);
}

static void expect_close(const sp_tensor *found, const sp_tensor *wanted, const char *label) {
  double size = 1, error = 0;
  for (int64_t i = 0, count = sp_element_count(wanted); i < count; i++) {
    double difference = fabs(sp_load_real(found, i) - sp_load_real(wanted, i));
    size = fmax(size, fabs(sp_load_real(wanted, i)));
    error = difference <= error ? error : isnan(difference) ? INFINITY : difference;
  }
  cr_expect_leq(error, (wanted->dtype == SP_F32 ? 2e-5 : 1e-12) * size, "%s: off by %g", label,
                error);
}

static void expect_same_on_any_threads(const char *parameters, const char *body, const char *sizes,
                                       int *parallel_calls) {
  sp_function *f = keep(sp_grad(parse(parameters, text_of("%s; return %%y", body)), 0, NULL));
  const sp_compile_options options[] = {{SP_BACKEND_REFERENCE},
                                        {SP_BACKEND_NATIVE, 1},
                                        {SP_BACKEND_NATIVE, 2},
                                        {SP_BACKEND_NATIVE, 7, run_backwards, parallel_calls}};
  sp_tensor results[SP_COUNT(options)][MOST] = {0};
  for (int i = 0; i < SP_COUNT(options); i++) run_on_random_data(f, sizes, options[i], results[i]);
  for (int r = 0; r < sp_function_result_count(f); r++) {
    const char *label = text_of("%s at %s, result %d", body, sizes, r);
    expect_close(&results[1][r], &results[0][r], label);
    for (int i = 2; i < SP_COUNT(options); i++) {
      cr_expect_eq(memcmp(results[i][r].data, results[1][r].data,
                          sp_tensor_bytes(context(), &results[1][r])),
                   0, "%s: threads change it", label);
    }
    for (int i = 0; i < SP_COUNT(options); i++) sp_tensor_free(context(), &results[i][r]);
  }
}

Test(threads, change_no_bit_of_a_kernel) {
  static const char *const bodies[] = {"%y = layer_norm(%x, %w, %w)",
                                       "%h = mul(%x, %w); %y = sum(%h)",
                                       "%y = softmax(%x, axis=0)",
                                       "%t = transpose(%x, perm=[1, 0]); %y = tanh(%t)",
                                       "%s = cumsum(%x, axis=0); %y = mul(%s, %w)",
                                       "%y = sort(%x)"};
  int parallel_calls = 0;
  for (int i = 0; i < SP_COUNT(bodies); i++) {
    expect_same_on_any_threads("%x: f32[n, d], %w: f32[d]", bodies[i], "[601, 131, 0]",
                               &parallel_calls);
    expect_same_on_any_threads("%x: f32[n, d], %w: f32[d]", bodies[i], "[3, 17011, 0]",
                               &parallel_calls);
  }
  cr_expect_gt(parallel_calls, 12);
}

Test(threads, change_no_bit_of_a_product) {
  static const char *const sizes[] = {"[1, 300, 70]", "[8, 70, 300]", "[13, 261, 37]",
                                      "[67, 3, 290]", "[130, 50, 1]", "[53, 47, 61]",
                                      "[70, 270, 40]"};
  int parallel_calls = 0;
  for (int i = 0; i < SP_COUNT(sizes); i++) {
    expect_same_on_any_threads("%a: f32[n, d], %b: f32[d, m]", "%y = matmul(%a, %b)", sizes[i],
                               &parallel_calls);
    expect_same_on_any_threads("%a: f64[2, n, d], %b: f64[1, d, m]",
                               "%p = matmul(%a, %b); %y = transpose(%p, perm=[0, 2, 1])", sizes[i],
                               &parallel_calls);
    expect_same_on_any_threads(
        "%a: f32[d, 2, n], %b: f32[1, d, m]",
        "%t = flip(%a, axes=[0]); %u = transpose(%t, perm=[1, 2, 0]); %y = matmul(%u, %b)",
        sizes[i], &parallel_calls);
  }
  cr_expect_gt(parallel_calls, 12);
}

Test(threads, change_no_bit_of_a_core) {
  static const char *const bodies[] = {
      "%y = cumsum(%x, axis=1)",
      "%t = tanh(%x); %u = flip(%t, axes=[1]); %y = cumprod(%u, axis=0)",
      "%a = cummax(%x, axis=0); %y = cummax(%a, axis=1)",
      "%y = sort(%x, axis=0, descending=true)",
      "%y, _ = topk(%x, k=d // 40)",
      ("%i = argsort(%x); %j = slice(%i, axes=[0], starts=[1], ends=[3]);"
       "%y = take_along_axis(%x, %j, axis=1)"),
      "%i = argmax(%x, axis=0); %y = gather(%x, %i, axis=0)",
      "%i = argmin(%x, axis=1, keepdim=true); %y = take_along_axis(%x, %i, axis=1)",
      "%i = argmax(%x, axis=1); %y = gather(%x, %i, axis=1)",
      "%a = unfold(%x, axis=0, size=3, step=2); %y = unfold(%a, axis=2, size=2, dilation=3)",
      "%a = unfold(%x, axis=1, size=4, step=3); %y = transpose(%a, perm=[0, 2, 1])"};
  int parallel_calls = 0;
  for (int i = 0; i < SP_COUNT(bodies); i++) {
    expect_same_on_any_threads("%x: f32[n, d]", bodies[i], "[37, 1131, 0]", &parallel_calls);
    expect_same_on_any_threads("%x: f64[n, d]", bodies[i], "[530, 43, 0]", &parallel_calls);
  }
  cr_expect_gt(parallel_calls, 18);
}

Test(threads, change_no_bit_of_a_sum_whose_axes_the_run_decides) {
  static const char *const sizes[] = {"[1, 1, 1]", "[1, 1, 531]", "[1, 35, 1]", "[1, 35, 531]",
                                      "[3, 1, 1]", "[3, 1, 531]", "[3, 35, 1]", "[3, 35, 531]"};
  int parallel_calls = 0;
  for (int i = 0; i < SP_COUNT(sizes); i++) {
    expect_same_on_any_threads("%x: f32[3, 35, 531], %w: f32[n, d, m]", "%y = mul(%x, %w)",
                               sizes[i], &parallel_calls);
    expect_same_on_any_threads("%x: f64[531, 35, 3], %w: f64[n, d, m]",
                               "%t = transpose(%w, perm=[2, 1, 0]); %y = add(%x, %t)", sizes[i],
                               &parallel_calls);
  }
  cr_expect_gt(parallel_calls, 8);
}
