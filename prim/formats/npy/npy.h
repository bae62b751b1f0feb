#pragma once

#include "base/file.h"
#include "prim/tensor/tensor.h"

// The tensor's data is from sp_allocate. `path` is only for messages.
sp_tensor sp_decode_npy(sp_arena *arena, const char *path, sp_bytes file);
// The tensor is not bf16, which NumPy lacks.
void sp_write_npy(sp_arena *arena, const char *path, const sp_tensor *tensor);
