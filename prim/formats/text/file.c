// A whole text: its version and its functions, of which the last is the entry.
#include <string.h>

#include "prim/formats/text/text.h"

void sp_skip_lines(sp_lexer *lexer) {
  while (lexer->token.kind == SP_TOKEN_NEWLINE || sp_token_is(lexer->token, ";"))
    sp_lex_next(lexer);
}

// A text with no version is read as the latest.
static int64_t parse_version(sp_lexer *lexer) {
  sp_skip_lines(lexer);
  sp_token at = lexer->token;
  if (!sp_lex_accept(lexer, "version")) return SP_FORMAT_VERSION;
  int64_t version = sp_lex_integer(lexer, false);
  if (version < SP_FIRST_FORMAT_VERSION || version > SP_FORMAT_VERSION) {
    sp_fail_at(lexer->arena->context, at.line, at.column,
               "this symprim reads up to version %d of the format; a later version needs a later "
               "symprim",
               SP_FORMAT_VERSION);
  }
  sp_skip_lines(lexer);
  return version;
}

// Each function holds a copy of those that it uses, and all are held until the text ends.
enum { MOST_COPIES = 4 };

typedef struct {
  int bodies, nodes;
} usage;

static void add_function(sp_text_file *file, sp_function *(*parse)(sp_text_file *), usage *used) {
  sp_arena *arena = file->lexer.arena;
  sp_token at = file->lexer.token;
  SP_PUSH(arena, &file->functions, NULL);  // Room first, so that no failure loses the function.
  file->functions.count--;
  sp_function *f = parse(file);
  file->functions.items[file->functions.count++] = f;
  if (file->path && *file->path) f->path = sp_arena_string(&f->arena, file->path);
  sp_map_set_name(arena, &file->by_name, f->name, f);
  used->bodies += f->body_count + 1;
  used->nodes += f->nodes.count + f->nodes_in_bodies;
  if (used->bodies > MOST_COPIES * SP_MAX_BODIES || used->nodes > MOST_COPIES * SP_MAX_NODES) {
    sp_fail_at(arena->context, at.line, at.column,
               "the functions together are past the limit of %d bodies or %d ops",
               MOST_COPIES * SP_MAX_BODIES, MOST_COPIES * SP_MAX_NODES);
  }
  sp_skip_lines(&file->lexer);
}

typedef struct {
  sp_bytes text;
  sp_text_file file;
  bool is_example;
  sp_function *entry;
} job;

static void parse_functions(sp_text_file *file, bool is_example) {
  sp_lexer *lexer = &file->lexer;
  const int64_t version = parse_version(lexer);
  usage used = {0};
  if (!is_example) add_function(file, sp_parse_next_function, &used);
  while (sp_token_is(lexer->token, "func")) {
    if (version == SP_FIRST_FORMAT_VERSION) {
      sp_fail_at(lexer->arena->context, lexer->token.line, lexer->token.column,
                 "version 1 holds one function; write 'version 2' for more");
    }
    add_function(file, sp_parse_next_function, &used);
  }
  if (is_example) add_function(file, sp_parse_call_as_function, &used);
  if (lexer->token.kind != SP_TOKEN_END)
    sp_lex_unexpected(lexer, "another function, or the end of the text");
}

static void free_functions(const sp_text_file *file) {
  for (int i = 0; i < file->functions.count; i++) sp_function_free(file->functions.items[i]);
}

static void run_job(sp_arena *arena, void *data) {
  job *j = data;
  sp_guard guard;
  if (SP_FAILED(arena->context, &guard)) {
    free_functions(&j->file);
    sp_fail_again(arena->context);
  }
  j->file.lexer = sp_lex(arena, j->text.data, j->text.size);
  parse_functions(&j->file, j->is_example);
  sp_leave(arena->context);
  j->entry = j->file.functions.items[--j->file.functions.count];
  free_functions(&j->file);
}

static sp_function *parse_whole(sp_context *context, job j) {
  if (j.text.size > SP_MAX_TEXT_BYTES)
    sp_fail(context, SP_ERROR_LIMIT, "the text is past the limit of 1 GiB");
  sp_with_arena(context, run_job, &j);
  return j.entry;
}

sp_function *sp_parse_function(sp_context *context, const char *text, size_t length,
                               const char *path) {
  return parse_whole(context, (job){{text, length}, {.path = path}});
}

sp_function *sp_parse_with_weights(sp_context *context, sp_bytes text, sp_bytes *weights) {
  return parse_whole(context, (job){text, {.weights = weights}});
}

sp_function *sp_parse_example(sp_context *context, const char *example) {
  return parse_whole(context, (job){{example, strlen(example)}, {.path = ""}, .is_example = true});
}
