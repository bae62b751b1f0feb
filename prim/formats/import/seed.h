// The seeds of a model's random ops. See docs/reference/random.md.
#pragma once

#include "prim/rules/build.h"

// The function's seed parameter, which is added on first use.
sp_value sp_seed_parameter(sp_function *f);
// A seed of its own for the op of that number.
sp_value sp_seed_for(sp_value seed, int number);
