// Parses a mixed concat_grad, compiles it once, and runs it at three shapes.
#include <stdio.h>
#include <string.h>
#include <symprim/lower.h>

static const char text[] =
    "func main(%a: f32[2], %b: f32[n], %c: f32[m], %dy: f32[n + m + 2]) {\n"
    "  %da, %db, %dc = concat_grad([%a, %b, %c], %dy, axis=0)\n"
    "  return %da, %db, %dc\n"
    "}\n";

int main(void) {
  sp_context *context = sp_context_new(NULL);
  sp_function *function = sp_function_parse(context, text, strlen(text));
  sp_program *program = sp_compile(function, NULL);  // NULL in gives NULL out,
  sp_error error;
  sp_status status = sp_context_take_error(context, &error);  // so one test covers both.

  float data[] = {0, 1, 2, 3, 4, 5, 6, 7};
  for (int64_t n = 0; n < 3 && status == SP_OK; n++) {
    sp_tensor inputs[] = {{SP_F32, 1, {2}, data},
                          {SP_F32, 1, {n}, data},
                          {SP_F32, 1, {3}, data},
                          {SP_F32, 1, {n + 5}, data}};
    sp_tensor results[3] = {0};
    status = sp_program_run(program, 4, inputs, 3, results, NULL, &error);
    if (status == SP_OK) printf("n = %d: dc starts at %g\n", (int)n, *(float *)results[2].data);
    for (int i = 0; i < 3; i++) sp_tensor_free(context, &results[i]);
  }
  if (status != SP_OK) fprintf(stderr, "%s\n", error.message);
  sp_program_free(program);
  sp_function_free(function);
  sp_context_free(context);
  return status != SP_OK;
}
