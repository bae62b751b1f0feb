// A model is refused, or else it loads, decomposes and prints.
#include "tests/fuzz/harness.h"

void fuzz_one(sp_context *context, const char *bytes, size_t size) {
  sp_function *function = sp_function_load(context, scratch_file("input.onnx", bytes, size));
  sp_function *decomposed = sp_decompose(function, NULL);
  sp_text_free(context, sp_function_text(decomposed));
  sp_function_free(decomposed);
  sp_function_free(function);
}
