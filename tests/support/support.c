#include "tests/support/support.h"

#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "lower/sweep/sweep.h"
#include "tests/support/scratch.h"

static sp_context *the_context;
static SP_ARRAY(sp_function *) functions;
static SP_ARRAY(sp_program *) programs;

static void clean_up(void) {
  for (int i = 0; i < programs.count; i++) sp_program_free(programs.items[i]);
  for (int i = 0; i < functions.count; i++) sp_function_free(functions.items[i]);
  sp_context_free(the_context);
}

sp_context *context(void) {
  if (!the_context) {
    the_context = sp_context_new(NULL);
    atexit(clean_up);
  }
  return the_context;
}

const char *text_of(const char *format, ...) {
  char *text;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  cr_assert_geq(length, 0);
  const char *copy = sp_arena_string(context()->arena, text);
  free(text);
  return copy;
}

const char *scratch_path(const char *name) { return text_of("%s/%s", scratch_folder(), name); }

const char *write_scratch_file(const char *name, const void *bytes, size_t size) {
  const char *path = scratch_path(name);
  FILE *file = fopen(path, "wb");
  cr_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
  return path;
}

const char *read_whole_file(const char *path) {
  sp_guard guard;
  if (SP_FAILED(context(), &guard)) cr_assert_fail("%s", context()->raised.message);
  SP_RETURN(context(), sp_read_file(context()->arena, path, 1 << 30).data);
}

const char *take_error(void) {
  sp_error error;
  return sp_context_take_error(context(), &error)
             ? text_of("%d:%d: %s", error.line, error.column, error.message)
             : "";
}

const char *dump(const sp_function *function) {
  char *text = sp_function_text(function);
  cr_assert_not_null(text, "%s", take_error());
  const char *copy = text_of("%s", text);
  sp_text_free(context(), text);
  return copy;
}

sp_function *keep(sp_function *function) {
  cr_assert_not_null(function, "%s", take_error());
  SP_PUSH(context()->arena, &functions, function);
  return function;
}

const char *program_text(const char *parameters, const char *body) {
  char *text = (char *)text_of("func main(%s) {\n %s\n}\n", parameters, body);
  for (char *at = text; (at = strchr(at, ';'));) *at = '\n';
  return text;
}

sp_function *try_parse(const char *text) {
  return sp_function_parse(context(), text, strlen(text));
}
sp_function *parse(const char *parameters, const char *body) {
  return keep(try_parse(program_text(parameters, body)));
}

sp_program *keep_program(sp_program *program) {
  cr_assert_not_null(program, "%s", take_error());
  SP_PUSH(context()->arena, &programs, program);
  return program;
}

sp_program *compile(const sp_function *function, sp_backend backend) {
  return keep_program(sp_compile(function, &(sp_compile_options){backend}));
}

static sp_tensor adopt(sp_tensor owned) {
  sp_tensor tensor = owned;
  tensor.data = sp_arena_copy(context()->arena, owned.data,
                              sp_bytes_of(owned.dtype, sp_element_count(&owned)), 1);
  sp_tensor_free(context(), &owned);
  return tensor;
}

sp_tensor tensor_of(const char *text, sp_dtype dtype) {
  sp_tensor tensor = {dtype};
  const char *zeros = strstr(text, "zeros(");
  if (!zeros) {
    cr_assert_eq(sp_tensor_parse(context(), text, dtype, &tensor), SP_OK, "%s: %s", text,
                 take_error());
    return adopt(tensor);
  }
  for (char *at = strchr(zeros, '('); *at != ')';)
    tensor.shape[tensor.rank++] = strtoll(at + 1, &at, 10);
  tensor.data = SP_NEW(context()->arena, sp_number, sp_element_count(&tensor));
  return tensor;
}

void expect_words(const char *text, const char *words, const char *label) {
  char *rest = (char *)text_of("%s", words);
  for (const char *word; (word = strsep(&rest, " "));)
    cr_expect_not_null(strstr(text, word), "%s: no '%s' in: %s", label, word, text);
}

