// Running another program, whatever state the host keeps its process in.
#pragma once

#include "base/arena.h"

// The path of a program, as a shell would find it, or NULL. Empty entries of PATH are skipped.
const char *sp_find_program(sp_arena *arena, const char *name);

typedef struct {
  const char *problem;  // Such as "failed with status 1". NULL if it succeeded.
  bool was_killed;
} sp_exit;

// Runs `arguments`, which start with a path and end with NULL, and waits. Its output goes to the
// file `log`, and its temporary files to `folder`. If the context is cancelled, it is killed with
// its children, and the call fails.
sp_exit sp_run_program(sp_arena *arena, const char **arguments, const char *folder,
                       const char *log);
