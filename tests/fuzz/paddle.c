// A Paddle program is refused, or else it loads, decomposes and prints. Its weights follow a NUL.
#include <string.h>

#include "tests/fuzz/harness.h"

void fuzz_one(sp_context *context, const char *bytes, size_t size) {
  size_t length = strnlen(bytes, size), skipped = length + (length < size);
  scratch_file("input.pdiparams", bytes + skipped, size - skipped);
  sp_function *function = sp_function_load(context, scratch_file("input.json", bytes, length));
  sp_function *decomposed = sp_decompose(function, NULL);
  sp_text_free(context, sp_function_text(decomposed));
  sp_function_free(decomposed);
  sp_function_free(function);
}
