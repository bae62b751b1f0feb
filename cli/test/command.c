// Running the sweeps, and what is printed of them.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "test.h"

enum { DEFAULT_TIMEOUT = 60, OUTCOME_COUNT = SP_OUTCOME_SILENT + 1 };

typedef struct {
  invocation *call;
  int64_t seed;
  bool only_writes;  // With -o alone, no back end runs.
  bool is_brief;     // A line for each case, and for each trial that fails.
  back_end back_end;
  junit junit;
  bool must_stop;
  int case_count, cases_done, counts[OUTCOME_COUNT];

  // Of the case that is running.
  const test_case *current;
  int trials, case_counts[OUTCOME_COUNT];
  unsigned noted;
  test_folders folders;
} session;

void open_buffer(buffer *b) {
  b->stream = open_memstream(&b->text, &b->length);
  if (!b->stream) exit(input_error("out of memory"));
}

char *close_buffer(buffer *b) {
  if (fclose(b->stream) != 0) exit(input_error("out of memory"));
  return b->text;
}

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool is_failure(sp_outcome outcome) {
  return outcome != SP_OUTCOME_PASSED && outcome != SP_OUTCOME_REFUSED &&
         outcome != SP_OUTCOME_SKIPPED;
}

const char *outcome_word(sp_outcome outcome) {
  static const char *const names[] = {
      [SP_OUTCOME_PASSED] = "ok",       [SP_OUTCOME_REFUSED] = "refused",
      [SP_OUTCOME_FAILED] = "FAILED",   [SP_OUTCOME_SKIPPED] = "skipped",
      [SP_OUTCOME_CRASHED] = "CRASHED", [SP_OUTCOME_HUNG] = "HUNG",
      [SP_OUTCOME_SILENT] = "SILENT"};
  return names[outcome];
}

static int count_failures(const int *counts) {
  int failures = 0;
  for (sp_outcome i = 0; (int)i < OUTCOME_COUNT; i++) failures += is_failure(i) ? counts[i] : 0;
  return failures;
}

// ---- Printing

static void write_for_shell(FILE *out, const char *flag, const char *word) {
  fprintf(out, "%s%s '", flag ? " " : "", flag ? flag : "");
  for (; *word; word++) fputs(*word == '\'' ? "'\\''" : (char[]){*word, '\0'}, out);
  fputc('\'', out);
}

// For the one trial of that name or, if it is NULL, for the whole case.
static char *repeat_command(const session *s, const char *trial) {
  static const option kept[] = {OPTION_ASSUME, OPTION_DIM, OPTION_AGAINST, OPTION_TIMEOUT};
  const invocation *call = s->call;
  buffer b;
  open_buffer(&b);
  fprintf(b.stream, "symprim test --seed %lld", (long long)s->seed);
  for (size_t i = 0; i < sizeof kept / sizeof *kept; i++) {
    for (int j = 0; j < call->options[kept[i]].count; j++)
      write_for_shell(b.stream, option_name(kept[i]), call->options[kept[i]].items[j]);
  }
  if (trial) write_for_shell(b.stream, "--trial", trial);
  if (call->operands.count) {
    const char *file = call->operands.items[0];
    write_for_shell(b.stream, file[0] == '-' && file[1] ? "--" : NULL, file);
  } else {
    write_for_shell(b.stream, "--op", s->current->name);
  }
  return close_buffer(&b);
}

static void print_row(const session *s, const char *form, const char *sizes, const char *outcome,
                      const char *detail) {
  if (!s->call->operands.count) printf("%-24s ", s->current ? s->current->name : "case");
  printf("%-8s %-24s %-8s %s\n", form, sizes, outcome, detail);
}

static void print_counts(const session *s, const int *counts) {
  if (s->only_writes) {
    printf("%d written", counts[SP_OUTCOME_SKIPPED]);
  } else {
    printf("%d passed, %d failed", counts[SP_OUTCOME_PASSED], count_failures(counts));
    if (counts[SP_OUTCOME_SKIPPED]) printf(", %d skipped", counts[SP_OUTCOME_SKIPPED]);
  }
  if (counts[SP_OUTCOME_REFUSED]) printf(", %d refused", counts[SP_OUTCOME_REFUSED]);
  putchar('\n');
}

