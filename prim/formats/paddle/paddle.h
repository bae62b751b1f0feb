// The programs that PaddlePaddle saves. See docs/reference/paddle.md.
#pragma once

#include "base/file.h"
#include "prim/rules/build.h"

// `json` is the file at `path`, beside which its weights lie. `scratch` is freed by the caller.
sp_function *sp_read_paddle(sp_arena *scratch, sp_bytes json, const char *path);
