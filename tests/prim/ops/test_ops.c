// Every op, against the known answers in the .cases files and through the sweep. A case is a line:
//   parameters | statements | inputs | results
// Statements and tensors are separated by `;`. The last statement is a call, whose results are the
// case's, or a return. Results may be `error: WORDS`. More `| inputs | results` pairs may follow.
// A line that starts with `func` is a function for the cases below it to use as a body.
// CASES=name runs only that family's file and ops.
#include <glob.h>
#include <string.h>

#include "prim/formats/text/text.h"
#include "tests/support/support.h"

typedef struct {
  char name[48];
} family;

static struct criterion_test_params list_families(void) {
  static family families[128];
  size_t count = 0;
  glob_t found;
  glob(SOURCE_DIR "/prim/ops/*.c", 0, NULL, &found);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    const char *name = strrchr(found.gl_pathv[i], '/') + 1, *only = getenv("CASES");
    memset(&families[count], 0, sizeof(family));
    memcpy(families[count].name, name, strcspn(name, "."));
    count += !only || strcmp(only, families[count].name) == 0;
  }
  globfree(&found);
  return cr_make_param_array(family, families, count);
}

static const char *cases_of(const family *f) {
  return read_whole_file(text_of(SOURCE_DIR "/tests/prim/ops/%s.cases", f->name));
}

static const char *body_with_return(const char *body, const char *runs) {
  const char *last = strrchr(body, ';') ? strrchr(body, ';') + 1 : body, *targets = "%r0";
  if (strstr(last, "return")) return body;
  char *results = (char *)text_of("%s", strchr(runs, '|') + 1);
  results[strcspn(results, "|")] = '\0';
  for (int i = 1; i <= count_of(results, ";"); i++) targets = text_of("%s, %%r%d", targets, i);
  return text_of("%.*s %s = %s; return %s", (int)(last - body), body, targets, last, targets);
}

static void expect_runs(const sp_function *function, sp_backend backend, const char *runs,
                        const char *label) {
  for (char *rest = (char *)text_of("%s", runs); rest;) {
    const char *inputs = strsep(&rest, "|");
    cr_assert_not_null(rest, "%s: inputs without results", label);
    expect_run(function, backend, inputs, strsep(&rest, "|"), label);
  }
}

static void expect_dump_reads_back(const sp_function *function, const char *runs,
                                   const char *label) {
  const char *text = dump(function);
  sp_function *again = try_parse(text);
  cr_assert_not_null(again, "%s: %s in\n%s", label, take_error(), text);
  cr_expect_str_eq(dump(keep(again)), text, "%s: printing is no fixed point:\n%s%s", label, text,
                   dump(again));
  expect_runs(again, SP_BACKEND_REFERENCE, runs, label);
}

static void run_case(const char *functions, char *line, const char *label) {
  const char *parameters = strsep(&line, "|"), *body = strsep(&line, "|");
  cr_assert(line && strchr(line, '|'), "%s: a case has four parts", label);
  sp_function *function =
      try_parse(text_of("%s%s", functions, program_text(parameters, body_with_return(body, line))));
  const char *words = strstr(line, "error:");
  if (!function && words && count_of(line, "|") == 1) {
    expect_words(take_error(), words + strlen("error:"), label);
    return;
  }
  cr_assert_not_null(function, "%s: %s", label, take_error());
  expect_runs(keep(function), SP_BACKEND_AUTO, line, label);
  expect_runs(function, SP_BACKEND_INTERPRETER, line, text_of("%s, interpreted", label));
  expect_dump_reads_back(function, line, text_of("%s, as written", label));
  expect_dump_reads_back(keep(sp_decompose(function, NULL)), line,
                         text_of("%s, decomposed", label));
  expect_dump_reads_back(keep(sp_decompose(function, &(sp_decompose_options){.symbolic = true})),
                         line, text_of("%s, symbolic", label));
}

ParameterizedTestParameters(ops, give_known_answers) { return list_families(); }

ParameterizedTest(family *f, ops, give_known_answers) {
  char *rest = (char *)cases_of(f);
  const char *functions = "";
  int number = 1;
  for (char *line; (line = strsep(&rest, "\n")); number++) {
    if (strncmp(line, "func ", 5) == 0) {
      functions = text_of("%s%s\n", functions, line);
    } else if (*line && *line != '#') {
      run_case(functions, line, text_of("%s.cases:%d", f->name, number));
    }
  }
}

static bool calls(const char *cases, const char *op) {
  return strstr(cases, text_of(" %s(", op)) != NULL;
}

ParameterizedTestParameters(ops, have_a_case_and_pass_the_sweep) { return list_families(); }

ParameterizedTest(family *f, ops, have_a_case_and_pass_the_sweep) {
  sp_guard guard;
  if (SP_FAILED(context(), &guard)) cr_assert_fail("%s: %s", f->name, context()->raised.message);
  const sp_op_family *table = sp_find_family(f->name);
  for (const sp_op_spec *op = table->ops; op < table->ops + table->count; op++) {
    cr_expect(calls(cases_of(f), op->name), "%s has no case in %s.cases", op->name, f->name);
    cr_assert(op->example && calls(op->example, op->name), "%s has no example", op->name);
    expect_sweep_passes(keep(sp_parse_example(context(), op->example)), 1, op->name);
  }
  sp_leave(context());
}