static void show_trial_progress(const session *s) {
  if (s->back_end.shows_output) return;
  bool is_shrinking = s->trials > 1 + s->case_counts[SP_OUTCOME_PASSED] +
                                      count_failures(s->case_counts) +
                                      s->case_counts[SP_OUTCOME_SKIPPED];
  show_progress("case %d of %d, %s trial %d, %d failed", s->cases_done + 1, s->case_count,
                is_shrinking ? "shrinking with" : "at", s->trials, count_failures(s->counts));
}

static void record(session *s, const sp_trial *trial, const char *repeat) {
  s->counts[trial->outcome] += !trial->is_shrunk;
  s->case_counts[trial->outcome] += !trial->is_shrunk;
  add_junit_trial(&s->junit, s->current->name, trial, repeat);
}

// ---- What the sweep calls

static bool must_stop(void *user) {
  const session *s = user;
  return s->must_stop || s->back_end.is_broken || is_interrupted();
}

static sp_outcome run_trial(void *user, const sp_trial *trial, sp_tensor *results,
                            const char **detail) {
  session *s = user;
  if (s->only_writes) return SP_OUTCOME_SKIPPED;
  s->trials++;
  show_trial_progress(s);
  sp_outcome outcome = run_back_end(&s->back_end, s->current, trial, &s->noted);
  for (int i = 0; i < s->back_end.result_count; i++) results[i] = s->back_end.results[i];
  *detail = s->back_end.detail;
  return outcome;
}

static void report_trial(void *user, const sp_trial *trial) {
  session *s = user;
  if (must_stop(s)) return;
  clear_progress();
  bool is_written = last_option(s->call, OPTION_OUTPUT) && trial->function;
  if (is_written && !save_trial(s->call, s->current, trial, &s->folders, &s->noted)) {
    s->must_stop = true;
    return;
  }
  char *repeat = is_failure(trial->outcome) ? repeat_command(s, trial->name) : NULL;
  record(s, trial, repeat);
  if (trial->is_shrunk) {
    printf("Smallest: %s%s%s, %s: %s\nTo repeat this: %s\n", trial->form, *trial->name ? " " : "",
           trial->name, outcome_word(trial->outcome), trial->detail, repeat);
  } else if (is_written && s->only_writes) {
    if (!s->is_brief) print_row(s, trial->form, trial->name, "written", s->folders.folder);
  } else if (!s->is_brief || repeat) {
    print_row(s, trial->form, trial->name, outcome_word(trial->outcome), trial->detail);
  }
  free(repeat);
  fflush(stdout);
  if (!s->back_end.command) s->trials++;
  if (!s->back_end.command) show_trial_progress(s);
}

// ---- Cases

// A sweep that ends early, or finds no trial, counts as one failure.
static void report_error(session *s, const sp_error *error) {
  char *repeat = repeat_command(s, last_option(s->call, OPTION_TRIAL));
  record(s, &(sp_trial){"sweep", "", SP_OUTCOME_CRASHED, error->message, ""}, repeat);
  printf("To repeat this: %s\n", repeat);
  fflush(stdout);
  free(repeat);
  if (s->call->operands.count) {
    show_error(s->call, error);
  } else {
    input_error("%s: %s", s->current->name, error->message);
  }
}

static void sweep_case(session *s, const test_case *c) {
  s->current = c;
  s->trials = s->back_end.command ? 0 : 1;
  s->noted = 0;
  s->back_end.function_number = 0;
  s->folders = (test_folders){0};
  memset(s->case_counts, 0, sizeof s->case_counts);
  show_trial_progress(s);
  sp_sweep_with(c->function,
                &(sp_sweep_options){.seed = (uint64_t)s->seed,
                                    .report = report_trial,
                                    .run = s->only_writes || s->back_end.command ? run_trial : NULL,
                                    .user = s,
                                    .shrinks = !last_option(s->call, OPTION_TRIAL),
                                    .only = last_option(s->call, OPTION_TRIAL),
                                    .inputs = c->inputs});
  clear_progress();
  sp_error error;
  sp_status status = sp_context_take_error(s->call->context, &error);
  bool is_told = status == SP_ERROR_CHECK && count_failures(s->case_counts);
  if (status != SP_OK && !is_told && !must_stop(s)) report_error(s, &error);
  if (s->is_brief) {
    printf("%-24s ", c->name);
    print_counts(s, s->case_counts);
  }
  end_junit_suite(&s->junit, c->name);
  free(s->folders.folder);
  s->current = NULL;
  s->cases_done++;
}

