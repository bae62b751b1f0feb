// matmul beside CBLAS, on one thread each, so that the two pools never compete.
#include <cblas.h>

#include "bench.h"

static void run_cblas(void *data) {
  const call *c = data;
  int m = (int)c->inputs[0].shape[0], k = (int)c->inputs[0].shape[1],
      n = (int)c->inputs[1].shape[1];
  cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, c->inputs[0].data, k,
              c->inputs[1].data, n, 0, c->results[0].data, n);
}

void bench_matmul(void) {
  static const int sizes[][3] = {
      {8, 256, 1024}, {128, 64, 128}, {256, 256, 1024}, {1024, 1024, 1024}, {4096, 1024, 256}};
  sp_function *f =
      parse("func f(%a: f32[m, k], %b: f32[k, n]) {\n%c = matmul(%a, %b)\nreturn %c\n}");
  openblas_set_num_threads(1);
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    char text[80];
    snprintf(text, sizeof text, "m == %d and k == %d and n == %d", sizes[i][0], sizes[i][1],
             sizes[i][2]);
    call c = prepare(f, text, SP_BACKEND_NATIVE, 1);
    double t[2], operations = 2e-9 * sizes[i][0] * sizes[i][1] * sizes[i][2];
    time_in_turns(2, (timed[]){{run_call, &c}, {run_cblas, &c}}, t);
    printf("matmul, %-36s %5.1f GFLOP/s, %.2fx OpenBLAS's speed\n", text, operations / t[0],
           t[1] / t[0]);
    release(&c);
  }
  sp_function_free(f);
}
