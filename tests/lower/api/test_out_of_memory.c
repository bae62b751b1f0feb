// Fails the first allocation, then the second, and so on. Each must end in a clean error and no
// leak.
#include <string.h>

#include "base/context.h"
#include "tests/support/support.h"

typedef struct {
  long until_failure, live;
  bool has_failed, keeps_failing;
} budget;

static void *allocate(void *user, size_t bytes) {
  budget *b = user;
  if (b->until_failure-- == 0 || (b->has_failed && b->keeps_failing)) {
    b->has_failed = true;
    return NULL;
  }
  b->live++;
  return malloc(bytes);
}

static void release(void *user, void *memory) {
  ((budget *)user)->live--;
  free(memory);
}

static sp_status run_once(const sp_function *f, sp_context *own, sp_backend backend) {
  float x[] = {1, 2, 3, 4}, dy[] = {1, 1, 1};
  bool mask[] = {true, true, false, true};
  sp_tensor inputs[] = {{SP_F32, 2, {2, 2}, x}, {SP_BOOL, 2, {2, 2}, mask}, {SP_F32, 1, {3}, dy}},
            results[2] = {0};
  sp_program *program = sp_compile(f, &(sp_compile_options){backend, 1});
  sp_status status =
      program ? sp_program_run(program, 3, inputs, 2, results, NULL, NULL) : SP_ERROR_MEMORY;
  if (status == SP_OK) cr_assert_float_eq(((float *)results[0].data)[0], 1 + 0.26894142 * 2, 1e-5);
  for (int i = 0; i < 2; i++) sp_tensor_free(own, &results[i]);
  sp_program_free(program);
  return status;
}

static sp_status compile_and_run(sp_context *own, const char *path) {
  sp_function *f[6] = {sp_function_load(own, path)};
  f[1] = sp_grad(f[0], 0, NULL);
  f[2] = sp_decompose(f[1], NULL);
  sp_split_grad(f[2], &f[3], &f[4]);
  f[5] = sp_jvp(f[0]);
  sp_text_free(own, sp_function_text(f[2]));
  sp_text_free(own, sp_lower_text(f[2]));
  sp_function_save(f[2], scratch_path("out.dot"));
  sp_status native = run_once(f[2], own, SP_BACKEND_NATIVE),
            reference = run_once(f[2], own, SP_BACKEND_REFERENCE);
  for (int i = 0; i < SP_COUNT(f); i++) sp_function_free(f[i]);
  sp_status status = sp_context_take_error(own, NULL);
  return status ? status : native ? native : reference;
}

static const char *const formats[] = {
#ifdef HAS_ONNX
    "out.onnx",
#endif
    "out.prim"};

static sp_status use_every_format(sp_context *own, const char *path) {
  sp_function *f = sp_function_load(own, path);
  for (int i = 0; i < SP_COUNT(formats); i++) {
    path = scratch_path(formats[i]);
    sp_function *again = sp_function_save(f, path) == SP_OK ? sp_function_load(own, path) : NULL;
    sp_function_free(f);
    f = again;
  }
  sp_lower_save(f, scratch_path("out.c"), NULL);
  sp_function_free(f);
  sp_tensor written = {0}, loaded = {0};
  if (sp_tensor_parse(own, "[[1, 2]]", SP_BF16, &written) == SP_OK &&
      sp_tensor_save(own, &written, scratch_path("x.npy")) == SP_OK)
    sp_tensor_load(own, scratch_path("x.npy"), &loaded);
  sp_tensor_free(own, &written);
  sp_tensor_free(own, &loaded);
  return sp_context_take_error(own, NULL);
}

static const char *write_program(void) {
  write_scratch_file("w.bin", &(float){2}, sizeof(float));
  const char *text =
      program_text("%x: f32[n, 2 * k], %m: bool[n, 2 * k]",
                   "weight %w: f32[] from \"w.bin\"; assume n % 2 == 0; %s = softmax(%x);"
                   "%t = mul(%s, %w); %u = add(%t, %x); %y = masked_select(%u, %m); return %y");
  return write_scratch_file("f.prim", text, strlen(text));
}

static void fail_each_allocation(sp_status (*work)(sp_context *, const char *path),
                                 bool keeps_failing) {
  const char *path = write_program();
  for (long failing = 0;; failing++) {
    budget b = {failing, .keeps_failing = keeps_failing};
    sp_context *own = sp_context_new(&(sp_allocator){allocate, release, &b});
    sp_status status = own ? work(own, path) : SP_ERROR_MEMORY;
    if (own && !keeps_failing && b.has_failed && failing % 8 == 0)
      cr_assert_eq(work(own, path), SP_OK, "unusable after allocation %ld", failing);
    sp_context_free(own);
    cr_assert_eq(b.live, 0, "allocation %ld leaks", failing);
    cr_assert_eq(status, b.has_failed ? SP_ERROR_MEMORY : SP_OK, "allocation %ld", failing);
    if (b.has_failed) continue;
    cr_expect_gt(failing, 50);
    return;
  }
}

Test(out_of_memory, once) { fail_each_allocation(compile_and_run, false); }
Test(out_of_memory, for_good) { fail_each_allocation(compile_and_run, true); }
Test(out_of_memory, in_a_format) { fail_each_allocation(use_every_format, false); }