static int sweep_file(session *s) {
  test_case c = {.function = load_program(s->call, true)};
  if (!c.function) return finish(s->call);
  c.name = format_text("%s", s->call->text ? "stdin" : s->call->path);
  s->case_count = 1;
  print_row(s, "form", "sizes", "outcome", "detail");
  sweep_case(s, &c);
  free_case(s->call->context, &c);
  return EXIT_DONE;
}

// symprim's own sweep of an op covers its gradient. Another back end gets that as a case apart.
static int sweep_catalogue(session *s) {
  case_ids ids = find_cases(s->call, s->only_writes || s->back_end.command);
  int status = finish(s->call);
  if (status == EXIT_DONE && ids.count > 1 && last_option(s->call, OPTION_TRIAL))
    status = usage_error(s->call, "--trial needs one case, such as --op %s:0", ids.items[0].op);
  const words *names = &s->call->options[OPTION_OP];
  for (int i = 0; i < names->count; i++) s->is_brief |= strcmp(names->items[i], ALL_OPS) == 0;
  s->case_count = ids.count;
  if (status == EXIT_DONE && !s->is_brief) print_row(s, "form", "sizes", "outcome", "detail");
  for (int i = 0; status == EXIT_DONE && i < ids.count && !must_stop(s); i++) {
    test_case c = load_case(s->call->context, ids.items[i]);
    sweep_case(s, &c);
    free_case(s->call->context, &c);
  }
  free_case_ids(ids);
  return status;
}

static int read_options(session *s) {
  const invocation *call = s->call;
  const char *seed = last_option(call, OPTION_SEED), *timeout = last_option(call, OPTION_TIMEOUT),
             *folder = last_option(call, OPTION_OUTPUT),
             *command = last_option(call, OPTION_AGAINST);
  s->back_end =
      (back_end){call, command, DEFAULT_TIMEOUT, command && last_option(call, OPTION_TRIAL)};
  s->only_writes = folder && !command;
  if ((call->operands.count > 0) == (call->options[OPTION_OP].count > 0))
    return usage_error(call, "test needs either a FILE or --op");
  if (!call->operands.count && (last_option(call, OPTION_DIM) || last_option(call, OPTION_ASSUME)))
    return usage_error(call, "--dim and --assume go with a FILE");
  if (seed && !parse_number(seed, &s->seed))
    return usage_error(call, "--seed must be an integer from 0 up");
  if (timeout && !command) return usage_error(call, "--timeout goes with --against");
  if (timeout && (!parse_number(timeout, &s->back_end.timeout) || !s->back_end.timeout))
    return usage_error(call, "--timeout must be a whole number of seconds, from 1 up");
  if (folder && !*folder) return usage_error(call, "-o needs a folder's name");
  if (command && !command[strspn(command, " \t\n")])
    return usage_error(call, "--against needs a command");
  return EXIT_DONE;
}

static int conclude(const session *s) {
  if (s->must_stop || s->back_end.is_broken) return EXIT_BAD_INPUT;
  print_counts(s, s->counts);
  fflush(stdout);
  if (count_failures(s->counts)) return EXIT_BAD_INPUT;
  bool tested_nothing = !s->only_writes && !s->counts[SP_OUTCOME_PASSED] && !is_interrupted();
  return tested_nothing ? input_error("the back end skipped every trial") : EXIT_DONE;
}

int test_command(invocation *call) {
  session s = {call};
  int status = read_options(&s);
  if (status != EXIT_DONE) return status;
  const char *report = last_option(call, OPTION_JUNIT);
  if (report && !open_junit(&s.junit, report)) return EXIT_BAD_INPUT;
  if (s.back_end.command && !open_back_end(&s.back_end)) status = EXIT_BAD_INPUT;
  sp_context_set_cancel(call->context, s.only_writes || s.back_end.command ? must_stop : NULL, &s);
  if (status == EXIT_DONE) status = call->operands.count ? sweep_file(&s) : sweep_catalogue(&s);
  sp_context_set_cancel(call->context, NULL, NULL);
  if (status == EXIT_DONE) status = conclude(&s);
  close_back_end(&s.back_end);
  if (!close_junit(&s.junit, report)) status = EXIT_BAD_INPUT;
  end_if_interrupted();
  return status;
}
