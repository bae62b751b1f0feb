// Systems of linear constraints over the integers.
#pragma once

#include "base/integer.h"

enum { SP_MAX_VARIABLES = 47, SP_MAX_ROWS = 192 };

// cells[0] + the sum of cells[v] * x[v] is 0 if `is_equality`, and at least 0 if not.
typedef struct {
  bool is_equality;
  int64_t cells[SP_MAX_VARIABLES + 1];
} sp_row;

typedef struct {
  int width, count;  // `width` counts the constant's column too.
  sp_row rows[SP_MAX_ROWS];
} sp_system;

// True only if the system has no solution in integers. Destroys it, and spends from `budget`.
bool sp_is_infeasible(sp_system *system, int64_t *budget);
// A row that does not fit is dropped, which can only lose a proof.
void sp_add_row(sp_system *system, const sp_row *row);
