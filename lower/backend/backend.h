// A back end turns the loop IR into functions that the executor can call. Everything else about a
// run, the prebuilt routines included, is the same for all of them.
#pragma once

#include "lower/backend/prebuilt.h"
#include "lower/host/cpu.h"

// Code that stays loaded for as long as its program.
typedef struct {
  sp_arena *arena;  // The program's own.
  sp_extension extension;
  void *handle;  // For `unload`.
} sp_loaded_code;

typedef struct {
  // The bytes of scratch that a call of the kernel needs.
  int64_t (*scratch_bytes)(const sp_kernel *kernel);
  // Fills in one entry of `loaded` for each kernel. `scratch` is freed afterwards.
  void (*load)(sp_arena *scratch, const sp_kernel *const *kernels, int count, sp_loaded_code *code,
               sp_plan_kernel *loaded);
  void (*unload)(sp_loaded_code *code);  // May be NULL.
} sp_back_end;

extern const sp_back_end sp_c_back_end, sp_interpreter_back_end;
