// The file format: recorded programs, each with one thing changed.
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/prim/formats/paddle/recorded.h"

// The lines of tests/paddle/cases/samples.cases.
#define CONCAT "samples_2"
#define LINEAR "samples_3"
#define BRANCH "samples_4"
#define LOOP "samples_5"

static const char *program_of(const char *name) {
  const char *path = scratch_path(text_of("%s.json", name));
  if (access(path, F_OK) != 0) unpack_recorded("samples");
  return path;
}

static const char *replaced(const char *text, const char *old, const char *new) {
  const char *at = strstr(text, old);
  cr_assert_not_null(at, "no %s in the program", old);
  return text_of("%.*s%s%s", (int)(at - text), text, new, at + strlen(old));
}

// Loads the text in the place of that program, and so with its weights.
static sp_function *load_as(const char *name, const char *text) {
  const char *path = program_of(name), *original = read_whole_file(path),
             *file = text_of("%s.json", name);
  write_scratch_file(file, text, strlen(text));
  sp_function *f = sp_function_load(context(), path);
  write_scratch_file(file, original, strlen(original));
  return f;
}

static sp_function *load_edited(const char *name, const char *old, const char *new) {
  return load_as(name, replaced(read_whole_file(program_of(name)), old, new));
}

static void expect_refusal(const sp_function *f, const char *words) {
  cr_expect_null(f, "not refused: %s", words);
  expect_words(take_error(), words, words);
}

Test(paddle, keeps_names_and_order_and_runs_at_size_0) {
  const sp_function *f = keep(sp_function_load(context(), program_of(CONCAT)));
  expect_words(dump(f), "%a: %b: f32[b_0, %c: f32[c_0,", "inputs");
  cr_expect_str_eq(sp_function_result_name(f, 0), "fetch_name_0");
  expect_run(keep(sp_decompose(keep(sp_grad(f, 0, NULL)), NULL)), SP_BACKEND_REFERENCE,
             "zeros(2, 3); zeros(0, 3); zeros(1, 3); [[1, 2, 3], [4, 5, 6], [7, 8, 9]]",
             "zeros(3, 3); [[1, 2, 3], [4, 5, 6]]; zeros(0, 3); [[7, 8, 9]]", "an empty part");
}

Test(paddle, reads_weights_by_name_from_where_text_finds_them_again) {
  const sp_function *f = keep(sp_function_load(context(), program_of(LINEAR)));
  const sp_function *lifted = keep(sp_lift_weights(f));
  cr_expect_str_eq(sp_value_name(sp_function_parameter(lifted, 1)), "linear_0.b_0");
  cr_expect_str_eq(sp_value_name(sp_function_parameter(lifted, 2)), "linear_0.w_0");
  expect_words(dump(f), "\"" LINEAR ".pdiparams\", offset=24 offset=54", "weights");
}