// Each element is held to its own size, so that small results are not hidden beside large ones.
static void expect_tensor(const sp_tensor *found, const char *text, const char *label) {
  static const double tolerance[SP_DTYPE_COUNT] = {
      [SP_F16] = 1e-3, [SP_BF16] = 8e-3, [SP_F32] = 1e-5, [SP_F64] = 1e-12};
  sp_tensor wanted = tensor_of(text, found->dtype);
  bool same = found->rank == wanted.rank &&
              memcmp(found->shape, wanted.shape, (size_t)wanted.rank * sizeof(int64_t)) == 0;
  for (int64_t i = 0; same && i < sp_element_count(found); i++) {
    sp_number x = sp_load(found, i), y = sp_load(&wanted, i);
    double allowed = tolerance[found->dtype] * (y.real == 0 ? 0.1 : fabs(y.real));
    same = sp_is_float(found->dtype)
               ? x.real == y.real || (isfinite(y.real) && fabs(x.real - y.real) <= allowed) ||
                     (isnan(x.real) && isnan(y.real))
               : x.integer == y.integer;
  }
  char *shown = sp_tensor_text(context(), found);
  cr_expect(same, "%s: found %s (rank %d), not %s", label, shown, found->rank, text);
  sp_text_free(context(), shown);
}

void expect_run(const sp_function *function, sp_backend backend, const char *inputs,
                const char *results, const char *label) {
  int input_count = sp_function_parameter_count(function),
      result_count = sp_function_result_count(function);
  sp_tensor *in = SP_NEW(context()->arena, sp_tensor, input_count),
            *out = SP_NEW(context()->arena, sp_tensor, result_count);
  char *rest = (char *)text_of("%s", inputs);
  for (int i = 0; i < input_count; i++) {
    cr_assert_not_null(rest, "%s: too few inputs", label);
    in[i] = tensor_of(strsep(&rest, ";"), sp_value_dtype(sp_function_parameter(function, i)));
  }
  sp_error error = {0};
  sp_status status =
      sp_program_run(compile(function, backend), input_count, in, result_count, out, NULL, &error);
  for (int i = 0; status == SP_OK && i < result_count; i++) out[i] = adopt(out[i]);
  const char *words = strstr(results, "error:");
  cr_expect_eq(status != SP_OK, words != NULL, "%s: %s", label,
               status ? error.message : "no error");
  if (words && status) expect_words(error.message, words + strlen("error:"), label);
  if (words || status) return;
  cr_assert_eq(count_of(results, ";") + 1, result_count, "%s: the count of results", label);
  rest = (char *)text_of("%s", results);
  for (int i = 0; i < result_count; i++)
    expect_tensor(&out[i], strsep(&rest, ";"), text_of("%s, result %d", label, i));
}

static int passed_trials;

static void expect_trial(void *label, const sp_trial *trial) {
  passed_trials += trial->outcome == SP_OUTCOME_PASSED;
  cr_expect_neq(trial->outcome, SP_OUTCOME_FAILED, "%s, %s, %s: %s", (const char *)label,
                trial->form, trial->sizes, trial->detail);
}

void expect_sweep_passes(const sp_function *function, uint64_t seed, const char *label) {
  cr_expect_eq(sp_sweep(function, seed, expect_trial, (void *)label), SP_OK, "%s, seed %llu: %s",
               label, (unsigned long long)seed, take_error());
}

int expect_no_trial_fails(const sp_function *function, uint64_t seed, bool only_dynamic,
                          const char *label) {
  passed_trials = 0;
  sp_sweep_forms(function, seed, expect_trial, (void *)label, only_dynamic);
  const char *error = take_error();
  cr_expect(!*error || strstr(error, "no sizes and inputs were found"), "%s: %s", label, error);
  return passed_trials;
}

int count_of(const char *text, const char *part) {
  int count = 0;
  for (; (text = strstr(text, part)); text += strlen(part)) count++;
  return count;
}

// Memory is counted from what is mapped already, which for a sanitizer is terabytes.
void cap_resources(void) {
  char mapped[64];
  FILE *file = fopen("/proc/self/statm", "r");
  cr_assert(file && fgets(mapped, sizeof mapped, file) && fclose(file) == 0);
  rlim_t bytes = strtoull(mapped, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE) + ((rlim_t)2 << 30);
  cr_assert_eq(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}), 0);
  alarm(120);
}

const char *repeated(const char *pattern, int count) {
  sp_text text = {context()->arena};
  for (int i = 0; i < count; i++) {
    for (const char *at = pattern; *at; at++) {
      if (*at == '#' || *at == '@') {
        sp_writef(&text, "%d", i + (*at == '@'));
      } else {
        sp_write_bytes(&text, at, 1);
      }
    }
  }
  return sp_text_string(&text);
}

void limit_file_size(size_t bytes) {
  struct rlimit limit;
  signal(SIGXFSZ, SIG_IGN);
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = bytes ? bytes : limit.rlim_max;
  setrlimit(RLIMIT_FSIZE, &limit);
}

void use_compiler(const char *name, const char *commands) {
  const char *script = text_of("#!/bin/sh\n%s\n", commands),
             *path = write_scratch_file(name, script, strlen(script));
  chmod(path, 0700);
  setenv("SYMPRIM_CC", path, 1);
}
