// A vector loop on bytes, four to a lane. It stands in for one on i32 whose low bytes are all that
// it stores.
#pragma once

#include "lower/runtime/vector/target.h"

typedef unsigned char vbytes __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

#define WHOLE_BYTES(base, at) (*(vbytes *)((char *)(base) + (at)))
#define low_bytes(x) ((vbytes){0} + (unsigned char)(x)[0])  // Of a vector whose lanes are alike.
#define bools_as_masks(x) ((vbytes)((x) != 0))

#define add_bytes(x, y) ((x) + (y))
#define sub_bytes(x, y) ((x) - (y))
#define bitwise_and_bytes(x, y) ((x) & (y))
#define bitwise_or_bytes(x, y) ((x) | (y))
#define bitwise_xor_bytes(x, y) ((x) ^ (y))
#define where_bytes(c, x, y) (((c) & (x)) | (~(c) & (y)))
