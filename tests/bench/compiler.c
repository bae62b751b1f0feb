// The speed of symshape and of the passes.
#include <stdlib.h>
#include <string.h>

#include "bench.h"
#include "tests/symshape/queries.h"

// From text to answer, on new shapes each time, so that nothing is remembered.
static double time_query(const char *facts, const char *expression) {
  double times[15];
  for (int i = 0; i < 15; i++) {
    double start = now();
    sp_shapes *shapes = sp_shapes_new(context);
    if (facts[strspn(facts, " ")]) sp_shapes_assume(shapes, sp_dim_parse(shapes, facts));
    sp_dim dim = must((void *)sp_dim_parse(shapes, expression));
    sp_dim_kind_of(dim) >= SP_DIM_EQUAL ? (void)sp_dim_prove(dim) : (void)sp_dim_simplify(dim);
    sp_shapes_free(shapes);
    times[i] = now() - start;
  }
  return median(times, 15);
}

// A file has `fact; fact | statement` on each line.
static void bench_queries(const char *path) {
  double times[1000];
  int count = 0;
  char line[500], facts[2000];
  FILE *file = path ? must(fopen(path, "r")) : NULL;
  while (file && count < 1000 && fgets(line, sizeof line, file)) {
    char *statement = line, *given = strsep(&statement, "|"), *end = facts;
    if (!statement || *line == '#') continue;
    while (given) {
      end = stpcpy(end, strsep(&given, ";"));
      if (given) end = stpcpy(end, " and ");
    }
    times[count++] = time_query(facts, statement);
  }
  for (; !file && count < (int)(sizeof queries / sizeof *queries); count++)
    times[count] = time_query(queries[count].facts, queries[count].expression);
  if (file) fclose(file);
  double middle = median(times, count);
  printf("%d queries, from text to answer: median %.1f us, slowest %.0f us\n", count, middle * 1e6,
         count ? times[count - 1] * 1e6 : 0);
}

static void write_list(FILE *text, const char *format, int count) {
  for (int i = 0; i < count; i++) {
    if (i) fputs(", ", text);
    fprintf(text, format, i, i);
  }
}

// The text of a program that `write` makes for a count.
static char *program_of(void (*write)(FILE *out, int count), int count) {
  char *text;
  size_t size;
  FILE *out = must(open_memstream(&text, &size));
  write(out, count);
  fclose(out);
  return text;
}

static void write_concat_grad(FILE *out, int count) {
  const char *parts[][2] = {{"func f(%g: f32[?, 4], ", "%%x%d: f32[n%d, 4]"},
                            {") {\n", "%%d%d"},
                            {" = concat_grad([", "%%x%d"},
                            {"], %g)\nreturn ", "%%d%d"}};
  for (int i = 0; i < 4; i++) {
    fputs(parts[i][0], out);
    write_list(out, parts[i][1], count);
  }
  fputs("\n}", out);
}

static void write_split(FILE *out, int count) {
  fprintf(out, "func f(%%x: f32[n, 4], %%s: i64[%d]) {\n", count);
  write_list(out, "%%y%d", count);
  fputs(" = split(%x, sections=%s)\nreturn ", out);
  write_list(out, "%%y%d", count);
  fputs("\n}", out);
}

static void write_broadcast_sum(FILE *out, int count) {
  fputs("func f(%y1: f32[?, ?], ", out);
  write_list(out, "%%x%d: f32[?, ?]", count - 1);
  fputs(") {\n", out);
  for (int i = 1; i < count; i++) fprintf(out, "%%y%d = add(%%y%d, %%x%d)\n", i + 1, i, i - 1);
  fprintf(out, "return %%y%d\n}", count);
}

typedef struct {
  char *text;
  bool differentiates;
  size_t dump_size;
} dump_job;

static void from_text_to_dump(void *data) {
  dump_job *job = data;
  sp_function *f = parse(job->text);
  sp_function *gradient = job->differentiates ? must(sp_grad(f, 0, NULL)) : NULL;
  sp_function *primitives = must(sp_decompose(gradient ? gradient : f, NULL));
  char *dump = must(sp_function_text(primitives));
  job->dump_size = strlen(dump);
  sp_text_free(context, dump);
  sp_function_free(primitives);
  sp_function_free(gradient);
  sp_function_free(f);
}

