#include "base/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

static char *reserve(sp_text *text, size_t length) {
  if (!text->bytes || text->length + length >= text->capacity) {
    size_t capacity = 2 * text->capacity + length + 32;
    char *bytes = SP_NEW(text->arena, char, capacity);
    if (text->bytes) memcpy(bytes, text->bytes, text->length);
    text->bytes = bytes;
    text->capacity = capacity;
  }
  char *end = text->bytes + text->length;
  text->length += length;
  end[length] = '\0';
  return end;
}

void sp_write_bytes(sp_text *text, const void *bytes, size_t length) {
  char *end = reserve(text, length);
  if (length) memcpy(end, bytes, length);
}

void sp_write(sp_text *text, const char *string) { sp_write_bytes(text, string, strlen(string)); }

void sp_write_list(sp_text *text, const char *format, va_list arguments) {
  char brief[256];
  va_list again;
  va_copy(again, arguments);
  size_t length = (size_t)vsnprintf(brief, sizeof brief, format, again);
  va_end(again);
  if (length < sizeof brief) {
    sp_write_bytes(text, brief, length);
  } else {
    vsnprintf(reserve(text, length), length + 1, format, arguments);
  }
}

void sp_writef(sp_text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sp_write_list(text, format, arguments);
  va_end(arguments);
}

char *sp_format(sp_arena *arena, const char *format, ...) {
  sp_text text = {arena};
  va_list arguments;
  va_start(arguments, format);
  sp_write_list(&text, format, arguments);
  va_end(arguments);
  return text.bytes;
}

// RFC 3629 allows no overlong form, no surrogate, and nothing past U+10FFFF.
int sp_printable_length(const char *text) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const unsigned char *at = (const unsigned char *)text;
  if (*at < 0xc0 || *at > 0xf4) return *at >= ' ' && *at < 0x7f;
  int length = 2 + (*at >= 0xe0) + (*at >= 0xf0);
  uint32_t code = *at & 0x7fU >> length;
  for (int i = 1; i < length; i++) {
    if ((at[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (at[i] & 0x3fU);
  }
  bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < least[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

bool sp_is_printable(const char *text) {
  while (sp_printable_length(text)) text += sp_printable_length(text);
  return !*text;
}

void sp_write_quoted(sp_text *text, const char *string) {
  sp_write(text, "\"");
  for (const char *at = string; *at;) {
    int length = sp_printable_length(at);
    if (*at == '"' || *at == '\\') sp_write(text, "\\");
    sp_write_bytes(text, at, (size_t)length);
    if (!length) sp_writef(text, "\\x%02x", (unsigned char)*at);
    at += length ? length : 1;
  }
  sp_write(text, "\"");
}

// The point moves into the exponent, since strtod would look for the locale's own.
double sp_read_real(sp_arena *arena, const char *digits, size_t length) {
  sp_arena_mark mark = sp_arena_save(arena);
  const char *at = sp_arena_text(arena, digits, length);
  sp_text plain = {arena};
  int64_t exponent = 0;
  for (bool after_point = false; *at && *at != 'e' && *at != 'E'; at++) {
    bool is_digit = *at >= '0' && *at <= '9';
    if (is_digit) sp_write_bytes(&plain, at, 1);
    exponent -= is_digit && after_point;
    after_point |= !is_digit;
  }
  if (*at) exponent += sp_greatest(INT32_MIN, sp_least(strtoll(at + 1, NULL, 10), INT32_MAX));
  sp_writef(&plain, "e%lld", (long long)exponent);
  double value = strtod(plain.bytes, NULL);
  sp_arena_rewind(arena, mark);
  return value;
}

static void write_with_point(sp_text *text, const char *local) {
  for (const char *at = local; *at;) {
    size_t plain = strspn(at, "0123456789e+-");
    sp_write_bytes(text, plain ? at : ".", plain ? plain : 1);
    at += plain ? plain : strcspn(at, "0123456789");
  }
}

void sp_write_real(sp_text *text, double value, bool single) {
  if (signbit(value) && !isnan(value)) sp_write(text, "-");
  value = fabs(value);
  if (!isfinite(value)) {
    sp_write(text, isnan(value) ? "nan" : "inf");
  } else if (value < 1e9 && value == floor(value)) {
    sp_writef(text, "%d.0", (int)value);
  } else {
    char local[48];
    for (int digits = 1; digits <= 17; digits++) {
      snprintf(local, sizeof local, "%.*g", digits, value);
      double back = strtod(local, NULL);
      if (single ? (float)back == (float)value : back == value) break;
    }
    write_with_point(text, local);
    if (!local[strspn(local, "0123456789")]) sp_write(text, ".0");
  }
}

const char *sp_text_string(const sp_text *text) { return text->bytes ? text->bytes : ""; }

char *sp_text_export(const sp_text *text) {
  return memcpy(sp_allocate(text->arena->context, text->length + 1), sp_text_string(text),
                text->length + 1);
}

bool sp_same_text(const char *a, const char *b) { return a && b ? strcmp(a, b) == 0 : a == b; }

enum { LONGEST_WORD = 40 };

// Edits from `a` to `b`, where swapping two neighbours is one edit.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
  int edits[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
  for (int i = 0; i <= a_length; i++) {
    for (int j = 0; j <= b_length; j++) {
      int64_t best = i + j;
      if (i && j) {
        best = sp_least(edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]),
                        sp_least(edits[i - 1][j], edits[i][j - 1]) + 1);
      }
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        best = sp_least(best, edits[i - 2][j - 2] + 1);
      }
      edits[i][j] = (int)best;
    }
  }
  return edits[a_length][b_length];
}

void sp_spelling_try(sp_spelling *spelling, const char *candidate) {
  int length = (int)strnlen(spelling->word, LONGEST_WORD);
  int distance =
      edit_distance(spelling->word, length, candidate, (int)strnlen(candidate, LONGEST_WORD));
  if (distance <= 1 + length / 3 && (!spelling->nearest || distance < spelling->distance)) {
    spelling->nearest = candidate;
    spelling->distance = distance;
  }
}

const char *sp_spelling_hint(sp_arena *arena, const sp_spelling *spelling) {
  return spelling->nearest ? sp_format(arena, "; did you mean '%s'?", spelling->nearest) : "";
}
