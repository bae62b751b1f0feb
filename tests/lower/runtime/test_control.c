// Branches and loops as the native back end and the interpreter run them.
#include <string.h>

#include "base/arena.h"
#include "tests/support/agreement.h"

static const char *const functions =
    "func same(%x: f32[n]) { return %x }\n"
    "func square(%x: f32[n]) { %y = mul(%x, %x); return %y }\n"
    "func positive(%x: f32[n]) { %m = less(0, %x); %y = masked_select(%x, %m); return %y }\n"
    "func cell(%h: f32[b, d], %x: f32[b, d], %w: f32[d, d]) { %p = matmul(%h, %w);"
    " %q = mul(%p, 0.03125); %s = add(%q, %x); %n = tanh(%s); return %n, %n }\n"
    "func trade(%a: f32[n], %b: f32[n], %x: f32[n]) { %s = add(%a, %x); return %b, %s, %b }\n"
    "func keep(%a: f32[n], %b: f32[n], %x: f32[n]) { %s = add(%a, %b); return %a, %s, %b }\n"
    "func grow(%a: f32[n], %x: f32[d]) { %y = concat([%a, %x], axis=0); %s = sum(%y);"
    " return %y, %s }\n"
    "func gather_positive(%a: f32[n], %x: f32[d]) { %p = call(%x, body=@positive);"
    " %y = concat([%p, %a], axis=0); return %y }\n"
    "func choose(%a: f32[n], %x: f32[n]) { %s = max(%x); %p = less(%s, 1.5);"
    " %y = cond(%p, %x, then=@positive, otherwise=@square); %t = sum(%y); %z = add(%a, %t);"
    " return %z }\n"
    "func rows(%a: f32[n], %x: f32[t, d]) { %y, %s = scan(%a, %x, body=@grow, carries=1,"
    " scanned=1); return %y, %s }\n"
    "func put(%i: i64[1], %a: f32[n], %x: f32[1]) { %old = sum(%a);"
    " %b = put_along_axis(%a, %i, %x, axis=0); %j = add(%i, 1); return %j, %b, %old }\n"
    "func attend(%q: f32[1, 2, n, 32], %k: f32[1, 2, m, 32]) { %y = attention(%q, %k, %k);"
    " return %y }\n"
    "func halve(%go: bool[], %x: f32[n]) { %h = mul(%x, 0.5); %a = abs(%h); %s = max(%a);"
    " %more = less(0.001, %s); return %more, %h, %x }\n"
    "func halve_quietly(%go: bool[], %x: f32[n]) { %more, %h, _ = call(%go, %x, body=@halve);"
    " return %more, %h }\n"
    "func idle(%go: bool[]) { return %go }\n"
    "func count(%go: bool[], %x: f32[]) { %y = add(%x, 1); return %go, %y }\n"
    "func record(%go: bool[], %x: f32[]) { %y = add(%x, 1); return %go, %y, %x }\n";

static const char *with_functions(const char *parameters, const char *body) {
  return text_of("%s%s", functions, program_text(parameters, body));
}

Test(control, agrees_with_the_reference) {
  static const struct {
    const char *parameters, *body, *sizes[4];
  } cases[] = {
      {"%h: f32[b, d], %x: f32[t, b, d], %w: f32[d, d]",
       "%a, %y = scan(%h, %x, %w, body=@cell, carries=1, scanned=1, reverse=true); return %a, %y",
       {"b=1 d=300 t=4", "b=20 d=130 t=3", "b=2 d=3 t=0", "b=0 d=3 t=2"}},
      {"%a: f32[n], %b: f32[n], %x: f32[t, n]",
       "%c, %d, %y = scan(%a, %b, %x, body=@trade, carries=2, scanned=1);"
       "%e, %f, %z = scan(%c, %c, %y, body=@keep, carries=2, scanned=1); return %d, %e, %f, %z",
       {"n=5 t=1", "n=5 t=2", "n=70000 t=3", "n=5 t=0"}},
      {"%a: f32[n], %x: f32[u, t, d]",
       "%y, %s = scan(%a, %x, body=@rows, carries=1, scanned=1); return %y, %s",
       {"n=2 u=5 t=7 d=33", "n=0 u=2 t=0 d=1", "n=2 u=0 t=2 d=1"}},
      {"%a: f32[n], %x: f32[t, n]",
       "%y = scan(%a, %x, body=@gather_positive, carries=1, scanned=1);"
       "%z = scan(%a, %x, body=@choose, carries=1, scanned=1); %e = exp(%y); return %e, %z",
       {"n=3 t=40", "n=900 t=5", "n=3 t=0"}},
      {"%a: f32[n], %x: f32[n, 1]",
       "%i = constant(value=[0], dtype=i64);"
       "_, %b, %s = scan(%i, %a, %x, body=@put, carries=2, scanned=1); return %a, %b, %s",
       {"n=1", "n=50", "n=0"}},
      {"%q: f32[1, 2, n, 32], %k: f32[1, 2, m, 32]",
       "%y = scan(%q, %k, body=@attend, carries=1, length=2); return %y",
       {"n=70 m=200", "n=1 m=3"}},
      {"%x: f32[n]",
       "_, %y, %all = while(true, %x, body=@halve, carries=2);"
       "_, %z = while(true, %y, body=@halve_quietly, carries=2); return %z, %all",
       {"n=1", "n=5000"}},
  };
  for (int i = 0; i < SP_COUNT(cases); i++) {
    const contenders c =
        compile_contenders(keep(try_parse(with_functions(cases[i].parameters, cases[i].body))));
    for (int j = 0; j < SP_COUNT(cases[i].sizes) && cases[i].sizes[j]; j++)
      expect_agreement(&c, cases[i].sizes[j], cases[i].body);
  }
}

