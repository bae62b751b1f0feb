// The commands that answer questions: test, ops and dim.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

static void print_trial(void *user, const sp_trial *trial) {
  static const char *const outcomes[] = {"ok", "refused", "FAILED"};
  printf("%-8s %-24s %-8s %s\n", trial->form, trial->sizes, outcomes[trial->outcome],
         trial->detail);
}

static void print_for_shell(const char *word) {
  fputs(" '", stdout);
  for (; *word; word++) fputs(*word == '\'' ? "'\\''" : (char[]){*word, '\0'}, stdout);
  putchar('\'');
}

static void print_repeat_command(const invocation *call, int64_t seed) {
  printf("To repeat this: symprim test --seed %lld", (long long)seed);
  for (option which = OPTION_ASSUME; which <= OPTION_DIM; which++) {
    for (int i = 0; i < call->options[which].count; i++) {
      fputs(which == OPTION_DIM ? " --dim" : " --assume", stdout);
      print_for_shell(call->options[which].items[i]);
    }
  }
  print_for_shell(call->operands.items[0]);
  putchar('\n');
}

int test_command(invocation *call) {
  int64_t seed = 0;
  if (last_option(call, OPTION_SEED) && !parse_number(last_option(call, OPTION_SEED), &seed))
    return usage_error(call, "--seed must be an integer from 0 up");
  sp_function *function = load_program(call, true);
  if (function) printf("%-8s %-24s %-8s %s\n", "form", "sizes", "outcome", "detail");
  if (function && sp_sweep(function, (uint64_t)seed, print_trial, NULL) != SP_OK)
    print_repeat_command(call, seed);
  sp_function_free(function);
  fflush(stdout);
  return finish(call);
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void list_ops(const invocation *call) {
  int count = sp_op_count(call->context);
  const char **names = allocate((size_t)count, sizeof *names);
  for (int i = 0; i < count; i++) names[i] = sp_op_name(call->context, i);
  qsort(names, (size_t)count, sizeof *names, compare_names);
  for (int i = 0; i < count; i++) {
    char *text = sp_op_describe(call->context, names[i]);
    const char *meaning = text ? strchr(text, '\n') + 1 : "";
    printf("%-18s %s  %.*s\n", names[i],
           sp_op_is_primitive(call->context, names[i]) ? "primitive" : "composite",
           (int)strcspn(meaning, "\n"), meaning);
    sp_text_free(call->context, text);
  }
  free(names);
}

int ops_command(invocation *call) {
  if (call->operands.count) {
    print_text(call, sp_op_describe(call->context, call->operands.items[0]));
  } else {
    list_ops(call);
  }
  return finish(call);
}

static void print_bound(int64_t bound, const char *ending) {
  if (bound == INT64_MIN || bound == INT64_MAX) {
    printf("%sinf%s", bound < 0 ? "-" : "", ending);
  } else {
    printf("%lld%s", (long long)bound, ending);
  }
}

static void answer(const invocation *call, sp_dim dim) {
  static const char *const truths[] = {
      [SP_UNKNOWN] = "unknown", [SP_PROVED] = "true", [SP_REFUTED] = "false"};
  int64_t least, greatest;
  if (last_option(call, OPTION_BOUNDS)) {
    if (sp_dim_bounds(dim, &least, &greatest) != SP_OK) return;
    print_bound(least, " ");
    print_bound(greatest, "\n");
  } else if (sp_dim_kind_of(dim) >= SP_DIM_EQUAL) {
    puts(truths[sp_dim_prove(dim)]);
  } else if ((dim = sp_dim_simplify(dim))) {
    print_text(call, sp_dim_text(dim));
    putchar('\n');
  }
}

static bool add_facts(const invocation *call, sp_shapes *shapes) {
  for (option which = OPTION_ASSUME; which <= OPTION_DIM; which++) {
    for (int i = 0; i < call->options[which].count; i++) {
      const char *text = call->options[which].items[i],
                 *equals = which == OPTION_DIM ? strchr(text, '=') : NULL;
      char *fact = equals ? format_text("%.*s=%s", (int)(equals - text), text, equals)
                          : format_text("%s", text);
      sp_status status = sp_shapes_assume(shapes, sp_dim_parse(shapes, fact));
      free(fact);
      if (status != SP_OK) return false;
    }
  }
  return true;
}

// The expression is read before the facts, so that its symbols keep the order they are written in.
int dim_command(invocation *call) {
  sp_shapes *shapes = sp_shapes_new(call->context);
  sp_dim dim = sp_dim_parse(shapes, call->operands.items[0]);
  if (dim && add_facts(call, shapes)) answer(call, dim);
  sp_shapes_free(shapes);
  return finish(call);
}
