// Running another program, whatever state the host keeps its process in.
#pragma once

#include "base/arena.h"

// The path of a program, as a shell would find it, or NULL. Empty entries of PATH are skipped.
const char *sp_find_program(sp_arena *arena, const char *name);

typedef struct {
  const char *problem;  // Such as "failed with status 1". NULL if it succeeded.
  bool was_killed;
} sp_exit;

// Runs the commands at once, and waits for all. Each starts with the same path and ends with NULL.
// Their output goes to the file `log`, and their temporary files to `folder`. If the context is
// cancelled, they are killed with their children, and the call fails.
sp_exit sp_run_programs(sp_arena *arena, const char ***commands, int count, const char *folder,
                        const char *log);
