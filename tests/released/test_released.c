// What was written against release 0.1.0, or by it, works today.
#include <string.h>

#include "base/context.h"
#include "tests/support/support.h"

#define FILES SOURCE_DIR "/tests/released/files/"

static const char *output_of(const char *host) {
  int status = system(text_of("'%s' >'%s' 2>&1", host, scratch_path("said")));
  const char *said = read_whole_file(scratch_path("said"));
  cr_expect_eq(status, 0, "%s", said);
  return said;
}

Test(released, host_runs_as_a_binary_and_from_source) {
  const char *said = output_of(SYMPRIM_RELEASED_HOST);
  cr_expect_not_null(strstr(said, "relu gives 0 6\n"), "%s", said);
  cr_expect_str_eq(output_of(SYMPRIM_CURRENT_HOST), said);
}

static const char *tensor_in(const char *path) {
  sp_tensor tensor;
  cr_assert_eq(sp_tensor_load(context(), path, &tensor), SP_OK, "%s", take_error());
  char *text = sp_tensor_text(context(), &tensor);
  const char *copy = text_of("%s", text);
  sp_text_free(context(), text);
  sp_tensor_free(context(), &tensor);
  return copy;
}

Test(released, files_open_and_give_the_same_result) {
  static const char *const names[] = {"composites.prim", "primitives.prim", "symbolic.prim",
#ifdef HAS_ONNX
                                      "model.onnx"
#endif
  };
  for (int i = 0; i < SP_COUNT(names); i++) {
    sp_function *f = keep(sp_function_load(context(), text_of(FILES "%s", names[i])));
    expect_run(f, SP_BACKEND_REFERENCE, tensor_in(FILES "x.npy"), tensor_in(FILES "y.npy"),
               names[i]);
  }
}

// An op may gain operands, attributes and choices, but keeps those that it had, in their order.
Test(released, ops_keep_their_signatures) {
  char *lines = (char *)read_whole_file(FILES "signatures.txt");
  for (char *line; (line = strsep(&lines, "\n")) && *line;) {
    const char *op = strsep(&line, "(");
    char *description = sp_op_describe(context(), op);
    cr_assert_not_null(description, "%s", take_error());
    description[strcspn(description, "\n")] = '\0';
    const char *at = strchr(description, '(');
    for (const char *word; at && (word = strsep(&line, " ,)"));) at = strstr(at, word);
    cr_expect_not_null(at, "%s has lost something", description);
    sp_text_free(context(), description);
  }
}
