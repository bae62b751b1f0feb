// Life inside a host: its floating-point mode, its memory, and its wish to stop.
#include <fenv.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include "lower/host/float_mode.h"
#include "tests/support/support.h"

static sp_status run_one(const sp_program *program, sp_tensor input, sp_tensor result,
                         const sp_run_options *options) {
  return sp_program_run(program, 1, &input, 1, &result, options, NULL);
}

Test(guest, rounds_to_nearest_whatever_the_host_does) {
  sp_function *f = parse("%x: f32[n]", "%y = round(%x); return %y");
  for (sp_backend backend = SP_BACKEND_NATIVE; backend <= SP_BACKEND_REFERENCE; backend++) {
    float x[] = {2.25F, -0.75F}, y[2];
    fesetround(FE_UPWARD);
    sp_float_mode before = sp_get_float_mode();
    run_one(compile(f, backend), (sp_tensor){SP_F32, 1, {2}, x}, (sp_tensor){SP_F32, 1, {2}, y},
            NULL);
    cr_expect_eq(sp_get_float_mode(), before);
    fesetround(FE_TONEAREST);
    cr_expect(y[0] == 2 && y[1] == -1);
  }
}

// Stands for a thread of the host's that flushes denormals when the caller does not, or the
// reverse.
static void run_in_other_mode(void *user, int count, void (*work)(void *, int), void *job) {
  sp_float_mode other = sp_get_float_mode() ^ SP_FLUSH_BITS, own = sp_set_float_mode(other);
  while (count--) work(job, count);
  cr_expect_eq(sp_set_float_mode(own), other);
}

Test(guest, flushes_denormals_on_every_thread_or_on_none) {
  enum { COUNT = 1 << 20 };
  static float x[COUNT], y[COUNT];
  for (int i = 0; i < COUNT; i++) x[i] = 2e-38F;
  sp_function *f = parse("%x: f32[n]", "%y = mul(%x, 0.25); return %y");
  for (int hosted = 0; hosted < 2; hosted++) {
    sp_program *program = sp_compile(
        f, &(sp_compile_options){SP_BACKEND_NATIVE, 3, hosted ? run_in_other_mode : NULL});
    for (int round = 1; round <= 6; round++) {
      sp_set_float_mode(SP_PLAIN_MODE | (round % 2 ? SP_FLUSH_BITS : 0));
      cr_assert_eq(run_one(program, (sp_tensor){SP_F32, 1, {COUNT}, x},
                           (sp_tensor){SP_F32, 1, {COUNT}, y}, NULL),
                   SP_OK);
      sp_set_float_mode(SP_PLAIN_MODE);
      int zeros = 0;
      for (int i = 0; i < COUNT; i++) zeros += y[i] == 0;
      cr_expect_eq(zeros, round % 2 && SP_FLUSH_BITS != 0 ? COUNT : 0);
    }
    sp_program_free(program);
  }
}

typedef struct {
  size_t held;
  int allocations;
} ledger;

static void *allocate_counted(void *user, size_t bytes) {
  void *memory = malloc(bytes);
  ((ledger *)user)->held += malloc_usable_size(memory);
  ((ledger *)user)->allocations++;
  return memory;
}

static void release_counted(void *user, void *memory) {
  ((ledger *)user)->held -= malloc_usable_size(memory);
  free(memory);
}

Test(guest, gives_back_a_large_workspace_unless_it_is_needed_now_and_then) {
  enum { LARGE = 1 << 20 };
  static float x[LARGE], y[LARGE];
  ledger memory = {0};
  sp_context *own = sp_context_new(&(sp_allocator){allocate_counted, release_counted, &memory});
  const char *text = program_text(
      "%x: f32[n]", "%a = cumsum(%x, axis=0); %b = tanh(%a); %y = cummax(%b, axis=0); return %y");
  sp_function *f = sp_function_parse(own, text, strlen(text));
  sp_program *program = sp_compile(f, &(sp_compile_options){SP_BACKEND_NATIVE, 1});
  ledger before = memory;
  for (int run = 0; run < 30; run++) {
    int64_t n = run < 20 && run % 5 == 0 ? LARGE : run % 2;
    cr_assert_eq(
        run_one(program, (sp_tensor){SP_F32, 1, {n}, x}, (sp_tensor){SP_F32, 1, {n}, y}, NULL),
        SP_OK);
    if (run == 19)
      cr_expect(memory.allocations == before.allocations + 1 &&
                memory.held > before.held + sizeof x);
  }
  cr_expect_lt(memory.held, before.held + sizeof x / 4);
  sp_program_free(program);
  sp_function_free(f);
  sp_context_free(own);
}

static bool count_down(void *polls) { return --*(int *)polls < 0; }

Test(guest, stops_a_run_at_any_poll_and_stays_usable) {
  sp_function *f = parse(
      "%x: f32[n, n]", "%a = matmul(%x, %x); %b = matmul(%a, %x); %y = matmul(%b, %x); return %y");
  for (sp_backend backend = SP_BACKEND_NATIVE; backend <= SP_BACKEND_REFERENCE; backend++) {
    sp_program *program = compile(f, backend);
    sp_tensor x = tensor_of("[[2]]", SP_F32), y = {0};
    int allowed = 0;
    for (sp_status status = SP_ERROR_CANCELLED; status == SP_ERROR_CANCELLED; allowed++) {
      cr_assert_null(y.data);
      status =
          sp_program_run(program, 1, &x, 1, &y,
                         &(sp_run_options){.user = &(int){allowed}, .cancelled = count_down}, NULL);
    }
    cr_expect(allowed > 3 && y.data && *(float *)y.data == 16);
    sp_tensor_free(context(), &y);
  }
}

Test(guest, stops_a_pass_at_any_poll_and_stays_usable) {
  sp_function *f = parse("%x: f32[n]", "%y = softmax(%x); return %y"), *decomposed = NULL;
  int allowed = 0, polls;
  sp_context_set_cancel(context(), count_down, &polls);
  for (; !decomposed; allowed++) {
    polls = allowed;
    decomposed = sp_decompose(f, NULL);
    cr_assert_eq(sp_context_take_error(context(), NULL), decomposed ? SP_OK : SP_ERROR_CANCELLED);
  }
  sp_context_set_cancel(context(), NULL, NULL);
  cr_expect_gt(allowed, 5);
  expect_run(keep(decomposed), SP_BACKEND_REFERENCE, "[1, 1]", "[0.5, 0.5]", "after the stops");
}

static bool exists(void *path) { return access(path, F_OK) == 0; }

// The compiler's child holds a lock for as long as it lives.
Test(guest, stops_a_compile_with_the_compilers_children, .timeout = 60) {
  const char *started = scratch_path("started"), *lock = scratch_path("lock"),
             *cache = scratch_path("cache");
  setenv("SYMPRIM_CACHE_DIR", cache, 1);
  use_compiler("cc", text_of("flock '%s' sh -c \"touch '%s'; sleep 100\"; true", lock, started));
  sp_function *f = parse("%x: f32[n]", "%y = exp(%x); return %y");
  sp_context_set_cancel(context(), exists, (void *)started);
  cr_expect_null(sp_compile(f, &(sp_compile_options){SP_BACKEND_NATIVE}));
  cr_expect_eq(sp_context_take_error(context(), NULL), SP_ERROR_CANCELLED);
  cr_expect_eq(system(text_of("flock '%s' true", lock)), 0);
  cr_expect_eq(rmdir(cache), 0, "something was left behind");
}
