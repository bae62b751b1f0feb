// What is written to files and to bytes.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "prim/graph/graph.h"
#include "tests/support/support.h"

static sp_function *with_weights(void) {
  write_scratch_file("w.bin", (float[]){0, 2, 3}, 3 * sizeof(float));
  const char *text = program_text(
      "%x: f32[2]", "weight %w: f32[2] from \"w.bin\", offset=4; %y = mul(%x, %w); return %y");
  return keep(sp_function_load(context(), write_scratch_file("f.prim", text, strlen(text))));
}

Test(saving, states_the_version) {
  cr_assert_eq(sp_function_save(with_weights(), scratch_path("g.prim")), SP_OK);
  cr_expect_eq(strncmp(read_whole_file(scratch_path("g.prim")), "version 1\nfunc ", 15), 0);
}

Test(saving, writes_only_utf8) {
  static const char *const names[][2] = {{"gr\xc3\xb6\xc3\x9f \xe2\x82\xac \xf0\x9f\x99\x82",
                                          "gr\xc3\xb6\xc3\x9f \xe2\x82\xac \xf0\x9f\x99\x82"},
                                         {"gr\xf6\xdf", "gr\\xf6\\xdf"},
                                         {"\xc0\x80", "\\xc0\\x80"},
                                         {"\xed\xa0\x80", "\\xed\\xa0\\x80"},
                                         {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},
                                         {"\xe2\x82", "\\xe2\\x82"}};
  for (int i = 0; i < SP_COUNT(names); i++) {
    const char *name = names[i][0];
    sp_function *f = parse(text_of("%%\"%s\": f32[\"%s\"]", name, name),
                           text_of("%%y = exp(%%\"%s\"); return %%y", name));
    cr_expect_eq(count_of(dump(f), names[i][1]), 4, "%s", dump(f));
    cr_expect_str_eq(sp_value_name(sp_function_parameter(keep(try_parse(dump(f))), 0)), name);
    cr_assert_eq(sp_function_save(f, scratch_path("f.dot")), SP_OK);
    cr_expect_eq(strstr(read_whole_file(scratch_path("f.dot")), name) != NULL, i == 0);
  }
}

Test(saving, writes_to_an_open_descriptor_where_it_stands) {
  int log = open(write_scratch_file("log", "earlier\n", 8), O_WRONLY | O_APPEND);
  const char *path = text_of("/dev/fd/%d", log);
  cr_assert_eq(symlink(path, scratch_path("link.prim")), 0);
  sp_function *f = parse("%x: f32[n]", "return %x");
  cr_expect(sp_function_save(f, path) == SP_OK &&
            sp_function_save(f, scratch_path("link.prim")) == SP_OK);
  cr_expect_eq(sp_function_save(with_weights(), path), SP_ERROR_INVALID);
  expect_words(take_error(), "weights beside", "a stream");
  const char *said = read_whole_file(scratch_path("log"));
  cr_expect(strncmp(said, "earlier\n", 8) == 0 && count_of(said, "func") == 2, "%s", said);
  cr_expect_eq(close(log), 0);
}

Test(saving, follows_a_link_to_a_file_that_is_not_there_yet) {
  cr_assert_eq(symlink("target.prim", scratch_path("link.prim")), 0);
  cr_assert_eq(sp_function_save(parse("%x: f32[n]", "return %x"), scratch_path("link.prim")),
               SP_OK);
  expect_words(read_whole_file(scratch_path("target.prim")), "func", "the target");
}

static void *allocate_bytes(void *bytes, size_t size) {
  void *memory = SP_NEW(context()->arena, char, size);
  *(sp_bytes *)bytes = (sp_bytes){memory, size};
  return memory;
}

Test(saving, to_bytes_keeps_weights_names_and_where_a_gradient_splits) {
  sp_function *f = keep(sp_grad(with_weights(), 0, NULL)), *forward, *backward;
  f->result_names.items[1] = "slope";
  sp_bytes bytes;
  cr_assert_eq(sp_function_to_bytes(f, allocate_bytes, &bytes), SP_OK);
  unlink(scratch_path("w.bin"));
  sp_function *again = keep(sp_function_from_bytes(context(), bytes.data, bytes.size));
  cr_expect_str_eq(dump(again), dump(f));
  cr_expect(!again->result_names.items[0] && sp_same_text(again->result_names.items[1], "slope"));
  cr_assert_eq(sp_split_grad(again, &forward, &backward), SP_OK, "%s", take_error());
  cr_expect(sp_function_parameter_count(keep(forward)) == 1 &&
            sp_function_result_count(keep(backward)) == 1);
  expect_run(again, SP_BACKEND_REFERENCE, "[5, 7]; [1, 1]", "[10, 21]; [2, 3]", "from bytes");
  for (size_t size = 0; size < bytes.size; size++)
    cr_assert_null(sp_function_from_bytes(context(), bytes.data, size));
  expect_words(take_error(), "not a whole function", "cut short");
}