Test(control, gives_a_trip_of_an_lstm_two_launches_and_no_sizes) {
  const char *weights =
      text_of("%s; %s; %s", random_weight("w", SP_F32, "1, 512, 16"),
              random_weight("r", SP_F32, "1, 512, 128"), random_weight("bias", SP_F32, "1, 1024"));
  sp_function *f =
      parse("%x: f32[t, b, 16]",
            text_of("%s; %%y, _, _ = lstm(%%x, %%w, %%r, %%bias); return %%y", weights));
  const char *trip = strstr(lowered(f, "plan"), "in each trip:\n");
  cr_assert_not_null(trip);
  cr_expect_eq(count_of(trip, "\n    "), 2, "%s", trip);
  cr_expect_eq(count_of(trip, "\n    launch"), 2, "%s", trip);
  const contenders c = compile_contenders(f);
  expect_agreement(&c, "t=2 b=1", "lstm");
  expect_agreement(&c, "t=2 b=16", "lstm");
}

static void *allocate_counted(void *count, size_t bytes) {
  ++*(int *)count;
  return malloc(bytes);
}

static void release(void *count, void *memory) { free(memory); }

// Those of a first run, which has to allocate its workspace and results.
static int allocations_for(const char *body, int64_t trips) {
  static float zeros[4096];
  int count = 0;
  sp_context *own = sp_context_new(&(sp_allocator){allocate_counted, release, &count});
  const char *text = with_functions("%a: f32[1], %x: f32[t, 1]", body);
  sp_function *f = sp_function_parse(own, text, strlen(text));
  sp_program *program = sp_compile(f, &(sp_compile_options){SP_BACKEND_INTERPRETER, 1});
  sp_tensor inputs[] = {{SP_F32, 1, {1}, zeros}, {SP_F32, 2, {trips, 1}, zeros}}, result = {0};
  count = 0;
  cr_assert_eq(sp_program_run(program, 2, inputs, 1, &result, NULL, NULL), SP_OK, "%s", body);
  const int in_the_run = count;
  sp_tensor_free(own, &result);
  sp_program_free(program);
  sp_function_free(f);
  sp_context_free(own);
  return in_the_run;
}

Test(control, allocates_only_when_a_carry_outgrows_its_buffer) {
  const char *steady = "_, _, %y = scan(%a, %a, %x, body=@trade, carries=2, scanned=1); return %y",
             *growing = "%y, _ = scan(%a, %x, body=@grow, carries=1, scanned=1); return %y";
  cr_expect_eq(allocations_for(steady, 4096), allocations_for(steady, 2));
  cr_expect_leq(allocations_for(growing, 4096), allocations_for(growing, 2048) + 3);
}

static bool count_down(void *polls) { return --*(int *)polls < 0; }

Test(control, stops_an_endless_loop_and_stays_usable, .timeout = 120) {
  static const char *const bodies[] = {
      "%y = while(%go, body=@idle, carries=1); return %y",
      "_, %y = while(%go, 0.0, body=@count, carries=2); return %y",
      "_, _, %y = while(%go, 0.0, body=@record, carries=2); return %y"};
  for (int i = 0; i < SP_COUNT(bodies); i++) {
    sp_function *f = keep(try_parse(with_functions("%go: bool[]", bodies[i])));
    for (sp_backend backend = SP_BACKEND_NATIVE; backend <= SP_BACKEND_INTERPRETER; backend++) {
      sp_program *program = compile(f, backend);
      sp_tensor go = tensor_of("true", SP_BOOL), stop = tensor_of("false", SP_BOOL), y = {0};
      const sp_run_options options = {.user = &(int){100}, .cancelled = count_down};
      cr_expect_eq(sp_program_run(program, 1, &go, 1, &y, &options, NULL), SP_ERROR_CANCELLED);
      cr_expect_eq(sp_program_run(program, 1, &stop, 1, &y, NULL, NULL), SP_OK);
      sp_tensor_free(context(), &y);
    }
  }
}
