#include "base/lexer.h"

#include <string.h>

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z'); }

bool sp_is_word(const char *text) {
  if (!is_letter(*text)) return false;
  while (is_letter(*text) || is_digit(*text)) text++;
  return !*text;
}

bool sp_is_dotted_name(const char *text) {
  for (; is_letter(*text); text++) {
    while (is_letter(*text) || is_digit(*text)) text++;
    if (*text != '.') return !*text;
  }
  return false;
}

static char ahead(const sp_lexer *lexer, int distance) {
  if (lexer->end - lexer->at <= distance) return '\0';
  return lexer->at[distance];
}

static void step(sp_lexer *lexer) {
  char c = *lexer->at++;
  if (c == '\n' || (c == '\r' && ahead(lexer, 0) != '\n')) {
    lexer->line++;
    lexer->column = 1;
  } else if ((c & 0xc0) != 0x80) {  // Columns count characters, not bytes.
    lexer->column++;
  }
}

static bool at_line_end(const sp_lexer *lexer) {
  return lexer->at == lexer->end || *lexer->at == '\n' || *lexer->at == '\r';
}

static void skip_comment(sp_lexer *lexer) {
  step(lexer);
  sp_token comment = {SP_TOKEN_STRING, lexer->at, 0, lexer->line, lexer->column};
  while (!at_line_end(lexer)) step(lexer);
  comment.length = (size_t)(lexer->at - comment.start);
  if (lexer->token.kind == SP_TOKEN_NEWLINE) lexer->comment = comment;
}

static void skip_blanks(sp_lexer *lexer) {
  while (lexer->at < lexer->end) {
    char c = *lexer->at;
    if (c == '#') {
      skip_comment(lexer);
    } else if (c == ' ' || c == '\t' || c == '\f' || (at_line_end(lexer) && lexer->brackets)) {
      step(lexer);
    } else if (c == '\xc2' && ahead(lexer, 1) == '\xa0') {  // A no-break space, from a web page.
      step(lexer);
      step(lexer);
    } else {
      return;
    }
  }
}

static void skip_digits(sp_lexer *lexer) {
  while (is_digit(ahead(lexer, 0))) step(lexer);
}

static sp_token_kind scan_number(sp_lexer *lexer) {
  sp_token_kind kind = SP_TOKEN_INTEGER;
  skip_digits(lexer);
  if (ahead(lexer, 0) == '.') {
    kind = SP_TOKEN_REAL;
    step(lexer);
    skip_digits(lexer);
  }
  int sign = ahead(lexer, 1) == '-' || ahead(lexer, 1) == '+';
  if ((ahead(lexer, 0) | 32) == 'e' && is_digit(ahead(lexer, 1 + sign))) {
    kind = SP_TOKEN_REAL;
    for (int i = 0; i <= sign; i++) step(lexer);
    skip_digits(lexer);
  }
  return kind;
}

static sp_token_kind scan_string(sp_lexer *lexer) {
  int column = lexer->column;
  step(lexer);
  for (bool escaped = false; escaped || ahead(lexer, 0) != '"'; step(lexer)) {
    if (at_line_end(lexer) || !*lexer->at) {
      sp_fail_at(lexer->arena->context, lexer->line, column, "this string has no closing quote");
    }
    escaped = !escaped && *lexer->at == '\\';
  }
  step(lexer);
  return SP_TOKEN_STRING;
}

static sp_token_kind scan_punctuation(sp_lexer *lexer) {
  char c = *lexer->at, next = ahead(lexer, 1);
  if (c < ' ' || c > '~') {
    sp_fail_at(lexer->arena->context, lexer->line, lexer->column,
               "unexpected byte 0x%02x; the text must be UTF-8, and a name that is not ASCII must "
               "be in quotes",
               (unsigned char)c);
  }
  if (c == '(' || c == '[') lexer->brackets++;
  if ((c == ')' || c == ']') && lexer->brackets) lexer->brackets--;
  if ((next == '=' && strchr("=!<>", c)) || (c == '/' && next == '/')) step(lexer);
  step(lexer);
  return SP_TOKEN_PUNCTUATION;
}

static sp_token_kind scan(sp_lexer *lexer) {
  if (lexer->at == lexer->end) return SP_TOKEN_END;
  char c = *lexer->at;
  if (at_line_end(lexer)) {
    step(lexer);
    return SP_TOKEN_NEWLINE;
  }
  if (is_digit(c) || (c == '.' && is_digit(ahead(lexer, 1)))) return scan_number(lexer);
  if (c == '"') return scan_string(lexer);
  if (!is_letter(c)) return scan_punctuation(lexer);
  while (is_letter(ahead(lexer, 0)) || is_digit(ahead(lexer, 0))) step(lexer);
  return SP_TOKEN_WORD;
}

sp_token sp_lex_next(sp_lexer *lexer) {
  sp_token passed = lexer->token;
  skip_blanks(lexer);
  sp_token token = {.start = lexer->at, .line = lexer->line, .column = lexer->column};
  token.kind = scan(lexer);
  token.length = (size_t)(lexer->at - token.start);
  lexer->token = token;
  return passed;
}