static void bench_growth(const char *label, void (*write)(FILE *, int), int count,
                         bool differentiates) {
  dump_job few = {program_of(write, count), differentiates},
           many = {program_of(write, 4 * count), differentiates};
  double t[2];
  time_in_turns(2, (timed[]){{from_text_to_dump, &few}, {from_text_to_dump, &many}}, t);
  printf("%d %s, from text to dump: %.1f ms and %.1f KB; %.1fx and %.1fx for 4 times as many\n",
         count, label, t[0] * 1e3, (double)few.dump_size / 1e3, t[1] / t[0],
         (double)many.dump_size / (double)few.dump_size);
  free(few.text);
  free(many.text);
}

static void differentiate_and_decompose(void *forward) {
  sp_function *gradient = sp_grad(forward, 0, NULL);
  sp_function_free(must(sp_decompose(gradient, &(sp_decompose_options){.symbolic = true})));
  sp_function_free(gradient);
}

static void load_from_cache(void *step) { sp_program_free(must(sp_compile(step, NULL))); }

static void bench_block(void) {
  sp_function *forward = must(sp_function_load(
                  context, SOURCE_DIR "/tests/bench/programs/transformer_block.prim")),
              *step = load_step("transformer_block");
  double t[2];
  time_in_turns(2, (timed[]){{differentiate_and_decompose, forward}, {load_from_cache, step}}, t);
  printf("transformer block: grad and decompose %.2f ms; compile from a warm cache %.1f ms\n",
         t[0] * 1e3, t[1] * 1e3);
  sp_function_free(step);
  sp_function_free(forward);
}

static void time_passes(int ops, double *seconds, double *bytes) {
  static const char *const calls[] = {"%%%d = tanh(%%%d)\n", "%%%d = mul(%%%d, %%w)\n",
                                      "%%%d = softmax(%%%d)\n", "%%%d = add(%%%d, %%0)\n"};
  char *text;
  FILE *out = must(open_memstream(&text, &(size_t){0}));
  fputs("func f(%0: f32[n, d], %w: f32[d]) {\n", out);
  for (int i = 0; i < ops; i++) fprintf(out, calls[i % 4], i + 1, i);
  fprintf(out, "return %%%d\n}", ops);
  fclose(out);
  sp_function *f[3] = {0};
  for (int pass = 0; pass < 4; pass++) {
    size_t before = peak_bytes = live_bytes;
    double start = now();
    if (pass < 3)
      f[pass] = must(pass == 0   ? parse(text)
                     : pass == 1 ? sp_grad(f[0], 0, NULL)
                                 : sp_decompose(f[1], NULL));
    if (pass == 3) sp_text_free(context, must(sp_lower_text(f[0])));
    seconds[pass] = now() - start;
    bytes[pass] = (double)(peak_bytes - before);
  }
  for (int i = 0; i < 3; i++) sp_function_free(f[i]);
  free(text);
}

void bench_compiler(const char *facts_path) {
  static const char *const passes[] = {"parse", "grad", "decompose", "fusion"};
  bench_queries(facts_path);
  bench_growth("dynamic inputs of a concat_grad", write_concat_grad, 1000, false);
  bench_growth("run-time sections of a split", write_split, 16, false);
  bench_growth("terms f32[?, ?] in the gradient of a sum", write_broadcast_sum, 8, true);
  bench_networks();
  bench_block();
  double seconds[2][4], bytes[2][4];
  time_passes(10000, seconds[0], bytes[0]);
  time_passes(100000, seconds[1], bytes[1]);
  for (int i = 0; i < 4; i++) {
    printf("%-9s of 100,000 ops: %5.0f ms and %4.0f MB; %.1fx and %.1fx those of 10,000\n",
           passes[i], seconds[1][i] * 1e3, bytes[1][i] / 1e6, seconds[1][i] / seconds[0][i],
           bytes[1][i] / bytes[0][i]);
  }
}
