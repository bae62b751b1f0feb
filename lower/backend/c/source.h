// Writing C: files of the runtime, and kernels.
#pragma once

#include "base/file.h"
#include "lower/plan/planner.h"

typedef struct {
  const char *path, *text;  // The path is from lower/runtime/ on.
} sp_runtime_file;

// Up to one with no path. cmake/Embed.cmake defines it.
extern const sp_runtime_file sp_runtime_files[];

// One translation unit, which holds each file of the runtime at most once.
typedef struct {
  sp_text text;
  sp_table included;
} sp_c_source;

// runtime_files.c
const char *sp_runtime_text(const char *path);
void sp_include(sp_c_source *source, const char *path);

// print.c
void sp_include_for_kernels(sp_c_source *source, const sp_kernel *const *kernels, int count);
// Writes a function kernel_NUMBER. The text holds no name from the program.
void sp_write_kernel(sp_text *text, const sp_kernel *kernel, int number, const char *linkage);

// standalone.c. `constants` has the bytes of each of the plan's.
void sp_save_standalone(const sp_planner *p, const sp_function *original, const sp_bytes *constants,
                        const char *path, const char *prefix);
