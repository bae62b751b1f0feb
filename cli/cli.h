// The symprim command. It uses the public headers only.
#pragma once

#include "symprim/lower.h"

enum { EXIT_DONE, EXIT_BAD_INPUT, EXIT_USAGE };

typedef enum {
  OPTION_OUTPUT,
  OPTION_ASSUME,
  OPTION_DIM,
  OPTION_KEEP,
  OPTION_ONLY,
  OPTION_SYMBOLIC,
  OPTION_WRT,
  OPTION_WRT_WEIGHTS,
  OPTION_FEED_WEIGHTS,
  OPTION_SPLIT,
  OPTION_BACKEND,
  OPTION_THREADS,
  OPTION_SEED,
  OPTION_PREFIX,
  OPTION_BOUNDS,
  OPTION_AFTER,
  OPTION_PROFILE,
  OPTION_TRACE,
  OPTION_OP,
  OPTION_AGAINST,
  OPTION_TIMEOUT,
  OPTION_TRIAL,
  OPTION_JUNIT,
  OPTION_COUNT,
} option;

typedef struct {
  int count;
  const char **items;
} words;

typedef struct {
  const char *command;
  words operands, options[OPTION_COUNT];
  sp_context *context;
  const char *path;  // Of the program, as it is shown in errors.
  char *text;        // What standard input held.
  size_t length;
} invocation;

// options.c. Those that return an int return an exit status.
int parse_options(invocation *call, int count, char **arguments, unsigned allowed);
const char *option_name(option which);
void add_word(words *list, const char *word);
const char *last_option(const invocation *call, option which);  // NULL if it was not given.
bool parse_number(const char *text, int64_t *number);           // From 0 up.
int usage_error(const invocation *call, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
int input_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *allocate(size_t count, size_t size);  // Zeroed. Exits if there is no memory.
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2)));
int make_folders(const char *folder);

// program.c
int show_error(const invocation *call, const sp_error *error);
int finish(const invocation *call);  // Shows the context's error, if there is one.
// The first operand, with --assume and, if `pins`, --dim as facts. NULL leaves an error in the
// context.
sp_function *load_program(invocation *call, bool pins);
// Reads `name=3`, where the name is one of the function's symbols.
bool parse_dim_option(const invocation *call, const sp_function *function, const char *text,
                      sp_dim *symbol, int64_t *size);
void print_text(const invocation *call, char *text);  // And frees it.

// progress.c
sp_program *compile_with_progress(const sp_function *function, const sp_compile_options *options);
void show_progress(const char *format, ...) __attribute__((format(printf, 1, 2)));
void clear_progress(void);

// inspect.c
words sorted_op_names(const sp_context *context);  // The caller frees the list, but not the names.

int decompose_command(invocation *call);
int grad_command(invocation *call);
int jvp_command(invocation *call);
int lower_command(invocation *call);
int run_command(invocation *call);
int test_command(invocation *call);
int ops_command(invocation *call);
int dim_command(invocation *call);
