// The tokens of dim expressions, programs and op signatures.
#pragma once

#include "base/text.h"

enum { SP_MAX_NESTING = 200 };

typedef enum {
  SP_TOKEN_END,
  SP_TOKEN_NEWLINE,  // Only outside parentheses and brackets.
  SP_TOKEN_WORD,
  SP_TOKEN_INTEGER,
  SP_TOKEN_REAL,
  SP_TOKEN_STRING,
  SP_TOKEN_PUNCTUATION,
} sp_token_kind;

typedef struct {
  sp_token_kind kind;
  const char *start;
  size_t length;
  int line, column;
} sp_token;

// A copy of a lexer is a bookmark to come back to.
typedef struct {
  sp_arena *arena;
  const char *at, *end;
  int line, column, brackets, nesting;
  sp_token token;
  sp_token comment;  // The last comment that had a line to itself, without its `#`.
} sp_lexer;

sp_lexer sp_lex(sp_arena *arena, const char *text, size_t length);
sp_token sp_lex_next(sp_lexer *lexer);  // Returns the token that it passes.
sp_token sp_lex_peek(const sp_lexer *lexer);

bool sp_token_is(sp_token token, const char *spelling);
bool sp_lex_accept(sp_lexer *lexer, const char *spelling);
void sp_lex_expect(sp_lexer *lexer, const char *spelling);
_Noreturn void sp_lex_unexpected(const sp_lexer *lexer, const char *wanted);
// Before each item of a list: takes the comma, or the closing bracket and returns false.
bool sp_lex_more(sp_lexer *lexer, int items_so_far, const char *closing);

// A word, or a string with its escapes read.
const char *sp_lex_name(sp_lexer *lexer, const char *wanted);
// A word, or words joined by dots.
const char *sp_lex_dotted_name(sp_lexer *lexer, const char *wanted);
int64_t sp_lex_integer(sp_lexer *lexer, bool negated);
uint64_t sp_lex_unsigned(sp_lexer *lexer);

// Recursive parsers count their depth, so that input cannot overflow the stack.
void sp_lex_descend(sp_lexer *lexer);
void sp_lex_ascend(sp_lexer *lexer);

bool sp_is_word(const char *text);
bool sp_is_dotted_name(const char *text);
