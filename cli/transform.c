// The commands that turn one program into another: decompose, grad, jvp and lower.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli.h"

static void emit(const invocation *call, sp_function *function, const char *path) {
  if (path && strcmp(path, "-") != 0) {
    sp_function_save(function, path);
  } else {
    print_text(call, sp_function_text(function));
  }
  sp_function_free(function);
}

static sp_function *replace(sp_function *old, sp_function *new) {
  sp_function_free(old);
  return new;
}

static sp_function *decompose(const invocation *call, sp_function *function, bool symbolic) {
  words ops = {0};
  for (option which = OPTION_KEEP; which <= OPTION_ONLY; which++) {
    for (int i = 0; i < call->options[which].count; i++)
      add_word(&ops, call->options[which].items[i]);
  }
  sp_decompose_options options = {
      ops.count, ops.items, .only = call->options[OPTION_ONLY].count > 0, .symbolic = symbolic};
  function = replace(function, sp_decompose(function, &options));
  free(ops.items);
  return function;
}

int decompose_command(invocation *call) {
  emit(call, decompose(call, load_program(call, true), last_option(call, OPTION_SYMBOLIC)),
       last_option(call, OPTION_OUTPUT));
  return finish(call);
}

static void add_weight_names(words *names, const sp_function *function) {
  for (int i = 0; i < sp_function_node_count(function); i++) {
    const sp_node *node = sp_function_node(function, i);
    if (strcmp(sp_node_op(node), "weight") == 0 && sp_node_arg(node, 0)->as.integer)
      add_word(names, sp_value_name(sp_node_result(node, 0)));
  }
}

static sp_function *differentiate(invocation *call, const sp_function *function) {
  words *wrt = &call->options[OPTION_WRT];
  if (function && last_option(call, OPTION_WRT_WEIGHTS)) {
    int named = wrt->count;
    add_weight_names(wrt, function);
    if (wrt->count == named) {
      sp_context_report(call->context, "--wrt-weights: the program has no trainable weights");
      return NULL;
    }
  }
  if (!last_option(call, OPTION_FEED_WEIGHTS)) return sp_grad(function, wrt->count, wrt->items);
  sp_function *fed = sp_lift_weights(function);
  return replace(fed, sp_grad(fed, wrt->count, wrt->items));
}

// Both halves go to a stream, one after the other.
static bool is_stream(const char *path) {
  struct stat status;
  if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0 ||
      strcmp(path, "/dev/stderr") == 0)
    return true;
  if (strstr(path, "/dev/fd/") == path || strstr(path, "/proc/self/fd/") == path) return true;
  return stat(path, &status) == 0 && (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode));
}

static void emit_half(const invocation *call, sp_function *half, const char *name) {
  const char *path = last_option(call, OPTION_OUTPUT), *dot = path ? strrchr(path, '.') : NULL;
  if (path && (!dot || strchr(dot, '/'))) dot = path + strlen(path);
  char *own = path && !is_stream(path)
                  ? format_text("%.*s.%s%s", (int)(dot - path), path, name, dot)
                  : NULL;
  emit(call, half, own ? own : path);
  free(own);
}

int grad_command(invocation *call) {
  bool splits = last_option(call, OPTION_SPLIT);
  if (!splits && last_option(call, OPTION_KEEP))
    return usage_error(call, "--keep goes with --split; grad alone keeps every op");
  sp_function *function = load_program(call, true), *forward = NULL, *backward = NULL;
  function = replace(function, differentiate(call, function));
  if (!splits) {
    emit(call, function, last_option(call, OPTION_OUTPUT));
    return finish(call);
  }
  function = decompose(call, function, true);
  sp_split_grad(function, &forward, &backward);
  sp_function_free(function);
  emit_half(call, forward, "forward");
  emit_half(call, backward, "backward");
  return finish(call);
}

int jvp_command(invocation *call) {
  sp_function *function = load_program(call, true);
  emit(call, replace(function, sp_jvp(function)), last_option(call, OPTION_OUTPUT));
  return finish(call);
}

int lower_command(invocation *call) {
  const char *path = last_option(call, OPTION_OUTPUT), *prefix = last_option(call, OPTION_PREFIX);
  if (prefix && !path) return usage_error(call, "--prefix goes with -o");
  if (path && last_option(call, OPTION_AFTER))
    return usage_error(call, "--after does not go with -o");
  sp_function *function = load_program(call, true);
  if (path) {
    sp_lower_save(function, path, prefix);
  } else {
    print_text(call, sp_lower_text_after(function, last_option(call, OPTION_AFTER)));
  }
  sp_function_free(function);
  return finish(call);
}
