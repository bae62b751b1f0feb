// Kernels against their limits: the reference, memcpy, a streaming copy, and static shapes.
#include <string.h>

#include "bench.h"

static void bench_softmax(void) {
  sp_function *f = load_step("softmax");
  const char *sizes = "n == 256 and d == 768";
  call calls[] = {prepare(f, sizes, SP_BACKEND_REFERENCE, 1),
                  prepare(f, sizes, SP_BACKEND_NATIVE, 1), prepare(f, sizes, SP_BACKEND_NATIVE, 2)};
  double t[3];
  time_in_turns(3, (timed[]){{run_call, &calls[0]}, {run_call, &calls[1]}, {run_call, &calls[2]}},
                t);
  printf(
      "softmax and its gradient, [256, 768]: reference %.0f us; one thread %.0f us (%.0fx); two "
      "%.0f us (%.2fx one)\n",
      t[0] * 1e6, t[1] * 1e6, t[0] / t[1], t[2] * 1e6, t[1] / t[2]);
  for (int i = 0; i < 3; i++) release(&calls[i]);
  sp_function_free(f);
}

static void copy_sections(void *data) {
  const call *c = data;
  const char *from = c->inputs[3].data;
  for (int i = 0; i < 3; from += bytes_of(&c->results[i++]))
    memcpy(c->results[i].data, from, bytes_of(&c->results[i]));
}

static void bench_concat_grad(void) {
  sp_function *f = parse(
      "func f(%a: f32[2, d], %b: f32[n, d], %c: f32[m, d], %dy: f32[n + m + 2, d]) {\n"
      "%da, %db, %dc = concat_grad([%a, %b, %c], %dy)\nreturn %da, %db, %dc\n}");
  const char *sizes = "n == 127 and m == 127 and d == 768";
  call one = prepare(f, sizes, SP_BACKEND_NATIVE, 1), two = prepare(f, sizes, SP_BACKEND_NATIVE, 2);
  double t[3];
  time_in_turns(3, (timed[]){{copy_sections, &one}, {run_call, &one}, {run_call, &two}}, t);
  printf("concat_grad, [256, 768]: memcpy %.1f us; one thread takes %.2fx that, and two %.2fx\n",
         t[0] * 1e6, t[1] / t[0], t[2] / t[0]);
  release(&one);
  release(&two);
  sp_function_free(f);
}

static void bench_tiny_call(void) {
  sp_function *f = parse("func f(%x: f32[n], %y: f32[n]) {\n%z = add(%x, %y)\nreturn %z\n}");
  call c = prepare(f, "n == 8", SP_BACKEND_NATIVE, 2);
  long before = allocations;
  double seconds;
  time_in_turns(1, &(timed){run_call, &c}, &seconds);
  printf("a call of add on 8 elements: %.0f ns, with %ld allocations\n", seconds * 1e9,
         allocations - before);
  release(&c);
  sp_function_free(f);
}

// The limit of memory is symprim's own streaming copy, on two threads, of half the bytes that a
// step reads and writes. Inputs whose data the step does not need still count. The limit of
// arithmetic is what two cores would take if each ran as one does on a few rows that stay in its
// cache.
static void bench_against_limits(const char *name) {
  enum { ROWS = 4096, CACHED_ROWS = 32 };
  char sizes[80], few[80], length[48];
  snprintf(sizes, sizeof sizes, "n == %d and m == %d and d == 768", ROWS, ROWS / 2 + 1);
  snprintf(few, sizeof few, "n == %d and m == %d and d == 768", CACHED_ROWS, CACHED_ROWS / 2);
  sp_function *f = load_step(name), *copy = parse("func f(%x: f32[n]) {\nreturn %x\n}");
  call dynamic = prepare(f, sizes, SP_BACKEND_NATIVE, 2),
       cached = prepare(f, few, SP_BACKEND_NATIVE, 1);
  sp_function_assume(f, sp_dim_parse(sp_function_shapes(f), sizes));
  snprintf(length, sizeof length, "n == %zu",
           (dynamic.input_bytes + dynamic.result_bytes) / 2 / sizeof(float));
  call fixed = prepare(f, sizes, SP_BACKEND_NATIVE, 2),
       stream = prepare(copy, length, SP_BACKEND_NATIVE, 2), pinned = dynamic;
  pinned.program = fixed.program;
  double t[4];
  time_in_turns(
      4,
      (timed[]){
          {run_call, &dynamic}, {run_call, &pinned}, {run_call, &stream}, {run_call, &cached}},
      t);
  printf(
      "%-18s %7.0f us  %3.0f%% of memory's limit  %3.0f%% of arithmetic's  static dims are %.2fx "
      "as fast\n",
      name, t[0] * 1e6, 100 * t[2] / t[0], 100 * t[3] * ROWS / CACHED_ROWS / 2 / t[0], t[0] / t[1]);
  release(&cached);
  release(&dynamic);
  release(&fixed);
  release(&stream);
  sp_function_free(f);
  sp_function_free(copy);
}

void bench_kernels(void) {
  bench_softmax();
  bench_concat_grad();
  bench_tiny_call();
  puts("training steps at 4096 rows:");
  const char *const steps[] = {
      "concat",     "lstm_cell",         "rotary",    "swiglu",       "softmax",
      "layer_norm", "residual_rms_norm", "bias_gelu", "cross_entropy"};
  for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) bench_against_limits(steps[i]);
}
