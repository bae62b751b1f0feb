// ONNX models in and out. See docs/reference/onnx.md.
#pragma once

#include "prim/rules/build.h"

// `scratch` is freed by the caller.
sp_function *sp_read_onnx(sp_arena *scratch, const char *path);
void sp_write_onnx(sp_arena *scratch, const sp_function *f, const char *path);
void sp_write_onnx_tensor(sp_arena *scratch, const sp_tensor *tensor, const char *path);
