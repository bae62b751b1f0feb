// The text format, described in docs/reference/text-format.md.
#pragma once

#include "base/file.h"
#include "prim/graph/bodies.h"
#include "prim/graph/literal.h"
#include "prim/rules/build.h"

#define SP_MAX_TEXT_BYTES ((size_t)1 << 30)
// A file that holds one function is saved as the first version, which every release reads.
enum { SP_FIRST_FORMAT_VERSION = 1, SP_FORMAT_VERSION = 2 };

// file.c. Weights are read from beside `path`, which is "" for text from no file.
sp_function *sp_parse_function(sp_context *context, const char *text, size_t length,
                               const char *path);
// Each weight is taken from the front of `weights`, whatever file the text names.
sp_function *sp_parse_with_weights(sp_context *context, sp_bytes text, sp_bytes *weights);
// Builds "parameters | call", after any functions that it uses, as one that returns its results.
sp_function *sp_parse_example(sp_context *context, const char *example);

// parse.c: one function of a text.
typedef struct {
  sp_lexer lexer;
  const char *path;
  sp_bytes *weights;  // If not NULL: the weights that are still to come, in place of files.
  SP_ARRAY(sp_function *) functions;  // Those so far.
  sp_table by_name;
} sp_text_file;

sp_function *sp_parse_next_function(sp_text_file *file);
sp_function *sp_parse_call_as_function(sp_text_file *file);
void sp_skip_lines(sp_lexer *lexer);

// print.c
typedef SP_ARRAY(const sp_function *) sp_functions;

typedef struct {
  sp_text text;
  const sp_function *function;
  const char **names;  // By value id; NULL for a value that is never written by name.
  // If set, weights are written as lying one after another in this file.
  const char *weights_file;
  int64_t weights_size;
  sp_table bound;       // The symbols from data that the statements so far have brought.
  sp_functions bodies;  // At any depth, each after those that it uses.
  sp_table body_names;
} sp_printer;

sp_printer sp_start_printer(sp_arena *arena, const sp_function *f);
sp_printer sp_start_body_printer(const sp_printer *outer, const sp_function *body);
void sp_print_function(sp_printer *printer);  // After its bodies.
// The same after the format's version, for text that is kept.
void sp_print_file(sp_printer *printer);
// A node's op and arguments, or a whole check or binding.
void sp_print_node(sp_printer *printer, const sp_node *node);
bool sp_came_from_composite(const sp_node *node);
// Whether a comment can give this as a source: an op, or an op and a node's name in single quotes.
bool sp_is_source_label(const char *text);
