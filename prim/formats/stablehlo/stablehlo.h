// StableHLO text out. See docs/reference/stablehlo.md.
#pragma once

#include "prim/graph/graph.h"

// `scratch` is freed by the caller.
void sp_write_stablehlo(sp_arena *scratch, const sp_function *f, const char *path);
