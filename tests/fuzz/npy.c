// A .npy file that loads can be shown, and is the same after saving and loading.
#include "tests/fuzz/harness.h"

void fuzz_one(sp_context *context, const char *bytes, size_t size) {
  const char *path = scratch_file("input.npy", bytes, size);
  sp_tensor tensor = {0}, again = {0};
  if (sp_tensor_load(context, path, &tensor) != SP_OK) return;
  sp_text_free(context, sp_tensor_text(context, &tensor));
  bool is_loaded = sp_tensor_save(context, &tensor, path) == SP_OK &&
                   sp_tensor_load(context, path, &again) == SP_OK;
  if (require_done(context, is_loaded, "a saved tensor loads", ""))
    require(context, same_tensor(context, &tensor, &again), "saving keeps a tensor", "");
  sp_tensor_free(context, &tensor);
  sp_tensor_free(context, &again);
}
