// The text format: what it accepts, and what it says about the rest.
#include <locale.h>
#include <string.h>

#include "tests/support/support.h"

static const char clean[] =
    "func main(%x: f32[n, 2], %\"a b\": f32[2]) {\n"
    "  assume n <= 8\n"
    "  %y: f32[n, 2] = scale(%x, scale=0.5, bias=1e-07)\n"
    "  %z: f32[n, 2] = add(%y, %\"a b\")\n"
    "  return %z, %x\n"
    "}\n";

Test(text, reads_files_as_people_save_them) {
  static const char *const variants[] = {
      clean,
      "\xef\xbb\xbfversion 1\r\nfunc main(%x: f32[n, 2], %\"a b\": f32[2]) {\r\n\tassume "
      "n<=8\r\n\t%y=scale(%x,scale=.5,bias=1E-7)\r\n"
      "\t%z = add(%y, %\"a b\")\r\n\treturn %z, %x\r\n}",
      "# gr\xc3\xb6\xc3\x9f"
      "e\nfunc main(\n  %x: f32[n, 2,],  # first\n  %\"a b\": f32[2],\n)\n{\n\n assume (n <= 8)\r "
      "%y = scale(\n %x,\n bias=1e-7,\n scale=0.50,\n)\n"
      "\xc2\xa0%z: f32[?, 2] = add(%y, %\"a\\x20b\",)\n return %z,\n %x,\n}\n\n# the end",
  };
  for (size_t i = 0; i < sizeof variants / sizeof *variants; i++)
    cr_expect_str_eq(dump(keep(try_parse(variants[i]))), clean, "variant %zu", i);
}

Test(text, ignores_a_locale_with_decimal_commas) {
  cr_assert_eq(system(text_of("localedef -i de_DE -f ISO-8859-1 '%s'", scratch_path("de_DE"))), 0);
  setenv("LOCPATH", scratch_path(""), 1);
  cr_assert(setlocale(LC_NUMERIC, "de_DE") && *localeconv()->decimal_point == ',');
  sp_function *f = keep(try_parse(clean));
  cr_expect_str_eq(dump(f), clean);
  expect_run(f, SP_BACKEND_NATIVE, "[[1.5, 3]]; [0.25, 0]", "[[1, 1.5]]; [[1.5, 3]]", "locale");
  setlocale(LC_NUMERIC, "C");
}

