#pragma once

#include "symshape/polynomial.h"

// A condition that ties a monomial to its operands, or NULL for a symbol or a product.
sp_dim sp_definition_of(sp_dim atom);
// For a division by a small constant, the list of its possible remainders; otherwise NULL.
sp_dim sp_remainder_cases(sp_dim atom);
// For a quotient of a quotient, its equality with a single one; otherwise NULL.
sp_dim sp_merged_quotient(sp_dim atom);
// What ties two quotients when the divisor of `coarse` is a multiple of that of `fine`, or NULL.
sp_dim sp_relate_quotients(sp_dim fine, sp_dim coarse);
