// Fits a small network to x * y on batches of changing size, with one compile.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symprim/lower.h>

static const char text[] =
    "func loss(%x: f32[n, 2], %t: f32[n], %w: f32[2, 16], %b: f32[16], %v: f32[16]) {\n"
    "  %h = linear(%x, %w, %b)\n"
    "  %a = tanh(%h)\n"
    "  %y = matmul(%a, %v)\n"
    "  %loss = mse_loss(%y, %t)\n"
    "  return %loss\n"
    "}\n";

enum { HIDDEN = 16, WEIGHTS = 4 * HIDDEN, LARGEST_BATCH = 64, STEPS = 4000 };

static float uniform(void) { return 2 * (float)rand() / (float)RAND_MAX - 1; }

// The gradient function takes the loss's gradient too, and gives the loss and then dw, db and dv.
static sp_status train(const sp_program *step, sp_error *error) {
  float weights[4][HIDDEN], gradients[4][HIDDEN], x[LARGEST_BATCH][2], target[LARGEST_BATCH],
      one = 1, loss = 0;
  for (int i = 0; i < WEIGHTS; i++) weights[i / HIDDEN][i % HIDDEN] = uniform();
  for (int i = 0; i <= STEPS; i++) {
    int n = LARGEST_BATCH - i % 40;
    for (int row = 0; row < n; row++) {
      x[row][0] = uniform();
      x[row][1] = uniform();
      target[row] = x[row][0] * x[row][1];
    }
    sp_tensor inputs[] = {{SP_F32, 2, {n, 2}, x},
                          {SP_F32, 1, {n}, target},
                          {SP_F32, 2, {2, HIDDEN}, weights[0]},
                          {SP_F32, 1, {HIDDEN}, weights[2]},
                          {SP_F32, 1, {HIDDEN}, weights[3]},
                          {SP_F32, 0, {0}, &one}};
    sp_tensor results[] = {{SP_F32, 0, {0}, &loss},
                           {SP_F32, 2, {2, HIDDEN}, gradients[0]},
                           {SP_F32, 1, {HIDDEN}, gradients[2]},
                           {SP_F32, 1, {HIDDEN}, gradients[3]}};
    if (sp_program_run(step, 6, inputs, 4, results, NULL, error) != SP_OK) return error->status;
    for (int j = 0; j < WEIGHTS; j++)
      weights[j / HIDDEN][j % HIDDEN] -= 0.1F * gradients[j / HIDDEN][j % HIDDEN];
    if (i % 1000 == 0) printf("step %4d: loss %.4f\n", i, loss);
  }
  return SP_OK;
}

int main(void) {
  sp_context *context = sp_context_new(NULL);
  sp_function *loss = sp_function_parse(context, text, strlen(text));
  sp_function *gradient = sp_grad(loss, 3, (const char *[]){"w", "b", "v"});
  sp_program *step = sp_compile(gradient, NULL);
  sp_error error;
  bool failed = sp_context_take_error(context, &error) != SP_OK || train(step, &error) != SP_OK;
  if (failed) fprintf(stderr, "%s\n", error.message);
  sp_program_free(step);
  sp_function_free(gradient);
  sp_function_free(loss);
  sp_context_free(context);
  return failed;
}
