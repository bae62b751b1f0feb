// What fuses, and what large sizes and threads must not change.
#include <math.h>
#include <string.h>

#include "prim/eval/tensor.h"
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

Test(kernels, keep_the_documented_errors_of_their_functions) {
  static const struct {
    const char *op;
    double (*exact)(double), ulps;
  } functions[] = {{"exp", exp, 1.5},   {"expm1", expm1, 3}, {"log", log, 1.5},
                   {"log1p", log1p, 2}, {"tanh", tanh, 6},   {"erf", erf, 6},
                   {"sqrt", sqrt, 0.5}, {"floor", floor, 0}, {"round", rint, 0}};
  sp_tensor x = many_floats();
  for (int f = 0; f < SP_COUNT(functions); f++) {
    sp_tensor y = {0};
    run_on(text_of("%%y = %s(%%x); return %%y", functions[f].op), &x, 1, &y);
    double worst = 0;
    for (int64_t i = 0; i < x.shape[0]; i++) {
      double exact = functions[f].exact(((float *)x.data)[i]), found = ((float *)y.data)[i];
      if (isnan(exact) ? isnan(found) : found == (float)exact && !signbit(found) == !signbit(exact))
        continue;
      double error = fabs(found - exact) / ldexp(1, (int)fmax(logb(exact), -126) - 23);
      worst = error > 0 ? fmax(worst, error) : INFINITY;
    }
    cr_expect_leq(worst, functions[f].ulps, "%s is off by %.2f ULP", functions[f].op, worst);
    sp_tensor_free(context(), &y);
  }
}

Test(kernels, cast_as_the_reference_does) {
  sp_tensor floats = many_floats();
  const char *body = "", *results = "%x";
  for (sp_dtype to = SP_BOOL; to <= SP_F64; to++) {
    body = text_of("%s %%y%d = cast(%%x, dtype=%s);", body, to, sp_dtype_name(to));
    results = text_of("%s, %%y%d", results, to);
  }
  for (sp_dtype from = SP_BOOL; from <= SP_F64; from++) {
    sp_tensor x = {from, 1, {20011}, SP_NEW(context()->arena, double, 20011)},
              y[SP_DTYPE_COUNT + 1] = {0};
    for (int64_t i = 0; i < x.shape[0]; i++) {
      sp_store(&x, i,
               sp_is_float(from)
                   ? sp_load(&floats, i * 105)
                   : (sp_number){.integer = (int64_t)((uint64_t)i * 0x9e3779b97f4a7c15) >> i % 64});
    }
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