sp_lexer sp_lex(sp_arena *arena, const char *text, size_t length) {
  sp_lexer lexer = {arena, text, text + length, .line = 1, .column = 1};
  if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) lexer.at += 3;
  sp_lex_next(&lexer);
  return lexer;
}

sp_token sp_lex_peek(const sp_lexer *lexer) {
  sp_lexer copy = *lexer;
  sp_lex_next(&copy);
  return copy.token;
}

bool sp_token_is(sp_token token, const char *spelling) {
  return token.length && *token.start == *spelling && token.length == strlen(spelling) &&
         memcmp(token.start, spelling, token.length) == 0;
}

bool sp_lex_accept(sp_lexer *lexer, const char *spelling) {
  if (!sp_token_is(lexer->token, spelling)) return false;
  sp_lex_next(lexer);
  return true;
}

void sp_lex_unexpected(const sp_lexer *lexer, const char *wanted) {
  sp_token token = lexer->token;
  const char *found = token.kind == SP_TOKEN_END ? "the end of the text" : "the end of the line";
  if (token.kind > SP_TOKEN_NEWLINE) {
    found =
        sp_format(lexer->arena, "'%.*s'", token.length < 40 ? (int)token.length : 40, token.start);
  }
  sp_fail_at(lexer->arena->context, token.line, token.column, "expected %s, found %s", wanted,
             found);
}

void sp_lex_expect(sp_lexer *lexer, const char *spelling) {
  if (!sp_lex_accept(lexer, spelling)) {
    sp_lex_unexpected(lexer, sp_format(lexer->arena, "'%s'", spelling));
  }
}

bool sp_lex_more(sp_lexer *lexer, int items_so_far, const char *closing) {
  if (sp_lex_accept(lexer, closing)) return false;
  if (items_so_far && !sp_lex_accept(lexer, ",")) {
    sp_lex_unexpected(lexer, sp_format(lexer->arena, "',' or '%s'", closing));
  }
  return !sp_lex_accept(lexer, closing);
}

static int hex_digit(char c) {
  if (is_digit(c)) return c - '0';
  return (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : -256;
}

static const char *unquote(const sp_lexer *lexer, sp_token token) {
  char *text = SP_NEW(lexer->arena, char, token.length), *out = text;
  const char *end = token.start + token.length - 1;
  for (const char *at = token.start + 1; at < end; at++) {
    if (*at != '\\') {
      *out++ = *at;
    } else if (at[1] == '"' || at[1] == '\\') {
      *out++ = *++at;
    } else if (at[1] == 'x' && end - at > 3 && 16 * hex_digit(at[2]) + hex_digit(at[3]) > 0) {
      *out++ = (char)(16 * hex_digit(at[2]) + hex_digit(at[3]));
      at += 3;
    } else {
      sp_fail_at(lexer->arena->context, token.line, token.column,
                 "a string's escapes are \\\", \\\\ and \\x01 to \\xff");
    }
  }
  return text;
}

const char *sp_lex_name(sp_lexer *lexer, const char *wanted) {
  sp_token token = lexer->token;
  if (token.kind != SP_TOKEN_WORD && token.kind != SP_TOKEN_STRING)
    sp_lex_unexpected(lexer, wanted);
  sp_lex_next(lexer);
  if (token.kind == SP_TOKEN_STRING) return unquote(lexer, token);
  return sp_arena_text(lexer->arena, token.start, token.length);
}

const char *sp_lex_dotted_name(sp_lexer *lexer, const char *wanted) {
  if (lexer->token.kind != SP_TOKEN_WORD) sp_lex_unexpected(lexer, wanted);
  while (ahead(lexer, 0) == '.' && is_letter(ahead(lexer, 1))) {
    step(lexer);
    scan(lexer);
  }
  lexer->token.length = (size_t)(lexer->at - lexer->token.start);
  return sp_lex_name(lexer, wanted);
}

static uint64_t lex_magnitude(sp_lexer *lexer, uint64_t greatest) {
  sp_token token = lexer->token;
  if (token.kind != SP_TOKEN_INTEGER) sp_lex_unexpected(lexer, "an integer");
  uint64_t value = 0;
  for (size_t i = 0; i < token.length; i++) {
    if (__builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, token.start[i] - '0', &value) || value > greatest) {
      sp_fail_at(lexer->arena->context, token.line, token.column, "this integer overflows 64 bits");
    }
  }
  sp_lex_next(lexer);
  return value;
}

int64_t sp_lex_integer(sp_lexer *lexer, bool negated) {
  uint64_t magnitude = lex_magnitude(lexer, (uint64_t)INT64_MAX + negated);
  return (int64_t)(negated ? 0 - magnitude : magnitude);
}

uint64_t sp_lex_unsigned(sp_lexer *lexer) { return lex_magnitude(lexer, UINT64_MAX); }

void sp_lex_descend(sp_lexer *lexer) {
  if (++lexer->nesting > SP_MAX_NESTING) {
    sp_fail(lexer->arena->context, SP_ERROR_LIMIT, "nested past the limit of %d levels",
            SP_MAX_NESTING);
  }
}

void sp_lex_ascend(sp_lexer *lexer) { lexer->nesting--; }
