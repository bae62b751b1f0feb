// The text format, described in docs/text-format.md.
#pragma once

#include "base/file.h"
#include "prim/graph/literal.h"
#include "prim/rules/build.h"

#define SP_MAX_TEXT_BYTES ((size_t)1 << 30)
enum { SP_FORMAT_VERSION = 1 };

// parse.c. Weights are read from beside `path`, which is "" for text from no file.
sp_function *sp_parse_function(sp_context *context, const char *text, size_t length,
                               const char *path);
// Each weight is taken from the front of `weights`, whatever file the text names.
sp_function *sp_parse_with_weights(sp_context *context, sp_bytes text, sp_bytes *weights);
// Builds "parameters | call" as a function that returns the call's results.
sp_function *sp_parse_example(sp_context *context, const char *example);

// print.c
typedef struct {
  sp_text text;
  const sp_function *function;
  const char **names;  // By value id; NULL for a value that is never written by name.
  // If set, weights are written as lying one after another in this file.
  const char *weights_file;
  int64_t weights_size;
  sp_table bound;  // The symbols from data that the statements so far have brought.
} sp_printer;

sp_printer sp_start_printer(sp_arena *arena, const sp_function *f);
void sp_print_function(sp_printer *printer);
// The same after the format's version, for text that is kept.
void sp_print_file(sp_printer *printer);
// A node's op and arguments, or a whole check or binding.
void sp_print_node(sp_printer *printer, const sp_node *node);
bool sp_came_from_composite(const sp_node *node);
// Whether a comment can give this as a source: an op, or an op and a node's name in single quotes.
bool sp_is_source_label(const char *text);