Test(paddle, reads_floats_of_both_widths_and_those_that_are_not_finite) {
  static const char *const cases[][2] = {
      {"\"0.a_f32\",\"D\":0.25", "slope=0.25"},    {"\"0.a_f64\",\"D\":2", "slope=2"},
      {"\"0.a_f32\",\"VD\":\"INF\"", "slope=inf"}, {"\"0.a_f64\",\"VD\":\"-INF\"", "slope=-inf"},
      {"\"0.a_f64\",\"VD\":\"NaN\"", "slope=nan"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    expect_words(dump(keep(load_edited(LINEAR, "\"0.a_f64\",\"D\":0.5", cases[i][0]))), cases[i][1],
                 cases[i][0]);
}

Test(paddle, reads_a_file_that_an_editor_saved) {
  const char *text = read_whole_file(program_of(CONCAT)),
             *wanted = dump(keep(load_as(CONCAT, text)));
  cr_expect_str_eq(
      dump(keep(load_as(CONCAT, text_of("\xEF\xBB\xBF%s\r\n", replaced(text, ",", ",\r\n\t"))))),
      wanted);
  const char *capitals = write_scratch_file("MODEL.JSON", text, strlen(text));
  cr_expect_str_eq(dump(keep(sp_function_load(context(), capitals))), wanted);
}

Test(paddle, leaves_saved_text_readable_under_any_name) {
  const sp_function *f = parse("%x: f32[n]", "%y = exp(%x); return %y");
  cr_assert_eq(sp_function_save(f, scratch_path("text.json")), SP_OK);
  cr_expect_str_eq(dump(keep(sp_function_load(context(), scratch_path("text.json")))), dump(f));
}

Test(paddle, names_the_cause_of_each_refusal) {
  static const struct {
    const char *name, *old, *new, *words;
  } cases[] = {
      {CONCAT, "\"version\":4", "\"version\":5", "version 5 outside"},
      {CONCAT, "\"pir\"", "\"other\"", "not Paddle program magic"},
      {CONCAT, "\"program\":", "\"program\"", "valid JSON"},
      {CONCAT, "\"D\":\"b\"", "\"D\":\"a\\u0000b\"", "expected text"},
      {CONCAT, "1.tanh", "1.svd", "supported: op svd (1 use,"},
      {CONCAT, "1.tanh", "3.mine", "custom_op.mine"},
      {CONCAT, "0.t_f32", "0.t_c64", "type c64"},
      {CONCAT, "\"D\":\"int32\"", "\"D\":\"complex64\"", "type complex64"},
      {CONCAT, "\"D\":\"b\"", "\"D\":\"a\"", "'a' twice"},
      {CONCAT, "[{\"%\":1},", "[{\"%\":99},", "defined before it"},
      {CONCAT, "{\"%\":2,", "{\"%\":1,", "no other value"},
      {CONCAT, "[2,3],\"NCHW\"", "[2,4],\"NCHW\"", "concat:"},
      {CONCAT, "[2,3],\"NCHW\"", "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1],\"NCHW\"", "limit rank 16"},
      {CONCAT, "\"D\":0},\"N\":\"col\"", "\"D\":1},\"N\":\"col\"", "no op fetches result 0"},
      {CONCAT, "\"1.tanh\",\"A\":[]",
       "\"1.tanh\",\"A\":[{\"N\":\"fast\",\"AT\":{\"#\":\"0.a_bool\",\"D\":true}}]",
       "tanh: attribute 'fast'"},
      {CONCAT, "\"1.tanh\",\"A\":[]",
       "\"1.tanh\",\"A\":[{\"N\":\"mesh\",\"AT\":{\"#\":\"4.a_mesh\"}}]", "attribute 4.a_mesh"},
      {LINEAR, "\"D\":0.5", "\"D\":null", "expected number"},
      {LINEAR, "\"negative_slope\"", "\"slope\"", "leaky_relu: 'negative_slope' missing"},
      {LINEAR, "[2,1],\"NCHW\"", "[1,2],\"NCHW\"",
       "linear_0.w_0 f32[1, not saved with this program"},
      {BRANCH, "1.sin\"", "1.svd\"", "op svd (1 use,"},
      {LOOP, "1.tanh", "1.svd", "op svd (1 use,"},
      {LOOP, "1.while", "1.if", "if: 4 inputs"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    expect_refusal(load_edited(cases[i].name, cases[i].old, cases[i].new), cases[i].words);
}

Test(paddle, lists_everything_that_it_lacks_at_once) {
  const char *text = replaced(read_whole_file(program_of(LOOP)), "1.shape64", "1.qr");
  expect_refusal(load_as(LOOP, replaced(replaced(text, "1.shape64", "1.qr"), "1.tanh", "1.svd")),
                 "qr (2 uses, svd (1 use,");
}

Test(paddle, seeds_a_random_op_from_a_last_input) {
  const sp_function *f = keep(load_edited(CONCAT, "1.tanh", "1.bernoulli"));
  cr_expect_str_eq(sp_value_name(sp_function_parameter(f, 3)), "random_seed");
  expect_run(f, SP_BACKEND_REFERENCE, "[[0, 1, 0], [1, 1, 0]]; zeros(0, 3); zeros(0, 3); 7",
             "[[0, 1, 0], [1, 1, 0]]", "certain draws");
}

Test(paddle, needs_exactly_its_weights) {
  const char *path = program_of(LINEAR), *weights = scratch_path(LINEAR ".pdiparams");
  struct stat status;
  cr_assert_eq(stat(weights, &status), 0);
  cr_assert_eq(truncate(weights, status.st_size + 3), 0);
  expect_refusal(sp_function_load(context(), path), "3 bytes after the last weight");
  for (off_t size = status.st_size - 1; size >= 0; size--) {
    cr_assert_eq(truncate(weights, size), 0);
    expect_refusal(sp_function_load(context(), path), LINEAR ".pdiparams' too short");
  }
  cr_assert_eq(unlink(weights), 0);
  expect_refusal(sp_function_load(context(), path), "weights: " LINEAR ".pdiparams");
}

Test(paddle, says_which_of_its_other_files_it_was_given) {
  expect_refusal(sp_function_load(context(), write_scratch_file("m.pdmodel", "\n", 1)),
                 "older format Paddle 3");
  expect_refusal(sp_function_load(context(), write_scratch_file("m.pdiparams", "", 0)),
                 "only weights .json");
}

Test(paddle, has_limits_on_size_and_nesting) {
  expect_refusal(load_as(CONCAT, repeated("[", 3000)), "JSON nests limit");
  const char *opening =
      "{\"blocks\":[{\"args\":[],\"ops\":[{\"\\u0023\":\"1.if\",\"A\":[],\"I\":[],\"O\":[],"
      "\"regions\":[";
  expect_refusal(
      load_as(
          CONCAT,
          text_of(
              "{\"base_code\":{\"magic\":\"pir\",\"version\":1},\"program\":{\"regions\":[%s%s]}}",
              repeated(opening, 18), repeated("]}]}]}", 18))),
      "loops nest limit 16");
  cr_assert_eq(truncate(program_of(CONCAT), (32 << 20) + 1), 0);
  expect_refusal(sp_function_load(context(), program_of(CONCAT)), "limit 32 MiB");
}