Test(text, says_what_is_wrong_and_where) {
  static const char *const cases[][3] = {
      {"%x: f32[n]", "%y = sofmax(%x)", "2:7: 'sofmax' 'softmax'"},
      {"%x: f32[n]", "%y = concat_gard([%x], %x)", "'concat_grad'"},
      {"%x: f32[n]", "%y = sum(%x, axes=0)", "2:7: sum 'axes' 'axis'"},
      {"%x: f32[n]", "%y = sum(%x, axis=0, axis=0)", "twice"},
      {"%x: f32[n]", "%y = sum(%x, axis=n)", "constant"},
      {"%x: f32[n]", "%y = sum(%x, keepdim=1)", "true false"},
      {"%x: f32[n]", "%y = median(%x, mode=\"mid\")", "\"avg\" \"min\""},
      {"%x: f32[n]", "%y = exp(%x, %x)", "2 operands exp(x: float)"},
      {"%x: f32[n]", "%y = reshape(%x)", "'shape' missing"},
      {"%x: i32[n]", "%y = exp(%x)", "floating-point i32"},
      {"%input: f32[n]", "%y = exp(%inptu)", "2:11: %inptu 'input'"},
      {"%x: f32[n]", "%x = exp(%x)", "twice"},
      {"%x: f32[n]", "%y, %z = exp(%x)", "1 results 2"},
      {"%x: f32[n]", "%y: f32[n + 1] = exp(%x)", "n + 1 never"},
      {"%x: f32[n]", "%y: f64[n] = exp(%x)", "f32[n]"},
      {"%x: f32[batch]", "%y = reshape(%x, shape=[bacth])", "'bacth' 'batch'"},
      {"%x: f32[n]", "%y = reshape(%x, shape=[%x])", "integer tensor f32[n]"},
      {"%x: f32[n]", "assume n >= 4; assume n < 2; %y = exp(%x)", "3:2: contradicts n >= 4"},
      {"%x: f32[n + m]", "%y = exp(%x)", "solved '?'"},
      {"%x: f32[-1]", "%y = exp(%x)", "negative"},
      {"%x: float[n]", "%y = exp(%x)", "1:15: type 'float'"},
      {"%x: f32[1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]", "%y = exp(%x)",
       "limit rank 16"},
      {"%x: f32[n]", "%y = exp(%x) %z", "end of the line"},
      {"%x: f32[n]", "%y = exp(%x", "expected ')'"},
      {"%\xc3\xa9: f32[n]", "", "0xc3 quotes"},
      {"%x: f32[n], %g: f32[]", "%y = exp_grad(%x, %g)", "gradient f32[] f32[n]"},
      {"", "weight %y: f32[2] from \"/etc/hostname\"", "inside"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    cr_expect_null(try_parse(program_text(cases[i][0], text_of("%s; return %%y", cases[i][1]))),
                   "%s", cases[i][1]);
    expect_words(take_error(), cases[i][2], cases[i][1]);
  }
  cr_expect_null(try_parse("version 3\nfunc main() { return }"));
  expect_words(take_error(), "later", "version");
}

Test(text, binds_and_checks_symbols) {
  expect_run(parse("%t: i32[]", "bind k from %t; %y = arange(end=k); return %y"), SP_BACKEND_NATIVE,
             "2", "[0, 1]", "bind");
  expect_run(parse("%x: f32[n], %t: i64[1]", "bind n from %t; return %x"), SP_BACKEND_NATIVE,
             "[1]; [2]", "error: bind 1 2", "bound twice");
  expect_run(parse("%x: f32[n], %y: f32[m]", "%z: f32[m] = exp(%x); return %z"), SP_BACKEND_NATIVE,
             "[1]; [2, 3]", "error: written 1 2", "type");
  expect_run(parse("%x: f32[n], %y: f32[m]", "%z = add(%x, n * m // m); return %z"),
             SP_BACKEND_NATIVE, "[1]; []", "error: m != 0", "divisor");
  expect_run(parse("%x: f32[2 * n + 1]", "%z = add(%x, n); return %z"), SP_BACKEND_NATIVE, "[1, 2]",
             "error: %x 2 * n + 1", "unsolvable size");
}

Test(text, keeps_weights_beside_the_file) {
  write_scratch_file("old.bin", (float[]){9, 1, 2, 3}, 16);
  const char *text = program_text("%x: f32[2]",
                                  "weight %w: f32[2] from \"old.bin\", offset=4; weight %c: f32[] "
                                  "from \"old.bin\", offset=12, trainable=false;"
                                  "%p = mul(%x, %w); %y = add(%p, %c); return %y");
  sp_function *f =
      keep(sp_function_load(context(), write_scratch_file("old.prim", text, strlen(text))));
  cr_assert_eq(
      sp_function_save(keep(sp_grad(f, 1, (const char *[]){"w"})), scratch_path("new one.prim")),
      SP_OK);
  remove(scratch_path("old.bin"));
  expect_run(keep(sp_function_load(context(), scratch_path("new one.prim"))), SP_BACKEND_NATIVE,
             "[5, 6]; [1, 2]", "[8, 15]; [5, 12]", "saved");
  expect_run(keep(sp_lift_weights(f)), SP_BACKEND_NATIVE, "[5, 6]; [0, 1]", "[3, 9]", "lifted");
  write_scratch_file("new one.weights", "short", 5);
  cr_expect_null(sp_function_load(context(), scratch_path("new one.prim")));
  expect_words(take_error(), "ends before", "short");
}

static sp_function *returning_weight(float value) {
  write_scratch_file("w.bin", &value, sizeof value);
  const char *text = program_text("", "weight %w: f32[] from \"w.bin\"; return %w");
  return keep(sp_function_load(context(), write_scratch_file("w.prim", text, strlen(text))));
}

// The limit on a file's size lets the weights through, and stops the text as a full disk would.
Test(text, keeps_the_old_weights_if_the_new_text_cannot_be_saved) {
  const char *path = scratch_path("f.prim");
  cr_assert_eq(sp_function_save(returning_weight(1), path), SP_OK);
  sp_function *newer = returning_weight(2);
  limit_file_size(16);
  sp_status status = sp_function_save(newer, path);
  limit_file_size(0);
  cr_expect_eq(status, SP_ERROR_IO);
  expect_words(take_error(), "cannot write f.prim", "full");
  expect_run(keep(sp_function_load(context(), path)), SP_BACKEND_REFERENCE, "", "1", "old");
  cr_expect_neq(system(text_of("ls '%s' | grep -q part", scratch_path(""))), 0, "a draft is left");
}

Test(text, keeps_names_as_text_everywhere) {
  static const char name[] = "\"*/ \\\" }; \\x0a#error ?\?/ <b>&\"";
  sp_function *f = keep(try_parse(
      text_of("func %s(%%%s: f32[%s]) {\n assume %s < 2\n %%y = exp(%%%s)\n return %%y\n}", name,
              name, name, name, name)));
  cr_expect_str_eq(dump(keep(try_parse(dump(f)))), dump(f));
  expect_run(f, SP_BACKEND_NATIVE, "[0, 0]", "error: #error", "message");
  cr_assert(sp_function_save(f, scratch_path("f.dot")) == SP_OK &&
            sp_lower_save(f, scratch_path("it's f.c"), NULL) == SP_OK);
  cr_expect_eq(system(text_of("cd %s && dot -Tplain f.dot | grep -c ^node | grep -qx 4 && cc -Wall "
                              "-Werror -fsyntax-only it*.c",
                              scratch_path(""))),
               0);
}

Test(text, walks_a_long_chain_without_recursion) {
  enum { OPS = 60000 };
  char *text = malloc((size_t)OPS * 48), *end = stpcpy(text, "func f(%0: f32[n]) {\n");
  for (int i = 0; i < OPS; i++) end += sprintf(end, "%%%d = add(%%%d, 1)\n", i + 1, i);
  sprintf(end, "return %%%d\n}", OPS);
  expect_run(keep(sp_grad(keep(try_parse(text)), 0, NULL)), SP_BACKEND_NATIVE, "[0]; [2]",
             "[60000]; [2]", "chain");
  free(text);
}
