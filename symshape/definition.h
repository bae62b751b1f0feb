#pragma once

#include "symshape/polynomial.h"

// A condition that ties a monomial to its operands, or NULL for a symbol or a product.
sp_dim sp_definition_of(sp_dim atom);
// For a division by a small constant, the list of its possible remainders; otherwise NULL.
sp_dim sp_remainder_cases(sp_dim atom);
