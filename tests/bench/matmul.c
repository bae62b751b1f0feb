// matmul beside MKL, oneDNN and OpenBLAS, on one thread each, so that no two pools compete. Each is
// loaded by name, since two of them define the same functions.
#include <dlfcn.h>
#include <stdlib.h>

#include "bench.h"

enum { CBLAS_ROW_MAJOR = 101, CBLAS_NO_TRANS = 111, PEERS = 3 };

typedef void cblas_sgemm(int layout, int a_form, int b_form, int m, int n, int k, float alpha,
                         const float *a, int a_row, const float *b, int b_row, float beta, float *c,
                         int c_row);
typedef int dnnl_sgemm(char a_form, char b_form, int64_t m, int64_t n, int64_t k, float alpha,
                       const float *a, int64_t a_row, const float *b, int64_t b_row, float beta,
                       float *c, int64_t c_row);

typedef struct {
  const char *name, *library, *symbol;
  void (*run)(void *peer);
  void *function;
  const call *call;
} peer;

static void run_cblas(void *data) {
  const peer *p = data;
  const sp_tensor *a = p->call->inputs, *b = a + 1;
  const int m = (int)a->shape[0], k = (int)a->shape[1], n = (int)b->shape[1];
  ((cblas_sgemm *)p->function)(CBLAS_ROW_MAJOR, CBLAS_NO_TRANS, CBLAS_NO_TRANS, m, n, k, 1, a->data,
                               k, b->data, n, 0, p->call->results->data, n);
}

static void run_dnnl(void *data) {
  const peer *p = data;
  const sp_tensor *a = p->call->inputs, *b = a + 1;
  const int64_t m = a->shape[0], k = a->shape[1], n = b->shape[1];
  ((dnnl_sgemm *)p->function)('N', 'N', m, n, k, 1, a->data, k, b->data, n, 0,
                              p->call->results->data, n);
}

static void load(peer *p) {
  void *library = dlopen(p->library, RTLD_NOW | RTLD_LOCAL);
  if (library && (p->function = dlsym(library, p->symbol))) return;
  fprintf(stderr, "%s\n", dlerror());
  exit(1);
}

void bench_matmul(void) {
  static const int sizes[][3] = {{1, 1024, 1024},  {8, 256, 1024},     {128, 64, 128},
                                 {256, 256, 1024}, {1024, 1024, 1024}, {4096, 1024, 256}};
  peer peers[PEERS] = {{"MKL", "libmkl_rt.so", "cblas_sgemm", run_cblas},
                       {"oneDNN", "libdnnl.so", "dnnl_sgemm", run_dnnl},
                       {"OpenBLAS", "libopenblas.so.0", "cblas_sgemm", run_cblas}};
  setenv("OMP_NUM_THREADS", "1", true);
  for (int i = 0; i < PEERS; i++) load(&peers[i]);
  sp_function *f =
      parse("func f(%a: f32[m, k], %b: f32[k, n]) {\n%c = matmul(%a, %b)\nreturn %c\n}");
  const double peak = peak_gflops(1);
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    const int m = sizes[i][0], k = sizes[i][1], n = sizes[i][2];
    char text[80];
    snprintf(text, sizeof text, "m == %d and k == %d and n == %d", m, k, n);
    call c = prepare(f, text, SP_BACKEND_NATIVE, 1);
    timed jobs[1 + PEERS] = {{run_call, &c}};
    for (int j = 0; j < PEERS; j++) {
      peers[j].call = &c;
      jobs[1 + j] = (timed){peers[j].run, &peers[j]};
    }
    double t[1 + PEERS];
    time_in_turns(1 + PEERS, jobs, t);
    const double speed = 2e-9 * m * k * n / t[0];
    printf("matmul, %-36s %5.1f GFLOP/s, %2.0f%% of the peak", text, speed, 100 * speed / peak);
    for (int j = 0; j < PEERS; j++) printf(", %.2fx %s", t[1 + j] / t[0], peers[j].name);
    puts("");
    release(&c);
  }
  sp_function_free(f);
}
