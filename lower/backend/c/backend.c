// The C back end: prints the kernels, has the system's compiler build them, and loads the result.
#include "lower/backend/backend.h"

#include <dlfcn.h>

#include "lower/backend/c/jit.h"
#include "lower/backend/c/source.h"

static int64_t scratch_bytes(const sp_kernel *kernel) { return 0; }

// A kernel falls in the part that has the middle of its text.
static sp_jit_source source_for(sp_arena *arena, const sp_kernel *const *kernels, int count) {
  enum { LEAST_PART_BYTES = 12 << 10, MOST_PARTS = 8 };
  sp_c_source source = {{arena}};
  sp_text *texts = SP_NEW(arena, sp_text, count);
  size_t total = 0, before = 0;
  for (int i = 0; i < count; i++) {
    texts[i] = (sp_text){arena};
    sp_write_kernel(&texts[i], kernels[i], i, "");
    total += texts[i].length;
  }
  sp_include_for_kernels(&source, kernels, count);
  for (int i = 0; i < count; before += texts[i++].length) {
    sp_writef(&source.text, "\n#if !defined(PARTS) || %zu * PARTS / %zu == PART%s#endif\n",
              before + texts[i].length / 2, total, texts[i].bytes);
  }
  const int64_t parts = sp_least((int64_t)total / LEAST_PART_BYTES, sp_least(count, MOST_PARTS));
  return (sp_jit_source){source.text.bytes, (int)parts};
}

static void load(sp_arena *scratch, const sp_kernel *const *kernels, int count,
                 sp_loaded_code *code, sp_plan_kernel *loaded) {
  sp_library library = {0};
  if (!count) return;
  sp_load_source(scratch, source_for(scratch, kernels, count), &library);
  code->handle = library.handle;
  for (int i = 0; i < count; i++) {
    const char *name = sp_format(scratch, "kernel_%d", i);
    if (!(loaded[i].function = (sp_kernel_function *)dlsym(library.handle, name)))
      sp_fail(scratch->context, SP_ERROR_COMPILER, "the compiled library lacks %s", name);
  }
}

static void unload(sp_loaded_code *code) { sp_unload(&(sp_library){code->handle}); }

const sp_back_end sp_c_back_end = {.scratch_bytes = scratch_bytes, .load = load, .unload = unload};
