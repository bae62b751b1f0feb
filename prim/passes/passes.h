// Passes. Each replays a function's live statements into a new one, through the same constructor.
#pragma once

#include "prim/graph/bodies.h"
#include "prim/rules/build.h"

// decompose.c
sp_function *sp_decompose_function(const sp_function *f, const sp_decompose_options *options);
// Primitives alone, with inline sizes, and every check that the inputs decide made first.
sp_function *sp_decompose_to_run(const sp_function *f);

// grad.c
sp_function *sp_grad_function(const sp_function *f, int count, const char *const *wrt);

// reads.c: writes each size that is not a constant with shape, get_slice and arithmetic.
void sp_write_size_reads(sp_replay *r);
