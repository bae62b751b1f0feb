// Reading the program that a command works on, and showing errors against its text.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli.h"

enum { LONGEST_SHOWN_LINE = 400 };

static void show_line(const char *line, int column) {
  if (strncmp(line, "\xef\xbb\xbf", 3) == 0) line += 3;
  int length = (int)strcspn(line, "\r\n");
  if (length > LONGEST_SHOWN_LINE) return;
  for (int i = 0; i < length; i++)
    fputc((unsigned char)line[i] < ' ' && line[i] != '\t' ? '?' : line[i], stderr);
  fputc('\n', stderr);
  for (int i = 0, at = 1; i < length && at < column; i++) {
    if ((line[i] & 0xc0) == 0x80) continue;
    fputc(line[i] == '\t' ? '\t' : ' ', stderr);
    at++;
  }
  fputs("^\n", stderr);
}

static void show_place(const invocation *call, const sp_error *error) {
  struct stat status;  // A pipe cannot be read again: opening it would wait for another writer.
  if (!call->text && (stat(call->path, &status) != 0 || !S_ISREG(status.st_mode))) return;
  FILE *file = call->text ? fmemopen(call->text, call->length, "r") : fopen(call->path, "r");
  char *line = NULL;
  size_t capacity = 0;
  for (int number = 1; file && getline(&line, &capacity, file) >= 0; number++) {
    if (number < error->line) continue;
    show_line(line, error->column);
    break;
  }
  free(line);
  if (file) fclose(file);
}

int show_error(const invocation *call, const sp_error *error) {
  if (!error->line || !call->path) return input_error("%s", error->message);
  fprintf(stderr, "%s:%d:%d: error: %s\n", call->path, error->line, error->column, error->message);
  show_place(call, error);
  return EXIT_BAD_INPUT;
}

int finish(const invocation *call) {
  sp_error error;
  return sp_context_take_error(call->context, &error) == SP_OK ? EXIT_DONE
                                                               : show_error(call, &error);
}

void print_text(const invocation *call, char *text) {
  if (text) fputs(text, stdout);
  sp_text_free(call->context, text);
}

static void read_standard_input(invocation *call) {
  FILE *copy = open_memstream(&call->text, &call->length);
  char block[4096];
  for (size_t size;
       copy && call->length <= 1U << 30 && (size = fread(block, 1, sizeof block, stdin)) > 0;
       fflush(copy))
    fwrite(block, 1, size, copy);
  if (!copy || fclose(copy) != 0 || ferror(stdin)) exit(input_error("cannot read standard input"));
}

static sp_dim find_symbol(sp_dim dim, const char *name, size_t length) {
  const char *own = sp_dim_name(dim);
  sp_dim found = own && strlen(own) == length && strncmp(own, name, length) == 0 ? dim : NULL;
  for (int i = 0; !found && i < sp_dim_operand_count(dim); i++)
    found = find_symbol(sp_dim_operand(dim, i), name, length);
  return found;
}

static bool refuse(const invocation *call, char *message) {
  sp_context_report(call->context, message);
  free(message);
  return false;
}

bool parse_dim_option(const invocation *call, const sp_function *function, const char *text,
                      sp_dim *symbol, int64_t *size) {
  const char *equals = strrchr(text, '=');
  if (!equals || !parse_number(equals + 1, size))
    return refuse(call, format_text("--dim %s: expected a symbol and a size, such as n=3", text));
  for (int i = 0; i < sp_function_parameter_count(function); i++) {
    sp_value parameter = sp_function_parameter(function, i);
    for (int axis = 0; axis < sp_value_rank(parameter); axis++) {
      if ((*symbol = find_symbol(sp_value_dim(parameter, axis), text, (size_t)(equals - text))))
        return true;
    }
  }
  return refuse(call, format_text("--dim %s: no parameter's type has that symbol", text));
}

static bool assume(const invocation *call, sp_function *function, const char *flag,
                   const char *text, sp_dim fact) {
  sp_error error;
  if (sp_function_assume(function, fact) == SP_OK) return true;
  sp_context_take_error(call->context, &error);
  return refuse(call, format_text("%s '%s': %s", flag, text, error.message));
}

static bool add_facts(const invocation *call, sp_function *function, bool pins) {
  sp_shapes *shapes = sp_function_shapes(function);
  const words *facts = &call->options[OPTION_ASSUME], *dims = &call->options[OPTION_DIM];
  for (int i = 0; i < facts->count; i++) {
    if (!assume(call, function, "--assume", facts->items[i], sp_dim_parse(shapes, facts->items[i])))
      return false;
  }
  for (int i = 0; pins && i < dims->count; i++) {
    sp_dim symbol;
    int64_t size;
    if (!parse_dim_option(call, function, dims->items[i], &symbol, &size) ||
        !assume(call, function, "--dim", dims->items[i],
                sp_dim_combine(SP_DIM_EQUAL, symbol, sp_dim_constant(shapes, size)))) {
      return false;
    }
  }
  return true;
}

sp_function *load_program(invocation *call, bool pins) {
  call->path = call->operands.items[0];
  if (strcmp(call->path, "-") == 0) {
    call->path = "<stdin>";
    read_standard_input(call);
  }
  sp_function *function = call->text ? sp_function_parse(call->context, call->text, call->length)
                                     : sp_function_load(call->context, call->path);
  if (!function || add_facts(call, function, pins)) return function;
  sp_function_free(function);
  return NULL;
}
