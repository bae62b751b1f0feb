// The commands that answer questions: ops and dim.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

words sorted_op_names(const sp_context *context) {
  words names = {sp_op_count(context)};
  names.items = allocate((size_t)names.count, sizeof *names.items);
  for (int i = 0; i < names.count; i++) names.items[i] = sp_op_name(context, i);
  qsort(names.items, (size_t)names.count, sizeof *names.items, compare_names);
  return names;
}

static void list_ops(const invocation *call) {
  const words sorted = sorted_op_names(call->context);
  const char **names = sorted.items;
  for (int i = 0; i < sorted.count; i++) {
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
