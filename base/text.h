// Building text, and numbers as text, whatever the host's locale.
#pragma once

#include <stdarg.h>

#include "base/arena.h"

typedef struct {
  sp_arena *arena;
  char *bytes;  // Ends in NUL once anything is written.
  size_t length, capacity;
} sp_text;

void sp_write_bytes(sp_text *text, const void *bytes, size_t length);
void sp_write(sp_text *text, const char *string);
void sp_writef(sp_text *text, const char *format, ...) SP_PRINTF(2);
void sp_write_list(sp_text *text, const char *format, va_list arguments);
// The bytes of the character that `text` starts with, or 0 if that is not printable UTF-8.
int sp_printable_length(const char *text);
bool sp_is_printable(const char *text);
// In double quotes, with `\"`, `\\` and `\xNN` for each byte that is not printable UTF-8.
void sp_write_quoted(sp_text *text, const char *string);
// The fewest digits that read back as the same double, or the same float if `single`.
void sp_write_real(sp_text *text, double value, bool single);

const char *sp_text_string(const sp_text *text);
// A copy that the host frees with sp_text_free.
char *sp_text_export(const sp_text *text);
char *sp_format(sp_arena *arena, const char *format, ...) SP_PRINTF(2);

// Reads digits with an optional point and exponent.
double sp_read_real(sp_arena *arena, const char *digits, size_t length);
bool sp_same_text(const char *a, const char *b);

// Finds the candidate that a misspelt word most likely meant.
typedef struct {
  const char *word, *nearest;
  int distance;
} sp_spelling;

void sp_spelling_try(sp_spelling *spelling, const char *candidate);
// "; did you mean 'x'?", or "" if nothing was near.
const char *sp_spelling_hint(sp_arena *arena, const sp_spelling *spelling);
