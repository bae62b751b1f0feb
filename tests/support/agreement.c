#include "tests/support/agreement.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "prim/tensor/tensor.h"

static sp_program *compile_with(const sp_function *f, sp_backend backend, int threads) {
  return keep_program(sp_compile(f, &(sp_compile_options){backend, threads}));
}

contenders compile_contenders(sp_function *function) {
  return (contenders){function, compile(function, SP_BACKEND_REFERENCE),
                      compile_with(function, SP_BACKEND_NATIVE, 3),
                      compile_with(function, SP_BACKEND_INTERPRETER, 1)};
}

static void solve(sp_function *f, const char *sizes) {
  sp_dim symbols[SP_MAX_RANK];
  int64_t values[SP_MAX_RANK];
  int count = 0;
  for (char *rest = (char *)text_of("%s", sizes), *word; (word = strsep(&rest, " ")) && *word;) {
    symbols[count] = sp_dim_symbol(sp_function_shapes(f), strsep(&word, "="));
    values[count++] = strtoll(word, NULL, 10);
  }
  cr_assert_eq(sp_shapes_solve(sp_function_shapes(f), count, symbols, values), SP_OK, "%s: %s",
               sizes, take_error());
}

static sp_tensor *random_inputs(const sp_function *f) {
  sp_tensor *inputs = SP_NEW(context()->arena, sp_tensor, sp_function_parameter_count(f));
  for (int i = 0; i < sp_function_parameter_count(f); i++) {
    sp_value parameter = sp_function_parameter(f, i);
    inputs[i] = (sp_tensor){sp_value_dtype(parameter), sp_value_rank(parameter)};
    for (int axis = 0; axis < inputs[i].rank; axis++)
      cr_assert_eq(sp_dim_evaluate(sp_value_dim(parameter, axis), &inputs[i].shape[axis]), SP_OK);
    cr_assert_eq(sp_tensor_random(context(), (uint64_t)i + 1, &inputs[i]), SP_OK);
  }
  return inputs;
}

static bool same_bytes(const sp_tensor *a, const sp_tensor *b) {
  const size_t bytes = sp_tensor_bytes(context(), a);
  return bytes == sp_tensor_bytes(context(), b) && (!bytes || !memcmp(a->data, b->data, bytes));
}

// The first element that is further off than a small share of the largest, or -1.
static int64_t first_difference(const sp_tensor *found, const sp_tensor *wanted) {
  static const double tolerance[SP_DTYPE_COUNT] = {
      [SP_F16] = 4e-3, [SP_BF16] = 3e-2, [SP_F32] = 2e-5, [SP_F64] = 1e-12};
  const int64_t count = sp_element_count(wanted);
  double scale = 0;
  for (int64_t i = 0; i < count; i++) {
    if (isfinite(sp_load_real(wanted, i))) scale = fmax(scale, fabs(sp_load_real(wanted, i)));
  }
  for (int64_t i = 0; i < count; i++) {
    const double x = sp_load_real(found, i), y = sp_load_real(wanted, i);
    if (x != y && !(isnan(x) && isnan(y)) && !(fabs(x - y) <= tolerance[wanted->dtype] * scale))
      return i;
  }
  return -1;
}

void expect_agreement(const contenders *c, const char *sizes, const char *label) {
  const sp_program *programs[] = {c->reference, c->native, c->interpreter};
  const int input_count = sp_function_parameter_count(c->function),
            count = sp_function_result_count(c->function);
  solve(c->function, sizes);
  sp_tensor *inputs = random_inputs(c->function), *results[SP_COUNT(programs)];
  for (int p = 0; p < SP_COUNT(programs); p++) {
    sp_error error;
    results[p] = SP_NEW(context()->arena, sp_tensor, count);
    cr_assert_eq(sp_program_run(programs[p], input_count, inputs, count, results[p], NULL, &error),
                 SP_OK, "%s, %s: %s", label, sizes, error.message);
  }
  for (int i = 0; i < count; i++) {
    const int64_t at = first_difference(&results[1][i], &results[0][i]);
    cr_expect_lt(at, 0, "%s, %s: element %lld of result %d is %g, not %g", label, sizes,
                 (long long)at, i, sp_load_real(&results[1][i], at),
                 sp_load_real(&results[0][i], at));
    cr_expect(same_bytes(&results[1][i], &results[2][i]),
              "%s, %s: the interpreter has other bits in result %d", label, sizes, i);
    for (int p = 0; p < SP_COUNT(programs); p++) sp_tensor_free(context(), &results[p][i]);
  }
  for (int i = 0; i < input_count; i++) sp_tensor_free(context(), &inputs[i]);
}

const char *random_weight(const char *name, sp_dtype dtype, const char *dims) {
  static uint64_t files;
  sp_tensor weight = {dtype};
  for (char *at = (char *)dims; *at; at += *at == ',')
    weight.shape[weight.rank++] = strtol(at, &at, 10);
  const size_t bytes = sp_tensor_bytes(context(), &weight);
  uint8_t *data = weight.data = SP_NEW(context()->arena, double, bytes);
  uint64_t state = ++files;
  for (size_t i = 0; i < bytes; i++) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    data[i] = (uint8_t)(state >> 56);
  }
  if (sp_is_float(dtype)) sp_fill_random(&weight, &state, -1, 1);
  write_scratch_file(text_of("%d.weights", (int)files), data, bytes);
  cr_assert_eq(chdir(scratch_path(".")), 0);
  return text_of("weight %%%s: %s[%s] from \"%d.weights\", offset=0", name, sp_dtype_name(dtype),
                 dims, (int)files);
}

const char *lowered(const sp_function *function, const char *pass) {
  char *text = pass ? sp_lower_text_after(function, pass) : sp_lower_text(function);
  cr_assert_not_null(text, "%s", take_error());
  const char *copy = text_of("%s", text);
  sp_text_free(context(), text);
  return copy;
}
