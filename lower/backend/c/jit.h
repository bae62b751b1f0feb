// From C source to loaded code: the system's compiler, and a cache of what it made.
#pragma once

#include "base/file.h"

// With the macros PARTS and PART the text gives only that part of its functions, so several
// compilers can share it.
typedef struct {
  const char *text;
  int most_parts;  // That are worth a compiler each.
} sp_jit_source;

// compiler.c
// The compiler's path and its flags, up to a NULL and without the files. It is SYMPRIM_CC, or else
// cc, gcc or clang. NULL if there is none.
const char **sp_find_compiler(sp_arena *arena);
// Returns a shared library's bytes. It works in a new folder inside `folder`, and removes it. If
// `folder` is NULL or has no room, it works in TMPDIR.
sp_bytes sp_run_compiler(sp_arena *arena, const char **arguments, sp_jit_source source,
                         const char *folder);
// Removes a folder of plain files.
void sp_remove_work_folder(const char *path);

// cache.c
typedef struct {
  void *handle;  // For dlsym.
} sp_library;

#define SP_CACHE_BYTES ((int64_t)256 << 20)

void sp_load_source(sp_arena *arena, sp_jit_source source, sp_library *library);
void sp_unload(sp_library *library);
// Removes the least recently used entries past `most_bytes`, and what killed compiles left.
void sp_prune_cache(sp_arena *arena, const char *folder, int64_t most_bytes);
