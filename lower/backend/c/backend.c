// The C back end: prints the kernels, has the system's compiler build them, and loads the result.
#include "lower/backend/backend.h"

#include <dlfcn.h>

#include "lower/backend/c/jit.h"
#include "lower/backend/c/source.h"

static int64_t scratch_bytes(const sp_kernel *kernel) { return 0; }

static void load(sp_arena *scratch, const sp_kernel *const *kernels, int count,
                 sp_loaded_code *code, sp_plan_kernel *loaded) {
  sp_c_source source = {{scratch}};
  sp_library library = {0};
  if (!count) return;
  sp_write_kernels(&source, kernels, 0, count, "");
  sp_load_source(scratch, source.text.bytes, &library);
  code->handle = library.handle;
  for (int i = 0; i < count; i++) {
    const char *name = sp_format(scratch, "kernel_%d", i);
    if (!(loaded[i].function = (sp_kernel_function *)dlsym(library.handle, name)))
      sp_fail(scratch->context, SP_ERROR_COMPILER, "the compiled library lacks %s", name);
  }
}

static void unload(sp_loaded_code *code) { sp_unload(&(sp_library){code->handle}); }

const sp_back_end sp_c_back_end = {.scratch_bytes = scratch_bytes, .load = load, .unload = unload};
