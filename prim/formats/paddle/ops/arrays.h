// A tensor array holds a list of chunks, each of which stacks some of its elements.
#pragma once

#include "prim/formats/paddle/rules.h"

// An array inside a loop that appends to it. The new elements become an output of the loop, so the
// body knows only the array's length and its last element.
typedef struct sp_paddle_growth {
  sp_value length, last;  // `last` is NULL if the body cannot read it yet.
  sp_values appended;     // In this trip.
} sp_paddle_growth;

sp_dim sp_paddle_array_length(sp_function *f, const sp_arg *chunks);
sp_value sp_paddle_last_element(const sp_arg *chunks);  // There is a chunk.
sp_arg sp_paddle_with_chunk(const sp_arg *chunks, sp_value chunk);
