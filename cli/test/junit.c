// The trials as JUnit XML: a suite for each case.
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "test.h"

static bool is_xml_character(wchar_t c) {
  return c == '\t' || c == '\n' || c == '\r' || (c >= ' ' && c <= 0xd7ff) ||
         (c >= 0xe000 && c <= 0xfffd) || (c >= 0x10000 && c <= 0x10ffff);
}

// As ASCII, for an attribute or an element. What XML cannot hold becomes U+FFFD.
static void write_escaped(FILE *out, const char *text) {
  locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), old = uselocale(utf8);
  for (size_t left = strlen(text); left;) {
    wchar_t c;
    size_t length = mbrtowc(&c, text, left, &(mbstate_t){0});
    if (length > left || !is_xml_character(c)) c = 0xfffd;
    if (length > left) length = 1;
    bool is_plain = c >= ' ' && c <= '~' && !strchr("<>&\"", (int)c);
    fprintf(out, is_plain ? "%c" : "&#%d;", (int)c);
    text += length;
    left -= length;
  }
  uselocale(old);
  if (utf8) freelocale(utf8);
}

static void write_attribute(FILE *out, const char *name, const char *text) {
  fprintf(out, " %s=\"", name);
  write_escaped(out, text);
  fputc('"', out);
}

static void write_counts(FILE *out, junit_counts n) {
  fprintf(out, " tests=\"%d\" failures=\"%d\" errors=\"%d\" skipped=\"%d\">\n", n.tests, n.failures,
          n.errors, n.skipped);
}

bool open_junit(junit *j, const char *path) {
  *j = (junit){.file = fopen(path, "we"), .last_time = seconds_now()};
  if (!j->file) {
    input_error("cannot write '%s': %s", path, strerror(errno));
    return false;
  }
  open_buffer(&j->suites);
  open_buffer(&j->cases);
  open_buffer(&j->notes);
  return true;
}

static void count(junit_counts *n, sp_outcome outcome) {
  n->tests++;
  n->failures += outcome == SP_OUTCOME_FAILED;
  n->errors += outcome != SP_OUTCOME_FAILED && is_failure(outcome);
  n->skipped += outcome != SP_OUTCOME_PASSED && !is_failure(outcome);
}

// A wrong result is a failure, and a back end that gave none is an error.
static void write_outcome(FILE *out, const sp_trial *trial, const char *repeat) {
  const char *element = trial->outcome == SP_OUTCOME_FAILED ? "failure"
                        : is_failure(trial->outcome)        ? "error"
                                                            : "skipped";
  fprintf(out, "<%s", element);
  if (is_failure(trial->outcome)) write_attribute(out, "type", outcome_word(trial->outcome));
  write_attribute(out, "message", trial->detail);
  fputc('>', out);
  if (repeat) write_escaped(out, repeat);
  fprintf(out, "</%s>", element);
}

void add_junit_trial(junit *j, const char *suite, const sp_trial *trial, const char *repeat) {
  if (!j->file) return;
  if (trial->is_shrunk) {
    fprintf(j->notes.stream, "Smallest: %s %s: %s\n%s\n", trial->form, trial->name, trial->detail,
            repeat);
    return;
  }
  FILE *out = j->cases.stream;
  char *name = format_text("%s%s%s", trial->form, *trial->name ? " " : "", trial->name);
  fputs("    <testcase", out);
  write_attribute(out, "classname", suite);
  write_attribute(out, "name", name);
  free(name);
  fprintf(out, " time=\"%.3f\">", seconds_now() - j->last_time);
  j->last_time = seconds_now();
  if (trial->outcome != SP_OUTCOME_PASSED) write_outcome(out, trial, repeat);
  fputs("</testcase>\n", out);
  count(&j->in_suite, trial->outcome);
  count(&j->in_all, trial->outcome);
}

void end_junit_suite(junit *j, const char *suite) {
  if (!j->file) return;
  FILE *out = j->suites.stream;
  char *cases = close_buffer(&j->cases), *notes = close_buffer(&j->notes);
  fputs("  <testsuite", out);
  write_attribute(out, "name", suite);
  write_counts(out, j->in_suite);
  fputs(cases, out);
  if (*notes) {
    fputs("    <system-out>", out);
    write_escaped(out, notes);
    fputs("</system-out>\n", out);
  }
  fputs("  </testsuite>\n", out);
  free(cases);
  free(notes);
  open_buffer(&j->cases);
  open_buffer(&j->notes);
  j->in_suite = (junit_counts){0};
}

bool close_junit(junit *j, const char *path) {
  if (!j->file) return true;
  fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"symprim\"", j->file);
  write_counts(j->file, j->in_all);
  fprintf(j->file, "%s</testsuites>\n", close_buffer(&j->suites));
  free(j->suites.text);
  free(close_buffer(&j->cases));
  free(close_buffer(&j->notes));
  bool is_written = !ferror(j->file);
  is_written &= fclose(j->file) == 0;
  if (!is_written) input_error("cannot write '%s': %s", path, strerror(errno));
  return is_written;
}
