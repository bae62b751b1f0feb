// One message for everything in a model that symprim lacks.
#pragma once

#include "base/table.h"

// A zeroed list is empty.
typedef struct {
  struct sp_gap **items;
  int count, capacity;
  sp_table by_cause;
} sp_gaps;

// Counts one use of what is lacking for each `visit`, which numbers the parts of the model.
void sp_note_gap(sp_arena *arena, sp_gaps *gaps, const char *cause, const char *place, int visit);
void sp_report_gaps(sp_arena *arena, const sp_gaps *gaps);  // Fails if there are any.
