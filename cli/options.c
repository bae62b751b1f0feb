#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli.h"

typedef enum { FLAG, VALUE, COMMA_LIST } option_kind;

static const struct {
  const char *name;
  option_kind kind;
} options[OPTION_COUNT] = {
    [OPTION_OUTPUT] = {"-o", VALUE},
    [OPTION_ASSUME] = {"--assume", VALUE},
    [OPTION_DIM] = {"--dim", COMMA_LIST},
    [OPTION_KEEP] = {"--keep", COMMA_LIST},
    [OPTION_ONLY] = {"--only", COMMA_LIST},
    [OPTION_SYMBOLIC] = {"--symbolic", FLAG},
    [OPTION_WRT] = {"--wrt", COMMA_LIST},
    [OPTION_WRT_WEIGHTS] = {"--wrt-weights", FLAG},
    [OPTION_FEED_WEIGHTS] = {"--feed-weights", FLAG},
    [OPTION_SPLIT] = {"--split", FLAG},
    [OPTION_BACKEND] = {"--backend", VALUE},
    [OPTION_THREADS] = {"--threads", VALUE},
    [OPTION_SEED] = {"--seed", VALUE},
    [OPTION_PREFIX] = {"--prefix", VALUE},
    [OPTION_BOUNDS] = {"--bounds", FLAG},
    [OPTION_AFTER] = {"--after", VALUE},
    [OPTION_PROFILE] = {"--profile", FLAG},
    [OPTION_TRACE] = {"--trace", VALUE},
    [OPTION_OP] = {"--op", COMMA_LIST},
    [OPTION_AGAINST] = {"--against", VALUE},
    [OPTION_TIMEOUT] = {"--timeout", VALUE},
    [OPTION_TRIAL] = {"--trial", VALUE},
    [OPTION_JUNIT] = {"--junit", VALUE},
};

static void print_error(const char *format, va_list arguments) {
  clear_progress();
  fputs("symprim: error: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
}

int usage_error(const invocation *call, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_error(format, arguments);
  va_end(arguments);
  fprintf(stderr, "Try 'symprim %s%s--help'.\n", call->command ? call->command : "",
          call->command ? " " : "");
  return EXIT_USAGE;
}

int input_error(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_error(format, arguments);
  va_end(arguments);
  return EXIT_BAD_INPUT;
}

void *allocate(size_t count, size_t size) {
  void *memory = calloc(count + 1, size);
  if (!memory) exit(input_error("out of memory"));
  return memory;
}

char *format_text(const char *format, ...) {
  char *text;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (length < 0) exit(input_error("out of memory"));
  return text;
}

int make_folders(const char *folder) {
  char *path = format_text("%s/", folder);
  int status = EXIT_DONE;
  for (char *slash = path; status == EXIT_DONE && (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    if (mkdir(path, 0777) != 0 && errno != EEXIST)
      status = input_error("cannot create '%s': %s", path, strerror(errno));
    *slash = '/';
  }
  free(path);
  return status;
}

const char *option_name(option which) { return options[which].name; }

void add_word(words *list, const char *word) {
  const char **items = allocate((size_t)list->count + 1, sizeof *items);
  for (int i = 0; i < list->count; i++) items[i] = list->items[i];
  items[list->count++] = word;
  free(list->items);
  list->items = items;
}

const char *last_option(const invocation *call, option which) {
  return call->options[which].count ? call->options[which].items[call->options[which].count - 1]
                                    : NULL;
}

bool parse_number(const char *text, int64_t *number) {
  char *end;
  errno = 0;
  *number = strtoll(text, &end, 10);
  return end != text && !*end && !errno && *number >= 0;
}

static void add_list(words *list, char *text) {
  for (char *word; (word = strsep(&text, ","));) {
    if (word[strspn(word, " ")]) add_word(list, word + strspn(word, " "));
  }
}

// `-n + 1` is a dim, not an option.
static bool is_option(const invocation *call, const char *word) {
  return word[0] == '-' && word[1] && (word[1] == '-' || strcmp(call->command, "dim") != 0);
}

int parse_options(invocation *call, int count, char **arguments, unsigned allowed) {
  bool has_ended = false;
  for (int i = 0; i < count; i++) {
    char *word = arguments[i];
    if (has_ended || !is_option(call, word)) {
      add_word(&call->operands, word);
      continue;
    }
    if ((has_ended = strcmp(word, "--") == 0)) continue;
    char *value = word;
    strsep(&value, "=");
    int which = 0;
    while (which < OPTION_COUNT && strcmp(options[which].name, word) != 0) which++;
    if (!(allowed >> which & 1))
      return usage_error(call, "%s has no option '%s'", call->command, word);
    if (options[which].kind == FLAG && value) return usage_error(call, "%s takes no value", word);
    if (options[which].kind != FLAG && !value && i + 1 == count)
      return usage_error(call, "%s needs a value", word);
    if (!value) value = options[which].kind == FLAG ? word : arguments[++i];
    if (options[which].kind == COMMA_LIST) {
      add_list(&call->options[which], value);
    } else {
      add_word(&call->options[which], value);
    }
  }
  return EXIT_DONE;
}
